"""Find the text that a function was made from, although its file may have been edited since.

A kernel is translated at its first call, which may come long after its module was imported.
"""

from __future__ import annotations
import __future__

import ast
import linecache
import marshal
import os
import time
import warnings
from types import CodeType, FunctionType

_STARTED = time.time()
_originals: dict[str, list[str]] = {}
"""The lines of each file that defines a kernel, from before any edit."""


def _is_edited(file: str) -> bool:
    try:
        return _STARTED < os.stat(file).st_mtime <= time.time()
    except OSError:
        return False


def _present_lines(function: FunctionType) -> list[str]:
    # linecache also holds the cells of a notebook and the examples of a doctest.
    linecache.checkcache(file := function.__code__.co_filename)
    return linecache.getlines(file, function.__globals__)


def keep_original(function: FunctionType) -> None:
    file = function.__code__.co_filename
    if file not in _originals and os.path.isfile(file) and not _is_edited(file):
        _originals[file] = _present_lines(function)


def _compiles_to(lines: list[str], code: CodeType) -> bool:
    flags = code.co_flags & __future__.annotations.compiler_flag
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse("".join(lines))
            codes = [compile(module, code.co_filename, "exec", flags, dont_inherit=True)]
    except (SyntaxError, ValueError):
        return False
    for each in codes:
        codes += (constant for constant in each.co_consts if isinstance(constant, CodeType))
    return code in codes


def _is_rewritten(code: CodeType) -> bool:
    """`fuseray run` puts objects among a function's constants, so that no text compiles to it."""
    try:
        marshal.dumps(code)
    except ValueError:
        return True
    return False


def lines_of(function: FunctionType) -> list[str]:
    code, present = function.__code__, _present_lines(function)
    original = _originals.get(code.co_filename)
    if present == original or (original is None and not _is_edited(code.co_filename)):
        return present
    if _compiles_to(present, code):  # The module was reloaded, or written by the program.
        return present
    if original and (_is_rewritten(code) or _compiles_to(original, code)):
        return original
    raise OSError(
        f"{code.co_filename} has been edited since {code.co_name} was imported from it, so the "
        "source that a kernel needs is gone. Reload the module, or start the program again"
    )
