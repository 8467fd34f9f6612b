"""Rewrite source so that each region tries its compiled form first.

    for i in range(n):                if SITE.on and SITE.enter(globals(), a, n):
        total += a[i]         ->          <assign what the compiled form gives for `total`>
                                      else:
                                          for i in range(n):
                                              total += a[i]

`SITE` is a constant of the code object, so the program sees no new name. A `while` loop asks before
each turn, and so may change over in the middle. Every statement keeps its line.
"""

from __future__ import annotations

import ast
import copy
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any, TypeVar

from .region import Region
from .scopes import NOTHING, Function, Loop, Names, Scope, assigned, blocks_of, leaves_loop
from .sources import compile_quietly, place_of, remember_rewritten

Node = TypeVar("Node", bound=ast.AST)

MOST_NESTING = 12
"""A loop with more blocks inside one another is not a region; its inner loops may be."""
MOST_NODES = 20_000

_TOKEN = os.urandom(8).hex()
_RESULT = ".result"
_ASSIGN = "if R[{at}] is not SITE.UNSET: NAME = R[{at}]"
# A bare `raise` adds no line to the traceback, which already has the statement that failed.
_LEAVE = """
if R[0] is not None:
    try:
        {action} R[0].deliver()
    except:
        R[0].restore_traceback()
        del R
        raise
del R
"""


def located(node: Node, model: ast.stmt | ast.expr) -> Node:
    """Give all of a new node the line of a model."""
    for each in ast.walk(node):
        if "lineno" in each._attributes:
            vars(each).update(lineno=model.lineno, end_lineno=model.lineno)
            vars(each).update(col_offset=model.col_offset, end_col_offset=model.col_offset)
    return node


def template(text: str, model: ast.stmt | ast.expr, **parts: str | ast.expr) -> list[Any]:
    """Parse our own text, and put in names and expressions. Users' names are never parsed."""

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            part = parts.get(node.id, node.id)
            if isinstance(part, str):
                node.id = part
                return node
            return part

    return Fill().visit(located(ast.parse(text), model)).body


def _depth(statement: ast.AST) -> int:
    inner = (each for node, field in blocks_of(statement) for each in getattr(node, field))
    return 1 + max(map(_depth, inner), default=0)


def _has_arithmetic(statements: Sequence[ast.stmt]) -> bool:
    kinds = (ast.BinOp, ast.AugAssign, ast.Call, ast.Compare, ast.Subscript, ast.UnaryOp)
    return any(isinstance(node, kinds) for each in statements for node in ast.walk(each))


class Rewriter:
    """Rewrites one file, or a part of one. It never changes the nodes that it is given."""

    def __init__(
        self,
        make_site: Callable[[Region], Any],
        wrap_callee: Callable[[Any], Any] | None,
        obstacles: dict[tuple[str, int], str],
    ) -> None:
        """`obstacles` is told, by file and line, why a loop is no region."""
        self.obstacles = obstacles
        self.make_site, self.wrap_callee = make_site, wrap_callee
        self.constants: dict[str, Any] = {}
        self.scopes: dict[tuple[str, int], Scope] = {}
        self.left_to_python: set[ast.AST] = set()
        """Statements that are to be in no region, though those inside them may be."""

    def constant(self, value: Any, model: ast.stmt | ast.expr) -> ast.Constant:
        placeholder = f"{_TOKEN} {id(value)}"
        self.constants[placeholder] = value
        return located(ast.Constant(placeholder), model)

    def compile(self, statements: list[ast.stmt], filename: str, flags: int = 0) -> CodeType:
        return self.fill(compile_quietly(statements, filename, flags))

    def fill(self, code: CodeType) -> CodeType:
        """Replace the placeholders among the constants of compiled code."""
        constants = [
            self.fill(each) if isinstance(each, CodeType) else self.constants.get(each, each)
            for each in code.co_consts
        ]
        code = code.replace(co_consts=tuple(constants))
        if place_of(code) in self.scopes:
            remember_rewritten(code, self.scopes[place_of(code)])
        return code

    def body(self, scope: Scope) -> list[ast.stmt]:
        return self.block(scope.node.body, scope, frozenset(scope.parameters))

    def block(self, block: Sequence[ast.stmt], scope: Scope, bound: Names) -> list[ast.stmt]:
        """`bound` has the variables that surely have a value when the block starts."""
        result: list[ast.stmt] = []
        for is_run, group in itertools.groupby(block, lambda each: self._joins_run(each, scope)):
            statements = list(group)
            if is_run:
                result += self._run(statements, scope, bound)
            for statement in statements:
                if not is_run:
                    result += self._single(statement, scope, bound)
                bound |= _surely_assigned(statement)
        return result

    def _obstacle(self, statement: ast.stmt, scope: Scope) -> str:
        if _depth(statement) > MOST_NESTING:
            return f"its blocks are nested more than {MOST_NESTING} deep"
        if next(itertools.islice(ast.walk(statement), MOST_NODES, None), None):
            return "it is too long"
        if leaves_loop(statement):
            return "it leaves an outer loop"
        return scope.obstacle(statement)

    def _joins_run(self, statement: ast.stmt, scope: Scope) -> bool:
        value = getattr(statement, "value", None)
        is_text = isinstance(statement, ast.Expr) and isinstance(value, ast.Constant)
        return not (
            is_text
            or isinstance(statement, ast.Global)
            or statement in self.left_to_python
            or self._obstacle(statement, scope)
            or any(isinstance(each, Loop | ast.Global) for each in ast.walk(statement))
        )

    def _run(self, statements: list[ast.stmt], scope: Scope, bound: Names) -> list[ast.stmt]:
        plain = [self._with_wrapped_calls(each) for each in statements]
        if not _has_arithmetic(statements):
            return plain
        _, test, finish = self._entry(Region(scope, statements), bound)
        return [ast.copy_location(ast.If(test, finish, plain), test)]

    def _single(self, statement: ast.stmt, scope: Scope, bound: Names) -> list[ast.stmt]:
        if isinstance(statement, Function | ast.ClassDef):
            return [self.definition(statement, scope)]
        plain: Any = self._with_wrapped_calls(statement, blocks=False)
        for field in ("handlers", "cases"):
            if hasattr(plain, field):
                setattr(plain, field, list(map(copy.copy, getattr(plain, field))))
        for node, field in blocks_of(plain):
            is_turn = isinstance(node, ast.For) and field == "body"
            inside = bound | assigned(plain.target) if is_turn else bound
            setattr(node, field, self.block(getattr(node, field), scope, inside))
        if not isinstance(statement, Loop) or statement in self.left_to_python:
            return [plain]
        if obstacle := self._obstacle(statement, scope):
            self.obstacles[scope.filename, statement.lineno] = obstacle
            return [plain]
        site, test, finish = self._entry(Region(scope, [statement]), bound)
        if isinstance(statement, ast.For):
            return [ast.copy_location(ast.If(test, finish, [plain]), test)]
        (asking,) = template("not ENTERS and TEST", statement, ENTERS=test, TEST=plain.test)
        (ended,) = template("SITE.has_result()", statement, SITE=site)
        plain.test = asking.value
        plain.orelse = [ast.copy_location(ast.If(ended.value, finish, plain.orelse), test)]
        return [plain]

    def definition(self, node: Node, outer: Scope) -> Node:
        """Rewrite the functions that a statement defines, and leave the rest of it."""
        rewritten: Any = copy.copy(node)
        if isinstance(node, Function):
            scope = self.scopes[place_of(node)] = Scope(node, outer.filename, outer)
            rewritten.body = self.body(scope)
        elif isinstance(node, ast.ClassDef):
            rewritten.body = [self.definition(each, outer) for each in node.body]
        return rewritten

    def _entry(self, region: Region, bound: Names) -> tuple[ast.expr, ast.expr, list[ast.stmt]]:
        """Return the site, the test that enters it, and what to do once that has held."""
        first, scope = region.statements[0], region.scope
        site = self.constant(self.make_site(region), first)
        (test,) = template("SITE.on and SITE.enter(SITE.globals())", first, SITE=site)
        for name in region.inputs:
            is_bound = name in bound and name not in scope.deleted
            text = "NAME" if is_bound else "SITE.locals().get(KEY, SITE.UNSET)"
            key = located(ast.Constant(name), first)
            (argument,) = template(text, first, SITE=site, NAME=name, KEY=key)
            test.value.values[1].args.append(argument.value)
        finish = template("R = SITE.take()", first, SITE=site, R=_RESULT)
        for at, name in enumerate(region.outputs, 1):
            finish += template(_ASSIGN.format(at=at), first, SITE=site, R=_RESULT, NAME=name)
        nodes = (node for each in region.statements for node in ast.walk(each))
        returns = [node for node in nodes if isinstance(node, ast.Return)]
        # An asynchronous generator may return, but no value.
        has_value = any(each.value for each in returns)
        leave = template(_LEAVE.format(action="return" * has_value), first, R=_RESULT)
        if returns and not has_value:
            leave[0].body[0].body += template("return", first)
        return site, test.value, finish + leave

    def _with_wrapped_calls(self, statement: ast.stmt, blocks: bool = True) -> ast.stmt:
        """Under `jit`, `f(x)` becomes `wrap_callee(f)(x)`, so that `f` has regions too."""
        wrap = self.wrap_callee
        if wrap is None:
            return copy.copy(statement)

        def wrapped(call: ast.Call) -> ast.Call | None:
            if getattr(call.func, "id", "") == "super":
                return None
            parts = {"WRAP": self.constant(wrap, call), "CALLEE": replaced(call.func, wrapped_any)}
            changed = copy.copy(call)
            changed.func = template("WRAP.__call__(CALLEE)", call, **parts)[0].value
            changed.args = [replaced(each, wrapped_any) for each in call.args]
            return changed

        def wrapped_any(node: ast.AST) -> ast.AST | None:
            if isinstance(node, ast.stmt) and node is not statement and not blocks:
                return node
            return wrapped(node) if isinstance(node, ast.Call) else None

        return replaced(statement, wrapped_any)


def replaced(node: Node, replace: Callable[[ast.AST], ast.AST | None]) -> Node:
    """Copy a tree, with the nodes for which `replace` gives another one exchanged."""
    result: Any = replace(node)
    if result is None:
        result = copy.copy(node)
        for field, value in ast.iter_fields(node):
            if isinstance(value, ast.AST):
                setattr(result, field, replaced(value, replace))
            elif isinstance(value, list):
                setattr(result, field, list(_each_replaced(value, replace)))
    return result


def _each_replaced(items: list[Any], replace: Callable[[ast.AST], Any]) -> Iterator[Any]:
    return (replaced(each, replace) if isinstance(each, ast.AST) else each for each in items)


def _surely_assigned(statement: ast.stmt) -> Names:
    if isinstance(statement, ast.If):
        then, otherwise = (
            NOTHING.union(*map(_surely_assigned, block))
            for block in (statement.body, statement.orelse)
        )
        return then & otherwise
    if isinstance(statement, ast.Assign):
        return assigned(*statement.targets)
    is_certain = isinstance(statement, Function | ast.Import | ast.ImportFrom | ast.AugAssign)
    return assigned(statement) if is_certain else NOTHING
