"""Reductions and products."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ....._codegen.ir import BOOL, F64, Value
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
from .table import (
    FUNCTIONS,
    TAKE_SELECTIONS,
    axes_of,
    does,
    expect,
    only_arrays,
)


def _register_reduction(name: str, *others: str) -> Callable[..., Any]:
    def reduction(m: Machine, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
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
        return reductions.named(m, name, a, sorted(axes_of(m, axis, rank)), keepdims)

    return does(name, *others, method=name)(reduction)


TAKE_SELECTIONS.extend(map(_register_reduction, ("sum", "mean")))
_register_reduction("max", "amax")
_register_reduction("min", "amin")
for _name in ("prod", "any", "all", "argmax", "argmin", "var", "std"):
    _register_reduction(_name)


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
    return _matmul(m, a, b) if type(b) is Array and b.ndim <= 2 else None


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


@does("inner", "vdot")
def _inner(m: Machine, a: Any, b: Any, /) -> Any:
    are_vectors = type(a) is type(b) is Array and a.ndim == b.ndim == 1
    return _matmul(m, a, b) if are_vectors and a.dtype.kind != "c" else None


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
