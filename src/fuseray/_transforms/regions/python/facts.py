"""What the text of a statement says, found in one walk and kept with its node.

Every statement of a program is looked at, whether it ever runs or not, so this has to be quick.
"""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

Names: TypeAlias = frozenset[str]

NOTHING: Names = frozenset()
SEES_THE_FRAME = frozenset({"locals", "vars", "dir", "eval", "exec", "breakpoint"})
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_CLOSURES = frozenset({*DEFINITIONS, ast.Lambda, ast.GeneratorExp})
_CONSUMERS = frozenset({"sum", "min", "max", "any", "all", "tuple", "list", "sorted"})
_LEAVES = frozenset({"ctx", "op", "ops", "id", "attr", "arg", "kind", "type_comment"})
_BLOCKS = ("body", "orelse", "finalbody")
_NOT_NUMBERS = (ast.JoinedStr, ast.List, ast.Tuple, ast.Dict, ast.Set)


@functools.cache
def _fields(kind: type) -> tuple[str, ...]:
    every = () if kind is ast.Constant else getattr(kind, "_fields", ())
    return tuple(field for field in every if field not in _LEAVES)


@functools.cache
def _own_fields(kind: type) -> tuple[str, ...]:
    if kind is ast.comprehension:
        return "iter", "ifs"
    return () if kind in (*DEFINITIONS, ast.Lambda) else _fields(kind)


@functools.cache
def _header_fields(kind: type) -> tuple[str, ...]:
    has_blocks = issubclass(kind, ast.stmt | ast.ExceptHandler | ast.match_case)
    return tuple(field for field in _own_fields(kind) if not (has_blocks and field in _BLOCKS))


@functools.cache
def _fields_outside_scopes(kind: type) -> tuple[str, ...]:
    return () if kind in (*_COMPREHENSIONS, *_FUNCTIONS) else _fields(kind)


def _walk(roots: Iterable[Any], fields_of: Any) -> list[Any]:
    """Like `ast.walk`, in a third of the time. Some of what it returns are names or None."""
    nodes = list(roots)
    for node in nodes:
        for field in fields_of(type(node)):
            child = getattr(node, field, None)
            if type(child) is list:
                nodes += child
            elif child is not None:
                nodes.append(child)
    return nodes


def own_nodes(roots: Iterable[ast.AST]) -> list[Any]:
    """Walk without entering definitions, or the targets of comprehensions."""
    return _walk(roots, _own_fields)


def blocks_of(statement: ast.AST) -> Iterator[tuple[ast.AST, str]]:
    """Yield the node and field of each list of statements directly inside a statement."""
    if hasattr(statement, "body") or hasattr(statement, "cases"):
        for field in _BLOCKS:
            if isinstance(getattr(statement, field, None), list):
                yield statement, field
        for clause in (*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
            yield clause, "body"


def statements_in(statement: ast.AST) -> list[ast.stmt]:
    return [each for node, field in blocks_of(statement) for each in getattr(node, field)]


def _name_assigned(node: Any) -> str | None:
    if type(node) is ast.Name:
        return None if type(node.ctx) is ast.Load else node.id
    if type(node) is ast.alias:
        return node.asname or node.name.partition(".")[0]
    return getattr(node, "name", None) or getattr(node, "rest", None)


def assigned(*nodes: ast.AST) -> Names:
    found: set[Any] = set()
    for node in nodes:
        if isinstance(node, ast.stmt):
            found |= facts_of(node).assigned
        else:
            found.update(map(_name_assigned, own_nodes([node])))
    return frozenset(found - {None})


def read(*nodes: ast.AST | None) -> Names:
    """Return the variables that nodes may read, also in the functions that they define."""
    found: set[str] = set()
    for node in _walk(nodes, _fields_outside_scopes):
        kind = type(node)
        if kind is ast.Name:
            if type(node.ctx) is not ast.Store:
                found.add(node.id)
        elif kind is ast.AugAssign and type(node.target) is ast.Name:
            found.add(node.target.id)
        elif kind in _COMPREHENSIONS:
            own = assigned(*(clause.target for clause in node.generators))
            found |= (read(*ast.iter_child_nodes(node)) - own) | read(node.generators[0].iter)
        elif kind in _FUNCTIONS:
            found |= _read_by_function(node)
        elif kind is ast.Constant or kind is ast.Call:
            found.update(_named_in_text(node))
    return frozenset(found)


def _read_by_function(node: Any) -> Names:
    """Its parameters, and what it assigns without `nonlocal`, are variables of its own."""
    body = node.body if type(node.body) is list else [node.body]
    header = [each for each in ast.iter_child_nodes(node) if each not in body]
    own = assigned(*body).union(
        e.arg for e in ast.iter_child_nodes(node.args) if type(e) is ast.arg
    )
    shared = [e.names for e in own_nodes(body) if type(e) is ast.Nonlocal]
    return read(*header) | (read(*body) - own.difference(*shared))


def _named_in_text(node: Any) -> list[str]:
    """Some libraries look in the caller's frame: `"x > @limit"`, `"y ~ x"`, `evaluate("a * b")`."""
    is_evaluated = type(node) is ast.Call
    if is_evaluated:
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        if name not in ("eval", "evaluate") or not node.args:
            return []
        node = node.args[0]
    text = getattr(node, "value", None)
    is_formula = type(text) is str and (is_evaluated or "@" in text or "~" in text)
    return re.findall(r"\w+", text) if is_formula else []  # type: ignore[arg-type]


def _may_be_number(node: ast.expr) -> bool:
    if type(node) is ast.Constant:
        return isinstance(node.value, int | float | complex)
    return not isinstance(node, _NOT_NUMBERS)


def _is_arithmetic(node: Any) -> bool:
    if type(node) is ast.BinOp:
        is_folded = type(node.left) is type(node.right) is ast.Constant
        return not is_folded and _may_be_number(node.left) and _may_be_number(node.right)
    if type(node) is ast.AugAssign:
        return _may_be_number(node.value)
    if type(node) is ast.Compare:
        is_order = not isinstance(node.ops[0], ast.Is | ast.IsNot | ast.In | ast.NotIn)
        return is_order and _may_be_number(node.comparators[0])
    if type(node) is ast.Call:
        return getattr(getattr(node.func, "value", None), "id", None) in ("np", "numpy")
    return type(node.op) is not ast.Not and type(node.operand) is not ast.Constant


def resized_in_place(statement: ast.AST) -> str | None:
    """Return the `a` of `a.resize(n)`, which NumPy refuses if it counts another reference."""
    call = statement.value if type(statement) is ast.Expr else None
    if type(call) is not ast.Call or getattr(call.func, "attr", "") != "resize" or call.keywords:
        return None
    return ast.unparse(call.func.value)  # type: ignore[attr-defined]


class Facts:
    """They cover the blocks inside the statement, but not the functions and classes it defines."""

    def __init__(self, statement: ast.stmt) -> None:
        self.statement = statement
        nodes = _walk([statement], _header_fields)
        self.kinds = set(map(type, nodes))
        """The classes of its nodes."""
        self.words: set[str] = set()
        """The names of variables and of attributes, but not the `vars` of `self.vars[0]`."""
        self.assigned: set[str] = set()
        self.closures: list[ast.AST] = []
        """The nodes whose code may run after the statement has ended."""
        self.size, self.depth = len(nodes), 1
        self.arithmetic = 0
        """How many of its operations may be on numbers or arrays."""
        self.counts_frames = bool(resized_in_place(statement))
        consumed = []
        for node in nodes:
            kind = type(node)
            if kind is ast.Name:
                self.words.add(node.id)
            elif kind is ast.Attribute:
                if node.attr not in SEES_THE_FRAME:
                    self.words.add(node.attr)
                continue
            elif kind in (ast.Call, ast.BinOp, ast.Compare, ast.AugAssign, ast.UnaryOp):
                self.arithmetic += _is_arithmetic(node)
                if kind is ast.Call and type(node.func) is ast.Attribute:
                    self.words.add(node.func.attr)
                elif kind is ast.Call and getattr(node.func, "id", "") in _CONSUMERS:
                    consumed += [e for e in node.args[:1] if type(e) is ast.GeneratorExp]
                continue
            elif kind is ast.keyword:
                self.counts_frames |= node.arg == "stacklevel"
            elif kind in _CLOSURES and node not in consumed:
                self.closures.append(node)
            if name := _name_assigned(node):
                self.assigned.add(name)
        if not isinstance(statement, DEFINITIONS):
            for inner in map(facts_of, statements_in(statement)):
                self._include(inner)

    def _include(self, inner: Facts) -> None:
        self.kinds |= inner.kinds
        self.words |= inner.words
        self.assigned |= inner.assigned
        self.closures += inner.closures
        self.counts_frames |= inner.counts_frames
        self.size += inner.size
        self.arithmetic += inner.arithmetic
        self.depth = max(self.depth, inner.depth + 1)

    @functools.cached_property
    def read(self) -> Names:
        return read(self.statement)


def facts_of(statement: ast.stmt) -> Facts:
    facts = vars(statement).get("facts")
    # A copy of a node comes with the facts of the original, and may have been changed since.
    if facts is None or facts.statement is not statement:
        facts = vars(statement)["facts"] = Facts(statement)
    return facts
