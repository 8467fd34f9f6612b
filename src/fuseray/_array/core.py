"""The array class. Its methods hand their work to the modules beside it."""
# ruff: noqa: E402

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from math import prod
from types import GenericAlias
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._codegen.ir import DType
from .._graph.layout import Shape, dense_strides, is_dense
from .._graph.node import Cell
from .._runtime.base import Device
from .._runtime.registry import get_device
from . import upper
from .flags import Flags
from .operators import binary, in_place, unary

Axis: TypeAlias = int | Sequence[int] | None
DeviceLike: TypeAlias = Device | str | None
ShapeLike: TypeAlias = "int | Array | Sequence[Any]"


Window: TypeAlias = tuple["Array", Shape, int, bool]
"""What a view shows: its base, strides in elements, an offset in bytes, and if it is writeable."""

ARRAY_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class Array(Cell):
    """An n-dimensional array on a device, with NumPy's meaning.

    Operations are recorded, and run as fused kernels when a value is needed. Its attributes and
    methods are those of `numpy.ndarray`, with `device` and `to_device` of the array API standard.
    """

    __slots__ = ("_device", "_dtype", "_host", "_mirror", "_scalar", "_shape", "_view")
    _shape: Shape
    _dtype: DType
    _device: Device
    _view: tuple[Array, Any, int, bool] | None
    """None for a base. The strides of a view that NumPy made are None until `_window` is asked."""
    _host: Any
    """What NumPy has of a small array on the CPU; see `hosts`. A base has this or a node."""
    _mirror: Any
    """What NumPy has of a view that has no `_host`, once small parts of it are being taken."""
    _scalar: bool
    """Whether NumPy would have returned a scalar, which `+=` rebinds and does not change."""

    __array_priority__ = 100.0
    __module__ = "fuseray"

    def __new__(
        cls,
        shape: ShapeLike,
        dtype: DTypeLike = float,
        *,
        order: str = "C",
        device: DeviceLike = None,
    ) -> Array:
        return creation.full(shape, 0, np.dtype(dtype), order, device=device)

    def __class_getitem__(cls, item: Any) -> GenericAlias:
        return GenericAlias(cls, item)

    @property
    def shape(self) -> Shape:
        return self._shape

    @shape.setter
    def shape(self, shape: ShapeLike) -> None:
        views.set_shape(self, shape)

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def device(self) -> Device:
        return self._device

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return prod(self._shape)

    @property
    def itemsize(self) -> int:
        return self._dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def strides(self) -> Shape:
        """The step along each axis, in bytes."""
        return tuple(stride * self.itemsize for stride in self._strides())

    @property
    def base(self) -> Array | None:
        return self._view[0] if self._view else None

    @property
    def flags(self) -> Flags:
        _, strides, _, writeable = self._window()
        in_columns = is_dense(self._shape[::-1], strides[::-1])
        return Flags(is_dense(self._shape, strides), in_columns, writeable, self._view is None)

    def _strides(self) -> Shape:
        return self._window()[1] if self._view else dense_strides(self._shape)

    def _window(self) -> Window:
        window = self._view
        if window is None:
            return self, dense_strides(self._shape), 0, True
        return hosts.located(self) if window[1] is None else window

    # Reading values

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            return np.asarray(exchange.shared_with_numpy(self), dtype, copy=False)
        host = cells.to_numpy(self)
        return host if dtype is None else host.astype(dtype, copy=False)

    def item(self, *index: Any) -> Any:
        if self._host is not None:
            return self._host.item(*index)
        index = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
        chosen = self.flat[index[0]] if len(index) == 1 else self[index] if index else self
        if chosen.size != 1:
            raise ValueError(f"item needs an array of one element, not of shape {chosen.shape}")
        return cells.to_numpy(chosen).item()

    def tolist(self) -> Any:
        return cells.to_numpy(self).tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        return cells.to_numpy(self).tobytes("F" if creation.is_fortran(order, self) else "C")

    def tofile(self, *args: Any, **options: Any) -> None:
        cells.to_numpy(self).tofile(*args, **options)

    def _number(self) -> Any:
        if self._shape:
            raise TypeError(
                f"only a 0-d array converts to a Python number, not shape {self._shape}"
            )
        return self.item()

    def __bool__(self) -> bool:
        if self._scalar and self._host is not None:
            return True if self._host else False  # noqa: SIM210
        if self.size != 1:
            raise ValueError(
                f"the truth value of an array of shape {self._shape} is ambiguous; "
                "use a.any() or a.all()"
            )
        return bool(self.item())

    def __int__(self) -> int:
        return int(self._number())

    def __float__(self) -> float:
        return float(self._number())

    def __complex__(self) -> complex:
        return complex(self._number())

    def __index__(self) -> int:
        if self._dtype.kind not in "iu":
            raise TypeError(f"an array of dtype {self._dtype} cannot be used as an integer")
        return operator.index(self._number())

    def is_integer(self) -> bool:
        return float(self).is_integer()

    def __trunc__(self) -> int:
        return int(self)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._number()) if digits is None else self.round(digits)

    def __hash__(self) -> int:
        if not self._scalar:
            raise TypeError("unhashable type: 'fuseray.Array'")
        return hash(self.item())

    def __repr__(self) -> str:
        # Like NumPy's scalars, ours show all their digits.
        with np.printoptions(floatmode="unique") if self._scalar else nullcontext():
            return "Array" + repr(cells.to_numpy(self)).removeprefix("array")

    def __str__(self) -> str:
        return str(cells.to_numpy(self))

    def __format__(self, spec: str) -> str:
        return format(cells.to_numpy(self)[()], spec)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle plain NumPy data. It is loaded on the reading process's default device."""
        return Array._unpickle, (cells.to_numpy(self), self._scalar)

    @staticmethod
    def _unpickle(values: NDArray[Any], scalar: bool) -> Array:
        array = creation.array(values)
        array._scalar = scalar
        return array

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    # Other libraries

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version not in (None, *ARRAY_API_VERSIONS):
            raise ValueError(f"fuseray has no version {api_version!r} of the array API standard")
        return dispatch.namespace()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return dispatch.array_ufunc(self, ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return dispatch.array_function(self, function, types, args, options)

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> Any:
        return exchange.to_dlpack(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return exchange.dlpack_device(self._device)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return exchange.cuda_interface(self)

    def __dask_tokenize__(self) -> Any:
        return dispatch.dask_token(self)

    # Indexing

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a 0-d array has no length")
        return self._shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    if TYPE_CHECKING:

        def __getitem__(self, key: Any) -> Array: ...

        def __setitem__(self, key: Any, value: Any) -> None: ...

    @property
    def flat(self) -> FlatIterator:
        return FlatIterator(self)

    @flat.setter
    def flat(self, values: Any) -> None:
        self.flat[:] = values

    def put(self, indices: Any, values: Any, mode: str = "raise") -> None:
        upper.call("put", self, indices, values, mode)

    def fill(self, value: Any) -> None:
        if shape := np.shape(value):
            raise ValueError(f"fill takes one value, not an array of shape {shape}")
        self[...] = value

    def take(
        self, indices: Any, axis: int | None = None, out: Array | None = None, mode: str = "raise"
    ) -> Array:
        return gathers.take(self, indices, axis, out, mode)

    # Copies and views

    def copy(self, order: str = "C") -> Array:
        if self._host is not None and order == "C" and not self._scalar:
            return hosts.hosted(self._host.copy(), self._device)
        return self.astype(self._dtype, order)

    def astype(
        self,
        dtype: DTypeLike,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Array:
        dtype = np.dtype(dtype)
        if not copy and dtype is self._dtype and order == "K":
            return self
        if not np.can_cast(self._dtype, dtype, casting):
            raise TypeError(f"cannot cast {self._dtype} to {dtype} by the rule {casting!r}")
        converted = creation.array(self, dtype, copy=copy or None, order=order)
        converted._scalar = self._scalar
        return converted

    def to_device(self, device: Device | str, /, *, stream: Any = None) -> Array:
        """Return the array on `device`: itself if it is there already, else a copy."""
        if stream is not None and not hasattr(stream, "record_event"):
            raise TypeError(f"to_device takes a fuseray.Stream, not {type(stream).__name__}")
        with stream or nullcontext():
            return creation.asarray(self, device=get_device(device))

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
        return views.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def ravel(self, order: str = "C") -> Array:
        return views.ravel(self, order)

    def flatten(self, order: str = "C") -> Array:
        return views.in_one_row(self, order, copy=True)

    def transpose(self, *axes: Any) -> Array:
        return views.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def swapaxes(self, axis1: int, axis2: int) -> Array:
        return views.swapaxes(self, axis1, axis2)

    def squeeze(self, axis: Axis = None) -> Array:
        return views.squeeze(self, axis)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
        return views.diagonal(self, offset, axis1, axis2)

    def view(self, dtype: DTypeLike | None = None) -> Array:
        return views.reinterpret(self, self._dtype if dtype is None or dtype is Array else dtype)

    @property
    def T(self) -> Array:  # noqa: N802
        return views.transpose(self)

    @property
    def mT(self) -> Array:  # noqa: N802
        return views.swapaxes(self, -1, -2)

    @property
    def real(self) -> Array:
        return views.real(self)

    @real.setter
    def real(self, value: Any) -> None:
        views.real(self)[...] = value

    @property
    def imag(self) -> Array:
        return views.imag(self)

    @imag.setter
    def imag(self, value: Any) -> None:
        views.imag(self)[...] = value

    # Calculation. The arguments are those of the functions of the same names.

    def conj(self) -> Array:
        return _conjugate(self) if self._dtype.kind == "c" else self

    conjugate = conj

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Array:
        return elementwise.clip(self, min, max, out, **options)

    def round(self, decimals: int = 0, out: Array | None = None) -> Array:
        return elementwise.round(self, decimals, out)

    if TYPE_CHECKING:

        def sum(
            self, axis: Axis = None, *args: Any, keepdims: bool = False, **options: Any
        ) -> Array:
            """Reduce along some axes, or all, as the function of the same name does."""

        prod = min = max = argmin = argmax = any = all = mean = var = std = sum

    def cumsum(
        self, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
    ) -> Array:
        return upper.call("cumsum", self, axis, dtype, out)

    def cumprod(
        self, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
    ) -> Array:
        return upper.call("cumprod", self, axis, dtype, out)

    def sort(self, axis: int = -1, kind: str | None = None, **options: Any) -> None:
        """Sort in place."""
        self[...] = upper.call("sort", self, operator.index(axis), kind, **options)

    def argsort(self, axis: int | None = -1, kind: str | None = None, **options: Any) -> Array:
        return upper.call("argsort", self, axis, kind, **options)

    def searchsorted(self, v: Any, side: str = "left", sorter: Any = None) -> Array:
        return upper.call("searchsorted", self, v, side, sorter)

    def partition(self, kth: Any, axis: int = -1, kind: str = "introselect") -> None:
        """Partition in place."""
        self[...] = upper.call("partition", self, kth, operator.index(axis), kind)

    def argpartition(self, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Array:
        return upper.call("argpartition", self, kth, axis, kind)

    def compress(self, condition: Any, axis: int | None = None, out: Array | None = None) -> Array:
        return upper.call("compress", condition, self, axis, out)

    def nonzero(self) -> tuple[Array, ...]:
        return tuple(upper.call("nonzero", self))

    def repeat(self, repeats: Any, axis: int | None = None) -> Array:
        return upper.call("repeat", self, repeats, axis)

    def dot(self, b: Any, out: Array | None = None) -> Array:
        return upper.call("dot", self, b, out)

    def trace(self, *args: Any, **options: Any) -> Array:
        return upper.call("matrix_trace", self, *args, **options)

    def __matmul__(self, other: Any) -> Array:
        is_operand = other.__class__ is Array or elementwise.is_operand(other)
        return upper.call("matmul", self, other) if is_operand else NotImplemented

    def __rmatmul__(self, other: Any) -> Array:
        is_operand = elementwise.is_operand(other)
        return upper.call("matmul", other, self) if is_operand else NotImplemented

    def __imatmul__(self, other: Any) -> Array:
        return upper.call("matmul", self, other, self)

    __add__ = binary("add")
    __radd__ = binary("add", reflected=True)
    __iadd__ = in_place("add")
    __sub__ = binary("subtract")
    __rsub__ = binary("subtract", reflected=True)
    __isub__ = in_place("subtract")
    __mul__ = binary("multiply")
    __rmul__ = binary("multiply", reflected=True)
    __imul__ = in_place("multiply")
    __truediv__ = binary("divide")
    __rtruediv__ = binary("divide", reflected=True)
    __itruediv__ = in_place("divide")
    __floordiv__ = binary("floor_divide")
    __rfloordiv__ = binary("floor_divide", reflected=True)
    __ifloordiv__ = in_place("floor_divide")
    __mod__ = binary("remainder")
    __rmod__ = binary("remainder", reflected=True)
    __imod__ = in_place("remainder")
    __pow__ = binary("power")
    __rpow__ = binary("power", reflected=True)
    __ipow__ = in_place("power")
    __lshift__ = binary("left_shift")
    __rlshift__ = binary("left_shift", reflected=True)
    __ilshift__ = in_place("left_shift")
    __rshift__ = binary("right_shift")
    __rrshift__ = binary("right_shift", reflected=True)
    __irshift__ = in_place("right_shift")
    __and__ = binary("bitwise_and")
    __rand__ = binary("bitwise_and", reflected=True)
    __iand__ = in_place("bitwise_and")
    __or__ = binary("bitwise_or")
    __ror__ = binary("bitwise_or", reflected=True)
    __ior__ = in_place("bitwise_or")
    __xor__ = binary("bitwise_xor")
    __rxor__ = binary("bitwise_xor", reflected=True)
    __ixor__ = in_place("bitwise_xor")
    __lt__ = binary("less")
    __le__ = binary("less_equal")
    __gt__ = binary("greater")
    __ge__ = binary("greater_equal")
    __eq__ = binary("equal")  # type: ignore[assignment]
    __ne__ = binary("not_equal")  # type: ignore[assignment]
    __neg__ = unary("negative")
    __pos__ = unary("positive")
    __abs__ = unary("absolute")
    __invert__ = unary("invert")

    def __divmod__(self, other: Any) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Array, Array]:
        return other // self, other % self


_conjugate = unary("conjugate")

# These modules make arrays, so they can only be imported once the class exists.
from . import brackets, gathers, reductions, views
from . import cells as cells
from . import creation as creation
from . import elementwise as elementwise
from . import hosts as hosts
from .flat import FlatIterator
from .interop import dispatch as dispatch
from .interop import exchange

# With no method in between, indexing and reductions cost one call less.
Array.__getitem__ = brackets.get  # type: ignore[method-assign]
Array.__setitem__ = brackets.put  # type: ignore[method-assign]
for _name in ("sum", "prod", "min", "max", "argmin", "argmax", "any", "all", "mean", "var", "std"):
    setattr(Array, _name, getattr(reductions, _name))
