"""The GPU presets, by input type."""

import numpy as np
import pytest

import ascviz as av
from ascviz.hardware import bits_of
from tests.sim.oracle import assert_same_bits, reference_matmul

CARDS = {
    "volta": ["float16"],
    "ampere": ["float16", "bfloat16", "float32"],
    "hopper": ["float16", "bfloat16", "float32", "float8_e4m3fn", "float8_e5m2"],
}


@pytest.mark.parametrize(("gpu", "dtype"), [(gpu, x) for gpu in CARDS for x in CARDS[gpu]])
def test_presets_reproduce_real_cards(corpus, gpu, dtype):
    with np.load(corpus / "numerics" / "gpu_silicon.npz") as file:
        a, b, c, d = (file[f"{gpu}-{dtype}-{part}"] for part in "abcd")
    out = av.matmul(av.cast(a, dtype), av.cast(b.T, dtype), av.Kernel(arithmetic=gpu), c.ravel())
    assert np.array_equal(bits_of(out.diagonal()), bits_of(d.ravel()))


def test_fp8_on_hopper_keeps_13_fraction_bits():
    rng, kernel = np.random.default_rng(0), av.Kernel(arithmetic="hopper")
    a, b = (av.cast(rng.normal(size=shape), "e4m3") for shape in ((3, 200), (200, 5)))
    out = av.matmul(a, b, kernel)
    assert_same_bits(out, reference_matmul(a, b, kernel))
    assert not (bits_of(out) & 0x3FF).any()
    assert av.trace(a, b, kernel, (2, 4)).value == out[2, 4]


@pytest.mark.parametrize(("gpu", "group"), [("ampere", 4), ("hopper", 8)])
def test_float32_is_tf32(gpu, group):
    assert av.Kernel(arithmetic=gpu).resolve(1, 1, 1, "float32").arithmetic.group == group
    a, one = np.float32([1 + 2**-10 - 2**-20]), np.float32([1])
    assert av.matmul(a, one, av.Kernel(arithmetic=gpu)) == 1
    assert av.matmul(a, one, av.Kernel(arithmetic=gpu, hf32=True)) == 1 + 2**-10


@pytest.mark.parametrize(
    ("gpu", "dtype"),
    [("volta", "bfloat16"), ("volta", "float32"), ("ampere", "e4m3"), ("hopper", "mxfp8")],
)
def test_a_type_that_the_card_lacks_is_refused(gpu, dtype):
    with pytest.raises(av.AscvizError, match="tensor core"):
        av.Kernel("950", arithmetic=gpu).resolve(16, 16, 64, dtype)
