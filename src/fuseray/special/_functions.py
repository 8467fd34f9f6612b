"""The special functions that are rows of the op table, and those made of them."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._array import Array
from .._array.core import Axis
from .._array.creation import as_arrays, asarray
from .._array.operators import select
from .._numpy import ufuncs
from .._numpy.manipulation import atleast_1d, broadcast_arrays
from .._numpy.ufunc import ufunc
from .._repeats import replayed

_function = partial(ufunc, module="fuseray.special")

beta = _function("beta", 2, "Return the beta function, `gamma(x1) * gamma(x2) / gamma(x1 + x2)`.")
betainc = _function(
    "betainc", 3, "Return the distribution function at `x3` of the beta law with `x1` and `x2`."
)
betaln = _function(
    "betaln", 2, "Return `log(abs(beta(x1, x2)))`, also where `beta` is out of range."
)
digamma = _function("digamma", 1, "Return the derivative of `gammaln`.")
entr = _function("entr", 1, "Return `-x * log(x)`, which is 0 at 0 and minus infinity below.")
erf = _function("erf", 1, "Return the error function.")
erfc = _function("erfc", 1, "Return `1 - erf(x)`, accurately where that is small.")
erfcinv = _function("erfcinv", 1, "Undo `erfc`.")
erfcx = _function("erfcx", 1, "Return `exp(x**2) * erfc(x)`, which does not underflow.")
erfinv = _function("erfinv", 1, "Undo `erf`.")
expit = _function("expit", 1, "Return the logistic function, `1 / (1 + exp(-x))`.")
exprel = _function("exprel", 1, "Return `(exp(x) - 1) / x`, which is 1 at 0.")
gamma = _function("gamma", 1, "Return the gamma function.")
gammainc = _function(
    "gammainc", 2, "Return the distribution function at `x2` of the gamma law with `x1`."
)
gammaincc = _function(
    "gammaincc", 2, "Return `1 - gammainc(x1, x2)`, accurately where that is small."
)
gammaln = _function("gammaln", 1, "Return `log(abs(gamma(x)))`, also where `gamma` overflows.")
i0 = _function("i0", 1, "Return the modified Bessel function of the first kind, of order 0.")
i0e = _function("i0e", 1, "Return `exp(-abs(x)) * i0(x)`, which does not overflow.")
i1 = _function("i1", 1, "Return the modified Bessel function of the first kind, of order 1.")
i1e = _function("i1e", 1, "Return `exp(-abs(x)) * i1(x)`, which does not overflow.")
j0 = _function("j0", 1, "Return the Bessel function of the first kind, of order 0.")
j1 = _function("j1", 1, "Return the Bessel function of the first kind, of order 1.")
k0 = _function("k0", 1, "Return the modified Bessel function of the second kind, of order 0.")
k1 = _function("k1", 1, "Return the modified Bessel function of the second kind, of order 1.")
kl_div = _function("kl_div", 2, "Return `rel_entr(x1, x2) - x1 + x2`.")
log_expit = _function("log_expit", 1, "Return `log(expit(x))`, accurately in both tails.")
log_ndtr = _function("log_ndtr", 1, "Return `log(ndtr(x))`, accurately in both tails.")
logit = _function("logit", 1, "Undo `expit`.")
ndtr = _function("ndtr", 1, "Return the distribution function of the standard normal law.")
ndtri = _function("ndtri", 1, "Undo `ndtr`.")
rel_entr = _function(
    "rel_entr", 2, "Return `x1 * log(x1 / x2)`, which is infinite for a negative operand."
)
xlog1py = _function("xlog1py", 2, "Return `x1 * log1p(x2)`, which is 0 where `x1` is.")
xlogy = _function("xlogy", 2, "Return `x1 * log(x2)`, which is 0 where `x1` is.")
y0 = _function("y0", 1, "Return the Bessel function of the second kind, of order 0.")
y1 = _function("y1", 1, "Return the Bessel function of the second kind, of order 1.")


def factorial(n: ArrayLike) -> Array:
    """Return `gamma(n + 1)` in float64, and zero for a negative `n`.

    Examples
    --------
    >>> factorial([0, 5, -1]).tolist()
    [1.0, 120.0, 0.0]
    """
    n = asarray(n).astype(float, casting="same_kind")
    return select(n < 0, 0.0, gamma(n + 1))[()]


def _inexact(x: Array) -> Array:
    return x if x.dtype.kind in "fc" else x.astype(float)


def softmax(x: ArrayLike, axis: Axis = None) -> Array:
    """Return `exp(x)` over its sum along some axes, without overflow.

    Examples
    --------
    >>> softmax([1000, 1000]).tolist()
    [0.5, 0.5]
    """
    values = _inexact(asarray(x))
    powers = ufuncs.exp(values - values.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def log_softmax(x: ArrayLike, axis: Axis = None) -> Array:
    """Return `log(softmax(x, axis))`, also where that underflows."""
    values = _inexact(asarray(x))
    top = values.max(axis, keepdims=True)
    shifted = values - select(ufuncs.isfinite(top), top, 0)
    return shifted - ufuncs.log(ufuncs.exp(shifted).sum(axis, keepdims=True))


@replayed
def logsumexp(
    a: ArrayLike,
    axis: Axis = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    """Return `log(sum(b * exp(a)))` along some axes, without overflow.

    With `return_sign`, return the logarithm of the sum's size, and its sign.

    Examples
    --------
    >>> logsumexp([0, -40]).item()
    4.248354255291589e-18
    """
    values, *given = as_arrays(a, *[] if b is None else [b])
    dtype = np.result_type(
        values.dtype, *[b] if isinstance(b, int | float) else [x.dtype for x in given]
    )
    if dtype.kind == "c":
        raise TypeError(f"logsumexp takes real numbers, not {dtype}")
    values, *given = (_inexact(x.astype(dtype, copy=False)) for x in (atleast_1d(values), *given))
    weights: Any = values.dtype.type(1)
    if given:
        values, weights = broadcast_arrays(values, given[0])
        values = select(weights == 0, -np.inf, values)
    top = values.max(axis, keepdims=True, initial=-np.inf)
    # The greatest terms are summed apart, so that the others are not lost in rounding.
    is_top = values == top
    head = select(is_top, weights, 0).sum(axis, keepdims=keepdims)
    rest = select(is_top, 0, weights * ufuncs.exp(values - top)).sum(axis, keepdims=keepdims)
    is_minor = abs(rest) < abs(head)
    size = ufuncs.log(abs(select(is_minor, head, head + rest)))
    result = ufuncs.log1p(select(is_minor, rest / head, 0)) + size + top.reshape(head.shape)
    sign = select(result == -np.inf, 0, ufuncs.sign(head + rest))
    return (result[()], sign[()]) if return_sign else select(sign < 0, np.nan, result)[()]
