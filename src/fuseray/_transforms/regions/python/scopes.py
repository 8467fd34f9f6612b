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
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

Names: TypeAlias = frozenset[str]
Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef
Loop: TypeAlias = ast.For | ast.While

NOTHING: Names = frozenset()
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SEES_THE_FRAME = frozenset({"locals", "vars", "dir", "eval", "exec", "breakpoint"})
_TAKES_THE_FRAME = frozenset({"_getframe", "currentframe", "f_locals", "set_trace"})
_NEEDS_THE_FRAME = _SEES_THE_FRAME | _TAKES_THE_FRAME | {"super", "__class__"}
_CONSUMERS = frozenset({"sum", "min", "max", "any", "all", "tuple", "list", "sorted"})
_MOVABLE = (
    ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.If, ast.For, ast.While, ast.Pass,
    ast.Break, ast.Continue, ast.Return, ast.Raise, ast.Assert, ast.Global,
)  # fmt: skip
_TIED = (ast.Lambda, ast.Yield, ast.YieldFrom, ast.Await, ast.NamedExpr)


def blocks_of(statement: ast.AST) -> Iterator[tuple[ast.AST, str]]:
    """Yield the node and field of each list of statements directly inside a statement."""
    for field in ("body", "orelse", "finalbody"):
        if isinstance(getattr(statement, field, None), list):
            yield statement, field
    for clause in (*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
        yield clause, "body"


def _own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walk without entering definitions, or the targets of comprehensions."""
    waiting = list(nodes)
    while waiting:
        node = waiting.pop()
        yield node
        if isinstance(node, ast.comprehension):
            waiting += (node.iter, *node.ifs)
        elif not isinstance(node, (*_DEFINITIONS, ast.Lambda)):
            waiting += ast.iter_child_nodes(node)


def assigned(*nodes: ast.AST) -> Names:
    found = set()
    for node in _own_nodes(nodes):
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                found.add(node.id)
        elif isinstance(node, ast.alias):
            found.add(node.asname or node.name.partition(".")[0])
        elif isinstance(name := getattr(node, "name", None) or getattr(node, "rest", None), str):
            found.add(name)
    return frozenset(found)


def _read(*nodes: ast.AST | None) -> Names:
    found: set[str] = set()
    for node in filter(None, nodes):
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Store):
                found.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found |= _read(node.value) | {node.target.id}
        elif isinstance(node, COMPREHENSIONS):
            own = assigned(*(clause.target for clause in node.generators))
            found |= (_read(*ast.iter_child_nodes(node)) - own) | _read(node.generators[0].iter)
        else:
            found |= _read(*ast.iter_child_nodes(node))
    return frozenset(found)


def _closures(nodes: Iterable[ast.AST]) -> list[ast.AST]:
    """Return the nodes whose code may run after their statement has ended."""
    own = list(_own_nodes(nodes))
    consumed = {
        each.args[0]
        for each in own
        if isinstance(each, ast.Call) and each.args and getattr(each.func, "id", "") in _CONSUMERS
    }
    kinds = (*_DEFINITIONS, ast.Lambda, ast.GeneratorExp)
    return [each for each in own if isinstance(each, kinds) and each not in consumed]


def parameters_of(function: Function) -> list[str]:
    given = function.args
    every = (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg)
    return [each.arg for each in every if each]


def leaves_loop(statement: ast.AST) -> bool:
    """Tell whether a statement has a `break` or `continue` of a loop around it."""
    if isinstance(statement, Loop):
        return any(map(leaves_loop, statement.orelse))
    inner = (each for node, field in blocks_of(statement) for each in getattr(node, field))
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
        self._always, self._jumps = always, (NOTHING, NOTHING)

        @functools.cache
        def reads(*nodes: ast.AST | None) -> Names:
            names = _read(*nodes)
            return names if names.isdisjoint(_SEES_THE_FRAME) else names | every

        self._reads = reads
        self.at_start = self._block(body, always)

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
            return (live - assigned(node)) | self._reads(node)
        if isinstance(node, _DEFINITIONS) or not any(blocks_of(node)):
            return live | self._reads(node)
        # An exception may leave `try` and `with` at any point, and the function still goes on.
        outer, (on_break, on_continue) = self._always, self._jumps
        inner = {each for part, field in blocks_of(node) for each in getattr(part, field)}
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

    def _declared(self, kind: type[ast.Global | ast.Nonlocal], nodes: Iterable[ast.AST]) -> Names:
        return frozenset(name for each in nodes if isinstance(each, kind) for name in each.names)

    @functools.cached_property
    def _global(self) -> Names:
        return self._declared(ast.Global, _own_nodes(self.node.body))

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
        return around | self._declared(ast.Nonlocal, ast.walk(self.node))

    @functools.cached_property
    def _captured(self) -> Names:
        return _read(*_closures(self.node.body)) & self.local

    @functools.cached_property
    def live(self) -> Liveness:
        always = self._always_live | self._captured
        nodes = _own_nodes(self.node.body)
        if self.local and any(getattr(each, "attr", "") in _TAKES_THE_FRAME for each in nodes):
            always = self.local
        return Liveness(self.node.body, always, self.local)

    @functools.cached_property
    def deleted(self) -> Names:
        """The variables that may become unbound again."""
        nodes = list(_own_nodes(self.node.body))
        return assigned(*(each for each in nodes if isinstance(each, ast.Delete))).union(
            each.name for each in nodes if isinstance(each, ast.ExceptHandler) and each.name
        )

    def exposed(self, statements: Sequence[ast.stmt]) -> Names:
        """Return the local variables that the statements may read before they assign them."""
        return Liveness(statements).at_start & self.local

    def obstacle(self, statement: ast.stmt) -> str:
        """Say why a statement has to run in this scope's own frame, if it has to."""
        for node in _own_nodes([statement]):
            name = getattr(node, "id", None) or getattr(node, "attr", "")
            is_private = name.startswith("__") and not name.endswith("__")
            if isinstance(node, ast.stmt) and not isinstance(node, _MOVABLE):
                return f"line {node.lineno} has a `{ast.unparse(node).split()[0].strip(':')}`"
            if isinstance(node, _TIED):
                return f"line {node.lineno} has a `lambda`, `yield`, `await` or `:=`"
            if name in _NEEDS_THE_FRAME or is_private or name in self._shared:
                return f"`{name}` means something only in its own function"
        if _closures([statement]):
            return "it makes a generator"
        if written := assigned(statement) & self._captured:
            return f"it assigns `{min(written)}`, which an inner function reads"
        return ""
