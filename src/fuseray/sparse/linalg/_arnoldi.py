"""Grow an orthonormal basis by multiplying its last row with a matrix, as Arnoldi's method does.

After a sweep of Gram and Schmidt the host decides whether another is needed, which it seldom is.
So a GPU runs ahead by several steps, and the host checks those at once. From the first that fails
the check, it goes on step by step.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._array import Array
from ..._array.operators import select
from ..._array.replays import Replayer
from ..._control.evaluation import eval
from ..._numpy import ufuncs
from ..._numpy.common import blank, positions
from ..._numpy.joining import concatenate
from ..._numpy.products.tensors import vdot
from ._operators import Product, Reads

Column = tuple[NDArray[Any], float]
"""A vector's parts along the rows so far, and the length that is left: zero in their span."""

_replayer = Replayer()


class Basis:
    """`rows` is the room for it, and `weigh` is the matrix of the inner product.

    With what `multiply` `reads`, a GPU may run ahead.
    """

    def __init__(
        self,
        rows: Array,
        multiply: Product,
        reads: Reads | None,
        is_hermitian: bool = False,
        weigh: Product | None = None,
    ) -> None:
        self.rows, self._multiply, self._is_hermitian = rows, multiply, is_hermitian
        self._weigh: Product = weigh or (lambda x: x)
        self._reads = reads if rows.device.is_gpu and weigh is None else None
        self.least_share = 1.0
        """A sweep is repeated if it leaves less than this times what it takes away."""

    def _swept(self, w: Array, count: int) -> tuple[Array, Array]:
        rows, weighted = self.rows[:count], self._weigh(w)
        parts = (rows @ weighted.conj()).conj() if w.dtype.kind == "c" else rows @ weighted
        return w - parts @ rows, parts

    def _product(self, k: int) -> tuple[Array, Array | None]:
        """Multiply a row. With a Hermitian matrix, take out the two large parts and return one."""
        w = self._multiply(self.rows[k])
        if not self._is_hermitian:
            return w, None
        weighted, last, before = self._weigh(w), self.rows[k], self.rows[max(k - 1, 0)]
        eval(own := vdot(last, weighted), coupling := vdot(before, weighted))
        return (w - own * last - coupling * before if k else w - own * last), own

    def put(self, k: int, w: Array) -> Column:
        """Make `w` orthonormal to the rows before, as row `k`."""
        total = np.zeros(k, w.dtype)
        for _ in range(3):
            w, parts = self._swept(w, k)
            eval(w, square := vdot(w, self._weigh(w)))
            found = np.asarray(concatenate([parts, square.reshape(1)]))
            total += found[:-1]
            size = math.sqrt(abs(found[-1]))
            if not size <= self.least_share * np.linalg.norm(found[:-1]):
                self.rows[k] = w * (1 / size)
                return total, size
        return total, 0.0

    def _run_ahead(self, first: int, stop: int, sweeps: int) -> Array:
        """Return for each step the squares that its last sweep left and took, and its parts."""
        table = blank(self.rows, (stop - first, stop + 2), self.rows.dtype)
        for k in range(first, stop):
            w, own = self._product(k)
            total: Any = 0 if own is None else select(positions(w, k + 1) == k, own, 0)
            # After a restart, a product has large parts along all rows.
            for _ in range(2 if own is not None and k == first else sweeps):
                w, parts = self._swept(w, k + 1)
                total = total + parts
            eval(w, left := vdot(w, w))
            self.rows[k + 1] = w * (1 / ufuncs.sqrt(left.real))
            squares = left.reshape(1), vdot(parts, parts).reshape(1)
            table[k - first, : k + 3] = concatenate([*squares, total])
        return table

    def _sweeps(self) -> int:
        return 1 if self._is_hermitian or self.least_share < 1 else 2

    def grow(self, first: int, stop: int, ahead: int) -> Iterator[Column]:
        """Multiply the rows from `first` to before `stop`, and `put` each product after its row.

        If the matrix is Hermitian, only the last of a column's parts is right.
        """
        k, reads = first, self._reads
        while reads and k < stop:
            end, sweeps = min(k + ahead - (k - first) % ahead, stop), self._sweeps()
            key = reads.key, self._is_hermitian, k, end, sweeps
            work = partial(self._run_ahead, k, end, sweeps)
            for found in np.asarray(_replayer.run(key, [self.rows, *reads.arrays], work)):
                size, taken = np.sqrt(abs(found[:2])).tolist()
                if not size > self.least_share * taken:
                    is_mended_by_more = sweeps < self._sweeps()
                    reads = reads if is_mended_by_more else None
                    break
                yield found[2 : k + 3], size
                k += 1
        for at in range(k, stop):
            w, own = self._product(at)
            parts, size = self.put(at + 1, w)
            parts[at] += 0 if own is None else own.item()
            yield parts, size
