"""The beta function, and the regularised incomplete beta and gamma functions.

They are quotients of huge numbers. Stirling's formula takes the huge parts out of each gamma
function, and those cancel on paper. Lanes that have converged keep their values while the others
go on, so that a result does not depend on its neighbours.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from ..ir import I32, Value, Variable, any_lane, fma, greatest, least, where
from . import coefficients
from .entropy import deviance, log_ratio
from .exponential import exp, expm1, log, log1p
from .floats import (
    INF,
    NAN,
    by_width,
    copysign,
    except_where,
    floor,
    is_odd,
    isnan,
    polynomial,
    sqrt,
)
from .special import erfcx_of_size, is_pole
from .trigonometric import sin_pi

_MOST_TERMS = 100_000
_NEARLY_NORMAL = 1e11
"""From here on, a beta distribution is within its error bound of a skewed normal one."""
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


def _gamma_excess(a: Value) -> Value:
    """Return `1 / gamma(1 + a) - 1`, for `a` from 0 to 1."""
    return a * polynomial(a, coefficients.RECIPROCAL_GAMMA)


def _peak(a: Value) -> Value:
    """Return `a**a * exp(-a) / gamma(a + 1)`, which falls slowly from 1."""
    error = polynomial(1 - 6 / (a + 3), coefficients.STIRLING_ERROR) / a
    large = exp(-error) / (_ROOT_TWO_PI * sqrt(a))
    return except_where(a < 1, large, lambda: exp(fma(a, log(a), -a)) * (1 + _gamma_excess(a)))


def _beta_parts(a: Value, b: Value) -> tuple[Value, Value, Value]:
    """Return `exponent`, `above` and `below`, where beta is `exp(exponent) * above / below`."""
    low, high, total = least(a, b), greatest(b, a), a + b
    ratio = low / high
    shrunk = where(ratio < 1e-30, low, high * log1p(ratio))
    exponent = fma(low, log_ratio(low, total), -shrunk)
    return exponent, (1 + ratio) * (_peak(total) / _peak(high)), low * _peak(low)


def _reflected(a: Value, b: Value, is_logarithm: bool) -> Value:
    """Bring negative arguments to positive ones by Euler's reflection formula."""
    low, high, total = least(a, b), greatest(b, a), a + b
    is_inverse = (total > 0) | (high < 0)
    first = where(low > 0, low, where(is_inverse, 1 - low, 1 - total))
    second = where(low > 0, high, where(high < 0, 1 - high, where(total > 0, total, high)))
    exponent, above, below = _beta_parts(first, second)
    usual = exponent + log_ratio(above, below) if is_logarithm else exp(exponent) * above / below
    # The poles of gamma(low) and gamma(total) cancel.
    is_finite = is_pole(low) & floor(high).eq(high) & (high > 0) & (total <= 0)

    def negative() -> Value:
        sines = where(total > 0, 1, sin_pi(total)) / sin_pi(low)
        rest = where(total > 0, high, sin_pi(high) * (1 - total))
        factor = where(is_inverse, sines * math.pi / rest, sines)
        factor = where(is_finite, where(is_odd(high), a.like(-1), 1), factor)
        if is_logarithm:
            value = log(abs(factor)) + where(is_inverse, -usual, usual)
        else:
            value = where(is_inverse, factor / usual, factor * usual)
        return where((is_pole(low) | is_pole(high)) & ~is_finite, INF, value)

    at_infinity = where(high.eq(INF) & (low < INF), a.like(-INF if is_logarithm else 0), usual)
    return where(isnan(total), NAN, except_where(low <= 0, at_infinity, negative))


def beta(a: Value, b: Value) -> Value:
    return _reflected(a, b, is_logarithm=False)


def betaln(a: Value, b: Value) -> Value:
    return _reflected(a, b, is_logarithm=True)


def _sum(
    needed: Value, first: Value, state: list[Value], advance: Callable[..., list[Value]]
) -> Value:
    """Add terms to `first` until they are negligible, or give NaN if that takes too long.

    `advance(n, *state)` returns the next state for n = 1, 2, ..., with a term as its first part.
    """
    builder, lanes = first.builder, max(each.lanes for each in (needed, first, *state))
    total, is_open = Variable(first.widen(lanes)), Variable(needed.widen(lanes))
    held = [Variable(each.widen(lanes)) for each in state]
    with builder.count(builder.constant(1, I32), _MOST_TERMS) as n:
        going = is_open.get()
        builder.leave_unless(any_lane(going))
        state = advance(n.to(first.dtype), *(each.get() for each in held))
        for variable, value in zip(held, state, strict=True):
            # Zeros spare the finished lanes slow subnormal numbers.
            variable.set(where(going, value, 0))
        so_far = total.get()
        total.set(where(going, so_far + state[0], so_far))
        is_open.set(going & (abs(state[0]) > abs(so_far) * (float(np.finfo(first.dtype).eps) / 8)))
    return where(is_open.get(), NAN, total.get())


def _continued_fraction(
    needed: Value, first: Value, parts: Callable[[Value], tuple[Value, Value]]
) -> Value:
    """Return `first + a1 / (b1 + a2 / (b2 + ...))` by Steed's method. `parts(n)` is `an, bn`."""

    def advance(n: Value, change: Value, ratio: Value) -> list[Value]:
        above, below = parts(n)
        new = 1 / fma(above, ratio, below)
        return [above * new * where(n.eq(1), 1, -ratio * change), new]

    return _sum(needed, first, [first.like(0), first.like(0)], advance)


@functools.cache
def _temme_coefficients(count: int) -> list[float]:
    """Return the Taylor coefficients of `eta / m`, where `eta**2 / 2 = m - log(1 + m)`."""
    m, inverse = [Fraction(0), Fraction(1)], [Fraction(1)]
    for n in range(2, count + 1):
        m.append((m[n - 1] - sum(k * m[k] * m[n + 1 - k] for k in range(2, n))) / (n + 1))
        inverse.append(-sum((m[k + 1] * inverse[n - 1 - k] for k in range(1, n)), Fraction(0)))
    return list(map(float, inverse))


def _uniform_tail(a: Value, x: Value, exponent: Value) -> Value:
    """Return the lesser tail for a large `a` and an `x` near it, where other ways are slow.

    See Gil, Segura and Temme, "Efficient and accurate algorithms for the computation and inversion
    of the incomplete gamma function ratios".
    """
    side, inverse = where(x < a, a.like(-1), 1), 1 / a
    eta = copysign(sqrt(2 * exponent * inverse), side)
    series, this, last = a.like(0), a.like(0), a.like(0)
    for n, term in reversed(list(enumerate(_temme_coefficients(int(by_width(a, 14, 30)))[1:]))):
        this, last = fma(last * inverse, n + 2, term), this
        series = fma(series, eta, this)
    correction = series / (fma(last, inverse, 1) * _ROOT_TWO_PI * sqrt(a))
    return exp(-exponent) * fma(side, correction, 0.5 * erfcx_of_size(sqrt(exponent)))


def _small_upper_tail(a: Value, x: Value) -> Value:
    """Return the upper tail for small `a` and `x`, where the lower one is too close to 1."""
    series, term = a.like(0), a.like(1)
    for n in range(1, int(by_width(a, 13, 22))):
        term = term * x * (-1 / n)
        series = series + term / (a + n)
    less_one = expm1(fma(a, log(x), log1p(_gamma_excess(a))))
    return -fma(a * series, 1 + less_one, less_one)


def _gamma_tail(a: Value, x: Value, is_upper: bool) -> Value:
    is_usual = (a > 0) & (x > 0) & (a < INF) & (x < INF)
    exponent = deviance(a, x)
    is_uniform = is_usual & (a >= 20) & (exponent < 0.5 * a)
    is_summed, is_left = is_usual & ~is_uniform, x < greatest(a, 1.25)
    series = _sum(
        is_summed & is_left, a.like(1), [x.like(1)], lambda n, term: [term * (x / (a + n))]
    )
    first = x - a + 1
    # Dividing through by `first` keeps the parts from overflowing.
    fraction = _continued_fraction(
        is_summed & ~is_left,
        x.like(1),
        lambda n: ((a - n) / first * (n / first), 1 + 2 * n / first),
    )
    tail = exp(-exponent) * _peak(a) * where(is_left, series, a / (first * fraction))
    tail = except_where(is_uniform, least(tail, 1), lambda: _uniform_tail(a, x, exponent))
    value = where(is_left, 1 - tail, tail) if is_upper else where(is_left, tail, 1 - tail)
    if is_upper:
        value = except_where(is_usual & is_left & (a < 1), value, lambda: _small_upper_tail(a, x))
    # At an end of the domain all the mass is on one side, unless both ends are met at once.
    limit = (x < a if is_upper else x > a).to(a.dtype)
    return where(is_usual, value, where((a >= 0) & (x >= 0) & a.ne(x), limit, NAN))


def gammainc(a: Value, x: Value) -> Value:
    return _gamma_tail(a, x, is_upper=False)


def gammaincc(a: Value, x: Value) -> Value:
    return _gamma_tail(a, x, is_upper=True)


def _lower_beta_tail(needed: Value, a: Value, b: Value, x: Value, y: Value) -> Value:
    """Here `y` is `1 - x`. See DiDonato and Morris, ACM algorithm 708."""
    total = a + b
    gap = fma(a, y, -b * x) + 1

    def parts(n: Value) -> tuple[Value, Value]:
        middle = a + (2 * n - 1)
        shared = n * ((b - n) * x / middle)
        above = where(n.eq(1), 1, a + (n - 1)) * ((total + (n - 1)) * x / middle) * shared
        return above, n + shared + (a + n) / (middle + 2) * fma(n, 1 + y, gap)

    exponent = deviance(a, total * x, lambda: log(total) + log(x)) + deviance(b, total * y)
    front = exp(-exponent) * (_peak(a) / _peak(total)) * (_peak(b) * (b / total))
    is_normal = least(a, b) >= _NEARLY_NORMAL
    fraction = _continued_fraction(needed & (front > 0) & ~is_normal, gap / (a + 1), parts)

    def skewed_normal() -> Value:
        # Near the mean the fraction would need about `cbrt(a)` terms.
        skew = 2 * (sqrt(b / total / a) - sqrt(a / total / b))
        lesser = 0.5 * exp(-exponent) * erfcx_of_size(sqrt(exponent))
        return where(gap > 1, lesser, 1 - lesser) + exp(-exponent) * skew / (6 * _ROOT_TWO_PI)

    return except_where(is_normal, least(front / fraction, 1), skewed_normal)


def betainc(a: Value, b: Value, x: Value) -> Value:
    is_usual = (a > 0) & (b > 0) & (a < INF) & (b < INF) & (x > 0) & (x < 1)
    is_turned = x * (b + 1) > (1 - x) * (a + 1)
    pairs = (b, a), (a, b), (1 - x, x), (x, 1 - x)
    tail = _lower_beta_tail(is_usual, *(where(is_turned, *pair) for pair in pairs))
    # If `a` or `b` is zero or infinite, all the mass is at one end.
    is_ordinary = (a > 0) & (b > 0) & (a < INF) & (b < INF)
    limit = (x.eq(1) | ((x > 0) & (a < b))).to(a.dtype)
    is_defined = (a >= 0) & (b >= 0) & (x >= 0) & (x <= 1) & (is_ordinary | a.ne(b))
    return where(is_usual, where(is_turned, 1 - tail, tail), where(is_defined, limit, NAN))
