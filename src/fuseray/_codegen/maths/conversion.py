"""Casts between NumPy's dtypes.

In a kernel a float16 is a float32 that has been rounded to half precision, and a complex number is
a pair of reals.
"""

from __future__ import annotations

import numpy as np

from ..ir import BOOL, F16, F32, F64, I32, I64, U8, U16, U32, U64, DType, Value, least, where
from .arithmetic import step_towards
from .complexes import Complex, Number
from .floats import INF, NAN, isnan


def part_dtype(dtype: DType) -> DType:
    """Return the dtype in which a value, or each part of a complex one, is computed."""
    if dtype.kind == "c":
        return F32 if dtype.itemsize == 8 else F64
    return F32 if dtype == F16 else dtype


def stored_dtype(dtype: DType) -> DType:
    """Return the dtype as which a value, or each part of a complex one, lies in memory."""
    return U8 if dtype == BOOL else U16 if dtype == F16 else part_dtype(dtype)


def from_stored(raw: Value, dtype: DType) -> Value:
    return raw.ne(0) if dtype == BOOL else from_half(raw) if dtype == F16 else raw


def to_stored(value: Value, dtype: DType) -> Value:
    return value.to(U8) if dtype == BOOL else to_half(value) if dtype == F16 else value


def from_half(bits: Value) -> Value:
    if bits.builder.target.converts_half:
        return bits.builder.pure("from_half", F32, (bits,))
    wide = bits.to(U32)
    moved = (wide & 0x7FFF) << 13
    size = where(moved >= 0x7C00 << 13, moved | 0x7F800000, (moved.view(F32) * 2.0**112).bits())
    return (size | ((wide & 0x8000) << 16)).view(F32)


def to_half(x: Value) -> Value:
    if x.builder.target.converts_half:
        return x.builder.pure("to_half", U16, (x,))
    size = least(abs(x), 65536)
    # Adding a half lines a subnormal's digits up at the low end, rounded to even.
    subnormal = (size + 0.5).bits() - 0x3F000000
    normal = (size.bits() - (112 << 23) + 0xFFF + ((size.bits() >> 13) & 1)) >> 13
    bits = where(isnan(x), 0x7E00, where(size < 2.0**-14, subnormal, normal))
    return (bits | ((x.bits() >> 16) & 0x8000)).to(U16)


def round_to_half(x: Value) -> Value:
    if x.dtype == F64:
        # Round to odd on the way, so that rounding twice gives what rounding once would.
        near = x.to(F32)
        back = near.to(F64)
        inward = near.bits() - (abs(back) > abs(x)).to(U32)
        x = (inward | (back.ne(x) & (abs(x) < INF)).to(U32)).view(F32)
    return from_half(to_half(x.to(F32)))


def half_nextafter(a: Value, b: Value) -> Value:
    stepped = from_half(step_towards(a, b, to_half(a)))
    return where(isnan(a) | isnan(b), NAN, where(a.eq(b), b, stepped))


def _float_to_integer(x: Value, dtype: DType) -> Value:
    """Truncate. Out of range, where NumPy's result depends on the processor, follow x86-64."""
    if dtype == U64:
        high = x >= 2.0**63
        low_bits = _float_to_integer(where(high, x - 2.0**63, x), I64).bits()
        return where(high, low_bits ^ (1 << 63), low_bits)
    through = I64 if dtype in (I64, U32) else I32
    lowest = float(np.iinfo(through).min)
    return where(abs(x) < -lowest, x, lowest).to(through).to(dtype)


def convert(number: Number, dtype: DType) -> Number:
    if isinstance(number, Complex):
        if dtype.kind == "c":
            return Complex(*(part.to(part_dtype(dtype)) for part in number))
        if dtype == BOOL:
            return number.real.ne(0) | number.imag.ne(0)
        number = number.real
    if dtype.kind == "c":
        real = number.to(part_dtype(dtype))
        return Complex(real, real.like(0))
    if dtype == F16:
        return round_to_half(number)
    if number.dtype.kind == "f" and dtype.kind in "iu":
        return _float_to_integer(number, dtype)
    return number.to(dtype)


def select(condition: Value, a: Number, b: Number) -> Number:
    if isinstance(a, Complex) and isinstance(b, Complex):
        return Complex(where(condition, a.real, b.real), where(condition, a.imag, b.imag))
    assert isinstance(a, Value) and isinstance(b, Value)
    return where(condition, a, b)


def parts_of(number: Number) -> tuple[Value, ...]:
    return number if isinstance(number, Complex) else (number,)


def from_parts(parts: tuple[Value, ...] | list[Value]) -> Number:
    return Complex(*parts) if len(parts) == 2 else parts[0]
