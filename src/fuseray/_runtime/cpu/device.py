"""The CPU back end: LLVM for the host's instruction set, on every core that the process may use."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..allocators import ALIGNMENT
from ..base import Device, Pointer, argument_block
from ..pool import Storage, host_address
from ..queues import Queue
from ..recorder import Step
from . import system
from .launches import Launches
from .workers import shared_workers

EAGER_BELOW = 16384
"""NumPy takes a few microseconds an operation below this, less than planning a kernel does."""


class CpuDevice(Device):
    language = "llvm"
    is_gpu = False

    def __init__(self) -> None:
        super().__init__("cpu", system.total_memory())
        self.eager_below = 0 if self.always_compiles else EAGER_BELOW
        self.queue, self.workers = Queue(), shared_workers()
        self._without_numpy = _WithoutNumpy(self)

    def without_numpy(self) -> Device:
        return self._without_numpy

    @property
    def native_handles(self) -> dict[str, Any]:
        return {}

    def free_bytes(self) -> int:
        return min(system.free_memory() or self.total_bytes, super().free_bytes())

    def allocate(self, nbytes: int) -> Any:
        try:
            raw = np.empty(nbytes + ALIGNMENT, np.uint8)
        except MemoryError:
            raise MemoryError("the system refuses") from None
        return raw[-raw.ctypes.data % ALIGNMENT :]

    def address_of(self, memory: Any, nbytes: int) -> int:
        return host_address(memory, nbytes)

    def code_options(self) -> dict[str, Any]:
        from . import llvm

        return llvm.host().code_options() | {"threads": self.workers.count}

    def compiler(self) -> str:
        from . import llvm

        return llvm.compiler()

    def compile(self, source: str) -> bytes:
        from . import llvm

        return llvm.compile_for(llvm.host(), source)

    def load(self, code: bytes) -> Any:
        from . import llvm

        return llvm.Function(code)

    def launch(
        self, kernel: Any, width: int, pointers: Sequence[Pointer | None], values: bytes
    ) -> None:
        packed = argument_block(pointers, values)
        # A kernel counts its claimed tasks in the arguments, so they are its own aligned copy.
        arguments = (ctypes.c_uint64 * (len(packed) // 8)).from_buffer_copy(packed)
        self.workers.run(kernel, arguments, width)

    def prepare_launches(self, steps: Sequence[Step]) -> Callable[..., None]:
        return Launches(self.workers, steps)

    def copy_in(self, storage: Storage, host: NDArray[Any]) -> None:
        np.ndarray(host.shape, host.dtype, storage.block[1])[...] = host

    def copy_out(self, host: NDArray[np.uint8], pointer: Pointer) -> None:
        storage, offset = pointer
        host[:] = storage.block[1][offset : offset + host.size]

    def describe(self) -> dict[str, str]:
        from . import llvm

        host = llvm.host()
        small = f"NumPy below {self.eager_below} elements" if self.eager_below else "compiled"
        return {
            "compiler": llvm.VERSION,
            "target": f"{host.name} ({host.triple}), {8 * host.vector_bytes}-bit vectors",
            "threads": str(self.workers.count),
            "memory": f"{self.total_bytes / 2**30:.0f} GiB",
            "small work": small,
        }


class _WithoutNumpy(CpuDevice):
    """It has the CPU's memory, kernels and threads. Its arrays must not reach the program."""

    def __init__(self, cpu: CpuDevice) -> None:
        self._cpu, self.eager_below = cpu, 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cpu, name)
