"""Let a function that is written with NumPy make fuseray's arrays.

NumPy's functions pass a fuseray array on to fuseray's by themselves, but `np.zeros(n)` has none to
go by, and nothing that depends on an argument can be written to its result. So `grad` calls a
*twin*: the same code, to which `np` and the functions imported from it are fuseray's, and to which
the user's other functions are twins too. The function itself and its module stay as they are.

That is done in two ways. A twin has its own view of the globals, which needs no source. Where there
is source, each callee also goes through `callee`, which reaches methods and `math`.
"""

from __future__ import annotations

import dis
import functools
import math
import sys
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..._array import Array, cells
from ..._array.elementwise import call
from ..._array.primitives import is_recorded
from ..._graph import batches
from ..._numpy.creation import empty
from ..regions.python.sources import codes_in, is_users
from .callees import with_hook

_PACKAGES = {"numpy": "", "numpy.linalg": "linalg", "numpy.fft": "fft"}
"""`numpy.random` stays as it is, so that a function draws the same numbers under `grad`."""
_NEED_TRUE_GLOBALS = frozenset({"STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"})
_MODULE_NAMES = "__name__", "__builtins__", "__package__", "__spec__", "__loader__"
_MATH = {
    **{name: name for name in ("sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10")},
    **{name: name for name in ("log1p", "fabs", "erf", "erfc", "gamma")},
    **{name + h: name + h for name in ("sin", "cos", "tan") for h in ("", "h")},
    **{f"a{name}{h}": f"arc{name}{h}" for name in ("sin", "cos", "tan") for h in ("", "h")},
    "lgamma": "gammaln",
    "degrees": "rad2deg",
    "radians": "deg2rad",
}
_MATH_OF_TWO = {"atan2": "arctan2", "pow": "power"} | {x: x for x in ("hypot", "copysign", "fmod")}
_MATH_IN_STEPS = "floor", "ceil", "trunc", "isnan", "isinf", "isfinite", "isclose"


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
        super().__init__({name: real[name] for name in _MODULE_NAMES if name in real})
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


def _of_numbers(plain: Callable[..., Any], name: str, count: int, *args: Any) -> Any:
    is_followed = len(args) == count and is_recorded(*args)
    is_scalar = is_followed and not any(map(np.ndim, args))
    return call(name, *args) if is_scalar else plain(*args)


def _of_constants(plain: Callable[..., Any], *args: Any, **options: Any) -> Any:
    return plain(*(cells.detached(x) if type(x) is Array else x for x in args), **options)


def _converted(dtype: type, *args: Any) -> Any:
    return args[0].astype(dtype)[()] if len(args) == 1 and is_recorded(*args) else dtype(*args)


def _ndarray(shape: Any, dtype: Any = float, *rest: Any, **options: Any) -> Any:
    return np.ndarray(shape, dtype, *rest, **options) if rest or options else empty(shape, dtype)


def _isinstance(value: Any, kinds: Any) -> bool:
    """To a function that is written with NumPy, a stand-in is what NumPy would have made."""
    if type(value) is not Array:
        return isinstance(value, kinds)
    like = value._dtype.type(0) if value._scalar else np.empty(0)
    return isinstance(value, kinds) or isinstance(like, kinds)


_CALLEES: dict[int, Callable[..., Any]] = {
    **{
        id(plain := getattr(math, name)): functools.partial(_of_numbers, plain, op, count)
        for count, table in enumerate([_MATH, _MATH_OF_TWO], 1)
        for name, op in table.items()
    },
    **{
        id(x := getattr(math, name)): functools.partial(_of_constants, x) for name in _MATH_IN_STEPS
    },
    **{id(kind := np.dtype(code).type): functools.partial(_converted, kind) for code in "efdFD"},
    id(np.ndarray): _ndarray,
    id(isinstance): _isinstance,
}
"""What is replaced only where it is called."""


def callee(function: Any) -> Any:
    """Return what a twin calls in place of any callable."""
    if not batches.this_thread.levels:
        return function
    if (found := _CALLEES.get(id(function))) is not None:
        return found
    if type(function) is type:
        made: Any = function
        is_plain = made.__new__ is object.__new__ and is_users(made.__init__)
        return functools.partial(_instance, function) if is_plain else function
    if type(function) is not FunctionType and is_users(type(function).__call__):
        function = function.__call__
    return twin(function)


def _instance(kind: Any, /, *args: Any, **options: Any) -> Any:
    twin(kind.__init__)(made := object.__new__(kind), *args, **options)
    return made


def _twin_function(function: FunctionType, made: dict[Any, Any]) -> Any:
    code, real = function.__code__, function.__globals__
    if function in made or isinstance(real, _Globals):
        return made.get(function, function)
    scope = _Globals(real) if _may_have_twin(code) else real
    closure, replaced = list(function.__closure__ or ()), []
    for at, (name, cell) in enumerate(zip(code.co_freevars, closure, strict=True)):
        if name not in _rebound(code) and _holds_code(cell):
            closure[at] = CellType()
            replaced.append((closure[at], cell.cell_contents))
    copy = FunctionType(
        with_hook(function, callee), scope, None, function.__defaults__, tuple(closure)
    )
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
