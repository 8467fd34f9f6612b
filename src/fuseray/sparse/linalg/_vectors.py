"""What the iterative methods do with vectors. Their few numbers go to the host, to steer by."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._array import Array
from ..._array.creation import asarray
from ..._control.evaluation import eval
from ..._numpy.joining import concatenate
from ..._numpy.products.tensors import vdot
from ._operators import Product


def dots(*pairs: tuple[Array, Array], store: Any = ()) -> list[Any]:
    """Return inner products as Python's numbers, with one wait.

    The same kernel stores the vectors, and those in `store`.
    """
    products = [vdot(a, b) for a, b in pairs]
    eval(products, pairs, store)
    return products[0].reshape(1).tolist() if len(pairs) == 1 else asarray(products).tolist()


def length(x: Array, *store: Array) -> float:
    return math.sqrt(dots((x, x), store=store)[0].real)


def orthogonalized(
    w: Array, basis: Array, weigh: Product | None = None, least_share: float = 1.0
) -> tuple[Array, NDArray[Any], float]:
    """Return `w` less its parts along orthonormal rows, those parts, and the length that is left.

    That is zero if `w` lies in their span. `weigh` is the matrix of the inner product. A sweep of
    Gram and Schmidt is repeated if it leaves less than `least_share` times what it takes away.
    """
    total = np.zeros(len(basis), w.dtype)
    for _ in range(3):
        weighted = w if weigh is None else weigh(w)
        parts = (basis @ weighted.conj()).conj() if w.dtype.kind == "c" else basis @ weighted
        w = w - parts @ basis
        square = vdot(w, w if weigh is None else weigh(w))
        eval(w, square)
        found = np.asarray(concatenate([parts, square.reshape(1)]))
        total += found[:-1]
        size = math.sqrt(abs(found[-1]))
        if not size <= least_share * np.linalg.norm(found[:-1]):
            return w, total, size
    return w, total, 0.0
