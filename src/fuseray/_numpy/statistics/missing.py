"""Reductions and scans that skip NaN. A line of nothing but NaN gives NaN, and no warning."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..._array import Array
from ..._array.core import Axis
from ..._array.creation import asarray
from ..._array.elementwise import deliver
from ..._array.operators import select
from .. import reductions
from ..scans import cumprod, cumsum
from ..ufuncs import isnan


def _filled(a: Any, value: Any) -> Array:
    a = asarray(a)
    return select(isnan(a), value, a) if a.dtype.kind in "fc" else a


def nansum(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
    *,
    nan: float = 0,
) -> Array:
    """Like `sum`, with NaN counted as `nan`."""
    return reductions.sum(_filled(a, nan), axis, dtype, out, keepdims, initial, where)


def nanprod(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
    *,
    nan: float = 1,
) -> Array:
    """Like `prod`, with NaN counted as `nan`."""
    return reductions.prod(_filled(a, nan), axis, dtype, out, keepdims, initial, where)


def nancumsum(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """Like `cumsum`, with NaN counted as zero."""
    return cumsum(_filled(a, 0), axis, dtype, out)


def nancumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """Like `cumprod`, with NaN counted as one."""
    return cumprod(_filled(a, 1), axis, dtype, out)


def _extreme(
    name: str, a: Array, axis: Axis, out: Array | None, keepdims: bool, initial: Any, where: Any
) -> Array:
    far = math.inf if name == "min" else -math.inf
    starts_with_nan = initial is not None and bool(initial != initial)
    found: Array = getattr(_filled(a, far), name)(
        axis, None, keepdims, far if starts_with_nan else initial, where
    )
    if a.dtype.kind in "fc" and (initial is None or starts_with_nan):
        missing = isnan(a).all(axis, keepdims=keepdims, where=where)
        found = select(missing, math.nan, found)[()]
    return deliver("nan" + name, found, out, "unsafe")


def nanmin(
    a: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """Like `min`, skipping NaN."""
    return _extreme("min", asarray(a), axis, out, keepdims, initial, where)


def nanmax(
    a: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """Like `max`, skipping NaN."""
    return _extreme("max", asarray(a), axis, out, keepdims, initial, where)


def _with_a_number(name: str, a: Array, axis: int | None) -> Array:
    if a.dtype.kind in "fc" and a.size and isnan(a).all(axis).any():
        raise ValueError(f"{name}: a line holds nothing but NaN")
    return a


def nanargmin(
    a: ArrayLike, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """Like `argmin`, skipping NaN."""
    return _filled(_with_a_number("nanargmin", asarray(a), axis), math.inf).argmin(
        axis, out, keepdims=keepdims
    )


def nanargmax(
    a: ArrayLike, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """Like `argmax`, skipping NaN."""
    return _filled(_with_a_number("nanargmax", asarray(a), axis), -math.inf).argmax(
        axis, out, keepdims=keepdims
    )


def _check_inexact(name: str, a: Array, dtype: DTypeLike | None, out: Any) -> None:
    for wanted in (dtype, getattr(out, "dtype", None)):
        if a.dtype.kind in "fc" and wanted is not None and np.dtype(wanted).kind not in "fc":
            raise TypeError(f"{name}: the result may be NaN, which {np.dtype(wanted)} cannot hold")


def nanmean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """Like `mean`, skipping NaN."""
    a = asarray(a)
    _check_inexact("nanmean", a, dtype, out)
    return reductions.mean(a, axis, dtype, out, keepdims, where=~isnan(a) & where)


def _spread(
    name: str, a: Array, axis: Axis, dtype: Any, out: Any, ddof: float, keepdims: bool, options: Any
) -> Array:
    _check_inexact("nan" + name, a, dtype, out)
    present = ~isnan(a) & options.pop("where")
    options = {key: value for key, value in options.items() if value is not None}
    found: Array = getattr(a, name)(axis, dtype, None, ddof, keepdims, where=present, **options)
    if a.dtype.kind in "fc":
        enough = present.sum(axis, keepdims=keepdims) > options.get("correction", ddof)
        found = select(enough, found, math.nan)[()]
    return deliver("nan" + name, found, out, "unsafe")


def nanvar(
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
    """Like `var`, skipping NaN."""
    options = {"where": where, "mean": mean, "correction": correction}
    return _spread("var", asarray(a), axis, dtype, out, ddof, keepdims, options)


def nanstd(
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
    """Like `std`, skipping NaN."""
    options = {"where": where, "mean": mean, "correction": correction}
    return _spread("std", asarray(a), axis, dtype, out, ddof, keepdims, options)
