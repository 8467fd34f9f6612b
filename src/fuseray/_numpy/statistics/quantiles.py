"""Medians and quantiles, read from sorted lines. The methods are those of Hyndman and Fan."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._array import Array
from ..._array.core import Axis
from ..._array.creation import asarray, full
from ..._array.elementwise import deliver
from ..._array.operators import select
from ..._array.views import axes_of, broadcast_to, moveaxis
from .. import reductions, ufuncs
from ..common import pick_in_rows
from ..joining import stack
from ..scans import scan_fields
from ..sorting.sorts import argsort, sort
from ..variants import variant
from .moments import aligned

# The plotting positions alpha and beta of the methods that interpolate.
_CONTINUOUS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}


def _position(count: Any, q: Any, method: str) -> Any:
    """Return the quantile's index in a sorted line, with a fraction where it is interpolated."""
    xp: Any = ufuncs if isinstance(count, Array) else np
    linear, rank = (count - 1) * q, count * q - 1
    if method in _CONTINUOUS:
        alpha, beta = _CONTINUOUS[method]
        return count * q + (alpha + q * (1 - alpha - beta)) - 1
    formulas: dict[str, Callable[[], Any]] = {
        "linear": lambda: linear,
        "lower": lambda: xp.floor(linear),
        "higher": lambda: xp.ceil(linear),
        "nearest": lambda: xp.rint(linear),
        "midpoint": lambda: (xp.floor(linear) + xp.ceil(linear)) / 2,
        "inverted_cdf": lambda: xp.ceil(rank),
        "averaged_inverted_cdf": lambda: (xp.ceil(rank) + xp.floor(rank) + 1) / 2,
        "closest_observation": lambda: xp.rint(count * q) - 1,
    }
    return formulas[method]()


class _Lines:
    """The elements along some axes as sorted rows, and how many of each count."""

    def __init__(
        self, a: Array, axis: Axis, keepdims: bool, skip_nan: bool, weights: Array | None = None
    ) -> None:
        axes = axes_of(axis, a.ndim)
        self.shape = tuple(
            1 if i in axes else n for i, n in enumerate(a.shape) if keepdims or i not in axes
        )
        length = reductions.count(a, axes)

        def in_rows(x: Array) -> Array:
            return moveaxis(x, axes, range(-len(axes), 0)).reshape(math.prod(self.shape), length)

        if weights is None:
            self.rows = sort(in_rows(a))
        else:
            order = argsort(in_rows(a))
            self.rows, self.weights = (pick_in_rows(in_rows(x), order) for x in (a, weights))
        self.skips = skip_nan and a.dtype.kind in "fc"
        self.count: Any = (~ufuncs.isnan(self.rows)).sum(1, keepdims=True) if self.skips else length

    def at(self, index: Any) -> Array:
        """Return the elements at whole-numbered indices, which are brought into range."""
        xp: Any = ufuncs if isinstance(index, Array) else np
        index = asarray(
            xp.maximum(xp.minimum(index, self.count - 1), 0).astype(np.int64),
            device=self.rows.device,
        )
        return pick_in_rows(self.rows, broadcast_to(index, (len(self.rows), index.shape[-1])))

    def reaching(self, name: str, shares: np.ndarray[Any, Any]) -> Array:
        """Return the first elements at which the weights so far come to these shares of all."""
        real = np.dtype(np.float64 if self.rows.device.has_float64 else np.float32)
        weights = select(ufuncs.isnan(self.rows), 0, self.weights) if self.skips else self.weights
        # The result jumps where a sum meets a share, so the sums have to round as NumPy's do.
        (running,) = scan_fields((weights,), ufuncs.add, 1, (real,), in_order=True)
        reached = running / running[:, -1:]
        if (self.weights < 0).any() | (ufuncs.isnan(reached[:, -1:]) & (self.count > 0)).any():
            raise ValueError(f"{name}: weights must be finite, not negative and not all zero")
        narrow = shares.dtype if shares.dtype.itemsize < real.itemsize else real
        wanted = asarray(shares.reshape(-1, 1), narrow, device=self.rows.device)
        reached = reached.astype(narrow)[:, None]
        return self.at(((reached < wanted) | (reached == 0)).sum(2))

    def finish(self, values: Array, leading: tuple[int, ...]) -> Array:
        if not self.skips and self.rows.dtype.kind in "fc":
            last = self.rows[:, -1:]
            values = select(ufuncs.isnan(last), last.astype(values.dtype), values)
        return values.T.reshape((*leading, *self.shape), copy=True)[()]


def _median(a: Array, axis: Axis, out: Array | None, keepdims: bool, skip_nan: bool) -> Array:
    if not a.size:
        return reductions.mean(a, axis, None, out, keepdims)
    lines = _Lines(a, axis, keepdims, skip_nan)
    count = lines.count if lines.skips else np.array([lines.count])
    low, high = lines.at((count - 1) // 2), lines.at(count // 2)
    middle = stack([low, high]).mean(0)
    return deliver(
        "median",
        lines.finish(select(low == high, low.astype(middle.dtype), middle), ()),
        out,
        "unsafe",
    )


def median(
    a: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """Return the middle element, or the mean of the middle two."""
    return _median(asarray(a), axis, out, keepdims, skip_nan=False)


def nanmedian(
    a: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """Like `median`, skipping NaN."""
    return _median(asarray(a), axis, out, keepdims, skip_nan=True)


def _quantile(
    name: str,
    a: ArrayLike,
    q: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
) -> Array:
    if weights is not None and method != "inverted_cdf":
        raise ValueError(f"{name}: weights need method='inverted_cdf', not {method!r}")
    a, weights = (asarray(a), None) if weights is None else aligned(a, weights, axis)
    q = np.asarray(q) if isinstance(q, Array) else q
    # NumPy checks q, the method and the dtype, and says what the result's dtype is.
    dtype = getattr(np, name)(np.zeros(1, a.dtype), q, method=method).dtype
    # Where the result jumps, it matters that NumPy works out the position in the dtype of q.
    is_narrow = np.asarray(q).dtype == np.float32 and method not in (*_CONTINUOUS, "linear")
    shares = np.asarray(q, np.float32 if is_narrow else float) / (
        100 if "percentile" in name else 1
    )
    lines = _Lines(a, axis, keepdims, "nan" in name, weights)
    if not a.size:
        shape = (*shares.shape, *lines.shape)
        nothing = full(shape, math.nan, np.result_type(dtype, 1.0), device=a.device)[()]
        return deliver(name, nothing, out, "unsafe")
    if weights is not None:
        found = lines.finish(lines.reaching(name, shares), shares.shape)
        return deliver(name, found, out, "unsafe")
    count = lines.count.astype(np.float32) if lines.skips and is_narrow else lines.count
    position = _position(count, shares.reshape(-1), method)
    whole = (ufuncs.floor if lines.skips else np.floor)(position)
    values = lines.at(whole).astype(dtype)
    if dtype.kind == "f":
        fraction = asarray((position - whole).astype(dtype), device=a.device)
        above = lines.at(whole + 1).astype(dtype)
        gap = above - values
        between = select(fraction < 0.5, values + gap * fraction, above - gap * (1 - fraction))
        values = select((fraction == 0) | (values == above), values, between)
    found = lines.finish(values, shares.shape)
    # NumPy lets one quantile fill an `out` of any shape.
    found = found if out is None or found.ndim else broadcast_to(found, out.shape)
    return deliver(name, found, out, "unsafe")


quantile = variant(
    _quantile, "quantile", "quantile", "Return the values below which shares `q` of the data lie."
)
percentile = variant(
    _quantile, "percentile", "percentile", "Like `quantile`, with `q` in per cent."
)
nanquantile = variant(_quantile, "nanquantile", "nanquantile", "Like `quantile`, skipping NaN.")
nanpercentile = variant(
    _quantile, "nanpercentile", "nanpercentile", "Like `percentile`, skipping NaN."
)
