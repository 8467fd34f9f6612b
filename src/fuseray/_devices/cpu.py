"""The CPU back end: LLVM for the host's instruction set, on every core that the process may use."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .base import Device, Pointer, addresses
from .pool import Block, Pool, Storage
from .workers import Workers

EAGER_BELOW = 16384
"""NumPy takes a few microseconds an operation below this, less than planning a kernel does."""
_ALIGNMENT = 64
_CACHE_LIMIT = 1 << 30


def _allocate(nbytes: int) -> Block:
    raw = np.empty(nbytes + _ALIGNMENT, np.uint8)
    address = raw.ctypes.data
    return address + -address % _ALIGNMENT, raw[-address % _ALIGNMENT :]


def _eager_below() -> int:
    setting = os.environ.get("FUSERAY_JIT") or "auto"
    if setting not in ("auto", "always"):
        raise ValueError(f"FUSERAY_JIT must be 'auto' or 'always', not {setting!r}")
    return EAGER_BELOW if setting == "auto" else 0


class CpuDevice(Device):
    language = "llvm"
    is_gpu = False

    def __init__(self) -> None:
        super().__init__("cpu")
        self.eager_below = _eager_below()
        self.pool = Pool(_allocate, lambda block: None, _CACHE_LIMIT)
        self.workers = Workers()

    def code_options(self) -> dict[str, Any]:
        from . import llvm

        host = llvm.host()
        return {"vector_bytes": host.vector_bytes, "converts_half": host.converts_half}

    def compiler(self) -> str:
        from . import llvm

        return f"{llvm.VERSION} {llvm.OPTIONS} {llvm.host()}"

    def compile(self, source: str) -> bytes:
        from . import llvm

        return llvm.compile_for(llvm.host(), source)

    def load(self, code: bytes) -> Any:
        from . import llvm

        return llvm.Function(code)

    def launch(
        self, kernel: Any, width: int, pointers: Sequence[Pointer | None], values: bytes
    ) -> None:
        packed = struct.pack(f"{len(pointers)}Q", *addresses(pointers)) + values
        # A kernel counts its claimed tasks in the arguments, so they are its own aligned copy.
        arguments = (ctypes.c_uint64 * (len(packed) // 8)).from_buffer_copy(packed)
        self.workers.run(kernel, arguments, width, pointers)

    def copy_in(self, storage: Storage, host: NDArray[Any]) -> None:
        np.ndarray(host.shape, host.dtype, storage.block[1])[...] = host

    def copy_out(self, host: NDArray[np.uint8], pointer: Pointer) -> None:
        storage, offset = pointer
        host[:] = storage.block[1][offset : offset + host.size]

    def synchronize(self) -> None:
        """Return at once: a launch on the CPU ends before it returns."""

    def describe(self) -> dict[str, str]:
        from . import llvm

        host = llvm.host()
        small = f"NumPy below {self.eager_below} elements" if self.eager_below else "compiled"
        return {
            "compiler": llvm.VERSION,
            "target": f"{host.name} ({host.triple}), {8 * host.vector_bytes}-bit vectors",
            "threads": str(self.workers.count),
            "small work": small,
        }
