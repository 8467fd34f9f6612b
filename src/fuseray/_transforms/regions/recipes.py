"""NumPy's functions, written as the loops that a region inlines in place of a call.

These are traced and never run. A condition on `ndim`, `dtype` or a type is decided while tracing.
Returning None leaves the call to NumPy, and so does calling the same function from inside. An
`assert` that fails at run time has Python run the user's whole statement, so a recipe writes only
to arrays that it has made.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Recipe = TypeVar("Recipe", bound=Callable[..., Any])

RECIPES: dict[Any, str] = {}
"""The name of the recipe for a function, for a method such as `np.ndarray.cumsum`, or itself."""


def _does(*names: str) -> Callable[[Recipe], Recipe]:
    def register(recipe: Recipe) -> Recipe:
        RECIPES[recipe] = recipe.__name__
        for name in names:
            RECIPES[functools.reduce(getattr, name.split("."), np)] = recipe.__name__
        return recipe

    return register


def _is_real(a: Any) -> bool:
    return isinstance(a, np.ndarray) and a.ndim > 0 and a.dtype.kind != "c"


def _flat(a: Any) -> Any:
    return a if a.ndim == 1 else a.flatten()


def _running(a: Any, axis: Any, ufunc: Any, widens: bool = True) -> Any:
    if not _is_real(a) or (axis is not None and a.ndim > 2):
        return None
    wide = np.uint64 if a.dtype.kind == "u" else np.int64
    dtype = wide if widens and a.dtype.kind != "f" else a.dtype
    if axis is None or a.ndim == 1:
        assert axis is None or axis in (0, -1)
        results = _flat(a).astype(dtype)
        if len(results) > 0:
            total = results[0]
            for at in range(1, len(results)):
                results[at] = total = ufunc(total, results[at])
        return results
    results = a.astype(dtype)
    rows = np.swapaxes(results, 0, axis)
    for at in range(1, len(rows)):
        rows[at] = ufunc(rows[at - 1], rows[at])
    return results


@_does("cumsum", "ndarray.cumsum")
def cumsum(a: Any, axis: Any = None) -> Any:
    return _running(a, axis, np.add)


@_does("cumprod", "ndarray.cumprod")
def cumprod(a: Any, axis: Any = None) -> Any:
    return _running(a, axis, np.multiply)


@_does("maximum.accumulate")
def running_maximum(array: Any) -> Any:
    return _running(array, 0, np.maximum, False)


@_does("minimum.accumulate")
def running_minimum(array: Any) -> Any:
    return _running(array, 0, np.minimum, False)


def _ranks(a: Any) -> Any:
    """Count the smaller elements. With ties or NaN, these add up to less than usual."""
    return (a < a[:, None]).sum(axis=1)


@_does("argsort", "ndarray.argsort")
def argsort(a: Any) -> Any:
    if not _is_real(a) or a.ndim != 1:
        return None
    if len(a) <= 24:
        ranks = _ranks(a)
        if 2 * ranks.sum() == len(a) * (len(a) - 1):
            order = np.empty(len(a), np.int64)
            order[ranks] = np.arange(len(a))
            return order
    return np.argsort(a)


@_does("sort")
def sort(a: Any) -> Any:
    if not _is_real(a) or a.ndim != 1:
        return None
    if len(a) <= 24:
        ranks = _ranks(a)
        if 2 * ranks.sum() == len(a) * (len(a) - 1):
            values = np.empty_like(a)
            values[ranks] = a
            return values
    return np.sort(a)


@_does("median")
def median(a: Any) -> Any:
    if isinstance(a, (list, tuple)):
        a = np.array(a)
    if not _is_real(a):
        return None
    values, n = a.flatten(), a.size
    assert n > 0 and not np.isnan(values).any()
    if n > 32:
        values = np.sort(values, axis=0)
    else:
        # Exchanging all pairs takes no branch that could be predicted wrongly.
        for i in range(n // 2 + 1):
            least = values[i]
            for j in range(i + 1, n):
                other = values[j]
                values[j], least = max(least, other), min(other, least)
            values[i] = least
    return values[(n - 1) // 2 : n // 2 + 1].mean()


@_does("quantile")
def quantile(a: Any, q: Any) -> Any:
    if not _is_real(a) or a.dtype != np.float64 or not isinstance(q, float):
        return None
    assert 0 <= q <= 1 and a.size > 0
    values, place = np.sort(a.flatten(), axis=0), (a.size - 1) * q
    assert np.isfinite(values[-1] - values[0])
    at = int(place)
    low, high, share = values[at], values[min(at + 1, a.size - 1)], place - at
    return low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)


@_does("percentile")
def percentile(a: Any, q: Any) -> Any:
    return quantile(a, q / 100) if isinstance(q, (int, float)) else None


@_does("bincount")
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    if not _is_real(x) or x.ndim != 1 or x.dtype.kind != "i" or not isinstance(minlength, int):
        return None
    if weights is not None and not (_is_real(weights) and weights.ndim == 1):
        return None
    length = minlength
    if len(x) > 0:
        assert x.min() >= 0
        length = max(int(x.max()) + 1, minlength)
    assert minlength >= 0
    if weights is None:
        counts = np.zeros(length, np.int64)
        np.add.at(counts, x, 1)
        return counts
    assert len(weights) == len(x) > 0  # Of nothing, NumPy's sums are integers.
    totals = np.zeros(length)
    np.add.at(totals, x, weights.astype(np.float64))
    return totals


@_does("polyval")
def polyval(p: Any, x: Any) -> Any:
    if not isinstance(p, (list, tuple, np.ndarray)) or not isinstance(x, (float, np.ndarray)):
        return None
    points = np.asarray(x)
    y = np.zeros_like(points)
    for coefficient in np.asarray(p):
        y = y * points + coefficient
    return y


@_does("ptp")
def ptp(a: Any, axis: Any = None) -> Any:
    return a.max(axis) - a.min(axis) if _is_real(a) else None


@_does("average")
def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a, axis)
    if not (_is_real(a) and _is_real(weights) and a.dtype == weights.dtype == np.float64):
        return None
    if axis is not None and a.ndim == 2 and weights.ndim == 1:
        assert len(weights) == a.shape[axis] and weights.sum() != 0
        return (np.swapaxes(a, 0, axis) * weights[:, None]).sum(0) / weights.sum()
    if axis is not None or a.ndim != weights.ndim:
        return None
    assert a.shape == weights.shape and weights.sum() != 0
    return (a * weights).sum() / weights.sum()


@_does("trapezoid")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    if not _is_real(y) or y.ndim != 1 or not (x is None or (_is_real(x) and x.ndim == 1)):
        return None
    return ((dx if x is None else np.diff(x)) * (y[1:] + y[:-1]) / 2.0).sum()


@_does("angle")
def angle(z: Any) -> Any:
    return np.arctan2(z.imag, z.real)


@_does("argwhere")
def argwhere(a: Any) -> Any:
    return np.array(np.nonzero(a)).T


@_does("cov")
def cov(m: Any, *, rowvar: Any = True) -> Any:
    if not _is_real(m) or m.ndim != 2 or not isinstance(rowvar, bool):
        return None
    if m.size > 20_000:
        return np.cov(m, rowvar=rowvar)  # The time is BLAS's.
    return _covariances((m if rowvar else m.T).astype(np.float64))


def _covariances(rows: Any) -> Any:
    assert rows.shape[0] > 1 and rows.shape[1] > 1
    apart = rows - rows.mean(axis=1)[:, None]
    return np.dot(apart, apart.T) * (1 / (rows.shape[1] - 1))


@_does("corrcoef")
def corrcoef(x: Any, y: Any) -> Any:
    if not (_is_real(x) and _is_real(y) and x.ndim == y.ndim == 1):
        return None
    products = _covariances(np.vstack((x.astype(np.float64), y)))
    deviations = np.sqrt(np.array([products[0, 0], products[1, 1]]))
    return np.clip(products / deviations[:, None] / deviations, -1, 1)


@_does("block")
def block(arrays: Any) -> Any:
    if not isinstance(arrays, list) or not isinstance(arrays[0], list):
        return None
    for row in arrays:
        if not isinstance(row, list) or not all(_is_real(e) and e.ndim == 2 for e in row):
            return None
    return np.concatenate([np.concatenate(row, 1) for row in arrays])


@_does("nan_to_num")
def nan_to_num(x: Any, *, nan: Any = 0.0) -> Any:
    if not _is_real(x) or x.dtype != np.float64 or not isinstance(nan, (int, float)):
        return None
    return np.where(np.isnan(x), nan, np.clip(x, -1.7976931348623157e308, 1.7976931348623157e308))


@_does("atleast_1d")
def atleast_1d(a: Any) -> Any:
    return a if isinstance(a, np.ndarray) and a.ndim > 0 else None


@_does("atleast_2d")
def atleast_2d(a: Any) -> Any:
    return (a if a.ndim > 1 else a[None]) if _is_real(a) else None


def _as_pythons(row: Any, at: Any) -> Any:
    if not isinstance(row, np.ndarray):
        return row
    kind, item = row.dtype.kind, row[at]
    if kind == "c":
        return complex(item.real, item.imag)
    return float(item) if kind == "f" else bool(item) if kind == "b" else int(item)


def _first(row: Any) -> Any:
    return (row if isinstance(row, np.ndarray) else np.array([row]))[0]


@_does()
def vectorized_dtype(function: Any, count: Any, rows: Any) -> Any:
    """`np.vectorize` goes by one more call, on the first elements of flat arrays and numbers."""
    assert count > 0
    return np.asarray(function(*[_first(row) for row in rows])).dtype


@_does()
def vectorized(function: Any, dtype: Any, shape: Any, count: Any, rows: Any) -> Any:
    results = np.empty(shape, dtype)
    flat = results.reshape(count)
    for at in range(count):
        flat[at] = function(*[_as_pythons(row, at) for row in rows])
    return results
