"""The matrix exponential: scale the matrix down, take a Padé approximant, and square that.

See Al-Mohy and Higham, "A new scaling and squaring algorithm for the matrix exponential".
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._array import Array
from .._array.batching import over_leading_axes
from .._array.cells import detached
from .._array.creation import asarray
from .._array.operators import select
from .._control.evaluation import eval
from .._numpy import ufuncs
from .._numpy.creation import eye, tril, triu
from ._common import matrices
from ._systems import solve

_REACH = {(4, 7): 3.92, (8, 7): 0.95, (8, 13): 4.25}
"""By item size and degree, the size of matrix up to which the approximant is exact to rounding."""


def _norms(a: Array) -> Array:
    return abs(a).sum(-2, keepdims=True).max(-1, keepdims=True)


def _halvings(a: Array, size: Array, degree: int, reach: float) -> Array:
    """`size` can be far below the norm. Halve further if the first term left out would show."""
    norms, tiny = _norms(a), float(np.finfo(a.dtype).tiny)
    count, most = (ufuncs.maximum(ufuncs.ceil(ufuncs.log2(x / reach)), 0) for x in (size, norms))
    if not (count < most).any():
        return most
    shares = abs(a) / ufuncs.maximum(norms, tiny)
    sums = shares.sum(-2, keepdims=True)
    for _ in range(2 * degree):
        sums = sums @ shares
    share = 2 / (
        math.comb(2 * degree, degree)
        * math.factorial(2 * degree + 1)
        * float(np.finfo(a.dtype).eps)
    )
    needed = ufuncs.log2(norms) + (ufuncs.log2(sums.max(-1, keepdims=True)) + math.log2(share)) / (
        2 * degree
    )
    return ufuncs.fmin(ufuncs.maximum(count, ufuncs.ceil(needed)), most)


def _even_powers(a: Array) -> list[Array]:
    square = a @ a
    return [square, fourth := square @ square, fourth @ square]


@over_leading_axes
def _exponential(a: Array) -> Array:
    is_finite = ufuncs.isfinite(_norms(a))
    a, width = select(is_finite, a, 0), a.real.itemsize
    powers = _even_powers(a)
    size = ufuncs.maximum(_norms(powers[1]) ** (1 / 4), _norms(powers[2]) ** (1 / 6))
    has_overflowed = not ufuncs.isfinite(size).all()
    degree = 7 if width == 4 or _norms(a).max() <= _REACH[8, 7] else 13
    counts = _halvings(a, ufuncs.fmin(size, _norms(a)), degree, _REACH[width, degree])
    scale = ufuncs.exp2(-(counts := detached(counts)))
    a = a * scale
    powers = (
        _even_powers(a)
        if has_overflowed
        else [x * scale ** (2 * k + 2) for k, x in enumerate(powers)]
    )
    weights = [math.comb(degree, k) / math.perm(2 * degree, k) for k in range(degree + 1)]

    def series(terms: list[float]) -> Any:
        low, high = (
            sum(w * x for w, x in zip(part, powers, strict=False))
            for part in (terms[1:4], terms[4:])
        )
        total = terms[0] * eye(a.shape[-1], dtype=a.dtype, device=a.device) + low
        return total + powers[2] @ high if terms[4:] else total

    even, odd = series(weights[::2]), a @ series(weights[1::2])
    result = solve(even - odd, even + odd)
    # A triangle's diagonal is known exactly, which spares small rates the error of many squarings.
    is_triangle = ~(tril(a, -1).any((-2, -1)) & triu(a, 1).any((-2, -1)))
    is_known = is_triangle[..., None, None] & eye(a.shape[-1], dtype=bool, device=a.device)
    diagonal = a.diagonal(0, -2, -1)[..., None]
    for step in range(int(counts.max())):
        eval(exact := ufuncs.exp(diagonal := diagonal * 2), diagonal)
        result = select(counts > step, select(is_known, exact, result @ result), result)
    return select(is_finite, result, np.nan)


def expm(A: ArrayLike) -> Array:
    """Return the exponential of each matrix.

    Examples
    --------
    >>> expm([[0, 3], [0, 0]]).round(9).tolist()
    [[1.0, 3.0], [0.0, 1.0]]
    """
    given = asarray(A)
    a = matrices(
        "expm", given.reshape(1, 1) if given.size == 1 and given.ndim < 2 else given, square=True
    )
    return ufuncs.exp(a) if not a.size or a.shape[-1] == 1 else _exponential(a)
