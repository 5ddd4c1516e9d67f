"""No file can hold a model, so its results are saved as their data."""

import numpy as np
import pytest

import ascviz as av
from ascviz.saving import SavedResult
from tests.saving.cases import SPLIT, result_classes
from tests.torch.msprobe.dumping import Writer

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    torch.manual_seed(0)
    layers = torch.nn.Linear(64, 64, bias=False), torch.nn.ReLU(), torch.nn.Linear(64, 16)
    model, x = torch.nn.Sequential(*layers).bfloat16(), torch.randn(4, 64).bfloat16()
    with av.torch.simulate(model) as run:
        model(x)
    folders = [tmp_path_factory.mktemp("dump") for _ in range(2)]
    for folder, factor in zip(folders, (2, 1), strict=True):
        with Writer(folder) as writer:
            writer.call("Torch.matmul", factor * x @ x.T, x, x.T)
    scan = av.torch.scan(model, x, formats=["W8A16"], kind="logits", probes=2)
    return {
        "simulation": run,
        "scan": scan,
        "plan": scan.plan(kl=1),
        "variance": av.torch.variance(model, x, runs=3, kernel=SPLIT),
        "batches": av.torch.batch_consistency(model, x, sizes=[1, 4]),
        "msprobe": av.torch.diagnose(folders[0]),
        "msprobe-pair": av.torch.diagnose(*folders),
    }


def test_every_result_of_a_model_opens_as_its_data(results, reopened):
    assert {type(result) for result in results.values()} == result_classes(of_models=True)
    for result in results.values():
        loaded = reopened(result)
        assert isinstance(loaded, SavedResult)
        assert (loaded.summary, bool(loaded)) == (result.summary, bool(result))
        for name in ("first", "distinct", "verdict", "cause", "layers", "notes", "simulated"):
            if hasattr(result, name):
                assert getattr(loaded, name) == getattr(result, name)


def test_that_data_has_the_tables_and_the_call(results, reopened):
    loaded = reopened(results["variance"])
    np.testing.assert_array_equal(loaded.errors, results["variance"].errors)
    assert loaded.provenance.call.startswith("av.torch.variance(<Sequential>, input0, runs=3")
    assert reopened(results["plan"]).formats == results["plan"].formats != {}
    assert reopened(results["msprobe"]).faults[0].key == results["msprobe"].first


def test_tensors_are_saved_with_their_bits(reopened):
    golden = torch.randn(8, 8, requires_grad=True)
    actual = golden.bfloat16()
    result, bits = av.compare(actual, golden), actual.view(torch.int16).numpy().copy()
    actual.detach().zero_()
    loaded = reopened(result)
    assert loaded.summary == result.summary
    np.testing.assert_array_equal(loaded.as_saved.inputs["actual"].view(np.int16), bits)
