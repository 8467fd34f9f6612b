"""`fuseray.polyfit`, which lives here because it is a least-squares problem."""

from __future__ import annotations

from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from .._array import Array
from .._array.creation import as_arrays
from .._array.views import broadcast_to
from .._docstrings import link
from .._numpy.delegation import public
from .._numpy.maths.formulas import vander
from ._least_squares import lstsq
from ._norms import norm
from ._systems import inv


@overload
def _polyfit(
    x: ArrayLike, y: ArrayLike, deg: int, rcond: float | None = ..., *, w: ArrayLike = ...
) -> Array: ...
@overload
def _polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = ...,
    full: bool = ...,
    w: ArrayLike = ...,
    cov: bool | str = ...,
) -> Any: ...
def _polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike | None = None,
    cov: bool | str = False,
) -> Any:
    """Return the least-squares polynomial's coefficients, and as asked its fit or covariance."""
    x, y = (each + 0.0 for each in as_arrays(x, y))
    if (deg := int(deg)) < 0:
        raise ValueError(f"polyfit: the degree cannot be {deg}")
    if x.ndim != 1 or not x.size or y.ndim not in (1, 2) or len(x) != len(y):
        raise TypeError(f"polyfit: shapes {x.shape} and {y.shape} are not those of samples")
    rcond = len(x) * float(np.finfo(x.dtype).eps) if rcond is None else rcond
    powers, column = vander(x, deg + 1), (slice(None), *(None,) * (y.ndim - 1))
    if w is not None:
        w = broadcast_to(as_arrays(x, w)[1], x.shape)
        powers, y = powers * w[:, None], y * w[column]
    sizes = norm(powers, axis=0)
    powers = powers / sizes
    solution, residuals, rank, values = lstsq(powers, y, rcond)
    coefficients = solution / sizes[column]
    if full or not cov:
        return (coefficients, residuals, rank, values, rcond) if full else coefficients
    if cov != "unscaled" and len(x) <= deg + 1:
        raise ValueError("polyfit: a scaled covariance needs more samples than coefficients")
    unscaled = inv(powers.T @ powers) / (sizes[:, None] * sizes)
    scale = 1 if cov == "unscaled" else residuals / (len(x) - deg - 1)
    return coefficients, (unscaled if y.ndim == 1 else unscaled[..., None]) * scale


polyfit = public(_polyfit, "polyfit")


link(polyfit, "numpy.polyfit")
