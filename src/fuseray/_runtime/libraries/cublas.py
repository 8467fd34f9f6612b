"""cuBLAS. It is column-major, so it is asked for the transposed product of row-major matrices.

Products and single triangular solves count in 64 bits. The batched routines count in 32, and get
only small matrices. With a `beta` of zero, the output is not read. A handle owns its workspace.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..base import Buffer
from .calls import repeatable, unrepeatable
from .limits import MOST_BATCHED_ROWS
from .nvidia import DATA_TYPES, LETTERS, ONE, ZERO, address_table, addresses, bindings

_SINGLE = np.dtype(np.float32)


def _operand(matrices: Buffer) -> tuple[int, tuple[int, ...]]:
    """Return whether to transpose, and the address, type, leading dimension and batch stride."""
    (_, rows, columns), (apart, down, across) = matrices.shape, matrices.strides
    in_rows = (across == 1 or columns == 1) and (down >= columns or rows == 1)
    leading = max(down, columns) if in_rows else max(across, rows)
    return int(not in_rows), (matrices.address, DATA_TYPES[matrices.dtype], leading, apart)


class Routines:
    def __init__(self, device: Any) -> None:
        self.device, self._api = device, bindings("cuBLAS", "cublas")
        self._open()

    @repeatable
    def _open(self) -> None:
        self._handle = self._api.create()
        self._api.set_stream(self._handle, self.device.stream)
        self._api.set_math_mode(self._handle, self._api.Math.DISALLOW_REDUCED_PRECISION_REDUCTION)

    def close(self) -> None:
        self._api.destroy(self._handle)

    @repeatable
    def matmul(self, out: Buffer, a: Buffer, b: Buffer, allow_tf32: bool) -> None:
        """Multiply stacks of matrices, each of which has dense rows or dense columns."""
        (count, rows, inner), columns, kinds = a.shape, b.shape[2], self._api.ComputeType
        scalar = _SINGLE if out.dtype.itemsize == 2 else out.dtype
        if scalar.char in "dD":
            compute = kinds.COMPUTE_64F
        else:
            quick = allow_tf32 and scalar == out.dtype
            compute = kinds.COMPUTE_32F_FAST_TF32 if quick else kinds.COMPUTE_32F
        (turn_a, left), (turn_b, right) = _operand(a), _operand(b)
        result = (out.address, DATA_TYPES[out.dtype], columns, rows * columns)
        head = (self._handle, turn_b, turn_a, columns, rows, inner, ONE[scalar])
        if count == 1:
            self._api.gemm_ex_64(
                *head, *right[:3], *left[:3], ZERO[scalar], *result[:3], compute, -1
            )
        else:
            self._api.gemm_strided_batched_ex_64(
                *head, *right, *left, ZERO[scalar], *result, count, compute, -1
            )

    # The routines below take dense stacks of column-major matrices.

    def _typed(self, name: str, like: Buffer) -> Any:
        return getattr(self._api, LETTERS[like.dtype] + name)

    @unrepeatable
    def solve_triangular(self, b: Buffer, a: Buffer, lower: bool, trans: int, unit: bool) -> None:
        count, n, columns = b.shape
        head = (self._handle, 0, int(not lower), trans, int(unit), n, columns, ONE[b.dtype])
        if count > 1 and max(n, columns) <= MOST_BATCHED_ROWS:
            left, right = address_table(a, self.device), address_table(b, self.device)
            self._typed("trsm_batched", b)(*head, left.address, n, right.address, n, count)
        else:
            for factor, side in zip(addresses(a), addresses(b), strict=True):
                self._typed("trsm_64", b)(*head, factor, n, side, n)

    @unrepeatable
    def lu(self, a: Buffer, pivots: Buffer, status: Buffer) -> None:
        """Factorise many small square matrices. The pivots are int32 and count from one."""
        (count, n, _), table = a.shape, address_table(a, self.device)
        self._typed("getrf_batched", a)(
            self._handle, n, table.address, n, pivots.address, status.address, count
        )

    @unrepeatable
    def lu_solve(self, b: Buffer, lu: Buffer, pivots: Buffer, trans: int) -> None:
        (count, n, columns), status = b.shape, np.zeros(1, np.int32)
        left, right = address_table(lu, self.device), address_table(b, self.device)
        self._typed("getrs_batched", b)(
            self._handle, trans, n, columns, left.address, n, pivots.address, right.address, n,
            status.ctypes.data, count,
        )  # fmt: skip
