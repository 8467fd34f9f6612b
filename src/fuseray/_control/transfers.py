"""Page-locked host memory, and copies that the host does not wait for."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._array import Array, cells, memory
from .._array.core import DeviceLike, ShapeLike
from .._array.creation import as_shape
from .._execute.evaluate import dense_pointer
from .._graph.kinds.loads import stored
from .._graph.typed_ops import supported
from .._runtime.base import Device, Pointer
from .._runtime.registry import get_device
from .streams import Event, Stream


def pinned_empty(
    shape: ShapeLike, dtype: DTypeLike = float, *, device: DeviceLike = None
) -> NDArray[Any]:
    """Return an uninitialised NumPy array that a device can read and write at the bus's speed.

    `shape` and `dtype` are as for `numpy.empty`.
    """
    shape, dtype = as_shape(shape), supported(dtype)
    with get_device(device).lock:
        storage = get_device(device).pinned_pool.take(prod(shape) * dtype.itemsize)
    interface = {"shape": shape, "typestr": dtype.str, "data": (storage.address, False)}
    return memory.from_interface(interface, storage)


def _check_host(name: str, host: Any) -> None:
    if not isinstance(host, np.ndarray) or not host.flags.c_contiguous or not host.dtype.isnative:
        raise TypeError(f"{name} needs a C-contiguous NumPy array in the machine's byte order")


def _started(device: Device, host: NDArray[Any], pointer: Pointer, upward: bool) -> Event:
    device.use(pointer[0], upward)
    device.start_copy(host.reshape(-1).view(np.uint8), pointer, upward)
    device.queue.keep_until_done(host)
    return Stream.current(device).record_event()


def upload(host: NDArray[Any], device: DeviceLike = None) -> tuple[Array, Event]:
    """Start a copy to a device on the current stream.

    Parameters
    ----------
    host : C-contiguous NumPy array
        It must not change before the event. The copy overlaps other work if it comes from
        `pinned_empty`.
    device : Device or str, optional

    Returns
    -------
    array : Array
        It can be used at once.
    event : Event
        The end of the copy.
    """
    _check_host("upload", host)
    device, dtype = get_device(device), supported(host.dtype)
    if not (device.is_gpu and host.size):
        return cells.from_numpy(host, device), Stream.current(device).record_event()
    with device.lock:
        storage = device.pool.take(host.nbytes)
        event = _started(device, host, (storage, 0), upward=True)
    return cells.wrap(stored(storage, dtype, host.size, device), host.shape), event


def download(x: Array, out: NDArray[Any]) -> Event:
    """Start a copy to the host on the current stream.

    Parameters
    ----------
    x : Array
    out : C-contiguous NumPy array
        It has the shape and the dtype of `x`.

    Returns
    -------
    Event
        `out` is valid after it.
    """
    if not isinstance(x, Array):
        raise TypeError(f"download takes a fuseray array first, not {type(x).__name__}")
    _check_host("download", out)
    if not out.flags.writeable:
        raise ValueError("download needs a writeable array, but out is read-only")
    if (x.shape, x.dtype) != (out.shape, out.dtype):
        raise ValueError(
            f"download needs an array of shape {x.shape} and dtype {x.dtype}, but out has "
            f"shape {out.shape} and dtype {out.dtype}"
        )
    if not (x.device.is_gpu and x.size):
        out[...] = cells.to_numpy(x)
        return Stream.current(x.device).record_event()
    cells.compute_now([x])
    pointer = dense_pointer(cells.read(x))
    with x.device.lock:
        return _started(x.device, out, pointer, upward=False)
