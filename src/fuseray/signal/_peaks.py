"""Find the local maxima of a signal, and choose among them."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import positive_number, real_number
from .._array import Array
from .._array.creation import as_arrays, asarray, full
from .._array.gathers import take
from .._kernel.vocabulary import In, InOut, Out, groups, parallel
from .._numpy import ufuncs
from .._numpy.common import blank, positions, unchecked_kernel
from .._numpy.padding import pad_axis
from .._numpy.sorting.selection import flatnonzero
from .._numpy.sorting.sorts import argsort
from ._common import beside

Condition: TypeAlias = ArrayLike | tuple[ArrayLike | None, ArrayLike | None]

_OPEN, _KEPT, _DROPPED = 0, 1, 2
_PARALLEL_ROUNDS = 6


def _flat_until(x: Any, start: Any, step: Any) -> Any:
    """Return the last sample in one direction that is as high as the one at `start`."""
    at = np.int64(start)
    while (at > 0) & (at < len(x) - 1) and x[at + step] == x[start]:
        at += step
    return at


@unchecked_kernel
def _mark_plateaus(x: In, marks: Out) -> None:
    for i in parallel(range(1, len(x) - 1)):
        if (x[i - 1] < x[i]) & (x[i + 1] == x[i]):
            last = _flat_until(x, i, 1)
            if x[min(last + 1, len(x) - 1)] < x[i]:
                marks[(i + last) // 2] = True


@unchecked_kernel
def _find_edges(x: In, peaks: In, edges: Out) -> None:
    for k in parallel(range(len(peaks))):
        edges[0, k], edges[1, k] = _flat_until(x, peaks[k], -1), _flat_until(x, peaks[k], 1)


def _is_near(peaks: Any, k: Any, other: Any, distance: Any) -> Any:
    return (other >= 0) & (other < len(peaks)) and abs(peaks[other] - peaks[k]) < distance


def _contest(peaks: Any, heights: Any, states: Any, k: Any, distance: Any) -> None:
    """Keep a peak, and drop those near it, if no higher one near it is still in the running."""
    wins = states[k] == _OPEN
    for step in (-1, 1):
        other = k + step
        while wins and _is_near(peaks, k, other, distance):
            is_lower = heights[other] < heights[k] if step > 0 else heights[other] <= heights[k]
            wins = is_lower | (states[other] == _DROPPED)
            other += step
    if wins:
        states[k] = _KEPT
        for step in (-1, 1):
            other = k + step
            while _is_near(peaks, k, other, distance):
                states[other] = _DROPPED
                other += step


@unchecked_kernel
def _contest_all(peaks: In, heights: In, turns: In, states: InOut, distance: int, run: int) -> None:
    """Each thread takes a `run` of turns in order. A stale state only puts a decision off."""
    for chunk in groups((len(turns) + run - 1) // run, 128):
        for i in parallel(chunk):
            for turn in range(i * run, min((i + 1) * run, len(turns))):
                _contest(peaks, heights, states, turns[turn], distance)


def _spaced(peaks: Array, heights: Array, distance: int) -> Array:
    """Mark the peaks that stay if the highest are kept first. A few rounds settle nearly all."""
    states, turns = (
        full(len(peaks), _OPEN, np.int32, device=peaks.device),
        positions(peaks, len(peaks)),
    )
    for _ in range(_PARALLEL_ROUNDS):
        _contest_all(peaks, heights, turns, states, distance, 1)
        if not (turns := _at(turns, flatnonzero(_at(states, turns) == _OPEN))).size:
            break
    else:
        ranked = _at(turns, argsort(_at(heights, turns), stable=True))[::-1]
        _contest_all(peaks, heights, ranked, states, distance, len(turns))
    return states == _KEPT


@unchecked_kernel
def _find_bases(x: In, peaks: In, bases: Out, reach: int) -> None:
    """Find the lowest sample on each side, before the signal rises above the peak."""
    for k in parallel(range(len(peaks))):
        peak = peaks[k]
        for side, step in ((0, -1), (1, 1)):
            at, base, lowest, top = peak, peak, x[peak], x[peak]
            end = min(max(peak + step * reach, 0), len(x) - 1) + step
            while at != end and x[at] <= top:
                if x[at] < lowest:
                    base, lowest = at, x[at]
                at += step
            bases[side, k] = base


@unchecked_kernel
def _find_crossings(x: In, peaks: In, lefts: In, rights: In, levels: In, crossings: Out) -> None:
    for k in parallel(range(len(peaks))):
        for side, step in ((0, -1), (1, 1)):
            at, base = peaks[k], rights[k] if side else lefts[k]
            while at != base and levels[k] < x[at]:
                at += step
            back = x.dtype.type(0)
            if x[at] < levels[k]:
                back = (levels[k] - x[at]) / (x[at - step] - x[at])
            crossings[side, k] = x.dtype.type(at) - step * back


def _at(vector: Array, places: Array) -> Array:
    return take(vector, places, mode="clip") if places.size else vector[:0]


class _Peaks:
    """The peaks that are left, and what has been measured of them."""

    def __init__(self, x: Array) -> None:
        self.x, self.properties = x, dict[str, Array]()
        if len(x) < 3:
            self.places = positions(x, 0)
            return
        marks = pad_axis((x[1:-1] > x[:-2]) & (x[1:-1] > x[2:]), 1, 1)
        _mark_plateaus(x, marks)
        self.places = flatnonzero(marks)

    def keep(self, mask: Array) -> None:
        kept = flatnonzero(mask)
        self.places = _at(self.places, kept)
        self.properties = {key: _at(each, kept) for key, each in self.properties.items()}

    def _bound(self, argument: str, bound: Any) -> Array:
        values = as_arrays(self.x, bound)[1] if isinstance(bound, Array) else beside(self.x, bound)
        if values.shape not in ((), self.x.shape):
            raise ValueError(f"find_peaks: a bound of {argument} must be a number, or as long as x")
        return _at(values, self.places) if values.ndim else values

    def keep_within(
        self, argument: str, bounds: Any, least: Array, greatest: Array | None = None
    ) -> None:
        is_pair = isinstance(bounds, tuple | list) or np.shape(bounds) == (2,)
        low, high = bounds if is_pair and len(bounds) == 2 else (bounds, None)
        if low is not None or high is not None:
            above = True if low is None else least >= self._bound(argument, low)
            top = least if greatest is None else greatest
            self.keep(
                asarray(above & (True if high is None else top <= self._bound(argument, high)))
            )

    def pair(self, dtype: Any) -> Array:
        return blank(self.x, (2, len(self.places)), dtype)


def find_peaks(
    x: ArrayLike,
    height: Condition | None = None,
    threshold: Condition | None = None,
    distance: float | None = None,
    prominence: Condition | None = None,
    width: Condition | None = None,
    wlen: float | None = None,
    rel_height: float = 0.5,
    plateau_size: Condition | None = None,
) -> tuple[Array, dict[str, Array]]:
    """Return the indices of the local maxima that meet some conditions, and what was measured.

    A condition is a lower bound or a pair of bounds, each a number, None or an array like `x`.

    Parameters
    ----------
    x : array_like
        A real vector. The middle of a flat top counts as its peak.
    height, threshold, plateau_size : condition, optional
        On a peak's value, its rise above both neighbours, and the length of its flat top.
    distance : float, optional
        Of peaks that are closer than this the higher stays, or of equal ones the later.
    prominence : condition, optional
        On how far the signal must fall before it rises above the peak, in a window of `wlen`.
    width : condition, optional
        On the width at `rel_height` times the prominence below the top.

    Examples
    --------
    >>> peaks, found = find_peaks([0, 5, 4, 9, 0, 3, 0], prominence=2)
    >>> peaks.tolist(), found["prominences"].tolist()
    ([3, 5], [9.0, 3.0])
    """
    name, signal = "find_peaks", asarray(x)
    if signal.ndim != 1 or signal.dtype.kind == "c":
        raise ValueError(
            f"{name}: x must be a real vector, not {signal.dtype} of shape {signal.shape}"
        )
    for argument, value in (("distance", distance), ("wlen", wlen)):
        if value is not None and not (
            real_number(name, argument, value) >= 1 and (argument, value) != ("wlen", 1)
        ):
            raise ValueError(f"{name}: {argument} of {value} is too small to take in a neighbour")
    signal = asarray(signal, beside(signal, []).dtype, "C")
    peaks = _Peaks(signal)
    if plateau_size is not None:
        _find_edges(signal, peaks.places, edges := peaks.pair(np.int64))
        sizes = edges[1] - edges[0] + 1
        peaks.properties |= {
            "plateau_sizes": sizes,
            "left_edges": edges[0],
            "right_edges": edges[1],
        }
        peaks.keep_within("plateau_size", plateau_size, sizes)
    if height is not None:
        peaks.properties["peak_heights"] = heights = _at(signal, peaks.places)
        peaks.keep_within("height", height, heights)
    if threshold is not None:
        left, right = (_at(signal, peaks.places) - _at(signal, peaks.places + k) for k in (-1, 1))
        peaks.properties |= {"left_thresholds": left, "right_thresholds": right}
        peaks.keep_within(
            "threshold", threshold, ufuncs.minimum(left, right), ufuncs.maximum(left, right)
        )
    if distance is not None:
        peaks.keep(
            _spaced(peaks.places, _at(signal, peaks.places), math.ceil(min(distance, len(signal))))
        )
    if prominence is not None or width is not None:
        reach = len(signal) if wlen is None else math.ceil(min(wlen, 2 * len(signal))) // 2
        _find_bases(signal, peaks.places, bases := peaks.pair(np.int64), reach)
        rises = _at(signal, peaks.places) - ufuncs.maximum(*(_at(signal, each) for each in bases))
        peaks.properties |= {"prominences": rises, "left_bases": bases[0], "right_bases": bases[1]}
        peaks.keep_within("prominence", prominence, rises)
    if width is not None:
        share, found = (
            positive_number(name, "rel_height", rel_height, or_zero=True),
            peaks.properties,
        )
        levels, ends = (
            _at(signal, peaks.places) - found["prominences"] * share,
            peaks.pair(signal.dtype),
        )
        _find_crossings(
            signal, peaks.places, found["left_bases"], found["right_bases"], levels, ends
        )
        found |= {
            "widths": ends[1] - ends[0],
            "width_heights": levels,
            "left_ips": ends[0],
            "right_ips": ends[1],
        }
        peaks.keep_within("width", width, found["widths"])
    return peaks.places, peaks.properties
