"""What the iterative methods do with vectors. Their few numbers go to the host, to steer by."""

from __future__ import annotations

import math
from typing import Any

from ..._array import Array
from ..._array.creation import asarray
from ..._control.evaluation import eval
from ..._numpy.products.tensors import vdot


def dots(*pairs: tuple[Array, Array], store: Any = ()) -> list[Any]:
    """Return inner products as Python's numbers, with one wait.

    The same kernel stores the vectors, and those in `store`.
    """
    products = [vdot(a, b) for a, b in pairs]
    eval(products, pairs, store)
    return products[0].reshape(1).tolist() if len(pairs) == 1 else asarray(products).tolist()


def length(x: Array, *store: Array) -> float:
    return math.sqrt(dots((x, x), store=store)[0].real)
