import dataclasses
import json
import pickle
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import ascviz as av
from ascviz.ops import Operator
from ascviz.origin import Parameters
from ascviz.result import Verdict
from ascviz.saving import SavedResult, SavedVerdict, vocabulary
from tests.saving.cases import DATA, EXACT, LIVE, SPLIT, A, B, C, result_classes

pytestmark = pytest.mark.filterwarnings("error::ascviz.AscvizWarning")

STORED = sorted(Path(__file__).with_name("version1").glob("*.npz"))


@cache
def made(name):
    return (LIVE | DATA)[name]()


def test_every_kind_of_result_has_a_case():
    kinds = result_classes(of_models=False)
    assert kinds - {type(made(name)) for name in LIVE | DATA} == {SavedResult, SavedVerdict}


@pytest.mark.parametrize("name", LIVE)
def test_a_result_opens_as_itself(name, reopened):
    result = made(name)
    loaded = reopened(result)
    assert (type(loaded), loaded.summary, bool(loaded)) == (
        type(result),
        result.summary,
        bool(result),
    )
    assert not loaded.saved_remarks
    again = reopened(loaded)
    assert again.summary == result.summary
    assert again.as_saved.provenance.call == loaded.as_saved.provenance.call


@pytest.mark.parametrize(
    ("name", "field"),
    [("variance", "seeds"), ("op-variance", "seeds"), ("device-run", "c"), ("record", "values")],
)
def test_the_bits_come_back_even_from_unseeded_runs(name, field, reopened):
    mine, theirs = getattr(made(name), field), getattr(reopened(made(name)), field)
    assert (type(mine), mine.dtype) == (type(theirs), theirs.dtype)
    for part in (np.asarray, np.ma.getmaskarray):
        assert part(mine).tobytes() == part(theirs).tobytes()


@pytest.mark.parametrize("name", DATA)
def test_what_no_file_can_repeat_opens_as_its_data(name, reopened):
    result = made(name)
    for loaded in (reopened(result), reopened(reopened(result))):
        assert isinstance(loaded, SavedResult)
        assert isinstance(loaded, Verdict) == isinstance(result, Verdict)
        assert (loaded.summary, bool(loaded)) == (result.summary, bool(result))


def test_that_data_has_the_attributes_and_the_inputs(reopened):
    result = made("custom")
    loaded = reopened(result)
    assert (loaded.verdict, loaded.cause, loaded.outcome) == ("fault", result.cause, "fail")
    assert loaded.to_dict() == result.to_dict()
    np.testing.assert_array_equal(loaded.score, result.score)
    np.testing.assert_array_equal(loaded.inputs["input0"], A)
    assert loaded.provenance.call == "av.ops.custom(<tanh>).diagnose(input0, actual=actual)"
    assert reopened(made("calibration")).kernel == made("calibration").kernel
    with pytest.raises(AttributeError, match="as it was saved"):
        loaded.at_level(1)


def test_a_result_that_was_altered_does_not_claim_its_call(reopened):
    loaded = reopened(made("altered"))
    assert loaded.summary.endswith("Mine.")
    assert loaded.provenance.call == ""


def test_the_options_of_the_call_hold_and_not_those_of_the_reader(reopened, path):
    plain = av.variance(A, B, SPLIT, runs=4)
    with av.acl.options(deterministic=1):
        steady = av.variance(A, B, SPLIT, runs=4)
        assert reopened(plain).distinct == plain.distinct > 1
        assert av.acl.determinism_level() == 1
    assert reopened(steady).distinct == 1
    assert av.acl.options_set() == {}


def test_a_default_that_has_since_changed_does_not_change_the_finding(edited):
    path = edited(
        av.variance(A, B), lambda header, _: header["calls"][0]["defaults"].update(runs=7)
    )
    with pytest.warns(av.AscvizWarning):
        assert av.load(path).runs == 7


def test_a_loaded_result_has_its_methods_and_they_save_too(reopened):
    loaded = reopened(reopened(av.variance(A, B, SPLIT, runs=3)).at_level(1))
    assert loaded.distinct == 1
    call = "av.variance(a, b, av.Kernel(split_k=3), runs=3).at_level(1)"
    assert loaded.as_saved.provenance.call == call


def test_an_interrupted_sweep_resumes_from_its_file(reopened):
    whole = av.sweep(A, B, dtype=["float16", "bfloat16"])
    pending = dataclasses.replace(whole[1], status="pending")
    loaded = reopened(dataclasses.replace(whole, points=(whole[0], pending)))
    assert loaded.interrupted
    resumed = av.sweep(A, B, dtype=["float16", "bfloat16"], resume=loaded)
    assert resumed[0] is loaded[0]
    assert resumed.summary == whole.summary


def test_a_transposed_operand_stays_transposed_in_memory(reopened):
    assert reopened(made("diagnose")).as_saved.inputs["b"].flags.f_contiguous


def test_a_vendor_struct_is_saved_as_it_was(reopened):
    data = av.TCubeTiling()
    data.fill(av.plan(*C.shape, len(B)))
    result = av.trace(A, B, data)
    data.baseM = 7
    assert reopened(result).summary == result.summary


def test_the_environment_stays_out_of_the_file(path, undrawn):
    result = av.aocl.plan(8, 8, 8, threads={"DLP_NUM_THREADS": "2", "TOKEN": "hunter2"})
    for each in (result, av.aocl.threads({"TOKEN": "hunter2"})):
        assert b"hunter2" not in each.save(path, overwrite=True).read_bytes()


def test_numpy_and_load_tensor_read_the_inputs(path, undrawn):
    actual = av.cast(C, "bf16")
    av.compare(actual, EXACT).save(path)
    with np.load(path, allow_pickle=False) as file:
        assert json.loads(file["ascviz-finding"].tobytes())["version"] == 1
        np.testing.assert_array_equal(file["golden"], EXACT)
    assert av.load_tensor(path, key="actual").dtype == actual.dtype


def test_a_result_still_pickles():
    assert pickle.loads(pickle.dumps(made("custom"))).summary == made("custom").summary


def test_a_loaded_result_says_so_if_this_release_finds_otherwise(edited):
    def as_a_failure(header, _):
        header.update(outcome="fail", summary="Fails once.", ascviz="0.0.9")

    path = edited(av.compare(C, EXACT), as_a_failure)
    with pytest.warns(av.AscvizWarning, match=r"0\.0\.9.*Fails once.*its outcome is pass"):
        loaded = av.load(path)
    assert loaded
    assert not loaded.as_saved
    assert "Fails once." in loaded.to_html()


@pytest.mark.parametrize("change", [{"gone": 1}, {"kernel": {"type": "Kernel", "chip": "gone"}}])
def test_a_call_that_no_longer_works_opens_as_it_was_saved(edited, change):
    result = av.trace(A, B)
    path = edited(result, lambda header, _: header["calls"][0]["arguments"].update(change))
    with pytest.warns(av.AscvizWarning, match="as it was saved.*gone"):
        loaded = av.load(path)
    assert (loaded.summary, loaded.exact) == (result.summary, result.exact)


@pytest.mark.parametrize("file", STORED, ids=lambda file: file.stem)
def test_files_of_version_1_open_whole(file):
    """Never write these files again. If one fails, mend the reader."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Computed again")  # Wording may improve.
        loaded = av.load(file)
    saved = loaded.as_saved
    assert isinstance(loaded, SavedResult) == (file.stem not in LIVE)
    assert bool(loaded) == bool(saved)
    for name in ("outcome", "cause", "distinct", "seed", "shape", "count", "base_m", "path"):
        if saved.contents.facts.get(name, "unknown") != "unknown":
            assert getattr(loaded, name) == getattr(saved, name)


def test_those_files_use_every_record():
    text = b"".join(file.read_bytes() for file in STORED)
    assert [name for name in vocabulary.RECORDS if f'"type":"{name}"'.encode() not in text] == []


def test_the_vocabulary_has_every_field_and_every_operator():
    for name, stored in vocabulary.RECORDS.items():
        assert {each.name for each in dataclasses.fields(vocabulary._class(name))} == set(stored)
    for name in vocabulary.FUNCTIONS:
        assert Parameters.of(vocabulary.function(name))
    operators = [x for x in vars(av.ops).values() if isinstance(x, Operator)]
    assert {f"{x.path}.diagnose" for x in operators} <= set(vocabulary.FUNCTIONS)
