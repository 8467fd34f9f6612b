"""Change part of a stored array, without changing what pending work will read."""

from __future__ import annotations

from math import prod
from weakref import ref

import numpy as np

from .._graph.layout import dense_strides, reach
from .._graph.node import Load, Node, Write, load_tag, make, unlisted_load
from .._graph.typed_ops import copy
from .._runtime.pool import Storage
from .evaluate import evaluate, run, small_values
from .numpy_executor import is_small, strided

_MANY_READERS = 32
"""Past this, all readers are served, so that each write does not have to look through them."""


def write(owner: Node, layout: Load, offset: int, value: Node) -> None:
    """Store `value` in the memory of `owner`, the one node that is meant to see the change."""
    storage = owner.storage
    assert storage is not None
    serve_readers(owner, layout, offset)
    if value.size < owner.device.eager_below and is_small(value):
        target = strided(storage.block[1], layout.dtype, layout.shape, layout.strides, offset)
        target[...] = small_values(value).reshape(layout.shape)
    else:
        run(
            [make(Write(layout), (value,), value.dtype, value.size, value.device)],
            (storage, offset),
        )


def _extent(layout: Load, offset: int) -> tuple[int, int]:
    low, high = reach(layout.shape, layout.strides)
    return offset + low * layout.dtype.itemsize, offset + high * layout.dtype.itemsize


def serve_readers(owner: Node, layout: Load, offset: int) -> None:
    """Give every other reader of a part of the owner's memory a copy of what it reads."""
    storage = owner.storage
    assert storage is not None
    storage.bounds = None
    live = {key: node for key, link in list(storage.readers.items()) if (node := link())}
    if len(live) == 1:
        storage.readers = {id(owner): ref(owner)}
        return
    affected, (start, stop) = [], _extent(layout, offset)
    for node in live.values():
        load = node if node.storage is not None else node.args[0]
        if node is not owner and load.storage is storage and load.size:
            low, high = _extent(load.tag, load.offset)
            if (low < stop and start < high) or len(live) > _MANY_READERS:
                affected.append(node)
    evaluate(affected)
    _detach([node for node in affected if node.storage is storage], storage)
    for key in list(storage.readers):
        if key not in live or live[key].storage not in (None, storage):
            del storage.readers[key]


def _detach(loads: list[Node], storage: Storage) -> None:
    """Point loads at copies: one of all the bytes that they span, or one each if that is less."""
    if not loads:
        return
    device = loads[0].device
    extents = [_extent(load.tag, load.offset) for load in loads]
    # Integers keep every bit, whichever dtypes view the memory.
    unit = np.dtype(f"u{min(8, *(load.dtype.itemsize for load in loads))}")
    # Keeping the offsets' alignment keeps the loads' tags true.
    start, stop = min(low for low, _ in extents) // 16 * 16, max(high for _, high in extents)
    distinct = [
        tuple(n if step else 1 for n, step in zip(*load.tag[1:3], strict=True)) for load in loads
    ]
    if stop - start <= sum(
        prod(shape) * load.dtype.itemsize for shape, load in zip(distinct, loads, strict=True)
    ):
        span = load_tag(unit, (-(-(stop - start) // unit.itemsize),), (1,), True)
        shared = _copied(unlisted_load(storage, span, start, device))
        for load in loads:
            load.become_load(shared, load.tag, load.offset - start)
        return
    for load, shape in zip(loads, distinct, strict=True):
        tag = load.tag
        own = _copied(
            unlisted_load(
                storage, load_tag(tag.dtype, shape, tag.strides, tag.aligned), load.offset, device
            )
        )
        strides = tuple(
            new if old else 0 for new, old in zip(dense_strides(shape), tag.strides, strict=True)
        )
        load.become_load(own, load_tag(tag.dtype, tag.shape, strides, True))


def _copied(load: Node) -> Storage:
    result = copy(load)
    evaluate([result])
    assert result.storage is not None
    return result.storage
