"""A small typed IR with structured control flow.

A value has a real, integer or boolean dtype and a number of lanes. An operation may mix one-lane
and many-lane operands, and the renderers broadcast. The builder shares equal pure values and places
each outside the loops that it does not depend on, so no optimiser has to run afterwards.

Python's operators on values emit instructions, and `with` opens blocks:

    with builder.count(zero, n) as i:                 v1 = a * 2      # hoisted
        x = builder.load(source, i, F32)              loop:
        builder.store(target, i, x + a * 2)     ->        leave loop unless i < n
                                                          target[i] := source[i] + v1
                                                          i := i + 1

`verify.py` lists every operation with its operands.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from .._runtime.base import GROUP_SIZE as GROUP_SIZE

DType: TypeAlias = np.dtype[Any]
Operand: TypeAlias = "Value | float"

BOOL: DType = np.dtype(bool)
U8: DType = np.dtype(np.uint8)
U16: DType = np.dtype(np.uint16)
I32: DType = np.dtype(np.int32)
U32: DType = np.dtype(np.uint32)
I64: DType = np.dtype(np.int64)
U64: DType = np.dtype(np.uint64)
F16: DType = np.dtype(np.float16)
F32: DType = np.dtype(np.float32)
F64: DType = np.dtype(np.float64)

WARP_SIZE = 32
CACHE_LINE = 64

COMPARISONS = frozenset({"lt", "le", "eq", "ne"})


@dataclass(eq=False)
class Block:
    """A straight list of instructions. A zero depth is the kernel's entry."""

    depth: int
    is_loop: bool = False
    is_open: bool = True
    code: list[Value] = field(default_factory=list)
    other: Block | None = None
    """What runs instead, if this is the body of an "if"."""
    unroll: int = 1
    """How many turns of a loop a GPU's compiler should put side by side. At one it chooses, and
    zero forbids it, on a CPU too."""
    is_rare: bool = False
    first: int = 0
    """The number of the first value that was made while it was open."""


class Value:
    """One instruction and its result."""

    __slots__ = ("args", "attr", "block", "builder", "dtype", "lanes", "number", "op", "pure")
    args: tuple[Value, ...]
    attr: Any
    block: Block
    builder: Builder
    dtype: DType
    lanes: int
    number: int
    op: str
    pure: bool

    def like(self, other: Operand) -> Value:
        """Return `other` as a value, giving a Python number this value's dtype."""
        return other if isinstance(other, Value) else self.builder.constant(other, self.dtype)

    def equals_constant(self, number: float) -> bool:
        return self.op == "constant" and bool(self.attr == number)

    def apply(self, op: str, *others: Operand, attr: Hashable = None) -> Value:
        args = (self, *map(self.like, others))
        assert all(arg.dtype == self.dtype for arg in args), (op, [arg.dtype for arg in args])
        return self.builder.pure(op, BOOL if op in COMPARISONS else self.dtype, args, attr)

    def _arithmetic(self, op: str, other: Operand, neutral: int) -> Value:
        other = self.like(other)
        if self.dtype.kind != "f":
            if other.equals_constant(neutral):
                return self
            if self.equals_constant(neutral) and op in ("add", "mul"):
                return other
        return self.apply(op, other)

    def __add__(self, other: Operand) -> Value:
        return self._arithmetic("add", other, 0)

    def __sub__(self, other: Operand) -> Value:
        return self._arithmetic("sub", other, 0)

    def __mul__(self, other: Operand) -> Value:
        return self._arithmetic("mul", other, 1)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __truediv__(self, other: Operand) -> Value:
        """Divide. Integers truncate, and the caller rules out a zero divisor and overflow."""
        return self.apply("div", other)

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __and__(self, other: Operand) -> Value:
        return self.apply("and", other)

    def __or__(self, other: Operand) -> Value:
        return self.apply("or", other)

    def __xor__(self, other: Operand) -> Value:
        return self.apply("xor", other)

    def __lshift__(self, other: Operand) -> Value:
        return self.apply("shl", other)

    def __rshift__(self, other: Operand) -> Value:
        return self.apply("shr", other)

    def __neg__(self) -> Value:
        return self.apply("neg") if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return self.apply("fabs") if self.dtype.kind == "f" else where(self < 0, -self, self)

    def __lt__(self, other: Operand) -> Value:
        return self.apply("lt", other)

    def __le__(self, other: Operand) -> Value:
        return self.apply("le", other)

    def __gt__(self, other: Operand) -> Value:
        return self.like(other) < self

    def __ge__(self, other: Operand) -> Value:
        return self.like(other) <= self

    def eq(self, other: Operand) -> Value:
        return self.apply("eq", other)

    def ne(self, other: Operand) -> Value:
        return self.apply("ne", other)

    def __bool__(self) -> bool:
        raise TypeError("an IR value has no truth value at compile time")

    def to(self, dtype: DType) -> Value:
        """Convert by value. A float that becomes an integer must be in range."""
        if dtype == self.dtype:
            return self
        if dtype == BOOL:
            return self.ne(0)
        return self.builder.pure("cast", dtype, (self,))

    def view(self, dtype: DType) -> Value:
        """Reinterpret the bits."""
        return self if dtype == self.dtype else self.builder.pure("bitcast", dtype, (self,))

    def bits(self, kind: str = "u") -> Value:
        return self.view(np.dtype(f"{kind}{self.dtype.itemsize}"))

    def pick(self, lanes: Sequence[int], second: Value | None = None) -> Value:
        """Rearrange lanes. Those of `second` are numbered after this value's own."""
        if self.lanes == 1 and second is None:
            return self
        args = (self,) if second is None else (self, second)
        return self.builder.pure("pick", self.dtype, args, tuple(lanes), len(lanes))

    def widen(self, lanes: int) -> Value:
        if self.lanes == lanes:
            return self
        return self.builder.pure("widen", self.dtype, (self,), None, lanes)


def where(condition: Value, then: Operand, otherwise: Operand) -> Value:
    model = then if isinstance(then, Value) else otherwise
    assert isinstance(model, Value)
    args = (condition, model.like(then), model.like(otherwise))
    assert args[1].dtype == args[2].dtype and condition.dtype == BOOL
    return model if args[1] is args[2] else model.builder.pure("select", model.dtype, args)


def least(a: Value, b: Operand) -> Value:
    """Return the smaller, or `a` if either is NaN."""
    return where(a > b, b, a)


def greatest(a: Value, b: Operand) -> Value:
    """Return the larger, or `a` if either is NaN."""
    return where(a < b, b, a)


def fma(a: Value, b: Operand, c: Operand) -> Value:
    return a.apply("fma", b, c)


def any_lane(flags: Value) -> Value:
    return flags.builder.pure("any", BOOL, (flags,), None, 1)


def lane_bits(flags: Value) -> Value:
    """Return an integer whose lowest bits are a CPU's lanes of booleans."""
    return flags.builder.pure("lane_bits", U64, (flags,), None, 1)


class Variable:
    """A mutable local."""

    def __init__(self, initial: Value) -> None:
        self.slot = initial.builder.declare("variable", initial.dtype, lanes=initial.lanes)
        self.set(initial)

    def get(self) -> Value:
        return self.slot.builder.effect("get", self.slot.dtype, (self.slot,), lanes=self.slot.lanes)

    def set(self, value: Operand) -> None:
        value = self.slot.like(value)
        assert value.dtype == self.slot.dtype
        self.slot.builder.effect("set", BOOL, (self.slot, value.widen(self.slot.lanes)))


@dataclass(frozen=True)
class Target:
    """What code generation has to know of a device."""

    language: str
    """One of "llvm", "cuda" and "opencl"."""
    vector_bytes: int = 16
    converts_half: bool = True
    has_float64: bool = True
    shared_bytes: int = 48 << 10
    group_size: int = GROUP_SIZE
    """The threads in a GPU's group: a power of two, of at least a warp."""
    has_long_atomics: bool = True
    """Whether atomic operations take 64-bit elements."""
    folds_wrongly: bool = False
    """Whether the driver's optimiser must not see a float zero, a widened int32 or an int8."""
    masks_from: int = 16
    """The least size of the elements that a CPU can load and store under a mask."""
    streams_from: float = math.inf
    """A CPU's kernel that moves this many bytes would push its own results out of the cache."""
    threads: int = 1
    """How many a CPU runs a kernel on."""

    @property
    def is_gpu(self) -> bool:
        return self.language != "llvm"


class Builder:
    """Builds one kernel.

    Its arguments are one block of 8-byte slots, pointers first. Integers that describe the launch
    follow the `fixed_slots` and are asked for by name, so a kernel is passed only those it uses.
    """

    def __init__(self, target: Target, pointers: int, fixed_slots: int) -> None:
        self.target = target
        self.pointers, self.fixed_slots = pointers, fixed_slots
        self.is_scalar_code = False
        """Whether loops are left for the CPU's compiler to vectorise."""
        self.is_compute_bound = False
        """Whether all that a GPU's kernel reads comes from its cache."""
        self.prefetches = False
        """Whether a CPU's loads come in bursts too short for the processor to fetch ahead of."""
        self.has_long_chains = False
        """Whether a CPU's vectors are to stay interleaved, even if that spills registers."""
        self.read_only: set[int] = set()
        """The pointers to memory that nothing writes while the kernel runs."""
        self.resident_groups = 0
        """How many groups a GPU's compiler should leave registers for, unless it is to choose."""
        self.named_slots: dict[str, int] = {}
        self.blocks = [Block(0)]
        self._shared: dict[Hashable, Value] = {}
        self.count_of_values = 0

    def _append(
        self, block: Block, op: str, dtype: DType, args: tuple[Value, ...], attr: Any, lanes: int
    ) -> Value:
        value = Value()
        value.op, value.dtype, value.args, value.attr, value.lanes = op, dtype, args, attr, lanes
        value.builder, value.block, value.number, value.pure = (
            self,
            block,
            self.count_of_values,
            False,
        )
        self.count_of_values += 1
        block.code.append(value)
        return value

    def pure(
        self, op: str, dtype: DType, args: tuple[Value, ...], attr: Hashable = None, lanes: int = 0
    ) -> Value:
        """Add an instruction that depends on its operands alone and is safe to run early."""
        # The text of a constant tells 0.0 from -0.0.
        key = (op, dtype, args, repr(attr) if op == "constant" else attr, lanes)
        known = self._shared.get(key)
        if known is not None and known.block.is_open:
            return known
        depth = len(self.blocks) - 1 if args else 0
        needed = max((arg.block.depth for arg in args), default=0)
        while depth > needed and self.blocks[depth].is_loop:
            depth -= 1
        lanes = lanes or max((arg.lanes for arg in args), default=1)
        value = self._shared[key] = self._append(self.blocks[depth], op, dtype, args, attr, lanes)
        value.pure = True
        return value

    def forget_values(self) -> None:
        """Share none of the values so far, for a pass that adds code in the midst of others."""
        self._shared = {}

    def effect(
        self, op: str, dtype: DType, args: tuple[Value, ...] = (), attr: Any = None, lanes: int = 1
    ) -> Value:
        """Add an instruction that runs exactly here."""
        return self._append(self.blocks[-1], op, dtype, args, attr, lanes)

    def declare(self, op: str, dtype: DType, attr: Any = None, lanes: int = 1) -> Value:
        """Reserve storage for the whole kernel: a "variable", or a "private" or "shared" array."""
        return self._append(self.blocks[0], op, dtype, (), attr, lanes)

    def constant(self, number: float, dtype: DType) -> Value:
        if dtype.kind == "f":
            with np.errstate(over="ignore"):
                number = float(dtype.type(number))
        elif dtype.kind == "b":
            number = bool(number)
        else:
            span = 1 << 8 * dtype.itemsize
            low = -span // 2 if dtype.kind == "i" else 0
            number = (int(number) - low) % span + low
        return self.pure("constant", dtype, (), number)

    def argument(self, slot: int, dtype: DType) -> Value:
        return self.pure("argument", dtype, (), slot)

    def pointer(self, slot: int) -> Value:
        return self.pure("pointer", U8, (), slot)

    def slot_of(self, name: str) -> int:
        return self.named_slots.setdefault(name, self.fixed_slots + len(self.named_slots))

    def named(self, name: str, dtype: DType) -> Value:
        return self.argument(self.slot_of(name), dtype)

    def lane_numbers(self, dtype: DType, lanes: int) -> Value:
        return self.pure("lane_numbers", dtype, (), None, lanes)

    def load(self, pointer: Value, index: Value, dtype: DType) -> Value:
        """Read one element for each lane of `index`."""
        return self.effect("load", dtype, (pointer, index), lanes=index.lanes)

    def load_input(self, pointer: Value, index: Value, dtype: DType) -> Value:
        """Like `load`, for memory that does not change and an index that is always in range."""
        return self.pure("load", dtype, (pointer, index))

    def load_lanes(self, pointer: Value, first: Value, dtype: DType, lanes: int) -> Value:
        """Read neighbouring elements. On a GPU, the first is aligned for the widest access."""
        return self.effect("load_lanes", dtype, (pointer, first), lanes=lanes)

    def store(self, pointer: Value, index: Value, value: Value, as_written: bool = False) -> None:
        """Write the lanes of `value` from one index on, aligned as for `load_lanes`.

        Unless `as_written`, LLVM may mask the lanes that do not change, which is slow on AMD.
        """
        self.effect("store", BOOL, (pointer, index, value), as_written or None)

    def atomic(self, kind: str, pointer: Value, index: Value, *operands: Value) -> Value:
        """Change one element indivisibly and return what it was.

        The kinds are "add", "min", "max", "and", "or", "xor", "exchange" and "cas", for 32 and
        64-bit integers; CUDA also adds floats.
        """
        return self.effect("atomic", operands[0].dtype, (pointer, index, *operands), kind)

    def table(self, content: bytes, dtype: DType) -> Value:
        """Return a pointer to constant elements."""
        return self.pure("table", dtype, (), content)

    def load_run(self, pointer: Value, run: Run, dtype: DType, fields: int = 1) -> Value:
        """Read unchanging records of `fields` elements. Lanes that are not valid are arbitrary."""
        skip, extent = (run.count.like(0 if n is None else n) for n in (run.skip, run.extent))
        args = (pointer, run.first, run.step, run.count, skip, extent)
        return self.pure("load_run", dtype, args, fields, run.lanes * fields)

    def store_run(
        self,
        pointer: Value,
        run: Run,
        value: Value,
        fields: int = 1,
        streaming: Value | None = None,
    ) -> None:
        """Write records. Whole cache lines go past the cache if `streaming` is one."""
        data = value.widen(run.lanes * fields)
        streaming = self.constant(0, I64) if streaming is None else streaming
        args = (pointer, run.first, run.step, run.count, data, streaming)
        self.effect("store_run", BOOL, args, fields)

    @contextmanager
    def nested(self, op: str, args: tuple[Value, ...] = (), **options: Any) -> Iterator[Block]:
        block = Block(len(self.blocks), is_loop=op == "loop", first=self.count_of_values, **options)
        self.blocks.append(block)
        yield block
        self.blocks.pop().is_open = False
        if op != "discarded":
            self.effect(op, BOOL, args, block)

    def when(self, condition: Value, is_rare: bool = False) -> AbstractContextManager[Block]:
        return self.nested("if", (condition,), is_rare=is_rare)

    def scope(self) -> AbstractContextManager[Block]:
        """Open a block that `jump_past` can leave from any depth."""
        return self.nested("scope")

    def jump_past(self, scope: Block) -> None:
        self.effect("jump", BOOL, attr=(scope,))

    @contextmanager
    def handler(self) -> Iterator[Block]:
        """Open a block that lies out of the way, runs only after a `guard`, and ends in a jump.

        Guards from anywhere may lead to it, so it shares no value with the code before it.
        """
        shared, self._shared = self._shared, {}
        with self.nested("handler") as block:
            yield block
        self._shared = shared

    def guard(self, condition: Value, handler: Block) -> None:
        """Go to a handler unless `condition` holds, which it nearly always does."""
        self.effect("guard", BOOL, (condition,), (handler,))

    @contextmanager
    def before(self, block: Block) -> Iterator[None]:
        """Add instructions in front of a block that is still open."""
        inner = self.blocks[block.depth :]
        del self.blocks[block.depth :]
        for each in inner:
            each.is_open = False
        try:
            yield
        finally:
            for each in inner:
                each.is_open = True
            self.blocks += inner

    @contextmanager
    def parallel(self, board: Value, tasks: Value) -> Iterator[Value]:
        """Open a block that a CPU's threads run once for each task, and yield the task's number.

        Its variables are each thread's own. It may read the values before it, but no variables.
        """
        with self.nested("parallel", (board, tasks)):
            yield self.effect("task", I64)

    def call(self, function: str | Value, dtype: DType, *args: Value) -> Value:
        """Call a C function on the CPU, by name or address. Pointers are 64-bit integers."""
        if isinstance(function, str):
            return self.effect("call", dtype, args, function)
        return self.effect("call", dtype, (function, *args))

    def memory_at(self, address: Value) -> Value:
        return self.pure("memory", U8, (address,))

    def address_of(self, memory: Value) -> Value:
        return memory.args[0] if memory.op == "memory" else self.pure("address", I64, (memory,))

    def unreachable(self) -> None:
        self.effect("unreachable", BOOL)

    def discarded(self) -> AbstractContextManager[Block]:
        """Open a block that is thrown away, to learn the types of what it computes."""
        return self.nested("discarded")

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """Open the other branch of the `when` that has just ended."""
        branch = self.blocks[-1].code.pop()
        assert branch.op == "if"
        branch.attr.other = block = Block(len(self.blocks))
        self.blocks.append(block)
        yield
        self.blocks.pop().is_open = False
        # It goes back last, behind the constants that the other branch has added.
        self.blocks[-1].code.append(branch)

    def loop(self, unroll: int = 1) -> AbstractContextManager[Block]:
        return self.nested("loop", unroll=unroll)

    def leave_unless(self, condition: Value) -> None:
        """Leave the innermost loop if `condition` is false."""
        self.effect("leave_unless", BOOL, (condition,))

    @contextmanager
    def count(
        self, start: Value, stop: Operand, step: Operand = 1, unroll: int = 1
    ) -> Iterator[Value]:
        counter = Variable(start)
        with self.loop(unroll):
            current = counter.get()
            self.leave_unless(current < stop)
            yield current
            counter.set(current + step)

    def finish(self) -> Block:
        """Return the kernel's body without the values that nothing uses."""
        drop_unused(self.blocks[0], set())
        return self.blocks[0]


@dataclass(frozen=True)
class Run:
    """The indices `first + lane * step`, of which the first `count` are valid."""

    first: Value
    step: Value
    count: Value
    lanes: int
    skip: Value | None = None
    """For a load, how many of the first lanes are not valid after all."""
    extent: Value | None = None
    """For a load, the indices from zero up to this one may be read whether valid or not."""


_HARMLESS = frozenset({"get", "load", "load_lanes", "variable", "private", "shared"})


def drop_unused(block: Block, used: set[Value]) -> None:
    kept = []
    for value in reversed(block.code):
        if value in used or not (value.pure or value.op in _HARMLESS):
            kept.append(value)
            used.update(value.args)
            if isinstance(value.attr, Block):
                drop_unused(value.attr, used)
                drop_unused(value.attr.other or Block(0), used)
    block.code = kept[::-1]


def instructions(block: Block) -> Iterator[Value]:
    """Yield those of a block, and of the blocks inside it."""
    for value in block.code:
        yield value
        if isinstance(value.attr, Block):
            for inner in filter(None, (value.attr, value.attr.other)):
                yield from instructions(inner)


def used_from_outside(block: Block) -> set[Value]:
    inside = set(instructions(block))
    return {arg for value in inside for arg in value.args} - inside
