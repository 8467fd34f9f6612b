"""Let a function ask, before its first statement, whether this call can be replayed.

    if GATE.gpus and GATE.enter(globals(), x, y):
        return GATE.take()

Like a site, the gate is a constant of the code. Until a GPU is in use, it costs one look-up.
"""

from __future__ import annotations

import ast
import functools
import threading
import weakref
from types import FunctionType, SimpleNamespace
from typing import Any

from ...._runtime.registry import opened_gpus
from ..python.facts import own_nodes
from ..python.resume import is_watched
from ..python.rewrite import Rewriter, template

_QUESTION = "if GATE.gpus and GATE.enter(GATE.globals(), {}): return GATE.take()"


class _Results(threading.local):
    def __init__(self) -> None:
        self.waiting: list[Any] = []


_results = _Results()


class Gate:
    globals = staticmethod(globals)

    def __init__(self) -> None:
        self.gpus = opened_gpus
        self._function: Any = lambda: None
        self._calls: Any = None

    def __repr__(self) -> str:
        return "<gate>"

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(SimpleNamespace, gpus=()), ()

    def put_into(self, definition: Any, rewriter: Rewriter) -> None:
        """Add the question to a rewritten function, unless that is a generator or a coroutine."""
        start = int(ast.get_docstring(definition) is not None)
        head, rest = definition.body[:start], definition.body[start:]
        yields = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in own_nodes(rest))
        if type(definition) is not ast.FunctionDef or yields or not rest:
            return
        given = definition.args
        parameters = [*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg]
        names = {f"P{at}": each.arg for at, each in enumerate(parameters) if each}
        text = _QUESTION.format(", ".join(names))
        question = template(text, rest[0], GATE=rewriter.constant(self, rest[0]), **names)
        definition.body = [*head, *question, *rest]

    def open_for(self, function: FunctionType) -> None:
        self._function = weakref.ref(function)

    def enter(self, namespace: dict[str, Any], *arguments: Any) -> bool:
        function = self._function()
        if function is None or function.__globals__ is not namespace or is_watched():
            return False
        if self._calls is None:
            # This needs NumPy, which `fuseray run` starts without.
            from .calls import Calls

            self._calls = Calls()
        found = self._calls.attempt(function, arguments)
        if found is None:
            return False
        _results.waiting += found
        return True

    def take(self) -> Any:
        return _results.waiting.pop()
