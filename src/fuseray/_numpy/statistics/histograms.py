"""Count values into bins."""

from __future__ import annotations

import math
import operator
from functools import reduce
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ..._array import Array
from ..._array.core import SequenceLike
from ..._array.creation import as_arrays, asarray, full
from ..._array.operators import select
from ..._kernel.vocabulary import (
    Const,
    In,
    InOut,
    Out,
    atomic_add,
    groups,
    parallel,
    private,
    shared_zeros,
)
from ..._runtime.tracing import note
from ..._schedule.passes import target_of
from .. import ufuncs
from ..common import (
    as_rows,
    blank,
    flat_or_axis,
    from_rows,
    positions,
    unchecked_kernel,
)
from ..delegation import small_by_numpy
from ..indexing.scatters import update
from ..inspection import isscalar
from ..manipulation import along
from ..sorting.searching import insertion_point

_CHUNK = 1 << 15
_BATCH = 2048


def _own_bin(value: Any, edges: Any, scale: Any) -> Any:
    return np.int64(value)


def _even_bin(value: Any, edges: Any, scale: Any) -> Any:
    """Estimate the bin by scaling, then let the edges decide, as rounding may be off."""
    x, last = edges.dtype(value), np.int32(len(edges) - 2)
    at: Any = np.int32(ufuncs.fmin(ufuncs.fmax((x - edges[0]) * scale, 0), edges.dtype(last)))
    if (edges[at] <= x) & (x < edges[at + 1]):
        return at
    if not (edges[0] <= x) & (x <= edges[-1]):
        return np.int32(-1)
    while x < edges[at]:
        at -= 1
    while (at < last) & (x >= edges[at + 1]):
        at += 1
    return at


def _searched_bin(value: Any, edges: Any, scale: Any) -> Any:
    x, count = edges.dtype(value), len(edges) - 1
    at = insertion_point(edges, x, True) - 1
    return count - 1 if x == edges[count] else at if at < count else -1


@unchecked_kernel
def _count(values: In, edges: In, scale: float, counts: InOut, locate: Const, room: Const) -> None:
    """With `room` for them, a group counts into its own bins, so that groups seldom contend."""
    for chunk in groups(values.shape[1], _CHUNK, values.shape[0]):
        bins = shared_zeros(room or 1, np.int32)
        for first in range(chunk.start, chunk.stop, _BATCH):
            batch = range(_BATCH)
            held = private(batch, values.dtype)
            # Loads that have a loop to themselves are all in flight at once.
            for i in parallel(batch):
                held[i] = values[chunk.batch, min(first + i, chunk.stop - 1)]
            for i in parallel(batch):
                at = locate(held[i], edges, scale)
                if (at >= 0) & (first + i < chunk.stop):
                    if room:
                        atomic_add(bins, at, 1)
                    else:
                        atomic_add(counts, (chunk.batch, at), 1)
        if room:
            for at in parallel(range(counts.shape[1])):
                if bins[at]:
                    atomic_add(counts, (chunk.batch, at), bins[at])


@unchecked_kernel
def _locate(values: In, edges: In, scale: float, bins: Out, locate: Const) -> None:
    for i in parallel(range(len(values))):
        bins[i] = locate(values[i], edges, scale)


def _tally(
    rows: Array,
    length: int,
    weights: Array | None,
    locate: Any = _own_bin,
    edges: Array | None = None,
    scale: float = 0,
) -> Array:
    """Return the count, or the sum of the weights, in each of `length` bins for each row."""
    dtype = np.int64 if weights is None else weights.dtype
    totals = full((len(rows), length), 0, dtype, device=rows.device)
    if not rows.size or not length:
        return totals
    if weights is None:
        if not target_of(rows.device).has_long_atomics and rows.shape[1] < 2**32:
            totals = totals.astype(np.uint32)
        _count(
            rows,
            edges,
            scale,
            totals,
            locate,
            512 if length <= 512 else 4096 if length <= 4096 else 0,
        )
        return totals.astype(dtype, copy=False)
    bins = _bins_of(rows, locate, edges, scale)
    offsets = ufuncs.maximum(bins, 0) + positions(rows, len(rows))[:, None] * length
    counted = select(bins >= 0, weights, weights.dtype.type(0))
    update(totals.reshape(-1), offsets.reshape(-1), counted.reshape(-1), "add", weights.dtype)
    return totals


def _bins_of(values: Array, locate: Any, edges: Array | None, scale: float) -> Array:
    bins = blank(values, values.shape, np.int64)
    _locate(values.reshape(-1), edges, scale, bins.reshape(-1), locate)
    return bins


def _wide_weights(weights: Array) -> Array:
    """Add floats in double precision where the device has it, as NumPy does."""
    wide = np.result_type(weights.dtype, np.float64 if weights.device.has_float64 else np.float32)
    return weights.astype(wide, copy=False)


@small_by_numpy()
def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0) -> Array:
    """Return how often each non-negative integer occurs, or the sum of its weights."""
    x, *weighted = as_arrays(x, *([] if weights is None else [weights]))
    if x.ndim != 1 or any(each.shape != x.shape for each in weighted):
        raise ValueError("bincount: a vector is needed, and weights of the same length")
    if (x.size and x.dtype.kind not in "biu") or any(each.dtype.kind == "c" for each in weighted):
        raise TypeError(f"bincount: integers with real weights are needed, not {x.dtype}")
    if operator.index(minlength) < 0:
        raise ValueError(f"bincount: minlength cannot be {minlength}")
    low, high = asarray([x.min(), x.max()]).tolist() if x.size else (0, -1)
    if low < 0:
        raise ValueError(f"bincount: the integers cannot be negative, as {low} is")
    return _tally(
        x[None], max(high + 1, minlength), _wide_weights(weighted[0])[None] if weighted else None
    )[0]


def histogram_bin_edges(
    a: ArrayLike,
    bins: ArrayLike = 10,
    range: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> Array:
    """Return the edges that `histogram` would use."""
    a = asarray(a)
    return asarray(_host_edges(a, bins, range, weights), device=a.device)


def _host_edges(a: Array, bins: Any, limits: Any, weights: Any = None) -> Any:
    """Let NumPy make and check the edges, from no more of the data than it needs."""
    if a.dtype.kind == "c":
        raise TypeError("a histogram needs real numbers")
    sample = np.empty(0, np.uint8 if a.dtype == bool else a.dtype)
    bins = np.asarray(bins) if isinstance(bins, Array) else bins
    if isinstance(bins, str):
        if weights is not None:
            raise TypeError(f"bins={bins!r} cannot be estimated for weighted data")
        if a.device.is_gpu:
            note("host_fallbacks", f"histogram with bins={bins!r}")
        sample = np.asarray(a).astype(sample.dtype)
    elif limits is None and not np.ndim(bins) and a.size:
        sample = np.asarray(asarray([a.min(), a.max()])).astype(sample.dtype)
    if limits is not None:
        limits = tuple(np.asarray(each)[()] if isinstance(each, Array) else each for each in limits)
    edges = np.histogram_bin_edges(sample, bins, limits)
    return edges if a.device.supports(edges.dtype) else edges.astype(np.float32)


def _binning(a: Array, edges: Any, even: bool) -> tuple[Any, Array, float]:
    compared = edges.astype(
        np.result_type(edges.dtype, a.dtype) if a.device.has_float64 else np.float32
    )
    width = float(edges[-1]) - float(edges[0]) if even else 0
    scale = (len(edges) - 1) / width if width else 0.0
    even = even and compared.itemsize >= 4 and 1e-30 < scale < 1e30 and len(edges) < 2**24
    return _even_bin if even else _searched_bin, asarray(compared, device=a.device), scale


# Weights are left out, as NumPy subtracts running sums of them, so one bin can spoil the next.
@small_by_numpy(lambda a, edges, even: np.histogram(a, edges)[0])
def _counts(a: Array, edges: Any, even: bool) -> Array:
    rows = a.reshape(1, -1)
    return _tally(rows, max(len(edges) - 1, 0), None, *_binning(a, edges, even))[0]


def histogram(
    a: ArrayLike,
    bins: ArrayLike = 10,
    range: ArrayLike | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
    *,
    axis: int | None = None,
) -> tuple[Array, Array]:
    """Return the counts and the edges of the bins. With `axis`, each line has its own."""
    a, *weighted = as_arrays(a, *([] if weights is None else [weights]))
    if any(each.shape != a.shape for each in weighted):
        raise ValueError(
            f"histogram: weights of shape {weighted[0].shape} do not match shape {a.shape}"
        )
    edges = _host_edges(a, bins, range, weights)
    lines, along_axis = flat_or_axis(a, axis)
    even = isinstance(bins, str) or not np.ndim(bins)
    if axis is None and not weighted:
        counts = _counts(a.view(np.uint8) if a.dtype == bool else a, edges, even)
    else:
        given = [as_rows(each.reshape(lines.shape), along_axis) for each in weighted]
        wide = [_wide_weights(each) if each.dtype.kind in "fc" else each for each in given]
        rows = _tally(
            as_rows(lines, along_axis),
            max(len(edges) - 1, 0),
            wide[0] if wide else None,
            *_binning(a, edges, even),
        )
        counts = from_rows(
            rows.astype(given[0].dtype, copy=False) if given else rows, lines.shape, along_axis
        )
    if density:
        widths = np.diff(edges).astype(float).reshape(-1, *(1,) * (counts.ndim - along_axis - 1))
        counts = counts / widths / counts.sum(along_axis, keepdims=True)
    return counts, asarray(edges, device=a.device)


def histogramdd(
    sample: ArrayLike,
    bins: int | SequenceLike = 10,
    range: SequenceLike | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, list[Array]]:
    """Count points, given as rows or as a sequence of coordinate vectors, in a grid of bins."""
    points = asarray(sample) if hasattr(sample, "shape") else asarray(sample).T
    points = points.reshape(len(points), 1) if points.ndim == 1 else points
    count = points.shape[1]
    per_axis: Any = [bins] * count if isscalar(bins) else bins
    if len(per_axis) != count or (range is not None and len(range) != count):
        raise ValueError(
            f"histogramdd: bins and range need an entry for each of {count} coordinates"
        )
    flat: Any = 0
    all_edges = []
    for axis, (own, limits) in enumerate(
        zip(per_axis, [None] * count if range is None else range, strict=True)
    ):
        column = along(points, 1, axis)
        if isscalar(own) and not isinstance(own, str) and own < 1:
            raise ValueError(f"histogramdd: an axis needs one bin at least, not {own}")
        if limits is not None:
            limits = [np.float64(each) if type(each) in (int, float) else each for each in limits]
        all_edges.append(edges := _host_edges(column, own, limits))
        at = _bins_of(column, *_binning(column, edges, even=False))
        flat = select((at < 0) | (flat < 0), -1, flat * (len(edges) - 1) + at)
    shape = [len(edges) - 1 for edges in all_edges]
    wide = (
        None
        if weights is None
        else _wide_weights(as_arrays(points, weights)[1]).reshape(1, len(points))
    )
    counts = _wide_weights(_tally(flat[None], math.prod(shape), wide)).reshape(shape)
    if density:
        widths = np.ix_(*map(np.diff, all_edges))
        counts = reduce(operator.truediv, widths, counts) / counts.sum()
    return counts, [asarray(edges, device=points.device) for edges in all_edges]


def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: int | SequenceLike = 10,
    range: SequenceLike | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array, Array]:
    """Count pairs in a grid of bins; return the counts and the edges along `x` and `y`."""
    if not isscalar(bins) and len(cast(SequenceLike, bins)) != 2:
        bins = [bins, bins]
    counts, (across, down) = histogramdd(as_arrays(x, y), bins, range, density, weights)
    return counts, across, down
