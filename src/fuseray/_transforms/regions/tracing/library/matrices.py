"""Solve and invert small matrices in registers. A stack of them fills a vector's lanes.

Elimination takes the same pivots as LAPACK's, and may round otherwise. So once a matrix is nearly
singular, the region is compiled again to call LAPACK.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from ....._codegen.ir import BOOL, F64, Value, greatest, where
from .. import arrays, memory, nests, reductions
from ..elements import Elements
from ..machine import Machine
from ..values import Array, Lane, NewList
from .making import eye
from .table import does, expect, is_expected

Rows = list[list[Value]]

_MOST_ORDER, _MOST_ENTRIES = 8, 72
_LEAST_PIVOT = 1e-6
"""As a share of the largest entry in its column."""
_REGULAR = "a matrix is far from singular"


def _eliminate(rows: Rows) -> tuple[Value, Value]:
    """Make the rows triangular. Return the determinant, and whether all pivots were safe."""
    n = len(rows)
    scales = [functools.reduce(greatest, (abs(row[k]) for row in rows)) for k in range(n)]
    determinant, tests = scales[0].like(1), []
    for k in range(n):
        for i in range(k + 1, n):
            is_larger = abs(rows[i][k]) > abs(rows[k][k])
            for j in range(k, len(rows[k])):
                top, low = rows[k][j], rows[i][j]
                rows[k][j], rows[i][j] = where(is_larger, low, top), where(is_larger, top, low)
            determinant = where(is_larger, -determinant, determinant)
        pivot = rows[k][k]
        determinant *= pivot
        tests.append(abs(pivot) > scales[k] * _LEAST_PIVOT)
        for row in rows[k + 1 :]:
            factor = row[k] / pivot
            for j in range(k + 1, len(row)):
                row[j] -= factor * rows[k][j]
    tests += abs(determinant) > 1e-290, abs(determinant) < 1e290
    return determinant, functools.reduce(Value.__and__, tests)


def _solutions(rows: Rows, _: Value) -> Rows:
    n, found = len(rows), [row[len(rows) :] for row in rows]
    for k in reversed(range(n)):
        found[k] = [each / rows[k][k] for each in found[k]]
        for i in range(k):
            found[i] = [a - rows[i][k] * b for a, b in zip(found[i], found[k], strict=True)]
    return found


def _order_of(m: Machine, a: Any) -> int:
    """Return how many rows a matrix has, or zero if it is LAPACK's."""
    if type(a) is not Array or a.ndim < 2 or not (a.dtype == F64 or a.dtype.kind in "iu"):
        return 0
    n = a.shape[-1]
    is_plain = memory.is_in_c_order(arrays.transposed(a, range(a.ndim - 2)))
    is_small = isinstance(n, int) and 2 <= n <= _MOST_ORDER and n == a.shape[-2]
    return nests.typical(n) if is_plain and is_small and is_expected(m, _REGULAR) else 0


def _for_each(
    m: Machine, a: Array, b: Array | None, shape: Any, finish: Callable[[Rows, Value], Rows]
) -> Array | None:
    """Eliminate in each matrix with `b` beside it. `finish` gives the entries of a result."""
    stack, n = a.shape[:-2], _order_of(m, a)
    sides = [a] if b is None else [a, arrays.broadcast(m, b, (*stack, *b.shape[-2:]))]
    sides = [arrays.cast(m, each, F64) for each in sides]
    result, are_safe = arrays.empty(m, F64, (*stack, *shape)), arrays.empty(m, BOOL, stack)

    def body(elements: Elements, index: list[Lane]) -> None:
        rows: Any = [
            [
                elements.read(side, [*index, Lane(i), Lane(j)])
                for side in sides
                for j in range(nests.typical(side.shape[-1]))
            ]
            for i in range(n)
        ]
        determinant, is_safe = _eliminate(rows)
        for i, row in enumerate(finish(rows, determinant)):
            for j, entry in enumerate(row):
                elements.write(result, [*index, Lane(i), Lane(j)][: result.ndim], entry)
                is_safe &= abs(entry) < math.inf
        elements.write(are_safe, index, is_safe)

    for side in sides:
        nests.note_reads(m, side)
    nest = nests.Nest(m, stack, range(len(stack)), [are_safe])
    nest.cost, nest.widest, nest.is_plain = 16 * n**3, F64.itemsize, False
    nest.run(body)
    m.add_gain(100)
    is_safe = reductions.named(m, "all", are_safe, range(len(stack)), False)
    return result if expect(m, is_safe.number, _REGULAR) else None


@does("linalg.solve")
def _solve(m: Machine, a: Any, b: Any) -> Any:
    a, b = (arrays.as_array(m, each) if type(each) is NewList else each for each in (a, b))
    n = _order_of(m, a)
    if not n or type(b) is not Array or b.ndim not in (1, 2, a.ndim):
        return None
    sides = b if b.ndim > 1 else arrays.along(b, [0], 2)
    height, width = sides.shape[-2:]
    is_small = height == n and isinstance(width, int) and n * (n + width) <= _MOST_ENTRIES
    is_alike = b.ndim <= 2 or b.shape[:-2] == a.shape[:-2]
    if not (is_small and is_alike and (b.dtype == F64 or b.dtype.kind in "iu")):
        return None
    return _for_each(m, a, sides, (n, width)[: b.ndim], _solutions)


@does("linalg.inv")
def _inv(m: Machine, a: Any) -> Any:
    n = _order_of(m, a)
    return _solve(m, a, eye(m, n)) if n else None


@does("linalg.det")
def _det(m: Machine, a: Any) -> Any:
    a = arrays.as_array(m, a) if type(a) is NewList else a
    result = _for_each(m, a, None, (), lambda _, det: [[det]]) if _order_of(m, a) else None
    return arrays.element(m, result) if result and not result.ndim else result
