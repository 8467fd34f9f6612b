"""Discrete Fourier transforms of any length, with the names and arguments of `numpy.fft`."""

from .._docstrings import link_all as _link_all
from .._numpy.delegation import publish as _publish
from ._cosines import dct, dctn, dst, dstn, idct, idctn, idst, idstn
from ._helpers import fftfreq, fftshift, ifftshift, next_fast_len, rfftfreq
from ._libraries import set_plan_cache_size
from ._transforms import (
    fft,
    fft2,
    fftn,
    hfft,
    ifft,
    ifft2,
    ifftn,
    ihfft,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftn,
)

__all__ = [
    "dct", "dctn", "dst", "dstn", "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "idct",
    "idctn", "idst", "idstn", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft", "irfft", "irfft2",
    "irfftn", "next_fast_len", "rfft", "rfft2", "rfftfreq", "rfftn", "set_plan_cache_size",
]  # fmt: skip

_publish(globals(), __all__)
_FROM_SCIPY = ("dct", "dctn", "dst", "dstn", "idct", "idctn", "idst", "idstn", "next_fast_len")
_link_all(globals(), _FROM_SCIPY, "scipy.fft")
