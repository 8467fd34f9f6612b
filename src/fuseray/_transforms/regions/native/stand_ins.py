"""NumPy arrays that stand for a GPU's memory, and are never read on the host.

Machine code makes views of them, holds them and checks their shapes as it does with any array, and
hands their addresses to kernels. OpenCL has no addresses, so its buffers are given made-up ones.
"""

from __future__ import annotations

import ctypes
import itertools
import weakref
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...._array import cells
from ...._array.core import Array
from ...._array.interop.exchange import keep_in_place
from ...._array.memory import from_interface
from ...._runtime.base import Pointer
from ...._runtime.registry import get_device

Host: TypeAlias = NDArray[Any]

_OFFSET_BITS, _NUMBERS = 38, 1 << 18
_by_number: weakref.WeakValueDictionary[int, DeviceMemory] = weakref.WeakValueDictionary()
_numbers = map(lambda n: n % _NUMBERS + 1, itertools.count())  # noqa: C417


class DeviceMemory:
    """The base of a stand-in. While it lives, the array stays in its storage, and nothing that
    reads the array is left pending."""

    def __init__(self, array: Array, shape: Any = None, strides: Any = None) -> None:
        self.array = array
        self.export, address = keep_in_place(array)
        number = next(each for each in _numbers if each not in _by_number)
        _by_number[number], address = self, address or number << _OFFSET_BITS
        self.__array_interface__ = {
            "data": (address, False),
            "shape": array.shape if shape is None else shape,
            "strides": strides,
            "typestr": array.dtype.str,
        }
        self.watcher: object = None
        """A weak reference to the stand-in, which keeps machine code from using it again."""


class Scratch(DeviceMemory):
    """Memory that machine code has asked for, and may use again when nobody else has it."""

    @classmethod
    def make(cls, dtype: np.dtype[Any], rank: int, axes: int) -> Host:
        """`axes` is the address of the lengths, and then the strides in bytes."""
        words = (ctypes.c_int64 * (2 * rank)).from_address(axes)[:]
        shape, strides = tuple(words[:rank]), tuple(words[rank:])
        return np.asarray(cls(cells.allocate(shape, dtype, get_device()), shape, strides))


def stand_in_for(base: Array) -> Host:
    return np.asarray(DeviceMemory(base))


def pointer_at(address: int) -> Pointer:
    """Return the storage that an address lies in, or for an empty view next to, and the offset."""
    if get_device().language == "opencl":
        number = address + (1 << _OFFSET_BITS - 1) >> _OFFSET_BITS
        return _by_number[number].export.storage, max(address - (number << _OFFSET_BITS), 0)
    # Other threads may add to them, or clear one.
    exports = (getattr(each(), "export", None) for each in _by_number.valuerefs())
    every = (each.storage for each in exports if each)
    storage = min(
        every, key=lambda e: max(e.address - address, address + 1 - e.address - e.nbytes, 0)
    )
    return storage, address - storage.address


def sample_for(owner: object, nbytes: int) -> Host:
    """Return a stand-in without memory, for tracing. Each owner has an address of its own."""
    return bytes_at((id(owner) // 16 % _NUMBERS + 1) << _OFFSET_BITS, nbytes)


def bytes_at(address: int, nbytes: int) -> Host:
    return from_interface({"data": (address, False), "shape": (nbytes,), "typestr": "|u1"}, None)


def root_of(array: Host) -> Host:
    """Return the array that a view is of."""
    link: Any = array
    while (link := getattr(link, "base", None)) is not None:
        array = link if isinstance(link, np.ndarray) else array
    return array


def bytes_of(root: Host) -> Host:
    return root.ravel("K").view(np.uint8)


def offset_in(root: Host, view: Host) -> int:
    return int(view.__array_interface__["data"][0] - root.__array_interface__["data"][0])


def host_view(root: Host, offset: int, like: Any, is_writeable: bool) -> Host:
    """Return a view with the dtype, shape and strides of one of NumPy's arrays or fuseray's."""
    start = offset if like.size else 0
    view = np.ndarray(like.shape, like.dtype, bytes_of(root), start, like.strides)
    view.flags.writeable = is_writeable
    return view


def device_view(base: Array, root: Host, view: Host) -> Array:
    """Return the part of an array on the GPU that a view is of its root."""
    if view is root and view.flags.c_contiguous and view.shape == base.shape:
        return base
    steps = tuple(stride // view.itemsize for stride in view.strides)
    window = base, steps, offset_in(root, view) if view.size else 0, view.flags.writeable
    return cells.view_of(window, view.shape, np.dtype(view.dtype.str))
