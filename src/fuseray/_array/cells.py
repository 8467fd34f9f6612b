"""Between arrays and nodes: wrap a node in an array, and read an array's value as a node."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from ctypes import addressof, c_char
from functools import lru_cache
from math import prod
from typing import Any
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from .._codegen.ir import DType
from .._execute import cuts
from .._execute.evaluate import evaluate, small_values, to_host
from .._execute.numpy_executor import is_small
from .._graph import batches
from .._graph.kinds.elementwise import Elementwise, apply, copy, copying
from .._graph.kinds.loads import ALIGNMENT, Load, load, load_kind, stored, unlisted_load
from .._graph.kinds.moves import View, view
from .._graph.kinds.updates import BoxUpdate
from .._graph.layout import Shape, concrete_strides
from .._graph.node import AT_ONCE, MOST_ELEMENTS, PER_BATCH, Kind, Node, lock, make, nobody, serials
from .._graph.ops import OPS, STOP_GRADIENT
from .._graph.typed_ops import resolve
from .._runtime.base import Device
from .._runtime.pool import Storage
from . import memory
from .core import Array, Window, blank, new_array
from .small import wrap_host

_MOST_BYTES = 2**63 - 1
_MUCH_SMALLER = 16
_MOST_KEPT_FOR_AN_ELEMENT = 1 << 20
"""In bytes. A scalar that stays pending keeps its source alive."""
_DEPTH_LIMIT, _pending, _pending_cells = (
    cuts.DEPTH_LIMIT,
    cuts.pending_arrays,
    cuts.pending_arrays.cells,
)


def hold(array: Array, node: Node) -> None:
    """Give a base a node that no other array holds. Then call `limit_pending`, without the lock."""
    node.owner = link = ref(array)
    if node.pointer is None:
        _pending_cells.append(link)
    array._node = node


def outdate_overlaps(base: Array) -> None:
    """After a recorded write, let no argument of `vmap` that overlaps the base be read any more."""
    for batch in batches.this_thread.batches:
        for other in batch.overlaps.of(base) if batch.overlaps else ():
            item = make(batches.Item(other._dtype, other.size, batch.level), device=other._device)
            batch.outdated.add(item)
            hold(other, item)


def limit_pending(node: Node) -> None:
    """Evaluate what cannot wait any longer, now that this node is pending."""
    if node.depth >= PER_BATCH:
        if (level := node.depth // PER_BATCH) <= len(levels := batches.this_thread.levels):
            levels[level - 1].note(node)
    elif node.depth > _DEPTH_LIMIT and node.pointer is None:
        if node.depth >= AT_ONCE:
            evaluate([node])
        elif not batches.this_thread.batches:
            cuts.shorten(node)
            _pending.limit_memory(node.device)
    if len(_pending_cells) > _pending.limit:
        _pending.prune()


def wrap(node: Node, shape: Shape) -> Array:
    """Return a new array with the value of a node that no other array holds."""
    device = node.device
    if node.size > MOST_ELEMENTS:
        error = ValueError if node.nbytes > _MOST_BYTES else MemoryError
        raise error(
            f"an array of shape {shape} is too big: the limit is {MOST_ELEMENTS:,} elements"
        )
    if not device.has_float64:
        require_dtypes(node)
    if node.size < device.eager_below and is_small(node):
        for arg in node.args:
            # A scalar that the program has kept is likely to be used again.
            if arg.size == 1 and arg.is_held() and (cell := arg.owner()):
                cuts.move_scalar_to_host(cell)
        return wrap_host(small_values(node).reshape(shape), device)
    hold(array := blank(shape, node.dtype, device), node)
    if node.depth > _DEPTH_LIMIT or len(_pending_cells) > _pending.limit:
        limit_pending(node)
    return array


def require_dtypes(node: Node) -> None:
    kind = node.kind
    node.device.require(node.dtype, *(kind.op.inputs if isinstance(kind, Elementwise) else ()))


def result(node: Node, shape: Shape) -> Array:
    """Like `wrap`, where NumPy returns a scalar in place of a 0-d array."""
    array = wrap(node, shape)
    if not shape:
        array._scalar, array._host = True, None if array._host is None else array._host[()]
    return array


def record(
    kind: Kind,
    args: tuple[Node, ...],
    constants: bytes,
    shape: Shape,
    depth: int,
    dtype: DType,
    size: int,
) -> Array:
    """Do `result(make(...))`, given the depth of the deepest operand and what the shape rule says.

    Programs spend most of their recording time here, and the calls would double it.
    """
    node = Node()
    node.kind = kind
    node.args = args
    node.constants = constants
    node.size = size
    node.dtype = dtype
    node.device = device = args[0].device
    node.depth = depth = depth + kind.depth
    node.serial = next(serials)
    node.pointer = None
    node.walk = None
    if size < device.eager_below or depth > _DEPTH_LIMIT or not device.has_float64:
        node.owner = nobody
        return result(node, shape)
    array = new_array()
    array._node = node
    array._shape = shape
    array._dtype = dtype
    array._device = device
    array._host = array._base = array._lease = array._mirror = None
    array._scalar = not shape
    node.owner = link = ref(array)
    _pending_cells.append(link)
    if len(_pending_cells) > _pending.limit:
        _pending.prune()
    return array


def record_one(kind: Kind, source: Node, shape: Shape) -> Array:
    """Like `record`, for a node with one operand."""
    dtype, size = kind.result(source)
    if size > MOST_ELEMENTS:
        return result(make(kind, source), shape)
    return record(kind, (source,), b"", shape, source.depth, dtype, size)


def _upload(host: Any, device: Device) -> Node:
    return stored(device.upload(host), host.dtype, host.size, device)


def allocate(shape: Shape, dtype: DType, device: Device) -> Array:
    """Return a new array whose elements are whatever its memory held."""
    size = prod(shape)
    if size < device.eager_below:
        return wrap_host(np.empty(shape, dtype), device)
    if not device.has_float64:
        device.require(dtype)
    _pending.limit_memory(device)
    return _in_storage(shape, dtype, device, device.take(size * dtype.itemsize))


def _in_storage(shape: Shape, dtype: DType, device: Device, storage: Storage) -> Array:
    """Return a base that has claimed new memory. It gets a node only when it is read."""
    array = blank(shape, dtype, device)
    array._lease = memory.Lease(storage)
    if batches.in_any_thread:
        memory.note_as_own(array)
    return array


def from_numpy(host: NDArray[Any], device: Device) -> Array:
    """Copy a NumPy array of a supported dtype."""
    if host.size < device.eager_below:
        return wrap_host(np.array(host, order="C"), device)
    _pending.limit_memory(device)
    return wrap(_upload(host, device), host.shape)


def adopt(host: NDArray[Any], device: Device) -> Array:
    """Like `from_numpy`, for an array that nothing else refers to. The CPU need not copy it."""
    flags = host.flags
    is_plain = flags.c_contiguous and flags.writeable and flags.aligned
    if device.is_gpu or not is_plain or host.size < max(device.eager_below, 1):
        return from_numpy(host, device)
    _pending.limit_memory(device)
    raw = np.frombuffer(host, np.uint8)
    # This finds the address in a third of the time that `raw.ctypes.data` takes.
    storage = device.pool.borrow(raw.size, addressof(c_char.from_buffer(raw.data)), raw)
    return _in_storage(host.shape, host.dtype, device, storage)


def to_numpy(array: Array) -> NDArray[Any]:
    """Return the values in a new NumPy array."""
    if array._scalar and (node := array._node) and node.depth < PER_BATCH:
        cuts.move_scalar_to_host(array)
    if array._host is not None:
        return np.array(array._host, order="C")
    if (host := _copy_from_source(array)) is None:
        compute_now([array])
        host = to_host(read(array))
    return host.reshape(array._shape)


def _copy_from_source(array: Array) -> NDArray[Any] | None:
    """Fetch a pending copy, such as the scalar `a[i]`, from where it is to be copied from."""
    with lock:
        node = array._node
        if not (node and node.kind is copying(node.dtype) and node.depth < AT_ONCE):
            return None
        source = node.args[0]
        kind, pointer = source.kind, source.pointer
    if not (pointer and type(kind) is Load and kind.is_dense and node.size == 1):
        return None
    if pointer[0].nbytes > _MOST_KEPT_FOR_AN_ELEMENT:
        return None
    host = node.device.download(pointer, 1, node.dtype)
    # Another thread's write would first have moved the load.
    return host if source.pointer is pointer else None


def version(array: Array) -> tuple[Any, ...] | None:
    """Return what stays equal until the array is written to, or None if that cannot be told."""
    if recorder := array._device.recorder:
        recorder.spoil()  # The caller may take what it has kept, in place of launching.
    base, strides, offset, _ = array._window()
    if base._host is not None or (node := memory.node_of(base)).depth >= AT_ONCE:
        return None
    return node.serial, strides, offset, array._dtype


def note_bounds(indices: Array, length: int) -> Array:
    """Record that a new array of integers lies in [0, length), which spares a gather its check."""
    note_range(indices, 0, max(length - 1, 0))
    return indices


def note_range(indices: Array, low: int, high: int) -> None:
    if indices._host is None and indices._base is None:
        pointer = memory.node_of(indices).pointer
        if pointer and not pointer[0].shares:
            pointer[0].bounds = indices._dtype, low, high


def pending_nodes(arrays: Iterable[Array]) -> list[Node]:
    nodes = []
    for array in arrays:
        node = (array if array._base is None else array._base)._node
        if node is not None and node.pointer is None:
            nodes.append(node)
    return nodes


def settle(arrays: Iterable[Array]) -> None:
    """Under `grad`, give their values to those arrays that no derivative flows through."""
    for array in arrays:
        base = array._base_or_self()
        while (node := base._node) and (level := batches.running_level(node)):
            if (value := level.constant(node)) is None:
                break
            hold(base, node := copy(value))
            limit_pending(node)


def detached(array: Array) -> Array:
    """Return the same values in an array that no derivative flows through."""
    if not batches.in_any_thread or array._dtype.kind not in "fc":
        return array
    if (node := array._base_or_self()._node) is None or node.depth < PER_BATCH:
        return array
    stopped = wrap(apply(resolve(STOP_GRADIENT, (array._dtype,)), read(array)), array._shape)
    stopped._scalar = array._scalar
    return stopped


def compute_now(arrays: Sequence[Array]) -> None:
    if batches.in_any_thread:
        settle(arrays)
    if nodes := pending_nodes(arrays):
        evaluate(nodes)
        device = None
        for node in nodes:
            if node.device is not device:
                _pending.limit_memory(device := node.device)


def view_of(window: Window, shape: Shape, dtype: DType) -> Array:
    array = new_array()
    base, array._steps, array._offset, array._writeable = window
    array._base = base
    array._shape = shape
    array._dtype = dtype
    array._device = device = base._device
    array._node = array._host = array._mirror = None
    array._scalar = False
    if device.eager_below and prod(shape) < device.eager_below:
        array._host = memory.mirror(array)
    return array


@lru_cache(4096)
def broadcast_strides(own: Shape, strides: Shape, shape: Shape) -> Shape:
    added = len(shape) - len(own)
    if added < 0 or any(n not in (1, wanted) for n, wanted in zip(own, shape[added:], strict=True)):
        raise ValueError(f"cannot broadcast an array of shape {own} to shape {shape}")
    return (0,) * added + tuple(0 if n == 1 else step for n, step in zip(own, strides, strict=True))


@lru_cache(4096)
def _layout(
    dtype: DType, own: Shape, strides: Shape | None, aligned: bool, shape: Shape | None
) -> Load:
    strides = concrete_strides(own) if strides is None else strides
    if shape is None:
        return load_kind(dtype, own, strides, aligned)
    return load_kind(dtype, shape, broadcast_strides(own, strides, shape), aligned)


def read(array: Array, shape: Shape | None = None) -> Node:
    """Return the array's present value, broadcast to `shape` if one is given."""
    own, dtype, base = array._shape, array._dtype, array._base
    if base is None or array._host is not None:
        node = array._node
        if node is None:
            if array._host is not None:
                return _read_host(array, shape)
            node = memory.node_of(array)
        if shape is None or shape == own:
            return node
        return view(node, _layout(dtype, own, None, True, shape), 0)
    source, strides, offset = base._node, array._steps, array._offset
    if source is None and base._host is None and not batches.in_any_thread:
        # A loop that writes one part after another would else claim the memory anew each time.
        chosen = _layout(dtype, own, strides, not offset % ALIGNMENT, shape)
        with lock:
            if lease := base._lease:
                return load(chosen, (lease.storage, offset), array._device)
    source = source or read(base)
    if source.pointer is None and dtype != source.dtype:
        return _read_as_other_dtype(array, source, own if shape is None else shape)
    if type(source.kind) is BoxUpdate and _MUCH_SMALLER * array.size < source.size:
        # As a view of pending work, the `u[1]` of `u[0] = u[1]` would keep a copy of all of `u`.
        evaluate([source])
        _pending.limit_memory(source.device)
    chosen = _layout(dtype, own, strides, not offset % ALIGNMENT, shape)
    return view(source, chosen, offset)


def _read_host(array: Array, shape: Shape | None) -> Node:
    """Load from a copy, since NumPy writes to a small array without asking who reads it."""
    device = array._device
    if shape is None or shape == array._shape:
        return _upload(array._host, device)
    layout = _layout(array._dtype, array._shape, None, True, shape)
    return unlisted_load(layout, (device.upload(array._host), 0), device)


def _read_as_other_dtype(array: Array, source: Node, shape: Shape) -> Node:
    """Only the parts of complex numbers can be taken from pending work. Other bytes need memory."""
    (_, strides, offset, _), dtype = array._window(), array._dtype
    are_parts = (
        source.dtype.kind + dtype.kind == "cf" and source.dtype.itemsize == 2 * dtype.itemsize
    )
    if are_parts and not any(stride % 2 for stride in strides):
        pair, is_imag = divmod(offset // dtype.itemsize, 2)
        source = apply(resolve(OPS["imag" if is_imag else "real"], (source.dtype,)), source)
        strides, offset = tuple(stride // 2 for stride in strides), pair * dtype.itemsize
    else:
        evaluate([source])
    return view(
        source, _layout(dtype, array._shape, strides, not offset % ALIGNMENT, shape), offset
    )


def read_unlisted(array: Array) -> Node:
    """Like `read`, but a later write will not move the load. The caller has to see to that."""
    base, layout, offset = memory.layout_of(array)
    node, lease = base._node, base._host is None and base._lease
    storage = node.pointer and node.pointer[0] if node else lease and lease.storage
    if not storage or (batches.in_any_thread and batches.this_thread.levels):
        return read(array)
    return unlisted_load(layout, (storage, offset), array._device)


def snapshot(array: Array, dtype: DType | None = None, shape: Shape | None = None) -> Array:
    """Return a new array with the array's present value."""
    shape = array._shape if shape is None else shape
    if array._host is not None and (dtype is None or dtype == array._dtype):
        return wrap_host(np.array(array._host, order="C").reshape(shape), array._device)
    source = read(array)
    copied = wrap(node := copy(source, dtype), shape)
    if (
        type(source.kind) is View
        and array._base is not None
        and array._base.size > _MUCH_SMALLER * node.size
    ):
        cuts.note_small_result(node, shape)
    return copied


def element(place: Array) -> Array:
    """Return the present value of a 0-d view as a scalar."""
    if place._device.is_gpu and (source := read(place)).pointer:
        return record(copying(source.dtype), (source,), b"", (), source.depth, source.dtype, 1)
    scalar = snapshot(place)
    scalar._scalar = True
    if scalar._host is not None:
        scalar._host = scalar._host[()]
    return scalar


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
