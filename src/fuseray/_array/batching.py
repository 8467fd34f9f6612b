"""Arrays that stand for each item of a batch, while a function runs under `vmap`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from math import prod
from typing import Any, TypeVar, cast

from .._execute.unfused import run_unfused
from .._graph import batches
from .._graph.batches import Batch, Level
from .._graph.kinds.elementwise import copy
from .._graph.layout import Shape
from .._graph.node import PER_BATCH
from . import cells
from .core import Array

Function = TypeVar("Function", bound=Callable[..., Any])


def innermost_level(arrays: Iterable[Array]) -> Level | None:
    """Return the innermost transform whose stand-ins one of the arrays follows from."""
    deepest = max(cells.pending_nodes(arrays), key=batches.level_of, default=None)
    return batches.running_level(deepest) if deepest else None


def innermost(values: Iterable[Any]) -> Batch | None:
    """Return the innermost batch in which one of the arrays differs from item to item."""
    cells.settle(arrays := [each for each in values if isinstance(each, Array)])
    return level if isinstance(level := innermost_level(arrays), Batch) else None


def stand_in(batch: Batch, whole: Array) -> Array:
    """Return an array that stands for each item along the first axis."""
    shape, rows = whole._shape[1:], cells.read(whole)
    # Batching rules take the rows to lie side by side.
    rows = rows if whole._base is None else copy(rows)
    return cells.wrap(batch.stand_in(rows, prod(shape)), shape)


def all_items(batch: Batch, array: Array) -> Array:
    """Return a new array with the values of all items along its first axis."""
    rows = batch.rows(cells.read(array))
    run_unfused(rows)
    return cells.wrap(copy(rows), (batch.length, *array._shape))


def in_all_items(array: Array) -> Array:
    """Return the array with the axes of any batches before its own, for a check of its values."""
    while batches.in_any_thread and (batch := innermost([array])):
        array = all_items(batch, array)
    return array


def for_each_item(make: Callable[[Shape], Array], since: int) -> Array:
    """Let each item have its own array, in the batches that began after the serial number `since`.

    `make` is given their lengths, and returns an array that has those as its leading axes.
    """
    running = [batch for batch in batches.this_thread.batches if batch.first_serial > since]
    array = make(tuple(batch.length for batch in running))
    for batch in running:
        array = stand_in(batch, array)
    array._scalar = not array._shape
    return array


def differs_in_batch(array: Array) -> bool:
    if batches.in_any_thread:
        cells.settle([array])
    node = array._base_or_self()._node
    return node is not None and node.depth >= PER_BATCH


def over_leading_axes(function: Function) -> Function:
    """Let `vmap` through a function whose arrays, given by position, share their leading axes."""

    @functools.wraps(function)
    def wrapped(*args: Any, **options: Any) -> Any:
        if not batches.in_any_thread or not (batch := innermost(args)):
            return function(*args, **options)
        found = wrapped(
            *(all_items(batch, x) if isinstance(x, Array) else x for x in args), **options
        )
        if isinstance(found, tuple):
            return tuple(stand_in(batch, each) for each in found)
        return stand_in(batch, found)

    return cast(Function, wrapped)
