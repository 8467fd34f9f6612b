"""Special functions, with the meaning that `scipy.special` gives them for real arguments.

float32 stays float32, and every other real dtype gives float64.
"""

from .._docstrings import link_all as _link_all
from ._functions import erf, erfc, expit, factorial, gamma, gammaln

__all__ = ["erf", "erfc", "expit", "factorial", "gamma", "gammaln"]

_link_all(globals(), __all__, "scipy.special")
