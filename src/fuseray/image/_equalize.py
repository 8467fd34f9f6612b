"""Histogram equalisation, as in `skimage.exposure`."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import chosen_axes, whole_number
from .._array import Array
from .._array.core import Axis
from .._array.creation import asarray
from .._array.elementwise import clip
from .._array.operators import select
from .._array.views import broadcast_to, moveaxis
from .._numpy import ufuncs
from .._numpy.common import pick_in_rows
from .._numpy.scans import cumsum
from .._numpy.statistics import histograms
from ._common import real_image, widest_float, with_operands
from ._intensity import result_float

_MOST_LEVELS = 1 << 26


def equalize_hist(
    image: ArrayLike,
    nbins: int = 256,
    mask: ArrayLike | None = None,
    *,
    axes: Axis = None,
    histogram: tuple[ArrayLike, ArrayLike] | None = None,
) -> Array:
    """Replace each pixel by the share of the pixels that are no brighter, from 0 to 1.

    Parameters
    ----------
    nbins : int
        The bins for floats. Integers have one for each value.
    mask : array_like of bool, optional
        The pixels that are counted. NaN and infinities never are.
    axes : sequence of int, optional
        The axes that share a histogram, by default all.
    histogram : (counts, edges), optional
        Evenly spaced bins, as `fr.histogram` returns them, to use in place of the image's own.

    Examples
    --------
    >>> fr.image.equalize_hist(np.uint8([3, 200, 3, 9])).tolist()
    [0.5, 1.0, 0.5, 0.75]
    """
    name = "equalize_hist"
    image, nbins = real_image(name, image), whole_number(name, "nbins", nbins, 1)
    axes, dtype = chosen_axes(name, axes, image.ndim), result_float(image)
    last = range(image.ndim - len(axes), image.ndim)
    moved = moveaxis(image, axes, last)
    if histogram is not None and mask is not None:
        raise ValueError(f"{name}: a mask has no use beside a histogram that is given")
    if not image.size:
        return image.astype(dtype)
    rows = moved.reshape(-1, math.prod(moved.shape[last.start :]))
    counted = None
    if mask is not None:
        chosen = with_operands(image, mask)[1]
        if chosen.shape != image.shape[: chosen.ndim]:
            raise ValueError(
                f"{name}: a mask of shape {chosen.shape} does not fit shape {image.shape}"
            )
        spread = broadcast_to(
            chosen[(..., *(None,) * (image.ndim - chosen.ndim))] != 0, image.shape
        )
        counted = moveaxis(spread, axes, last).reshape(rows.shape)
    if histogram is not None:
        shares = _by_histogram(*with_operands(rows.astype(dtype, copy=False), *histogram))
    elif image.dtype.kind == "f":
        shares = _by_bins(rows.astype(dtype, copy=False), counted, nbins)
    else:
        shares = _by_levels(rows, counted)
    return asarray(moveaxis(shares.reshape(moved.shape), last, axes), dtype, order="C")


def _running_shares(counts: Array) -> Array:
    running = cumsum(counts, 1).astype(widest_float(counts.device))
    return running / running[:, -1:]


def _count(bins: Array, counted: Array | None, length: int) -> Array:
    kept = bins if counted is None else select(counted, bins, -1)
    return histograms.histogram(kept, length, (0, length), axis=1)[0]


def _by_levels(rows: Array, counted: Array | None) -> Array:
    rows = rows.astype(np.uint8) if rows.dtype == bool else rows
    low, high = np.iinfo(rows.dtype).min, np.iinfo(rows.dtype).max
    if rows.dtype.itemsize > 2 or len(rows) * (high - low) > _MOST_LEVELS:
        low, high = asarray([rows.min(), rows.max()]).tolist()
    if high - low > _MOST_LEVELS:
        raise ValueError(
            f"equalize_hist: integers from {low} to {high} are too many to have a bin each. "
            "Convert them to floats and choose nbins."
        )
    levels = (
        rows.astype(np.int32) - low if rows.dtype.itemsize < 4 else (rows - low).astype(np.int32)
    )
    shares = _running_shares(_count(levels, counted, high - low + 1))
    # A pixel darker than all that are counted is taken as the darkest of those.
    darkest = select(shares > 0, shares, 1).min(1, keepdims=True)
    return pick_in_rows(ufuncs.maximum(shares, darkest), levels)


def _by_bins(rows: Array, counted: Array | None, nbins: int) -> Array:
    """Count in the bins that `numpy.histogram` would choose for each row, without a wait."""
    counted = ufuncs.isfinite(rows) if counted is None else counted & ufuncs.isfinite(rows)
    low = select(counted, rows, np.inf).min(1, keepdims=True)
    high = select(counted, rows, -np.inf).max(1, keepdims=True)
    low, high = select(low == high, low - 0.5, low), select(low == high, high + 0.5, high)
    step = (high - low) / nbins
    guess = ufuncs.floor((rows - low) / step)
    bins = guess - (rows < guess * step + low) + (rows >= (guess + 1) * step + low)
    counts = _count(clip(bins, 0, nbins - 1).astype(np.int32), counted, nbins)
    return _between_centres(rows, counts, low, step)


def _by_histogram(rows: Array, counts: Array, edges: Array) -> Array:
    if counts.ndim != 1 or not counts.size or edges.shape != (len(counts) + 1,):
        raise ValueError(
            "equalize_hist: histogram needs a vector of counts and one more edge, "
            f"but has shapes {counts.shape} and {edges.shape}"
        )
    low, step = edges[0], (edges[-1] - edges[0]) / len(counts)
    return _between_centres(rows.reshape(1, -1), counts[None], low, step)


def _between_centres(rows: Array, counts: Array, low: Array, step: Array) -> Array:
    shares, last = _running_shares(counts).astype(rows.dtype), counts.shape[1] - 1
    position = clip((rows - low) / step - 0.5, 0, last)
    below = clip(position.astype(np.int32), 0, last)
    before, after = (
        pick_in_rows(shares, below),
        pick_in_rows(shares, ufuncs.minimum(below + 1, last)),
    )
    return before + (after - before) * (position - below.astype(rows.dtype))
