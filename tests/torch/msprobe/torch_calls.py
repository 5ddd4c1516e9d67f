"""Calls of torch's own functions, in the forms that models use."""

import torch
from torch.nn import functional

FAMILIES = {"Torch": torch, "Tensor": torch.Tensor, "Functional": functional}


def run(name, args, kwargs):
    family, function = name.split(".")
    copies = [x.clone() if torch.is_tensor(x) else x for x in args]
    return getattr(FAMILIES[family], function)(*copies, **kwargs)


def calls(dtype, rows=6, seed=0):
    """Each call's name, arguments and keywords."""
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(shape, generator=generator).to(dtype)

    def call(names, *args, **kwargs):
        return [(name, args, kwargs) for name in names.split()]

    def functions(names, *args, **kwargs):
        return call(" ".join(f"Torch.{name}" for name in names.split()), *args, **kwargs)

    def methods(names, *args, **kwargs):
        return call(" ".join(f"Tensor.{name}" for name in names.split()), *args, **kwargs)

    x, y, gain, bias = normal(2, rows, 48), normal(2, rows, 48), normal(48), normal(40)
    weight, positive, flat = normal(40, 48), x.abs() + 0.1, x[0]
    ids = torch.randint(40, (2, rows), generator=generator)
    q, k, v = normal(2, 4, rows, 16), normal(2, 2, rows + 3, 16), normal(2, 2, rows + 3, 16)
    seen = torch.ones(rows, rows + 3, dtype=torch.bool).tril(2)
    added = torch.zeros(seen.shape, dtype=dtype).masked_fill(~seen, torch.finfo(dtype).min)
    attention = "Functional.scaled_dot_product_attention"
    groups = [
        call("Functional.linear", x, weight, bias),
        call("Functional.linear", x.transpose(0, 1), weight, bias=bias),
        call("Torch.matmul Torch.bmm Tensor.__matmul__", x, y.mT),
        functions("matmul mv", flat, gain),
        functions("mm", flat, weight.T),
        functions("dot", gain, gain),
        functions("addmm", bias, flat, weight.T),
        functions("addmm", normal(rows, 40), flat, weight.T, beta=0.3, alpha=1.7),
        functions(
            "baddbmm",
            torch.full((2, rows, rows), torch.nan).to(dtype),
            x,
            y.mT,
            beta=0,
            alpha=48**-0.5,
        ),
        functions("einsum", "bik,bjk->bij", x, y),
        call(attention, q, k, v, is_causal=True, enable_gqa=True),
        call(attention, q, k, v, attn_mask=added, scale=0.2, enable_gqa=True),
        call(attention, q[0, :2], k[0], v[0], seen),
        call("Functional.layer_norm", x, [48], gain, gain, 1e-5),
        call("Functional.layer_norm", x, [rows, 48]),
        call("Functional.rms_norm", x, [48], gain, 1e-6),
        call("Functional.rms_norm", x, [48]),
        call("Functional.softmax Functional.log_softmax", 3 * x, dim=-1, dtype=torch.float32),
        functions("softmax log_softmax", 3 * x, 1),
        call("Functional.cross_entropy", flat, ids[0]),
        methods("sum mean var std norm amax max min argmax cumsum", x, dim=-1),
        methods("sum mean", positive, [0, 2], keepdim=True),
        methods("sum mean max argmin", positive),
        methods("topk", x, 5, dim=-1, sorted=False),
        methods("sort argsort", x, dim=1, descending=True),
        methods("sum cumsum", ids, -1),
        methods("any all", x > 2, dim=-1),
        methods("__add__ __sub__ __mul__ __truediv__ __iadd__ mul_ maximum max __lt__", x, y),
        methods("__add__ __rsub__ __mul__ __truediv__ __rdiv__ __ge__ __eq__", x, 0.1),
        methods("__add__ __mul__", x, torch.tensor(0.7)),
        methods("__mul__ __truediv__", ids, 0.3),
        methods("__add__ __floordiv__ __mod__ __and__ __lshift__ __pow__ __ne__", ids, 3),
        functions("add sub", x, y, alpha=0.3),
        functions("div", ids - 20, 3, rounding_mode="trunc"),
        functions("addcmul addcdiv", x, y, positive, value=0.1),
        functions("exp tanh sin cos erf sigmoid neg abs square relu floor round sign expm1", 3 * x),
        functions("log log1p sqrt rsqrt reciprocal", positive),
        functions("pow", x, 3.0),
        functions("pow", positive, y),
        functions("pow", 100.0, x / 2),
        functions("clamp", x, min=-0.3, max=0.7),
        functions("clamp", x, max=0.7),
        functions("outer", gain, bias),
        call("Functional.silu Functional.gelu Functional.softplus Functional.leaky_relu", 4 * x),
        call("Functional.gelu", 4 * x, approximate="tanh"),
        call("Functional.dropout", x, 0.1, False),
        call("Functional.embedding", ids, weight),
        call("Functional.one_hot", ids, 40),
        call("Functional.pad", x, (2, -1, 0, 1), value=0.1),
        methods("float half bfloat16 long bool flatten", 3 * x),
        methods("transpose", x, 0, 2),
        methods("permute", x, 2, 0, 1),
        methods("reshape", x, -1, 24),
        methods("expand", gain, 3, 48),
        methods("repeat", x, 1, 2, 1),
        methods("repeat_interleave chunk split", x, 2, dim=1),
        methods("unbind tril triu flip", x, 1),
        methods("roll", x, 2, 1),
        methods("narrow", x, 2, -8, 5),
        methods("index_select", x, 2, ids[0]),
        methods("gather", x, 2, ids[..., None]),
        methods("scatter", x, 2, ids[..., None], y),
        methods("index_add_", weight, 0, torch.arange(0, 12, 2), normal(6, 48)),
        methods("masked_fill", x, y > 0, -1e4),
        functions("where", y > 0, x, 0.1),
        functions("where nonzero", y > 1),
        functions("cat", [torch.empty(0, dtype=dtype), x, y], dim=-2),
        functions("stack", [x, y], -1),
        functions("arange", 3, 40, 2),
        functions("arange", 0, 4, 0.1, dtype=dtype),
        functions("full", (3, 4), 0.1, dtype=dtype),
        functions("isin", ids, ids[0]),
    ]
    return [each for group in groups for each in group]
