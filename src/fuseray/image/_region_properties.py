"""A table of the size, place, shape and brightness of labelled regions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import one_of, per_axis, positive_number
from .._array import Array
from .._array.creation import as_arrays, asarray
from .._array.operators import select
from .._control.evaluation import eval
from .._numpy import ufuncs
from .._numpy.indexing.segments import run_starts
from .._numpy.joining import stack
from .._numpy.padding import pad
from .._numpy.sets import unique
from ..linalg import eigvalsh
from ._groups import Groups, pick

_ROOT_2 = math.sqrt(2)
_OUTLINE_LENGTHS = {
    (2, 0): 1, (3, 0): 1, (2, 1): 1, (3, 1): 1, (2, 2): 1, (3, 2): 1,
    (0, 2): _ROOT_2, (1, 3): _ROOT_2, (1, 1): (1 + _ROOT_2) / 2, (1, 2): (1 + _ROOT_2) / 2,
}  # fmt: skip
"""What a pixel of an outline adds to it, by how many others touch its sides and its corners."""


def _last_axis(columns: Any) -> Array:
    return stack(list(columns), -1)


class _Regions:
    """Each public attribute is a property of scikit-image, with a row for each slot."""

    def __init__(self, labels: Array, intensities: Array | None, spacing: list[float]) -> None:
        self._labels, self._intensities, self._spacing = labels, intensities, spacing
        flat = labels.reshape(-1)
        self._present = unique(flat[run_starts(flat) & (flat > 0)]).astype(np.int64)
        self._groups = Groups(labels, self._present)
        self._real = self._groups.real

    def _need_plane(self, name: str) -> None:
        if self._labels.ndim != 2:
            raise NotImplementedError(f"regionprops_table: {name} needs an image with 2 axes")

    def _per_channel(self, measure: Any) -> Array:
        if (image := self._intensities) is None:
            raise AttributeError("regionprops_table: that property needs an intensity_image")
        if image.ndim == self._labels.ndim:
            return measure(self._groups.values(image).astype(self._real))
        planes = (image[..., channel] for channel in range(image.shape[-1]))
        return _last_axis(measure(self._groups.values(each).astype(self._real)) for each in planes)

    @cached_property
    def _points(self) -> list[Array]:
        pairs = zip(self._groups.coordinates, self._spacing, strict=True)
        return [places.astype(self._real) * step for places, step in pairs]

    @cached_property
    def _corner(self) -> Array:
        ndim = self._labels.ndim
        return _last_axis(
            self.bbox[:, k].astype(self._real) * self._spacing[k] for k in range(ndim)
        )

    def _offsets(self, origins: Array) -> list[Array]:
        return [each - self._groups.spread(origins[:, k]) for k, each in enumerate(self._points)]

    def _moments(self, origins: Array) -> Array:
        offsets, ndim = self._offsets(origins), self._labels.ndim
        terms = (
            math.prod(
                (x for x, n in zip(offsets, powers, strict=True) for _ in range(n)),
                start=offsets[0] * 0 + 1,
            )
            for powers in itertools.product(range(4), repeat=ndim)
        )
        return _last_axis(map(self._groups.sum, terms)).reshape(self._groups.count, *(4,) * ndim)

    @property
    def num_pixels(self) -> Array:
        return self._groups.sizes

    @property
    def area(self) -> Array:
        return self.num_pixels.astype(self._real) * math.prod(self._spacing)

    @cached_property
    def bbox(self) -> Array:
        return self._groups.boxes()

    @property
    def area_bbox(self) -> Array:
        ndim = self._labels.ndim
        pixels = (self.bbox[:, ndim:] - self.bbox[:, :ndim]).prod(1)
        return pixels.astype(self._real) * math.prod(self._spacing)

    @property
    def extent(self) -> Array:
        return self.area / self.area_bbox

    @property
    def equivalent_diameter_area(self) -> Array:
        return (2 * self._labels.ndim * self.area / math.pi) ** (1 / self._labels.ndim)

    @cached_property
    def centroid(self) -> Array:
        return _last_axis(map(self._groups.mean, self._points))

    @property
    def centroid_local(self) -> Array:
        return self.centroid - self._corner

    @property
    def centroid_weighted(self) -> Array:
        def centre(masses: Array) -> Array:
            moments = _last_axis(self._groups.sum(masses * each) for each in self._points)
            return moments / self._groups.sum(masses)[:, None]

        return self._per_channel(centre)

    @property
    def centroid_weighted_local(self) -> Array:
        centres = self.centroid_weighted
        return centres - (self._corner if centres.ndim == 2 else self._corner[..., None])

    @property
    def moments(self) -> Array:
        return self._moments(self._corner)

    @property
    def moments_central(self) -> Array:
        return self._moments(self.centroid)

    @cached_property
    def inertia_tensor(self) -> Array:
        offsets, axes = self._offsets(self.centroid), range(self._labels.ndim)
        pairs = itertools.combinations_with_replacement(axes, 2)
        spread = {(i, j): self._groups.mean(offsets[i] * offsets[j]) for i, j in pairs}
        rows = (
            _last_axis(
                sum(spread[k, k] for k in axes if k != i)
                if i == j
                else -spread[min(i, j), max(i, j)]
                for j in axes
            )
            for i in axes
        )
        return stack(list(rows), 1)

    @cached_property
    def inertia_tensor_eigvals(self) -> Array:
        tensor = self.inertia_tensor
        if self._labels.ndim == 3:
            # A slot that no label has is NaN.
            return ufuncs.maximum(eigvalsh(select(tensor == tensor, tensor, 0))[:, ::-1], 0)
        a, b, c = tensor[:, 0, 0], tensor[:, 0, 1], tensor[:, 1, 1]
        middle, half_gap = (a + c) / 2, ufuncs.hypot((a - c) / 2, b)
        return _last_axis([middle + half_gap, ufuncs.maximum(middle - half_gap, 0)])

    def _axis_length(self, which: int) -> Array:
        """Measure the ellipse or ellipsoid that has the same second moments."""
        values = self.inertia_tensor_eigvals
        if self._labels.ndim == 2:
            return 4 * ufuncs.sqrt(values[:, which])
        return ufuncs.sqrt(10 * ufuncs.maximum(values.sum(1) - 2 * values[:, -1 - which], 0))

    @property
    def axis_major_length(self) -> Array:
        return self._axis_length(0)

    @property
    def axis_minor_length(self) -> Array:
        return self._axis_length(-1)

    @property
    def eccentricity(self) -> Array:
        self._need_plane("eccentricity")
        larger, smaller = self.inertia_tensor_eigvals.T
        return select(larger == 0, 0, ufuncs.sqrt(1 - smaller / larger))

    @property
    def orientation(self) -> Array:
        self._need_plane("orientation")
        tensor = self.inertia_tensor
        a, b, c = tensor[:, 0, 0], tensor[:, 0, 1], tensor[:, 1, 1]
        diagonal = select(b < 0, self._real.type(math.pi / 4), self._real.type(-math.pi / 4))
        return select(a == c, diagonal, ufuncs.arctan2(-2 * b, c - a) / 2)

    @property
    def perimeter(self) -> Array:
        self._need_plane("perimeter")
        if len(set(self._spacing)) > 1:
            raise NotImplementedError("regionprops_table: perimeter needs equal spacings")
        labels, (height, width) = self._labels, self._labels.shape

        def equal_neighbours(image: Array, steps: Sequence[tuple[int, int]]) -> Any:
            framed = pad(image, 1)
            moved = (framed[1 + y : 1 + y + height, 1 + x : 1 + x + width] for y, x in steps)
            return sum((each == image).astype(np.uint8) for each in moved)

        sides, corners = [(0, 1), (1, 0), (0, -1), (-1, 0)], [(1, 1), (1, -1), (-1, 1), (-1, -1)]
        outline = select(equal_neighbours(labels, sides) < 4, labels, labels.dtype.type(0))
        eval(outline)
        kinds = 5 * equal_neighbours(outline, sides) + equal_neighbours(outline, corners)
        table = [_OUTLINE_LENGTHS.get(divmod(kind, 5), 0) for kind in range(25)]
        groups = Groups(outline, self._present)
        lengths = asarray(table, self._real, device=labels.device)
        return groups.sum(pick(lengths, groups.values(kinds).astype(np.int64))) * self._spacing[0]

    @property
    def intensity_min(self) -> Array:
        return self._per_channel(lambda values: self._groups.extreme("minimum", values))

    @property
    def intensity_max(self) -> Array:
        return self._per_channel(lambda values: self._groups.extreme("maximum", values))

    @property
    def intensity_mean(self) -> Array:
        return self._per_channel(self._groups.mean)

    @property
    def intensity_median(self) -> Array:
        return self._per_channel(self._groups.median)

    @property
    def intensity_std(self) -> Array:
        return ufuncs.sqrt(self._per_channel(self._groups.variance))


_PROPERTIES = ["label", *(name for name in vars(_Regions) if not name.startswith("_"))]
_FORMER_NAMES = {
    "bbox_area": "area_bbox", "equivalent_diameter": "equivalent_diameter_area",
    "local_centroid": "centroid_local", "weighted_centroid": "centroid_weighted",
    "major_axis_length": "axis_major_length", "minor_axis_length": "axis_minor_length",
    "max_intensity": "intensity_max", "mean_intensity": "intensity_mean",
    "min_intensity": "intensity_min",
}  # fmt: skip


def regionprops_table(
    label_image: ArrayLike,
    intensity_image: ArrayLike | None = None,
    properties: Sequence[str] = ("label", "bbox"),
    *,
    cache: bool = True,
    separator: str = "-",
    spacing: ArrayLike | None = None,
) -> dict[str, Array]:
    """Measure all labelled regions at once, and return a column for each property.

    Parameters
    ----------
    label_image : array_like of int, with 2 or 3 axes
        Each positive label that occurs gets a row, in ascending order.
    intensity_image : array_like, optional
        It has the same shape, or a further axis of channels.
    properties : sequence of str
        Any of `label`, `num_pixels`, `area`, `bbox`, `area_bbox`, `extent`,
        `equivalent_diameter_area`, `centroid`, `centroid_local`, `centroid_weighted`,
        `centroid_weighted_local`, `moments`, `moments_central`, `inertia_tensor`,
        `inertia_tensor_eigvals`, `axis_major_length`, `axis_minor_length`, `eccentricity`,
        `orientation`, `perimeter`, and `intensity_` with `min`, `max`, `mean`, `median` or `std`.
    cache : bool
        It has no effect.
    separator : str
        A property with several numbers has a column for each, such as "centroid-0".
    spacing : float or sequence of float, optional
        The distance between pixels along each axis.

    Examples
    --------
    >>> table = regionprops_table([[1, 1, 0], [0, 0, 3]], properties=["label", "area"])
    >>> table["label"].tolist(), table["area"].tolist()
    ([1, 3], [2.0, 1.0])
    """
    name = "regionprops_table"
    labels, *given = as_arrays(label_image, *[] if intensity_image is None else [intensity_image])
    if labels.dtype.kind not in "iu" or labels.ndim not in (2, 3):
        raise TypeError(
            f"{name}: the labels must be integers with 2 or 3 axes, not {labels.dtype} of shape "
            f"{labels.shape}. `label` numbers the regions of a mask."
        )
    if given and labels.shape not in (given[0].shape, given[0].shape[:-1]):
        raise ValueError(f"{name}: intensities of shape {given[0].shape} do not fit {labels.shape}")
    steps = per_axis(name, "spacing", 1 if spacing is None else spacing, labels.ndim)
    regions = _Regions(
        labels, given[0] if given else None, [positive_number(name, "spacing", x) for x in steps]
    )
    table = {}
    for title in properties:
        own = one_of(name, "a property", _FORMER_NAMES.get(title, title), _PROPERTIES)
        rows = regions._present if own == "label" else regions._groups.asked(getattr(regions, own))
        for at in np.ndindex(rows.shape[1:]):
            table[separator.join([title, *map(str, at)])] = rows[(..., *at)].copy()
    return table
