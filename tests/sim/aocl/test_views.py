import numpy as np

import ascviz as av
from ascviz.plots import picture
from ascviz.sim import aocl
from ascviz.studies.operands import random_operand


def test_the_picture_shows_shares_and_turns():
    shares, blocks, turns = picture(aocl.plan(12, 64, 5000, "bf16", threads=2)).panels
    assert shares.layers[-1].boxes == [(0, 0, 64, 6), (0, 6, 64, 12)]
    assert blocks.layers[0].texts == ["4096", "904"]
    assert turns.layers[0].values[0, :4].tolist() == [1, 0, 3, 2]


def test_the_other_pictures():
    settings = aocl.threads({"DLP_NUM_THREADS": 8, "DLP_IC_NT": 2}, cores=4)
    assert picture(settings).panels[0].layers[0].tips == ["DLP_IC_NT: 2 x 1 = 2 threads"]
    row, b = random_operand(1, 99, "float32"), random_operand(99, 40, "float32", side="b")
    study = aocl.consistency(row, b, sizes=[1, 2], threads=[1, 2])
    cells = picture(study).panels[0].layers[0].values
    assert np.any(cells, axis=1).tolist() == [True, True, False, False]
    assert all(av.figure(result).axes for result in (settings, study))


def test_the_view_follows_its_variables():
    view = av.explore(aocl.plan(384, 1024, 1100, threads=8))
    assert view.result.threads.count == 8
    view.variables["DLP_IC_NT"].value = "3"
    assert (view.result.ways, view.result.threads.winner.name) == ((3, 1), "DLP_IC_NT")
    copied = {}
    exec(view.code(), copied)
    assert copied["result"].summary == view.result.summary
    view.isa.value, view.dtype.value = "AVX2", "int8"
    assert "needs AVX512_VNNI" in view.error
    view.close()


def test_the_view_keeps_what_it_has_no_control_for():
    view = av.explore(aocl.threads({"DLP_NUM_THREADS": 5}, cores=4, cpus=8, library=(2, 3)))
    assert [setting.count for setting in view.result.threads.settings] == [6, 5, 8]
    view.close()
