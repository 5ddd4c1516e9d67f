"""Where two dumps part."""

import numpy as np
import pytest

import ascviz as av
from tests.torch.msprobe.dumping import Writer, normal, rms_norm, two_steps


def run(folder, dtype=np.float32, task="tensor", change=None, checksums=False):
    """A small model: a norm, a module that has no reference, and a head that picks a token."""
    rng = np.random.default_rng(0)
    x, gain, weight = (normal(rng, *n, dtype=dtype) for n in ((16, 64), (64,), (32, 64)))
    with Writer(folder, task=task) as dump:
        if change == "extra":
            dump.call("Tensor.__mul__", x * 0, x, 0, line="mask = x * 0")
        y = rms_norm(x, gain, eps := 0.5 if change == "eps" else 1e-6)
        dump.call("Functional.rms_norm", y, x, [64], gain, eps)
        mixed = np.roll(y, 1, 0) * dtype({"mixer": 1.5, "slight": 1 + 2**-22}.get(change, 1))
        dump.module("mixer.Mixer", mixed, y)
        hidden = mixed[::-1] * 2 if change == "between" else mixed
        dump.call("Tensor.__mul__", hidden * 2, hidden, 2, line="x = x * 2")
        weight = weight * dtype(1.01 if change == "weights" else 1)
        logits = (np.float64(hidden * 2) @ np.float64(weight).T).astype(dtype)
        dump.module("head.Linear", logits, hidden * 2, weight=weight)
        for entry in dump.data.values() if checksums else ():
            entry["output"][0]["md5"] = str(entry["output"][0]["Norm"])
    return folder


@pytest.mark.parametrize("task", ["tensor", "statistics"])
@pytest.mark.parametrize(
    ("change", "first", "cause"),
    [
        ("mixer", "Module.mixer.Mixer.forward.0", "unknown"),
        ("eps", "Functional.rms_norm.0.forward", "arguments"),
        ("between", "Tensor.__mul__.0.forward", "inputs"),
        ("weights", "Module.head.Linear.forward.0", "weights"),
    ],
)
def test_the_first_parting_has_its_cause(tmp_path, task, change, first, cause):
    changed = run(tmp_path / "a", task=task, change=change)
    for dtype in (np.float32, np.float16):
        result = av.torch.diagnose(changed, run(tmp_path / dtype.__name__, dtype, task))
        assert (result.verdict, result.first, result.cause) == ("fault", first, cause)
        assert len(result.faults) == 1


def test_a_faulty_kernel_is_named_with_its_side(tmp_path):
    result = av.torch.diagnose(two_steps(tmp_path / "a", faulty=False), two_steps(tmp_path / "b"))
    assert (result.first, result.cause) == ("Functional.linear.1.forward", "k-tail")
    assert "(step 2, rank 1): in the second dump" in result.summary
    assert result.open().cause == "k-tail"


@pytest.mark.parametrize(
    ("settings", "verdict"),
    [
        ({}, "rounding"),
        ({"task": "statistics"}, "inconclusive"),
        ({"task": "statistics", "checksums": True}, "rounding"),
    ],
)
def test_equal_statistics_are_no_proof(tmp_path, settings, verdict):
    result = av.torch.diagnose(*(run(tmp_path / name, **settings) for name in "ab"))
    assert (result.verdict, result.first, result.first_difference) == (verdict, None, None)


def test_another_type_differs_without_parting(tmp_path):
    result = av.torch.diagnose(run(tmp_path / "a", np.float16), run(tmp_path / "b"))
    assert (result.first, result.first_difference) == (None, "Functional.rms_norm.0.forward")
    assert [call.verdict for call in result.calls] == [
        "rounding",
        "unjudged",
        "rounding",
        "rounding",
    ]
    assert result.open("Module.mixer.Mixer.forward.0").passed


def test_a_slight_difference_that_nothing_explains_is_where_they_part(tmp_path):
    result = av.torch.diagnose(run(tmp_path / "a", change="slight"), run(tmp_path / "b"))
    assert (result.verdict, result.first) == ("inconclusive", "Module.mixer.Mixer.forward.0")


def test_one_more_call_does_not_shift_the_pairs(tmp_path):
    folders = run(tmp_path / "a", change="extra"), run(tmp_path / "b")
    for pair in (folders, folders[::-1]):
        result = av.torch.diagnose(*pair)
        assert result.first_difference is None
        assert result.unjudged == {"it is in only one of the two dumps": 1}


def test_rounding_that_tips_a_token_is_no_fault(tmp_path):
    for name, logits in (("a", [1, 1.001]), ("b", [1.001, 1])):
        with Writer(tmp_path / name) as dump:
            token = np.array([np.argmax(logits)])
            dump.call("Torch.argmax", token, np.float16([logits]), dim=-1)
            dump.call("Functional.embedding", np.eye(2)[token], token, np.eye(2))
    result = av.torch.diagnose(tmp_path / "a", tmp_path / "b")
    assert (result.verdict, result.first) == ("inconclusive", "Torch.argmax.0.forward")
    assert "tipped" in result.summary


def test_the_gradient_of_a_conversion_that_did_nothing_is_not_compared(tmp_path, rng):
    x = normal(rng, 4, 8)
    for dtype, factor in ((np.float16, 1), (np.float32, 3)):
        with Writer(tmp_path / dtype.__name__) as dump:
            key = dump.call("Tensor.to", dtype(x), np.float32(x))
            dump.backward(key, dtype(x), np.float32(x) * factor)
    result = av.torch.diagnose(tmp_path / "float16", tmp_path / "float32")
    assert (result.first, result.counts["unjudged"]) == (None, 1)


def test_a_step_that_one_dump_lacks_is_no_pass(tmp_path):
    first, second = (two_steps(tmp_path / name, faulty=False) for name in "ab")
    for pair in ((first, second / "step2"), (first / "step2", second)):
        assert av.torch.diagnose(*pair, partial=True).counts["inconclusive"] == 2
    with pytest.raises(av.AscvizError, match="no step and rank in common"):
        av.torch.diagnose(first / "step2", second / "step10")


@pytest.mark.parametrize("kind", ["tensor-L0", "statistics-L0", "statistics-L1"])
def test_msprobes_own_dumps_in_two_types_do_not_part(corpus, kind):
    folders = [corpus / "msprobe" / f"{kind}-{dtype}" for dtype in ("bf16", "fp32")]
    result = av.torch.diagnose(*folders)
    assert result.first is None
    assert "embed" in result.first_difference
