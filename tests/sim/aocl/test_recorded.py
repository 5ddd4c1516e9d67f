"""Calls of the real library, recorded on an AMD EPYC. A few are here, and all in the corpus."""

import json
from pathlib import Path

import numpy as np
import pytest

import ascviz as av
from ascviz.sim import aocl

HERE = Path(__file__).parent


def cases(folder):
    return json.loads((folder / "aocl_vectors_index.json").read_text())["cases"]


def replay(folder, case, threads):
    with np.load(folder / "aocl_vectors.npz") as file:
        stored = {key[4:]: file[key] for key in file if key.startswith(case["id"])}
    floats = {"uint16": av.get_format("bf16").dtype, "uint32": np.float32}
    arrays = {key: x.view(floats.get(x.dtype.name, x.dtype)) for key, x in stored.items()}
    a, b, recorded = arrays["a"], arrays["b"], arrays["c"]
    call = {"out_dtype": recorded.dtype, "trans_b": case["transb"], "isa": case["isa"]}
    plan = aocl.plan(case["m"], case["n"], case["k"], a.dtype, reordered=case["reorder"], **call)
    assert (plan.function, plan.path) == (case["api"], case["path"])
    b = aocl.reorder(b) if case["reorder"] else b
    scaling = {"alpha": case["alpha"], "beta": case["beta"], "c": arrays.get("c_in")}
    c = aocl.gemm(a, b, threads=threads, **call, **scaling)
    nans = np.isnan(av.to_float64(recorded))
    assert np.array_equal(np.isnan(av.to_float64(c)), nans), case
    assert c[~nans].tobytes() == recorded[~nans].tobytes(), case


@pytest.mark.parametrize("case", cases(HERE), ids=lambda case: case["id"])
def test_kept_recordings(case):
    replay(HERE, case, threads=1)


@pytest.mark.parametrize("threads", [1, 4])
def test_all_recordings(corpus, threads):
    recorded = cases(corpus / "numerics")
    assert len(recorded) == 64
    for case in recorded:
        replay(corpus / "numerics", case, threads)
