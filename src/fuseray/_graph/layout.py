"""Arithmetic on shapes and strides. Strides count elements, and lengths may be symbolic."""

from __future__ import annotations

from functools import lru_cache
from typing import TypeAlias

Shape: TypeAlias = tuple[int, ...]


def dense_strides(shape: Shape) -> Shape:
    strides, stride = [], 1
    for length in reversed(shape):
        strides.append(stride)
        stride *= length or 1
    return tuple(reversed(strides))


concrete_strides = lru_cache(4096)(dense_strides)
"""The same, more quickly, for lengths that are integers."""


def coalesce(shape: Shape, strides: Shape) -> tuple[Shape, Shape]:
    """Return the fewest axes that visit the same elements in the same order."""
    if 0 in shape:
        return (0,), (1,)
    lengths: list[int] = []
    steps: list[int] = []
    for length, stride in zip(shape, strides, strict=True):
        if length == 1:
            continue
        if steps and steps[-1] == stride * length:
            lengths[-1] *= length
            steps[-1] = stride
        else:
            lengths.append(length)
            steps.append(stride)
    return tuple(lengths), tuple(steps)


@lru_cache(4096)
def is_dense(shape: Shape, strides: Shape) -> bool:
    return coalesce(shape, strides)[1] in ((), (1,))


def reach(shape: Shape, strides: Shape) -> tuple[int, int]:
    """Return the lowest element visited and one past the highest, relative to the first."""
    moves = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    return sum(move for move in moves if move < 0), 1 + sum(move for move in moves if move > 0)


def reshaped_strides(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    """Return the strides of a reshaped view, or None if only a copy can have that shape."""
    if 0 in shape:
        return dense_strides(new_shape)
    runs = list(zip(*coalesce(shape, strides), strict=True))
    result, left, stride = [], 1, 1
    for length in reversed(new_shape):
        if left == 1 and length > 1:
            left, stride = runs.pop()
        if left % length:
            return None
        result.append(stride)
        left, stride = left // length, stride * length
    return tuple(reversed(result))
