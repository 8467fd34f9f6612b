"""Binary searches in short tables. A table that proves not to be sorted is left to NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ....._codegen.ir import F64, I64, DType, Value, Variable, greatest, least, where
from ....._codegen.maths import floats
from ...native import layout
from .. import arrays, nests, reductions
from ..elements import Elements
from ..machine import Machine
from ..values import Array, Lane, NewList, is_number
from .table import does, expect, is_expected

_LONGEST_TABLE = 2048
"""Checking the order of a longer one takes as long as calling NumPy."""
_SORTED = "a table is sorted"


def _real(m: Machine, value: Any) -> Array | None:
    if not is_number(value) and type(value) not in (Array, tuple, NewList):
        return None
    array = arrays.as_array(m, value)
    is_short = nests.typical(m.times(*array.shape)) <= _LONGEST_TABLE
    return array if is_short and array.dtype.kind in "iuf" else None


def _stored(m: Machine, table: Array, dtype: DType) -> Array:
    table = table if table.dtype == dtype else arrays.cast(m, table, dtype)
    nests.compute(m, [table.data])
    return table


def _is_sorted(m: Machine, table: Array) -> bool:
    if table.ndim != 1 or not is_expected(m, _SORTED):
        return False
    if not m.assume(table.shape[0] - 2, "a table has two entries"):
        return False
    pairs = (arrays.part_along(table, 0, at, table.shape[0] - 1) for at in (0, 1))
    rises = reductions.named(m, "all", arrays.apply(m, "less_equal", *pairs), [0], False)
    return expect(m, rises.number, _SORTED)


def _entry(elements: Elements, table: Array, at: Value) -> Any:
    return elements.read(table, [elements.lane_at(at)])


def _count_while(elements: Elements, table: Array, holds: Callable[[Value], Value]) -> Value:
    """Count the first entries for which something holds. All lanes take as many steps."""
    m = elements.m
    first = Variable(m.integer(0).widen(holds(_entry(elements, table, m.integer(0))).lanes))
    left = Variable(m.integer(table.shape[0]))
    with m.builder.loop():
        m.builder.leave_unless((count := left.get()) > 1)
        start, half = first.get(), count >> 1
        first.set(where(holds(_entry(elements, table, start + half)), start + half, start))
        left.set(count - half)
    start = first.get()
    return start + holds(_entry(elements, table, start)).to(I64)


def _looked_up(m: Machine, dtype: DType, compute: Any, keys: Array, *tables: Array) -> Any:
    result = arrays.by_index(m, dtype, keys.shape, compute, keys, *tables, cost=40)
    m.add_gain(30)
    return result if keys.ndim else arrays.element(m, result)


@does("searchsorted", method="searchsorted")
def _searchsorted(m: Machine, a: Any, v: Any, side: Any = "left") -> Any:
    table, keys = _real(m, a), _real(m, v)
    if not (table and keys and side in ("left", "right")):
        return None
    table = _stored(m, table, np.result_type(table.dtype, keys.dtype))

    def compute(elements: Elements, operands: list[Array], index: Sequence[Lane]) -> Value:
        key: Any = elements.read(operands[0], index)
        is_past = key.__le__ if side == "left" else key.__lt__  # NaN goes last.
        return _count_while(elements, operands[1], lambda entry: ~is_past(entry))

    if not _is_sorted(m, table):
        return None
    return _looked_up(m, I64, compute, arrays.cast(m, keys, table.dtype), table)


@does("interp")
def _interp(m: Machine, x: Any, xp: Any, fp: Any) -> Any:
    keys, table, values = _real(m, x), _real(m, xp), _real(m, fp)
    if not (keys and table and values and values.ndim == 1 and layout.NUMPY_ROUNDS_PRODUCTS):
        return None
    table, values = _stored(m, table, F64), _stored(m, values, F64)
    if not _is_sorted(m, table):
        return None
    m.require_equal(length := table.shape[0], values.shape[0], "two tables differ in length")

    def compute(elements: Elements, operands: list[Array], index: Sequence[Lane]) -> Value:
        key: Any = elements.read(operands[0], index)
        count = _count_while(elements, operands[1], lambda entry: entry <= key)
        at = greatest(least(count - 1, m.integer(length - 2)), 0)
        x0, x1, y0, y1 = (_entry(elements, e, at + n) for e in operands[1:] for n in (0, 1))
        slope = (y1 - y0) / (x1 - x0)
        # With infinities, NumPy tries from the other end too.
        y = slope * (key - x0) + y0
        y = where(floats.isnan(y), slope * (key - x1) + y1, y)
        y = where(floats.isnan(y) & y0.eq(y1), y0, y)
        return where(floats.isnan(key), key, where(key >= x1, y1, where(key <= x0, y0, y)))

    return _looked_up(m, F64, compute, arrays.cast(m, keys, F64), table, values)
