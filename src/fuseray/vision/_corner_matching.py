"""Match the corners of a registration's two pictures, whose slots follow one another.

A key holds a Hamming distance above a slot, so the least key is the nearest, and ties go one way.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._kernel.vocabulary import (
    Const,
    In,
    InOut,
    Out,
    atomic_min,
    group_reduce,
    group_scan,
    groups,
    parallel,
    popcount,
    private,
    shared,
)
from .._numpy import ufuncs
from .._numpy.common import unchecked_kernel
from ._lanes import index_in_turn
from ._scale_pyramids import level_scale

_SLOT_BITS = 22
MOST_SLOTS = 1 << _SLOT_BITS
_NO_KEY = np.int32(np.iinfo(np.int32).max)
_LANES, _BATCH = 64, 1024
_SAME_PLACE = 6
"""Corners within so many pixels of their level are one thing, seen at several scales."""


def _slot(key: Any) -> Any:
    return key & (MOST_SLOTS - 1)


def _with_slot(key: Any, slot: Any) -> Any:
    return key - _slot(key) + np.int32(slot)


def _descriptor(words: Any, view: Any, slot: Any) -> Any:
    return (
        words[view, 0, slot], words[view, 1, slot], words[view, 2, slot], words[view, 3, slot],
        words[view, 4, slot], words[view, 5, slot], words[view, 6, slot], words[view, 7, slot],
    )  # fmt: skip


def _add_bits(a: Any, b: Any, c: Any) -> Any:
    """Return the sum and the carry at each bit."""
    return a ^ b ^ c, (a & b) | ((a ^ b) & c)


def _distance(a: Any, b: Any) -> Any:
    """Count the differing bits. Carry-save addition halves the costly population counts."""
    first, first_carry = _add_bits(a[0] ^ b[0], a[1] ^ b[1], a[2] ^ b[2])
    second, second_carry = _add_bits(a[3] ^ b[3], a[4] ^ b[4], a[5] ^ b[5])
    ones, third_carry = _add_bits(first, second, a[6] ^ b[6])
    twos, fours = _add_bits(first_carry, second_carry, third_carry)
    singles = np.int32(popcount(ones)) + np.int32(popcount(a[7] ^ b[7]))
    return singles + 2 * np.int32(popcount(twos)) + 4 * np.int32(popcount(fours))


@unchecked_kernel
def match_corners(
    planes: In, corners: In, active: In, xy: In, words: In, nearest: Out, claims: InOut,
    sources: int, ratio: np.float32, width: Const, turns: Const,
) -> None:  # fmt: skip
    """Give each of the first `sources` slots the key of the nearest among the others, in any views.

    It must be nearer than `ratio` times the nearest that lies elsewhere in the picture. A target's
    claim is the key of the nearest source that has chosen it. `width` lanes do the search.
    """
    views, slots = len(words), words.shape[2]
    for group in groups(min(sources, active[0])):
        source = group.index
        nearest[source] = _NO_KEY
        if corners[0, source] < 0:
            continue
        least, keys = shared(width, np.int32), private(range(_LANES), np.int32)
        for lane in parallel(range(width)):
            least[lane] = _NO_KEY
        for both in range(views * views):
            ours, theirs = divmod(both, views)
            own = _descriptor(words, ours, source)
            for first in range(sources, slots, width * len(turns)):
                for lane in parallel(range(min(width, slots - first))):
                    so_far = least[lane]
                    for turn in turns:
                        target, exists = index_in_turn(first + lane, turn, width, slots)
                        key = _distance(own, _descriptor(words, theirs, target)) << _SLOT_BITS
                        key |= np.int32(first + turn * width) + np.int32(lane)
                        is_used = (corners[0, target] >= 0) & exists
                        so_far = min(so_far, np.where(is_used, key, _NO_KEY))
                    least[lane] = so_far
        for lane in parallel(range(_LANES)):
            keys[lane] = least[lane]
            for other in range(_LANES, width, _LANES):
                keys[lane] = min(keys[lane], least[other + lane])
        best = group_reduce(keys, ufuncs.minimum)
        if best == _NO_KEY:
            continue
        # The rival is sought among the lanes' best, which seldom misses it.
        radius = _SAME_PLACE * level_scale(planes, corners[0, _slot(best)])[0]
        for lane in parallel(range(_LANES)):
            other = _slot(best if keys[lane] == _NO_KEY else keys[lane])
            dx, dy = xy[0, other] - xy[0, _slot(best)], xy[1, other] - xy[1, _slot(best)]
            keys[lane] = np.where(dx * dx + dy * dy < radius * radius, _NO_KEY, keys[lane])
        rival = group_reduce(keys, ufuncs.minimum)
        if np.float32(best >> _SLOT_BITS) < ratio * np.float32(rival >> _SLOT_BITS):
            nearest[source] = best
            atomic_min(claims, _slot(best), _with_slot(best, source))


def search_shape(is_gpu: bool) -> tuple[int, tuple[int, ...]]:
    """Return the `width` and `turns` for `match_corners`. Its results do not depend on them."""
    return (4 * _LANES, (0, 1)) if is_gpu else (_LANES, (0,))


def _is_mutual(nearest: Any, claims: Any, source: Any, sources: Any) -> Any:
    key = nearest[source] if source < sources else _NO_KEY
    return key != _NO_KEY and claims[_slot(key)] == _with_slot(key, source)


@unchecked_kernel
def list_matches(
    corners: In, active: In, xy: In, nearest: In, claims: In, pairs: Out, points: Out, count: Out,
    sources: int,
) -> None:  # fmt: skip
    """List the planes and positions of the matches in order. A target keeps its nearest source."""
    for _ in groups(1):
        listed, ends = 0, private(range(_BATCH), np.int32)
        for start in range(0, min(sources, active[0]), _BATCH):
            for i in parallel(range(_BATCH)):
                ends[i] = _is_mutual(nearest, claims, start + i, sources)
            added = group_scan(ends, ufuncs.add)
            for i in parallel(range(_BATCH)):
                if _is_mutual(nearest, claims, start + i, sources):
                    column = listed + ends[i] - 1
                    for side in range(2):
                        slot = _slot(nearest[start + i]) if side else start + i
                        pairs[side, column] = corners[0, slot]
                        points[2 * side, column] = xy[0, slot]
                        points[2 * side + 1, column] = xy[1, slot]
            listed += added
        count[0] = listed
