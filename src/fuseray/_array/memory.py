"""Reach an array's memory directly: to write to it in place, or to let NumPy look at a part of it.

Whoever does so holds the storage's `Lease`. While one is alive, the array has to stay in that
memory. Otherwise a write may simply give the array a new node.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any
from weakref import finalize, ref

import numpy as np
from numpy.typing import NDArray

from .._execute import cuts
from .._execute.evaluate import evaluate, running_graphs, wait_for_readers
from .._execute.in_place import move_readers
from .._graph import batches
from .._graph.kinds.loads import ALIGNMENT, Load, live_readers, load_kind, stored, strided
from .._graph.node import Node, lock
from .._runtime.pool import Storage
from .callers import place
from .core import Array
from .flags import read_only_bases

_MOST_COMPUTED_FOR_A_PART = 1 << 24
"""A pending array up to this size is computed when a small part is taken, since more will be."""


class Lease:
    __slots__ = ("__array_interface__", "__weakref__", "storage")
    __array_interface__: dict[str, Any]

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        storage.lease = ref(self)


def _lease_of(storage: Storage) -> Lease:
    """Hold the lock."""
    return (storage.lease and storage.lease()) or Lease(storage)


def from_interface(interface: dict[str, Any], owner: object) -> NDArray[Any]:
    """Return the NumPy array of an array interface. It is the base of all views of it."""
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


def node_of(base: Array) -> Node:
    """Return the value of a base that NumPy does not hold. Its claim on its memory ends."""
    with lock:
        node = base._node
        if node is None:
            dtype, device = base._dtype, base._device
            node = stored(base._lease.storage, dtype, base.size, device)
            # Its value is older than the moment at which it is read.
            node.serial, node.owner = -node.serial, ref(base)
            base._node, base._lease = node, None
        return node


def claim(base: Array) -> Lease:
    """Take a base's memory out of the graph, to change it.

    Its node goes on standing for the old value. If pending work still refers to that, it is one of
    the storage's readers, which the caller has to move.
    """
    if base._host is not None:
        host = host_to_write(base)
        memory = host.reshape(-1).view(np.uint8)
        return Lease(base._device.pool.borrow(host.nbytes, host.ctypes.data, memory))
    while True:
        with lock:
            node = base._node
            if node is None:
                return base._lease
            if node.pointer:
                storage = node.pointer[0]
                lease = _lease_of(storage)
                storage.bounds = None
                base._lease, base._node = lease, None
                return lease
        batches.require_values(node)
        evaluate([node])
        cuts.pending_arrays.limit_memory(node.device)


def layout_of(array: Array) -> tuple[Array, Load, int]:
    """Return an array's base, how its elements lie in that, and their offset in bytes."""
    base, strides, offset, _ = array._window()
    return base, load_kind(array._dtype, array._shape, strides, not offset % ALIGNMENT), offset


def claim_part(array: Array) -> Lease:
    """Claim the memory of an array's base, and move those that read the array's own part of it."""
    base, layout, offset = layout_of(array)
    lease = claim(base)
    move_readers(layout, (lease.storage, offset))
    return lease


def may_move(base: Array) -> bool:
    """Tell whether a base may be given a node in other memory. Hold the lock."""
    node = node_of(base)
    base._mirror = None
    if node.pointer is None:
        return True
    storage = node.pointer[0]
    return not (storage.shares or (storage.lease and storage.lease()))


def node_to_replace(base: Array) -> Node:
    """Return the value of a base that is to get one which a transform follows. Hold the lock."""
    levels, running = batches.this_thread.levels, batches.this_thread.batches
    if base._host is not None or (len(levels) > len(running) and not may_move(base)):
        raise TypeError(
            f"grad: {place()}, a value that depends on an argument is written to an array that "
            "NumPy holds or looks at. Make the array inside the function, or pass it as an argument"
        )
    return node_of(base)


def may_write(base: Array) -> bool:
    return all(level.may_write(base) for level in batches.this_thread.levels)


def check_writeable(array: Array) -> None:
    base = array._base
    if id(array) in read_only_bases if base is None else not array._writeable:
        raise ValueError(
            "the array is read-only, by its flags or as a broadcast or diagonal view; "
            "write to a copy"
        )
    if not batches.in_any_thread:
        return
    if not may_write(base := array._base_or_self()):
        raise batches.overlapping("grad")
    if running := batches.this_thread.batches:
        batch, node = running[-1], base._node
        if id(base) not in batch.own_arrays and not (node and node.serial > batch.first_serial):
            raise ValueError("a function under vmap cannot write to an array from outside it")
        note_as_own(base)


def make_read_only(base: Array, may_be_undone: bool = True) -> None:
    if id(base) not in read_only_bases:
        read_only_bases[id(base)] = may_be_undone
        finalize(base, read_only_bases.pop, id(base), None)


def setflags(
    self: Array, write: bool | None = None, align: bool | None = None, uic: bool | None = None
) -> None:
    """Forbid or allow writes through this array, and through the views that are taken later."""
    if self._scalar or uic or not (align is None or align):
        raise ValueError("setflags: only `write` can be changed, and not for a scalar")
    if write is None:
        return
    if (base := self._base) is None:
        if not write:
            make_read_only(self)
        elif not read_only_bases.get(id(self), True):
            raise ValueError("setflags: the array was made of read-only memory")
        else:
            read_only_bases.pop(id(self), None)
        return
    if write and id(base) in read_only_bases:
        raise ValueError("setflags: a view of a read-only array cannot be made writeable")
    self._window()
    self._writeable, self._mirror = bool(write), None
    if self._host is not None:
        self._host = mirror(self)


def note_as_own(base: Array) -> None:
    for batch in batches.this_thread.batches:
        batch.own_arrays.add(id(base))


def mirror(array: Array) -> NDArray[Any] | None:
    """Return NumPy's view of an array that it does not hold, if small parts are left to NumPy."""
    found = array._mirror
    if found is not None or not array._device.eager_below:
        return found
    if array._base is not None:
        base, strides, offset, writeable = array._window()
        whole = mirror(base) if base._host is None else host_to_read(base)
        if whole is not None:
            found = strided(whole, array._dtype, array._shape, strides, offset)
            if not writeable:
                found.flags.writeable = False
            array._mirror = found
        return found
    if batches.in_any_thread and batches.this_thread.levels:
        return None
    if (node := array._node) and node.pointer is None and node.size <= _MOST_COMPUTED_FOR_A_PART:
        evaluate([node])
        cuts.pending_arrays.limit_memory(node.device)
    with lock:
        node = array._node
        if node is None:
            lease = array._lease
        elif node.pointer:
            lease = _lease_of(node.pointer[0])
        else:
            return None
        if lease is None:
            return host_to_read(array)
        array._address = address = lease.storage.address
        layout = {"shape": array._shape, "typestr": array._dtype.str, "data": (address, False)}
        lease.__array_interface__ = layout
        found = array._mirror = np.asarray(lease)
    return found


def host_to_read(base: Array) -> NDArray[Any]:
    """Return the `_host` of a base as an array, which a scalar's need not be yet."""
    if type(base._host) is not np.ndarray:
        base._host = np.array(base._host)
    return base._host


def host_to_write(array: Array) -> NDArray[Any]:
    """Return the `_host` of an array, after moving the pending work that reads it."""
    base = array._base
    if base is None:
        return host_to_read(array)
    if base._host is None:
        claim_part(array)
    return array._host


def is_ready_to_write(array: Array) -> bool:
    """Tell quickly whether NumPy may write to an array's `_host` or mirror with no more ado."""
    base = array._base
    if batches.in_any_thread or not (base is None or array._writeable):
        return False
    if base is None:
        if read_only_bases and id(array) in read_only_bases:
            return False
        base = array
    if base._host is not None:
        return True
    lease = base._lease
    if lease is None or lease.storage.readers:
        return False
    if running_graphs:
        # One thread may have moved the readers while another's kernel still reads the memory.
        wait_for_readers(lease.storage)
    return True


def make_ready_to_write(array: Array) -> bool:
    """Claim the memory behind a `_host` or mirror, and tell whether nothing reads it any more."""
    base = array._base_or_self()
    if batches.in_any_thread or base._host is not None:
        return False
    with lock:
        node = base._node
        storage = node.pointer and node.pointer[0] if node else base._lease.storage
        if not storage:
            return False
        del node
        claim(base)
        live_readers(storage)
    return is_ready_to_write(array)


def writable(array: Array) -> NDArray[Any]:
    check_writeable(array)
    return host_to_write(array)
