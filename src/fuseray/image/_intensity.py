"""scikit-image's convention for the values of pixels."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from .._array import Array
from .._numpy import ufuncs
from ._common import float_dtype, widest_float


def result_float(image: Array) -> np.dtype[Any]:
    """Return the dtype in which scikit-image computes: float64, but for narrower floats."""
    is_float = image.dtype.kind == "f"
    return float_dtype(image.dtype, image.device) if is_float else widest_float(image.device)


def warn_of_wide_integers(name: str, image: Array, stacklevel: int = 3) -> None:
    """Few images fill 32 bits, and Python's integers get 64, so theirs would all but vanish."""
    if image.dtype.kind in "iu" and image.itemsize >= 4:
        warnings.warn(
            f"{name}: {image.dtype} values are divided by {np.iinfo(image.dtype).max}, as in "
            "scikit-image. Convert the image to floats to keep their scale.",
            stacklevel=stacklevel,
        )


def unit_range(image: Array) -> Array:
    """Convert to `result_float`, with the largest value of an integer dtype becoming 1."""
    floats = image.astype(result_float(image), copy=False)
    if image.dtype.kind not in "iu":
        return floats
    scaled = floats * (1 / np.iinfo(image.dtype).max)
    return scaled if image.dtype.kind == "u" else ufuncs.maximum(scaled, -1)
