"""The default standard, on outputs that NumPy and PyTorch made."""

import numpy as np
import pytest

import ascviz as av
from ascviz.plots import picture
from ascviz.render.model import Points
from ascviz.testing import assert_close, assert_matmul

TYPES = "bfloat16", "float16", "float32"


@pytest.fixture
def golden(rng):
    return rng.normal(size=(48, 96))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("scale", [1e-3, 1, 20])
def test_what_pytorch_computes_passes(dtype, scale):
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional
    drawn = torch.randn(3, 1, 128, 64, generator=torch.Generator().manual_seed(0))
    x, y, z = (each.to(getattr(torch, dtype)) for each in (drawn[0] * scale, *drawn[1:]))
    x[:, ::17] *= 30
    for operator in (
        lambda x, y, z: x @ y.mT,
        lambda x, y, z: x @ y[0, :2].mT,
        lambda x, y, z: x.sum(-1).ravel(),
        lambda x, y, z: x.softmax(-1),
        lambda x, y, z: functional.silu(x) * y,
        lambda x, y, z: functional.layer_norm(x, (64,), y[0, 0], z[0, 0]),
        lambda x, y, z: functional.scaled_dot_product_attention(z, y, x, is_causal=True),
    ):
        actual, exact = operator(x, y, z), operator(x.double(), y.double(), z.double())
        assert_close(actual, exact)
        assert_close(actual.float(), exact.to(actual.dtype).float())


@pytest.mark.parametrize("dtype", [*TYPES, "float64"])
@pytest.mark.parametrize("scale", [3e-6, 0.003, 1, 1000])
def test_the_verdict_is_the_same_at_any_scale(golden, dtype, scale):
    golden *= scale
    right = av.cast(golden, dtype)
    assert av.compare(right, golden)
    for wrong in (0 * golden, 1.14 * golden):
        assert av.compare(av.cast(wrong, dtype), golden).outcome == "fail"
        assert av.compare(av.cast(wrong, dtype), golden, right).outcome == "fail"


@pytest.mark.parametrize(
    ("large", "damaged"),
    [
        (np.s_[:40], np.s_[45]),
        (np.s_[:, 3], np.s_[7, 16:32]),
        (np.s_[2, 3], np.s_[2, 16:32]),
        (np.s_[:, 1:], np.s_[:, 0]),
    ],
)
def test_large_values_do_not_hide_damage_to_the_rest(golden, large, damaged):
    golden[large] *= 300
    actual = golden.copy()
    actual[damaged] = 0
    result = av.compare(av.cast(actual, "bfloat16"), golden)
    assert not result
    assert result.furthest[0].actual == 0


def test_sums_of_one_sign_in_the_wrong_places_fail(rng):
    a, b = rng.uniform(1, 8, (2, 32, 2048))
    golden = a @ b.T
    assert av.compare(av.cast(golden, "bfloat16"), golden)
    assert not av.compare(av.cast(golden.T, "bfloat16"), golden)


def test_the_fill_of_a_mask_gives_no_room(golden):
    golden[:, 40:] = -1e9
    actual = np.float32(golden)
    actual[3, 3] += 0.01
    assert not av.compare(actual, golden)


@pytest.mark.parametrize("width", [1, 2, 96])
def test_an_error_that_all_share_fails_before_any_one_is_far_off(golden, width):
    golden = golden.reshape(-1, width)
    result = av.compare(av.cast(1.035 * golden, "bfloat16"), golden)
    assert not result
    assert "off as a whole" in result.summary


def test_a_benchmark_widens_the_tolerance_but_garbage_excuses_nothing(golden, rng):
    actual, benchmark = np.float32(golden + rng.normal(0, 1e-3, (2, *golden.shape)))
    assert not av.compare(actual, golden)
    assert av.compare(actual, golden, benchmark)
    assert not av.compare(0 * actual, golden, 0 * actual)


@pytest.mark.parametrize("half", ["bfloat16", "float16"])
def test_a_widened_output_is_judged_as_what_it_was_and_says_so_first(golden, rng, half):
    near = golden * (1 + rng.normal(0, 1e-4, golden.shape))
    actual, rounded = av.cast(near, half).astype(np.float32), av.cast(golden, half)
    # Beside a finer golden, it could as well be a float32 kernel that lost precision.
    assert av.compare(actual, golden).summary.startswith(
        f"Inconclusive under row_scaled for {half}"
    )
    assert av.compare(actual, golden, dtype=half)
    for reference in (rounded, rounded.astype(np.float32)):
        result = av.compare(actual, reference)
        assert result.summary.startswith(f"Passes row_scaled for {half} (not float32")
        assert not av.compare(actual, reference, dtype="float32")
    assert not av.compare(av.cast(1.1 * golden, half).astype(np.float32), golden)
    assert half in av.compare(actual, golden, standard="close").summary.partition(". ")[0]


def test_values_that_fit_a_half_by_chance_are_not_taken_as_widened(rng):
    whole = np.float32(rng.integers(-250, 250, (32, 32)))
    assert av.compare(whole + (whole > 200), whole).outcome == "fail"
    assert av.compare(np.ones(64, np.float32), np.full(64, 1.003)).outcome == "inconclusive"


def test_values_on_a_grid_are_not_taken_as_widened(rng):
    quarters = np.float32(rng.integers(600, 2000, (20, 40)) / 4)
    assert av.compare(quarters + np.float32(0.25), quarters).outcome == "fail"
    fractions = rng.normal(0, 30, (20, 40))
    assert av.compare(np.float32(fractions.round()), fractions).outcome == "fail"


def test_an_output_that_rounding_has_emptied_is_inconclusive(golden):
    for dtype in (np.float16, np.int8):
        assert av.compare(np.zeros(golden.shape, dtype), golden * 1e-9).outcome == "inconclusive"
        assert av.compare(np.zeros(8, dtype), np.zeros(8))
    printed = av.parse_tensor("3 -14 15 92")
    assert av.compare(printed, np.array([3.1, -14.4, 15.2, 92])).outcome == "inconclusive"


def test_a_golden_from_unrounded_inputs_fails_and_is_suggested(rng):
    a, b = rng.normal(size=(2, 64, 64))
    actual = av.matmul(np.float16(a), np.float16(b))
    result = av.compare(actual, a @ b)
    assert result.outcome == "fail"
    assert "not yet rounded" in result.summary
    assert not av.compare(2 * actual, a @ b).notes


def test_a_failure_claims_no_more_than_it_shows(golden):
    assert "bfloat16" not in av.compare(np.float32(0 * golden), golden).summary
    actual = np.float32(golden)
    actual[:16, :32] = 0
    assert "as a whole" not in av.compare(actual, golden).summary


def test_what_cannot_be_judged_is_inconclusive(golden):
    assert av.compare(golden * np.nan, golden * np.nan).outcome == "inconclusive"
    tiny = golden * 1e-7
    printed = av.Record(np.float32(tiny.round(6)).ravel(), decimals=6)
    assert av.compare(printed, tiny).outcome == "inconclusive"
    residue, zeros = np.full(32, 1e-6, np.float32), np.zeros(32)
    assert av.compare(residue, zeros).outcome == "inconclusive"
    assert av.compare(residue, zeros, residue)
    assert av.compare(residue + 1, zeros).outcome == "fail"


def test_only_a_miss_is_ringed_and_warm(golden, rng):
    actual = np.float16(golden + rng.normal(0, 3e-4, golden.shape))
    for misses in (0, 1):
        actual[5, 7] += misses
        cells, *others = picture(av.compare(actual, golden)).rows[0][0].layers
        assert np.argwhere(cells.values > 1).tolist() == [[5, 7]] * misses
        assert sum(len(x.x) for x in others if isinstance(x, Points)) == misses


def test_assertions_raise_with_the_report(golden):
    with pytest.raises(AssertionError, match=r"(?s)^Fails row_scaled.*worst elements"):
        assert_close(np.float32(golden + 1), golden)
    with pytest.raises(AssertionError, match=r"^Inconclusive"):
        assert_close(np.ma.masked_less(np.float32(golden), 0), golden)
    a = np.float16(golden)
    assert_matmul(np.float32(a) @ np.float32(a.T), a, a.T)
    with pytest.raises(AssertionError, match="K"):
        assert_matmul(np.float32(a[:, :80]) @ np.float32(a.T[:80]), a, a.T)
