"""Products of compressed rows with dense and with sparse matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._array import Array, cells
from .._array.calls import buffers_of, call_library
from .._array.creation import asarray, full
from .._array.gathers import take_between
from .._array.primitives import Backward, Gradients, is_recorded, with_rule
from .._graph import batches
from .._kernel.vocabulary import In, Out, groups, local, parallel
from .._numpy.alignment import aligned
from .._numpy.common import blank, positions, unchecked_kernel
from .._numpy.scans import cumulative_sum
from .._runtime.libraries import has_library
from ._rows import Rows, expanded, pick

_MOST_LIBRARY_COLUMNS = 1 << 18
"""Some releases of cuSPARSE overflow their grid with about a million."""
_MOST_NARROW_ENTRIES = 1 << 30
"""Before CUDA 13.1, cuSPARSE does not reach all the entries that 32-bit indices can count."""
_WIDE = 16
_SHORT_ROW = 8


@unchecked_kernel
def _times_vector(data: In, indices: In, indptr: In, x: In, out: Out) -> None:
    for row in parallel(range(len(out))):
        total, at, stop = out.dtype(0), np.int64(indptr[row]), np.int64(indptr[row + 1])
        # Rows are short, so a jump for each entry would cost as much as its product.
        while at + 4 <= stop:
            for k in (0, 1, 2, 3):
                total += data[at + k] * x[indices[at + k]]
            at += 4
        for k in (0, 1, 2):
            if at + k < stop:
                total += data[at + k] * x[indices[at + k]]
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


def _library_parts(a: Rows, dtype: np.dtype[Any]) -> list[Array]:
    return [aligned(asarray(a.data, dtype)), a.indices, a.indptr]


def _suits_device_library(a: Rows, dtype: np.dtype[Any]) -> bool:
    """Only kernels can take the batch of a running `vmap`."""
    device, indices = a.data._device, a.indices
    fits = indices._shape[0] <= _MOST_NARROW_ENTRIES or indices._dtype.itemsize == 8
    is_plain = fits and dtype.kind in "fc" and not batches.this_thread.levels
    return is_plain and device.is_gpu and has_library(device, "sparse")


def takes_library(a: Rows, dtype: np.dtype[Any], columns: tuple[int, ...] = ()) -> bool:
    """Tell whether a dense product is a library's. For short rows, a thread each is quicker."""
    if not _suits_device_library(a, dtype) or columns > (_MOST_LIBRARY_COLUMNS,):
        return False
    if columns or not 0 < len(a.indices) <= _SHORT_ROW * a.shape[0]:
        return True
    if "longest row" not in a.kept:
        a.kept["longest row"] = int((a.indptr[1:] - a.indptr[:-1]).max())
    return bool(a.kept["longest row"] > _SHORT_ROW**2)


def times_dense(a: Rows, x: Array) -> Array:
    dtype, columns = np.promote_types(a.data._dtype, x._dtype), x._shape[1:]
    if dtype.char == "e":
        dtype = np.dtype(np.float32)
    shape = (a.shape[0], *columns)
    if 0 in a.data._shape or 0 in x._shape:
        return full(shape, 0, dtype, device=x.device)
    if columns == (1,):
        return times_dense(a, x[:, 0])[:, None]
    if is_recorded(a.data, x):
        cells.settle([a.indices, a.indptr])
        return _product(asarray(a.data, dtype), asarray(x, dtype), a.with_data(a.indices))
    return _stored_product(a, x, dtype)


def _product_gradients(call: Backward, data: Array, x: Array, pattern: Rows) -> Gradients:
    g, for_data, for_x = call.gradient, None, None
    if call.wanted[0]:
        rows, columns = pattern.row(), pattern.indices.astype(np.int64)
        terms = take_between(g, rows, 0, 1) * take_between(x, columns, 0, 1)
        for_data = terms.sum(1) if terms.ndim > 1 else terms
    if call.wanted[1]:
        if "transposed" not in pattern.kept:
            # Its entries say where each one is in the matrix itself.
            places = positions(g, len(pattern.indices))
            turned = Rows.from_entries(pattern.indices, pattern.row(), places, pattern.shape[::-1])
            pattern.kept["transposed"] = turned
        turned = pattern.kept["transposed"]
        for_x = times_dense(turned.with_data(pick(data, turned.data)), g)
    return for_data, for_x


@with_rule(_product_gradients, is_linear=True)
def _product(data: Array, x: Array, pattern: Rows) -> Array:
    return _stored_product(pattern.with_data(data), x, x._dtype)


def _stored_product(a: Rows, x: Array, dtype: np.dtype[Any]) -> Array:
    columns = x._shape[1:]
    shape = (a.shape[0], *columns)
    if takes_library(a, dtype, columns):
        inputs = aligned(asarray(x, dtype)), *_library_parts(a, dtype)
        cells.compute_now(inputs[:2])
        out = cells.allocate(shape, dtype, x._device)
        call_library("sparse.dense_product", (out,), inputs, kept=a.kept)
    else:
        out = blank(x, shape, dtype)
        (_times_matrix if columns else _times_vector)(
            *_parts(a, dtype), asarray(x, dtype, "C"), out
        )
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


def _by_device_library(a: Rows, b: Rows, dtype: np.dtype[Any]) -> Rows | None:
    if not all(_suits_device_library(x, dtype) and x.indices.itemsize == 4 for x in (a, b)):
        return None
    indptr, made = blank(a.data, (a.shape[0] + 1,), np.int32), list[Array]()

    def allocate(count: int) -> list[int]:
        made.extend(blank(indptr, (count,), each) for each in (dtype, np.int32))
        return [buffer.address for buffer in buffers_of(made, [True, True])[0]]

    parts = [*_library_parts(a, dtype), *_library_parts(b, dtype)]
    succeeded = call_library(
        "sparse.sparse_product", [indptr], parts, shapes=(a.shape, b.shape), allocate=allocate
    )
    return Rows(made[0], made[1], indptr, (a.shape[0], b.shape[1])) if succeeded else None


def times_sparse(a: Rows, b: Rows) -> Rows:
    dtype, shape = np.result_type(a.data.dtype, b.data.dtype), (a.shape[0], b.shape[1])
    if not (a.data.size and b.data.size):
        return Rows.from_keys(positions(a.data, 0), a.data[:0].astype(dtype), shape)
    if a.data.device.is_gpu or is_recorded(a.data, b.data):
        return (_by_device_library(a, b, dtype) or _by_expansion(a, b, shape)).without_zeros()
    parts, shapes = [*_parts(a, dtype), *_parts(b, dtype)], (a.shape, b.shape)
    data, indices, indptr = call_library("sparse.sparse_product", (), parts, shapes=shapes)
    return Rows(data, indices, indptr, shape).without_zeros()
