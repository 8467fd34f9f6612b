"""What does small work in place of NumPy's function, to be quicker or to match fuseray's.

One that raises declines the call, which fuseray's own function then takes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

_ndarray = np.ndarray


def method(name: str) -> Callable[..., Any]:
    """A method starts sooner than NumPy's function of that name. Scalars have it too."""
    of_arrays = getattr(np.ndarray, name)

    def call(a: Any, *args: Any, **options: Any) -> Any:
        if type(a) is _ndarray and not (args or options):
            return of_arrays(a)
        return of_arrays(np.asarray(a) if isinstance(a, np.generic) else a, *args, **options)

    return call


def clip(a: Any, min: Any, max: Any) -> Any:
    """Unlike `numpy.clip`, this gives a zero the sign that a kernel does."""
    return np.minimum(np.maximum(np.asarray(a), min), max)


def argsort(a: Any, axis: Any = -1, kind: Any = "stable") -> Any:
    if kind not in ("stable", "quicksort", "mergesort"):
        raise LookupError(kind)
    return np.argsort(a, axis, stable=True)


def masked(condition: Any, arr: Any) -> Any:
    """A mask copies whole runs, where `numpy.extract` first lists the positions."""
    return arr.reshape(-1)[condition.astype(bool, copy=False).reshape(-1)]


def norm(x: Any, *args: Any, **options: Any) -> Any:
    is_plain = not (args or options) and x.ndim == 1 and x.dtype.kind == "f"
    return np.sqrt(x.dot(x)) if is_plain else np.linalg.norm(x, *args, **options)


def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> Any:
    """The modes that only copy. In the others, NumPy rounds otherwise or leaves memory unset."""
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise LookupError(mode)
    values = {} if constant_values is None else {"constant_values": constant_values}
    return np.pad(array, pad_width, mode, **values)  # type: ignore[call-overload]


def cross(a: Any, b: Any) -> Any:
    if not np.shape(a)[-1] == np.shape(b)[-1] == 3:
        raise LookupError("NumPy warns of vectors in a plane")
    return np.cross(a, b)


def histogram(a: Any, bins: Any = 10, range: Any = None, *, density: Any = None) -> Any:
    """Weights are left out, as NumPy subtracts running sums of them. It also warns of booleans."""
    if a.dtype.kind not in "iuf":
        raise LookupError(a.dtype)
    return np.histogram(a, bins, range, density)


def if_enough_numbers(function: Callable[..., Any], skips_nan: bool = True) -> Callable[..., Any]:
    """Decline where a line might have too few numbers, of which NumPy warns."""

    def guarded(a: Any, axis: Any = None, *, ddof: Any = None, **options: Any) -> Any:
        missing = np.count_nonzero(a != a) if skips_nan else 0
        if missing + (ddof or 0) >= (a.size if axis is None else min(a.shape)):
            raise LookupError("too few numbers")
        return function(a, axis, **options if ddof is None else options | {"ddof": ddof})

    return guarded


def if_observed_twice(function: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(m: Any, y: Any = None, rowvar: bool = True) -> Any:
        if min(m.shape) < 2:
            raise LookupError("NumPy warns of a single observation")
        return function(m, y, rowvar)

    return guarded


def if_finite(function: Callable[..., Any]) -> Callable[..., Any]:
    """Beside an infinity, NumPy's quantiles are NaN, and LAPACK's iterations need not end."""

    def guarded(a: Any, *args: Any, **options: Any) -> Any:
        if not np.isfinite(a).all():
            raise LookupError("not finite")
        return function(a, *args, **options)

    return guarded
