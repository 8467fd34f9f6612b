"""Read an image between its pixels, taking each position by itself."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._array import Array, cells
from .._array.creation import as_arrays
from .._array.gathers import take_between
from .._array.operators import select
from .._array.primitives import is_recorded
from .._array.views import broadcast_to
from .._kernel.vocabulary import Const, In, Out, groups, local, parallel
from .._numpy.common import blank, positions, unchecked_kernel
from .._numpy.joining import stack
from ._common import widest_float
from ._taps import (
    FILLING_MODES,
    Sampling,
    Work,
    find_taps,
    index_dtype,
    list_taps,
    stored,
    tap_weights,
)

_MOST_WRITTEN_OUT = 64
_CHUNK = 1024
_MANY_PIXELS = 1 << 18
"""Fewer pixels do not repay compiling a second path, for the tiles that keep off the border."""
_READS_IN_FLIGHT = 16


def listed_position(table: Any, which: Any, axis: Any, y: Any, x: Any) -> Any:
    return table[axis, x]


def affine_position(table: Any, which: Any, axis: Any, y: Any, x: Any) -> Any:
    """Read a matrix with a row for each axis, and columns for 1, y and x."""
    row, column = table.dtype.type(y), table.dtype.type(x)
    return table[which, axis, 0] + row * table[which, axis, 1] + column * table[which, axis, 2]


def projected_position(table: Any, which: Any, axis: Any, y: Any, x: Any) -> Any:
    """Read the same, with a third row for the divisor."""
    return affine_position(table, which, axis, y, x) / affine_position(table, which, 2, y, x)


@dataclass(frozen=True, eq=False)
class _Plan:
    position: Callable[..., Any]
    sampling: Sampling
    axes: tuple[int, ...]
    """The sampled axes, from the last to the first."""
    lines: tuple[int, ...]
    """The lines of taps after the first. Like `channels`, it is empty if too long to write out."""
    channels: tuple[int, ...]
    real: np.dtype[Any]
    integer: np.dtype[Any]
    width: int
    """The columns of a tile. A tilted row crosses many rows, so compact tiles spare the caches."""
    rise: int
    """How many rows of a tile run side by side."""
    steps: tuple[int, ...] = (0,)
    """The rows that an item does in one turn, so that a GPU waits for all their reads at once."""
    inside: _Plan | None = None
    """The plan for whole tiles whose taps all lie in the image."""


@functools.cache
def _plan(
    position: Any, sampling: Sampling, ndim: int, channels: int, real: Any, integer: Any, tall: bool
) -> _Plan:
    lines = len(sampling.taps) ** (ndim - 1)
    reads = lines * len(sampling.taps)
    return _Plan(
        position,
        sampling,
        tuple(reversed(range(ndim))),
        tuple(range(1, lines)) if reads <= _MOST_WRITTEN_OUT else (),
        tuple(range(channels)) if channels <= max(_MOST_WRITTEN_OUT // reads, 1) else (),
        real,
        integer,
        *((32, 8) if tall else (_CHUNK if position is listed_position else 256, 1)),
    )


@functools.cache
def _with_inside(plan: _Plan) -> _Plan:
    reads = len(plan.sampling.taps) ** len(plan.axes) * (len(plan.channels) or _READS_IN_FLIGHT)
    together = next((n for n in (4, 2) if n * reads <= _READS_IN_FLIGHT and plan.rise > 1), 1)
    steps = tuple(range(0, together * plan.rise, plan.rise))
    return replace(
        plan, inside=replace(plan, sampling=replace(plan.sampling, mode="inside"), steps=steps)
    )


def _along_line(
    source: Any, image: Any, channel: Any, taps: Any, line: Any, cval: Any, plan: Any
) -> Any:
    """Return the weighted sum of one line of taps along the last axis."""
    offsets, weights, misses = taps
    count, last = len(plan.sampling.taps), len(plan.axes) - 1
    start, share, is_missed = plan.integer.type(channel), weights.dtype.type(1), False
    for axis in plan.axes:
        if axis != last:
            tap = axis, line // count**axis % count
            start += offsets[tap]
            share *= weights[tap]
            is_missed |= misses[tap]
    total = cval.dtype.type(0)
    for k in plan.sampling.taps:
        read = stored(source[image, start + offsets[last, k]], cval.dtype)
        value = np.where(is_missed | misses[last, k], cval, read)
        total = value if count == 1 else total + weights[last, k] * value
    return total if count == 1 else share * total


def _sample(arrays: Any, place: Any, y: Any, x: Any, cval: Any, plan: Any) -> None:
    """Compute all channels of one pixel."""
    (source, grid, table, out), (image, which, plane) = arrays, place
    count, index = len(plan.sampling.taps), plan.integer.type
    channels = len(plan.channels) or grid.shape[-1]
    taps = local((len(plan.axes), count), (index, cval.dtype if count > 1 else plan.real, np.bool_))
    stride, has_value = index(channels), True
    for axis in plan.axes:
        position = plan.real.type(plan.position(table, which, axis, index(y), index(x)))
        length = index(grid.shape[axis + 1])
        has_value &= find_taps(taps, axis, position, length, stride, plan.sampling)
        stride *= length
    for channel in plan.channels or range(channels):
        total = _along_line(source, image, channel, taps, 0, cval, plan)
        if count > 1:
            for line in plan.lines or range(1, count ** (len(plan.axes) - 1)):
                total += _along_line(source, image, channel, taps, line, cval, plan)
        out[plane, y, x * channels + channel] = stored(np.where(has_value, total, cval), out.dtype)


def _sample_tile(arrays: Any, place: Any, rows: Any, chunk: Any, cval: Any, plan: Any) -> None:
    top, bottom = rows
    if plan.rise == 1:
        for y in range(top, bottom):
            for x in parallel(chunk):
                _sample(arrays, place, y, x, cval, plan)
    else:
        for i in parallel(range(plan.rise * plan.width)):
            # A warp takes 8 columns of 4 rows, which span few cache lines at any angle.
            band, column = divmod(i // 32 * 8, plan.width)
            x, first = chunk.start + column + i % 8, top + 4 * band + i // 8 % 4
            stop = bottom if x < chunk.stop else 0
            for y in range(first, stop, plan.rise * len(plan.steps)):
                for step in plan.steps:
                    _sample(arrays, place, y + step, x, cval, plan)


def _fill_tile(
    out: Any, plane: Any, rows: Any, chunk: Any, channels: Any, cval: Any, plan: Any
) -> None:
    lanes = 1 if plan.rise == 1 else plan.width
    for i in parallel(range(plan.rise * lanes)):
        for y in range(rows[0] + i // lanes, rows[1], plan.rise):
            for x in range(chunk.start * channels + i % lanes, chunk.stop * channels, lanes):
                out[plane, y, x] = stored(cval, out.dtype)


def _extremes(position: Any, table: Any, which: Any, axis: Any, corners: Any) -> Any:
    top, bottom, left, right = corners
    a, b = position(table, which, axis, top, left), position(table, which, axis, top, right)
    c, d = position(table, which, axis, bottom, left), position(table, which, axis, bottom, right)
    return (
        np.minimum(np.minimum(a, b), np.minimum(c, d)),
        np.maximum(np.maximum(a, b), np.maximum(c, d)),
    )


def _lies(grid: Any, table: Any, which: Any, corners: Any, plan: Any) -> Any:
    """Tell whether a tile's taps all lie in the image, and whether it is all `cval`.

    A tile lands between its corners, unless the horizon of a projection runs through it.
    """
    is_inside, is_outside, margin = True, False, len(plan.sampling.taps) // 2 + 1
    for axis in plan.axes:
        low, high = _extremes(plan.position, table, which, axis, corners)
        length = plan.real.type(grid.shape[axis + 1])
        is_inside &= (low >= margin) & (high < length - margin)
        is_outside |= (high < -margin) | (low > length + margin)
    is_convex = True
    if plan.position is projected_position:
        low, high = _extremes(affine_position, table, which, 2, corners)
        is_convex = (low > 0) | (high < 0)
    return is_inside & is_convex, is_outside & is_convex & (plan.sampling.mode in FILLING_MODES)


@unchecked_kernel
def _sample_points(
    source: In,
    grid: In,
    table: In,
    out: Out,
    width: int,
    planes: int,
    rows: int,
    bands: int,
    cval: Work,
    plan: Const,
) -> None:
    """Do so many `bands` of tiles of so many `rows`. `grid` is `source` with its axes apart.

    Each image has `planes` planes of `out`.
    """
    arrays, channels = (source, grid, table, out), len(plan.channels) or grid.shape[-1]
    for chunk in groups(width, plan.width, len(out) * bands):
        # There are fewer than 2**31 groups, and narrow divisions cost a GPU far less.
        plane, band = divmod(np.uint32(chunk.batch), np.uint32(bands))
        image = plane // np.uint32(planes) % np.uint32(len(source))
        place = image, plane % np.uint32(len(table)), plane
        top, bottom = int(band) * rows, min((int(band) + 1) * rows, out.shape[1])
        if plan.inside is None:
            _sample_tile(arrays, place, (top, bottom), chunk, cval, plan)
        else:
            index = plan.integer.type
            corners = index(top), index(bottom - 1), index(chunk.start), index(chunk.stop - 1)
            is_inside, is_outside = _lies(grid, table, place[1], corners, plan)
            if is_outside:
                _fill_tile(out, plane, (top, bottom), chunk, channels, cval, plan)
            elif is_inside & (bottom - top == rows):
                _sample_tile(arrays, place, (top, bottom), chunk, cval, plan.inside)
            else:
                _sample_tile(arrays, place, (top, bottom), chunk, cval, plan)


@unchecked_kernel
def _list_points(
    table: In, pixels: Out, fractions: Out, slopes: Out, rows: int, width: int, length: int,
    axis: Const, plan: Const,
) -> None:  # fmt: skip
    for i in parallel(range(len(fractions))):
        line, x = divmod(i, width)
        plane, y = divmod(line, rows)
        position = plan.real.type(plan.position(table, plane % len(table), axis, y, x))
        list_taps((pixels, fractions, slopes), i, position, np.int64(length), plan.sampling)


def _in_array_code(
    grid: Array, table: Array, shape: tuple[int, int, int, int], plan: _Plan, cval: np.generic
) -> Array:
    """Sample in a way that `grad` can follow, to the image and to listed positions."""
    (images, planes, height, width), count = shape, math.prod(shape)
    is_listed = plan.position is listed_position
    fixed = cells.detached(table) if is_listed else table
    index: Any = positions(grid, count) // (planes * height * width) % len(grid)
    shares: Any = 1
    is_missed = is_outside = index < 0
    for axis, length in enumerate(grid.shape[1:-1]):
        pixels = blank(grid, (len(plan.sampling.taps), count), np.int64)
        fractions, slopes = (blank(grid, (count,), np.result_type(cval, np.float32)) for _ in "fs")
        _list_points(fixed, pixels, fractions, slopes, height, width, length, axis, plan)
        is_outside = is_outside | (fractions != fractions)
        fractions = select(fractions != fractions, 0, fractions)
        if is_listed and is_recorded(table):
            # This adds zero, and with it the derivative.
            moved = select(is_outside.reshape(-1, width), 0, table[axis] - fixed[axis])
            fractions = fractions + slopes * moved.reshape(-1).astype(fractions.dtype)
        weights = [broadcast_to(x, (count,)) for x in tap_weights(fractions, plan.sampling)]
        # Each axis of the image adds one for its taps, before that of the points.
        index = index[..., None, :] * length + pixels
        is_missed = is_missed[..., None, :] | (pixels < 0)
        shares = (shares[..., None, :] if axis else 1) * stack(as_arrays(grid, *weights)[1:])
    read = take_between(grid.reshape(-1, grid.shape[-1]), index, 0, 1)
    terms = select(is_missed[..., None], cval, read) * shares[..., None]
    sums = terms.reshape(-1, count, grid.shape[-1]).sum(0)
    return select(is_outside[:, None], cval, sums).reshape(images * planes, height, -1)


def sample_points(
    grid: Array,
    position: Callable[..., Any],
    table: Array,
    shape: tuple[int, int, int, int],
    sampling: Sampling,
    cval: np.generic,
    dtype: np.dtype[Any],
) -> Array:
    """Sample images of shape (images, *lengths, channels) where `position` and its `table` say.

    `shape` is the result's images, planes, rows and columns, and the channels follow it. One image
    serves for any number. The samples are computed in the dtype of `cval`.
    """
    images, planes, height, width = shape
    lengths, source = grid.shape[1:-1], grid.reshape(len(grid), -1)
    plan = _plan(
        position,
        sampling.within(min(lengths)),
        len(lengths),
        grid.shape[-1] if grid.shape[-1] <= 4 else 0,
        widest_float(grid.device),
        index_dtype(max(source.shape[1], height, width)),
        grid.device.is_gpu and height > 1,
    )
    if is_recorded(grid, table) and dtype.kind == "f":
        return _in_array_code(grid, table, shape, plan, cval).astype(dtype)
    out = blank(grid, (images * planes, height, width * grid.shape[-1]), dtype)
    pixels, least_rows = images * planes * height * width, 16
    if position is not listed_position and height * width >= _MANY_PIXELS:
        plan, least_rows = _with_inside(plan), 32
    # Tall tiles spread a group's set-up over more pixels, but a small image needs enough groups.
    rows = min(max(pixels >> 16, least_rows), 128) // least_rows * least_rows
    _sample_points(source, grid, table, out, width, planes, rows, -(-height // rows), cval, plan)
    return out
