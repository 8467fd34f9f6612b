"""Matrices that are known only by what they do to vectors."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..._arguments import whole_number
from ..._array import Array, cells
from ..._array.core import DeviceLike
from ..._array.creation import asarray, full
from ..._numpy.joining import stack
from ..._numpy.manipulation import atleast_2d
from .._base import MatrixLike
from .._checks import checked_shape
from .._formats import csr_array, issparse
from .._products import takes_library, times_dense

Product = Callable[[Array], Any]


class LinearOperator:
    """A matrix that is given by its products. It has `@`, `+`, `-`, `*`, `/`, `**`, `T` and `H`.

    `matvec` multiplies a vector, and `rmatvec` does so with the conjugate transpose. `matmat` and
    `rmatmat` take all the columns of a matrix at once. A subclass defines `_matvec` and the like
    instead, and calls `super().__init__(dtype, shape)`.

    Examples
    --------
    >>> running_sum = LinearOperator((3, 3), fr.cumsum, dtype=float)
    >>> (2 * running_sum @ [1, 2, 3]).tolist()
    [2, 6, 12]
    """

    ndim = 2
    __array_ufunc__ = None
    device: DeviceLike = None
    """Where its vectors belong, if it holds arrays that say so."""

    def __new__(cls, *args: Any, **options: Any) -> Any:
        return super().__new__(_OfFunctions if cls is LinearOperator else cls)

    def __init__(self, *args: Any, **options: Any) -> None:
        self._describe(*args, **options)

    def _describe(self, dtype: DTypeLike | None, shape: Any) -> None:
        self.shape = checked_shape(shape)
        self.dtype: Any = None if dtype is None else np.dtype(dtype)

    def __repr__(self) -> str:
        return f"<LinearOperator of shape {self.shape} and dtype {self.dtype}>"

    def _matvec(self, x: Array) -> Any:
        if type(self)._matmat is LinearOperator._matmat:
            raise NotImplementedError("a LinearOperator needs _matvec or _matmat")
        return self._matmat(x.reshape(-1, 1))

    def _rmatvec(self, x: Array) -> Any:
        if type(self)._adjoint is LinearOperator._adjoint:
            raise NotImplementedError("this LinearOperator has no rmatvec")
        return self._adjoint().matvec(x)

    def _matmat(self, x: Array) -> Any:
        return stack([self.matvec(column) for column in x.T], 1)

    def _rmatmat(self, x: Array) -> Any:
        return stack([self.rmatvec(column) for column in x.T], 1)

    def _adjoint(self) -> LinearOperator:
        return _derived([self], self.shape[::-1], self._times_adjoint, self._times)

    def _applied(self, product: Product, x: ArrayLike, shape: Any, is_vector: bool) -> Array:
        given = x if isinstance(x, Array) else asarray(x, device=self.device)
        fits = given.shape[1:] in ((), (1,)) if is_vector else given.ndim == 2
        if not fits or given.shape[:1] != shape[1:]:
            raise ValueError(f"an operator of shape {shape} cannot multiply shape {given.shape}")
        return asarray(product(given), device=given.device).reshape(shape[0], *given.shape[1:])

    def matvec(self, x: ArrayLike) -> Array:
        """Multiply a vector or one column."""
        return self._applied(self._matvec, x, self.shape, True)

    def rmatvec(self, x: ArrayLike) -> Array:
        """Multiply a vector or one column by the conjugate transpose."""
        return self._applied(self._rmatvec, x, self.shape[::-1], True)

    def matmat(self, X: ArrayLike) -> Array:
        """Multiply a dense matrix."""
        return self._applied(self._matmat, X, self.shape, False)

    def rmatmat(self, X: ArrayLike) -> Array:
        """Multiply a dense matrix by the conjugate transpose."""
        return self._applied(self._rmatmat, X, self.shape[::-1], False)

    def _times(self, x: Any) -> Array:
        return self.matvec(x) if np.ndim(x) == 1 else self.matmat(x)

    def _times_adjoint(self, x: Any) -> Array:
        return self.rmatvec(x) if np.ndim(x) == 1 else self.rmatmat(x)

    def adjoint(self) -> LinearOperator:
        """Return the conjugate transpose."""
        return self._adjoint()

    def transpose(self) -> LinearOperator:
        """Return the transpose."""
        return _derived(
            [self],
            self.shape[::-1],
            lambda x: self._times_adjoint(x.conj()).conj(),
            lambda x: self._times(x.conj()).conj(),
        )

    H = property(adjoint, doc="The conjugate transpose.")
    T = property(transpose, doc="The transpose.")

    def dot(self, x: ArrayLike | LinearOperator) -> Any:
        """Multiply an array, or make the product with a number or another operator."""
        if isinstance(x, LinearOperator):
            if self.shape[1] != x.shape[0]:
                raise ValueError(f"operators of shapes {self.shape} and {x.shape} have no product")
            return _derived(
                [self, x],
                (self.shape[0], x.shape[1]),
                lambda v: self._times(x._times(v)),
                lambda v: x._times_adjoint(self._times_adjoint(v)),
            )
        if np.ndim(x):
            return self._times(x)
        number: Any = x
        scaled = _derived(
            [self],
            self.shape,
            lambda v: number * self._times(v),
            lambda v: number.conjugate() * self._times_adjoint(v),
        )
        scaled.dtype = np.result_type(scaled.dtype, number)
        return scaled

    __call__ = __mul__ = __matmul__ = dot

    def __rmul__(self, x: Any) -> Any:
        return self.T._times(asarray(x).T).T if np.ndim(x) else self.dot(x)

    __rmatmul__ = __rmul__

    def __truediv__(self, number: Any) -> LinearOperator:
        return self.dot(1 / number)

    def __neg__(self) -> LinearOperator:
        return self.dot(-1)

    def __add__(self, other: LinearOperator) -> LinearOperator:
        if not isinstance(other, LinearOperator):
            return NotImplemented
        if self.shape != other.shape:
            raise ValueError(f"operators of shapes {self.shape} and {other.shape} have no sum")
        return _derived(
            [self, other],
            self.shape,
            lambda v: self._times(v) + other._times(v),
            lambda v: self._times_adjoint(v) + other._times_adjoint(v),
        )

    def __sub__(self, other: LinearOperator) -> LinearOperator:
        return self + -other

    def __pow__(self, power: int) -> LinearOperator:
        if self.shape[0] != self.shape[1]:
            raise ValueError(f"an operator of shape {self.shape} has no powers")
        turns = range(whole_number("LinearOperator", "the power", power, 0))

        def repeated(product: Product) -> Product:
            return lambda x: functools.reduce(lambda v, _: product(v), turns, x.copy())

        return _derived([self], self.shape, repeated(self._times), repeated(self._times_adjoint))


OperatorLike: TypeAlias = "MatrixLike | LinearOperator | Callable[[Array], ArrayLike]"


class _OfFunctions(LinearOperator):
    def __init__(
        self,
        shape: tuple[int, int],
        matvec: Product,
        rmatvec: Product | None = None,
        matmat: Product | None = None,
        dtype: DTypeLike | None = None,
        rmatmat: Product | None = None,
    ) -> None:
        super().__init__(dtype, shape)
        given = {"_matvec": matvec, "_rmatvec": rmatvec, "_matmat": matmat, "_rmatmat": rmatmat}
        vars(self).update({name: each for name, each in given.items() if each is not None})
        if dtype is None:
            self.dtype = self.matvec(full(self.shape[1], 0, np.int8)).dtype


def _derived(
    parts: list[Any], shape: Any, times: Product, times_adjoint: Product
) -> LinearOperator:
    dtype = np.result_type(*(float if each.dtype is None else each.dtype for each in parts))
    made = _OfFunctions(shape, times, times_adjoint, times, dtype, times_adjoint)
    made.device = next((each.device for each in parts if each.device), None)
    return made


def as_operator(given: Any, device: DeviceLike) -> LinearOperator:
    """Like `aslinearoperator`, putting a matrix from the host on `device`."""
    if isinstance(given, LinearOperator):
        return given
    if hasattr(given, "matvec"):
        products = (
            getattr(given, name, None) for name in ("rmatvec", "matmat", "dtype", "rmatmat")
        )
        return _OfFunctions(given.shape, given.matvec, *products)
    matrix = as_matrix(given, device)
    transpose = matrix.T
    return _derived(
        [matrix], matrix.shape, matrix.__matmul__, lambda x: _conj(transpose @ _conj(x))
    )


def as_matrix(given: Any, device: DeviceLike) -> Any:
    """Return fuseray's sparse or dense matrix, putting one from the host on `device`."""
    if issparse(given):
        return given
    if hasattr(given, "nnz"):
        return csr_array(given, device=device)
    return atleast_2d(given if isinstance(given, Array) else asarray(given, device=device))


class Reads(NamedTuple):
    """All that some products depend on, so that their launches can be replayed."""

    key: tuple[Any, ...]
    arrays: tuple[Array, ...]

    def joined(self, other: Reads) -> Reads:
        return Reads(self.key + other.key, self.arrays + other.arrays)


def pure_product(matrix: Any, dtype: np.dtype[Any]) -> tuple[Product, Reads] | None:
    """Return the product with vectors of a dtype, unless the matrix is an operator."""
    if isinstance(matrix, Array):
        return matrix.__matmul__, Reads(("dense",), (matrix,))
    if not issparse(matrix):
        return None
    rows = matrix._rows(False, dtype := np.result_type(matrix.dtype, dtype, 1.0))
    pattern, *arrays = rows.replay_inputs()
    key = pattern if takes_library(rows, dtype) else rows.shape
    return functools.partial(times_dense, rows), Reads((key,), tuple(arrays))


def _conj(x: Array) -> Array:
    return x.conj() if x.dtype.kind == "c" else x


def aslinearoperator(A: OperatorLike) -> LinearOperator:
    """Wrap a dense or sparse matrix, or any object that has a `shape` and a `matvec`."""
    return as_operator(A, None)


def device_of(*operands: Any) -> DeviceLike:
    """Return the device of those that have one, among arrays, sparse arrays and operators."""
    found = cells.common_device([x.data if issparse(x) else x for x in operands])
    return found or next(
        (x.device for x in operands if isinstance(x, LinearOperator) and x.device), None
    )


# Calling the class makes an `_OfFunctions`, so `help` should show those parameters.
LinearOperator.__signature__ = inspect.signature(_OfFunctions.__init__.__get__(object))  # type: ignore[attr-defined]
