"""Let a function that is written with NumPy make fuseray's arrays.

NumPy's functions pass a fuseray array on to fuseray's by themselves, but `np.zeros(n)` has none to
go by, and nothing that depends on an argument can be written to its result. So `grad` calls a
*twin*: the same code, to which `np` and the functions imported from it are fuseray's, and to which
the user's other functions are twins too. The function itself and its module stay as they are.
"""

from __future__ import annotations

import dis
import functools
import sys
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..regions.python.sources import codes_in, is_rewritten, is_users

_PACKAGES = {"numpy": "", "numpy.linalg": "linalg", "numpy.fft": "fft"}
"""`numpy.random` stays as it is, so that a function draws the same numbers under `grad`."""
_NEED_TRUE_GLOBALS = frozenset({"STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"})


class _Module:
    """One of NumPy's modules, with fuseray's functions in place of its own."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := twin(getattr(self._module, name)))
        return found


_module = functools.cache(_Module)


class _Globals(dict[str, Any]):
    def __init__(self, real: dict[str, Any]) -> None:
        super().__init__({name: real[name] for name in real if name.startswith("__")})
        self.real = real

    def __missing__(self, name: str) -> Any:
        return twin(self.real[name])


@functools.cache
def _fuserays() -> dict[int, Any]:
    """Return fuseray's function for each of NumPy's, by its identity."""
    found = {}
    for theirs, path in _PACKAGES.items():
        package = sys.modules["fuseray"]
        ours, home = (getattr(package, path), getattr(np, path)) if path else (package, np)
        for name in set(ours.__all__) & set(vars(sys.modules[theirs])):
            function = getattr(home, name)
            if callable(function) and not isinstance(function, type):
                found[id(function)] = getattr(ours, name)
    return found


@functools.lru_cache(1024)
def _may_have_twin(code: CodeType) -> bool:
    return not any(
        each.opname in _NEED_TRUE_GLOBALS
        for inner in codes_in(code)
        for each in dis.get_instructions(inner)
    )


@functools.lru_cache(1024)
def _rebound(code: CodeType) -> frozenset[str]:
    """Return the enclosed variables that the code assigns to."""
    instructions = (each for inner in codes_in(code) for each in dis.get_instructions(inner))
    return frozenset(x.argval for x in instructions if x.opname in ("STORE_DEREF", "DELETE_DEREF"))


def twin(value: Any, made: dict[Any, Any] | None = None) -> Any:
    """Return what a twin sees in place of a value. `made` has the twins that are being made."""
    kind = type(value)
    if kind is ModuleType:
        return _module(value) if value.__name__ in _PACKAGES else value
    if kind is MethodType:
        function = twin(value.__func__, made)
        return value if function is value.__func__ else MethodType(function, value.__self__)
    if kind is functools.partial and id(value) not in _fuserays():
        return functools.partial(twin(value.func, made), *value.args, **value.keywords)
    if kind is FunctionType and is_users(value):
        return _twin_function(value, {} if made is None else made)
    return _fuserays().get(id(value), value) if callable(value) else value


def _twin_function(function: FunctionType, made: dict[Any, Any]) -> Any:
    if is_rewritten(function.__code__):
        # Compiled regions are for NumPy's arrays, so `jit` has nothing to do here.
        function = getattr(function, "__wrapped__", function)
    code, real = function.__code__, function.__globals__
    if function in made or isinstance(real, _Globals) or not _may_have_twin(code):
        return made.get(function, function)
    cells, replaced = list(function.__closure__ or ()), []
    for at, (name, cell) in enumerate(zip(code.co_freevars, cells, strict=True)):
        if name not in _rebound(code) and _holds_code(cell):
            cells[at] = CellType()
            replaced.append((cells[at], cell.cell_contents))
    copy = FunctionType(code, _Globals(real), None, function.__defaults__, tuple(cells))
    copy.__kwdefaults__, copy.__dict__ = function.__kwdefaults__, function.__dict__
    made[function] = copy
    for cell, value in replaced:
        cell.cell_contents = twin(value, made)
    return copy


def _holds_code(cell: CellType) -> bool:
    try:
        value = cell.cell_contents
    except ValueError:
        return False
    return type(value) in (ModuleType, FunctionType) or id(value) in _fuserays()
