"""The command line's grammar. This imports no NumPy, so that help and mistakes are instant."""

import os
import re
import shlex
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from ..errors import AscvizError

_EXIT_CODES = "Exit codes: 0 pass, 1 fail, 2 bad input, 3 inconclusive."
_TENSORS = (
    "A tensor is a raw .bin, .npy, .npz, .safetensors, .pt or CSV file, a printed tensor, or a "
    "dump. FILE:NAME picks one of several tensors; FILE:5 or FILE:desc=3,core=0 picks "
    "from a dump."
)


@dataclass(frozen=True)
class Input:
    """A file or folder to read, and what was written after its colon."""

    path: Path
    part: str = ""

    @classmethod
    def of(cls, word: str) -> "Input":
        if word == "-":
            return cls(Path("/dev/stdin"))
        word = os.path.expanduser(word)
        # A name may hold colons itself, so the longest one that exists wins.
        for end in [len(word), *(at for at in reversed(range(len(word))) if word[at] == ":")]:
            if os.path.exists(word[:end]):
                return cls(Path(word[:end]), word[end + 1 :])
        raise ArgumentTypeError(f"there is no file {word[:200]!r}")

    @classmethod
    def whole(cls, word: str) -> "Input":
        """For a file that has no parts to pick."""
        found = cls.of(word)
        if found.part:
            raise ArgumentTypeError(f"there is no file {word[:200]!r}")
        return found

    def covers(self, path: Path) -> bool:
        """Whether an existing path is this file under any name, or lies in this folder."""
        return any(self.path.samefile(each) for each in (path, *path.resolve().parents))

    def __str__(self) -> str:
        return f"{self.path}:{self.part}" if self.part else str(self.path)


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise AscvizError(f"{message}. See `{self.prog} --help`.")


def _shape(*names: str) -> Callable[[str], tuple[int, ...]]:
    """Reads "128,256" or "128x256". With no names, any number of extents."""

    def read(word: str) -> tuple[int, ...]:
        parts = re.split(r"\s*[,x]\s*", word.strip("()[], ").lower())
        is_whole = all(re.fullmatch(r"[1-9][0-9]{0,17}", part) for part in parts)
        if not is_whole or len(parts) != len(names or parts):
            wanted = ",".join(names) or "extents such as 128,256"
            raise ArgumentTypeError(f"{word!r} is not {wanted} in positive whole numbers")
        return tuple(map(int, parts))

    return read


def _problem(word: str) -> tuple[int | tuple[int, int], int, int]:
    """Reads "M,N,K", where M may be a range such as 1:1024."""
    least, _, rest = word.rpartition(":")
    m, n, k = _shape(*"MNK")(rest)
    return (_shape("the least M")(least)[0], m) if least else m, n, k


def _named(*suffixes: str) -> Callable[[str], Path]:
    # The suffix keeps a forgotten file name from taking a data file as the output.
    def read(word: str) -> Path:
        if not word.lower().endswith(suffixes):
            raise ArgumentTypeError(f"{word!r} must end in {' or '.join(suffixes)}")
        return Path(os.path.expanduser(word))

    return read


def _folder(word: str) -> Path:
    return Path(os.path.expanduser(word))


def _slices(word: str) -> int | str:
    return int(word) if word.isdecimal() else word


def _number_or_file(word: str) -> float | Input:
    try:
        return float(word)
    except ValueError:
        return Input.of(word)


def _list_or_file(word: str) -> list[int] | Input:
    if re.fullmatch(r"[0-9]{1,18}(, *[0-9]{1,18})*", word):
        return [int(part) for part in word.split(",")]
    return Input.of(word)


def _lab(add: Callable[..., object]) -> None:
    add(
        *("--dir", "--notebook-dir", "--ServerApp.root_dir"),
        type=_folder,
        default=Path("ascviz-notebooks"),
        help="the working folder (default: ./ascviz-notebooks)",
    )


def _tiling_file(add: Callable[..., object], use: str) -> None:
    add("--tiling", type=Input.whole, metavar="FILE", help=f"tiling data, to {use}")
    _tiling_context(add)


def _tiling_context(add: Callable[..., object]) -> None:
    add("--index", type=int, metavar="N", help="which tiling, in a file that has several")
    add("--chip", help="such as 910B (the default), 950PR or Kirin9030")


def _transposes(add: Callable[..., object]) -> None:
    add("--trans-a", action="store_true", help="A is stored as K x M")
    add("--trans-b", action="store_true", help="B is stored as N x K")


def _dump(add: Callable[..., object]) -> None:
    add("file", type=Input.of, help="a log, binary or folder, or - for standard input")
    add("--all", action="store_true", help="list every record, not just the first 20")
    add("--shape", type=_shape("ROWS", "COLS"), metavar="ROWS,COLS", help="fold the one record")
    add("--layout", help="ND, DN, NZ, ZZ or ZN (default: that of the record's memory)")
    _tiling_file(add, "stitch the cores' tiles into one matrix")


def _tiling(add: Callable[..., object]) -> None:
    add("file", type=Input.whole, nargs="?", help="a log, listing, JSON, int32 words or blob, or -")
    add("--plan", type=_problem, metavar="M,N,K", help="plan a tiling; M may be LEAST:MOST")
    _tiling_context(add)
    add("--dtype", help="the type of A and B (default: float16)")
    add("--out-dtype", help="the type of C (default: that of L0C)")
    _transposes(add)
    add("--template", choices=("MDL", "Norm"), help="also apply this template's own rules")
    add("--cpp", action="store_true", help="print host code that makes the tiling")
    for name in ("cores", "base-m", "base-n", "base-k"):
        add(f"--{name}", type=int, metavar="N", help="fix this, with --plan")
    add("--split-k", type=_slices, metavar="N", help="K slices or auto, with --plan")
    add("--bias", action="store_true", default=None, help="leave room for a bias, with --plan")


def _compare(add: Callable[..., object]) -> None:
    add("actual", type=Input.of, help="the device's output")
    add("golden", type=Input.of, help="the reference")
    add("--benchmark", type=Input.of, metavar="FILE", help="a CPU's or GPU's output, for ratios")
    add("--dtype", help="the type of the raw files")
    add("--golden-dtype", help="the type of a raw golden, if it differs")
    add("--shape", type=_shape(), metavar="ROWS,COLS", help="for raw files and dump records")
    add("--standard", help="such as row_scaled (default), mixed_tolerance or exact")
    add("--partial", action="store_true", help="let a pass leave out absent cells")
    add("--limits", metavar="DTYPE", help="whose tolerances apply, if not the output's own type's")
    add("--k", type=int, help="the matmul's K, for the catlass standard")
    _tiling_file(add, "name cores and stitch a dump's tiles")


def _diagnose(add: Callable[..., object]) -> None:
    add("a", type=Input.of, help="the M x K operand, a folder with x1_gm.bin, or an msprobe dump")
    add("b", type=Input.of, nargs="?", help="the K x N operand, or a second msprobe dump")
    add("actual", type=Input.of, nargs="?", help="the output, or a dump of L1, L0C and GM records")
    add("--bias", type=Input.of, metavar="FILE", help="N values")
    add("--scale", type=_number_or_file, metavar="X", help="a number, or a file of N; raw: float32")
    add("--pertoken-scale", type=Input.of, metavar="FILE", help="M factors; raw: float32")
    add("--activation", metavar="NAME", help="such as relu, gelu, silu or leaky_relu:0.001")
    add("--group-list", type=_list_or_file, metavar="LIST", help="8,8,20 or a file; raw: int64")
    add("--group-list-type", type=int, default=0, metavar="N", help="0: ends (default), 1: counts")
    add("--partial", action="store_true", help="let a pass leave out absent cells")
    add("--dtype", help="the type of raw operands")
    add("--out-dtype", help="the type that the kernel writes; needed for a raw output")
    add("--bias-dtype", help="the type of a raw bias")
    add("--shape", type=_shape(*"MNK"), metavar="M,N,K", help="for raw files, if no tiling says")
    for name, stored in (("a", "A is stored as K x M"), ("b", "B is stored as N x K")):
        add(f"--trans-{name}", action=BooleanOptionalAction, help=stored)
    _tiling_file(add, "name tiles and cores")
    add("--schedule", help="such as matmul_api (the default), catlass or matmul_v3")
    add("--split-k", type=int, metavar="N", help="the number of K slices")
    add("--k-shift", action="store_true", help="the kernel shifts K")
    add("--determinism", type=int, metavar="LEVEL", help="0 to 3")
    add("--hf32", action="store_true", default=None, help="HF32 is meant to be on")
    add("--overflow", help="inf_nan or saturate")
    add("--eps", type=float, action="append", metavar="X", help="norms' eps in an msprobe L0 dump")


def _probe(add: Callable[..., object]) -> None:
    add("file", type=Input.whole, nargs="?", help="the results that run_probe.py wrote on a device")
    add("--write", type=_folder, metavar="FOLDER", help="write the inputs and run_probe.py")
    add("--dtype", help="the input type, with --write (default: float16)")
    add("--k", type=int, help="the K of every call, with --write")


def _reports(add: Callable[..., object], command: str) -> None:
    page = {"type": _named(".html"), "metavar": "FILE.html"}
    add("--json", action="store_true", help="print JSON in place of text")
    add("--report", **page, help="write a page that works offline")
    saved = "save the finding with its inputs, for av.load and av.explore"
    if command == "dump":
        saved += "; or with FILE.npy, just the record or matrix"
    suffixes = (".npz", ".npy") if command == "dump" else (".npz",)
    add("--save", type=_named(*suffixes), metavar="FILE.npz", help=saved)
    add("--force", action="store_true", help="replace files that exist")
    add("--html", **page, help="as --report, but it may replace an earlier report")
    add("--png", type=_named(".png"), metavar="FILE.png", help="write the picture, likewise")


_COMMANDS = {
    "lab": (
        _lab,
        "Open the tutorials in JupyterLab",
        "Name a notebook to open it. Options go to JupyterLab.",
    ),
    "dump": (
        _dump,
        "List and explain asc_dump output",
        f"FILE:5 shows one record, and FILE:desc=3,core=0 those that match. {_EXIT_CODES}",
    ),
    "tiling": (_tiling, "Check or plan a tiling", _EXIT_CODES),
    "compare": (_compare, "Judge an output against a golden", f"{_TENSORS} {_EXIT_CODES}"),
    "diagnose": (_diagnose, "Tell a bug from rounding", f"{_TENSORS} {_EXIT_CODES}"),
    "probe": (_probe, "Measure a device's arithmetic, in two steps", _EXIT_CODES),
}


def parse(words: Sequence[str]) -> Namespace:
    """The arguments, and their `.line`. For `lab`, `.extra` has those that are JupyterLab's."""
    parser = _Parser(prog="ascviz", description="Matmuls of Ascend and Kirin NPUs, with no NPU.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")
    for name, (describe, purpose, epilog) in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=f"{purpose}.", epilog=epilog)
        describe(command.add_argument)
        if name != "lab":
            _reports(command.add_argument_group("reports").add_argument, name)
    args, extra = parser.parse_known_args(words)
    if args.version:
        from importlib.metadata import version

        print(f"ascviz {version('ascviz')}")
        parser.exit()
    if args.command is None:
        parser.error(f"choose a command: {', '.join(_COMMANDS)}")
    if extra and args.command == "diagnose":
        # Its files are optional, so a plain parse gives up on those that follow an option.
        again = commands.choices[args.command].parse_known_intermixed_args
        args, extra = again(words[1:], Namespace(command=args.command))
    if extra and args.command != "lab":
        commands.choices[args.command].error(f"unknown arguments: {' '.join(extra)}")
    args.extra, args.line = extra, shlex.join(["ascviz", *words])
    return args
