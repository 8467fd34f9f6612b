"""The convolution of neural networks, with PyTorch's arguments, and its gradients."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ._array import Array
from ._array.creation import as_arrays, full, integers
from ._array.joining import concatenate
from ._array.views import restrided
from ._numpy.padding import pad

__all__ = ["conv2d", "conv2d_grad"]

_PATCH_BYTES = 256 << 20
"""Patches are unfolded for as many images at a time as fit in this."""


def _pair(name: str, value: Any, least: int) -> tuple[int, ...]:
    pair = integers(value)
    if len(pair) not in (1, 2) or min(pair) < least:
        raise ValueError(f"conv2d: {name} must be one or two integers from {least} up, not {value}")
    return pair * (2 // len(pair))


class _Convolution:
    """A convolution as products of filter matrices with unfolded patches."""

    def __init__(
        self,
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
                "conv2d: the input must have shape ([N,] C, H, W) and the weight (O, C / groups, "
                f"h, w), not {x.shape} and {weight.shape}"
            )
        if groups < 1 or len(weight) % groups or x.shape[-3] != weight.shape[1] * groups:
            raise ValueError(
                f"conv2d: {x.shape[-3]} channels in {groups} groups do not suit a weight of "
                f"shape {weight.shape}"
            )
        self.stride, self.dilation = _pair("stride", stride, 1), _pair("dilation", dilation, 1)
        self.window, self.groups = weight.shape[2:], groups
        reach = [(n - 1) * gap for n, gap in zip(self.window, self.dilation, strict=True)]
        if isinstance(padding, str) and padding == "same" and self.stride == (1, 1):
            self.margins = [(n // 2, n - n // 2) for n in reach]
        elif isinstance(padding, str) and padding != "valid":
            raise ValueError('conv2d: padding is numbers, "valid", or with a stride of 1 "same"')
        else:
            self.margins = [
                (n, n) for n in _pair("padding", 0 if isinstance(padding, str) else padding, 0)
            ]
        self.dtype = np.result_type(x.dtype, weight.dtype)
        self.x = x if x.ndim == 4 else x[None]
        self.padded = [n + sum(both) for n, both in zip(x.shape[-2:], self.margins, strict=True)]
        self.plane = [
            (n - far - 1) // step + 1
            for n, far, step in zip(self.padded, reach, self.stride, strict=True)
        ]
        if min(self.plane) < 1:
            raise ValueError(
                f"conv2d: a window of {self.window} does not fit an image of {x.shape[-2:]}"
            )
        self.shape = (*x.shape[:-3], len(weight), *self.plane)
        self.filters = (weight[..., ::-1, ::-1] if flip else weight).reshape(
            groups, len(weight) // groups, -1
        )

    def batches(self) -> Iterator[slice]:
        each = self.groups * self.filters.shape[2] * math.prod(self.plane) * self.dtype.itemsize
        step = max(_PATCH_BYTES // each, 1)
        return (slice(first, first + step) for first in range(0, len(self.x) or 1, step))

    def windows(self, padded: Array) -> Array:
        """Return a view of shape (N, C, h, w, rows, columns)."""
        *outer, down, across = padded._strides()
        steps = [
            n * step
            for pair in (self.dilation, self.stride)
            for n, step in zip(pair, (down, across), strict=True)
        ]
        return restrided(padded, (*padded.shape[:2], *self.window, *self.plane), (*outer, *steps))

    def patches(self, batch: slice) -> Array:
        windows = self.windows(pad(self.x[batch], [(0, 0), (0, 0), *self.margins]))
        return windows.reshape(
            len(windows), self.groups, self.filters.shape[2], math.prod(self.plane)
        )

    def folded(self, patches: Array) -> Array:
        """Add each element of the patches to the pixel that it stands for."""
        total = full(
            (len(patches), self.x.shape[1], *self.padded), 0, patches.dtype, device=patches.device
        )
        windows = self.windows(total)
        patches = patches.reshape(windows.shape)
        for tap in np.ndindex(*self.window):
            windows[:, :, *tap] += patches[:, :, *tap]
        (top, _), (left, _), (height, width) = *self.margins, self.x.shape[2:]
        return total[..., top : top + height, left : left + width]


def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    *,
    flip: bool = False,
) -> Array:
    """Correlate images of shape ([N,] C, H, W) with filters of shape (O, C / groups, h, w).

    With `flip` the filters are reversed, which makes it a true convolution.

    Examples
    --------
    >>> conv2d([[[1, 2, 4]]], [[[[-1, 1]]]]).tolist()
    [[[1, 2]]]
    """
    x, weight, *biases = as_arrays(input, weight, *[] if bias is None else [bias])
    job = _Convolution(x, weight, stride, padding, dilation, groups, flip)
    if biases and biases[0].shape != weight.shape[:1]:
        raise ValueError(
            f"conv2d: the bias must have shape {weight.shape[:1]}, not {biases[0].shape}"
        )
    parts = [job.filters @ job.patches(batch) for batch in job.batches()]
    result = (concatenate(parts) if len(parts) > 1 else parts[0]).reshape(job.shape)
    return result + biases[0][:, None, None] if biases else result


def conv2d_grad(
    grad_output: Any,
    input: Any,
    weight: Any,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    *,
    flip: bool = False,
    wrt: str = "input",
) -> Array:
    """Return the gradient for the "input", "weight" or "bias" of `conv2d`, given its output's."""
    grad, x, weight = as_arrays(grad_output, input, weight)
    job = _Convolution(x, weight, stride, padding, dilation, groups, flip)
    if grad.shape != job.shape:
        raise ValueError(f"conv2d_grad: grad_output must have shape {job.shape}, not {grad.shape}")
    grad = grad.reshape(len(job.x), *job.filters.shape[:2], math.prod(job.plane))
    if wrt == "bias":
        return grad.sum((0, 3)).reshape(-1)
    if wrt == "input":
        parts = [job.folded(job.filters.conj().mT @ grad[batch]) for batch in job.batches()]
        return concatenate(parts).reshape(x.shape)
    if wrt != "weight":
        raise ValueError(f'conv2d_grad: wrt must be "input", "weight" or "bias", not {wrt!r}')
    total: Any = 0
    for batch in job.batches():
        patches = job.patches(batch).conj().transpose(1, 0, 3, 2)
        rows = grad[batch].transpose(1, 2, 0, 3).reshape(*job.filters.shape[:2], -1)
        total = total + rows @ patches.reshape(groups, rows.shape[2], job.filters.shape[2])
    total = total.reshape(weight.shape)
    return total[..., ::-1, ::-1].copy() if flip else total
