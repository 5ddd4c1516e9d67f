"""Every mutant of the kernel: a variable swapped, a number moved by one, a statement dropped."""

import ast
import copy
import inspect
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from . import kernel

_NOT_NUMBERS = {"npu", "a", "b", "bias", "c", "a_local", "b_local", "sums", "left", "right", "keep"}
_NOT_NUMBERS |= {"min", "range"}


@dataclass(frozen=True)
class Mutant:
    """The kernel with the node at `place`, in the order of `ast.walk`, replaced."""

    kind: str
    label: str
    place: int
    replacement: ast.AST

    @property
    def is_fresh(self) -> bool:
        """Half of the mutants are kept for reporting. Nothing is developed on them."""
        return zlib.crc32(self.label.encode()) % 2 == 1

    def compile(self) -> Callable[..., None]:
        tree = _tree()
        target = list(ast.walk(tree))[self.place]
        replacement = copy.deepcopy(self.replacement)

        class Replace(ast.NodeTransformer):
            def visit(self, node: ast.AST) -> ast.AST:
                return replacement if node is target else self.generic_visit(node)

        names: dict[str, Callable[..., None]] = {}
        exec(compile(ast.fix_missing_locations(Replace().visit(tree)), self.label, "exec"), names)
        return names["matmul"]


def mutants() -> Iterator[Mutant]:
    tree = _tree()
    nodes = list(ast.walk(tree))
    known_from = {x.arg: 0 for x in nodes if isinstance(x, ast.arg)}
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            known_from.setdefault(node.id, node.lineno)
    for place, node in enumerate(nodes):
        for kind, replacement in _changes(node, known_from):
            before, after = (ast.unparse(x).splitlines()[0] for x in (node, replacement))
            label = f"{node.lineno}:{node.col_offset} {before} -> {after}"
            yield Mutant(kind, label, place, replacement)


def _changes(node: ast.AST, known_from: dict[str, int]) -> Iterator[tuple[str, ast.AST]]:
    if isinstance(node, ast.Assign | ast.AugAssign | ast.Expr | ast.If):
        yield "drop", ast.Pass()
    is_variable = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    is_variable = is_variable and node.id not in _NOT_NUMBERS
    if is_variable:
        for name, line in known_from.items():
            if line < node.lineno and name != node.id and name not in _NOT_NUMBERS:
                yield "swap", ast.Name(name, ast.Load())
    if is_variable or (isinstance(node, ast.Constant) and isinstance(node.value, int)):
        for sign in (ast.Add(), ast.Sub()):
            yield "off by one", ast.BinOp(node, sign, ast.Constant(1))
    if isinstance(node, ast.BinOp):
        yield "drop", node.left
        yield "drop", node.right


def _tree() -> ast.Module:
    return ast.parse(inspect.getsource(kernel.matmul))
