"""Put a sparse matrix together from blocks."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._array import Array, cells
from .._array.creation import asarray, full
from .._kernel.vocabulary import In, InOut, Out, parallel
from .._numpy.common import blank, unchecked_kernel
from .._numpy.joining import concatenate
from .._numpy.manipulation import atleast_2d
from .._numpy.scans import cumulative_sum
from .._repeats import replayed
from ._base import MatrixLike, sparray
from ._construction import assembled
from ._formats import coo_array, csr_array
from ._rows import Rows, Shape, index_dtype


class _Placed(NamedTuple):
    block: Any
    top: int
    left: int


@unchecked_kernel
def _count_entries(indptr: In, counts: InOut, top: int) -> None:
    for row in parallel(range(len(indptr) - 1)):
        counts[top + row] += counts.dtype.type(indptr[row + 1] - indptr[row])


@unchecked_kernel
def _append_rows(
    data: In,
    indices: In,
    indptr: In,
    ends: InOut,
    all_data: Out,
    all_indices: Out,
    top: int,
    left: int,
) -> None:
    for row in parallel(range(len(indptr) - 1)):
        first, count, end = indptr[row], indptr[row + 1] - indptr[row], ends[top + row]
        for k in range(count):
            all_data[end + k] = all_data.dtype.type(data[first + k])
            all_indices[end + k] = all_indices.dtype.type(indices[first + k] + left)
        ends[top + row] = ends.dtype.type(end + count)


_Part = tuple[Array, Array, Array, int, int]
"""A block's data, indices and row offsets, and its top left corner."""


@replayed
def _joined_rows(
    like: Array, parts: list[_Part], shape: Shape, dtype: np.dtype[Any]
) -> tuple[Array, Array, Array]:
    """Sorted rows that are joined from left to right stay sorted."""
    values, columns, offsets, tops, lefts = zip(*parts, strict=True)
    *firsts, total = itertools.accumulate((each.size for each in values), initial=0)
    index = index_dtype(*shape, total)
    if [0, *itertools.accumulate(len(each) - 1 for each in offsets)] == [*tops, shape[0]]:
        # No row is shared, so the entries follow one another as they are.
        starts = [x[:-1].astype(index) + at for x, at in zip(offsets, firsts, strict=True)]
        joined = (
            concatenate([each.astype(dtype) for each in values]),
            concatenate([x.astype(index) + at for x, at in zip(columns, lefts, strict=True)]),
            concatenate([*starts, full(1, total, index, device=like.device)]),
        )
        cells.compute_now(joined)
        return joined
    counts = full(shape[0], 0, index, device=like.device)
    for own, top in zip(offsets, tops, strict=True):
        _count_entries(own, counts, top)
    indptr = cumulative_sum(counts, dtype=index, include_initial=True)
    ends, data, indices = indptr.copy(), blank(like, (total,), dtype), blank(like, (total,), index)
    for own, *pattern, top, left in parts:
        _append_rows(asarray(own, dtype), *pattern, ends, data, indices, top, left)
    return data, indices, indptr


def _by_rows(placed: list[_Placed], shape: Shape, dtype: np.dtype[Any]) -> sparray:
    parts = [
        (rows.data, rows.indices, rows.indptr, top, left)
        for block, top, left in placed
        for rows in [block._rows()]
    ]
    return csr_array._of(Rows(*_joined_rows(parts[0][0], parts, shape, dtype), shape))


def _joined(
    placed: list[_Placed], shape: Shape, format: str | None, dtype: DTypeLike | None
) -> sparray:
    if not placed:
        return coo_array(shape, dtype=dtype).asformat(format)
    formats = {each.block.format for each in placed}
    joint = (
        np.result_type(*(each.block.dtype for each in placed)) if dtype is None else np.dtype(dtype)
    )
    if formats == {"csr"} and format != "coo":
        return _by_rows(placed, shape, joint).asformat(format)
    if formats == {"csc"} and format != "coo":
        turned = [_Placed(block.T, left, top) for block, top, left in placed]
        return _by_rows(turned, (shape[1], shape[0]), joint).T.asformat(format)
    index = index_dtype(*shape)
    entries = [
        (block.data.astype(joint), row.astype(index) + top, col.astype(index) + left)
        for block, top, left in placed
        for row, col in [block._entries()]
    ]
    data, row, col = map(concatenate, zip(*entries, strict=True))
    return assembled(data, row, col, shape, format or "coo")


def _as_sparse(blocks: Iterable[Any]) -> list[Any]:
    """Bring all but None to one device, as sparse arrays."""
    given = list(blocks)
    device = cells.common_device([x.data if isinstance(x, sparray) else x for x in given])

    def converted(block: Any) -> Any:
        if block is None or isinstance(block, sparray):
            return block
        if hasattr(block, "nnz"):
            return coo_array._class_of(block.format if block.format in ("csr", "csc") else "coo")(
                block, device=device
            )
        return coo_array(atleast_2d(asarray(block, device=device)))

    return list(map(converted, given))


def _starts(lines: Sequence[Sequence[Any]], axis: int) -> list[int]:
    """Return where each row or column of blocks starts, and where the last one ends."""
    sizes = [{block.shape[axis] for block in line if block is not None} for line in lines]
    for number, found in enumerate(sizes):
        if len(found) > 1:
            line, size = (("row", "heights"), ("column", "widths"))[axis]
            raise ValueError(
                f"the blocks of {line} {number} have different {size}: {sorted(found)}"
            )
    return [0, *itertools.accumulate(max(found, default=0) for found in sizes)]


def block_array(
    blocks: Sequence[Sequence[MatrixLike | None]],
    *,
    format: str | None = None,
    dtype: DTypeLike | None = None,
) -> sparray:
    """Join rows of sparse or dense blocks, in which None stands for zeros.

    By default the result is CSR or CSC if all the blocks are, and else COO.

    Examples
    --------
    >>> block_array([[[[1, 2]], None], [None, [[3]]]]).toarray().tolist()
    [[1, 2, 0], [0, 0, 3]]
    """
    is_grid = all(isinstance(row, list | tuple | np.ndarray) for row in blocks)
    if not is_grid or len({len(row) for row in blocks}) != 1:
        raise ValueError("block_array: blocks must be one or more lists of equal length")
    flat, width = _as_sparse(itertools.chain(*blocks)), len(blocks[0])
    tops = _starts([flat[k * width : (k + 1) * width] for k in range(len(blocks))], 0)
    lefts = _starts([flat[k::width] for k in range(width)], 1)
    corners = itertools.product(tops[:-1], lefts[:-1])
    placed = [
        _Placed(block, *at) for block, at in zip(flat, corners, strict=True) if block is not None
    ]
    return _joined(placed, (tops[-1], lefts[-1]), format, dtype)


def hstack(
    blocks: Sequence[MatrixLike], format: str | None = None, dtype: DTypeLike | None = None
) -> sparray:
    """Join matrices side by side. See `block_array`."""
    return block_array([list(blocks)], format=format, dtype=dtype)


def vstack(
    blocks: Sequence[MatrixLike], format: str | None = None, dtype: DTypeLike | None = None
) -> sparray:
    """Join matrices one below another. See `block_array`."""
    return block_array([[each] for each in blocks], format=format, dtype=dtype)


def block_diag(
    mats: Sequence[MatrixLike], format: str | None = None, dtype: DTypeLike | None = None
) -> sparray:
    """Put matrices along the diagonal of a larger one, which is by default COO."""
    if not (blocks := _as_sparse(mats)):
        raise ValueError("block_diag: at least one matrix is needed")
    tops, lefts = (_starts([[each] for each in blocks], axis) for axis in (0, 1))
    placed = list(map(_Placed, blocks, tops, lefts))
    return _joined(placed, (tops[-1], lefts[-1]), format or "coo", dtype)
