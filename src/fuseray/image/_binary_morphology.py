"""Erosion and dilation of masks, and what is made of them."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arguments import ArgumentError, chosen_axes, per_axis, whole_number
from .._array import Array
from .._array.core import Axis
from .._array.creation import as_arrays, asarray, full
from .._array.operators import select
from .._filtering.rules import GREATEST, LEAST
from .._filtering.sliding import slide
from ._common import real_image
from ._forest import Components, neighbours, structure_over
from ._morphology import Neighbourhood, windows_for
from ._outputs import OutputLike, delivered, requested_dtype


def generate_binary_structure(rank: int, connectivity: int) -> Array:
    """Return the 3 x 3 x ... mask of the pixels within `connectivity` axes of the centre.

    Examples
    --------
    >>> generate_binary_structure(2, 1).astype(int).tolist()
    [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
    """
    name = "generate_binary_structure"
    rank = max(whole_number(name, "rank", rank), 0)
    return asarray(neighbours(rank, max(whole_number(name, "connectivity", connectivity), 1)))


def iterate_structure(
    structure: ArrayLike, iterations: int, origin: ArrayLike | None = None
) -> Any:
    """Return the structure that does in one step what this one does in several.

    With an `origin`, the new one is returned as well.
    """
    name, given = "iterate_structure", asarray(structure)
    if whole_number(name, "iterations", iterations) < 2:
        return given.copy()
    grown = full([iterations * (n - 1) + 1 for n in given.shape], False, device=given.device)
    corners = [(iterations - 1) * (n // 2) for n in given.shape]
    grown[tuple(slice(at, at + n) for at, n in zip(corners, given.shape, strict=True))] = given != 0
    grown = binary_dilation(grown, given, iterations - 1)
    if origin is None:
        return grown
    return grown, [iterations * each for each in per_axis(name, "origin", origin, given.ndim)]


class _Steps:
    """A mask, and the erosion and dilation that the arguments describe."""

    def __init__(
        self,
        name: str,
        input: Any,
        structure: Any,
        origin: Any,
        axes: Any,
        output: Any,
        mask: Any = None,
        border_value: Any = 0,
    ) -> None:
        image, *masks = as_arrays(input, *[] if mask is None else [mask])
        self.name, self.image = name, real_image(name, image).astype(bool, copy=False)
        requested_dtype(name, output, image)
        self.axes, self.border = chosen_axes(name, axes, image.ndim), bool(border_value)
        self.structure: NDArray[np.bool_] = (
            neighbours(len(self.axes), 1) if structure is None else np.asarray(structure, bool)
        )
        if self.structure.ndim != len(self.axes) or not self.structure.size:
            raise ArgumentError(
                f"{name}: structure needs {len(self.axes)} axes, none of them empty, but has "
                f"shape {self.structure.shape}"
            )
        self.origin = per_axis(name, "origin", origin, len(self.axes))
        self.mask = masks[0].astype(bool, copy=False) if masks else None
        if masks and masks[0].shape != image.shape:
            raise ArgumentError(f"{name}: mask has shape {masks[0].shape}, not {image.shape}")

    def _once(self, image: Array, grows: bool) -> Array:
        if not self.structure.any():
            moved = full(image.shape, not grows, device=image.device)
        else:
            shape = Neighbourhood(
                None, self.structure, self.origin, "constant", self.axes, flipped=grows
            )
            rule = GREATEST if grows else LEAST
            windows = windows_for(self.name, image, rule, shape) if self.axes else []
            moved = slide(image, windows, self.border, image.dtype, image.dtype)
        return moved if self.mask is None else select(self.mask, moved, image)

    def _links_neighbours(self) -> bool:
        """Tell whether repeating a step for ever fills connected regions."""
        given, count = self.structure, len(self.axes)
        is_centred = given.shape == (3,) * count and given[(1,) * count] and not any(self.origin)
        return bool(is_centred and (given == np.flip(given)).all())

    def _until_settled(self, image: Array, grows: bool) -> Array:
        if self._links_neighbours() and image.size > 1:
            free = full(image.shape, True, device=image.device) if self.mask is None else self.mask
            regions = Components(free, structure_over(self.structure, self.axes, image.ndim))
            reached = regions.reached_from(self._once(image, grows) == grows)
            return select(reached, grows, image)
        kept = image
        for step in itertools.count(1):
            before, image = image, self._once(image, grows)
            if not (image != before).any():
                break
            # Brent's way to find a cycle: compare with the result of the last power of two.
            if not (image != kept).any():
                raise ValueError(f"{self.name}: with this structure the image never settles")
            kept = kept if step & (step - 1) else image
        return image

    def repeated(self, iterations: Any, *growths: bool) -> Array:
        """For each of `growths` dilate, or if it is false erode, a number of times."""
        image, count = self.image, whole_number(self.name, "iterations", iterations)
        for grows in growths:
            image = self._until_settled(image, grows) if count < 1 else image
            for _ in range(count):
                image = self._once(image, grows)
        return image


def binary_erosion(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    mask: ArrayLike | None = None,
    output: OutputLike = None,
    border_value: int = 0,
    origin: ArrayLike = 0,
    brute_force: bool = False,
    *,
    axes: Axis = None,
) -> Array:
    """Keep the pixels around which the structure lies wholly on non-zero ones.

    Parameters
    ----------
    input : array_like
    structure : array_like, optional
        It is read on the host. By default it covers the neighbours that share a face.
    iterations : int
        Below 1, it goes on until nothing changes.
    mask : array_like, optional
        Only the pixels where it is true may change.
    output, origin, axes
        As for `correlate`. The result is boolean by default.
    border_value : int
        The value of the pixels beyond the border.
    brute_force : bool
        It has no effect.

    Examples
    --------
    >>> binary_erosion([0, 1, 1, 1, 1]).tolist()
    [False, False, True, True, False]
    """
    steps = _Steps("binary_erosion", input, structure, origin, axes, output, mask, border_value)
    return delivered(steps.name, steps.repeated(iterations, False), output)


def binary_dilation(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    mask: ArrayLike | None = None,
    output: OutputLike = None,
    border_value: int = 0,
    origin: ArrayLike = 0,
    brute_force: bool = False,
    *,
    axes: Axis = None,
) -> Array:
    """Put a copy of the structure on each non-zero pixel. See `binary_erosion`.

    Examples
    --------
    >>> binary_dilation([0, 0, 1, 0, 0]).tolist()
    [False, True, True, True, False]
    """
    steps = _Steps("binary_dilation", input, structure, origin, axes, output, mask, border_value)
    return delivered(steps.name, steps.repeated(iterations, True), output)


def binary_opening(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    output: OutputLike = None,
    origin: ArrayLike = 0,
    mask: ArrayLike | None = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Axis = None,
) -> Array:
    """Erode and then dilate, which removes specks and thin bridges. See `binary_erosion`."""
    steps = _Steps("binary_opening", input, structure, origin, axes, output, mask, border_value)
    return delivered(steps.name, steps.repeated(iterations, False, True), output)


def binary_closing(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    output: OutputLike = None,
    origin: ArrayLike = 0,
    mask: ArrayLike | None = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Axis = None,
) -> Array:
    """Dilate and then erode, which fills small holes and gaps. See `binary_erosion`."""
    steps = _Steps("binary_closing", input, structure, origin, axes, output, mask, border_value)
    return delivered(steps.name, steps.repeated(iterations, True, False), output)


def binary_propagation(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    output: OutputLike = None,
    border_value: int = 0,
    origin: ArrayLike = 0,
    *,
    axes: Axis = None,
) -> Array:
    """Dilate within `mask` until nothing changes. See `binary_erosion`.

    Examples
    --------
    >>> binary_propagation([1, 0, 0, 0], mask=[1, 1, 0, 1]).tolist()
    [True, True, False, False]
    """
    steps = _Steps("binary_propagation", input, structure, origin, axes, output, mask, border_value)
    return delivered(steps.name, steps.repeated(0, True), output)


def binary_fill_holes(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    output: OutputLike = None,
    origin: ArrayLike = 0,
    *,
    axes: Axis = None,
) -> Array:
    """Fill the background that the structure cannot reach from the border.

    Examples
    --------
    >>> binary_fill_holes([0, 1, 0, 1, 0]).tolist()
    [False, True, True, True, False]
    """
    name = "binary_fill_holes"
    background = real_image(name, input) == 0
    steps = _Steps(name, background & False, structure, origin, axes, output, background, 1)
    return delivered(name, ~steps.repeated(0, True), output)


def binary_hit_or_miss(
    input: ArrayLike,
    structure1: ArrayLike | None = None,
    structure2: ArrayLike | None = None,
    output: OutputLike = None,
    origin1: ArrayLike = 0,
    origin2: ArrayLike | None = None,
    *,
    axes: Axis = None,
) -> Array:
    """Mark where `structure1` lies wholly on non-zero pixels, and `structure2` on none of them.

    By default `structure2` is the rest of the box of `structure1`, and has the same origin.

    Examples
    --------
    >>> binary_hit_or_miss([1, 0, 1, 1, 0], [0, 1, 0]).tolist()
    [True, False, False, False, False]
    """
    name = "binary_hit_or_miss"
    hits = _Steps(name, input, structure1, origin1, axes, output)
    structure2 = ~hits.structure if structure2 is None else structure2
    origin2 = origin1 if origin2 is None else origin2
    misses = _Steps(name, ~hits.image, structure2, origin2, axes, output, border_value=1)
    return delivered(name, hits.repeated(1, False) & misses.repeated(1, False), output)
