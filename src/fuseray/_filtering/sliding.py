"""Slide windows of any size along any axes.

What does not suit a tile is done on a padded copy. Flattened, that has each tap at a fixed distance
from the window's corner, so a kernel needs to know nothing of shapes or borders.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._array import Array
from .._array.creation import asarray
from .._array.primitives import is_recorded
from .._array.views import moveaxis
from .._kernel.vocabulary import Const, In, Out, groups, parallel, private
from .._numpy.common import blank, unchecked_kernel
from .._numpy.manipulation import flip
from .._numpy.maths.correlation import convolve_part
from .._numpy.padding import pad_with_border
from .._numpy.sorting.radix import ascending_key
from .borders import pad_mode
from .rules import (
    EVEN_SUM,
    EXTREMES,
    MEAN,
    ODD_SUM,
    WEIGHTED_SUM,
    Rank,
    fold_step,
    from_work,
    key_dtype,
    select_by_network,
)
from .tiles import MOST_RANKED, filter_tiles, plan_tiles
from .window import Reach, Window, table

CHUNK = 1024
_SLAB = 1 << 24
_LINEAR = (WEIGHTED_SUM, EVEN_SUM, ODD_SUM, MEAN)


@unchecked_kernel
def _fold_taps(values: In, taps: In, weights: In, out: Out, count: int, rule: Const) -> None:
    for chunk in groups(count, CHUNK):
        totals, first = private(chunk, values.dtype), taps[0]
        for i in parallel(chunk):
            totals[i] = rule.term(values[i + first], weights[0])
        for k in range(1, len(taps)):
            tap, weight = taps[k], weights[k]
            for i in parallel(chunk):
                totals[i] = fold_step(totals[i], values, i, first, tap, weight, rule)
        for i in parallel(chunk):
            out[i] = from_work(rule.finish(totals[i], weights[0]), rule, out.dtype)


@unchecked_kernel
def _rank_few(keys: In, taps: In, out: Out, count: int, size: Const, rule: Const) -> None:
    for chunk in groups(count, CHUNK // 4):
        chosen = private(chunk, keys.dtype)
        for i in parallel(chunk):
            chosen[i] = select_by_network(keys, i, taps, size, rule.place)
        for i in parallel(chunk):
            out[i] = from_work(chosen[i], rule, out.dtype)


@unchecked_kernel
def _rank_many(keys: In, taps: In, out: Out, count: int, place: int) -> None:
    """Find each key from its highest bit down, by counting the keys below a guess."""
    for chunk in groups(count, CHUNK):
        guesses, below = private(chunk, keys.dtype), private(chunk, np.int32)
        for i in parallel(chunk):
            guesses[i] = 0
        for shift in range(8 * keys.dtype.itemsize - 1, -1, -1):
            bit = keys.dtype.type(1) << keys.dtype.type(shift)
            for i in parallel(chunk):
                guesses[i], below[i] = guesses[i] | bit, 0
            for k in range(len(taps)):
                tap = taps[k]
                for i in parallel(chunk):
                    below[i] += keys[i + tap] < guesses[i]
            for i in parallel(chunk):
                guesses[i] = np.where(below[i] > place, guesses[i] ^ bit, guesses[i])
        for i in parallel(chunk):
            out[i] = from_work(guesses[i], Rank(0), out.dtype)


def extended(image: Array, reaches: Sequence[Reach], cval: Any = 0) -> Array:
    """Return the image with as much around it as a window reaches."""
    for axis, length, before, mode in reaches:
        widths = [(0, 0)] * image.ndim
        widths[axis] = before, length - 1 - before
        image = pad_with_border(image, widths, pad_mode(mode), cval)
    return image


class Padded:
    """An `extended` image as a vector."""

    def __init__(self, image: Array, reaches: Sequence[Reach], cval: Any = 0) -> None:
        self.inside = tuple(map(slice, image.shape))
        image = extended(image, reaches, cval)
        self.shape, self.values = image.shape, image.reshape(-1)
        self.strides = [math.prod(image.shape[reach.axis + 1 :]) for reach in reaches]
        spans = (
            step * (reach.length - 1) for step, reach in zip(self.strides, reaches, strict=True)
        )
        self.count = image.size - sum(spans)
        """How many positions have a whole window after them."""

    def crop(self, results: Array) -> Array:
        """Return the image's part of a vector with a result at each window's first corner."""
        return results.reshape(self.shape)[self.inside].copy()


def _filter_padded(image: Array, window: Window, cval: Any, work: Any, dtype: Any) -> Array:
    rule, size = window.rule, len(window.taps)
    padded = Padded(image.astype(cval.dtype, copy=False), window.reaches, cval)
    taps = table(tuple(window.offsets(padded.strides).tolist()), np.int64, image.device)
    out = blank(image, padded.values.shape, dtype)
    if not isinstance(rule, Rank):
        weights = table(window.weights or (0,) * size, work, image.device)
        _fold_taps(padded.values, taps, weights, out, padded.count, rule)
    elif size <= MOST_RANKED:
        _rank_few(ascending_key(padded.values), taps, out, padded.count, size, rule)
    else:
        _rank_many(ascending_key(padded.values), taps, out, padded.count, rule.place)
    return padded.crop(out)


def _filter_in_slabs(image: Array, window: Window, cval: Any, work: Any, dtype: Any) -> Array:
    """Bound the memory and the idle work where padding would be most of a copy, as on channels."""
    axes = [reach.axis for reach in window.reaches]
    lengths = [image.shape[axis] for axis in axes]
    padded = math.prod(image.shape[r.axis] + r.length - 1 for r in window.reaches)
    if padded <= 2 * math.prod(lengths) or len(axes) == image.ndim:
        return _filter_padded(image, window, cval, work, dtype)
    front = tuple(range(len(axes)))
    moved = moveaxis(image, axes, front)
    columns = moved.reshape(*lengths, -1)
    reaches = tuple(reach._replace(axis=axis) for axis, reach in enumerate(window.reaches))
    out, width = blank(image, columns.shape, dtype), max(_SLAB // padded, 1)
    for start in range(0, columns.shape[-1], width):
        slab = (..., slice(start, start + width))
        out[slab] = _filter_padded(
            columns[slab], window._replace(reaches=reaches), cval, work, dtype
        )
    return moveaxis(out.reshape(moved.shape), front, axes).copy()


def _can_follow(window: Window, cval: Any) -> bool:
    """Tell whether the window before it, applied to the border, gives this one's border."""
    return window.reaches[0].mode != "constant" or not cval or window.rule in EXTREMES


def _all_weights(window: Window, ndim: int) -> Any:
    """Return the weight at each place of a linear window, with an axis for each of the image."""
    lengths = {reach.axis: reach.length for reach in window.reaches}
    weights, taps = np.zeros([lengths.get(axis, 1) for axis in range(ndim)]), np.array(window.taps)
    weights.flat[taps] = 1 / len(taps) if window.rule == MEAN else window.weights
    if window.rule in (EVEN_SUM, ODD_SUM):
        mirrored = weights.flat[taps[1:]]
        weights.flat[2 * taps[0] - taps[1:]] = mirrored if window.rule == EVEN_SUM else -mirrored
    return weights


def weighted_sums(image: Array, weights: Array, reaches: Sequence[Reach], cval: Any) -> Array:
    """Correlate by functions that `grad` can follow. The weights have as many axes as the image."""
    first = reaches[0].axis
    starts, padded = [n - 1 for n in weights.shape[first:]], extended(image, reaches, cval)
    return convolve_part(padded, flip(weights), starts, image.shape[first:])


def slide(
    image: Array, windows: Sequence[Window], cval: Any, work: np.dtype[Any], dtype: np.dtype[Any]
) -> Array:
    """Apply the windows in turn, computing in `work` and giving each result in `dtype`.

    For a rank or an extreme, both are the image's dtype.
    """
    if not windows or not image.size:
        return image.astype(dtype)
    if not image.ndim:
        return slide(image[None], windows, cval, work, dtype).reshape(())
    cval, rest = work.type(cval), tuple(windows)
    if is_recorded(image) and dtype.kind == "f" and all(x.rule in _LINEAR for x in rest):
        for window in rest:
            weights = asarray(_all_weights(window, image.ndim), work, device=image.device)
            image = weighted_sums(image, weights, window.reaches, cval).astype(dtype, copy=False)
        return image
    held = key_dtype(rest[0].rule, work)
    while rest:
        for count in (2, 1) if len(rest) > 1 and _can_follow(rest[1], cval) else (1,):
            if plan := plan_tiles(image.shape, rest[:count], held, image.device):
                image = filter_tiles(image, plan, cval, dtype)
                break
        else:
            image = _filter_in_slabs(image, rest[0], cval, work, dtype)
        rest = rest[count:]
    return image
