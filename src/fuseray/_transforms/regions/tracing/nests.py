"""The loops that compute arrays: in vectors along one axis, and on all cores if there is enough.

c[:] = a * b + 1          for each task:                     # only for large arrays
                              for i in the task's rows:
                     ->           for j in whole vectors:    c[i, j:j+8] = a[..] * b[..] + 1
                                  the same once more, under a mask, for the rest of the row
"""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import NamedTuple

from ...._codegen.ir import BOOL, I64, Value, greatest, least
from ...._codegen.maths.conversion import part_dtype
from ..native import layout
from . import launches, memory
from .elements import Elements
from .machine import PARALLEL_WORK, TEAM, Machine
from .sizes import LONGEST, Index, example_of
from .values import Array, Data, Lane, Shape, data_of, pending_cost, reached, whole

Body = Callable[[Elements, list[Lane]], None]

SHORT = 4
_STRIDED_COST, _LONG_BODY, _MOST_LANES, _MOST_OUTPUTS = 6, 100, 16, 8
_GUESSED_LENGTH = 1000


class Read(NamedTuple):
    """How an expression reads one array: as operand number `at` of `reader`."""

    array: Array
    is_aligned: bool
    """Whether its index is the expression's own."""
    reader: Data | None
    at: int


def reads(root: Array) -> Iterator[Read]:
    waiting, seen = [Read(root, True, None, 0)], set()
    while waiting:
        yield (read := waiting.pop())
        data = read.array.data
        is_aligned = read.is_aligned and data.is_elementwise and read.array.is_whole
        if data.is_pending and (data, is_aligned) not in seen:
            seen.add((data, is_aligned))
            for at, operand in enumerate(data.operands):
                if type(operand) is Array:
                    waiting.append(Read(operand, is_aligned, data, at))


def note_reads(m: Machine, array: Array) -> None:
    for read in reads(array):
        m.note_access(read.array, is_write=False)


def _reach(
    array: Array, at: int, known: dict[tuple[Data, int], tuple[int, int]]
) -> tuple[int, int]:
    """Return how far behind and ahead along an axis the rolls in an expression read."""
    data = array.data
    if not (data.is_pending and array.is_whole and (data.is_elementwise or data.shift)):
        return 0, 0
    if (data, at) not in known:
        inner = [_reach(each, at, known) for each in data.operands if type(each) is Array]
        behind, ahead = map(max, zip((0, 0), *inner, strict=True))
        shift = data.shift[1] if data.shift and data.shift[0] == at else 0
        known[data, at] = behind + max(-shift, 0), ahead + max(shift, 0)
    return known[data, at]


def typical(length: Index) -> int:
    example = example_of(length)
    return _GUESSED_LENGTH if example is None else example


@dataclasses.dataclass
class Nest:
    """Loops over a shape, for some arrays of that shape."""

    m: Machine
    shape: Shape
    order: Sequence[int]
    arrays: Sequence[Array]
    can_repeat: bool = False
    """Whether an element may be done twice, so that the last vector can overlap the one before."""

    def __post_init__(self) -> None:
        self.m.costs["loops"] += self.m.repeats
        every = [read for array in self.arrays for read in reads(array)]
        self.stored = [read for read in every if not read.array.data.is_pending]
        for read in self.stored:
            self.m.note_access(read.array, is_write=False)
        self.is_plain = all(
            read.is_aligned and (read.array.data.is_elementwise or not read.array.data.is_pending)
            for read in every
        )
        data = reached(each.data for each in self.arrays)
        self.cost = sum(each.cost if each.is_pending else 1 for each in data)
        self.widest = max(part_dtype(each.dtype).itemsize for each in data)
        self.axes = [axis for axis in self.order if self.shape[axis] != 1]

    def flatten(self) -> None:
        """Where all arrays lie alike and without gaps, let the last axis run through them all."""
        m, axes = self.m, self.axes
        are_dense = (memory.is_dense(m, read.array, self.order) for read in self.stored)
        if len(axes) > 1 and self.is_plain and all(are_dense):
            lengths: list[Index] = [1] * len(self.shape)
            self.axes, lengths[axes[-1]] = axes[-1:], m.times(*self.shape)
            self.shape = tuple(lengths)

    def strided_share(self, axis: int) -> float:
        steps = [memory.strides_of(read.array)[axis] for read in self.stored if read.is_aligned]
        moving = [step for step in steps if step != 0]
        return sum(step not in (1, -1) for step in moving) / max(len(moving), 1)

    def lanes(self, axis: int, vectors: int = 1) -> int:
        if self.m.gpu:
            return 1
        length = self.shape[axis]
        lanes = min(self.m.builder.target.vector_bytes // self.widest, _MOST_LANES) * vectors
        if not isinstance(length, int):
            return lanes
        return 1 if length < SHORT else min(lanes, 1 << (length - 1).bit_length())

    def work(self) -> Index:
        strided = self.strided_share(self.axes[-1]) if self.axes else 0
        return self.m.times(
            *self.shape, self.cost + int(strided * _STRIDED_COST * len(self.stored))
        )

    def is_large(self) -> bool:
        size = math.prod(map(typical, self.shape))
        per_element = typical(self.work()) / max(typical(self.m.times(*self.shape)), 1)
        is_alone = self.m.is_in_task or self.m.task or self.m.gpu
        return not is_alone and size * max(per_element, self.cost) >= PARALLEL_WORK

    def loops(
        self,
        axes: Sequence[int],
        index: list[Lane],
        inner: Callable[[list[Lane]], None],
        bounds: dict[int, tuple[Index, Index]],
    ) -> None:
        """Emit plain loops over some axes."""
        if not axes:
            inner(index)
            return
        m, axis = self.m, axes[0]
        start, stop = bounds.get(axis, (0, self.shape[axis]))
        unrolls = isinstance(stop - start, int) and typical(stop - start) <= SHORT
        if unrolls and len(axes) == 1 and self.axes[-1:] == [axis] and self.cost < _LONG_BODY // 4:
            for at in range(typical(stop - start)):
                inner([*index[:axis], Lane(start + at), *index[axis + 1 :]])
            return
        with m.builder.count(m.integer(start), m.integer(stop), unroll=int(unrolls)) as counter:
            index = index.copy()
            index[axis] = Lane(m.atom(counter, 0, LONGEST))
            self.loops(axes[1:], index, inner, bounds)

    def vectors(
        self,
        axis: int,
        lanes: int,
        index: list[Lane],
        body: Body,
        bounds: dict[int, tuple[Index, Index]],
    ) -> None:
        """Emit the loop along the axis that the lanes lie on."""
        m = self.m
        if lanes == 1:
            self.loops([axis], index, lambda at: body(Elements(m), at), bounds)
            return
        start, stop = bounds.get(axis, (0, self.shape[axis]))

        def vector(first: Index, count: Value | None) -> None:
            body(Elements(m, lanes, count), [*index[:axis], Lane(first, 1), *index[axis + 1 :]])

        length = stop - start
        rest = (
            length % lanes if isinstance(length, int) else m.atom(m.integer(length) & (lanes - 1))
        )
        overlaps = rest != 0 and self.can_repeat and m.knows(self.shape[axis] - lanes)
        behind, ahead = map(max, zip(*(_reach(e, axis, {}) for e in self.arrays), strict=True))
        has_edges = 0 < behind + ahead < typical(self.shape[axis]) // 2 - lanes
        # A long body is not written twice. Each of its loads then asks whether the vector is full.
        is_shared = rest != 0 and not overlaps and (has_edges or self.cost > _LONG_BODY)
        end = stop if is_shared or overlaps else stop - rest
        if end != start:
            with m.builder.count(m.integer(start), m.integer(end), lanes, unroll=0) as counter:
                count = least(m.integer(stop) - counter, lanes) if is_shared else None
                at = least(counter, m.integer(stop - lanes)) if overlaps else counter
                first = m.atom(at, 0, LONGEST)
                if has_edges:
                    # Only the vectors at the two ends have to ask where rolled elements come from.
                    last = self.shape[axis] - lanes - ahead
                    limit = least(m.integer(stop - lanes), m.integer(last))
                    with m.builder.when((at >= behind) & (at <= limit)):
                        m.learn(first - behind)
                        m.learn(last - first)
                        vector(first, None)
                with m.builder.otherwise() if has_edges else nullcontext():
                    vector(first, count)
        if end != stop:
            with m.builder.when(m.integer(rest) > 0):
                vector(end, m.integer(rest))

    def _tasks(self) -> Value:
        """Each further core has to be worth waking."""
        m = self.m
        m.costs["meetings"] += m.repeats * (not any(loop.is_shared for loop in m.loops))
        return least(greatest(m.integer(self.work()) / (PARALLEL_WORK // 2), 1), thread_count(m))

    @contextmanager
    def shared(self, axes: Sequence[int], grain: int) -> Iterator[dict[int, tuple[Index, Index]]]:
        """Share one of the axes among the cores. Yield the part of it that the block is to do."""
        long = [axis for axis in axes if typical(self.shape[axis]) >= 2 * SHORT]
        if not long or not self.is_large():
            yield {}
            return
        m, axis = self.m, long[0]
        tasks = self._tasks()
        with tasks_of(m, tasks, self.shape[axis], grain if axis == axes[-1] else 1) as (_, *part):
            yield {axis: (part[0], part[1])}

    @contextmanager
    def in_parts(self, count: Index) -> Iterator[Value]:
        """Loop over parts of the work, on all cores if there is enough. Yield a part's number."""
        m = self.m
        with ExitStack() as stack:
            first, last = 0, count
            if self.is_large():
                tasks = self._tasks()
                _, first, last = stack.enter_context(tasks_of(m, tasks, count))  # type: ignore[assignment]
            yield stack.enter_context(m.builder.count(m.integer(first), m.integer(last), unroll=0))

    def run(self, body: Body, rows: dict[int, tuple[Index, Index]] | None = None) -> None:
        """A stage of a pipeline is given the `rows` that it is to do."""
        if rows is None:
            self.flatten()
        m, axes, origin = self.m, self.axes, [Lane(0)] * len(self.shape)
        if launches.is_needed(m):
            m.spend(self.work())
            with launches.each_element(m, self.shape, axes) as index:
                body(Elements(m), index)
            return
        if not axes:
            body(Elements(m), origin)
            return
        # Three coordinates fill no vector, but a long computation is still worth one.
        if len(axes) > 1 and self.lanes(axes[-1]) == 1 and self.cost > 20:
            self.axes = axes = [*axes[:-2], axes[-1], axes[-2]]
        is_strided = self.strided_share(axes[-1]) > 0.5 and self.cost < 4 * len(self.stored)
        # Flags are packed into bytes more quickly from several vectors at once.
        has_flags = self.arrays[0].dtype == BOOL and self.widest > 1 and self.cost <= 20
        is_wide = has_flags and typical(self.shape[axes[-1]]) >= 64
        lanes = 1 if is_strided else self.lanes(axes[-1], 4 if is_wide else 1)
        m.spend(self.work())
        if m.has_new_hints or m.is_void:
            return  # This pass only looks for hints, and there are none in here.
        with nullcontext(rows) if rows else self.shared(axes, lanes) as bounds:
            self.loops(
                axes[:-1],
                origin,
                lambda at: self.vectors(axes[-1], lanes, at, body, bounds),
                bounds,
            )


def _team(m: Machine, at: int) -> Value:
    return m.word(m.word(m.entry(0, TEAM), layout.DATA), at, I64)


def board(m: Machine) -> Value:
    return _team(m, 0)


def thread_count(m: Machine) -> Value:
    return _team(m, 1)


@contextmanager
def tasks_of(
    m: Machine, tasks: Value, length: Index, grain: int = 1
) -> Iterator[tuple[Value, Index, Index]]:
    """Cut a length into tasks for the cores. Yield a task's number, its start and its end."""
    m.is_parallel, total = True, m.integer(length)
    size = (total + (tasks * grain - 1)) / (tasks * grain) * grain
    with m.builder.parallel(board(m), tasks) as task:
        m.is_in_task = True
        start = least(task * size, total)
        yield task, m.atom(start, 0, LONGEST), m.atom(least(start + size, total), 0, LONGEST)
        m.is_in_task = False


def copy(m: Machine, targets: Sequence[Array], sources: Sequence[Array]) -> None:
    """Write arrays of one shape. All of a vector's elements are read before any is written."""

    def body(elements: Elements, index: list[Lane]) -> None:
        numbers = [elements.read(each, index) for each in sources]
        for target, number in zip(targets, numbers, strict=True):
            elements.write(target, index, number)

    for target in targets:
        m.note_access(target, is_write=True)
    order = memory.common_order(targets[:1], targets[0].ndim)
    read = {each.root for each in reached(each.data for each in sources)}
    can_repeat = read.isdisjoint(each.data.root for each in targets)
    nest = Nest(m, targets[0].shape, order, [*targets, *sources], can_repeat)
    for loop in m.loops[-1:]:
        loop.stages += 1
        loop.is_all_stages &= all(
            e.is_elementwise or not e.is_pending for e in reached(each.data for each in sources)
        )
    if m.pipeline:
        m.pipeline.run(nest, targets[0], body)
    else:
        nest.run(body)


def compute(m: Machine, wanted: Iterable[Data]) -> None:
    """Give pending data memory. Those of one shape share a loop, and their common parts."""
    levels: dict[Data, int] = {}
    pending = {each for each in wanted if each.is_pending}
    if pending and not m.is_in_task:
        # What will need memory anyway gets it now, and is not computed a second time.
        inside = reached(pending)
        pending.update(e for e in data_of(m.lasting_values()) if e in inside and e.is_pending)
    groups: dict[tuple[int, Shape, tuple[int, ...]], list[Data]] = defaultdict(list)
    for data in sorted(pending, key=lambda each: each.number):
        earlier = (read for read in reads(whole(data)) if read.array.data in levels)
        levels[data] = max(
            (levels[e.array.data] + (not e.is_aligned or not e.array.is_whole) for e in earlier),
            default=0,
        )
        groups[levels[data], data.shape, data.order].append(data)
    for _, group in sorted(groups.items(), key=lambda item: item[0][0]):
        for at in range(0, len(group), _MOST_OUTPUTS):
            outputs = group[at : at + _MOST_OUTPUTS]
            homes = [dataclasses.replace(each, operands=[]) for each in outputs]
            for data, home in zip(outputs, homes, strict=True):
                home.memory = memory.allocate(m, data)
                home.strides = data.strides
            copy(m, list(map(whole, homes)), list(map(whole, outputs)))
            for data, home in zip(outputs, homes, strict=True):
                data.memory, data.operands = home.memory, []


def compute_if_costly(m: Machine, array: Array, most: int) -> None:
    """Call this before elements are read several times each."""
    if array.data.is_pending and pending_cost(array.data) > most:
        compute(m, [array.data])
