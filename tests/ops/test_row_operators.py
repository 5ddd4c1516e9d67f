import json

import numpy as np
import pytest

import ascviz as av
from ascviz.sim import sum_arrays
from ascviz.vector import ORDERS, get_order
from tests.ops import layer_reference as reference
from tests.ops.layer_reference import BF16, F16, F32, normal, same_bits

TYPES = [F32, F16, BF16]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("order", ORDERS)
def test_each_order_adds_as_its_reference_does(rng, order, dtype):
    for length in (1, 2, 7, 64, 65, 100, 128, 129, 1000, 4096, 8300):
        x = normal(rng, dtype, 5, length)
        expected = reference.total(getattr(reference, order), x if dtype == F16 else x.astype(F32))
        same_bits(av.ops.reduce_sum(x, order), expected[:, 0].astype(dtype))


@pytest.mark.parametrize("order", ORDERS)
def test_the_tree_that_views_draw_gives_the_loops_bits(rng, order):
    x = normal(rng, F16, 8, 300)
    tree = av.ops.reduce_sum.bind(x, order).recipe(av.ops.Context.of(), 0, 0).tree
    same_bits(sum_arrays(tree, list(x.T), out_dtype="float16"), av.ops.reduce_sum(x, order))
    chunked = get_order(order, 300, 112).tree()
    assert sorted(leaf.index for leaf in chunked.leaves) == list(range(300))


def test_each_chip_has_its_order(rng):
    x = normal(rng, F32, 20, 1000)
    for chip, order in (("910B", "repeats"), ("950", "tree"), ("310P", "tree")):
        same_bits(av.ops.reduce_sum(x, kernel=av.Kernel(chip)), av.ops.reduce_sum(x, order))
    assert (av.ops.reduce_sum(x, "tree") != av.ops.reduce_sum(x, "repeats")).any()


def test_float16_adds_clamp_only_in_saturation_mode():
    x = np.array([60000, 60000, -30000, 100], F16)
    assert av.ops.reduce_sum(x) == np.inf
    assert av.ops.reduce_sum(x, kernel=av.Kernel(overflow="saturate")) == 35584
    assert av.ops.reduce_sum(x, kernel=av.Kernel("910A")) == 35584


@pytest.mark.parametrize("dtype", TYPES)
def test_softmax(rng, dtype):
    for length in (1, 5, 64, 1000, 9000):
        x = (8 * rng.standard_normal((3, length))).astype(dtype)
        x[0, 1:3] = -np.inf
        same_bits(av.ops.softmax(x), reference.softmax(x))


def test_softmax_at_the_edges():
    x = np.array([[0, -100], [np.nan, 0], [np.inf, 0], [-np.inf, -np.inf], [3e38, -3e38]], F32)
    y = av.ops.softmax(x)
    assert y[0, 1] == F32(np.exp(-100.0)) > 0
    same_bits(y[1:4], np.full((3, 2), np.nan, F32))
    assert y[4].tolist() == [1, 0]
    assert av.ops.softmax(x, kernel=av.Kernel("950"))[0, 1] == 0


CHIPS = [(chip, dtype) for chip in ("910B", "950") for dtype in TYPES]
LENGTHS = (1, 70, 2000, 2001, 10241, 12288, 12300)


@pytest.mark.parametrize(("chip", "dtype"), [*CHIPS, ("910A", F16)])
def test_rms_norm(rng, chip, dtype):
    for length in LENGTHS:
        x, gamma = normal(rng, dtype, 6, length), normal(rng, dtype, length)
        y = av.ops.rms_norm(x, gamma, 1e-3, kernel=av.Kernel(chip))
        same_bits(y, reference.rms_norm(x, gamma, 1e-3, chip))


@pytest.mark.parametrize(("chip", "dtype"), CHIPS)
def test_add_rms_norm(rng, chip, dtype):
    for rows, length in [*((4, length) for length in LENGTHS), (48, 2001), (49, 2001), (49, 2000)]:
        (x1, x2), gamma = normal(rng, dtype, 2, rows, length), normal(rng, dtype, length)
        outputs = av.ops.add_rms_norm(x1, x2, gamma, kernel=av.Kernel(chip))
        expected = reference.add_rms_norm(x1, x2, gamma, 1e-6, chip)
        for pair in zip(outputs, expected, strict=True):
            same_bits(*pair)


@pytest.mark.parametrize(("chip", "dtype"), CHIPS)
def test_layer_norm(rng, chip, dtype):
    for length in (1, 70, 4096):
        x, (gamma, beta) = normal(rng, dtype, 40, length), normal(rng, dtype, 2, length)
        y = av.ops.layer_norm(x, gamma, beta, kernel=av.Kernel(chip))
        same_bits(y, reference.layer_norm(x, gamma, beta, 1e-5, chip))


def test_layer_norm_casts_bfloat16_ties_away_before_the_950():
    x, gamma, beta = np.ones((1, 2), BF16), np.ones(2, F32), np.array([1, -1], F32) * (1 + 2**-8)
    assert av.ops.layer_norm(x, gamma, beta).tolist() == [[1 + 2**-7, -1 - 2**-7]]
    assert av.ops.layer_norm(x, gamma, beta, kernel=av.Kernel("950")).tolist() == [[1, -1]]


def test_add_rms_norm_follows_the_batch_up_to_level_2(rng):
    arguments = *normal(rng, BF16, 2, 1, 4096), normal(rng, BF16, 4096)
    study = av.ops.add_rms_norm.batch_consistency(*arguments, sizes=[48, 49], determinism=2)
    assert 0.1 < np.mean(study.matrix[0] != study.matrix[1]) < 0.3
    assert "outnumber the 48 vector cores" in study.summary
    assert av.ops.add_rms_norm.batch_consistency(*arguments, determinism=3).distinct == 1


def calls(x, gamma):
    return [
        (av.ops.reduce_sum, (x,)),
        (av.ops.softmax, (x,)),
        (av.ops.rms_norm, (x, gamma)),
        (av.ops.add_rms_norm, (x, x[::-1], gamma)),
        (av.ops.layer_norm, (x, gamma, gamma[::-1])),
    ]


def test_any_batch_shape_and_strides_come_close_to_the_exact_value(rng):
    gamma = normal(rng, F32, 50)
    for x in (normal(rng, F32, 50, 3, 2).T, normal(rng, F32, 50), normal(rng, F32, 0, 50)):
        for operator, arguments in calls(x, gamma):
            exact = np.array(operator.exact(*arguments))
            np.testing.assert_allclose(np.array(operator(*arguments)), exact, atol=1e-5)


def test_exact_values_are_pytorchs_and_tensors_come_back(rng):
    torch = pytest.importorskip("torch")
    x, (gamma, beta) = (torch.from_numpy(normal(rng, F32, n, 40)).bfloat16() for n in (3, 2))
    wide, functional = [each.double() for each in (x, gamma, beta)], torch.nn.functional
    for operator, arguments, expected in (
        (av.ops.softmax, (x,), wide[0].softmax(-1)),
        (av.ops.reduce_sum, (x[0],), wide[0][0].sum(-1)),
        (av.ops.rms_norm, (x, gamma), functional.rms_norm(wide[0], [40], wide[1], 1e-6)),
        (av.ops.layer_norm, (x, gamma, beta), functional.layer_norm(wide[0], [40], *wide[1:])),
    ):
        torch.testing.assert_close(operator.exact(*arguments), expected)
        torch.testing.assert_close(operator(*arguments), expected.bfloat16())


def test_threads_change_no_bit(rng):
    x = normal(rng, F32, 601, 1000)
    same_bits(av.ops.softmax(x), np.concatenate([av.ops.softmax(x[:300]), av.ops.softmax(x[300:])]))


X = np.ones((2, 4), F16)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: av.ops.softmax(X.astype(float)), "float64"),
        (lambda: av.ops.softmax(X.astype(np.int8)), "int8"),
        (lambda: av.ops.softmax(X[:, :0]), "last axis"),
        (lambda: av.ops.reduce_sum(F16(1)), "last axis"),
        (lambda: av.ops.reduce_sum(X, "pairs"), "Choose from"),
        (lambda: av.ops.rms_norm(X, X[0, :3]), r"needs \(4,\)"),
        (lambda: av.ops.rms_norm(X, X[0].astype(BF16)), "bfloat16"),
        (lambda: av.ops.rms_norm(X, X[0], -1), "eps"),
        (lambda: av.ops.rms_norm(X, X[0], "1e-6"), "eps"),
        (lambda: av.ops.add_rms_norm(X, X[:1], X[0]), "shape"),
        (lambda: av.ops.add_rms_norm(X, X.astype(F32), X[0]), "float32"),
        (lambda: av.ops.layer_norm(X, X[0], None), "beta"),
        (lambda: av.ops.softmax(X.astype(BF16), kernel=av.Kernel("310P")), "no bfloat16"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(av.AscvizError, match=message):
        call()


def test_the_vendors_printed_vectors(corpus):
    operators = {
        "BlockReduceSum": av.ops.reduce_sum,
        "Reciprocal": av.ops.reciprocal,
        "Rsqrt": av.ops.rsqrt,
    }
    for line in (corpus / "numerics/operator_vectors.jsonl").read_text().splitlines():
        case = json.loads(line)
        given, printed = (np.array(case[key], case["dtype"]) for key in ("input", "output"))
        same_bits(operators[case["op"]](given), printed)


def test_reciprocal_and_rsqrt_are_coarse_before_the_950():
    x = np.array([1, 2, 3, 0, -0.0, np.inf, -4], F32)
    estimates = np.array([511, 361, 295, np.inf, -np.inf, 0, np.nan], F32) / 512
    same_bits(av.ops.rsqrt(x), estimates)
    estimates = np.array([1022, 511, 341, np.inf, -np.inf, 0, -255.5], F32) / 1024
    same_bits(av.ops.reciprocal(x), estimates)
    x = np.geomspace(1e-30, 1e30, 5000).astype(F32)
    for operator in (av.ops.reciprocal, av.ops.rsqrt):
        assert 1e-3 < np.abs(operator(x) / operator.exact(x) - 1).max() < 4e-3
        same_bits(operator(x, kernel=av.Kernel("950")), operator.exact(x).astype(F32))
