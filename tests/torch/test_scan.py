import copy
import itertools
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import ascviz as av
from ascviz.progress import progress_to
from ascviz.torch.scanning.estimates import Agreement, estimated_loss
from ascviz.torch.scanning.planning import Frontier
from ascviz.torch.scanning.tokens import UNKNOWN, tokens_of

torch = pytest.importorskip("torch")
nn, F, scan = torch.nn, torch.nn.functional, av.torch.scan

FORMATS = ["W8A8", "W4A16"]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def mlp(dtype=torch.float32):
    layers = nn.Linear(64, 96), nn.ReLU(inplace=True), nn.Linear(96, 64), nn.Dropout(0.5)
    return nn.Sequential(*layers, nn.LayerNorm(64), nn.Linear(64, 40)).to(dtype)


def tokens(dtype=torch.float32):
    return torch.randn(2, 24, 64).to(dtype)


class Wrapped(nn.Module):
    """Two layers, and any function of them."""

    def __init__(self, function):
        super().__init__()
        self.first, self.second, self.function = nn.Linear(64, 64), nn.Linear(64, 64), function

    def forward(self, x, attention_mask=None):
        return self.function(self, x)


def kl_of(plain, changed):
    before, after = (x.double().log_softmax(-1) for x in (plain, changed))
    return (before.exp() * (before - after)).sum(-1).mean().item()


def both_runs(model, x, formats):
    with av.torch.simulate(model, formats=formats):
        changed = model(x)
    with torch.no_grad():
        return copy.deepcopy(model).eval()(x), changed


def assert_same(first, second):
    for name in ("error", "token_errors", "headroom", "is_direct", "top1"):
        np.testing.assert_allclose(getattr(first, name), getattr(second, name), rtol=1e-4)
    np.testing.assert_allclose(first.kl, second.kl, rtol=1e-3)
    assert not first.gaps


@pytest.mark.parametrize("format", ["W8A8", "W8A16", "W4A16", "fp8", "mxfp8", "kirin"])
def test_figures_are_those_of_simulate(format):
    model, x = mlp(), tokens()
    result = scan(model, x, formats=[format], direct="all", probes=1)
    assert result.layers == ("0", "2", "5")
    plain, changed = both_runs(model, x, {"2": format})
    cell = result["2", format]
    assert cell.source == "direct"
    assert cell.kl == pytest.approx(kl_of(plain, changed), rel=0.01)
    assert cell.top1 == (plain.argmax(-1) == changed.argmax(-1)).double().mean()
    cosine = F.cosine_similarity(plain.double(), changed.double(), dim=-1).mean().item()
    assert 1 - cell.cosine == pytest.approx(1 - cosine, rel=0.01)

    plain, changed = both_runs(model[0], x, format)
    errors = ((changed - plain).norm(dim=-1) / plain.norm(dim=-1)).ravel()
    np.testing.assert_allclose(result.token_errors[0, 0], errors, rtol=1e-3)
    assert result["0", format].worst_token == errors.argmax()
    np.testing.assert_allclose(result.error[0, 0], (changed - plain).norm() / plain.norm(), 1e-3)


@pytest.mark.parametrize("kind", ["logits", "embeddings"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_estimates_are_labelled_and_agree_with_direct_runs(kind, dtype):
    model, x = mlp(dtype), tokens(dtype)
    estimated = scan(model, x, formats=FORMATS, kind=kind, direct=0, probes=128)
    run = scan(model, x, formats=FORMATS, kind=kind, direct="all", probes=1)
    assert {row["source"] for row in estimated.rows()} == {"estimate"}
    assert "estimates" in estimated.summary
    assert "estimate" not in run.summary
    np.testing.assert_allclose(estimated.loss(), run.loss(), rtol=0.3)
    assert np.isnan(run.cosine if kind == "logits" else run.kl).all()


def test_top1_estimate_agrees_with_direct_runs():
    model, x = mlp(), torch.randn(2000, 64)
    estimated, run = (scan(model, x, formats="int4", direct=n, probes=4) for n in (0, "all"))
    np.testing.assert_allclose(1 - estimated.top1, 1 - run.top1, rtol=0.3)


def test_an_error_that_tokens_share_is_added_up():
    model = Wrapped(lambda m, x: m.second(m.first(x).mean(0, keepdim=True).expand(len(x), -1)))
    x = torch.randn(64) + 0.01 * torch.randn(32, 64)
    result = scan(model, x, formats="W4A16", direct="all")
    assert result.estimates[0, 0] == pytest.approx(result.kl[0, 0], rel=0.6)


def test_noise_between_the_two_estimates_is_mostly_ignored(rng):
    moves = rng.normal(size=(32, 500, 100))
    samples = np.stack([moves.sum(-1) ** 2, (moves**2).sum(-1)], 1)
    assert np.log(estimated_loss(samples) / 100).std() < np.log(samples[:, 0].mean(0)).std() / 2


def test_agreement():
    found = Agreement.of(np.array([1, 4, 3, np.inf, 0]), np.array([1, 2, 9, 5, 0]))
    assert found == pytest.approx((3, 0.5, 1, 2, 3))


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: m.second(m.first(x).detach()),
        lambda m, x: m.second((m.first(x) * 50).round()),
        torch.no_grad()(lambda m, x: m.second(m.first(x))),
        lambda m, x: m.second(m.first(x).sigmoid().mul_(3)),
        lambda m, x: m.second(torch.from_numpy(m.first(x).numpy())),
    ],
    ids=["detach", "round", "no_grad", "in place", "numpy"],
)
def test_layers_that_gradients_miss_are_run(function):
    model, x = Wrapped(function), tokens()
    cell = scan(model, x, formats="W4A16", direct=0, probes=2)["first", "W4A16"]
    assert cell.source == "direct"
    assert cell.kl == pytest.approx(kl_of(*both_runs(model, x, {"first": "W4A16"})), rel=0.02)


def test_a_layer_that_runs_twice_is_one_layer():
    model = Wrapped(lambda m, x: m.first(m.first(x).tanh()))
    result = scan(model, tokens(), formats="W4A16")
    assert result.layers == ("first",)
    assert result.own_sizes.tolist() == [64 * 64 * 4]
    assert result.estimates == pytest.approx(result.kl, rel=0.3)


def test_headroom_sees_running_sums_that_the_output_hides():
    model = nn.Linear(64, 8, bias=False)
    model.weight.data = torch.cat([torch.ones(8, 32), -torch.ones(8, 32)], 1) * 32
    model.weight.data[:, -1] += torch.arange(8) / 8
    result = scan(model, torch.full((4, 64), 128.0), formats=["kirin", "float16", "W8A8"])
    kirin, half, scaled = (result["", name] for name in result.formats)
    assert (kirin.headroom, kirin.tightest) == (65504 / 2**17, "float16 running sum")
    assert (half.headroom, half.tightest) == (65504 / 128, "float16 input")
    assert scaled.headroom > 1e30
    assert result.loss()[0, 0] == np.inf
    assert "kirin: overflows in" in result.summary
    assert "kirin" not in result.plan(kl=1e9).values()


def test_a_half_models_output_limits_a_scaled_format():
    model, x = mlp(torch.float16), tokens(torch.float16)
    cell = scan(model, x, formats="W8A8", probes=1)["0", "int8"]
    assert cell.tightest == "float16 output"
    assert cell.headroom == pytest.approx(65504 / model[0](x).abs().max().item(), rel=1e-3)


def test_padding_does_not_count():
    model, x = Wrapped(lambda m, x: m.second(m.first(x))), tokens()
    mask = torch.tensor([[1] * 24, [1] * 10 + [0] * 14])
    padded = scan(model, x, mask, formats=FORMATS)
    alone = scan(model, x[mask.bool()], formats=FORMATS)
    np.testing.assert_allclose(padded.kl, alone.kl, rtol=1e-3)
    np.testing.assert_allclose(padded.error, alone.error, rtol=1e-4)
    assert np.isnan(padded.token_errors[..., 34:]).all()
    assert "34 tokens" in padded.summary


def test_masked_logits_and_constant_inputs():
    banned = torch.arange(64) > 50
    model = Wrapped(lambda m, x: {"logits": m.first(x).masked_fill(banned, -torch.inf)})
    result = scan(model, tokens(), formats="W4A16")
    assert result.kinds == ("logits",)
    assert result.estimates == pytest.approx(result.kl, rel=0.3)
    zeros = scan(nn.Linear(64, 8, bias=False), torch.zeros(64), formats=FORMATS)
    assert (zeros.error == 0).all()
    assert zeros.plan(kl=1e-6, top1=1, cosine=1) == {"": "W4A16"}


def test_rows_of_experts_are_traced_to_their_tokens(rng):
    x = rng.normal(size=(1, 4, 8))
    x[0, 3] = x[0, 0]
    ups = [x[0, [2, 0, 3]], x[0, [1, 0, 3]]]
    downs = [rng.normal(size=(3, 5)) for _ in ups]
    first, second, other = [2, 0, 3], [1, 0, 3], rng.normal(size=(1, 8))

    def traced(*calls):
        return [each.tolist() for each in tokens_of([x, *calls], 4)][1:]

    assert traced(*ups, *downs, other) == [first, second, first, second, [UNKNOWN]]
    one_by_one = ups[0], ups[0], downs[0], ups[1], ups[1], downs[1]
    assert traced(*one_by_one) == [first] * 3 + [second] * 3


@pytest.mark.parametrize("budget", [{"kl": 1e-3}, {"cosine": 0.999}, {"top1": 0.95}])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_plan_keeps_its_budget_in_simulate(budget, dtype):
    model, x = mlp(dtype), tokens(dtype)
    plan = scan(model, x, formats=FORMATS).plan(**budget)
    plain, changed = both_runs(model, x, plan)
    assert plan.kl == pytest.approx(kl_of(plain, changed), rel=1e-3)
    assert plan.kl <= budget.get("kl", np.inf)
    assert plan.top1 >= budget.get("top1", 0)
    assert plan.cosine >= budget.get("cosine", 0)
    assert plan.size < 0.6 * plan.own_size


def test_a_plan_is_the_cheapest_mix_that_passes():
    model, x = mlp(), tokens()
    result = scan(model, x, formats=FORMATS)
    sizes, mixes = np.column_stack([result.own_sizes, result.sizes]), []
    assert sizes[0].tolist() == [96 * 64 * 4, 96 * (64 + 4), 96 * (32 + 2)]
    for options in itertools.product(range(3), repeat=3):
        mix = {name: [None, *FORMATS][x] for name, x in zip(result.layers, options, strict=True)}
        mixes.append((sizes[range(3), options].sum(), kl_of(*both_runs(model, x, mix))))
    for budget in (1e-8, 2e-5, 1e-4, 1.2e-3, 1):
        assert result.plan(kl=budget).size == min(size for size, kl in mixes if kl <= budget)


def test_a_plan_does_not_trust_the_estimates():
    model, x = mlp(), tokens()
    result = scan(model, x, formats=FORMATS)
    result.kl[:] /= 100
    plan = result.plan(kl=1e-4)
    assert not plan.trials[0].passed
    assert kl_of(*both_runs(model, x, plan)) <= 1e-4
    assert plan


def test_a_budget_under_the_models_own_rounding_is_refused():
    result = scan(mlp(torch.bfloat16), tokens(torch.bfloat16), formats="W8A16", chip="Kirin9030")
    with pytest.raises(av.AscvizError, match="With no layer changed"):
        result.plan(kl=1e-12)


def test_a_plan_does_not_catch_the_layers_inside_a_layer():
    class Outer(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner, self.matrix = nn.Linear(64, 64), torch.randn(64, 64)

        def forward(self, x):
            return self.inner(F.linear(x, self.matrix)) * 30

    model = nn.Sequential(Outer())
    plan = scan(model, tokens(), formats="W8A8", layers="0.inner").plan(kl=1e9)
    assert plan == {"0.inner": "W8A8"}
    assert scan(model, tokens(), formats="W8A8")._mix([1, 0]) == {"0": "W8A8", "0.inner": None}


def test_a_large_frontier_stays_near_the_best(rng):
    costs = rng.uniform(1, 2, (300, 1)) * [4, 1, 0.5]
    loads = rng.lognormal(size=(300, 1)) * [0, 1, 30]
    frontier = Frontier(costs, loads)
    for price in (0.01, 0.1, 1, 10):
        best = np.min(costs + price * loads, 1).sum()
        place = np.argmin(frontier.costs + price * frontier.loads)
        chosen = (costs + price * loads)[range(300), frontier.mix(place)].sum()
        assert best <= chosen <= best * 1.005


def test_verify_takes_other_inputs():
    model, other = mlp(), tokens()
    result = scan(model, tokens(), formats=FORMATS, probes=1)
    expected = kl_of(*both_runs(model, other, "W4A16"))
    assert result.verify("W4A16", other).kl == pytest.approx(expected, rel=1e-3)


def test_a_call_is_made_again():
    model, x = mlp(), tokens()
    call = scan(model, x, formats=FORMATS, probes=1).call("0", "W8A8", 7)
    plain, changed = (y.reshape(48, -1) for y in both_runs(model[0], x, "W8A8"))
    assert call.at == (7, (changed - plain)[7].abs().argmax())
    np.testing.assert_array_equal(call.output, changed)
    assert call.variance(2).distinct == 1


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_the_model_is_left_as_it_was(mode):
    with mode():
        model = nn.Sequential(mlp(torch.bfloat16), nn.BatchNorm1d(24, dtype=torch.bfloat16))
        x, state = tokens(torch.bfloat16), copy.deepcopy(model.state_dict())
        random = torch.get_rng_state()
        result = scan(model, x, formats=FORMATS, direct=0, probes=2)
        result.plan(kl=0.1)
    assert not result.is_direct.any()
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert all(module.training and not module._forward_hooks for module in model.modules())
    assert all(each.grad is None and each.requires_grad for each in model.parameters())
    assert torch.equal(torch.get_rng_state(), random)


def test_a_result_keeps_only_summaries():
    model, x = nn.Sequential(nn.Linear(16, 2048), nn.Linear(2048, 8)), torch.randn(128, 16)
    result = scan(model, x, formats=FORMATS, probes=4)
    stored = pickle.dumps(result)
    assert len(stored) < 128 * 2048 // 4
    with pytest.raises(av.AscvizError, match="without its model"):
        pickle.loads(stored).plan(kl=1)
    again = scan(model, x, formats=FORMATS, probes=4, resume=pickle.loads(stored))
    assert again.plan(kl=1) == result.plan(kl=1)


class Counting(ThreadPoolExecutor):
    """Raises `error` from job number `at`."""

    def __init__(self, at=None, error=None):
        super().__init__(1)
        self.jobs, self.at, self.error = 0, at, error

    def submit(self, work, *args):
        self.jobs += 1
        return super().submit(self.fail if self.jobs == self.at else work, *args)

    def fail(self, *args):
        raise self.error


@pytest.mark.parametrize("error", [KeyboardInterrupt(), MemoryError("full")])
@pytest.mark.parametrize("at", [2, 5, 8])
def test_a_scan_resumes(at, error):
    model, x, settings = mlp(), tokens(), {"formats": FORMATS, "probes": 8}
    with Counting() as pool:
        whole = scan(model, x, **settings, executor=pool)
    with Counting(at, error) as broken, pytest.warns(av.AscvizWarning, match="resume="):
        part = scan(model, x, **settings, executor=broken)
    assert part.gaps in part.summary
    with pytest.raises(av.AscvizError, match="whole scan"):
        part.plan(kl=1)
    with Counting() as rest:
        assert_same(scan(model, x, **settings, executor=rest, resume=part), whole)
    assert 0 < rest.jobs <= pool.jobs - (1 if at == 2 else 3 if at == 5 else 5)


def test_resume_refuses_another_scan():
    model, x = mlp(), tokens()
    first = scan(model, x, formats=FORMATS, probes=1)
    rescaled = copy.deepcopy(model)
    rescaled[0].weight.data *= 2
    rescaled[0].bias.data *= 2
    rescaled[2].weight.data /= 2
    for other, inputs, changes in [
        (rescaled, x, {}),
        (model, x + 1, {}),
        (model, x, {"chip": "950"}),
        (model, x, {"output": lambda y: 2 * y}),
        (model, x, {"formats": FORMATS[::-1]}),
    ]:
        with pytest.raises(av.AscvizError, match="same weights"):
            scan(other, inputs, **{"formats": FORMATS, "probes": 1} | changes, resume=first)


def test_progress_is_shown(monkeypatch):
    monkeypatch.setattr("ascviz.progress.QUIET_SECONDS", 0)
    lines = []
    with progress_to(lines.append):
        scan(mlp(), tokens(), formats=FORMATS, probes=1).plan(kl=1e-4)
    assert {"Layers", "Estimating", "Running directly"} <= {x.split(":")[0] for x in lines}


def dask_client():
    return pytest.importorskip("distributed").Client(
        n_workers=1, threads_per_worker=2, dashboard_address=None
    )


@pytest.mark.parametrize(
    "start",
    [
        lambda: ThreadPoolExecutor(4),
        pytest.param(
            lambda: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")),
            marks=pytest.mark.slow,
        ),
        pytest.param(dask_client, marks=pytest.mark.slow),
    ],
    ids=["threads", "processes", "dask"],
)
def test_executors_agree(start):
    model, x, settings = mlp(torch.bfloat16), tokens(torch.bfloat16), {"direct": 2, "probes": 12}
    with start() as pool:
        spread = scan(model, x, formats=FORMATS, **settings, executor=pool)
    assert_same(spread, scan(model, x, formats=FORMATS, **settings))
    assert not any(each.is_shared() for each in (x, *model.parameters()))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"formats": []}, "must list"),
        ({"formats": {"0": "int8"}}, "must list"),
        ({"formats": ["int3"]}, "not a format"),
        ({"layers": "1"}, "no module that multiplied"),
        ({"layers": "nine"}, "matches none"),
        ({"kind": "logit"}, "Choose from"),
        ({"direct": "some"}, "whole number"),
        ({"probes": 0}, "whole number"),
        ({"executor": 4}, "executor"),
        ({"resume": 4}, "must be a scan"),
        ({"output": "logits"}, "function"),
        ({"output": lambda y: y.argmax(-1)}, "no tensor of floats"),
        ({"output": lambda y: y[..., :1]}, "two or more"),
        ({"output": lambda y: y / 0}, "inf or NaN"),
        ({"output": lambda y: y + torch.rand_like(y)}, "another output on each run"),
        ({"chips": "950"}, "neither a setting"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(av.AscvizError, match=message):
        scan(mlp(), tokens(), **{"formats": FORMATS} | changes)


def test_bad_questions():
    result = scan(mlp(), tokens(), formats=FORMATS, kind="embeddings", probes=1)
    for ask, message in [
        (result.plan, "cosine=0.999"),
        (lambda: result.plan(kl=0.01), "no kl"),
        (lambda: result.plan(cosine=2), "at most 1"),
        (lambda: result.plan(cosine=float("nan")), "finite"),
        (lambda: result["7", "W8A8"], "no layer"),
        (lambda: result["0", "fp8"], "not fp8"),
        (lambda: result["0"], "a layer and a format"),
        (lambda: result.call("0", "W8A8", 48), "0 to 47"),
    ]:
        with pytest.raises(av.AscvizError, match=message):
            ask()
