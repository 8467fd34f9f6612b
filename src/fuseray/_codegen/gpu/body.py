"""The steps of a fused kernel for the few lanes of a GPU's thread.

Where a thread's four float32 lanes lie side by side, they move as one 16-byte *packet*:

    if the launch is aligned and all lanes are active:
        lanes = one load of x[first : first + 4]
    else:
        lanes = four loads
"""

from __future__ import annotations

from ..body import Body, Index, Line, field_count, from_record, interleave, separated
from ..ir import BOOL, GROUP_SIZE, I32, U32, WARP_SIZE, Value, Variable
from ..maths.conversion import stored_dtype

LONG_RECORD = 4
"""Threads that each store more fields than this touch too many cache lines at once."""


class GpuBody(Body):
    """Moves dense lines in packets when the launch says that they are aligned."""

    staging: Value | None = None

    def is_dense(self, index: Index) -> bool:
        along = self.counters.get(self.fused.lane_axis)
        return isinstance(index, Line) and isinstance(along, Line) and index.step is along.step

    def is_packed(self) -> Value:
        return self.builder.named("packed", I32).ne(0) & self.count.eq(self.lanes)

    def early_loads(self, numbers: list[int]) -> None:
        # One branch for all: with one each, every load would wait for the one before it.
        builder, loads = self.builder, {}
        for number in numbers:
            (at, *guards), (slot, dtype, length) = self.fused.steps[number][1:]
            if not guards and self.is_dense(self.values.get(at, self.count)):
                raw, fields = stored_dtype(dtype), length * field_count(dtype)
                records = Variable(builder.constant(0, raw).widen(self.lanes * fields))
                loads[number] = builder.pointer(slot), self.values[at], raw, fields, records
        if not loads:
            return
        with builder.when(self.is_packed()):
            for pointer, line, raw, fields, records in loads.values():
                records.set(
                    builder.load_lanes(pointer, line.first * fields, raw, self.lanes * fields)
                )
        with builder.otherwise():
            for pointer, line, raw, fields, records in loads.values():
                records.set(interleave(self.read(pointer, line, (), raw, fields), self.lanes))
        for number, (_, _, _, fields, records) in loads.items():
            dtype = self.fused.steps[number].attr[1]
            self.values[number] = from_record(separated(records.get(), fields), dtype)

    def write(self, pointer: Value, index: Index, parts: list[Value]) -> None:
        is_scratch = pointer.attr == self.fused.pointer_count
        if is_scratch or isinstance(index, Value) or not self.is_dense(index):
            super().write(pointer, index, parts)
            return
        if self.should_coalesce(parts):
            self.store_coalesced(pointer, index.first, parts)
            return
        with self.builder.when(self.is_packed()):
            self.builder.store(pointer, index.first * len(parts), interleave(parts, self.lanes))
        with self.builder.otherwise():
            super().write(pointer, index, parts)

    def should_coalesce(self, parts: list[Value]) -> bool:
        """Tell whether whole warps store long records side by side. One dtype gets the memory."""
        is_due = len(parts) > LONG_RECORD and self.lanes == 1 and self.fused.reduced == (False,)
        fits = self.staging is None or self.staging.dtype == parts[0].dtype
        return is_due and fits and self.builder.target.language == "cuda"

    def store_coalesced(self, pointer: Value, record: Value, parts: list[Value]) -> None:
        """Pass a warp's records through shared memory, to store neighbouring elements together."""
        builder, fields, dtype = self.builder, len(parts), parts[0].dtype
        # An odd pitch spreads the threads over the banks.
        pitch = self.fused.copies | 1
        if self.staging is None:
            self.staging = builder.declare("shared", dtype, GROUP_SIZE * pitch)
        item = builder.pure("item_id", I32, ())
        thread = item & (WARP_SIZE - 1)
        for at, part in enumerate(parts):
            builder.store(self.staging, item * pitch + at, part)
        builder.effect("warp_barrier", BOOL)
        count = builder.effect("ballot", U32, (self.count > 0,)).apply("ctpop").to(I32)
        start = builder.effect("shuffle", record.dtype, (record, item.like(0))) * fields
        for turn in range(fields):
            element = thread + turn * WARP_SIZE
            owner = element / fields
            place = (item - thread) * pitch + element + owner * (pitch - fields)
            with builder.when(element < count * fields):
                value = builder.load(self.staging, place, dtype)
                builder.store(pointer, start + element.to(record.dtype), value)
        builder.effect("warp_barrier", BOOL)
