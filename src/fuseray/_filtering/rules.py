"""How the values under a window become one, as helpers for kernels."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from .._kernel.vocabulary import bitcast, local
from .._numpy.sorting.radix import ascending_key


def _unchanged(value: Any, weight: Any) -> Any:
    return value


class Fold(NamedTuple):
    """Turn each tap into a `term` with its weight, and `combine` the terms in order."""

    term: Any
    combine: Any
    pair: Any = None
    """Joins each tap but the first with its mirror image in the first, before it is weighted."""
    finish: Any = _unchanged
    """Takes the total and the first weight."""


class Rank(NamedTuple):
    """Choose the value with this place in ascending order, NaN being last."""

    place: int


WEIGHTED_SUM = Fold(np.multiply, np.add)
EVEN_SUM = Fold(np.multiply, np.add, np.add)
ODD_SUM = Fold(np.multiply, np.add, np.subtract)
MEAN = Fold(_unchanged, np.add, finish=np.divide)
LEAST = Fold(_unchanged, np.minimum)
GREATEST = Fold(_unchanged, np.maximum)
EXTREMES = (LEAST, GREATEST)
LEAST_DIFFERENCE = Fold(np.subtract, np.minimum)
GREATEST_SUM = Fold(np.add, np.maximum)


@functools.cache
def each_below(stop: int, start: int = 0) -> tuple[int, ...]:
    """Return a range as a tuple, over which a kernel's loop is written out."""
    return tuple(range(start, stop))


def fold_step(
    total: Any, values: Any, at: Any, first: Any, tap: Any, weight: Any, rule: Any
) -> Any:
    if rule.pair is None:
        value = values[at + tap]
    else:
        value = rule.pair(values[at + tap], values[at + 2 * first - tap])
    return rule.combine(total, rule.term(value, weight))


def saturated(value: Any, dtype: Any) -> Any:
    """In a kernel, convert a number to `dtype`, truncating it and stopping at the limits.

    NaN becomes zero in an integer dtype.
    """
    if dtype.kind not in "iu" or value.dtype == dtype or value.dtype.kind == "b":
        return dtype.type(value)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if value.dtype.kind == "f":
            inside = dtype.type(np.where((value > low) & (value < high), value, 0))
        else:
            inside = dtype.type(value)
        capped = np.where(value >= high, dtype.type(high), inside)
        return np.where(value <= low, dtype.type(low), capped)


def truncated(total: Any, dtype: Any) -> Any:
    """Drop the digits that `dtype` would not keep, as SciPy does after each axis."""
    return np.trunc(total) if total.dtype.kind == "f" and dtype.kind != "f" else dtype.type(total)


def _from_key(key: Any, dtype: Any) -> Any:
    """Undo `ascending_key`."""
    sign = key.dtype.type(1 << (8 * key.dtype.itemsize - 1))
    if dtype.kind == "f":
        value = bitcast(np.where(key >= sign, key ^ sign, ~key), dtype)
    elif dtype.kind == "i":
        value = bitcast(key ^ sign, dtype)
    else:
        value = dtype.type(key)
    return value


def _in_order(bits: Any) -> Any:
    """Turn a float's bits into a signed integer of the same order, or back."""
    return bits ^ ((bits >> (8 * bits.dtype.itemsize - 1)) & np.iinfo(bits.dtype).max)


def key_dtype(rule: Fold | Rank, work: np.dtype[Any]) -> np.dtype[Any]:
    """Return what a tile holds. Integers are compared in one step, as they know no NaN."""
    if isinstance(rule, Rank):
        return np.dtype(f"u{work.itemsize}")
    return np.dtype(f"i{work.itemsize}") if rule in EXTREMES and work.kind == "f" else work


def to_work(value: Any, rule: Any, work: Any) -> Any:
    """Convert to a `key_dtype`."""
    if isinstance(rule, Rank):
        key = ascending_key(value)
    elif rule in EXTREMES and value.dtype.kind == "f":
        winner = np.iinfo(work).min if rule == LEAST else np.iinfo(work).max
        key = np.where(value != value, work.type(winner), _in_order(bitcast(value, work)))
    else:
        key = work.type(value)
    return key


def from_work(value: Any, rule: Any, dtype: Any) -> Any:
    if isinstance(rule, Rank):
        result = _from_key(value, dtype)
    elif dtype.kind == "f" and value.dtype.kind == "i" and rule in EXTREMES:
        result = bitcast(_in_order(value), dtype)
    else:
        result = saturated(truncated(value, dtype) if dtype.kind == "b" else value, dtype)
    return result


@functools.cache
def selection_network(count: int, place: int) -> tuple[tuple[int, int], ...]:
    """Return those exchanges of Batcher's merge-exchange sort on which one place depends.

    See Knuth, The Art of Computer Programming, section 5.2.2.
    """
    exchanges = []
    bits = [1 << power for power in reversed(range((count - 1).bit_length()))]
    for bit in bits:
        rounds = [(bit, 0), *((higher - bit, bit) for higher in bits if higher > bit)]
        for distance, wanted in rounds:
            exchanges += [(i, i + distance) for i in range(count - distance) if i & bit == wanted]
    needed, kept = {place}, []
    for pair in reversed(exchanges):
        if needed.intersection(pair):
            needed.update(pair)
            kept.append(pair)
    return tuple(reversed(kept))


def select_by_network(values: Any, at: Any, taps: Any, count: Any, place: Any) -> Any:
    held = local(count, values.dtype)
    for k in each_below(count):
        held[k] = values[at + taps[k]]
    for low, high in selection_network(count, place):
        held[low], held[high] = np.minimum(held[low], held[high]), np.maximum(held[low], held[high])
    return held[place]
