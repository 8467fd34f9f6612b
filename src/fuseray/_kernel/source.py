"""Find a function's syntax tree and the names that it can see, and say where a fault lies."""

from __future__ import annotations

import ast
import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import CodeType, FunctionType
from typing import Any

from .edits import lines_of

_FAULTS = (
    SyntaxError,
    TypeError,
    NameError,
    AttributeError,
    IndexError,
    ValueError,
    OverflowError,
    ZeroDivisionError,
    KeyError,
)


@functools.lru_cache(32)
def _definitions(text: str) -> list[ast.FunctionDef | ast.Lambda]:
    tree = ast.parse(text)
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]


def _encloses(node: ast.AST, position: tuple[Any, ...]) -> bool:
    line, end_line, column, end_column = position
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)  # type: ignore[attr-defined]
    return bool(start <= (line, column) and (end_line, end_column) <= end)


class Source:
    def __init__(self, function: FunctionType, code: CodeType) -> None:
        self.file = code.co_filename
        self.lines = lines_of(function)
        places = [each for each in code.co_positions() if None not in each and each[2:] != (0, 0)]
        found = [
            node
            for node in _definitions("".join(self.lines))
            if getattr(node, "name", "<lambda>") == code.co_name
            and code.co_firstlineno
            == min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            and (isinstance(node, ast.FunctionDef) or all(_encloses(node, each) for each in places))
        ]
        if not found:
            raise OSError(
                f"the source of {code.co_name} is not in {self.file}; a kernel and its helpers "
                "must be defined in a file or a notebook cell"
            )
        node = found[-1]
        self.node = node
        self.body: list[ast.stmt] = (
            node.body
            if isinstance(node, ast.FunctionDef)
            else [ast.copy_location(ast.Return(node.body), node)]
        )

    def located(self, line: int, message: str) -> str:
        return f"{self.file}:{line}: {message}\n    {self.lines[line - 1].strip()}"

    @contextmanager
    def locating(self, line: int) -> Iterator[None]:
        """Put the file and line into the message of a fault in the user's code."""
        try:
            yield
        except _FAULTS as error:
            if hasattr(error, "kernel_line"):
                raise
            kind = next(each for each in _FAULTS if isinstance(error, each))
            located = kind(self.located(line, str(error)))
            located.kernel_line = line  # type: ignore[union-attr]
            raise located from None


_sources = functools.lru_cache(256)(Source)


def source_of(function: FunctionType) -> Source:
    return _sources(function, function.__code__)


def count_assignments(statements: Sequence[ast.AST], skipped: Any) -> Counter[str]:
    """Count the assignments to each name, but not inside a loop for which `skipped` is true."""
    counts: Counter[str] = Counter()
    pending = list(statements)
    for node in pending:
        if isinstance(node, ast.For):
            pending += [] if skipped(node) else node.body
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            counts[node.id] += 1
        else:
            if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                counts[node.target.id] += 1
            pending += ast.iter_child_nodes(node)
    return counts
