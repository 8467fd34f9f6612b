"""Statistics of the pixels that have each label, as in `scipy.ndimage`."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import real_number, whole_number
from .._array import Array
from .._array.creation import as_arrays, asarray
from .._array.operators import select
from .._control.evaluation import eval
from .._numpy import ufuncs
from .._numpy.common import positions
from .._numpy.joining import stack
from .._numpy.manipulation import broadcast_arrays
from .._numpy.sets import unique
from .._numpy.sorting.searching import searchsorted
from .._numpy.sorting.selection import flatnonzero
from .._numpy.sorting.sorts import argsort
from .._numpy.statistics import histograms, quantiles
from .._repeats import replayed
from ._common import real_image, widest_float
from ._groups import Groups, coordinates, pick

_MOST_COUNTED = 1 << 12


class _Selection:
    """The values that are measured. They are one group, unless `index` is a sequence."""

    def __init__(self, name: str, input: Any, labels: Any, index: Any) -> None:
        image, *given = as_arrays(input, *[] if labels is None else [labels])
        if name not in ("sum_labels", "mean", "variance", "standard_deviation"):
            real_image(name, image)
        self.name, self.real = name, widest_float(image.device)
        self.groups: Groups | None = None
        if not given:
            self.shape, self.values = image.shape, image.reshape(-1)
            self.places = positions(image, image.size)
            return
        image, marks = broadcast_arrays(image, given[0])
        if np.ndim(index):
            self.groups = Groups(marks, index)
            self.places = self.groups.places
        else:
            self.places = flatnonzero(marks > 0 if index is None else marks == index)
        self.shape, self.values = image.shape, pick(image.reshape(-1), self.places)

    def _average(self, values: Array) -> Array:
        total = values.sum(dtype=np.result_type(self.real, 1j if values.dtype.kind == "c" else 1))
        return total / total.dtype.type(values.size)

    def mean(self) -> Array:
        if groups := self.groups:
            return groups.asked(groups.mean(self.values))
        return self._average(self.values)

    def variance(self) -> Array:
        if groups := self.groups:
            return groups.asked(groups.variance(self.values))
        mean = self.mean()
        deviations = self.values.astype(mean.dtype) - mean
        return self._average((deviations * deviations.conj()).real)

    def _check_has_values(self) -> None:
        if not self.values.size:
            raise ValueError(f"{self.name}: no pixel has the label")

    def extreme(self, is_greatest: bool) -> Array:
        if groups := self.groups:
            found = groups.extreme("maximum" if is_greatest else "fmin", self.values)
            return groups.asked(select(groups.sizes > 0, found, found.dtype.type(0)))
        self._check_has_values()
        return self.values.max() if is_greatest else self.values.min()

    def position(self, is_greatest: bool) -> Any:
        if groups := self.groups:
            found = groups.extreme("maximum" if is_greatest else "fmin", self.values)
            places = groups.asked(groups.place_of(self.values, found, is_last=is_greatest))
        else:
            self._check_has_values()
            places = pick(
                self.places, self.values.argmax() if is_greatest else self.values.argmin()
            )
        return _tuples(np.unravel_index(np.asarray(places), self.shape))


def _tuples(columns: Any) -> Any:
    """Turn a number for each axis into a tuple, or an array for each into a list of tuples."""
    rows = np.asarray(columns)
    return (
        tuple(rows.tolist())
        if rows.ndim < 2
        else list(zip(*rows.reshape(len(rows), -1).tolist(), strict=True))
    )


def sum_labels(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> Array:
    """Return the sum of the pixels that have each label.

    Parameters
    ----------
    input : array_like
    labels : array_like, optional
        It is broadcast against `input`. Without it, all pixels are one group.
    index : number or sequence of numbers, optional
        The labels to measure, which are read on the host. Without it, all pixels with a positive
        label are one group.

    Examples
    --------
    >>> sum_labels([1, 2, 3, 4], [1, 1, 0, 2], [1, 2]).tolist()
    [3.0, 4.0]
    """
    chosen = _Selection("sum_labels", input, labels, index)
    groups = chosen.groups
    return groups.asked(groups.sum(chosen.values)) if groups else chosen.values.sum()


def mean(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> Array:
    """Return the mean for each label, or NaN if no pixel has it. See `sum_labels`."""
    return _Selection("mean", input, labels, index).mean()


def variance(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> Array:
    """Return the mean square distance from the mean for each label. See `sum_labels`."""
    return _Selection("variance", input, labels, index).variance()


def standard_deviation(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> Array:
    """Return the root of the `variance` for each label."""
    return ufuncs.sqrt(_Selection("standard_deviation", input, labels, index).variance())


def minimum(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> Array:
    """Return the least value for each label, or 0 if no pixel has it. See `sum_labels`."""
    return _Selection("minimum", input, labels, index).extreme(False)


def maximum(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> Array:
    """Return the greatest value for each label, or 0 if no pixel has it. See `sum_labels`."""
    return _Selection("maximum", input, labels, index).extreme(True)


def median(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> Array:
    """Return the median for each label, or NaN if no pixel has it. See `sum_labels`."""
    chosen = _Selection("median", input, labels, index)
    groups = chosen.groups
    return groups.asked(groups.median(chosen.values)) if groups else quantiles.median(chosen.values)


def minimum_position(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> Any:
    """Return where each label has its `minimum`, as a tuple or a list of them.

    Examples
    --------
    >>> minimum_position([[4, 2], [3, 9]], [[1, 1], [2, 2]], [1, 2])
    [(0, 1), (1, 0)]
    """
    return _Selection("minimum_position", input, labels, index).position(False)


def maximum_position(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> Any:
    """Return where each label has its `maximum`, as a tuple or a list of them."""
    return _Selection("maximum_position", input, labels, index).position(True)


def extrema(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> tuple[Array, Array, Any, Any]:
    """Return the `minimum`, the `maximum`, the `minimum_position` and the `maximum_position`."""
    chosen = _Selection("extrema", input, labels, index)
    return (
        chosen.extreme(False),
        chosen.extreme(True),
        chosen.position(False),
        chosen.position(True),
    )


def center_of_mass(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> Any:
    """Return each label's mean position, weighted by `input`, as a tuple or a list of them.

    Examples
    --------
    >>> center_of_mass([[0, 1], [0, 3]])
    (0.75, 1.0)
    """
    chosen = _Selection("center_of_mass", input, labels, index)
    groups, masses = chosen.groups, chosen.values.astype(chosen.real)

    def total(values: Array) -> Array:
        return groups.asked(groups.sum(values)) if groups else values.sum()

    places = coordinates(chosen.places, chosen.shape)
    moments = [total(masses * each.astype(chosen.real)) for each in places]
    return _tuples(stack(moments) / total(masses)) if moments else ()


def histogram(
    input: ArrayLike,
    min: float,
    max: float,
    bins: int,
    labels: ArrayLike | None = None,
    index: ArrayLike | None = None,
) -> Any:
    """Count each label's values in equal bins from `min` to `max`. See `sum_labels`.

    For a sequence of labels, the result is a NumPy array of objects: the counts of each label, or
    None if no pixel has it.

    Examples
    --------
    >>> histogram([0.1, 0.2, 0.7, 0.9], 0, 1, 2, [1, 1, 1, 2], 1).tolist()
    [2, 1]
    """
    name = "histogram"
    chosen, bins = _Selection(name, input, labels, index), whole_number(name, "bins", bins, 1)
    edges = np.linspace(real_number(name, "min", min), real_number(name, "max", max), bins + 1)
    if not (groups := chosen.groups):
        return histograms.histogram(chosen.values, edges)[0]
    values = chosen.values.astype(chosen.real)
    own = searchsorted(asarray(edges[1:-1], chosen.real, device=values.device), values, "right")
    is_inside = (values >= float(edges[0])) & (values <= float(edges[-1]))
    keys = groups.slots * (bins + 1) + select(is_inside, own, bins)
    counts = histograms.bincount(keys, minlength=groups.count * (bins + 1))
    table = groups.asked(counts.reshape(-1, bins + 1)[:, :bins]).reshape(-1, bins)
    eval(table)
    found = np.empty(np.asarray(index).shape, object)
    for at in np.flatnonzero(np.asarray(groups.asked(groups.sizes))).tolist():
        found.flat[at] = table[at]
    return found


def _whole_labels(name: str, labels: Any) -> Array:
    marks = asarray(labels)
    if marks.dtype.kind not in "biu":
        raise TypeError(f"{name}: the labels must be integers, not {marks.dtype}")
    return marks


def find_objects(input: ArrayLike, max_label: int = 0) -> list[tuple[slice, ...] | None]:
    """Return the box of each label from 1 to `max_label`, or None if no pixel has that label.

    By default it goes up to the greatest label.

    Examples
    --------
    >>> find_objects([0, 2, 2, 0])
    [None, (slice(1, 3, None),)]
    """
    labels = _whole_labels("find_objects", input)
    count = whole_number("find_objects", "max_label", max_label)
    if count < 1:
        count = int(labels.max()) if labels.size else 0
    if not labels.ndim or count < 1:
        return [() if labels == k + 1 else None for k in range(count)]
    corners = np.asarray(Groups(labels, range(1, count + 1)).boxes()).T
    lows, highs = corners[: labels.ndim].tolist(), corners[labels.ndim :].tolist()
    boxes: list[Any] = list(zip(*map(map, itertools.repeat(slice), lows, highs), strict=True))
    for at in np.flatnonzero(corners[-1] == 0).tolist():
        boxes[at] = None
    return boxes


@replayed
def _by_value(
    values: Array, places: Array | None, low: int, count: int, shape: tuple[int, ...]
) -> list[Array]:
    """Sort places by `count` values from `low` on. Return their starts, then the coordinates."""
    # Narrow keys take fewer passes to sort.
    eval(keys := (values - low).astype(np.min_scalar_type(count - 1)))
    order = argsort(keys, stable=True)
    starts = searchsorted(pick(keys, order), positions(keys, count).astype(keys.dtype))
    eval(columns := coordinates(order if places is None else pick(places, order), shape))
    return [starts, *columns]


def value_indices(
    arr: ArrayLike, *, ignore_value: int | None = None
) -> dict[Any, tuple[Array, ...]]:
    """Return, for each value in an array of integers, what `nonzero(arr == value)` would."""
    labels = asarray(arr)
    if labels.dtype.kind not in "iu":
        raise ValueError(f"value_indices: arr must hold integers, not {labels.dtype}")
    values, places = labels.reshape(-1), None
    if ignore_value is not None:
        values = pick(values, places := flatnonzero(values != ignore_value))
    if not values.size:
        return {}
    eval(values)
    low, high = asarray([values.min(), values.max()]).tolist()
    if high - low < _MOST_COUNTED:
        kinds = np.array(range(low, high + 1), values.dtype)
    else:
        distinct = unique(values)
        kinds, values, low = np.asarray(distinct), searchsorted(distinct, values), 0
    starts, *columns = _by_value(values, places, low, len(kinds), labels.shape)
    bounds = itertools.pairwise([*starts.tolist(), len(values)])
    return {
        kind: tuple(column[start:stop] for column in columns)
        for kind, (start, stop) in zip(kinds, bounds, strict=True)
        if start < stop
    }
