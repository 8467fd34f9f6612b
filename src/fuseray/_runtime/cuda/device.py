"""The CUDA back end. It shares the primary context with other libraries and has its own stream."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..base import GROUP_SIZE, Device, Pointer, UnavailableError, argument_block
from ..libraries import nvidia
from ..pool import Storage
from ..recorder import Step
from ..tracing import note
from . import driver as cuda_driver
from . import nvrtc
from .context import Context
from .driver import attribute, checked, driver
from .graphs import Launches
from .queue import CudaQueue
from .staging import pinned_bytes
from .target import choose_target, dotted, install_command

Result = TypeVar("Result")


def device_count() -> int:
    try:
        checked(driver.cuInit(0))
    except RuntimeError as error:
        raise UnavailableError(f"no usable NVIDIA driver and GPU: {error}") from None
    return int(checked(driver.cuDeviceGetCount()))


def ordinal_of(address: int) -> int:
    """Return the number of the device that memory is on."""
    wanted = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(checked(driver.cuPointerGetAttribute(wanted, address)))


class _Function:
    """A loaded kernel. Its module is unloaded when this object goes."""

    def __init__(self, device: CudaDevice, code: bytes) -> None:
        self._module = checked(driver.cuModuleLoadData(code))
        self._retired = device.retired_modules
        self.handle = checked(driver.cuModuleGetFunction(self._module, b"kernel"))

    def __del__(self) -> None:
        if hasattr(self, "_retired"):
            self._retired.append(self._module)


class CudaDevice(Device):
    language = "cuda"
    compiles_in_threads = groups_can_wait = True
    context: Context
    queue: CudaQueue

    def __init__(self, name: str, ordinal: int) -> None:
        self._ordinal, self._handle = ordinal, checked(driver.cuDeviceGet(ordinal))
        super().__init__(name, checked(driver.cuDeviceTotalMem(self._handle)))
        self.capability = (
            attribute(self._handle, "COMPUTE_CAPABILITY_MAJOR"),
            attribute(self._handle, "COMPUTE_CAPABILITY_MINOR"),
        )
        self.target = choose_target(
            self.capability, _architectures(), nvrtc.version(), cuda_driver.version()
        )
        self.context = Context(name, self._handle)
        self.queue = CudaQueue(self.context)
        self._ordered_allocation = attribute(self._handle, "MEMORY_POOLS_SUPPORTED")
        self.retired_modules: list[Any] = []
        # The driver copies a kernel's arguments during the launch, so one buffer serves all.
        self._arguments = ctypes.create_string_buffer(self.argument_bytes)
        self._argument_list = ctypes.c_void_p(ctypes.addressof(self._arguments))
        self._listed = ctypes.addressof(self._argument_list)

    def with_room(self, call: Callable[[], Result]) -> Result:
        """Make a call for which the driver takes memory: to load code, or for a stream."""
        with self.context:
            try:
                return call()
            except MemoryError:
                self.give_up_cache()
            return call()

    @property
    def stream(self) -> int:
        """The stream that this thread's work goes to."""
        return self.thread_queue().handle

    @property
    def native_handles(self) -> dict[str, Any]:
        return {
            "ordinal": self._ordinal,
            "context": int(self.context.handle),
            "stream": self.stream,
        }

    def new_queue(self) -> CudaQueue:
        return self.with_room(lambda: CudaQueue(self.context))

    def throughput(self) -> float:
        read = functools.partial(attribute, self._handle)
        # Clocks are in kHz. Memory moves two bits a pin in each of its cycles.
        moved_bytes = read("MEMORY_CLOCK_RATE") * read("GLOBAL_MEMORY_BUS_WIDTH") / 4e6
        lanes = 128 * read("MULTIPROCESSOR_COUNT") / read("SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO")
        return max(min(moved_bytes / 12, lanes * read("CLOCK_RATE") / 2e6), 1)

    def free_bytes(self) -> int:
        with self.context:
            return int(checked(driver.cuMemGetInfo())[0])

    def allocate(self, nbytes: int) -> Any:
        with self.context:
            if self._ordered_allocation:
                return int(checked(driver.cuMemAllocAsync(nbytes, self.queue.stream)))
            return int(checked(driver.cuMemAlloc(nbytes)))

    def address_of(self, memory: Any, nbytes: int) -> int:
        if not isinstance(memory, int) or not memory:
            raise TypeError(f"an allocator for {self} must return an address, not {memory!r}")
        return memory

    def free(self, memory: Any) -> None:
        with self.context:
            if self._ordered_allocation:
                checked(driver.cuMemFreeAsync(memory, self.queue.stream))
            else:
                checked(driver.cuMemFree(memory))

    def allocate_pinned(self, nbytes: int) -> Any:
        with self.context:
            return pinned_bytes(nbytes)

    def free_pinned(self, memory: Any) -> None:
        with self.context:
            checked(driver.cuMemFreeHost(memory.ctypes.data))

    def code_options(self) -> dict[str, Any]:
        return {}

    def compiler(self) -> str:
        return f"NVRTC {nvrtc.version()} {nvrtc.OPTIONS} {self.target}"

    def compile(self, source: str) -> bytes:
        return nvrtc.compile_for(self.target, source)

    def load(self, code: bytes) -> Any:
        if len(self.retired_modules) >= 256:
            self._unload_retired()
        return self.with_room(lambda: _Function(self, code))

    def _unload_retired(self) -> None:
        """Unloading has to wait for queued launches, so it is done in batches."""
        batch = []
        with suppress(IndexError):  # Another thread may be taking them too.
            while True:
                batch.append(self.retired_modules.pop())
        self.synchronize()
        with self.context:
            for module in batch:
                checked(driver.cuModuleUnload(module))

    def launch(
        self, kernel: Any, width: int, pointers: Sequence[Pointer | None], values: bytes
    ) -> None:
        self._arguments.raw = argument_block(pointers, values)
        with self.context:
            for is_last_try in (False, True):
                reply = driver.cuLaunchKernel(
                    kernel.handle, width, 1, 1, GROUP_SIZE, 1, 1, 0, self.queue.stream,
                    self._listed, 0,
                )  # fmt: skip
                if not reply[0]:
                    return
                # The driver takes memory for a kernel's stack here, before anything runs.
                if is_last_try or reply[0] != driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
                    checked(reply)
                self.give_up_cache()

    def prepare_launches(self, steps: Sequence[Step]) -> Callable[..., None]:
        return Launches(self, steps)

    def driver_entries(self) -> tuple[int, int]:
        """Return the driver's functions to launch and to copy to the host."""
        names = b"cuLaunchKernel", b"cuMemcpyDtoHAsync"
        launch, copy = (checked(driver.cuGetProcAddress(name, 12000, 0))[0] for name in names)
        return int(launch), int(copy)

    def copy_in(self, storage: Storage, host: NDArray[Any]) -> None:
        with self.context:
            self.queue.staging.upload(storage.address, host.ravel().view(np.uint8))

    def copy_out(self, host: NDArray[np.uint8], pointer: Pointer) -> None:
        with self.context:
            note("waits", "copy to the host")
            self.queue.staging.download(host, pointer[0].address + pointer[1])

    def start_copy(self, host: NDArray[np.uint8], pointer: Pointer, upward: bool) -> None:
        here, there, stream = host.ctypes.data, pointer[0].address + pointer[1], self.queue.stream
        with self.context:
            if upward:
                checked(driver.cuMemcpyHtoDAsync(there, here, host.size, stream))
            else:
                checked(driver.cuMemcpyDtoHAsync(here, there, host.size, stream))

    def order_streams(self, first: int | None, second: int | None) -> None:
        """Make later work on one stream wait for what another has queued. None is this one."""
        with self.context:
            event = checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
            checked(driver.cuEventRecord(event, first or self.stream))
            checked(driver.cuStreamWaitEvent(second or self.stream, event, 0))
            checked(driver.cuEventDestroy(event))

    def describe(self) -> dict[str, str]:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        model = checked(driver.cuDeviceGetName(128, self._handle)).split(b"\0")[0].decode()
        return {
            "model": f"{model}, {self.total_bytes / 2**30:.0f} GiB",
            "compute capability": dotted(self.capability),
            "driver": f"CUDA {dotted(cuda_driver.version())}",
            "compiler": f"NVRTC {dotted(nvrtc.version())}",
            "library": str(load_nvidia_dynamic_lib("nvrtc").abs_path),
            "target": f"{self.target} ({'PTX' if self.target.is_ptx else 'machine code'})",
        } | {name: nvidia.describe(name) for name in nvidia.NAMES}


open_device = CudaDevice


def _architectures() -> list[int]:
    try:
        return nvrtc.architectures()
    except RuntimeError:
        from importlib.metadata import version

        release = cuda_driver.version()
        command = install_command(min(max(release[0], 12), 13))
        raise UnavailableError(
            f"the NVRTC library is missing; found cuda-bindings {version('cuda-bindings')} and a "
            f"driver for CUDA {dotted(release)}. Run: {command}"
        ) from None
