"""A sliding window, and the arguments with which SciPy's filters describe one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arguments import ArgumentError, per_axis, whole_number
from .._array import Array
from .._array.creation import asarray
from .._repeats import kept_on_device
from .._runtime.base import Device
from .borders import border_mode
from .rules import Fold, Rank


class Reach(NamedTuple):
    """What a window covers along one axis."""

    axis: int
    length: int
    before: int
    """How many of its pixels precede the one that gets the result."""
    mode: str


class Window(NamedTuple):
    rule: Fold | Rank
    reaches: tuple[Reach, ...]
    """In the order of the axes."""
    taps: Sequence[int]
    """Row-major positions in the window. It is a tuple or a range."""
    weights: tuple[float, ...] = ()
    """One for each tap, if the rule needs them."""

    def offsets(self, strides: Sequence[int]) -> NDArray[np.int64]:
        """Return each tap's distance from the first corner, given a stride for each reach."""
        indices = np.unravel_index(self.taps, [reach.length for reach in self.reaches])
        return np.asarray(strides, np.int64) @ np.array(indices)


def reach_along(
    name: str, axis: int, length: int, origin: Any, mode: Any, flipped: bool = False
) -> Reach:
    """Check an origin and a mode. A `flipped` window is turned about the pixel it stands on."""
    before = length // 2 + whole_number(name, "origin", origin)
    if not 0 <= before < length:
        raise ValueError(
            f"{name}: origin must lie between {-(length // 2)} and {(length - 1) // 2} for a "
            f"window of length {length}, but is {origin}"
        )
    return Reach(axis, length, length - 1 - before if flipped else before, border_mode(name, mode))


def box_reaches(
    name: str, axes: Sequence[int], size: Any, origin: Any, mode: Any, flipped: bool = False
) -> list[Reach]:
    """Return a reach for each axis, in the order given."""
    settings = {"size": size, "origin": origin, "mode": mode}
    columns = [per_axis(name, *setting, len(axes)) for setting in settings.items()]
    return [
        reach_along(name, axis, whole_number(name, "size", length, 1), shift, border, flipped)
        for axis, length, shift, border in zip(axes, *columns, strict=True)
    ]


def shaped_reaches(
    name: str,
    argument: str,
    shape: tuple[int, ...],
    axes: Sequence[int],
    origin: Any,
    mode: Any,
    flipped: bool = False,
) -> tuple[Reach, ...]:
    """Return the reaches of an array of weights or a footprint, less those of length 1.

    As in SciPy, its axes stand for the chosen ones in ascending order.
    """
    if len(shape) != len(axes) or not math.prod(shape):
        raise ArgumentError(
            f"{name}: {argument} needs {len(axes)} axes, none of them empty, but has shape "
            f"{shape}. To filter along fewer axes, name them with `axes`."
        )
    lengths = [shape[sorted(axes).index(axis)] for axis in axes]
    reaches = sorted(box_reaches(name, axes, lengths, origin, mode, flipped))
    return tuple(reach for reach in reaches if reach.length > 1) or (Reach(0, 1, 0, "nearest"),)


@kept_on_device
def table(values: tuple[Any, ...], dtype: Any, device: Device) -> Array:
    """Return a small constant vector on the device. Filters in a loop upload theirs only once."""
    return asarray(values, dtype, device=device)
