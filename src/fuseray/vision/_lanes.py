"""Combine what the few lanes of a group have each worked out."""

from __future__ import annotations

from typing import Any

from .._kernel.vocabulary import local, parallel, shared
from .._runtime.base import Device

_COUNTING = {count: tuple(range(count)) for count in range(16)}


def add_two(a: Any, b: Any) -> Any:
    return a[0] + b[0], a[1] + b[1]


def add_three(a: Any, b: Any) -> Any:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


def combined(lanes: Any, combine: Any) -> Any:
    """Fold a short shared array. Unlike `group_reduce` it has no barrier, and compiles quickly."""
    total = lanes[0]
    for lane in range(1, len(lanes)):
        total = combine(total, lanes[lane])
    return total


def room_for_sums(count: Any, lanes: Any, dtype: Any) -> Any:
    """With one more column than lanes, the rows start in different banks."""
    return shared((count, lanes + 1), dtype)


def summed(term: Any, given: Any, items: Any, count: Any, partial: Any) -> Any:
    """Return a shared array with the sums of the `count` numbers that `term(given, i)` gives.

    The lanes for which `partial` has room share the items.
    """
    lanes, dtype = partial.shape[1] - 1, partial.dtype
    sums = shared(count, dtype)
    for lane in parallel(range(lanes)):
        own = local(count, dtype)
        for k in _COUNTING[count]:
            own[k] = 0
        for i in range(lane, items, lanes):
            terms = term(given, i)
            for k in _COUNTING[count]:
                own[k] += terms[k]
        for k in _COUNTING[count]:
            partial[k, lane] = own[k]
    for which in parallel(range(count)):
        total = partial[which, 0]
        for other in range(1, lanes):
            total += partial[which, other]
        sums[which] = total
    return sums


def turns_on(device: Device) -> tuple[int, ...]:
    """Return the turns that a lane takes in one parallel loop, for a kernel's `Const`.

    A GPU waits for memory once in each such loop, so it gets several. The CPU's loop has to stay
    plain to run as vectors. The order of each lane's work, and so the result, is the same.
    """
    return tuple(range(8 if device.is_gpu else 1))


def index_in_turn(first: Any, turn: Any, lanes: Any, stop: Any) -> Any:
    """Return an index that is safe to read, and whether the lane has an item in this turn."""
    if turn == 0:
        return first, True
    return min(first + turn * lanes, stop - 1), first + turn * lanes < stop
