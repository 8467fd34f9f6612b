"""The object that rewritten source asks whether a region has run compiled.

A site first counts the region's work. Once compiling would repay, it finds machine code for the
objects at hand, enters it, and has Python finish whatever the code leaves.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import math
import os
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..._runtime import forks, tracing
from .heap import keep_freed_memory
from .offloading import Offloading
from .python import isolation
from .python.costs import PYTHON_STEP
from .python.region import UNSET, WENT_ON, NodeKey, Place, Region, statement_at
from .python.resume import Continuation, Raised, Remaining, fail, is_watched, take_first_entry
from .python.rewrite import Rewriter, peek
from .python.scopes import NOTHING, Scope
from .python.sources import scope_of
from .python.work import Count

if TYPE_CHECKING:
    from .native.inputs import Inputs, Route
    from .native.records import Exit, Reason, Record
    from .native.variants import Variant

# In the nominal nanoseconds of `work.py`.
_LOAD_WORK, _COMPILE_WORK, _COMPILE_WORK_A_STEP = 55e6, 15e6, 3e5
_REFUSAL_WORK = 10e6
"""Each region that could not be compiled makes the next one wait this much longer."""
_ENTRY_WORK, _SPLIT_WORK = 1500, 10_000
_STRIDE_GROWTH = 5
"""Counting takes time too, so ever fewer entries are counted."""
_LIGHT_ENTRIES = 200
"""A region that has had too little work this often is not looked at again."""
_EXIT_COST, _CALL_OUT_COST, _SPLIT_COST, _MOST_LOSS = 600, 300, 150, 100_000
"""In Python's operations, like what the machine code saves."""
MOST_VARIANTS = 8
_MOST_REFUSALS, _MOST_GENERATIONS = 3, 4
_LONG_CODE = 150_000
"""So many bytes take a second to compile, which is too long to do for each wrong guess."""
_OFTEN, _SPLITS_A_SAMPLE = 16, 1021
_QUICKLY = """
def function({roots}):
    if is_watched() or state() is not STATE or forks.count != FORKS or traces: {otherwise}
    if site._threads_in_python: {otherwise}
    try:{tests}
    except ERRORS: {otherwise}
    result = run({inputs})
    if not result: {otherwise}
    if type(result[0]) is int: result = site._finish(variant, result, ({roots},))
    results.waiting.append((site, result))
    return True
"""


@dataclass
class Family:
    """What a site shares with the sites in its continuations, and with theirs."""

    lessons: set[Hashable] = field(default_factory=set)
    """The guesses that proved wrong."""
    credit: int = MOST_VARIANTS
    """How many more variants the continuations may compile before their work has repaid it."""


@dataclass
class Policy:
    """What the sites of one program or function share."""

    is_eager: bool = False
    """Whether to compile at the first entry, without waiting for the work to add up."""
    make_call: Callable[[], Any] | None = None
    sites: list[Site] | None = None
    """Collects the sites, for a report."""
    first_cost: float = _LOAD_WORK
    """The first region has to repay the loading of LLVM too."""
    refusals: int = 0
    offloading: Offloading = field(default_factory=Offloading)

    def rewriter(
        self, family: Family | None = None, generation: int = 0, made: list[Site] | None = None
    ) -> Rewriter:
        def make_site(region: Region) -> Site:
            site = Site(region, self, family or Family(), generation)
            for sites in self.sites, made:
                if sites is not None:
                    sites.append(site)
            return site

        return Rewriter(make_site, self.make_call, self.is_eager or always_compiles())


class _Results(threading.local):
    """Each thread's results on their way from `enter` to the frame, and the sites they are from."""

    def __init__(self) -> None:
        self.waiting: list[tuple[Site, Sequence[Any]]] = []


_results = _Results()


def always_compiles() -> bool:
    return os.environ.get("FUSERAY_JIT") == "always"


class Site:
    globals, locals, UNSET = staticmethod(globals), staticmethod(locals), UNSET
    peek = staticmethod(peek)

    def __init__(self, region: Region, policy: Policy, family: Family, generation: int) -> None:
        """`generation` counts the exits that led here."""
        self.region, self.policy, self.family, self.generation = region, policy, family, generation
        self.on = True
        self.variants: list[Variant] = []
        self.entries = 0
        self.reason: Reason | str | None = None
        self._countdown = self._declined = self._refusals = self._made = 0
        self._missed_at = -1
        self._stride = 1
        self._work = self._entry_work = 0.0
        self._native: Any = None
        """The module `variants`, once there has been enough work."""
        self._saved: Any = None
        self._lost = -_MOST_LOSS
        self._sizes: list[Any] | None = None
        self._general: frozenset[Route] | None = frozenset()
        """The inputs whose sizes are left open. None leaves all open."""
        self._varying: frozenset[Route] = frozenset()
        self._split: int | None = None
        self._splits = 0
        self._parts: list[Site] = []
        """The sites of the pieces, once it is split."""
        self._continuations: dict[Hashable, Continuation] = {}
        self._forks = -1
        self._threads_in_python: list[int] = []
        """Those that are running statements for it."""

    def __repr__(self) -> str:
        return "<region>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A function that is pickled whole, as cloudpickle does, runs as plain Python."""
        from types import SimpleNamespace

        return functools.partial(SimpleNamespace, on=False, entries=0), ()

    def has_result(self) -> bool:
        return bool(_results.waiting) and _results.waiting[-1][0] is self

    def take(self) -> Sequence[Any]:
        """Return how the region ended, and then its outputs.

        The first is None, a list with the value of a `return`, or a `Raised`.
        """
        return _results.waiting.pop()[1]

    def enter(self, *roots: Any) -> bool:
        """Run the region and return True, or do nothing. The roots are the globals and inputs."""
        if self._countdown:
            self._countdown -= 1
            return False
        if self._native is None and not (self._count(roots) and self._load_compiler()):
            return False
        # Each level of a recursion through here would take several frames of Python's limit.
        if self._threads_in_python and threading.get_ident() in self._threads_in_python:
            return False
        native = self._native
        if is_watched() or not native.ignores_float_errors(native.error_state.get()):
            return False
        result = None
        if self._forks != forks.count:
            self._start_helpers()
        variant: Any
        for variant in self.variants:
            if result := variant.enter(*roots):
                if variant.trials.are_open:
                    self._try_gpu(variant, roots)
                break
        else:
            if self._saved[0] <= -native.records.MOST_LOST_BY_ENTRIES and not always_compiles():
                self.on, self.reason = False, "it has too little work each time that it is entered"
                return False
            if self._waits_a_turn():
                return False
            variant = None
            with self._staying_in_python_on_faults():
                variant = self._compile(roots) if self._split is None else None
            if variant and variant.trials.are_open:
                self._try_gpu(variant, roots)
            # The newest may be for a GPU that has no room.
            for variant in self.variants[:2] if variant else ():  # noqa: B020
                if result := variant.enter(*roots):
                    break
        if result:
            self.entries += 1
            if tracing.active:
                tracing.note("regions", f"{self.region.scope.name}, line {self.line}")
            if self.entries >= _OFTEN and self.entries.bit_count() == 1 and variant.is_plain:
                self._enter_quickly(variant)
            if type(result[0]) is int:
                result = self._finish(variant, result, roots)
        elif self._split is not None:
            result = self._run_apart(roots)
        else:
            return self._refuse()
        _results.waiting.append((self, result))
        return True

    def _enter_quickly(self, variant: Variant) -> None:
        """Put a function in the place of `enter` that tries one variant in the fewest steps."""
        names = {
            "site": self, "variant": variant, "slowly": functools.partial(Site.enter, self),
            "results": _results, "forks": forks, "FORKS": forks.count, "traces": tracing.active,
            "state": self._native.error_state.get, "STATE": self._native.error_state.get(),
            "is_watched": is_watched,
        }  # fmt: skip
        vars(self)["enter"] = variant.entrance.function(_QUICKLY, "return slowly({roots})", **names)

    @property
    def line(self) -> int:
        return self.region.statements[0].lineno

    @property
    def is_in_use(self) -> bool:
        """Whether it has had enough work, and has not been given up."""
        return self.on and self._native is not None

    @property
    def saved(self) -> int:
        """How many of Python's operations its machine code has saved, once it is in use."""
        return int(self._saved[0])

    def _start_helpers(self) -> None:
        self._forks = forks.count
        for variant in self.variants:
            if variant.record.is_parallel:
                variant.start_helpers()

    def _counted(self, roots: Sequence[Any]) -> Count:
        region, first = self.region, self.region.statements[0]
        count = Count(region.scope, roots[0], dict(zip(region.inputs, roots[1:], strict=True)))
        with self._staying_in_python_on_faults():
            count.block(first.body if isinstance(first, ast.While) else region.statements)
        return count

    def _count(self, roots: Sequence[Any]) -> bool:
        """Add up the work of the entries so far, from a sample, and tell whether it is enough."""
        region, first, count = self.region, self.region.statements[0], self._counted(roots)
        is_while = isinstance(first, ast.While)
        entries = self._stride
        self._declined += entries
        self._entry_work = count.work
        sizes = [each if type(each) is int else count.shape_of(each) for each in roots]
        if self._sizes not in (None, sizes) and not is_while:
            self._general = None
        self._sizes = sizes
        gain = count.work - (0 if is_while else _ENTRY_WORK)
        self._work += entries * max(gain, 0)
        needed = self.policy.first_cost + _COMPILE_WORK + _COMPILE_WORK_A_STEP * count.steps
        needed += _REFUSAL_WORK * self.policy.refusals
        is_eager = always_compiles() or (
            self.policy.is_eager and (gain > 0 or region.is_outer_loop)
        )
        if is_eager and (self.family.credit > 0 or not self.generation):
            return True
        if count.has_others and not count.has_arrays:
            self.on, self.reason = False, "it works on text, sets or dictionaries, not on arrays"
            return False
        if self._work >= needed:
            return True
        self.on = self._work > 0 or self._declined < _LIGHT_ENTRIES
        due = (needed - self._work) / gain if gain > 0 else math.inf
        self._stride = int(min(_STRIDE_GROWTH * self._declined, due + 1))
        if isinstance(first, ast.For) and self._declined < _STRIDE_GROWTH:
            self._stride = 1  # A small trial run may come before the real one.
        self._countdown = self._stride - 1
        return False

    def _load_compiler(self) -> bool:
        # The compiler may itself have called this code, as a finalizer or a part of a library.
        if not (is_watched() or isolation.state.is_compiling):
            with self._staying_in_python_on_faults():
                from .native import variants

                keep_freed_memory()
                self._saved = variants.new_ledger()
                self._native, self.policy.first_cost = variants, 0
        return self._native is not None

    @contextlib.contextmanager
    def _staying_in_python_on_faults(self) -> Iterator[None]:
        """The program is right without us, so a fault of the compiler's must not stop it."""
        try:
            with isolation.compiling():
                yield
        except Exception as error:
            if os.environ.get("FUSERAY_VERIFY", "0") not in ("", "0"):
                raise
            self.on, self.reason = False, f"fuseray has a fault here: {error!r}"

    def _charge(self, cost: int) -> bool:
        """Note a way through Python. Give the region up if those cost more than it saves."""
        self._lost += cost
        if self._lost > self._saved[0] and not always_compiles():
            self.on, self.reason = False, self.reason or "it goes back to Python too often"
        return self.on

    def _refuse(self) -> bool:
        self._refusals += 1
        self._countdown = 0 if self._refusals < _MOST_REFUSALS else min(self._refusals, 1000)
        self.on &= bool(self.entries) or self._refusals < _MOST_REFUSALS
        return False

    def _waits_a_turn(self) -> bool:
        """A first turn often has types of its own, as when `t = 0.0` becomes NumPy's float."""
        is_again, self._missed_at = self._missed_at == self.entries, self.entries
        may_wait = self.variants and not (is_again or self.policy.is_eager or always_compiles())
        return bool(may_wait) and isinstance(self.region.statements[0], ast.While)

    def _find(self, roots: Sequence[Any]) -> tuple[Record, Inputs]:
        """Leave open the sizes that have varied, and all sizes if others then vary too."""
        lessons = frozenset(self.family.lessons)
        varying = self._native.varying_routes(self.variants, roots) - self._varying
        opens_all = self._general is None or bool(self._varying and varying)
        self._varying |= varying
        self._general = None if opens_all else self._varying
        record, found = self._native.find(self.region, roots, self._general, lessons)
        if record.code is None and opens_all and self.variants:
            # An integer that has never varied may choose the rank of an array, for instance.
            self._general = self._varying
            record, found = self._native.find(self.region, roots, self._general, lessons)
        return record, found

    def _compile(self, roots: Sequence[Any]) -> Variant | None:
        if self._made >= MOST_VARIANTS:
            self.reason = f"its types have changed more than {MOST_VARIANTS} times"
            return None
        self._made += 1
        self.family.credit -= bool(self.generation)
        record, found = self._find(roots)
        self.reason = record.reason
        if record.code is None:
            self.policy.refusals += self._made == 1 and record.stop is None
            is_worth_it = self._entry_work > _SPLIT_WORK or always_compiles()
            if record.stop is not None and is_worth_it and self._can_split(record.stop):
                self._split = record.stop
            return None
        variant: Variant = self._native.Variant(record, found, self._call_back, self._saved)
        self.variants = [variant, *self.variants]
        self._start_helpers()
        return variant

    def _try_gpu(self, variant: Variant, roots: Sequence[Any], is_poll: bool = False) -> bool:
        """Count a variant's time. Return True if one for the GPU has been added."""
        is_eager, moved = self.policy.is_eager or always_compiles(), None
        # What is left of a loop that has moved is a region of a later generation.
        trial = variant.trials.next(is_poll, bool(self.generation), always_compiles())
        with self._staying_in_python_on_faults() if trial else contextlib.nullcontext():
            if trial and self.policy.offloading.is_due(trial.time, is_eager):
                lessons = frozenset(self.family.lessons)
                found = self._native.find(self.region, roots, self._general, lessons, trial.turns)
                if found[0].code is not None:
                    moved = self._native.Variant(*found, self._call_back, self._saved)
                    self.variants = [moved, *self.variants]
                    vars(self).pop("enter", None)
                variant.trials.note(trial, has_moved=moved is not None)
        return moved is not None

    def _can_split(self, stop: int) -> bool:
        statements = self.region.statements
        return not self.variants and (len(statements) > 1 or isinstance(statements[stop], ast.If))

    def _run_apart(self, roots: Sequence[Any]) -> Sequence[Any]:
        """Leave one statement to Python, so that those after it and inside it are regions."""
        self._splits += 1
        if not self._splits % _SPLITS_A_SAMPLE and self._gain() < -_MOST_LOSS:
            self.on = always_compiles()
        place = Place(None, (0,), tuple(self.region.inputs), 0, ())
        rest = self._continuation(None, self.region.scope, place, roots[1:])
        return self._outcome(lambda keep: rest.run(roots[0], roots[1:], keep))

    def _gain(self) -> float:
        """Return how many of Python's operations it has saved, or promises to."""
        if self._split is not None:
            gains = (each._gain() for each in self._parts if each.on)
            return sum(gains) - self._splits * _SPLIT_COST
        return self._work / PYTHON_STEP if self._native is None else self.saved

    def _outcome(self, run: Callable[[Any], Any]) -> Sequence[Any]:
        variables: dict[str, Any] = {}
        self._threads_in_python.append(thread := threading.get_ident())
        try:
            value = run(variables.update)
            ending: Any = None if value is WENT_ON else [value]
        except BaseException as error:
            ending = Raised(error)
        self._threads_in_python.remove(thread)
        return [ending, *(variables.get(name, UNSET) for name in self.region.outputs)]

    def _finish(self, variant: Variant, result: tuple[Any, ...], roots: Sequence[Any]) -> Any:
        number, objects, error, *values = result
        way = variant.record.exits[number]
        is_by_signal = type(error) is Raised
        error = error.error if is_by_signal else error
        if way.kind == "out of memory":
            error = error or MemoryError("there is no room for another array")
            return [Raised(error), *(UNSET for _ in self.region.outputs)]
        if way.kind in ("end", "return"):
            ending = [values.pop()] if way.kind == "return" else None
            # An attribute may not have been assigned.
            return [ending if error is None else Raised(error), *values]
        if way.kind in ("guard", "split"):
            self._charge(_EXIT_COST if way.kind == "guard" else _SPLIT_COST)
        if way.lesson is not None and way.lesson not in self.family.lessons:
            self._learn(way.lesson, variant)
        if way.kind == "guard" and isinstance(error, Exception) and not is_by_signal:
            error = None  # Python is about to make the same call, and to raise it again.
        has_failed = error is not None and way.kind == "after statement" and not is_by_signal
        failed_at = take_first_entry(error) if has_failed else None
        first = None if error is None else functools.partial(fail, error)
        calls = [
            (self._continuation(way, scope, place, handed, failed_at), namespace, handed)
            for scope, namespace, place, handed in self._frames(way, objects, values)
        ]

        def run(keep: Any, depth: int = 0) -> Any:
            rest, namespace, handed = calls[depth]
            if depth == len(calls) - 1:
                value = rest.run(namespace, handed, keep, first)
            else:
                value = rest.run(namespace, [*handed, lambda: run(id, depth + 1)], keep)
            return None if depth and value is WENT_ON else value

        outcome = self._outcome(run)
        calls.clear()  # `run` refers to itself, and so would keep the program's arrays alive.
        return outcome

    def _learn(self, lesson: Hashable, variant: Variant) -> None:
        self.family.lessons.add(lesson)
        if len(variant.record.code or "") > _LONG_CODE:
            self.family.lessons.add(self._native.records.NO_GUESSES)
        self.variants = [each for each in self.variants if each is not variant]
        self._made -= 1
        vars(self).pop("enter", None)

    def _frames(self, way: Exit, objects: Sequence[Any], values: list[Any]) -> list[Any]:
        frames, region = [], self.region
        for place in way.places:
            named, looping = len(place.names), len(place.names) + place.loops
            handed = values[: looping + len(place.evaluated)]
            del values[: len(handed)]
            handed[named:looping] = map(Remaining, handed[named:looping])
            if place.function is None:
                scope, namespace = region.scope, objects[0]
                for at, name in enumerate(place.names):
                    if handed[at] is UNSET and name in region.inputs:
                        handed[at] = objects[1 + region.inputs.index(name)]
            else:
                function = objects[place.function]
                scope, namespace = scope_of(function) or region.scope, function.__globals__
            frames.append((scope, namespace, place, handed))
        return frames

    def _continuation(
        self,
        way: Exit | None,
        scope: Scope,
        place: Place,
        handed: Sequence[Any],
        failed_at: NodeKey | None = None,
    ) -> Continuation:
        kind = way.kind if way else "split"
        unset = frozenset(
            [n for n, value in zip(place.names, handed, strict=False) if value is UNSET]
        )
        key = kind, scope, place, unset, self.on, failed_at
        if key not in self._continuations:
            is_own = place.function is None
            block = self.region.statements if is_own else scope.node.body
            generation = self.generation + (kind != "split")
            rewriter = self.policy.rewriter(self.family, generation, None if way else self._parts)
            if way is None:
                rewriter.left_to_python.update(block[: (self._split or 0) + 1])
            if kind == "statement":
                *outer, first = place.path
                paths = ((*outer, int(first) + at) for at in range(place.span))
                block, place = [statement_at(block, e) for e in paths], place._replace(path=(0,))
            self._continuations[key] = Continuation(
                scope,
                block,
                place,
                frozenset(self.region.outputs) if is_own else NOTHING,
                rewriter,
                unset,
                reenters=self.on and generation <= _MOST_GENERATIONS,
                skips=kind == "after statement" and place.callee is None,
                failed_at=failed_at,
            )
        return self._continuations[key]

    def _call_back(self, variant: Variant, number: int, objects: Any, _: None, *values: Any) -> Any:
        """Run a statement for machine code, or just let Python's signals and threads have a turn.

        Return whether the code may go on, and after a statement also what that has assigned.
        """
        way = variant.record.exits[number]
        if variant.record.placement is None:
            return self._run_for(variant, way, objects, values)
        border = self._native.own_arrays.borders().current()
        with border.paused(copies=way.kind != "poll"):
            answer = self._run_for(variant, way, objects, values)
        if way.kind == "poll" or always_compiles() or border.repays(self._saved[0]):
            return answer
        if variant.record.placement.is_own:
            self.on, self.reason = False, "it goes back to Python too often"
        else:
            self._learn(self._native.records.NOT_ON_GPU, variant)
        return False, *answer[1:]

    def _run_for(self, variant: Variant, way: Exit, objects: Any, values: Sequence[Any]) -> Any:
        if way.kind == "poll":
            roots = objects[: 1 + len(self.region.inputs)]
            has_moved = variant.trials.are_open and self._try_gpu(variant, roots, is_poll=True)
            return not (has_moved or variant.is_stale(objects))
        ((scope, namespace, place, handed),) = self._frames(way, objects, list(values))
        rest = self._continuation(way, scope, place, handed)
        variables: dict[str, Any] = {}
        before = variant.snapshot(objects)
        self._threads_in_python.append(thread := threading.get_ident())
        try:
            rest.run(namespace, handed, variables.update)
        finally:
            self._threads_in_python.remove(thread)
        own = [(id(namespace), name) for name in rest.assigned if name not in scope.local]
        results = [variables.get(name, namespace.get(name)) for name in rest.assigned]
        goes_on = self._charge(_CALL_OUT_COST) and not variant.has_changed(objects, own, before)
        return goes_on, *results
