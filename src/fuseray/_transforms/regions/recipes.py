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
"""The name of the recipe for a function, or for a method such as `np.ndarray.cumsum`."""


def _does(*names: str) -> Callable[[Recipe], Recipe]:
    def register(recipe: Recipe) -> Recipe:
        for name in names:
            RECIPES[functools.reduce(getattr, name.split("."), np)] = recipe.__name__
        return recipe

    return register


_SHORT = 32


def _is_real(a: Any) -> bool:
    return isinstance(a, np.ndarray) and a.ndim > 0 and a.dtype.kind != "c"


def _flat(a: Any) -> Any:
    return a if a.ndim == 1 else a.flatten()


def _running(a: Any, axis: Any, multiplies: bool) -> Any:
    if not _is_real(a) or (axis is not None and a.ndim > 2):
        return None
    wide = a.dtype if a.dtype.kind == "f" else np.uint64 if a.dtype.kind == "u" else np.int64
    if axis is None or a.ndim == 1:
        assert axis is None or axis in (0, -1)
        results = _flat(a).astype(wide)
        if len(results) > 0:
            total = results[0]
            for at in range(1, len(results)):
                total = total * results[at] if multiplies else total + results[at]
                results[at] = total
        return results
    results = a.astype(wide)
    rows = np.swapaxes(results, 0, axis)
    for at in range(1, len(rows)):
        rows[at] = rows[at - 1] * rows[at] if multiplies else rows[at - 1] + rows[at]
    return results


@_does("cumsum", "ndarray.cumsum")
def cumsum(a: Any, axis: Any = None) -> Any:
    return _running(a, axis, False)


@_does("cumprod", "ndarray.cumprod")
def cumprod(a: Any, axis: Any = None) -> Any:
    return _running(a, axis, True)


@_does("median")
def median(a: Any) -> Any:
    if isinstance(a, (list, tuple)):
        a = np.array(a)
    if not _is_real(a):
        return None
    values, n = a.flatten(), a.size
    assert n > 0 and not np.isnan(values).any()
    if n > _SHORT:
        values = np.sort(values)
    else:
        # Exchanging all pairs takes no branch that could be predicted wrongly.
        for i in range(n // 2 + 1):
            least = values[i]
            for j in range(i + 1, n):
                other = values[j]
                values[j], least = max(least, other), min(other, least)
            values[i] = least
    return values[(n - 1) // 2 : n // 2 + 1].mean()


@_does("bincount")
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    if not _is_real(x) or x.ndim != 1 or x.dtype.kind != "i" or not isinstance(minlength, int):
        return None
    if weights is not None and not (_is_real(weights) and weights.ndim == 1):
        return None
    assert minlength >= 0 and len(x) > 0 and x.min() >= 0
    length = max(int(x.max()) + 1, minlength)
    if weights is None:
        counts = np.zeros(length, np.int64)
        np.add.at(counts, x, 1)
        return counts
    assert len(weights) == len(x)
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
