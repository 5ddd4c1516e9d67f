import numpy as np
import pytest

import ascviz as av
from ascviz.plots import Heatmap, picture
from ascviz.plots.bits import DIFFERENT, bits_panel
from ascviz.render.values import hex_text
from ascviz.studies.operands import random_operand

A, B = random_operand(48, 512), random_operand(512, 32, side="b")
SPLIT = av.Kernel(split_k=4)


def panels(result, **options):
    return {panel.key: panel for panel in picture(result, **options).panels}


@pytest.mark.parametrize("level", [0, 1])
def test_variance_shows_off_beside_on_whichever_was_run(level):
    off = av.variance(A, B, SPLIT, runs=12, determinism=0)
    drawn = panels(av.variance(A, B, SPLIT, runs=12, determinism=level))
    left, right = drawn["off"].layers[0], drawn["on"].layers[0]
    np.testing.assert_array_equal(left.values, off.spread_ulp)
    assert (left.values.any(), right.values.any(), left.scale == right.scale) == (True, False, True)
    assert f"{off.distinct} different results" in drawn["off"].title
    assert [np.sum(layer.boxes[:, 3]) for layer in drawn["histogram"].layers] == [48 * 32] * 2


def test_variance_lists_the_arrivals_and_bits_that_matmul_gives():
    study = av.variance(A, B, SPLIT, runs=3, determinism=0)
    arrivals = panels(study, at=(5, 7))["arrivals"]
    for run, seed in enumerate(map(int, study.seeds)):
        value = av.matmul(A, B, SPLIT, determinism=0, seed=seed)[5, 7]
        assert arrivals.y.ticks[run + 0.5].endswith(hex_text(value))
        turns = [int(layer.boxes[run][0]) for layer in arrivals.layers]
        assert tuple(np.argsort(turns)) == study.trace(5, 7, run).arrival


def test_variance_without_atomics_says_so():
    assert "No atomic adds" in panels(av.variance(A, B, runs=2))["arrivals"].layers[0].text


def test_consistency_shows_the_k_orders_of_the_picked_rows():
    plain, shifted = av.Partial(range(512)), av.Partial(range(128, 512), range(128), core=1)
    blocks = [av.Block(range(8), range(32), plain), av.Block(range(8, 16), range(32), shifted)]
    kernel = av.Kernel(schedule=av.Schedule(16, 32, 512, blocks))
    drawn = panels(av.row_consistency(A[0], B, kernel, determinism=1), rows=(9, 2), col=3)
    orders = drawn["k off"].layers[0].values
    np.testing.assert_array_equal(orders, [np.roll(np.arange(512), -128), np.arange(512)])
    assert drawn["off"].layers[1].boxes == [(0, 0, 32, 8), (0, 8, 32, 16)]
    assert list(drawn["bits"].y.ticks.values()) == ["row 9", "row 2"]


def test_equal_rows_are_drawn_once():
    study = av.row_consistency(A[0], B, av.Kernel(k_shift=True), m=100_000)
    bands = [layer for layer in panels(study)["off"].layers if isinstance(layer, Heatmap)]
    assert study.distinct > 1
    assert sum(len(band.values) for band in bands) <= 24
    drawn = np.concatenate([np.repeat(band.values, band.cell[1], axis=0) for band in bands])
    np.testing.assert_array_equal(drawn, study.ulp)
    assert all(np.array_equal(x.values[0], study.ulp[x.origin[1]]) for x in bands[:2])


def test_the_bit_inspector_marks_exactly_the_differing_bits():
    panel = bits_panel("Output", "ab", [np.float16(1), np.float16(-1.0009765625)])
    marked = next(layer for layer in panel.layers if layer.style is DIFFERENT)
    assert [int(box[0]) for box in marked.boxes] == [0, 15, 0, 15]
    assert marked.texts == ["0", "0", "1", "1"]
    assert "2 of 16 bits" in panel.title


def test_two_traces_are_drawn_with_the_step_where_they_part():
    first, second = (av.trace(A, B, av.Kernel(split_k=s), determinism=1) for s in (1, 2))
    described = picture(first, other=second, step=3)
    sums = described.panels[1]
    assert [rule.x for rule in sums.layers[:2]] == [[3], [16]]
    np.testing.assert_array_equal(sums.layers[3].y, second.running_sum)
    assert "first part at step 16" in described.heading
    assert described.table[1][1:5] == ["3", "Cube group", "0", "48 to 63"]


def test_a_trace_that_overflows_still_draws():
    big = np.full((1, 64), 200, np.float16)
    traced = av.trace(big, big.T, av.Kernel(chip="KirinX90"))
    assert av.figure(traced).axes[-1].get_title("left").startswith("Output: inf")


@pytest.mark.parametrize("options", [{"at": (48, 0)}, {"at": 3}, {"pool": "max"}])
def test_bad_options_are_reported(options):
    with pytest.raises(av.AscvizError):
        av.figure(av.variance(A, B, runs=2), **options)


def test_two_traces_say_where_one_overflows():
    a = np.full((1, 64), 40, np.float16)
    wide, narrow = (av.trace(a, a.T, av.Kernel(chip)) for chip in ("910B", "X90"))
    assert (wide.overflow, narrow.overflow) == (None, "step 2 (K 32 to 47, core 0)")
    drawn = picture(wide, other=narrow)
    assert f"stops being finite at {narrow.overflow}" in drawn.heading + drawn.caption
