"""Probing in two steps: inputs out to the device in a file, and its outputs back in another."""

import json
import os
from importlib.resources import files
from pathlib import Path

import numpy as np

from ...errors import AscvizError, FileFormatError
from ...files import Source, load_tensor
from ...hardware import Array, FormatLike, cast, get_format, to_float64
from ...origin import recorded
from .experiments import TOPICS
from .fitting import fit
from .result import Calibration
from .suite import DEFAULT_DEPTH, MAX_DEPTH, SIDE, Suite, build_suite, check_input_type

VERSION = 1
SCRIPT = "run_probe.py"
MAX_EXPERIMENTS = 2048
MAX_TERMS = 4


def write_probe(
    folder: str | os.PathLike[str],
    dtype: FormatLike = "float16",
    *,
    k: int = DEFAULT_DEPTH,
    seed: int | None = 0,
) -> Path:
    """Write `av.probe`'s inputs, and the script that runs them on a device, into a folder.

    Copy the folder to the device's machine, which needs only NumPy, torch and torch_npu. There,
    `python run_probe.py probe-float16.npz` writes probe-float16-npu.npz for `av.read_probe`.
    A run_probe.py that is already in the folder is kept, with any changes of yours.

    Returns:
        The path of the inputs.
    """
    suite = build_suite(dtype, k, seed)
    if not isinstance(folder, str | os.PathLike):
        raise AscvizError(f"folder must be a path, not a {type(folder).__name__}.")
    path = Path(folder).expanduser() / f"probe-{suite.dtype}.npz"
    about = json.dumps({"version": VERSION, "dtype": suite.dtype.name}).encode()
    a, b = cast(suite.a, "float32"), cast(suite.b, "float32")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(
            path, a=a, b=b, topics=suite.topics, about=np.frombuffer(about, np.uint8)
        )
        if not (script := path.with_name(SCRIPT)).exists():
            script.write_bytes(files(__package__).joinpath(SCRIPT).read_bytes())
    except OSError as error:
        raise AscvizError(
            f"Cannot write {path}: {error.strerror}. Choose another folder."
        ) from error
    return path


@recorded("read_probe", unkept=["path"])
def read_probe(path: str | os.PathLike[str] | Source) -> Calibration:
    """Fit a model to the file that run_probe.py wrote on a device. See `av.write_probe`."""
    source = Source.at(path)
    file = source.name

    def member(key: str) -> Array:
        return load_tensor(source, key=key)

    try:
        a, b, c, topics, about = map(member, ("a", "b", "c", "topics", "about"))
        stated = json.loads(about.tobytes())
        version, dtype, out_dtype = (stated[key] for key in ("version", "dtype", "out_dtype"))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise FileFormatError(
            f"{file} is not the results of a probe. Pass the file that {SCRIPT} wrote on the "
            f"device, such as probe-float16-npu.npz. Reading it gave: {error}"
        ) from error
    if version != VERSION:
        raise FileFormatError(
            f"{file} has version {version!r:.20}, and this ascviz reads {VERSION}. "
            "Write the probe again."
        )
    format = check_input_type(dtype)
    suite = Suite(format, cast(a, format), cast(b, format), topics)
    if not _is_whole(suite, c):
        raise FileFormatError(
            f"The arrays in {file} do not belong together. Keep a, b and topics as they were "
            "written, and add c, with one 32 x 32 result for each call."
        )
    return fit(suite, to_float64(c), get_format(out_dtype))


def _is_whole(suite: Suite, outputs: Array) -> bool:
    topics = suite.topics
    if suite.a.ndim != 3 or topics.ndim != 1 or not 0 < len(topics) <= MAX_EXPERIMENTS:
        return False
    calls, depth = suite.fresh.stop + 1, min(suite.depth, MAX_DEPTH)
    shapes = (calls, SIDE, depth), (calls, depth, SIDE), (calls, SIDE, SIDE)
    return (
        (suite.a.shape, suite.b.shape, outputs.shape) == shapes
        and bool(np.isin(topics, range(len(TOPICS))).all())
        and all(0 < len(ks) <= MAX_TERMS and np.isfinite(pairs).all() for ks, pairs in suite.terms)
    )
