"""What sparse arrays of every format can do. The work is done on their canonical rows."""

from __future__ import annotations

import copy
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol, Self, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._array import Array, cells
from .._array.core import DeviceLike
from .._array.creation import as_arrays, asarray, full
from .._array.views import broadcast_to
from .._graph import batches
from .._numpy.common import positions
from .._numpy.manipulation import ndim
from .._numpy.reductions import accumulator_dtype
from .._runtime.base import Device
from ._checks import checked_data
from ._products import times_dense, times_sparse
from ._rows import Rows, Shape, pick

Dense = Array | NDArray[Any] | Sequence[Any]


class _Sparse(Protocol):
    """A sparse matrix of fuseray's or of SciPy's."""

    @property
    def nnz(self) -> int: ...


MatrixLike: TypeAlias = ArrayLike | _Sparse


def _version(data: Array) -> Any:
    """Return what stays equal until `data` changes. Small arrays have no cheaper sign of that."""
    if data._host is not None and not batches.in_any_thread:
        return data._host.tobytes()
    return cells.version(data)


class sparray(ABC):  # noqa: N801
    """A sparse matrix. Its `data` may be changed, but not its pattern."""

    format: ClassVar[str]
    ndim = 2
    __array_ufunc__ = None
    """Makes NumPy's arrays leave their operators to this class."""

    _data: Array
    _shape: Shape
    _cached: dict[tuple[bool, Any], tuple[Any, Rows]]
    """By transposition and dtype: a version of `data`, and the canonical rows made from it."""
    _is_flipped = False
    """Whether `_cached` is shared with, and keyed for, the matrix that this is the transpose of."""

    @abstractmethod
    def _entries(self) -> tuple[Array, Array]:
        """Return the row and the column of each element of `data`."""

    @abstractmethod
    def _take_rows(self, rows: Rows) -> None:
        """Become the matrix that has these canonical rows."""

    @abstractmethod
    def _flipped(self) -> sparray:
        """Return the transpose, which shares this array's parts."""

    @staticmethod
    @abstractmethod
    def _class_of(format: str | None) -> Any:
        """Return the class that has a format."""

    @classmethod
    def _of(cls, rows: Rows) -> Self:
        made = object.__new__(cls)
        made._take_rows(rows)
        return made

    def _rows(self, transposed: bool = False, beside: np.dtype[Any] | None = None) -> Rows:
        """Duplicates are added in the dtype that they will have `beside` an operand's."""
        dtype = self.dtype if beside is None else np.promote_types(self.dtype, beside)
        key, version = (transposed != self._is_flipped, dtype), _version(self._data)
        known = self._cached.get(key)
        if known is None or version is None or known[0] != version:
            row, col = self._entries()[:: -1 if transposed else 1]
            shape = (self._shape[1], self._shape[0]) if transposed else self._shape
            index = getattr(self, "indices", col).dtype
            rows = Rows.from_entries(row, col, asarray(self._data, dtype), shape, index)
            known = self._cached[key] = version, rows
        return known[1]

    def _take_data(self, data: Array) -> None:
        self._data = data

    def _with_data(self, data: Array) -> Self:
        made = copy.copy(self)
        made._take_data(checked_data(data))
        made._cached = {}
        return made

    @property
    def data(self) -> Array:
        """The values of the stored entries. They may be changed."""
        return self._data

    @data.setter
    def data(self, values: Any) -> None:
        values = checked_data(values, None, self.device)
        if values.shape != self._data.shape:
            raise ValueError(f"data must have shape {self._data.shape}, not {values.shape}")
        self._take_data(values)

    @property
    def shape(self) -> Shape:
        """The numbers of rows and of columns."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the entries."""
        return self._data.dtype

    @property
    def device(self) -> Device:
        """Where the entries are."""
        return self._data.device

    @property
    def nnz(self) -> int:
        """The number of stored entries, with duplicates and zeros."""
        return self._data.size

    def __repr__(self) -> str:
        entries = f"{self.nnz} {self.dtype} entries"
        return f"<{self.format}_array of shape {self.shape}, {entries}, on {self.device}>"

    def __bool__(self) -> bool:
        raise ValueError("the truth value of a sparse array is ambiguous; use its nnz")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        raise TypeError("a sparse array is not made dense unasked; call its toarray or to_scipy")

    def __copy__(self) -> Self:
        made = object.__new__(type(self))
        vars(made).update(vars(self))
        return made

    # Conversions

    @abstractmethod
    def to_device(self, device: DeviceLike) -> Self:
        """Return the matrix on a device: itself if it is there already, else a copy."""

    @abstractmethod
    def to_scipy(self) -> Any:
        """Return a copy as SciPy's array of the same format."""

    def toarray(self) -> Array:
        """Return a dense array."""
        return self._rows().dense()

    todense = toarray

    def asformat(self, format: str | None, copy: bool = False) -> Any:
        """Return the matrix as "csr", "csc" or "coo", or as a dense "array"."""
        if format in ("array", "dense"):
            return self.toarray()
        if format in (None, self.format):
            return self.copy() if copy else self
        return self._class_of(format)._converted(self)

    @classmethod
    def _converted(cls, other: sparray) -> sparray:
        rows = other._rows()
        return cls._of(rows.with_data(rows.data.copy()))

    @abstractmethod
    def tocsr(self, copy: bool = False) -> Any:
        """Return the matrix as a `csr_array`."""

    @abstractmethod
    def tocsc(self, copy: bool = False) -> Any:
        """Return the matrix as a `csc_array`."""

    @abstractmethod
    def tocoo(self, copy: bool = False) -> Any:
        """Return the matrix as a `coo_array`."""

    def copy(self) -> Self:
        """Return a matrix with a copy of `data`."""
        return self._with_data(self._data.copy())

    def astype(self, dtype: DTypeLike) -> Self:
        """Convert the values, after adding up duplicates in the wider of the two dtypes."""
        rows = self._rows(beside=np.dtype(dtype))
        return self._of(rows.with_data(checked_data(rows.data.astype(dtype))))

    def sum_duplicates(self) -> None:
        """Sort the entries, and add up those at one place."""
        rows = self._rows()
        self._take_rows(rows if rows.data is self._data else rows.with_data(rows.data.copy()))

    def eliminate_zeros(self) -> None:
        """Drop the entries that are zero, after adding up duplicates."""
        rows = self._rows().without_zeros()
        self._take_rows(rows.with_data(rows.data.copy()))

    def transpose(self) -> sparray:
        """Return the transpose, which shares `data`."""
        made = self._flipped()
        made._cached, made._is_flipped = self._cached, not self._is_flipped
        return made

    @property
    def T(self) -> sparray:  # noqa: N802
        """The transpose, which shares `data`."""
        return self.transpose()

    def conj(self) -> Self:
        """Return the complex conjugate."""
        return self._with_data(self._data.conj().copy())

    conjugate = conj

    # Reductions

    def diagonal(self, k: int = 0) -> Array:
        """Return diagonal `k` as a dense vector."""
        (height, width), k = self._shape, operator.index(k)
        length = max(min(height + min(k, 0), width - max(k, 0)), 0)
        return self._rows().at(positions(self._data, length) * (width + 1) + max(k, -k * width))

    def sum(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
        """Add up all entries, or those of each column (axis 0) or row (axis 1)."""
        if axis is None:
            # As in SciPy, duplicates meet in their own dtype first, where integers may wrap.
            return (self._data if self.dtype.kind in "fc" else self._rows().data).sum(dtype=dtype)
        if axis not in (0, 1, -1, -2):
            raise ValueError(f"a matrix has no axis {axis}")
        wide = accumulator_dtype(self._data, dtype)
        rows = self._rows(axis % 2 == 0, wide)
        return asarray(times_dense(rows, full(rows.shape[1], 1, wide, device=self.device)), wide)

    # Products

    def _operand(self, other: Any) -> Any:
        """Return a sparse or dense operand on this device."""
        if type(other) is Array and other._device is self._data._device:
            return other
        if isinstance(other, sparray):
            cells.common_device((self._data, other._data))
            return other
        return (
            self._class_of("csr")(other, device=self.device)
            if hasattr(other, "nnz")
            else as_arrays(self._data, other)[1]
        )

    def _check_product(self, left: tuple[int, ...], right: tuple[int, ...]) -> None:
        if not {len(left), len(right)} <= {1, 2} or left[-1] != right[0]:
            raise ValueError(f"matmul: shapes {left} and {right} cannot be multiplied")

    def _like(self, rows: Rows) -> sparray:
        """Return a result, in compressed columns if this is, and else in compressed rows."""
        return self._class_of("csc" if self.format == "csc" else "csr")._of(rows)

    @overload
    def __matmul__(self, other: sparray) -> sparray: ...
    @overload
    def __matmul__(self, other: Dense) -> Array: ...
    def __matmul__(self, other: MatrixLike) -> sparray | Array:
        """Return the matrix product with a dense or a sparse operand."""
        other = self._operand(other)
        self._check_product(self._shape, other.shape)
        if type(other) is not Array:
            return self._like(times_sparse(self._rows(), other._rows()))
        return times_dense(self._rows(False, other._dtype), other)

    dot = __matmul__

    def __rmatmul__(self, other: Any) -> Any:
        other = self._operand(other)
        self._check_product(other.shape, self._shape)
        if isinstance(other, sparray):
            return other @ self
        return asarray(times_dense(self._rows(True, other.dtype), other.T).T, order="C")

    # Element-wise work

    def _mapped(self, function: Callable[[Array], Array]) -> Self:
        rows = self._rows()
        return self._of(rows.with_data(checked_data(function(rows.data))))

    def _combined(self, other: sparray, op: Callable[[Array, Array], Array]) -> sparray:
        if self._shape != other._shape:
            raise ValueError(
                f"sparse arrays of shapes {self._shape} and {other._shape} do not match"
            )
        return self._like(self._rows().combined(other._rows(), op))

    def _at_entries(self, other: Any, op: Callable[[Array, Any], Array]) -> Self:
        """Apply an operation that leaves a zero as it is, with a number or a dense array."""
        if not ndim(other):
            return self._with_data(op(self._data, other))
        dense = broadcast_to(self._operand(other), self._shape)
        rows = self._rows(beside=dense.dtype)
        values = op(rows.data, pick(dense.reshape(-1), rows.keys()))
        return self._of(rows.with_data(checked_data(values)))

    def _in_place(self, other: Any, op: Callable[[Array, Any], Array]) -> Self:
        if hasattr(other, "nnz") or ndim(other):
            return NotImplemented
        op(self._data, other)
        return self

    def multiply(self, other: MatrixLike) -> sparray:
        """Multiply element by element. The result is sparse."""
        if hasattr(other, "nnz"):
            return self._combined(self._operand(other), operator.mul)
        return self._at_entries(other, operator.mul)

    def __mul__(self, other: Any) -> sparray:
        return self.multiply(other)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Any:
        if hasattr(other, "nnz"):
            return self.toarray() / self._operand(other).toarray()
        return self._at_entries(other, operator.truediv)

    def __imul__(self, other: Any) -> Self:
        return self._in_place(other, operator.imul)

    def __itruediv__(self, other: Any) -> Any:
        return self._in_place(other, operator.itruediv)

    def _summed(self, other: Any, op: Callable[[Any, Any], Array]) -> Any:
        if hasattr(other, "nnz"):
            return self._combined(self._operand(other), op)
        if ndim(other):
            dense = broadcast_to(self._operand(other), self._shape)
            return op(self._rows(beside=dense.dtype).dense(), dense)
        if other != 0:
            raise NotImplementedError(
                "a number other than zero would fill a sparse array; call toarray first"
            )
        return self._mapped(lambda data: op(data, other))

    def __add__(self, other: Any) -> Any:
        return self._summed(other, operator.add)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self._summed(other, operator.sub)

    def __rsub__(self, other: Any) -> Any:
        return self._summed(other, lambda mine, theirs: theirs - mine)

    def __eq__(self, other: object) -> Any:
        raise TypeError("most places of two sparse arrays are equal; use != or call toarray first")

    def __ne__(self, other: Any) -> Any:
        if not hasattr(other, "nnz") and not ndim(other) and other != 0:
            return self.toarray() != other
        return self._summed(other, operator.ne)

    def __neg__(self) -> Self:
        return self._with_data(-self._data)

    def __abs__(self) -> Self:
        return self._mapped(abs)

    def power(self, n: float) -> Self:
        """Raise each entry to a positive power."""
        if not n > 0:
            raise NotImplementedError(
                f"a power of {n} would fill a sparse array; call toarray first"
            )
        return self._mapped(lambda data: data**n)

    __pow__ = power
