"""Convolution and correlation: direct, separable or by FFT."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import fft
from .._arguments import one_of
from .._array import Array
from .._array.core import Axis
from .._array.creation import array, as_arrays, asarray
from .._array.elementwise import common_shape
from .._array.views import axes_of, moveaxis
from .._numpy import ufuncs
from .._numpy.manipulation import flip
from .._numpy.maths.correlation import convolve_part
from .._numpy.padding import pad_axis, pad_with_border
from .._repeats import replayed
from ._common import overlap_added

_TAPS_PER_FFT_LEVEL = 24
"""A product of three transforms costs about as much as this many taps for each doubling of size."""
_LEAST_SEPARATED = 25
_BLOCK_TO_WEIGHTS = 8
_MODES, _METHODS = ("full", "same", "valid"), ("auto", "direct", "fft")
_BOUNDARIES = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


def _window(
    name: str, first: Sequence[int], second: Sequence[int], mode: str
) -> tuple[list[int], list[int]]:
    """Return where the result starts in the full convolution, and its lengths."""
    pairs = list(zip(first, second, strict=True))
    if mode == "full":
        return [0] * len(pairs), [m + n - 1 for m, n in pairs]
    if mode == "same":
        return [(n - 1) // 2 for n in second], list(first)
    if any(m < n for m, n in pairs) and any(m > n for m, n in pairs):
        raise ValueError(
            f'{name}: mode="valid" needs one operand to be no smaller than the other along every '
            f"axis, but their shapes are {tuple(first)} and {tuple(second)}"
        )
    return [min(pair) - 1 for pair in pairs], [abs(m - n) + 1 for m, n in pairs]


def _by_fft(a: Array, b: Array, starts: list[int], lengths: list[int]) -> Array:
    axes = range(-len(starts), 0)
    sizes = [fft.next_fast_len(a.shape[axis] + b.shape[axis] - 1) for axis in axes]
    is_complex = "c" in (a.dtype.kind, b.dtype.kind)
    forward, back = (fft.fftn, fft.ifftn) if is_complex else (fft.rfftn, fft.irfftn)
    joint = np.result_type(*(x.dtype if x.dtype.kind in "fc" else float for x in (a, b)))
    first, second = (forward(asarray(x, joint), sizes, axes) for x in (a, b))
    parts = (slice(start, start + length) for start, length in zip(starts, lengths, strict=True))
    return asarray(back(first * second, sizes, axes)[(..., *parts)], order="C")


def _factors(weights: Any, dtype: np.dtype[Any]) -> list[Any] | None:
    """Return a column and a row whose product is a host matrix, to the result's precision."""
    if isinstance(weights, Array):
        return None
    weights = np.asarray(weights)
    is_worth_it = weights.ndim == 2 and weights.size >= _LEAST_SEPARATED and 1 not in weights.shape
    if not is_worth_it or weights.dtype.kind == "c" or dtype.char not in "fdFD":
        return None
    weights = weights.astype(np.finfo(dtype).dtype)
    if not np.isfinite(weights).all() or not weights.any():
        return None
    row, column = np.unravel_index(abs(weights).argmax(), weights.shape)
    down, across = weights[:, [column]], weights[[row]] / weights[row, column]
    close = np.allclose(down * across, weights, rtol=4 * np.finfo(dtype).eps, atol=0)
    return [down, across] if close else None


def _prefers_fft(a: Array, b: Array, lengths: list[int], taps: int) -> bool:
    """One value that is huge or not finite would spoil all of a transform, so that stays direct."""
    size = math.prod(a.shape[axis] + b.shape[axis] for axis in range(-len(lengths), 0))
    direct = lengths[0] * math.prod(a.shape[a.ndim - len(lengths) + 1 :]) * taps
    is_cheaper = direct > _TAPS_PER_FFT_LEVEL * size * math.log2(size)
    is_inexact = np.result_type(a.dtype, b.dtype).kind in "fc"
    return is_cheaper and is_inexact and bool(_has_no_outliers(a) & ufuncs.isfinite(b).all())


def _has_no_outliers(a: Array) -> Array:
    """Tell whether the geometric mean of the sizes keeps most of its digits beside the largest."""
    sizes = abs(asarray(a, np.result_type(a.dtype, np.float32)))
    logarithms = ufuncs.log(sizes + (sizes == 0))
    typical = logarithms.sum() / ufuncs.maximum((sizes != 0).sum(dtype=sizes.dtype), 1)
    return ufuncs.log(sizes.max()) - typical <= -0.4 * math.log(np.finfo(sizes.dtype).eps)


def _separated(a: Array, factors: Sequence[Any], starts: list[int], lengths: list[int]) -> Array:
    down, across = (array(each, ndmin=a.ndim, device=a.device) for each in factors)
    rows = convolve_part(a, across, [0, starts[1]], [a.shape[-2], lengths[1]])
    return convolve_part(rows, down, [starts[0], 0], lengths)


def _is_smaller(a: Array, b: Array, rank: int) -> bool:
    """The smaller operand makes the quicker weights."""
    return math.prod(a.shape[-rank:]) < math.prod(b.shape[-rank:])


def _windowed(
    a: Array, b: Array, starts: list[int], lengths: list[int], method: str, factors: Any
) -> Array:
    rank, dtype = len(starts), np.result_type(a.dtype, b.dtype)
    taps = sum(b.shape[-rank:]) if factors else math.prod(b.shape[-rank:])
    if method == "fft" or (method == "auto" and _prefers_fft(a, b, lengths, taps)):
        result = _by_fft(a, b, starts, lengths)
        return asarray(result if dtype.kind in "fc" else ufuncs.rint(result), dtype)
    return (
        _separated(a, factors, starts, lengths) if factors else convolve_part(a, b, starts, lengths)
    )


def _reversed(b: Array, rank: int, factors: Any) -> tuple[Array, Any]:
    """Return the weights, and their factors, with which a convolution is a correlation."""
    return flip(b, range(-rank, 0)).conj(), factors and [np.flip(each) for each in factors]


def _operands(name: str, in1: Any, in2: Any, axes: Axis) -> tuple[Array, Array, tuple[int, ...]]:
    """Return both with the axes to convolve last, and those axes."""
    a, b = as_arrays(in1, in2)
    if a.ndim != b.ndim or not (a.size and b.size):
        raise ValueError(
            f"{name}: the operands need elements and as many axes as each other, unlike shapes "
            f"{a.shape} and {b.shape}"
        )
    chosen = tuple(sorted(axes_of(axes, a.ndim)))
    if a.ndim and not chosen:
        raise ValueError(f"{name}: axes cannot be empty")
    a, b = (moveaxis(each, chosen, range(-len(chosen), 0)) for each in (a, b))
    common_shape(a.shape[: a.ndim - len(chosen)], b.shape[: a.ndim - len(chosen)])
    return a, b, chosen


def _convolved(name: str, in1: Any, in2: Any, mode: str, method: str, axes: Axis) -> Array:
    one_of(name, "mode", mode, _MODES)
    one_of(name, "method", method, _METHODS)
    a, b, chosen = _operands(name, in1, in2, axes)
    if not (rank := len(chosen)):
        return a * (b.conj() if name == "correlate" else b)
    may_split = method == "auto" and rank == 2
    factors = _factors(in2, np.result_type(a.dtype, b.dtype)) if may_split else None
    if name == "correlate":
        b, factors = _reversed(b, rank, factors)
    starts, lengths = _window(name, a.shape[-rank:], b.shape[-rank:], mode)
    if not factors and _is_smaller(a, b, rank):
        a, b = b, a
    result = _windowed(a, b, starts, lengths, method, factors)
    return asarray(moveaxis(result, range(-rank, 0), chosen), order="C")


def convolve(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto", *, axes: Axis = None
) -> Array:
    """Convolve two arrays that have the same number of axes.

    Parameters
    ----------
    mode : "full", "same" or "valid"
    method : "auto", "direct" or "fft"
        "auto" chooses by size. It splits a 2-D `in2` that is on the host into a column and a row
        if it can, and keeps integers, outliers and values that are not finite from the FFT.
    axes : int or sequence of ints
        The axes to convolve along. The others are a batch, and are broadcast.

    Examples
    --------
    >>> convolve([[1, 2, 3]], [[1, 1], [1, -1]], axes=1).tolist()
    [[1, 3, 5, 3], [1, 1, 1, -3]]
    """
    return _convolved("convolve", in1, in2, mode, method, axes)


def correlate(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto", *, axes: Axis = None
) -> Array:
    """Like `convolve`, with `in2` reversed and conjugated.

    `axes` is as for `convolve`.
    """
    return _convolved("correlate", in1, in2, mode, method, axes)


def fftconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: Axis = None) -> Array:
    """Like `convolve` by FFT, with integers taken as floats."""
    one_of("fftconvolve", "mode", mode, _MODES)
    a, b = (x if x.dtype.kind in "fc" else x.astype(float) for x in as_arrays(in1, in2))
    if not (a.size and b.size):
        return a.reshape(-1)[:0].astype(float)
    if mode == "valid" and a.ndim == b.ndim and axes_of(axes, a.ndim):
        # As in SciPy, an axis of length one is broadcast.
        axes = [axis for axis in axes_of(axes, a.ndim) if 1 not in (a.shape[axis], b.shape[axis])]
        if not axes:
            return a * b
    return _convolved("fftconvolve", a, b, mode, "fft", axes)


@replayed
def oaconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: Axis = None) -> Array:
    """Like `fftconvolve`, but in blocks, which is quicker if one operand is far longer."""
    name = "oaconvolve"
    one_of(name, "mode", mode, _MODES)
    pair = [x if x.dtype.kind in "fc" else x.astype(float) for x in as_arrays(in1, in2)]
    if not (pair[0].ndim and pair[0].size and pair[1].size):
        return fftconvolve(pair[0], pair[1], mode, axes)
    a, b, chosen = _operands(name, pair[0], pair[1], axes)
    rank, (short, long) = len(chosen), sorted((a, b), key=lambda x: x.shape[-1])
    size = fft.next_fast_len(max(_BLOCK_TO_WEIGHTS * short.shape[-1], 256))
    if long.shape[-1] < 2 * size or 1 in (*a.shape[-rank:], *b.shape[-rank:]):
        return fftconvolve(pair[0], pair[1], mode, axes)
    starts, lengths = _window(name, a.shape[-rank:], b.shape[-rank:], mode)
    step = size - short.shape[-1] + 1
    blocks = pad_axis(long, 0, -long.shape[-1] % step).reshape(*long.shape[:-1], -1, step)
    spread = fftconvolve(blocks, short[..., None, :], "full", (*range(-rank - 1, -2), -1))
    parts = (slice(start, start + length) for start, length in zip(starts, lengths, strict=True))
    result = overlap_added(spread, step)[(..., *parts)]
    return asarray(moveaxis(result, range(-rank, 0), chosen), order="C")


def _planar(
    name: str, in1: Any, in2: Any, mode: str, boundary: str, fillvalue: Any, method: str
) -> Array:
    one_of(name, "boundary", boundary, tuple(_BOUNDARIES))
    one_of(name, "mode", mode, _MODES)
    one_of(name, "method", method, _METHODS)
    a, b = as_arrays(in1, in2)
    if a.ndim < 2 or b.ndim < 2:
        raise ValueError(
            f"{name}: the operands need two axes or more, not shapes {a.shape} and {b.shape}"
        )
    a, b, _ = _operands(
        name, array(a, copy=None, ndmin=b.ndim), array(b, copy=None, ndmin=a.ndim), (-2, -1)
    )
    starts, lengths = _window(name, a.shape[-2:], b.shape[-2:], mode)
    dtype = np.result_type(a.dtype, b.dtype)
    if np.ndim(fillvalue) or (np.iscomplexobj(fillvalue) and dtype.kind != "c"):
        raise ValueError(f"{name}: fillvalue must be one number that suits {dtype}")
    factors = _factors(in2, dtype) if method == "auto" else None
    if name == "correlate2d":
        b, factors = _reversed(b, 2, factors)
        starts = [n // 2 for n in b.shape[-2:]] if mode == "same" else starts
    if mode != "valid" and (boundary != "fill" or fillvalue != 0):
        margins = [n - 1 for n in b.shape[-2:]]
        widths = [(0, 0)] * (a.ndim - 2) + [(n, n) for n in margins]
        a = pad_with_border(a.astype(dtype), widths, _BOUNDARIES[boundary], fillvalue)
        starts = [start + margin for start, margin in zip(starts, margins, strict=True)]
    # Weights also meet the zeros around the image, from which NaN and infinity would spread.
    if not factors and _is_smaller(a, b, 2) and (mode == "valid" or ufuncs.isfinite(a).all()):
        a, b = b, a
    return _windowed(a, b, starts, lengths, method, factors)


def convolve2d(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: complex = 0,
    *,
    method: str = "auto",
) -> Array:
    """Convolve the last two axes. Past its edges `in1` is "fill"ed, "wrap"s or is "symm"etric.

    `method` is as for `convolve`.
    """
    return _planar("convolve2d", in1, in2, mode, boundary, fillvalue, method)


def correlate2d(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: complex = 0,
    *,
    method: str = "auto",
) -> Array:
    """Like `convolve2d`, with `in2` reversed and conjugated.

    `method` is as for `convolve`.
    """
    return _planar("correlate2d", in1, in2, mode, boundary, fillvalue, method)


def sepfir2d(
    input: ArrayLike,
    hrow: ArrayLike,
    hcol: ArrayLike,
    *,
    mode: str = "same",
    boundary: str = "symm",
) -> Array:
    """Convolve each row with `hrow` and each column with `hcol`, as `convolve2d` would.

    `mode` and `boundary` are as for `convolve2d`.
    """
    image, across, down = as_arrays(input, hrow, hcol)
    if across.ndim != 1 or down.ndim != 1:
        raise ValueError(
            f"sepfir2d: the filters must be vectors, not of shapes {across.shape} and {down.shape}"
        )
    dtype = np.result_type(
        image.dtype, np.complex64 if "c" in (across.dtype.kind, down.dtype.kind) else np.float32
    )
    for weights in (across[None], down[:, None]):
        image = _planar(
            "sepfir2d", asarray(image, dtype), weights.astype(dtype), mode, boundary, 0, "direct"
        )
    return image
