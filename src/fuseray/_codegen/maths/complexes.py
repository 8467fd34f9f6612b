"""Complex arithmetic on pairs of reals. Branch cuts and infinities follow C99, as NumPy's do.

The inverse functions and `tanh` use the formulas of Kahan's "Branch cuts for complex elementary
functions".
"""

from __future__ import annotations

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from ..ir import Value, fma, greatest, where
from . import exponential, floats, trigonometric
from .exponential import exp_times
from .floats import INF, LN2, LN10, NAN, by_width, copysign, hypot, isfinite, isinf
from .trigonometric import arctan2


class Complex(NamedTuple):
    real: Value
    imag: Value


Number: TypeAlias = Value | Complex


def choose(condition: Value, a: Complex, b: Complex) -> Complex:
    return Complex(where(condition, a.real, b.real), where(condition, a.imag, b.imag))


def _constant(like: Complex, real: float, imag: float = 0) -> Complex:
    return Complex(like.real.like(real), like.real.like(imag))


def _swap(z: Complex) -> Complex:
    return Complex(z.imag, z.real)


def _times(z: Complex, factor: Value | float) -> Complex:
    return Complex(z.real * factor, z.imag * factor)


def isnan(z: Complex) -> Value:
    return floats.isnan(z.real) | floats.isnan(z.imag)


def is_infinite(z: Complex) -> Value:
    return isinf(z.real) | isinf(z.imag)


def is_finite(z: Complex) -> Value:
    return isfinite(z.real) & isfinite(z.imag)


def equal(a: Complex, b: Complex) -> Value:
    return a.real.eq(b.real) & a.imag.eq(b.imag)


def less(a: Complex, b: Complex) -> Value:
    ordered = a.imag.eq(a.imag) & b.imag.eq(b.imag)
    return ((a.real < b.real) & ordered) | (a.real.eq(b.real) & (a.imag < b.imag))


def less_equal(a: Complex, b: Complex) -> Value:
    return less(a, b) | equal(a, b)


def maximum(a: Complex, b: Complex) -> Complex:
    return choose(isnan(a) | less_equal(b, a), a, b)


def minimum(a: Complex, b: Complex) -> Complex:
    return choose(isnan(a) | less_equal(a, b), a, b)


def fmax(a: Complex, b: Complex) -> Complex:
    return choose(isnan(b) | less_equal(b, a), a, b)


def fmin(a: Complex, b: Complex) -> Complex:
    return choose(isnan(b) | less_equal(a, b), a, b)


def add(a: Complex, b: Complex) -> Complex:
    return Complex(a.real + b.real, a.imag + b.imag)


def subtract(a: Complex, b: Complex) -> Complex:
    return Complex(a.real - b.real, a.imag - b.imag)


def negative(z: Complex) -> Complex:
    return Complex(-z.real, -z.imag)


def conjugate(z: Complex) -> Complex:
    return Complex(z.real, -z.imag)


def multiply(a: Complex, b: Complex) -> Complex:
    """Round as NumPy's vector loops do on processors with a fused multiply-add."""
    return Complex(fma(a.real, b.real, -(a.imag * b.imag)), fma(a.real, b.imag, a.imag * b.real))


def divide(a: Complex, b: Complex) -> Complex:
    """Smith's method, on operands moved away from both ends of the range."""
    a, a_shrink = _moderate(a)
    b, b_shrink = _moderate(b)
    flat = abs(b.real) >= abs(b.imag)
    large, small = choose(flat, b, _swap(b))
    first, second = choose(flat, a, _swap(a))
    ratio = small / large
    divisor = fma(small, ratio, large)
    imag = fma(-first, ratio, second)
    quotient = Complex(fma(second, ratio, first) / divisor, where(flat, imag, -imag) / divisor)
    by_zero = Complex(a.real / abs(b.real), a.imag / abs(b.imag))
    return choose(b.real.eq(0) & b.imag.eq(0), by_zero, _times(quotient, b_shrink / a_shrink))


def _moderate(z: Complex) -> tuple[Complex, Value]:
    """Scale by a power of four so that the modulus is neither subnormal nor about to overflow."""
    size = greatest(abs(z.real), abs(z.imag))
    huge, tiny = size > by_width(size, 2.0**124, 2.0**1020), size < by_width(size, 1e-30, 1e-290)
    factor = where(huge, 0.25, where(tiny, size.like(by_width(size, 2.0**26, 2.0**54)), 1))
    return _times(z, factor), factor


def reciprocal(z: Complex) -> Complex:
    zero = z.real.eq(0) & z.imag.eq(0)
    with np.errstate(all="ignore"):
        # NumPy's releases differ on this one.
        of_zero = complex(np.reciprocal(0j))
    quotient = divide(_constant(z, 1), z)
    return choose(zero, _constant(z, NAN, NAN), quotient) if math.isnan(of_zero.real) else quotient


def absolute(z: Complex) -> Value:
    return hypot(*z)


def sign(z: Complex) -> Complex:
    x, y = scaled = _moderate(z)[0]
    size = absolute(scaled)
    along_axis = Complex(where(isinf(x), copysign(1, x), 0), where(isinf(y), copysign(1, y), 0))
    along_axis = choose(isinf(x) & isinf(y), _constant(z, NAN, NAN), along_axis)
    unit = choose(size.eq(0), _constant(z, 0), Complex(x / size, y / size))
    return choose(isinf(size), along_axis, unit)


def sqrt(z: Complex) -> Complex:
    scaled, factor = _moderate(z)
    larger = floats.sqrt(0.5 * (abs(scaled.real) + absolute(scaled))) / floats.sqrt(factor)
    smaller = where(larger.eq(0), 0, abs(z.imag) / (2 * larger))
    real, imag = choose(z.real < 0, Complex(smaller, larger), Complex(larger, smaller))
    return choose(
        isinf(z.imag), Complex(abs(z.imag), z.imag), Complex(real, copysign(imag, z.imag))
    )


def _log_modulus(z: Complex) -> Value:
    scaled, factor = _moderate(z)
    far = exponential.log(absolute(scaled)) - exponential.log(factor)
    x, y = abs(z.real), abs(z.imag)
    large, small = greatest(x, y), where(x < y, x, y)
    near = 0.5 * exponential.log1p(fma(small, small, fma(large, large, -1)))
    return where((large > 0.7) & (large < 2) & isfinite(small), near, far)


def log(z: Complex) -> Complex:
    return Complex(_log_modulus(z), arctan2(z.imag, z.real))


def log2(z: Complex) -> Complex:
    return _times(log(z), float(1 / LN2))


def log10(z: Complex) -> Complex:
    return _times(log(z), float(1 / LN10))


def log1p(z: Complex) -> Complex:
    x, y = z
    real, imag = log(Complex(1 + x, y))
    near = 0.5 * exponential.log1p(fma(y, y, fma(x, x, 2 * x)))
    return Complex(where((abs(x) < 0.5) & (abs(y) < 0.5), near, real), imag)


def _from_log_polar(size: Value, cosine: Value, sine: Value, power: int = 0) -> Complex:
    """Return `exp(size) * 2**power * (cosine + i sine)`, keeping zeros exact."""
    real, imag = (where(part.eq(0), part, exp_times(size, part, power)) for part in (cosine, sine))
    return Complex(where(size.eq(INF) & floats.isnan(cosine), INF, real), imag)


def exp(z: Complex) -> Complex:
    x, y = z
    result = _from_log_polar(x, trigonometric.cos(y), trigonometric.sin(y))
    return choose(x.eq(-INF) & ~isfinite(y), _constant(z, 0), result)


def exp2(z: Complex) -> Complex:
    angle = z.imag * float(LN2)
    whole = floats.clamp(floats.rint(z.real), -4096, 4096)
    whole = where(isfinite(z.real), whole, 0)
    real, imag = exp(Complex((z.real - whole) * float(LN2), angle))
    return Complex(floats.ldexp(real, whole), floats.ldexp(imag, whole))


def expm1(z: Complex) -> Complex:
    x, y = z
    half_sine, whole = trigonometric.sin(0.5 * y), exp(z)
    near = exponential.expm1(x) * trigonometric.cos(y) - 2 * half_sine * half_sine
    return Complex(where(abs(x) < 1, near, whole.real - 1), whole.imag)


def power(base: Complex, exponent: Complex) -> Complex:
    """Like NumPy, multiply out whole exponents below 100, and take logarithms otherwise."""
    one, count = _constant(base, 1), abs(exponent.real)
    whole = exponent.imag.eq(0) & (count < 100) & floats.floor(count).eq(count)
    product, square, started = one, base, count < 0
    for _ in range(7):
        odd = floats.is_odd(count)
        # Starting from the first factor, not from one, keeps an infinite part from becoming NaN.
        product = choose(odd, choose(started, multiply(product, square), square), product)
        square, count, started = multiply(square, square), floats.floor(count * 0.5), started | odd
    product = choose(exponent.real < 0, divide(one, product), product)
    result = choose(whole, product, exp(multiply(exponent, log(base))))
    of_zero = choose(exponent.real > 0, _constant(base, 0), _constant(base, NAN, NAN))
    zero = _constant(base, 0)
    return choose(equal(exponent, zero), one, choose(equal(base, zero), of_zero, result))


def _hyperbolic(z: Complex, odd: bool) -> Complex:
    x, y = z
    cosine, sine = trigonometric.cos(y), trigonometric.sin(y)
    pair = Complex(exponential.sinh(x), exponential.cosh(x))
    signs = Complex(copysign(1, x), x.like(1))
    if not odd:
        pair, signs = _swap(pair), _swap(signs)
    moderate = [
        where(factor.eq(0) & ~isfinite(y), 0, where(part.eq(0) & floats.isnan(x), 0, factor * part))
        for factor, part in zip(pair, (cosine, sine), strict=True)
    ]
    large = _from_log_polar(abs(x), cosine * signs.real, sine * signs.imag, power=-1)
    return choose(abs(x) > 20, large, Complex(*moderate))


def sinh(z: Complex) -> Complex:
    return _hyperbolic(z, odd=True)


def cosh(z: Complex) -> Complex:
    return _hyperbolic(z, odd=False)


def tanh(z: Complex) -> Complex:
    x, y = z
    t, s = trigonometric.tan(y), exponential.sinh(x)
    beta = fma(t, t, 1)
    divisor = fma(beta * s, s, 1)
    moderate = Complex(beta * floats.sqrt(fma(s, s, 1)) * s / divisor, t / divisor)
    decayed = 4 * t / beta * exponential.exp(-2 * abs(x))
    large = Complex(copysign(1, x), where(isinf(x) & ~isfinite(y), 0, decayed))
    real, imag = choose((abs(x) > 20) & (isfinite(y) | isinf(x)), large, moderate)
    return Complex(where(x.eq(0), x, real), where(y.eq(0), y, imag))


def sin(z: Complex) -> Complex:
    return _swap(sinh(_swap(z)))


def cos(z: Complex) -> Complex:
    return cosh(Complex(-z.imag, z.real))


def tan(z: Complex) -> Complex:
    return _swap(tanh(_swap(z)))


def _is_far(z: Complex) -> Value:
    """Tell whether one is lost beside the square of `z`."""
    return (abs(z.real) > 2.0**30) | (abs(z.imag) > 2.0**30)


def _roots_around(z: Complex) -> tuple[Complex, Complex, Value]:
    """Return `sqrt(1 - z)`, `sqrt(1 + z)` and the imaginary part of `arcsin(z)`."""
    below, above = sqrt(Complex(1 - z.real, -z.imag)), sqrt(Complex(1 + z.real, z.imag))
    near = exponential.arcsinh(below.real * above.imag - below.imag * above.real)
    return below, above, copysign(where(_is_far(z), _log_modulus(z) + float(LN2), near), z.imag)


def arcsin(z: Complex) -> Complex:
    below, above, imag = _roots_around(z)
    across = where(_is_far(z), abs(z.imag), multiply(below, above).real)
    return Complex(where(z.real.eq(0), z.real, arctan2(z.real, across)), imag)


def arccos(z: Complex) -> Complex:
    below, above, imag = _roots_around(z)
    real = where(_is_far(z), arctan2(abs(z.imag), z.real), 2 * arctan2(below.real, above.real))
    return Complex(where(z.real.eq(0), math.pi / 2, real), -imag)


def arcsinh(z: Complex) -> Complex:
    return _swap(arcsin(_swap(z)))


def arccosh(z: Complex) -> Complex:
    real, imag = arccos(z)
    return Complex(abs(imag), copysign(real, z.imag))


def arctanh(z: Complex) -> Complex:
    x, y = abs(z.real), z.imag
    gap = 1 - x
    real = 0.25 * exponential.log1p(4 * x / fma(gap, gap, y * y))
    by_pole = 0.5 * (float(LN2) - exponential.log(abs(y)))
    real = where(x.eq(1) & (abs(y) < 2.0**-30), by_pole, real)
    imag = 0.5 * arctan2(2 * y, fma(-y, y, gap * (1 + x)))
    far_real, far_imag = choose(is_infinite(z), _constant(z, 0), reciprocal(z))
    far_imag = where(floats.isnan(y), NAN, math.pi / 2 - abs(far_imag))
    real, imag = choose(_is_far(z), Complex(far_real, far_imag), Complex(real, imag))
    return Complex(copysign(where(x.eq(0), 0, real), z.real), copysign(imag, y))


def arctan(z: Complex) -> Complex:
    return _swap(arctanh(_swap(z)))
