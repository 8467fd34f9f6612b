"""Combinations of a grey erosion and a dilation.

Their arguments are those of `grey_erosion`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._array import Array
from .._array.core import Axis
from .._filtering.rules import GREATEST, LEAST
from .._numpy import ufuncs
from ._common import real_image
from ._morphology import Neighbourhood, by_order
from ._outputs import OutputLike, converted, delivered, holding, limits, requested_dtype


class _Steps:
    """An image, and the erosion and dilation that the arguments describe."""

    def __init__(
        self, name: str, input: Any, shape: Neighbourhood, output: Any, cval: float
    ) -> None:
        self.name, self.shape, self.output, self.cval = name, shape, output, cval
        self.image = real_image(name, input)
        self.wanted = requested_dtype(name, output, self.image)

    def eroded(self, image: Array, output: Any = None) -> Array:
        return by_order(self.name, image, LEAST, self.shape, output, self.cval)

    def dilated(self, image: Array, output: Any = None) -> Array:
        flipped = self.shape._replace(flipped=True)
        return by_order(self.name, image, GREATEST, flipped, output, self.cval)

    def combined(
        self, formula: Callable[..., Array], *parts: Array, gains: tuple[int, int] = (0, 1)
    ) -> Array:
        """Apply a formula whose results lie between two multiples of the width of a dtype's range.

        Integers do not wrap around.
        """
        dtype = np.result_type(*(part.dtype for part in parts))
        if dtype.kind == "f" or (dtype.kind in "iu" and dtype.itemsize == 8 and not gains[0]):
            return delivered(self.name, formula(*parts), self.output)
        low, high = limits(dtype)
        wide = np.int32 if dtype.itemsize < 4 else np.int64
        result = formula(*(part.astype(wide) for part in parts))
        if self.wanted is None:
            result = converted(result, holding(dtype, [gain * (high - low) for gain in gains]))
        return delivered(self.name, result, self.output)


def grey_opening(
    input: ArrayLike,
    size: ArrayLike | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0.0,
    origin: ArrayLike = 0,
    *,
    axes: Axis = None,
) -> Array:
    """Erode and then dilate, which removes bright details that the neighbourhood does not fit in.

    Examples
    --------
    >>> grey_opening([1, 9, 1, 5, 5, 5], 3).tolist()
    [1, 1, 1, 5, 5, 5]
    """
    shape = Neighbourhood(size, footprint, origin, mode, axes, structure)
    steps = _Steps("grey_opening", input, shape, output, cval)
    return steps.dilated(steps.eroded(steps.image), output)


def grey_closing(
    input: ArrayLike,
    size: ArrayLike | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0.0,
    origin: ArrayLike = 0,
    *,
    axes: Axis = None,
) -> Array:
    """Dilate and then erode, which fills dark details that the neighbourhood does not fit in.

    Examples
    --------
    >>> grey_closing([5, 0, 5, 1, 1, 1], 3).tolist()
    [5, 5, 5, 1, 1, 1]
    """
    shape = Neighbourhood(size, footprint, origin, mode, axes, structure)
    steps = _Steps("grey_closing", input, shape, output, cval)
    return steps.eroded(steps.dilated(steps.image), output)


def morphological_gradient(
    input: ArrayLike,
    size: ArrayLike | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0.0,
    origin: ArrayLike = 0,
    *,
    axes: Axis = None,
) -> Array:
    """Return the dilation less the erosion.

    Examples
    --------
    >>> morphological_gradient([1, 1, 5, 5], 3).tolist()
    [0, 4, 4, 0]
    """
    shape = Neighbourhood(size, footprint, origin, mode, axes, structure)
    steps = _Steps("morphological_gradient", input, shape, output, cval)
    return steps.combined(ufuncs.subtract, steps.dilated(steps.image), steps.eroded(steps.image))


def morphological_laplace(
    input: ArrayLike,
    size: ArrayLike | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0.0,
    origin: ArrayLike = 0,
    *,
    axes: Axis = None,
) -> Array:
    """Return the sum of the dilation and the erosion, less twice the image.

    Examples
    --------
    >>> morphological_laplace([1, 1, 5, 5], 3).tolist()
    [0, 4, -4, 0]
    """
    shape = Neighbourhood(size, footprint, origin, mode, axes, structure)
    steps = _Steps("morphological_laplace", input, shape, output, cval)
    parts = steps.dilated(steps.image), steps.eroded(steps.image), steps.image
    return steps.combined(lambda high, low, own: high + low - own - own, *parts, gains=(-1, 1))


def white_tophat(
    input: ArrayLike,
    size: ArrayLike | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0.0,
    origin: ArrayLike = 0,
    *,
    axes: Axis = None,
) -> Array:
    """Return the image less its opening: the bright details, without their background.

    Examples
    --------
    >>> white_tophat([1, 9, 1, 5, 5, 5], 3).tolist()
    [0, 8, 0, 0, 0, 0]
    """
    shape = Neighbourhood(size, footprint, origin, mode, axes, structure)
    steps = _Steps("white_tophat", input, shape, output, cval)
    return steps.combined(ufuncs.subtract, steps.image, steps.dilated(steps.eroded(steps.image)))


def black_tophat(
    input: ArrayLike,
    size: ArrayLike | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0.0,
    origin: ArrayLike = 0,
    *,
    axes: Axis = None,
) -> Array:
    """Return the closing less the image: the dark details, without their background.

    Examples
    --------
    >>> black_tophat([5, 0, 5, 1, 1, 1], 3).tolist()
    [0, 5, 0, 0, 0, 0]
    """
    shape = Neighbourhood(size, footprint, origin, mode, axes, structure)
    steps = _Steps("black_tophat", input, shape, output, cval)
    return steps.combined(ufuncs.subtract, steps.eroded(steps.dilated(steps.image)), steps.image)
