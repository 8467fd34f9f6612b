"""Change a signal's rate, by its spectrum or by a filter."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import fft
from .._arguments import one_of, whole_number
from .._array import Array
from .._array.creation import as_arrays, asarray
from .._array.operators import select
from .._kernel.vocabulary import In, Out, groups, parallel, private
from .._numpy.common import as_rows, blank, positions, unchecked_kernel
from .._numpy.joining import concatenate
from .._numpy.padding import pad_axis
from .._numpy.statistics.quantiles import median
from .._repeats import remembered, replayed
from ._common import (
    WindowLike,
    beside,
    design,
    extended,
    from_lines,
    lines_of,
    low_pass,
)
from ._filters import sosfilt
from ._zero_phase import sosfiltfilt

_MODES = (
    "constant", "edge", "wrap", "reflect", "symmetric", "antireflect", "antisymmetric", "line",
    "smooth",
)  # fmt: skip
_LEVELS: dict[str, Any] = {
    "mean": Array.mean,
    "median": median,
    "minimum": Array.min,
    "maximum": Array.max,
}


def _spectral_weights(window: Any, length: int) -> NDArray[Any]:
    if callable(window):
        return np.asarray(window(np.fft.fftfreq(length)))
    if not hasattr(window, "shape"):
        return np.fft.fftshift(design().get_window(window, length))
    if window.shape != (length,):
        raise ValueError(f"resample: window has shape {window.shape}, not ({length},)")
    return np.asarray(window)


@replayed
def resample(
    x: ArrayLike,
    num: int,
    t: ArrayLike | None = None,
    axis: int = 0,
    window: WindowLike | Callable[[NDArray[Any]], ArrayLike] | None = None,
    domain: str = "time",
) -> Any:
    """Return `num` samples of a periodic signal, by cutting its spectrum or padding it with zeros.

    `window` weights the spectrum. It is what SciPy's `get_window` takes, an array, or a function of
    the frequencies. With `domain="freq"`, `x` is the spectrum. Given the times `t`, the new times
    are returned as well.

    Examples
    --------
    >>> resample([2, 0], 4).tolist()
    [2.0, 1.0, 0.0, 1.0]
    """
    lines, num = lines_of("resample", x, axis), whole_number("resample", "num", num, 1)
    is_signal = one_of("resample", "domain", domain, ("time", "freq")) == "time"
    length, is_real = lines.shape[-1], is_signal and lines.dtype.kind == "f"
    forward = fft.rfft if is_real else fft.fft
    spectrum = forward(lines, norm="forward") if is_signal else lines / length
    if window is not None:
        weights = _spectral_weights(window, length)
        if is_real:
            weights = (weights + np.roll(weights[::-1], 1))[: length // 2 + 1] / 2
        spectrum = spectrum * beside(lines, weights, lines.real.dtype)
    kept = min(num, length)
    low, high = spectrum[..., : kept // 2 + 1], spectrum[..., length - kept // 2 :]
    # The highest frequency of an even length stands for a positive and a negative one.
    is_shared = positions(lines, kept // 2 + 1) == (
        kept // 2 if num != length and kept % 2 == 0 else -1
    )
    if is_real:
        low = select(is_shared, low * (2 if num < length else 0.5), low)
        result = fft.irfft(low, num, norm="forward")
    else:
        if kept % 2 == 0 and num >= length:
            low = concatenate([low[..., :-1], low[..., -1:] / 2], -1)
            high = concatenate([high[..., :1] / 2, high[..., 1:]], -1)
        joined = pad_axis(low, 0, num - low.shape[-1]) + pad_axis(high, num - high.shape[-1], 0)
        result = fft.ifft(joined, norm="forward")
    if t is None:
        return from_lines(result, axis)
    times = as_arrays(lines, t)[1]
    steps = positions(lines, num).astype(beside(lines, []).dtype)
    return from_lines(result, axis), times[0] + (times[1] - times[0]) * (length / num) * steps


@unchecked_kernel
def _polyphase(x: In, phases: In, out: Out, first: int, down: int) -> None:
    """A group takes every `up`th result. Those meet the same taps, with no stuffed zeros."""
    (up, taps), count = phases.shape, out.shape[1]
    for chunk in groups((count + up - 1) // up, 256, len(x) * up):
        row, residue = divmod(chunk.batch, up)
        newest, phase = divmod(first + residue * down, up)
        totals = private(chunk, out.dtype)
        for i in parallel(chunk):
            totals[i] = 0
        for k in range(taps):
            # The signal is dealt into `down` rows, so that neighbouring results read neighbours.
            column, line = divmod(newest - k, down)
            weight = phases[phase, k]
            for i in parallel(chunk):
                totals[i] += weight * x[row, line, column + i]
        for i in parallel(chunk):
            if i * up + residue < count:
                out[row, i * up + residue] = totals[i]


def _continued(x: Array, width: int, mode: str, cval: Any) -> Array:
    length, at = x.shape[-1], positions(x, x.shape[-1] + 2 * width) - width
    if mode == "constant":
        return select((at >= 0) & (at < length), extended(x, width, mode), cval)
    if mode == "antisymmetric":
        mirrored = extended(x, width, "symmetric")
        return select(at // length % 2 == 0, mirrored, -mirrored)
    if mode not in ("line", "smooth"):
        return extended(x, width, "odd" if mode == "antireflect" else mode)
    span = min(1, length - 1) if mode == "smooth" else length - 1
    left, right = x[..., span, None] - x[..., :1], x[..., -1:] - x[..., -1 - span, None]
    beyond = (at - at.clip(0, length - 1)).astype(x.real.dtype) / max(span, 1)
    edged = extended(x, width, "edge")
    return select(beyond == 0, edged, edged + beyond * select(at < 0, left, right))


def _filtered(
    x: Array, h: Any, up: int, down: int, first: int, count: int, mode: str, cval: Any
) -> Array:
    """Return `count` results of the convolution with the stuffed signal, from number `first` on."""
    taps, dtype = -(-len(h) // up), np.result_type(x.dtype, h.dtype)
    weights = h.astype(dtype) if isinstance(h, Array) else beside(x, h, dtype)
    phases = pad_axis(weights, 0, taps * up - len(h)).reshape(taps, up).T
    out = blank(x, (math.prod(x.shape[:-1]), count), phases.dtype)
    if out.size:
        rows = _continued(as_rows(x, x.ndim - 1).astype(phases.dtype), taps, mode, cval)
        columns = (first // up + taps) // down + -(-count // up) + 2
        dealt = pad_axis(rows, 0, columns * down - rows.shape[1]).reshape(len(rows), columns, down)
        _polyphase(dealt.mT.copy(), phases, out, first + taps * up, down)
    return out.reshape(*x.shape[:-1], count)


def _taps(name: str, h: Any, x: Array) -> Any:
    taps = h if isinstance(h, Array) and h.device is x.device else np.asarray(h)
    if taps.ndim != 1 or not taps.size:
        raise ValueError(
            f"{name}: the filter must be a vector with elements, not of shape {taps.shape}"
        )
    return taps


@replayed
def upfirdn(
    h: ArrayLike,
    x: ArrayLike,
    up: int = 1,
    down: int = 1,
    axis: int = -1,
    mode: str = "constant",
    cval: float = 0,
) -> Array:
    """Put `up - 1` zeros after each sample, convolve with `h`, and keep every `down`th result.

    The signal continues by `mode`: "constant", "edge", "wrap", "reflect",
    "symmetric", "antireflect", "antisymmetric", "line" or "smooth".

    Examples
    --------
    >>> upfirdn([1, 1, 1], [1, 2], up=3).tolist()
    [1.0, 1.0, 1.0, 2.0, 2.0, 2.0]
    """
    name, signal = "upfirdn", asarray(x)
    lines, taps = (
        lines_of(name, signal.astype(np.result_type(signal.dtype, np.float32)), axis),
        _taps(name, h, signal),
    )
    up, down = whole_number(name, "up", up, 1), whole_number(name, "down", down, 1)
    if not lines.shape[-1]:
        raise ValueError(f"{name}: the signal has no samples")
    count = ((lines.shape[-1] - 1) * up + len(taps) - 1) // down + 1
    mode = one_of(name, "mode", mode, _MODES)
    return from_lines(_filtered(lines, taps, up, down, 0, count, mode, cval), axis)


@replayed
def resample_poly(
    x: ArrayLike,
    up: int,
    down: int,
    axis: int = 0,
    window: WindowLike = ("kaiser", 5.0),
    padtype: str = "constant",
    cval: float | None = None,
) -> Array:
    """Change the rate by `up / down`, with a low-pass filter that delays nothing.

    `window` is what SciPy's `firwin` designs the filter with, or the filter itself. `padtype` is a
    mode of `upfirdn`, or continues with the signal's "mean", "median", "minimum" or "maximum".
    """
    name = "resample_poly"
    lines, up = lines_of(name, x, axis), whole_number(name, "up", up, 1)
    common = math.gcd(up, whole_number(name, "down", down, 1))
    up, down = up // common, down // common
    one_of(name, "padtype", padtype, (*_MODES, *_LEVELS))
    if cval is not None and padtype != "constant":
        raise ValueError(f'{name}: cval needs padtype="constant", not {padtype!r}')
    if up == down:
        return asarray(x).copy()
    if isinstance(window, list) or hasattr(window, "shape"):
        taps = _taps(name, window, lines)
    else:
        taps = low_pass(20 * max(up, down) + 1, 1 / max(up, down), window)
        taps = taps.astype(lines.real.dtype)
    level = _LEVELS[padtype](lines, -1, keepdims=True) if padtype in _LEVELS else None
    lines, mode = (lines, padtype) if level is None else (lines - level, "constant")
    count, middle = -(-lines.shape[-1] * up // down), (len(taps) - 1) // 2
    result = _filtered(lines, taps * up, up, down, middle, count, mode, cval or 0)
    return from_lines(result if level is None else result + level, axis)


@remembered
def _chebyshev(order: int, cutoff: float) -> NDArray[Any]:
    return design().cheby1(order, 0.05, cutoff, output="sos")


@replayed
def decimate(
    x: ArrayLike,
    q: int,
    n: int | None = None,
    ftype: str = "iir",
    axis: int = -1,
    zero_phase: bool = True,
) -> Array:
    """Keep every `q`th sample, after a low-pass filter of order `n`.

    That is by default Chebyshev's of order 8 for "iir", and has order `20 * q` for "fir".
    """
    name = "decimate"
    lines, q = lines_of(name, x, axis), whole_number(name, "q", q, 1)
    real = lines.real.dtype
    if one_of(name, "ftype", ftype, ("iir", "fir")) == "iir":
        sos = _chebyshev(8 if n is None else n, 0.8 / q).astype(real)
        smooth = sosfiltfilt(sos, lines) if zero_phase else sosfilt(sos, lines)
        return from_lines(smooth[..., ::q], axis)
    taps = low_pass((20 * q if n is None else n) + 1, 1 / q, "hamming").astype(real)
    first, count = (len(taps) - 1) // 2 if zero_phase else 0, -(-lines.shape[-1] // q)
    return from_lines(_filtered(lines, taps, 1, q, first, count, "constant", 0), axis)
