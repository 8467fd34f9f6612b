"""`@kernel`: call a function in the kernel language with arrays."""

from __future__ import annotations

import functools
import inspect
import struct
from collections.abc import Callable
from typing import Any, TypeVar, overload

import numpy as np

from .._compiler.ir import F32, I64, DType
from .._devices.base import Device, Pointer
from .._devices.kernel_cache import Memo
from .._devices.registry import get_device, lock
from .._devices.tracing import note
from .._graph import loops, writes
from .._graph.evaluate import to_host
from .._graph.layout import reshaped_strides
from .._graph.node import Node, load_tag
from .._language.signature import ArrayType, Constant, NumberType
from .._language.vocabulary import In, Role
from . import cells
from .core import Array
from .creation import asarray

_UNKNOWN_GROUPS = 2048
"""How many groups start when their number depends on data. Each takes every so-many-th chunk."""
_MOST_GROUPS = 1 << 22
_PYTHON_NUMBERS = (bool, int, float, complex)

_translations: Memo[tuple[Any, Any]] = Memo(1024)


class Kernel:
    """A function in the kernel language. Calling it runs it on the device of its arrays."""

    def __init__(self, function: Any, boundscheck: bool) -> None:
        if not inspect.isfunction(function):
            raise TypeError(f"kernel takes a Python function, not {type(function).__name__}")
        self._function, self._checked, self._name = function, boundscheck, function.__name__
        functools.update_wrapper(self, function)

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        function = self._function
        enclosed = inspect.getclosurevars(function).nonlocals
        return inspect.signature(function, eval_str=True, locals=enclosed)

    @functools.cached_property
    def _annotations(self) -> dict[str, Any]:
        return {name: each.annotation for name, each in self._signature.parameters.items()}

    def __call__(self, *args: Any, **options: Any) -> None:
        if options or len(args) != len(self._annotations):
            bound = self._signature.bind(*args, **options)
            bound.apply_defaults()
            args = tuple(bound.arguments.values())
        leaves = [leaf for arg in args for leaf in (arg if isinstance(arg, tuple) else (arg,))]
        call = _Call(self._name, get_device(cells.common_device(leaves)))
        pairs = zip(self._annotations.items(), args, strict=True)
        with lock:
            for (name, annotation), arg in pairs:
                call.add(name, annotation, arg)
            call.run(self)

    def _ready(self, types: dict[str, Any], device: Device) -> tuple[Any, Any]:
        key = (self, device.name, *types.values())
        found = _translations.get(key)
        if found is None:
            from .._graph.plan import target_of
            from .._language.translate import translate

            translation = translate(self._function, types, target_of(device), self._checked)
            if translation.program.argument_bytes > device.argument_bytes:
                raise ValueError(f"{self._name} has more arguments than {device} can pass")
            function = device.kernel(self._name, translation.program.source)
            found = _translations.put(key, (translation, function))
        return found


class _Call:
    """The arguments of one call, from Python's objects to what a launch takes."""

    def __init__(self, name: str, device: Device) -> None:
        self.name, self.device = name, device
        self.given: dict[str, Any] = {}
        self.arrays: list[tuple[Array, str]] = []
        self.generic: dict[Any, DType] = {}

    def add(self, name: str, annotation: Any, arg: Any) -> None:
        is_array = isinstance(arg, Array | np.ndarray) and annotation is inspect.Parameter.empty
        role = In if is_array else annotation
        if not isinstance(role, Role):
            self.given[name] = self.number(name, annotation, arg)
        elif role.name == "Const":
            self.given[name] = Constant(
                arg, repr(arg) if isinstance(arg, (*_PYTHON_NUMBERS, np.generic)) else ""
            )
        elif isinstance(arg, tuple):
            self.given[name] = tuple(self.array(name, role, each) for each in arg)
        else:
            self.given[name] = None if arg is None else self.array(name, role, arg)

    def array(self, name: str, role: Role, arg: Any) -> int:
        if role.name != "In":
            if not isinstance(arg, Array):
                raise TypeError(f"{self.name}: {name} is written to, so it must be a fuseray array")
            cells.check_writeable(arg)
        array = arg if isinstance(arg, Array) else asarray(arg, device=self.device)
        wanted = role.dtype
        if isinstance(wanted, TypeVar):
            wanted = self.generic.setdefault(wanted, array._dtype)
        if wanted is not None and array._dtype != wanted:
            raise TypeError(
                f"{self.name}: {name} must have dtype {np.dtype(wanted)}, not {array._dtype}"
            )
        self.arrays.append((array, role.name))
        return len(self.arrays) - 1

    def number(self, name: str, annotation: Any, arg: Any) -> list[Any]:
        if isinstance(arg, Array) and not arg._shape:
            arg = cells.to_numpy(arg)[()]
        if not isinstance(arg, (*_PYTHON_NUMBERS, np.number, np.bool_)):
            raise TypeError(f"{self.name}: {name} must be a number, not {type(arg).__name__}")
        return [name, type(arg) if annotation is inspect.Parameter.empty else annotation, arg]

    def typed_number(self, name: str, kind: Any, arg: Any) -> tuple[NumberType, Any]:
        weak = any(kind is each for each in _PYTHON_NUMBERS[1:])
        dtype = (
            I64
            if kind is int
            else loops.supported(
                self.generic.get(kind, type(arg)) if isinstance(kind, TypeVar) else kind
            )
        )
        if weak and not self.device.supports(dtype):
            dtype = np.result_type(F32, kind())
        self.device.require(dtype)
        value = arg.item() if isinstance(arg, np.generic) else arg
        if type(value) is not kind and np.result_type(dtype, value) != dtype:
            raise TypeError(f"{self.name}: {name} must be {dtype}, not {arg!r}")
        return NumberType(dtype, weak), value

    def locate(self) -> list[tuple[Pointer, tuple[int, ...]]]:
        """Evaluate the arrays, serve the readers of those to be written, and find each in memory."""
        cells.compute_now([array for array, _ in self.arrays])
        # Inputs are read first, so that one which overlaps an output is among its readers.
        self.reads = [cells.read(array) if role == "In" else None for array, role in self.arrays]
        self.owners: dict[int, tuple[Array, Node]] = {}
        for array, role in self.arrays:
            base, strides, offset, _ = array._window()
            if role != "In":
                if id(base) not in self.owners:
                    owner = cells.take_over(base) if base._host is None else cells.read(base)
                    self.owners[id(base)] = base, owner
                layout = load_tag(array._dtype, array._shape, strides, True)
                writes.serve_readers(self.owners[id(base)][1], layout, offset)
        places = []
        for (array, _), node in zip(self.arrays, self.reads, strict=True):
            base, strides, offset, _ = array._window()
            if node is None:
                node = self.owners[id(base)][1]
            else:
                offset, strides = (
                    node.offset,
                    reshaped_strides(node.tag.shape, node.tag.strides, array._shape) or (),
                )
            assert node.storage is not None
            places.append(((node.storage, offset), strides))
        return places

    def run(self, kernel: Kernel) -> None:
        device, places = self.device, self.locate()
        types: dict[str, Any] = {}
        slots: list[Any] = []
        packed = []

        def array_type(at: int) -> ArrayType:
            (array, role), strides = self.arrays[at], places[at][1]
            slots.extend(array._shape + strides)
            packed.append(struct.pack(f"{2 * len(strides)}q", *array._shape, *strides))
            dense = bool(strides) and (strides[-1] == 1 or array._shape[-1] < 2)
            return ArrayType(role, array._dtype, len(strides), dense)

        for name, given in self.given.items():
            if given.__class__ is int:
                types[name] = array_type(given)
            elif given.__class__ is tuple:
                types[name] = tuple(map(array_type, given))
            elif given.__class__ is list:
                types[name], value = self.typed_number(*given)
                packed.append(loops.constant(value, types[name].dtype))
                slots += [value] * (len(packed[-1]) // 8)
            else:
                types[name] = given or Constant(None, "")
        translation, function = kernel._ready(types, device)
        estimate = translation.count_groups
        groups = min(max(estimate(slots), 1), _MOST_GROUPS) if estimate else _UNKNOWN_GROUPS
        named = [groups * (name == "groups") for name in translation.program.named_slots]
        packed.append(struct.pack(f"{len(named)}q", *named))
        report = (device.upload(np.zeros(3, I64)), 0) if translation.checks else None
        note("launches", self.name)
        device.launch(
            function, groups, [*(pointer for pointer, _ in places), report], b"".join(packed)
        )
        for base, owner in self.owners.values():
            if base._host is not None:
                base._host[...] = to_host(owner).reshape(base._shape)
        if report:
            found = device.download(report, 3, I64)
            if number := int(found.view(np.int32)[0]):
                before, between, after = translation.checks[number - 1].split("\0")
                raise IndexError(f"{before}{found[1]}{between}{found[2]}{after}")


@overload
def kernel(function: Callable[..., Any], /) -> Kernel: ...
@overload
def kernel(*, boundscheck: bool = True) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(function: Any = None, /, *, boundscheck: bool = True) -> Any:
    """Make a function in the kernel language of `fuseray.lang` callable with arrays.

    An index out of bounds raises IndexError, at the price of a wait for each call. With
    `boundscheck=False` nothing is checked, and such an index can corrupt memory.

    Examples
    --------
    >>> from fuseray.lang import In, Out, parallel
    >>> @fr.kernel
    ... def steps(x: In, out: Out):
    ...     for i in parallel(range(len(out))):
    ...         out[i] = x[i + 1] - x[i]
    >>> out = fr.empty(3, int)
    >>> steps(fr.arange(4) ** 2, out)
    >>> out.tolist()
    [1, 3, 5]
    """
    if function is None:
        return lambda decorated: Kernel(decorated, boundscheck)
    return Kernel(function, boundscheck)
