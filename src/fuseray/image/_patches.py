"""Cut images into windows and add them together again, in the layout of `torch.nn.functional`."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .._array import Array
from .._array.creation import asarray
from .._kernel.vocabulary import Const, In, Out, groups, parallel
from .._numpy.common import blank, unchecked_kernel
from ._common import per_axis, whole_number

_CHUNK = 256


class _Windows(NamedTuple):
    """How windows lie along one axis."""

    size: int
    dilation: int
    padding: int
    stride: int

    def along(self, length: int) -> int:
        return (length + 2 * self.padding - self.dilation * (self.size - 1) - 1) // self.stride + 1


def _pair(name: str, argument: str, value: Any, at_least: int) -> list[int]:
    return [
        whole_number(name, argument, each, at_least) for each in per_axis(name, argument, value, 2)
    ]


def _layout(name: str, lengths: Any, *settings: Any) -> tuple[_Windows, _Windows, int, int]:
    """Return the windows down and across, and how many there are each way."""
    arguments = ("kernel_size", "dilation", "padding", "stride")
    pairs = [
        _pair(name, argument, value, int(argument != "padding"))
        for argument, value in zip(arguments, settings, strict=True)
    ]
    down, across = (_Windows(*values) for values in zip(*pairs, strict=True))
    rows, columns = down.along(lengths[0]), across.along(lengths[1])
    if min(rows, columns) < 1:
        raise ValueError(
            f"{name}: no window of size {pairs[0]} and dilation {pairs[1]} fits in an image of "
            f"shape {tuple(lengths)} with padding {pairs[2]}"
        )
    return down, across, rows, columns


@unchecked_kernel
def _unfold(planes: In, out: Out, down: Const, across: Const) -> None:
    _, height, width = planes.shape
    rows, area = out.shape[1], down.size * across.size
    for chunk in groups(out.shape[2], _CHUNK, len(out) * rows):
        line, row = divmod(chunk.batch, rows)
        plane, tap = divmod(line, area)
        y = row * down.stride + tap // across.size * down.dilation - down.padding
        first = tap % across.size * across.dilation - across.padding
        for column in parallel(chunk):
            x = column * across.stride + first
            is_inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
            out[line, row, column] = planes[plane, y, x] if is_inside else out.dtype.type(0)


@unchecked_kernel
def _fold(windows: In, out: Out, down: Const, across: Const) -> None:
    """Each pixel adds up its own terms, so the order of the sum is fixed."""
    _, rows, columns = windows.shape
    for chunk in groups(out.shape[2], _CHUNK, len(out) * out.shape[1]):
        plane, y = divmod(chunk.batch, out.shape[1])
        for x in parallel(chunk):
            total = out.dtype.type(0)
            for i in range(down.size):
                row, rest = divmod(y + down.padding - i * down.dilation, down.stride)
                if (rest == 0) & (row >= 0) & (row < rows):
                    for j in range(across.size):
                        column, left = divmod(
                            x + across.padding - j * across.dilation, across.stride
                        )
                        if (left == 0) & (column >= 0) & (column < columns):
                            total += windows[(plane * down.size + i) * across.size + j, row, column]
            out[plane, y, x] = total


def unfold(
    input: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Array:
    """Return the sliding windows of images as columns, with zeros for padding.

    Shape (..., channels, M, N) gives (..., channels * window area, windows), and (M, N) is one
    channel. Both the windows and their pixels come row by row. Each setting is a number or a pair.

    Examples
    --------
    >>> fr.image.unfold([[1, 2, 3], [4, 5, 6]], 2).T.tolist()
    [[1, 2, 4, 5], [2, 3, 5, 6]]
    """
    image = asarray(input)
    if image.ndim < 2:
        raise ValueError(f"unfold: the image needs at least 2 axes, but has shape {image.shape}")
    image = image[None] if image.ndim == 2 else image
    *batch, channels, height, width = image.shape
    down, across, rows, columns = _layout(
        "unfold", (height, width), kernel_size, dilation, padding, stride
    )
    planes, area = math.prod(batch) * channels, down.size * across.size
    out = blank(image, (planes * area, rows, columns), image.dtype)
    _unfold(image.reshape(planes, height, width), out, down, across)
    return out.reshape(*batch, channels * area, rows * columns)


def fold(
    input: Any,
    output_size: Any,
    kernel_size: Any,
    dilation: Any = 1,
    padding: Any = 0,
    stride: Any = 1,
) -> Array:
    """Put the columns of `unfold` back in images of shape (..., channels, *output_size).

    Where windows overlap they are added, integers in 64 bits as by `sum`.

    Examples
    --------
    >>> fr.image.fold(fr.ones((4, 2), int), (2, 3), 2).tolist()
    [[[1, 2, 1], [1, 2, 1]]]
    """
    windows, lengths = asarray(input), _pair("fold", "output_size", output_size, 0)
    down, across, rows, columns = _layout("fold", lengths, kernel_size, dilation, padding, stride)
    area = down.size * across.size
    if windows.ndim < 2 or windows.shape[-2] % area or windows.shape[-1] != rows * columns:
        raise ValueError(
            f"fold: these settings need shape (..., channels * {area}, {rows * columns}), "
            f"but the input has shape {windows.shape}"
        )
    lines, dtype = math.prod(windows.shape[:-1]), np.empty(0, windows.dtype).sum().dtype
    out = blank(windows, (lines // area, *lengths), np.float32 if dtype == np.float16 else dtype)
    _fold(windows.reshape(lines, rows, columns), out, down, across)
    shape = *windows.shape[:-2], windows.shape[-2] // area, *lengths
    return out.reshape(shape).astype(dtype, copy=False)
