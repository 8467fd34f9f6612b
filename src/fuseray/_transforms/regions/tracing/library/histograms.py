"""Histograms with even bins. Each block of values has a row of counts, so all cores can work."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....._codegen.ir import F64, I32, I64, Value, least, where
from ....._codegen.maths import floats
from ....._codegen.reducers import PlainSum
from .. import arrays, nests, reductions, scalars
from ..elements import Elements
from ..machine import Machine
from ..sizes import LONGEST
from ..values import Array, Lane, NewList
from .making import linspace
from .table import does, expect, is_expected, items_of, only_arrays, shape_of

_BLOCK = 65536
"""NumPy adds the weights up in blocks of this many too, so the sums are the same."""
_EVEN = "a histogram has distinct edges"


def _bin_of(elements: Elements, x: Value, edges: Array, first: Value, last: Value) -> Value:
    """Return the bin's number. What lies outside gets the one after the last."""
    bins = elements.m.integer(edges.shape[0] - 1)
    count = bins.to(F64)
    scale = count / (last - first)
    scaled = (x - first) * scale
    whole, doubt = floats.floor(scaled), (abs(first) + abs(last)) * scale * 2.0**-48

    def by_edges() -> Value:
        is_inside = (x >= first) & (x <= last)
        at = least(where(is_inside, (x - first) / (last - first) * count, 0).to(I64), bins - 1)
        low: Any = elements.read(edges, [elements.lane_at(at)])
        at -= (is_inside & (x < low)).to(I64)
        high: Any = elements.read(edges, [elements.lane_at(at + 1)])
        return where(is_inside, least(at + (x >= high).to(I64), bins - 1), bins).to(I32)

    usual = where((whole >= 0) & (whole < count), whole, count).to(I32)
    return floats.except_where(~(abs(scaled - whole - 0.5) < 0.5 - doubt), usual, by_edges)


def _counts(m: Machine, values: Array, weights: Array, edges: Array) -> Any:
    (length,), bins, builder = values.shape, edges.shape[0] - 1, m.builder
    first, last = (Elements(m).read(edges, [Lane(at)]) for at in (0, bins))
    blocks, dtype = m.divided(length + (_BLOCK - 1), _BLOCK), weights.dtype
    rows = arrays.full(m, builder.constant(0, dtype), dtype, (blocks, bins + 1))
    nests.compute(m, [rows.data])

    def add(elements: Elements, index: list[Lane]) -> None:
        x, weight = (elements.read(each, index) for each in (values, weights))
        found = _bin_of(elements, x, edges, first, last)  # type: ignore[arg-type]
        if elements.count is not None:
            found = where(elements.is_valid(), found, m.integer(bins).to(I32))
        for lane in range(elements.lanes):
            at, one = [Lane(m.atom(block)), Lane(m.atom(found.pick([lane]).to(I64)))], Elements(m)
            one.write(rows, at, one.read(rows, at) + weight.pick([lane]))  # type: ignore[operator, union-attr]

    nest = nests.Nest(m, values.shape, [0], [values, weights])
    m.spend(nest.work())
    with nest.in_parts(blocks) as block:
        ends = (m.smaller(m.atom(n * _BLOCK, 0, LONGEST), length) for n in (block, block + 1))
        nest.vectors(0, nest.lanes(0), [Lane(0)], add, {0: (next(ends), next(ends))})
    return reductions.reduce(m, arrays.part_along(rows, 1, 0, bins), [0], PlainSum(dtype))


@does("histogram")
@only_arrays
def _histogram(
    m: Machine, a: Array, bins: Any = 10, range: Any = None, *, weights: Any = None
) -> Any:
    is_weighed = type(weights) is Array and weights.dtype == F64 and weights.ndim == 1
    has_range = type(range) in (tuple, NewList) and len(items_of(range)) == 2
    if not (a.ndim == 1 and a.dtype == F64 and scalars.is_integer(bins) and is_expected(m, _EVEN)):
        return None
    if m.gpu or not ((weights is None or is_weighed) and (range is None or has_range)):
        return None
    (count,) = shape_of(m, bins)
    if not (m.assume(_BLOCK - count, "there are few bins") and m.assume(count - 2, "bins")):
        return None
    nests.compute_if_costly(m, a, 2)
    extremes = (reductions.named(m, name, a, [0], False) for name in ("min", "max"))
    first, last = items_of(range) if has_range else extremes
    edges = linspace(m, first, last, count + 1)
    if edges is None:
        return None
    nests.compute(m, [edges.data])
    gaps = arrays.apply(m, "subtract", *(arrays.part_along(edges, 0, at, count) for at in (1, 0)))
    are_apart = arrays.mapped(m, lambda gap: (gap > 1e-290) & (gap < 1e290), np.dtype(bool), [gaps])
    if not expect(m, reductions.named(m, "all", are_apart, [0], False).number, _EVEN):
        return None
    if is_weighed:
        m.require_equal(weights.shape[0], a.shape[0], "it has more or fewer weights than values")
    m.add_gain(200)
    return _counts(m, a, weights or arrays.full(m, m.integer(1), I64, a.shape), edges), edges
