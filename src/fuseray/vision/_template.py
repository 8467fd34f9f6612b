"""Compare a template with every window of an image."""

from __future__ import annotations

from typing import Any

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
_BLOCK, _SHORT_BLOCK = each_below(8), each_below(4)
_TALL = 6
"""From this height on, two windows share enough rows to be summed together."""


def _absolute(total: Any, pixel: Any, tap: Any) -> Any:
    return total + abs(pixel - tap)


def _squared(total: Any, pixel: Any, tap: Any) -> Any:
    return fma(pixel - tap, pixel - tap, total)


def _times(total: Any, pixel: Any, tap: Any) -> Any:
    return fma(pixel, tap, total)


def _itself(total: Any, pixel: Any, tap: Any) -> Any:
    return total + pixel


def _differing_bits(total: Any, pixel: Any, tap: Any) -> Any:
    return total + popcount(pixel ^ tap)


def _unchanged(pixel: Any, first: Any, tap: Any, settings: Any, window: Any) -> Any:
    return pixel, tap


def _less_first(pixel: Any, first: Any, tap: Any, settings: Any, window: Any) -> Any:
    """All windows of an item share this difference from the first pixel of their row."""
    return pixel - first, tap


def _less_mean(pixel: Any, first: Any, tap: Any, settings: Any, window: Any) -> Any:
    return (pixel - settings[0][window]) - settings[1][window], tap


def _with_scaled_tap(pixel: Any, first: Any, tap: Any, settings: Any, window: Any) -> Any:
    return pixel, tap * settings[0][window]


def _sweep(chunk: Any, count: Any, block: Any, take: Any, given: Any) -> None:
    """Have each item `take` so many steps. For a block of them, its sums stay in registers."""
    in_blocks = count - count % len(block)
    for first in range(0, in_blocks, len(block)):
        for x in parallel(chunk):
            for step in block:
                take(given, x, first + step)
    for last in range(in_blocks, count):
        for x in parallel(chunk):
            take(given, x, last)


def _add_tap(given: Any, x: Any, column: Any) -> None:
    """Add a pixel to the sum of each window. `row` counts from the top of the uppermost."""
    (image, template, settings), (adjust, add, windows), of_row, (channel, y, last, row) = given
    down = min(y + row, image.shape[1] - 1)
    read, first = image[channel, down, x + column], image[channel, down, x]
    for below in windows:
        tap = template[channel, min(max(row - below, 0), template.shape[1] - 1), column]
        pixel, factor = adjust(read, first, tap, settings, (channel, min(y + below, last), x))
        of_row[below][x] = add(of_row[below][x], pixel, factor)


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
    add: Const, windows: Const,
) -> None:  # fmt: skip
    """Sum terms of the pixels and taps that `adjust` gives with each window's own settings."""
    channels, height, width = out.shape
    rows, columns, count = template.shape[1], template.shape[2], len(windows)
    inputs, terms = (image, template, (first_setting, second_setting)), (adjust, add, windows)
    for chunk in groups(width, 256, channels * ((height + count - 1) // count)):
        band, channel = divmod(chunk.batch, channels)
        y = band * count
        # Summing each row by itself keeps the rounding error of a large template small.
        totals, of_row = _four_sums(chunk, out.dtype), _four_sums(chunk, out.dtype)
        for x in parallel(chunk):
            for below in windows:
                totals[below][x], of_row[below][x] = 0, 0
        for row in range(rows + count - 1):
            given = inputs, terms, of_row, (channel, y, height - 1, row)
            _sweep(chunk, columns, _BLOCK, _add_tap, given)
            for x in parallel(chunk):
                for below in windows:
                    is_in_window = (row >= below) & (row < below + rows)
                    totals[below][x] += np.where(is_in_window, of_row[below][x], 0)
                    of_row[below][x] = 0
        for x in parallel(chunk):
            for below in windows:
                if y + below < height:
                    out[channel, y + below, x] = totals[below][x]


def _windows(
    add: Any,
    padded: Array,
    template: Array,
    adjust: Any = _unchanged,
    first_setting: Array | None = None,
    second_setting: Array | None = None,
) -> Array:
    """Return what `add` makes of the pixels and taps of each window."""
    (channels, height, width), (_, rows, columns) = padded.shape, template.shape
    dtype = np.int64 if add is _differing_bits else padded.dtype
    out = blank(padded, (channels, height - rows + 1, width - columns + 1), dtype)
    # A product is so cheap that loading the pixels is the limit, unless four windows share them.
    windows = 1 if rows < _TALL or columns == 1 else 4 if add is _times and rows >= 2 * _TALL else 2
    _sum_windows(
        padded, template, first_setting, second_setting, out, adjust, add, each_below(windows)
    )
    return out


def _box_sums(padded: Array, template: Array) -> Array:
    """Sum the pixels alone, along the rows and then down."""
    return _windows(_itself, _windows(_itself, padded, template[:, :1]), template[:, :, :1])


def _origin(image: Any, place: Any, is_centred: Any) -> Any:
    return image[place] if is_centred else image.dtype(0)


def _least(image: Array) -> float:
    return float(np.finfo(image.dtype).tiny)


def _gain(size: Any, least: Any) -> Any:
    """Return a factor that takes `size` to about 1, so that squares stay in range."""
    return 1 / np.fmin(np.fmax(size, least), 1 / least)


def _add_pixel(given: Any, x: Any, column: Any) -> None:
    image, channel, y, is_centred, (rises, sizes, _, _) = given
    step = image[channel, y, x + column] - _origin(image, (channel, y, x), is_centred)
    rises[x] += step
    sizes[x] += abs(step)


def _add_square(given: Any, x: Any, column: Any) -> None:
    image, channel, y, is_centred, (rises, _, gains, squares) = given
    step = image[channel, y, x + column] - _origin(image, (channel, y, x), is_centred)
    scaled = (step - rises[x]) * gains[x]
    squares[x] = fma(scaled, scaled, squares[x])


@unchecked_kernel
def _measure_rows(
    image: In, out: Out, columns: int, least: Const, is_centred: Const, has_norms: Const
) -> None:
    """For so many pixels from each on, sum their rises over the first, and find their norm."""
    _, channels, height, width = out.shape
    for chunk in groups(width, 512, channels * height):
        channel, y = divmod(chunk.batch, height)
        rises, sizes, gains, squares = _four_sums(chunk, out.dtype)
        for x in parallel(chunk):
            rises[x], sizes[x], squares[x] = 0, 0, 0
        given = image, channel, y, is_centred, (rises, sizes, gains, squares)
        _sweep(chunk, columns, _SHORT_BLOCK, _add_pixel, given)
        for x in parallel(chunk):
            total = rises[x] if is_centred else out.dtype(0)
            out[0, channel, y, x], rises[x] = total, total / out.dtype(columns)
            gains[x] = _gain(sizes[x], out.dtype(least))
        if has_norms:
            _sweep(chunk, columns, _SHORT_BLOCK, _add_square, given)
            for x in parallel(chunk):
                out[1, channel, y, x] = np.sqrt(squares[x]) / gains[x]


def _of_rows(padded: Array, template: Array, is_centred: bool, has_norms: bool) -> Array:
    """Only differences of pixels are summed. So an offset costs no precision, and a flat window
    gives exact zeros."""
    (channels, height, width), columns = padded.shape, template.shape[2]
    out = blank(padded, (1 + has_norms, channels, height, width - columns + 1), padded.dtype)
    _measure_rows(padded, out, columns, _least(padded), is_centred, has_norms)
    return out


def _row_of(window: Any, x: Any, row: Any) -> Any:
    """Return how far a row's first pixel rises over the window's, and the sum for all of them."""
    image, of_rows, channel, y, columns, is_centred = window
    first = _origin(image, (channel, y + row, x), is_centred)
    first = first - _origin(image, (channel, y, x), is_centred)
    return first, fma(first, columns, of_rows[0, channel, y + row, x])


def _add_rise(given: Any, x: Any, row: Any) -> None:
    window, rises = given
    rises[x] += _row_of(window, x, row)[1]


def _add_rise_and_size(given: Any, x: Any, row: Any) -> None:
    window, rises, sizes = given
    of_rows, channel, y, rise = window[1], window[2], window[3], _row_of(window, x, row)[1]
    rises[x] += rise
    sizes[x] += abs(rise) + of_rows[1, channel, y + row, x]


def _merge_row(given: Any, x: Any, row: Any) -> None:
    window, tap_sums, (rises, gains, squares, totals) = given
    of_rows, channel, y, columns = window[1], window[2], window[3], window[4]
    first = _row_of(window, x, row)[0] - rises[x]
    mean = fma(of_rows[0, channel, y + row, x], 1 / columns, first) * gains[x]
    norm = of_rows[1, channel, y + row, x] * gains[x]
    squares[x] += fma(mean * columns, mean, norm * norm)
    totals[x] = fma(first, tap_sums[channel, row], totals[x])


@unchecked_kernel
def _rises(image: In, of_rows: In, out: Out, rows: int, columns: int) -> None:
    """Find each window's mean less its first pixel."""
    channels, height, width = out.shape
    for chunk in groups(width, 512, channels * height):
        channel, y = divmod(chunk.batch, height)
        rises = private(chunk, out.dtype)
        for x in parallel(chunk):
            rises[x] = 0
        window = image, of_rows, channel, y, out.dtype(columns), True
        _sweep(chunk, rows, _SHORT_BLOCK, _add_rise, (window, rises))
        for x in parallel(chunk):
            out[channel, y, x] = rises[x] / out.dtype(rows * columns)


@unchecked_kernel
def _normalise(
    image: In,
    of_rows: In,
    tap_sums: In,
    products: InOut,
    columns: int,
    least: Const,
    is_centred: Const,
) -> None:
    """Merge the rows of each window, and divide its product with the taps by its norm.

    The products come with each row less its own first pixel, and not less the window's mean.
    """
    (channels, height, width), rows, dtype = products.shape, tap_sums.shape[1], products.dtype
    for chunk in groups(width, 512, channels * height):
        channel, y = divmod(chunk.batch, height)
        rises, gains, squares, totals = _four_sums(chunk, dtype)
        for x in parallel(chunk):
            rises[x], gains[x], squares[x], totals[x] = 0, 0, 0, 0
        window = image, of_rows, channel, y, dtype(columns), is_centred
        _sweep(chunk, rows, _SHORT_BLOCK, _add_rise_and_size, (window, rises, gains))
        for x in parallel(chunk):
            rises[x], gains[x] = rises[x] / dtype(rows * columns), _gain(gains[x], dtype(least))
        given = window, tap_sums, (rises, gains, squares, totals)
        _sweep(chunk, rows, _SHORT_BLOCK, _merge_row, given)
        for x in parallel(chunk):
            score = (products[channel, y, x] + totals[x]) * gains[x] / np.sqrt(squares[x])
            products[channel, y, x] = np.where(squares[x] == 0, 0, score)


def _centred(template: Array) -> Array:
    differences = template - template[:, :1, :1]
    return differences - differences.mean((1, 2), keepdims=True)


def _correlation(padded: Array, template: Array, is_centred: bool) -> Array:
    taps = _centred(template) if is_centred else template
    largest = abs(taps).max((1, 2), keepdims=True)
    taps = taps / select(largest == 0, 1, largest)
    norm = ufuncs.sqrt((taps * taps).sum((1, 2), keepdims=True))
    scores = _windows(_times, padded, taps, _less_first if is_centred else _unchanged)
    of_rows = _of_rows(padded, template, is_centred, has_norms=True)
    _normalise(padded, of_rows, taps.sum(2), scores, template.shape[2], _least(padded), is_centred)
    return clip(scores / select(norm == 0, 1, norm), -1, 1)


def _measure(metric: str, padded: Array, template: Array) -> Array:
    if metric == "shd":
        return _windows(_differing_bits, padded, template)
    if metric.endswith("ncc"):
        return _correlation(padded, template, metric == "zncc")
    add = _absolute if metric.endswith("sad") else _squared
    if metric[0] == "z":
        of_rows, rows = _of_rows(padded, template, True, has_norms=False), template.shape[1]
        _, channels, height, width = of_rows.shape
        rises = blank(padded, (channels, height - rows + 1, width), padded.dtype)
        _rises(padded, of_rows, rises, rows, template.shape[2])
        return _windows(add, padded, _centred(template), _less_mean, padded, rises)
    if metric[0] == "l":
        gains = _box_sums(padded, template) / template.sum((1, 2), keepdims=True)
        return _windows(add, padded, template, _with_scaled_tap, gains)
    return _windows(add, padded, template)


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
