"""Products and diagonals under their names in `numpy.linalg`, and BLAS's `gemm`."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._array import Array, views
from .._array.creation import as_arrays, asarray
from .._array.elementwise import deliver
from .._numpy.creation import eye
from .._numpy.products import tensors
from ._common import adjoint, check_matrices
from ._systems import inv


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """Return a read-only view of a diagonal of the last two axes."""
    return views.diagonal(x, offset, -2, -1)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """Add up a diagonal of the last two axes."""
    return diagonal(x, offset=offset).sum(-1, dtype)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Return the outer product of two vectors."""
    a, b = as_arrays(x1, x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"outer: two vectors are needed, not shapes {a.shape} and {b.shape}")
    return tensors.outer(a, b)


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """Return cross products of vectors of three elements."""
    a, b = as_arrays(x1, x2)
    if a.shape[axis] != 3 or b.shape[axis] != 3:
        raise ValueError(f"cross: axis {axis} of shapes {a.shape} and {b.shape} must have length 3")
    return tensors.cross(a, b, axis=axis)


def matrix_power(a: ArrayLike, n: int) -> Array:
    """Raise square matrices to a whole power."""
    base, n = check_matrices("matrix_power", asarray(a), square=True), operator.index(n)
    if not n:
        return views.broadcast_to(
            eye(base.shape[-1], dtype=base.dtype, device=base.device), base.shape
        ).copy()
    result = base = inv(base) if n < 0 else base
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def multi_dot(arrays: Sequence[Any], *, out: Array | None = None) -> Array:
    """Multiply a chain of matrices in the cheapest order. The two ends may be vectors."""
    chain = as_arrays(*arrays)
    if len(chain) < 2:
        raise ValueError("multi_dot: at least two arrays are needed")
    if len(chain) == 2:
        return tensors.dot(chain[0], chain[1], out)
    if any(x.ndim != 2 for x in chain[1:-1]) or not {chain[0].ndim, chain[-1].ndim} <= {1, 2}:
        raise ValueError("multi_dot: matrices are needed, or vectors at the two ends")
    sizes = [len(chain[0]) if chain[0].ndim == 2 else 1, *map(len, chain[1:])]
    sizes.append(chain[-1].shape[1] if chain[-1].ndim == 2 else 1)
    best = {(at, at + 1): (0, at) for at in range(len(chain))}
    for span in range(2, len(chain) + 1):
        for start in range(len(chain) - span + 1):
            stop = start + span
            best[start, stop] = min(
                (
                    best[start, at][0] + best[at, stop][0] + sizes[start] * sizes[at] * sizes[stop],
                    at,
                )
                for at in range(start + 1, stop)
            )

    def product(start: int, stop: int) -> Array:
        cut = best[start, stop][1]
        return chain[start] if cut == start else product(start, cut) @ product(cut, stop)

    return deliver("multi_dot", product(0, len(chain)), out)


def gemm(
    alpha: complex | Array,
    a: ArrayLike,
    b: ArrayLike,
    beta: complex | Array = 0.0,
    c: Array | NDArray[Any] | None = None,
    trans_a: int = 0,
    trans_b: int = 0,
    overwrite_c: bool = False,
) -> Array:
    """Return `alpha * a @ b + beta * c`, which with `overwrite_c` is written into `c`.

    A `trans_a` or `trans_b` of 1 transposes its matrix, and 2 conjugates it as well. With a `beta`
    of zero, the values in `c` are not read.
    """
    if not {trans_a, trans_b} <= {0, 1, 2}:
        raise ValueError(f"gemm: trans_a and trans_b are 0, 1 or 2, not {trans_a} and {trans_b}")
    left, right = (
        adjoint(x) if turn == 2 else x.mT if turn else x
        for x, turn in zip(as_arrays(a, b), (trans_a, trans_b), strict=True)
    )
    result = alpha * (left @ right)
    if c is not None and (isinstance(beta, Array) or beta):
        result = result + beta * as_arrays(left, c)[1]
    return deliver("gemm", result, c if overwrite_c else None)
