import numpy as np
import pytest

import ascviz as av
from ascviz.plots import Line, Points, Text, picture


@pytest.fixture(scope="module")
def sweep():
    a, b = np.random.default_rng(1).standard_normal((2, 256, 256)) / 16
    return av.sweep(a, b, dtype=["float32", "float16", "int8"], split_k=[1, 2], k=[64, 256])


def layers(drawn, key, kind):
    (panel,) = (panel for panel in drawn.panels if panel.key == key)
    return [layer for layer in panel.layers if isinstance(layer, kind)]


def test_the_picture_marks_the_front_and_names_the_cheapest(sweep):
    drawn, best = picture(sweep, standard=0.001), sweep.cheapest(0.001)
    (name,) = layers(drawn, "time", Text)
    assert (name.x, name.y, name.text) == (best.time_us, best.row_error, best.label(sweep.varied))
    assert best.label(sweep.varied) in drawn.heading
    (front,) = layers(drawn, "time", Line)
    assert sorted(set(front.x)) == [point.time_us for point in sweep.front()]
    filled = {y for x in layers(drawn, "time", Points) if x.fill and x.tips for y in x.y}
    assert filled == {point.row_error for point in sweep.select(k=256) if point.error <= 0.001}
    curves = [tuple(layer.y) for layer in layers(drawn, "k", Points)]
    assert len(curves) == 6
    assert tuple(point.error for point in sweep.select(dtype="fp32", split_k=2)) in curves


def test_exact_and_overflowing_points_are_drawn_at_the_ends():
    a = np.full((4, 64), 100.0)
    result = av.sweep(a, a.T, dtype="float16", chip=["910B", "KirinX90"])
    ticks = [set(panel.y.ticks.values()) for panel in picture(result).panels[:2]]
    assert "exact" in ticks[0]
    assert "overflow" in ticks[1]
    assert av.figure(result).to_bytes("png").startswith(b"\x89PNG")


def test_the_view_follows_its_controls_and_its_code_gives_the_same(sweep):
    view = av.explore(sweep)
    view.standard.value = 0.03
    assert "is int8" in view.canvas.picture.heading
    view.standard.value = 1e-6
    view.filters["split_k"].value = 2
    assert "is float32" in view.canvas.picture.heading
    assert {point.split_k for point in view.result} == {2}
    scope = {"sweep": sweep}
    exec(view.code(), scope)
    assert scope["result"].points == view.result.points
    assert view.error == ""
    view.close()
