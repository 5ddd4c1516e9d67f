import numpy as np
import pytest

import ascviz as av
from ascviz import ops
from ascviz.plots import Points, picture


@pytest.fixture
def layer(rng):
    return np.float16(rng.normal(size=(16, 1024))), np.float16(rng.normal(size=(32, 1024)))


def test_variance_agrees_with_the_runs_that_its_seeds_repeat(layer):
    kernel = av.Kernel(split_k=4)
    study = ops.linear.variance(*layer, kernel=kernel, runs=6)
    runs = np.array([ops.linear(*layer, kernel=kernel, seed=seed) for seed in study.seeds])
    assert study.distinct == len({run.tobytes() for run in runs}) > 1
    assert np.array_equal(study.low, runs.min(0))
    assert np.array_equal(study.high, runs.max(0))
    assert study.cure == 1
    assert "adds 4 K slices atomically in float16" in study.summary
    assert "determinism=1" in study.summary


def test_strict_cures_a_rows_place_but_not_the_number_of_ranks(layer):
    places = ops.linear.row_consistency(*layer, ranks=4)
    assert places.distinct == 4
    assert "HCCL_DETERMINISTIC=strict" in places.summary
    assert places.at_level(2).distinct == 1
    counts = ops.linear.across("ranks", [1, 2, 4], *layer, hccl_deterministic="strict")
    assert (counts.distinct, counts.cure) == (3, None)
    assert counts.outputs[1].tobytes() == ops.linear(*layer, ranks=2)[0].tobytes()


def test_a_recipe_that_follows_the_batch_is_named(rng):
    x, weight = (rng.integers(-127, 128, shape, np.int8) for shape in ((3, 64), (64, 32)))
    scales = rng.random(32, np.float32), rng.random(3, np.float32)
    study = ops.quant_matmul.batch_consistency(x, weight, *scales, out_dtype="float32")
    assert study.classes.tolist() == [0, 0, 0, 1]
    assert study.cure == 3
    assert "For a batch of 1 it multiplies the two scales first" in study.summary


def test_a_study_keeps_its_own_arrays(layer):
    study = ops.linear.row_consistency(*layer, ranks=4)
    layer[0][:] = 0
    assert study.at_level(1).outputs.tobytes() == study.outputs.tobytes()


def test_the_picture_rings_the_parting_only_where_trees_differ(layer):
    def partings(study):
        layers = (layer for panel in picture(study).rows[1] for layer in panel.layers)
        return sum(isinstance(layer, Points) for layer in layers)

    assert partings(ops.linear.row_consistency(*layer, ranks=4)) == 2
    assert partings(ops.linear.row_consistency(*layer)) == 0


def test_a_products_case_traces_to_its_own_bits(rng):
    x, w = (rng.standard_normal(shape).astype(np.float16) for shape in ((2, 8, 256), (2, 256, 24)))
    split = {"kernel": av.Kernel(split_k=4), "runs": 4}
    for study in (
        av.ops.linear.variance(x, w[0].T, **split),
        av.ops.batch_matmul.variance(x, w, **split),
        av.ops.grouped_matmul.variance(x, w, [5, 16], **split),
    ):
        cases = study.pair((study.low.shape[0] - 1, int(study.spread_ulp[-1].argmax())))
        outputs = [c.operation.by_row(c.operation.run(c.context))[c.row, c.col] for c in cases]
        assert [case.trace().value for case in cases] == outputs
        assert outputs[0] != outputs[1]
    assert av.ops.softmax.variance(x).pair((0, 0))[0].trace() is None
