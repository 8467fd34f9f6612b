"""Distance transforms: how far each pixel is from the nearest zero.

They go one axis at a time. Along a line, each pixel offers a curve: the distance by way of it,
given its own across the earlier axes. One sweep finds the curves that are lowest somewhere, and
a second reads them off. See Meijster, Roerdink and Hesselink, "A general algorithm for computing
distance transforms in linear time".

A sweep gives a GPU too few threads, so there each pixel searches its line for the lowest curve.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arguments import ArgumentError, one_of, per_axis, positive_number
from .._array import Array
from .._array.creation import asarray, full
from .._array.elementwise import deliver
from .._array.gathers import take_along_axis
from .._array.operators import select
from .._array.views import moveaxis
from .._control.evaluation import eval
from .._kernel.vocabulary import Const, In, InOut, Out, groups, parallel
from .._numpy import ufuncs
from .._numpy.common import blank, positions, unchecked_kernel
from .._numpy.creation import indices as grid_of
from .._numpy.indexing.segments import lying_along
from .._numpy.joining import stack
from .._numpy.manipulation import flip
from .._numpy.padding import pad
from .._numpy.sorting.selection import argwhere
from .._repeats import replayed
from ._binary_morphology import binary_dilation
from ._common import real_image, widest_float
from ._forest import neighbours
from ._groups import coordinates
from ._outputs import converted, is_array


class _Metric(NamedTuple):
    extended: Any
    """From a distance across earlier axes and a gap along this one to the whole distance."""
    crossing: Any
    """The last place at which the curve of pixel `i` is no higher than that of a later `j`."""


def _add_square(across: Any, gap: Any) -> Any:
    return across + gap * gap


def _parabolas_cross(i: Any, j: Any, at_i: Any, at_j: Any, step: Any) -> Any:
    return ((at_j - at_i) / (step * step * (j - i)) + (i + j)) / 2


def _wedges_cross(i: Any, j: Any, at_i: Any, at_j: Any, step: Any) -> Any:
    return np.where(at_j - at_i >= j - i, np.inf, (at_j - at_i + i + j) / 2)


def _troughs_cross(i: Any, j: Any, at_i: Any, at_j: Any, step: Any) -> Any:
    return np.where(at_i <= at_j, max(i + at_j, (i + j) / 2), min(j - at_i, (i + j) / 2))


_METRICS = {
    "euclidean": _Metric(_add_square, _parabolas_cross),
    "taxicab": _Metric(ufuncs.add, _wedges_cross),
    "chessboard": _Metric(ufuncs.maximum, _troughs_cross),
}
_FAR = 2**30
_BLOCK = 32
_SYNONYMS = {"cityblock": "taxicab", "manhattan": "taxicab"}


@unchecked_kernel
def _lowest_curves(
    before: In,
    owners: InOut,
    starts: InOut,
    after: Out,
    nearest: Out,
    spacing: float,
    metric: Const,
    lines: Const,
) -> None:
    """`owners` and `starts` are a stack: whose curve is lowest from which place on."""
    real, length = before.dtype.type, before.shape[1]
    for chunk in groups(len(before), lines):
        for row in parallel(chunk):
            top, owner, start, height, step = -1, 0, 0, real(np.inf), real(spacing)
            for j in range(length):
                own = before[row, j]
                if own < np.inf:
                    while (top >= 0) & (
                        metric.extended(height, real(abs(start - owner)) * step)
                        > metric.extended(own, real(abs(start - j)) * step)
                    ):
                        top -= 1
                        owner, start = owners[row, max(top, 0)], starts[row, max(top, 0)]
                        height = before[row, owner]
                    last = real(-1)
                    if top >= 0:
                        last = max(
                            metric.crossing(real(owner), real(j), height, own, step), real(start)
                        )
                    if last < length - 1:
                        top, owner, start, height = top + 1, j, int(last + 1), own
                        owners[row, top], starts[row, top] = np.int32(owner), np.int32(start)
            for j in range(length - 1, -1, -1):
                if j < start:
                    top -= 1
                    owner, start = owners[row, top], starts[row, top]
                    height = before[row, owner]
                after[row, j] = metric.extended(height, real(abs(j - owner)) * step)
                if nearest is not None:
                    nearest[row, j] = np.int32(owner)


def _along(
    before: Array, axis: int, step: float, metric: _Metric, finds_nearest: bool
) -> list[Array]:
    """Take in one more axis. Return the distances, and perhaps the place of each one's owner."""
    # A GPU's threads should read side by side, and a core should read straight on.
    place, lines = (0, 32) if before.device.is_gpu else (-1, 8)
    moved = asarray(moveaxis(before, axis, place), order="C")
    dtypes: list[Any] = [np.int32, np.int32, before.dtype, *[np.int32] * finds_nearest]
    made = [blank(before, moved.shape, dtype) for dtype in dtypes]
    length = before.shape[axis]
    rows: list[Any] = [
        each.reshape(-1, length) if place else each.reshape(length, -1).T for each in (moved, *made)
    ]
    _lowest_curves(*[*rows, None][:5], step, metric, lines)
    return [moveaxis(each, place, axis) for each in made[2:]]


def _best_in_blocks(
    before: Any, lows: Any, plane: Any, at: Any, x: Any, best: Any, step: Any, metric: Any
) -> Any:
    """Each block's lowest value bounds what it can offer. So few have to be looked into."""
    real, bound, own = before.dtype.type, best, at // _BLOCK
    for is_exact in (False, True):
        for side in (-1, 1):
            block, gap = own + side, at % _BLOCK + 1 if side < 0 else _BLOCK - at % _BLOCK
            while (0 <= block < lows.shape[1]) & (
                metric.extended(real(0), real(gap) * step) <= bound
            ):
                low = lows[plane, block, x]
                least = metric.extended(low, real(gap) * step)
                if not is_exact:
                    bound = min(bound, metric.extended(low, real(gap + _BLOCK - 1) * step))
                elif (least <= bound) & (least < best):
                    for j in range(block * _BLOCK, min((block + 1) * _BLOCK, before.shape[1])):
                        offer = metric.extended(before[plane, j, x], real(abs(j - at)) * step)
                        best = min(best, offer)
                    bound = min(bound, best)
                block, gap = block + side, gap + _BLOCK
    return best


@unchecked_kernel
def _search_lines(before: In, lows: In, after: Out, spacing: float, metric: Const) -> None:
    """Look outwards along the middle axis, until the gap alone is more than the best so far."""
    real, length, width = before.dtype.type, before.shape[1], before.shape[2]
    for chunk in groups(length * width, 256, len(before)):
        plane = chunk.batch
        for item in parallel(chunk):
            at, x = divmod(item, width)
            best, gap, step = before[plane, at, x], 1, real(spacing)
            while (gap < _BLOCK) & (metric.extended(real(0), real(gap) * step) < best):
                # Past an end, that end's curve is offered again, and higher.
                nearer = min(
                    before[plane, max(at - gap, 0), x], before[plane, min(at + gap, length - 1), x]
                )
                best, gap = min(best, metric.extended(nearer, real(gap) * step)), gap + 1
            if gap == _BLOCK:
                best = _best_in_blocks(before, lows, plane, at, x, best, step, metric)
            after[plane, at, x] = best


def _by_searching(mask: Array, steps: list[float], metric: _Metric) -> Array:
    """The longest axis goes first, since there two scans find the nearest zeros."""
    real, axes = widest_float(mask.device), sorted(range(mask.ndim), key=mask.shape.__getitem__)
    first = axes.pop()
    at = lying_along(positions(mask, mask.shape[first]).astype(np.int32), first, mask.ndim)
    behind = ufuncs.maximum.accumulate(select(mask, -_FAR, at), first)
    ahead = ufuncs.minimum.accumulate(flip(select(mask, 2 * _FAR - 1, at), first), first)
    counts = ufuncs.minimum(at - behind, flip(ahead, first) - at)
    gaps = metric.extended(0, counts.astype(real) * steps[first])
    distances = select(counts < _FAR, gaps, np.inf)
    for axis in axes:
        before = distances.reshape(math.prod(mask.shape[:axis]), mask.shape[axis], -1)
        eval(before)
        whole = pad(before, [(0, 0), (0, -mask.shape[axis] % _BLOCK), (0, 0)], "edge")
        lows = whole.reshape(len(before), -1, _BLOCK, before.shape[2]).min(2)
        distances = blank(mask, mask.shape, real)
        _search_lines(before, lows, distances.reshape(before.shape), steps[axis], metric)
    return distances


@unchecked_kernel
def _count_steps(counts: InOut, size: int, is_diagonal: Const) -> None:
    """Sweep the middle axis down and up. A diagonal step also moves along the last axis."""
    length, last = counts.shape[1], counts.shape[2] - 1
    for chunk in groups(last + 1, size, len(counts)):
        plane = chunk.batch
        for step in (1, -1):
            for turn in range(1, length):
                row = turn if step > 0 else length - 1 - turn
                for x in parallel(chunk):
                    best = counts[plane, row - step, x]
                    if is_diagonal:
                        best = min(best, counts[plane, row - step, max(x - 1, 0)])
                        best = min(best, counts[plane, row - step, min(x + 1, last)])
                    counts[plane, row, x] = min(counts[plane, row, x], best + 1)


def _by_counting(mask: Array, axes: list[int], is_diagonal: bool) -> Array:
    """Count the steps along some axes, which is quicker than comparing curves."""
    counts = select(mask, np.int32(_FAR), np.int32(0))
    for axis in axes:
        planes = counts.reshape(math.prod(mask.shape[:axis]), mask.shape[axis], -1)
        if axis == mask.ndim - 1:
            # Long rows contend for the ways of a core's cache, so it takes few at a time.
            _count_steps(planes.T, 4, False)
        else:
            _count_steps(planes, planes.shape[2] if is_diagonal else 1024, is_diagonal)
    return counts


def _separable(
    mask: Array, metric: str, steps: list[float], finds_nearest: bool
) -> tuple[Array, Any]:
    real = widest_float(mask.device).type
    distances, nearest = select(mask, real(np.inf), real(0)), positions(mask, mask.size)
    nearest = nearest.reshape(mask.shape)
    axes = list(range(mask.ndim if mask.size else 0))
    if axes and not finds_nearest and max(mask.shape) < _FAR // mask.ndim:
        if mask.device.is_gpu:
            return _by_searching(mask, steps, _METRICS[metric]), None
        # One axis can always be counted, and for whole steps more: diagonal ones lie in a plane.
        counted = {"euclidean": axes[:1], "taxicab": axes, "chessboard": axes[:-3:-1]}[metric]
        counts = _by_counting(mask, counted, metric == "chessboard")
        gaps = _METRICS[metric].extended(0, counts.astype(real) * steps[0])
        distances = select(counts < _FAR, gaps, np.inf)
        axes = [axis for axis in axes if axis not in counted]
    for axis in axes:
        distances, *owners = _along(distances, axis, steps[axis], _METRICS[metric], finds_nearest)
        nearest = take_along_axis(nearest, owners[0], axis) if owners else nearest
    return distances, stack(coordinates(nearest, mask.shape)) if finds_nearest else None


def _by_all_pairs(
    mask: Array, metric: str, steps: list[float], finds_nearest: bool
) -> tuple[Array, Any]:
    """Among equally near zeros, find the last."""
    shore = binary_dilation(mask, neighbours(mask.ndim, mask.ndim)) & ~mask
    if not finds_nearest or not (zeros := argwhere(shore)[::-1]).size:
        return _separable(mask, metric, steps, finds_nearest)
    grid, real = grid_of(mask.shape, device=mask.device), widest_float(mask.device)
    pairs = full((), 0, real, device=mask.device)
    for axis, step in enumerate(steps):
        gaps = abs(grid[axis][..., None] - zeros[:, axis]).astype(real) * step
        pairs = _METRICS[metric].extended(pairs, gaps)
    nearest = moveaxis(zeros[pairs.argmin(-1)], -1, 0)
    return select(mask, pairs.min(-1), 0), select(mask, nearest, grid)


@replayed
def _transform(
    name: str, input: Any, metric: str, sampling: Any, wanted: tuple[bool, bool], outputs: Any
) -> Any:
    mask = real_image(name, input)
    mask = (mask if mask.ndim else mask[None]).astype(bool, copy=False)
    metric = _SYNONYMS.get(metric, metric)
    given = per_axis(name, "sampling", 1 if sampling is None else sampling, mask.ndim)
    steps = [positive_number(name, "sampling", each) for each in given]
    if not any(wanted):
        raise ArgumentError(f"{name}: one of return_distances and return_indices must be true")
    for argument, is_wanted, out in zip(("distances", "indices"), wanted, outputs, strict=True):
        if out is not None and not (is_wanted and is_array(out)):
            raise ArgumentError(f"{name}: {argument} must be an array, and needs return_{argument}")
    method = _by_all_pairs if name.endswith("bf") else _separable
    distances, nearest = method(mask, metric, steps, wanted[1])
    is_found = distances < np.inf
    if metric == "euclidean":
        distances = ufuncs.sqrt(distances)
    elif method is _by_all_pairs:
        distances = converted(distances, np.dtype(np.uint32))
    else:
        distances = select(is_found, distances, -1).astype(np.int32)
    results = [distances, select(is_found, nearest, -1).astype(np.int32) if wanted[1] else None]
    returned = []
    for result, is_wanted, out in zip(results, wanted, outputs, strict=True):
        if out is not None and result is not None:
            deliver(name, result, out, "safe")
        elif is_wanted:
            returned.append(asarray(result, order="C"))
    return tuple(returned) if len(returned) > 1 else returned[0] if returned else None


def distance_transform_edt(
    input: ArrayLike,
    sampling: ArrayLike | None = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: Array | NDArray[Any] | None = None,
    indices: Array | NDArray[Any] | None = None,
) -> Any:
    """Return the exact Euclidean distance from each pixel to the nearest zero.

    If there is no zero, the distances are infinite and the indices are -1.

    Parameters
    ----------
    input : array_like
    sampling : float or sequence of float, optional
        The distance between pixels along each axis.
    return_distances, return_indices : bool
        Which results are wanted.
    distances, indices : array, optional
        Arrays to fill. What is written to one is not returned.

    Examples
    --------
    >>> distance_transform_edt([[0, 1, 1], [1, 1, 1]]).round(2).tolist()
    [[0.0, 1.0, 2.0], [1.0, 1.41, 2.24]]
    """
    name, wanted = "distance_transform_edt", (return_distances, return_indices)
    return _transform(name, input, "euclidean", sampling, wanted, (distances, indices))


def distance_transform_cdt(
    input: ArrayLike,
    metric: ArrayLike = "chessboard",
    return_distances: bool = True,
    return_indices: bool = False,
    distances: Array | NDArray[Any] | None = None,
    indices: Array | NDArray[Any] | None = None,
) -> Any:
    """Like `distance_transform_edt`, counting "chessboard" or "taxicab" steps in int32.

    `metric` may also be the 3 x 3 x ... structure of either. With no zero, the distance is -1.

    Examples
    --------
    >>> distance_transform_cdt([[0, 1, 1], [1, 1, 1]], "taxicab").tolist()
    [[0, 1, 2], [1, 2, 3]]
    """
    name, wanted = "distance_transform_cdt", (return_distances, return_indices)
    if not isinstance(metric, str):
        steps, rank = np.asarray(metric, bool), np.ndim(input)
        known = {"taxicab": neighbours(rank, 1), "chessboard": neighbours(rank, rank)}
        metric = next((key for key in known if np.array_equal(known[key], steps)), steps.tolist())
    chosen = one_of(name, "metric", metric, ["chessboard", "taxicab", *_SYNONYMS])
    return _transform(name, input, chosen, None, wanted, (distances, indices))


def distance_transform_bf(
    input: ArrayLike,
    metric: str = "euclidean",
    sampling: ArrayLike | None = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: Array | NDArray[Any] | None = None,
    indices: Array | NDArray[Any] | None = None,
) -> Any:
    """Like `distance_transform_edt`, or with "chessboard" or "taxicab" steps in uint32.

    For indices it compares all pairs of pixels, which is slow, to break ties as SciPy does.
    """
    name, wanted = "distance_transform_bf", (return_distances, return_indices)
    metric = one_of(name, "metric", str(metric).lower(), [*_METRICS, *_SYNONYMS])
    sampling = sampling if metric == "euclidean" else None
    return _transform(name, input, metric, sampling, wanted, (distances, indices))
