"""`@kernel`: call a function in the kernel language with arrays."""

from __future__ import annotations

import functools
import inspect
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from .._array import calls, cells
from .._array.batching import in_all_items
from .._array.core import Array
from .._array.creation import asarray
from .._codegen.ir import I64, DType
from .._graph import batches
from .._graph.constants import pack
from .._runtime.base import Buffer, Device
from .._runtime.kernel_cache import Memo
from .._runtime.recorder import KernelStart
from .._runtime.registry import get_device
from .._runtime.tracing import note
from .edits import keep_original
from .signature import ArrayType, Constant, NumberType, argument_types, check_number
from .vocabulary import Role

_UNKNOWN_GROUPS = 2048
"""How many groups start when their number depends on data. Each takes every so-many-th chunk."""
_MOST_GROUPS = 2**31 - 1
_SLOT = struct.Struct("q").pack
_PYTHON_NUMBERS = frozenset({bool, int, float, complex})
_SPELT_OUT = (int, float, complex, tuple, np.generic)


class _Ready(NamedTuple):
    translation: Any
    function: Any
    number_dtypes: list[DType]


_ready: Memo[_Ready] = Memo(1024)


class Kernel:
    """A function in the kernel language. Calling it runs it on the device of its arrays."""

    def __init__(self, function: Any, boundscheck: bool) -> None:
        if not inspect.isfunction(function):
            raise TypeError(f"kernel takes a Python function, not {type(function).__name__}")
        self._function, self._checked, self._name = function, boundscheck, function.__name__
        functools.update_wrapper(self, function)
        keep_original(function)

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        function = self._function
        enclosed = inspect.getclosurevars(function).nonlocals
        return inspect.signature(function, eval_str=True, locals=enclosed)

    @functools.cached_property
    def _roles(self) -> dict[str, str]:
        """The name of each parameter's `Role`, "number", or nothing where it has no annotation."""
        return {
            name: each.annotation.name
            if isinstance(each.annotation, Role)
            else "number" * (each.annotation is not each.empty)
            for name, each in self._signature.parameters.items()
        }

    def __call__(self, *args: Any, **options: Any) -> None:
        if options or len(args) != len(self._roles):
            bound = self._signature.bind(*args, **options)
            bound.apply_defaults()
            args = tuple(bound.arguments.values())
        kinds, arrays, roles, numbers = self._sorted_out(args)
        device = cells.common_device(arrays) or get_device()
        for at, each in enumerate(arrays):
            if type(each) is not Array:
                arrays[at] = asarray(each, device=device)
        written = [role != "In" for role in roles]
        calls.call(functools.partial(self._run, kinds, roles, numbers), arrays, written, device)
        if self._checked and batches.in_any_thread and True in written:
            # Its errors belong to this statement, so it cannot wait for the rest of the batch.
            in_all_items(arrays[written.index(True)])

    def _run(
        self,
        kinds: list[Any],
        roles: list[str],
        numbers: list[Any],
        device: Device,
        buffers: Sequence[Buffer],
        batch_axes: int,
    ) -> None:
        lengths: tuple[int, ...] = ()
        layouts = []
        for _, _, shape, strides, dtype in buffers:
            lengths += shape + strides
            is_dense = len(shape) > batch_axes and (strides[-1] == 1 or shape[-1] < 2)
            layouts.append((dtype, len(shape), is_dense))
        key = (self, device.name, batch_axes, *kinds, *layouts)
        ready = _ready.get(key)
        if ready is None or not ready.translation.assumptions.hold():
            types = [ArrayType(role, *each) for role, each in zip(roles, layouts, strict=True)]
            ready = _ready.put(key, self._prepared(kinds, types, device, batch_axes))
        self._launch(ready, device, buffers, roles, lengths, numbers)

    def _sorted_out(self, args: tuple[Any, ...]) -> tuple[list[Any], ...]:
        """Return the kinds for `argument_types`, the arrays, their roles, and the numbers."""
        kinds: list[Any] = []
        arrays, roles, numbers = [], [], []
        for (name, role), arg in zip(self._roles.items(), args, strict=True):
            role = role or ("In" if isinstance(arg, Array | np.ndarray) else "number")
            if type(arg) is Array and role != "number" and role != "Const":
                kinds.append(None)
                arrays.append(arg)
                roles.append(role)
            elif role == "number":
                if type(arg) not in _PYTHON_NUMBERS:
                    if isinstance(arg, Array) and not arg._shape:
                        arg = cells.to_numpy(arg)[()]
                    check_number(self._name, name, arg)
                kinds.append(type(arg))
                numbers.append(arg.item() if isinstance(arg, np.generic) else arg)
            elif role == "Const" or arg is None:
                if type(arg).__hash__ is None:
                    raise TypeError(
                        f"{self._name}: {name} is a Const, so it must be hashable, as a tuple is, "
                        f"not a {type(arg).__name__}"
                    )
                kinds.append(Constant(arg, repr(arg) if isinstance(arg, _SPELT_OUT) else ""))
            else:
                is_tuple = isinstance(arg, tuple)
                kinds.append(len(arg) if is_tuple else None)
                for each in arg if is_tuple else (arg,):
                    if role != "In" and not isinstance(each, Array):
                        raise TypeError(
                            f"{self._name}: {name} is written to, so it must be a fuseray array"
                        )
                    arrays.append(each)
                    roles.append(role)
        return kinds, arrays, roles, numbers

    def _prepared(
        self, kinds: list[Any], arrays: list[ArrayType], device: Device, depth: int
    ) -> _Ready:
        from .._schedule.passes import target_of
        from .translate import translate

        types = argument_types(self._name, self._signature, kinds, arrays, device)
        translation = translate(self._function, types, target_of(device), self._checked, depth)
        if translation.program.argument_bytes > device.argument_bytes:
            raise ValueError(f"{self._name} has more arguments than {device} can pass")
        return _Ready(
            translation,
            device.kernel(self._name, translation.program.source),
            [each.dtype for each in types.values() if isinstance(each, NumberType)],
        )

    def _launch(
        self,
        ready: _Ready,
        device: Device,
        buffers: Sequence[Any],
        roles: list[str],
        slots: tuple[Any, ...],
        numbers: list[Any],
    ) -> None:
        program, count_groups, checks, _ = ready.translation
        packed = struct.pack(f"{len(slots)}q", *slots)
        for number, dtype in zip(numbers, ready.number_dtypes, strict=True):
            packed += pack(number, dtype)
            slots += (number,) if dtype.kind in "biu" else (0,) * (1 + (dtype.kind == "c"))
        groups = max(count_groups(slots), 1) if count_groups else _UNKNOWN_GROUPS
        if groups > _MOST_GROUPS:
            raise ValueError(f"{self._name} has {groups} groups, over the limit of {_MOST_GROUPS}")
        for name in program.named_slots:
            packed += _SLOT(groups * (name == "groups"))
        report = (device.upload(np.zeros(3, I64)), 0) if checks else None
        note("launches", self._name)
        with device.lock:
            for buffer, role in zip(buffers, roles, strict=True) if device.order else ():
                device.use(buffer.storage, writes=role != "In")
            device.launch(ready.function, groups, [*buffers, report], packed)
            if recorder := device.recorder:
                written = [x[0] for x, role in zip(buffers, roles, strict=True) if role != "In"]
                start = KernelStart(ready.function, groups, packed)
                recorder.note_launch(self._name, start, [*buffers, report], written)
        if report:
            found = device.download(report, 3, I64)
            if failed := int(found.view(np.int32)[0]):
                error, message = checks[failed - 1]
                for value in found[1:]:
                    message = message.replace("\0", str(value), 1)
                raise error(message)


@overload
def kernel(function: Callable[..., Any], /) -> Kernel: ...
@overload
def kernel(*, boundscheck: bool = True) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(function: Callable[..., Any] | None = None, /, *, boundscheck: bool = True) -> Any:
    """Make a function in the kernel language of `fuseray.lang` callable with arrays.

    Parameters
    ----------
    function : callable
        Its parameters are annotated with `In`, `Out`, `InOut` or `Const`, or are numbers.
    boundscheck : bool
        An index out of bounds raises IndexError, and a Python integer that does not fit the dtype
        it meets OverflowError, at the price of a wait for each call. If false, nothing is checked,
        and such an index can corrupt memory.

    Returns
    -------
    callable
        It launches the kernel on the device of its arrays. With no `function`, a decorator.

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
