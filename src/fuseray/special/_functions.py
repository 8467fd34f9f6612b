"""The special functions that are rows of the op table, and those made of them."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .._array import Array
from .._array.creation import asarray
from .._array.operators import select
from .._numpy.ufunc import ufunc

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
