"""The code that is being made for a region: its guards, its integers and the objects it holds.

A guard leads back to Python at the last *checkpoint*: a statement since which nothing has happened
that Python could see. Some guards check a guess, such as that an index is not negative. If one of
those fails, that is a *lesson*, and the region is compiled again without the guess.

Tracing may find out late what it should have done earlier, for instance that a variable changes its
type in a loop. It then leaves a *hint*, and the region is traced again.
"""

from __future__ import annotations

import functools
import itertools
import math
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ...._codegen.ir import BOOL, I32, I64, Block, Builder, DType, Target, Value, Variable, where
from ..native import layout
from ..native.records import NO_GUESSES, Exit, Kernel, Reason
from . import sizes
from .sizes import LEAST, MOST, Atom, Index, Size, example_of, highest, lowest
from .values import UnsupportedError

CALL_BACK, TEAM, LEDGER, GPU, FIRST_CONSTANT = range(5)
"""Places in a region's table."""
OWN_ARRAYS = "fixed", "own arrays"
"""The hint that all arrays and scalars of a region are fuseray's."""
POLL_WORK = 20_000_000
"""Some milliseconds' worth of operations."""
ELEMENTS_AN_OPERATION = 100
"""Work on this many elements takes about as long as one of Python's operations."""
_GIVES_UP_GUESSING = 3
PARALLEL_WORK = 120_000
"""In operations on one element. Less takes about as long as it does to hand it to another core."""
_GPU_SPEED_UP = 64


class TraceAgainError(Exception):
    """A hint has been left, and this pass cannot go on without it."""


@dataclass(eq=False)
class Checkpoint:
    time: int
    block: Block
    exit: Exit
    values: list[Any]
    handler: Block | None = None
    boxer: Any = None
    """It has made objects already, which the values are to share."""


@dataclass(eq=False)
class OpenLoop:
    block: Block
    before: Checkpoint | None
    began: int
    counters: list[Atom] = field(default_factory=list)
    is_empty: Value | None = None
    turns: int = 1
    """For the sizes that the region is traced with, or a guess."""
    body: Block | None = None
    steps_before: float = 0
    is_bounded: bool = False
    """Whether its counter indexes an array, so that it cannot have very many turns."""
    gain: int = 0
    own_gain: int = 0
    own_work: int = 0
    """Of a turn, without the loops inside it."""
    call_outs: list[Reason] = field(default_factory=list)
    has_loops: bool = False
    needs_python: bool = False
    inner_work: int = 0
    """Of the loops inside a turn, for the sizes that the region is traced with."""
    is_steady: bool = False
    """Whether the loop around it runs it equally often in each turn."""
    is_shared: bool = False
    stages: int = 0
    """How many array statements a turn has."""
    is_all_stages: bool = True
    """Whether it has nothing besides them that would keep it from being a pipeline."""
    accesses: dict[Hashable, tuple[Any, bool]] = field(default_factory=dict)
    """The views that a turn reads, and with True those that it writes."""
    surely_bound: set[str | int] = field(default_factory=set)
    """The variables that the last turn assigns if any does."""
    read_in_calls: set[int] = field(default_factory=set)
    """The external variables that inlined functions read."""

    def tallies(self) -> dict[str, Any]:
        """Return a copy of all that tracing adds to."""
        fields = vars(self).items()
        return {name: e.copy() if type(e) in (list, set, dict) else e for name, e in fields}

    @property
    def turn_work(self) -> int:
        return self.own_gain + self.own_work + self.inner_work + 1


@dataclass(eq=False)
class Task:
    """The part of a loop that each core runs. All its guards lead to one handler."""

    block: Block
    failure: Block
    fuel_at_start: Value
    """Of the present turn."""
    may_fail: bool = False


@dataclass(eq=False)
class Grid:
    """The code of a GPU's threads."""

    block: Block
    group: Value
    most_groups: int
    repeats: float
    arrays: set[Value] = field(default_factory=set)
    """The GPU's memory that it uses."""
    strides: dict[Hashable, tuple[Value, int]] = field(default_factory=dict)
    """For each loop that is spread over the threads, a thread's first turn and its step."""
    is_in_step: bool = False
    """Whether the threads of a group all do the same here, for a turn that is the group's."""
    shared_bytes: int | None = None
    """What is left of the group's memory, if each group takes a turn."""
    loop: Hashable = None


class Machine:
    def __init__(
        self, target: Target, hints: dict[Any, Any], lessons: frozenset[Hashable], always: bool
    ) -> None:
        self.always, self.is_own = always, OWN_ARRAYS in hints
        self.gpu: Target | None = None
        """The device, if the region's arrays are on a GPU."""
        self.has_border = self.looks_for_kernels = False
        """Whether its arrays or the program's are on a GPU, and whether they might be."""
        self.while_turns: int
        self.kernel: Grid | None = None
        """The one that is being traced."""
        self.grids: dict[Block, Grid] = {}
        self.fetches: dict[Value, float] = {}
        """The CPU's loads from the GPU's memory, and how often each is reached."""
        self.arena: tuple[Value, Value]
        """Its address, and the constant for its size."""
        self.driver_failure: Block
        self.arena_memory: set[Value] = set()
        self.kernels: list[Kernel] = []
        self.independent: dict[Hashable, Any] = {}
        """The loops that could be kernels."""
        self.costs: dict[str, float] = defaultdict(float)
        """What `estimates.py` goes by."""
        self.written: set[Any] = set()
        self.crossing: dict[int, tuple[Any, int, bool]] = {}
        """By input, data that comes over the border, its bytes, and if another library has it."""
        self.needs: list[list[Index]] = []
        """The bytes of the arrays in use, at each allocation that has no way back to NumPy."""
        self.takes_stand_ins = False
        """Whether the object at hand has come from `borders.call`."""
        self.foreign: set[Any] = set()
        """NumPy's scalars among the inputs."""
        self.is_bound_by_python = self.has_loops = False
        self.builder = builder = Builder(target, pointers=2, fixed_slots=3)
        self.hints, self.lessons, self.has_new_hints = hints, lessons, False
        self.is_void = False
        self.doubtful: list[Hashable] = []
        self.table: list[Any] = []
        self.exits: list[Exit] = []
        self.checkpoint: Checkpoint | None = None
        self.loops: list[OpenLoop] = []
        self.branches: list[Block] = []
        self.taken_apart: set[Hashable] = set()
        """The expressions of which only items are used, so that a tuple serves for a named one."""
        self.silences: list[Any] = []
        """The `with errstate` statements around the present point."""
        self.here: tuple[Hashable, ...] = ()
        """The calls that lead to the present expression, its function, and the expression."""
        self.clock = itertools.count(1)
        self.gain = 0
        """Roughly how many of Python's operations the code stands for."""
        self.work = self.gain_outside_loops = 0
        self.is_parallel = self.is_in_task = False
        self.task: Task | None = None
        self.pipeline: Any = None
        self.speculation: Hashable = None
        """The lesson for guards in a branch that is computed whether it is taken or not."""
        self.is_last_write = False
        """Whether the present statement reads nothing after the write that is being traced."""
        self.write_count = 0
        self.counts: dict[Hashable, Value] = {}
        """How many elements of a mask are true, while nothing has been written."""
        self.examples: dict[Value, int] = {}
        self.fixable: dict[Atom, Hashable] = {}
        """The hint that would make an atom a constant."""
        self.tags: dict[Hashable, int] = {}
        self.read_places: set[Hashable] = set()
        self.stop: int | None = None
        self.reason: Reason | None = None
        self.left: list[Reason] = []
        self.held: list[tuple[Any, int, Block]] = []
        self.slot_count = layout.HELD

        # The tracer knows the variables, and so provides these.
        self.leave: Callable[[Checkpoint], None]
        self.take_checkpoint: Callable[[], Checkpoint | None]
        self.live_values: Callable[..., list[Any]]
        self.lasting_values: Callable[[], list[Any]]
        self.note_effect: Callable[[int], None]
        self.gather_selection: Callable[[Any], Any]
        self.follow_recipe: Callable[..., Any]
        self.can_name: Callable[[type], bool]
        self.out_of_memory: Checkpoint

        self._atoms: dict[Value, Atom] = {}
        self._facts: dict[Hashable, list[tuple[int, Block]]] = {}
        self._guards = itertools.count()
        self._failing = os.environ.get("FUSERAY_FAIL_GUARD")
        self.words = builder.declare("private", I64)
        self.state = builder.address_of(self.words)
        self.items = builder.declare("private", I64, 1)
        """For the tuple that is being made."""
        self.result = Variable(self.integer(0))
        self.exit_number = Variable(self.integer(0))
        self.saved = Variable(self.integer(0))
        """How many of Python's operations the code has done since it last told its site."""
        self.fuel = Variable(self.integer(0))
        """Counts work down to the next look at signals and other threads."""

    @property
    def copies(self) -> bool:
        """Whether the region works on copies of the program's arrays."""
        return self.has_border and self.is_own == (self.gpu is None)

    @property
    def is_in_kernel(self) -> bool:
        return self.kernel is not None and self.kernel.block.is_open

    @property
    def repeats(self) -> float:
        """About how often the CPU comes to the present point."""
        if self.is_in_kernel:
            return 0
        return math.prod(loop.turns for loop in self.loops) * 0.5 ** len(self.branches)

    # Hints.

    def hint(self, key: Hashable, value: Any = True) -> None:
        if self.hints.get(key) != value:
            self.hints[key], self.has_new_hints = value, True

    def leave_to_python(self, key: Hashable, way: Any, is_sure: bool) -> None:
        """Hint that a statement is not compiled. With other types it might be, unless `is_sure`."""
        self.hints[key], self.is_void = way, True
        self.doubtful += [] if is_sure else [key]

    def trace_again(self, key: Hashable) -> None:
        """Start over with a hint. If it was there already, return."""
        if key not in self.hints:
            self.hint(key)
            raise TraceAgainError

    # Integers.

    def integer(self, size: Index) -> Value:
        return sizes.emit(self.builder, size)

    def atom(
        self, value: Value, least: Index = LEAST, most: Index = MOST, example: int | None = None
    ) -> Index:
        if value.op == "constant":
            return int(value.attr)
        if value not in self._atoms:
            known = self.examples.get(value) if example is None else example
            self._atoms[value] = Atom(value, least, most, known)
        return Size({self._atoms[value]: 1}, 0)

    def derived(
        self, value: Value, function: Callable[..., int], *operands: Index, bounds: Any = None
    ) -> Index:
        """Name the result of a function that is monotonic in each operand, unless `bounds` says."""
        ends = itertools.product(*((lowest(each), highest(each)) for each in operands))
        results = bounds or [function(*each) for each in ends]
        examples = [example_of(each) for each in operands]
        try:
            example = None if None in examples else function(*examples)
        except (ArithmeticError, ValueError):
            example = None
        return self.atom(value, max(min(results), LEAST), min(max(results), MOST), example)

    def times(self, *factors: Index) -> Index:
        """Multiply lengths, strides and indices, which cannot overflow."""

        def multiply(a: Index, b: Index) -> Index:
            if isinstance(b, int):
                return a * b
            if isinstance(a, int):
                return b * a
            first, second = sorted(map(self.integer, (a, b)), key=lambda each: each.number)
            return self.derived(first * second, int.__mul__, a, b)

        return functools.reduce(multiply, factors or [1])

    def larger(self, a: Index, b: Index) -> Index:
        if self.knows(a - b) or self.knows(b - a):
            return a if self.knows(a - b) else b
        first, second = self.integer(a), self.integer(b)
        return self.derived(where(first < second, second, first), max, a, b)

    def smaller(self, a: Index, b: Index) -> Index:
        if self.knows(a - b) or self.knows(b - a):
            return b if self.knows(a - b) else a
        first, second = self.integer(a), self.integer(b)
        return self.derived(where(second < first, second, first), min, a, b)

    def divided(self, size: Index, divisor: int) -> Index:
        """Divide a size that is not negative, and round down."""
        if isinstance(size, int) or divisor == 1:
            return size // divisor if isinstance(size, int) else size
        return self.derived(self.integer(size) / divisor, lambda n: max(n, 0) // divisor, size)

    # Guards.

    def knows(self, size: Index) -> bool:
        """Tell whether a size is sure not to be negative."""
        if isinstance(size, int):
            return size >= 0
        facts = self._facts.get(size - size.constant, ())
        return lowest(size) >= 0 or any(n <= size.constant and b.is_open for n, b in facts)

    def learn(self, size: Index) -> None:
        """Note that from here on a size is not negative."""
        if isinstance(size, Size):
            fact = size.constant, self.builder.blocks[-1]
            self._facts.setdefault(size - size.constant, []).append(fact)

    def lesson(self, what: str) -> Hashable:
        return *self.here[-2:], what

    def require(self, size: Index, what: str) -> None:
        """Leave for Python unless a size is at least zero. `what` says what else would be wrong."""
        if isinstance(size, int) and size < 0:
            raise UnsupportedError(what)
        if not self.knows(size):
            lesson = self.lesson("early " + what)
            if lesson in self.lessons or not self._check_early(size, lesson):
                self.guard(self.integer(size) >= 0)
            self.learn(size)

    def fixed(self, size: Index) -> int:
        """Return an integer that has to be known while tracing, such as an axis."""
        if isinstance(size, int):
            return size
        for atom in size.terms:
            if atom in self.fixable:
                self.trace_again(self.fixable[atom])
        refuse("it needs an integer that stays the same, such as an axis or a place in a tuple")

    def require_equal(self, a: Index, b: Index, what: str) -> None:
        self.require(a - b, what)
        self.require(b - a, what)

    def assume(self, size: Index, what: str) -> bool:
        """Guess that a size is at least zero, and check that. Return False where it is unlikely."""
        if self.knows(size):
            return True
        lesson, in_loops = self.lesson(what), size
        for loop in self.unconditional_loops():
            in_loops = functools.reduce(sizes.without, loop.counters, in_loops)
        if highest(in_loops) < 0 or (example_of(size) or 0) < 0 or not self._may_guess(lesson):
            return False
        if not self._check_early(size, lesson):
            if self.current_checkpoint() is None:
                return False
            self.guard(self.integer(size) >= 0, lesson)
        self.learn(size)
        return True

    def assume_any(self, options: Iterable[Index], what: str) -> bool:
        """Like `assume`, where it is enough that one of the sizes is at least zero."""
        possible = [each for each in options if highest(each) >= 0]
        if any(map(self.knows, possible)):
            return True
        examples = list(map(example_of, possible))
        lesson = self.lesson(what)
        if not self._may_guess(lesson) or all(n is not None and n < 0 for n in examples):
            return False
        depth = max(map(sizes.depth_of, possible))
        outer = [loop for loop in self.unconditional_loops() if loop.block.depth > depth]
        if not outer and self.current_checkpoint() is None:
            return False
        with self._in_front_of(outer[-1] if outer else None):
            tests = (self.integer(each) >= 0 for each in possible)
            self.guard(functools.reduce(Value.__or__, tests), lesson)
        return True

    def _may_guess(self, lesson: Hashable) -> bool:
        is_ruled_out = lesson in self.lessons or NO_GUESSES in self.lessons
        return not is_ruled_out and len(self.lessons) < _GIVES_UP_GUESSING

    def unconditional_loops(self) -> list[OpenLoop]:
        """Return the loops that reach this point in each turn, innermost first."""
        depth = self.branches[-1].depth if self.branches else 0
        inner = (loop for loop in reversed(self.loops) if loop.block.depth > depth)
        return list(itertools.takewhile(lambda loop: loop.before, inner))

    def _check_early(self, size: Index, lesson: Hashable) -> bool:
        """Check the worst of a loop's turns before the loop, and as far out as can be."""
        outermost = None
        for loop in self.unconditional_loops():
            worst = functools.reduce(sizes.without, loop.counters, size)
            if sizes.depth_of(worst) >= loop.block.depth or highest(worst) < 0:
                break
            size, outermost = worst, loop
        if outermost is None or not self._may_guess(lesson):
            return False
        with self._in_front_of(outermost):
            if not self.knows(size):
                holds, is_empty = self.integer(size) >= 0, outermost.is_empty
                self.guard(holds if is_empty is None else holds | is_empty, lesson)
        return True

    @contextmanager
    def _in_front_of(self, loop: OpenLoop | None) -> Iterator[None]:
        if loop is None:
            yield
            return
        present, self.checkpoint = self.checkpoint, loop.before
        with self.builder.before(loop.block):
            yield
        self.checkpoint = present

    def guard(
        self, condition: Value, lesson: Hashable = None, is_after_effect: bool = False
    ) -> None:
        """Leave for Python unless a condition holds. Tests make guards fail, but not those that
        tell whether a change has been made."""
        if condition.equals_constant(True):
            return
        lesson = lesson or self.speculation
        if self.task and self.task.block.is_open:
            self.task.may_fail = True
            self.builder.guard(condition, self.task.failure)
            return
        checkpoint = self.current_checkpoint()
        if checkpoint is None:
            refuse("it could fail after it has written something; give each write a statement")
        if not is_after_effect and self._failing == str(next(self._guards)):
            condition, lesson = self.builder.constant(False, BOOL), None
        self.guard_to(checkpoint, condition, lesson)

    def current_checkpoint(self) -> Checkpoint | None:
        if self.checkpoint is None or not self.checkpoint.block.is_open:
            self.checkpoint = self.take_checkpoint()
        return self.checkpoint

    def guard_to(self, checkpoint: Checkpoint, condition: Value, lesson: Hashable = None) -> None:
        if checkpoint.handler is None:
            with self.builder.handler() as checkpoint.handler:
                self.leave(checkpoint)
        self.exit_number.set(self.number_of(checkpoint.exit._replace(lesson=lesson)))
        self.builder.guard(condition, checkpoint.handler)

    def number_of(self, way: Exit) -> int:
        if way not in self.exits[-8:]:
            self.exits.append(way)
        return self.exits.index(way, max(len(self.exits) - 8, 0))

    @contextmanager
    def branch(self, condition: Value | None) -> Iterator[None]:
        """Open the block for a condition, or with None the other one, of the user's program."""
        builder, checkpoint = self.builder, self.checkpoint
        with builder.otherwise() if condition is None else builder.when(condition):
            self.branches.append(builder.blocks[-1])
            yield
            self.branches.pop()
        self.checkpoint = checkpoint

    def add_gain(self, gain: int) -> None:
        self.gain += gain
        self.gain_outside_loops += 0 if self.loops else gain
        self._count("operations", gain, is_shared=False)
        for loop in self.loops:
            loop.gain += gain
        for loop in self.loops[-1:]:
            loop.own_gain += gain

    def _count(self, kind: str, amount: int, is_shared: bool) -> None:
        is_shared |= any(loop.is_shared for loop in self.loops)
        self.costs[f"shared {kind}" if is_shared else kind] += amount * self.repeats

    def spend(self, work: Index) -> None:
        self.work += (example := example_of(work) or 0)
        self._count("work", example, example >= PARALLEL_WORK)
        for loop in self.loops[-1:]:
            loop.own_work += example_of(work) or 0
        if self.loops and not self.is_in_task and not (isinstance(work, int) and work < 100):
            amount = self.integer(work)
            self.fuel.set(self.fuel.get() - (amount / _GPU_SPEED_UP if self.gpu else amount))
            self.loops[-1].has_loops = True

    def credit(self) -> Value:
        """Count some work as saved. Return a constant, whose `attr` is set once that is known."""
        amount = self.builder.effect("constant", I64, attr=0)
        if not self.task:
            self.saved.set(self.saved.get().apply("add", amount))
        return amount

    def ledger(self) -> Value:
        """Return the address of the site's count of saved operations."""
        return self.word(self.entry(0, LEDGER), layout.DATA)

    def report_saved(self) -> None:
        ledger = self.ledger()
        total = self.word(ledger, 0) + self.saved.get()
        self.builder.store(self.builder.memory_at(ledger), self.integer(0), total)
        self.saved.set(0)

    def note_access(self, array: Any, is_write: bool) -> None:
        if self.loops and not array.data.is_pending:
            key = array.data, array.origin, array.shape, array.axes, is_write
            for loop in self.loops:
                loop.accesses[key] = array.frozen(), is_write

    def note_bound(self, variable: str | int) -> None:
        for loop in self.unconditional_loops():
            loop.surely_bound.add(variable)
            if not loop.is_steady:
                break

    def note_call(self, only_allocates: bool = False) -> None:
        """Note that Python's lock is needed here."""
        for loop in self.loops:
            loop.needs_python = True
            loop.is_all_stages &= only_allocates

    # Objects.

    def word(self, address: Value, at: Index, dtype: DType = I64) -> Value:
        """Read a field of an object, which lies at a multiple of 8 bytes."""
        index = self.integer(at * (8 // dtype.itemsize))
        return self.builder.load(self.builder.memory_at(address), index, dtype)

    def entry(self, slot: int, at: int) -> Value:
        """Return an object of the table (slot 0) or of the inputs (slot 1)."""
        index = self.integer(layout.TUPLE_ITEMS + at)
        return self.builder.load_input(self.builder.pointer(slot), index, I64)

    def object(self, value: Any) -> Value:
        """Return the address of a constant, which has to be one that can be pickled."""
        at = next((at for at, each in enumerate(self.table) if each is value), len(self.table))
        self.table[at:at + 1] = [value]  # fmt: skip
        return self.entry(0, FIRST_CONSTANT + at)

    def run(self, function: str, *args: Value | Index) -> Value:
        """Call one of the functions of `routines.py`, or with a capital one of Python's."""
        values = [each if isinstance(each, Value) else self.integer(each) for each in args]
        own = [] if function[0].isupper() else [self.state]
        return self.builder.call(function, I64, *own, *values)

    def run_for_status(self, function: str, *args: Value) -> Value:
        return self.builder.call(function, I32, *args)

    def scratch(self, words: Iterable[Value]) -> Value:
        """Write numbers of one type to the stack, and return their address."""
        values = list(words)
        memory = self.builder.declare("private", I64, max(len(values), 1))
        for at, value in enumerate(values):
            self.builder.store(memory, self.integer(at), value)
        return self.builder.address_of(memory)

    def new_slot(self, holder: Any = None) -> int:
        """Reserve a place for an object. With a holder, it is let go of once that is dead."""
        self.slot_count += 1
        if holder is not None:
            self.held.append((holder, self.slot_count - 1, self.builder.blocks[-1]))
        return self.slot_count - 1

    def hold(self, holder: Any, address: Value) -> None:
        self.run("Py_IncRef", address)
        self.run("hold", self.new_slot(holder), address)

    def release(self, depth: int, alive: Iterable[Any] = ()) -> None:
        """Let go of what the open blocks from some depth on hold, unless it is alive."""
        keep, present = set(alive), self.builder.blocks[-1]
        for entry in self.held[:]:
            holder, slot, block = entry
            is_due = block.is_open and block.depth >= depth and holder not in keep
            if is_due:
                self.run("hold", slot, 0)
            if not block.is_open or (is_due and block is present):
                self.held.remove(entry)


def refuse(text: str) -> NoReturn:
    raise UnsupportedError(text)
