"""Serve small draws on the CPU from numbers that one kernel has computed ahead.

Each number depends only on its own word of the stream, so it is the one that a kernel for the
small draw would have given. A loop of single draws then launches once in hundreds of turns.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._array import Array
from .._runtime.base import Device
from ._streams import CounterBased

MOST_WORDS = 256
_WORDS = 4096
_NOTHING = None, 0, None

Transform = Callable[[Array], Array]


def reserve(
    source: CounterBased, transform: Transform, count: int, device: Device
) -> tuple[Any, int]:
    """Take `count` 64-bit words. Return transformed words, and where among them those start."""
    per_block = source._cipher.block_bytes // 8
    block = source.reserve(-(-count // per_block))
    key, first, values = source.computed.get(transform, _NOTHING)
    start = (block - first) * per_block
    if key != source._key or not 0 <= start <= _WORDS - count:
        return _compute(source, transform, block, device), 0
    return values, start


def next_value(source: CounterBased, transform: Transform, device: Device) -> Any:
    """Like `reserve`, for one word. Loops of single draws spend their time here."""
    block = source.reserve(1)
    key, first, values = source.computed.get(transform, _NOTHING)
    at = (block - first) * source._cipher.block_bytes >> 3
    if key != source._key or not 0 <= at < _WORDS:
        return _compute(source, transform, block, device)[0]
    return values[at]


def _compute(source: CounterBased, transform: Transform, block: int, device: Device) -> Any:
    values = np.array(transform(source.words_at(block, (_WORDS,), np.uint64, device)))
    source.computed[transform] = source._key, block, values
    return values
