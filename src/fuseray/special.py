"""Special functions, with the meaning that `scipy.special` gives them for real arguments.

float32 stays float32, and every other real dtype gives float64.
"""

from __future__ import annotations

from numpy.typing import ArrayLike

from ._array import Array
from ._array.creation import asarray
from ._array.operators import select
from ._numpy.ufunc import ufunc

__all__ = ["erf", "erfc", "expit", "factorial", "gamma", "gammaln"]

erf = ufunc("erf", summary="Return the error function.")
erfc = ufunc("erfc", summary="Return `1 - erf(x)`, accurately where that is small.")
expit = ufunc("expit", summary="Return the logistic function, `1 / (1 + exp(-x))`.")
gamma = ufunc("gamma", summary="Return the gamma function.")
gammaln = ufunc("gammaln", summary="Return `log(abs(gamma(x)))`, also where `gamma` overflows.")


def factorial(n: ArrayLike) -> Array:
    """Return `gamma(n + 1)` in float64, and zero for a negative `n`.

    Examples
    --------
    >>> factorial([0, 5, -1]).tolist()
    [1.0, 120.0, 0.0]
    """
    n = asarray(n).astype(float, casting="same_kind")
    return select(n < 0, 0.0, gamma(n + 1))[()]
