"""Questions about arrays and about this installation."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._array import Array, memory
from .._array.core import DeviceLike
from .._array.creation import asarray
from .._graph.typed_ops import DTYPES
from .._runtime.base import Device
from .._runtime.registry import devices, get_device


def isscalar(element: object) -> bool:
    """Tell whether this is a number, or an array that stands where NumPy would give a scalar."""
    return element._scalar if isinstance(element, Array) else np.isscalar(element)


def iscomplexobj(x: ArrayLike) -> bool:
    """Tell whether the dtype is complex."""
    return x.dtype.kind == "c" if isinstance(x, Array) else bool(np.iscomplexobj(x))


def isrealobj(x: ArrayLike) -> bool:
    """Tell whether the dtype is not complex."""
    return not iscomplexobj(x)


def ndenumerate(arr: ArrayLike) -> Iterator[tuple[tuple[int, ...], Array]]:
    """Give each index with its element."""
    a = asarray(arr)
    return ((index, a[index]) for index in np.ndindex(a.shape))


def _private_base(a: Any) -> Array | None:
    """Return the base of an array, unless NumPy or another library can reach its memory."""
    if not isinstance(a, Array) or (base := a._base_or_self())._host is not None:
        return None
    pointer = memory.node_of(base).pointer
    return None if pointer and pointer[0].shares else base


def footprints(a: Any, b: Any) -> tuple[Any, Any] | None:
    """Return NumPy arrays, not to be read, that overlap as these do, or None if they cannot."""
    if (base := _private_base(a)) is not _private_base(b):
        return None
    return _footprint(a, base is not None), _footprint(b, base is not None)


def _footprint(a: Any, is_private: bool) -> Any:
    if not isinstance(a, Array):
        return np.asarray(a)
    if a._host is not None and not is_private:
        return np.asarray(a._host)
    base, _, offset, _ = a._window()
    start = 1 << 62  # A pending array has no address yet.
    if base._host is not None:
        start = np.asarray(base._host).ctypes.data
    elif not is_private and (pointer := memory.node_of(base).pointer):
        start = pointer[0].address
    interface = {
        "data": (start + offset, True),
        "shape": a.shape,
        "strides": a.strides,
        "typestr": a.dtype.str,
    }
    return memory.from_interface(interface, None)


def shares_memory(a: ArrayLike, b: ArrayLike, /, max_work: Literal[-1, 0] = -1) -> bool:
    """Tell whether two arrays have an element in common."""
    return (pair := footprints(a, b)) is not None and np.shares_memory(*pair, max_work)


def may_share_memory(a: ArrayLike, b: ArrayLike, /, max_work: Literal[-1, 0] = 0) -> bool:
    """Tell whether the stretches of memory that two arrays span overlap."""
    return (pair := footprints(a, b)) is not None and np.may_share_memory(*pair, max_work)


class __array_namespace_info__:  # noqa: N801
    """The array API standard's questions about the library."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Device:
        return get_device()

    def devices(self) -> tuple[Device, ...]:
        return tuple(devices())

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, np.dtype[Any]]:
        real = np.dtype(np.float64 if get_device(device).has_float64 else np.float32)
        whole = np.dtype(np.int64)
        inexact = {"real floating": real, "complex floating": np.result_type(real, 1j)}
        return inexact | {"integral": whole, "indexing": whole}

    def dtypes(self, *, device: DeviceLike = None, kind: Any = None) -> dict[str, np.dtype[Any]]:
        """Return the standard's dtypes that the device has. float16 is not one of them."""
        return {
            dtype.name: dtype
            for dtype in DTYPES
            if dtype != np.float16
            and get_device(device).supports(dtype)
            and (kind is None or np.isdtype(dtype, kind))
        }
