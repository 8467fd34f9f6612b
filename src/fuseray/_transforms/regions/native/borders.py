"""Pass arrays between a program and machine code, where a GPU has a part in the region.

| The program has          | The code works on | The border                                       |
| fuseray's arrays on GPUs | the GPU           | shares their memory                              |
| fuseray's arrays on GPUs | the CPU           | copies to the host, and back what may be written |
| NumPy's arrays           | the GPU           | copies to the GPU, and back what may be written  |

Whole allocations are copied, so views of one array overlap on both sides alike. The program's side
is brought up to date when the region ends, and for each statement that it has Python run.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...._array import cells
from ...._array.core import Array
from ...._array.interop.exchange import keep_in_place
from ...._array.memory import node_of
from ...._graph.kinds.sources import fill
from ...._runtime.base import Device
from ...._runtime.registry import get_device
from ...._runtime.tracing import note
from . import conditions, stand_ins
from .stand_ins import Host, bytes_at, device_view, host_view, root_of


class _Open(threading.local):
    border: Border | None = None


_open = _Open()
_SPARE_BYTES, _LEAST_BYTES = 1 << 28, 1 << 12


@dataclass(eq=False)
class _Twins:
    """One allocation on both sides."""

    inner: Any
    """The root of the region's views."""
    outer: Any
    """The program's array."""
    is_written: bool = True
    is_new: bool = False
    held: Any = None


class Border:
    """For one entry into a region. This class shares, and the two below copy."""

    bytes_an_operation = 10_000
    """Copying so many takes as long as one of Python's operations would without the border."""

    def __init__(self, device: Device, written: frozenset[int] | None) -> None:
        """`written` has the numbers of the inputs that may change. None stands for all."""
        self.device, self._written = device, written
        self.has_begun = False
        self._handlers: dict[int, Any] = {}
        self._signals: list[int] = []
        self.copied_bytes = 0
        self.failure: Exception | None = None
        self._saved_before: int | None = None
        self._roots: dict[int, Host] = {}
        """By the identity of the program's allocation."""
        self._outers: dict[int, tuple[Any, Any]] = {}
        """By the identity of the region's array, a reference to it, and the program's array."""

    def inner_root(self, outer: Any, dtype: np.dtype[Any]) -> Host:
        return stand_ins.stand_in_for(outer)

    def outer_view(self, root: Host, inner: Host) -> Any:
        memory: Any = root.base
        memory.watcher = weakref.ref(root)
        return device_view(memory.array, root, inner)

    def take_in(self, array: Any, outer: Any, offset: int, is_writeable: bool) -> Host:
        if id(outer) not in self._roots:
            self._roots[id(outer)] = self.inner_root(outer, array.dtype)
        inner = host_view(self._roots[id(outer)], offset, array, is_writeable)
        self._outers[id(inner)] = inner, array
        return inner

    def has_taken(self, outer: Any) -> bool:
        return id(outer) in self._roots

    def hand_over(self, inner: Any) -> Any:
        if type(inner) is not np.ndarray:
            return cells.result(fill(inner, np.dtype(inner.dtype.str), 1, self.device), ())
        key, outers = id(inner), self._outers
        if key not in outers:
            outer = self.outer_view(root_of(inner), inner)
            outers[key] = weakref.ref(inner, lambda _: outers.pop(key)), outer
        return outers[key][1]

    def begin(self, inputs: Sequence[Any]) -> None:
        self.has_begun = True

    def repays(self, saved: int) -> bool:
        """Tell whether the copies are few beside the operations that the region has saved."""
        self._saved_before = saved if self._saved_before is None else self._saved_before
        return (
            self.copied_bytes
            < _SPARE_BYTES + (saved - self._saved_before) * self.bytes_an_operation
        )

    def copy_in(self) -> None:
        """Bring the region's side up to date."""

    def copy_out(self) -> None:
        """Bring the program's side up to date."""

    @contextmanager
    def opened(self) -> Iterator[None]:
        self._wait_for_streams()
        outer, _open.border = _open.border, self  # A finalizer may be running amid another region.
        try:
            with self.device.context:
                yield
        finally:
            try:
                self._give_way(copies=True)
            finally:
                _open.border = outer
                # Python may still hold the inputs while it finishes the region.
                for root in self._roots.values():
                    if isinstance(root.base, stand_ins.DeviceMemory):
                        vars(root.base).clear()

    @contextmanager
    def paused(self, copies: bool) -> Iterator[None]:
        """Let the program run in the midst of the region."""
        try:
            self._give_way(copies)
            self.heed_signals()
            yield
        finally:
            self.take_over()
            if copies:
                self._wait_for_streams()
                self.copy_in()

    def take_over(self) -> None:
        """Signals must not land in the Python that is called halfway through a statement."""
        _open.border = self
        if threading.current_thread() is threading.main_thread():
            self._handlers = conditions.signal_handlers()
            for number in self._handlers:
                _signal.signal(number, lambda number, _: self._signals.append(number))

    def heed_signals(self) -> None:
        while self._signals:
            if callable(handler := _signal.getsignal(number := self._signals.pop(0))):
                handler(number, sys._getframe())

    def _wait_for_streams(self) -> None:
        """Machine code does not tell the order of streams what its kernels use."""
        if order := self.device.order:
            note("waits", "other streams", not self.device.recorder)  # A replay has none.
            for queue in self.device.queues():
                queue.finish()
            with self.device.lock:
                order.activate()

    def _give_way(self, copies: bool) -> None:
        _open.border = None
        try:
            if copies and self.has_begun:
                self.copy_out()
                self._wait_for_streams()
        finally:
            while self._handlers:
                _signal.signal(*self._handlers.popitem())
        if self.failure:
            raise self.failure


class _Copying(Border):
    is_on_gpu: bool

    def __init__(self, device: Device, written: frozenset[int] | None) -> None:
        super().__init__(device, written)
        self._twins: dict[int, _Twins] = {}
        """By the identity of the inner root."""
        self._bytes_left = _SPARE_BYTES

    def _pair(self, twins: _Twins) -> _Twins:
        # A loop that hands over an array in each turn must not keep them all.
        self._bytes_left -= max(twins.inner.nbytes, _LEAST_BYTES) * self.has_begun
        if self._bytes_left < 0:
            self._settle([each for each in self._twins.values() if each.is_new])
            self._bytes_left = _SPARE_BYTES
        twins.is_new = self.has_begun
        self._twins[id(twins.inner)] = twins
        return twins

    def begin(self, inputs: Sequence[Any]) -> None:
        every = [inner for inner, _ in self._outers.values()]
        chosen = every if self._written is None else [inputs[at] for at in self._written]
        written = {id(root_of(each)) for each in chosen if each.flags.writeable}
        for key, twins in self._twins.items():
            twins.is_written = key in written
        self.copy_in()
        self.has_begun, self.copied_bytes = True, -4 * self.copied_bytes

    def _copy(self, every: list[_Twins], upward: bool) -> None:
        with self.device.lock:
            for twins in every:
                if self.is_on_gpu:
                    root, storage = twins.outer, twins.inner.base.export.storage
                else:
                    root, storage = twins.inner, twins.held[0].storage
                if root.size:
                    # The program may have made it read-only since the region wrote to it.
                    host = bytes_at(root.ctypes.data, root.nbytes)
                    self.device.start_copy(host, (storage, 0), upward)
                    self.copied_bytes += host.size
        if every:
            note("waits", "the arrays of a region")
            self.device.thread_queue().finish()

    def copy_in(self) -> None:
        self._copy(list(self._twins.values()), upward=self.is_on_gpu)

    def copy_out(self) -> None:
        self._settle([each for each in self._twins.values() if each.is_written])

    def _settle(self, written: list[_Twins]) -> None:
        self._copy(written, not self.is_on_gpu)
        # What the region has let go of will not change again.
        for key, twins in list(self._twins.items()):
            link, twins.inner = weakref.ref(twins.inner), None
            twins.inner = link()
            if twins.inner is None:
                del self._twins[key]


class ToHost(_Copying):
    is_on_gpu = False

    def inner_root(self, outer: Any, dtype: np.dtype[Any]) -> Host:
        with self.device.lock:
            pinned = self.device.pinned_pool.take(outer.nbytes)
        root = bytes_at(pinned.address, outer.nbytes)
        return self._pair(_Twins(root, outer, held=(keep_in_place(outer)[0], pinned))).inner

    def outer_view(self, root: Host, inner: Host) -> Any:
        twins = self._twins.get(id(root))
        if twins is None:
            base = cells.allocate(root.shape, np.dtype(root.dtype.str), self.device)
            twins = self._pair(_Twins(root, base, held=keep_in_place(base)))
        return device_view(twins.outer, root, inner)

    def begin(self, inputs: Sequence[Any]) -> None:
        note("host_fallbacks", "a loop that is quicker on the CPU")
        super().begin(inputs)


class ToDevice(_Copying):
    is_on_gpu, bytes_an_operation = True, 30

    def inner_root(self, outer: Any, dtype: np.dtype[Any]) -> Host:
        shape = (-(-outer.nbytes // dtype.itemsize),)
        base = cells.allocate(shape, np.dtype(dtype.str), self.device)
        return self._pair(_Twins(stand_ins.stand_in_for(base), outer)).inner

    def outer_view(self, root: Host, inner: Host) -> Any:
        twins = self._twins.get(id(root))
        if twins is None:
            twins = self._pair(
                _Twins(root, np.ndarray(root.shape, root.dtype, strides=root.strides))
            )
        if inner is root:
            return twins.outer
        offset = stand_ins.offset_in(root, inner)
        return host_view(twins.outer, offset, inner, inner.flags.writeable)


def current() -> Border:
    assert _open.border is not None
    return _open.border


def allocation_of(array: Any) -> tuple[Any, int, bool] | None:
    """Return the whole array that one is a view of, its offset there, and if it may be written."""
    if type(array) is Array:
        base, _, offset, is_writeable = array._window()
        return (base, offset, is_writeable) if array.device is get_device() else None
    if type(array) is not np.ndarray or (root := root_of(array)).dtype.hasobject:
        return None
    if array.flags.writeable and not root.flags.writeable:
        return None
    offset = stand_ins.offset_in(root, array)
    # Another process may write to a mapped file.
    is_private = type(root) is np.ndarray and root.flags.owndata and root.ravel("K").base is root
    return (
        (root, offset, array.flags.writeable)
        if is_private and not offset % array.itemsize
        else None
    )


def inner_array(array: Any) -> Any:
    """Return what machine code is given for one of the program's arrays, or None."""
    if (found := allocation_of(array)) is None:
        return None
    border, (outer, offset, is_writeable) = _open.border, found
    if border is None or border.has_begun:
        return host_view(stand_ins.sample_for(outer, outer.nbytes), offset, array, is_writeable)
    try:
        return border.take_in(array, outer, offset, is_writeable)
    except MemoryError:
        return None


def describe_size(array: Any) -> str:
    """Return what is the same for arrays that cost about as much to copy, and can be copied."""
    if (found := allocation_of(array)) is None:
        return ""
    outer, border, shares = found[0], _open.border, 0
    if type(outer) is Array and (node := node_of(outer)).pointer:
        shares = node.pointer[0].shares - bool(border and border.has_taken(outer))
    # Another library's memory may be known under several storages.
    kind = "scalar" if getattr(array, "_scalar", False) else "array"
    return f"{'shared' if shares else 'private'} {kind} {max(outer.nbytes.bit_length(), 16) // 4}"


# Machine code calls these.


def begin(inputs: Sequence[Any], room: int) -> bool:
    """Return False if the GPU lacks memory for the inputs, or `room` bytes besides."""
    (border := current()).take_over()
    lacking = room and room - border.device.pool.stats().cached
    if lacking > 0 and lacking > border.device.free_bytes():
        return False
    try:
        border.begin(inputs)
    except MemoryError:
        return False
    return True


def hand_over(inner: Any) -> Any:
    try:
        return current().hand_over(inner)
    except Exception as error:
        current().failure = error  # Machine code takes None in its place.
        raise


def call(function: Callable[..., Any], *args: Any) -> Any:
    """Call one of NumPy's functions on stand-ins. It passes the call on to fuseray's."""
    roots: dict[int, Host] = {}

    def outward(value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(outward, value))
        if getattr(value, "__objclass__", None) is np.ndarray:
            return getattr(Array, value.__name__)
        if type(value) is not np.ndarray:
            return value
        root = root_of(value)
        base = root.base.array  # type: ignore[union-attr]
        roots[id(base)] = root
        return device_view(base, root, value)

    def inward(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(inward, value))
        if type(value) is np.ndarray:
            value = cells.from_numpy(value, get_device())
        if type(value) is not Array:
            return value
        if value._scalar:
            return cells.to_numpy(value)[()]
        base, _, offset, is_writeable = value._window()
        if value is base and id(base) not in roots:
            return stand_ins.stand_in_for(base)
        root = roots[id(base)] if id(base) in roots else stand_ins.stand_in_for(base)
        return host_view(root, offset, value, is_writeable)

    return inward(outward(function)(*map(outward, args)))
