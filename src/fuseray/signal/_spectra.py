"""How a signal's power is spread over frequencies, and over time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import fft
from .._arguments import one_axis, one_of, whole_number
from .._array import Array
from .._array.creation import as_arrays, asarray
from .._array.elementwise import common_shape
from .._array.operators import select
from .._array.views import broadcast_to, moveaxis
from .._numpy import ufuncs
from .._numpy.maths.elementwise import angle
from .._numpy.maths.formulas import unwrap
from .._numpy.padding import pad_axis
from .._numpy.statistics.quantiles import median
from .._repeats import replayed, warn
from ._common import WindowLike, extended, from_lines, lines_of, overlap_added
from ._segments import Segments, signal_lines, with_time_last

_BOUNDARIES = {"zeros": "constant", "even": "reflect", "odd": "odd", "constant": "edge"}


def _power(spectra: Array) -> Array:
    return spectra.real * spectra.real + spectra.imag * spectra.imag


def _averaged(name: str, powers: Array, average: str) -> Array:
    if one_of(name, "average", average, ("mean", "median")) == "mean":
        return powers.mean(-2)
    if powers.dtype.kind == "c":
        return ufuncs.make_complex(
            *(_averaged(name, x, average) for x in (powers.real, powers.imag))
        )
    # The median of exponentially distributed powers is below their mean, by this factor.
    evens = 2.0 * np.arange(1, (powers.shape[-2] - 1) // 2 + 1)
    return median(powers, -2) / float(1 + (1 / (evens + 1) - 1 / evens).sum())


def _of_pair(name: str, x: ArrayLike, y: ArrayLike, axis: int) -> list[Array]:
    """Return both as lines of one dtype. The shorter is padded with zeros."""
    pair = [signal_lines(name, each, axis) for each in as_arrays(x, y)]
    common_shape(*(each.shape[:-1] for each in pair))
    length, dtype = max(each.shape[-1] for each in pair), np.result_type(*(a.dtype for a in pair))
    return [pad_axis(each.astype(dtype, copy=False), 0, length - each.shape[-1]) for each in pair]


def _nothing(lines: Array, axis: int, count: int) -> Any:
    return tuple(from_lines(lines.real.copy(), axis) for _ in range(count))


@replayed
def welch(
    x: ArrayLike,
    fs: float = 1.0,
    window: WindowLike = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: str | bool | Callable[[Array], Array] = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> tuple[Array, Array]:
    """Return frequencies, and the power at each, averaged over segments of the signal.

    Parameters
    ----------
    x : array_like
    fs : float
        The number of samples in a unit of time.
    window : str, tuple or array_like
        What SciPy's `get_window` takes, or the weights themselves.
    nperseg, noverlap, nfft : int, optional
        The length of a segment (256), its overlap with the next (half), and that of its transform.
    detrend : str, function or False
        A type for `detrend`, or a function of segments that lie along the last axis.
    return_onesided : bool
        Whether to leave out the negative frequencies of a real signal.
    scaling : {"density", "spectrum"}
        Power for each unit of frequency, or the mean square of a tone.
    average : {"mean", "median"}

    Examples
    --------
    >>> frequencies, power = welch(np.sin(np.arange(4096) * np.pi / 4), fs=80)
    >>> frequencies[power.argmax()].item()
    10.0
    """
    if not (lines := signal_lines("welch", x, axis)).size:
        return _nothing(lines, axis, 2)
    cut = Segments(
        "welch", lines, lines.shape[-1], fs, window, nperseg, noverlap, nfft, return_onesided
    )
    powers = _power(cut.spectra(lines, detrend, cut.gain(scaling)))
    return cut.frequencies(), from_lines(cut.folded(_averaged("welch", powers, average)), axis)


@replayed
def periodogram(
    x: ArrayLike,
    fs: float = 1.0,
    window: WindowLike = "boxcar",
    nfft: int | None = None,
    detrend: str | bool | Callable[[Array], Array] = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
) -> tuple[Array, Array]:
    """Like `welch`, with the whole signal, or its first `nfft` samples, as the one segment."""
    lines = signal_lines("periodogram", x, axis)[..., :nfft]
    window, length = "boxcar" if window is None else window, lines.shape[-1]
    return welch(
        moveaxis(lines, -1, axis),
        fs,
        window,
        length,
        0,
        nfft,
        detrend,
        return_onesided,
        scaling,
        axis,
    )


@replayed
def csd(
    x: ArrayLike,
    y: ArrayLike,
    fs: float = 1.0,
    window: WindowLike = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: str | bool | Callable[[Array], Array] = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> tuple[Array, Array]:
    """Like `welch`, for the conjugate of the spectrum of `x` times that of `y`."""
    pair = _of_pair("csd", x, y, axis)
    if not (pair[0].size and pair[1].size):
        return _nothing(pair[0] * pair[1], axis, 2)
    cut = Segments(
        "csd", pair[0], pair[0].shape[-1], fs, window, nperseg, noverlap, nfft, return_onesided
    )
    first, second = (cut.spectra(lines, detrend, cut.gain(scaling)) for lines in pair)
    products = _averaged("csd", first.conj() * second, average)
    return cut.frequencies(), from_lines(cut.folded(products), axis)


@replayed
def coherence(
    x: ArrayLike,
    y: ArrayLike,
    fs: float = 1.0,
    window: WindowLike = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: str | bool | Callable[[Array], Array] = "constant",
    axis: int = -1,
) -> tuple[Array, Array]:
    """Return frequencies, and how much of `y` follows `x` at each, from 0 to 1. See `welch`."""
    settings = fs, window, nperseg, noverlap, nfft, detrend, True, "density", axis
    x, y = as_arrays(x, y)
    frequencies, shared = csd(x, y, *settings)
    return frequencies, _power(shared) / welch(x, *settings)[1] / welch(y, *settings)[1]


@replayed
def spectrogram(
    x: ArrayLike,
    fs: float = 1.0,
    window: WindowLike = ("tukey", 0.25),
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: str | bool | Callable[[Array], Array] = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    mode: str = "psd",
) -> tuple[Array, Array, Array]:
    """Return frequencies, times, and the spectrum of each segment, with time as the last axis.

    `mode` is "psd", "complex", "magnitude", "angle", or "phase" for the unwrapped angle. Segments
    overlap by default by an eighth. The rest is as for `welch`.
    """
    name = "spectrogram"
    one_of(name, "mode", mode, ("psd", "complex", "magnitude", "angle", "phase"))
    if not (lines := signal_lines(name, x, axis)).size:
        return _nothing(lines, axis, 3)
    cut = Segments(
        name, lines, lines.shape[-1], fs, window, nperseg, noverlap, nfft, return_onesided, 8
    )
    spectra = cut.spectra(lines, detrend, cut.gain(scaling))
    if mode == "psd":
        spectra = cut.folded(_power(spectra))
    elif mode != "complex":
        spectra = abs(spectra) if mode == "magnitude" else angle(spectra)
    spectra = unwrap(spectra) if mode == "phase" else spectra
    times = cut.times(spectra.shape[-2], cut.length / 2, cut.step)
    return cut.frequencies(), times, with_time_last(spectra, axis)


@replayed
def stft(
    x: ArrayLike,
    fs: float = 1.0,
    window: WindowLike = "hann",
    nperseg: int | None = 256,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: str | bool | Callable[[Array], Array] = False,
    return_onesided: bool = True,
    boundary: str | None = "zeros",
    padded: bool = True,
    axis: int = -1,
    scaling: str = "spectrum",
) -> tuple[Array, Array, Array]:
    """Like a complex `spectrogram` that covers the whole signal, so that `istft` can undo it.

    The signal continues for half a segment by `boundary`: "zeros", "even", "odd", "constant" or
    None. If `padded`, zeros complete the last segment. `scaling` is "spectrum" or "psd".

    Examples
    --------
    >>> istft(stft([1.0, 5, 2, 4], nperseg=4)[2])[1].round(9).tolist()
    [1.0, 5.0, 2.0, 4.0]
    """
    one_of("stft", "boundary", boundary, (*_BOUNDARIES, None))
    if not (lines := signal_lines("stft", x, axis)).size:
        return _nothing(lines, axis, 3)
    cut = Segments(
        "stft", lines, lines.shape[-1], fs, window, nperseg, noverlap, nfft, return_onesided
    )
    if boundary:
        lines = extended(lines, cut.length // 2, _BOUNDARIES[boundary])
    if padded:
        lines = pad_axis(lines, 0, (cut.length - lines.shape[-1]) % cut.step % cut.length)
    spectra = cut.spectra(lines, detrend, cut.gain(scaling, "psd"))
    times = cut.times(spectra.shape[-2], 0 if boundary else cut.length / 2, cut.step)
    return cut.frequencies(), times, with_time_last(spectra, axis)


def istft(
    Zxx: ArrayLike,
    fs: float = 1.0,
    window: WindowLike = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    input_onesided: bool = True,
    boundary: bool = True,
    time_axis: int = -1,
    freq_axis: int = -2,
    scaling: str = "spectrum",
) -> tuple[Array, Array]:
    """Return times, and the signal whose `stft` with these settings is nearest to `Zxx`."""
    name, given = "istft", asarray(Zxx)
    time_axis, freq_axis = one_axis(name, time_axis, given), one_axis(name, freq_axis, given)
    if time_axis == freq_axis or not given.size:
        raise ValueError(
            f"{name}: Zxx needs elements, and two distinct axes for time and frequency"
        )
    spectra = lines_of(name, moveaxis(given, (time_axis, freq_axis), (-2, -1)), -1)
    count, bins = spectra.shape[-2:]
    whole = 2 * (bins - 1) if input_onesided else bins
    length = whole if nperseg is None else whole_number(name, "nperseg", nperseg, 1)
    nfft = whole + (input_onesided and length == whole + 1) if nfft is None else nfft
    cut = Segments(name, spectra, length, fs, window, length, noverlap, nfft, input_onesided)
    frames = (fft.irfft if input_onesided else fft.ifft)(spectra, cut.nfft)[..., :length]
    total = overlap_added(frames * cut.weights(cut.gain(scaling, "psd")), cut.step)
    cover = overlap_added(broadcast_to(cut.weights() ** 2, (count, length)), cut.step)
    kept = slice(length // 2, len(cover) - length // 2) if boundary else slice(None)
    is_covered = cover[kept] > 1e-10
    if not is_covered.all():
        warn(f"{name}: the windows leave gaps, where the signal is lost")
    signal = total[..., kept] / select(is_covered, cover[kept], 1)
    return cut.times(len(is_covered), 0, 1), from_lines(signal, time_axis - (freq_axis < time_axis))


@replayed
def hilbert(x: ArrayLike, N: int | None = None, axis: int = -1) -> Array:
    """Return the analytic signal: `x` with no negative frequencies. Its size is the envelope.

    Examples
    --------
    >>> abs(hilbert([3, 0, -3, 0])).tolist()
    [3.0, 3.0, 3.0, 3.0]
    """
    lines = lines_of("hilbert", x, axis)
    if lines.dtype.kind == "c":
        raise ValueError(f"hilbert: the signal must be real, not {lines.dtype}")
    length = whole_number("hilbert", "N", lines.shape[-1] if N is None else N, 1)
    lines = pad_axis(lines, 0, length - lines.shape[-1])
    # Turning the phases makes the first and the highest frequency imaginary, which `irfft` drops.
    return from_lines(ufuncs.make_complex(lines, fft.irfft(fft.rfft(lines) * -1j, length)), axis)
