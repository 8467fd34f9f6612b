"""Circular functions and their inverses."""

from __future__ import annotations

from collections.abc import Callable

from ..ir import Value, fma, where
from . import coefficients
from .floats import (
    INF,
    PI,
    by_width,
    copysign,
    except_where,
    floor,
    is_odd,
    isinf,
    libm,
    polynomial,
    rint,
    signbit,
    split_constant,
    sqrt,
)


def _sine_and_cosine_near_zero(r: Value) -> tuple[Value, Value]:
    z = r * r
    sine = fma(r * z, polynomial(z, coefficients.SIN), r)
    return sine, fma(z, polynomial(z, coefficients.COS), 1)


def _in_quadrant(quarters: Value, sine: Value, cosine: Value) -> Value:
    """Return the sine of an angle after turning it by a whole number of quarters."""
    size = where(is_odd(quarters), cosine, sine)
    return where(is_odd(floor(quarters * 0.5)), -size, size)


def _circular(name: str, x: Value, finish: Callable[[Value, Value, Value], Value]) -> Value:
    # CUDA's own are within 2 ulp. OpenCL allows 4, and Intel's driver needs over 3.
    if x.builder.target.language == "cuda":
        return libm(name, x)
    quarters = rint(x * float(2 / PI))
    r = x
    for part in split_constant(PI / 2, x, 3):
        r = fma(quarters, -part, r)
    usual = finish(quarters, *_sine_and_cosine_near_zero(r))
    # Three parts of pi are too few past this size. The C library has all the digits needed.
    huge = (abs(x) > by_width(x, 1e5, 1e12)) & (abs(x) < INF)
    return except_where(huge, usual, lambda: libm(name, x))


def sin(x: Value) -> Value:
    return where(x.eq(0), x, _circular("sin", x, _in_quadrant))


def cos(x: Value) -> Value:
    return _circular("cos", x, lambda quarters, s, c: _in_quadrant(quarters + 1, s, c))


def tan(x: Value) -> Value:
    def ratio(quarters: Value, sine: Value, cosine: Value) -> Value:
        odd = is_odd(quarters)
        return where(odd, -cosine, sine) / where(odd, sine, cosine)

    return where(x.eq(0), x, _circular("tan", x, ratio))


def _half_turns(x: Value) -> tuple[Value, Value, Value]:
    quarters = rint(2 * x)
    return quarters, *_sine_and_cosine_near_zero((x - 0.5 * quarters) * float(PI))


def sin_pi(x: Value) -> Value:
    """Return `sin(pi * x)`, accurate near every whole number."""
    return _in_quadrant(*_half_turns(x))


def cos_pi(x: Value) -> Value:
    quarters, sine, cosine = _half_turns(x)
    return _in_quadrant(quarters, cosine, -sine)


def arctan2(y: Value, x: Value) -> Value:
    across, up = abs(x), abs(y)
    steep = up > across
    t = where(steep, across, up) / where(steep, up, across)
    t = where(isinf(x) & isinf(y), 1, where(x.eq(0) & y.eq(0), 0, t))
    z = t * t
    angle = fma(t * z, polynomial(z, coefficients.ATAN), t)
    quarter_high, quarter_low = split_constant(PI / 2, x)
    quarters = where(steep, 1, where(signbit(x), x.like(2), 0))
    angle = where(steep ^ signbit(x), -angle, angle)
    return copysign(fma(quarters, quarter_high, fma(quarters, quarter_low, angle)), y)


def arctan(x: Value) -> Value:
    return arctan2(x, x.like(1))


def arcsin(x: Value) -> Value:
    return arctan2(x, sqrt(fma(-x, x, 1)))


def arccos(x: Value) -> Value:
    return arctan2(sqrt(fma(-x, x, 1)), x)
