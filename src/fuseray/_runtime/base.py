"""What every back end provides."""

from __future__ import annotations

import os
import struct
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import forks, kernel_cache, locks
from .cpu.workers import side_by_side
from .pool import BlockPool, Storage
from .queues import Ordering, Queue
from .recorder import Recorder, Step
from .tracing import note

GROUP_SIZE = 256
"""The threads in a group, on every GPU that allows so many."""

HOST_CACHE_LIMIT = 1 << 30

Pointer: TypeAlias = tuple[Storage, int]
"""A block and a byte offset into it."""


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


class _NoLock:
    """Like `nullcontext`, in a third of the time: this C function takes anything, and is false."""

    __enter__ = __exit__ = "".format


def _always_compiles() -> bool:
    setting = os.environ.get("FUSERAY_JIT") or "auto"
    if setting not in ("auto", "always"):
        raise ValueError(f"FUSERAY_JIT must be 'auto' or 'always', not {setting!r}")
    return setting == "always"


class Device(ABC):
    """A place where arrays live and kernels run. It prints as, and equals, its name.

    Programs need `name`, `is_gpu`, `supports`, `synchronize`, `native_handles` and `from_opencl`.
    The rest is what a back end provides to fuseray.
    """

    queue: Queue
    """The queue that launches and copies go to."""
    language: str
    """What the device compiles: "llvm", "cuda" or "opencl"."""
    is_gpu = True
    argument_bytes = 4096
    compiles_in_threads = False
    groups_can_wait = False
    """Whether a kernel's groups start in order and all go on, so one may wait for an earlier."""
    context: AbstractContextManager[None] = nullcontext()
    """Within it, this is the device that the driver and libraries work on in this thread."""

    from_opencl: ClassVar[Callable[[Any], Device]]
    """It is `adopt_opencl` of `registry.py`, which knows the back ends and binds it."""

    def __init__(self, name: str, total_bytes: int) -> None:
        self.name, self.total_bytes = name, total_bytes
        # Each operation reads these, which takes Python longer if the class has them.
        self.has_float64 = True
        self.keeps_subnormals = True
        """Whether float32 goes below 1.2e-38. OpenCL lets a device take such numbers for zero."""
        self.always_compiles = _always_compiles()
        self.eager_below = 0
        """Work on fewer elements than this goes straight to NumPy."""
        self.order: Ordering | None = None
        """The waits between queues, once the device has several."""
        self.recorder: Recorder | None = None
        """It is told of all allocations, uploads, launches and calls of libraries."""
        self.pool = BlockPool(self, total_bytes // 4 if self.is_gpu else HOST_CACHE_LIMIT)
        self.pinned_pool = BlockPool(self, HOST_CACHE_LIMIT, pinned=True)
        self._forks = forks.count
        self.lock: Any = locks.RLock() if self.is_gpu else _NoLock()
        """Held to give work to a GPU's queues and libraries, but not to wait for it."""
        forks.in_child(self._forget_lock)

    @property
    @abstractmethod
    def native_handles(self) -> dict[str, Any]:
        """What other code needs to work beside fuseray, with the thread's current stream.

        On CUDA these are the integers "ordinal", "context" and "stream", and on OpenCL PyOpenCL's
        "device", "context" and "queue". The CPU has none.
        """

    def _forget_lock(self) -> None:
        """Let a forked child get as far as the refusal, whichever thread held the lock."""
        self.lock = _NoLock()

    def without_numpy(self) -> Device:
        """Return a stand-in on which even small work is launched, so that it can be recorded."""
        return self

    def is_forked(self) -> bool:
        """Tell whether the device was opened before this process was forked."""
        return self._forks != forks.count

    def refuse_if_forked(self) -> None:
        """Raise if the device was opened before this process was forked."""
        if self._forks != forks.count:
            raise forks.refusal(self.name)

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

    def supports(self, dtype: DTypeLike) -> bool:
        """Tell whether the device computes in `dtype`. Some OpenCL devices lack float64."""
        return self.has_float64 or np.dtype(dtype).name not in ("float64", "complex128")

    def require(self, *dtypes: DTypeLike) -> None:
        """Raise TypeError unless the device supports all the `dtypes`."""
        if not self.has_float64 and not all(map(self.supports, dtypes)):
            raise TypeError(
                f"{self.name} has no float64, which this needs; convert the operands to float32 "
                "or complex64, or use another device"
            )

    def kernel(self, name: str, source: str) -> Any:
        """Return `source` ready to launch, from the kernel cache if possible."""
        return kernel_cache.loaded.get((self.name, source)) or self.kernels([(name, source)])[0]

    def kernels(self, named_sources: Sequence[tuple[str, str]]) -> list[Any]:
        """Like `kernel`, for several, which are compiled side by side if the compiler allows it.

        Any thread may call this with no lock held. If two compile one source, each keeps its own.
        """
        found = {
            source: kernel_cache.loaded.get((self.name, source)) for _, source in named_sources
        }
        missing = {source: name for name, source in named_sources if found[source] is None}

        def binary(source: str) -> bytes:
            return kernel_cache.binary(missing[source], self.compiler(), source, self.compile)

        codes = (side_by_side if self.compiles_in_threads else map)(binary, missing)
        for source, code in zip(missing, codes, strict=True):
            found[source] = kernel_cache.loaded.put((self.name, source), self.load(code))
        return [found[source] for _, source in named_sources]

    def take(self, nbytes: int) -> Storage:
        """Return memory from the pool, for this thread's next work to write."""
        with self.lock:
            return self.pool.take(nbytes)

    def upload(self, host: NDArray[Any]) -> Storage:
        """Copy an array of any strides to new memory, in row-major order."""
        with self.lock:
            storage = self.pool.take(host.nbytes)
            if host.size:
                self.copy_in(storage, host)
            if recorder := self.recorder:
                recorder.note_upload(storage, host)
        return storage

    def download(self, pointer: Pointer, size: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        """Return `size` elements of a `dtype` at a `pointer`, in a new NumPy array."""
        host = np.empty(size, dtype)
        if recorder := self.recorder:
            recorder.spoil()
        if not size:
            return host
        if self.is_gpu and threading.active_count() > 1:
            # Other threads can go on launching while this one waits for its kernels.
            with self.lock:
                self.use(pointer[0], writes=False)
            self.thread_queue().finish()
        with self.lock:
            self.use(pointer[0], writes=False)
            self.copy_out(host.view(np.uint8), pointer)
        return host

    def queues(self) -> list[Queue]:
        """Return all the device's queues, with the default one first."""
        return self.order.queues.copy() if self.order else [self.queue]

    def thread_queue(self) -> Queue:
        """Return the queue that this thread's work goes to."""
        return (self.order and self.order.chosen.queue) or self.queues()[0]

    def start_ordering(self) -> Ordering | None:
        """Prepare for several queues, if the device can have them. Hold the lock."""
        if self.is_gpu and self.order is None:
            self.order = Ordering(self)
        return self.order

    def use(self, storage: Storage, writes: bool) -> None:
        """Announce that this thread's next work reads or writes a storage. Hold the lock."""
        if self.order:
            self.order.use(storage, writes)

    def synchronize(self) -> None:
        """Wait for the work on all queues."""
        if self.is_gpu:
            note("waits", "synchronize")
            for queue in self.queues():
                queue.finish()

    def give_up_cache(self) -> None:
        """Return the pool's spare memory to the driver, so that other code can have it."""
        self.pool.release()
        self.synchronize()

    def new_queue(self) -> Queue:
        """Return another queue, for a stream."""
        return Queue()

    def throughput(self) -> float:
        """Return a guess of how many operations on a float64 in memory it does in a nanosecond."""
        return 1

    def free_bytes(self) -> int:
        """Return about how much memory is left."""
        return max(self.total_bytes - self.pool.in_use, 0)

    @abstractmethod
    def allocate(self, nbytes: int) -> Any:
        """Return `nbytes` of new memory from the driver. Arrays get theirs by `take`."""

    @abstractmethod
    def address_of(self, memory: Any, nbytes: int) -> int:
        """Check what an allocator has returned, and return its address."""

    def free(self, memory: Any) -> None:
        """Free memory that does not go by itself with the object that stands for it."""
        return

    def allocate_pinned(self, nbytes: int) -> Any:
        """Return `nbytes` of the host's memory that the device can copy to and from directly."""
        return self.allocate(nbytes)

    def free_pinned(self, memory: Any) -> None:
        """Like `free`, for the `memory` that `allocate_pinned` has returned."""
        return

    @abstractmethod
    def code_options(self) -> dict[str, Any]:
        """Return the fields of the compiler's `Target` that differ from its defaults."""

    @abstractmethod
    def compiler(self) -> str:
        """Return the compiler, its version, options and target, as part of a cache key."""

    @abstractmethod
    def compile(self, source: str) -> bytes:
        """Return the binary for a kernel's `source`, which is in the device's `language`."""

    @abstractmethod
    def load(self, code: bytes) -> Any:
        """Return a kernel to launch, given the `code` that `compile` has made."""

    @abstractmethod
    def launch(
        self, kernel: Any, width: int, pointers: Sequence[Pointer | None], values: bytes
    ) -> None:
        """Start `width` groups, or on the CPU threads for that many tasks."""

    def prepare_launches(self, steps: Sequence[Step]) -> Callable[..., None]:
        """Return a function that starts recorded kernels, given the slots and their shifts."""
        starts: list[Any] = [(*step.work, step.places) for step in steps]

        def launch_all(slots: Sequence[Storage], shifts: Mapping[int, int]) -> None:
            for kernel, width, values, places in starts:
                pointers = [x and (slots[x[0]], x[1] + shifts.get(x[0], 0)) for x in places]
                self.launch(kernel, width, pointers, values)

        return launch_all

    @abstractmethod
    def copy_in(self, storage: Storage, host: NDArray[Any]) -> None:
        """Copy the array `host` to the start of a `storage`, in row-major order."""

    @abstractmethod
    def copy_out(self, host: NDArray[np.uint8], pointer: Pointer) -> None:
        """Fill `host` with the bytes at a `pointer`, once the work before has ended."""

    def start_copy(self, host: NDArray[np.uint8], pointer: Pointer, upward: bool) -> None:
        """Queue a copy that goes straight from or to the host's memory, if the device can."""
        if upward:
            self.copy_in(pointer[0], host)
        else:
            self.copy_out(host, pointer)

    @abstractmethod
    def describe(self) -> dict[str, str]:
        """Return what `fuseray info` prints."""


_ADDRESS = struct.Struct("Q").pack


def argument_block(pointers: Sequence[Pointer | None], values: bytes) -> bytes:
    block = b""
    for pointer in pointers:
        block += _ADDRESS(pointer[0].address + pointer[1] if pointer else 0)
    return block + values
