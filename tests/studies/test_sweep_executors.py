import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import ascviz as av
from ascviz.studies.sweep.measuring import SweepProblem

GRID = {
    "dtype": ["float16", "bfloat16", "hifloat8", "mxfp4"],
    "chip": "950",
    "out_dtype": "float16",
    "split_k": [1, 4],
    "determinism": [0, 1],
    "k": [256, 512],
    "seed": 3,
}


@pytest.fixture(scope="module")
def operands():
    rng = np.random.default_rng(5)
    return av.cast(rng.standard_normal((48, 512)), "bfloat16"), rng.standard_normal((512, 40))


@pytest.fixture(scope="module")
def local(operands):
    return av.sweep(*operands, **GRID)


@pytest.fixture
def sent(monkeypatch):
    """Has an item for each time that this process serialises the operands."""
    times = []

    def reduce(problem):
        times.append(1)
        return SweepProblem, (problem.a, problem.b, problem.scaling, problem.limits, problem.seed)

    monkeypatch.setattr(SweepProblem, "__reduce__", reduce, raising=False)
    return times


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        yield client


def assert_same(found, local):
    assert {point.status for point in found} == {"done"}
    assert [point.digest for point in found] == [point.digest for point in local]
    assert [point.error for point in found] == pytest.approx([point.error for point in local])


def test_threads_give_the_local_bits(operands, local):
    with ThreadPoolExecutor(3) as pool:
        assert_same(av.sweep(*operands, **GRID, executor=pool), local)


def test_workers_obey_the_callers_runtime_options(operands, local):
    grid = GRID | {"determinism": None}
    with ThreadPoolExecutor(2) as pool, av.acl.options(deterministic=True):
        assert_same(av.sweep(*operands, **grid, executor=pool), local.select(determinism=1))


def test_an_interrupt_cancels_what_has_not_begun(operands, monkeypatch):
    measure, begun = SweepProblem.measure, []

    def third_is_interrupted(problem, run):
        begun.append(run)
        if len(begun) == 3:
            raise KeyboardInterrupt
        return measure(problem, run)

    monkeypatch.setattr(SweepProblem, "measure", third_is_interrupted)
    with ThreadPoolExecutor(1) as pool, pytest.warns(av.AscvizWarning, match="Interrupted"):
        result = av.sweep(*operands, **GRID, executor=pool)
    assert result.interrupted
    assert len(begun) < 20


@pytest.mark.slow
def test_processes_give_the_local_bits_and_a_broken_pool_loses_nothing(operands, local):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_same(av.sweep(*operands, **GRID, executor=pool), local)
        assert pool.submit(os._exit, 1).exception()
        with pytest.warns(av.AscvizWarning, match="BrokenProcessPool"):
            wider = av.sweep(*operands, **GRID | {"k": [128, 512]}, executor=pool, resume=local)
    assert {(point.k, point.status) for point in wider} >= {(512, "done"), (128, "failed")}


@pytest.mark.slow
def test_dask_gives_the_local_bits_and_gets_the_operands_once(operands, local, client, sent):
    from distributed import get_task_stream

    client.scatter(SweepProblem(*operands, "channel", av.get_format("half"), 0), hash=False)
    for_one_scatter = len(sent)
    sent.clear()
    with get_task_stream(client) as stream:
        assert_same(av.sweep(*operands, **GRID, executor=client), local)
    assert len(sent) == for_one_scatter <= 2
    assert len(stream.data) > 10
    assert len({task["worker"] for task in stream.data}) == 2


@pytest.mark.slow
def test_dask_keeps_the_other_points_when_one_fails(operands, client):
    def break_int8():
        from ascviz.studies.sweep import measuring

        quantize = measuring.quantize
        measuring.quantize = lambda a, b, dtype, x: (
            quantize(a, b, dtype, x) if dtype.bits > 8 else 1 / 0
        )

    def mend():
        from ascviz.studies.sweep import measuring, quantize

        measuring.quantize = quantize

    client.run(break_int8)
    with pytest.warns(av.AscvizWarning, match="ZeroDivisionError"):
        result = av.sweep(*operands, dtype=["int8", "float16"], executor=client)
    client.run(mend)
    assert [point.status for point in result] == ["failed", "done"]
