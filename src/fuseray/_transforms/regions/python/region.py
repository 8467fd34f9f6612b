"""A region: one loop, or a run of statements without loops, and the places inside it."""

from __future__ import annotations

import ast
import enum
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from .facts import own_nodes
from .scopes import Loop, Scope, assigned


class Marker(enum.Enum):
    UNSET = "a variable that is not bound, or that the region has not assigned"
    WENT_ON = "the region ended with no `return`"


UNSET, WENT_ON = Marker

Path: TypeAlias = tuple[int | str, ...]
"""Leads to a statement: `(2, "body", 0)` is the first one in the body of the third. The last index
may be one past the end of its block."""
NodeKey: TypeAlias = tuple[int, int, int | None, int | None]
"""Finds an expression by where its text starts and ends."""


def key_of(node: ast.expr | ast.stmt) -> NodeKey:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


class Place(NamedTuple):
    """Where Python is to go on in one function, and what it is handed."""

    function: int | None
    """Which input is the inlined function, or None for the region's own."""
    path: Path
    names: tuple[str, ...]
    loops: int
    """How many `for` loops the path leads into. What is left of each follows the variables."""
    evaluated: tuple[NodeKey, ...]
    """Calls that must not be made twice. Their results come last."""
    callee: NodeKey | None = None
    """The call that the next place lies in."""
    span: int = 1
    """How many statements Python is to run, if machine code goes on after them."""


@dataclass(eq=False)
class Region:
    scope: Scope
    statements: Sequence[ast.stmt]

    @property
    def is_loop(self) -> bool:
        return isinstance(self.statements[0], Loop)

    @property
    def is_outer_loop(self) -> bool:
        first = self.statements[0]
        loops = (each for each in own_nodes(self.scope.node.body) if isinstance(each, Loop))
        return self.is_loop and not any(
            e.lineno < first.lineno <= (e.end_lineno or 0) for e in loops
        )

    @functools.cached_property
    def inputs(self) -> list[str]:
        return sorted(self.scope.exposed(self.statements))

    @functools.cached_property
    def variables(self) -> frozenset[str]:
        return assigned(*self.statements).union(self.inputs)

    @functools.cached_property
    def outputs(self) -> list[str]:
        if not self.scope.local:
            return []
        live = self.scope.live.after[self.statements[-1]]
        return sorted(assigned(*self.statements) & self.scope.local & live)

    @functools.cached_property
    def text(self) -> str:
        """All that the region's machine code depends on, apart from its inputs."""
        nodes = [each for statement in self.statements for each in ast.walk(statement)]
        used = {each.id for each in nodes if isinstance(each, ast.Name)} & self.scope.local
        live = self.scope.live.before
        facts = [
            (key_of(each), sorted(live[each] & used) if used and each in live else None)
            for each in nodes
            if isinstance(each, ast.stmt | ast.Call)
        ]
        dumps = list(map(ast.dump, self.statements))
        return repr((dumps, facts, sorted(used), self.inputs, self.outputs))


def statement_at(block: Sequence[ast.stmt], path: Path) -> ast.stmt:
    found = block
    for step in path:
        found = found[step] if isinstance(step, int) else getattr(found, step)  # type: ignore[assignment]
    assert isinstance(found, ast.stmt)
    return found
