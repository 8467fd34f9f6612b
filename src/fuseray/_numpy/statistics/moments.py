"""Weighted moments and covariance, as fused reductions."""

from __future__ import annotations

from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..._array import Array
from ..._array.core import Axis
from ..._array.creation import as_arrays, asarray, full
from ..._array.elementwise import clip, deliver
from ..._array.views import axes_of, broadcast_to, moveaxis
from .. import reductions, ufuncs
from ..joining import concatenate
from ..manipulation import atleast_2d


def count_nonzero(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """Count the elements that are not zero."""
    return asarray(a).astype(bool, copy=False).sum(axis, keepdims=keepdims)


def ptp(a: ArrayLike, axis: Axis = None, out: Array | None = None, keepdims: bool = False) -> Array:
    """Return the largest element less the smallest."""
    a = asarray(a)
    return deliver("ptp", a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims), out)


def aligned(a: Any, weights: Any, axis: Axis) -> tuple[Array, Array]:
    """Return the data, and weights of its shape."""
    a, weights = as_arrays(a, weights)
    if weights.shape != a.shape:
        if axis is None:
            raise TypeError(f"weights of shape {weights.shape} for shape {a.shape} need an axis")
        axes = axes_of(axis, a.ndim)
        if weights.shape != tuple(a.shape[i] for i in axes):
            raise ValueError(
                f"weights of shape {weights.shape} do not match axis {axis} of {a.shape}"
            )
        weights = moveaxis(weights[(None,) * (a.ndim - len(axes))], range(-len(axes), 0), axes)
    return a, broadcast_to(weights, a.shape)


def _promoted(a: Any, weights: Any, axis: Axis) -> tuple[Array, Array]:
    """Like `aligned`, with both in the dtype of their weighted mean."""
    a, weights = aligned(a, weights, axis)
    dtype = np.result_type(a.dtype, weights.dtype, *[np.float64] * (a.dtype.kind in "biu"))
    return a.astype(dtype, copy=False), weights.astype(dtype, copy=False)


def _total_weight(weights: Array, axis: Axis, keepdims: bool) -> Array:
    total = weights.sum(axis, keepdims=keepdims)
    if (total == 0).any():
        raise ZeroDivisionError("the weights add up to zero")
    return total


@overload
def average(
    a: ArrayLike,
    axis: Axis = ...,
    weights: ArrayLike = ...,
    returned: Literal[False] = ...,
    *,
    keepdims: bool = ...,
) -> Array: ...
@overload
def average(
    a: ArrayLike,
    axis: Axis = ...,
    weights: ArrayLike = ...,
    returned: bool = ...,
    *,
    keepdims: bool = ...,
) -> Any: ...
def average(
    a: ArrayLike,
    axis: Axis = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """Return the weighted mean, and with `returned` the sum of the weights too."""
    if weights is None:
        a = asarray(a)
        mean = a.mean(axis, keepdims=keepdims)
        total = full(mean.shape, reductions.count(a, axis), mean.dtype, device=a.device)[()]
    else:
        a, weights = _promoted(a, weights, axis)
        total = _total_weight(weights, axis, keepdims)
        mean = (a * weights).sum(axis, keepdims=keepdims) / total
    return (mean, total) if returned else mean


def mean_var(
    a: ArrayLike,
    axis: Axis = None,
    weights: ArrayLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
) -> tuple[Array, Array]:
    """Return the mean and the variance.

    Parameters
    ----------
    a, axis, weights, keepdims
        As for `average`.
    ddof : float
        The divisor of the variance is the sum of the weights, or the count, less this.

    Returns
    -------
    mean, variance : Array

    Examples
    --------
    >>> [float(each) for each in mean_var([0, 4], weights=[3, 1])]
    [1.0, 3.0]
    """
    if weights is None:
        a = asarray(a)
        mean = a.mean(axis, keepdims=True)
        variance = a.var(axis, ddof=ddof, keepdims=True, mean=mean)
    else:
        a, weights = _promoted(a, weights, axis)
        total = _total_weight(weights, axis, True)
        mean = (a * weights).sum(axis, keepdims=True) / total
        deviation = a - mean
        squares = (deviation * deviation.conj() * weights).real
        variance = squares.sum(axis, keepdims=True) / ufuncs.maximum(total.real - ddof, 0)
    if keepdims:
        return mean, variance
    axes = axes_of(axis, a.ndim)
    return mean.squeeze(axes)[()], variance.squeeze(axes)[()]


def weighted_var(
    a: ArrayLike, weights: ArrayLike, axis: Axis = None, *, keepdims: bool = False
) -> Array:
    """Return the weighted mean of the squared distances to the weighted mean.

    `a`, `weights`, `axis` and `keepdims` are as for `average`.
    """
    return mean_var(a, axis, weights, keepdims=keepdims)[1]


def _observation_weights(name: str, given: Any, like: Array, whole: bool) -> Array:
    weights = as_arrays(like, given)[1].astype(like.real.dtype)
    if weights.shape != like.shape[1:]:
        raise RuntimeError(
            f"cov: {name} of shape {weights.shape} do not match {like.shape[1]} observations"
        )
    if whole and (weights != ufuncs.rint(weights)).any():
        raise TypeError("cov: fweights must be whole numbers")
    if (weights < 0).any():
        raise ValueError(f"cov: {name} cannot be negative")
    return weights


def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """Return the covariance matrix of variables that are rows, or columns if not `rowvar`."""
    given = as_arrays(m, *([] if y is None else [y]))
    if any(each.ndim > 2 for each in given):
        raise ValueError("cov: the data has more than two axes")
    if dtype is None:
        real = np.float64 if given[0].device.has_float64 else np.float32
        dtype = np.result_type(real, *(each.dtype for each in given))
    x = concatenate(
        [atleast_2d(each if rowvar else each.T) for each in given], dtype=dtype, casting="unsafe"
    )
    if ddof is not None and ddof != int(ddof):
        raise ValueError(f"cov: ddof must be a whole number, not {ddof}")
    ddof = int(not bias) if ddof is None else ddof
    weights: Any = None
    if fweights is not None:
        weights = _observation_weights("fweights", fweights, x, whole=True)
    if aweights is not None:
        aweights = _observation_weights("aweights", aweights, x, whole=False)
        weights = aweights if weights is None else weights * aweights
    mean, total = average(x, 1, weights, returned=True, keepdims=True)
    centred, total = x - mean, total[:1, :1].real
    freedom = total - (ddof if aweights is None else ddof * (weights * aweights).sum() / total)
    other = centred.conj() if weights is None else centred.conj() * weights
    return (centred @ other.T / ufuncs.maximum(freedom, 0)).squeeze()


def corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> Array:
    """Return the matrix of Pearson's correlation coefficients."""
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = ufuncs.sqrt(c.diagonal().real)
    c = c / deviations[:, None] / deviations
    real = clip(c.real, -1, 1)
    return ufuncs.make_complex(real, clip(c.imag, -1, 1)) if c.dtype.kind == "c" else real
