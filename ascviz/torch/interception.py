"""Catching the operators that a model calls.

Every operator, however it is called, reaches `_Dispatcher`. That is slow, so `_Shortcuts` catches
the commonest of Python's calls first, and hands them to the same functions.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from inspect import signature
from types import FunctionType
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from ..errors import AscvizError
from .host import EXACT, MOVES, STEADY
from .modules import Modules, Observer
from .products import PRODUCTS, Products
from .simulator import SIMULATED, Simulator

LayerFunction = Callable[[str, Tensor, Tensor, Tensor | None], Tensor]

_undispatched = torch._C._DisableTorchDispatch
_CPU_KERNELS = torch.DispatchKey.CPU, torch.DispatchKey.CompositeExplicitAutograd
_INDICES = torch.bool, torch.int32, torch.int64
_GRADIENTS = (Tensor.backward, torch.autograd.backward, torch.autograd.grad)
# Host functions that are common, and take the same arguments from Python as from the dispatcher.
_COMMON = ("pow", "rsqrt", "silu", "gelu", "tanh", "sigmoid", "exp", "sin", "cos")


@contextmanager
def intercepted(simulator: Simulator, on_output: Observer | None = None) -> Iterator[None]:
    """Simulate this thread's operators. `on_output` gets each module's name and output."""

    def unsimulated(name: str, output: Any) -> None:
        with torch._C.DisableTorchFunction(), _undispatched():
            on_output(name, output)  # type: ignore[misc]

    with ExitStack() as undo:
        on_input = _check_inputs if torch.is_grad_enabled() else None
        undo.enter_context(simulator.modules.followed(on_input, unsimulated if on_output else None))
        # The host's share then has no threads to vary with, and none that spin beside ours.
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        if "torch._dynamo" in sys.modules:
            undo.enter_context(torch.compiler.set_stance("force_eager"))
        undo.enter_context(torch.no_grad())
        # Autograd would take operators such as linear and layer_norm apart before we saw them.
        undo.enter_context(torch._C._AutoDispatchBelowAutograd())
        undo.enter_context(_Dispatcher(simulator))
        undo.enter_context(_Shortcuts(simulator))
        yield


class _Dispatcher(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, simulator: Simulator) -> None:
        super().__init__()
        self._simulator = simulator

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Saves importing the compiler, which takes seconds."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._simulator.modules.is_elsewhere or func.is_view:
            return func(*args, **kwargs)
        name, host = func.overloadpacket.__name__, self._simulator.report.host
        if func.namespace != "aten":
            name = f"{func.namespace}::{name}"
        elif name in MOVES:
            return func(*args, **kwargs)
        plain = name.removesuffix("_")
        given = {key: value for key, value in kwargs.items() if key != "out"}
        result = None
        if plain in SIMULATED:
            result = getattr(self._simulator, plain)(*args, **given)
        elif plain in STEADY and (result := STEADY[plain](*args, **given)) is not None:
            host[plain] += 1
        if result is not None:
            if "out" in kwargs:
                return kwargs["out"].resize_(result.shape).copy_(result)
            return result if name == plain else args[0].copy_(result)
        if (result := self._in_parts(func, args, kwargs)) is not NotImplemented:
            return result
        if any(isinstance(x, Tensor) and x.dtype not in _INDICES for x in args):
            host[plain] += 1
        if func.namespace != "aten" and any(map(func.has_kernel_for_dispatch_key, _CPU_KERNELS)):
            # A library's own operator may well call PyTorch's matmuls.
            with self:
                return func.redispatch(torch.DispatchKeySet(_CPU_KERNELS[0]), *args, **kwargs)
        return func(*args, **kwargs)

    def _in_parts(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Run an operator that is written with others, such as einsum or lstm, and catch those."""
        with ExitStack() as undo:
            if func.overloadpacket is torch.ops.aten.lstm:
                # oneDNN would take the whole layer.
                undo.callback(torch._C._set_mkldnn_enabled, torch._C._get_mkldnn_enabled())
                torch._C._set_mkldnn_enabled(False)
            undo.enter_context(self)
            return func.decompose(*args, **kwargs)


class _Shortcuts(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, simulator: Simulator) -> None:
        self._modules, self._host = simulator.modules, simulator.report.host
        self._routes: dict[Any, tuple[str | None, Any, frozenset[str] | None]] = {}
        for name in MOVES:
            self._route(name, None, None, None)
        for name in EXACT:
            self._route(name, name, None, frozenset())
        for name in _COMMON:
            self._route(name, name, STEADY[name], _keywords(STEADY[name]))
        for name in SIMULATED:
            self._route(name, None, getattr(simulator, name), _keywords(getattr(Simulator, name)))
        self._routes |= dict.fromkeys(_GRADIENTS, (None, _refuse_gradients, None))

    def _route(
        self, name: str, counted: str | None, run: Any, takes: frozenset[str] | None
    ) -> None:
        self._routes |= dict.fromkeys(_spellings(name), (counted, run, takes))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if (route := self._routes.get(func)) is None or self._modules.is_elsewhere:
            return func(*args, **kwargs)
        counted, run, takes = route
        if kwargs and takes is not None and not takes.issuperset(kwargs):
            return func(*args, **kwargs)
        if run is None:
            with _undispatched():
                result = func(*args, **kwargs)
        else:
            # Autocast converts the arguments on their way to the dispatcher.
            if takes is not None and torch.is_autocast_enabled("cpu"):
                return func(*args, **kwargs)
            with _undispatched():
                result = run(*args, **kwargs)
            if result is None:
                return func(*args, **kwargs)
        if counted:
            self._host[counted] += 1
        return result


def _check_inputs(name: str, args: tuple[Any, ...]) -> None:
    if any(type(x) is Tensor and x.requires_grad and x.is_leaf and x._base is None for x in args):
        _refuse_gradients()


def _refuse_gradients(*args: Any, **kwargs: Any) -> NoReturn:
    raise AscvizError(
        "av.torch.simulate is for inference only, and has no gradients. Take them from a plain run."
    )


@cache
def _spellings(name: str) -> list[Any]:
    """The Python functions that call an operator."""
    return [getattr(home, name) for home in (torch, Tensor, functional) if hasattr(home, name)]


@cache
def _keywords(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(signature(function).parameters) - {"self", "args", "kwargs"}


@contextmanager
def layers_replaced(model: torch.nn.Module, run: LayerFunction) -> Iterator[None]:
    """Hand each product with a weight to `run(layer's name, x, weight, bias)`, and use its result.

    The weight is [out, in]. Nothing is simulated, and autograd works. The model is in eval mode.
    """
    mode = _Layers(Modules(model), run)
    with mode.modules.followed(), mode:
        yield


def _unguarded(function: Any) -> Any:
    """A function of torch.nn.functional, minus the check that hands it to a mode in one piece."""
    names = function.__globals__ | {"has_torch_function": lambda tensors: False}
    return FunctionType(function.__code__, names, argdefs=function.__defaults__)


class _Layers(TorchFunctionMode, Products):  # type: ignore[misc]
    def __init__(self, modules: Modules, run: LayerFunction) -> None:
        self.modules, self._run = modules, run
        self._names = {func: name for name in PRODUCTS for func in _spellings(name)}

    def layer(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return self._run(self.modules.layer_of(weight), x, weight, bias)

    def other_product(self, a: Tensor, b: Tensor) -> None:
        return None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, self._names.get(func)
        if name and _keywords(getattr(Products, name)).issuperset(kwargs):
            if (result := getattr(self, name)(*args, **kwargs)) is not None:
                return result
        elif func is functional.multi_head_attention_forward:
            with self:
                return _unguarded(func)(*args, **kwargs)
        return func(*args, **kwargs)
