import io

import ml_dtypes
import numpy as np
import PIL.Image
import pytest
from matplotlib import font_manager

import ascviz as av
from ascviz.plots import (
    Axis,
    Banner,
    Boxes,
    Heatmap,
    Line,
    Panel,
    Picture,
    Points,
    Rules,
    Scale,
    Style,
    Text,
    bars,
    picture_with_banner,
)
from ascviz.render import picture_html, style
from ascviz.render.coloring import ColorBar, Image
from ascviz.render.pooling import pool
from ascviz.render.scene import Swatch, lay_out
from ascviz.render.values import bit_fields, describe, value_text

VALUE = Scale("value")


def panel(*layers, **settings):
    return Panel("Title", Axis("x"), Axis("y"), layers, **settings)


def band(*layers, width=600, zoom=None):
    picture = Picture([[panel(*layers, key="p")]])
    return lay_out(picture, width, zoom and {"p": zoom})[0]


def pooled(values, size, **settings):
    rows, cols = values.shape
    return pool(Heatmap(values, VALUE, **settings), ((0, cols), (0, rows)), size)


@pytest.mark.parametrize(
    ("how", "reduce"),
    [
        ("largest", lambda cells: cells.flat[np.abs(cells).argmax()]),
        ("mean", np.mean),
        ("share", lambda cells: np.mean(cells != 0)),
    ],
)
@pytest.mark.parametrize("size", [(100, 150), (3, 2)])
def test_pooling_equals_a_plain_loop_on_ragged_shapes(rng, how, reduce, size):
    values = rng.standard_normal((701, 533)) * (rng.random((701, 533)) < 0.5)
    found = pooled(values, size, pool=how)
    expected = [
        [reduce(values[r : r + found.rows.step, c : c + found.cols.step]) for c in found.cols]
        for r in found.rows
    ]
    np.testing.assert_allclose(found.values, expected, atol=1e-12)
    assert found.values.shape <= size[::-1]


def test_one_bad_cell_survives_pooling_and_can_be_found():
    values = np.ones((1000, 1000), ml_dtypes.bfloat16)
    values[5, 7], values[500, 3], values[999, 999], values[42, 43] = np.nan, np.inf, -np.inf, -9
    found = pooled(values, (100, 100))
    marked = {look.label: np.argwhere(mask).tolist() for look, mask in found.marks.items()}
    assert marked == {"NaN": [[0, 0]], "+inf": [[50, 0]], "-inf": [[99, 99]]}
    assert found.values[4, 4] == -9
    assert found.note == "a pixel is the largest magnitude of 10 x 10 cells"
    assert [found.shown_cell(*at) for at in [(0, 0), (49, 49), (75, 75)]] == [
        (5, 7),
        (42, 43),
        (75, 75),
    ]


def test_blank_cells_stay_out_of_the_mean_and_mark_only_empty_pixels():
    values = np.ma.masked_array([[4.0, 99, 99, 99, 99, 99]], [[0, 1, 1, 1, 0, 0]])
    found = pooled(values, (3, 1), pool="mean", blanks={style.PADDING: np.arange(6)[None] >= 4})
    assert found.values[0, 0] == 4
    assert found.marks[style.ABSENT].tolist() == [[False, True, False]]
    assert found.marks[style.PADDING].tolist() == [[False, False, True]]


def test_each_kind_of_special_cell_has_its_own_colour_hatch_and_legend_entry():
    values = np.ma.masked_array([[1, 2, np.nan, np.inf, -np.inf, 0, 0]], [[0, 0, 0, 0, 0, 1, 0]])
    laid = band(Heatmap(values, VALUE, blanks={style.PADDING: np.arange(7)[None] == 6}))
    image, *hatches = laid.plots[0].shapes
    assert len({image.palette[code] for code in image.codes[0]}) == 7
    assert {h.style.label: h.boxes.tolist() for h in hatches}["NaN"] == [[2, 0, 3, 1]]
    labels = {entry.style.label for entry in laid.legend if isinstance(entry, Swatch)}
    assert labels == {"NaN", "+inf", "-inf", "absent", "padding"}
    assert laid.legend[0] == ColorBar(VALUE, 1, 2)


def test_equal_scales_share_one_range_and_one_bar():
    maps = [panel(Heatmap(np.array([values]), VALUE)) for values in ([0.0, 1.0], [1.0, 4.0])]
    (laid,) = lay_out(Picture([maps]), 800)
    left, right = (plot.shapes[0].codes for plot in laid.plots)
    assert left[0, 1] == right[0, 0] == 50
    assert laid.legend == [ColorBar(VALUE, 0, 4)]


def test_zooming_sends_only_the_cells_in_view_and_writes_their_values():
    values = np.arange(2048.0 * 2048).reshape(2048, 2048)
    whole = band(Heatmap(values, VALUE, numbers=True)).plots[0]
    assert [type(shape) for shape in whole.shapes] == [Image]
    assert whole.shapes[0].codes.shape <= (240, 522)
    image, *texts = (
        band(Heatmap(values, VALUE, numbers=True), zoom=((4, 6), (1, 3))).plots[0].shapes
    )
    assert image.extent == (4, 1, 6, 3)
    assert [text.text for text in texts] == ["2052", "2053", "4100", "4101"]


def test_a_zoom_that_no_longer_fits_is_dropped():
    plot = band(Heatmap(np.ones((8, 8)), VALUE), zoom=((4, 16), (0, 4))).plots[0]
    assert (plot.x.span, plot.y.span) == ((0, 8), (0, 8))


def test_rows_wrap_in_a_narrow_window_unless_they_form_a_grid():
    row = [panel(), panel()]
    assert [len(line.plots) for line in lay_out(Picture([row]), 900)] == [2]
    assert [len(line.plots) for line in lay_out(Picture([row]), 380)] == [1, 1]
    assert [plot.left for plot in lay_out(Picture([row], wrap=False), 390)[0].plots] == [0, 195]


def test_text_and_rules_are_left_out_where_they_do_not_fit():
    boxes = Boxes([(0, 0, 1, 1), (1, 0, 999, 1)], Style(style.BLUE), texts=["thin", "wide"])
    shapes = band(boxes, Rules(x=range(999))).plots[0].shapes
    assert [shape.text for shape in shapes if isinstance(shape, Text)] == ["wide"]
    assert not any(isinstance(shape, Line) for shape in shapes)


@pytest.mark.parametrize(
    "layer",
    [
        Heatmap(np.full((2, 2), np.nan), VALUE),
        Heatmap(np.zeros((0, 4)), VALUE),
        Heatmap(np.array([[-1.7e308, 1.7e308]]), Scale("value", "diverging")),
        Heatmap(np.zeros((1, 1), np.int64), Scale("value", log=True)),
        Heatmap(av.cast([[1.0, 2.0]], "hifloat8"), VALUE),
        Line([0, 1], [np.inf, np.nan], Style()),
        Line([1, 1 + 2e-16], [-1.7e308, 1.7e308], Style()),
        Points([], [], Style()),
        Boxes(bars([], []), Style()),
    ],
)
@pytest.mark.filterwarnings("error")
def test_degenerate_data_still_gives_finite_axes(layer):
    (axes,) = av.figure(Picture([[panel(layer)]])).axes
    assert np.isfinite([*axes.get_xlim(), *axes.get_ylim()]).all()


def test_the_figure_shows_the_scene_and_keeps_text_as_text():
    hostile = r"$\notacommand$ <b>"
    heatmap = Heatmap(np.array([[0.0, 1.0]]), Scale(hostile))
    described = Panel(hostile, Axis(hostile, ticks={0.5: hostile}), Axis("row"), [heatmap])
    figure = av.figure(Picture([[described]], hostile, table=[[hostile]], heading=hostile))
    (axes,) = figure.axes
    assert (axes.get_title("left"), axes.get_ylabel(), axes.get_ylim()) == (hostile, "row", (1, 0))
    assert axes.images[0].get_array().tolist() == [
        [[0x44, 0x01, 0x54, 255], [0xFD, 0xE7, 0x25, 255]]
    ]
    assert figure.to_bytes("png").startswith(b"\x89PNG")


def test_one_nan_keeps_its_colour_in_the_png_that_a_notebook_stores(rng):
    values = rng.standard_normal((2000, 2000), np.float32)
    values[777, 1234] = np.nan
    png, _ = av.figure(Picture([[panel(Heatmap(values, VALUE))]]))._repr_png_()
    above_the_legend = np.asarray(PIL.Image.open(io.BytesIO(png)).convert("RGB"), int)[:420]
    assert np.abs(above_the_legend - style.rgb(style.NAN.color)).max(axis=2).min() < 16


def test_values_are_read_from_their_own_bits():
    assert describe(np.float16(0.1)) == "0.1 (float16)\n0x2e66 = 0 01011 1001100110"
    assert value_text(np.nextafter(1.0, 2)) == "1.0000000000000002"
    assert value_text(np.int64(2**62 + 1)) == str(2**62 + 1)
    assert value_text(np.float32(-0.0)) == "-0.0"
    assert bit_fields(ml_dtypes.int4(-1)) == {"bits": "1111"}


def test_bad_requests_say_what_to_do():
    with pytest.raises(av.AscvizError, match="no picture of a dict"):
        av.figure({})
    with pytest.raises(av.AscvizError, match="no option 'colour'"):
        av.figure(Picture([]), colour=1)
    with pytest.raises(av.AscvizError, match="Choose from 'largest'"):
        Heatmap(np.ones((1, 1)), VALUE, pool="max")


def test_a_long_table_cell_wraps_within_its_own_column():
    figure = av.figure(Picture([], table=[["API", "Advice"], ["Mmad", "word " * 60]]))
    _, header, name, *lines = figure.texts
    assert (name.get_text(), len(lines)) == ("Mmad", 3)
    assert " ".join(line.get_text() for line in lines).split() == ["word"] * 60
    assert {line.get_position()[0] for line in lines} == {header.get_position()[0]}
    assert max(line.get_window_extent().x1 for line in lines) < figure.bbox.x1


def test_a_static_result_keeps_users_text_as_text():
    hostile = '<img src=x onerror="boom()">'
    banner = Banner("fail", hostile, hostile, {hostile: hostile}, hostile)
    described = Panel(hostile, Axis(), Axis(), [Heatmap(np.eye(2), VALUE)])
    drawn = Picture([[described]], hostile, table=[[hostile]], banner=banner)
    html = picture_html(picture_with_banner(drawn))
    assert (html.count("<img"), html.count("&lt;img")) == (1, 8)
    assert 'onerror="' not in html


@pytest.mark.filterwarnings("error")
def test_a_chinese_file_name_is_drawn_where_the_machine_has_a_font(caplog):
    fonts = map(font_manager.get_font, font_manager.findSystemFonts())
    if not any(font.get_char_index(ord("输")) for font in fonts):
        pytest.skip("This machine has no Chinese font")
    described = Panel("输出.npy", Axis(ticks={0.5: "行"}), Axis(), [Heatmap(np.eye(2), VALUE)])
    figure = av.figure(Picture([[described]], heading="运行日志" * 40))
    figure.draw_without_rendering()
    assert caplog.text == ""
    assert figure.texts[0].get_window_extent().x1 < figure.bbox.x1
