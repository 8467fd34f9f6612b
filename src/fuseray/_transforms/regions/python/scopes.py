"""What the text of a function or module says about its variables.

A region hands its variables to machine code and takes them back. `Scope` tells which those are:

    def f(a, n):
        for i in range(n):        reads a and n before it assigns them: they go in
            t = a[i] * 2          assigns i and t
            a[i] = t
        return i                  only i is live afterwards: it comes back
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from .facts import (
    DEFINITIONS,
    SEES_THE_FRAME,
    facts_of,
    own_nodes,
    read,
    resized_in_place,
    statements_in,
)
from .facts import NOTHING as NOTHING
from .facts import Names as Names
from .facts import assigned as assigned
from .facts import blocks_of as blocks_of

Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef
Loop: TypeAlias = ast.For | ast.While

_TAKES_THE_FRAME = frozenset({"_getframe", "currentframe", "f_locals", "set_trace", "bmat"})
_NEEDS_THE_FRAME = SEES_THE_FRAME | _TAKES_THE_FRAME | {"super", "__class__"}
_RAISED_ELSEWHERE = "Warning", "KeyboardInterrupt", "TimeoutError", "MemoryError"
_MOVABLE = {
    ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.If, ast.For, ast.While, ast.Pass,
    ast.Break, ast.Continue, ast.Return, ast.Raise, ast.Assert, ast.Global, ast.Try, ast.With,
}  # fmt: skip
_TIED = frozenset(
    {*ast.stmt.__subclasses__(), ast.Yield, ast.YieldFrom, ast.Await, ast.NamedExpr} - _MOVABLE
)
_KEYWORDS = {
    "NamedExpr": ":=", "FunctionDef": "def", "ClassDef": "class", "Delete": "del",
    "ImportFrom": "import", "YieldFrom": "yield", "TryStar": "try", "TypeAlias": "type",
}  # fmt: skip


def parameters_of(function: Function) -> list[str]:
    given = function.args
    every = (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg)
    return [each.arg for each in every if each]


def leaves_loop(statement: ast.stmt) -> bool:
    """Tell whether a statement has a `break` or `continue` of a loop around it."""
    if facts_of(statement).kinds.isdisjoint((ast.Break, ast.Continue)):
        return False
    inner = statement.orelse if isinstance(statement, Loop) else statements_in(statement)
    return isinstance(statement, ast.Break | ast.Continue) or any(map(leaves_loop, inner))


class Liveness:
    """For each statement, the variables whose values may still be read before and after it."""

    def __init__(
        self, body: Sequence[ast.stmt], always: Names = NOTHING, every: Names = NOTHING
    ) -> None:
        """`every` has the variables that a call of `locals` or the like reads."""
        self.before: dict[ast.AST, Names] = {}
        self.after: dict[ast.AST, Names] = {}
        self.at_head: dict[ast.AST, Names] = {}
        """For a loop, before each turn."""
        self._always, self._every, self._jumps = always, every, (NOTHING, NOTHING)
        self.at_start = self._block(body, always)

    def _reads(self, *nodes: ast.AST | None) -> Names:
        names = NOTHING.union(
            *(facts_of(n).read if isinstance(n, ast.stmt) else read(n) for n in nodes)
        )
        return names if names.isdisjoint(SEES_THE_FRAME) else names | self._every

    def _block(self, block: Sequence[ast.stmt], live: Names) -> Names:
        for statement in reversed(block):
            self.after[statement] = live = live | self._always
            self.before[statement] = live = self._statement(statement, live) | self._always
        return live

    def _statement(self, node: ast.stmt, live: Names) -> Names:
        if isinstance(node, ast.If):
            branches = self._block(node.body, live) | self._block(node.orelse, live)
            return branches | self._reads(node.test)
        if isinstance(node, Loop):
            return self._loop(node, live)
        if isinstance(node, ast.Break | ast.Continue):
            return self._jumps[isinstance(node, ast.Continue)]
        if isinstance(node, ast.Return | ast.Raise):
            return self._reads(node)
        if isinstance(node, ast.Assign | ast.AugAssign):
            # A `:=` may be passed over.
            is_sure = ast.NamedExpr not in facts_of(node).kinds
            return (live - assigned(node) if is_sure else live) | self._reads(node)
        if isinstance(node, DEFINITIONS) or not any(blocks_of(node)):
            return live | self._reads(node)
        # An exception may leave `try` and `with` at any point, and the function still goes on.
        outer, (on_break, on_continue) = self._always, self._jumps
        inner = statements_in(node)
        clauses = self._reads(*(each for each in ast.iter_child_nodes(node) if each not in inner))
        later = [*getattr(node, "finalbody", ()), *getattr(node, "orelse", ())]
        self._always = live = live | clauses | self._reads(*later) | on_break | on_continue
        starts = [self._block(getattr(part, field), live) for part, field in blocks_of(node)]
        self._always = outer
        return live.union(*starts)

    def _loop(self, node: Loop, live: Names) -> Names:
        outer, is_for = self._jumps, isinstance(node, ast.For)
        header = node.target if isinstance(node, ast.For) else node.test
        head = self._block(node.orelse, live) | self._reads(header)
        head |= self.at_head.get(node, NOTHING)
        while True:
            self._jumps = live, head
            turn = self._block(node.body, head) - (assigned(header) if is_for else NOTHING)
            if turn <= head:
                break
            head |= turn
        self._jumps, self.at_head[node] = outer, head
        return head | self._reads(getattr(node, "iter", None))


class Scope:
    """A function or a module. A module has no `local` names: all its variables are globals."""

    def __init__(
        self,
        node: Function | ast.Module,
        filename: str,
        outer: Scope | None = None,
        always_live: Names = NOTHING,
    ) -> None:
        self.node, self.filename, self.outer, self._always_live = node, filename, outer, always_live
        self.name: str = getattr(node, "name", "<module>")
        self.parameters = [] if isinstance(node, ast.Module) else parameters_of(node)

    def _nodes(self, *kinds: type) -> list[Any]:
        having = (each for each in self.node.body if not facts_of(each).kinds.isdisjoint(kinds))
        return [node for node in own_nodes(having) if isinstance(node, kinds)]

    @functools.cached_property
    def _global(self) -> Names:
        return _declared(self._nodes(ast.Global))

    @functools.cached_property
    def _closures(self) -> list[ast.AST]:
        return [node for each in self.node.body for node in facts_of(each).closures]

    @functools.cached_property
    def _words(self) -> Names:
        return NOTHING.union(*(facts_of(each).words for each in self.node.body))

    @functools.cached_property
    def _mere_variables(self) -> Names:
        """Those that are only named like a function that sees the frame: `for dir in range(2)`."""
        names = self._words & SEES_THE_FRAME & assigned(*self.node.body).union(self.parameters)
        called = [each.func for each in self._nodes(ast.Call)] if names else []
        return names - {getattr(e, "id", None) or getattr(e, "attr", None) for e in called}

    @property
    def sees_its_frame(self) -> bool:
        return not self._words.isdisjoint(SEES_THE_FRAME - self._mere_variables | _TAKES_THE_FRAME)

    @functools.cached_property
    def own(self) -> Names:
        if isinstance(self.node, ast.Module):
            return NOTHING
        return assigned(*self.node.body).union(self.parameters) - self._global

    @functools.cached_property
    def local(self) -> Names:
        """Its own variables, and those of the functions around it."""
        return self.own | ((self.outer.local if self.outer else NOTHING) - self._global)

    @functools.cached_property
    def _shared(self) -> Names:
        """The variables that another function may assign."""
        if not self.local:
            return NOTHING
        around = self.outer._shared if self.outer else NOTHING
        inner = (n for each in self._closures for n in ast.walk(each) if type(n) is ast.Nonlocal)
        return around | _declared([*self._nodes(ast.Nonlocal), *inner])

    @functools.cached_property
    def _captured(self) -> Names:
        return read(*self._closures) & self.local if self.local else NOTHING

    @functools.cached_property
    def _resized(self) -> Names:
        nodes = self._nodes(ast.Expr) if "resize" in self._words else ()
        return self.local.intersection(map(resized_in_place, nodes))

    @functools.cached_property
    def live(self) -> Liveness:
        is_taken = self.local and not self._words.isdisjoint(_TAKES_THE_FRAME)
        always = self.local if is_taken else self._always_live | self._captured
        return Liveness(self.node.body, always, self.local)

    @functools.cached_property
    def deleted(self) -> Names:
        """The variables that may become unbound again."""
        caught = (each.name for each in self._nodes(ast.ExceptHandler) if each.name)
        return assigned(*self._nodes(ast.Delete)).union(caught)

    @functools.cached_property
    def _bound_by_others(self) -> Names:
        """The variables that something other than an `except` binds."""
        stored = (each.id for each in self._nodes(ast.Name) if type(each.ctx) is ast.Store)
        return self.local.intersection([*stored, *self.parameters])

    def exposed(self, statements: Sequence[ast.stmt]) -> Names:
        """Return the local variables that the statements may read before they assign them."""
        return Liveness(statements).at_start & self.local

    def obstacle(self, statement: ast.stmt) -> str:
        """Say why a statement has to run in this scope's own frame, if it has to."""
        facts = facts_of(statement)
        if tied := facts.kinds & _TIED:
            kind = min(each.__name__ for each in tied)
            word = "async" if kind.startswith("Async") else _KEYWORDS.get(kind, kind.lower())
            return f"it has `{word}` inside"
        if not facts.kinds.isdisjoint((ast.Try, ast.With)):
            for node in own_nodes([statement]):
                if what := _unknown_block(node):
                    return f"it has {what} inside"
                if type(node) is ast.ExceptHandler and node.name in self._bound_by_others:
                    return f"its `except` unbinds `{node.name}`, which has other uses"
        private = {each for each in facts.words if each[:2] == "__" != each[-2:]}
        of_frame = facts.words & _NEEDS_THE_FRAME
        of_frame -= self._mere_variables if of_frame else NOTHING
        if names := private | of_frame | (facts.words & self._shared):
            return f"`{min(names)}` means something only in its own function"
        if facts.counts_frames:
            return "it has `stacklevel` or `resize` inside"
        if resized := facts.assigned & self._resized:
            # From Python 3.14 on, reading a variable that may be unbound adds a reference.
            return f"it assigns `{min(resized)}`, which is resized in place"
        if ast.AnnAssign in facts.kinds and isinstance(self.node, ast.Module):
            return "it annotates a global"
        if any(type(each) is not ast.Lambda for each in facts.closures):
            return "it makes a generator"
        if facts.closures and (shared := read(*facts.closures) & self.local):
            return f"it has a `lambda` that uses `{min(shared)}`"
        if written := facts.assigned & self._captured:
            return f"it assigns `{min(written)}`, which an inner function reads"
        return ""


def _unknown_block(node: Any) -> str:
    """Machine code runs the body of a `try` as if that stood alone, and Python does all raising.

    But machine code issues no warnings, and meets signals and a lack of memory at other statements.
    """
    if type(node) is ast.Try:
        caught = (
            each for handler in node.handlers for each in ast.walk(handler.type or ast.Pass())
        )
        names = (getattr(each, "id", None) or getattr(each, "attr", "") for each in caught)
        unseen = next((name for name in names if name.endswith(_RAISED_ELSEWHERE)), "")
        return "`finally`" if node.finalbody else unseen and f"`except {unseen}`"
    return "`with`" * (type(node) is ast.With and not all(map(_is_for_silence, node.items)))


def _is_for_silence(item: ast.withitem) -> bool:
    """Tell whether it reads like `np.errstate(divide="ignore")`."""
    match item:
        case ast.withitem(ast.Call(ast.Attribute(ast.Name(), "errstate"), [], keywords), None):
            return all(getattr(each.value, "value", None) == "ignore" for each in keywords)
    return False


def _declared(declarations: Iterable[ast.Global | ast.Nonlocal]) -> Names:
    return frozenset(name for each in declarations for name in each.names)


def function_scope(
    name: str,
    body: list[ast.stmt],
    parameters: Iterable[str] | ast.arguments,
    filename: str,
    outer: Scope | None = None,
) -> Scope:
    """Return the scope of a function that has no `def`: a lambda, or a comprehension."""
    node: Any = ast.parse("def f(): pass").body[0]
    node.name, node.body = name, body
    if isinstance(parameters, ast.arguments):
        node.args = parameters
    else:
        node.args.args = [ast.arg(each) for each in parameters]
    return Scope(node, filename, outer)
