"""Scans of models from Hugging Face, and of a small mixture of experts."""

import numpy as np
import pytest

import ascviz as av

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

pytestmark = pytest.mark.slow

TEXT = "The harbour froze early that year, and the ferries stayed in port until the end of March."


def loaded(kind, name, texts):
    model = getattr(transformers, kind).from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return model, tokenizer(texts, return_tensors="pt", padding=len(texts) > 1)


def kl_under(model, inputs, formats):
    with torch.no_grad():
        before = model(**inputs).logits.double().log_softmax(-1)
    with av.torch.simulate(model, formats=formats):
        logits = model(**inputs).logits
    return (before.exp() * (before - logits.double().log_softmax(-1))).sum(-1).mean().item()


def test_smollm2_has_little_half_headroom_at_its_outlier():
    model, inputs = loaded("AutoModelForCausalLM", "HuggingFaceTB/SmolLM2-135M-Instruct", [TEXT])
    layers = "model.layers.11.mlp"
    scan = av.torch.scan(model, inputs, formats=["int8", "kirin"], layers=layers, probes=8)
    cell = scan[f"{layers}.down_proj", "kirin"]
    assert 1 < cell.headroom < 65504 / 20_000
    assert f"x in {cell.layer}" in scan.summary
    assert scan.agreement.runs == 6
    assert scan.agreement.typical_factor < 1.5


def test_distilgpt2_keeps_a_plans_budget():
    model, inputs = loaded("AutoModelForCausalLM", "distilbert/distilgpt2", [TEXT])
    settings = {"formats": ["W8A8", "W4A16"], "layers": "*.h.[45]", "probes": 8, "direct": 8}
    scan = av.torch.scan(model, **inputs, **settings)
    assert scan.kinds == ("logits",)
    assert scan.agreement.rank_correlation > 0.9
    assert scan.agreement.typical_factor < 1.5
    plan = scan.plan(kl=0.01)
    assert kl_under(model, inputs, plan) == pytest.approx(plan.kl)
    assert plan.kl <= 0.01
    assert plan.size < 0.3 * plan.own_size


def test_minilm_is_judged_by_cosine_without_its_padding():
    model, inputs = loaded("AutoModel", "sentence-transformers/all-MiniLM-L6-v2", [TEXT, "Ice."])
    scan = av.torch.scan(model, inputs, formats=["W8A8", "W4A16"])
    assert scan.kinds == ("embeddings",)
    assert scan.agreement.rank_correlation > 0.9
    assert scan.agreement.typical_factor < 1.3
    assert np.array_equal(np.isnan(scan.token_errors[0, 0]), inputs.attention_mask.ravel() == 0)
    unused = scan["pooler.dense", "W8A8"]
    assert (unused.cosine, unused.worst_token) == (1, None)
    assert 0.999 <= scan.plan(cosine=0.999).cosine < 1


def experts(implementation):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "vocab_size": 256}
    counts = {"num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.MixtralConfig(
        **sizes, **counts, initializer_range=0.1, experts_implementation=implementation
    )
    return transformers.MixtralForCausalLM(config), {"input_ids": torch.randint(256, (2, 32))}


@pytest.mark.parametrize("implementation", ["eager", "grouped_mm"])
def test_layers_that_can_tip_a_router_are_run(implementation, monkeypatch):
    monkeypatch.setattr("ascviz.torch.scanning.stages._USUAL_DIRECT_RUNS", 0)
    model, inputs = experts(implementation)
    scan = av.torch.scan(model, inputs, formats="W4A16", probes=8)
    router, mixture = (f"model.layers.0.mlp.{name}" for name in ("gate", "experts"))
    assert scan.layers[4:] == (router, mixture, "lm_head")
    assert scan.is_direct.ravel().tolist() == [True] * 5 + [False] * 2
    for layer, within in ((router, 0.01), (mixture, 0.3)):
        expected = kl_under(model, inputs, {layer: "W4A16"})
        assert scan[layer, "W4A16"].kl == pytest.approx(expected, rel=within)
    assert "far too low" not in scan.summary
    assert "far too low" in av.torch.scan(model, inputs, probes=1, direct=0).summary


def test_experts_errors_belong_to_their_tokens():
    (model, inputs), name = experts("grouped_mm"), "model.layers.0.mlp.experts"
    settings = {"formats": "W4A16", "layers": name, "probes": 1}
    whole = av.torch.scan(model, inputs, **settings)
    second = av.torch.scan(experts("eager")[0], inputs["input_ids"][1:, :3], **settings)
    np.testing.assert_allclose(second.token_errors, whole.token_errors[..., 32:35], rtol=0.02)
    assert second.own_sizes == 8 * 3 * 64 * 128 * 4
