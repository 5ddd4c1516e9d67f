"""Each rule against torch itself: its output passes, and fails with one value changed."""

import pytest

import ascviz as av
from tests.torch.msprobe.dumping import Writer

torch = pytest.importorskip("torch")
torch_calls = pytest.importorskip("tests.torch.msprobe.torch_calls")


def spoilt(output):
    first, *rest = output if isinstance(output, tuple) else [output]
    values = first.contiguous().clone().view(-1)
    at = values.double().nan_to_num(0, 0, 0).abs().argmax()
    if first.is_floating_point():
        values[at] *= 1.25
    else:
        values[at] = ~values[at] if first.dtype == torch.bool else values[at] - 1
    return [values.view(first.shape), *rest]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_functions(tmp_path, dtype):
    with Writer(tmp_path, rank=0) as sound, Writer(tmp_path, rank=1) as faulty:
        for name, args, kwargs in torch_calls.calls(dtype):
            output = torch_calls.run(name, args, kwargs)
            sound.call(name, list(output) if isinstance(output, tuple) else output, *args, **kwargs)
            faulty.call(name, spoilt(output), *args, **kwargs)
    calls = av.torch.diagnose(tmp_path).calls
    assert len(calls) > 280
    assert [str(x) for x in calls if x.verdict != ("rounding", "fault")[x.rank]] == []


@pytest.mark.parametrize("autocast", [False, True])
def test_modules(tmp_path, autocast):
    torch.manual_seed(0)
    nn, x = torch.nn, torch.randn(2, 6, 48)
    modules = [nn.Linear(48, 40), nn.LayerNorm([6, 48]), nn.RMSNorm(48), nn.Softmax(1), nn.Tanh()]
    modules += [nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.ReLU(), nn.Sigmoid(), nn.Identity()]
    with Writer(tmp_path, rank=0) as sound, Writer(tmp_path, rank=1) as faulty:
        for number, module in enumerate(modules):
            with torch.no_grad(), torch.autocast("cpu", enabled=autocast):
                output = module(x)
            name, parameters = f"{number}.{type(module).__name__}", module.state_dict()
            sound.module(name, output, x, **parameters)
            faulty.module(name, spoilt(output), x, **parameters)
    calls = av.torch.diagnose(tmp_path).calls
    assert [str(x) for x in calls if x.verdict != ("rounding", "fault")[x.rank]] == []


def test_one_rounding_is_held_to_half_a_step(tmp_path):
    x = torch.randn(64, 64, generator=torch.Generator().manual_seed(0))
    truncated = (x.view(torch.int32) & -(2**16)).view(torch.float32).bfloat16()
    with Writer(tmp_path) as dump:
        dump.call("Tensor.bfloat16", truncated, x)
        dump.call("Tensor.__mul__", truncated, x, 1)
        dump.call("Torch.mean", x.sum(-1) / 128, x, -1)
        dump.call("Functional.gelu", torch.nn.functional.gelu(x, approximate="tanh"), x)
    calls = av.torch.diagnose(tmp_path).calls
    assert [call.verdict for call in calls] == ["fault", "fault", "fault", "inconclusive"]
    assert calls[2].cause == "padding"
    assert "approximate='tanh'" in calls[3].detail
