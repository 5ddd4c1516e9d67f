import pickle

import numpy as np
import pytest

import ascviz as av
from ascviz.plots import picture

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
variance, batch_consistency = av.torch.variance, av.torch.batch_consistency

SPLIT = av.Kernel(split_k=4)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up_proj = nn.LayerNorm(64), nn.Linear(64, 128)
        self.down_proj = nn.Linear(128, 64, bias=False)

    def forward(self, x):
        heads = x.unflatten(-1, (2, 32)).transpose(1, 2)
        mixed = F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        x = x + mixed.transpose(1, 2).flatten(2)
        return x + 8 * self.down_proj(F.silu(self.up_proj(self.norm(x))))


class Words(nn.Module):
    """Only `down_proj` has no bias, so only it can split K atomically."""

    def __init__(self):
        super().__init__()
        self.embed, self.blocks = nn.Embedding(500, 64), nn.Sequential(Block(), Block())
        self.head = nn.Linear(64, 500)
        self.bfloat16()

    def forward(self, ids):
        return self.head(self.blocks(self.embed(ids)))


class Digits:
    def decode(self, ids):
        return " ".join(map(str, ids))


def prompt(requests=1, length=6):
    return torch.randint(500, (requests, length))


def test_the_vendors_choices_do_not_vary():
    for study in (variance(Words(), prompt(), runs=3), batch_consistency(Words(), prompt(3))):
        assert (study.first, study.distinct, study.logit_change) == (None, 1, 0)
        assert not study.errors.any()
        assert "What-if" not in study.summary


def test_variance_names_the_module_the_mechanism_and_the_cure():
    model, ids = Words(), prompt(2)
    study = variance(model, ids, runs=4, kernel=SPLIT)
    assert (study.first, study.operator) == ("blocks.0.down_proj", "linear")
    assert (study.distinct, study.cure) == (4, 1)
    for words in ("4 K slices atomically", "determinism=1", "What-if", "grows"):
        assert words in study.summary
    assert study.growth["blocks.0.up_proj"] == 0 < study.growth["blocks.0.down_proj"]
    assert variance(model, ids, runs=4, kernel=SPLIT, determinism=1).first is None

    outputs = []
    for seed in study.seeds:
        with av.torch.simulate(model, kernel=SPLIT, seed=seed):
            outputs.append(model(ids).double())
    gaps = torch.stack(outputs) - outputs[0]
    assert study.logit_change == gaps.abs().max()
    relative = (gaps.norm(dim=-1) / outputs[0].norm(dim=-1)).amax(1)
    np.testing.assert_allclose(study.errors[:, study.layers.index("head")], relative, rtol=1e-6)


def test_generations_part_where_direct_runs_do():
    model, ids = Words(), prompt()
    with torch.no_grad():  # Words that are nearly alike make close calls.
        model.head.weight.mul_(0.01).add_(torch.randn(64))
        model.head.bias.zero_()
    study = variance(model, ids, runs=3, tokens=6, tokenizer=Digits(), kernel=SPLIT)
    direct = []
    for seed in study.seeds:
        with av.torch.simulate(model, kernel=SPLIT, seed=seed):
            text = ids
            for _ in range(6):
                text = torch.cat([text, model(text)[:, -1:].argmax(-1)], 1)
        direct.append(text[0, 6:].numpy())
    assert study.parting == np.flatnonzero((np.array(direct) != direct[0]).any(0))[0]
    assert study.texts == tuple(map(Digits().decode, direct))
    case = study.partings.index(study.parting)
    assert np.isnan(study.errors[case, :, 6 + study.parting :]).all()
    assert not np.isnan(study.errors[case, :, : 6 + study.parting]).any()


@pytest.mark.parametrize(
    ("settings", "first", "words", "switch"),
    [
        ({"ranks": 4}, "blocks.0.down_proj", "round a ring", "HCCL_DETERMINISTIC=strict,"),
        ({"formats": {"*.1.*": "W8A16"}}, "blocks.1.up_proj", "MSD kernel", "determinism=3"),
    ],
)
def test_batch_consistency_names_the_module_the_mechanism_and_the_cure(
    settings, first, words, switch
):
    study = batch_consistency(Words(), prompt(3), sizes=[16, 1, 2], **settings)
    assert (study.first, study.sizes) == (first, (1, 2, 16))
    assert words in study.mechanism
    assert study.switch.startswith(switch)
    assert study.study().distinct == 2


def test_the_smallest_batch_need_not_be_one():
    study = batch_consistency(Words(), prompt(3), sizes=[2, 4, 16], formats="W8A16")
    assert study.classes.tolist() == [0, 0, 1]


def test_a_batch_on_the_second_axis_is_followed():
    model, x = nn.TransformerEncoderLayer(64, 2, 128).bfloat16(), torch.randn(8, 3, 64).bfloat16()
    assert batch_consistency(model, x, batch_axis=1).first is None
    study = batch_consistency(model, x, batch_axis=1, formats={"linear2": "W8A16"})
    assert (study.first, study.prompt) == ("linear2", 8)


class Noisy(nn.Module):
    def forward(self, x):
        return x + torch.rand_like(x)


class Centred(nn.Module):
    def forward(self, x):
        return x - x.mean(0)


@pytest.mark.parametrize(("study", "fault"), [(variance, Noisy), (batch_consistency, Centred)])
def test_the_models_own_code_is_not_blamed_on_the_chip(study, fault):
    result = study(nn.Sequential(nn.Linear(8, 8), fault(), nn.Linear(8, 8)), torch.randn(4, 8))
    assert (result.first, result.operator, result.cure) == ("1", None, None)
    assert "No determinism level" in result.summary


def test_equal_nans_are_no_difference():
    x = torch.full((2, 8), np.nan)
    assert variance(nn.Linear(8, 8), x).first is None


def test_any_call_opens_as_the_operators_own_study():
    study = variance(Words(), prompt(), runs=3, kernel=SPLIT)
    assert study.study().distinct == 3
    assert study.study("blocks.1.up_proj", 2).operation.weight.shape == (128, 64)
    assert study.study("blocks.1.norm").operation.name == "layer_norm"
    with pytest.raises(av.AscvizError, match="later one"):
        study.study("embed")
    batches = batch_consistency(Words(), prompt(), sizes=[1, 4], ranks=4)
    assert batches.study("blocks.1.down_proj", 5).sizes == (6, 24)


def test_a_result_keeps_no_activations():
    model = Words()
    study = variance(model, prompt(4, 100), runs=2, kernel=SPLIT)
    assert len(pickle.dumps(study)) - len(pickle.dumps(model)) < 40_000


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: variance(model), "as tensors"),
        (lambda model: variance(model, "Hello"), "tokenizer"),
        (lambda model: variance(model, prompt(), runs=1), "runs"),
        (lambda model: variance(model, prompt(), determinsm=1), "determinsm is neither"),
        (lambda model: variance(model.head, torch.ones(1, 64).bfloat16(), tokens=2), "To generate"),
        (lambda model: batch_consistency(model, prompt(), sizes=[4]), "two batch sizes"),
        (lambda model: batch_consistency(model.forward, prompt()), "torch.nn.Module"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(av.AscvizError, match=message):
        call(Words())


def test_the_picture_shows_each_module_and_token():
    study = variance(Words(), prompt(), runs=3, tokens=2, kernel=SPLIT)
    drawn = picture(study, case=2)
    assert drawn.banner.label == "Bits differ:"
    assert "what-if" in drawn.banner.findings
    np.testing.assert_array_equal(drawn.panels[0].layers[0].values, np.nan_to_num(study.errors[2]))
    ring = drawn.panels[0].layers[-1]
    assert study.layers[int(ring.y[0])] == study.first
    assert picture(variance(Words(), prompt(), runs=2)).banner.label == "Same bits:"


def test_overflow_in_one_run_only_is_drawn():
    class Flaky(nn.Linear):
        scales = iter([1.0, np.inf] * 20)

        def forward(self, x):
            return super().forward(x) * next(self.scales)

    study = variance(Flaky(4, 4), torch.ones(3, 4), runs=2)
    assert study.growth == {"": np.inf}
    assert av.figure(study).to_bytes("png")


def test_a_simulation_opens_the_calls_of_its_first_pass():
    model, ids = Words(), prompt()
    with av.torch.simulate(model, formats={"head": "int8"}) as run:
        logits = model(ids)
        model(prompt())
    study = run.study("head")
    assert np.array_equal(np.float32(study.low), logits[0].float())
    assert picture(run).panels[0].layers[0].values.shape == (9, 4)
    with pytest.raises(av.AscvizError, match="No call was simulated"):
        run.study("embed")


def test_results_are_saved(tmp_path):
    model, ids = Words(), prompt()
    with av.torch.simulate(model, formats="int8") as run:
        model(ids)
    study = batch_consistency(model, ids, sizes=[1, 4], ranks=4)
    for name, result in (("run.npz", run), ("study.npz", study)):
        result.save(tmp_path / name)
        assert av.load(tmp_path / name).summary == result.summary
    assert av.load(tmp_path / "study.npz").first == study.first
    assert f"seed={run.seed}" in run.to_html()
