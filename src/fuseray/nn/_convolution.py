"""The convolution of neural networks, with PyTorch's arguments, and its gradients."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import one_of, whole_number
from .._array import Array
from .._array.creation import as_arrays
from .._filtering.patches import Patches
from .._numpy.joining import concatenate

_PATCH_BYTES = 256 << 20
"""Patches are unfolded for as many images at a time as fit in this."""


class _Convolution:
    """A convolution as products of filter matrices with unfolded patches."""

    def __init__(
        self,
        name: str,
        x: Array,
        weight: Array,
        stride: Any,
        padding: Any,
        dilation: Any,
        groups: int,
        flip: bool,
    ) -> None:
        if x.ndim not in (3, 4) or weight.ndim != 4 or not weight.size:
            raise ValueError(
                f"{name}: the input must have shape ([N,] C, H, W) and the weight (O, C / groups, "
                f"h, w), not {x.shape} and {weight.shape}"
            )
        self.groups = groups = whole_number(name, "groups", groups, 1)
        if len(weight) % groups or x.shape[-3] != weight.shape[1] * groups:
            raise ValueError(
                f"{name}: {x.shape[-3]} channels in {groups} groups do not suit a weight of "
                f"shape {weight.shape}"
            )
        same = False
        if isinstance(padding, str):
            same, padding = one_of(name, "padding", padding, ("valid", "same")) == "same", 0
        self.windows = Patches(
            name, x.shape[-2:], weight.shape[2:], dilation, padding, stride, same
        )
        if same and (self.windows.down.stride, self.windows.across.stride) != (1, 1):
            raise ValueError(f'{name}: padding="same" needs a stride of 1, not {stride}')
        self.dtype = np.result_type(x.dtype, weight.dtype)
        self.x = x if x.ndim == 4 else x[None]
        self.shape = (*x.shape[:-3], len(weight), *self.windows.grid)
        self.filters = (weight[..., ::-1, ::-1] if flip else weight).reshape(
            groups, len(weight) // groups, -1
        )

    def batches(self) -> Iterator[slice]:
        each = self.groups * self.filters.shape[2] * self.windows.count * self.dtype.itemsize
        step = max(_PATCH_BYTES // each, 1)
        return (slice(first, first + step) for first in range(0, len(self.x) or 1, step))

    def patches(self, batch: slice) -> Array:
        """Return the windows of some images, with shape (N, groups, C / groups * h * w, count)."""
        columns = self.windows.unfold(self.x[batch])
        return columns.reshape(len(columns), self.groups, self.filters.shape[2], self.windows.count)

    def folded(self, patches: Array) -> Array:
        """Add each element of the patches to the pixel that it stands for."""
        images, groups, lines, count = patches.shape
        return self.windows.fold(patches.reshape(images, groups * lines, count), patches.dtype)


def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: ArrayLike = 1,
    padding: ArrayLike = 0,
    dilation: ArrayLike = 1,
    groups: int = 1,
    *,
    flip: bool = False,
) -> Array:
    """Correlate images with a bank of filters, as `torch.nn.functional.conv2d` does.

    Parameters
    ----------
    input : array_like of shape ([N,] C, H, W)
    weight : array_like of shape (O, C / groups, h, w)
    bias : array_like of shape (O,), optional
    stride, dilation : int or pair of ints
        The steps between windows, and between the pixels of one.
    padding : int, pair of ints, "valid" or "same"
        The zeros on each side. "same" needs a stride of 1.
    groups : int
        Each group of filters sees only its own share of the channels.
    flip : bool
        Reverse the filters, which makes it a true convolution.

    Returns
    -------
    Array of shape ([N,] O, rows, columns)

    Examples
    --------
    >>> conv2d([[[1, 2, 4]]], [[[[-1, 1]]]]).tolist()
    [[[1, 2]]]
    """
    x, weight, *biases = as_arrays(input, weight, *[] if bias is None else [bias])
    job = _Convolution("conv2d", x, weight, stride, padding, dilation, groups, flip)
    if biases and biases[0].shape != weight.shape[:1]:
        raise ValueError(
            f"conv2d: the bias must have shape {weight.shape[:1]}, not {biases[0].shape}"
        )
    parts = [job.filters @ job.patches(batch) for batch in job.batches()]
    result = (concatenate(parts) if len(parts) > 1 else parts[0]).reshape(job.shape)
    return result + biases[0][:, None, None] if biases else result


def conv2d_grad(
    grad_output: ArrayLike,
    input: ArrayLike,
    weight: ArrayLike,
    stride: ArrayLike = 1,
    padding: ArrayLike = 0,
    dilation: ArrayLike = 1,
    groups: int = 1,
    *,
    flip: bool = False,
    wrt: str = "input",
) -> Array:
    """Return a gradient of `conv2d`.

    Parameters
    ----------
    grad_output : array_like
        The gradient for its result.
    input, weight, stride, padding, dilation, groups, flip
        As they were given to `conv2d`.
    wrt : {"input", "weight", "bias"}
        The argument whose gradient is wanted.

    Returns
    -------
    Array of the shape of that argument
    """
    grad, x, weight = as_arrays(grad_output, input, weight)
    one_of("conv2d_grad", "wrt", wrt, ("input", "weight", "bias"))
    job = _Convolution("conv2d_grad", x, weight, stride, padding, dilation, groups, flip)
    if grad.shape != job.shape:
        raise ValueError(f"conv2d_grad: grad_output must have shape {job.shape}, not {grad.shape}")
    grad = grad.reshape(len(job.x), *job.filters.shape[:2], job.windows.count)
    if wrt == "bias":
        return grad.sum((0, 3)).reshape(-1)
    if wrt == "input":
        parts = [job.folded(job.filters.conj().mT @ grad[batch]) for batch in job.batches()]
        return concatenate(parts).reshape(x.shape)
    total: Any = 0
    for batch in job.batches():
        patches = job.patches(batch).conj().transpose(1, 0, 3, 2)
        rows = grad[batch].transpose(1, 2, 0, 3).reshape(*job.filters.shape[:2], -1)
        total = total + rows @ patches.reshape(groups, rows.shape[2], job.filters.shape[2])
    total = total.reshape(weight.shape)
    return total[..., ::-1, ::-1].copy() if flip else total
