"""Evaluate power series at many points."""

from __future__ import annotations

import operator

from numpy.typing import ArrayLike

from .._array import Array
from .._array.creation import as_arrays, asarray
from .._numpy.manipulation import atleast_1d
from .._numpy.maths import formulas


def _for_each_point(x: ArrayLike, terms: ArrayLike, tensor: bool) -> tuple[Array, Array]:
    points, terms = as_arrays(x, terms)
    terms = atleast_1d(terms if terms.dtype.kind in "fc" else terms.astype(float))
    if type(x) in (int, float, complex):
        points = points.astype((terms[:0] * x).dtype)
    return points, terms[(..., *(None,) * points.ndim)] if tensor else terms


def polyval(x: ArrayLike, c: ArrayLike, tensor: bool = True) -> Array:
    """Return `c[0] + c[1] * x + c[2] * x**2 + ...`.

    Further axes of `c` hold several series. With `tensor`, each is evaluated at every point, and
    otherwise they are broadcast against `x`.

    Examples
    --------
    >>> polyval([0, 1, 2], [1, 0, 3]).tolist()
    [1.0, 4.0, 13.0]
    """
    x, c = _for_each_point(x, c, tensor)
    value = c[-1] + x * 0
    for coefficient in c[-2::-1]:
        value = coefficient + value * x
    return value


def polyvalfromroots(x: ArrayLike, r: ArrayLike, tensor: bool = True) -> Array:
    """Return `(x - r[0]) * (x - r[1]) * ...`. Further axes of `r` are as in `polyval`."""
    x, r = _for_each_point(x, r, tensor)
    if x.ndim >= r.ndim:
        raise ValueError(f"polyvalfromroots: shape {x.shape} needs fewer axes than {r.shape}")
    return (x - r).prod(0)


def polyvander(x: ArrayLike, deg: int) -> Array:
    """Return the powers 0 to `deg` of each element, along a new last axis."""
    if operator.index(deg) < 0:
        raise ValueError(f"polyvander: the degree cannot be {deg}")
    x = atleast_1d(asarray(x)) + 0.0
    powers = formulas.vander(x.reshape(-1), deg + 1, increasing=True)
    return powers.astype(x.dtype, copy=False).reshape(*x.shape, deg + 1)
