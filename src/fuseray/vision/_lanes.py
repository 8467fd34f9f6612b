"""Combine what the few lanes of a group have each worked out."""

from __future__ import annotations

from typing import Any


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
