"""Element-wise functions that are no ufuncs."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ....._codegen.ir import BOOL
from ....._codegen.maths import floats
from ....._graph import elementwise_rules
from .. import (
    arrays,
    indexing,
    memory,
    nests,
    reductions,
    scalars,
)
from ..machine import Machine
from ..values import Array, Scalar, is_number, type_of
from .shaping import nonzero
from .table import (
    axes_of,
    axis_of,
    does,
    only_arrays,
)

_EXACT_POWERS_OF_TEN = 22


@does("diff")
@only_arrays
def _diff(m: Machine, a: Array, n: Any = 1, axis: Any = -1) -> Any:
    if type(n) is not int or not 0 < n <= 4:
        return None
    a = _diff(m, a, n - 1, axis) if n > 1 else a
    before = [slice(None)] * axis_of(m, axis, a.ndim)
    later, earlier = (indexing.get(m, a, (*before, s)) for s in (slice(1, None), slice(None, -1)))
    return arrays.apply(m, "not_equal" if a.dtype == BOOL else "subtract", later, earlier)


@does("where")
def _where(m: Machine, condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return nonzero(m, condition)
    if len(choices) != 2:
        return None
    return arrays.as_array(m, arrays.apply(m, "where", condition, *choices))


@does("clip", method="clip")
def _clip(m: Machine, a: Any, a_min: Any, a_max: Any) -> Any:
    a = a if type(a) is Array else arrays.apply(m, "positive", a)
    if (a_min is None and a_max is None) or scalars.dtype_of(a).kind == "c":
        return None

    def limit(name: str, x: Any, bound: Any) -> Any:
        # Between two numbers, NumPy keeps an element that equals one. That shows in a zero's sign.
        keeps = is_number(a_min) and is_number(a_max)
        return arrays.apply(m, name, *((bound, x) if keeps else (x, bound)))

    limited = elementwise_rules.clip(limit, a, a_min, a_max)
    return arrays.apply(m, "positive", a) if limited is a else limited


@does("real")
def real_part(m: Machine, val: Any) -> Any:
    return arrays.part_of(m, val, "real") if type(val) is Array else _part(m, val, 0)


@does("imag")
def imaginary_part(m: Machine, val: Any) -> Any:
    if type(val) is Array:
        return arrays.part_of(m, val, "imag") if val.dtype.kind == "c" else None
    return _part(m, val, 1)


def _part(m: Machine, value: Any, at: int) -> Any:
    number = scalars.natural(m, value)
    if not isinstance(number, tuple):
        return None
    return Scalar(float if type_of(value) is complex else number[at].dtype.type, number[at])


@does(method="conj conjugate")
@only_arrays
def _conjugate(m: Machine, a: Array) -> Any:
    return arrays.apply(m, "conjugate", a) if a.dtype.kind == "c" else None


@does("round", "around", method="round")
def _round(m: Machine, a: Any, decimals: Any = 0) -> Any:
    is_real = (is_number(a) or type(a) is Array) and scalars.dtype_of(a).kind == "f"
    if not is_real or type(decimals) is not int or abs(decimals) > _EXACT_POWERS_OF_TEN:
        return None
    if type(a) is Array and decimals and not memory.is_in_c_order(a):
        return None
    a = arrays.apply(m, "positive", a)
    apply, cast = (functools.partial(each, m) for each in (arrays.apply, arrays.cast))
    return elementwise_rules.round(apply, cast, a, decimals)


@does("isclose")
def _isclose(m: Machine, a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    every = a, b, rtol, atol
    if not all(is_number(each) or type(each) is Array for each in every):
        return None
    if not all(type_of(each) in (int, float, np.float64) for each in (rtol, atol)):
        return None
    if type_of(b) is int:
        b = Scalar(float, scalars.real(m, b))
    if scalars.dtype_of(b).kind != "f" or scalars.dtype_of(a).kind == "c":
        return None
    for each in (rtol, atol):
        m.guard(floats.isfinite(scalars.real(m, each)))  # NumPy warns otherwise.

    def do(name: str, *operands: Any) -> Any:
        """Python's numbers stay Python's, and so yield to an array's precision."""
        are_numbers = all(map(is_number, operands))
        return (scalars.operate if are_numbers else arrays.apply)(m, name, *operands)

    limit = do("add", atol, do("multiply", rtol, do("absolute", b)))
    is_near = arrays.apply(m, "less_equal", do("absolute", do("subtract", a, b)), limit)
    is_near = do("bitwise_and", is_near, arrays.apply(m, "isfinite", b))
    m.add_gain(100)
    return do("bitwise_or", is_near, do("equal", a, b))


def _all(m: Machine, flags: Any) -> Any:
    if type(flags) is Array:
        flags = reductions.named(m, "all", flags, range(flags.ndim), False)
    return flags and Scalar(bool, flags.number)


@does("allclose")
def _allclose(m: Machine, a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return _all(m, _isclose(m, a, b, rtol, atol))


@does("array_equal")
def _array_equal(m: Machine, a1: Any, a2: Any) -> Any:
    if not (type(a1) is type(a2) is Array and a1.ndim == a2.ndim):
        return None
    for a, b in zip(a1.shape, a2.shape, strict=True):
        if not (m.assume(a - b, "shapes are equal") and m.assume(b - a, "shapes are equal")):
            return None
    return _all(m, arrays.apply(m, "equal", a1, a2))


@does("gradient")
@only_arrays
def _gradient(m: Machine, f: Array, *spacings: Any, axis: Any = None) -> Any:
    axes = axes_of(m, axis, f.ndim)
    gaps = [*spacings] * len(axes) if len(spacings) == 1 else spacings or [1.0] * len(axes)
    if f.dtype.kind != "f" or len(gaps) != len(axes) or memory.is_broadcast(f):
        return None
    if not all(type_of(each) in (int, float, np.float64) for each in gaps):
        return None
    nests.compute_if_costly(m, f, 2)
    results = []
    for at, gap in zip(axes, gaps, strict=True):
        length = f.shape[at]
        m.require(length - 2, "it takes the gradient of too few elements")
        result = arrays.empty(m, f.dtype, f.shape, memory.common_order([f], f.ndim))
        inner = 1, 0, 2, length - 2, scalars.operate(m, "multiply", 2.0, gap)
        ends = (0, 0, 1, 1, gap), (length - 1, length - 2, length - 1, 1, gap)
        for *starts, count, distance in (inner, *ends):
            target, earlier, later = (
                arrays.part_along(each, at, start, count)
                for each, start in zip((result, f, f), starts, strict=True)
            )
            slope = arrays.apply(m, "divide", arrays.apply(m, "subtract", later, earlier), distance)
            nests.copy(m, [target], [arrays.cast(m, slope, f.dtype)])
        results.append(result)
    return results[0] if len(results) == 1 else tuple(results)
