"""What every back end provides."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import kernel_cache
from .pool import Pool, Storage

GROUP_SIZE = 256
"""The threads in a group, on every GPU."""

Pointer: TypeAlias = tuple[Storage, int]
"""A block and a byte offset into it."""


_forks = [0]
"""How many forks lie between this process and the first. Asking the system each time is slow."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forks.insert(0, _forks[0] + 1))


class Buffer(NamedTuple):
    """An array as a library sees it. The offset is in bytes, and the strides are in elements."""

    storage: Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def address(self) -> int:
        return self.storage.address + self.offset


class UnavailableError(RuntimeError):
    """A back end cannot be used. The message says why, and how to mend it."""


class Device(ABC):
    """A place where arrays live and kernels run. It prints as, and equals, its name."""

    pool: Pool
    language: str
    """What the device compiles: "llvm", "cuda" or "opencl"."""
    is_gpu = True
    argument_bytes = 4096
    has_float64 = True
    eager_below = 0
    """Work on fewer elements than this goes straight to NumPy."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._forks = _forks[0]

    def is_forked(self) -> bool:
        return self._forks != _forks[0]

    def refuse_if_forked(self) -> None:
        if self._forks != _forks[0]:
            raise RuntimeError(
                f"{self.name} cannot be used in a forked child; start workers with "
                "multiprocessing.get_context('spawn')"
            )

    def enter(self) -> None:
        """Make this the device that other libraries work on in this thread."""
        return

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Device({self.name!r})"

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return other.removesuffix(":0") == self.name
        return self is other

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        from .registry import get_device

        return get_device, (self.name,)

    def supports(self, dtype: DTypeLike) -> bool:
        """Tell whether the device computes in a dtype. Some OpenCL devices lack float64."""
        return self.has_float64 or np.dtype(dtype).name not in ("float64", "complex128")

    def require(self, *dtypes: DTypeLike) -> None:
        if not self.has_float64 and not all(map(self.supports, dtypes)):
            raise TypeError(
                f"{self.name} has no float64, which this needs; convert the operands to float32 "
                "or complex64, or use another device"
            )

    def kernel(self, name: str, source: str) -> Any:
        """Return `source` ready to launch, from the kernel cache if possible."""
        key = (self.name, source)
        found = kernel_cache.loaded.get(key)
        if found is None:
            code = kernel_cache.binary(name, self.compiler(), source, self.compile)
            found = kernel_cache.loaded.put(key, self.load(code))
        return found

    def upload(self, host: NDArray[Any]) -> Storage:
        """Copy an array of any strides to new memory, in row-major order."""
        storage = self.pool.take(host.nbytes)
        if host.size:
            self.copy_in(storage, host)
        return storage

    def download(self, pointer: Pointer, size: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        host = np.empty(size, dtype)
        if size:
            self.copy_out(host.view(np.uint8), pointer)
        return host

    @abstractmethod
    def code_options(self) -> dict[str, Any]:
        """Return the fields of the compiler's `Target` that differ from its defaults."""

    @abstractmethod
    def compiler(self) -> str:
        """Return the compiler, its version, options and target, as part of a cache key."""

    @abstractmethod
    def compile(self, source: str) -> bytes: ...

    @abstractmethod
    def load(self, code: bytes) -> Any: ...

    @abstractmethod
    def launch(
        self, kernel: Any, width: int, pointers: Sequence[Pointer | None], values: bytes
    ) -> None:
        """Start `width` groups, or on the CPU at most that many threads."""

    @abstractmethod
    def copy_in(self, storage: Storage, host: NDArray[Any]) -> None: ...

    @abstractmethod
    def copy_out(self, host: NDArray[np.uint8], pointer: Pointer) -> None: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def describe(self) -> dict[str, str]:
        """Return what `fuseray info` prints."""


def addresses(pointers: Sequence[Pointer | None]) -> list[int]:
    return [0 if pointer is None else pointer[0].address + pointer[1] for pointer in pointers]
