"""What a region reads from Python's objects, and what its machine code takes each to be.

Inputs form a tree whose roots are the globals and the region's variables. For `np.sum(self.u)`:

    0  the globals
    1  self                    an instance of the user's class
    2  global "np" of 0        the module numpy
    3  attribute "sum" of 2    NumPy's function of that name
    4  attribute "u" of 1      a float64 array of 100 x 100

A description has plain data only, so it can be stored with the code. In another process the same
descriptions say whether that code still holds.
"""

from __future__ import annotations

import builtins
import collections
import ctypes
import enum
import functools
import hashlib
import inspect
import random
import sys
import weakref
from collections.abc import Callable, Sequence
from types import (
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import recipes
from ..python.region import UNSET
from ..python.sources import is_installed, is_users
from . import conditions, own_arrays

Description: TypeAlias = tuple[Any, ...]
Route: TypeAlias = tuple[Any, ...]
"""The steps from a root to an input."""

SMALL_INTEGER = 2**31
TINY_LENGTH = 4
"""Lengths up to this stay fixed in general code: they are a point's coordinates, not a count."""
NUMBER_TYPES = frozenset({float, complex, *(np.dtype(code).type for code in "?bhilqBHILQfdFD")})
_CONTAINERS = (list, dict, set, collections.deque, range, slice, MethodType)
HAVE_IDENTITY = ("array", "own array", "instance", "list", "dict")


class Input(NamedTuple):
    parent: int | None
    how: str
    key: Any
    is_general: bool | None
    """Whether its sizes, or its value if it is an integer, are left open. None leaves all open."""
    description: Description


def _builtin(namespace: dict[str, Any], name: str) -> Any:
    found = namespace.get("__builtins__", builtins)
    return (found if type(found) is dict else vars(found)).get(name, UNSET)


def _cell(function: FunctionType, at: int) -> Any:
    return (function.__closure__ or ())[at].cell_contents


def _bit_generator_address(generator: Any, _: None) -> int:
    return generator._bit_generator.ctypes.bit_generator.value


def _named_class(namespace: dict[str, Any], name: tuple[str, str]) -> Any:
    found = namespace.get(name[1])
    if isinstance(found, type) and found.__module__ == name[0]:
        return found
    return getattr(sys.modules.get(name[0]), "__dict__", {}).get(name[1])


@functools.cache
def _sampler(name: str) -> int | None:
    """Return the address of one of the C functions behind `numpy.random.Generator`."""
    library = ctypes.CDLL(sys.modules["numpy.random._generator"].__file__)
    return ctypes.cast(library[name], ctypes.c_void_p).value


# Each way to read an input, as the text of an expression.
READS = {
    "self": "{0}",
    "entry": "{0}.get({1}, UNSET)",
    "builtin": "builtin({0}, {1})",
    "attribute": "getattr({0}, {1}, UNSET)",
    "item": "{0}[{1}]",
    "has": "{1} in {0}",
    "length": "len({0})",
    "cell": "cell({0}, {1})",
    "bits": "bits({0}, {1})",
    "recipe": "getattr(recipes, {1})",
    "library": "modules.get({1})",
    "class": "named_class({0}, {1})",
    "keys": "tuple({0})",
    "host": "own_arrays.host_of({0})",
    "inner": "own_arrays.borders().inner_array({0})",
    "size": "own_arrays.borders().describe_size({0})",
    "device": "conditions.describe_device()",
    "sampler": "sampler({1})",
}
HELPERS = {
    "UNSET": UNSET,
    "builtin": _builtin,
    "cell": _cell,
    "bits": _bit_generator_address,
    "recipes": recipes,
    "own_arrays": own_arrays,
    "conditions": conditions,
    "modules": sys.modules,
    "named_class": _named_class,
    "sampler": _sampler,
}
READERS: dict[str, Callable[[Any, Any], Any]] = {
    how: eval(f"lambda parent, key: {text.format('parent', 'key')}", HELPERS)
    for how, text in READS.items()
}
READ_ERRORS = (LookupError, ValueError)


def is_plain_attribute(owner: Any, name: str) -> bool:
    """Tell whether reading an attribute runs none of the user's code."""
    if type(owner) is ModuleType:
        is_lazy = owner is np and name in ("random", "fft")  # NumPy imports these at first use.
        return name in vars(owner) or name == "__dict__" or is_lazy
    if type(owner) in (FunctionType, MethodType, range, slice, np.ufunc) or is_draw(owner):
        return True
    if isinstance(owner, enum.EnumType):
        return name in owner.__members__
    if is_generator(owner):
        return hasattr(type(owner), name)
    found, is_class = type(inspect.getattr_static(owner, name, None)), type(owner) is type
    if found in (FunctionType, staticmethod, classmethod) or (is_class and found is property):
        return not isinstance(type(owner).__getattribute__, FunctionType)
    return is_plain_field(owner if is_class else type(owner), name)


def is_plain_field(kind: type, name: str) -> bool:
    """Tell whether an attribute of a class's instances holds data, or is missing."""
    found = type(inspect.getattr_static(kind, name, None))
    has_hooks = hasattr(kind, "__getattr__") or isinstance(kind.__getattribute__, FunctionType)
    is_data = found in (MemberDescriptorType, type(Input.how)) or not hasattr(found, "__get__")
    return is_data and not has_hooks


def is_users_class(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    is_own = not is_installed(file) if file else kind.__module__ not in sys.builtin_module_names
    return (
        is_own
        and kind.__module__ != "builtins"
        and not issubclass(kind, np.ndarray | np.generic | int | float)
    )


def fields_of(instance: Any) -> dict[str, Any]:
    """Return the attributes that hold data, also those of its class."""
    kind = type(instance)
    names = {name: None for each in kind.__mro__[:-1] for name in vars(each) if name[:2] != "__"}
    if is_plain_field(kind, "") and kind.__dictoffset__:
        names |= object.__getattribute__(instance, "__dict__")
    return {name: getattr(instance, name, UNSET) for name in names if is_plain_field(kind, name)}


def _hooks(kind: type) -> tuple[Any, ...]:
    """Return what of a class could run code when an instance's attribute is used."""
    names = sorted({name for each in kind.__mro__[:-1] for name in vars(each)})
    return "__setattr__" in names, *(name for name in names if not is_plain_field(kind, name))


def is_assignable(owner: Any) -> bool:
    setter: object = type(owner).__setattr__
    return setter in (object.__setattr__, SimpleNamespace.__setattr__) and not isinstance(
        owner, tuple
    )


def is_generator(value: Any) -> bool:
    module = sys.modules.get("numpy.random")
    return type(value) is random.Random or bool(
        module and type(value) in (module.RandomState, module.Generator)
    )


def is_draw(value: Any) -> bool:
    return type(value) in (MethodType, type(len)) and is_generator(value.__self__)


def is_plain_array(value: Any) -> bool:
    return (
        type(value) is np.ndarray
        and value.dtype.type in NUMBER_TYPES
        and value.dtype.isnative
        and value.dtype.metadata is None
        and value.flags.aligned
        and not any(stride % value.itemsize for stride in value.strides)
    )


def order_of(array: np.ndarray[Any, Any]) -> tuple[int, ...]:
    """Return the axes from the slowest in memory to the fastest."""
    if array.flags.c_contiguous:
        return tuple(range(array.ndim))
    return tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))


_digests: weakref.WeakKeyDictionary[CodeType, str] = weakref.WeakKeyDictionary()
"""A function's code holds its regions, which would stay loaded for as long as it were kept here."""


def _digest(code: CodeType) -> str:
    if (known := _digests.get(code)) is not None:
        return known
    constants = [_digest(c) if type(c) is CodeType else repr(c) for c in code.co_consts]
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    signature = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    parts = code.co_code, code.co_linetable, code.co_firstlineno, constants, names, signature
    return _digests.setdefault(code, hashlib.sha256(repr(parts).encode()).hexdigest())


def _name(value: Any) -> tuple[Any, ...]:
    return getattr(value, "__module__", None), getattr(value, "__qualname__", value.__name__)


class Inputs:
    """The inputs of one region, with the objects that they are now."""

    def __init__(self) -> None:
        self.inputs: list[Input] = []
        self.objects: list[Any] = []
        self.routes: list[Route] = []
        self.places: dict[tuple[Route, bool], int] = {}
        """By route, and whether the value is read."""
        self._symbols: dict[int, str] = {}
        self._seen: dict[int, int] = {}

    def route(self, parent: int | None, how: str, key: Any) -> Route:
        return (*(() if parent is None else self.routes[parent]), how, key)

    def add(
        self, parent: int | None, how: str, key: Any, value: Any, is_general: bool | None
    ) -> int:
        at = len(self.inputs)
        self.places[self.route(parent, how, key), is_general is not None] = at
        if is_general is None:
            description: Description = ("any",)
        elif id(value) in self._seen:
            description = ("same", self._seen[id(value)])
        else:
            description = (
                ("address",) if how in ("bits", "sampler") else self.describe(value, is_general)
            )
            if description[0] in HAVE_IDENTITY:
                self._seen[id(value)] = at
        self.routes.append(self.route(parent, how, key))
        self.inputs.append(Input(parent, how, key, is_general, description))
        self.objects.append(value)
        return at

    def describe(self, value: Any, is_general: bool) -> Description:
        kind = type(value)
        if kind is int and abs(value) < 2**63:
            return ("int", abs(value) < SMALL_INTEGER) if is_general else ("constant", int, value)
        if kind in NUMBER_TYPES:
            return "number", kind
        if is_plain_array(value):
            return self._describe_array(value, is_general)
        if own_arrays.is_own(value):
            return ("own array",)
        if own_arrays.numpys_function(value):
            return "library", "fuseray", *_name(value)
        if kind is str and is_general:
            return ("str",)
        if isinstance(value, type) and is_users_class(value):
            return "library", *_name(value), _hooks(value)
        is_dtype = isinstance(value, np.dtype) and value.isbuiltin == 1
        if value is UNSET or is_dtype or kind in (bool, str, type(None), type(...)):
            return "constant", kind, value
        if kind is ModuleType:
            return "module", value.__name__
        if is_draw(value):
            return "draw", value.__name__
        if is_users(value):
            return "function", _digest(value.__code__)
        if kind is tuple:
            return "tuple", len(value)
        if kind in _CONTAINERS:
            return (kind.__name__,)
        if kind in (type, FunctionType, type(len), np.ufunc, type(np.sum)):
            is_method = kind is type(len) and type(value.__self__) not in (ModuleType, type(None))
            return ("other", "method") if is_method else ("library", *_name(value))
        if kind is int or kind is np.ndarray:
            return "other", kind.__name__
        return "instance", *_name(kind), is_assignable(value)

    def _describe_array(self, array: np.ndarray[Any, Any], is_general: bool) -> Description:
        """A length that is left open is a name, which equal lengths share.

        Strides count elements. They are None for an array without gaps, and each may be None.
        """
        order = order_of(array)
        shape: tuple[Any, ...] = array.shape
        strides: Any = tuple(stride // array.itemsize for stride in array.strides)
        if is_general:
            shape = tuple(
                n if n <= TINY_LENGTH else self._symbols.setdefault(n, f"n{len(self._symbols)}")
                for n in shape
            )
            strides = tuple(stride if stride in (0, 1) else None for stride in strides)
        if array.transpose(order).flags.c_contiguous:
            strides = None
        return "array", array.dtype.type, shape, strides, order, array.flags.writeable


def reread(inputs: Sequence[Input], roots: Sequence[Any]) -> tuple[Inputs, set[Route] | None]:
    """Read the inputs again. Return them, and the routes of those that differ if there are any."""
    found, differing = Inputs(), set[Route]()
    for at, (parent, how, key, is_general, description) in enumerate(inputs):
        owner = None if parent is None else found.objects[parent]
        if how == "attribute" and not is_plain_attribute(owner, key):
            return found, differing
        try:
            value = roots[at] if parent is None else READERS[how](owner, key)
        except READ_ERRORS:
            return found, differing
        now = found.inputs[found.add(parent, how, key, value, is_general)].description
        if now != description:
            if now[:2] != description[:2] or now[0] not in ("array", "constant"):
                return found, differing
            differing.add(found.routes[at])
    return found, differing or None


def with_keywords(function: Callable[..., Any], names: Sequence[str], *args: Any) -> Any:
    """Machine code passes all arguments by position. The last ones have these names."""
    split = len(args) - len(names)
    return function(*args[:split], **dict(zip(names, args[split:], strict=True)))


def sample_of_range(generator: random.Random, ends: tuple[int, int, int], count: int) -> list[int]:
    return generator.sample(range(*ends), count)
