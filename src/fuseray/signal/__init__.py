"""Convolution and filtering, with the names of `scipy.signal`."""

from .._docstrings import link_all as _link_all
from ._convolution import convolve, convolve2d, correlate, correlate2d, fftconvolve, sepfir2d
from ._filters import lfilter, medfilt, sosfilt

__all__ = [
    "convolve", "convolve2d", "correlate", "correlate2d", "fftconvolve", "lfilter", "medfilt",
    "sepfir2d", "sosfilt",
]  # fmt: skip

_link_all(globals(), __all__, "scipy.signal")
