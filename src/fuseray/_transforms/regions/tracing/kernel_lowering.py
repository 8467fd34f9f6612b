"""Turn a traced region's grids into launches, and its loads from a GPU into as few waits as can be.

    s = load(total)                             launch:  total -> t, in one group
    grid of 1 group: a[0] = s                            barrier; a[0] = t
    grid of 1 group: a[-1] = a[1]       ->               barrier; a[-1] = a[1]
    grid of 900 groups: b[k] /= sqrt(s)         launch:  b[k] /= sqrt(t)

- An element that only kernels use stays on the GPU, in the arena, and they compute on it there.
  The ways back to Python fetch it when they are taken.
- Small grids in a row become one kernel, with one group.
"""

from __future__ import annotations

from collections.abc import Iterable

from ...._codegen.ir import BOOL, I32, I64, U64, Block, Value, instructions
from ...._codegen.outlining import outline
from ...._codegen.render.program import render
from ..native.records import Kernel
from . import estimates, launches
from .machine import Grid, Machine
from .values import NotOnGpuError

_MOST_ARGUMENT_BYTES = 1024
_FEW_GROUPS, _MOST_MERGED = 4, 8
_UNSEEN_BY_KERNELS = frozenset(
    {"get", "set", "load", "store", "constant", "variable", "private", "shared"}
)


def lower(m: Machine) -> None:
    entry = m.builder.finish()
    m.builder.blocks.clear()
    _Lowering(m, entry).block(entry)
    m.builder.blocks.append(entry)


class _Lowering:
    def __init__(self, m: Machine, entry: Block) -> None:
        self.m, self.builder = m, m.builder
        self._sources: dict[Value, frozenset[Value]] = {}
        """The fetches that each value is computed from."""
        self._awaited: set[Value] = set()
        self._follow(entry, is_rare=False)
        self._deferred = {e for e, fetches in self._sources.items() if fetches - self._awaited}
        self._places: dict[Value, tuple[Value, Value]] = {}
        """The memory and index at which a deferred fetch finds its element."""
        self._waiting: list[tuple[Grid, Value]] = []
        """Small grids that are not yet launched, and their numbers of groups."""

    def _follow(self, block: Block, is_rare: bool) -> None:
        for value in block.code:
            fetches = frozenset().union(*(self._sources.get(arg, ()) for arg in value.args))
            if value.pure and value.op != "memory":
                self._sources.update({value: fetches} if fetches else {})
            elif not is_rare or value.pure or value.op == "grid":
                self._awaited |= fetches
            if value in self.m.fetches:
                self._sources[value] = frozenset([value])
            if isinstance(value.attr, Block) and value.op != "grid":
                is_aside = (
                    is_rare or value.op == "handler" or (value.op == "if" and value.attr.is_rare)
                )
                for inner in filter(None, (value.attr, value.attr.other)):
                    self._follow(inner, is_aside)

    def block(self, block: Block) -> None:
        """Fill a block anew, as tracing did."""
        code, block.code, block.is_open = block.code, [], True
        self.builder.blocks.append(block)
        for value in code:
            self.builder.forget_values()
            if value.op == "grid":
                self._add(self.m.grids[value.attr], value.args[0])
            elif value in self._deferred:
                if not value.pure:
                    self._keep_on_gpu(value)
            elif value.pure or (value.op in _UNSEEN_BY_KERNELS and self._is_at_hand(value)):
                block.code.append(value)
            else:
                self._launch_waiting()
                self._on_cpu(value)
        self._launch_waiting()
        self.builder.blocks.pop().is_open = False

    def _is_at_hand(self, value: Value) -> bool:
        return value not in self.m.fetches and self._deferred.isdisjoint(value.args)

    def _on_cpu(self, value: Value) -> None:
        copies: dict[Value, Value] = {}
        value.args = tuple(self._recomputed(each, copies, on_cpu=True) for each in value.args)
        if value in self.m.fetches:
            estimates.charge(self.m, estimates.WAIT, self.m.fetches[value])
            value.args = self._fetched(value.args[0], value.args[1], value.dtype.itemsize)
        if isinstance(value.attr, Block):
            for inner in filter(None, (value.attr, value.attr.other)):
                self.block(inner)
        self.builder.blocks[-1].code.append(value)

    def _fetched(self, memory: Value, index: Value, size: int) -> tuple[Value, Value]:
        """Wait for the GPU, and copy an element to the stack. Return its place there."""
        m, builder = self.m, self.builder
        copy, address = (
            builder.declare("private", I64, 1),
            builder.address_of(memory) + index * size,
        )
        self._call("fetch", builder.address_of(copy), address, m.integer(size))
        return copy, m.integer(0)

    def _call(self, name: str, *args: Value) -> None:
        m = self.m
        m.builder.guard(m.run(name, launches.words_of_gpu(m), *args).eq(0), m.driver_failure)

    def _keep_on_gpu(self, fetch: Value) -> None:
        """Later kernels may change the element, so it is copied, unless it is in the arena."""
        m, builder, (memory, index) = self.m, self.builder, fetch.args
        if memory not in m.arena_memory:
            source = memory, index
            memory, index = launches.in_arena(m, fetch.dtype).data.memory, m.integer(0)  # type: ignore[assignment]
            with builder.discarded() as block:
                group, item = (builder.effect(op, I32) for op in ("group_id", "item_id"))
                with builder.when(item.eq(0)):
                    builder.store(memory, index, builder.load(*source, fetch.dtype))
            self._add(Grid(block, group, 1, m.fetches[fetch], {source[0], memory}), m.integer(1))
        self._places[fetch] = memory, index

    def _recomputed(self, value: Value, copies: dict[Value, Value], on_cpu: bool) -> Value:
        """Return a value, after computing it here if it has been deferred."""
        if value in self._deferred and value not in copies:
            if value.pure:
                args = tuple(self._recomputed(each, copies, on_cpu) for each in value.args)
            else:
                args = self._places[value]
                args = self._fetched(*args, value.dtype.itemsize) if on_cpu else args
            copies[value] = self.builder.effect(value.op, value.dtype, args, value.attr)
        return copies.get(value, value)

    def _add(self, grid: Grid, groups: Value) -> None:
        is_small = grid.most_groups <= _FEW_GROUPS and not grid.strides
        if not is_small or len(self._waiting) == _MOST_MERGED:
            self._launch_waiting()
        self._waiting.append((grid, groups))
        if not is_small:
            self._launch_waiting()

    def _launch_waiting(self) -> None:
        m, builder, parts = self.m, self.builder, self._waiting
        if not parts:
            return
        self._waiting, is_merged = [], len(parts) > 1
        with builder.discarded() as block:
            block.first = min(grid.block.first for grid, _ in parts)
            for grid, groups in parts:
                self._take_in(grid, groups if is_merged else None)
        arrays = m.arena_memory.union(*(grid.arrays for grid, _ in parts))
        assert m.gpu is not None
        outlined = outline(block, m.gpu, arrays, may_overlap=is_merged)
        program = outlined and render(outlined.builder)
        if not outlined or not program or program.argument_bytes > _MOST_ARGUMENT_BYTES:
            raise NotOnGpuError("a loop uses Python's objects")
        kernel = Kernel(
            program.source, len(outlined.pointers), outlined.builder.fixed_slots, outlined.written
        )
        m.kernels += [] if kernel in m.kernels else [kernel]
        estimates.charge(m, estimates.LAUNCH + estimates.STEP * len(parts), parts[0][0].repeats)
        builder.forget_values()
        arguments = m.scratch(_as_words((*outlined.pointers, *outlined.numbers)))
        groups = m.integer(1) if is_merged else parts[0][1]
        self._call("launch", m.integer(m.kernels.index(kernel)), groups, arguments)

    def _take_in(self, grid: Grid, groups: Value | None) -> None:
        """Add a grid to the open kernel. With its `groups`, the kernel's one takes their turns."""
        builder, copies = self.builder, dict[Value, Value]()
        for value in list(instructions(grid.block)):
            value.args = tuple(self._recomputed(each, copies, on_cpu=False) for each in value.args)
        if groups is None:
            builder.effect("scope", BOOL, attr=grid.block)
            return
        with builder.count(builder.constant(0, I32), groups.to(I32)) as group:
            grid.group.op, grid.group.args = "bitcast", (group,)
            builder.effect("scope", BOOL, attr=grid.block)
        builder.effect("barrier", BOOL)


def _as_words(values: Iterable[Value]) -> Iterable[Value]:
    for value in values:
        if value.op == "memory":
            yield value.args[0]
        else:
            yield (value if value.dtype == BOOL else value.bits()).to(U64).view(I64)
