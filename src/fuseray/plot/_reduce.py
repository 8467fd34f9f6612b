"""Shrink arrays on their device to what a plot can show, and copy only that to the host."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._array import Array
from .._array.gathers import take
from .._array.operators import select
from .._control.evaluation import eval
from .._numpy import ufuncs
from .._numpy.creation import arange
from .._numpy.joining import concatenate
from .._numpy.padding import pad
from .._numpy.statistics.missing import nanmean


def on_host(*arrays: Array) -> list[NDArray[Any]]:
    eval(*arrays)
    return [np.array(each) for each in arrays]


def block_means(image: Array, room: tuple[int, int]) -> tuple[NDArray[Any], list[int]]:
    """Average blocks of pixels so that at least `room` are left; return the blocks' size too.

    NaN is left out, or a few missing pixels would blank most blocks of a large image.
    """
    sizes = [max(length // most, 1) for length, most in zip(image.shape, room, strict=False)]
    if sizes == [1, 1]:
        return np.array(image), sizes
    extra = [(0, -length % size) for length, size in zip(image.shape, sizes, strict=False)]
    padded = pad(image, extra + [(0, 0)] * (image.ndim - 2), "edge")
    blocks = padded.reshape(-1, sizes[0], padded.shape[1] // sizes[1], sizes[1], *image.shape[2:])
    is_wide = image.dtype.itemsize >= 4 and image.dtype != np.float32 and image.device.has_float64
    return np.asarray(nanmean(blocks, (1, 3), np.float64 if is_wide else np.float32)), sizes


def outline(coordinates: Sequence[Array], stretches: int) -> list[NDArray[Any]]:
    """Keep a line's ends, and in each stretch of it any gap and the extremes of each coordinate."""
    count, device = len(coordinates[0]), coordinates[0].device
    if count <= 8 * stretches:
        return on_host(*coordinates)
    size = math.ceil(count / stretches)
    starts, kept = arange(0, count, size, device=device), []
    for each in coordinates:
        rows = pad(each, (0, -count % size), "edge").reshape(-1, size)
        if each.dtype.kind == "f":
            gaps = ufuncs.isnan(rows)
            found = [select(gaps, np.inf, rows).argmin(1), select(gaps, -np.inf, rows).argmax(1)]
            found.append(gaps.argmax(1))
        else:
            found = [rows.argmin(1), rows.argmax(1)]
        kept += [starts + at for at in found]
    chosen = concatenate([*kept, starts[:1], starts[:1] + (count - 1)])
    places, *values = on_host(chosen, *(take(each, chosen, mode="clip") for each in coordinates))
    in_order = np.unique(places, return_index=True)[1]
    return [each[in_order] for each in values]


@functools.lru_cache(8)
def _random_places(count: int, most: int) -> NDArray[np.int64]:
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def sampled(vectors: Sequence[Array], most: int) -> list[NDArray[Any]]:
    """Keep the same elements in every frame. Even steps would make stripes of points on a grid."""
    count = len(vectors[0])
    if count > most:
        vectors = [take(each, _random_places(count, most), mode="clip") for each in vectors]
    return on_host(*vectors)


def thinned(grids: Sequence[Array], most: int) -> list[NDArray[Any]]:
    """Keep at most so many lines of a grid along each axis, spread from its first to its last."""
    for axis, length in enumerate(grids[0].shape):
        if length > most:
            places = np.linspace(0, length - 1, most).round().astype(np.int64)
            grids = [take(each, places, axis, mode="clip") for each in grids]
    return on_host(*grids)
