"""Reductions and products."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ....._codegen.ir import BOOL, F32, F64, I64, Value
from ....._codegen.maths.complexes import Number
from ....._codegen.maths.conversion import part_dtype, parts_of
from .. import (
    arrays,
    memory,
    nests,
    products,
    reductions,
    scalars,
)
from ..machine import Machine
from ..values import Array, NewList, Scalar, Selection, is_constant, is_number, type_of
from .shaping import copied_as
from .table import (
    FUNCTIONS,
    TAKE_SELECTIONS,
    axes_of,
    does,
    dtype_of,
    expect,
    items_of,
    only_arrays,
)

_MODES = ("full", "same", "valid")
_OWN_KEYWORDS = {"sum": "dtype", "mean": "dtype", "var": "ddof", "std": "ddof"}


def _register_reduction(name: str, *others: str) -> Callable[..., Any]:
    def reduction(
        m: Machine, a: Any, axis: Any = None, *, keepdims: Any = False, **more: Any
    ) -> Any:
        if set(more) - {_OWN_KEYWORDS.get(name)}:
            return None
        if more.get("dtype") is not None:
            a, dtype = arrays.as_array(m, a), dtype_of(more["dtype"], None)
            if a.dtype.kind == "c" or dtype not in (F32, F64, I64 if name == "sum" else F64):
                return None
            a = arrays.cast(m, a, dtype)
        if type(a) is Selection and not (name in ("sum", "mean") and axis is None and not keepdims):
            a = arrays.as_array(m, a)
        if type(a) in (tuple, NewList):
            a = arrays.as_array(m, a)
        if type(a) is Scalar and name == "sum" and scalars.dtype_of(a).kind == "f" and axis is None:
            return arrays.apply(m, "add", a, 0)
        if type(a) not in (Array, Selection) or type(keepdims) is not bool:
            return None
        rank = a.dense.ndim if type(a) is Selection else a.ndim
        if not rank or ("arg" in name and type(axis) is tuple):
            return None
        axes, fewer = sorted(axes_of(m, axis, rank)), more.get("ddof", 0)
        return reductions.named(m, name, a, axes, keepdims, fewer) if type(fewer) is int else None

    return does(name, *others, method=name)(reduction)


TAKE_SELECTIONS.extend(map(_register_reduction, ("sum", "mean")))
_register_reduction("max", "amax")
_register_reduction("min", "amin")
for _name in ("prod", "any", "all", "argmax", "argmin", "var", "std"):
    _register_reduction(_name)


def _register_reduce(ufunc: str, function: Any) -> None:
    does(ufunc + ".reduce")(lambda m, array, axis=0: FUNCTIONS[function](m, array, axis))


_register_reduce("add", np.sum)
_register_reduce("maximum", np.max)
_register_reduce("minimum", np.min)
_register_reduce("logical_or", np.any)
_register_reduce("logical_and", np.all)


@does("count_nonzero")
@only_arrays
def _count_nonzero(m: Machine, a: Array, axis: Any = None) -> Any:
    return FUNCTIONS[np.sum](m, a if a.dtype == BOOL else arrays.cast(m, a, BOOL), axis)


@does("trace", method="trace")
@only_arrays
def _trace(m: Machine, a: Array) -> Any:
    return FUNCTIONS[np.sum](m, arrays.diagonal(m, a)) if a.ndim == 2 else None


@does("matmul")
def _matmul(m: Machine, a: Any, b: Any, /) -> Any:
    return products.matmul(m, a, b) if type(a) is type(b) is Array else None


@does("dot", method="dot")
def _dot(m: Machine, a: Any, b: Any, /) -> Any:
    a, b = (arrays.as_array(m, e) if type(e) in (tuple, NewList) else e for e in (a, b))
    if type(a) is Array and is_number(b):
        return _scaled(m, a, b)
    if type(b) is Array and is_number(a):
        return _scaled(m, b, a)
    if type(a) is type(b) is Array and a.ndim and b.ndim > 2:
        return products.tensordot(m, a, b, [a.ndim - 1], [b.ndim - 2])
    return _matmul(m, a, b)


def _scaled(m: Machine, a: Array, factor: Any) -> Any:
    """BLAS adds the products to zeros, and skips a factor of zero even if the array has NaN."""
    is_plain = a.dtype == F64 and type_of(factor) in (int, float, np.float64)
    if not (is_plain and 0 < a.ndim <= 2 and memory.is_in_c_order(a)):
        return None
    if not m.assume(m.times(*a.shape) - 2, "it scales several elements"):
        return None
    is_zero = Scalar(np.bool_, scalars.real(m, factor).eq(0))
    scaled = arrays.apply(m, "add", arrays.apply(m, "multiply", a, factor), 0)
    return arrays.apply(m, "where", is_zero, 0.0, scaled)


@does("inner")
def _inner(m: Machine, a: Any, b: Any, /) -> Any:
    return _matmul(m, a, b) if type(a) is type(b) is Array and a.ndim == b.ndim == 1 else None


@does("vdot")
def _vdot(m: Machine, a: Any, b: Any, /) -> Any:
    if not (type(a) is type(b) is Array and a.shape == b.shape):
        return None
    a = arrays.apply(m, "conjugate", a) if a.dtype.kind == "c" else a
    return products.tensordot(m, a, b, range(a.ndim), range(a.ndim))


@does("tensordot")
def _tensordot(m: Machine, a: Any, b: Any, axes: Any = 2) -> Any:
    if not (type(a) is type(b) is Array):
        return None
    if type(axes) is int and 0 < axes <= min(a.ndim, b.ndim):
        axes = tuple(range(-axes, 0)), tuple(range(axes))
    if len(items_of(axes)) != 2:
        return None
    first, second = (axes_of(m, n, e.ndim) for n, e in zip(items_of(axes), (a, b), strict=True))
    result = len(first) == len(second) and products.tensordot(m, a, b, first, second)
    return arrays.as_array(m, result) if result else None


@does("kron")
def _kron(m: Machine, a: Any, b: Any) -> Any:
    is_plain = type(a) is type(b) is Array and all(map(memory.is_in_c_order, (a, b)))
    if not (is_plain and a.ndim == b.ndim > 0):
        return None
    pairs = (arrays.along(e, range(at, 2 * a.ndim, 2), 2 * a.ndim) for at, e in enumerate((a, b)))
    return copied_as(m, arrays.apply(m, "multiply", *pairs), tuple(map(m.times, a.shape, b.shape)))


def _slide(m: Machine, a: Any, v: Any, mode: Any, step: int) -> Any:
    """Multiply `v`, forwards or backwards, with each window of `a`."""
    a, v = (arrays.as_array(m, e) if type(e) in (tuple, NewList) else e for e in (a, v))
    if not (type(a) is type(v) is Array and a.ndim == v.ndim == 1 and mode in _MODES):
        return None
    (length,), (width,) = a.shape, v.shape
    if a.dtype == BOOL or "c" in (a.dtype.kind, v.dtype.kind) or nests.typical(width) > 64:
        return None
    if not (m.assume(width - 1, "it has weights") and m.assume(length - width, "they are fewer")):
        return None
    if mode != "valid":
        are_finite = reductions.named(m, "all", arrays.apply(m, "isfinite", v), [0], False)
        if not expect(m, are_finite.number, "the weights are finite"):
            return None
        before = width - 1 if mode == "full" else m.divided(width, 2)
        after = width - 1 if mode == "full" else width - 1 - before
        a = FUNCTIONS[np.pad](m, a, (before, after))
    nests.compute(m, [a.data])
    shape = width, a.shape[0] - width + 1
    windows = arrays.restrided(m, a, shape, memory.strides_of(a) * 2, [0, 1])
    weights = arrays.part_along(v, 0, 0 if step > 0 else width - 1, width, step)
    return products.contract(m, [windows, arrays.along(weights, [0], 2)], [0], [0, 1])


does("convolve")(lambda m, a, v, mode="full": _slide(m, a, v, mode, -1))
does("correlate")(lambda m, a, v, mode="valid": _slide(m, a, v, mode, 1))


@does("einsum")
def _einsum(m: Machine, subscripts: Any, /, *operands: Any) -> Any:
    text = subscripts.replace(" ", "") if type(subscripts) is str else ""
    if not re.fullmatch(r"[a-zA-Z]+(,[a-zA-Z]+)*(->[a-zA-Z]*)?", text):
        return None
    inputs, arrow, kept = text.partition("->")
    terms, letters = inputs.split(","), sorted(set(inputs) - {","})
    kept = kept if arrow else "".join(each for each in letters if inputs.count(each) == 1)
    every = [*kept, *(each for each in letters if each not in kept)]
    ranks = [each.ndim if type(each) is Array and each.dtype != BOOL else 0 for each in operands]
    if ranks != list(map(len, terms)) or ranks != [len(set(each)) for each in terms]:
        return None
    if len(every) != len(letters) or (len(terms) == 1 and len(kept) == len(every)):
        return None
    pairs = zip(operands, terms, strict=True)
    factors = [arrays.along(each, list(map(every.index, term)), len(every)) for each, term in pairs]
    order = memory.common_order(factors, len(every))
    return products.contract(m, factors, range(len(kept), len(every)), order)


def outer(m: Machine, name: str, a: Any, b: Any) -> Any:
    a, b = arrays.as_array(m, a), arrays.as_array(m, b)
    return arrays.apply(m, name, arrays.along(a, range(a.ndim), a.ndim + b.ndim), b)


@does("outer")
def _outer(m: Machine, a: Any, b: Any) -> Any:
    are_vectors = type(a) is type(b) is Array and a.ndim == b.ndim == 1
    return outer(m, "multiply", a, b) if are_vectors else None


@does("linalg.norm")
def _norm(m: Machine, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = arrays.as_array(m, x) if type(x) in (tuple, NewList) else x
    if type(x) is not Array or not x.ndim or type(keepdims) is not bool:
        return None
    if type(ord) is Scalar and expect(m, scalars.real(m, ord).eq(math.inf), "`ord` is infinite"):
        ord = math.inf
    if not is_constant(ord):
        return None
    x = x if x.dtype.kind in "fc" else arrays.cast(m, x, F64)
    axes = sorted(axes_of(m, axis, x.ndim))
    if ord in (1, math.inf) and len(axes) == 1:
        name = "sum" if ord == 1 else "max"
        return reductions.named(m, name, arrays.apply(m, "absolute", x), axes, keepdims)
    is_euclidean = ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2))
    if not is_euclidean or (axis is not None and len(axes) > 2):
        return None
    squares = arrays.mapped(m, _squared_length, part_dtype(x.dtype), [x])
    return arrays.apply(m, "sqrt", reductions.named(m, "sum", squares, axes, keepdims))


def _squared_length(number: Number) -> Number:
    return functools.reduce(Value.__add__, (part * part for part in parts_of(number)))


@does("cross")
def _cross(m: Machine, a: Any, b: Any) -> Any:
    if not (type(a) is type(b) is Array and a.shape[-1:] == b.shape[-1:] == (3,)):
        return None
    nests.compute(m, [a.data, b.data])

    def term(i: int, j: int) -> Any:
        first, second = (arrays.part_along(e, e.ndim - 1, n % 3, 1) for e, n in ((a, i), (b, j)))
        return arrays.apply(m, "multiply", first, second)

    parts = [arrays.apply(m, "subtract", term(i + 1, i + 2), term(i + 2, i + 1)) for i in range(3)]
    result = arrays.empty(m, parts[0].dtype, (*parts[0].shape[:-1], 3))
    nests.copy(m, [arrays.part_along(result, result.ndim - 1, at, 1) for at in range(3)], parts)
    return result
