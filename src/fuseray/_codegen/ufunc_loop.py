"""Write an element-wise function as the inner loop of a NumPy ufunc.

NumPy broadcasts the operands, allocates the result and then calls

    void loop(char **addresses, intp *length, intp *byte_steps, void *data)

for each run of elements. The loop here takes a vector of elements a turn:

    for (at = 0; at < length; at += lanes)
        out[at : at + lanes] = function(a[at : at + lanes], b[at : at + lanes])

Only the loads and stores depend on the steps. The arithmetic is the IR that fused kernels get.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .body import field_count, from_raw, interleave, separated, to_raw
from .ir import I64, Builder, DType, Run, Target, Value, Variable, least, where
from .maths.complexes import Number
from .maths.conversion import stored_dtype
from .render import llvm
from .verify import is_verifying, verify_ir

# It gathers the addresses, the steps and the length into the body's block of arguments. Afterwards
# it calls `data`, a function that clears the processor's floating-point flags.
_ENTRY = """
define void @kernel(ptr %addresses, ptr %length, ptr %steps, ptr %data) nounwind {{
  %arguments = alloca {{ {row}, {row}, i64 }}
  %1 = load {row}, ptr %addresses
  %2 = load {row}, ptr %steps
  %3 = load i64, ptr %length
  %4 = insertvalue {{ {row}, {row}, i64 }} poison, {row} %1, 0
  %5 = insertvalue {{ {row}, {row}, i64 }} %4, {row} %2, 1
  %6 = insertvalue {{ {row}, {row}, i64 }} %5, i64 %3, 2
  store {{ {row}, {row}, i64 }} %6, ptr %arguments
  call void @body(ptr %arguments)
  call void %data()
  ret void
}}
"""


def source(
    function: Callable[..., Number], dtypes: Sequence[DType], widest: int, target: Target
) -> str:
    """Return LLVM assembly whose `kernel` is the loop for operands and a result of these dtypes.

    `widest` is the size in bytes of the widest real number that `function` computes with.
    """
    count = len(dtypes)
    builder = Builder(target, pointers=count, fixed_slots=2 * count + 1)
    # Two registers a value overlap two chains of instructions. More would compile slowly.
    lanes = min(2 * target.vector_bytes // widest, 64)
    *operands, result = (_Operand(builder, slot, each, lanes) for slot, each in enumerate(dtypes))
    length = builder.argument(2 * count, I64)
    # NumPy copies operands that overlap the output, except in `reduce` and `accumulate`, where
    # each result is the first operand of the next element.
    is_recurrence = (result.address - operands[0].address).eq(operands[0].byte_step)
    per_turn = where(is_recurrence, length.like(1), lanes)
    with builder.count(length.like(0), length, per_turn) as at:
        active = least(length - at, per_turn)
        result.store(at, active, function(*(each.load(at, active) for each in operands)))
    if is_verifying():
        verify_ir(builder)
    return llvm.render(builder, name="body") + _ENTRY.format(row=f"[{count} x i64]")


class _Operand:
    """One array of the loop. Its step counts real numbers, so a complex element spans two."""

    def __init__(self, builder: Builder, slot: int, dtype: DType, lanes: int) -> None:
        self.builder, self.dtype, self.lanes = builder, dtype, lanes
        self.raw, self.fields = stored_dtype(dtype), field_count(dtype)
        self.pointer, self.address = builder.pointer(slot), builder.argument(slot, I64)
        self.byte_step = builder.argument(builder.pointers + slot, I64)
        self.step = self.byte_step >> (self.raw.itemsize.bit_length() - 1)

    def _contiguous(self, at: Value, active: Value) -> Run:
        return Run(at, at.like(1), active, self.lanes)

    def load(self, at: Value, active: Value) -> Number:
        builder, pointer, raw = self.builder, self.pointer, self.raw
        zeros = builder.constant(0, raw).widen(self.lanes)
        parts = [Variable(zeros) for _ in range(self.fields)]
        with builder.when(self.step.eq(self.fields)):
            records = builder.load_run(pointer, self._contiguous(at, active), raw, self.fields)
            for part, loaded in zip(parts, separated(records, self.fields), strict=True):
                part.set(loaded)
        with builder.otherwise():
            with builder.when(self.step.eq(0)):
                for field, part in enumerate(parts):
                    part.set(builder.load(pointer, at.like(field), raw))
            with builder.otherwise():
                for field, part in enumerate(parts):
                    run = Run(at * self.step + field, self.step, active, self.lanes)
                    part.set(builder.load_run(pointer, run, raw))
        return from_raw((part.get() for part in parts), self.dtype)

    def store(self, at: Value, active: Value, number: Number) -> None:
        builder, parts = self.builder, to_raw(number, self.dtype)
        with builder.when(self.step.eq(self.fields)):
            records = interleave(parts, self.lanes)
            run = self._contiguous(at, active)
            builder.store_run(self.pointer, run, records, self.fields)
        with builder.otherwise():
            for field, part in enumerate(parts):
                run = Run(at * self.step + field, self.step, active, self.lanes)
                builder.store_run(self.pointer, run, part)
