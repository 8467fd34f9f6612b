"""The three formats, and the ways to make them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self, TypeGuard

import numpy as np
from numpy.typing import DTypeLike

from .._array import Array, cells
from .._array.core import DeviceLike
from .._runtime.registry import get_device
from . import _checks
from ._base import MatrixLike
from ._base import sparray as sparray
from ._checks import checked_data, checked_shape, read_only
from ._rows import Rows, Shape, expanded


def issparse(x: object) -> TypeGuard[sparray]:
    """Tell whether this is one of fuseray's sparse arrays."""
    return isinstance(x, sparray)


class _Format(sparray):
    def __init__(
        self,
        arg1: MatrixLike | tuple[Any, ...],
        shape: Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        copy: bool = False,
        *,
        device: DeviceLike = None,
    ) -> None:
        shape = shape if shape is None else checked_shape(shape)
        if hasattr(arg1, "nnz"):
            other: Any = arg1
            shape = _own_shape(other.shape, shape)
            arg1 = _parts(other if other.format == self.format else other.tocoo())
        if not isinstance(arg1, tuple):
            dense = checked_data(arg1, dtype, device)
            _own_shape(dense.shape, shape)
            self._take_rows(Rows.from_dense(dense))
        elif len(arg1) == 2 and np.isscalar(arg1[0]):
            data = checked_data([], float if dtype is None else dtype, device)
            self._take_rows(Rows.from_keys(data.astype(np.int64), data, _own_shape(arg1, shape)))
        else:
            data, first, second = self._unpacked(arg1, device)
            place = device or cells.common_device((data, first, second))
            data = checked_data(data, dtype, get_device(place))
            data = data.copy() if copy else data
            if len(arg1) == 3 and isinstance(self, _Compressed):
                self._take_parts(data, first, second, shape)
            else:
                checked = _checks.coordinates(data, first, second, shape)
                vars(self).update(vars(coo_array._assembled(data, *checked).asformat(self.format)))

    def _unpacked(self, parts: tuple[Any, ...], device: DeviceLike) -> list[Any]:
        """Return the data and the two index arrays, which are moved if a device is named."""
        places = parts[1] if len(parts) == 2 else parts[1:]
        if len(places) != 2 or (len(parts) == 3 and self.format == "coo"):
            raise ValueError("give (data, (row, col)), or unless for COO (data, indices, indptr)")
        moved = (x.to_device(device) if device and isinstance(x, Array) else x for x in places)
        return [parts[0], *moved]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the parts, and nothing that has been prepared from them."""
        return type(self), (_parts(self), self._shape)

    @staticmethod
    def _class_of(format: str | None) -> Any:
        if format not in _CLASSES:
            raise ValueError(f"the format must be 'csr', 'csc', 'coo' or 'array', not {format!r}")
        return _CLASSES[format]

    def tocsr(self, copy: bool = False) -> csr_array:
        return self.asformat("csr", copy)

    def tocsc(self, copy: bool = False) -> csc_array:
        return self.asformat("csc", copy)

    def tocoo(self, copy: bool = False) -> coo_array:
        return self.asformat("coo", copy)

    def to_device(self, device: DeviceLike) -> Self:
        return (
            self
            if get_device(device) is self.device
            else type(self)(self, device=get_device(device))
        )

    def to_scipy(self) -> Any:
        import scipy.sparse

        data, *rest = _parts(self)
        rest = [tuple(map(np.array, rest[0]))] if len(rest) == 1 else list(map(np.array, rest))
        return getattr(scipy.sparse, self.format + "_array")((np.array(data), *rest), self._shape)


def _own_shape(found: Any, given: Shape | None) -> Shape:
    shape = checked_shape(found)
    if given not in (None, shape):
        raise ValueError(f"shape={given} is given for a matrix of shape {shape}")
    return shape


def _parts(matrix: Any) -> tuple[Any, ...]:
    """Return what the constructor takes, from one of fuseray's sparse arrays or SciPy's."""
    if matrix.format == "coo":
        return matrix.data, (matrix.row, matrix.col)
    return matrix.data[: matrix.nnz], matrix.indices[: matrix.nnz], matrix.indptr


class coo_array(_Format):  # noqa: N801
    """Entries with their coordinates, in any order. Those at one place add up.

    It is made from `(data, (row, col))`, a dense or sparse array, or a shape.
    """

    format = "coo"
    __module__ = "fuseray.sparse"
    _row: Array
    _col: Array

    @classmethod
    def _assembled(cls, data: Array, row: Array, col: Array, shape: tuple[int, int]) -> coo_array:
        made = object.__new__(cls)
        made._data, made._row, made._col, made._shape, made._cached = data, row, col, shape, {}
        return made

    @classmethod
    def _converted(cls, other: Any) -> sparray:
        row, col = (each.astype(other.indices.dtype) for each in other._entries())
        return cls._assembled(other.data.copy(), row, col, other.shape)

    def _take_rows(self, rows: Rows) -> None:
        row = rows.row().astype(rows.indices.dtype)
        vars(self).update(vars(self._assembled(rows.data, row, rows.indices, rows.shape)))

    def _entries(self) -> tuple[Array, Array]:
        return self._row, self._col

    def _flipped(self) -> sparray:
        return self._assembled(self._data, self._col, self._row, (self._shape[1], self._shape[0]))

    @property
    def row(self) -> Array:
        """The row of each entry, read-only."""
        return read_only(self._row)

    @property
    def col(self) -> Array:
        """The column of each entry, read-only."""
        return read_only(self._col)

    @property
    def coords(self) -> tuple[Array, Array]:
        """`row` and `col`."""
        return self.row, self.col


class _Compressed(_Format):
    _by_columns: bool
    _lines: Rows
    """The matrix, with the compressed axis first. It is canonical only if the flag says so."""
    _is_canonical: bool

    def _take_lines(self, lines: Rows, is_canonical: bool = True) -> None:
        self._data, self._lines, self._cached = lines.data, lines, {}
        self._is_canonical = is_canonical
        self._shape = (lines.shape[1], lines.shape[0]) if self._by_columns else lines.shape

    def _take_data(self, data: Array) -> None:
        self._data, self._lines = data, self._lines.with_data(data)

    def _take_parts(self, data: Array, indices: Any, indptr: Any, shape: Any) -> None:
        shape = shape[::-1] if shape and self._by_columns else shape
        indices, indptr, shape, is_canonical = _checks.compressed(data, indices, indptr, shape)
        self._take_lines(Rows(data, indices, indptr, shape), is_canonical)

    def _take_rows(self, rows: Rows) -> None:
        if self._by_columns:
            shape = rows.shape[1], rows.shape[0]
            rows = Rows.from_entries(rows.indices, rows.row(), rows.data, shape, rows.indices.dtype)
        self._take_lines(rows)

    def _entries(self) -> tuple[Array, Array]:
        indices = self._lines.indices
        lines = expanded(self._lines.indptr, self.nnz, indices.dtype)
        return (indices, lines) if self._by_columns else (lines, indices)

    def _rows(self, transposed: bool = False, beside: np.dtype[Any] | None = None) -> Rows:
        if self._is_canonical and transposed == self._by_columns:
            return self._lines
        return super()._rows(transposed, beside)

    def _replay_inputs(self) -> tuple[Any, ...] | None:
        """Tell `jit` what launches on this matrix depend on."""
        return self._lines.replay_inputs() if self._is_canonical else None

    def _flipped(self) -> sparray:
        made = object.__new__(csr_array if self._by_columns else csc_array)
        made._take_lines(self._lines, self._is_canonical)
        return made

    def sum_duplicates(self) -> None:
        if not self._is_canonical:
            super().sum_duplicates()

    @property
    def indices(self) -> Array:
        """The column of each entry in CSR, and its row in CSC, read-only."""
        return read_only(self._lines.indices)

    @property
    def indptr(self) -> Array:
        """Where each row of CSR, or column of CSC, starts in `data`, and the end; read-only."""
        return read_only(self._lines.indptr)

    @property
    def has_canonical_format(self) -> bool:
        """Whether the indices of each line are sorted and distinct."""
        return self._is_canonical


class csr_array(_Compressed):  # noqa: N801
    """Compressed rows: row `i` has the entries from `indptr[i]` up to `indptr[i + 1]`.

    It is made from `(data, indices, indptr)`, `(data, (row, col))`, a dense array, a sparse one of
    fuseray's or SciPy's, or a shape.

    Examples
    --------
    >>> (csr_array([[0, 2], [3, 0]]) @ [10, 1]).tolist()
    [2, 30]
    """

    format = "csr"
    __module__ = "fuseray.sparse"
    _by_columns = False


class csc_array(_Compressed):  # noqa: N801
    """Compressed columns, made as a `csr_array` is."""

    format = "csc"
    __module__ = "fuseray.sparse"
    _by_columns = True


_CLASSES = {"coo": coo_array, "csr": csr_array, "csc": csc_array}
