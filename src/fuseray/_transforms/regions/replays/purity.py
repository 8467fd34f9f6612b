"""What code may do and call, if its result is to follow from the values that it can reach."""

from __future__ import annotations

import builtins
import dis
import functools
import inspect
import itertools
import math
import operator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from ...._array import Array
from ...._numpy.ufunc import ufunc
from ..python.sources import codes_in


class ImpureError(Exception):
    """The code may have an effect, or depend on something that is not guarded."""


_EFFECTS = {
    "STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "DELETE_ATTR", "IMPORT_NAME", "LOAD_NAME",
    "LOAD_BUILD_CLASS", "LOAD_SUPER_ATTR", "MATCH_CLASS", "BEFORE_WITH", "BEFORE_ASYNC_WITH",
    "LOAD_SPECIAL",
}  # fmt: skip
_LOADS_OF_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_UNSAFE_ATTRIBUTES = {"base", "ctypes", "tofile", "dump", "gi_frame", "cr_frame", "ag_frame"}
_UNSAFE_ATTRIBUTES |= {name for name in dir(Array) if name.startswith("_")}

_BUILTINS = (
    "abs all any bool complex dict divmod enumerate filter float int isinstance iter len list map "
    "max min next pow range reversed round slice sorted sum tuple zip"
)
_NUMPYS = (
    "arange array asanyarray asarray ascontiguousarray blackman broadcast_shapes dtype empty eye "
    "finfo fromfunction full hamming hanning identity iinfo indices isdtype isscalar issubdtype "
    "ndarray ndindex ones promote_types tri tril_indices triu_indices zeros"
)
_OTHERS = [
    *(getattr(builtins, name) for name in _BUILTINS.split()),
    *(getattr(np, name) for name in _NUMPYS.split()),
    *(each for each in vars(np).values() if isinstance(each, np.ufunc)),
    *(each for each in vars(math).values() if callable(each)),
    *(each for each in vars(operator).values() if inspect.isbuiltin(each)),
    *(getattr(itertools, name) for name in ("chain", "pairwise", "product", "repeat")),
    *(Array, functools.partial, functools.reduce, np.fft.fftfreq, np.fft.rfftfreq),
]
_PURE = {id(each): each for each in _OTHERS}
_SUBJECTS = (
    "_array",
    "_numpy",
    "linalg",
    "fft",
    "special",
    "signal",
    "image",
    "nn",
    "sparse._base",
)
_PURE_MODULES = tuple(f"fuseray.{name}." for name in _SUBJECTS)
_TRANSFORMS = ("fuseray._transforms.gradients.grad", "fuseray._transforms.vmap")
_IMPURE_NAMES = {
    "save", "savez", "savez_compressed", "savetxt", "tofile", "dump", "array2string", "array_repr",
    "array_str", "may_share_memory", "shares_memory", "from_dlpack", "frombuffer", "fromfile",
    "set_matmul_precision", "set_plan_cache_size",
}  # fmt: skip
_NUMPYS_FUNCTION = type(np.concatenate)


def is_pure_callable(value: Any) -> bool:
    """Tell whether this is a library's function or class that only works on what it is given."""
    if id(value) in _PURE or type(value) is ufunc:
        return True
    if isinstance(value, type):
        is_error = issubclass(value, Exception) and value.__module__ == "builtins"
        return is_error or (issubclass(value, np.generic) and value.__module__ == "numpy")
    if type(value) is _NUMPYS_FUNCTION:
        return value.__name__ not in _IMPURE_NAMES
    if type(value) is not FunctionType or not is_fuserays(value) or is_transformed(value):
        return False
    inner = inspect.unwrap(value)
    home = str(getattr(getattr(inner, "func", inner), "__module__", ""))
    if home == "fuseray._control.evaluation":
        return value.__name__ == "eval"
    is_listed = home in _TRANSFORMS or (home + ".").startswith(_PURE_MODULES)
    return is_listed and value.__name__ not in _IMPURE_NAMES


def is_fuserays(function: FunctionType) -> bool:
    return str(function.__globals__.get("__name__")).startswith("fuseray.")


def is_transformed(function: FunctionType) -> bool:
    """Tell whether `grad` or `vmap` has made it. It is then as pure as what it encloses."""
    return function.__globals__.get("__name__") in _TRANSFORMS and bool(function.__closure__)


class Names(NamedTuple):
    chains: list[tuple[str, ...]]
    """Each global that is read, with the attributes that are taken of it straight away."""
    attributes: set[str]
    """All other attributes."""


def names_in(function: CodeType) -> Names:
    """Return what a function and those inside it look up by name."""
    chains: list[list[str]] = []
    attributes = set()
    for code in codes_in(function):
        chain = None
        for each in dis.get_instructions(code):
            operation, name = each.opname, each.argval
            is_rebinding = operation in ("STORE_DEREF", "DELETE_DEREF")
            if operation in _EFFECTS or (is_rebinding and name in function.co_freevars):
                raise ImpureError
            chain = None if each.is_jump_target else chain
            if operation == "LOAD_GLOBAL":
                chains.append(chain := [name])
            elif operation not in _LOADS_OF_ATTRIBUTES:
                chain = chain if operation == "EXTENDED_ARG" else None
            elif name.startswith("__") or name in _UNSAFE_ATTRIBUTES:
                raise ImpureError
            elif chain:
                chain.append(name)
            else:
                attributes.add(name)
    return Names(list(dict.fromkeys(map(tuple, chains))), attributes)
