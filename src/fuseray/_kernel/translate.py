"""Turn a kernel function and the types of its arguments into a program.

Arguments travel in one block of 8-byte slots. For `def f(x: In, out: Out, k: float)` on vectors:

    x | out | fault report | len(x) | x's stride | len(out) | out's stride | k
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from .._codegen.body import field_count, from_raw
from .._codegen.ir import I64, Builder, Target
from .._codegen.maths.conversion import stored_dtype
from .._codegen.render.program import Program, render
from .assumptions import Assumptions
from .context import Context
from .launch_size import on_host
from .memory import ArrayTuple, Memory
from .signature import ArrayType, Constant, NumberType
from .source import source_of
from .statements import Function
from .values import Typed, python_int


class Translation(NamedTuple):
    program: Program
    count_groups: Callable[[tuple[Any, ...]], int] | None
    """Gives the number of groups from the values of the slots, unless that depends on data."""
    checks: list[tuple[type[Exception], str]]
    assumptions: Assumptions


def _leaves(types: Sequence[Any]) -> list[Any]:
    return [leaf for each in types for leaf in (each if type(each) is tuple else (each,))]


def translate(
    function: FunctionType, types: dict[str, Any], target: Target, checked: bool, depth: int = 0
) -> Translation:
    """The slots hold the arrays' pointers, a report's, their lengths and strides, then numbers.

    The first `depth` axes of every array are a batch, which the kernel's own code does not see.
    """
    leaves = _leaves(list(types.values()))
    arrays = [each for each in leaves if isinstance(each, ArrayType)]
    numbers = sum(field_count(each.dtype) for each in leaves if isinstance(each, NumberType))
    pointers = len(arrays) + 1
    first_number = pointers + sum(2 * each.ndim for each in arrays)
    builder = Builder(target, pointers, first_number + numbers)
    builder.read_only = {at for at, each in enumerate(arrays) if each.role == "In"}
    builder.resident_groups = getattr(function, "resident_groups", 0)
    next_pointer, next_length, next_number = map(itertools.count, (0, pointers, first_number))

    def argument(name: str, type_: Any) -> Any:
        if isinstance(type_, Constant):
            return type_.value
        if isinstance(type_, NumberType):
            raw, fields = stored_dtype(type_.dtype), field_count(type_.dtype)
            parts = [builder.argument(next(next_number), raw) for _ in range(fields)]
            return Typed(from_raw(parts, type_.dtype), type_.dtype, type_.weak)
        if not isinstance(type_, ArrayType):
            return ArrayTuple(tuple(argument(name, each) for each in type_))
        lengths = [
            python_int(builder.argument(next(next_length), I64)) for _ in range(2 * type_.ndim)
        ]
        shape, strides = tuple(lengths[: type_.ndim]), tuple(lengths[type_.ndim :])
        steps = (*strides[:-1], 1) if type_.dense_rows else strides
        pointer = builder.pointer(next(next_pointer))
        context.batch_shape = shape[:depth]
        readable, writable = type_.role != "Out", type_.role != "In"
        own = shape[depth:], steps[depth:]
        return Memory(name, pointer, type_.dtype, *own, readable, writable, steps[:depth])

    context = Context(builder, checked)
    Function(context, function, {name: argument(name, each) for name, each in types.items()}).run()
    if context.group_count is None:
        source = source_of(function)
        with source.locating(source.node.lineno):
            raise SyntaxError("a kernel needs a loop over groups(...) or parallel(...)")
    count = on_host(context.group_count)
    remembered = functools.lru_cache(64)(count) if count else None
    checks = list(context.faults.checks) if context.faults else []
    return Translation(render(builder), remembered, checks, context.assumptions)
