"""Resize an image as scikit-image does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import one_of, per_axis, real_number
from .._array import Array
from .._array.creation import as_shape
from .._array.operators import select
from .._numpy import ufuncs
from .._numpy.statistics.missing import nanmax, nanmin
from ._common import real_image
from ._intensity import result_float, unit_range, warn_of_wide_integers
from ._interpolation import Interpolation
from ._lines import Line, edge_to_edge
from ._outputs import number_as
from ._smoothing import gaussian_filter

_MODES = {
    "constant": "grid-constant", "edge": "nearest", "symmetric": "reflect", "reflect": "mirror",
    "wrap": "grid-wrap",
}  # fmt: skip


def resize(
    image: ArrayLike,
    output_shape: Sequence[int],
    order: int | str | None = None,
    mode: str | None = None,
    cval: float = 0,
    clip: bool = True,
    preserve_range: bool = False,
    anti_aliasing: bool | None = None,
    anti_aliasing_sigma: ArrayLike | None = None,
    *,
    sampling: str = "centers",
) -> Array:
    """Return an image of `output_shape`, from which a last axis of channels may be left out.

    Parameters
    ----------
    order : int or str, optional
        A spline's degree or a method's name. The default is 1, and 0 for booleans.
    mode : {"reflect", "symmetric", "edge", "wrap", "constant"}
        The border, as in `numpy.pad`. The default is "reflect".
    clip : bool
        Whether to keep the result within the range of the input's values.
    preserve_range : bool
        Above order 0 integers become floats, by default with the dtype's largest value as 1.
    anti_aliasing : bool, optional
        Whether to blur first. By default that is done when an axis shrinks, but not to booleans,
        nor to integers at order 0. `anti_aliasing_sigma` defaults to `(old / new length - 1) / 2`.
    sampling : {"centers", "arrayfire"}
        ArrayFire reads pixel `i` at `i * old / new length`, with no half-pixel shift. With it,
        `mode` defaults to "edge" and `anti_aliasing` to False.

    Examples
    --------
    >>> fr.image.resize([0.0, 4], [4], mode="edge").tolist()
    [0.0, 1.0, 3.0, 4.0]
    >>> fr.image.resize([0.0, 4], [4], sampling="arrayfire").tolist()
    [0.0, 2.0, 4.0, 4.0]
    """
    image, shape = _matched(real_image("resize", image, 1), _lengths(output_shape))
    is_centred = one_of("resize", "sampling", sampling, ("centers", "arrayfire")) == "centers"
    default_mode, kind = "reflect" if is_centred else "edge", image.dtype.kind
    border = _MODES[one_of("resize", "mode", default_mode if mode is None else mode, list(_MODES))]
    order = int(kind != "b") if order is None else order
    copies = order in (0, "nearest", "lower")
    if kind == "b" and (anti_aliasing or not copies):
        raise ValueError(
            "resize: booleans take only order 0 without anti_aliasing; convert them first"
        )
    if anti_aliasing is None:
        shrinks = any(new < old for old, new in zip(image.shape, shape, strict=True))
        anti_aliasing = is_centred and shrinks and (kind == "f" or not copies)
    if not copies and not preserve_range:
        warn_of_wide_integers("resize", image)
        image = unit_range(image)
    elif kind == "f" or not copies:
        image = image.astype(result_float(image), copy=False)
    blurred = image
    if anti_aliasing and all(shape):
        blurred = gaussian_filter(
            image, _sigmas(anti_aliasing_sigma, image.shape, shape), mode=border, cval=cval
        )
    lines = {
        axis: edge_to_edge(old, new) if is_centred else Line(new, scale=old, divisor=new)
        for axis, (old, new) in enumerate(zip(image.shape, shape, strict=True))
    }
    result = Interpolation("resize", blurred, None, order, border, cval, True).along_lines(lines)
    if not clip or not result.size or (copies and not anti_aliasing):
        return result
    return _clipped(result, image, cval if mode == "constant" else None)


def _lengths(output_shape: Any) -> tuple[int, ...]:
    """Take whole floats too, as scikit-image does, since shapes are often computed."""
    lengths = [real_number("resize", "output_shape", each) for each in np.atleast_1d(output_shape)]
    if not all(each.is_integer() for each in lengths):
        raise ValueError(f"resize: output_shape needs whole numbers, not {lengths}")
    return as_shape([int(each) for each in lengths])


def _matched(image: Array, shape: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
    """Give the image and the shape the same number of axes."""
    if len(shape) < image.ndim - 1:
        raise ValueError(
            f"resize: output_shape {shape} needs a length for each axis of shape {image.shape}, "
            "but for a last axis of channels"
        )
    shape += image.shape[len(shape) :]
    if all(shape) and not image.size:
        raise ValueError(f"resize: an image of shape {image.shape} has no pixels to fill {shape}")
    return image[(..., *(None,) * (len(shape) - image.ndim))], shape


def _sigmas(given: Any, old: tuple[int, ...], new: tuple[int, ...]) -> list[float]:
    if given is None:
        return [max(before / after - 1, 0) / 2 for before, after in zip(old, new, strict=True)]
    sigmas = per_axis("resize", "anti_aliasing_sigma", given, len(new))
    if min(sigmas) < 0:
        raise ValueError(f"resize: anti_aliasing_sigma cannot be negative, as in {sigmas}")
    return sigmas


def _clipped(result: Array, image: Array, cval: float | None) -> Array:
    """Clip to the image's range, widened to `cval` if the result's range takes that in."""
    low, high = nanmin(image), nanmax(image)
    if cval is not None:
        shows = (nanmin(result) <= cval) & (cval <= nanmax(result))
        fill = number_as(cval, image.dtype)
        low, high = (
            select(shows & (fill < low), fill, low),
            select(shows & (fill > high), fill, high),
        )
    clipped: Array = ufuncs.minimum(ufuncs.maximum(result, low), high)
    return clipped
