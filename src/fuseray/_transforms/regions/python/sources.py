"""Find the source of a function, and be sure that it is what the function was made from."""

from __future__ import annotations
import __future__

import ast
import functools
import linecache
import os
import sys
import warnings
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import NamedTuple

from .scopes import Function, Scope

MOST_SOURCE_BYTES = 2 << 20
FUTURE_FLAGS = __future__.annotations.compiler_flag

_rewritten: dict[int, Scope] = {}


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
    with warnings.catch_warnings(action="ignore"):
        return compile(ast.Module(statements, []), filename, "exec", flags, dont_inherit=True)


def remember_rewritten(code: CodeType, scope: Scope) -> None:
    _rewritten[id(code)] = scope
    weakref.finalize(code, _rewritten.pop, id(code), None)


def is_rewritten(code: CodeType) -> bool:
    return id(code) in _rewritten


@functools.lru_cache(1024)
def is_installed(filename: str) -> bool:
    """Tell whether a file belongs to Python or to an installed package, and not to the user."""
    path = os.path.realpath(filename)
    homes = map(os.path.realpath, (os.path.dirname(os.__file__), *sys.modules["fuseray"].__path__))
    return (
        filename.startswith("<frozen")
        or not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))
        or path.startswith(tuple(home + os.sep for home in homes))
    )


def is_users(function: object) -> bool:
    if type(function) is not FunctionType:
        return False
    return is_rewritten(function.__code__) or not is_installed(function.__code__.co_filename)


def scope_of(function: FunctionType) -> Scope | None:
    if is_rewritten(function.__code__):
        return _rewritten[id(function.__code__)]
    source = source_of(function)
    return source.scope if source else None


def source_of(function: FunctionType) -> Source | None:
    """A function that has regions already has none."""
    code = function.__code__
    if is_rewritten(code):
        return None
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    return _source(code, code.co_filename, text) if len(text) <= MOST_SOURCE_BYTES else None


@functools.lru_cache(8)
def _parsed(text: str, filename: str, flags: int) -> tuple[ast.Module, list[CodeType]]:
    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(text, filename)
    return module, list(codes_in(compile_quietly(module.body, filename, flags)))


@functools.lru_cache(256)
def _source(code: CodeType, filename: str, text: str) -> Source | None:
    flags = code.co_flags & FUTURE_FLAGS
    try:
        module, codes = _parsed(text, filename, flags)
    except (SyntaxError, ValueError, RecursionError):
        return None
    for statement in module.body:
        is_around = code.co_firstlineno <= (statement.end_lineno or 0)
        if is_around and (scope := _find(statement, place_of(code), filename, None)):
            # The file may have been edited since. IPython compiles each statement by itself.
            if code in codes or code in codes_in(compile_quietly([statement], filename, flags)):
                return Source(scope, statement)
            break
    return None


def _find(
    node: ast.AST, place: tuple[str, int], filename: str, outer: Scope | None
) -> Scope | None:
    if isinstance(node, Function):
        outer = Scope(node, filename, outer)
        if place_of(node) == place:
            return outer
    inner = (each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr))
    return next(filter(None, (_find(each, place, filename, outer) for each in inner)), None)
