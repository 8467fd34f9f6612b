"""Groups as thread blocks.

All threads run the code outside parallel loops alike. In a loop of known length, each warp takes a
stretch of neighbouring items, 32 at a time, so accesses coalesce and a warp meets its items in
order. Private arrays are then registers.

With 256 threads and chunks of 1024, each thread takes four turns:

    for i in parallel(chunk):         for turn in range(4):
        body(i)                 ->        i = chunk.start + warp * 128 + turn * 32 + lane
                                          if i < chunk.stop:
                                              body(i)
                                      barrier()
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from .._codegen.ir import (
    BOOL,
    I32,
    I64,
    U16,
    U32,
    U64,
    WARP_SIZE,
    Builder,
    DType,
    Value,
    Variable,
    where,
)
from .launch_size import on_host
from .machine import Combine, Items, Machine, VariableTuple

_PRIVATE_BYTES = 16 << 10
_MOST_UNROLLED = 32
_FEW_TURNS = 16
"""With no more, three groups that rank have enough registers. A compiler would fit only two."""


def _padded(position: Value, further: Value | None = None, turns: int = 0) -> Value:
    """Skip a word in each 32, so that threads reading a stretch each use different banks."""
    if further is not None and WARP_SIZE % turns:
        return _padded(position + further)
    return position + (position >> 5) + (0 if further is None else further)


class _Region:
    """Part of the group's scratch memory."""

    def __init__(self, scratch: Value, start: int, dtype: DType) -> None:
        self.scratch, self.first, self.dtype = scratch, start // dtype.itemsize, dtype

    def get(self, index: Value) -> Value:
        return self.scratch.builder.load(self.scratch, index + self.first, self.dtype)

    def set(self, index: Value, value: Value) -> None:
        self.scratch.builder.store(self.scratch, index + self.first, value.to(self.dtype))


def _get(regions: Sequence[_Region], index: Value) -> list[Value]:
    return [region.get(index) for region in regions]


def _set(regions: Sequence[_Region], index: Value, parts: Sequence[Value]) -> None:
    for region, part in zip(regions, parts, strict=True):
        region.set(index, part)


class GpuMachine(Machine):
    def __init__(self, builder: Builder) -> None:
        super().__init__(builder)
        self.threads = builder.target.group_size
        self.warps = self.threads // WARP_SIZE
        self.thread = builder.pure("item_id", I32, ())
        self.lane, self.warp = self.thread & (WARP_SIZE - 1), self.thread >> 5
        self.has_warps = builder.target.language == "cuda"
        self.scratch = builder.declare("shared", U64, 0)
        """One collective operation at a time uses it, and ends with a barrier."""

    def turns(self, items: Items) -> int:
        assert items.bound is not None
        return -(-items.bound // self.threads)

    def reserve(self, space: str, length: int, dtype: DType) -> Value:
        self.reserved[space] += length * dtype.itemsize
        self.check_room()
        return self.builder.declare(space, dtype, length)

    def check_room(self) -> None:
        shared, limit = (
            self.reserved["shared"] + 8 * self.scratch.attr,
            self.builder.target.shared_bytes,
        )
        if shared > limit:
            raise ValueError(
                f"shared arrays and group operations need {shared} bytes; this device has {limit}"
            )
        if self.reserved["private"] > _PRIVATE_BYTES:
            raise ValueError(f"private and local arrays take over {_PRIVATE_BYTES} bytes a thread")

    def reserve_private(self, items: Items, dtype: DType) -> Value:
        return self.reserve("private", self.turns(items), dtype)

    def regions(self, *wanted: tuple[int, DType]) -> list[_Region]:
        regions, start = [], 0
        for length, dtype in wanted:
            regions.append(_Region(self.scratch, start, dtype))
            start += -(-length * dtype.itemsize // 8) * 8
        self.scratch.attr = max(self.scratch.attr, start // 8)
        self.check_room()
        return regions

    def barrier(self) -> None:
        self.builder.effect("barrier", BOOL)
        self.is_reading, self.barriers = False, self.barriers + 1

    def finish_reads(self) -> None:
        if self.is_reading:
            self.barrier()

    def needs_atomics(self, pointer: Value) -> bool:
        return pointer.op != "private"

    @contextmanager
    def each_group(self, count: Value) -> Iterator[Value]:
        builder = self.builder
        first = builder.pure("group_id", I32, ()).to(I64)
        if on_host(count):
            # A compiler would fill the registers with what it can hoist out of a loop.
            with builder.when(first < count):
                yield first
            return
        with builder.count(first, count, builder.named("groups", I64)) as group:
            yield group
            self.finish_reads()

    def once(self, action: Callable[[], Value | None]) -> Value | None:
        self.finish_reads()
        with self.builder.when(self.thread.eq(0)):
            result = action()
            if result is not None:
                (broadcast,) = self.regions((1, result.dtype))
                broadcast.set(self.zero, result)
        self.barrier()
        if result is not None:
            result = broadcast.get(self.zero)
            self.barrier()
        return result

    @contextmanager
    def each_turn(self, items: Items) -> Iterator[tuple[Value, Value]]:
        """Loop over this thread's turns, giving the position of its item, which may not exist."""
        turns = self.turns(items)
        with self.builder.count(self.zero, turns, unroll=min(turns, _MOST_UNROLLED)) as turn:
            yield self.warp * (WARP_SIZE * turns) + turn * WARP_SIZE + self.lane, turn

    def parallel(self, items: Items, body: Callable[[Value, Value], None]) -> None:
        builder = self.builder
        self.finish_reads()
        if items.bound is None or items.bound >= 2**30:
            with builder.count(self.thread.to(I64), items.count, self.threads) as position:
                body(position, position)
        elif self.has_warps and self.turns(items) > 1:
            # Without a test around each turn, the loads of all turns are in flight together.
            is_full = items.count.eq(self.turns(items) * self.threads)
            with builder.when(is_full), self.each_turn(items) as (_, turn):
                body(self.widened(items, turn), turn)
            with builder.otherwise():
                self.guarded_turns(items, body)
        else:
            self.guarded_turns(items, body)
        self.barrier()

    def guarded_turns(self, items: Items, body: Callable[[Value, Value], None]) -> None:
        with (
            self.each_turn(items) as (position, turn),
            self.builder.when(position < items.count.to(I32)),
        ):
            body(self.widened(items, turn), turn)

    def widened(self, items: Items, turn: Value) -> Value:
        """Return the position as an int64 sum, so that a turn is a constant offset in addresses."""
        first = self.warp * (WARP_SIZE * self.turns(items)) + self.lane
        return first.to(I64) + turn.to(I64) * WARP_SIZE

    def from_below(self, parts: Sequence[Value], distance: Value) -> list[Value]:
        source = self.lane - distance
        return [self.builder.effect("shuffle", part.dtype, (part, source)) for part in parts]

    def scan_threads(
        self, running: VariableTuple, active: Value, combine: Combine, totals: Sequence[_Region]
    ) -> list[Value]:
        """Return the combination of what the active threads before this one hold, if any are."""
        builder = self.builder
        with builder.count(self.zero, 5, unroll=5) as level:
            distance = level.like(1) << level
            theirs = self.from_below(running.get(), distance)
            with builder.when(active & (self.lane >= distance)):
                running.set(combine(theirs, running.get()))
        with builder.when(self.lane.eq(WARP_SIZE - 1)):
            _set(totals, self.warp, running.get())
        self.barrier()
        before = VariableTuple(self.from_below(running.get(), self.zero.like(1)))
        with builder.when(active & (self.warp > 0)):
            carry = VariableTuple(_get(totals, self.zero))
            with builder.count(self.zero.like(1), self.warp) as warp:
                carry.set(combine(carry.get(), _get(totals, warp)))
            with builder.when(self.lane > 0):
                carry.set(combine(carry.get(), before.get()))
            before.set(carry.get())
        return before.get()

    def scan(
        self, items: Items, arrays: Sequence[Value], combine: Combine, keep: bool
    ) -> list[Value]:
        """Pass the elements through shared memory, so that each thread scans its own stretch."""
        builder, turns, count = self.builder, self.turns(items), items.count.to(I32)
        length = turns * self.threads * 33 // 32
        regions = self.regions(
            *((n, array.dtype) for n in (length, self.warps) for array in arrays)
        )
        line, totals = regions[: len(arrays)], regions[len(arrays) :]
        first, last = self.thread * turns, count - 1
        own = self.warp * (33 * turns) + self.lane
        self.finish_reads()
        with self.each_turn(items) as (position, turn), builder.when(position < count):
            _set(line, own + turn * 33, self.read(arrays, turn))
        self.barrier()
        running = VariableTuple([builder.constant(0, array.dtype) for array in arrays])
        with builder.when(first < count):
            running.set(_get(line, _padded(first)))
        with (
            builder.count(first.like(1), turns, unroll=turns) as k,
            builder.when(first + k < count),
        ):
            at = _padded(first, k, turns)
            running.set(combine(running.get(), _get(line, at)))
            if keep:
                _set(line, at, running.get())
        has_last = (first <= last) & (last < first + turns)
        if not keep:
            with builder.when(has_last):
                _set(line, _padded(last), running.get())
        before = self.scan_threads(running, first < count, combine, totals)
        with builder.when(self.thread > 0):
            if keep:
                with (
                    builder.count(self.zero, turns, unroll=turns) as k,
                    builder.when(first + k < count),
                ):
                    at = _padded(first, k, turns)
                    _set(line, at, combine(before, _get(line, at)))
            else:
                with builder.when(has_last):
                    _set(line, _padded(last), combine(before, _get(line, _padded(last))))
        self.barrier()
        if keep:
            with self.each_turn(items) as (position, turn), builder.when(position < count):
                self.write(arrays, turn, _get(line, own + turn * 33))
        total = _get(line, _padded(last))
        self.barrier()
        return total

    def peers(self, digit: Value, base: int, masks: _Region) -> Value:
        """Return a bit for each lane of the warp that has an item with this digit."""
        builder = self.builder
        if self.has_warps:
            return builder.effect("match", U32, (digit,), base.bit_length() - 1)
        at = self.warp * base + digit
        builder.atomic("or", self.scratch, at + masks.first, self.own_bit())
        builder.effect("warp_barrier", BOOL)
        return masks.get(at)

    def own_bit(self) -> Value:
        return self.builder.constant(1, U32) << self.lane.to(U32)

    def rank(self, items: Items, digits: Value, ranks: Value, starts: Value, base: int) -> None:
        """Each warp ranks its own items and counts its digits; a scan then places the warps."""
        builder, count, cells = self.builder, items.count.to(I32), self.warps * base
        uses_masks = not self.has_warps
        counts, totals, masks = self.regions(
            (cells, U16), (self.warps, I32), (cells * uses_masks, U32)
        )
        builder.resident_groups = 3 if self.turns(items) <= _FEW_TURNS else 2

        def digit_in(turn: Value) -> Value:
            return builder.load(digits, turn, digits.dtype).to(I32) & (base - 1)

        # With the last digit, items that do not exist rank after all others, and need no tests.
        with (
            builder.when(count < self.turns(items) * self.threads),
            self.each_turn(items) as (position, turn),
            builder.when(position >= count),
        ):
            builder.store(digits, turn, self.zero.like(base - 1).to(digits.dtype))

        self.finish_reads()
        with builder.count(self.thread, cells, self.threads) as cell:
            for region in (counts, masks) if uses_masks else (counts,):
                region.set(cell, self.zero)
        self.barrier()
        with self.each_turn(items) as (_, turn):
            digit = digit_in(turn)
            peers, at = self.peers(digit, base, masks), self.warp * base + digit
            before, ahead = counts.get(at).to(U32), (peers & (self.own_bit() - 1)).apply("ctpop")
            builder.store(ranks, turn, (before + ahead).to(ranks.dtype))
            builder.effect("warp_barrier", BOOL)
            with builder.when(ahead.eq(0)):
                counts.set(at, before + peers.apply("ctpop"))
                if uses_masks:
                    masks.set(at, self.zero)
            builder.effect("warp_barrier", BOOL)
        self.barrier()
        # A thread owns one digit, or a few neighbouring ones where the group is small.
        each = max(base // self.threads, 1)
        owned = [self.thread * each + k for k in range(each)] if each > 1 else [self.thread]
        owns_digits, total = self.thread < base, Variable(self.zero)
        with builder.when(owns_digits):
            for digit in owned:
                with builder.count(self.zero, self.warps, unroll=self.warps) as warp:
                    total.set(total.get() + counts.get(warp * base + digit).to(I32))
        (start,) = self.scan_threads(
            VariableTuple([total.get()]), owns_digits, lambda a, b: [a[0] + b[0]], [totals]
        )
        with builder.when(owns_digits):
            total.set(where(self.thread > 0, start, 0))
            for digit in owned:
                builder.store(starts, digit, total.get().to(starts.dtype))
                with builder.count(self.zero, self.warps, unroll=self.warps) as warp:
                    at, so_far = warp * base + digit, total.get()
                    total.set(so_far + counts.get(at).to(I32))
                    counts.set(at, so_far)
        self.barrier()
        with self.each_turn(items) as (_, turn):
            placed = counts.get(self.warp * base + digit_in(turn))
            builder.store(
                ranks, turn, builder.load(ranks, turn, ranks.dtype) + placed.to(ranks.dtype)
            )
        self.barrier()
