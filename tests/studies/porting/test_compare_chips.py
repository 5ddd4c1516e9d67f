import numpy as np
import pytest

import ascviz as av


def operands(rng, dtype="float16"):
    return [av.cast(rng.normal(size=shape), dtype) for shape in ((32, 512), (512, 48))]


def test_each_side_is_that_chips_matmul_against_the_exact_result(rng):
    a, b = operands(rng)
    result = av.compare_chips(a, b)
    exact = a.astype(np.float64) @ b.astype(np.float64)
    for side, chip in zip(result.sides, ("910B", "X90"), strict=True):
        c = av.matmul(a, b, av.Kernel(chip))
        np.testing.assert_array_equal(side.c, c, strict=True)
        assert side.max_error == np.abs(c - exact).max()
        assert side.relative_error == pytest.approx(
            np.sqrt(((c - exact) ** 2).sum() / (exact**2).sum())
        )
        assert side.occupancy()["L0C"].fits
    ascend, kirin = result.sides
    assert (ascend.l0c_dtype.name, kirin.l0c_dtype.name) == ("float32", "float16")
    assert kirin.relative_error > 1000 * ascend.relative_error
    assert "No device figures exist for Kirin" in result.summary


@pytest.mark.parametrize("overflow", ["inf_nan", "saturate"])
def test_a_half_accumulator_overflows_even_where_the_result_fits(overflow):
    a = np.full((1, 64), 64, np.float16)
    b = np.float16([[64] * 64, [64] * 32 + [-64] * 32, [1] * 64]).T
    result = av.compare_chips(a, b, av.Kernel(overflow=overflow))
    ascend, kirin = result.sides
    assert not ascend.overflow.any()
    assert kirin.overflow.tolist() == [[True, True, False]]
    assert result.overflow_on_the_way(kirin).tolist() == [[False, True, False]]
    assert kirin.relative_error == 0
    assert "2 of 3 elements overflow and are not counted in that; for 1 of" in result.summary


def test_what_kirin_lacks_is_replaced_and_named(rng):
    a, b = operands(rng, "bfloat16")
    a[0, 0] = 1e6
    bias = rng.normal(size=48).astype(np.float32)
    tiling = av.plan(32, 48, 512, dtype="bf16", out_dtype="bf16", split_k=4)
    result = av.compare_chips(a, b, tiling, "Kirin9030", bias=bias, determinism=1)
    ascend, kirin = result.sides
    np.testing.assert_array_equal(ascend.c, av.matmul(a, b, tiling, bias, 1))
    a, b, bias = (av.cast(x, "half") for x in (a, b, bias))
    np.testing.assert_array_equal(kirin.c, av.matmul(a, b, av.Kernel("Kirin9030"), bias))
    assert kirin.overflow.all(axis=1).tolist() == [True] + [False] * 31
    assert kirin.changes == (
        "Kirin9030 ran with half inputs in place of bfloat16 (1 become inf), a half bias, "
        "a tiling of its own, float16 output in place of bfloat16, split_k=1.",
    )


def test_integers_are_exact_on_both_and_hf32_differs_between_ascends(rng):
    assert [side.max_error for side in av.compare_chips(*operands(rng, "int8")).sides] == [0, 0]
    sides = av.compare_chips(*operands(rng, "float32"), av.Kernel(hf32=True), ("910B", "950")).sides
    assert sides[1].relative_error / sides[0].relative_error == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize(
    "bad",
    [
        {"chips": ["910B"]},
        {"chips": "Kirin 990"},
        {"bias": np.ones(3, np.float16)},
        {"kernel": av.Kernel(fixpipe=av.Fixpipe(relu=True))},
    ],
)
def test_bad_input(rng, bad):
    with pytest.raises(av.AscvizError):
        av.compare_chips(*operands(rng), **bad)


def test_the_overflow_mode_and_bias_type_are_ported_too(rng):
    kernel, bias = av.Kernel("950", overflow="inf_nan"), av.cast(np.ones(48), "bfloat16")
    ported = av.compare_chips(*operands(rng), kernel, "910A", bias=bias).sides[1]
    assert ported.changes == ("Ascend910A ran with a float32 bias, saturation.",)
    assert ported.relative_error < 1e-6


@pytest.mark.parametrize("overflow", ["inf_nan", "saturate"])
def test_each_overflow_is_counted_at_its_stage(overflow):
    a, b = np.float16([[2048] * 64, [32] * 64, [1] * 64]), np.ones((64, 1), np.float16)
    result = av.compare_chips(a, b, av.Kernel(out_dtype="half", overflow=overflow), scale_a=6)
    found = [
        {at: np.flatnonzero(x).tolist() for at, x in s.overflows.items()} for s in result.sides
    ]
    assert found == [
        {"input": [0], "sum": [], "output": [1]},
        {"input": [0], "sum": [1], "output": []},
    ]
    assert "C[1, 0] overflows at step 4, in Fixpipe" in result.summary
    assert "C[1, 0] overflows at step 1, adding K 16 to 31" in result.summary


def test_inputs_that_are_not_finite_are_named():
    a = np.float16([[np.inf] * 16, [1] * 16])
    assert "inf or NaN, which reaches 3 of 4 elements" in av.compare_chips(a, a.T).summary
