"""The border modes of SciPy's filters, for whole arrays and for single indices in kernels."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._arguments import one_of
from .._graph.borders import folding, period

_MODES = {
    "reflect": "reflect", "constant": "constant", "nearest": "nearest", "mirror": "mirror",
    "wrap": "wrap", "grid-mirror": "reflect", "grid-constant": "constant", "grid-wrap": "wrap",
}  # fmt: skip


def border_mode(name: str, mode: Any) -> str:
    """Return one of the five modes of SciPy's filters, for which the "grid-" names are synonyms."""
    return _MODES[one_of(name, "mode", mode, list(_MODES))]


def pad_mode(mode: str) -> str:
    """Return the name that `numpy.pad` has for a `border_mode`."""
    if mode == "reflect":
        return "symmetric"
    return "reflect" if mode == "mirror" else "edge" if mode == "nearest" else mode


def folded_once(at: Any, length: Any, mode: Any) -> Any:
    """In a kernel, bring back an index that is less than `length` outside, with no branch."""
    slope, low, high = folding(pad_mode(mode), length)
    if slope == 0:
        return min(max(at, low), high)
    if slope == 1:
        return np.where(at < 0, at + low, np.where(at >= length, at + high, at))
    return min(max(at, low - at), high - max(at, low - at))


def border_index(at: Any, length: Any, mode: Any) -> Any:
    """In a kernel, map any index into an axis of positive `length`, by a constant `border_mode`.

    Outside the axis, "constant" gives -1.
    """
    index = np.int64(at)
    if mode == "nearest":
        index = folded_once(index, length, mode)
    elif (index < 0) | (index >= length):
        if mode == "constant":
            index = np.int64(-1)
        else:
            index = folded_once(index % max(period(pad_mode(mode), length), 1), length, mode)
    return index
