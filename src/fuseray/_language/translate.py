"""Turn a kernel function and the types of its arguments into a program."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from .._compiler.body import field_count, from_raw
from .._compiler.ir import I64, Builder, DType, Target, Value
from .._compiler.maths.conversion import stored_dtype
from .._compiler.render import Program, render
from .context import Context
from .memory import Memory, Zipped
from .signature import ArrayType, Constant, NumberType
from .statements import Function, source_of
from .values import Typed, whole


class Translation(NamedTuple):
    program: Program
    count_groups: Callable[[Sequence[Any]], int] | None
    """Gives the number of groups from the values of the slots, unless that depends on data."""
    checks: list[str]


def _leaves(types: Sequence[Any]) -> list[Any]:
    return [leaf for each in types for leaf in (each if type(each) is tuple else (each,))]


def translate(
    function: FunctionType, types: dict[str, Any], target: Target, checked: bool
) -> Translation:
    """The slots hold each array's pointer, one for a report, then the lengths, strides and numbers."""
    leaves = _leaves(list(types.values()))
    arrays = [each for each in leaves if isinstance(each, ArrayType)]
    numbers = sum(field_count(each.dtype) for each in leaves if isinstance(each, NumberType))
    pointers = len(arrays) + 1
    builder = Builder(target, pointers, pointers + sum(2 * each.ndim for each in arrays) + numbers)
    next_pointer, next_slot = iter(range(pointers)), iter(range(pointers, builder.fixed_slots))

    def slot(dtype: DType) -> Value:
        return builder.argument(next(next_slot), dtype)

    def argument(name: str, type_: Any) -> Any:
        if isinstance(type_, Constant):
            return type_.value
        if isinstance(type_, NumberType):
            parts = [slot(stored_dtype(type_.dtype)) for _ in range(field_count(type_.dtype))]
            return Typed(from_raw(parts, type_.dtype), type_.dtype, type_.weak)
        if not isinstance(type_, ArrayType):
            return Zipped(tuple(argument(name, each) for each in type_))
        shape, strides = (tuple(whole(slot(I64)) for _ in range(type_.ndim)) for _ in range(2))
        steps = (*strides[:-1], 1) if type_.dense_rows else strides
        pointer = builder.pointer(next(next_pointer))
        return Memory(
            name, pointer, type_.dtype, shape, steps, type_.role != "Out", type_.role != "In"
        )

    context = Context(builder, checked)
    Function(context, function, {name: argument(name, each) for name, each in types.items()}).run()
    if context.group_count is None:
        source = source_of(function)
        with source.locating(source.node.lineno):
            raise SyntaxError("a kernel needs a loop over groups(...) or parallel(...)")
    return Translation(render(builder), _on_host(context.group_count), list(context.checks))


_HOST_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "lt": operator.lt,
    "shr": operator.rshift, "div": operator.floordiv, "select": lambda c, a, b: a if c else b,
    "cast": int,
}  # fmt: skip


def _on_host(value: Value) -> Callable[[Sequence[Any]], Any] | None:
    """Return a function that estimates an integer from the slots after the pointers, if one can.

    It only sizes the launch. The kernel does the exact arithmetic, and runs any groups left over.
    """
    if value.op == "constant":
        return lambda slots: value.attr
    if value.op == "argument" and value.dtype.kind in "iu":
        return operator.itemgetter(value.attr - value.builder.pointers)
    operation, operands = _HOST_OPERATIONS.get(value.op), []
    for arg in value.args if operation and value.dtype.kind != "f" else ():
        if (operand := _on_host(arg)) is None:
            return None
        operands.append(operand)
    if not operation or not operands:
        return None
    return lambda slots: operation(*[operand(slots) for operand in operands])
