"""Translate the expressions of one function.

What is constant is computed now, by Python. All else emits instructions and gives a `Typed` value:

    x[i] * (2 * SCALE)     ->    v1: float32 = p0[i]
                                 v2: float32 = v1 * 6.0

`and`, `or` and `a if c else b` become branches, since the operand that is skipped may be an access
out of bounds.
"""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._codegen.maths.conversion import stored_dtype
from .._graph.layout import dense_strides
from .._graph.ops import OPERATORS
from .assumptions import is_immutable
from .context import Context, Span
from .function_calls import Calls
from .memory import ArrayTuple, Memory, Private, is_constant
from .values import MutableLocal, Typed, describe

_SYMBOLS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow,
    ast.LShift: operator.lshift, ast.RShift: operator.rshift, ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_, ast.BitXor: operator.xor, ast.USub: operator.neg,
    ast.UAdd: operator.pos, ast.Invert: operator.invert, ast.Not: operator.not_,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Is: operator.is_, ast.IsNot: operator.is_not,
    ast.In: lambda a, b: a in b, ast.NotIn: lambda a, b: a not in b,
}  # fmt: skip
_ATTRIBUTES = {
    Typed: ("dtype", "real", "imag"),
    Memory: ("dtype", "shape", "ndim", "size"),
    Private: ("dtype",),
    ArrayTuple: ("dtype", "shape"),
    Span: ("start", "stop", "index", "batch"),
}
_LARGEST_TABLE = 32 << 10


def unsupported(node: ast.AST) -> SyntaxError:
    return SyntaxError(f"a kernel cannot use this syntax ({type(node).__name__})")


def _contents(table: Any) -> tuple[Any, ...]:
    values = np.asarray(table)
    return values.dtype, values.shape, values.tobytes()


def _check_not_counting(node: ast.BinOp, operands: tuple[Any, Any]) -> None:
    if (
        isinstance(node.op, ast.Add)
        and any(isinstance(each, ast.Compare | ast.BoolOp) for each in (node.left, node.right))
        and all(isinstance(each, Typed) and each.dtype.kind == "b" for each in operands)
    ):
        raise TypeError(
            "+ on two conditions counts in Python, but is `or` in NumPy; write int(a) + b, or a | b"
        )


class Expressions:
    def __init__(
        self, context: Context, look_up: Callable[[str], Any], inline: Callable[..., Any]
    ) -> None:
        self.context, self.numbers, self.builder = context, context.numbers, context.builder
        self.look_up, self.calls = look_up, Calls(context, inline)
        self.read = context.assumptions.read

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self.look_up(node.id)
            case ast.Tuple():
                return tuple(map(self.value, node.elts))
            case ast.BinOp():
                operands = self.value(node.left), self.value(node.right)
                _check_not_counting(node, operands)
                return self.operate(node.op, *operands)
            case ast.UnaryOp():
                return self.operate(node.op, self.value(node.operand))
            case ast.BoolOp():
                return self.either(
                    isinstance(node.op, ast.Or), [self.later(each) for each in node.values]
                )
            case ast.Compare():
                return self.compare(self.value(node.left), node.ops, node.comparators)
            case ast.IfExp():
                return self.choose(
                    self.value(node.test), self.later(node.body), self.later(node.orelse)
                )
            case ast.Attribute():
                return self.attribute(self.value(node.value), node.attr)
            case ast.Subscript():
                return self.element(self.value(node.value), self.value(node.slice))
            case ast.Call() if all(each.arg for each in node.keywords):
                function, args = self.value(node.func), [self.value(each) for each in node.args]
                options = {str(each.arg): self.value(each.value) for each in node.keywords}
                return self.calls.call(function, args, options)
        raise unsupported(node)

    def is_true(self, constant: Any) -> bool:
        return bool(self.read(bool, constant))

    def later(self, node: ast.expr) -> Callable[[], Any]:
        return lambda: self.value(node)

    def operate(self, symbol: ast.AST, *operands: Any) -> Any:
        function = _SYMBOLS.get(type(symbol))
        if function and is_constant(operands):
            return self.read(function, *operands)
        if function and isinstance(symbol, ast.Is | ast.IsNot):
            return function(*operands)
        if function not in OPERATORS:
            raise unsupported(symbol)
        return self.numbers.apply(OPERATORS[function], *operands)

    def compare(self, left: Any, symbols: list[ast.cmpop], rest: list[ast.expr]) -> Any:
        right = self.value(rest[0])
        holds = self.operate(symbols[0], left, right)
        if len(rest) == 1:
            return holds
        return self.either(
            False, [lambda: holds, lambda: self.compare(right, symbols[1:], rest[1:])]
        )

    def either(self, is_or: bool, operands: list[Callable[[], Any]]) -> Any:
        """Translate `and` or `or`, which give one of their operands and skip the rest."""
        first = operands[0]()
        if len(operands) == 1:
            return first
        if is_constant(first):
            return first if self.is_true(first) == is_or else self.either(is_or, operands[1:])
        holds = self.numbers.condition(first)
        self.context.finish_reads()
        with self.builder.when(~holds if is_or else holds):
            rest = self.either(is_or, operands[1:])
            result = MutableLocal(self.numbers, self.numbers.common([first, rest]), "the result")
            result.set(rest)
            self.context.finish_reads()
        with self.builder.otherwise():
            result.set(first)
        return result.get()

    def choose(self, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        if is_constant(test):
            return then() if self.is_true(test) else otherwise()
        self.context.finish_reads()
        with self.context.dry_run():
            result_type = self.numbers.common([then(), otherwise()])
        result = MutableLocal(self.numbers, result_type, "the result")
        with self.builder.when(self.numbers.condition(test)):
            result.set(then())
            self.context.finish_reads()
        with self.builder.otherwise():
            result.set(otherwise())
            self.context.finish_reads()
        return result.get()

    def attribute(self, owner: Any, name: str) -> Any:
        if name not in _ATTRIBUTES.get(type(owner), (name,)):
            raise AttributeError(f"{describe(owner)} has no attribute {name!r} in a kernel")
        if isinstance(owner, Memory) and name == "size":
            return functools.reduce(functools.partial(self.operate, ast.Mult()), owner.shape, 1)
        return self.read(getattr, owner, name) if is_constant(owner) else getattr(owner, name)

    def element(self, owner: Any, key: Any) -> Any:
        if isinstance(owner, Memory | Private | ArrayTuple):
            return owner.get(self.context, key)
        if hasattr(owner, "to_device") and not isinstance(owner, np.ndarray | np.generic):
            raise TypeError("a kernel can only index a fuseray array that is passed as an argument")
        if not isinstance(owner, tuple | list | dict | np.ndarray) or not (
            is_constant(key) or is_constant(owner)
        ):
            raise TypeError(f"{describe(owner)} cannot be indexed like this in a kernel")
        if not is_constant(key):
            return self.table(owner).get(self.context, key)
        return owner[key] if isinstance(owner, tuple) else self.read(operator.getitem, owner, key)

    def table(self, elements: Any) -> Memory:
        values = np.asarray(elements)
        dtype = self.numbers.usable(values.dtype)
        if not 0 < values.nbytes <= _LARGEST_TABLE:
            raise ValueError(
                f"a constant table holds 1 to {_LARGEST_TABLE} bytes; pass this one as an argument"
            )
        if not is_immutable(elements):
            self.read(_contents, elements)
        pointer = self.builder.table(values.astype(dtype).tobytes(), stored_dtype(dtype))
        return Memory(
            "a constant table",
            pointer,
            dtype,
            values.shape,
            dense_strides(values.shape),
            writable=False,
        )
