"""Opening a dump in whatever form it has: a log, a binary, or a folder of either."""

import os
from collections import defaultdict
from pathlib import Path

from ..dump import TREE_FILE, Dump, Reading, read_legacy, read_ring, read_text, read_tree
from ..errors import AscvizError, FileFormatError, Function
from ..origin import recorded
from ..progress import track
from ..wording import first_few
from . import kinds
from .kinds import Kind, identify
from .source import Source

# These may quote a device's messages without being a run's output.
_CODE_SUFFIXES = (".py", ".sh", ".c", ".cc", ".cpp", ".h", ".hpp", ".asc", ".md", ".cmake")
_RING_PREFIX = "asc_kernel_data"


@recorded("read_dump", unkept=["path"])
def read_dump(path: str | os.PathLike[str] | Source) -> Dump:
    """Read the output of asc_dump or DumpTensor.

    A cut-off or damaged file gives its intact records, and `.damage` says what was lost and
    where. Values that the file does not hold are masked, never filled in.

    Args:
        path: A log with printed records in any dialect, a legacy or ring binary, a folder of
            per-core binaries or of logs, or the output folder of show_kernel_debug_data. Files may
            be gzipped. Every log in a folder is read, and `.skipped` names the other files.

    Raises:
        FileFormatError: If the file is no dump. The message says what it seems to be.
    """
    source = Source.at(path, "parse_dump")
    return _dump(source, source.path.name if source.path else source.name)


@recorded("parse_dump", unkept=["data"])
def parse_dump(data: str | bytes, name: str = "") -> Dump:
    """Read a dump from pasted text, or from the bytes of a file. See `read_dump`.

    Args:
        data: Printed records with any other output around them, or a binary dump.
        name: What to call it in messages and views.
    """
    if not isinstance(data, str | bytes | bytearray | memoryview):
        found = f"parse_dump takes text or bytes, not {type(data).__name__}. For a file, use "
        raise AscvizError(found, Function("read_dump"), ".")
    if isinstance(data, str) and len(data) < 4096 and "\0" not in data and os.path.exists(data):
        raise AscvizError(f"{data!r} is a path. Use ", Function("read_dump"), " for it.")
    return _dump(Source.of(data, name), name)


def _dump(source: Source, name: str) -> Dump:
    reading = Reading()
    if source.path and source.is_folder:
        _read_folder(source, source.path, reading)
    elif source.path and kinds.TREE.test(source):
        read_tree([source.path], reading, "", _bytes_at)
    elif not _read_file(source, kind := _kind(source), reading):
        raise _refusal(source, identify(source) if kind is kinds.TEXT else kind)
    return reading.dump(name)


def _bytes_at(path: Path) -> bytes:
    return Source(str(path), path).data


def _kind(source: Source) -> Kind:
    """Any text is TEXT here: parsing it is what tells whether it is a log."""
    return kinds.by_signature(source) or (kinds.TEXT if source.is_text else identify(source))


def _read_file(source: Source, kind: Kind, reading: Reading, run: str = "") -> bool:
    """Add what a file holds to `reading`, and say whether it is a dump."""
    if kind is kinds.RING:
        read_ring(source.data, reading, run)
    elif kind is kinds.LEGACY:
        read_legacy(source.data, reading, run)
    elif kind in (kinds.TEXT, kinds.LOG):
        if not read_text(source.text, reading, run) and not source.is_cut_off:
            return False
    else:
        return False
    if source.is_cut_off:
        reading.lose(f"byte {source.size:,}", "the gzip file is cut off or damaged there.")
    return True


def _refusal(source: Source, kind: Kind) -> FileFormatError:
    name = source.name
    if not source.head.strip():
        return FileFormatError(
            f"{name} is empty. Check that ASCENDC_DUMP is 1, and that the output was saved."
        )
    if kind in (kinds.TEXT, kinds.LOG):
        return FileFormatError(
            f"{name} has no whole DumpTensor record and no other kernel output. Check that it is "
            "the right log, that the kernel defines ASCENDC_DUMP 1, and that the host synchronises."
        )
    if kind in (kinds.TABLE, kinds.PRINTED):
        return FileFormatError(
            f"{name} has bare numbers and no DumpTensor record. Include the DumpTensor line above "
            "them, or open them with ",
            Function("load_tensor"),
            ".",
        )
    if kind is not kinds.RAW:
        return kind.refusal(source, "a dump")
    found = (
        "has no dump header, so it seems to be a raw tensor or an operator dump. Unpack an "
        "operator dump with msaccucmp.py convert"
    )
    if source.data.count(0) == source.size:
        found = (
            "holds only zeros: a workspace that no core wrote to, or a tensor of zeros. Check that "
            "the kernel defines ASCENDC_DUMP 1"
        )
    return FileFormatError(f"{name} {found}, or open a tensor with ", Function("load_tensor"), ".")


def _read_folder(source: Source, folder: Path, reading: Reading) -> None:
    """Records come from the best form that is there: binaries, the converter's tree, or logs."""
    tree = [path for path in source.files if TREE_FILE.fullmatch(path.name)]
    others = [path for path in source.files if not TREE_FILE.fullmatch(path.name)]
    binaries, logs = _sort_files(folder, others, reading)
    if binaries:
        runs = {x: x.parent if x.name.startswith(_RING_PREFIX) else x for x in binaries}
        _read_files(folder, runs, reading)
        copies = dict.fromkeys(os.path.relpath(_tree_root(x, folder), folder) for x in tree)
        reading.skipped += [(copy, "a converted copy of binary dumps") for copy in copies]
    elif tree:
        by_run = defaultdict(list)
        for path in tree:
            by_run[_tree_root(path, folder)].append(path)
        for run, paths in by_run.items():
            label = os.path.relpath(run, folder) if len(by_run) > 1 else ""
            read_tree(paths, reading, label, _bytes_at)
    if reading.count:
        for log in track(logs, "Reading logs", len(logs)):
            _take_messages(folder, log, reading)
    else:
        _read_files(folder, {log: log for log in logs}, reading)
    if not reading.items and not reading.damage:
        if identify(source) is kinds.MSPROBE:
            raise kinds.MSPROBE.refusal(source, "a kernel's dump")
        skipped = first_few([f"{name} ({reason})" for name, reason in reading.skipped])
        raise FileFormatError(
            f"{folder} holds no dump: no asc_kernel_data_*.bin, no workspace, no output of "
            "show_kernel_debug_data and no log with records. Check the dump_path in acl.json."
            + (f" Skipped: {skipped}." if skipped else "")
        )


def _tree_root(path: Path, folder: Path) -> Path:
    return next((each.parent for each in path.parents if each.name == "dump_data"), folder)


def _sort_files(folder: Path, paths: list[Path], reading: Reading) -> tuple[list[Path], list[Path]]:
    """The binary dumps, and the files that may be logs. The rest are noted in `reading`."""
    binaries, logs = [], []
    for path in track(paths, "Looking at files", len(paths)):
        reading.file = os.path.relpath(path, folder)
        if path.name == "index_dtype.json":
            continue
        if not path.is_file() or path.suffix in _CODE_SUFFIXES:
            reading.skipped.append((reading.file, "source code" if path.is_file() else "no file"))
            continue
        try:
            kind = _kind(Source.at(path))
        except FileFormatError as error:  # It could hide a fault, so it counts as a loss.
            reading.lose("byte 0", str(error))
            continue
        if kind in (kinds.RING, kinds.LEGACY):
            binaries.append(path)
        elif path.name.startswith(_RING_PREFIX) and path.suffix == ".bin":
            reading.lose("byte 0", str(_refusal(Source.at(path), kind)))
        elif kind in (kinds.TEXT, kinds.LOG):
            logs.append(path)
        else:
            reading.skipped.append((reading.file, kind.description))
    return binaries, logs


def _read_files(folder: Path, runs: dict[Path, Path], reading: Reading) -> None:
    """Read files, each with the run that it belongs to."""
    several = len(set(runs.values())) > 1
    for path, run in track(runs.items(), "Reading files", len(runs)):
        reading.file = os.path.relpath(path, folder)
        source = Source.at(path)
        label = os.path.relpath(run, folder) if several else ""
        if not _read_file(source, _kind(source), reading, label):
            reading.skipped.append((reading.file, "no kernel output"))


def _take_messages(folder: Path, log: Path, reading: Reading) -> None:
    """Add a log's faults and asserts. Its records would be poorer copies of those already read."""
    found = Reading()
    _read_files(folder, {log: log}, found)
    reading.faults += [fault for fault in found.faults if fault not in reading.faults]
    known = {each.text for each in reading.prints}
    reading.prints += [each for each in found.prints if each.text not in known]
    reading.damage += found.damage if not found.count or Source.at(log).is_cut_off else []
    reading.skipped += found.skipped
    if found.count:
        reading.skipped.append((found.file, "only its records: those of the binaries are exact"))
