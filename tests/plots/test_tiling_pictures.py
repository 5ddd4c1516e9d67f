from dataclasses import replace

import numpy as np
import pytest

import ascviz as av
from ascviz.plots import Boxes, Heatmap, Points, picture
from ascviz.plots.tiling import walk_tiling
from ascviz.render.model import corners
from ascviz.render.style import core_color
from ascviz.schedule import SCHEDULES

# Two blocks down, two across and two K slices. The last block ends in tails and padding.
RAGGED = av.parse_tiling(
    {
        "M": 100, "N": 120, "K": 250, "singleCoreM": 64, "singleCoreN": 64, "singleCoreK": 128,
        "baseM": 32, "baseN": 32, "baseK": 32,
    }
)  # fmt: skip
EVEN_AND_ODD = av.Ordered([av.Partial(range(0, 8, 2)), av.Partial([1, 3, 7, 5], core=1)])
OWN = av.Schedule(
    32,
    32,
    8,
    [
        av.Block(range(16), range(32), EVEN_AND_ODD),
        av.Block(range(16, 32), range(16), av.Partial(range(8), core=3)),
        av.Block(range(16, 32), range(16, 32), av.Partial(range(8), core=3)),
    ],
    tile=(16, 16),
)


def panel(drawn, key):
    return next(each for each in drawn.panels if each.key == key)


def boxes(drawn, key, **style):
    return [
        tuple(place)
        for layer in panel(drawn, key).layers
        if isinstance(layer, Boxes) and style.items() <= vars(layer.style).items()
        for place in corners(layer).tolist()
    ]


def area(places):
    return sum((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in places)


def test_the_layout_shows_cores_slices_tails_and_padding():
    drawn = picture(RAGGED)
    assert boxes(drawn, "c", color=core_color(1))[0] == (0, 64, 64, 100)
    assert boxes(drawn, "a", color=core_color(5)) == [(128, 64, 250, 100)]
    assert boxes(drawn, "b", color=core_color(6)) == [(64, 128, 120, 250)]
    assert area(boxes(drawn, "c", label="tail tile")) == 100 * 120 - 96 * 96
    assert area(boxes(drawn, "c", label="padding")) == 112 * 128 - 100 * 120
    assert len(boxes(drawn, "cores", label="idle core")) == 16
    assert drawn.table[1][1] == f"{av.estimate(RAGGED).total_us:.3g}"


@pytest.mark.parametrize("kind", SCHEDULES)
def test_the_steps_of_every_schedule_do_each_product_once(kind):
    t = av.plan(300, 270, 1000, "950", cores=6, split_k=2, base_m=64, base_n=96)
    walk, counts = walk_tiling(t, kind, True, 6), np.zeros((300, 270), int)
    for step in range(1, walk.steps + 1):
        for now in walk.at(step):
            if now.tile:
                rows, cols = now.tile.rows, now.tile.cols
                squares = sum(k * k for span in now.k_spans for k in span)
                counts[rows.start : rows.stop, cols.start : cols.stop] += squares
    assert (counts == sum(k * k for k in range(1000))).all()
    last = picture(t, schedule=kind, k_shift=True, cores=6, step=walk.steps)
    assert boxes(last, "c", label="in work at this step")


def test_k_shift_marks_where_each_core_starts():
    (starts,) = (x for x in panel(picture(RAGGED, k_shift=True), "a").layers if type(x) is Points)
    assert sorted(starts.x) == list(range(0, 256, 32))


def test_a_users_own_schedule():
    drawn = picture(OWN)
    assert boxes(drawn, "a", color=core_color(1)) == [(k, 0, k + 1, 16) for k in (1, 3, 5, 7)]
    assert len(boxes(drawn, "c", label="base block")) == 4
    assert len(boxes(drawn, "cores", label="idle core")) == 1


def test_l0c_is_drawn_to_scale():
    drawn = picture(replace(RAGGED, db_l0c=2), view="occupancy")
    assert boxes(drawn, "l0c", label="used") == [(0, 0, 24, 4)]
    assert boxes(drawn, "l0c", label="padding") == [(0, 0, 32, 16)]
    assert area(boxes(drawn, "l0c", label="second buffer")) == 32 * 32
    assert area(boxes(drawn, "l0c", label="free")) * 4 == 131072 - 2 * 32 * 32 * 4


def test_an_illegal_tiling_shows_its_rule_and_the_nearest_legal_choice():
    drawn = picture(av.plan(1000, 1000, 1000, base_m=208, base_n=256, check=False))
    assert "L0C overflows" in drawn.heading
    assert "nearest legal choice is 128 x 256" in drawn.heading
    assert area(boxes(drawn, "l0c", label="does not fit")) * 4 == 208 * 256 * 4 - 131072
    assert panel(drawn, "buffers").title == "Limited by L0C, at 162%"
    (cells,) = (x for x in panel(drawn, "choices").layers if isinstance(x, Heatmap))
    (overflows,) = cells.blanks.values()
    assert (overflows[7, 15], overflows[8, 15]) == (False, True)


@pytest.mark.parametrize(
    "changes",
    [
        {"base_m": 0}, {"base_n": -16}, {"base_m": 2**30}, {"base_k": 2**30}, {"single_core_k": 0},
        {"depth_a1": 7}, {"db_l0c": 0}, {"used_core_num": 0}, {"out_dtype": "int32"},
        {"single_core_m": -1}, {"single_core_k": 1}, {"is_bias": 5, "step_ka": 0},
        dict.fromkeys(("m", "n", "ka", "kb"), 2**31 - 1),
    ],
    ids=str,
)  # fmt: skip
def test_any_tiling_draws(changes):
    t = replace(RAGGED, **changes)
    assert av.figure(t).axes
    assert picture(t, view="occupancy").banner.label.startswith(t.verdict().capitalize())


def test_a_layout_past_the_limit_is_refused():
    with pytest.raises(av.AscvizError, match="Use larger blocks"):
        picture(av.plan(64, 64, 2**30), view="layout")
    with pytest.raises(av.AscvizError, match="step must be"):
        picture(RAGGED, step=1000)


@pytest.mark.parametrize(("chip", "unit"), [("910B", "µs"), ("KirinX90", "peak rate")])
def test_the_estimate(chip, unit):
    e = av.estimate(av.plan(2048, 2048, 2048, chip))
    pipes, levels = picture(e).panels
    lengths = corners(pipes.layers[0])[:, 2]
    assert lengths / lengths[0] == pytest.approx(
        [busy / e.pipe_cycles["cube"] for busy in e.pipe_cycles.values()]
    )
    assert unit in levels.x.label
