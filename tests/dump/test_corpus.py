"""Public excerpts, and what the vendor's printer made of synthetic binaries."""

import json
from dataclasses import replace

import numpy as np
import pytest

import ascviz as av
from ascviz.dump import dump_text, legacy_bytes, ring_files
from ascviz.dump.codes import position_name


def test_every_public_excerpt_gives_its_indexed_result(corpus):
    folder = corpus / "dumps_public"
    for line in (folder / "index.jsonl").read_text(encoding="utf-8").splitlines():
        entry = json.loads(line)
        dump = av.read_dump(folder / entry["file"])
        assert len(dump) == len(entry["records"]), entry["file"]
        for record, expected in zip(dump, entry["records"], strict=True):
            check_record(record, expected)
        incomplete = any(e.get("truncated") or not e["dtype"] for e in entry["records"])
        assert bool(dump.damage) == incomplete, (entry["file"], dump.damage)


def check_record(record, expected):
    core = " ".join(str(part) for part in (record.core_type, record.core) if part is not None)
    assert (core or None) == {"(0, 0, 0)": "SIMT 0"}.get(expected["core"], expected["core"])
    assert record.desc == expected["desc"]
    assert record.format.name == (expected["dtype"] or "float32")
    assert record.position == (expected["position"] and position_name(expected["position"]))
    present = np.ma.compressed(record.values)
    assert len(present) == expected.get("known_prefix", expected["count"])
    assert not record.absent[: len(present)].any()
    if len(present):
        assert present[0] == present.dtype.type(expected["first"])
    if len(present) == expected["count"] > 0:
        assert present[-1] == present.dtype.type(expected["last"])
    for field in {"addr", "dump_size"} & expected.keys():
        assert getattr(record, field) == expected[field]
    if "shape" in expected:
        assert list(record.shape) == expected["shape"]
    if expected.get("truncated"):
        assert len(record.values) == expected["dump_size"]
    else:
        assert record.absent.sum() == expected.get("placeholders", 0)


@pytest.mark.parametrize(
    ("name", "expected", "cause"),
    [
        ("38_ez9999_a2.txt", ("aicore", 0x800000, 23, 19, 0), "out of range"),
        ("39_ez9999_950.txt", ("aicore", 95, 0, None, None), "out of range"),
        ("40_plog_trap.txt", (None, 0, None, 5, 1), "timeout or trap error."),
    ],
)
def test_public_faults(corpus, name, expected, cause):
    [fault] = av.read_dump(corpus / "dumps_public" / name).faults
    assert (fault.kind, fault.code, fault.core, fault.block, fault.sub_block) == expected
    assert cause in fault.text


@pytest.mark.parametrize(
    "name",
    ["asc_kernel_data_aic_0.bin", "legacy_workspace.bin", "matmul_cann85.txt", "matmul_cann92.txt"],
)
def test_synthetic_matmul_folds_to_the_truth(corpus, name):
    truth = np.load(corpus / "dumps_synthetic" / "matmul_truth.npz")
    dump = av.read_dump(corpus / "dumps_synthetic" / name)
    assert not dump.damage
    for record, key in zip(dump, "ABCC", strict=True):
        matrix = record.matrix(*truth[key].shape)
        assert matrix.dtype == truth[key].dtype
        error = np.abs(matrix.astype(float) - truth[key])
        assert (error <= record.matrix_error_bounds(*matrix.shape)).all()


@pytest.mark.parametrize(
    ("binary", "stem"), [("asc_kernel_data_aic_0.bin", "matmul"), ("edge_ring.bin", "edge")]
)
def test_text_equals_the_vendor_printers(corpus, binary, stem):
    folder = corpus / "dumps_synthetic"
    dump = av.read_dump(folder / binary)
    assert dump_text(dump, "ring") == (folder / f"{stem}_cann92.txt").read_text()
    # The 8.5 printer sees only shapes that have a record of their own, as desc 5 does.
    records = [r if r.desc == 5 else replace(r, shape=None) for r in dump]
    old = dump_text(replace(dump, records=records), "ring-8.5")
    assert old == (folder / f"{stem}_cann85.txt").read_text()


def test_binaries_are_written_back_byte_for_byte(corpus):
    ring = corpus / "dumps_synthetic" / "asc_kernel_data_aic_0.bin"
    assert ring_files(av.read_dump(ring)) == {ring.name: ring.read_bytes()}
    legacy = corpus / "dumps_synthetic" / "legacy_workspace.bin"
    assert legacy_bytes(av.read_dump(legacy)) == legacy.read_bytes()


@pytest.mark.parametrize("name", ["edge_cann85.txt", "edge_cann92.txt"])
def test_special_values_survive_printing(corpus, name):
    binary = av.read_dump(corpus / "dumps_synthetic" / "edge_ring.bin")
    for exact, printed in zip(binary, av.read_dump(corpus / "dumps_synthetic" / name), strict=True):
        count = len(exact.values)
        want, got = av.to_float64(exact.values), av.to_float64(np.asarray(printed.values)[:count])
        finite, bounds = np.isfinite(want), printed.error_bounds()[:count]
        assert (np.abs(got[finite] - want[finite]) <= bounds[finite]).all()
        assert np.array_equal(got[~finite], want[~finite], equal_nan=True)
