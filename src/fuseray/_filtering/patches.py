"""Cut images into windows (im2col), and add windows back together (col2im)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arguments import whole_numbers
from .._array import Array
from .._array.primitives import Shaped, with_rule
from .._array.views import restrided
from .._kernel.vocabulary import Const, In, Out, groups, parallel
from .._numpy.common import blank, unchecked_kernel
from .._numpy.padding import pad

_CHUNK = 256


class WindowsAlong(NamedTuple):
    """How windows lie along one axis, with zeros `before` and `after` it."""

    size: int
    dilation: int
    stride: int
    before: int
    after: int

    @property
    def span(self) -> int:
        """The distance from a window's first pixel to its last."""
        return self.dilation * (self.size - 1)

    def fitting(self, length: int) -> int:
        return (self.before + length + self.after - self.span - 1) // self.stride + 1


class Patches:
    """The windows of images of one shape. Each setting is a number or a pair.

    With `same`, the padding is such that a stride of 1 gives a window for each pixel.
    """

    def __init__(
        self,
        name: str,
        plane: Sequence[int],
        kernel_size: Any,
        dilation: Any,
        padding: Any,
        stride: Any,
        same: bool = False,
    ) -> None:
        sizes = whole_numbers(name, "kernel_size", kernel_size, 2, at_least=1)
        dilations = whole_numbers(name, "dilation", dilation, 2, at_least=1)
        strides = whole_numbers(name, "stride", stride, 2, at_least=1)
        margins = whole_numbers(name, "padding", padding, 2, at_least=0)
        axes = list(map(WindowsAlong, sizes, dilations, strides, margins, margins))
        if same:
            axes = [each._replace(before=each.span // 2, after=-(-each.span // 2)) for each in axes]
        self.plane, (self.down, self.across) = tuple(plane), axes
        self.grid = self.down.fitting(plane[0]), self.across.fitting(plane[1])
        """How many windows there are down and across."""
        self.area, self.count = math.prod(sizes), math.prod(self.grid)
        self.as_key = self.plane, self.down, self.across
        if min(self.grid) < 1:
            raise ValueError(
                f"{name}: no window of size {sizes} and dilation {dilations} fits in an image of "
                f"shape {self.plane} with padding {margins}"
            )

    def _unfolded_like(self, images: Array) -> list[Shaped]:
        *outer, channels = images.shape[:-2]
        return [Shaped((*outer, channels * self.area, self.count), images.dtype)]

    @with_rule(
        lambda call, self, x: [self.fold(call.gradient, x.dtype)], _unfolded_like, is_linear=True
    )
    def unfold(self, images: Array) -> Array:
        """Turn shape (..., channels, M, N) into (..., channels * area, count), perhaps a view."""
        down, across, outer = self.down, self.across, images.shape[:-2]
        margins = [(each.before, each.after) for each in (down, across)]
        padded = pad(images, [(0, 0)] * len(outer) + margins)
        *steps, row, column = padded._strides()
        steps += row * down.dilation, column * across.dilation
        steps += row * down.stride, column * across.stride
        windows = restrided(padded, (*outer, down.size, across.size, *self.grid), tuple(steps))
        return windows.reshape(*outer[:-1], outer[-1] * self.area, self.count)

    @with_rule(lambda call, self, *_: [self.unfold(call.gradient)], is_linear=True)
    def fold(self, windows: Array, dtype: np.dtype[Any]) -> Array:
        """Add each element of `unfold`'s result to the pixel that it stands for, in a dtype."""
        planes = math.prod(windows.shape[:-1]) // self.area
        out = blank(windows, (planes, *self.plane), np.float32 if dtype == np.float16 else dtype)
        _fold(windows.reshape(planes * self.area, *self.grid), out, self.down, self.across)
        shape = *windows.shape[:-2], windows.shape[-2] // self.area, *self.plane
        return out.reshape(shape).astype(dtype, copy=False)


@unchecked_kernel
def _fold(windows: In, out: Out, down: Const, across: Const) -> None:
    """Each pixel adds up its own terms, so the order of the sum is fixed."""
    _, rows, columns = windows.shape
    for chunk in groups(out.shape[2], _CHUNK, len(out) * out.shape[1]):
        plane, y = divmod(chunk.batch, out.shape[1])
        for x in parallel(chunk):
            total = out.dtype.type(0)
            for i in range(down.size):
                row, rest = divmod(y + down.before - i * down.dilation, down.stride)
                if (rest == 0) & (row >= 0) & (row < rows):
                    for j in range(across.size):
                        column, left = divmod(
                            x + across.before - j * across.dilation, across.stride
                        )
                        if (left == 0) & (column >= 0) & (column < columns):
                            total += windows[(plane * down.size + i) * across.size + j, row, column]
            out[plane, y, x] = total
