"""Error and gamma functions, with SciPy's values at poles and infinities."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from ..ir import Value, fma, least, where
from . import coefficients
from .exponential import exp, exp_of_sum, exp_parts, log, precise_log
from .floats import (
    INF,
    NAN,
    by_width,
    copysign,
    except_where,
    floor,
    isfinite,
    libm,
    polynomial,
    scale,
    split_constant,
    sqrt,
    two_product,
    two_sum,
)
from .trigonometric import sin_pi

_LOG_ROOT_TWO_PI = Fraction("0.91893853320467274178032973640561763986139747363778")
_STIRLING_TERMS = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_STIRLING = {4: _STIRLING_TERMS[3:], 8: _STIRLING_TERMS}


def expit(x: Value) -> Value:
    decay = exp(-abs(x))
    return where(x < 0, decay, 1) / (1 + decay)


def _erfc_of_size(size: Value) -> Value:
    size = least(size, by_width(size, 10.5, 27.5))
    square, square_low = two_product(size, size)
    factor, power = exp_parts(-square, -square_low)
    scaled = polynomial((size - 3) / (size + 3), coefficients.ERFC) / fma(size, 2, 1)
    return scale(factor * scaled, power)


def erf(x: Value) -> Value:
    near_zero = fma(x, polynomial(x * x, coefficients.ERF), x)
    return where(abs(x) < 1, near_zero, copysign(1 - _erfc_of_size(abs(x)), x))


def erfc(x: Value) -> Value:
    tail = where(abs(x) < 0.25, 1 - erf(abs(x)), _erfc_of_size(abs(x)))
    return where(x < 0, 2 - tail, tail)


def normal_from_bits(bits: Value) -> Value:
    """Turn random bits into a normal deviate of their width, by inverting the distribution.

    The top bit gives the sign, and the rest the chance of a larger size. The variable `w` is from
    Giles, "Approximating the erfinv function".
    """
    signed, real = bits.bits("i"), np.dtype(f"f{bits.dtype.itemsize}")
    unit = 2.0 ** (1 - 8 * real.itemsize)
    chance = fma((signed & (int(1 / unit) - 1)).to(real), unit, unit / 2)
    # Only the absolute error of `w` matters, and CUDA's hardware logarithm has little.
    is_quick = bits.builder.target.language == "cuda" and real.itemsize == 4
    w = -(libm("hardware_log", chance * (2 - chance)) if is_quick else log(chance * (2 - chance)))
    ratio = except_where(
        w > 6.25,
        polynomial(w - 3.125, coefficients.NORMAL),
        lambda: polynomial(sqrt(w) - 4.6, coefficients.NORMAL_TAIL),
    )
    return copysign((1 - chance) * ratio, signed.view(real))


def _product_limit(x: Value) -> int:
    """Below this, gamma is a product, which makes every factorial that the dtype holds exact."""
    return int(by_width(x, 15, 24))


def _small_gamma(size: Value) -> Value:
    """Return `gamma(size)`, or `gamma(size + 1)` below one."""
    fraction = size - floor(size)
    product = size.like(1)
    for step in range(1, _product_limit(size) - 1):
        product = product * where(size >= step + 1, size - step, 1)
    return product / fma(fraction, polynomial(fraction, coefficients.RECIPROCAL_GAMMA), 1)


def _stirling(size: Value) -> tuple[Value, Value]:
    """Return `log(gamma(size))` as a sum of two floats, for a large `size`."""
    log_high, log_low = precise_log(size)
    constant_high, constant_low = split_constant(_LOG_ROOT_TWO_PI - Fraction(1, 2), size)
    # Grouped as (size - 1/2) (log size - 1), which overflows only if the result does.
    high, low = two_product(size - 0.5, log_high - 1)
    inverse = 1 / size
    series = fma(inverse, polynomial(inverse * inverse, _STIRLING), constant_low)
    high, error = two_sum(high, size.like(constant_high))
    return high, fma(size - 0.5, log_low, low + error) + series


def _is_pole(x: Value) -> Value:
    return (x <= 0) & floor(x).eq(x)


def gamma(x: Value) -> Value:
    size = abs(x)
    small, negative = size < _product_limit(x), x < 0
    product = _small_gamma(size)
    high, low = _stirling(least(size, 200))
    positive = where(small, where(size < 1, product / size, product), exp_of_sum(high, low))
    # By reflection. The extra power keeps 1 / gamma(size) from underflowing before the result does.
    reflection = math.pi / (sin_pi(x) * where(size < 1, 1, size))
    far = exp_of_sum(-high, -low, 60) * reflection * 2.0**-60
    result = where(negative, where(small, reflection / product, far), positive)
    return where(abs(x) < 2.0**-60, 1 / x, where(_is_pole(x), NAN, where(x.eq(INF), x, result)))


def gammaln(x: Value) -> Value:
    size = abs(x)
    below_one = size < 1
    roots = where(below_one, size, size - 2) * (size - 1)
    near_roots = roots * polynomial(size - where(below_one, x.like(1), 2), coefficients.LOG_GAMMA)
    high, low = _stirling(size)
    large = where(high < INF, high + low, INF)
    large = where(size < _product_limit(x), log(_small_gamma(size)), large)
    log_size = log(size)
    positive = where(size <= 3, near_roots - where(below_one, log_size, 0), large)
    reflected = log(math.pi / abs(sin_pi(x))) - log_size - positive
    result = where(x < -(2.0**-60), reflected, positive)
    return where(isfinite(x), where(_is_pole(x), INF, result), x)
