"""`numpy.lib`. All but `stride_tricks` is NumPy's own."""

from functools import partial as _partial

from .._numpy_names import numpys_own as _numpys_own
from . import stride_tricks

__all__ = ["stride_tricks"]
__getattr__ = _partial(_numpys_own, __name__)
