"""Calls of NumPy's functions and methods: by a handler of `library/`, or else through NumPy."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...._graph.ops import OPS
from ..native.inputs import NUMBER_TYPES, is_plain_array
from ..recipes import RECIPES
from . import arrays, boxes, calls, memory, nests, scalars, stores
from .library.elementwise import imaginary_part as imaginary_part
from .library.elementwise import real_part as real_part
from .library.reducing import outer
from .library.table import FUNCTIONS, METHODS, NO_RESULT, SUBSCRIPTS, TAKE_SELECTIONS
from .machine import Machine, refuse
from .values import Array, Scalar, Selection, is_constant, is_number, type_of

_MODULES = ("numpy", "numpy.linalg", "numpy.fft")
_TOUCH_THE_WORLD = ("load", "save", "from", "gen", "set", "get", "memmap", "show", "info", "test")
_DEPEND_ON_DATA = frozenset(
    """nonzero where argwhere flatnonzero unique bincount compress extract repeat arange roots
    intersect1d union1d trim_zeros delete""".split()  # noqa: SIM905
)
_TABLES = ("triu_indices", "tril_indices", "fftfreq", "rfftfreq", "hanning", "hamming", "tri")
_LONGEST_TABLE = 256
_TAKE_OUT = ("clip", "dot", "matmul", "sum", "max", "min", "round", "take", "outer", "concatenate")


_signature = functools.cache(inspect.signature)


def _try(handler: Any, m: Machine, name: str, args: Sequence[Any], keywords: Any) -> Any:
    if handler is None:
        return None
    if handler not in TAKE_SELECTIONS:
        args = [arrays.as_array(m, each) if type(each) is Selection else each for each in args]
    if name == "clip" and len(args) == 4 and not keywords:
        args, keywords = args[:3], {"out": args[3]}
    out = keywords.get("out") if name in _TAKE_OUT else None
    keywords = {key: each for key, each in keywords.items() if out is None or key != "out"}
    try:
        _signature(handler).bind(m, *args, **keywords)
    except TypeError:
        return None
    result = handler(m, *args, **keywords)
    return result if out is None or result is None else _written(m, name, out, result)


def _written(m: Machine, name: str, out: Any, result: Any) -> Any:
    is_alike = type(out) is type(result) is Array and out.dtype == result.dtype
    if not is_alike or out.ndim != result.ndim:
        return None
    if name == "dot":
        nests.compute(m, [out.data])
        if not memory.is_dense(m, out, range(out.ndim)):
            return None
    for lengths in zip(out.shape, result.shape, strict=True):
        m.require_equal(*lengths, "`out` does not have the shape of the result")
    stores.assign(m, out, result)()
    return out


def is_in_op_table(function: Any) -> bool:
    op = OPS.get(function.__name__)
    return type(function) is np.ufunc and op is not None and op.numpy is function


def call(m: Machine, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    name = function.__name__
    if is_in_op_table(function):
        result = _ufunc(m, function, args, keywords)
    elif function in NUMBER_TYPES and len(args) == 1 and not keywords and is_number(args[0]):
        result = Scalar(function, scalars.stored_as(m, args[0], np.dtype(function)))
    else:
        if function in RECIPES:
            args = [arrays.as_array(m, each) if type(each) is Selection else each for each in args]
        result = _try(FUNCTIONS.get(function), m, name, args, keywords)
    if result is None:
        result = m.follow_recipe(function, args, keywords)
    if result is not None:
        return None if result is NO_RESULT else result
    module = getattr(function, "__module__", None) or ""
    # A ufunc from `frompyfunc`, which takes only objects, would run the user's code.
    is_ufunc = type(function) is np.ufunc and not all("O" in each for each in function.types)
    is_numpys = is_ufunc or module in _MODULES or module.startswith(calls.SCIPY)
    if not is_numpys or name.startswith(_TOUCH_THE_WORLD):
        refuse(f"it calls `{name}`")
    if module in _MODULES and (folded := _folded(m, function, args, keywords)):
        return folded
    return calls.call_library(m, function, args, keywords, name in _DEPEND_ON_DATA)


def _folded(m: Machine, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """Call the likes of `np.triu_indices(50)` only once. Each turn then gets a copy."""
    given = (*args, *keywords.values())
    if function.__name__ not in _TABLES or not is_constant(given) or m.gpu:
        return None
    if any(isinstance(each, int | float) and each > _LONGEST_TABLE for each in given):
        return None
    try:
        result = function(*args, **keywords)
    except Exception:
        return None

    def copy(table: Any) -> Array:
        stored = boxes.unbox_like(m, m.object(table), table, table.shape)
        return arrays.cast(m, stored, table.dtype)

    tables = result if type(result) is tuple else (result,)
    if not all(is_plain_array(each) and each.flags.c_contiguous for each in tables):
        return None
    return tuple(map(copy, tables)) if type(result) is tuple else copy(result)


def call_method(m: Machine, owner: Any, name: str, args: Sequence[Any], keywords: Any) -> Any:
    if type(owner) is Selection and METHODS.get(name) not in TAKE_SELECTIONS:
        owner = arrays.as_array(m, owner)
    if name == "fill" and type(owner) is Array and len(args) == 1 and is_number(args[0]):
        return stores.assign(m, owner, args[0])()
    result = _try(METHODS.get(name), m, name, [owner, *args], keywords)
    if result is None:
        result = m.follow_recipe(getattr(type_of(owner), name, None), [owner, *args], keywords)
    if result is not None:
        return result
    if not hasattr(type_of(owner), name) or name.startswith(("to", "dump", "set", "resize", "_")):
        refuse(f"it calls the method `{name}`")
    method = getattr(type_of(owner), name)
    return calls.call_library(m, method, [owner, *args], keywords, name in _DEPEND_ON_DATA)


def call_ufunc_method(m: Machine, ufunc: Any, name: str, args: Sequence[Any], keywords: Any) -> Any:
    args = [arrays.as_array(m, each) if type(each) is Selection else each for each in args]
    is_binary = is_in_op_table(ufunc) and ufunc.nin == 2
    if is_binary and name == "outer" and len(args) == 2 and not keywords:
        return outer(m, ufunc.__name__, *args)
    if is_binary and name == "at" and len(args) == 3 and not keywords:
        return stores.merge_at(m, ufunc.__name__, *args)
    if not is_binary or name == "at":
        refuse(f"it calls `{ufunc.__name__}.{name}`")
    method = getattr(ufunc, name)
    result = _try(FUNCTIONS.get(method), m, name, args, keywords)
    if result is None:
        result = m.follow_recipe(method, args, keywords)
    return calls.call_library(m, method, args, keywords) if result is None else result


def subscript(m: Machine, owner: Any, key: Any) -> Any:
    """Return `np.mgrid[key]` and its like, or else None."""
    handler = SUBSCRIPTS.get(type_of(owner))
    return handler and handler(m, key)


def _ufunc(m: Machine, ufunc: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    outs = [*args[ufunc.nin :], *(each for key, each in keywords.items() if key == "out")]
    mask = keywords.get("where")
    is_masked = outs and type(mask) is Array and mask.dtype == bool
    if len(args) < ufunc.nin or set(keywords) - {"out", "where" if is_masked else "out"}:
        return None
    if list(map(type, outs)) not in ([], [Array]):
        return None
    result = arrays.apply(m, ufunc.__name__, *args[: ufunc.nin])
    if is_masked:
        if type(result) is not Array or result.dtype != outs[0].dtype:
            return None
        result = arrays.apply(m, "where", mask, result, outs[0])
    for out in outs:
        stores.write_result(m, out, result)
    return outs[0] if outs else result
