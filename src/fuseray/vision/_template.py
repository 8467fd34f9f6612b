"""Compare a template with every window of an image."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._algorithms.common import blank, unchecked_kernel
from .._array import Array
from .._array.elementwise import clip
from .._array.operators import select
from .._array.views import broadcast_to, moveaxis
from .._functions import ufuncs
from .._functions.manipulation import ascontiguousarray
from .._functions.padding import pad
from .._language.vocabulary import Const, In, Out, groups, parallel, popcount, private
from ..image._common import float_dtype, one_of, real_image, with_operands

_METRICS = ("sad", "zsad", "lsad", "ssd", "zssd", "lssd", "ncc", "zncc", "shd")
_BLOCK = tuple(range(8))


def _absolute(pixel: Any, tap: Any) -> Any:
    return abs(pixel - tap)


def _squared(pixel: Any, tap: Any) -> Any:
    return (pixel - tap) ** 2


def _times(pixel: Any, tap: Any) -> Any:
    return pixel * tap


def _energy(pixel: Any, tap: Any) -> Any:
    return pixel * pixel


def _itself(pixel: Any, tap: Any) -> Any:
    return pixel


def _differing_bits(pixel: Any, tap: Any) -> Any:
    return popcount(pixel ^ tap)


def _at_tap(term: Any, arrays: Any, window: Any, row: Any, column: Any) -> Any:
    (image, template, offsets, gains), (channel, y, x) = arrays, window
    pixel, tap = image[channel, y + row, x + column], template[channel, row, column]
    return term(
        pixel if offsets is None else pixel - offsets[window],
        tap if gains is None else gains[window] * tap,
    )


@unchecked_kernel
def _sum_windows(image: In, template: In, offsets: In, gains: In, out: Out, term: Const) -> None:
    """Sum `term(pixel - offset, gain * tap)` over each window, with its own offset and gain."""
    channels, height, width = out.shape
    rows, columns = template.shape[1], template.shape[2]
    in_blocks, arrays = columns - columns % len(_BLOCK), (image, template, offsets, gains)
    for chunk in groups(width, 256, channels * height):
        channel, y = divmod(chunk.batch, height)
        # Summing each row by itself keeps the rounding error of a large template small.
        total, of_row = private(chunk, out.dtype), private(chunk, out.dtype)
        for x in parallel(chunk):
            total[x], of_row[x] = 0, 0
        for row in range(rows):
            for first in range(0, in_blocks, len(_BLOCK)):
                for x in parallel(chunk):
                    for step in _BLOCK:
                        of_row[x] += _at_tap(term, arrays, (channel, y, x), row, first + step)
            for column in range(in_blocks, columns):
                for x in parallel(chunk):
                    of_row[x] += _at_tap(term, arrays, (channel, y, x), row, column)
            for x in parallel(chunk):
                total[x], of_row[x] = total[x] + of_row[x], 0
        for x in parallel(chunk):
            out[channel, y, x] = total[x]


def _windows(
    term: Any,
    padded: Array,
    template: Array,
    offsets: Array | None = None,
    gains: Array | None = None,
) -> Array:
    (channels, height, width), (_, rows, columns) = padded.shape, template.shape
    dtype = np.int64 if term is _differing_bits else padded.dtype
    out = blank(padded, (channels, height - rows + 1, width - columns + 1), dtype)
    _sum_windows(padded, template, offsets, gains, out, term)
    return out


def _measure(metric: str, padded: Array, template: Array) -> Array:
    if metric == "shd":
        return _windows(_differing_bits, padded, template)
    means = gains = None
    if metric[0] in "zl":
        sums = _windows(_itself, _windows(_itself, padded, template[:, :1]), template[:, :, :1])
        if metric[0] == "l":
            gains = sums / template.sum((1, 2), keepdims=True)
        else:
            means = sums / template[0].size
            template = template - template.mean((1, 2), keepdims=True)
    if not metric.endswith("ncc"):
        term = _absolute if metric.endswith("sad") else _squared
        return _windows(term, padded, template, means, gains)
    norms = ufuncs.sqrt(_windows(_energy, padded, template, means))
    norms *= ufuncs.sqrt((template * template).sum((1, 2), keepdims=True))
    return select(norms == 0, 0, clip(_windows(_times, padded, template, means) / norms, -1, 1))


def match_template(image: Any, template: Any, metric: str = "sad") -> Array:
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
        with nothing but zeros is 0.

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
