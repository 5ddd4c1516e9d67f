import copy

import pytest

import ascviz as av

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


def load(transformers, kind, name, dtype):
    model = getattr(transformers, kind).from_pretrained(name, dtype=dtype)
    return model, transformers.AutoTokenizer.from_pretrained(name)


def test_smollm_generates(transformers):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model, tokenizer = load(transformers, "AutoModelForCausalLM", name, torch.bfloat16)
    inputs = tokenizer("The capital of France is", return_tensors="pt")
    with av.torch.simulate(model, formats={"*.layers.7.*": "W8A8"}) as run:
        tokens = model.generate(**inputs, max_new_tokens=2, do_sample=False)
    assert "Paris" in tokenizer.decode(tokens[0])
    each_pass = {"linear": 204, "quant_matmul": 7, "reduce_sum": 61, "attention": 30}
    assert run.simulated == {operator: 2 * count for operator, count in each_pass.items()}


def test_gpt2_varies_with_a_mesh_until_hccl_is_deterministic(transformers):
    name = "distilbert/distilgpt2"
    model, tokenizer = load(transformers, "AutoModelForCausalLM", name, torch.bfloat16)
    inputs = tokenizer("Tell me about the sea", return_tensors="pt")
    study = av.torch.variance(model, inputs, runs=2, tokens=2, ranks=4, algorithm="mesh")
    assert (study.first, study.distinct) == ("transformer.h.0.attn.c_proj", 2)
    assert study.switch.startswith("HCCL_DETERMINISTIC=true")
    assert study.generated[0].shape == (1, 2)


def test_minilm_embeds_a_padded_batch_as_pytorch_does(transformers):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model, tokenizer = load(transformers, "AutoModel", name, torch.float32)
    texts = ["A short one.", "This sentence is rather longer than the first."]
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    with av.torch.simulate(model) as run:
        states = model(**inputs).last_hidden_state
    assert run.simulated == {"linear": 37, "layer_norm": 13, "attention": 6}
    torch.testing.assert_close(states, model(**inputs).last_hidden_state, rtol=1e-4, atol=1e-4)
    assert av.torch.batch_consistency(model, **inputs, sizes=[1, 2, 3]).first is None


@pytest.mark.parametrize("experts", ["eager", "grouped_mm"])
def test_a_mixture_of_experts(transformers, experts):
    torch.manual_seed(0)
    config = transformers.MixtralConfig(
        vocab_size=100,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=1,
        num_local_experts=4,
        experts_implementation=experts,
    )
    model, ids = transformers.MixtralForCausalLM(config).eval(), torch.randint(3, 100, (5, 6))
    with av.torch.simulate(model, ranks=2) as run:
        logits = model(ids).logits
    torch.testing.assert_close(logits, model(ids).logits)
    assert run.calls["model.layers.0.mlp.experts", "all_reduce"] == 4

    model = copy.deepcopy(model).bfloat16()
    assert av.torch.batch_consistency(model, ids, sizes=[1, 2, 5], tokens=3).first is None
    formats = {"*.experts": "W8A16"}
    study = av.torch.batch_consistency(model, ids, sizes=[1, 60], tokens=0, formats=formats)
    assert (study.first, study.cure) == ("model.layers.0.mlp.experts", 3)
    assert study.study().distinct == 2
