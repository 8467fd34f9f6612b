"""Find arrays in memory for code that works on them directly: a kernel, or a library."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._devices.base import Buffer, Pointer
from .._devices.libraries import library
from .._devices.registry import lock
from .._devices.tracing import note
from .._graph import writes
from .._graph.evaluate import to_host
from .._graph.layout import Shape, reshaped_strides
from .._graph.node import Node, load_tag
from . import cells
from .core import Array


class Lent:
    """Where some arrays are, once evaluated and safe to write. Hold the lock throughout."""

    def __init__(self, arrays: Sequence[Array], written: Sequence[bool]) -> None:
        cells.compute_now(arrays)
        windows = [array._window() for array in arrays]
        changed = {id(window[0]) for window, flag in zip(windows, written, strict=True) if flag}
        # An input that may overlap an output becomes one of its readers, and so gets a copy.
        reads = {
            at: cells.read(arrays[at])
            for at, (base, _, _, _) in enumerate(windows)
            if not written[at] and (base._node is None or id(base) in changed)
        }
        self._owners: dict[int, tuple[Array, Node]] = {}
        for array, (base, strides, offset, _), flag in zip(arrays, windows, written, strict=True):
            if flag:
                cells.check_writeable(array)
                if id(base) not in self._owners:
                    owner = cells.take_over(base) if base._host is None else cells.read(base)
                    self._owners[id(base)] = base, owner
                layout = load_tag(array._dtype, array._shape, strides, True)
                writes.serve_readers(self._owners[id(base)][1], layout, offset)
        self.pointers: list[Pointer] = []
        self.strides: list[Shape] = []
        for at, (base, strides, offset, _) in enumerate(windows):
            node: Any = reads.get(at)
            if node is None:
                node = base._node or self._owners[id(base)][1]
            else:
                offset, tag = node.offset, node.tag
                strides = reshaped_strides(tag.shape, tag.strides, arrays[at]._shape) or ()
            self.pointers.append((node.storage, offset))
            self.strides.append(strides)

    def finish(self) -> None:
        """Bring what was written back to the small arrays that NumPy holds."""
        for base, owner in self._owners.values():
            if base._host is not None:
                base._host[...] = to_host(owner).reshape(base._shape)


def call_library(
    routine: str, outputs: Sequence[Array], inputs: Sequence[Array] = (), **options: Any
) -> Any:
    """Call a routine such as "blas.gemm" with the outputs, then the inputs, as `Buffer`s."""
    arrays, (subject, _, name) = (*outputs, *inputs), routine.partition(".")
    with lock:
        function = getattr(library(arrays[0]._device, subject), name)
        lent = Lent(arrays, [at < len(outputs) for at in range(len(arrays))])
        places = zip(arrays, lent.pointers, lent.strides, strict=True)
        note("launches", routine)
        result = function(*[Buffer(*p, a._shape, s, a._dtype) for a, p, s in places], **options)
        lent.finish()
        return result
