"""Give arrays to code that works on memory directly: a kernel, or a library."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from .._execute.errstate import QUIET
from .._execute.evaluate import evaluate, running_graphs
from .._execute.unfused import buffer_of
from .._graph import batches
from .._graph.kinds.calls import Argument, Call, Result, Routine
from .._graph.kinds.loads import strided
from .._graph.node import PER_BATCH, Node, lock, make
from .._runtime.base import Buffer, Device
from .._runtime.libraries import library, runs_on_host
from .._runtime.tracing import note
from . import cells, memory
from .callers import place
from .core import Array

_new_tuple = tuple.__new__


class _HeldByNumpy:
    """Stands for the storage of a small array. No pending work reads it, so it needs no lease."""

    __slots__ = ("address", "block")

    def __init__(self, host: Any) -> None:
        self.address = host.ctypes.data
        self.block = self.address, host, None


def call(
    routine: Routine,
    arrays: Sequence[Array],
    written: Sequence[bool],
    device: Device,
    where: str = "",
) -> Any:
    """Run a routine on some arrays of one device, or record it as a `Call` if it has to wait."""
    if cells.pending_nodes(arrays):
        cells.compute_now(arrays)
        # What is still pending follows from a stand-in of vmap or grad.
        if any(node.depth >= PER_BATCH for node in cells.pending_nodes(arrays)):
            return _record(routine, arrays, written, where or place())
    buffers, _leases = buffers_of(arrays, written)
    return routine(device, buffers, 0)


def buffers_of(arrays: Sequence[Array], written: Sequence[bool]) -> tuple[list[Buffer], list[Any]]:
    """Return where stored arrays are, and what keeps them there. Those marked may be written to."""
    changed = [array._base for array in compress(arrays, written) if array._base is not None]
    changed_ids = {*map(id, changed), *map(id, compress(arrays, written))}
    buffers: list[Any] = []
    leases, copied, unclaimed = [], [], []
    is_plain = not (batches.in_any_thread or (arrays and arrays[0]._device.order))
    for array, is_written in zip(arrays, written, strict=True):
        base, strides, offset, writeable = array._window()
        storage: Any = None
        node = base._node
        lease = node is None and base._host is None and base._lease
        if base._host is not None and is_plain and (is_written or id(base) not in changed_ids):
            if is_written:
                memory.check_writeable(array)
            storage = _HeldByNumpy(memory.host_to_read(base))
        elif is_written:
            may_be_read = not lease or lease.storage.readers or running_graphs
            if lease and writeable and not (may_be_read or batches.in_any_thread):
                storage = lease.storage
                leases.append(lease)
            else:
                unclaimed.append(len(buffers))
        elif id(base) not in changed_ids and (lease or (node and node.pointer)):
            storage = lease.storage if lease else node.pointer[0]  # type: ignore[index, union-attr]
        else:
            # An input that may overlap an output becomes one of its readers, and so gets a copy.
            copied.append((len(buffers), cells.read(array)))
        buffers.append(_new_tuple(Buffer, (storage, offset, array._shape, strides, array._dtype)))
    # An output's old node would count as a reader if it were still referred to here.
    node = None
    for at in compress(range(len(arrays)), written) if copied else unclaimed:
        memory.check_writeable(arrays[at])
        leases.append(lease := memory.claim_part(arrays[at]))
        buffers[at] = buffers[at]._replace(storage=lease.storage)
    for at, node in copied:
        evaluate([node])
        with lock:
            buffers[at] = buffer_of(node, arrays[at]._shape)
    return buffers, leases


def _record(routine: Routine, arrays: Sequence[Array], written: Sequence[bool], where: str) -> None:
    bases = {}
    for array, is_written in zip(arrays, written, strict=True):
        if is_written:
            memory.check_writeable(array)
            base = array._base_or_self()
            bases[id(base)] = base
    operands: list[Node] = []
    with lock:
        operands += map(memory.node_to_replace, bases.values())
    arguments = []
    for array, is_written in zip(arrays, written, strict=True):
        if is_written:
            base, strides, offset, _ = array._window()
            at = list(bases).index(id(base))
            arguments.append(Argument(at, array._dtype, array._shape, strides, offset))
        else:
            arguments.append(Argument(len(operands), array._dtype, array._shape))
            operands.append(cells.read(array))
    node = make(Call.uninterned(routine, tuple(arguments), len(bases), 0, where), *operands)
    for number, base in enumerate(bases.values()):
        with lock:
            cells.hold(base, make(Result(number, base._dtype, base.size), node))
    with lock:
        for base in bases.values():
            cells.outdate_overlaps(base)


def call_library(
    routine: str, outputs: Sequence[Array], inputs: Sequence[Array] = (), **options: Any
) -> Any:
    """Call a routine such as "blas.matmul" with the outputs, then the inputs.

    A device's library gets `Buffer`s. The host's gets NumPy arrays, and may return new ones.
    """
    arrays, (subject, _, name) = (*outputs, *inputs), routine.partition(".")
    device, written = arrays[0]._device, [True] * len(outputs) + [False] * len(inputs)
    if batches.in_any_thread:
        # A library has no rules of its own. Its callers are `over_leading_axes` and `with_rule`.
        cells.settle(arrays)
        for node in cells.pending_nodes(arrays):
            batches.require_values(node)

    def with_buffers(device: Device, buffers: Sequence[Buffer], batch_axes: int) -> Any:
        note("launches", routine)
        with device.lock:
            for buffer, writes in zip(buffers, written, strict=True) if device.order else ():
                device.use(buffer.storage, writes)
            start = partial(_start, device, subject, name, options)
            if recorder := device.recorder:
                changed = [each.storage for each in compress(buffers, written)]
                return recorder.call_library(routine, start, buffers, changed)
            return start(buffers)

    if runs_on_host(device, subject):
        on_the_host = partial(_on_the_host, device, subject, name, options)
        if device.is_gpu:
            note("host_fallbacks", routine)
            return on_the_host(map(cells.to_numpy, inputs))
        if device.eager_below and all(array._host is not None for array in arrays):
            hosts = *map(memory.writable, outputs), *(np.asarray(x._host) for x in inputs)
            return on_the_host(hosts)
    return call(with_buffers, arrays, written, device)


def _on_the_host(device: Device, subject: str, name: str, options: Any, hosts: Any) -> Any:
    function = getattr(library(device, subject), name)
    return on_device(QUIET.copy().run(function, *hosts, **options), device)


def _start(device: Device, subject: str, name: str, options: Any, buffers: Sequence[Buffer]) -> Any:
    if not device.is_gpu:
        views = [
            strided(x.storage.block[1], x.dtype, x.shape, x.strides, x.offset) for x in buffers
        ]
        return _on_the_host(device, subject, name, options, views)
    function = getattr(library(device, subject), name)
    with device.context:
        return function(*buffers, **options)


def on_device(result: Any, device: Device) -> Any:
    """Turn a new NumPy array or scalar, or a tuple of them, into fuseray's."""
    if isinstance(result, tuple):
        return tuple(on_device(each, device) for each in result)
    if isinstance(result, np.generic):
        return cells.from_numpy(np.asarray(result), device)[()]
    return cells.adopt(result, device) if isinstance(result, np.ndarray) else result
