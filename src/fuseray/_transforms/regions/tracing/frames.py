"""The variables of a region while it is traced, and how they are handed back to Python.

Local variables lie in frames, one for each function that is being inlined. Globals and attributes
that the region assigns are *external* variables: it stores them when it leaves or calls Python.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...._codegen.ir import Block, Value
from ..native import layout, own_arrays
from ..native.inputs import READ_ERRORS, READERS, Inputs, Route, is_users_class
from ..native.records import Exit
from ..python.region import UNSET, NodeKey, Place, Region, key_of
from ..python.scopes import NOTHING, Names, Scope
from . import arrays, models, nests
from .boxes import Boxer, Unboxer, items_of
from .machine import OWN_ARRAYS, Checkpoint, Machine, TraceAgainError, refuse
from .sizes import Size
from .values import (
    HOLDERS,
    Array,
    Known,
    NewList,
    NotOnGpuError,
    Real,
    Scalar,
    Selection,
    data_of,
    parts,
    reached,
    type_of,
)

_CONVERTED = "host", "inner"
_OTHER_DEVICE = "it works on an array that is not on the default device"


class Unread(NamedTuple):
    """A variable of the region that still has the value it came with."""

    at: int


@dataclass(eq=False)
class Frame:
    scope: Scope
    variables: dict[str, Any]
    namespace: int
    """The input that has its globals."""
    function: Known | None = None
    is_resumable: bool = True
    """Whether Python could go on from inside it, and then hand its result to its caller."""
    outer_loops: int = 0
    path: list[int | str] = field(default_factory=list)
    iterations: list[Any] = field(default_factory=list)
    """What is left of each `for` loop around the statement."""
    loops: list[Any] = field(default_factory=list)
    returns: Any = None
    result: Any = None
    has_returned: bool = False
    called_at: tuple[Any, ...] = ()
    depth: int = 0
    """Of the block that its body starts in."""

    # Of the present statement.
    statement: ast.stmt | None = None
    live: Names = NOTHING
    live_later: Names = NOTHING
    started: int = 0
    operands: list[Any] = field(default_factory=list)
    evaluated: dict[NodeKey, Any] = field(default_factory=dict)
    is_spoiled: bool = False
    """Whether it has done something that must not be done twice."""
    repeats: bool = False
    """Whether the present expression is evaluated several times, as a `while` loop's test is."""
    has_read: bool = False
    """Whether it has read something that a write could change."""
    call: ast.Call | None = None


class Frames:
    def __init__(
        self, m: Machine, region: Region, found: Inputs, general: frozenset[Route] | None
    ) -> None:
        self.m, self.region, self.found, self._general = m, region, found, general
        variables = {name: Unread(at) for at, name in enumerate(region.inputs, 1)}
        self.frames = [Frame(region.scope, variables, 0)]
        self.externals: dict[int, Any] = {}
        self.changes = 0
        """How many writes have been traced. Draws are not among them."""
        self.body: Block
        self.statements: Block
        """Of the body, what comes once the arrays have crossed a border."""
        self.end: Block
        self.mismatch: Block
        self._whole: set[Any] = set()
        self._taken_apart: set[Any] = set()
        self._values: dict[int, Any] = {}
        self._plans: dict[tuple[int, ...], Any] = {}
        self._unboxer = Unboxer(m, lambda holds: m.builder.guard(holds, self.mismatch), "input")
        m.leave, m.take_checkpoint = self._leave, self.take_checkpoint
        m.lasting_values, m.can_name = self.lasting_values, self.can_name
        m.live_values, m.note_effect = self.live_values, self.note_effect

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def is_in_recipe(self) -> bool:
        return self.found.routes[self.frame.namespace][2:3] == ("recipe",)

    # Inputs.

    def input(self, parent: int, how: str, key: Any = None, is_read: bool = True) -> int:
        found = self.found
        route = found.route(parent, how, key)
        at = found.places.get((route, is_read))
        if at is None:
            try:
                value = READERS[how](found.objects[parent], key)
            except READ_ERRORS as error:
                refuse(f"Python would raise: {error!r}")
            is_general = self._general is None or route in self._general
            is_general |= how == "inner" and bool(found.inputs[parent].is_general)
            # How far a loop has come differs from one time to the next.
            is_general |= "remaining" in route and type(value) is int
            is_general &= ("fixed", route) not in self.m.hints and how != "length"
            if type(value) is str:
                is_general = ("fixed", "text", route) in self.m.hints
            at = found.add(parent, how, key, value, is_general if is_read else None)
        return at

    def read(self, parent: int, how: str, key: Any = None) -> Any:
        """Return the value of an input."""
        return self._value_of(self.input(parent, how, key))

    def _value_of(self, at: int) -> Any:
        if at not in self._values:
            self._values[at] = self._unbox(at)
        return self._values[at]

    def _unbox(self, at: int) -> Any:
        m, description, value = self.m, self.found.inputs[at].description, self.found.objects[at]
        kind = description[0]
        if kind == "same":
            return self._value_of(description[1])
        if kind == "constant":
            return value
        if kind == "own array":
            self.use_own_arrays()
            return self._across_the_border(at) if m.has_border else self._in_numpys_view(at)
        if kind == "array" and self.found.inputs[at].how not in _CONVERTED:
            if m.is_own:
                refuse("it mixes NumPy's arrays with fuseray's")
            if m.has_border:
                return self._across_the_border(at)
        if kind == "tuple":
            return tuple(self.read(at, "item", index) for index in range(len(value)))
        if kind == "slice":
            return slice(*(self.read(at, "attribute", name) for name in ("start", "stop", "step")))
        if kind == "str" or (kind == "instance" and not self.can_take_apart(Known(at, value))):
            models.look_into(m, value, type(value))
            with m.builder.before(self.body):
                real = Real(m.entry(1, at), type(value), type(value))
            real.example = len(value) if kind == "str" else None
            return real
        if kind not in ("array", "number", "int", "address"):
            return Known(at, value)
        with m.builder.before(self.body):
            result = self._unboxer.unbox(m.entry(1, at), description, value)
            if type(value) is float and math.isnan(value):
                m.builder.store(m.words, m.integer(layout.NAN), m.entry(1, at))
        if isinstance(value, np.generic) and self.found.inputs[at].how not in _CONVERTED:
            m.foreign.add(result)
        if type(result) is Size and kind == "int":
            m.fixable[next(iter(result.terms))] = "fixed", self.found.routes[at]
        return result

    def _in_numpys_view(self, at: int) -> Any:
        host = self.read(at, "host")
        return refuse(_OTHER_DEVICE) if host is None else host

    def _across_the_border(self, at: int) -> Any:
        m, size, inner = self.m, self.read(at, "size"), self.read(at, "inner")
        if type(inner) is not Array:
            raise NotOnGpuError(_OTHER_DEVICE if m.is_own else "an array is in a mapped file")
        nbytes = own_arrays.borders().allocation_of(self.found.objects[at])[0].nbytes
        m.crossing[self.input(at, "inner")] = inner.data, nbytes, "shared" in size
        if "scalar" not in size:
            return inner
        loops, m.loops = m.loops, []
        with m.builder.before(self.statements):
            scalar = arrays.element(m, inner)
        m.loops = loops
        return scalar

    def use_own_arrays(self) -> None:
        self.m.trace_again(OWN_ARRAYS)

    def require_own(self, operands: Iterable[Any]) -> None:
        """What NumPy computes is fuseray's only if an operand is."""
        if self.m.is_own and not self.is_in_recipe and not self.has_own(operands):
            refuse("it mixes NumPy's arrays with fuseray's")

    def has_own(self, operands: Iterable[Any]) -> bool:
        return any(
            issubclass(type_of(each), np.ndarray | np.generic)
            and not (type(each) is Scalar and each in self.m.foreign)
            for each in parts(operands)
        )

    def can_take_apart(self, known: Known) -> bool:
        """Tell whether the items or attributes of an input can be inputs of their own."""
        keys = self.found.routes[known.at], type(known.object)
        if any(key in self._whole or ("fixed", "whole", key) in self.m.hints for key in keys):
            return False
        self._taken_apart.update(keys)
        return True

    def keep_whole(self, key: Any) -> None:
        """Note that the input with a route, or any of a type, is used in Python's memory."""
        self._whole.add(key)
        if key in self._taken_apart:
            self.m.trace_again(("fixed", "whole", key))

    def leave_open(self, text: str) -> None:
        """If a text is an input, trace again with code that takes any text."""
        for route, value in zip(self.found.routes, self.found.objects, strict=True):
            if value is text and len(text) > 1:
                self.m.trace_again(("fixed", "text", route))

    def can_name(self, kind: type) -> bool:
        """Tell whether a class is one of the user's, and can be found by its name."""
        name = kind.__module__, kind.__qualname__
        return is_users_class(kind) and READERS["class"](self.found.objects[0], name) is kind

    def class_of(self, kind: type) -> Known:
        return self.read(0, "class", (kind.__module__, kind.__qualname__))

    def make_real(self, short: NewList, otherwise: str) -> NoReturn:
        """Trace again, with a list in Python's memory in place of its items."""
        keys = [("real", origin) for origin in short.origins]
        if all(key in self.m.hints for key in keys):
            refuse(otherwise)
        self.m.hints.update(dict.fromkeys(keys, True))
        raise TraceAgainError

    def variable(self, name: str) -> Any:
        value = self.frame.variables.get(name, UNSET)
        return self.read(value.at, "self") if type(value) is Unread else value

    def opened(self, value: Any) -> Any:
        """Return a value as it is to pass a join."""
        return value

    def external(self, parent: int, how: str, key: Any) -> int:
        """Return the number by which a global, an attribute or a dictionary's entry is known."""
        return self.input(parent, how, key, is_read=False)

    def first_value(self, external: int) -> Any:
        parent, how, key = self.found.inputs[external][:3]
        assert parent is not None
        return self.read(parent, how, key)

    def assign_external(self, external: int, value: Any) -> None:
        self.externals[external] = value
        self.m.note_bound(external)
        self.changes += 1
        for frame in self.frames:
            frame.is_spoiled = True

    # What is alive.

    def _own_values(self, frame: Frame, names: Names) -> list[Any]:
        variables = frame.variables
        live = (value for name, value in variables.items() if name in names or name[0] == "<")
        return [*live, *frame.iterations, *frame.evaluated.values()]

    def live_values(self, later: bool = False) -> list[Any]:
        """Return all that may yet be read; with `later`, after the present statement."""
        values = list(self.externals.values())
        for frame in self.frames:
            is_done = later and frame is self.frame
            values += self._own_values(
                frame, frame.live_later | (NOTHING if is_done else frame.live)
            )
            values += () if is_done else frame.operands
        return values

    def lasting_values(self) -> list[Any]:
        """Return the values of the variables that Python may read after the region."""
        variables = self.frames[0].variables
        return [*self.externals.values(), *map(variables.get, self.region.outputs)]

    def compute_pending(self) -> None:
        nests.compute(self.m, data_of(self.live_values()))

    def release_dead(self) -> None:
        m = self.m
        present = m.builder.blocks[-1]
        if not (m.has_new_hints or m.is_void) and any(block is present for _, _, block in m.held):
            values = [*self.live_values(later=True), self.frame.result]
            values += m.checkpoint.values if m.checkpoint else ()
            every = list(parts(values))
            data = reached(each.data for each in every if type(each) is Array)
            alive = [*(each.root for each in data), *(e for e in every if type(e) in HOLDERS)]
            m.release(m.builder.blocks[-1].depth, alive)

    def note_effect(self, born: int) -> None:
        """Note a change to something that has existed since a time."""
        m = self.m
        self.changes += 1
        for frame in self.frames:
            frame.is_spoiled |= born < frame.started
        if m.checkpoint and born < m.checkpoint.time:
            m.checkpoint = None
        first = next((each for each in self.frames if not each.is_resumable), None)
        is_in_its_loop = first and len(m.loops) > first.outer_loops
        if first and is_in_its_loop and self.resumable_frames()[-1].is_spoiled:
            refuse(f"`{first.scope.name}` writes in a loop; call it in a statement of its own")

    def note_drawn(self, call: NodeKey, result: Any) -> None:
        """A draw cannot be undone, so Python is handed its result in place of the call."""
        spoiled = self.frame.is_spoiled
        changes = self.changes
        self.note_effect(0)
        self.changes = changes
        if not spoiled:
            self.note_evaluated(call, result)

    def note_evaluated(self, node: NodeKey, result: Any) -> None:
        """Python may run the statement again, with the result in place of a part of it."""
        frame = self.frame
        if not frame.repeats:
            frame.is_spoiled, frame.evaluated[node] = False, result
            frame.started = next(self.m.clock)

    # Leaving.

    def resumable_frames(self) -> list[Frame]:
        return [frame for frame in self.frames if frame.is_resumable]

    def take_checkpoint(self, kind: Any = "guard", if_free: bool = False) -> Checkpoint | None:
        """Return the way back to the present statement, unless that has already done something."""
        frames = self.resumable_frames()
        last = frames[-1]
        if last.is_spoiled:
            return None
        stores, values = tuple(self.externals), list(self.externals.values())
        places = []
        for frame in frames:
            place, handed = self.place(frame, frame.live, frame is not last)
            places.append(place)
            values += handed
        pending = [each for each in data_of(values) if each.is_pending]
        if pending and if_free:
            return None
        nests.compute(self.m, pending)
        way = Exit(kind, stores, tuple(places))
        return Checkpoint(last.started, self.m.builder.blocks[-1], way, values)

    def place(self, frame: Frame, live: Names, is_calling: bool) -> tuple[Place, list[Any]]:
        names = sorted(live & frame.scope.local)
        if frame.function is None:
            names = [name for name in names if name in self.region.variables]
        values = [self._handed(frame, name) for name in names]
        values += [each.remaining() for each in frame.iterations]
        place = Place(
            frame.function.at if frame.function else None,
            tuple(frame.path),
            tuple(names),
            len(frame.iterations),
            tuple(frame.evaluated),
            key_of(frame.call) if is_calling and frame.call else None,
        )
        return place, [*values, *frame.evaluated.values()]

    def _handed(self, frame: Frame, name: str) -> Any:
        value = frame.variables.get(name, UNSET)
        if type(value) is Selection:
            value = frame.variables[name] = self.m.gather_selection(value)
        return UNSET if type(value) is Unread else value

    def message(self, number: Value, values: Iterable[Any], boxer: Boxer) -> Value:
        """Return the tuple that `records.Exit` describes."""
        m = self.m
        inputs = m.builder.address_of(m.builder.pointer(1))
        # Making the values may raise, so the exception is read after that.
        ready = [boxer.box(each) if boxer.converts else each for each in values]
        return boxer.pack([m.atom(number), inputs, m.word(m.state, layout.ERROR), *ready])

    def store(self, stores: tuple[int, ...], values: Sequence[Any], boxer: Boxer) -> list[Any]:
        """Assign the first values to the external variables in `stores`, and return the rest."""
        m, inputs = self.m, self.found.inputs
        if stores:
            steps = (
                (at, inputs[at].parent, inputs[at].key, inputs[at].how == "entry") for at in stores
            )
            plan = m.object(self._plans.setdefault(stores, tuple(steps)))
            boxed = items_of(m, boxer.pack(values[: len(stores)]))
            objects = m.builder.address_of(m.builder.pointer(1))
            m.run("store", objects, plan, len(stores), boxed, m.object(UNSET))
        return list(values[len(stores) :])

    def _leave(self, checkpoint: Checkpoint) -> None:
        boxer = checkpoint.boxer or Boxer(self.m, goes_on=False)
        values = self.store(checkpoint.exit.stores, checkpoint.values, boxer)
        self.give(self.message(self.m.exit_number.get(), values, boxer))

    def give(self, result: Value) -> None:
        self.m.result.set(result)
        self.m.builder.jump_past(self.end)

    def finish(self, returned: Sequence[Any] = ()) -> None:
        """End the region, by a `return` if there is a value."""
        m, frame = self.m, self.frames[0]
        outputs = [
            self._handed(frame, name) if name in frame.live_later or not returned else UNSET
            for name in self.region.outputs
        ]
        values = [*self.externals.values(), *outputs, *returned]
        nests.compute(m, data_of(values))
        made = (each for each in data_of(values) if each.source == "new")
        m.costs["new bytes"] += sum(
            nests.typical(m.times(*e.shape, e.dtype.itemsize)) for e in made
        )
        boxer = Boxer(m, goes_on=False)
        if self.externals:
            way = Exit("return" if returned else "end", tuple(self.externals), ())
            values = self.store(way.stores, values, boxer)
            self.give(self.message(m.integer(m.number_of(way)), values, boxer))
        else:
            ending = boxer.pack([values.pop()], as_list=True) if returned else None
            self.give(boxer.pack([ending, *values]))
