"""Reductions over any axes. Their operands fuse into them, and so does what follows."""

from __future__ import annotations

import builtins
import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._array import cells
from .._array.core import Array, Axis
from .._array.creation import asarray
from .._array.elementwise import call, deliver
from .._array.operators import select
from .._array.views import axes_of, broadcast_to
from .._codegen.ir import BOOL, F16, F32, F64, I64, U64, DType
from .._codegen.reducers import Extreme, ExtremePosition, Product, Reducer, Sum
from .._execute import cuts
from .._graph import typed_ops
from .._graph.kinds.elementwise import cast, copy
from .._graph.kinds.reductions import Reduce, reduction
from .._graph.kinds.sources import fill
from .._graph.layout import Shape
from .delegation import small_by_numpy

_SUMMARY = 64
"""A result that is this many times smaller than its source is not worth keeping that alive for."""
_WIDEST_INTEGERS = {"b": I64, "i": I64, "u": U64}


def _reduced_axes(a: Array, axis: Axis) -> tuple[int, ...]:
    ndim = len(a._shape)
    if type(axis) is int and -ndim <= axis < ndim:
        return (axis % ndim,)
    return () if not ndim and axis in (0, -1) else axes_of(axis, ndim)


def _neutral(reducer: Reducer) -> Any:
    parts = reducer.neutral_parts()
    return reducer.dtype.type(complex(*parts) if reducer.dtype.kind == "c" else parts[0])


def _mask(a: Array, where: Any) -> Array:
    mask = where if isinstance(where, Array) else asarray(where, device=a._device)
    if mask._dtype != BOOL:
        raise TypeError(f"where must be boolean, not {mask._dtype}")
    return broadcast_to(mask, a._shape)


@functools.lru_cache(1024)
def _arrangement(
    shape: Shape, axes: Shape, keepdims: bool, reducer: Reducer
) -> tuple[Shape, Reduce]:
    """Return the result's shape and the kind of node."""
    flagged = tuple((length, i in axes) for i, length in enumerate(shape))
    kept = tuple(1 if flag else n for n, flag in flagged if keepdims or not flag)
    return kept, reduction(reducer, flagged)


def reduce(a: Array, reducer: Reducer, axis: Axis, keepdims: bool, where: Any = True) -> Array:
    shape, kind = _arrangement(a._shape, _reduced_axes(a, axis), bool(keepdims), reducer)
    if where is not True:
        a = select(_mask(a, where), _as(a, reducer.dtype), _neutral(reducer))
    source, size = a._node or cells.read(a), kind.size
    if not source.size or (source.size == size and reducer.uses_position):
        value = 0 if reducer.uses_position else _neutral(reducer).item()
        return cells.result(fill(value, reducer.result_dtype, size, a._device), shape)
    if source.size == size:
        return cells.result(copy(source, reducer.result_dtype), shape)
    reduced = cells.record_one(kind, cast(source, reducer.dtype), shape)
    if source.size >= _SUMMARY * size and (node := reduced._node):
        cuts.note_small_result(node, kind)
    return reduced


def count(a: Array, axis: Axis) -> int:
    return math.prod(map(a._shape.__getitem__, _reduced_axes(a, axis)))


def accumulator_dtype(a: Array, dtype: DTypeLike | None, out: Any = None) -> DType:
    if dtype is not None:
        return typed_ops.supported(dtype)
    own = _WIDEST_INTEGERS.get(a._dtype.kind, a._dtype)
    return (
        np.result_type(a._dtype, out._dtype)
        if isinstance(out, Array) and out._dtype.kind in "fc"
        else own
    )


@functools.cache
def _adding(dtype: DType) -> Reducer:
    return Extreme(BOOL, True) if dtype == BOOL else Sum(dtype)


def _with_initial(name: str, result: Array, initial: Any) -> Array:
    return (
        result
        if initial is None
        else call(name, result, asarray(initial, result._dtype, device=result._device))
    )


@small_by_numpy()
def sum(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """Add elements, at least as accurately as NumPy's pairwise sum."""
    a = asarray(a)
    wide = accumulator_dtype(a, dtype, out)
    total = reduce(a, _adding(wide), axis, keepdims, where)
    if initial is None and out is None:
        return total
    return deliver("sum", _with_initial("add", total, initial), out, "unsafe")


@small_by_numpy()
def prod(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """Multiply elements."""
    a = asarray(a)
    wide = accumulator_dtype(a, dtype, out)
    total = reduce(
        a, Extreme(BOOL, False) if wide == BOOL else Product(wide), axis, keepdims, where
    )
    return deliver("prod", _with_initial("multiply", total, initial), out, "unsafe")


def _extreme(name: str, a: Array, axis: Axis, keepdims: bool, initial: Any, where: Any) -> Array:
    if initial is None and (where is not True or not count(a, axis)):
        raise ValueError(f"the {name} of an empty or masked selection needs an `initial` value")
    found = reduce(a, Extreme(a._dtype, name == "maximum"), axis, keepdims, where)
    return _with_initial(name, found, initial)


@small_by_numpy()
def max(
    a: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """Return the largest element, or NaN if there is one."""
    return deliver(
        "max", _extreme("maximum", asarray(a), axis, keepdims, initial, where), out, "unsafe"
    )


@small_by_numpy()
def min(
    a: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """Return the smallest element, or NaN if there is one."""
    return deliver(
        "min", _extreme("minimum", asarray(a), axis, keepdims, initial, where), out, "unsafe"
    )


def _position(name: str, a: Array, axis: int | None, out: Array | None, keepdims: bool) -> Array:
    axis = None if axis is None else operator.index(axis)
    if not count(a, axis):
        raise ValueError(f"{name}: there is no element along axis {axis} of shape {a.shape}")
    return deliver(
        name, reduce(a, ExtremePosition(a._dtype, name == "argmax"), axis, keepdims), out
    )


@small_by_numpy()
def argmax(
    a: ArrayLike, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """Return the index of the first largest element, or of the first NaN."""
    return _position("argmax", asarray(a), axis, out, keepdims)


@small_by_numpy()
def argmin(
    a: ArrayLike, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """Return the index of the first smallest element, or of the first NaN."""
    return _position("argmin", asarray(a), axis, out, keepdims)


@small_by_numpy()
def any(
    a: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """Tell whether some element is not zero."""
    return sum(a, axis, BOOL, out, keepdims, where=where)


@small_by_numpy()
def all(
    a: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """Tell whether no element is zero."""
    return prod(a, axis, BOOL, out, keepdims, where=where)


def _divided(
    total: Array, a: Array, axis: Axis, keepdims: bool, where: Any, ddof: float = 0
) -> Array:
    """Divide a sum over `a` by the number of its terms, less `ddof`."""
    if where is True:
        return _as(total / builtins.max(count(a, axis) - ddof, 0), total._dtype)
    terms = sum(_mask(a, where), axis, keepdims=keepdims)
    if not a._device.has_float64:
        terms = terms.astype(F32)
    return _as(total / call("maximum", terms - ddof, 0), total._dtype)


def _as(a: Array, dtype: DType) -> Array:
    return a if a._dtype == dtype else a.astype(dtype)


def _mean_dtypes(a: Array, dtype: DTypeLike | None) -> tuple[DType, DType]:
    """Return the dtype to add in, and that of the result."""
    final = (
        typed_ops.supported(dtype)
        if dtype is not None
        else F64
        if a._dtype.kind in "biu"
        else a._dtype
    )
    return F32 if final == F16 else final, final


@small_by_numpy()
def mean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """Return the arithmetic mean."""
    a = asarray(a)
    wide, final = _mean_dtypes(a, dtype)
    average = _divided(reduce(a, _adding(wide), axis, keepdims, where), a, axis, keepdims, where)
    return deliver("mean", _as(average, final), out, "unsafe")


def _variance(
    a: Array,
    axis: Axis,
    dtype: Any,
    ddof: float,
    keepdims: bool,
    where: Any,
    centre: Any,
    correction: Any,
) -> tuple[Array, DType]:
    """Return the variance before it is narrowed, and the dtype to narrow it to."""
    if correction is not None and ddof:
        raise ValueError("give either ddof or correction, not both")
    wide, final = _mean_dtypes(a, dtype)
    deviation = a - (mean(a, axis, wide, keepdims=True, where=where) if centre is None else centre)
    squares = deviation * deviation
    if deviation._dtype.kind == "c":
        squares = deviation.real**2 + deviation.imag**2
        wide, final = (wide, final) if dtype is not None else (squares._dtype,) * 2
    total = sum(squares, axis, wide, keepdims=keepdims, where=where)
    return _divided(total, a, axis, keepdims, where, correction or ddof), final


@small_by_numpy()
def var(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Array:
    """Return the variance, from the squared distances to the mean."""
    variance, final = _variance(asarray(a), axis, dtype, ddof, keepdims, where, mean, correction)
    return deliver("var", _as(variance, final), out, "unsafe")


@small_by_numpy()
def std(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Array:
    """Return the standard deviation."""
    variance, final = _variance(asarray(a), axis, dtype, ddof, keepdims, where, mean, correction)
    return deliver("std", _as(call("sqrt", variance), final), out, "unsafe")
