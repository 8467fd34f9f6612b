"""Build sparse matrices: from diagonals, from others, or at random."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._arguments import whole_number
from .._array import Array, cells
from .._array.core import DeviceLike, SequenceLike
from .._array.creation import asarray, integers
from .._array.views import broadcast_to
from .._numpy import ufuncs
from .._numpy.common import positions
from .._numpy.joining import concatenate
from .._numpy.manipulation import ndim
from .._numpy.sets import union1d, unique
from .._numpy.sorting.selection import flatnonzero
from .._runtime.registry import default_device
from ..random import default_rng
from ..random._generator import RngLike
from ._base import MatrixLike
from ._checks import checked_data, checked_shape
from ._formats import coo_array, sparray
from ._rows import index_dtype, pick


def diags_array(
    diagonals: complex | SequenceLike,
    /,
    *,
    offsets: ArrayLike = 0,
    shape: Sequence[int] | None = None,
    format: str = "csr",
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
) -> sparray:
    """Return a matrix with these diagonals. One that is a number repeats, given the shape.

    Examples
    --------
    >>> diags_array([1, -2], offsets=[1, 0], shape=(2, 2)).toarray().tolist()
    [[-2, 1], [0, -2]]
    """
    listed: Any = diagonals if ndim(offsets) else [diagonals]
    offsets = integers(offsets)
    place = device or cells.common_device(listed)
    lines = [asarray(each, dtype, device=place) for each in listed]
    if not lines or len(lines) != len(set(offsets)) or len(lines) != len(offsets):
        raise ValueError(
            f"diags_array: {len(lines)} diagonals need as many distinct offsets, not {offsets}"
        )
    rows, columns = checked_shape(
        (lines[0].size + abs(offsets[0]),) * 2 if shape is None else shape
    )
    data, row, col = [], [], []
    for line, offset in zip(lines, offsets, strict=True):
        length = min(rows + min(offset, 0), columns - max(offset, 0))
        if length < 0 or line.ndim > 1 or (line.size != 1 and line.size < length):
            raise ValueError(
                f"diags_array: shape {line.shape} does not fit diagonal {offset} "
                f"of shape {(rows, columns)}"
            )
        data.append(broadcast_to(line.reshape(-1)[:length], length))
        row.append(positions(line, length) + max(-offset, 0))
        col.append(positions(line, length) + max(offset, 0))
    return assembled(concatenate(data), concatenate(row), concatenate(col), (rows, columns), format)


def assembled(data: Array, row: Array, col: Array, shape: tuple[int, int], format: str) -> sparray:
    index = index_dtype(*checked_shape(shape), data.size)
    row, col = (each.reshape(-1).astype(index) for each in (row, col))
    return coo_array._assembled(checked_data(data).reshape(-1), row, col, shape).asformat(format)


def eye_array(
    m: int,
    n: int | None = None,
    *,
    k: int = 0,
    dtype: DTypeLike = float,
    format: str = "csr",
    device: DeviceLike = None,
) -> sparray:
    """Return a matrix with ones on diagonal `k`."""
    shape = m, m if n is None else n
    return diags_array(1, offsets=k, shape=shape, format=format, dtype=dtype, device=device)


def kron(A: MatrixLike, B: MatrixLike, format: str = "csr") -> sparray:
    """Return the Kronecker product of two sparse or dense matrices."""
    placed = [x.data if isinstance(x, sparray) else x for x in (A, B)]
    a, b = (coo_array(x, device=cells.common_device(placed)) for x in (A, B))
    row, col = (
        outer[:, None].astype(int) * length + inner
        for outer, inner, length in zip(a.coords, b.coords, b.shape, strict=True)
    )
    shape = a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]
    return assembled(a.data[:, None] * b.data, row, col, shape, format)


def _triangle(A: MatrixLike, k: int, format: str | None, side: int) -> sparray:
    matrix = A if isinstance(A, sparray) else coo_array(A)
    row, col = matrix._entries()
    kept = flatnonzero(side * (col.astype(np.int64) - row - k) >= 0)
    data, row, col = (pick(each, kept) for each in (matrix.data, row, col))
    return assembled(data, row, col, matrix.shape, format or "coo")


def tril(A: MatrixLike, k: int = 0, format: str | None = None) -> sparray:
    """Return the entries on and below diagonal `k`, by default as COO."""
    return _triangle(A, whole_number("tril", "k", k), format, -1)


def triu(A: MatrixLike, k: int = 0, format: str | None = None) -> sparray:
    """Return the entries on and above diagonal `k`, by default as COO."""
    return _triangle(A, whole_number("triu", "k", k), format, 1)


def _distinct(generator: Any, length: int, count: int) -> Array:
    """Their order does not matter, so sorting can find the few repeats, which are drawn again."""
    if not 0 < 16 * count < length:
        return generator.choice(length, count, replace=False, shuffle=False)
    keys = unique(generator.integers(length, size=count))
    while len(keys) < count:
        keys = union1d(keys, generator.integers(length, size=count - len(keys)))
    return keys


def random_array(
    shape: tuple[int, int],
    *,
    density: float = 0.01,
    format: str = "coo",
    dtype: DTypeLike | None = None,
    rng: RngLike | None = None,
    data_sampler: Callable[..., Any] | None = None,
    random_state: RngLike | None = None,
    device: DeviceLike = None,
) -> sparray:
    """Return a matrix with entries at a share `density` of its places, chosen at random.

    The values are uniform from 0 to 1, or over all of an integer dtype, unless
    `data_sampler(size=)` draws them. `rng`, or `random_state`, is what `default_rng` takes.

    Examples
    --------
    >>> random_array((100, 100), density=0.05, rng=0).nnz
    500
    """
    (rows, columns), kind = checked_shape(shape), np.dtype(dtype)
    if not 0 <= density <= 1:
        raise ValueError(f"random_array: density must lie between 0 and 1, not {density}")
    generator, count = (
        default_rng(random_state if rng is None else rng),
        round(density * rows * columns),
    )
    with default_device(device):
        keys = _distinct(generator, rows * columns, count)
        if data_sampler is not None:
            data = asarray(data_sampler(size=count))
        elif kind.kind in "iu":
            data = generator.integers(np.iinfo(kind.name).min, np.iinfo(kind.name).max, count, kind)
        else:
            parts = generator.random((2, count), np.float32 if kind.char in "fF" else np.float64)
            data = ufuncs.make_complex(*parts) if kind.kind == "c" else parts[0]
    row, col = divmod(keys, max(columns, 1))
    return assembled(data.astype(kind), row, col, (rows, columns), format)
