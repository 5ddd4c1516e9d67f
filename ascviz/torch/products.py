"""PyTorch's many matmuls as two: a layer's product with its weight, and any other.

Each method has the arguments of the operator of its name, and gives None for a call that it
leaves to PyTorch.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from .modules import Modules

FLOATS = frozenset({torch.float32, torch.float16, torch.bfloat16})
PRODUCTS = (
    "linear",
    "matmul",
    "mm",
    "bmm",
    "mv",
    "dot",
    "addmm",
    "addmv",
    "baddbmm",
    "_grouped_mm",
)


class Products(ABC):
    modules: Modules

    @abstractmethod
    def layer(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """x @ weight.T + bias. The weight is [out, in], however it is stored."""

    @abstractmethod
    def other_product(self, a: Tensor, b: Tensor) -> Tensor | None:
        """a @ b, of which neither is a weight."""

    def linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
        if not _are_operands(input, weight):
            return None
        shape = weight.shape
        if len(shape) != 2 or input.shape[-1] != shape[1]:
            return None
        if bias is None or (bias.shape == shape[:1] and bias.dtype == weight.dtype):
            return self.layer(input, weight, bias)
        return self.layer(input, weight, None) + bias

    def matmul(self, input: Tensor, other: Tensor) -> Tensor | None:
        if not _are_operands(input, other):
            return None
        if self.modules.owners(other):
            if other.ndim == 2:
                return self.linear(input, other.T)
            if other.ndim == input.ndim == 3 and len(input) == len(other):
                return self._by_expert(input.unbind(), other, torch.stack)
        elif input.ndim == 2 and self.modules.owners(input):
            if other.ndim == 1:
                return self.linear(other, input)
            out = self.linear(other.mT, input)
            return None if out is None else out.mT.contiguous()
        return self.other_product(input, other)

    mm = bmm = mv = dot = matmul

    def addmm(
        self, input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1
    ) -> Tensor | None:
        """As in torch_npu, only a plain row is the Cube's bias. Any other is a separate add."""
        if (
            alpha == beta == 1
            and mat2.ndim == 2
            and input.shape in (mat2.shape[1:], (1, mat2.shape[1]))
        ):
            return self.linear(mat1, mat2.T, input.reshape(-1))
        if (out := self.matmul(mat1, mat2)) is None:
            return None
        return out * alpha + input * beta if beta else out * alpha

    addmv = baddbmm = addmm

    def _grouped_mm(
        self,
        input: Tensor,
        mat2: Tensor,
        offs: Tensor | None = None,
        bias: Tensor | None = None,
        out_dtype: torch.dtype | None = None,
    ) -> Tensor | None:
        is_plain = bias is None and out_dtype in (None, input.dtype) and _are_operands(input, mat2)
        if not is_plain or offs is None or (input.ndim, mat2.ndim) != (2, 3):
            return self.matmul(input, mat2) if is_plain and offs is None else None
        ends = offs.tolist()
        out = self._by_expert([input[a:b] for a, b in pairwise([0, *ends])], mat2, torch.cat)
        # Rows past the last group are not computed.
        return (
            None if out is None else torch.nn.functional.pad(out, (0, 0, 0, len(input) - ends[-1]))
        )

    def _by_expert(
        self, groups: Sequence[Tensor], weights: Tensor, join: Callable[[list[Tensor]], Tensor]
    ) -> Tensor | None:
        if groups[0].shape[-1] != weights.shape[1]:
            return None
        nothing = weights.new_empty(0, weights.shape[2])
        pairs = zip(groups, weights.mT, strict=True)
        return join([self.layer(x, weight, None) if len(x) else nothing for x, weight in pairs])


def _are_operands(a: Tensor, b: Tensor) -> bool:
    dtype = a.dtype
    return dtype in FLOATS and dtype is b.dtype and all((a.ndim, b.ndim, a.numel(), b.numel()))
