"""Bessel functions of orders 0 and 1.

Near zero each is a polynomial, plus a logarithm and a pole if it is of the second kind. Far from
zero it is a wave or an exponential, times a polynomial in a variable that brings infinity to 1.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from ..ir import Value, fma, where
from . import coefficients
from .exponential import exp, exp_times, log
from .floats import INF, NAN, by_width, copysign, except_where, isinf, polynomial, sqrt
from .trigonometric import cos, sin


def _fit(name: str, order: int, x: Value) -> Value:
    return polynomial(x, getattr(coefficients, name.format(order)))


def _far_waves(order: int, size: Value) -> tuple[Value, Value]:
    """Return J and Y. The phase is turned after the sine is taken, so that nothing rounds it."""
    t, sine, cosine = (size - 6) / (size + 6), sin(size), cos(size)
    real, imag = _fit("HANKEL{}_REAL", order, t), _fit("HANKEL{}_IMAG", order, t)
    across, up = (sine - cosine, -(sine + cosine)) if order else (sine + cosine, sine - cosine)
    root = sqrt(size)
    return fma(real, across, -imag * up) / root, fma(real, up, imag * across) / root


def _near_j(order: int, x: Value) -> Value:
    series = fma(x * x, _fit("J{}_NEAR", order, fma(x, x, -8)), 0.5**order)
    return x * series if order else series


def _j(order: int, x: Value) -> Value:
    value = except_where(abs(x) > 4, _near_j(order, abs(x)), lambda: _far_waves(order, abs(x))[0])
    return value * copysign(1, x) if order else value


def _y(order: int, x: Value) -> Value:
    def near() -> Value:
        smooth, logarithmic = _fit("Y{}_NEAR", order, fma(x, x, -8)), log(x) * _near_j(order, x)
        value = fma(logarithmic, 2 / math.pi, fma(x, smooth, -2 / math.pi / x) if order else smooth)
        return where(x.eq(0), -INF, value)

    return except_where(x <= 4, _far_waves(order, x)[1], near)


def _near_i(order: int, x: Value, terms: int) -> Value:
    taylor = [
        0.25**k / 2**order / math.factorial(k) / math.factorial(k + order) for k in range(terms)
    ]
    series = polynomial(x * x, {x.dtype.itemsize: taylor[::-1]})
    return x * series if order else series


def _i(order: int, is_scaled: bool, x: Value) -> Value:
    size = abs(x)
    near = _near_i(order, size, int(by_width(x, 15, 22)))

    def far() -> Value:
        scaled = _fit("I{}_FAR", order, 16 / size - 1) / sqrt(size)
        return (
            scaled
            if is_scaled
            else where(isinf(x), NAN, where(size > 1e3, INF, exp_times(size, scaled, 0)))
        )

    value = except_where(size > 8, near * exp(-size) if is_scaled else near, far)
    return copysign(value, x) if order else value


def _k(order: int, x: Value) -> Value:
    def near() -> Value:
        smooth = _fit("K{}_NEAR", order, x * x)
        logarithmic = log(x) * _near_i(order, x, int(by_width(x, 6, 10)))
        value = fma(x, smooth, logarithmic) + 1 / x if order else smooth - logarithmic
        return where(x.eq(0), INF, value)

    far = _fit("K{}_FAR", order, 1 - 6 / (x + 3)) / sqrt(x) * exp(-x)
    return except_where(x <= 1, far, near)


FUNCTIONS: dict[str, Callable[[Value], Value]] = {
    "j0": partial(_j, 0), "j1": partial(_j, 1), "y0": partial(_y, 0), "y1": partial(_y, 1),
    "i0": partial(_i, 0, False), "i1": partial(_i, 1, False), "k0": partial(_k, 0),
    "i0e": partial(_i, 0, True), "i1e": partial(_i, 1, True), "k1": partial(_k, 1),
}  # fmt: skip
