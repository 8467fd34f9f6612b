"""`numpy.polynomial`. Power series are evaluated on the device, and NumPy does the rest."""

from functools import partial as _partial

from .._numpy_names import numpys_own as _numpys_own
from . import polynomial
from ._on_host import host_module as _host_module

chebyshev = _host_module(f"{__name__}.chebyshev")
hermite = _host_module(f"{__name__}.hermite")
hermite_e = _host_module(f"{__name__}.hermite_e")
laguerre = _host_module(f"{__name__}.laguerre")
legendre = _host_module(f"{__name__}.legendre")

__all__ = ["chebyshev", "hermite", "hermite_e", "laguerre", "legendre", "polynomial"]
__getattr__ = _partial(_numpys_own, __name__)
