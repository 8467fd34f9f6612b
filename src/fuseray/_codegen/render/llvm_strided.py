"""Loads and stores of evenly spaced lanes in LLVM, each by the widest access that is safe.

Each access becomes a branch:

    if all lanes are valid and the step is as expected:   one vector access
    elif the step is 1 and the processor has masks:       one masked access
    else:                                                 a loop over the valid lanes
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from ..ir import CACHE_LINE, Target, Value
from .llvm_text import Writer, element_of, lane_list, type_of, vector_of

_PREFETCH = 1024


def _known_step(run: Value) -> int:
    """Return the step for which a run has a quick way: its own if that is constant, else one."""
    step = run.args[2]
    return int(step.attr) if step.op == "constant" and step.attr and run.attr == 1 else 1


def _skip(run: Value) -> Value | None:
    return run.args[4] if run.op == "load_run" and not run.args[4].equals_constant(0) else None


def _places(lanes: int, step: int) -> list[int]:
    """Return where each lane lies, counted from the lowest."""
    return [lane * step - min((lanes - 1) * step, 0) for lane in range(lanes)]


class RunWriter(Writer):
    def __init__(self, target: Target) -> None:
        super().__init__()
        self.target = target

    def _load_run(self, run: Value) -> str:
        result, align = self.reserve(type_of(run)), run.dtype.itemsize

        def keep(loaded: str) -> None:
            self.do(f"store {type_of(run)} {loaded}, ptr {result}, align 16")

        def whole(lowest: str, places: list[int]) -> None:
            wide = vector_of(element_of(run.dtype), max(places) + 1)
            if run.builder.prefetches:
                self._fetch_ahead(lowest, run.lanes * align, 2 * _PREFETCH)
            loaded = self.let(f"load {wide}, ptr {lowest}, align {align}")
            keep(self._shuffled(wide, loaded, places))

        def masked(start: str, mask: str) -> None:
            # Masked loads do not train the processor's prefetcher, which short rows depend on.
            self._fetch_ahead(start, run.lanes * align, _PREFETCH)
            keep(self._masked("load", run, run.lanes, [start, mask, "zeroinitializer"]))

        def by_lanes(start: str) -> None:
            buffer = self.reserve(type_of(run), zeroed=True)
            self._copy_lanes(run, run, start, buffer)
            keep(self.let(f"load {type_of(run)}, ptr {buffer}, align 16"))

        self._choose(run, run, whole, masked, by_lanes)
        return self.let(f"load {type_of(run)}, ptr {result}, align 16")

    def _prefetch(self, value: Value) -> None:
        """A hint, so its bytes may lie outside the array."""
        pointer, first_byte = value.args
        self._fetch_ahead(self.at("i8", self.use(pointer), self.use(first_byte)), value.attr, 0)

    def _fetch_ahead(self, start: str, nbytes: int, distance: int) -> None:
        for ahead in range(distance, distance + nbytes, CACHE_LINE):
            args = [self.at("i8", start, str(ahead)), "0", "3", "1"]
            self.call("void", "llvm.prefetch.p0", ["ptr", "i32", "i32", "i32"], args)

    def _store_run(self, run: Value) -> None:
        data = run.args[4]

        def whole(lowest: str, places: list[int]) -> None:
            lanes = {place: lane for lane, place in enumerate(places)}
            span = range(max(places) + 1)
            spread = self._shuffled(
                type_of(data), self.use(data), [lanes.get(at, 0) for at in span]
            )
            if len(span) == len(lanes):
                self._store_whole(data, spread, lowest, run.args[5])
            else:
                mask = f"<{', '.join(f'i1 {int(at in lanes)}' for at in span)}>"
                self._masked("store", data, len(span), [spread, lowest, mask])

        def masked(start: str, mask: str) -> None:
            self._masked("store", data, data.lanes, [self.use(data), start, mask])

        def by_lanes(start: str) -> None:
            self._copy_lanes(run, data, start, self.spill(type_of(data), self.use(data)))

        self._choose(run, data, whole, masked, by_lanes)

    def _store_whole(self, data: Value, name: str, address: str, streaming: Value) -> None:
        """Lines that go past the cache need not be read first.

        The locked instruction that claims the thread's next task makes them visible to others.
        """
        store = f"store {type_of(data)} {name}, ptr {address}, align"
        usual = f"{store} {data.dtype.itemsize}"
        never = streaming.equals_constant(0) or math.isinf(self.target.streams_from)
        if never or data.lanes * data.dtype.itemsize % CACHE_LINE:
            self.do(usual)
            return
        within = self.let(f"and i64 {self.let(f'ptrtoint ptr {address} to i64')}, {CACHE_LINE - 1}")
        past, through, end = self.fresh(), self.fresh(), self.fresh()
        is_due = self.let(f"icmp ult i64 {within}, {self.use(streaming)}")
        self.do(f"br i1 {is_due}, label %{past}, label %{through}")
        for label, text in ((past, f"{store} {CACHE_LINE}, !nontemporal !4"), (through, usual)):
            self.label(label)
            self.do(text)
            self.do(f"br label %{end}")
        self.label(end)

    def _choose(
        self,
        run: Value,
        data: Value,
        whole: Callable[[str, list[int]], None],
        masked: Callable[[str, str], None],
        by_lanes: Callable[[str], None],
    ) -> None:
        pointer, first, step, count = run.args[:4]
        element, known = element_of(data.dtype), _known_step(run)
        start = self.at(vector_of(element, run.attr), self.use(pointer), self.index(first))
        can_mask = step.equals_constant(1) and data.dtype.itemsize >= self.target.masks_from
        has_step = self._equal(step, known)
        suits = [*self._equal(count, data.lanes // run.attr), *has_step]
        if (skip := _skip(run)) is not None:
            suits += self._equal(skip, 0)
        places = _places(data.lanes, known)
        if not suits:
            whole(self.at(element, start, str(-places[0])), places)
            return
        fast, partial, slow, end = (self.fresh() for _ in range(4))
        # A step that is not compiled in is seldom one, and a loop that is deemed rare runs slower.
        likely = "" if has_step else ", !prof !0"
        self.do(f"br i1 {self._all(suits)}, label %{fast}, label %{partial}{likely}")
        self.label(partial)
        if run is data and not has_step and not run.args[5].equals_constant(0):
            # Reading more than is wanted is quicker than a mask, and safe within the array.
            is_safe = self._is_within_extent(run, places)
            self.do(f"br i1 {is_safe}, label %{fast}, label %{slow}{likely}")
        else:
            self.do(f"br label %{slow}")
        self.label(fast)
        whole(self.at(element, start, str(-places[0])), places)
        self.do(f"br label %{end}")
        self.label(slow)
        if can_mask:
            masked(start, self._active(run, data.lanes))
        else:
            by_lanes(start)
        self.do(f"br label %{end}")
        self.label(end)

    def _equal(self, value: Value, number: int) -> list[str]:
        """Return a test that a value is that number, unless it is known to be."""
        if value.equals_constant(number):
            return []
        return [self.let(f"icmp eq {self.typed(value)}, {number}")]

    def _all(self, tests: list[str]) -> str:
        return functools.reduce(lambda a, b: self.let(f"and i1 {a}, {b}"), tests)

    def _is_within_extent(self, run: Value, places: list[int]) -> str:
        first, extent, type_ = run.args[1], run.args[5], type_of(run.args[1])
        lowest = self.let(f"sub {self.typed(first)}, {places[0]}")
        args = [self.use(extent), str(max(places) // run.attr)]
        limit = self.call(type_, f"llvm.usub.sat.{type_}", [type_, type_], args)
        return self.let(f"icmp ult {type_} {lowest}, {limit}")

    def _shuffled(self, type_: str, name: str, places: list[int]) -> str:
        if places == list(range(len(places))):
            return name
        return self.let(f"shufflevector {type_} {name}, {type_} poison, {lane_list(tuple(places))}")

    def _active(self, run: Value, lanes: int) -> str:
        """Return the mask of the valid records."""
        mask = self._compare_lanes("slt", run.args[3], lanes, run.attr)
        if (skip := _skip(run)) is None:
            return mask
        not_skipped = self._compare_lanes("sge", skip, lanes, run.attr)
        return self.let(f"and {vector_of('i1', lanes)} {mask}, {not_skipped}")

    def _compare_lanes(self, how: str, count: Value, lanes: int, fields: int) -> str:
        """Compare the number of each lane's record with a count."""
        narrow = self.use(count)
        if count.dtype.itemsize > 4:
            narrow = self.let(f"trunc {self.typed(count)} to i32")
        vector = vector_of("i32", lanes)
        first = self.let(f"insertelement {vector} poison, i32 {narrow}, i32 0")
        counts = self.let(
            f"shufflevector {vector} {first}, {vector} poison, {vector} zeroinitializer"
        )
        records = lane_list(tuple(lane // fields for lane in range(lanes)))
        return self.let(f"icmp {how} {records}, {counts}")

    def _masked(self, kind: str, data: Value, lanes: int, args: list[str]) -> str:
        dtype, vector, mask = data.dtype, type_of(data, lanes), vector_of("i1", lanes)
        name = (
            f"llvm.masked.{kind}.v{lanes}{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}.p0"
        )
        if kind == "load":
            return self.call(vector, name, ["ptr", "i32", mask, vector], [args[0], "1", *args[1:]])
        return self.call("void", name, [vector, "ptr", "i32", mask], [*args[:2], "1", args[2]])

    def _copy_lanes(self, run: Value, data: Value, start: str, buffer: str) -> None:
        record, align = vector_of(element_of(data.dtype), run.attr), data.dtype.itemsize
        stride = self.index(run.args[2])
        first = "0" if (skip := _skip(run)) is None else self.index(skip)
        with self.each_lane(self.index(run.args[3]), first) as lane:
            far = self.at(record, start, self.let(f"mul i64 {lane}, {stride}"))
            near = self.at(record, buffer, lane)
            source, target = (far, near) if run is data else (near, far)
            moved = self.let(f"load {record}, ptr {source}, align {align}")
            self.do(f"store {record} {moved}, ptr {target}, align {align}")
