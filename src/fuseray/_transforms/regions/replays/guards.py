"""Find all that a call can reach, and write a function that fetches it for later calls.

Code reaches its arguments, its cells and the globals that it names, and from those the items of
containers and the attributes whose names it has. If all of that is numbers, arrays and pure
functions, the call is a function of it. For `def f(x): return fr.exp(x) * RATE`:

    def fetch(function, arguments):
        v1, = arguments
        if type(v1) is not Array: return
        ...
        v4 = v2['RATE']
        if type(v4) is not float: return
        return [v1], (v4 or repr(v4),), ()

It returns the arrays, the other values, and the objects that could be changed or told apart. It
refers to nothing of the program's, so it keeps none of that alive.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from types import (
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from ...._array import Array
from ...._runtime.base import Device
from .purity import ImpureError, is_fuserays, is_pure_callable, is_transformed, names_in

Fetch = Callable[[FunctionType, Sequence[Any]], Any]

_MOST_VALUES, _MOST_HOST_BYTES = 2048, 16384
_LIBRARIES = frozenset({"fuseray", "numpy", "math", "operator", "functools", "itertools"})
_FOREIGN = frozenset({"fuseray", "numpy", "builtins"})
_BASES = (object, tuple, SimpleNamespace)
_KEYS: dict[type, str] = {
    **dict.fromkeys((bool, int, str, type(None), type(...)), "{0}"),
    float: "{0} or repr({0})",  # The two zeros are equal.
    complex: "repr({0})",
    range: "({0}.start, {0}.stop, {0}.step)",
}
_NEVER_CALLED = {
    "__new__", "__init__", "__post_init__", "__init_subclass__", "__class_getitem__", "__del__",
    "__setattr__", "__delattr__", "__getstate__", "__setstate__", "__getnewargs__", "__replace__",
    "__annotate__", "__annotate_func__",
}  # fmt: skip
"""Methods that pure code has no way to."""
_OF_DATACLASSES = {"__repr__", "__eq__", "__hash__", "__lt__", "__le__", "__gt__", "__ge__"}
_Record = NamedTuple("_Record", [("field", Any)])  # noqa: UP014
_FIELDS = (MemberDescriptorType, GetSetDescriptorType, type(vars(_Record)["field"]))
_MISSING: Any = object()


def fetcher(function: FunctionType, arguments: Sequence[Any], needs_gpu: bool = True) -> Fetch:
    """Raise `ImpureError` unless the call, with these values of its parameters, is pure.

    Unless it `needs_gpu`, there may be no arrays, or any: NumPy's are listed too.
    """
    writer = _Writer(needs_gpu)
    for variable, value in zip(writer.unpacked("arguments", arguments), arguments, strict=True):
        writer.visit(variable, value)
    writer.body_of("function", function)
    while writer.look_up_new_attributes():
        pass
    return writer.compiled()


class _Writer:
    def __init__(self, needs_gpu: bool) -> None:
        self._needs_gpu = needs_gpu
        self._lines: list[str] = []
        self._constants: dict[str, Any] = {"Array": Array}
        self._arrays: list[str] = []
        self._values: list[str] = []
        self._objects: list[str] = []
        self._count = 0
        self._seen: dict[int, tuple[str, Any]] = {}
        self._attributes: set[str] = set()
        self._holders: list[tuple[str, Any, set[str]]] = []
        """The modules and instances, with the attributes that have been looked up in them."""

    def compiled(self) -> Fetch:
        if self._needs_gpu and not self._arrays:
            raise ImpureError
        if "device" in self._attributes:
            self._refuse_devices_state()
        arrays, values, objects = (
            "".join(f"{each}, " for each in part)
            for part in (self._arrays, self._values, self._objects)
        )
        lines = [*self._lines, f"return [{arrays}], ({values}), ({objects})"]
        source = "def fetch(function, arguments):\n try:\n  " + "\n  ".join(lines)
        exec(source + "\n except (AttributeError, KeyError, ValueError): return", self._constants)
        fetch: Fetch = self._constants.pop("fetch")
        return fetch

    def _refuse_devices_state(self) -> None:
        if self._attributes & {"pool", "pinned_pool", "queue", "free_bytes", "native_handles"}:
            raise ImpureError

    def _variable(self) -> str:
        self._count += 1
        if self._count > _MOST_VALUES:
            raise ImpureError
        return f"v{self._count}"

    def _fetched(self, expression: str) -> str:
        self._lines.append(f"{(variable := self._variable())} = {expression}")
        return variable

    def unpacked(self, expression: str, items: Any) -> list[str]:
        variables = [self._variable() for _ in items]
        self._lines.append(f"[{', '.join(variables)}] = {expression}")
        return variables

    def _constant(self, value: Any) -> str:
        self._constants[name := f"c{len(self._constants)}"] = value
        return name

    def _require(self, test: str) -> None:
        self._lines.append(f"if not ({test}): return")

    def _follow(self, expression: str, value: Any) -> None:
        self.visit(self._fetched(expression), value)

    def visit(self, variable: str, value: Any) -> None:
        kind = type(value)
        if kind is Array:
            if self._needs_gpu and not value._device.is_gpu:
                raise ImpureError
            self._require(f"type({variable}) is Array")
            self._arrays.append(variable)
        elif kind is np.ndarray and not self._needs_gpu and value.dtype.kind in "biufc":
            self._require(f"type({variable}) is {self._constant(kind)}")
            self._require(f"{variable}.dtype.kind in 'biufc'")
            self._arrays.append(variable)
        elif key := _KEYS.get(kind) or _numpys_key(value):
            self._require(f"type({variable}) is {self._constant(kind)}")
            if kind is np.ndarray:
                self._require(f"{variable}.nbytes <= {_MOST_HOST_BYTES}")
                self._objects.append(variable)
            self._values.append(key.format(variable))
        elif is_pure_callable(value) or _is_a_plain_record(value):
            self._require(f"{variable} is {self._constant(value)}")
        elif isinstance(value, Device):
            self._require(f"{variable} is {self._constant(value)}")
            self._attributes.add("device")
        elif id(value) in self._seen:
            self._require(f"{variable} is {self._seen[id(value)][0]}")
        else:
            self._seen[id(value)] = variable, value
            if _is_a_library(value):
                self._require(f"{variable} is {self._constant(value)}")
            else:
                self._require(f"type({variable}) is {self._constant(ref(kind))}()")
            self._open(variable, value)

    def _open(self, variable: str, value: Any) -> None:
        kind = type(value)
        if kind in (list, dict):
            self._objects.append(variable)
        if kind in (tuple, list):
            self._items(variable, value)
        elif kind is dict:
            self._items(f"{variable}.keys()", value.keys())
            self._items(f"{variable}.values()", value.values())
        elif kind is FunctionType:
            self._function(variable, value)
        elif parts := _PARTS.get(kind):
            for name in parts:
                self._follow(f"{variable}.{name}", getattr(value, name))
        elif kind is ModuleType:
            self._holders.append((variable, value, set()))
        elif kind.__module__.startswith("fuseray.") and hasattr(kind, "_replay_inputs"):
            self._follow(f"{variable}._replay_inputs()", value._replay_inputs() or _MISSING)
        else:
            self._instance(variable, value)

    def _items(self, expression: str, items: Any) -> None:
        for variable, item in zip(self.unpacked(expression, items), items, strict=True):
            self.visit(variable, item)

    def _function(self, variable: str, function: FunctionType) -> None:
        if is_fuserays(function) and not is_transformed(function):
            raise ImpureError
        self._require(f"{variable}.__code__ is {self._constant(ref(function.__code__))}()")
        for name in ("__defaults__", "__kwdefaults__"):
            if (defaults := getattr(function, name)) is None:
                self._require(f"{variable}.{name} is None")
            else:
                self._follow(f"{variable}.{name}", defaults)
        self._holders.append((variable, function, set()))
        self.body_of(variable, function)

    def body_of(self, variable: str, function: FunctionType) -> None:
        for at, cell in enumerate(function.__closure__ or ()):
            try:
                contents = cell.cell_contents
            except ValueError:
                raise ImpureError from None
            self._follow(f"{variable}.__closure__[{at}].cell_contents", contents)
        if is_transformed(function):
            return
        chains, attributes = names_in(function.__code__)
        self._attributes |= attributes
        namespace = self._fetched(f"{variable}.__globals__")
        for name, *path in chains:
            if name in function.__globals__:
                expression, value = f"{namespace}[{name!r}]", function.__globals__[name]
            else:
                self._require(f"{name!r} not in {namespace}")
                expression = f"{variable}.__builtins__[{name!r}]"
                value = getattr(function, "__builtins__", {}).get(name, _MISSING)
            # A module that is only named for one of its attributes is not within reach.
            while path and type(value) is ModuleType:
                expression += "." + path[0]
                value = _module_attribute(value, path.pop(0))
            self._attributes.update(path)
            self._follow(expression, value)

    def _instance(self, variable: str, value: Any) -> None:
        classes = [each for each in type(value).__mro__ if each not in _BASES]
        if value is _MISSING or type(value) is object or isinstance(value, type):
            raise ImpureError
        for each in classes:
            is_written_in_python = each.__flags__ & 1 << 9 and not each.__flags__ & 1 << 8
            if not is_written_in_python or each.__module__.partition(".")[0] in _FOREIGN:
                raise ImpureError
            if vars(each).keys() & {"__getattr__", "__getattribute__", "__get__"}:
                raise ImpureError
        if isinstance(value, tuple):
            self._items(f"tuple.__iter__({variable})", tuple(tuple.__iter__(value)))
        special = {name for each in classes for name in vars(each) if name.startswith("__")}
        for name in sorted(special - _NEVER_CALLED):
            method = _in_class(type(value), name)[1]
            if isinstance(value, tuple) and name == "__repr__":
                continue
            if name in _OF_DATACLASSES and _is_generated(method):
                self._attributes.update(each.name for each in dataclasses.fields(value))
            elif callable(method) or isinstance(method, property | classmethod):
                self._class_attribute(variable, value, name)
        self._objects.append(variable)
        self._holders.append((variable, value, set()))

    def look_up_new_attributes(self) -> bool:
        """Follow the names that have turned up since last time, and tell whether there were any."""
        were_any = False
        for variable, value, done in self._holders.copy():
            if names := sorted(self._attributes - done):
                done.update(names)
                were_any = True
                self._look_up(variable, value, names)
        return were_any

    def _look_up(self, variable: str, value: Any, names: list[str]) -> None:
        if _is_a_library(value):
            for name in names:
                if (found := _module_attribute(value, name)) is not _MISSING:
                    self._follow(f"{variable}.{name}", found)
            return
        own = getattr(value, "__dict__", None)
        if type(value) is ModuleType and "__getattr__" in vars(value):
            raise ImpureError
        if own is not None:
            namespace = self._fetched(f"{variable}.__dict__")
            absent = tuple(name for name in names if name not in own)
            self._require(f"{namespace}.keys().isdisjoint({absent!r})")
            for name in names:
                if name in own:
                    self._follow(f"{namespace}[{name!r}]", own[name])
        if type(value) not in (ModuleType, FunctionType):
            for name in names:
                self._class_attribute(variable, value, name)

    def _class_attribute(self, variable: str, value: Any, name: str) -> None:
        depth, found = _in_class(type(value), name)
        if found is _MISSING:
            return
        if isinstance(found, _FIELDS):
            self._follow(f"{variable}.{name}", getattr(value, name, _MISSING))
            return
        classes = self._fetched(f"type({variable}).__mro__")
        for nearer in range(depth):
            self._require(f"{name!r} not in {classes}[{nearer}].__dict__")
        self._follow(f"{classes}[{depth}].__dict__[{name!r}]", found)


_PARTS: dict[type, tuple[str, ...]] = {
    slice: ("start", "stop", "step"),
    MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget",),
    staticmethod: ("__func__",),
}


def _numpys_key(value: Any) -> str | None:
    if isinstance(value, np.dtype):
        return "{0}" if value.kind in "biufc" else None
    if isinstance(value, np.number | np.bool_):
        return "{0}.tobytes()"
    is_small = type(value) is np.ndarray and value.nbytes <= _MOST_HOST_BYTES
    if is_small and value.dtype.kind in "biufc":
        return "({0}.dtype, {0}.shape, {0}.strides, {0}.flags.writeable, {0}.tobytes())"
    return None


def _is_a_library(value: Any) -> bool:
    return type(value) is ModuleType and value.__name__.partition(".")[0] in _LIBRARIES


def _module_attribute(module: ModuleType, name: str) -> Any:
    """Only fuseray's modules are asked for what they lack, as others may warn or do anything."""
    if module.__name__.startswith("fuseray"):
        return getattr(module, name, _MISSING)
    found = vars(module).get(name, _MISSING)
    if found is _MISSING and name in dir(module):
        raise ImpureError
    return found


def _in_class(kind: type, name: str) -> tuple[int, Any]:
    for depth, each in enumerate(kind.__mro__):
        if each not in _BASES and name in vars(each):
            return depth, vars(each)[name]
    return 0, _MISSING


def _is_generated(method: Any) -> bool:
    """Tell whether `dataclass` has written a method. Such a one reads all fields."""
    code = getattr(getattr(method, "__wrapped__", method), "__code__", None)
    return code is not None and code.co_qualname.startswith("__create_fn__")


def _is_a_plain_record(value: Any) -> bool:
    """Tell whether this is a class of named tuples that has nothing but its fields."""
    if not (isinstance(value, type) and value.__bases__ == (tuple,) and hasattr(value, "_fields")):
        return False
    added = vars(value).keys() - {*value._fields, *vars(_Record)}
    return all(name.startswith("__") and not callable(vars(value)[name]) for name in added)
