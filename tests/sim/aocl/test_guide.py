"""What AMD's user guide says under Common Scenarios, statement by statement."""

import numpy as np
import pytest

import ascviz as av
from ascviz.sim import aocl
from ascviz.studies.operands import random_operand

TUNED = {
    "DLP_NUM_THREADS": 8,
    "OMP_PROC_BIND": "close",
    "OMP_PLACES": "cores",
    "OMP_WAIT_POLICY": "active",
}


def topics(result):
    return [advice.topic for advice in result.advice]


def test_formats_and_mixed_precision():
    names = {
        aocl.plan(2, 2, 2, dtype, output).function
        for dtype, family in aocl.FAMILIES.items()
        for output in family.outputs
    }
    assert len(names) == 15
    assert {"f32f32f32of32", "bf16bf16f32obf16", "u8s8s32os32", "s8s8s32ou8"} < names


def test_instruction_sets():
    assert aocl.plan(2, 2, 2, "float32", isa="avx2").isa == "AVX2"
    assert aocl.plan(2, 2, 2, "uint8", isa="AVX512_VNNI").path == "integer"
    for isa in ("avx2", "avx512f"):
        with pytest.raises(av.AscvizError, match="needs AVX512_VNNI"):
            aocl.plan(2, 2, 2, "int8", isa=isa)
    # Only the native instruction reads subnormal inputs as zero.
    a, b = av.cast([[2.0**-130]], "bf16"), av.cast([[2.0**100]], "bf16")
    results = [aocl.gemm(a, b, isa=isa)[0, 0] for isa in aocl.INSTRUCTION_SETS]
    assert results == [2.0**-30] * 3 + [0]


def test_ways_to_speed_up_a_call():
    assert topics(aocl.plan(64, 64, 64, "float32")) == ["precision"]
    assert topics(aocl.plan(64, 64, 64, "bf16")) == ["reorder"]
    assert topics(aocl.plan(64, 64, 64, "bf16", reordered=True, isa="avx2")) == ["precision"]
    assert topics(aocl.plan(64, 64, 64, "bf16", reordered=True)) == []


def test_it_complements_another_blas(rng):
    x, w = rng.integers(-9, 9, (2, 8, 8)).astype(np.float32)
    low = av.cast(x, "bf16"), av.cast(w, "bf16")
    fused = aocl.gemm(*low, beta=1, c=w @ x, post_ops=aocl.Relu())
    assert np.array_equal(fused, np.maximum(x @ w + w @ x, 0))


@pytest.mark.parametrize(
    ("change", "host", "expected"),
    [
        ({}, {}, []),
        ({"OMP_PROC_BIND": None}, {}, ["affinity"]),
        ({"OMP_PROC_BIND": "FALSE"}, {}, ["affinity"]),
        ({"OMP_PROC_BIND": "primary"}, {}, ["affinity"]),
        ({"OMP_PROC_BIND": "true"}, {}, ["placement"]),
        ({"OMP_PROC_BIND": "CLOSE,spread", "OMP_PLACES": "cores(8)"}, {}, []),
        ({"OMP_PLACES": "threads"}, {}, ["places"]),
        ({"OMP_WAIT_POLICY": "passive"}, {}, ["waiting"]),
        ({"DLP_NUM_THREADS": 9}, {"cpus": 16}, ["oversubscribed"]),
        ({}, {"governor": "powersave"}, ["frequency"]),
        ({}, {"governor": "performance"}, []),
        ({"DLP_IC_NT": 2}, {}, ["conflict"]),
        ({"DLP_IC_NT": 2, "DLP_JC_NT": 4}, {}, []),
        ({}, {"openmp": False}, ["openmp"]),
        ({"DLP_NUM_THREADS": None}, {"cpus": 16}, ["oversubscribed", "environment"]),
        ({"DLP_NUM_THREADS": None, "dlp_num_thread": 2}, {}, ["misspelt", "environment"]),
        ({"DLP_NUM_THREADS": "many"}, {}, ["unreadable"]),
    ],
)
def test_advice(change, host, expected):
    assert topics(aocl.threads(TUNED | change, cores=8, **host)) == expected


def test_which_setting_wins():
    env = {"DLP_JC_NT": 5, "DLP_NUM_THREADS": "6\r", "OMP_NUM_THREADS": "7,2"}
    assert aocl.threads(env, cores=8, local=2, library=3, openmp=False).count == 1
    assert aocl.threads(env, cores=8, local=2, library=3).count == 2
    assert aocl.threads(env, cores=8, library=(3, 1)).count == 3
    for name, count in [("DLP_JC_NT", 5), ("DLP_NUM_THREADS", 6), ("OMP_NUM_THREADS", 7)]:
        found = aocl.threads(env, cores=8)
        assert (found.winner.name, found.count) == (name, count)
        del env[name]
    assert aocl.threads(env, cores=8, cpus=16).count == 16


def test_the_default_is_this_process(monkeypatch):
    monkeypatch.setenv("DLP_IC_NT", "3")
    monkeypatch.setenv("DLP_JC_NT", "2")
    assert aocl.threads().winner.request == (3, 2)


def test_threads_divide_m_and_n_in_whole_tiles():
    call = aocl.plan(20, 130, 64, threads={"DLP_IC_NT": 2, "DLP_JC_NT": 2})
    assert call.shares == {
        0: (range(12), range(128)),
        1: (range(12, 20), range(128)),
        2: (range(12), range(128, 130)),
        3: (range(12, 20), range(128, 130)),
    }
    shapes = [(1, 4096), (4096, 64), (768, 1536)]
    assert [aocl.plan(m, n, 64, threads=8).ways for m, n in shapes] == [(1, 8), (8, 1), (2, 4)]


def test_idle_threads_are_reported():
    call = aocl.plan(12, 4096, 64, "int8", reordered=True, threads=(8, 1))
    assert (call.idle, topics(call), call.schedule.cores) == (6, ["idle"], (0, 1))


def test_logging(monkeypatch, capsys):
    ones = np.ones((2, 2), np.float32)
    monkeypatch.delenv("AOCL_ENABLE_LPGEMM_LOGGER", raising=False)
    aocl.gemm(ones, ones)
    assert capsys.readouterr().err == ""
    monkeypatch.setenv("AOCL_ENABLE_LPGEMM_LOGGER", "1")
    aocl.gemm(ones, ones)
    assert "aocl_gemm_f32f32f32of32 at M, N, K = 2, 2, 2" in capsys.readouterr().err


@pytest.mark.parametrize(("dtype", "share"), [("bfloat16", 0.86), ("float32", 0.94)])
def test_threads_change_no_bit_but_the_batch_does(dtype, share):
    row, b = random_operand(1, 1100, dtype), random_operand(1100, 512, dtype, side="b")
    study = aocl.consistency(row, b, sizes=[1, 2, 30])
    assert study.paths == ("chains", "sequential", "sequential")
    assert (study.distinct, study.changed_by_threads) == (2, 0)
    # The shares were measured on the real library.
    assert study.changed_by_batch == pytest.approx(share, abs=0.05)
    assert "thread count changed no bit" in study.summary


def test_the_remedy_for_batch_size_works():
    row, b = random_operand(1, 100, "float32"), random_operand(100, 80, "float32", side="b")
    assert aocl.consistency(row, b, trans_b=True, sizes=[2, 64]).distinct == 2
    assert aocl.consistency(row, aocl.reorder(b), trans_b=True, sizes=[2, 64]).distinct == 1
