"""The steps of a fused kernel for a CPU's vectors, with a line of indices as one wide access."""

from __future__ import annotations

from collections.abc import Sequence

from ..body import Body, Index, Line, interleave, separated
from ..fused import Step
from ..ir import CACHE_LINE, DType, Run, Value, greatest, least, where

_LONG_ROW = 512


class CpuBody(Body):
    """Uses fewer lanes where that keeps a line from crossing the seam of a roll, pad or concat.

    Its `count` then tells how far to advance.
    """

    def early_index(self, number: int, step: Step) -> None:
        line = self.values[step.operands[0]] if step.operands else None
        if step.kind in ("axis", "affine") or not isinstance(line, Line):
            self.compute(number)
            self.align_stores(number)
        elif step.kind != "divide" and line.step.equals_constant(1):
            length, at = (
                self.integer(step.attr[1] if step.kind == "fold" else step.attr),
                line.first,
            )
            to_seam = where(at < 0, -at, where(at < length, length - at, self.lanes))
            self.count = least(self.count, to_seam)
            inside = (at >= 0) & (at < length)
            if step.kind == "inside":
                self.values[number] = inside
            else:
                slope = where(inside, line.step, at.like(step.attr[0]))
                self.values[number] = Line(self._fold(step.attr, at), slope)

    def align_stores(self, place: int) -> None:
        """End a turn at the end of a cache line of the first result, so that later turns stream."""
        fused, line = self.fused, self.values[place]
        if fused.reductions or not fused.stores or fused.stores[0].place != place:
            return
        per_line = CACHE_LINE // fused.stores[0].dtype.itemsize
        if isinstance(line, Line) and line.step.equals_constant(1) and per_line <= self.lanes:
            is_due = self.integer("streaming").ne(0) & (self.integer("length") >= _LONG_ROW)
            skew = line.first & where(is_due, line.first.like(per_line - 1), 0)
            self.count = least(self.count, self.lanes - skew)

    def read(
        self, pointer: Value, index: Index, guards: Sequence[Value], raw: DType, fields: int
    ) -> list[Value]:
        if isinstance(index, Value) or any(guard.lanes > 1 for guard in guards):
            return super().read(pointer, index, guards, raw, fields)
        count = self.count
        for guard in guards:
            count = where(guard, count, 0)
        run = Run(*index, count, self.lanes)
        if fields <= 2:
            return separated(self.builder.load_run(pointer, run, raw, fields), fields)
        vectors = [self.builder.load_run(pointer, each, raw) for each in _parts(run, fields)]
        return _transposed(vectors, into_fields=True) if run.step.equals_constant(1) else vectors

    def write(self, pointer: Value, index: Index, parts: list[Value]) -> None:
        if isinstance(index, Value):
            super().write(pointer, index, parts)
            return
        run = Run(*index, self.count, self.lanes)
        if len(parts) <= 2:
            self.builder.store_run(pointer, run, interleave(parts, self.lanes), len(parts))
            return
        if run.step.equals_constant(1):
            parts = _transposed([part.widen(self.lanes) for part in parts], into_fields=False)
        for each, vector in zip(_parts(run, len(parts)), parts, strict=True):
            self.builder.store_run(pointer, each, vector)


def _parts(records: Run, fields: int) -> list[Run]:
    """Cover a run of records with runs of elements: whole vectors if it is dense, else fields."""
    first, lanes = records.first * fields, records.lanes
    if not records.step.equals_constant(1):
        return [Run(first + k, records.step * fields, records.count, lanes) for k in range(fields)]
    return [
        Run(first + at, records.step, greatest(least(records.count * fields - at, lanes), 0), lanes)
        for at in range(0, fields * lanes, lanes)
    ]


def _transposed(vectors: list[Value], into_fields: bool) -> list[Value]:
    """Turn vectors of records into a vector for each field, or back.

    A perfect shuffle of n elements doubles each position modulo n - 1, so one for each factor of
    two in the lanes transposes records of any length. Each vector draws on only two others.
    """
    lanes = vectors[0].lanes
    last = lanes * len(vectors) - 1
    factor = (last + 1) // 2 if into_fields else 2
    sources = [divmod(at * factor % last if at < last else at, lanes) for at in range(last + 1)]
    for _ in range(lanes.bit_length() - 1):
        shuffled = []
        for start in range(0, last, lanes):
            wanted = sources[start : start + lanes]
            low, high = min(wanted)[0], max(wanted)[0]
            picks = [lane + lanes * (vector != low) for vector, lane in wanted]
            shuffled.append(vectors[low].pick(picks, vectors[high]))
        vectors = shuffled
    return vectors
