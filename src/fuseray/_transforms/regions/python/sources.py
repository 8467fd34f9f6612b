"""Find the source of a function, and be sure that it is what the function was made from."""

from __future__ import annotations
import __future__

import ast
import contextlib
import functools
import linecache
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from ...._version import __version__
from .facts import statements_in
from .isolation import Silence
from .scopes import Function, Scope, function_scope

MOST_SOURCE_BYTES = 2 << 20
FUTURE_FLAGS = __future__.annotations.compiler_flag

_rewritten: dict[int, Callable[[], Scope]] = {}


class Source(NamedTuple):
    scope: Scope
    outermost: ast.stmt
    """The statement of the module that the function lies in."""


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def place_of(function: CodeType | Function) -> tuple[str, int]:
    if isinstance(function, CodeType):
        return function.co_name, function.co_firstlineno
    return function.name, min(each.lineno for each in (function, *function.decorator_list))


def compile_quietly(statements: list[ast.stmt], filename: str, flags: int = 0) -> CodeType:
    """Compile statements again. Python has already warned of what is wrong with them."""
    with Silence():
        return compile(ast.Module(statements, []), filename, "exec", flags, dont_inherit=True)


def remember_rewritten(code: CodeType, scope: Callable[[], Scope]) -> None:
    _rewritten[id(code)] = scope
    weakref.finalize(code, _rewritten.pop, id(code), None).atexit = False


def is_rewritten(code: CodeType) -> bool:
    return id(code) in _rewritten


@functools.lru_cache(1024)
def is_installed(filename: str) -> bool:
    """Tell whether a file belongs to Python or to an installed package, and not to the user."""
    path = os.path.realpath(filename)
    return (
        filename.startswith("<frozen")
        or not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))
        or path.startswith(_homes())
        or any(path.startswith(home) for home in map(_folder_of_packages, sys.path[1:]) if home)
    )


@functools.lru_cache(256)
def _folder_of_packages(folder: str) -> str:
    """Return a folder's real path if packages have been installed there, as by `pip --target`."""
    with contextlib.suppress(OSError, TypeError):
        if any(name.endswith(".dist-info") for name in os.listdir(folder)):
            return os.path.realpath(folder) + os.sep
    return ""


@functools.cache
def _homes() -> tuple[str, ...]:
    folders = os.path.dirname(os.__file__), *sys.modules["fuseray"].__path__
    return tuple(os.path.realpath(each) + os.sep for each in folders)


def is_users(function: object) -> bool:
    if type(function) is not FunctionType:
        return False
    return is_rewritten(function.__code__) or not is_installed(function.__code__.co_filename)


def scope_of(function: FunctionType) -> Scope | None:
    if is_rewritten(function.__code__):
        return _rewritten[id(function.__code__)]()
    source = source_of(function)
    return source.scope if source else None


def source_of(function: FunctionType) -> Source | None:
    if (source := _cached_source(function)) is None:
        linecache.checkcache(function.__code__.co_filename)  # It may have been edited and reloaded.
    return source or _cached_source(function)


def _cached_source(function: FunctionType) -> Source | None:
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    return _source(code, code.co_filename, text) if len(text) <= MOST_SOURCE_BYTES else None


@functools.lru_cache(8)
def _parsed(text: str, filename: str, flags: int) -> tuple[ast.Module, list[CodeType]]:
    with Silence():
        module = ast.parse(text, filename)
    return module, list(codes_in(compile_quietly(module.body, filename, flags)))


@functools.lru_cache(256)
def _source(code: CodeType, filename: str, text: str) -> Source | None:
    flags = code.co_flags & FUTURE_FLAGS
    try:
        module, codes = _parsed(text, filename, flags)
    except (SyntaxError, ValueError, RecursionError):
        return None
    statement = statement_around(module.body, code.co_firstlineno)
    if code.co_name == "<lambda>":
        scope = _lambda_scope(statement, code, filename) if statement else None
    else:
        scope = find_scope(module, place_of(code), filename)
    if statement is None or scope is None:
        return None
    # The file may have been edited since.
    if is_rewritten(code):
        is_same = ast.dump(scope.node) == ast.dump(_rewritten[id(code)]().node)
    else:
        # IPython compiles each statement by itself.
        is_same = code in codes or code in codes_in(compile_quietly([statement], filename, flags))
    return Source(scope, statement) if is_same else None


def _lambda_scope(statement: ast.stmt, code: CodeType, filename: str) -> Scope | None:
    """Several may share a line. It is the innermost one around what the code computes."""
    starts = [(line, start) for line, _, start, end in code.co_positions() if end and line]

    def is_around(node: Any) -> bool:
        first, last = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
        return bool(starts) and all(first <= each < last for each in starts)

    found = [
        each for each in ast.walk(statement) if type(each) is ast.Lambda and is_around(each.body)
    ]
    if not found:
        return None
    node, outer = found[-1], function_scope("", [], code.co_freevars, filename)
    body = ast.copy_location(ast.Return(node.body), node.body)
    return function_scope(code.co_name, [body], node.args, filename, outer)


def statement_around(statements: list[ast.stmt], line: int) -> ast.stmt | None:
    reaching = (each for each in statements if line <= (each.end_lineno or 0))
    return next(reaching, None)


def find_scope(module: ast.Module, place: tuple[str, int], filename: str) -> Scope | None:
    node: ast.AST | None = module
    scope = None
    while node and (node := statement_around(_in_order(node), place[1])):
        if isinstance(node, Function):
            scope = Scope(node, filename, scope)
            if place_of(node) == place:
                return scope
    return None


def _in_order(node: ast.AST) -> list[ast.stmt]:
    return sorted(statements_in(node), key=lambda each: each.lineno)


def state_of(*parts: str) -> str:
    """Name the state of Python and of some of fuseray's folders, for the key of a cache.

    The files' times tell one state of a checkout from another, which its version does not.
    """
    (package,) = sys.modules["fuseray"].__path__
    times = [
        os.stat(os.path.join(folder, name)).st_mtime_ns
        for part in parts
        for folder, _, names in os.walk(os.path.join(package, part))
        for name in names
        if name.endswith(".py")
    ]
    return f"{__version__} {sum(times)} {sys.version} {sys.flags.optimize}"
