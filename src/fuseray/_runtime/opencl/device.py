"""The OpenCL back end, through PyOpenCL."""

from __future__ import annotations

import atexit
import functools
import struct
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from .. import locks
from ..base import GROUP_SIZE, Device, Pointer, UnavailableError
from ..pool import Storage
from ..tracing import note
from .queue import OpenClQueue

_LEAST_GROUP_SIZE = 32
_LONG_ATOMICS = {"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"}

_adopted: dict[int, Device] = {}
_building = locks.RLock()
"""Builds take turns, because each swaps the process's filters of warnings."""


@functools.cache
def _found() -> list[Any]:
    """Return the devices of all platforms, GPUs first."""
    found = []
    with suppress(cl.Error):
        for platform in cl.get_platforms():
            with suppress(cl.Error):  # A driver whose hardware is absent must not hide the others.
                found += platform.get_devices()
    if not found:
        raise UnavailableError(
            "no OpenCL platform is installed; get your GPU maker's driver, or PoCL for the CPU"
        )
    return sorted(found, key=lambda device: not device.type & cl.device_type.GPU)


def device_count() -> int:
    return len(_found())


def _has_float64(handle: Any) -> bool:
    return "cl_khr_fp64" in handle.extensions.split()


def first_is_gpu() -> bool:
    return bool(_found()[0].type & cl.device_type.GPU)


def default_ordinals() -> list[int]:
    """Return the GPUs that may be used unasked. NumPy's programs take float64 for granted."""
    return [
        ordinal
        for ordinal, handle in enumerate(_found())
        if handle.type & cl.device_type.GPU and _has_float64(handle)
    ]


def _has_faulty_optimiser(handle: Any) -> bool:
    """Two drivers for CPUs miscompile kernels unless their optimisers are off."""
    if handle.platform.name == "Portable Computing Language":
        # 3.1 loses private values across barriers. 7 does not.
        return int(handle.driver_version.partition(".")[0]) < 7
    # 2026.22 moves loads ahead of the `if` that guards them, in kernels with barriers. It also goes
    # wrong where a `while` loop compares booleans from outside the loop.
    return handle.platform.name == "Intel(R) OpenCL" and bool(handle.type & cl.device_type.CPU)


class OpenClDevice(Device):
    language = "opencl"
    queue: OpenClQueue

    def __init__(self, name: str, handle: Any, queue: Any = None) -> None:
        super().__init__(name, handle.global_mem_size)
        self._handle = handle
        most_items = min(handle.max_work_group_size, handle.max_work_item_sizes[0], GROUP_SIZE)
        if most_items < _LEAST_GROUP_SIZE:
            raise UnavailableError(
                f"{handle.name} runs work-groups of {most_items} items at most, "
                f"and fuseray needs {_LEAST_GROUP_SIZE}"
            )
        self.group_size = 1 << most_items.bit_length() - 1
        self.local_bytes = handle.local_mem_size
        self.has_float64 = _has_float64(handle)
        self.keeps_subnormals = bool(handle.single_fp_config & cl.device_fp_config.DENORM)
        self.has_long_atomics = _LONG_ATOMICS.issubset(handle.extensions.split())
        self.argument_bytes = min(handle.max_parameter_size, 4096)
        self._is_exact = handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        self._options = ["-w", *["-cl-fp32-correctly-rounded-divide-sqrt"] * bool(self._is_exact)]
        self._options += ["-cl-opt-disable"] * _has_faulty_optimiser(handle)
        self._context = cl.Context([handle]) if queue is None else queue.context
        self.queue = self.new_queue() if queue is None else OpenClQueue(self, queue)
        atexit.register(self._drain)

    def _drain(self) -> None:
        """A driver may crash if it is unloaded with work still queued."""
        if not self.is_forked():
            self.synchronize()

    @property
    def native_handles(self) -> dict[str, Any]:
        queue = self.thread_queue().handle
        return {"device": self._handle, "context": self._context, "queue": queue}

    def new_queue(self) -> OpenClQueue:
        self.refuse_if_forked()
        return OpenClQueue(self, cl.CommandQueue(self._context, self._handle))

    def throughput(self) -> float:
        """OpenCL does not tell the memory's speed. One that the CPU shares is no quicker here."""
        handle = self._handle
        is_apart = handle.type & cl.device_type.GPU and not handle.host_unified_memory
        return min(handle.max_compute_units, 128) if is_apart else 1

    def allocate(self, nbytes: int) -> Any:
        self.refuse_if_forked()
        try:
            buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, nbytes)
            # Drivers find memory only at first use. Asking now puts the error where it can be met.
            undefined = cl.mem_migration_flags.CONTENT_UNDEFINED
            cl.enqueue_migrate_mem_objects(self.queue.handle, [buffer], undefined)
        except cl.Error:
            most = self._handle.max_mem_alloc_size
            raise MemoryError(f"the driver refuses; it allows {most:,} in one piece") from None
        return buffer

    def address_of(self, memory: Any, nbytes: int) -> int:
        is_buffer = isinstance(memory, cl.MemoryObjectHolder)
        if not (is_buffer and memory.size >= nbytes and memory.context == self._context):
            raise TypeError(
                f"an allocator for {self} must return a buffer of {nbytes} bytes in its context"
            )
        return 0

    def allocate_pinned(self, nbytes: int) -> Any:
        self.refuse_if_forked()
        # A queue of its own need not wait for kernels.
        queue, access = cl.CommandQueue(self._context, self._handle), cl.map_flags
        try:
            buffer = cl.Buffer(self._context, cl.mem_flags.ALLOC_HOST_PTR, nbytes)
            mapped = cl.enqueue_map_buffer(
                queue, buffer, access.READ | access.WRITE, 0, nbytes, "u1"
            )
        except cl.Error:
            raise MemoryError("the driver refuses") from None
        return mapped[0]

    def code_options(self) -> dict[str, Any]:
        self.refuse_if_forked()
        # Few devices have float16, so it is always converted with integer operations.
        return {
            "converts_half": False,
            # Threads exchange values through a slot of local memory each.
            "shared_bytes": self.local_bytes - 8 * self.group_size,
            "group_size": self.group_size,
            "has_long_atomics": self.has_long_atomics,
            # Mesa 22.3 gets `(long)some_int < 2` wrong, takes infinity times 0 for 0, and crashes
            # on the least of some `char`s.
            "folds_wrongly": self._handle.platform.name == "rusticl",
        }

    def compiler(self) -> str:
        self.refuse_if_forked()
        handle = self._handle
        return f"{handle.platform.version} {handle.name} {handle.driver_version} {self._options}"

    def _built(self, program: Any) -> Any:
        with _building, warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            return program.build(self._options, [self._handle], cache_dir=False)

    def compile(self, source: str) -> bytes:
        self.refuse_if_forked()
        program = self._built(cl.Program(self._context, source))
        return bytes(program.binaries[program.devices.index(self._handle)])

    def load(self, code: bytes) -> Any:
        self.refuse_if_forked()
        return cl.Kernel(self._built(cl.Program(self._context, [self._handle], [code])), "run")

    def launch(
        self, kernel: Any, width: int, pointers: Sequence[Pointer | None], values: bytes
    ) -> None:
        self.refuse_if_forked()
        offsets = [0 if pointer is None else pointer[1] for pointer in pointers]
        kernel.set_arg(0, struct.pack(f"{len(offsets)}Q", *offsets) + values)
        for position, pointer in enumerate(pointers, 1):
            kernel.set_arg(position, None if pointer is None else pointer[0].block[1])
        self.queue.launch(kernel, width * self.group_size, self.group_size)

    def copy_in(self, storage: Storage, host: NDArray[Any]) -> None:
        """Queue a copy of a private copy, so that the host need not wait for earlier kernels."""
        self.refuse_if_forked()
        self.queue.start_copy(storage.block[1], host.flatten().view(np.uint8), host.nbytes)

    def copy_out(self, host: NDArray[np.uint8], pointer: Pointer) -> None:
        self.refuse_if_forked()
        note("waits", "copy to the host")
        cl.enqueue_copy(self.queue.handle, host, pointer[0].block[1], src_offset=pointer[1])
        self.queue.drop_finished()

    def start_copy(self, host: NDArray[np.uint8], pointer: Pointer, upward: bool) -> None:
        self.refuse_if_forked()
        if upward:
            self.queue.start_copy(pointer[0].block[1], host, dst_offset=pointer[1])
        else:
            self.queue.start_copy(host, pointer[0].block[1], src_offset=pointer[1])

    def describe(self) -> dict[str, str]:
        handle = self._handle
        return {
            "model": f"{handle.name.strip()}, {handle.global_mem_size / 2**30:.0f} GiB",
            "platform": f"{handle.platform.name}, driver {handle.driver_version}",
            "compiler": f"{handle.opencl_c_version.strip()}, PyOpenCL {cl.VERSION_TEXT}",
            "float64": "yes" if self.has_float64 else "no",
            "float32 subnormals": "kept" if self.keeps_subnormals else "taken for zero",
            "64-bit atomics": "yes" if self.has_long_atomics else "no",
            "work-groups": f"{self.group_size} items, {self.local_bytes >> 10} KiB of local memory",
            "float32 / and sqrt": "exact" if self._is_exact else "within 3 ulp",
        }


def open_device(name: str, ordinal: int) -> Device:
    return OpenClDevice(name, _found()[ordinal])


def adopt(queue: Any) -> Device:
    """Make a device of a caller's queue, numbered after the others."""
    queue = cl.CommandQueue.from_int_ptr(queue) if isinstance(queue, int) else queue
    if not isinstance(queue, cl.CommandQueue):
        raise TypeError(f"from_opencl takes a pyopencl.CommandQueue, not {type(queue).__name__}")
    if queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
        raise ValueError("from_opencl needs a queue that runs in order")
    if queue.int_ptr not in _adopted:
        _adopted[queue.int_ptr] = OpenClDevice(f"opencl:{len(_found())}", queue.device, queue)
        _found().append(queue.device)
    return _adopted[queue.int_ptr]
