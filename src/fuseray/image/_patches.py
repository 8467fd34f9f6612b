"""Cut images into windows and add them together again, in the layout of `torch.nn.functional`."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import whole_numbers
from .._array import Array
from .._array.creation import asarray
from .._filtering.patches import Patches


def unfold(
    input: ArrayLike,
    kernel_size: ArrayLike,
    dilation: ArrayLike = 1,
    padding: ArrayLike = 0,
    stride: ArrayLike = 1,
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
    patches = Patches("unfold", image.shape[-2:], kernel_size, dilation, padding, stride)
    return asarray(patches.unfold(image[None] if image.ndim == 2 else image), order="C")


def fold(
    input: ArrayLike,
    output_size: ArrayLike,
    kernel_size: ArrayLike,
    dilation: ArrayLike = 1,
    padding: ArrayLike = 0,
    stride: ArrayLike = 1,
) -> Array:
    """Put the columns of `unfold` back in images of shape (..., channels, *output_size).

    Where windows overlap they are added, integers in 64 bits as by `sum`.

    Examples
    --------
    >>> fr.image.fold(fr.ones((4, 2), int), (2, 3), 2).tolist()
    [[[1, 2, 1], [1, 2, 1]]]
    """
    windows, plane = asarray(input), whole_numbers("fold", "output_size", output_size, 2, 0)
    patches = Patches("fold", plane, kernel_size, dilation, padding, stride)
    if windows.ndim < 2 or windows.shape[-2] % patches.area or windows.shape[-1] != patches.count:
        raise ValueError(
            f"fold: these settings need shape (..., channels * {patches.area}, {patches.count}), "
            f"but the input has shape {windows.shape}"
        )
    return patches.fold(windows, np.empty(0, windows.dtype).sum().dtype)
