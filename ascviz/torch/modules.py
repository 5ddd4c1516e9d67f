"""Knowing which of a model's modules is running, without touching the model."""

import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import (
    register_module_forward_hook,
    register_module_forward_pre_hook,
)

from ..errors import AscvizError

# Takes a module's name and a value.
Observer = Callable[[str, Any], None]

_this_thread = threading.local()


class Modules:
    """A checked model's modules, by name. The model itself is "".

    Attributes:
        containers: The names of those that have no weight of their own.
        is_elsewhere: Whether some other model is running, and not as a part of this one.
        first_arguments: Those of the model's first call, if they can serve again.
    """

    def __init__(self, model: nn.Module) -> None:
        check_model(model)
        self.model, self.by_name = model, dict(model.named_modules())
        self._names = {id(module): name for name, module in self.by_name.items()}
        self.containers = set(self.by_name)
        self._owners: dict[tuple[int, int], list[str]] = {}
        for name, module in self.by_name.items():
            for weight in module.parameters(recurse=False):
                if not nn.parameter.is_lazy(weight) and weight.ndim > 1 and not weight.is_sparse:
                    start = weight.data_ptr()
                    self._owners.setdefault((start, start + weight.nbytes), []).append(name)
                    self.containers.discard(name)
        self._extents = sorted(self._owners)
        self._stack: list[str | None] = []
        self.is_elsewhere, self._was_called = False, False
        self.first_arguments: tuple[tuple[Any, ...], dict[str, Any]] | None = None

    @property
    def current(self) -> str:
        return (self._stack[-1] or "") if self._stack else ""

    def owners(self, tensor: Tensor) -> list[str]:
        """The modules that have this tensor, or one that it is a view of, as a weight."""
        if tensor.layout != torch.strided:
            return []
        address = tensor.data_ptr()
        place = bisect_right(self._extents, address, key=lambda extent: extent[0]) - 1
        is_inside = place >= 0 and address < self._extents[place][1]
        return self._owners[self._extents[place]] if is_inside else []

    def layer_of(self, weight: Tensor) -> str:
        """The running module, or the one inside it whose weight it uses without calling it."""
        current, owners = self.current, self.owners(weight)
        if current in owners:
            return current
        return next((x for x in owners if not current or x.startswith(f"{current}.")), current)

    @contextmanager
    def followed(
        self, on_input: Observer | None = None, on_output: Observer | None = None
    ) -> Iterator[None]:
        """Follow this thread's calls, with the model in eval mode. All is put back afterwards.

        `on_input` gets the arguments of each outermost call, and `on_output` every module's output.
        """
        if getattr(_this_thread, "modules", None) is not None:
            raise AscvizError("This is already inside av.torch.simulate. End that block first.")
        stack, names = self._stack, self._names

        def enter(module: nn.Module, args: tuple[Any, ...]) -> None:
            name, followed = names.get(id(module)), getattr(_this_thread, "modules", None)
            if followed is not self:
                if name is not None and followed is None:
                    raise AscvizError(
                        "The model is called on another thread than the one that simulates it, so "
                        "it would run unsimulated. Enter av.torch.simulate on that thread."
                    )
                return
            if name is None and stack:
                name = stack[-1]
            elif name is None and next(module.parameters(), None) is None:
                name = ""
            if on_input and name is not None and not stack:
                on_input(name, args)
            stack.append(name)
            self.is_elsewhere = name is None

        def leave(module: nn.Module, args: tuple[Any, ...], *rest: Any) -> None:
            # After an exception, PyTorch leaves the keywords out.
            output = rest[-1]
            if stack and getattr(_this_thread, "modules", None) is self:
                name = stack.pop()
                self.is_elsewhere = bool(stack) and stack[-1] is None
                if on_output and output is not None and name is not None and id(module) in names:
                    on_output(name, output)
                if module is self.model and not self._was_called and len(rest) == 2:
                    self._was_called, self.first_arguments = True, _without_cache(args, rest[0])

        with ExitStack() as undo:
            undo.callback(vars(_this_thread).clear)
            undo.callback(stack.clear)
            _this_thread.modules, self.is_elsewhere = self, False
            for module in self.by_name.values():
                if module.training:
                    undo.callback(setattr, module, "training", True)
                    module.training = False
            undo.enter_context(register_module_forward_pre_hook(enter))
            hook = register_module_forward_hook(leave, with_kwargs=True, always_call=True)
            undo.enter_context(hook)
            # PyTorch forgets to, and torch.compile would then warn of a hook.
            undo.callback(nn.modules.module._global_forward_hooks_with_kwargs.pop, hook.id, None)
            yield


def _without_cache(
    args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
    """A finished call's arguments. A KV cache has grown, and can go only if it began empty."""
    caches = {name: x for name, x in kwargs.items() if hasattr(x, "get_seq_length")}
    plain = {name: x for name, x in kwargs.items() if name not in caches}
    tensors = [x for x in (*args, *plain.values()) if isinstance(x, Tensor) and x.ndim > 1]
    # A cache that has no length must not stop the user's run.
    with suppress(Exception):
        if all(cache.get_seq_length() == x.shape[1] for cache in caches.values() for x in tensors):
            return args, plain
    return None


def check_model(model: object) -> None:
    if _is_compiled(model):
        raise _not_interceptable("The model", "torch.compile")
    if not isinstance(model, nn.Module):
        raise AscvizError(
            f"model must be a torch.nn.Module, not a {type(model).__name__}. "
            "For a pipeline, pass its .model."
        )
    for name, module in model.named_modules():
        subject = f"The model's {name}" if name else "The model"
        if isinstance(module, torch.jit.ScriptModule):
            raise _not_interceptable(subject, "TorchScript")
        if _is_compiled(module) or _is_compiled(module.forward):
            raise _not_interceptable(subject, "torch.compile")
        if hasattr(module, "_packed_params"):
            raise _not_interceptable(subject, "PyTorch's own quantisation")
        for tensor in chain(module._parameters.values(), module._buffers.values()):
            if tensor is not None:
                _check_tensor(subject, tensor)


def _check_tensor(subject: str, tensor: Tensor) -> None:
    if not tensor.is_cpu:
        raise AscvizError(
            f"{subject} is on {tensor.device}, but simulation runs on the CPU. Load it there, or "
            "call model.cpu()."
        )
    if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        raise _not_interceptable(subject, f"tensors of type {type(tensor).__name__}")
    if tensor.dtype == torch.float64 and isinstance(tensor, nn.Parameter) and tensor.ndim > 1:
        raise AscvizError(
            f"{subject} is float64, which no Cube takes. Convert it with model.float() or "
            "model.bfloat16()."
        )


def _is_compiled(thing: object) -> bool:
    own = getattr(thing, "__dict__", {})
    marks = "dynamo_ctx", "_compiled_call_impl", "_torchdynamo_orig_callable"
    # torch.compiler.disable leaves one of these marks too.
    return any(own.get(mark) is not None for mark in marks) and "_torchdynamo_disable" not in own


def _not_interceptable(subject: str, means: str) -> AscvizError:
    return AscvizError(
        f"{subject} uses {means}, which hides its operators, so it cannot be simulated. Pass the "
        "plain model that it was made from."
    )
