"""Exponentials, logarithms, powers and hyperbolic functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

from ..ir import I32, Value, fma, greatest, least, where
from . import coefficients
from .floats import (
    INF,
    LN2,
    LN10,
    NAN,
    by_width,
    clamp,
    copysign,
    decompose,
    exponent_bias,
    factors_with_exponents,
    fraction_bits,
    is_odd,
    isfinite,
    ldexp,
    libm,
    polynomial,
    scale,
    signbit,
    split_constant,
    sqrt,
    trunc,
    two_product,
    two_sum,
)


def _exp_limit(x: Value) -> float:
    """Return a size of argument past which `exp` is zero or infinite."""
    return by_width(x, 110, 760)


def _nearest(x: Value, factor: float) -> tuple[Value, Value]:
    """Round `x * factor` to a whole number; return it as a float and as an integer."""
    # Adding this leaves the integer in the low bits, which spares a conversion that AVX2 lacks.
    shifter = x.dtype.type(1.5 * 2.0 ** fraction_bits(x))
    shifted = fma(x, factor, float(shifter))
    bits = shifted.bits("i")
    return shifted - float(shifter), bits - int(shifter.view(bits.dtype))


def _reduce(x: Value) -> tuple[Value, Value, Value]:
    """Write `x` as `high + low + power * ln 2`, with `high` exact and small."""
    whole, power = _nearest(x, float(1 / LN2))
    ln2_high, ln2_low = split_constant(LN2, x)
    return fma(whole, -ln2_high, x), whole * -ln2_low, power


def _expm1_near_zero(r: Value) -> Value:
    return fma(r * r, polynomial(r, coefficients.EXP), r)


def exp_parts(x: Value, correction: Value | None = None) -> tuple[Value, Value]:
    """Return `exp(x + correction)` as a factor near one and a power of two."""
    high, low, power = _reduce(x)
    if correction is None:
        return 1 + _expm1_near_zero(high + low), power
    r, lost = two_sum(high, low + correction)
    head = 1 + r
    tail = fma(r * r, polynomial(r, coefficients.EXP), fma(lost, head, (1 - head) + r))
    return head + tail, power


def exp_of_sum(high: Value, low: Value, extra_power: int = 0) -> Value:
    """Return `exp(high + low) * 2**extra_power`, so closely that an exact result comes out."""
    limit = _exp_limit(high) + abs(extra_power)
    factor, power = exp_parts(clamp(high, -limit, limit), where(abs(high) < limit, low, 0))
    return scale(factor, power + extra_power)


def exp_times(x: Value, factor: Value, extra_power: int) -> Value:
    """Return `exp(x) * factor * 2**extra_power` for `|factor| <= 1`, without early overflow."""
    near_one, power = exp_parts(clamp(x, -_exp_limit(x), 2 * _exp_limit(x)))
    return ldexp(near_one * (factor * 2.0**60), power.to(I32) + (extra_power - 60))


def exp(x: Value) -> Value:
    if x.builder.target.language == "cuda":
        return libm("exp", x)
    x = clamp(x, -_exp_limit(x), _exp_limit(x))
    # As in `_nearest`, but the low bits are at once the sum of two biased exponents.
    shifter = 1.5 * 2.0 ** fraction_bits(x) + 2 * exponent_bias(x)
    shifted = fma(x, float(1 / LN2), shifter)
    whole, (ln2_high, ln2_low) = shifted - shifter, split_constant(LN2, x)
    rest = fma(whole, -ln2_low, fma(whole, -ln2_high, x))
    first, second = factors_with_exponents(shifted.bits(), x)
    return fma(_expm1_near_zero(rest), first, first) * second


def exp2(x: Value) -> Value:
    x = clamp(x, -1.5 * _exp_limit(x), 1.5 * _exp_limit(x))
    whole, power = _nearest(x, 1)
    return scale(1 + _expm1_near_zero((x - whole) * float(LN2)), power)


def expm1(x: Value) -> Value:
    high, low, power = _reduce(clamp(x, -50, _exp_limit(x)))
    small = _expm1_near_zero(high + low)
    # Past this power the -1 is lost in rounding, and the rest is applied last, against overflow.
    early = least(power, 60)
    step = scale(x.like(1), early)
    return where(x.eq(0), x, scale(fma(step, small, step - 1), power - early))


def _log_parts(x: Value) -> tuple[Value, Value, Value]:
    """Write `log(x)` as `power * ln 2 + high + low`, for a positive finite `x`."""
    factor, power = decompose(x, math.sqrt(0.5))
    f = factor - 1
    s = f / (2 + f)
    z = s * s
    return power.to(x.dtype), f, s * fma(z, polynomial(z, coefficients.LOG), -f)


def _log_at_the_ends(x: Value, ordinary: Value) -> Value:
    return where(x > 0, where(x < INF, ordinary, x), where(x.eq(0), x.like(-INF), NAN))


def _log_plus(x: Value, correction: Value | None) -> Value:
    power, high, low = _log_parts(x)
    ln2_high, ln2_low = split_constant(LN2, x)
    low = fma(power, ln2_low, low if correction is None else low + correction)
    return _log_at_the_ends(x, fma(power, ln2_high, high + low))


def log(x: Value) -> Value:
    if x.builder.target.language == "cuda":
        return libm("log", x)
    return _log_plus(x, None)


def log1p(x: Value) -> Value:
    rounded = 1 + x
    return where(x.eq(0), x, _log_plus(rounded, (x - (rounded - 1)) / rounded))


def log_or_log1p(x: Value, adds_one: Value) -> Value:
    """Take either logarithm, for the price of one. A zero may lose its sign."""
    rounded = where(adds_one, 1 + x, x)
    return _log_plus(rounded, where(adds_one, (x - (rounded - 1)) / rounded, 0))


def _log_in_base(x: Value, log_of_base: Fraction) -> Value:
    """Keep extra precision throughout, so that powers of the base give whole numbers."""
    power, high, low = _log_parts(x)
    octave_high, octave_low = split_constant(LN2 / log_of_base, x)
    unit_high, unit_low = split_constant(1 / log_of_base, x)
    octaves, octaves_error = two_product(power, octave_high)
    rest, rest_error = two_product(high, unit_high)
    total, error = two_sum(octaves, rest)
    error = fma(power, octave_low, fma(high, unit_low, error + octaves_error + rest_error))
    return _log_at_the_ends(x, total + fma(low, unit_high, error))


def log2(x: Value) -> Value:
    return _log_in_base(x, LN2)


def log10(x: Value) -> Value:
    return _log_in_base(x, LN10)


def precise_log(x: Value) -> tuple[Value, Value]:
    """Return `log(x)` as a sum of two floats, good to 11 more bits than one holds."""
    factor, power = decompose(x, math.sqrt(0.5))
    f = factor - 1
    divisor = 2 + f
    inverse = 1 / divisor
    s = f * inverse
    s_low = (fma(-s, divisor, f) - s * (f - (divisor - 2))) * inverse
    z, z_low = two_product(s, s)
    cube, cube_low = two_product(z, s)
    cube_low = fma(z_low, s, fma(3 * z, s_low, cube_low))
    third_high, third_low = split_constant(Fraction(2, 3), x)
    term, term_low = two_product(cube, third_high)
    term_low = fma(cube, third_low, fma(cube_low, third_high, term_low))
    series, series_low = two_sum(2 * s, term)
    tail = cube * z * polynomial(z, coefficients.LOG_TAIL)
    ln2_high, ln2_low = split_constant(LN2, x)
    whole = power.to(x.dtype)
    octaves, octaves_low = two_product(whole, ln2_high)
    total, low = two_sum(octaves, series)
    low = fma(whole, ln2_low, low + octaves_low) + (series_low + term_low + 2 * s_low) + tail
    high = total + low
    return high, low - (high - total)


def power(x: Value, y: Value) -> Value:
    size = abs(x)
    log_high, log_low = precise_log(size)
    high, low = two_product(y, _log_at_the_ends(size, log_high))
    result = where(size.eq(1) & y.eq(y), 1, exp_of_sum(high, fma(y, log_low, low)))
    whole = trunc(y).eq(y)
    result = where(signbit(x) & whole & is_odd(y), -result, result)
    result = where((x < 0) & isfinite(x) & ~whole, NAN, result)
    return where(y.eq(0) | x.eq(1), 1, result)


def cbrt(x: Value) -> Value:
    tiny = abs(x) < 2.0**-60
    size = where(tiny, abs(x) * 2.0**90, abs(x))
    root = exp(log(size) * (1 / 3))
    # One Newton step on the exact residual makes the roots of perfect cubes exact.
    square, square_low = two_product(root, root)
    root = root - fma(square_low, root, fma(square, root, -size)) / (3 * square)
    root = where(tiny, root * 2.0**-30, root)
    return where(isfinite(x) & x.ne(0), copysign(root, x), x)


def _log_of_sum(x: Value, y: Value, power_of: Callable[[Value], Value], log_base: float) -> Value:
    high = greatest(x, y)
    gap, lost = two_sum(where(x < y, x, y), -high)
    ratio = power_of(gap) * where(isfinite(lost), fma(lost, log_base, 1), 1)
    return high + log1p(where(x.eq(y), 1, ratio)) * (1 / log_base)


def logaddexp(x: Value, y: Value) -> Value:
    return _log_of_sum(x, y, exp, 1)


def logaddexp2(x: Value, y: Value) -> Value:
    return _log_of_sum(x, y, exp2, float(LN2))


def _half_exp(size: Value) -> Value:
    factor, power = exp_parts(least(size, _exp_limit(size)))
    return scale(factor, power - 1)


def sinh(x: Value) -> Value:
    size = abs(x)
    t = expm1(size)
    return copysign(where(size > 20, _half_exp(size), 0.5 * (t + t / (t + 1))), x)


def cosh(x: Value) -> Value:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def tanh(x: Value) -> Value:
    t = expm1(2 * least(abs(x), 20))
    return copysign(t / (t + 2), x)


def _log1p_or_doubled(size: Value, moderate: Value) -> Value:
    """Return `log1p(moderate)`, or `log(2 * size)` where squaring `size` is pointless or unsafe."""
    large = size > 2.0**28
    return log1p(where(large, size - 1, moderate)) + where(large, size.like(float(LN2)), 0)


def arcsinh(x: Value) -> Value:
    size = abs(x)
    return copysign(_log1p_or_doubled(size, size + x * x / (1 + sqrt(fma(x, x, 1)))), x)


def arccosh(x: Value) -> Value:
    t = x - 1
    return where(x < 1, NAN, _log1p_or_doubled(x, t + sqrt(fma(t, t, 2 * t))))


def arctanh(x: Value) -> Value:
    size = abs(x)
    return where(size > 1, NAN, copysign(0.5 * log1p(2 * size / (1 - size)), x))
