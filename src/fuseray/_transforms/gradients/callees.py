"""Compile a function's file again, so that each callee first goes through a hook.

    model.step(u)    ->    hook(model.step)(u)

Only so can `grad` reach a method, or a function that the user's code has picked from a list.
"""

from __future__ import annotations

import ast
import functools
import linecache
import warnings
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from ..regions.python.sources import (
    FUTURE_FLAGS,
    MOST_SOURCE_BYTES,
    codes_in,
    compile_quietly,
    is_rewritten,
    place_of,
    source_of,
)

Hook = Callable[[Any], Any]
_PLACEHOLDER = "<the hook of grad>"


def with_hook(function: FunctionType, hook: Hook) -> CodeType:
    """Return the function's code with the hook, or as it is if it does not match any source."""
    code = function.__code__
    linecache.lazycache(code.co_filename, function.__globals__)
    if is_rewritten(code) and source_of(function) is None:
        return code
    return _with_hook(code, code.co_filename, hook)


@functools.lru_cache(1024)
def _with_hook(code: CodeType, filename: str, hook: Hook) -> CodeType:
    text = "".join(linecache.getlines(filename))
    if len(text) > MOST_SOURCE_BYTES:
        return code
    codes = _hooked_codes(text, filename, code.co_flags & FUTURE_FLAGS)
    found = codes.get(code)
    if is_rewritten(code):
        # The tape cannot follow a compiled region, so the original statements run.
        found = next((x for x in codes.values() if _identity(x) == _identity(code)), None)
    return code if found is None else _filled_in(found, hook)


def _identity(code: CodeType) -> tuple[Any, ...]:
    return place_of(code), code.co_freevars


@functools.lru_cache(8)
def _hooked_codes(text: str, filename: str, flags: int) -> dict[CodeType, CodeType]:
    """Return the new form of each function in a file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(text, filename)
        before = compile_quietly(module.body, filename, flags)
        for call in [node for node in ast.walk(module) if isinstance(node, ast.Call)]:
            hook = ast.Attribute(ast.Constant(_PLACEHOLDER), "__call__", ast.Load())
            call.func = ast.copy_location(ast.Call(hook, [call.func], []), call.func)
        after = compile_quietly(ast.fix_missing_locations(module).body, filename, flags)
        return dict(zip(codes_in(before), codes_in(after), strict=True))
    except (SyntaxError, ValueError, RecursionError):
        return {}


def _filled_in(code: CodeType, hook: Hook) -> CodeType:
    def filled(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return _filled_in(constant, hook)
        return hook if type(constant) is str and constant == _PLACEHOLDER else constant

    return code.replace(co_consts=tuple(map(filled, code.co_consts)))
