"""Products of compressed rows with dense and with sparse matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._algorithms.common import blank, positions, unchecked_kernel
from .._algorithms.scans import cumulative_sum
from .._array import Array
from .._array.creation import asarray, full
from .._array.lending import Lent, call_library
from .._devices.base import addresses
from .._devices.libraries import has_library
from .._language.vocabulary import In, Out, groups, local, parallel
from ._rows import Rows, expanded, pick

_MOST_LIBRARY_COLUMNS = 1 << 18
"""Some releases of cuSPARSE overflow their grid with about a million."""
_WIDE = 16


@unchecked_kernel
def _times_vector(data: In, indices: In, indptr: In, x: In, out: Out) -> None:
    for row in parallel(range(len(out))):
        total, at, stop = out.dtype(0), np.int64(indptr[row]), indptr[row + 1]
        while at < stop:
            total += data[at] * x[indices[at]]
            at += 1
        out[row] = total


@unchecked_kernel
def _times_matrix(data: In, indices: In, indptr: In, x: In, out: Out) -> None:
    """Each item takes one row and `_WIDE` columns, so an entry is read once for all of those."""
    rows, columns = out.shape
    bands = (columns + _WIDE - 1) // _WIDE
    for chunk in groups(rows * bands, 256):
        for item in parallel(chunk):
            row, band = divmod(item, bands)
            left, width = band * _WIDE, min(columns - band * _WIDE, _WIDE)
            sums = local(_WIDE, out.dtype)
            for k in range(_WIDE):
                sums[k] = out.dtype(0)
            for at in range(indptr[row], indptr[row + 1]):
                value, source = data[at], indices[at]
                if width == _WIDE:
                    for k in range(_WIDE):
                        sums[k] += value * x[source, left + k]
                else:
                    for k in range(width):
                        sums[k] += value * x[source, left + k]
            for k in range(width):
                out[row, left + k] = sums[k]


def _parts(a: Rows, dtype: np.dtype[Any]) -> list[Array]:
    return [asarray(a.data, dtype, "C"), a.indices, a.indptr]


def times_dense(a: Rows, x: Array) -> Array:
    dtype, shape = np.promote_types(a.data.dtype, x.dtype), (a.shape[0], *x.shape[1:])
    if dtype.char == "e":
        dtype = np.dtype(np.float32)
    if not (a.data.size and x.size):
        return full(shape, 0, dtype, device=x.device)
    if x.ndim == 2 and shape[1] == 1:
        return times_dense(a, x[:, 0])[:, None]
    x, out = asarray(x, dtype, "C"), blank(x, shape, dtype)
    suits = dtype.kind in "fc" and (x.ndim == 1 or shape[1] <= _MOST_LIBRARY_COLUMNS)
    if suits and x.device.is_gpu and has_library(x.device, "sparse"):
        call_library("sparse.dense_product", [out], [x, *_parts(a, dtype)], kept=a.kept)
    else:
        (_times_vector if x.ndim == 1 else _times_matrix)(*_parts(a, dtype), x, out)
    return out


def _by_expansion(a: Rows, b: Rows, shape: tuple[int, int]) -> Rows:
    """List every product of two entries, then sort them and add up."""
    starts = pick(b.indptr, a.indices)
    offsets = cumulative_sum(pick(b.indptr[1:], a.indices) - starts, include_initial=True)
    count = int(offsets[-1])
    left = expanded(offsets, count)
    right = positions(left, count) + pick(starts - offsets[:-1], left)
    products = pick(a.data, left) * pick(b.data, right)
    index = np.result_type(a.indices.dtype, b.indices.dtype)
    return Rows.from_entries(pick(a.row(), left), pick(b.indices, right), products, shape, index)


def _by_device_library(parts: list[Array], shapes: Any, shape: tuple[int, int]) -> Rows | None:
    indptr, made = blank(parts[0], (shape[0] + 1,), np.int32), list[Array]()

    def allocate(count: int) -> list[int]:
        made.extend(blank(indptr, (count,), dtype) for dtype in (parts[0].dtype, np.int32))
        return addresses(Lent(made, [True, True]).pointers)

    succeeded = call_library(
        "sparse.sparse_product", [indptr], parts, shapes=shapes, allocate=allocate
    )
    return Rows(made[0], made[1], indptr, shape) if succeeded else None


def times_sparse(a: Rows, b: Rows) -> Rows:
    dtype, shape = np.result_type(a.data.dtype, b.data.dtype), (a.shape[0], b.shape[1])
    device, shapes, parts = (
        a.data.device,
        (a.shape, b.shape),
        [*_parts(a, dtype), *_parts(b, dtype)],
    )
    product = None
    if not (a.data.size and b.data.size):
        product = Rows.from_keys(positions(a.data, 0), parts[0][:0], shape)
    elif not device.is_gpu:
        data, indices, indptr = call_library("sparse.sparse_product", (), parts, shapes=shapes)
        product = Rows(data, indices, indptr, shape)
    elif (
        has_library(device, "sparse")
        and dtype.kind in "fc"
        and a.indices.itemsize == b.indices.itemsize == 4
    ):
        product = _by_device_library(parts, shapes, shape)
    return (product or _by_expansion(a, b, shape)).without_zeros()
