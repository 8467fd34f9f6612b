"""The way back: a Python function that does what is left of a region.

If machine code stops before the second statement of a turn, this runs, with the same line numbers:

    for i in range(n):                def f(i, a, rest):
        a[i] = 0                          for _ in once:
        a[i + 1] += 1         ->              a[i + 1] += 1
                                          else:
                                              for i in rest: ...

It is rewritten like any other function, so what is left may run compiled again.
"""

from __future__ import annotations

import ast
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CellType, FrameType, FunctionType, TracebackType
from typing import Any

from .region import WENT_ON, NodeKey, Path, Place, key_of, statement_at
from .rewrite import Rewriter, located, replaced, shallow_copy, template
from .scopes import NOTHING, Loop, Names, Scope, assigned
from .sources import codes_in

_FRAME = """
def outer(): VALUES = None
def rest(): pass
[] = VALUES
KEEP(THIS.frame())
"""
_OURS = __name__.rsplit(".", 2)[0]
_numbers = itertools.count()


class Raised:
    """The region has ended in an exception, which its own frame is to raise."""

    def __init__(self, error: BaseException) -> None:
        self.error: Any = error
        self.traceback, self.context = without_our_frames(error.__traceback__), error.__context__

    def pop(self) -> None:
        """A region that has returned leaves a list in place of this, so one call ends both."""
        raise self.error

    def restore_traceback(self) -> None:
        self.error.__traceback__, self.error.__context__ = self.traceback, self.context
        self.error = self.traceback = self.context = None


def without_our_frames(traceback: TracebackType | None) -> TracebackType | None:
    kept: list[TracebackType] = []
    while traceback:
        if not traceback.tb_frame.f_globals.get("__name__", "").startswith(_OURS):
            kept.append(traceback)
        else:
            # Python hides the frames of an import, unless one of ours is among them.
            while kept and kept[-1].tb_frame.f_code.co_filename.startswith("<frozen importlib"):
                kept.pop()
        traceback = traceback.tb_next
    for entry, following in itertools.zip_longest(kept, kept[1:]):
        entry.tb_next = following
    return kept[0] if kept else None


def take_first_entry(error: BaseException) -> NodeKey | None:
    """Drop the frame of a statement that has raised, since a continuation is to stand in for it.

    Return where in the statement that was.
    """
    entry = without_our_frames(error.__traceback__)
    error.__traceback__ = entry and entry.tb_next
    if entry is None:
        return None  # Ctrl-C came before the statement.
    line, last, start, end = list(entry.tb_frame.f_code.co_positions())[entry.tb_lasti // 2]
    return None if line is None or start is None else (line, start, last, end)


class Remaining:
    """What is left of an iteration. It is a description, so that it can be compiled again."""

    def __init__(self, description: tuple[Any, ...]) -> None:
        self.remaining = description

    def __iter__(self) -> Iterator[Any]:
        kind, *parts = self.remaining
        if kind == "range":
            return iter(range(*parts))
        if kind == "enumerate":
            return enumerate(Remaining(parts[0]), parts[1])
        if kind == "zip":
            return zip(*map(Remaining, parts), strict=False)
        if kind == "product":
            return itertools.islice(itertools.product(*map(Remaining, parts[1:])), parts[0], None)
        if kind == "pairs":
            return itertools.islice(itertools.combinations(Remaining(parts[1]), 2), parts[0], None)
        if kind in ("keys", "values"):
            return _keys(*parts) if kind == "keys" else map(parts[0].__getitem__, _keys(*parts))
        sequence, start = parts
        if kind == "backwards":
            places = itertools.takewhile(lambda at: at < len(sequence), range(start, -1, -1))
            return map(sequence.__getitem__, places)
        # The loop's body may yet change a list.
        return (
            itertools.islice(sequence, start, None)
            if type(sequence) is list
            else iter(sequence[start:])
        )


def _keys(owner: dict[Any, Any], keys: tuple[Any, ...], start: int) -> Iterator[Any]:
    for at in range(start, len(keys) + 1):
        if len(owner) != len(keys):
            raise RuntimeError("dictionary changed size during iteration")
        yield from keys[at : at + 1]


def fail(error: BaseException) -> None:
    raise error


class Tools:
    """A constant for rewritten code, in which the user may have given these names other values."""

    globals, locals = staticmethod(globals), staticmethod(locals)
    frame, WENT_ON = staticmethod(sys._getframe), WENT_ON


class Continuation:
    """Runs a block of statements from a place on."""

    def __init__(
        self,
        scope: Scope,
        block: Sequence[ast.stmt],
        place: Place,
        live_at_end: Names,
        rewriter: Rewriter,
        unset: Names = NOTHING,
        reenters: bool = True,
        skips: bool = False,
        failed_at: NodeKey | None = None,
    ) -> None:
        """The first statement stays with Python, or it might stop at the same point again.

        With `reenters`, what is left of a loop is a region. With `skips`, the first statement has
        already run, and `failed_at` may say which part of it has raised.
        """
        self._place, self._rewriter, self._reenters, self._skips = place, rewriter, reenters, skips
        tag = next(_numbers) if any(name.startswith(".") for name in scope.local) else ""
        count = place.loops + len(place.evaluated) + (place.callee is not None)
        hidden = [f".{tag}.{at}" for at in range(count)]
        self._hidden: Iterator[str] = iter(hidden)
        self._keep, self._first = f".{tag}.keep", f".{tag}.first"
        self.parameters = [*place.names, *hidden]

        *outer_path, index = place.path
        is_past_end = index == len(_block_at(block, outer_path))
        model = statement_at(block, place.path[:-2] if is_past_end else place.path)
        # Not `self`: Python never frees a cycle that leads through code.
        this = rewriter.constant(Tools(), model)
        # An exception that is under way is raised at the place, where a `try` may catch it.
        (self._raising,) = template("if FIRST: FIRST()", model, FIRST=self._first)
        if failed_at:
            fields = "lineno", "col_offset", "end_lineno", "end_col_offset"
            vars(self._raising.body[0].value).update(zip(fields, failed_at, strict=True))
        prologue = [template("del NAME", model, NAME=name)[0] for name in sorted(unset)]
        rewriter.left_to_python.update([*prologue, self._raising])
        body = self._remainder(block, place.path)
        body += template("return THIS.WENT_ON", model, THIS=this)
        rewriter.left_to_python.add(body[-1])

        outer, function, taking, showing = template(
            _FRAME, model, VALUES=".values", KEEP=self._keep, THIS=this
        )
        # Jupyter counts the lines of a traceback from where the code says that it starts.
        function.name, function.lineno = scope.name, getattr(scope.node, "lineno", 1)
        names = (self._keep, self._first, *self.parameters)
        function.args.args = [located(ast.arg(name), model) for name in names]
        self.assigned = sorted(assigned(*block))
        outside = [name for name in self.assigned if name not in scope.local]
        declarations = [located(ast.Global(outside), model)] if outside else []
        function.body = [*declarations, *prologue, *map(_without_declarations, body)]
        own = Scope(shallow_copy(function), scope.filename, None, live_at_end)
        function.body = [*declarations, taking, showing, *rewriter.body(own)[len(declarations) :]]

        # A traceback may show the parameters, so those are the user's. The values come in a cell.
        taking.targets[0].elts = [located(ast.Name(name, ast.Store()), model) for name in names]
        shown = [name for name in scope.parameters if name in place.names and name[0] != "."]
        function.args = shallow_copy(function.args)
        function.args.args = [located(ast.arg(name), model) for name in shown]
        outer.body += located(ast.Global([scope.name]), model), function
        _, _, self.code, *_ = codes_in(rewriter.compile([outer], scope.filename))
        self._defaults = (None,) * len(shown)

    def _remainder(self, block: Sequence[ast.stmt], path: Path) -> list[ast.stmt]:
        index = int(path[0])
        later = list(block[index + 1 :])
        if len(path) == 1:
            is_due = index < len(block) and not self._skips
            return [
                self._raising,
                *([self._first_statement(block[index])] if is_due else []),
                *later,
            ]
        statement = block[index]
        if isinstance(statement, ast.Try | ast.With) and path[1] == "body":
            around = replaced(statement, lambda node: None)
            around.body = self._remainder(statement.body, path[2:])
            self._rewriter.left_to_python.add(around)
            return [around, *later]
        if not (isinstance(statement, Loop) and path[1] == "body"):
            return self._remainder(getattr(statement, str(path[1])), path[2:]) + later
        loop = replaced(statement, lambda node: None)
        if isinstance(loop, ast.For):
            loop.iter = located(ast.Name(next(self._hidden), ast.Load()), statement)
        turn = self._remainder(statement.body, path[2:])
        if not self._reenters:
            self._rewriter.left_to_python.add(loop)
        if turn == [self._raising]:
            return [*turn, loop, *later]
        (once,) = template("for ONCE in (None,): pass", statement, ONCE=".once")
        once.body, once.orelse = turn, [loop]
        self._rewriter.left_to_python.add(once)
        return [once, *later]

    def _first_statement(self, statement: ast.stmt) -> ast.stmt:
        place = self._place
        texts: dict[NodeKey | None, tuple[str, str]] = {
            key: ("NAME", next(self._hidden)) for key in place.evaluated
        }
        if place.callee:
            texts[place.callee] = ("NAME()", next(self._hidden))

        def result(node: ast.AST) -> ast.AST | None:
            if isinstance(node, ast.expr) and key_of(node) in texts:
                text, name = texts[key_of(node)]
                return ast.copy_location(template(text, node, NAME=name)[0].value, node)
            return None

        statement = replaced(statement, result)
        if not (self._reenters and isinstance(statement, Loop) and not texts):
            self._rewriter.left_to_python.add(statement)
        return statement

    def run(
        self,
        namespace: dict[str, Any],
        values: Sequence[Any],
        keep: Callable[[dict[str, Any]], Any] = id,
        first: Callable[[], None] | None = None,
    ) -> Any:
        """Return what the statements return, or WENT_ON. `keep` is shown the last variables."""
        frames: list[FrameType] = []
        cell = CellType((frames.append, first, *values))
        try:
            return FunctionType(self.code, namespace, None, self._defaults, (cell,))()
        finally:
            # A `finally` in the function itself would move its frame off the line that raised.
            if frames:
                keep(frames.pop().f_locals)


def _block_at(block: Sequence[ast.stmt], path: Sequence[int | str]) -> Sequence[ast.stmt]:
    return getattr(statement_at(block, (*path[:-1],)), str(path[-1])) if path else block


def _without_declarations(statement: ast.stmt) -> ast.stmt:
    """Drop `global` statements, which the function starts with instead."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Global):
            return replaced(
                statement,
                lambda each: located(ast.Pass(), each) if isinstance(each, ast.Global) else None,
            )
    return statement


def _is_monitored() -> Any:
    tool_in_use = sys.monitoring.get_tool  # type: ignore[attr-defined]
    return sys.gettrace() or tool_in_use(0) or tool_in_use(1)


is_watched: Callable[[], Any] = _is_monitored if hasattr(sys, "monitoring") else sys.gettrace
"""Tells whether a debugger or a coverage tool wants to see every line."""
