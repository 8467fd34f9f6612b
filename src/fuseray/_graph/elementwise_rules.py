"""Element-wise rules that go beyond one row of the op table. Array code and kernels share them.

`rewrite` swaps an operation for another when one operand is a Python number:

    x ** 2               ->    square(x)
    uint8s < 300         ->    uint8s <= 255

`clip` and `round` are composed of operations. They work on whole arrays and on a kernel's single
numbers alike, because the caller passes in how to apply an operation and how to cast.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._codegen.ir import BOOL, DType
from .ops import COMPARISONS, OPS
from .typed_ops import Loop, resolve

Apply: TypeAlias = Callable[..., Any]
"""Takes the name of an operation and its operands, as in `apply("add", x, 1)`."""
Cast: TypeAlias = Callable[[Any, DType], Any]

EXACT_POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal", 1: "positive"}
"""The exponents for which NumPy's `**` calls another function, which rounds only once."""
NEGATIVE_POWER = "integers cannot be raised to negative integer powers; use a float"
REWRITTEN = frozenset({"power", *COMPARISONS})
"""The operations that `rewrite` may change."""


def rewrite(loop: Loop, operands: Sequence[Any]) -> tuple[Loop, Sequence[Any]]:
    """Return the operation and the operands to compute in place of these, which may be the same."""
    if loop.op.name == "power":
        return _power(loop, operands)
    if loop.op.name in COMPARISONS:
        return _comparison(loop, operands)
    return loop, operands


def has_exact_powers(loop: Loop) -> bool:
    """Tell whether a power has a Python number as its exponent and keeps its base's dtype."""
    return isinstance(loop.given[1], type) and loop.given[0] == loop.dtype


def _power(loop: Loop, operands: Sequence[Any]) -> tuple[Loop, Sequence[Any]]:
    base, exponent = operands
    if loop.dtype.kind == "i" and isinstance(exponent, int | np.integer) and exponent < 0:
        raise ValueError(NEGATIVE_POWER)
    is_known = isinstance(exponent, int | float | complex)
    if is_known and has_exact_powers(loop) and exponent in EXACT_POWERS:
        return resolve(OPS[EXACT_POWERS[exponent]], loop.given[:1]), (base,)
    return loop, operands


@functools.cache
def integer_range(dtype: DType) -> tuple[int, int]:
    """Return the least and the greatest value of an integer dtype."""
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def _comparison(loop: Loop, operands: Sequence[Any]) -> tuple[Loop, Sequence[Any]]:
    """An integer that the other operand's dtype cannot hold compares alike with all elements."""
    for at, (number, dtype) in enumerate(zip(operands, loop.inputs, strict=True)):
        if type(number) is int and dtype.kind in "iu":
            low, high = integer_range(dtype)
            if not low <= number <= high:
                holds = COMPARISONS[loop.op.name](*((0, number) if at else (number, 0)))
                op = OPS["less_equal" if holds else "greater"]
                return resolve(op, (loop.given[1 - at], int)), (operands[1 - at], high)
    return loop, operands


def clip(apply: Apply, x: Any, low: Any, high: Any) -> Any:
    """Limit `x` to a range, either end of which may be None. It may return `x` itself."""
    if x.dtype.kind in "iu":
        # A Python integer need not fit the dtype if it limits nothing.
        least, greatest = integer_range(x.dtype)
        low = None if type(low) is int and low <= least else low
        high = None if type(high) is int and high >= greatest else high
    for name, limit in (("maximum", low), ("minimum", high)):
        if limit is not None:
            x = apply(name, x, limit)
    return x


def round(apply: Apply, cast: Cast, x: Any, decimals: int) -> Any:
    """Round to a number of decimals in the steps that NumPy takes."""
    decimals = operator.index(decimals)
    if x.dtype.kind == "c":
        parts = (round(apply, cast, part, decimals) for part in (x.real, x.imag))
        return apply("make_complex", *parts)
    if x.dtype.kind in "iu" and decimals >= 0:
        return apply("positive", x)
    if decimals == 0:
        return apply("rint", x)
    if x.dtype == BOOL:
        raise TypeError("round: booleans cannot be rounded to a number of decimals")
    factor = math.prod([10.0] * abs(decimals))
    there, back = ("multiply", "divide") if decimals > 0 else ("divide", "multiply")
    rounded = apply(back, apply("rint", apply(there, x, factor)), factor)
    return rounded if rounded.dtype == x.dtype else cast(rounded, x.dtype)
