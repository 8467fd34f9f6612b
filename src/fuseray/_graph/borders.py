"""Where an index beyond the end of an axis lands, in the modes of `numpy.pad`.

    mode         before | the axis  | after
    "wrap"       b c d  | a b c d   | a b c
    "edge"       a a a  | a b c d   | d d d
    "reflect"    d c b  | a b c d   | c b a
    "symmetric"  c b a  | a b c d   | d c b

These functions are plain arithmetic, so kernels call them too.
"""

from __future__ import annotations

from typing import Any


def folding(mode: str, length: Any) -> tuple[int, Any, Any]:
    """Return `slope`, `low` and `high` for indices up to one axis length outside.

    An index `i` below zero lands at `slope * i + low`, and one past the end at `slope * i + high`.
    """
    if mode == "wrap":
        return 1, length, -length
    if mode == "edge":
        return 0, 0, length - 1
    if mode == "reflect":
        return -1, 0, 2 * length - 2
    return -1, -1, 2 * length - 1


def period(mode: str, length: Any) -> Any:
    """Return after how many indices the pattern repeats, in any mode but "edge"."""
    _, low, high = folding(mode, length)
    return length if mode == "wrap" else high - low
