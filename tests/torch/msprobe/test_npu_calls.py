"""torch_npu's fused calls, against their documented formulas. No NPU made these outputs."""

import numpy as np
import pytest

import ascviz as av
from tests.torch.msprobe.dumping import Writer, normal, rms_norm

# What the causal modes take in place of a mask. It is 2048 x 2048 on a device, and is not read.
COMPRESSED = np.triu(np.ones((4, 4), bool), 1)


@pytest.fixture
def check(tmp_path):
    """Assert that a call passes with these outputs, and fails if a value of any is changed."""
    folders = (tmp_path / str(number) for number in range(99))

    def verdict(name, outputs, args, kwargs):
        with Writer(folder := next(folders)) as dump:
            dump.call(f"NPU.{name}", outputs, *args, **kwargs)
        return av.torch.diagnose(folder).calls[0]

    def check(name, outputs, *args, **kwargs):
        assert (call := verdict(name, outputs, args, kwargs)).verdict == "rounding", call
        for number, output in enumerate(outputs):
            changed = output.copy()
            changed.flat[np.abs(output).argmax()] *= 0.7
            wrong = [*outputs[:number], changed, *outputs[number + 1 :]]
            assert (call := verdict(name, wrong, args, kwargs)).verdict == "fault", call

    check.verdict = verdict
    return check


def codes(rng, *shape):
    return rng.integers(-127, 128, shape, np.int8)


def test_norms(check, rng):
    x, residual, gain = normal(rng, 2, 6, 40), normal(rng, 2, 6, 40), normal(rng, 40)
    z = x + residual

    def rstd(values):
        return np.float32(((np.float64(values) ** 2).mean(-1, keepdims=True) + 1e-3) ** -0.5)

    check("npu_rms_norm", [rms_norm(x, gain, 1e-3), rstd(x)], x, gain, epsilon=1e-3)
    check("npu_add_rms_norm", [rms_norm(z, gain, 1e-3), rstd(z), z], x, residual, gain, 1e-3)


def test_elementwise(check, rng):
    x, cos, sin = normal(rng, 2, 6, 3, 16), normal(rng, 1, 6, 1, 16), normal(rng, 1, 6, 1, 16)
    wide, first, second = np.float32(x), np.float32(x[..., :8]), np.float32(x[..., 8:])
    check("npu_swiglu", [np.float16(first / (1 + np.exp(-first)) * second)], x)
    turned = np.concatenate([-x[..., 8:], x[..., :8]], -1)
    check("npu_rotary_mul", [x * cos + turned * sin], x, cos, sin)
    turned = x[..., np.arange(16) ^ 1] * np.float16([-1, 1] * 8)
    check("npu_rotary_mul", [x * cos + turned * sin], x, cos, sin, "interleave")
    scale = np.abs(wide).max(-1) / np.float32(127)
    check("npu_dynamic_quant", [np.int8(np.rint(wide / scale[..., None])), scale], x)


def test_quantised_matmuls(check, rng):
    x, weight, bias = codes(rng, 24, 64), codes(rng, 64, 32), np.arange(32, dtype=np.int32) * 99
    scale, tokens = (np.float32(rng.uniform(0.001, 0.01, n)) for n in (32, 24))
    sums = np.int32(x) @ np.int32(weight)
    y = np.float16((sums + bias) * scale * tokens[:, None])
    keywords = {"pertoken_scale": tokens, "bias": bias, "offset": None}
    check("npu_quant_matmul", [y], x, weight, scale, **keywords, output_dtype="torch.float16")
    words = np.int64(scale.view(np.uint32)) | 1 << 46
    cut = (scale.view(np.uint32) >> 13 << 13).view(np.float32)
    check("npu_quant_matmul", [np.float16(sums * cut)], x, weight, words)
    assert check.verdict("npu_quant_matmul", [y], (x, weight, scale), {"offset": scale}).reason

    x, scale, offset = normal(rng, 24, 64), np.float16(scale), normal(rng, 32)
    y = np.float16(np.float32(x) @ np.float32((np.float16(weight) + offset) * scale))
    check("npu_weight_quant_batchmatmul", [y], x, weight, scale, offset)


def test_grouped_matmuls(check, rng):
    x, weights, counts = normal(rng, 24, 64), normal(rng, 3, 64, 32), np.array([10, 0, 14])
    experts = np.repeat(range(3), counts)

    def products(rows, matrices):
        return np.einsum("mk,mkn->mn", np.float64(rows), np.float64(matrices)[experts])

    y, name = np.float16(products(x, weights)), "npu_grouped_matmul"
    check(name, [y], [x], [weights], group_list=counts.cumsum(), split_item=2, group_type=0)
    check(name, [y], [x], list(weights), group_list=[10, 10, 24], split_item=3)
    check(name, [y[:10], y[10:]], [x[:10], x[10:]], list(weights[::2]), group_type=-1)
    x, weights = codes(rng, 24, 64), codes(rng, 3, 64, 32)
    scale, tokens = (np.float32(rng.uniform(0.001, 0.01, n)) for n in ((3, 32), 24))
    y = np.float16(products(x, weights) * scale[experts] * tokens[:, None])
    keywords = {"scale": [scale], "per_token_scale": [tokens], "group_list_type": 1}
    check(name, [y], [x], [weights], group_list=counts, **keywords)


def attend(q, k, v, seen):
    """For [length, heads, dim], with two query heads to a KV head."""
    keys, values = (np.repeat(np.float64(x), 2, axis=1) for x in (k, v))
    weights = np.exp(np.einsum("qhd,khd->hqk", np.float64(q), keys) * 0.25) * seen
    return np.float16(np.einsum("hqk,khd->qhd", weights / weights.sum(-1, keepdims=True), values))


LAYOUTS = {
    "BSND": lambda x: x,
    "BNSD": lambda x: x.swapaxes(1, 2),
    "BSH": lambda x: x.reshape(*x.shape[:2], -1),
    "SBH": lambda x: x.reshape(*x.shape[:2], -1).swapaxes(0, 1),
}
BAND = np.tri(6, 9, 3) - np.tri(6, 9, 0)


@pytest.mark.parametrize(
    ("layout", "seen", "keywords"),
    [
        ("BSH", 1, {}),
        ("SBH", BAND, {"atten_mask": BAND == 0}),
        ("BNSD", np.tri(6, 9), {"atten_mask": COMPRESSED, "sparse_mode": 2}),
        ("BSND", np.tri(6, 9, 3), {"atten_mask": COMPRESSED, "sparse_mode": 3}),
        (
            "BSND",
            BAND,
            {"atten_mask": COMPRESSED, "sparse_mode": 4, "pre_tockens": 2, "next_tockens": 0},
        ),
    ],
)
def test_fusion_attention(check, rng, layout, seen, keywords):
    tensors = normal(rng, 2, 6, 4, 16), normal(rng, 2, 9, 2, 16), normal(rng, 2, 9, 2, 16)
    out = np.stack([attend(*each, seen) for each in zip(*tensors, strict=True)])
    out, *tensors = map(LAYOUTS[layout], (out, *tensors))
    check("npu_fusion_attention", [out], *tensors, 4, layout, scale=0.25, **keywords)


def test_packed_and_paged_attention(check, rng):
    q, k, v = normal(rng, 8, 4, 16), normal(rng, 16, 2, 16), normal(rng, 16, 2, 16)
    parts = attend(q[:5], k[:5], v[:5], np.tri(5)), attend(q[5:], k[5:], v[5:], np.tri(3, 11, 8))
    out = np.concatenate(parts)
    causal = {"atten_mask": COMPRESSED, "sparse_mode": 3, "scale": 0.25}
    ends = {"actual_seq_qlen": [5, 8], "actual_seq_kvlen": [5, 16]}
    check("npu_fusion_attention", [out], q, k, v, 4, "TND", **ends, **causal)

    name, heads = "npu_fused_infer_attention_score", {"num_heads": 4, "num_key_value_heads": 2}
    packed = {"input_layout": "TND", "actual_seq_lengths": [5, 8], **heads, **causal}
    check(name, [out], query=q, key=k, value=v, actual_seq_lengths_kv=[5, 16], **packed)
    table, caches = np.int32([[3, 0], [2, 1]]), np.full((2, 4 * 8, 32), np.nan, np.float16)
    caches[:, [*range(24, 29), *range(16, 24), *range(8, 11)]] = np.reshape([k, v], (2, 16, 32))
    pages, paged = caches.reshape(2, 4, 8, 32), {"block_table": table, "block_size": 8}
    check(name, [out], q, *pages, actual_seq_lengths_kv=[5, 11], **paged, **packed)

    last_q, last_out = (x[[4, 7]].reshape(2, 1, 64) for x in (q, out))
    keywords = {"scale_value": 0.25, "actual_seq_lengths": [5, 11], **heads, **paged}
    check("npu_incre_flash_attention", [last_out], last_q, *pages, **keywords)
    first = [x[None, :5].reshape(1, 5, -1) for x in (out, q, k, v)]
    keywords = {"atten_mask": np.tri(16) == 0, "scale_value": 0.25, **heads}
    check("npu_prompt_flash_attention", first[:1], *first[1:], **keywords)
