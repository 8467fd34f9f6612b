"""Distinct elements and set operations. Results are sorted."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from .._array import Array
from .._array.creation import as_arrays, asarray, full
from .._array.gathers import take
from .._array.views import moveaxis
from . import ufuncs
from .common import blank, flat_or_axis, positions
from .indexing.scatters import scatter
from .joining import concatenate
from .scans import cumsum, prepend
from .sorting.searching import searchsorted
from .sorting.selection import extract, flatnonzero
from .sorting.sorts import argsort, lexsort, sort


class UniqueAllResult(NamedTuple):
    """What `unique_all` returns."""

    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    """What `unique_counts` returns."""

    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    """What `unique_inverse` returns."""

    values: Array
    inverse_indices: Array


def _firsts(ordered: Array, equal_nan: bool) -> Array:
    """Mark the elements, or rows, of a sorted array that differ from the one before."""
    differs = ordered[1:] != ordered[:-1]
    if ordered.ndim > 1:
        differs = differs.any(1)
    elif equal_nan and ordered.dtype.kind in "fc":
        differs &= ~ufuncs.isnan(ordered[:-1])
    return prepend(differs, True, 0) if len(ordered) else differs


@overload
def unique(
    ar: ArrayLike, *, axis: int | None = ..., equal_nan: bool = ..., sorted: bool = ...
) -> Array: ...
@overload
def unique(
    ar: ArrayLike,
    return_index: bool = ...,
    return_inverse: bool = ...,
    return_counts: bool = ...,
    axis: int | None = ...,
    *,
    equal_nan: bool = ...,
    sorted: bool = ...,
) -> Any: ...
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """Return the distinct elements, or slices along an axis, and whatever else is asked for."""
    given = asarray(ar)
    a, along = flat_or_axis(given, axis)
    if a.ndim == 1 and not (return_index or return_inverse):
        order, ordered = None, sort(a)
    else:
        lines = moveaxis(a, along, 0)
        if a.ndim == 1:
            order = argsort(a)
        else:
            lines = lines.reshape(len(lines), math.prod(lines.shape[1:]))
            order = lexsort(lines.T[::-1]) if lines.size else positions(a, len(lines))
        ordered = lines[order]
    firsts = _firsts(ordered, equal_nan)
    if order is None and not return_counts:
        return extract(firsts, ordered)
    starts = flatnonzero(firsts)
    results = [
        ordered[starts]
        if order is None
        else take(a, order[starts], along, mode="clip" if len(starts) else "raise")
    ]
    if order is not None and return_index:
        results.append(order[starts])
    if order is not None and return_inverse:
        inverse = blank(a, order.shape, np.int64)
        scatter(inverse, order, cumsum(firsts) - 1)
        results.append(inverse.reshape(given.shape) if axis is None else inverse)
    if return_counts:
        results.append(
            concatenate([starts[1:], full(min(len(starts), 1), len(firsts), device=a.device)])
            - starts
        )
    return results[0] if len(results) == 1 else tuple(results)


def unique_values(x: ArrayLike, /, *, assume_sorted: bool = False) -> Array:
    """Return the distinct elements. Each NaN is distinct.

    With `assume_sorted`, `x` has to be sorted already, which spares the sort.
    """
    flat = asarray(x).reshape(-1)
    ordered = flat if assume_sorted else sort(flat)
    return extract(_firsts(ordered, equal_nan=False), ordered)


def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    """Return the distinct elements and how often each occurs."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    """Return the distinct elements and the indices into them that rebuild `x`."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    """Return the distinct elements, where each first occurs, the inverse indices and the counts."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Array:
    """Tell for each element whether it is among the test elements."""
    if kind not in (None, "sort", "table"):
        raise ValueError(f"isin: kind must be None, 'sort' or 'table', not {kind!r}")
    element, table = as_arrays(element, test_elements)
    if not table.size:
        return full(element.shape, invert, bool, device=element.device)
    if {element.dtype.kind, table.dtype.kind} == {"i", "u"} and np.result_type(
        element.dtype, table.dtype
    ).kind == "f":
        # Searching in float64 would confuse large neighbours.
        table = extract(table.astype(element.dtype) == table, table).astype(element.dtype)
        return isin(element, table, invert=invert)
    table = sort(table, None)
    found = take(table, searchsorted(table, element), mode="clip") == element
    return ~found if invert else found


def _distinct(arrays: tuple[Any, Any], assume_unique: bool) -> list[Array]:
    return [each.reshape(-1) if assume_unique else unique(each) for each in as_arrays(*arrays)]


def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Array:
    """Return the distinct elements that are in either array."""
    return unique(concatenate([ar1, ar2], None))


@overload
def intersect1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = ...) -> Array: ...
@overload
def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = ..., return_indices: bool = ...
) -> Any: ...
def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """Return the distinct elements that are in both arrays, and if asked where each first is."""
    if not return_indices:
        merged = sort(concatenate(_distinct((ar1, ar2), assume_unique)))
        return extract(merged[1:] == merged[:-1], merged[:-1])
    (first, in_first), (second, in_second) = (unique(each, True) for each in as_arrays(ar1, ar2))
    joined = concatenate([first, second])
    order = argsort(joined)
    merged, origins = joined[order], concatenate([in_first, in_second])[order]
    pairs = flatnonzero(merged[1:] == merged[:-1])
    return merged[pairs], origins[pairs], origins[1:][pairs]


def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    """Return the distinct elements of the first array that are not in the second."""
    first, second = as_arrays(ar1, ar2)
    first = first.reshape(-1) if assume_unique else unique(first)
    return extract(isin(first, second, invert=True), first)


def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    """Return the distinct elements that are in exactly one of the arrays."""
    merged = sort(concatenate(_distinct((ar1, ar2), assume_unique)))
    firsts = _firsts(merged, equal_nan=False)
    return extract(firsts & concatenate([firsts[1:], firsts[:1]]), merged)
