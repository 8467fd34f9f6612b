"""Write at arrays of indices. Results do not depend on the order in which threads run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._array import Array, cells, gathers, indexing
from ..._array.creation import as_arrays, asarray, full
from ..._array.flat import FlatIterator
from ..._array.index_checks import Pick
from ..._array.interop.dispatch import on_copies
from ..._array.memory import check_writeable
from ..._array.operators import select
from ..._array.primitives import Backward, Gradients, Shaped, is_recorded, with_rule
from ..._array.views import broadcast_to, restrided
from ..._array.writes import take_over
from ..._graph.kinds.elementwise import copy
from ..._graph.layout import reach
from ..._kernel.vocabulary import (
    Const,
    In,
    InOut,
    Out,
    atomic_add,
    atomic_max,
    atomic_min,
    groups,
    parallel,
)
from ..._schedule.passes import target_of
from .. import ufuncs
from ..common import blank, positions, unchecked_kernel
from ..delegation import is_small, small_by_numpy
from ..delegation.rules import are_others_small
from ..scans import ASSOCIATIVE
from ..sorting.sorts import argsort
from ..ufunc import named, ufunc
from .segments import run_ends, run_starts, scan_runs

_ATOMIC = {"add": atomic_add, "minimum": atomic_min, "maximum": atomic_max}


@unchecked_kernel
def scatter(memory: Out, offsets: In, values: In) -> None:
    """Write each value whose offset is not negative."""
    for i in parallel(range(len(offsets))):
        offset, value = offsets[i], values[i]
        if offset >= 0:
            memory[offset] = value


@unchecked_kernel
def _scatter_atomically(memory: InOut, offsets: In, values: In, change: Const) -> None:
    for i in parallel(range(len(offsets))):
        change(memory, offsets[i], values[i])


@unchecked_kernel
def _update_in_order(memory: InOut, offsets: In, values: In, op: Const) -> None:
    for chunk in groups(1):
        for _ in parallel(chunk):
            for i in range(len(offsets)):
                old = memory[offsets[i]]
                memory[offsets[i]] = memory.dtype(op(old) if values is None else op(old, values[i]))


def _replace(old: Any, new: Any) -> Any:
    return new


@small_by_numpy(np.ndarray.__setitem__, writes=True, also=are_others_small)
def _assign_in_order(memory: Array, offsets: Array, values: Array) -> None:
    _update_in_order(memory, offsets, values, _replace)


def _addressed(view: Array, index: Array, first: int, stop: int) -> tuple[Array, Array]:
    """Return the memory that a view spans as a vector, and where each selected element is in it."""
    strides = view._strides()
    low, high = reach(view.shape, strides)
    offsets: Any = -low
    for axis, (length, stride) in enumerate(zip(view.shape, strides, strict=True)):
        offsets = offsets + (positions(view, length) * stride).reshape(
            length, *(1,) * (view.ndim - axis - 1)
        )
    memory = restrided(view, (high - low if view.size else 0,), (1,), low)
    return memory, gathers.take_between(offsets, index, first, stop)


def _is_last_mention(index: Array, length: int) -> Array:
    """Mark the indices that do not occur again. Only the counters that they name are touched."""
    counter = np.int32 if index.size < 2**31 else np.int64
    flat, latest = index.reshape(-1), blank(index, (length,), counter)
    order = positions(index, index.size).astype(counter)
    scatter(latest, flat, broadcast_to(order[:1], flat.shape))
    _scatter_atomically(latest, flat, order, atomic_max)
    return (gathers.take_between(latest, flat, 0, 1) == order).reshape(index.shape)


def _like_the_first(whole: Array, offsets: Array, values: Array) -> list[Shaped]:
    return [Shaped(whole.shape, whole.dtype)]


def _assignment_gradients(call: Backward, whole: Array, offsets: Array, values: Array) -> Gradients:
    flat = call.gradient.reshape(-1)
    taken = gathers.take_between(flat, offsets, 0, 1)
    for_values = select(_is_last_mention(offsets, flat.size), taken, 0) if call.wanted[2] else None
    if call.wanted[0]:
        _write(flat, offsets, full(offsets.shape, 0, flat.dtype, device=flat.device))
    return call.gradient, None, for_values


def _write(flat: Array, offsets: Array, values: Array) -> None:
    assign_at(flat, {0: Pick(offsets, 0, checked=False)}, False, values)


@with_rule(_assignment_gradients, is_linear=True, overwrites=True, like=_like_the_first)
def _assigned(whole: Array, offsets: Array, values: Array) -> Array:
    _write(whole.reshape(-1), offsets, values)
    return whole


def _addition_gradients(call: Backward, whole: Array, offsets: Array, values: Array) -> Gradients:
    return call.gradient, None, gathers.take_between(call.gradient.reshape(-1), offsets, 0, 1)


@with_rule(_addition_gradients, is_linear=True, overwrites=True, like=_like_the_first)
def _added(whole: Array, offsets: Array, values: Array) -> Array:
    update(whole.reshape(-1), offsets, values, "add", whole.dtype)
    return whole


def _record(change: Callable[..., Array], memory: Array, offsets: Array, values: Array) -> None:
    """Under `grad`, give the array of which `memory` is a run its value after a scatter."""
    base, _, start, _ = memory._window()
    if base.dtype != memory.dtype or memory._strides() != (1,):
        memory[...] = change(memory.copy(), offsets, values)
    else:
        offsets = offsets + start // base.itemsize if start else offsets
        take_over(base, change(base, offsets, values))


def assign_at(view: Array, picks: dict[int, Pick], apart: bool, value: Any) -> None:
    """Assign through index arrays. Where an index repeats, its last value stays."""
    view, index, first, stop = gathers.linear(view, picks, apart)
    memory, offsets = _addressed(view, index, first, stop)
    values = cells.wrap(
        copy(indexing.value_for(view, value, offsets.shape), view.dtype), (offsets.size,)
    )
    may_differ = not (np.isscalar(value) or all(pick.checked for pick in picks.values()))
    if not offsets.size:
        return
    if is_recorded(memory, values):
        _record(_assigned, memory, offsets.reshape(-1), values)
    elif not view.device.is_gpu and (may_differ or is_small(offsets)):
        _assign_in_order(memory, offsets.reshape(-1), values)
    else:
        if may_differ:
            last = _is_last_mention(index, int(np.prod(view.shape[first:stop])))
            offsets = select(last[(..., *(None,) * (view.ndim - stop))], offsets, -1)
        scatter(memory, offsets.reshape(-1), values)


def at(
    op: ufunc,
    a: ArrayLike,
    indices: ArrayLike | slice | tuple[Any, ...],
    b: ArrayLike | None = None,
    /,
) -> None:
    """Change `a[indices]` in place, once for each time that an index occurs."""
    if isinstance(a, np.ndarray) and isinstance(op._op.numpy, np.ufunc):
        on_copies(op._op.numpy.at)(a, indices, *() if b is None else (b,))
        return
    if not isinstance(a, Array):
        raise TypeError(f"{op.__name__}.at changes a fuseray array, not a {type(a).__name__}")
    if (b is None) != (op.nin == 1):
        raise ValueError(f"{op.__name__}.at needs {'no' if op.nin == 1 else 'a'} second operand")
    check_writeable(a)
    operands = [] if b is None else as_arrays(a, b)[1:]
    view, picks, apart, _ = indexing.parse(a, indices)
    if not picks:
        op(view, *operands, out=view, casting="unsafe")
        return
    memory, offsets = _addressed(*gathers.linear(view, picks, apart))
    values = [broadcast_to(each, offsets.shape).reshape(-1) for each in operands]
    # This raises what the function would for these dtypes and, for a power, these exponents.
    result_dtype = op(
        broadcast_to(asarray(0, a.dtype, device=a.device), offsets.size), *values
    ).dtype
    if offsets.size:
        operand = values[0] if values else None
        update(memory, offsets.reshape(-1), operand, op.__name__, result_dtype)


def _update_by_numpy(memory: Any, offsets: Any, values: Any, name: str, dtype: Any) -> None:
    getattr(np, name).at(memory, offsets, *() if values is None else (values,))


@small_by_numpy(_update_by_numpy, writes=True, also=are_others_small)
def update(
    memory: Array, offsets: Array, values: Array | None, name: str, dtype: np.dtype[Any]
) -> None:
    """Set `memory[offset] = op(memory[offset], value)`, in `dtype`, for each pair in turn."""
    op, is_sum = named(name), name in ("add", "subtract") and memory.dtype.kind in "fc"
    if is_sum and values is not None and is_recorded(memory, values):
        terms = values.astype(memory.dtype, copy=False)
        _record(_added, memory, offsets, terms if name == "add" else -terms)
        return
    regroups = name in ASSOCIATIVE | {"subtract"} and dtype.kind == memory.dtype.kind
    if values is None or not regroups or not memory.device.is_gpu:
        _update_in_order(memory, offsets, values, op)
    elif (
        name in _ATOMIC
        and dtype.kind in "iu"
        and memory.itemsize in ((4, 8) if target_of(memory.device).has_long_atomics else (4,))
        and (name == "add" or dtype == memory.dtype)
    ):
        _scatter_atomically(memory, offsets, values, _ATOMIC[name])
    else:
        # Sorting gives floats one order of combination, where atomics would give any.
        order = argsort(offsets.astype(np.uint32) if memory.size <= 2**32 else offsets)
        offsets = offsets[order]
        starts = run_starts(offsets)
        totals = scan_runs(
            starts, values[order].astype(dtype), ufuncs.add if name == "subtract" else op, 0, dtype
        )
        changed = op(gathers.take_between(memory, offsets, 0, 1), totals).astype(memory.dtype)
        scatter(memory, select(run_ends(starts), offsets, -1), changed)


def put_along_axis(arr: Array, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    """Write into each line along `axis` at the indices in the matching line of `indices`."""
    _, indices = as_arrays(arr, indices)
    if axis is None:
        (indices,) = gathers.along_axis(positions(arr, arr.size), indices, 0)
        flat = FlatIterator(arr)
        flat._target()[flat._key(indices)] = values
    else:
        arr[gathers.along_axis(arr, indices, axis)] = values
