"""Quicker forms of costly operations on arrays, mostly with one number.

They give what the op table gives: the same values, or for powers within its bound.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...._codegen.ir import F32, F64, I64, Value, fma, where
from ...._codegen.maths import complexes, floats
from ...._codegen.maths.complexes import Complex, Number
from ...._codegen.maths.conversion import convert
from ...._graph.typed_ops import Loop
from .values import Array

_MOST_EXPONENT = 16
_SHIFTER = 1.5 * 2.0**52
"""Added to a small integer, it leaves that in the float's lowest bits."""

Pair = tuple[Value, Value]
"""A number, and what rounding has taken from it."""


class Shortcut(NamedTuple):
    function: Callable[..., Number]
    operands: Sequence[Any]
    cost: int


def find(loop: Loop, given: Sequence[Any], ready: Sequence[Any]) -> Shortcut | None:
    """`given` are the operands as the program has them, and `ready` as the loop takes them."""
    if len(ready) != 2 or type(ready[0]) is not Array or type(ready[1]) is not Value:
        return None
    (array, number), name, dtype = ready, loop.op.name, loop.inputs[0]
    if not array.dtype == number.dtype == dtype:
        return None
    if name == "power" and dtype in (F32, F64) and type(given[1]) in (int, float):
        halves = 2 * given[1]
        if 2 < abs(halves) <= 2 * _MOST_EXPONENT and halves == int(halves):
            return Shortcut(functools.partial(_power, halves=int(halves)), [array], 12)
    is_shift = number.op == "constant" and not (dtype == I64 and number.attr & (number.attr - 1))
    if name in ("floor_divide", "remainder") and dtype == I64 and not is_shift:
        return Shortcut(functools.partial(_divided, loop), ready, 8)
    inner: Any = array.data.meaning if array.data.is_pending and array.is_whole else None
    is_modulus = type(inner) is Loop and inner.op.name == "absolute" and inner.inputs[0].kind == "c"
    if name.startswith(("less", "greater")) and is_modulus:
        return Shortcut(functools.partial(_compared, loop), [*array.data.operands, number], 6)
    return None


def _times(a: Pair, b: Pair) -> Pair:
    product, error = floats.two_product(a[0], b[0])
    return product, fma(a[0], b[1], fma(a[1], b[0], error))


def _power(x: Value, halves: int) -> Value:
    """Multiply in twice the precision, so that the result is rounded about once."""
    dtype, x = x.dtype, x.to(F64)
    if halves % 2:
        x = where(x < -1.7976931348623157e308, -x, x + 0)  # As `pow` has it for -inf and -0.
    if halves < 0:
        high = 1 / x
        base = high, fma(-high, x, 1) * high
    else:
        base = x, x.like(0)
    factors, square, whole = [], base, abs(halves) // 2
    if halves % 2:
        root = floats.sqrt(base[0])
        # A negative exponent has the root's reciprocal at hand, in `root * x`.
        inverse = root * x if halves < 0 else 1 / root
        factors.append((root, (fma(-root, root, base[0]) + base[1]) * (0.5 * inverse)))
    while whole:
        factors += [square] * (whole & 1)
        square, whole = _times(square, square), whole >> 1
    plain, error = functools.reduce(_times, factors)
    if dtype == F32:
        return plain.to(F32)
    return where(floats.isfinite(error) & plain.ne(0), plain + error, plain)


def _as_integer(whole: Value) -> Value:
    shifter = whole.like(_SHIFTER)
    return (whole + shifter).view(I64) - shifter.view(I64)


def truncated(x: Value) -> Any:
    """Most vector units cannot convert float64 to int64."""
    if x.lanes == 1:
        return convert(x, I64)
    usual = _as_integer(floats.trunc(x))
    return floats.except_where(~(abs(x) < 2.0**50), usual, lambda: convert(x, I64))  # type: ignore[arg-type, return-value]


def _divided(loop: Loop, a: Value, b: Value) -> Any:
    """Vectors have no integer division, but floats are exact for small integers."""
    if a.lanes == 1:
        return loop(a, b)
    shifter = a.builder.constant(_SHIFTER, F64)
    x, y = (a + shifter.view(I64)).view(F64) - shifter, b.to(F64)
    quotient = floats.floor(x / y)
    result = fma(-quotient, y, x) if loop.op.name == "remainder" else quotient
    is_large = ((a + 2**50) >> 51).ne(0) | b.eq(0) | (abs(y) > 2.0**50)
    usual = _as_integer(result)
    return floats.except_where(is_large, usual, lambda: loop(a, b))  # type: ignore[arg-type, return-value]


def _compared(loop: Loop, z: Complex, limit: Value) -> Any:
    """`abs(z) < limit` needs no square root, unless the two are close."""
    square, bound = z.real * z.real + z.imag * z.imag, limit * limit
    margin = where((limit > 1e-12) & (limit < 1e12), bound * 1e-5, floats.NAN)
    usual: Any = loop(square, bound)
    is_close = ~(abs(square - bound) > margin)
    return floats.except_where(is_close, usual, lambda: loop(complexes.absolute(z), limit))  # type: ignore[arg-type, return-value]
