"""Trace a function's statements in place of its call.

That is done for the user's functions and lambdas, for the recipes of NumPy's functions, and for a
comprehension that is too long to unroll:

    sum(a[k] for k in range(n) if k != i)         result = 0
                                                  for k in range(n):
                                            ->        if k != i:
                                                          result = result + a[k]

Python can go on from inside a *resumable* function. A guard in any other leads back to the
statement that has called it, so it must not have changed anything that was there before.
"""

from __future__ import annotations

import ast
import inspect
from collections.abc import Sequence
from typing import Any

from .. import recipes
from ..python.facts import read
from ..python.region import key_of
from ..python.rewrite import template
from ..python.scopes import Scope, function_scope
from ..python.sources import scope_of
from . import launches
from .callees import is_recipe
from .frames import Frame
from .joins import Join
from .loops import Loops
from .machine import TraceAgainError, refuse
from .python_builtins import Addend, Comprehension
from .values import Choice, Known, UnsupportedError

_MOST_CALL_DEPTH = 12
_NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_EXTREME = "X = ITEM\nif R is None or X {} R: R = X"
_CONSUMERS = {
    "list": ("", "R.append(ITEM)", ""),
    "sum": ("R = 0", "R = R + ADDEND", ""),
    "min": ("R = None", _EXTREME.format("<"), "assert R is not None"),
    "max": ("R = None", _EXTREME.format(">"), "assert R is not None"),
    "any": ("R = False", "if ITEM: return True", ""),
    "all": ("R = True", "if not ITEM: return False", ""),
}
"""What comes before the loops, inside them and after them."""


class Inlining(Loops):
    def _return_statement(self, node: ast.Return) -> None:
        m, frame = self.m, self.frame
        value = self.storable(self.evaluate(node.value)) if node.value else None
        if frame is self.frames[0]:
            frame.live_later = frame.live
            self.finish([value])
        elif frame.returns:
            frame.returns.arrive(value)
        else:
            if len(m.builder.blocks) > frame.depth:
                m.trace_again(("returns", frame.called_at))
            frame.result, frame.has_returned = value, True
        self.is_dead = True

    def _run(self, frame: Frame, has_join: bool, handed_over: int = 0) -> Any:
        """Trace a function's body. The caller's last operands are its arguments."""
        m, caller, body = self.m, self.frame, frame.scope.node.body
        frame.called_at, frame.outer_loops, is_last = m.here, len(m.loops), m.is_last_write
        has_join |= ("returns", m.here) in m.hints
        if has_join:
            self.compute_pending()
        # From here on the callee's variables keep the arguments alive.
        del caller.operands[len(caller.operands) - handed_over :]
        self.frames.append(frame)
        m.here, frame.depth = (*m.here, frame.scope.name, None), len(m.builder.blocks)
        if has_join:
            frame.returns = join = Join(self, "return", ())
            with join.scope():
                self.block(body)
                self.fall_to(join)
            frame.result = self.meet(join)
        else:
            self.block(body)
        if self.is_dead and not frame.has_returned:
            refuse(f"`{frame.scope.name}` does not return")
        self.frames.pop()
        m.here, m.is_last_write, self.is_dead = frame.called_at, is_last, False
        return frame.result

    def _frame_for(
        self, function: Known, scope: Scope, args: Sequence[Any], keywords: Any
    ) -> Frame:
        namespace = self.read(function.at, "attribute", "__globals__").at
        variables = self._arguments(function, scope, args, keywords)
        return Frame(scope, variables, namespace, function, is_resumable=False)

    def inline(
        self, node: ast.Call, function: Known, args: list[Any], keywords: Any, is_first: bool
    ) -> Any:
        caller, code = self.frame, function.object.__code__
        scope, name = scope_of(function.object), code.co_name
        if scope is None or code.co_flags & _NOT_PLAIN:
            refuse(f"it calls `{name}`, which is a generator or has no source")
        is_recursive = _source_of(scope) in (_source_of(each.scope) for each in self.frames)
        if is_recursive or len(self.frames) > _MOST_CALL_DEPTH:
            refuse(f"`{name}` calls itself")
        if obstacle := next(filter(None, map(scope.obstacle, scope.node.body)), ""):
            refuse(f"it calls `{name}`, where {obstacle}")
        frame = self._frame_for(function, scope, args, keywords)
        can_be_replaced = is_first and not caller.is_spoiled
        frame.is_resumable = caller.is_resumable and can_be_replaced
        returns = [each for each in ast.walk(scope.node) if isinstance(each, ast.Return)]
        has_join = returns not in ([], scope.node.body[-1:]) and not is_recipe(function.object)
        self.m.add_gain(3)
        caller.call = node
        result = self._run(frame, has_join, len(node.args) + len(node.keywords))
        caller.call = None
        if caller.is_spoiled and can_be_replaced:
            self.note_evaluated(key_of(node), result)
        return result

    def _arguments(
        self, function: Known, scope: Scope, args: Sequence[Any], keywords: Any
    ) -> dict[str, Any]:
        assert not isinstance(scope.node, ast.Module)
        given, code = scope.node.args, function.object.__code__
        if given.kwarg or not _fits(function.object, args, keywords):
            refuse(f"the call of `{scope.name}` does not fit its parameters")
        positional = [each.arg for each in (*given.posonlyargs, *given.args)]
        variables = dict(zip(positional, args, strict=False)) | keywords
        if given.vararg:
            variables[given.vararg.arg] = tuple(args[len(positional) :])
        for name in (each for each in scope.parameters if each not in variables):
            attribute = "__defaults__" if name in positional else "__kwdefaults__"
            defaults = self.read(function.at, "attribute", attribute) or ()
            key = positional.index(name) - len(positional) if name in positional else name
            variables[name] = self.item(defaults, key)
        for at, name in enumerate(code.co_freevars):
            variables[name] = self.read(function.at, "cell", at)
        return variables

    def follow_recipe(self, function: Any, args: Sequence[Any], keywords: Any) -> Any:
        """Return None if NumPy has to be called."""
        m, name = self.m, recipes.RECIPES.get(function)
        key = "no recipe", m.here, name
        if name is None or key in m.hints or not _fits(getattr(recipes, name), args, keywords):
            return None
        if m.is_own and launches.is_on_host(m):
            return None  # Fuseray's own function has kernels.
        scope = scope_of(getattr(recipes, name))
        if scope is None or any(each.scope is scope for each in self.frames):
            return None
        try:
            frame = self._frame_for(self.read(0, "recipe", name), scope, args, keywords)
            return self._run(frame, has_join=False)
        except UnsupportedError:
            if not m.has_new_hints:
                m.hint(key)
            raise TraceAgainError from None

    def loop_through(self, node: Comprehension, first: Any, consumer: str) -> Any:
        frame, (before, inside, after) = self.frame, _CONSUMERS[consumer]
        parts: dict[str, Any] = {"R": ".result", "X": ".item", "ITEM": node.elt}
        body = template(inside, node.elt, ADDEND=Addend.of(node.elt), **parts)
        for clause in reversed(node.generators):
            for condition in reversed(clause.ifs):
                body = [ast.copy_location(ast.If(condition, body, []), condition)]
            (loop,) = template("for R in FIRST: pass", clause.target, FIRST=".first")
            loop.target, loop.body, body = clause.target, body, [loop]
            loop.iter = loop.iter if clause is node.generators[0] else clause.iter
        body = [*template(before, node, **parts), *body]
        body += template(after + "\nreturn R", node, **parts)
        names = read(node)
        variables = {name: self.variable(name) for name in sorted(names & frame.scope.local)}
        variables |= {
            k[1:]: v for k, v in frame.variables.items() if k[0] == "<" and k[1:] in names
        }
        variables |= {".first": first, ".result": self.make(list) if consumer == "list" else None}
        scope = function_scope("comprehension", body, variables, frame.scope.filename)
        inner = Frame(scope, variables, frame.namespace, is_resumable=False)
        result = self._run(inner, has_join=consumer in ("any", "all"))
        if type(result) is not Choice or consumer not in ("min", "max"):
            return result
        options = {tag: each for tag, each in result.options.items() if each is not None}
        return Choice(result.tag, options) if len(options) > 1 else next(iter(options.values()))


def _source_of(scope: Scope) -> tuple[str, str, int]:
    """A function and its twin with regions have different scopes."""
    return scope.filename, scope.name, getattr(scope.node, "lineno", 0)


def _fits(function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(*args, **keywords)
    except TypeError:
        return False
    return True
