"""FIR, IIR and median filters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import overload

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from .._arguments import whole_numbers
from .._array import Array, cells
from .._array.core import SequenceLike
from .._array.creation import array, as_arrays, asarray, full
from .._array.elementwise import common_shape
from .._array.views import broadcast_to, moveaxis
from .._filtering.rules import Rank
from .._filtering.sliding import slide
from .._filtering.window import Window, box_reaches
from .._kernel.vocabulary import Const, In, InOut, Out, groups, local, parallel
from .._numpy.common import blank, unchecked_kernel
from .._numpy.joining import stack
from .._numpy.manipulation import atleast_1d
from .._numpy.maths.correlation import convolve_part
from .._numpy.padding import pad_axis

_MOST_IN_REGISTERS = 32


@unchecked_kernel
def _recur(b: In, a: In, x: In, state: InOut, out: Out, order: Const, size: Const) -> None:
    """Run the transposed direct form II down each signal. With no `order`, delays are in memory."""
    for chunk in groups(len(x), size):
        for row in parallel(chunk):
            delays = local(order or 1, x.dtype)
            for k in range(order):
                delays[k] = state[row, k]
            last = (order or state.shape[1]) - 1
            for at in range(x.shape[1]):
                value = x[row, at]
                result = (delays[0] if order else state[row, 0]) + b[row, 0] * value
                out[row, at] = result
                for k in range(last):
                    later = delays[k + 1] if order else state[row, k + 1]
                    delayed = later + value * b[row, k + 1] - result * a[row, k + 1]
                    if order:
                        delays[k] = delayed
                    else:
                        state[row, k] = delayed
                newest = value * b[row, last + 1] - result * a[row, last + 1]
                if order:
                    delays[last] = newest
                else:
                    state[row, last] = newest
            for k in range(order):
                state[row, k] = delays[k]


def _lengthened(vectors: Array, length: int) -> Array:
    return pad_axis(vectors, 0, length - vectors.shape[-1])


def _finite_response(b: Array, x: Array, state: Array | None) -> tuple[Array, Array]:
    length, order = x.shape[-1], b.shape[-1] - 1
    whole = convolve_part(
        x, array(b, copy=None, ndmin=x.ndim), [0], [length + order * (state is not None)]
    )
    if state is not None:
        whole = whole + _lengthened(state, length + order)
    return whole[..., :length], whole[..., length:]


def _infinite_response(b: Array, a: Array, x: Array, state: Array) -> tuple[Array, Array]:
    batch, order = x.shape[:-1], state.shape[-1]
    b, a, signals, state = (
        broadcast_to(each, (*batch, each.shape[-1])).reshape(math.prod(batch), each.shape[-1])
        for each in (_lengthened(b, order + 1), _lengthened(a, order + 1), x, state)
    )
    state, out = state.copy(), blank(x, x.shape, x.dtype)
    in_registers, size = order * (order <= _MOST_IN_REGISTERS), 32 if x.device.is_gpu else 1
    _recur(b, a, signals, state, out.reshape(signals.shape), in_registers, size)
    return out, state.reshape(*batch, order)


@overload
def lfilter(b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int = ..., zi: None = ...) -> Array: ...
@overload
def lfilter(
    b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int = ..., zi: ArrayLike = ...
) -> tuple[Array, Array]: ...
def lfilter(
    b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int = -1, zi: ArrayLike | None = None
) -> Array | tuple[Array, Array]:
    """Filter along an axis with numerator `b` and denominator `a`.

    Leading axes of `b` and `a` are broadcast against the other axes of `x`, so that each signal
    may have its own filter. With the delays `zi`, their final values are returned as well.

    Examples
    --------
    >>> lfilter([1], [1, -0.5], [8, 0, 0, 1]).tolist()
    [8.0, 4.0, 2.0, 2.0]
    """
    operands = as_arrays(b, a, x, *[] if zi is None else [zi])
    if not operands[0].size or not operands[1].size:
        raise ValueError("lfilter: b and a need at least one coefficient each")
    # Coefficients that are still on the host are checked there, which costs no wait.
    if ((atleast_1d(a) if isinstance(a, Array) else np.atleast_1d(a))[..., 0] == 0).any():
        raise ValueError("lfilter: the first coefficient of a cannot be zero")
    dtype = np.result_type(*(each.dtype for each in operands))
    dtype = np.result_type(dtype, np.float32 if dtype.kind in "fc" else np.float64)
    b, a, x, *given = (array(each, dtype, copy=None, ndmin=1) for each in operands)
    b, a, axis = b / a[..., :1], a / a[..., :1], normalize_axis_index(axis, operands[2].ndim)
    x, order = moveaxis(x, axis, -1), max(b.shape[-1], a.shape[-1]) - 1
    batch, state = x.shape[:-1], None
    if common_shape(batch, b.shape[:-1]) != batch:
        raise ValueError(f"lfilter: filters of shape {b.shape} do not fit a batch of shape {batch}")
    if given:
        if given[0].ndim != x.ndim or given[0].shape[axis] != order:
            raise ValueError(
                f"lfilter: zi needs {x.ndim} axes and {order} delays along axis {axis}, "
                f"not shape {given[0].shape}"
            )
        state = broadcast_to(moveaxis(given[0], axis, -1), (*batch, order))
    if a.shape[-1] == 1:
        results = _finite_response(b, x, state)
    else:
        state = full(order, 0, dtype, device=x.device) if state is None else state
        results = _infinite_response(b, a, x, state)
    y, final = (asarray(moveaxis(each, -1, axis), order="C") for each in results)
    return y if zi is None else (y, final)


@overload
def sosfilt(sos: ArrayLike, x: ArrayLike, axis: int = ..., zi: None = ...) -> Array: ...
@overload
def sosfilt(
    sos: ArrayLike, x: ArrayLike, axis: int = ..., zi: SequenceLike = ...
) -> tuple[Array, Array]: ...
def sosfilt(
    sos: ArrayLike, x: ArrayLike, axis: int = -1, zi: SequenceLike | None = None
) -> Array | tuple[Array, Array]:
    """Filter with second-order sections: rows of three coefficients of `b` and three of `a`."""
    sections = np.atleast_2d(np.asarray(sos))
    if sections.shape[1:] != (6,) or not len(sections):
        raise ValueError(f"sosfilt: sos must have rows of six numbers, not shape {sections.shape}")
    if zi is not None and len(zi) != len(sections):
        raise ValueError(f"sosfilt: zi has delays for {len(zi)} sections, not {len(sections)}")
    x = asarray(x, device=cells.common_device((sos, x, zi)))
    finals = []
    for number, section in enumerate(sections):
        x = lfilter(section[:3], section[3:], x, axis, None if zi is None else zi[number])
        if zi is not None:
            x, final = x
            finals.append(final)
    return x if zi is None else (x, stack(finals))


def medfilt(
    volume: ArrayLike, kernel_size: int | SequenceLike | None = None, *, mode: str = "constant"
) -> Array:
    """Return the median in a window of odd sides, by default 3, with zeros past the edges.

    A side of 1 makes its axis a batch. `mode` takes the borders of `image.median_filter`.
    """
    volume = array(volume, copy=None, ndmin=1)
    if volume.dtype.kind == "c":
        raise TypeError(f"medfilt: the volume must be real, not {volume.dtype}")
    given = 3 if kernel_size is None else kernel_size
    sides = whole_numbers("medfilt", "kernel_size", given, volume.ndim, at_least=1)
    if any(side % 2 == 0 for side in sides):
        raise ValueError(f"medfilt: the sides of the window must be odd, not {kernel_size}")
    box = box_reaches("medfilt", range(volume.ndim), sides, 0, mode)
    reaches, count = tuple(reach for reach in box if reach.length > 1), math.prod(sides)
    windows = [Window(Rank(count // 2), reaches, range(count))] if reaches else []
    return slide(volume, windows, 0, volume.dtype, volume.dtype)


def medfilt2d(input: ArrayLike, kernel_size: int | Sequence[int] = 3) -> Array:
    """Like `medfilt`, for a matrix."""
    if (matrix := asarray(input)).ndim != 2:
        raise ValueError(f"medfilt2d: the input needs 2 axes, but has shape {matrix.shape}")
    return medfilt(matrix, kernel_size)
