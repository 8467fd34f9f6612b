"""Cut a signal into windowed segments that overlap, and transform each."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import fft
from .._arguments import one_of, positive_number, whole_number
from .._array import Array
from .._array.creation import asarray
from .._array.operators import select
from .._array.views import moveaxis
from .._numpy.common import positions
from .._repeats import remembered, warn
from ..lib.stride_tricks import sliding_window_view
from ._common import beside, design, lines_of
from ._trends import detrend as without_trend


def signal_lines(name: str, x: ArrayLike, axis: int) -> Array:
    """Like `lines_of`, but narrow integers become float32, as in SciPy's spectra."""
    array = asarray(x)
    return lines_of(name, array.astype(np.result_type(array.dtype, np.float32), copy=False), axis)


def _window(name: str, window: Any, nperseg: int | None, samples: int) -> NDArray[Any]:
    if not isinstance(window, str | tuple):
        weights = np.asarray(window)
        if (
            weights.ndim != 1
            or nperseg not in (None, len(weights))
            or not 0 < len(weights) <= samples
        ):
            raise ValueError(
                f"{name}: the window must be a vector of length nperseg, and no longer than the "
                f"signal's {samples} samples, but has shape {weights.shape}"
            )
        return weights
    length = 256 if nperseg is None else whole_number(name, "nperseg", nperseg, 1)
    if length > samples:
        warn(f"{name}: nperseg is cut from {length} to the signal's length, {samples}")
    if window == "boxcar":
        # A periodogram's window is as long as the signal, so a flat one is given no memory.
        return np.broadcast_to(1.0, min(length, samples))
    return _designed_window(window, min(length, samples))


@remembered
def _designed_window(window: Any, length: int) -> NDArray[Any]:
    return design().get_window(window, length)


class Segments:
    """The checked settings for signals like `lines`. Segments overlap by default by `1 / share`."""

    def __init__(
        self,
        name: str,
        lines: Array,
        samples: int,
        fs: float,
        window: Any,
        nperseg: int | None,
        noverlap: int | None,
        nfft: int | None,
        onesided: bool,
        share: int = 2,
    ) -> None:
        self.name, self.lines, self.fs = name, lines, positive_number(name, "fs", fs)
        weights = _window(name, window, nperseg, samples)
        self.length = length = len(weights)
        self._distinct = weights if weights.strides[0] else weights[:1]
        self.step = length - (
            length // share if noverlap is None else whole_number(name, "noverlap", noverlap)
        )
        if self.step < 1:
            raise ValueError(
                f"{name}: noverlap must be less than nperseg, {length}, not {noverlap}"
            )
        self.nfft = length if nfft is None else whole_number(name, "nfft", nfft, length)
        self._real = np.float64 if lines.device.has_float64 else np.float32
        self.is_onesided = bool(onesided) and lines.dtype.kind != "c"

    def gain(self, scaling: str, density: str = "density") -> float:
        """Return what the window multiplies amplitudes by."""
        repeats = self.length // len(self._distinct)
        if one_of(self.name, "scaling", scaling, (density, "spectrum")) == "spectrum":
            return float(abs(self._distinct.sum())) * repeats
        return float(np.sqrt(self.fs * repeats * (abs(self._distinct) ** 2).sum()))

    def weights(self, factor: float = 1.0) -> Array:
        """Return the window, or one weight if it is flat."""
        return beside(self.lines, self._distinct * factor, self.lines.real.dtype)

    def spectra(self, lines: Array, detrend: Any, gain: float) -> Array:
        """Return an array of shape (..., segments, frequencies)."""
        frames = sliding_window_view(lines, self.length, -1)[..., :: self.step, :]
        if detrend:
            frames = detrend(frames) if callable(detrend) else without_trend(frames, type=detrend)
        return (fft.rfft if self.is_onesided else fft.fft)(
            frames * self.weights(1 / gain), self.nfft
        )

    def folded(self, powers: Array) -> Array:
        """In a one-sided spectrum, add the power of the negative frequencies to the positive."""
        if not self.is_onesided:
            return powers
        at = positions(powers, powers.shape[-1])
        return select((at > 0) & (2 * at < self.nfft), 2 * powers, powers)

    def frequencies(self) -> Array:
        spread = fft.rfftfreq if self.is_onesided else fft.fftfreq
        return spread(self.nfft, 1 / self.fs, self.lines.device, dtype=self._real)

    def times(self, count: int, first: float, step: int) -> Array:
        return (positions(self.lines, count).astype(self._real) * step + first) / self.fs


def with_time_last(spectra: Array, axis: int) -> Array:
    """Put the frequencies where the signal's axis was."""
    return asarray(moveaxis(spectra, -1, axis % (spectra.ndim - 1)), order="C")
