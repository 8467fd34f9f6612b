"""Convolution, filtering, resampling and spectra, with the names of `scipy.signal`."""

from .._docstrings import link_all as _link_all
from ._convolution import (
    convolve,
    convolve2d,
    correlate,
    correlate2d,
    fftconvolve,
    oaconvolve,
    sepfir2d,
)
from ._filters import lfilter, medfilt, medfilt2d, sosfilt
from ._peaks import find_peaks
from ._resampling import decimate, resample, resample_poly, upfirdn
from ._spectra import coherence, csd, hilbert, istft, periodogram, spectrogram, stft, welch
from ._trends import detrend, savgol_filter
from ._zero_phase import filtfilt, sosfiltfilt

__all__ = [
    "coherence", "convolve", "convolve2d", "correlate", "correlate2d", "csd", "decimate", "detrend",
    "fftconvolve", "filtfilt", "find_peaks", "hilbert", "istft", "lfilter", "medfilt", "medfilt2d",
    "oaconvolve", "periodogram", "resample", "resample_poly", "savgol_filter", "sepfir2d",
    "sosfilt", "sosfiltfilt", "spectrogram", "stft", "upfirdn", "welch",
]  # fmt: skip

_link_all(globals(), __all__, "scipy.signal")
