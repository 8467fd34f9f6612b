"""Rewrite source so that each region tries its compiled form first.

    for i in range(n):                if not (SITE.on and SITE.enter(globals(), a, n)):
        total += a[i]         ->          for i in range(n):
                                              total += a[i]
                                      else:
                                          <assign what the compiled form gives for `total`>

`SITE` is a constant of the code object, so the program sees no new name. A `while` loop asks before
each turn, and so may change over in the middle. Every statement keeps its line.
"""

from __future__ import annotations

import ast
import builtins
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any, TypeVar

from .facts import facts_of, own_nodes
from .region import UNSET, Region
from .scopes import NOTHING, Function, Loop, Names, Scope, assigned, blocks_of, leaves_loop
from .sources import compile_quietly, place_of, remember_rewritten

Node = TypeVar("Node", bound=ast.AST)

MOST_NESTING = 12
"""A loop with more blocks inside one another is not a region; its inner loops may be."""
MOST_NODES = 12_000

_SHORT_LOOP_NODES = 60
_TOKEN = os.urandom(8).hex()
_RESULT = ".result"
_OPERATIONS = (ast.BinOp, ast.AugAssign, ast.Call, ast.Compare, ast.Subscript, ast.UnaryOp)
_NOT_IN_A_RUN = (ast.For, ast.While, ast.Global, ast.Try, ast.With)
_ASSIGN = "if R[AT] is not SITE.UNSET: NAME = R[AT]"
# A bare `raise` adds no line to the traceback, which already has the statement that failed.
_LEAVE = """
if R[0] is not None:
    try:
        {action} R[0].pop()
    except:
        R[0].restore_traceback()
        del R
        raise
del R
"""


def located(node: Node, model: ast.stmt | ast.expr) -> Node:
    """Give all of a new node the line of a model."""
    position = _position(model)
    for each in ast.walk(node):
        if each._attributes:
            vars(each).update(position)
    return node


def _position(model: ast.stmt | ast.expr) -> dict[str, Any]:
    line, column = model.lineno, model.col_offset
    return {"lineno": line, "end_lineno": line, "col_offset": column, "end_col_offset": column}


def template(text: str, model: ast.stmt | ast.expr, **parts: str | ast.expr) -> list[Any]:
    """Parse our own text, and put in names and expressions. Users' names are never parsed."""
    return _filled(_parsed(text), parts, _position(model))


@functools.cache
def _parsed(text: str) -> list[ast.stmt]:
    return ast.parse(text).body


def _filled(node: Any, parts: dict[str, Any], position: dict[str, Any]) -> Any:
    kind = type(node)
    if kind is list:
        return [_filled(each, parts, position) for each in node]
    if kind is ast.Name:
        part = parts.get(node.id, node.id)
        return ast.Name(part, node.ctx, **position) if type(part) is str else part
    new = shallow_copy(node)
    fields = vars(new)
    for field in node._fields:
        value = fields.get(field)
        if type(value) is list or getattr(value, "_fields", None):
            fields[field] = _filled(value, parts, position)
    fields.update(position)
    return new


def shallow_copy(node: Node) -> Node:
    new = type(node).__new__(type(node))
    vars(new).update(vars(node))
    return new


def peek(variables: dict[str, Any], name: str) -> Any:
    """Read a variable that may be unbound from what `locals()` gave.

    Before Python 3.13 the frame keeps that dictionary, which would keep its values alive.
    """
    value = variables.get(name, UNSET)
    variables.clear()
    return value


class Rewriter:
    """Rewrites one file, or a part of one. It never changes the nodes that it is given."""

    def __init__(
        self,
        make_site: Callable[[Region], Any],
        make_call: Callable[[], Any] | None,
        is_eager: bool,
    ) -> None:
        """With `is_eager`, statements are a region even if there is nothing in them to fuse."""
        self.make_site, self.make_call, self.is_eager = make_site, make_call, is_eager
        self.constants: dict[str, Any] = {}
        self.scopes: dict[tuple[str, int], Callable[[], Scope]] = {}
        self.left_to_python: set[ast.AST] = set()
        """Statements that are to be in no region, though those inside them may be."""

    def constant(self, value: Any, model: ast.stmt | ast.expr) -> ast.Constant:
        placeholder = f"{_TOKEN} {id(value)}"
        self.constants[placeholder] = value
        return ast.Constant(placeholder, **_position(model))

    def compile(self, statements: list[ast.stmt], filename: str, flags: int = 0) -> CodeType:
        return self.fill(compile_quietly(statements, filename, flags))

    def fill(self, code: CodeType) -> CodeType:
        """Replace the placeholders among the constants of compiled code."""
        constants = [
            self.fill(each) if type(each) is CodeType else self._constant_for(each)
            for each in code.co_consts
        ]
        code = code.replace(co_consts=tuple(constants))
        if place_of(code) in self.scopes:
            remember_rewritten(code, self.scopes[place_of(code)])
        return code

    def _constant_for(self, value: Any) -> Any:
        return self.constants.get(value, value) if type(value) is str else value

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
                if scope.local:
                    bound |= _surely_assigned(statement)
        return result

    def _joins_run(self, statement: ast.stmt, scope: Scope) -> bool:
        is_text = type(statement) is ast.Expr and type(statement.value) is ast.Constant
        return (
            not is_text
            and statement not in self.left_to_python
            and facts_of(statement).kinds.isdisjoint(_NOT_IN_A_RUN)
            and not obstacle_of(statement, scope)
        )

    def _may_repay(self, statements: Sequence[ast.stmt]) -> bool:
        facts = list(map(facts_of, statements))
        kinds = set().union(*(each.kinds for each in facts))
        if self.is_eager:
            return not kinds.isdisjoint(_OPERATIONS)
        arithmetic = sum(each.arithmetic for each in facts)
        return arithmetic + (arithmetic and ast.Call in kinds) > 1

    def _run(self, statements: list[ast.stmt], scope: Scope, bound: Names) -> list[ast.stmt]:
        plain = list(map(self._with_wrapped_calls, statements))
        if not self._may_repay(statements):
            return plain
        _, declines, finish = self._entry(Region(scope, statements), bound)
        return [ast.If(declines, plain, finish, **_position(declines))]

    def _single(self, statement: ast.stmt, scope: Scope, bound: Names) -> list[ast.stmt]:
        if isinstance(statement, Function | ast.ClassDef):
            return [self.definition(statement, scope)]
        plain: Any = shallow_copy(self._with_wrapped_calls(statement, blocks=False))
        for field in ("handlers", "cases"):
            if hasattr(plain, field):
                setattr(plain, field, list(map(shallow_copy, getattr(plain, field))))
        for node, field in blocks_of(plain):
            inside = bound | _bound_by_header(node) if field == "body" else bound
            setattr(node, field, self.block(getattr(node, field), scope, inside))
        is_loop = isinstance(statement, Loop) and statement not in self.left_to_python
        if not is_loop or obstacle_of(statement, scope):
            return [plain]
        site, declines, finish = self._entry(Region(scope, [statement]), bound)
        position = _position(statement)
        if isinstance(statement, ast.For):
            return [ast.If(declines, [plain], finish, **position)]
        (ended,) = template("SITE.entries and SITE.has_result()", statement, SITE=site)
        asking = shallow_copy(plain)
        asking.test = ast.BoolOp(ast.And(), [declines, plain.test], **position)
        asking.orelse = [ast.If(ended.value, finish, plain.orelse, **position)]
        if facts_of(statement).size > _SHORT_LOOP_NODES:
            return [asking]
        # Asking would be a good part of a short turn, so there is a form that does not.
        (is_on,) = template("SITE.on", statement, SITE=site)
        return [ast.If(is_on.value, [asking], [self._with_wrapped_calls(statement)], **position)]

    def definition(self, node: Node, outer: Scope) -> Node:
        """Rewrite the functions that a statement defines, and leave the rest of it."""
        if isinstance(node, Function):
            return self.function(Scope(node, outer.filename, outer))
        rewritten: Any = shallow_copy(node)
        if isinstance(node, ast.ClassDef):
            rewritten.body = [self.definition(each, outer) for each in node.body]
        return rewritten

    def function(self, scope: Scope) -> Any:
        assert not isinstance(scope.node, ast.Module)
        rewritten = shallow_copy(scope.node)
        rewritten.body, self.scopes[place_of(scope.node)] = self.body(scope), lambda: scope
        return rewritten

    def _entry(self, region: Region, bound: Names) -> tuple[ast.expr, ast.expr, list[ast.stmt]]:
        """Return the site, a test that fails if that has run the region, and what to do then."""
        first, scope = region.statements[0], region.scope
        site = self.constant(self.make_site(region), first)
        (test,) = template("not (SITE.on and SITE.enter(SITE.globals()))", first, SITE=site)
        for name in region.inputs:
            if name in bound and name not in scope.deleted:
                text = "NAME"
            elif scope.sees_its_frame:
                text = "SITE.locals().get(KEY, SITE.UNSET)"
            else:
                text = "SITE.peek(SITE.locals(), KEY)"
            key = ast.Constant(name, **_position(first))
            (argument,) = template(text, first, SITE=site, NAME=name, KEY=key)
            test.value.operand.values[1].args.append(argument.value)
        finish = template("R = SITE.take()", first, SITE=site, R=_RESULT)
        for at, name in enumerate(region.outputs, 1):
            place = ast.Constant(at, **_position(first))
            finish += template(_ASSIGN, first, SITE=site, R=_RESULT, NAME=name, AT=place)
        returning = (each for each in region.statements if ast.Return in facts_of(each).kinds)
        returns = [node for node in own_nodes(returning) if type(node) is ast.Return]
        # An asynchronous generator may return, but no value.
        has_value = any(each.value for each in returns)
        leave = template(_LEAVE.format(action="return" * has_value), first, R=_RESULT)
        if returns and not has_value:
            leave[0].body[0].body += template("return", first)
        return site, test.value, finish + leave

    def _with_wrapped_calls(self, statement: ast.stmt, blocks: bool = True) -> ast.stmt:
        """Under `jit`, `f(x)` becomes `CALL.twin(f)(x) if CALL.on else f(x)`.

        So `f` has regions too, for as long as that is of use.
        """
        make_call, facts = self.make_call, facts_of(statement)
        if make_call is None or ast.Call not in facts.kinds or facts.counts_frames:
            return statement

        def choice(node: ast.AST) -> ast.AST | None:
            if isinstance(node, ast.stmt) and node is not statement and not blocks:
                return node
            if isinstance(node, ast.Lambda):
                return node  # Its code tells where its source is.
            if not (isinstance(node, ast.Call) and _may_be_users(node)):
                return None
            call = self.constant(make_call(), node)
            parts = {"CALL": call, "WRAPPED": _wrapped(node, call), "PLAIN": node}
            return template("WRAPPED if CALL.on else PLAIN", node, **parts)[0].value

        return replaced(statement, choice)


def _may_be_users(call: ast.Call) -> bool:
    return not hasattr(builtins, getattr(call.func, "id", ""))


def _wrapped(outermost: ast.Call, call: ast.expr) -> ast.Call:
    def wrapped(node: ast.AST) -> ast.AST | None:
        if isinstance(node, ast.Lambda):
            return node
        if not (isinstance(node, ast.Call) and _may_be_users(node)):
            return None
        new = replaced(node, lambda each: None if each is node else replaced(each, wrapped))
        new.func = template("CALL.twin(CALLEE)", node, CALL=call, CALLEE=new.func)[0].value
        if isinstance(node.func, ast.Attribute) and node.func.end_lineno != node.lineno:
            # In a chain of calls, Python reports the line of the method's name.
            new.lineno = node.func.end_lineno or 0
            new.col_offset = max((node.func.end_col_offset or 0) - len(node.func.attr), 0)
        return new

    return replaced(outermost, wrapped)


def obstacle_of(statement: ast.stmt, scope: Scope) -> str:
    """Say why a statement can be in no region, if it cannot."""
    facts = facts_of(statement)
    if facts.depth > MOST_NESTING:
        return f"its blocks are nested more than {MOST_NESTING} deep"
    if facts.size > MOST_NODES:
        return "it is too long"
    return "it leaves an outer loop" if leaves_loop(statement) else scope.obstacle(statement)


def replaced(node: Node, replace: Callable[[ast.AST], ast.AST | None]) -> Node:
    """Copy a tree, with the nodes for which `replace` gives another one exchanged."""
    result: Any = replace(node)
    if result is None:
        result = shallow_copy(node)
        for field, value in ast.iter_fields(node):
            if isinstance(value, ast.AST):
                setattr(result, field, replaced(value, replace))
            elif isinstance(value, list):
                setattr(result, field, list(_each_replaced(value, replace)))
    return result


def _each_replaced(items: list[Any], replace: Callable[[ast.AST], Any]) -> Iterator[Any]:
    return (replaced(each, replace) if isinstance(each, ast.AST) else each for each in items)


def _bound_by_header(node: ast.AST) -> Names:
    if isinstance(node, ast.With):
        return assigned(*(each.optional_vars for each in node.items if each.optional_vars))
    return assigned(node.target) if isinstance(node, ast.For) else NOTHING


def _surely_assigned(statement: ast.stmt) -> Names:
    if isinstance(statement, ast.If):
        then, otherwise = (
            NOTHING.union(*map(_surely_assigned, block))
            for block in (statement.body, statement.orelse)
        )
        return then & otherwise
    kinds = Function | ast.Import | ast.ImportFrom | ast.Assign | ast.AugAssign
    is_certain = isinstance(statement, kinds) or (
        isinstance(statement, ast.AnnAssign) and statement.value
    )
    # A `:=` may be passed over.
    is_certain = is_certain and ast.NamedExpr not in facts_of(statement).kinds
    return assigned(statement) if is_certain else NOTHING
