"""The normal distribution function, its inverse, and the inverse error functions."""

from __future__ import annotations

import math

from ..ir import Value, least, where
from . import coefficients
from .exponential import exp_of_sum, log, log1p
from .floats import INF, except_where, polynomial, sqrt, two_product
from .special import erfcx_of_size, quantile_ratio

_ROOT_HALF = math.sqrt(0.5)


def _tail_parts(x: Value) -> tuple[Value, Value]:
    """Return two factors of the chance of exceeding `abs(x)`.

    `erfc(x / sqrt(2))` would magnify the rounding of its argument by `x**2`.
    """
    return 0.5 * erfcx_of_size(abs(x) * _ROOT_HALF), exp_of_sum(*two_product(x, -0.5 * x))


def ndtr(x: Value) -> Value:
    slow, bell = _tail_parts(x)
    return where(x.eq(0), 0.5, where(x < 0, slow * bell, 1 - slow * bell))


def log_ndtr(x: Value) -> Value:
    slow, bell = _tail_parts(x)
    return where(x < 0, log(slow) - 0.5 * x * x, log1p(-(slow * bell)))


def _ratio(rest: Value) -> Value:
    """Return `sqrt(2) * erfinv(x) / x`, given `1 - abs(x)`."""
    w = -log(rest * (2 - rest))

    def far() -> Value:
        return where(w < INF, sqrt(w) * polynomial(log(w) - 5.2, coefficients.NORMAL_FAR), w)

    return except_where(w > 44.5, quantile_ratio(w), far)


def erfinv(x: Value) -> Value:
    return x * (_ratio(1 - abs(x)) * _ROOT_HALF)


def erfcinv(x: Value) -> Value:
    return (1 - x) * (_ratio(least(x, 2 - x)) * _ROOT_HALF)


def ndtri(p: Value) -> Value:
    return (2 * p - 1) * _ratio(2 * least(p, 1 - p))
