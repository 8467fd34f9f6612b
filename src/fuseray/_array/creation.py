"""The ways to make an array that the rest of this layer needs."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._execute.errstate import QUIET
from .._graph import typed_ops
from .._graph.kinds.elementwise import copy as copy_node
from .._graph.kinds.sources import count_from, fill
from .._graph.layout import Shape, is_dense
from .._runtime.base import Device
from .._runtime.registry import get_device
from . import cells
from .concatenation import joined
from .core import Array, DeviceLike, ShapeLike
from .interop import exchange
from .small import wrap_host

MOST_AXES = 64
_MOST_MEMORIES = 16
"""A constant may fuse away, so it is refused only at this many times the device's memory."""
_ON_HOST = frozenset({np.ndarray, list, tuple, bool, int, float, complex})


def integers(value: Any) -> tuple[int, ...]:
    """Return one integer, or a sequence of them, as a tuple."""
    if type(value) is int:
        return (value,)
    if type(value) in (tuple, list, range):
        return tuple(map(operator.index, value))
    if isinstance(value, Array | np.ndarray):
        value = value.tolist()
    return tuple(map(operator.index, value if isinstance(value, Iterable) else (value,)))


def as_shape(shape: ShapeLike) -> Shape:
    lengths = integers(shape)
    if min(lengths, default=0) < 0:
        raise ValueError(f"a shape cannot have negative lengths, as {lengths} has")
    if len(lengths) > MOST_AXES:
        raise ValueError(f"an array has at most {MOST_AXES} axes, not {len(lengths)}")
    return lengths


def check_casting(casting: Any) -> None:
    """Refuse an unknown rule, also where nothing has to be cast."""
    if casting not in ("same_kind", "safe", "unsafe", "equiv", "no"):
        raise ValueError(
            f"casting must be 'no', 'equiv', 'safe', 'same_kind' or 'unsafe', not {casting!r}"
        )


def is_fortran(order: str | None, like: Array | NDArray[Any] | None = None) -> bool:
    """Tell whether column-major order is meant, which for "A" depends on the array `like`."""
    if order not in ("C", "K", None, "F", "A", "c", "k", "f", "a"):
        raise ValueError(f"order must be 'C', 'F', 'A' or 'K', not {order!r}")
    if order in ("A", "a") and like is not None:
        return like.flags.f_contiguous and not like.flags.c_contiguous
    return order in ("F", "f")


def memory_order(order: str | None, like: Any) -> list[int] | None:
    """Return the axes of a copy of an array, slowest first, or None if it is to be row-major."""
    axes = list(range(like.ndim))
    if is_fortran(order, like):
        return axes[::-1] if like.ndim > 1 else None
    if order not in ("K", "k") or like.ndim < 2 or like.flags.c_contiguous:
        return None
    strides = like.strides
    kept = sorted(axes, key=lambda axis: -abs(strides[axis]))
    return axes[::-1] if like.flags.f_contiguous else None if kept == axes else kept


def inverse(axes: list[int]) -> list[int]:
    """Return the axes that undo a transposition."""
    return sorted(range(len(axes)), key=axes.__getitem__)


def placed(device: DeviceLike, like: Any) -> DeviceLike:
    """Return the device that NumPy's two keywords ask for."""
    return like.device if device is None and isinstance(like, Array) else device


def _arrays_within(obj: Any) -> list[Array]:
    """Return arrays found in nested lists, which must then be joined on their device."""
    if isinstance(obj, list | tuple):
        kinds = set(map(type, obj))
        if Array in kinds:
            return [each for each in obj if isinstance(each, Array)]
        if kinds & {list, tuple}:
            return [found for each in obj for found in _arrays_within(each)]
    return []


def array(
    object: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    ndmax: int = MOST_AXES,
    device: DeviceLike = None,
    like: object = None,
) -> Array:
    """Make an array from anything that `numpy.array` takes, or another library's array on a GPU.

    Foreign data is copied, unless `copy=False` asks to share its memory.
    """
    obj, wanted = object, None if dtype is None else typed_ops.supported(dtype)
    device = placed(device, like)
    if isinstance(copy, str):
        raise ValueError(f"copy must be True, False or None, not {copy!r}")
    if not ndmin <= ndmax <= MOST_AXES or ndmax < 0:
        raise ValueError(f"array: 0 <= ndmin <= ndmax <= 64 is needed, not {ndmin} and {ndmax}")
    if not isinstance(obj, Array):
        try:
            obj, copy = _taken_in(obj, wanted, copy, order, device)
        except ValueError:
            # In a program that imports fuseray for NumPy, `__array__` gives what NumPy refuses.
            if not (hasattr(obj, "__array__") and isinstance(obj := obj.__array__(), Array)):
                raise
    if obj.ndim > ndmax and isinstance(object, list | tuple):
        raise ValueError(f"array: the data has {obj.ndim} axes, but ndmax is {ndmax}")
    moves = device is not None and get_device(device) is not obj._device
    in_columns = is_fortran(order, obj)
    flags_suit = not in_columns or obj.flags.f_contiguous
    flags_suit = flags_suit and (order not in ("C", "c") or obj.flags.c_contiguous)
    if copy or moves or not flags_suit or (wanted is not None and wanted != obj._dtype):
        if copy is False:
            raise ValueError("copy=False cannot be met with another dtype, order or device")
        axes = memory_order(order, obj) if in_columns or obj._base is not None else None
        obj = obj.transpose(axes) if axes else obj
        if moves:
            obj = cells.from_numpy(cells.to_numpy(obj), get_device(device))
        obj = cells.snapshot(obj, wanted)
        obj = obj.transpose(inverse(axes)) if axes else obj
    made: Array = obj[(None,) * (ndmin - obj.ndim)] if ndmin > obj.ndim else obj
    return made


def _taken_in(
    obj: Any, dtype: Any, copy: bool | None, order: str | None, device: DeviceLike
) -> tuple[Array, bool | None]:
    """Return an array of foreign data, and whether a copy of it is still asked for."""
    shared = None if type(obj) in _ON_HOST else exchange.from_gpu(obj)
    if shared is None and copy is False:
        shared = exchange.borrowed(np.asarray(obj, copy=False), get_device("cpu"))
    if shared is not None:
        return shared, copy is not False
    if isinstance(obj, np.ndarray) and (axes := memory_order(order, obj)):
        return _from_outside(obj.transpose(axes), dtype, device).transpose(inverse(axes)), None
    return _from_outside(obj, dtype, device), None


def _unwrapped(obj: Any) -> Any:
    if isinstance(obj, list | tuple):
        return [_unwrapped(each) for each in obj]
    return obj._host if isinstance(obj, Array) and obj._host is not None else obj


def _from_outside(obj: Any, dtype: Any, device: DeviceLike) -> Array:
    inner = _arrays_within(obj)
    if inner and any(each._host is None for each in inner):
        place = get_device(device or cells.common_device(inner))
        parts = [asarray(each, dtype, device=place) for each in obj]
        if len(shapes := list(dict.fromkeys(part._shape for part in parts))) > 1:
            raise ValueError(f"arrays of shapes {shapes[0]} and {shapes[1]} cannot be stacked")
        joint = np.result_type(*{part._dtype for part in parts})
        return joined([part[None] for part in parts], 0, typed_ops.supported(joint))
    device = device or cells.common_device(inner)
    host = QUIET.copy().run(np.asarray, _unwrapped(obj) if inner else obj, dtype)
    if isinstance(obj, np.ma.MaskedArray):
        raise typed_ops.NotOnDeviceError(
            "fuseray has no masked arrays; pass x.filled(value) or x.compressed()"
        )
    native = typed_ops.supported(host.dtype if host.dtype.isnative else host.dtype.newbyteorder())
    return cells.from_numpy(host.astype(native, copy=False), get_device(device))


def asarray(
    a: Any,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = None,
    like: Any = None,
) -> Array:
    """Return `a` if it is a suitable array already, and a copy of it otherwise."""
    obj = a
    is_plain = type(obj) is Array and device is None and not copy
    is_plain = is_plain and (dtype is None or dtype is obj._dtype)
    if is_plain and (order is None or (order == "C" and is_dense(obj._shape, obj._strides()))):
        return obj
    return array(obj, dtype, copy=copy, order=order, device=device, like=like)


def as_arrays(*operands: Any) -> list[Array]:
    """Return the operands as arrays on the device of those that are arrays already."""
    device = cells.common_device(operands)
    return [each if isinstance(each, Array) else asarray(each, device=device) for each in operands]


def joint_dtype(given: Iterable[Any], arrays: Iterable[Array], *others: Any) -> np.dtype[Any]:
    """Promote the arrays that were made of some operands, among which Python's numbers are weak."""
    pairs = zip(given, arrays, strict=True)
    return np.result_type(
        *(x if type(x) in (bool, int, float, complex) else made._dtype for x, made in pairs),
        *others,
    )


def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    like: object = None,
) -> Array:
    """Return an array of one value. It takes no memory until it is evaluated."""
    shape, device = as_shape(shape), placed(device, like)
    if isinstance(fill_value, int | float | complex | np.generic):
        wanted = typed_ops.supported(np.asarray(fill_value).dtype if dtype is None else dtype)
        is_zero = type(fill_value) is int and not fill_value
        value = 0 if is_zero else QUIET.copy().run(np.full, (), fill_value, wanted).item()
        if prod(shape) < (device := get_device(device)).eager_below and not is_fortran(order):
            return wrap_host(
                np.zeros(shape, wanted) if is_zero else np.full(shape, value, wanted), device
            )
        node = fill(value, wanted, prod(shape), device)
    else:
        node = copy_node(cells.read(asarray(fill_value, dtype, device=device), shape))
    filled = cells.wrap(node, shape)
    if node.nbytes > _MOST_MEMORIES * node.device.total_bytes:
        raise MemoryError(
            f"an array of shape {shape} and dtype {node.dtype} needs {node.nbytes:,} bytes, but "
            f"{node.device} has {node.device.free_bytes():,} free"
        )
    return filled.copy("F") if is_fortran(order) else filled


def counting(size: int, device: Device, start: int = 0, step: int = 1) -> Array:
    """Return the int64 numbers `start + i * step`, which wrap around."""
    return cells.wrap(count_from(start, step, size, device), (size,))
