"""New arrays: filled, counted, and copied."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....._codegen.ir import BOOL, F64, I64, DType, Value, where
from ....._codegen.maths import floats
from ....._codegen.maths.complexes import Number
from ....._codegen.maths.conversion import convert, select
from ...native import layout
from .. import (
    arrays,
    indexing,
    memory,
    nests,
    scalars,
)
from ..elements import Elements
from ..machine import Machine, refuse
from ..sizes import LONGEST, Index
from ..values import Array, Lane, NewList, Scalar, Shape, Transient, is_number, type_of
from .table import (
    FUNCTIONS,
    SUBSCRIPTS,
    does,
    dtype_of,
    shape_of,
)


def _filled(m: Machine, value: Any, dtype: DType, shape: Shape, order: Any = None) -> Any:
    if value is None:
        return arrays.empty(m, dtype, shape, order)
    if not is_number(value):
        return None
    return arrays.full(m, scalars.stored_as(m, value, dtype), dtype, shape, order)


def _like(m: Machine, a: Any, value: Any, dtype: Any) -> Any:
    if type(a) is not Array or memory.is_broadcast(a):
        return None
    return _filled(m, value, dtype_of(dtype, a.dtype), a.shape, memory.common_order([a], a.ndim))


def _register_makers(name: str, value: int | None) -> None:
    does(name)(
        lambda m, shape, dtype=None: _filled(m, value, dtype_of(dtype, F64), shape_of(m, shape))
    )
    does(name + "_like")(lambda m, a, dtype=None: _like(m, a, value, dtype))


for _name, _value in (("zeros", 0), ("ones", 1), ("empty", None)):
    _register_makers(_name, _value)
FUNCTIONS[np.ndarray] = FUNCTIONS[np.empty]


@does("full")
def _full(m: Machine, shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    if not is_number(fill_value):
        return None
    return _filled(m, fill_value, dtype_of(dtype, scalars.dtype_of(fill_value)), shape_of(m, shape))


@does("full_like")
def _full_like(m: Machine, a: Any, fill_value: Any, dtype: Any = None) -> Any:
    return None if fill_value is None else _like(m, a, fill_value, dtype)


@does("eye")
def eye(m: Machine, N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Array:
    chosen, above = dtype_of(dtype, F64), m.integer(scalars.to_length(m, k))

    def compute(elements: Elements, _: Any, index: Sequence[Lane]) -> Number:
        return convert((elements.numbers(index[0]) + above).eq(elements.numbers(index[1])), chosen)

    return arrays.by_index(m, chosen, shape_of(m, (N, N if M is None else M)), compute)


does("identity")(lambda m, n, dtype=None: eye(m, n, dtype=dtype))


def _counted(m: Machine, dtype: DType, length: Index, number: Callable[[Value], Value]) -> Array:
    m.add_gain(10)
    return arrays.by_index(m, dtype, (length,), lambda e, _, at: number(e.numbers(at[0])), cost=2)


def _are_doubles(*numbers: Any) -> bool:
    """Tell whether NumPy would work on these in float64, and round each step."""
    types = int, float, np.int64, np.float64
    return layout.NUMPY_ROUNDS_PRODUCTS and all(type_of(each) in types for each in numbers)


@does("arange")
def _arange(m: Machine, first: Any, stop: Any = None, /, step: Any = 1, dtype: Any = None) -> Any:
    if dtype is not None:
        counted = _arange(m, first, stop, step)
        if counted is None or dtype_of(dtype, None) not in (counted.dtype, F64):
            return None
        return arrays.cast(m, counted, dtype_of(dtype, None))
    given = (0, first, step) if stop is None else (first, stop, step)
    if all(type_of(each) in (int, np.int64, np.int32) for each in given):
        start, end = (scalars.to_length(m, each) for each in given[:2])
        pace = indexing.step_of(m, step)
        sign = -1 if isinstance(pace, int) and pace < 0 else 1
        span = (end - start) * sign
        span = span if m.assume(span, "a range is not empty") else m.larger(span, 0)
        length = indexing.steps_in(m, span, pace * sign)
        return _counted(m, I64, length, lambda at: at * m.integer(pace) + m.integer(start))
    if not _are_doubles(*given):
        return None
    low, high, gap = (scalars.real(m, each) for each in given)
    steps = (high - low) / gap
    m.guard((steps > 0) & (steps < LONGEST) & (abs(low) + abs(high) < 2.0**53))

    def number(at: Value) -> Value:
        second = low + gap
        return where(at < 2, where(at < 1, low, second), low + at.to(F64) * (second - low))

    return _counted(m, F64, m.atom(floats.ceil(steps).to(I64), 0, LONGEST), number)


@does("linspace")
def linspace(
    m: Machine, start: Any, stop: Any, num: Any = 50, endpoint: Any = True, *, dtype: Any = None
) -> Any:
    if dtype_of(dtype, F64) != F64:
        return None
    if not _are_doubles(start, stop) or type(endpoint) is not bool:
        return None
    (length,), low, high = shape_of(m, num), scalars.real(m, start), scalars.real(m, stop)
    if not m.assume(length - 2, "it has two ends"):
        return None
    gaps = m.integer(length - endpoint)
    step = (high - low) / gaps.to(F64)
    m.guard(step.ne(0) | high.eq(low))  # NumPy has another formula for a step that underflows.
    return _counted(m, F64, length, lambda at: where(at < gaps, at.to(F64) * step + low, high))


def _grids(m: Machine, vectors: Sequence[Array], axes: Sequence[int]) -> tuple[Array, ...]:
    """Spread each vector along one axis of a new array."""
    shape = tuple(vectors[axes.index(at)].shape[0] for at in range(len(axes)))
    lines = (
        arrays.along(each, [axis], len(axes)) for each, axis in zip(vectors, axes, strict=True)
    )
    spread = (arrays.broadcast(m, each, shape) for each in lines)
    return tuple(arrays.cast(m, each, each.dtype, range(len(axes))) for each in spread)


@does("meshgrid")
def _meshgrid(m: Machine, *xi: Any, indexing: Any = "xy") -> Any:
    if len(xi) < 2 or indexing not in ("xy", "ij"):
        return None
    if not all(type(each) is Array and each.ndim == 1 for each in xi):
        return None
    return _grids(m, xi, [*((1, 0) if indexing == "xy" else (0, 1)), *range(2, len(xi))])


def _mgrid(m: Machine, key: Any) -> Any:
    ends = [
        (0 if each.start is None else each.start, each.stop, 1 if each.step is None else each.step)
        for each in indexing.parts_of_key(key)
        if type(each) is slice
    ]
    if type(key) is not tuple or len(ends) < max(len(key), 1):
        return None
    if not all(type_of(each) is int for three in ends for each in three):
        return None
    for start, stop, step in ends:
        m.require(step - 1, "a grid runs backwards")
        m.require(scalars.to_length(m, stop) - scalars.to_length(m, start), "a grid is reversed")
    grids = _grids(m, [_arange(m, *each) for each in ends], range(len(ends)))

    def compute(elements: Elements, operands: list[Array], index: Sequence[Lane]) -> Number:
        chosen, *others = (elements.read(each, index[1:]) for each in operands)
        for at, other in enumerate(others, 1):
            chosen = select(elements.numbers(index[0]).eq(at), other, chosen)
        return chosen

    return arrays.by_index(m, I64, (len(grids), *grids[0].shape), compute, *grids)


SUBSCRIPTS[type(np.mgrid)] = _mgrid


@does("array")
def _array(m: Machine, object: Any, dtype: Any = None) -> Any:
    if type(object) is Array:
        return arrays.cast(m, object, dtype_of(dtype, object.dtype))
    return arrays.from_nested(m, object, None if dtype is None else dtype_of(dtype, None))


@does("asarray", "asanyarray")
def _asarray(m: Machine, a: Any, dtype: Any = None) -> Any:
    return a if type(a) is Array and dtype_of(dtype, a.dtype) == a.dtype else _array(m, a, dtype)


@does("copy")
def _copy(m: Machine, a: Any) -> Any:
    return _array(m, a)


@does(method="copy")
def _copy_in_c_order(m: Machine, a: Any) -> Any:
    return arrays.cast(m, a, a.dtype, range(a.ndim)) if type(a) is Array else a


@does(method="astype")
def _astype(m: Machine, a: Any, dtype: Any) -> Any:
    if type(a) is Array:
        return _array(m, a, dtype)
    chosen = dtype_of(dtype, None)
    return Scalar(chosen.type, convert(scalars.natural(m, a), chosen))


@does("diag")
def _diag(m: Machine, v: Any, k: Any = 0) -> Any:
    if type(v) not in (Array, tuple, NewList) or (v := arrays.as_array(m, v)).ndim != 1:
        return None
    above = m.fixed(scalars.to_length(m, k))
    length, nowhere = v.shape[0] + abs(above), v.dtype.type(0)
    result = _filled(m, nowhere, v.dtype, shape_of(m, (length, length)))
    nests.compute(m, [result.data])
    corner = result.view(v.shape * 2, result.axes, (max(-above, 0), max(above, 0)))
    nests.copy(m, [arrays.diagonal(m, corner)], [v])
    return result


def _triangle(m: Machine, a: Any, k: Any, is_upper: bool) -> Any:
    if type(a) is not Array or a.ndim != 2:
        return None
    diagonal = m.integer(scalars.to_length(m, k))

    def compute(elements: Elements, _: Any, index: Sequence[Lane]) -> Number:
        above = elements.numbers(index[1]) - elements.numbers(index[0])
        return above >= diagonal if is_upper else above <= diagonal

    return arrays.apply(m, "where", arrays.by_index(m, BOOL, a.shape, compute), a, a.dtype.type(0))


does("triu")(lambda m, a, /, k=0: _triangle(m, a, k, is_upper=True))
does("tril")(lambda m, a, /, k=0: _triangle(m, a, k, is_upper=False))


@dataclass
class Limits(Transient):
    """What `np.finfo` or `np.iinfo` gives."""

    info: Any

    def number(self, name: str) -> Any:
        value = getattr(self.info, name, None)
        return value if is_number(value) else refuse(f"it reads `{name}` of a dtype's limits")


def limits_of(m: Machine, kind: type, dtype: Any) -> Limits:
    settled = dtype_of(dtype, None)
    if m.is_own or dtype is None or settled.kind not in ("fc" if kind is np.finfo else "iu"):
        refuse(f"it calls `{kind.__name__}`")
    return Limits(kind(settled))
