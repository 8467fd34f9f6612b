"""Share memory with other libraries, through DLPack and the array interfaces.

NumPy builds and reads the capsules and runs their deleters. Memory on a GPU passes through it as
an array that is never read, with the device in its capsule changed on the way.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ..._graph import batches, typed_ops
from ..._graph.kinds.loads import count_share, stored
from ..._graph.layout import reach
from ..._runtime.base import Device
from ..._runtime.pool import Storage
from ..._runtime.registry import get_device
from .. import cells, memory
from ..core import Array, DeviceLike
from ..flags import read_only_bases
from ..small import wrap_host

_CPU, _CUDA, _PINNED, _OPENCL, _MANAGED = 1, 2, 3, 4, 13
_KINDS = {"llvm": _CPU, "cuda": _CUDA, "opencl": _OPENCL}
_DEVICE_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}
_LEGACY_STREAM = 1
_ALIGNMENT = 16


class _Export:
    """Keeps a storage alive, and shared, for as long as another library holds it."""

    def __init__(self, storage: Storage) -> None:
        count_share(storage, 1)
        self.storage = storage

    def __del__(self) -> None:
        count_share(self.storage, -1)


def _share(base: Array) -> tuple[Any, int]:
    """Move pending readers, and return what keeps the memory shared, and its address."""
    if base._host is not None:
        return memory.host_to_read(base), base._host.ctypes.data
    cells.settle([base])
    if recorder := base._device.recorder:
        recorder.spoil()
    return keep_in_place(base)


def keep_in_place(base: Array) -> tuple[Any, int]:
    """Like `_share`, for fuseray's own machine code."""
    lease = memory.claim_part(base)
    export = _Export(storage := lease.storage)
    with base._device.lock:
        base._device.use(storage, writes=True)
    return export, storage.address


@contextmanager
def native(x: Array) -> Iterator[tuple[Any, int]]:
    """Return a context that lends the memory of `x` to other code, for work in the current stream.

    The block gets a handle and the offset in bytes of the first element; `x.strides` gives the
    rest. The handle is a `pyopencl.Buffer` on OpenCL, and elsewhere an address.
    """
    if not isinstance(x, Array):
        raise TypeError(f"native takes a fuseray array, not {type(x).__name__}")
    memory.check_writeable(x)
    base, _, offset, _ = x._window()
    owner, address = _share(base)
    try:
        with x._device.context:
            yield owner.storage.block[1] if x._device.language == "opencl" else address, offset
    finally:
        if x._device.is_gpu:
            with x._device.lock:
                x._device.use(owner.storage, writes=True)


def _exported(array: Array) -> NDArray[Any]:
    """Return a NumPy array at the address of this one."""
    base, strides, offset, writeable = array._window()
    owner, address = _share(base)
    if batches.in_any_thread:
        writeable = writeable and memory.may_write(base)
    interface = {
        "data": (address + offset, not writeable),
        "shape": array._shape,
        "strides": tuple(stride * array.itemsize for stride in strides),
        "typestr": array._dtype.str,
    }
    return memory.from_interface(interface, owner)


def shared_with_numpy(array: Array) -> NDArray[Any]:
    """Return a NumPy view of an array on the CPU, whose memory is shared while the view lives."""
    base = array._base
    if array._host is None or (base is not None and base._host is None):
        return _exported(array)
    shared = memory.host_to_read(array).view()
    if id(array) in read_only_bases if base is None else not array._writeable:
        shared.flags.writeable = False
    return shared


def shared_permanently(array: Array) -> NDArray[Any]:
    """Like `_exported`, for the array interfaces, which never say when their user has finished."""
    exported = _exported(array)
    if isinstance(owner := exported.base.owner, _Export):  # type: ignore[union-attr]
        count_share(owner.storage, 1)
    return exported


def dlpack_device(device: Device) -> tuple[int, int]:
    return _KINDS[device.language], int(device.name.partition(":")[2] or 0)


def _relabelled(capsule: Any, place: tuple[int, int]) -> Any:
    api = ctypes.pythonapi
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))(capsule)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = pointer(("PyCapsule_GetPointer", api))(capsule, name)
    (ctypes.c_int32 * 2).from_address(tensor + _DEVICE_OFFSETS[name])[:] = list(place)
    return capsule


def to_dlpack(
    array: Array,
    /,
    *,
    stream: Any = None,
    max_version: Any = None,
    dl_device: Any = None,
    copy: bool | None = None,
) -> Any:
    device = array._device
    place = dlpack_device(device)
    wanted = place if dl_device is None else tuple(map(int, dl_device))
    if wanted != place or place[0] == _OPENCL:
        if wanted != (_CPU, 0) or copy is False:
            raise BufferError(f"an array on {device} can only be copied to the CPU from here")
        return cells.to_numpy(array).__dlpack__(max_version=max_version)
    if place[0] == _CPU and stream is not None:
        raise ValueError("an array on the CPU has no stream")
    # PyTorch and others do not survive negative strides.
    is_reversed = any(
        n > 1 and step < 0 for n, step in zip(array._shape, array._strides(), strict=True)
    )
    if is_reversed and copy is False:
        raise BufferError("a view that runs backwards can only be exported as a copy")
    exported = _exported(array.copy() if copy or is_reversed else array)
    if is_reversed and not copy and place[0] == _CPU and max_version and max_version[0] >= 1:
        # A write would be lost. Older versions of DLPack have no such flag.
        exported.flags.writeable = False
    if place[0] == _CUDA and stream != -1:
        device.order_streams(first=None, second=stream or _LEGACY_STREAM)  # type: ignore[attr-defined]
    return _relabelled(exported.__dlpack__(max_version=max_version), place)


def cuda_interface(array: Array) -> dict[str, Any]:
    device: Any = array._device
    if device.language != "cuda":
        raise AttributeError(f"an array on {device} has no __cuda_array_interface__")
    interface = shared_permanently(array).__array_interface__
    address = interface["data"] if array.size else (0, False)
    return interface | {"data": address, "version": 3, "stream": device.stream}


class _ForeignOwner:
    """Keeps another library's memory until the work that is queued on it has ended."""

    def __init__(self, foreign: NDArray[Any], device: Device) -> None:
        self.foreign, self.device = foreign, device

    def __del__(self) -> None:
        if not self.device.is_forked():
            self.device.synchronize()


def borrowed(foreign: NDArray[Any], device: Device) -> Array:
    """Return an array in the memory at which a NumPy array lies, which is the device's."""
    dtype, size = typed_ops.supported(foreign.dtype), foreign.itemsize
    address, is_read_only = foreign.__array_interface__["data"]
    if not foreign.size:
        return cells.allocate(foreign.shape, dtype, device)
    unit = size if device.is_gpu else dtype.alignment
    if address % unit or any(step % size for step in foreign.strides):
        raise ValueError("memory that is unaligned cannot be shared")
    strides = tuple(step // size for step in foreign.strides)
    low, high = reach(foreign.shape, strides)
    # Kernels on a GPU take the start of a storage to be aligned for their widest accesses.
    low -= (address + low * size) % _ALIGNMENT // size * device.is_gpu
    start, length = address + low * size, high - low
    interface = {"data": (start, False), "shape": (length,), "typestr": dtype.str}
    flat = memory.from_interface(interface, foreign)
    if length < device.eager_below and not batches.this_thread.levels:
        base = wrap_host(flat, device)
    else:
        holder = _ForeignOwner(foreign, device) if device.is_gpu else flat.view(np.uint8)
        storage = device.pool.borrow(length * size, start, holder)
        count_share(storage, 1)
        with device.lock:
            device.use(storage, writes=True)
        base = cells.wrap(stored(storage, dtype, length, device), (length,))
    if is_read_only:
        memory.make_read_only(base, may_be_undone=False)
    return cells.view_of((base, strides, -low * size, not is_read_only), foreign.shape, dtype)


class _AsIfOnHost:
    def __init__(self, producer: Any, stream: int) -> None:
        self.producer, self.stream = producer, stream

    def __dlpack__(self, max_version: Any = None, **_: Any) -> Any:
        newer = {} if max_version is None else {"max_version": max_version}
        return _relabelled(self.producer.__dlpack__(stream=self.stream, **newer), (_CPU, 0))


def _gpu_of(x: Any) -> Any:
    """Return the CUDA device that another library's array is on, if DLPack says that it is."""
    kind, ordinal = x.__dlpack_device__() if hasattr(x, "__dlpack_device__") else (_CPU, 0)
    return get_device(f"cuda:{ordinal}") if kind in (_CUDA, _MANAGED) else None


def from_gpu(x: Any) -> Array | None:
    """Return a view of another library's array if that is on a GPU."""
    if device := _gpu_of(x):
        return borrowed(np.from_dlpack(_AsIfOnHost(x, device.stream)), device)
    if (interface := getattr(x, "__cuda_array_interface__", None)) is None:
        return None
    from ..._runtime.cuda.device import ordinal_of

    if interface.get("mask") is not None:
        raise TypeError("fuseray has no masked arrays")
    address, is_read_only = interface["data"]
    device = get_device(f"cuda:{ordinal_of(address) if address else 0}")
    if interface.get("stream"):
        device.order_streams(first=interface["stream"], second=None)  # type: ignore[attr-defined]
    layout = {key: interface.get(key) for key in ("shape", "strides", "typestr")}
    return borrowed(
        memory.from_interface(layout | {"data": (address or 1, is_read_only)}, x), device
    )


class SupportsDLPack(Protocol):
    def __dlpack__(self, /, *, stream: None = None) -> Any: ...


def from_dlpack(
    x: SupportsDLPack, /, *, device: DeviceLike = None, copy: bool | None = None
) -> Array:
    """Return an array that shares the memory of another library's, unless it has to be a copy.

    Work on shared memory runs at once, so it is not fused. `copy=True` gives an array of its own.
    """
    shared = x[...] if isinstance(x, Array) else from_gpu(x)
    if shared is None:
        shared = borrowed(np.from_dlpack(x), get_device("cpu"))
    if device is None or get_device(device) is shared._device:
        return shared.copy() if copy else shared
    if copy is False:
        raise ValueError(f"copy=False cannot be met: the array is on {shared._device}")
    return shared.to_device(device)
