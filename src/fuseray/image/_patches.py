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
    """Return the sliding windows of images as columns.

    Parameters
    ----------
    input : array_like of shape (..., channels, M, N)
        Shape (M, N) is one channel.
    kernel_size, dilation, padding, stride : int or pair of ints
        The size of a window, the step between its pixels, the zeros on each side of the image, and
        the step between windows.

    Returns
    -------
    Array of shape (..., channels * window area, windows)
        Both the windows and their pixels come row by row.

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
    """Put the columns of `unfold` back in images.

    Parameters
    ----------
    input : array_like of shape (..., channels * window area, windows)
    output_size : int or (rows, columns)
    kernel_size, dilation, padding, stride
        As for `unfold`.

    Returns
    -------
    Array of shape (..., channels, *output_size)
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
