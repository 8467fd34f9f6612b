"""What the names of one function stand for, at the point that its translation has reached.

A name that is assigned once is just its value. One that can change becomes a `MutableLocal`, which
keeps the type of its first value:

    scale = x[0] * 2         a float32 value
    total = 0.0              a float64 variable, because of the next line
    total += scale
"""

from __future__ import annotations

import builtins
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any

import numpy as np

from .._codegen.ir import Block
from .context import Context
from .memory import is_constant
from .values import MutableLocal, Typed, describe

_UNDEFINED = object()


@dataclass
class Scope:
    """The names of a function, or of one turn of a parallel loop in it."""

    assignments: Counter[str]
    names: dict[str, Any] = field(default_factory=dict)


@dataclass
class _Loop:
    continue_target: Block
    break_target: Block | None
    """A parallel loop, or the loop over groups, has no `break`."""


def _is_number(value: Any) -> bool:
    if isinstance(value, tuple):
        return bool(value) and all(map(_is_number, value))
    return isinstance(value, Typed | int | float | complex | np.generic)


def _strong(model: Any) -> Any:
    return tuple(map(_strong, model)) if isinstance(model, tuple) else replace(model, weak=False)


class Variables:
    def __init__(self, context: Context, assignments: Counter[str], function: FunctionType) -> None:
        self.context, self.builder, self.numbers = context, context.builder, context.numbers
        self.function = function
        self.scopes = [Scope(assignments)]
        self.assigned: set[str] = set()
        """The names that have a value however this point is reached."""
        self.loops: list[_Loop] = []
        self.branches = 0

    def look_up(self, name: str) -> Any:
        for scope in reversed(self.scopes):
            if name in scope.names or (name in scope.assignments and scope is self.scopes[0]):
                if name not in self.assigned:
                    raise NameError(
                        f"{name} may have no value here; assign it before the branch or loop"
                    )
                found = scope.names[name]
                return found.get() if isinstance(found, MutableLocal) else found
        found = self.look_outside(name)
        if found is _UNDEFINED:
            raise NameError(
                f"{name} is not defined here; what a parallel loop assigns lasts for one turn"
            )
        return found

    def look_outside(self, name: str) -> Any:
        """Find an enclosed, global or built-in name."""
        function, read = self.function, self.context.assumptions.read
        enclosed = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if name in enclosed:
            with suppress(ValueError):  # The cell is empty.
                return read(getattr, enclosed[name], "cell_contents")
            return _UNDEFINED
        return read(dict.get, function.__globals__, name, getattr(builtins, name, _UNDEFINED))

    def bind(self, name: str, value: Any) -> None:
        scope = self.scopes[-1]
        if any(name in outer.names and name in self.assigned for outer in self.scopes[:-1]):
            raise SyntaxError(
                f"{name} belongs to the whole group, so a parallel loop cannot assign it; "
                "use a private array, a group operation or an atomic one"
            )
        known = scope.names.get(name)
        may_change = scope.assignments[name] > 1 or (self.branches and not is_constant(value))
        if not isinstance(known, MutableLocal) and _is_number(value) and may_change:
            model = self.numbers.common([value])
            known = scope.names[name] = MutableLocal(
                self.numbers, model if scope.assignments[name] == 1 else _strong(model), name
            )
        if isinstance(known, MutableLocal):
            known.set(value)
        elif known is not None and known is not value and (self.branches or self.loops):
            raise TypeError(
                f"{name} is {describe(known)}, which cannot be replaced in a branch or loop"
            )
        else:
            scope.names[name] = value
        self.assigned.add(name)

    @contextmanager
    def turn(self, whole_loop: Block | None, variables: Mapping[str, Any]) -> Iterator[None]:
        """Translate a loop's body, in which the loop's variables stand for their values."""
        before = set(self.assigned)
        for name, value in variables.items():
            if self.scopes[-1].assignments[name] or name in self.assigned:
                raise SyntaxError(
                    f"{name} is a loop's variable here, and is assigned elsewhere too"
                )
            self.scopes[-1].names[name] = value
            self.assigned.add(name)
        with self.builder.scope() as body:
            self.loops.append(_Loop(body, whole_loop))
            barriers = self.context.machine.barriers
            yield
            self.loops.pop()
            # A group's writes end in a barrier. In a loop without any, reads can go on unhindered.
            if self.context.machine.barriers > barriers:
                self.context.finish_reads()
        self.assigned = before
