"""Products with logarithms, which are zero where the factor is."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..ir import Value, fma, where
from . import coefficients
from .exponential import log, log1p
from .floats import INF, NAN, except_where, isnan, polynomial


def xlogy(x: Value, y: Value) -> Value:
    return where(x.eq(0) & y.eq(y), 0, x * log(y))


def xlog1py(x: Value, y: Value) -> Value:
    return where(x.eq(0) & y.eq(y), 0, x * log1p(y))


def entr(x: Value) -> Value:
    return where(x < 0, -INF, where(x.eq(0), 0, -x * log(x)))


def log_ratio(x: Value, y: Value, log_y: Callable[[], Value] | None = None) -> Value:
    """Return `log(x / y)`, also if that quotient is near one or out of range.

    `log_y` serves if `y` may have lost digits to underflow.
    """
    ratio, tiny = x / y, float(np.finfo(x.dtype).tiny)
    usual = log(ratio) + fma(-ratio, y, x) / x
    is_in_range = (ratio > tiny) & (ratio < INF) & (y > tiny * 2.0**60) & (x > tiny * 2.0**60)

    def rare() -> Value:
        apart = log(x) - (log_y() if log_y else log(y))
        is_whole = (ratio > tiny) & (ratio < INF) & (y > tiny * bool(log_y))
        return where(is_whole, where(abs(ratio - 1) < 0.5, log1p((x - y) / y), log(ratio)), apart)

    return except_where(~is_in_range, usual, rare)


def deviance(x: Value, y: Value, log_y: Callable[[], Value] | None = None) -> Value:
    """Return `x log(x / y) - x + y` for positive numbers, accurately where they are close.

    See Loader, "Fast and accurate computation of binomial probabilities".
    """
    v = 0.5 * ((x - y) / fma(x, 0.5, 0.5 * y))
    near = v * fma(x, v * v * polynomial(v * v, coefficients.LOG), x - y)
    return where(abs(v) < 0.17, near, fma(x, log_ratio(x, y, log_y), y - x))


def _divergence(x: Value, y: Value, usual: Value, at_zero: Value) -> Value:
    edge = where(isnan(x) | isnan(y), NAN, where(x.eq(0) & (y >= 0), at_zero, INF))
    return where((x > 0) & (y > 0), usual, edge)


def rel_entr(x: Value, y: Value) -> Value:
    return _divergence(x, y, x * log_ratio(x, y), x.like(0))


def kl_div(x: Value, y: Value) -> Value:
    return _divergence(x, y, deviance(x, y), y)
