import copy
import subprocess
import sys
import threading
import warnings

import numpy as np
import pytest

import ascviz as av

torch = pytest.importorskip("torch")
nn, F, simulate = torch.nn, torch.nn.functional, av.torch.simulate

SPLIT = av.Kernel(split_k=4)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


class Function(nn.Module):
    def __init__(self, function, **weights):
        super().__init__()
        self.function = function
        for name, weight in weights.items():
            setattr(self, name, nn.Parameter(weight))

    def forward(self, *args):
        return self.function(*self.parameters(), *args)


def mlp(dtype=torch.bfloat16, bias=False):
    layers = nn.Linear(256, 96, bias), nn.GELU(), nn.Linear(96, 32, bias)
    return nn.Sequential(*layers).to(dtype)


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape).to(dtype)


def run(model, *inputs, **settings):
    with simulate(model, **settings) as report:
        return model(*inputs), report


def relative(actual, expected):
    return ((actual.double() - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_a_model_gives_the_bits_of_its_operators(dtype):
    model = nn.Sequential(nn.LayerNorm(64), nn.Linear(64, 48), nn.RMSNorm(48, 1e-6), nn.Softmax(-1))
    model, x = model.to(dtype), normal(2, 5, 64, dtype=dtype)
    for weight in model.parameters():
        nn.init.normal_(weight)
    y = av.ops.linear(av.ops.layer_norm(x, *model[0].parameters()), *model[1].parameters())
    out, report = run(model, x)
    assert torch.equal(out, av.ops.softmax(av.ops.rms_norm(y, model[2].weight)))
    assert report.simulated == {"layer_norm": 1, "linear": 1, "rms_norm": 1, "softmax": 1}
    assert report.calls["1", "linear"] == 1
    assert not report.notes


def _into(w, x):
    out = torch.empty(0)
    torch.mm(x, w.T, out=out)
    return out


def _scripted():
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.CompilationUnit("def f(w, x):\n    return x @ w.t()\n").f


@pytest.mark.parametrize(
    "product",
    [
        lambda w, x: F.linear(x, w),
        lambda w, x: F.linear(input=x, weight=w),
        lambda w, x: x @ w.T,
        lambda w, x: (w @ x.T).T,
        lambda w, x: x.mm(w.t().clone()),
        lambda w, x: torch.linalg.matmul(x, w.T),
        lambda w, x: torch.einsum("mk,nk->mn", x, w),
        lambda w, x: torch.tensordot(x, w, ([1], [1])),
        lambda w, x: torch.inner(x, w),
        lambda w, x: torch.bmm(x[None], w.T[None])[0],
        lambda w, x: torch.addmm(torch.zeros(8), x, w.T),
        lambda w, x: torch.zeros(4, 8).addmm_(x, w.T),
        lambda w, x: torch.baddbmm(torch.full((1, 4, 8), np.nan), x[None], w.T[None], beta=0)[0],
        lambda w, x: torch.stack([w.mv(row) for row in x]),
        lambda w, x: torch.stack([torch.stack([row.dot(col) for col in w]) for row in x]),
        lambda w, x: torch.ops.aten.mm.default(x, w.T),
        _into,
        _scripted(),
    ],
)
def test_every_spelling_of_a_product_is_simulated(product):
    w, x = torch.randn(8, 200), torch.randn(4, 200)
    expected = av.ops.linear(x, w, kernel=av.Kernel(hf32=True))
    assert not torch.allclose(expected, x @ w.T, rtol=1e-5)
    assert torch.equal(run(Function(product, w=w), x, kernel=av.Kernel(hf32=True))[0], expected)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sum(),
        lambda x: x.sum((0, -1), keepdim=True),
        lambda x: torch.sum(x, axis=1),
        lambda x: x.half().mean(1, dtype=torch.float32),
        lambda x: x.softmax(0),
        lambda x: F.softmax(x, dim=1, dtype=torch.float16),
        lambda x: F.layer_norm(x, (5, 8)),
        lambda x: F.rms_norm(x, (8,)),
        lambda x: x @ x.mT,
        lambda x: x @ x[0, 0],
        lambda x: torch.baddbmm(x[0, :, :5], x, x.mT, beta=2, alpha=0.5),
        lambda x: F.scaled_dot_product_attention(x[0], x[1], x[2]),
        lambda x: F.scaled_dot_product_attention(x[:, :2], x, x, is_causal=True),
        lambda x: F.scaled_dot_product_attention(x, x[:, :2], x[:, :2], is_causal=True),
        lambda x: F.scaled_dot_product_attention(x, x, x, x[..., :5], scale=0.1),
        lambda x: F.scaled_dot_product_attention(x[:, None, None], x, x, x[0, :, :5] < 1),
        lambda x: F.scaled_dot_product_attention(
            x[None], x[None, :1], x[None, :1], enable_gqa=True
        ),
    ],
)
def test_operators_keep_pytorchs_meaning(function):
    x = torch.randn(3, 5, 8)
    out, report = run(Function(function), x)
    torch.testing.assert_close(out, function(x))
    assert report.calls


def test_a_float16_mean_does_not_overflow():
    x = torch.full((2, 4096), 100, dtype=torch.float16)
    assert run(Function(lambda x: x.mean(-1)), x)[0].tolist() == [100, 100]


@pytest.mark.parametrize(
    ("build", "call", "operators"),
    [
        (
            lambda: nn.TransformerEncoder(
                nn.TransformerEncoderLayer(32, 4, 64, batch_first=True), 2
            ),
            lambda model, x: model(x, src_key_padding_mask=torch.zeros(2, 6, dtype=bool)),
            {"linear": 8, "attention": 2, "layer_norm": 4},
        ),
        (
            lambda: nn.MultiheadAttention(32, 4, batch_first=True),
            lambda model, x: model(x, x, x)[0],
            {"linear": 2, "batch_matmul": 2, "softmax": 1, "reduce_sum": 1},
        ),
        (lambda: nn.LSTM(32, 16, batch_first=True), lambda model, x: model(x)[0], {"linear": 7}),
    ],
)
def test_fused_modules_are_taken_apart(build, call, operators):
    model, x = build().eval(), torch.randn(2, 6, 32)
    with simulate(model) as report:
        out = call(model, x)
    assert report.simulated == operators
    torch.testing.assert_close(out, call(model, x))


def test_a_custom_operator_is_looked_into():
    @torch.library.custom_op("ascviz_tests::linear", mutates_args=())
    def opaque(w: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        return x @ w.T

    _, report = run(Function(opaque, w=normal(8, 32)), normal(4, 32))
    assert report.simulated == {"linear": 1}


def test_autocast_and_inference_mode_apply():
    model, x = mlp(torch.float32), torch.randn(4, 256)
    with torch.inference_mode(), simulate(model), torch.autocast("cpu", torch.bfloat16):
        out = model(x)
    assert torch.equal(out, run(copy.deepcopy(model).bfloat16(), x.bfloat16())[0])


def test_forward_called_directly_is_simulated_and_another_model_is_not():
    model, other, x = Function(F.linear, w=normal(256, 256)), mlp(), normal(4, 256)
    with simulate(model) as report:
        model.forward(x)
        out = other(x)
    assert report.calls == {("", "linear"): 1}
    assert torch.equal(out, other(x))


def test_everything_is_put_back_after_an_exception():
    model = nn.Sequential(
        nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout(), Function(lambda x: 1 / 0)
    )
    model[2].eval()
    before, threads = copy.deepcopy(model.state_dict()), torch.get_num_threads()
    torch.set_num_threads(2)
    with pytest.raises(ZeroDivisionError):
        run(model, torch.randn(4, 8), formats="int8")
    assert torch.get_num_threads() == 2
    torch.set_num_threads(threads)
    assert [module.training for module in model] == [True, True, False, True]
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    hooks = vars(nn.modules.module)
    assert not any(hooks[name] for name in hooks if name.startswith("_global_forward"))
    model[:2](torch.randn(4, 8)).sum().backward()
    assert model[0].weight.grad is not None


def test_asking_for_gradients_is_refused():
    model, x = mlp(), normal(4, 256)
    with pytest.raises(av.AscvizError, match="inference only"), simulate(model):
        model(x).sum().backward()
    with pytest.raises(av.AscvizError, match="inference only"):
        run(model, x.requires_grad_())


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (torch.jit.script, "TorchScript"),
        (lambda model: nn.Sequential(torch.jit.trace(model, normal(1, 256))), "0 uses TorchScript"),
        (lambda model: model.to("meta"), "is on meta"),
        (lambda model: model.double(), "float64"),
        (lambda model: model.forward, "must be a torch.nn.Module"),
    ],
)
def test_a_model_that_cannot_be_simulated_is_refused(spoil, message):
    with pytest.raises(av.AscvizError, match=message):
        run(spoil(mlp()), normal(1, 256))


@pytest.mark.slow
def test_compiled_models_are_refused_and_compiled_helpers_run_plainly():
    in_place, by_forward = mlp(), mlp()
    in_place.compile()
    by_forward.forward = torch.compile(by_forward.forward)
    for model in (torch.compile(mlp()), in_place, by_forward):
        with pytest.raises(av.AscvizError, match=r"torch\.compile"):
            run(model, normal(1, 256))
    helped = Function(torch.compile(lambda w, x: x @ w.T), w=normal(8, 32))
    assert run(helped, normal(4, 32))[1].simulated == {"linear": 1}


def test_no_run_is_silently_unsimulated():
    model, errors = mlp(), []

    def call():
        with pytest.raises(av.AscvizError, match="another thread") as caught:
            model(normal(1, 256))
        errors.append(caught)

    with simulate(model):
        model(normal(1, 256))
        thread = threading.Thread(target=call)
        thread.start()
        thread.join()
        with pytest.raises(av.AscvizError, match="already inside"):
            run(model, normal(1, 256))
    assert errors
    with pytest.warns(av.AscvizWarning, match="Nothing was simulated"):
        run(Function(lambda x: torch.from_numpy(x.numpy() @ x.numpy())), torch.eye(3))


def test_each_call_draws_its_own_order_and_a_seed_repeats_them():
    model, x = nn.Linear(256, 64, bias=False).half(), normal(16, 256, dtype=torch.float16)

    def twice(**settings):
        with simulate(model, kernel=SPLIT, **settings) as report:
            return torch.stack([model(x), model(x)]), report

    outputs, report = twice()
    assert not torch.equal(*outputs)
    assert not torch.equal(outputs, twice()[0])
    assert torch.equal(outputs, twice(seed=report.seed)[0])
    assert torch.equal(*twice(determinism=1)[0])
    assert "What-if" in report.summary


def test_a_setting_that_does_not_suit_a_layer_takes_the_nearest_form():
    model = nn.Sequential(nn.Linear(256, 32), nn.Linear(32, 8, bias=False)).half()
    _, report = run(model, normal(4, 256, dtype=torch.float16), kernel=SPLIT)
    assert "In 0: Split-K with atomic adds takes no bias, so K is not split." in report.notes
    assert "In 1: K is too short for 4 slices, so it has 2." in report.notes


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_kirin_takes_a_model_of_another_type_in_float16(dtype):
    model, x = nn.Linear(256, 32).to(dtype), normal(4, 256, dtype=dtype)
    out, report = run(model, x, chip="Kirin9030")
    halves = (each.half() for each in (x, *model.parameters()))
    assert torch.equal(out, av.ops.linear(*halves, kernel=av.Kernel("Kirin9030")).to(dtype))
    assert "cast to float16" in report.summary
    assert torch.equal(out, run(model, x, formats="kirin")[0])


def test_w8a8_is_per_token_and_per_channel():
    model, x = nn.Linear(256, 32), torch.randn(4, 256) * torch.tensor([[1], [100], [0.01], [0]])

    def quantized(matrix):
        scale = (matrix.double().abs().amax(1, keepdim=True) / 127).clamp(min=1e-30)
        return (matrix.double() / scale).round() * scale

    expected = quantized(x) @ quantized(model.weight).T + model.bias
    torch.testing.assert_close(run(model, x, formats="W8A8")[0], expected.float())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize(
    ("format", "least", "most"),
    [
        ("W8A8", 0.005, 0.02),
        ("w8a16", 0.003, 0.012),
        ("W4A16", 0.05, 0.15),
        ("int4", 0.1, 0.3),
        ("FP8", 0.03, 0.08),
        ("hif8", 0.03, 0.09),
        ("MXFP8", 0.03, 0.1),
        ("mxfp4", 0.1, 0.35),
        ("kirin", 0.0003, 0.005),
        ("hf32", 0, 0.005),
        (torch.float16, 0, 0.005),
    ],
)
def test_each_format_has_its_own_error(format, least, most, dtype):
    model, x = mlp(dtype, bias=True), normal(2, 40, 256, dtype=dtype)
    out, report = run(model, x, formats=format)
    assert out.dtype == dtype
    assert least <= relative(out, copy.deepcopy(model).double()(x.double())) < most
    assert ("What-if" in report.summary) == (format in ("FP8", "hif8", "MXFP8", "mxfp4", "kirin"))


def test_the_most_exact_pattern_decides():
    model = nn.Sequential(mlp(), nn.Linear(32, 256), mlp()).bfloat16()
    formats = {"*.2": "fp8", "2.2": None, "*": "W8A8", "2": "W4A16"}
    _, report = run(model, normal(1, 256), formats=formats)
    expected = {"0.0": "int8", "0.2": "float8_e4m3fn", "1": "int8", "2.0": "W4A16", "2.2": None}
    assert report.formats == expected
    with pytest.warns(av.AscvizWarning, match=r"did nothing for 0\.1"):
        run(model, normal(1, 256), formats={"0.1": "int8"})


def test_a_weight_that_changes_in_the_block_is_quantised_again():
    model, x = nn.Linear(64, 8, bias=False), torch.randn(2, 64)
    with simulate(model, formats="int8"):
        first = model(x)
        model.weight.mul_(2)
        assert torch.equal(model(x), 2 * first)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"formats": "int7"}, "not a format for a layer"),
        ({"formats": ["int8"]}, "must be one format"),
        ({"formats": {"proj": "int8"}}, "matches none"),
        ({"ranks": 0}, "ranks"),
        ({"ranks": 2, "row_parallel": ["nope"]}, "matches none"),
        ({"chip": "950", "kernel": av.Kernel("910B")}, "only one"),
        ({"kernel": av.Kernel(fixpipe=av.Fixpipe(relu=True))}, "Fixpipe"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(av.AscvizError, match=message):
        run(mlp(), normal(1, 256), **settings)


def test_ranks_share_the_layers_that_a_deployment_would():
    model = nn.Sequential()
    model.up_proj, model.down_proj = nn.Linear(64, 128), nn.Linear(128, 64)
    model, x = model.bfloat16(), normal(8, 64)
    out, report = run(model, x, ranks=4)
    up = av.ops.linear(x, *model.up_proj.parameters())
    assert torch.equal(out, av.ops.linear(up, *model.down_proj.parameters(), ranks=4))
    assert report.sharded == ["down_proj"]
    assert run(mlp(), normal(1, 256), ranks=2, formats="mxfp8")[1].sharded == ["0", "2"]


HOST_FUNCTIONS = [
    *(F.silu, F.gelu, F.mish, F.softplus, F.elu, F.selu, F.hardswish, F.logsigmoid, F.softsign),
    *(torch.tanh, torch.sigmoid, torch.exp, torch.erf, torch.cos, torch.sinh, torch.special.expit),
    lambda x: F.silu(x.clone(), inplace=True),
    lambda x: x.abs().rsqrt_(),
    lambda x: x.abs() ** 1.3,
    lambda x: 2**x,
    lambda x: torch.add(x, x * x, alpha=0.3),
    lambda x: (x + 0.3) * 0.7 / 1.1 - 0.3,
    lambda x: F.leaky_relu(x, 0.3),
    lambda x: F.normalize(x, dim=1),
    lambda x: x.var(1),
    lambda x: x.log_softmax(1),
    lambda x: F.group_norm(x, 1),
    lambda x: F.batch_norm(x, x[0, :, 0] * 0 + 0.3, x[0, :, 0] * 0 + 0.7),
    lambda x: F.conv1d(x, torch.linspace(-1, 1, 105).reshape(3, 7, 5).to(x.dtype)),
]


@pytest.mark.filterwarnings("ignore:Nothing was simulated")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("function", HOST_FUNCTIONS)
def test_the_hosts_share_does_not_follow_the_batch(function, dtype):
    model, x = Function(function), normal(40, 7, 9, dtype=dtype)
    with simulate(model) as report:
        together, alone = model(x), torch.cat([model(each) for each in x.split(1)])
    assert torch.equal(together, alone)
    assert report.host
    torch.testing.assert_close(together, function(x), rtol=0.02, atol=0.02)


@pytest.mark.filterwarnings("ignore:Nothing was simulated")
@pytest.mark.parametrize(
    "function",
    [
        F.gelu,
        F.softplus,
        lambda x: x.softmax(1),
        lambda x: x.cumsum(1),
        lambda x: F.conv2d(x, torch.ones(2, 8, 1, 1)),
        lambda x: F.layer_norm(x, (5,)),
    ],
)
def test_outputs_are_laid_out_as_pytorchs(function):
    x = torch.randn(2, 4, 5, 8).permute(0, 3, 1, 2)
    assert run(Function(function), x)[0].stride() == function(x).stride()


def test_layers_can_be_replaced_with_gradients_on():
    from ascviz.torch.interception import layers_replaced

    model, names = nn.TransformerEncoderLayer(16, 2, 32), []

    def doubled(name, x, weight, bias):
        names.append(name)
        return F.linear(x, weight, bias)

    with layers_replaced(model, doubled):
        model(torch.randn(3, 1, 16)).square().sum().backward()
    assert names == ["self_attn", "self_attn.out_proj", "linear1", "linear2"]
    assert model.linear1.weight.grad.any()


@pytest.mark.slow
def test_torch_loads_only_when_it_is_needed():
    script = """
import sys
from ascviz import *
assert "torch" not in sys.modules and "torch" not in globals()
sys.modules["torch"] = None
import ascviz.plots
ascviz.plots.has_picture(None)
try:
    ascviz.torch.simulate
except AscvizError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install torch" in done.stdout, done.stderr
