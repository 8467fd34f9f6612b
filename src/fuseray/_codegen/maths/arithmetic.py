"""Exact operations on integers and reals, with NumPy's values where C leaves them undefined."""

from __future__ import annotations

import numpy as np

from ..ir import F32, F64, Value, Variable, any_lane, fma, where
from .floats import (
    NAN,
    copysign,
    except_where,
    floor,
    fraction_bits,
    isfinite,
    isnan,
    libm,
    trunc,
)


def _truncated_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    """Divide integers as C does, but give zeros for a zero divisor and wrap on overflow."""
    negates = b.eq(-1) if a.dtype.kind == "i" else b.ne(b)
    safe = where(b.eq(0) | negates, 1, b)
    if a.builder.target.is_gpu or a.dtype.itemsize == 8:
        quotient = a / safe
    else:
        # Processors have no vector integer division, and a float holds these exactly.
        real = F64 if a.dtype.itemsize == 4 else F32
        quotient = (a.to(real) / safe.to(real)).to(a.dtype)
    return where(b.eq(0), 0, where(negates, -a, quotient)), a - quotient * safe


def _rounded_up(rest: Value, b: Value) -> Value:
    return rest.ne(0) & ((rest < 0) ^ (b < 0))


def integer_fmod(a: Value, b: Value) -> Value:
    return _truncated_divmod(a, b)[1]


def _is_power_of_two(b: Value) -> bool:
    return b.op == "constant" and b.attr > 0 and not b.attr & (b.attr - 1)


def integer_floor_divide(a: Value, b: Value) -> Value:
    if _is_power_of_two(b):
        return a >> (b.attr.bit_length() - 1)
    quotient, rest = _truncated_divmod(a, b)
    return where(_rounded_up(rest, b), quotient - 1, quotient)


def integer_remainder(a: Value, b: Value) -> Value:
    if _is_power_of_two(b):
        return a & (b.attr - 1)
    rest = integer_fmod(a, b)
    return where(_rounded_up(rest, b), rest + b, rest)


def integer_reciprocal(a: Value) -> Value:
    return _truncated_divmod(a.like(1), a)[0]


def integer_power(base: Value, exponent: Value) -> Value:
    builder, lanes = base.builder, max(base.lanes, exponent.lanes)
    result, square = Variable(base.like(1).widen(lanes)), Variable(base)
    remaining = Variable(exponent.bits())
    with builder.loop():
        bits, factor, so_far = remaining.get(), square.get(), result.get()
        builder.leave_unless(any_lane(bits.ne(0)))
        result.set(where((bits & 1).ne(0), so_far * factor, so_far))
        square.set(factor * factor)
        remaining.set(bits >> 1)
    return result.get()


def _magnitude(a: Value) -> Value:
    """As an unsigned integer, which also holds that of the most negative one."""
    return abs(a).bits()


def gcd(a: Value, b: Value) -> Value:
    builder, lanes = a.builder, max(a.lanes, b.lanes)
    larger, smaller = (Variable(_magnitude(each).widen(lanes)) for each in (a, b))
    with builder.loop():
        x, y = larger.get(), smaller.get()
        builder.leave_unless(any_lane(y.ne(0)))
        larger.set(where(y.ne(0), y, x))
        smaller.set(integer_fmod(x, y))
    return larger.get().to(a.dtype)


def lcm(a: Value, b: Value) -> Value:
    share = _truncated_divmod(_magnitude(a), gcd(a, b).bits())[0]
    return (share * _magnitude(b)).to(a.dtype)


def integer_sign(a: Value) -> Value:
    return (a > 0).to(a.dtype) - (a < 0).to(a.dtype)


def left_shift(a: Value, count: Value) -> Value:
    width = 8 * a.dtype.itemsize
    return where(count.bits() < width, a << (count & (width - 1)), 0)


def right_shift(a: Value, count: Value) -> Value:
    width = 8 * a.dtype.itemsize
    in_range = count.bits() < width
    shifted = a >> where(in_range, count, width - 1)
    return shifted if a.dtype.kind == "i" else where(in_range, shifted, 0)


def less(a: Value, b: Value) -> Value:
    """Compare reals, or integers that may differ in signedness."""
    if a.dtype == b.dtype:
        return a < b
    if a.dtype.kind == "i":
        return (a < 0) | (a.bits() < b)
    return (b >= 0) & (a < b.bits())


def equal(a: Value, b: Value) -> Value:
    if a.dtype == b.dtype:
        return a.eq(b)
    return a.bits().eq(b.bits()) & (a.bits("i") >= 0)


def less_equal(a: Value, b: Value) -> Value:
    return a <= b if a.dtype == b.dtype else ~less(b, a)


def maximum(a: Value, b: Value) -> Value:
    # The inner choice is one instruction on x86.
    return where(isnan(a), a, where(a > b, a, b))


def minimum(a: Value, b: Value) -> Value:
    return where(isnan(a), a, where(a < b, a, b))


def fmax(a: Value, b: Value) -> Value:
    return where((a > b) | isnan(b), a, b)


def fmin(a: Value, b: Value) -> Value:
    return where((a < b) | isnan(b), a, b)


def sign(x: Value) -> Value:
    return where(x > 0, 1, where(x < 0, -1, abs(x)))


def heaviside(x: Value, at_zero: Value) -> Value:
    return where(x.eq(0), at_zero, where(x > 0, 1, where(x < 0, 0, x)))


def fmod(a: Value, b: Value) -> Value:
    if a.builder.target.is_gpu:
        return libm("fmod", a, b)
    size, step = abs(a), abs(b)
    times = trunc(size / step)
    # The rounded quotient is right or one too large, and the rest after the right one is exact.
    times = where(fma(-times, step, size) < 0, times - 1, times)
    hard = ~((times < 2.0 ** (fraction_bits(a) - 1)) & isfinite(step))
    return except_where(hard, copysign(fma(-times, step, size), a), lambda: libm("fmod", a, b))


def remainder(a: Value, b: Value) -> Value:
    rest = fmod(a, b)
    return where(rest.eq(0), copysign(0, b), where(_rounded_up(rest, b), rest + b, rest))


def floor_divide(a: Value, b: Value) -> Value:
    rest = fmod(a, b)
    quotient = (a - rest) / b
    quotient = where(_rounded_up(rest, b), quotient - 1, quotient)
    whole = floor(quotient)
    whole = where(quotient - whole > 0.5, whole + 1, whole)
    return where(b.eq(0), a / b, where(quotient.eq(0), copysign(0, a / b), whole))


def step_towards(a: Value, b: Value, bits: Value) -> Value:
    """Return the bits of the float next to `a` in the direction of `b`, given `a`'s bits."""
    sign_bit = 1 << (8 * bits.dtype.itemsize - 1)
    from_zero = where(b < 0, bits.like(sign_bit + 1), 1)
    return where(a.eq(0), from_zero, where((a < b) ^ (a < 0), bits + 1, bits - 1))


def nextafter(a: Value, b: Value) -> Value:
    stepped = step_towards(a, b, a.bits()).view(a.dtype)
    return where(isnan(a) | isnan(b), NAN, where(a.eq(b), b, stepped))


def integer_sort_key(a: Value) -> Value:
    """Return unsigned integers in the same order."""
    return a.bits() ^ (1 << (8 * a.dtype.itemsize - 1)) if a.dtype.kind == "i" else a


def float_sort_key(x: Value) -> Value:
    """Return unsigned integers in the same order, with equal zeros and every NaN last."""
    if x.builder.target.language != "cuda" or x.dtype.itemsize != 4:
        return sort_key_from_bits(x, x.bits())
    # In CUDA's float32, adding zero makes -0 positive and gives every NaN the bits 0x7fffffff.
    signed = (x + 0).bits("i")
    return signed.bits() ^ ((signed >> 31).bits() | 1 << 31)


def sort_key_from_bits(x: Value, bits: Value) -> Value:
    top = 1 << (8 * bits.dtype.itemsize - 1)
    return where(isnan(x), -1, where(x < 0, ~bits, bits | top))


def bit_count(a: Value) -> Value:
    return abs(a).bits().to(np.dtype(f"u{max(4, a.dtype.itemsize)}")).apply("ctpop")
