"""The OpenCL back end, through PyOpenCL. Each device has one in-order queue."""

from __future__ import annotations

import functools
import struct
import warnings
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from .base import GROUP_SIZE, Device, Pointer, UnavailableError
from .pool import Block, Pool, Storage
from .tracing import note

_UPLOADS_IN_FLIGHT = 256 << 20


@functools.cache
def _found() -> list[Any]:
    """Return the devices of all platforms, GPUs first."""
    try:
        found = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except cl.Error:
        found = []
    if not found:
        raise UnavailableError(
            "no OpenCL platform is installed; get your GPU maker's driver, or PoCL for the CPU"
        )
    return sorted(found, key=lambda device: not device.type & cl.device_type.GPU)


def device_count() -> int:
    return len(_found())


def first_is_gpu() -> bool:
    return bool(_found()[0].type & cl.device_type.GPU)


def _miscompiles_barriers(handle: Any) -> bool:
    """With its optimiser on, PoCL 3.1 loses private values across barriers. PoCL 7 does not."""
    is_pocl = handle.platform.name == "Portable Computing Language"
    return is_pocl and int(handle.driver_version.partition(".")[0]) < 7


class OpenClDevice(Device):
    language = "opencl"

    def __init__(self, name: str, ordinal: int) -> None:
        super().__init__(name)
        self._handle = handle = _found()[ordinal]
        if handle.max_work_group_size < GROUP_SIZE:
            raise UnavailableError(
                f"{handle.name} runs work-groups of {handle.max_work_group_size} items at most, "
                f"and fuseray needs {GROUP_SIZE}"
            )
        self.has_float64 = "cl_khr_fp64" in handle.extensions.split()
        self.argument_bytes = min(handle.max_parameter_size, 4096)
        self._is_exact = handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        self._options = ["-w", *["-cl-fp32-correctly-rounded-divide-sqrt"] * bool(self._is_exact)]
        self._options += ["-cl-opt-disable"] * _miscompiles_barriers(handle)
        self._context = cl.Context([handle])
        self._queue = cl.CommandQueue(self._context)
        self._uploads: deque[tuple[Any, int]] = deque()
        self.pool = Pool(self._allocate, lambda block: None, handle.global_mem_size // 4)

    def _allocate(self, nbytes: int) -> Block:
        self.refuse_if_forked()
        try:
            buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, nbytes)
            # Drivers find memory only at first use. Asking now puts the error where it can be met.
            undefined = cl.mem_migration_flags.CONTENT_UNDEFINED
            cl.enqueue_migrate_mem_objects(self._queue, [buffer], undefined)
        except cl.Error:
            raise MemoryError(
                f"cannot allocate {nbytes:,} bytes on {self.name}, which has "
                f"{self._handle.global_mem_size:,} in all and allows "
                f"{self._handle.max_mem_alloc_size:,} in one piece"
            ) from None
        return 0, buffer

    def code_options(self) -> dict[str, Any]:
        # Few devices have float16, so it is always converted with integer operations.
        return {
            "converts_half": False,
            "shared_bytes": self._handle.local_mem_size - 8 * GROUP_SIZE,
        }

    def compiler(self) -> str:
        handle = self._handle
        return f"{handle.platform.version} {handle.name} {handle.driver_version} {self._options}"

    def _built(self, program: Any) -> Any:
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            return program.build(self._options, cache_dir=False)

    def compile(self, source: str) -> bytes:
        self.refuse_if_forked()
        return bytes(self._built(cl.Program(self._context, source)).binaries[0])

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
        cl.enqueue_nd_range_kernel(self._queue, kernel, (width * GROUP_SIZE,), (GROUP_SIZE,))
        self._queue.flush()

    def copy_in(self, storage: Storage, host: NDArray[Any]) -> None:
        """Queue a copy of a private copy, so that the host need not wait for earlier kernels."""
        self.refuse_if_forked()
        uploads, complete = self._uploads, cl.command_execution_status.COMPLETE
        while uploads and uploads[0][0].command_execution_status == complete:
            uploads.popleft()
        if len(uploads) > 1024 or sum(size for _, size in uploads) > _UPLOADS_IN_FLIGHT:
            self.synchronize()
        staged = host.flatten().view(np.uint8)
        uploads.append(
            (cl.enqueue_copy(self._queue, storage.block[1], staged, is_blocking=False), staged.size)
        )

    def copy_out(self, host: NDArray[np.uint8], pointer: Pointer) -> None:
        self.refuse_if_forked()
        note("waits", "copy to the host")
        cl.enqueue_copy(self._queue, host, pointer[0].block[1], src_offset=pointer[1])
        self._uploads.clear()

    def synchronize(self) -> None:
        self.refuse_if_forked()
        note("waits", "synchronize")
        self._queue.finish()
        self._uploads.clear()

    def describe(self) -> dict[str, str]:
        handle = self._handle
        return {
            "model": f"{handle.name.strip()}, {handle.global_mem_size / 2**30:.0f} GiB",
            "platform": f"{handle.platform.name}, driver {handle.driver_version}",
            "compiler": f"{handle.opencl_c_version.strip()}, PyOpenCL {cl.VERSION_TEXT}",
            "float64": "yes" if self.has_float64 else "no",
            "float32 / and sqrt": "exact" if self._is_exact else "within 3 ulp",
        }


open_device = OpenClDevice
