"""Arrays that are made of others: joined, repeated and padded."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ....._codegen.ir import BOOL, DType
from .. import (
    arrays,
    indexing,
    memory,
    nests,
    scalars,
)
from ..machine import Machine, refuse
from ..sizes import Index
from ..values import Array, NewList, Scalar, Shape, is_number, type_of
from .shaping import copied_as, flattened, with_axis
from .table import (
    SUBSCRIPTS,
    axis_of,
    does,
    items_of,
    only_arrays,
    shape_of,
)


@does("concatenate")
def _concatenate(m: Machine, arrays_: Any, /, axis: Any = 0) -> Any:
    if type(arrays_) not in (tuple, NewList) or axis is None or not items_of(arrays_):
        return None
    pieces = [arrays.as_array(m, each) for each in items_of(arrays_)]
    rank = pieces[0].ndim
    if any(each.ndim != rank or not rank for each in pieces):
        refuse("it joins arrays of different ranks")
    if not all(map(memory.is_in_c_order, pieces)):
        return None
    along, dtype = axis_of(m, axis, rank), np.result_type(*(each.dtype for each in pieces))
    shape = [
        sum(e.shape[at] for e in pieces) if at == along else n
        for at, n in enumerate(pieces[0].shape)
    ]
    for piece in pieces:
        for at in set(range(rank)) - {along}:
            m.require_equal(piece.shape[at], shape[at], "it joins arrays whose shapes do not match")
    result = arrays.empty(m, dtype, tuple(shape))
    origin: list[Index] = [0] * rank
    for piece in pieces:
        arrays.keep_costly_parts(m, piece)
        nests.copy(
            m, [result.view(piece.shape, result.axes, origin)], [arrays.cast(m, piece, dtype)]
        )
        origin[along] += piece.shape[along]
    m.add_gain(20)
    return result


def _stacked(m: Machine, given: Any, prepare: Callable[[Array], Array], axis: Any) -> Any:
    if type(given) not in (tuple, NewList) or not items_of(given):
        return None
    pieces = tuple(prepare(arrays.as_array(m, each)) for each in items_of(given))
    return _concatenate(m, pieces, axis if axis is not None else int(pieces[0].ndim > 1))


def _at_least(m: Machine, rank: int) -> Callable[[Array], Array]:
    return lambda a: indexing.view(m, a, (None,) * max(rank - a.ndim, 0))


does("hstack")(lambda m, tup: _stacked(m, tup, _at_least(m, 1), None))
does("vstack")(lambda m, tup: _stacked(m, tup, _at_least(m, 2), 0))
does("stack")(lambda m, arrays, axis=0: _stacked(m, arrays, lambda a: with_axis(m, a, axis), axis))


def _as_column(a: Array) -> Array:
    return a if a.ndim > 1 else arrays.along(a, range(a.ndim), 2)


does("column_stack")(lambda m, tup: _stacked(m, tup, _as_column, 1))


@does("append")
def _append(m: Machine, arr: Any, values: Any, axis: Any = None) -> Any:
    if axis is not None:
        return _concatenate(m, (arr, values), axis)
    return _stacked(m, (arr, values), lambda a: a if a.ndim == 1 else flattened(m, a), 0)


@does("repeat", method="repeat")
@only_arrays
def _repeat(m: Machine, a: Array, repeats: Any, axis: Any = None) -> Any:
    if not scalars.is_integer(repeats):
        return None
    at = a.ndim - 1 if axis is None else axis_of(m, axis, a.ndim)
    before, after = a.shape[:at], a.shape[at + 1 :]
    spread = shape_of(m, (*before, a.shape[at], repeats, *after))
    shape = (*before, m.times(*spread[at : at + 2]), *after)
    copies = arrays.broadcast(m, with_axis(m, a, at + 1), spread)
    return copied_as(m, copies, (m.times(*shape),) if axis is None else shape)


@does("tile")
@only_arrays
def _tile(m: Machine, A: Array, reps: Any) -> Any:
    if not all(map(scalars.is_integer, items_of(reps))) or not memory.is_in_c_order(A):
        return None
    counts = (*[1] * (A.ndim - len(items_of(reps))), *items_of(reps))
    a = _at_least(m, len(counts))(A)
    spread = shape_of(m, tuple(n for pair in zip(counts, a.shape, strict=True) for n in pair))
    copies = arrays.broadcast(m, arrays.along(a, range(1, len(spread), 2), len(spread)), spread)
    return copied_as(m, copies, tuple(map(m.times, spread[::2], spread[1::2])))


def _widths(m: Machine, given: Any, rank: int) -> list[Shape] | None:
    """Return how much is added before and after each axis."""
    rows = items_of(given)
    pairs = [rows] if all(map(is_number, rows)) else list(map(items_of, rows))
    if len(pairs) not in (1, rank) or {len(each) for each in pairs} not in ({1}, {2}):
        return None
    return [shape_of(m, (each[0], each[-1])) for each in pairs] * (rank // len(pairs))


# Where the two borders are copied from: the first index in the array for each, and the step.
_BORDERS: dict[str, Callable[..., Any]] = {
    "edge": lambda before, n: (0, n - 1, 0),
    "wrap": lambda before, n: (n - before, 0, 1),
    "symmetric": lambda before, n: (before - 1, n - 1, -1),
    "reflect": lambda before, n: (before, n - 2, -1),
}


@does("pad")
@only_arrays
def _pad(
    m: Machine, a: Array, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None
) -> Any:
    is_filled = mode == "constant" and (constant_values is None or is_number(constant_values))
    is_copied = type(mode) is str and mode in _BORDERS and constant_values is None
    widths = (is_filled or is_copied) and _widths(m, pad_width, a.ndim)
    if not widths or not memory.is_in_c_order(a):
        return None
    for length, pair in zip(a.shape, widths, strict=True):
        needs = () if is_filled else (1,) if mode == "edge" else (1, *pair)
        if not all(m.assume(length - (mode == "reflect") - n, "a border fits") for n in needs):
            return None
    given = 0 if constant_values is None else constant_values
    number = scalars.stored_as(m, given, a.dtype)
    shape = shape_of(m, tuple(sum(pair, n) for n, pair in zip(a.shape, widths, strict=True)))
    result = arrays.empty(m, a.dtype, shape)
    nests.copy(m, [result.view(a.shape, result.axes, [each[0] for each in widths])], [a])

    for axis, (length, (before, after)) in enumerate(zip(a.shape, widths, strict=True)):
        for side, (first, width) in enumerate(((0, before), (before + length, after))):
            border = arrays.part_along(result, axis, first, width)
            if is_filled:
                source = arrays.full(m, number, a.dtype, border.shape)
            else:
                *starts, step = _BORDERS[mode](before, length)
                source = arrays.part_along(result, axis, before + starts[side], width, step)
            nests.copy(m, [border], [source])
    m.add_gain(100)
    return result


def _joined(m: Machine, key: Any, rank: int) -> Any:
    """Do `np.r_[key]` or `np.c_[key]`, in which Python's numbers yield to the arrays' dtypes."""
    items = [arrays.as_array(m, e) if type(e) is NewList else e for e in indexing.parts_of_key(key)]
    if not items or not all(is_number(e) or (type(e) is Array and e.ndim) for e in items):
        return None
    dtype = _common_dtype(items)
    pieces = [e if type(e) is Array else arrays.from_nested(m, (e,), dtype) for e in items]
    return (
        _concatenate(m, tuple(pieces)) if rank == 1 else _stacked(m, tuple(pieces), _as_column, -1)
    )


def _common_dtype(items: Sequence[Any]) -> DType:
    return np.result_type(*(e.dtype if type(e) is Array else type_of(e)(0) for e in items))


SUBSCRIPTS[type(np.r_)] = functools.partial(_joined, rank=1)
SUBSCRIPTS[type(np.c_)] = functools.partial(_joined, rank=2)


@does("select")
def _select(m: Machine, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    masks, choices = items_of(condlist), [*items_of(choicelist), default]
    are_lists = {type(condlist), type(choicelist)} <= {tuple, NewList}
    if not (are_lists and masks and len(masks) + 1 == len(choices)):
        return None
    if not all(type(each) is Array and each.dtype == BOOL and each.ndim for each in masks):
        return None
    if not all(is_number(each) or type(each) is Array for each in choices):
        return None
    dtype = _common_dtype(choices)
    *options, result = (
        arrays.cast(m, e, dtype)
        if type(e) is Array
        else Scalar(dtype.type, scalars.number_as(m, e, dtype))
        for e in choices
    )
    for mask, option in reversed(list(zip(masks, options, strict=True))):
        result = arrays.apply(m, "where", mask, option, result)
    return arrays.cast(m, result, dtype, range(result.ndim))  # type: ignore[arg-type, union-attr]
