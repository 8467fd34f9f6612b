"""Read an image on a grid between its pixels, one axis after another."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from .._array import Array, cells
from .._array.gathers import take_between
from .._array.operators import select
from .._array.primitives import is_recorded
from .._kernel.vocabulary import Const, In, Out, groups, local, parallel
from .._numpy.common import blank, unchecked_kernel
from .._runtime.base import Device
from ._common import widest_float
from ._taps import Sampling, Work, find_taps, index_dtype, stored

_CHUNK = 1024
_WIDE_ROW = 16
_LONGEST_KEPT_TABLE = 1 << 14


class Line(NamedTuple):
    """The positions `(i + before) * scale / divisor + after`, for `i` below `size`."""

    size: int
    before: float = 0.0
    scale: float = 1.0
    divisor: float = 1.0
    after: float = 0.0


def edge_to_edge(length: int, size: int) -> Line:
    return Line(size, 0.5, length / max(size, 1), after=-0.5)


def centre_to_centre(length: int, size: int) -> Line:
    return Line(size, scale=(length - 1) / (size - 1) if size > 1 else 1.0)


@unchecked_kernel
def _fill_tables(
    pixels: Out,
    weights: Out,
    length: int,
    channels: int,
    before: float,
    scale: float,
    divisor: float,
    after: float,
    real: Const,
    sampling: Const,
) -> None:
    for i in parallel(range(pixels.shape[1])):
        step, channel = divmod(i, channels)
        taps = local((1, len(sampling.taps)), (pixels.dtype, weights.dtype, np.bool_))
        index = pixels.dtype.type
        position = (real.type(step) + before) * scale / divisor + after
        has_value = find_taps(taps, 0, position, index(length), index(channels), sampling)
        offsets, shares, misses = taps
        for k in sampling.taps:
            pixels[k, i] = -1 if misses[0, k] or not has_value else offsets[0, k] + channel
            weights[k, i] = shares[0, k]


@functools.lru_cache(64)
def _tables(
    line: Line, length: int, channels: int, sampling: Sampling, work: np.dtype[Any], device: Device
) -> tuple[Array, Array]:
    """Return the element that each tap of each position reads, or -1 for `cval`, and its weight."""
    shape = len(sampling.taps), line.size * channels
    pixels = cells.allocate(shape, index_dtype(length * channels), device)
    weights = cells.allocate(shape, work, device)
    _fill_tables(
        pixels, weights, length, channels, *line[1:], widest_float(device), sampling.within(length)
    )
    return pixels, weights


def _tap_value(source: Any, image: Any, row: Any, i: Any, pixel: Any, cval: Any, down: Any) -> Any:
    read = source[image, max(pixel, 0), i] if down else source[image, row, max(pixel, 0)]
    return np.where(pixel < 0, cval, stored(read, cval.dtype))


@unchecked_kernel
def _apply_tables(
    source: In, pixels: In, weights: In, out: Out, cval: Work, taps: Const, down: Const
) -> None:
    """Resample the middle one of three axes if `down`, and else the last."""
    for chunk in groups(out.shape[2], _CHUNK, out.shape[0] * out.shape[1]):
        image, row = divmod(chunk.batch, out.shape[1])
        for i in parallel(chunk):
            at = row if down else i
            first = _tap_value(source, image, row, i, pixels[0, at], cval, down)
            total, is_flat = cval.dtype.type(0), True
            if len(taps) > 1:
                for k in taps:
                    value = _tap_value(source, image, row, i, pixels[k, at], cval, down)
                    total += weights[k, at] * value
                    is_flat &= value == first
            # Rounded weights do not add up to exactly 1, and `cval` has to come through unchanged.
            out[image, row, i] = stored(np.where(is_flat, first, total), out.dtype)


def has_wide_rows(shape: tuple[int, ...], axis: int) -> bool:
    """Tell whether resampling an axis combines whole rows, which is cheaper than gathering."""
    return math.prod(shape[axis + 1 :]) >= _WIDE_ROW


def _in_array_code(lines: Array, pixels: Array, weights: Array, cval: np.generic) -> Array:
    """Resample the middle one of three axes in a way that `grad` can follow."""
    read = take_between(lines, pixels.astype(np.int64), 1, 2)
    values = select(pixels[..., None] < 0, cval, read)
    return values[:, 0] if len(pixels) == 1 else (values * weights[..., None]).sum(1)


def sample_line(
    image: Array, axis: int, line: Line, sampling: Sampling, cval: np.generic, dtype: np.dtype[Any]
) -> Array:
    """Sample one axis at the positions of `line`, computing in the dtype of `cval`."""
    before, length, after = image.shape[:axis], image.shape[axis], image.shape[axis + 1 :]
    outer, inner, down = math.prod(before), math.prod(after), has_wide_rows(image.shape, axis)
    work = cval.dtype if len(sampling.taps) > 1 else np.dtype(np.float32)
    channels = 1 if down else inner
    make = _tables if line.size * channels <= _LONGEST_KEPT_TABLE else _tables.__wrapped__
    tables = make(line, length, channels, sampling, work, image.device)
    if is_recorded(image) and dtype.kind == "f":
        lines = image.reshape(outer, length, inner) if down else image.reshape(outer, -1, 1)
        return _in_array_code(lines, *tables, cval).astype(dtype).reshape(*before, -1, *after)
    out = blank(image, (*before, line.size, *after), dtype)
    rows = (outer, -1, inner) if down else (1, outer, -1)
    _apply_tables(image.reshape(rows), *tables, out.reshape(rows), cval, sampling.taps, down)
    return out
