"""Error and gamma functions, with SciPy's values at poles and infinities."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from ..ir import Value, fma, least, where
from . import coefficients
from .exponential import exp, exp_of_sum, exp_parts, expm1, log, log1p, log_or_log1p, precise_log
from .floats import (
    INF,
    NAN,
    by_width,
    copysign,
    except_for_few,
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
from .trigonometric import cos_pi, sin_pi

_LOG_ROOT_TWO_PI = Fraction("0.91893853320467274178032973640561763986139747363778")
_STIRLING_TERMS = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_DIGAMMA_ROOT = Fraction("1.46163214496836234126265954232572132846819620400644")
_DIGAMMA_TERMS = (-3617 / 8160, 1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)
_ODD_FACTORIALS = (135135, 10395, 945, 105, 15, 3, 1, 1)
_STIRLING = {4: _STIRLING_TERMS[3:], 8: _STIRLING_TERMS}


def expit(x: Value) -> Value:
    decay = exp(-abs(x))
    return where(x < 0, decay, 1) / (1 + decay)


def logit(x: Value) -> Value:
    return log_or_log1p(where(x < 0.25, x, fma(x, 2, -1)) / (1 - x), x >= 0.25)


def log_expit(x: Value) -> Value:
    return -(log1p(exp(-abs(x))) - least(x, 0))


def exprel(x: Value) -> Value:
    # The exponential overflows before the quotient does.
    large = except_where(
        x > 80, expm1(x) / x, lambda: exp(0.5 * x) * (exp(0.5 * x) / least(x, 1e4))
    )
    return where(x.eq(0), 1, large)


def _scaled_erfc(size: Value) -> Value:
    """Return `erfc(size) * exp(size**2)`, from 0 to 28."""
    return polynomial((size - 3) / (size + 3), coefficients.ERFC) / fma(size, 2, 1)


def erfcx_of_size(size: Value) -> Value:
    def asymptotic() -> Value:
        series = polynomial(-0.5 / (size * size), {4: _ODD_FACTORIALS[4:], 8: _ODD_FACTORIALS})
        return series / math.sqrt(math.pi) / size

    return except_where(size > 27, _scaled_erfc(size), asymptotic)


def erfcx(x: Value) -> Value:
    tail = erfcx_of_size(abs(x))
    return except_where(x < 0, tail, lambda: 2 * exp_of_sum(*two_product(x, x)) - tail)


def _erfc_of_size(size: Value) -> Value:
    size = least(size, by_width(size, 10.5, 27.5))
    square, square_low = two_product(size, size)
    factor, power = exp_parts(-square, -square_low)
    return scale(factor * _scaled_erfc(size), power)


def erf(x: Value) -> Value:
    near_zero = fma(x, polynomial(x * x, coefficients.ERF), x)
    return where(abs(x) < 1, near_zero, copysign(1 - _erfc_of_size(abs(x)), x))


def erfc(x: Value) -> Value:
    tail = where(abs(x) < 0.25, 1 - erf(abs(x)), _erfc_of_size(abs(x)))
    return where(x < 0, 2 - tail, tail)


def quantile_ratio(w: Value) -> Value:
    """Return `sqrt(2) * erfinv(x) / x`, given `w = -log(1 - x**2)` up to 44."""
    usual = polynomial(w - 3.125, coefficients.NORMAL)
    return except_for_few(
        w > 6.25, usual, lambda far: polynomial(sqrt(far) - 4.6, coefficients.NORMAL_TAIL), w
    )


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
    return copysign((1 - chance) * quantile_ratio(w), signed.view(real))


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


def is_pole(x: Value) -> Value:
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
    return where(abs(x) < 2.0**-60, 1 / x, where(is_pole(x), NAN, where(x.eq(INF), x, result)))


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
    return where(isfinite(x), where(is_pole(x), INF, result), x)


def digamma(x: Value) -> Value:
    size = abs(x)
    fraction = size - floor(size)
    root_high, root_low = split_constant(_DIGAMMA_ROOT - 1, x)
    small = (fraction - root_high - root_low) * polynomial(fraction - 0.5, coefficients.DIGAMMA)
    # The steps from 1 + fraction up to `size` add 1 / (size - 1) and so on, with one division.
    above, below = size.like(0), size.like(1)
    for step in range(1, 9):
        is_taken = size >= step + 1
        above = where(is_taken, fma(above, size - step, below), above)
        below = where(is_taken, below * (size - step), below)
    inverse = 1 / size
    series = fma(
        inverse, polynomial(inverse * inverse, {4: _DIGAMMA_TERMS[5:], 8: _DIGAMMA_TERMS}), 0.5
    )
    # Below one, this is digamma(size + 1).
    raised = where(size < 10, small + above / below, fma(-inverse, series, log(size)))

    def reflected() -> Value:
        value = raised + where(size < 1, 0, inverse) - math.pi * cos_pi(x) / sin_pi(x)
        return where(is_pole(x), NAN, value)

    positive = where(size < 1, raised - 1 / x, raised)
    return except_where(x < -(2.0**-60), positive, reflected)
