"""The matrix exponential: scale the matrix down, sum Taylor's series, and square that.

It takes only products, which are quicker than the solve of a Padé approximant. The bounds are those
of Al-Mohy and Higham, "Computing the action of the matrix exponential".
"""

from __future__ import annotations

import itertools
import math
import operator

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

_REACH = 1.4
"""Up to this size of matrix, 20 terms are exact in double precision, and 15 in single."""
_BLOCK = 5
"""Terms are added in blocks, so that each block takes one product (Paterson and Stockmeyer)."""


def _norms(a: Array) -> Array:
    return abs(a).sum(-2, keepdims=True).max(-1, keepdims=True)


def _powers(a: Array) -> list[Array]:
    return list(itertools.accumulate([a] * _BLOCK, operator.matmul))


def _series(powers: list[Array], degree: int) -> Array:
    a = powers[0]
    terms = [eye(a.shape[-1], dtype=a.dtype, device=a.device), *powers[:-1]]
    total = powers[-1] * (1 / math.factorial(degree))
    for first in range(degree - _BLOCK, -1, -_BLOCK):
        for k in reversed(range(_BLOCK)):
            total = total + terms[k] * (1 / math.factorial(first + k))
        total = powers[-1] @ total if first else total
    return total


@over_leading_axes
def _exponential(a: Array) -> Array:
    is_finite = ufuncs.isfinite(norms := _norms(a))
    powers = _powers(a := select(is_finite, a, 0))
    # This can be far below the norm, and each halving that it spares would cost accuracy.
    size = ufuncs.maximum(*(_norms(powers[k - 1]) ** (1 / k) for k in (_BLOCK - 1, _BLOCK)))
    counts = ufuncs.maximum(ufuncs.ceil(ufuncs.log2(ufuncs.fmin(size, norms) / _REACH)), 0)
    most, largest = asarray([(counts := detached(counts)).max(), detached(size).max()]).tolist()
    a = a * (scale := ufuncs.exp2(-counts))
    has_overflowed = not largest < np.finfo(a.dtype).max ** (0.5 / _BLOCK)
    powers = _powers(a) if has_overflowed else [x * scale**k for k, x in enumerate(powers, 1)]
    result = _series(powers, 15 if a.real.itemsize == 4 else 20)
    # A triangle's diagonal is known exactly, which spares small rates the error of many squarings.
    is_triangle = ~(tril(a, -1).any((-2, -1)) & triu(a, 1).any((-2, -1)))
    is_known = is_triangle[..., None, None] & eye(a.shape[-1], dtype=bool, device=a.device)
    diagonal = a.diagonal(0, -2, -1)[..., None]
    for step in range(int(most)):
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
