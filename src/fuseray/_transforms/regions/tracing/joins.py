"""Where paths of the program meet: after `if`, at the head of a loop, after `break` or `return`.

Each path writes its values to the machine's variables, and the code after the join reads them:

    if c:                  slot.put(0)
        x = 0                                      afterwards x is a Choice of an int and a float64
    else:                  slot.put(a[i])
        x = a[i]

What all paths agree on stays known, such as an array's shape. A loop's head is traced before the
path back to it, so it goes by what the last pass has found.
"""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from ...._codegen.ir import BOOL, I64, Block, DType, Value, where
from ...._codegen.maths.conversion import from_parts, part_dtype, parts_of
from ..python.region import UNSET
from . import memory, nests, scalars
from .frames import Frames
from .machine import Checkpoint, Machine, refuse
from .sizes import LEAST, LONGEST, MOST, Size, example_of, highest, is_visible, lowest
from .values import (
    Array,
    Character,
    Choice,
    Data,
    Known,
    NewList,
    Opaque,
    Real,
    Scalar,
    data_of,
    describe,
    is_constant,
    is_number,
    parts,
    type_of,
    whole,
)

_VARIES, _AS_AT_ENTRY = "varies", "as at entry"
_MOST_KINDS, _GROWN_LENGTH = 6, 50_000
_ADDRESSES = 3
"""An array's fields are its address, owner and handle, and then its lengths and strides."""


def kind_of(value: Any) -> tuple[Any, ...]:
    if is_number(value):
        return "number", type_of(value)
    if type(value) is Array:
        ones = tuple(length == 1 for length in value.shape)
        order = memory.common_order([value], value.ndim)
        return "array", value.dtype, order, ones, value.data.is_writeable
    if type(value) in (tuple, NewList):
        return type_of(value).__name__, len(value if type(value) is tuple else value.items)
    if type(value) is Known:
        return "known", value.at
    if type(value) is Real:
        return "real", value.type, value.family
    if type(value) is Character:
        return ("character",)
    if type(value) is Opaque:
        return "opaque", value.producer
    if type(value) is slice or not is_constant(value):
        refuse(f"it keeps {describe(value)} from one branch or turn to the next")
    return "constant", type(value), value


def tag_of(m: Machine, value: Any) -> int:
    return m.tags.setdefault(kind_of(value), len(m.tags))


class _Option:
    """What a slot has been given of one kind."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.fields: list[Any] = []
        self.examples: list[int | None] = []
        self.bounds = MOST, LEAST
        self.items: list[Slot] = []
        self.held: int | None = None
        self.origins: frozenset[Hashable] = frozenset()
        self.is_plain = True
        """Whether it was always an array that is an object, or a list that is none yet."""


class Slot:
    def __init__(self, m: Machine) -> None:
        self.m = m
        self.options: dict[tuple[Any, ...], _Option] = {}
        self._variables: dict[Hashable, Value] = {}

    def _variable(self, key: Hashable, dtype: DType) -> Value:
        if (key, dtype) not in self._variables:
            self._variables[key, dtype] = self.m.builder.declare("variable", dtype)
        return self._variables[key, dtype]

    def _get(self, key: Hashable, dtype: DType = I64) -> Value:
        return self.m.builder.effect("get", dtype, (self._variable(key, dtype),))

    def _set(self, key: Hashable, value: Value, is_active: Value | None) -> None:
        if is_active is not None:
            value = where(is_active, value, self._get(key, value.dtype))
        self.m.builder.effect("set", BOOL, (self._variable(key, value.dtype), value))

    def _option(self, kind: tuple[Any, ...], model: Any) -> _Option:
        if kind not in self.options:
            if len(self.options) == _MOST_KINDS:
                refuse("a variable takes too many different types")
            self.options[kind] = option = _Option(model)
            if kind[0] in ("tuple", "list"):
                option.items = [Slot(self.m) for _ in range(kind[1])]
        return self.options[kind]

    def put(
        self, value: Any, holds: list[tuple[int, Value]], is_active: Value | None = None
    ) -> None:
        """`holds` collects the objects that are to be kept alive, and their places."""
        m = self.m
        if type(value) is Choice:
            for tag, each in value.options.items():
                is_it = value.tag.eq(tag)
                self.put(each, holds, is_it if is_active is None else is_it & is_active)
            return
        if m.is_own and type(value) is Scalar and value in m.foreign:
            refuse("a variable has one of NumPy's scalars, and then one of fuseray's")
        kind = kind_of(value)
        option = self._option(kind, value)
        self._set("tag", m.integer(tag_of(m, value)), is_active)
        owner = None
        if kind[0] == "number":
            for at, part in enumerate(parts_of(scalars.natural(m, value))):
                self._set(at, part, is_active)
            if kind[1] is int:
                least, most = option.bounds
                option.bounds = min(least, lowest(value)), max(most, highest(value))
                option.examples = option.examples or [example_of(value)]
        elif kind[0] == "array":
            owner = self._put_array(value, kind, option, is_active)
            option.is_plain &= value.is_object or value.data.owner is None
        elif kind[0] == "list":
            self._set(kind, m.integer(0) if value.handle is None else value.handle, is_active)
            option.is_plain &= value.handle is None
            option.origins |= value.origins
        elif kind[0] == "character":
            self._set(kind, value.code, is_active)
        elif kind[0] in ("real", "opaque"):
            self._set(kind, owner := value.address, is_active)
        for slot, item in zip(
            option.items, getattr(value, "items", value) if option.items else (), strict=True
        ):
            slot.put(item, holds, is_active)
        if owner is not None:
            option.held = option.held or m.new_slot()
            holds.append((option.held, owner if is_active is None else where(is_active, owner, 0)))

    def _put_array(self, array: Array, kind: Any, option: _Option, is_active: Any) -> Value | None:
        m, data, zero = self.m, array.data, self.m.integer(0)
        if data.owner is None:
            m.hint(("heap", data.root.origin))
        assert data.memory is not None
        start = m.builder.address_of(data.memory)
        start += m.integer(memory.offset(m, array) * data.dtype.itemsize)
        handle = zero if array.is_view or data.handle is None else data.handle
        strides = [
            0 if n == 1 else s for n, s in zip(array.shape, memory.strides_of(array), strict=True)
        ]
        sizes = [*array.shape, *strides]
        fields = (start, zero if data.owner is None else data.owner, handle, *map(m.integer, sizes))
        for at, field in enumerate(fields):
            self._set((kind, at), field, is_active)
        option.examples = option.examples or list(map(example_of, sizes))
        earlier = option.fields or sizes
        option.fields = [a if a == b else _VARIES for a, b in zip(earlier, sizes, strict=True)]
        return None if data.source == "input" else fields[1]

    def get(self, holds_until_dead: bool) -> Any:
        values = {
            self.m.tags.setdefault(kind, len(self.m.tags)): self._value(
                kind, option, holds_until_dead
            )
            for kind, option in self.options.items()
        }
        if len(values) == 1:
            return next(iter(values.values()))
        choice = Choice(self._get("tag"), values)
        for tag, value in values.items():
            for data in data_of([value]):
                data.exists_if = (choice.tag.eq(tag), *data.exists_if)
        return choice

    def _value(self, kind: tuple[Any, ...], option: _Option, holds_until_dead: bool) -> Any:
        m = self.m
        if kind[:2] == ("number", int):
            return m.atom(self._get(0), *option.bounds, *option.examples or [None])
        if kind[0] == "number":
            dtype = np.dtype(kind[1])
            fields = range(2 if dtype.kind == "c" else 1)
            return Scalar(kind[1], from_parts([self._get(at, part_dtype(dtype)) for at in fields]))
        if kind[0] in ("tuple", "list"):
            items = [slot.get(holds_until_dead) for slot in option.items]
            if kind[0] == "tuple":
                return tuple(items)
            handle = None if option.is_plain else self._get(kind)
            return NewList(items, len(m.builder.blocks), 0, handle, option.origins)
        if kind[0] == "character":
            return Character(self._get(kind))
        value: Any
        if kind[0] == "real":
            holder = value = Real(self._get(kind), *kind[1:])
        elif kind[0] == "opaque":
            holder = value = Opaque(self._get(kind), kind[1])  # type: ignore[assignment]
        elif kind[0] == "array":
            holder = (value := self._array(kind, option)).data  # type: ignore[assignment]
        else:
            return option.model
        if holds_until_dead and option.held:
            m.held.append((holder, option.held, m.builder.blocks[-1]))
        return value

    def _array(self, kind: tuple[Any, ...], option: _Option) -> Array:
        m, (_, dtype, order, ones, is_writeable) = self.m, kind
        sizes = [
            field
            if field is not _VARIES and is_visible(field)
            else m.atom(
                self._get((kind, _ADDRESSES + at)), -LONGEST * (at >= len(ones)), LONGEST, example
            )
            for at, (field, example) in enumerate(zip(option.fields, option.examples, strict=True))
        ]
        data = Data(dtype, tuple(sizes[: len(ones)]), order, strides=tuple(sizes[len(ones) :]))
        start, data.owner, data.handle = (self._get((kind, at)) for at in range(_ADDRESSES))
        data.memory, data.source, data.born = m.builder.memory_at(start), "unknown", next(m.clock)
        data.is_writeable = is_writeable
        data.handle = data.owner if option.is_plain else data.handle
        return whole(data)

    def summary(self) -> dict[Any, Any]:
        """Return what the next pass needs to know, with nothing in it that belongs to this one."""
        return {
            kind: (
                [_AS_AT_ENTRY if type(field) is Size else field for field in option.fields],
                option.examples if kind[0] == "array" else [],
                [slot.summary() for slot in option.items],
                option.model if kind[0] in ("known", "constant") else None,
                option.is_plain,
            )
            for kind, option in self.options.items()
        }

    def widen(self, summary: dict[Any, Any]) -> None:
        """Expect at a loop's head all that the last pass has brought there."""
        for kind, (fields, examples, items, model, is_plain) in summary.items():
            option = self._option(kind, model)
            own = option.fields or [_VARIES if each is _AS_AT_ENTRY else each for each in fields]
            option.fields = [b if b is _VARIES else a for a, b in zip(own, fields, strict=True)]
            option.examples, option.is_plain = (
                option.examples or examples,
                option.is_plain & is_plain,
            )
            for slot, each in zip(option.items, items, strict=True):
                slot.widen(each)
        for option in self.options.values():
            option.bounds = LEAST, MOST
            # An array whose length changes from turn to turn may well become large.
            for at, field in enumerate(option.fields):
                if field is _VARIES and at < len(option.fields) // 2:
                    option.examples[at] = max(option.examples[at] or 0, _GROWN_LENGTH)
            for slot in option.items:
                slot.widen({})


class Join:
    """Its variables are local names, and the numbers of external ones."""

    def __init__(self, state: Frames, key: Hashable, variables: Iterable[str | int]) -> None:
        self.state, self.m, self._key = state, state.m, ("join", state.m.here, key)
        self._slots = {
            each: Slot(self.m) for each in (*variables, *self.m.hints.get(self._key, ()))
        }
        self._result = Slot(self.m)
        self._start = self._snapshot()
        self._depth = len(self.m.builder.blocks)
        self._arrivals: list[tuple[dict[Any, Any], Any, Checkpoint | None]] = []
        self._scope: Block | None = None
        self._frame, self._is_head = state.frame, False

    def _snapshot(self) -> tuple[dict[str, Any], dict[int, Any]]:
        return self.state.frame.variables.copy(), self.state.externals.copy()

    def restore(self) -> None:
        """Go back to the variables as they were, to trace another path."""
        self._frame.variables, self.state.externals = (each.copy() for each in self._start)  # type: ignore[assignment]

    @contextlib.contextmanager
    def scope(self, is_needed: bool = True) -> Iterator[None]:
        """Open the block that `arrive` jumps out of."""
        with self.m.builder.scope() if is_needed else contextlib.nullcontext() as self._scope:
            yield

    def _current(self, variable: str | int) -> Any:
        state = self.state
        if isinstance(variable, str):
            return state.variable(variable)
        # Its first value matters only if it is ever read before it is assigned.
        is_read = ("read", *state.found.inputs[variable][:3]) in self.m.hints
        if variable not in state.externals and is_read:
            return state.first_value(variable)
        return state.externals.get(variable, UNSET)

    def arrive(self, result: Any = None) -> None:
        m, state = self.m, self.state
        others = [
            at
            for at, value in state.externals.items()
            if at not in self._slots and value is not self._start[1].get(at, UNSET)
        ]
        if others:
            m.hint(self._key, (*m.hints.get(self._key, ()), *others))
            self._slots |= {at: Slot(m) for at in others}
            # This pass is void. It goes on in order to find more.
            for at in others * bool(self._arrivals):
                self._slots[at].put(UNSET, [])
        values = {variable: state.opened(self._current(variable)) for variable in self._slots}
        self._refuse_shared_lists([result, *values.values()])
        for variable, value in values.items():
            self._leave_in_memory(value, self._slots[variable])
        nests.compute(m, data_of([result, *values.values()]))
        holds: list[tuple[int, Value]] = []
        for variable, slot in self._slots.items():
            slot.put(values[variable], holds)
        self._result.put(result, holds)
        # All references are taken before any is dropped, since variables may have been swapped.
        for _, owner in holds:
            m.run("Py_IncRef", owner)
        for place, owner in holds:
            m.run("hold", place, owner)
        m.release(self._depth)
        self._arrivals.append((values, result, m.checkpoint))
        if self._scope is not None:
            m.builder.jump_past(self._scope)

    def _leave_in_memory(self, value: Any, slot: Slot) -> None:
        """A list that grows, or the next node of a chain, would be of a new kind each time."""
        kinds = slot.options.keys()
        if type(value) is NewList and value.origins:
            if any(kind[0] == "list" and kind[1] != len(value.items) for kind in kinds):
                self.state.make_real(value, "a list changes its length")
        elif type(value) is Known and self._key[2] == "head" and self.m.can_name(type_of(value)):
            others = (self.state.found.objects[e[1]] for e in kinds if e[0] == "known")
            if any(type(each) is type_of(value) and each is not value.object for each in others):
                self.state.keep_whole(type_of(value))

    def _refuse_shared_lists(self, values: list[Any]) -> None:
        """A list that passes a join is made anew, so nothing else may refer to it."""
        lists = [each for each in parts(values) if type(each) is NewList]
        if lists:
            variables, externals = self._snapshot()
            others = [v for k, v in (variables | externals).items() if k not in self._slots]
            if self._key[2] == "return":
                others = list(externals.values())
            others += [v for frame in self.state.frames[:-1] for v in frame.variables.values()]
            every = [
                *lists,
                *(each for each in parts(others) if type(each) is NewList and each in lists),
            ]
            for each in lists:
                if every.count(each) > 1:
                    self.state.make_real(each, "two variables share a list that is made anew")

    @property
    def variables(self) -> list[str | int]:
        return list(self._slots)

    @property
    def is_reached(self) -> bool:
        return bool(self._arrivals)

    def _assign(self, variable: str | int, value: Any) -> None:
        if isinstance(variable, str):
            self._frame.variables[variable] = value
        else:
            self.state.externals[variable] = value

    def _merged(self, slot: Slot, values: list[Any], start: Any) -> Any:
        first = values[0]
        is_outer = first is start or (is_constant(first) and type(first) is not float)
        if is_outer and all(each is first for each in values):
            return first
        return slot.get(holds_until_dead=True)

    def finish(self) -> Any:
        """Take up the variables where the paths have met, and return the result."""
        self.restore()
        if not self._arrivals:
            return None
        for variable, slot in self._slots.items():
            start = self._current(variable) if self._is_bound(variable) else UNSET
            values = [each[0].get(variable, UNSET) for each in self._arrivals]
            self._assign(variable, self._merged(slot, values, start))
        checkpoints = {each[2] for each in self._arrivals}
        self.m.checkpoint = checkpoints.pop() if len(checkpoints) == 1 else None
        return self._merged(self._result, [each[1] for each in self._arrivals], None)

    def _is_bound(self, variable: str | int) -> bool:
        return variable in self._start[0] or variable in self._start[1]

    # As the head of a loop.

    def expect(self) -> None:
        """Call this after the first arrival."""
        for variable, slot in self._slots.items():
            slot.widen(self.m.hints.get((self._key, variable), {}))
        self._expected = {variable: slot.summary() for variable, slot in self._slots.items()}
        self._depth = len(self.m.builder.blocks)

    def take_up(self, is_after_loop: bool) -> None:
        self.restore()
        for variable, slot in self._slots.items():
            slot.widen({})
            self._assign(variable, slot.get(holds_until_dead=is_after_loop))

    def check_expected(self) -> None:
        for variable, slot in self._slots.items():
            if _shapes(slot.summary()) != _shapes(self._expected.get(variable, {})):
                self.m.hints[self._key, variable] = slot.summary()
                self.m.has_new_hints = True


def _shapes(summary: dict[Any, Any]) -> dict[Any, Any]:
    return {kind: (each[0], list(map(_shapes, each[2])), each[4]) for kind, each in summary.items()}
