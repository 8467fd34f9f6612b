"""Turn a band of a transposed operand around on the stack, before the loops read it.

    for i in rows:                               for first in range(0, rows, BAND):
        for j in strip:                 ->           band[:, strip] = a[strip, first:][:, :BAND].T
            y[i, j] = a[j, i] * 2                    for i in range(BAND):
                                                         y[first + i, strip] = band[i, strip] * 2

So each cache line is read once, by vectors, even if all rows of `a` compete for one cache set.
"""

from __future__ import annotations

from typing import Any

from ..body import Body, Index, Line, field_count, from_record
from ..fused import Fused
from ..ir import BOOL, CACHE_LINE, I64, Builder, Value, least
from ..loop_nest import BAND
from ..maths.conversion import stored_dtype
from .body import Turn
from .turns import MOST_LANES

_BYTES = 128 << 10
"""Of all bands. A thread's stack can be as small as half a megabyte."""
_WIDEST = 1024
_AHEAD = 16
"""How many columns early their lines are asked for."""


def strip_width(fused: Fused) -> int:
    loads = (fused.steps[step].attr for step, _ in fused.crossed_loads)
    most = _BYTES // (BAND * sum(length * dtype.itemsize for _, dtype, length in loads))
    return min(1 << most.bit_length() - 1, _WIDEST)


class Band:
    """What one load reads in some rows of a strip. Each field of a record gets a row."""

    def __init__(self, builder: Builder, fused: Fused, step: int, slope: int) -> None:
        self.builder, self.fused, self.step, self.slope = builder, fused, step, slope
        self.slot, self.dtype, length = fused.steps[step].attr
        self.raw, self.fields = stored_dtype(self.dtype), length * field_count(self.dtype)
        # One line more than a power of two spreads the rows over the cache.
        self.pitch = strip_width(fused) + CACHE_LINE // self.raw.itemsize
        self.memory = builder.declare(
            "private", self.raw, BAND * self.fields * self.pitch + MOST_LANES
        )

    def fill(self, counters: dict[int, Index], first: Value, rows: Value, width: Value) -> None:
        """Take in the rows from `first` on, of so many `rows` in all."""
        builder, fused, size = self.builder, self.fused, self.raw.itemsize
        assert fused.crossing_axis is not None
        self.top = least(first, rows - BAND)
        counters = counters | {fused.crossing_axis: self.top + (BAND - 1) * (self.slope < 0)}
        place, pointer = fused.steps[self.step].operands[0], builder.pointer(self.slot)
        line = Body(builder, fused, [place], counters, 2, width, None).values[place]  # type: ignore[arg-type]
        assert isinstance(line, Line)
        side = min(16 // size, 8)
        lanes = min(builder.target.vector_bytes, 32) // 16 * side

        def start_of(column: Value) -> Value:
            return (line.first + column * line.step).to(I64) * self.fields

        with builder.count(width.like(0), width, lanes) as column:
            starts = [start_of(least(column + lane, width - 1)) for lane in range(lanes)]
            for start in starts:
                byte = (start + line.step.to(I64) * (_AHEAD * self.fields)) * size
                builder.effect(
                    "prefetch", BOOL, (pointer, byte), BAND * self.fields * size + CACHE_LINE - size
                )
            with builder.count(builder.constant(0, I64), BAND * self.fields, side) as row:
                pieces = [builder.load_lanes(pointer, at + row, self.raw, side) for at in starts]
                for at, vector in enumerate(_turned(pieces, side)):
                    builder.store(self.memory, (row + at) * self.pitch + column.to(I64), vector)

    def read(self, place: Value, turn: Turn) -> Any:
        """Return the load's value in a row."""
        row = place - self.top if self.slope > 0 else self.top + (BAND - 1) - place
        starts = ((row * self.fields + field) * self.pitch for field in range(self.fields))
        parts = [
            self.builder.load_lanes(self.memory, turn.place(at), self.raw, turn.lanes)
            for at in starts
        ]
        return from_record(parts, self.dtype)


def _turned(pieces: list[Value], side: int) -> list[Value]:
    """Transpose one or two squares. No lane leaves its half of a vector, which would be slow."""
    vectors = pieces
    if len(pieces) > side:
        pairs = zip(pieces[:side], pieces[side:], strict=True)
        vectors = [first.pick(range(2 * side), second) for first, second in pairs]
    lanes, half = len(pieces), side // 2
    low = [lane // side * side + lane % side // 2 + lane % 2 * lanes for lane in range(lanes)]
    for _ in range(side.bit_length() - 1):
        vectors = [
            first.pick([lane + skip for lane in low], second)
            for first, second in zip(vectors[:half], vectors[half:], strict=True)
            for skip in (0, half)
        ]
    return vectors
