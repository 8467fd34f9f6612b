"""Between arrays and nodes: wrap a node, read an array's value, and give an array a new one."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from math import prod
from sys import getrefcount
from typing import Any
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from .._codegen.ir import DType
from .._execute import cuts, writes
from .._execute.evaluate import evaluate, require_stored, small_values, to_host
from .._execute.numpy_executor import is_small, strided
from .._graph import typed_ops
from .._graph.layout import Shape, dense_strides, is_dense
from .._graph.node import (
    AT_ONCE,
    MOST_ELEMENTS,
    Cell,
    Fill,
    Node,
    Selection,
    batches,
    load_tag,
    make,
    serials,
    stored,
    unlisted_load,
    view,
)
from .._graph.ops import OPS
from .._runtime.base import Device
from .._runtime.registry import lock
from . import hosts, upper
from .core import Array, Window

_new = object.__new__
_MOST_BYTES = 2**63 - 1


def _blank(shape: Shape, dtype: DType, device: Device) -> Array:
    array = _new(Array)
    array._shape = shape
    array._dtype = dtype
    array._device = device
    array._node = array._host = array._view = None
    array._scalar = False
    return array


def hold(array: Array, node: Node) -> None:
    array._node, node.owner = node, ref(array)
    if node.storage is None:
        cuts.waiting.cells.append(node.owner)
        if len(cuts.waiting.cells) > cuts.waiting.limit:
            cuts.waiting.nodes()
        if node.depth >= AT_ONCE:
            evaluate([node])
        elif node.depth > cuts.DEPTH_LIMIT and not batches:
            cuts.shorten(node)
            cuts.waiting.relieve(node.device)


def wrap(node: Node, shape: Shape) -> Array:
    """Return a new array with the value of a node that no other array holds."""
    if node.size > MOST_ELEMENTS:
        error = ValueError if node.nbytes > _MOST_BYTES else MemoryError
        raise error(
            f"an array of shape {shape} is too big: the limit is {MOST_ELEMENTS:,} elements"
        )
    if not node.device.has_float64:
        node.device.require(node.dtype, *getattr(node.tag, "inputs", ()))
    if node.size < node.device.eager_below:
        with lock:
            if is_small(node):
                return hosts.hosted(small_values(node).reshape(shape), node.device)
    array = _new(Array)
    array._shape = shape
    array._dtype = node.dtype
    array._device = node.device
    array._host = array._view = None
    array._scalar = False
    if node.storage is None and node.depth <= cuts.DEPTH_LIMIT and node.serial % 1021:
        # The usual case of `hold`, without the call.
        array._node = node
        node.owner = link = ref(array)
        cuts.waiting.cells.append(link)
    else:
        hold(array, node)
    return array


def result(node: Node, shape: Shape) -> Array:
    """Like `wrap`, where NumPy returns a scalar in place of a 0-d array."""
    array = wrap(node, shape)
    if not shape:
        array._scalar, array._host = True, None if array._host is None else array._host[()]
    return array


def constant_node(value: Any, dtype: DType, size: int, device: Device) -> Node:
    return make(Fill(dtype, size), (typed_ops.constant(value, dtype),), dtype, size, device)


def _upload(host: NDArray[Any], device: Device) -> Node:
    with lock:
        return stored(device.upload(host), host.dtype, host.size, device)


def allocate(shape: Shape, dtype: DType, device: Device) -> Array:
    """Return a new array whose elements are whatever its memory held."""
    size = prod(shape)
    if size < device.eager_below:
        return hosts.hosted(np.empty(shape, dtype), device)
    cuts.waiting.relieve(device)
    with lock:
        node = stored(device.pool.take(size * dtype.itemsize), dtype, size, device)
        for batch in batches:
            batch.blanks.add(node.serial)
        if not device.has_float64:
            device.require(dtype)
        array = _blank(shape, dtype, device)
        array._node, node.owner = node, ref(array)
        return array


def from_numpy(host: NDArray[Any], device: Device) -> Array:
    """Copy a NumPy array of a supported dtype."""
    if host.size < device.eager_below:
        return hosts.hosted(np.array(host, order="C"), device)
    cuts.waiting.relieve(device)
    return wrap(_upload(host, device), host.shape)


def adopt(host: NDArray[Any], device: Device) -> Array:
    """Like `from_numpy`, for an array that nothing else refers to. The CPU need not copy it."""
    flags = host.flags
    is_plain = flags.c_contiguous and flags.writeable and flags.aligned
    if device.is_gpu or not is_plain or host.size < max(device.eager_below, 1):
        return from_numpy(host, device)
    cuts.waiting.relieve(device)
    storage = device.pool.borrow(host.nbytes, host.ctypes.data, host.reshape(-1).view(np.uint8))
    return wrap(stored(storage, host.dtype, host.size, device), host.shape)


def to_numpy(array: Array) -> NDArray[Any]:
    if array._host is not None:
        return np.array(array._host, order="C")
    compute_now([array])
    return to_host(read(array)).reshape(array._shape)


def version(array: Array) -> tuple[Any, ...] | None:
    """Return what stays equal until the array is written to, or None if that cannot be told."""
    base, strides, offset, _ = array._window()
    node = base._node
    return (node.serial, strides, offset, array._dtype) if node and node.depth < AT_ONCE else None


def are_small(*arrays: Array) -> bool:
    """Tell whether work on these arrays is to be left to NumPy."""
    return all(array.size < array._device.eager_below for array in arrays)


def note_bounds(indices: Array, length: int) -> Array:
    """Record that a new int64 array lies in [0, length), which spares a gather its check."""
    if indices._node is not None and indices._node.storage is not None:
        indices._node.storage.bounds = 0, max(length - 1, 0)
    return indices


def pending_nodes(arrays: Iterable[Array]) -> list[Node]:
    nodes = []
    for array in arrays:
        node = (array._view[0] if array._view else array)._node
        if node is not None and node.storage is None:
            nodes.append(node)
    return nodes


def compute_now(arrays: Iterable[Array]) -> None:
    if nodes := pending_nodes(arrays):
        evaluate(nodes)
        device = None
        for node in nodes:
            if node.device is not device:
                cuts.waiting.relieve(device := node.device)


def view_of(window: Window, shape: Shape, dtype: DType) -> Array:
    base = window[0]
    array = _new(Array)
    array._shape = shape
    array._dtype = dtype
    array._device = device = base._device
    array._view = window
    array._node = array._host = array._mirror = None
    array._scalar = False
    if not device.eager_below or prod(shape) >= device.eager_below:
        return array
    memory = hosts.mirror(base) if base._host is None else hosts.writable(base)
    if memory is not None:
        array._host = strided(memory, dtype, shape, window[1], window[2])
        if not window[3]:
            array._host.flags.writeable = False
    return array


@lru_cache(4096)
def broadcast_strides(own: Shape, strides: Shape, shape: Shape) -> Shape:
    added = len(shape) - len(own)
    if added < 0 or any(n not in (1, wanted) for n, wanted in zip(own, shape[added:], strict=True)):
        raise ValueError(f"cannot broadcast an array of shape {own} to shape {shape}")
    return (0,) * added + tuple(0 if n == 1 else step for n, step in zip(own, strides, strict=True))


@lru_cache(4096)
def _selection(
    dtype: DType, own: Shape, strides: Shape | None, offset: int, shape: Shape
) -> Selection:
    strides = broadcast_strides(own, dense_strides(own) if strides is None else strides, shape)
    return Selection(dtype, shape, strides, offset)


def read(array: Array, shape: Shape | None = None) -> Node:
    """Return the array's present value, broadcast to `shape` if one is given."""
    node, own = array._node, array._shape
    if shape is None or shape == own:
        if node is not None:
            return node
        if array._host is not None:
            return _upload(array._host, array._device)
        shape = own
    elif node is not None:
        return view(node, _selection(array._dtype, own, None, 0, shape))
    window = array._view
    base, strides, offset, _ = window if window and window[1] else array._window()
    source, dtype = base._node or read(base), array._dtype
    if source.storage is None and dtype != source.dtype:
        pairs = (
            source.dtype.kind == "c" and dtype.kind == "f" and base.itemsize == 2 * dtype.itemsize
        )
        if pairs and not any(stride % 2 for stride in strides):
            pair, is_imag = divmod(offset // dtype.itemsize, 2)
            loop = typed_ops.resolve(OPS["imag" if is_imag else "real"], (source.dtype,))
            source = typed_ops.apply(loop, (source,))
            strides, offset = tuple(stride // 2 for stride in strides), pair * dtype.itemsize
        else:
            evaluate([source])
    return view(source, _selection(dtype, own, strides, offset, shape))


def snapshot(array: Array, dtype: DType | None = None, shape: Shape | None = None) -> Array:
    """Return a new array with the array's present value."""
    shape = array._shape if shape is None else shape
    if array._host is not None and (dtype is None or dtype == array._dtype):
        return hosts.hosted(np.array(array._host, order="C").reshape(shape), array._device)
    return wrap(typed_ops.copy(read(array), dtype), shape)


def _is_whole(array: Array) -> bool:
    if array._view is None:
        return True
    base, strides, _, _ = array._window()
    return (
        array._dtype == base._dtype and array.size == base.size and is_dense(array._shape, strides)
    )


def read_privately(array: Array, part_only: bool = False) -> Node:
    """Like `read`, but a later write will not serve the load. The caller has to see to that.

    With `part_only`, a pending base is evaluated, and a whole array is read as usual.
    """
    base, strides, offset, _ = array._window()
    if batches:
        return read(array)
    if part_only and not _is_whole(array):
        compute_now([base])
    node = base._node
    if node is None or node.storage is None or (part_only and _is_whole(array)):
        return read(array)
    layout = load_tag(array._dtype, array._shape, strides, offset % 16 == 0)
    return unlisted_load(node.storage, layout, offset, array._device)


def check_writeable(array: Array) -> None:
    if array._view and not array._view[3]:
        raise ValueError(
            "the array is read-only, as a broadcast or diagonal view is; write to a copy"
        )


def take_over(base: Array) -> Node:
    """Give a base a new node for its memory, which is about to change. Hold the lock.

    The old node stands for the old value. If pending work refers to it, it is one of the readers.
    """
    compute_now([base])
    assert base._node is not None
    require_stored(base._node)
    assert base._node.storage is not None
    owner = stored(base._node.storage, base._dtype, base.size, base._device)
    hold(base, owner)
    return owner


def _references(cell: Cell) -> int:
    return getrefcount(cell._node)


_PROBE = Cell()
_PROBE._node = object.__new__(Node)
_ONLY_THE_CELL = _references(_PROBE)


def is_unread(base: Array) -> bool:
    """Tell whether nothing but the base refers to its node."""
    return _references(base) == _ONLY_THE_CELL


def renew_if_unread(base: Array) -> bool:
    """A quicker `take_over`, if no pending work refers to the base's value, as with a new one."""
    if getrefcount(base._node) != _ONLY_THE_CELL:
        return False
    node = base._node
    if node is None or (storage := node.storage) is None or len(storage.readers) > 1:
        return False
    node.serial = next(serials)
    storage.bounds = None
    return True


def assign(target: Array, value: Node) -> None:
    """Give the target the values of a node of its size, converting them to its dtype."""
    check_writeable(target)
    base, strides, offset, _ = target._window()
    target._device.require(target._dtype, value.dtype, *getattr(value.tag, "inputs", ()))
    if not value.size:
        return
    storage = base._node and base._node.storage
    if value.depth >= AT_ONCE:
        # Two arrays may share one piece of foreign memory, and then neither knows the other.
        value = typed_ops.copy(value)
        evaluate([value])
    if batches and upper.call("assign_in_batch", target, value):
        return
    if target._host is not None:
        values = to_host(typed_ops.cast(value, target._dtype)).reshape(target._shape)
        hosts.writable(target)[...] = values
    elif _is_whole(target) and not (storage and (storage.shares or hosts.has_views(storage))):
        hold(base, typed_ops.copy(value, base._dtype))
    else:
        layout = load_tag(target._dtype, target._shape, strides, offset % 16 == 0)
        with lock:
            writes.write(take_over(base), layout, offset, typed_ops.cast(value, target._dtype))


def common_device(operands: Iterable[Any]) -> Device | None:
    """Return the device of the arrays among the operands, if there are any."""
    device = None
    for operand in operands:
        if isinstance(operand, Array):
            if device is not None and device is not operand._device:
                raise ValueError(
                    f"the operands are on different devices, {device} and {operand._device}; "
                    "move one with x.to_device(device)"
                )
            device = operand._device
    return device
