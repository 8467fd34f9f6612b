"""Compare a template with every window of an image."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import one_of
from .._array import Array
from .._array.elementwise import clip
from .._array.operators import select
from .._array.views import broadcast_to, moveaxis
from .._filtering.rules import each_below
from .._kernel.vocabulary import Const, In, InOut, Out, fma, groups, parallel, popcount, private
from .._numpy import ufuncs
from .._numpy.common import blank, unchecked_kernel
from .._numpy.manipulation import ascontiguousarray
from .._numpy.padding import pad
from ..image._common import float_dtype, real_image, with_operands

_METRICS = ("sad", "zsad", "lsad", "ssd", "zssd", "lssd", "ncc", "zncc", "shd")
_BLOCK = each_below(8)
_TALL = 6
"""From this height on, two windows share enough rows to be summed together."""


class _Sum(NamedTuple):
    """One of the up to four sums that an item keeps."""

    slot: int
    below: int
    """How far its window lies below the item's first."""
    plane: int
    add: Any


def _absolute(total: Any, pixel: Any, tap: Any) -> Any:
    return total + abs(pixel - tap)


def _squared(total: Any, pixel: Any, tap: Any) -> Any:
    return fma(pixel - tap, pixel - tap, total)


def _times(total: Any, pixel: Any, tap: Any) -> Any:
    return fma(pixel, tap, total)


def _energy(total: Any, pixel: Any, tap: Any) -> Any:
    return fma(pixel, pixel, total)


def _magnitude(total: Any, pixel: Any, tap: Any) -> Any:
    return total + abs(pixel)


def _itself(total: Any, pixel: Any, tap: Any) -> Any:
    return total + pixel


def _differing_bits(total: Any, pixel: Any, tap: Any) -> Any:
    return total + popcount(pixel ^ tap)


def _unchanged(pixel: Any, tap: Any, settings: Any, window: Any) -> Any:
    return pixel, tap


def _less_mean(pixel: Any, tap: Any, settings: Any, window: Any) -> Any:
    return (pixel - settings[0][window]) - settings[1][window], tap


def _scaled(pixel: Any, tap: Any, settings: Any, window: Any) -> Any:
    return pixel * settings[0][window], tap


def _scaled_and_shifted(pixel: Any, tap: Any, settings: Any, window: Any) -> Any:
    return fma(pixel, settings[0][window], settings[1][window]), tap


def _with_scaled_tap(pixel: Any, tap: Any, settings: Any, window: Any) -> Any:
    return pixel, tap * settings[0][window]


def _add_tap(inputs: Any, sums: Any, of_row: Any, place: Any, row: Any, column: Any) -> None:
    """Add a pixel to each of the sums. `row` counts from the top of the upper window."""
    (image, template, adjust, settings), (channel, y, x, last) = inputs, place
    read = image[channel, min(y + row, image.shape[1] - 1), x + column]
    for each in sums:
        tap = template[channel, min(max(row - each.below, 0), template.shape[1] - 1), column]
        pixel, factor = adjust(read, tap, settings, (channel, min(y + each.below, last), x))
        of_row[each.slot][x] = each.add(of_row[each.slot][x], pixel, factor)


def _four_sums(chunk: Any, dtype: Any) -> Any:
    return (
        private(chunk, dtype),
        private(chunk, dtype),
        private(chunk, dtype),
        private(chunk, dtype),
    )


@unchecked_kernel
def _sum_windows(
    image: In, template: In, first_setting: In, second_setting: In, out: Out, adjust: Const,
    sums: Const,
) -> None:  # fmt: skip
    """Sum terms of the pixels and taps that `adjust` gives with each window's own settings."""
    _, channels, height, width = out.shape
    rows, columns, windows = template.shape[1], template.shape[2], sums[-1].below + 1
    in_blocks = columns - columns % len(_BLOCK)
    inputs = image, template, adjust, (first_setting, second_setting)
    for chunk in groups(width, 256, channels * ((height + windows - 1) // windows)):
        band, channel = divmod(chunk.batch, channels)
        y = band * windows
        # Summing each row by itself keeps the rounding error of a large template small.
        totals, of_row = _four_sums(chunk, out.dtype), _four_sums(chunk, out.dtype)
        for x in parallel(chunk):
            for each in sums:
                totals[each.slot][x], of_row[each.slot][x] = 0, 0
        for row in range(rows + windows - 1):
            for first in range(0, in_blocks, len(_BLOCK)):
                for x in parallel(chunk):
                    for step in _BLOCK:
                        _add_tap(
                            inputs, sums, of_row, (channel, y, x, height - 1), row, first + step
                        )
            for column in range(in_blocks, columns):
                for x in parallel(chunk):
                    _add_tap(inputs, sums, of_row, (channel, y, x, height - 1), row, column)
            for x in parallel(chunk):
                for each in sums:
                    is_in_window = (row >= each.below) & (row < each.below + rows)
                    totals[each.slot][x] += np.where(is_in_window, of_row[each.slot][x], 0)
                    of_row[each.slot][x] = 0
        for x in parallel(chunk):
            for each in sums:
                if y + each.below < height:
                    out[each.plane, channel, y + each.below, x] = totals[each.slot][x]


def _windows(
    terms: tuple[Any, ...],
    padded: Array,
    template: Array,
    adjust: Any = _unchanged,
    first_setting: Array | None = None,
    second_setting: Array | None = None,
) -> Array:
    """Return a stack with the sums of each term."""
    (channels, height, width), (_, rows, columns) = padded.shape, template.shape
    dtype = np.int64 if _differing_bits in terms else padded.dtype
    out = blank(padded, (len(terms), channels, height - rows + 1, width - columns + 1), dtype)
    windows = range(2 if rows >= _TALL and columns > 1 else 1)
    sums = tuple(
        _Sum(below * len(terms) + plane, below, plane, add)
        for below in windows
        for plane, add in enumerate(terms)
    )
    _sum_windows(padded, template, first_setting, second_setting, out, adjust, sums)
    return out


def _box_sums(term: Any, padded: Array, template: Array) -> Array:
    """Sum a term of the pixels alone, along the rows and then down."""
    (of_rows,) = _windows((term,), padded, template[:, :1])
    return _windows((_itself,), of_rows, template[:, :, :1])[0]


@unchecked_kernel
def _sum_along(image: In, out: InOut, columns: int) -> None:
    """Sum the differences of so many pixels from the first of them, and the absolute ones."""
    _, channels, height, width = out.shape
    for chunk in groups(width, 1024, channels * height):
        channel, y = divmod(chunk.batch, height)
        for x in parallel(chunk):
            out[0, channel, y, x], out[1, channel, y, x] = 0, 0
        for column in range(1, columns):
            for x in parallel(chunk):
                difference = image[channel, y, x + column] - image[channel, y, x]
                out[0, channel, y, x] += difference
                out[1, channel, y, x] += abs(difference)


@unchecked_kernel
def _sum_down(image: In, of_rows: In, out: InOut, rows: int, columns: int) -> None:
    """Extend the sums of `_sum_along` to whole windows."""
    _, channels, height, width = out.shape
    for chunk in groups(width, 1024, channels * height):
        channel, y = divmod(chunk.batch, height)
        for x in parallel(chunk):
            out[0, channel, y, x], out[1, channel, y, x] = 0, 0
        for row in range(y, y + rows):
            for x in parallel(chunk):
                step = out.dtype(columns) * (image[channel, row, x] - image[channel, y, x])
                out[0, channel, y, x] += of_rows[0, channel, row, x] + step
                out[1, channel, y, x] += of_rows[1, channel, row, x] + abs(step)


def _about_corners(padded: Array, template: Array) -> tuple[Array, Array, Array]:
    """Return each window's first pixel, its mean less that pixel, and a measure of its contrast.

    Only differences of pixels are summed. So an offset costs no precision, and a flat window
    gives exact zeros.
    """
    (channels, padded_height, padded_width), (_, rows, columns) = padded.shape, template.shape
    height, width = padded_height - rows + 1, padded_width - columns + 1
    of_rows = blank(padded, (2, channels, padded_height, width), padded.dtype)
    sums = blank(padded, (2, channels, height, width), padded.dtype)
    _sum_along(padded, of_rows, columns)
    _sum_down(padded, of_rows, sums, rows, columns)
    return padded[:, :height, :width], sums[0] / (rows * columns), sums[1]


def _centred(template: Array) -> Array:
    differences = template - template[:, :1, :1]
    return differences - differences.mean((1, 2), keepdims=True)


def _normalising_gain(size: Array) -> Array:
    """Return the power of two that takes `size` to about 1, so that squares stay in range."""
    least = np.finfo(size.dtype).tiny
    exponent = ufuncs.log2(ufuncs.fmin(ufuncs.fmax(size, least), 1 / least)).astype(np.int32)
    return select(size == 0, 1, ufuncs.ldexp(size.dtype.type(1), -exponent))


def _correlation(padded: Array, template: Array, is_centred: bool) -> Array:
    taps = _centred(template) if is_centred else template
    taps = taps * _normalising_gain(abs(taps).max((1, 2), keepdims=True))
    if is_centred:
        corners, rise, contrast = _about_corners(padded, template)
        means, gains = corners + rise, _normalising_gain(contrast)
        products, energies = _windows(
            (_times, _energy), padded, taps, _scaled_and_shifted, gains, -means * gains
        )
        # The means are rounded, which adds this to every pixel of a window.
        residues = ((corners - means) + rise) * gains
        energies = ufuncs.maximum(energies - template[0].size * (residues * residues), 0)
    else:
        gains = _normalising_gain(_box_sums(_magnitude, padded, template))
        products, energies = _windows((_times, _energy), padded, taps, _scaled, gains)
    norms = ufuncs.sqrt(energies * (taps * taps).sum((1, 2), keepdims=True))
    return select(norms == 0, 0, clip(products / norms, -1, 1))


def _measure(metric: str, padded: Array, template: Array) -> Array:
    if metric == "shd":
        return _windows((_differing_bits,), padded, template)[0]
    if metric.endswith("ncc"):
        return _correlation(padded, template, metric == "zncc")
    terms = (_absolute if metric.endswith("sad") else _squared,)
    if metric[0] == "z":
        corners, rise, _ = _about_corners(padded, template)
        return _windows(terms, padded, _centred(template), _less_mean, corners, rise)[0]
    if metric[0] == "l":
        gains = _box_sums(_itself, padded, template) / template.sum((1, 2), keepdims=True)
        return _windows(terms, padded, template, _with_scaled_tap, gains)[0]
    return _windows(terms, padded, template)[0]


def match_template(image: ArrayLike, template: ArrayLike, metric: str = "sad") -> Array:
    """Compare a template with the window that has its top left corner at each pixel.

    Parameters
    ----------
    image : array_like of shape (H, W) or (H, W, C)
        It is taken as zero beyond its border, so `result[: H - h + 1, : W - w + 1]` has the windows
        that lie inside. Each channel is matched on its own.
    template : array_like of shape (h, w) or (h, w, C)
    metric : {"sad", "zsad", "lsad", "ssd", "zssd", "lssd", "ncc", "zncc", "shd"}
        The sum of absolute or of squared differences, which is least at the best match; the
        normalised correlation, which is greatest there; or the number of differing bits of
        integers. With "z", the window and the template each lose their mean first. With "l", the
        template is scaled to the window's mean, so its own must not be zero.

    Returns
    -------
    Array of the image's shape
        float32 if that holds the inputs, and otherwise float64; int64 for "shd". A correlation
        with nothing but zeros is 0, and so is "zncc" where the window or the template is flat.

    Examples
    --------
    >>> match_template([[1, 2, 3, 9]], [[2, 3]]).tolist()
    [[2.0, 0.0, 7.0, 10.0]]
    """
    name = "match_template"
    image, template = (real_image(name, each, 2, 3) for each in with_operands(image, template))
    if not template.size or template.shape[2:] not in ((), image.shape[2:]):
        raise ValueError(
            f"{name}: the template must have pixels, and be grey or have the image's channels, "
            f"but its shape is {template.shape} and the image's {image.shape}"
        )
    if template.shape[0] > image.shape[0] or template.shape[1] > image.shape[1]:
        raise ValueError(
            f"{name}: the template must be no larger than the image, but its shape is "
            f"{template.shape} and the image's {image.shape}. Check the argument order."
        )
    dtype = np.result_type(image.dtype, template.dtype)
    if one_of(name, "metric", metric, _METRICS) != "shd":
        dtype = float_dtype(dtype, image.device)
    elif dtype.kind == "f":
        raise TypeError(
            f'{name}: metric="shd" needs integers, not {image.dtype} and {template.dtype}'
        )
    elif dtype.kind == "b":
        dtype = np.dtype(np.uint8)
    planes, taps = (
        (each[None] if each.ndim == 2 else moveaxis(each, 2, 0)).astype(dtype)
        for each in (image, template)
    )
    _, rows, columns = taps.shape
    padded = pad(planes, ((0, 0), (0, rows - 1), (0, columns - 1)))
    result = _measure(metric, padded, broadcast_to(taps, (len(planes), rows, columns)))
    return result[0] if image.ndim == 2 else ascontiguousarray(moveaxis(result, 0, 2))
