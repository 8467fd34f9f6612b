"""Find arrays in memory for code that works on them directly: a kernel, or a library."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from types import ModuleType
from typing import Any

import numpy as np

from .._execute import writes
from .._execute.evaluate import require_stored, to_host
from .._execute.numpy_executor import QUIET, strided
from .._graph.layout import Shape, reshaped_strides
from .._graph.node import Node, load_tag
from .._runtime.base import Buffer, Device, Pointer
from .._runtime.libraries import library
from .._runtime.registry import lock
from .._runtime.tracing import note
from . import cells, hosts
from .core import Array


class Lent:
    """Where some arrays are, once evaluated and safe to write. Hold the lock throughout."""

    def __init__(self, arrays: Sequence[Array], written: Sequence[bool]) -> None:
        self._owners: dict[int, tuple[Array, Node]] = {}
        self.pointers: list[Pointer] = []
        self.strides: list[Shape] = []
        if not self._found_ready(arrays, written):
            self.pointers, self.strides = [], []
            self._find(arrays, written)

    def _found_ready(self, arrays: Sequence[Array], written: Sequence[bool]) -> bool:
        """The usual case: stored arrays, and no other reader or writer of those to be written."""
        bases = []
        for array, is_written in zip(arrays, written, strict=True):
            base, strides, offset, writeable = array._window()
            if is_written and not (writeable and cells.renew_if_unread(base)):
                return False
            if base._node is None or (storage := base._node.storage) is None or base._device.order:
                return False
            bases.append(id(base))
            self.pointers.append((storage, offset))
            self.strides.append(strides)
        are_separate = len(set(bases)) == len(bases)
        return are_separate or all(bases.count(each) == 1 for each in compress(bases, written))

    def _find(self, arrays: Sequence[Array], written: Sequence[bool]) -> None:
        cells.compute_now(arrays)
        windows = [array._window() for array in arrays]
        changed = [id(window[0]) for window in compress(windows, written)]
        # An input that may overlap an output becomes one of its readers, and so gets a copy.
        reads = {}
        for at, (base, _, _, _) in enumerate(windows):
            if not written[at] and (base._node is None or id(base) in changed):
                reads[at] = cells.read(arrays[at])
        for array in compress(arrays, written):
            self._claim(array)
        for at, (base, strides, offset, _) in enumerate(windows):
            node: Any = base._node
            if at in reads:
                node = reads[at]
                offset, tag = node.offset, node.tag
                strides = reshaped_strides(tag.shape, tag.strides, arrays[at]._shape) or ()
            elif node is None:
                node = self._owners[id(base)][1]
            require_stored(node)
            node.device.use(node.storage, written[at])
            self.pointers.append((node.storage, offset))
            self.strides.append(strides)

    def _claim(self, array: Array) -> None:
        cells.check_writeable(array)
        base, strides, offset, _ = array._window()
        if id(base) not in self._owners:
            if cells.renew_if_unread(base):
                return
            owner = cells.take_over(base) if base._host is None else cells.read(base)
            self._owners[id(base)] = base, owner
        layout = load_tag(array._dtype, array._shape, strides, True)
        writes.serve_readers(self._owners[id(base)][1], layout, offset)

    def finish(self) -> None:
        """Bring what was written back to the small arrays that NumPy holds."""
        for base, owner in self._owners.values():
            if base._host is not None:
                hosts.writable(base)[...] = to_host(owner).reshape(base._shape)


def call_library(
    routine: str, outputs: Sequence[Array], inputs: Sequence[Array] = (), **options: Any
) -> Any:
    """Call a routine such as "blas.matmul" with the outputs, then the inputs.

    A device's library gets `Buffer`s. The host's gets NumPy arrays, and may return new ones.
    """
    arrays, (subject, _, name) = (*outputs, *inputs), routine.partition(".")
    device = arrays[0]._device
    with lock:
        routines = library(device, subject)
        function = getattr(routines, name)
        on_host = isinstance(routines, ModuleType)
        if on_host and device.is_gpu:
            note("host_fallbacks", routine)
            return on_device(function(*map(cells.to_numpy, inputs), **options), device)
        if on_host and all(array._host is not None for array in arrays):
            given = [*map(hosts.writable, outputs), *(np.asarray(each._host) for each in inputs)]
            return on_device(QUIET.copy().run(function, *given, **options), device)
        lent = Lent(arrays, [True] * len(outputs) + [False] * len(inputs))
        places = zip(arrays, lent.pointers, lent.strides, strict=True)
        args: list[Any] = [Buffer(*place, a._shape, steps, a._dtype) for a, place, steps in places]
        note("launches", routine)
        if not on_host:
            return function(*args, **options)
        args = [strided(b.storage.block[1], b.dtype, b.shape, b.strides, b.offset) for b in args]
        result = QUIET.copy().run(function, *args, **options)
        lent.finish()
        return on_device(result, device)


def on_device(result: Any, device: Device) -> Any:
    """Turn a new NumPy array or scalar, or a tuple of them, into fuseray's."""
    if isinstance(result, tuple):
        return tuple(on_device(each, device) for each in result)
    if isinstance(result, np.generic):
        return cells.from_numpy(np.asarray(result), device)[()]
    return cells.adopt(result, device) if isinstance(result, np.ndarray) else result
