"""Building blocks for float32 and float64: bit fields, exact sums and products, polynomials."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction

import numpy as np

from ..ir import I32, Operand, Value, Variable, any_lane, fma, greatest, least, where

INF, NAN = math.inf, math.nan
PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459")
LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068001")
LN10 = Fraction("2.30258509299404568401799145468436420760110148862877297603332790")


def by_width(x: Value, single: float, double: float) -> float:
    return single if x.dtype.itemsize == 4 else double


def fraction_bits(x: Value) -> int:
    return int(by_width(x, 23, 52))


def exponent_bias(x: Value) -> int:
    return int(by_width(x, 127, 1023))


def split_constant(number: Fraction, x: Value, count: int = 2) -> list[float]:
    """Return floats of `x`'s precision that add up to `number` ever more closely."""
    parts = []
    for _ in range(count):
        parts.append(float(x.dtype.type(float(number))))
        number -= Fraction(parts[-1])
    return parts


def polynomial(x: Value, table: Mapping[int, Sequence[float]]) -> Value:
    first, *rest = table[x.dtype.itemsize]
    total = x.like(first)
    for term in rest:
        total = fma(total, x, term)
    return total


def isnan(x: Value) -> Value:
    return x.ne(x)


def isinf(x: Value) -> Value:
    return abs(x).eq(INF)


def isfinite(x: Value) -> Value:
    return abs(x) < INF


def signbit(x: Value) -> Value:
    return x.bits("i") < 0


def copysign(size: Operand, sign: Value) -> Value:
    return sign.like(size).apply("copysign", sign)


def sqrt(x: Value) -> Value:
    return x.apply("sqrt")


def floor(x: Value) -> Value:
    return x.apply("floor")


def ceil(x: Value) -> Value:
    return x.apply("ceil")


def trunc(x: Value) -> Value:
    return x.apply("trunc")


def rint(x: Value) -> Value:
    return x.apply("rint")


def is_odd(x: Value) -> Value:
    """Tell whether `x`, a whole number, is odd."""
    half = x * 0.5
    return floor(half).ne(half)


def clamp(x: Value, low: float, high: float) -> Value:
    return least(greatest(x, low), high)


def two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """Return the rounded sum and its error (Knuth)."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def two_product(a: Value, b: Operand) -> tuple[Value, Value]:
    """Return the rounded product and its error."""
    product = a * b
    return product, fma(a, b, -product)


def libm(name: str, *args: Value) -> Value:
    """Call the platform's own function: the device's on a GPU, lane by lane on the CPU."""
    return args[0].apply("libm", *args[1:], attr=name)


def except_where(rare: Value, usual: Value, slow: Callable[[], Value]) -> Value:
    """Select `slow()` where `rare` holds, and compute it only if some lane needs it."""
    result = Variable(usual.widen(max(usual.lanes, rare.lanes)))
    with usual.builder.when(any_lane(rare)):
        result.set(where(rare, slow(), usual))
    return result.get()


def except_for_few(rare: Value, usual: Value, slow: Callable[[Value], Value], x: Value) -> Value:
    """Like `except_where`, with `slow(x)`. A GPU's lanes are no vector, so each has its branch."""
    builder = usual.builder
    if not builder.target.is_gpu or x.lanes == 1:
        return except_where(rare, usual, lambda: slow(x))
    results = [Variable(usual.pick([lane])) for lane in range(x.lanes)]
    with builder.when(any_lane(rare)):
        for lane, result in enumerate(results):
            with builder.when(rare.pick([lane])):
                result.set(slow(x.pick([lane])))
    joined = results[0].get()
    for result in results[1:]:
        joined = joined.pick(range(joined.lanes + 1), result.get())
    return joined


def factors_with_exponents(biased: Value, x: Value) -> tuple[Value, Value]:
    """Return two powers of two like `x`, whose biased exponents add up to the low bits given."""
    half = biased >> 1
    first, second = ((part << fraction_bits(x)).view(x.dtype) for part in (half, biased - half))
    return first, second


def scale(x: Value, power: Value) -> Value:
    """Return `x * 2**power` for `x` near one and an integer within twice the exponent range."""
    first, second = factors_with_exponents(
        power.to(x.bits("i").dtype).bits() + 2 * exponent_bias(x), x
    )
    return x * first * second


def decompose(x: Value, lowest: float) -> tuple[Value, Value]:
    """Split a positive finite `x` into a factor in [lowest, 2 * lowest) and an int32 power of 2."""
    width, bias = fraction_bits(x), exponent_bias(x)
    subnormal = x < float(np.finfo(x.dtype).tiny)
    bits = where(subnormal, x * 2.0**width, x).bits()
    lowest_bits = int(np.array(lowest, x.dtype).view(bits.dtype))
    shifted = bits + ((bias << width) - lowest_bits)
    factor = ((shifted & ((1 << width) - 1)) + lowest_bits).view(x.dtype)
    field = (shifted >> width).to(I32)
    return factor, field - where(subnormal, field.like(bias + width), bias)


def frexp(x: Value) -> tuple[Value, Value]:
    factor, power = decompose(abs(x), 0.5)
    ordinary = isfinite(x) & x.ne(0)
    return where(ordinary, copysign(factor, x), x), where(ordinary, power, 0)


def ldexp(x: Value, power: Value) -> Value:
    factor, own = frexp(x)
    limit = exponent_bias(x) + fraction_bits(x) + 4
    return scale(factor, clamp(own + clamp(power, -4096, 4096).to(I32), -limit, limit))


def hypot(x: Value, y: Value) -> Value:
    a, b = abs(x), abs(y)
    edge = by_width(x, 2.0**50, 2.0**450)
    jump = by_width(x, 2.0**90, 2.0**600)
    larger = greatest(a, b)
    huge, tiny = larger > edge, larger < 1 / edge
    shrink = where(huge, 1 / jump, where(tiny, a.like(jump), 1))
    restore = where(huge, jump, where(tiny, a.like(1 / jump), 1))
    a, b = a * shrink, b * shrink
    return where(isinf(x) | isinf(y), INF, sqrt(fma(a, a, b * b)) * restore)
