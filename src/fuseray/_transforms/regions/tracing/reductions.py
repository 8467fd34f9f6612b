"""Sums and extremes, with the pending work on their operands in the same loop."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...._codegen.ir import BOOL, I64, U8, Value, Variable, greatest, least, where
from ...._codegen.maths.complexes import Number
from ...._codegen.maths.conversion import from_parts, parts_of, select
from ...._codegen.reducers import (
    Extreme,
    ExtremePosition,
    PlainSum,
    Product,
    Reducer,
    State,
    Sum,
    last_position,
)
from . import arrays, grid_reductions, launches, masks, memory, nests, scalars
from .elements import Elements
from .machine import Machine, refuse
from .nests import Nest, typical
from .sizes import LONGEST
from .values import Array, Lane, Scalar, Selection, data_of

_UNROLLED, _PARTS, _BAND, _STREAMS, _CACHED = 12, 32, 8, 4, 1 << 15


@dataclass(frozen=True, eq=False)
class _FirstExtreme(ExtremePosition):
    """For real elements that come in order, whose positions then need no comparing."""

    def follow(self, a: State, b: State) -> State:
        is_beaten = ~(b[0] <= a[0] if self.largest else b[0] >= a[0]) & a[0].eq(a[0])
        return tuple(where(is_beaten, y, x) for x, y in zip(a, b, strict=True))

    def __call__(self, *elements: Any) -> Number:
        states = ((e, e.builder.constant(at, I64)) for at, e in enumerate(elements))
        return self.finish(functools.reduce(self.follow, states))


def _folded(items: list[Any], merge: Callable[[Any, Any], Any]) -> Any:
    while len(items) > 1:
        items = list(map(merge, items[::2], items[1::2]))
    return items[0]


class _Total:
    """The running state of a reduction, for each lane."""

    def __init__(self, m: Machine, reducer: Reducer, lanes: int, is_in_order: bool = False) -> None:
        self.reducer, self.lanes, self._merge = reducer, lanes, reducer.merge
        position = last_position(m.builder, I64)
        if is_in_order and isinstance(reducer, _FirstExtreme):
            # If no element beats the neutral one, the first is as good as any.
            self._merge, position = reducer.follow, m.integer(0)
        start = reducer.lift(reducer.neutral(m.builder), position)
        self._parts = [Variable(part.widen(lanes)) for part in start]

    def state(self) -> State:
        return tuple(part.get() for part in self._parts)

    def add(self, state: State) -> None:
        list(map(Variable.set, self._parts, self._merge(self.state(), state)))

    def take(self, number: Number, position: Value, lanes: int) -> None:
        """Several vectors are merged with each other first, which need not wait for the total."""
        reducer, whole = self.reducer, (*parts_of(number), position)
        starts = range(0, lanes, self.lanes)
        pieces = [[e.pick(range(at, at + self.lanes)) for e in whole] for at in starts]
        if len(pieces) == 1:
            pieces = [list(whole)]
        elif isinstance(reducer, Sum):
            pieces = [_folded(pieces, lambda a, b: list(map(Value.__add__, a, b)))]
        self.add(_folded([reducer.lift(from_parts(e[:-1]), e[-1]) for e in pieces], self._merge))

    def across_lanes(self) -> State:
        state = self.state()
        while half := state[0].lanes // 2:
            low, high = (tuple(p.pick(range(at, at + half)) for p in state) for at in (0, half))
            state = self.reducer.merge(low, high)
        return state


class _Reduction:
    def __init__(self, m: Machine, array: Array, axes: Sequence[int], reducer: Reducer) -> None:
        self.m, self.array, self.reducer, self.axes = m, array, reducer, axes
        self.nest = nest = Nest(m, array.shape, memory.common_order([array], array.ndim), [array])
        if len(axes) == array.ndim and not reducer.uses_position:
            nest.flatten()
        self.reduced = [axis for axis in nest.axes if axis in axes]
        self.kept = [axis for axis in nest.axes if axis not in axes]
        self.lane_axis = min(
            reversed(nest.axes),
            key=lambda axis: (nest.lanes(axis) == 1, nest.strided_share(axis)),
        )
        # Several vectors side by side hide how long an addition takes.
        is_short = self.lane_axis in axes and typical(nest.shape[self.lane_axis]) < 64
        vectors = 1 if nest.cost > 20 else 2 if is_short else 4
        self.lanes = nest.lanes(self.lane_axis, vectors)
        if nest.strided_share(self.lane_axis) > 0 or not nest.is_plain:
            self.lanes = min(
                self.lanes, nests.SHORT if nest.cost < 20 else nest.lanes(self.lane_axis)
            )
        m.spend(nest.work())

    def _read(self, elements: Elements, index: list[Lane], is_masked: bool) -> Any:
        m, number = self.m, elements.read(self.array, index)
        position = m.integer(0)
        for axis in self.axes if self.reducer.uses_position else ():
            position = position * m.integer(self.array.shape[axis]) + elements.numbers(index[axis])
        if is_masked and elements.count is not None:
            number = select(elements.is_valid(), number, self.reducer.neutral(m.builder))
            position = where(elements.is_valid(), position, last_position(m.builder, I64))
        return number, position, elements.lanes

    def along_lanes(self, index: list[Lane], bounds: Any) -> State:
        return self._side_by_side([index], bounds)[0]

    def _side_by_side(self, indices: list[list[Lane]], bounds: Any) -> list[State]:
        """Reduce for one result at each index, with the lanes on a reduced axis."""
        nest, outer = self.nest, [axis for axis in self.reduced if axis != self.lane_axis]
        lanes = min(self.lanes, nest.lanes(self.lane_axis, 4 if self.array.dtype == BOOL else 1))
        is_in_order = [*outer, self.lane_axis] == sorted(self.reduced)
        totals = [_Total(self.m, self.reducer, lanes, is_in_order) for _ in indices]

        def body(elements: Elements, inner: list[Lane]) -> None:
            for total, index in zip(totals, indices, strict=True):
                at = [(index if axis in self.kept else inner)[axis] for axis in range(len(index))]
                total.take(*self._read(elements, at, is_masked=True))

        row = functools.partial(nest.vectors, self.lane_axis, self.lanes, body=body, bounds=bounds)
        nest.loops(outer, indices[0], row, bounds)
        return [total.across_lanes() for total in totals]

    def to_scalar(self) -> Number:
        m, nest, origin = self.m, self.nest, [Lane(0)] * self.array.ndim
        axis = max(self.reduced, key=lambda each: typical(nest.shape[each]) >= _PARTS)
        if not nest.is_large():
            return self.reducer.finish(self.along_lanes(origin, {}))
        # The parts do not depend on how many cores there are, so neither does the rounding.
        total = _Total(m, self.reducer, 1)
        dtypes = [U8 if part.dtype == BOOL else part.dtype for part in total.state()]
        results = [m.builder.declare("private", dtype, _PARTS) for dtype in dtypes]
        grain = self.lanes if axis == self.lane_axis else 1
        size = (m.integer(nest.shape[axis]) + (_PARTS * grain - 1)) / (_PARTS * grain) * grain
        with nest.in_parts(_PARTS) as part:
            start, end = (m.smaller(m.atom(n * size), nest.shape[axis]) for n in (part, part + 1))
            for result, value in zip(
                results, self.along_lanes(origin, {axis: (start, end)}), strict=True
            ):
                m.builder.store(result, part, value.to(result.dtype))
        with m.builder.count(m.integer(0), _PARTS, unroll=0) as part:
            loaded = (m.builder.load(result, part, result.dtype) for result in results)
            total.add(tuple(a.to(b.dtype) for a, b in zip(loaded, total.state(), strict=True)))
        return self.reducer.finish(total.state())

    def by_kernels(self, result: Array) -> None:
        m, reducer = self.m, self.reducer
        grid_reductions.reduce(
            self.nest,
            self.axes,
            lambda: _Total(m, reducer, 1),
            lambda index: reducer.lift(*self._read(Elements(m), index, is_masked=False)[:2]),
            lambda index, state: Elements(m).write(result, index, reducer.finish(state)),
        )

    def into(self, result: Array) -> None:
        m, nest, origin = self.m, self.nest, [Lane(0)] * self.array.ndim

        def one(index: list[Lane]) -> None:
            Elements(m).write(result, index, self.reducer.finish(self.along_lanes(index, {})))

        def several(index: list[Lane]) -> None:
            """Memory delivers more to a core that reads at several places at once."""
            axis = self.kept[-1]
            start, stop = map(m.integer, bounds.get(axis, (0, nest.shape[axis])))
            with m.builder.count(start, stop, _STREAMS, unroll=0) as first:
                rows = (m.atom(least(first + at, stop - 1), 0, LONGEST) for at in range(_STREAMS))
                indices = [[*index[:axis], Lane(each), *index[axis + 1 :]] for each in rows]
                for at, state in zip(indices, self._side_by_side(indices, bounds={}), strict=True):
                    Elements(m).write(result, at, self.reducer.finish(state))

        def vector(outer: Elements, index: list[Lane], rows: Any = None) -> None:
            total = _Total(m, self.reducer, outer.lanes, self.reduced == sorted(self.reduced))

            def add(at: list[Lane]) -> None:
                total.take(*self._read(Elements(m, outer.lanes, outer.count), at, is_masked=False))

            if rows:
                with m.builder.when(m.integer(rows[0]) > 0):
                    total.add(parts_of(outer.read(result, index)))
            nest.loops(self.reduced, index, add, {self.reduced[0]: rows} if rows else {})
            outer.write(result, index, self.reducer.finish(total.state()))

        def row(index: list[Lane]) -> None:
            if not self._goes_by_bands():
                nest.vectors(self.lane_axis, self.lanes, index, vector, bounds)
                return
            height = m.integer(nest.shape[self.reduced[0]])
            with m.builder.count(m.integer(0), greatest(height, 1), _BAND, unroll=0) as top:
                rows = m.atom(top, 0, LONGEST), m.atom(least(top + _BAND, height), 0, LONGEST)
                band = functools.partial(vector, rows=rows)
                nest.vectors(self.lane_axis, self.lanes, index, band, bounds)

        if self.lane_axis in self.reduced:
            with nest.shared(self.kept, 1) as bounds:
                if self._has_long_rows():
                    self.lanes = min(self.lanes, nest.lanes(self.lane_axis, 2))
                    nest.loops(self.kept[:-1], origin, several, bounds)
                else:
                    nest.loops(self.kept, origin, one, bounds)
            return
        outer = [axis for axis in self.kept if axis != self.lane_axis]
        with nest.shared([*outer, self.lane_axis], self.lanes) as bounds:
            nest.loops(outer, origin, row, bounds)

    def _has_long_rows(self) -> bool:
        if not self.kept or self.nest.cost > 20:
            return False
        height, width = (typical(self.nest.shape[at]) for at in (self.kept[-1], self.lane_axis))
        return height > 4 * _STREAMS and width >= 512 and height * width > 8 * _CACHED

    def _goes_by_bands(self) -> bool:
        """Going down a large matrix misses the cache. A few rows at a time are read in order."""
        width = typical(self.nest.shape[self.lane_axis])
        height = math.prod(typical(self.nest.shape[axis]) for axis in self.reduced)
        is_large = width >= 4 * self.lanes and height > 4 * _BAND and width * height > _CACHED
        return is_large and type(self.reducer) in (PlainSum, Extreme)


def reduce(
    m: Machine,
    array: Array,
    axes: Sequence[int],
    reducer: Reducer,
    keepdims: bool = False,
    order: Sequence[int] | None = None,
) -> Any:
    """Reduce an array that has the reducer's dtype. With no axis left, the result is a scalar."""
    arrays.keep_costly_parts(m, array)
    m.add_gain(20)
    for loop in m.loops[-1:]:
        loop.is_all_stages = False
    kept = [axis for axis in range(array.ndim) if keepdims or axis not in axes]
    shape = tuple(1 if axis in axes else array.shape[axis] for axis in kept)
    dtype, lengths = reducer.result_dtype, [array.shape[axis] for axis in axes]
    full_order = memory.common_order([array], array.ndim) if order is None else order
    order = [kept.index(axis) for axis in full_order if axis in kept]
    fixed = [length for length in lengths if isinstance(length, int)]
    if len(fixed) == len(axes) and 0 < (count := math.prod(fixed)) <= _UNROLLED:

        def unrolled(elements: Elements, operands: list[Array], outer: Sequence[Lane]) -> Number:
            numbers = []
            for inner in itertools.product(*map(range, fixed)):
                index = dict(zip(kept, outer, strict=True)) | dict(
                    zip(axes, map(Lane, inner), strict=True)
                )
                numbers.append(elements.read(operands[0], [index[at] for at in range(len(index))]))
            return reducer(*numbers)

        result = arrays.by_index(m, dtype, shape, unrolled, array, order=order, cost=3 * count)
        if kept:
            # Left pending, a chain of small products would repeat each one many times.
            nests.compute(m, [result.data])
        return result if kept else arrays.element(m, result)
    reduction = _Reduction(m, array, axes, reducer)
    if not kept and not launches.is_needed(m):
        return Scalar(dtype.type, reduction.to_scalar())
    result = arrays.empty(m, dtype, shape, order) if kept else launches.in_arena(m, dtype)
    spread = [result.axes[kept.index(at)] if at in kept else (None, 0) for at in range(array.ndim)]
    lengths = [1 if at in axes else n for at, n in enumerate(array.shape)]
    (reduction.by_kernels if launches.is_needed(m) else reduction.into)(
        result.view(lengths, spread)
    )
    return result if kept else arrays.element(m, result)


def _adder(m: Machine, array: Array, axes: Sequence[int]) -> type[Sum]:
    """NumPy adds whole rows one after the other, and takes more care only within a row."""
    moving = [e for e in memory.common_order([array], array.ndim) if array.shape[e] != 1]
    is_across = moving and moving[-1] not in axes and m.knows(array.shape[moving[-1]] - 2)
    return PlainSum if is_across else Sum


def _selected_mean(m: Machine, selection: Selection) -> Any:
    """Add up and count in one pass over memory, as the two parts of a complex sum."""
    dense, mask = selection.dense, selection.mask
    parts = arrays.apply(m, "where", mask, arrays.apply(m, "add", dense, np.complex128(1j)), 0)
    total, count = parts_of(reduce(m, parts, range(dense.ndim), Sum(parts.dtype)).number)
    m.guard(count > 0)
    return Scalar(np.float64, total / count)


def named(
    m: Machine, name: str, value: Any, axes: Sequence[int], keepdims: bool, ddof: int = 0
) -> Any:
    """Do what NumPy's function of that name does. Of a selection, only sums and means."""
    if type(value) is Selection:
        if name == "mean" and value.dense.dtype == np.float64 and not m.gpu:
            return _selected_mean(m, value)
        array = arrays.apply(m, "where", value.mask, value.dense, value.dense.dtype.type(0))
        count = named(m, "sum", value.mask, axes, False) if name == "mean" else None
    else:
        array, count = value, m.times(*(value.shape[axis] for axis in axes))
    dtype = array.dtype
    if name == "sum" and dtype == BOOL and len(axes) == array.ndim and not (keepdims or m.gpu):
        if array.data in data_of(m.live_values(later=True)):
            nests.compute(m, [array.data])  # A mask that is counted is about to select.
        if not array.data.is_pending and memory.is_dense(m, array, range(array.ndim)):
            return Scalar(np.int64, m.integer(masks.count_selected(m, array)))
    if name in ("var", "std"):
        if dtype.kind == "c":
            refuse("it takes the variance of complex numbers")
        apart = arrays.apply(m, "subtract", array, named(m, "mean", array, axes, True))
        m.require((freedom := scalars.to_index(m, count) - ddof) - 1, "it has too few elements")
        total = named(m, "sum", arrays.apply(m, "square", apart), axes, keepdims)
        variance = arrays.apply(m, "divide", total, freedom)
        return variance if name == "var" else arrays.apply(m, "sqrt", variance)
    reducer: Reducer
    if name in ("sum", "prod", "mean"):
        dtype = (np.mean if name == "mean" else np.sum)(np.ones(1, dtype)).dtype
        reducer = Product(dtype) if name == "prod" else _adder(m, array, axes)(dtype)
    elif name in ("any", "all"):
        dtype, reducer = BOOL, Extreme(BOOL, name == "any")
    elif "arg" in name:
        reducer = (_FirstExtreme if dtype.kind in "iuf" else ExtremePosition)(dtype, "max" in name)
    else:
        reducer = Extreme(dtype, "max" in name)
    if name not in ("sum", "prod", "any", "all"):
        m.require(scalars.to_index(m, count) - 1, f"it takes the {name} of nothing")
    converted = array if dtype == array.dtype else arrays.cast(m, array, dtype)
    # The positions come in C's order, whatever the array's.
    order = range(array.ndim) if "arg" in name else None
    result = reduce(m, converted, axes, reducer, keepdims, order)
    return (
        arrays.apply(m, "divide", result, scalars.to_index(m, count)) if name == "mean" else result
    )
