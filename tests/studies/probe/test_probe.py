import numpy as np
import pytest

import ascviz as av
from ascviz.plots import picture
from yardsticks import drawn_models, rivals

# Fewer neighbours to test than at the default K, for speed.
K = 64


def probed(kernel, dtype="float16", k=K):
    return av.probe(lambda a, b: av.matmul(a, b, kernel), dtype, k=k)


@pytest.fixture(scope="module")
def hopper():
    return probed(av.Kernel(out_dtype="float16", arithmetic="hopper"))


@pytest.mark.parametrize(
    ("dtype", "out_dtype", "model"),
    [
        ("bf16", "bf16", (16, "float32", "nearest_even", None, "keep")),
        ("bf16", "fp32", (1, "float32", "nearest_away", 31, "flush_results")),
        ("bf16", "bf16", (2, "bfloat16", "toward_zero", 38, "flush")),
        ("fp16", "fp16", (5, "float16", "nearest_away", 10, "flush_inputs")),
        ("fp16", "fp32", (16, "float16", "nearest_away", 5, "flush")),
        ("e4m3", "fp32", (32, "float16", "toward_zero", 13, "flush_results")),
        ("e5m2", "bf16", (8, "float32", "toward_zero", 40, "flush_inputs")),
        ("hif8", "fp32", (32, "float32", "nearest_away", 26, "keep")),
    ],
)
def test_it_recovers_a_model(dtype, out_dtype, model):
    drawn = av.Arithmetic(*model)
    assert probed(av.Kernel("950PR", out_dtype, arithmetic=drawn), dtype).arithmetic == drawn


def test_it_finds_the_largest_group():
    assert probed(av.Kernel(arithmetic=av.Arithmetic(256)), k=320).arithmetic.group == 256


def test_drawn_models(rng):
    for _ in range(2):
        trial = drawn_models.trial(rng)
        assert trial.is_recovered
        assert trial.drawn in trial.candidates


def test_it_says_what_it_cannot_tell(hopper):
    assert hopper.arithmetic == av.Arithmetic(16, "float32", "toward_zero", 25, "keep")
    assert hopper.undecided == {"subnormals": ("keep", "flush_results")}
    assert "subnormals may be keep or flush_results" in hopper.summary
    assert "group may be 32 to 256" in probed(av.Kernel("950PR"), "e5m2", k=32).summary


@pytest.mark.parametrize(
    ("kernel", "dtype", "said"),
    [
        (av.Kernel(hf32=True), "float32", "11 fraction bits by nearest_even"),
        (av.Kernel("950PR", hf32="nearest_away"), "hf32", "10 fraction bits by nearest_away"),
        (av.Kernel(), "hf32", "HF32 seems to be off"),
        (av.Kernel("910A", "float16"), "float16", "saturation"),
    ],
)
def test_the_fitted_kernel_stands_in_for_the_device(rng, kernel, dtype, said):
    found = probed(kernel, dtype)
    assert said in found.summary
    a, b = (av.cast(rng.normal(size=shape) * 40, dtype) for shape in [(5, 2000), (2000, 7)])
    assert av.matmul(a, b, found.kernel).tobytes() == av.matmul(a, b, kernel).tobytes()


def test_an_output_that_was_widened_again():
    kernel = av.Kernel(out_dtype="bfloat16")
    found = av.probe(lambda a, b: av.matmul(a, b, kernel).astype(float), "bf16", k=K)
    assert (found.arithmetic.group, found.kernel.out_dtype.name) == (16, "bfloat16")


def test_a_plain_loop_that_shares_no_code():
    def loop(a, b):
        return np.add.accumulate(a.astype(np.float32)[:, :, None] * b, axis=1)[:, -1]

    assert av.probe(loop, k=K).arithmetic == av.Arithmetic(
        1, "float32", "nearest_even", None, "keep"
    )


def test_no_model_fits_a_split_k():
    found = probed(av.Kernel(schedule="chunked", chunk=32))
    assert (found.fits, found.arithmetic, found.kernel) == (False, None, None)
    assert found.summary.startswith("No model fits")
    assert found.closest.arithmetic.accumulator == "float32"
    assert "splits or reorders K" in found.summary
    assert "different" in [layer.style.label for layer in picture(found).panels[2].layers]


def test_fresh_inputs_catch_what_the_design_misses():
    def device(a, b):
        is_dense = np.count_nonzero(a) > a.size / 2
        return av.matmul(a, b, av.Kernel(arithmetic=av.Arithmetic(8 if is_dense else 16)))

    found = av.probe(device, k=K)
    assert not found.fits
    assert [name for name, (same, n) in found.agreement.items() if same < n] == ["fresh random"]


def test_it_names_a_device_that_varies_or_is_wrong():
    varying = av.Kernel(split_k=4)
    seeds = iter(range(100))
    found = av.probe(lambda a, b: av.matmul(a, b, varying, seed=next(seeds)), k=K)
    assert "two different results" in found.summary
    assert "not even near" in av.probe(lambda a, b: av.matmul(a, b).T, k=16).summary


def test_the_picture_shows_group_and_alignment(hopper):
    groups, alignment, _ = (panel.layers[-1] for panel in picture(hopper).panels)
    assert groups.x[groups.y == 0].tolist() == [15, 31]
    assert alignment.x[alignment.y == 1].max() == 25
    assert av.figure(hopper).axes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("results.npz",), "av.read_probe"),
        ((np.matmul, "int8"), "add exactly"),
        ((np.matmul, "mxfp8"), "cannot be probed"),
        ((lambda a, b: a,), "must return a @ b"),
        ((lambda a, b: None,), "What black_box returns"),
        ((lambda a, b: np.zeros((32, 32), np.int32),), "outputs are int32"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(av.AscvizError, match=message):
        av.probe(*arguments, k=K)


def test_apytypes():
    pytest.importorskip("apytypes")
    found = av.probe(rivals.apytypes("TIES_AWAY"), k=K)
    assert found.arithmetic == av.Arithmetic(1, "float32", "nearest_away", None, "keep")


@pytest.mark.slow
def test_mma_sim():
    pytest.importorskip("mmasim")
    found = av.probe(rivals.mma_sim("Ampere"), k=K)
    assert found.arithmetic == av.Arithmetic(8, "float32", "toward_zero", 24, "keep")
