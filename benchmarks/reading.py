"""Reading dumps, against the regex and float() script that users write for themselves."""

import re
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ascviz.dump import Dump, Record, dump_text, legacy_bytes, write_dump
from ascviz.files import read_dump
from ascviz.hardware import cast

from .harness import Row, best_time

HEADER = re.compile(r"DumpTensor: desc=(\d+), addr=(\w+), data_type=(\w+), position=(\w+).*\n")
NUMBER = re.compile(r"-?\d+\.?\d*|-?nan|-?inf")
PRINTF = "[AIC Block 0/24] step 3\n"
OTHER_PROCESS = "2026-01-02 16:40:07,362 INFO epoch 3, loss 0.4172, lr 0.001\n"
PLOG = "[INFO] RUNTIME(77,python3):2026-01-02-16:40:07.362.102 [printf.cc:412]77 PrintTensor:"
FIRST_CALL = """
import sys, time, numpy
start = time.perf_counter()
from ascviz import read_dump
imported = time.perf_counter()
read_dump(sys.argv[1])[0]
print(time.perf_counter() - imported, time.perf_counter() - start)
"""


def script(path: Path) -> list[tuple[int, str, str, np.ndarray]]:
    """The baseline. It checks nothing, and knows one dialect."""
    text, records = path.read_text(), []
    for header in HEADER.finditer(text):
        body = text[header.end() : text.index("]\n", header.end())]
        values = np.array([float(token) for token in NUMBER.findall(body)])
        records.append((int(header[1]), header[3], header[4], values))
    return records


def make(count: int, size: int, dtype: str, shape: tuple[int, int] | None = None) -> Dump:
    rng = np.random.default_rng(0)
    values = cast(rng.normal(0, 1000 if "int" in dtype else 8, (count, size)), dtype)
    return Dump(
        [
            Record(
                row,
                desc=i % 1000,
                position="L0C",
                core=i % 48 // 2,
                core_type="AIC",
                addr=32 * i,
                shape=shape,
            )
            for i, row in enumerate(values)
        ]
    )


def peak(path: Path) -> float:
    tracemalloc.start()
    read_dump(path)[-1]
    used = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return used / (
        sum(p.stat().st_size for p in path.iterdir()) if path.is_dir() else path.stat().st_size
    )


def ranked(text: str) -> str:
    """The same text from two ranks, line about."""
    return "".join(f"[rank0]:{line}[rank1]:{line}" for line in text.splitlines(True))


def as_plog(text: str) -> str:
    lines = text.splitlines(True)
    return "".join(PLOG + "DumpTensor: " * ("desc=" not in line) + line for line in lines)


def as_cann_8(text: str) -> str:
    """Six significant digits, and no dump_size."""
    text = re.sub(r"\d+\.\d{6}", lambda number: f"{float(number[0]):g}", text)
    return re.sub(r", dump_size=\d+", "", text).replace("float16", "DT_FLOAT16")


def interrupted(text: str, line: str, every: int) -> str:
    """Other output after every so many lines."""
    lines = text.splitlines(True)
    return "".join(own + line * (n % every == 0) for n, own in enumerate(lines, 1))


def cut_into(text: str) -> str:
    """Another process's line wherever a 64 KiB buffer was flushed."""
    return OTHER_PROCESS.join(text[at : at + 65536] for at in range(0, len(text), 65536))


def uninitialised(count: int, size: int, dtype: str) -> Dump:
    """Records of random bits."""
    rng, dump = np.random.default_rng(0), make(count, size, dtype)
    return Dump(
        [replace(r, values=np.frombuffer(rng.bytes(r.values.nbytes), r.values.dtype)) for r in dump]
    )


def launches(count: int) -> str:
    """Many launches in which each core dumps one tiny record."""
    once = dump_text(Dump(make(48, 8, "float16").records[::2]), "legacy")
    return once * (count // 24)


def clean_logs() -> Iterator[tuple[str, str]]:
    yield "24 records of 65,536 float32", dump_text(make(24, 65536, "float32"))
    yield "400 shaped 32 x 64 bfloat16 tiles", dump_text(make(400, 2048, "bfloat16", (32, 64)))
    yield "2,000 legacy records of 512 int32", dump_text(make(2000, 512, "int32"), "legacy")
    yield "two ranks, 200 records of 4,096", ranked(dump_text(make(100, 4096, "float16")))
    yield "a plog of 200 records of 4,096", as_plog(dump_text(make(200, 4096, "float32")))
    yield "CANN 8.0, 200 records of 4,096", as_cann_8(dump_text(make(200, 4096, "float16")))
    for dtype in ("float32", "int64"):
        yield (
            f"200 records of 4,096 {dtype} of random bits",
            dump_text(uninitialised(200, 4096, dtype)),
        )


def awkward_logs() -> Iterator[tuple[str, str]]:
    """Tiny records and damage. Their time need only grow in step with their size."""
    large = dump_text(make(2, 65536, "float32"))
    yield "records of 8 float16", dump_text(make(5000, 8, "float16"))
    yield "records of 8 float16, each after a DumpHead", launches(4800)
    yield "a printf every 100 lines", interrupted(large, PRINTF, 100)
    yield "cut mid-line every 64 KiB", cut_into(large)
    yield "headers without values", re.sub(r"(?m)^\[-?\d.*\n", "", launches(4800))


def text_rows(folder: Path) -> Iterator[Row]:
    path = folder / "dump.log"
    for case, text in clean_logs():
        path.write_text(text)
        baseline, ours = best_time(partial(script, path), 3), best_time(partial(read_dump, path), 3)
        yield Row(f"Text, {case}", baseline / ours, "x the script", at_least=4)
        yield Row(f"Text, {case}: peak memory", peak(path), "x the file", at_most=3)
    large = next(clean_logs())[1]
    for case, text in [("clean", large), *awkward_logs()]:
        times = []
        for copies in (1, 10):
            path.write_text(text * copies)
            times.append(best_time(partial(read_dump, path), 2))
        yield Row(f"Text, {case}: ten times as much", times[1] / times[0], "x the time", at_most=15)
    path.write_text(large * 3)
    command = [sys.executable, "-c", FIRST_CALL, str(path)]
    runs = [np.array(subprocess.check_output(command).split(), float) for _ in range(3)]
    call, whole = best_time(partial(script, path), 1) / np.min(runs, axis=0)
    yield Row("Text, 50 MB, first call of a process", call, "x the script", at_least=4)
    yield Row("Text, 50 MB, first call with the import", whole, "x the script")


def binary_rows(folder: Path) -> Iterator[Row]:
    tiles = make(48 * 31, 16000, "float16")
    cores = [
        Record(r.values, desc=r.desc, position="UB", core=i % 48, core_type="AIV")
        for i, r in enumerate(tiles)
    ]
    legacy, ring, tiny = folder / "workspace.bin", folder / "ring", folder / "tiny"
    legacy.write_bytes(legacy_bytes(Dump(cores)))
    write_dump(Dump(cores), ring, "ring")
    write_dump(make(46_000, 16, "float16"), tiny, "ring")
    for file in tiny.iterdir():
        data = file.read_bytes()
        file.write_bytes(data + data[56:] * 9)
    cases = {
        "legacy workspace": legacy,
        "ring files of 48 cores": ring,
        "460,000 small records": tiny,
    }
    for case, path in cases.items():
        yield Row(f"48 MB binary, {case}", best_time(partial(read_dump, path), 3), "s", at_most=1)
        yield Row(f"48 MB binary, {case}: peak memory", peak(path), "x the file", at_most=3)
    once = best_time(partial(read_dump, legacy), 3)
    legacy.write_bytes(legacy.read_bytes() * 10)
    growth = best_time(partial(read_dump, legacy), 2) / once
    yield Row("480 MB legacy workspace", growth, "x the time of 48 MB", at_most=15)


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        # Heap left by the text would spare 48 MB its page faults, but not 480 MB.
        binary = list(binary_rows(Path(folder)))
        yield from text_rows(Path(folder))
        yield from binary
