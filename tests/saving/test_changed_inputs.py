"""A caller may reuse its buffers between the call and the save."""

import numpy as np
import pytest

import ascviz as av
from ascviz.origin import Watch
from ascviz.saving import SavedResult
from tests.saving.cases import EXACT, SHORT, A, B

pytestmark = pytest.mark.filterwarnings("error::ascviz.AscvizWarning")


def swap_rows(x):
    x[[3, 200]] = x[[200, 3]]


def flip_one_bit(x):
    av.hardware.bits_of(x)[-1, -1:] ^= np.uint8(1)


def swap_neighbours(x):
    x[7, [0, 8]] = x[7, [8, 0]]


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
@pytest.mark.parametrize("view", [np.asarray, np.transpose, lambda x: x[::2, 1:]])
@pytest.mark.parametrize(
    "change", [swap_rows, swap_neighbours, flip_one_bit, lambda x: np.negative(x, out=x)]
)
def test_a_checksum_sees_what_users_do_to_an_array(rng, dtype, view, change):
    array = view(rng.standard_normal((512, 512)).astype(dtype))
    watch = Watch(array, copy=False)
    assert not watch.has_changed
    change(array)
    assert watch.has_changed


def test_small_inputs_are_saved_and_drawn_as_they_were(reopened):
    a, out = A.copy(), SHORT.copy()
    result, untouched = av.diagnose(a, B, out), av.diagnose(A, B, SHORT)
    a[:], out[:] = 0, 0
    loaded = reopened(result)
    np.testing.assert_array_equal(loaded.as_saved.inputs["a"], A)
    assert (loaded.cause, loaded.as_saved.report) == (untouched.cause, untouched.report)
    pages = [x.to_html().partition("<dt>Time")[0] for x in (result, untouched)]
    assert pages[0] == pages[1]


def test_a_record_and_a_mask_are_saved_as_they_were(reopened):
    values = np.ma.MaskedArray(np.float32(EXACT).ravel(), np.zeros(EXACT.size, bool))
    values[0] = np.ma.masked
    result = av.compare(av.Record(values), EXACT)
    values[0] = 5
    assert reopened(result).summary == result.summary


def test_a_large_input_is_taken_from_the_results_own_copy(rng, reopened):
    golden = rng.standard_normal((300, 300))
    actual = np.asfortranarray(golden, np.float32)
    result, before = av.compare(actual, golden), actual.copy()
    actual[:], golden[:] = 1, 2
    loaded = reopened(result)
    assert loaded
    np.testing.assert_array_equal(loaded.as_saved.inputs["actual"], before)


def test_a_large_input_that_is_gone_is_named_and_never_saved(rng, reopened):
    b = rng.standard_normal((96, 2048)).astype(np.float16)
    result = av.diagnose(A, b, np.float32(A) @ np.float32(b))
    b[0, 0] += 1
    with pytest.warns(av.AscvizWarning, match="not b, which was changed"):
        loaded = reopened(result)
    assert isinstance(loaded, SavedResult)
    assert (loaded.summary, loaded.outcome) == (result.summary, "pass")
    assert repr(loaded.inputs["b"]) == "<changed>"
    assert "<img" not in result.to_html()
