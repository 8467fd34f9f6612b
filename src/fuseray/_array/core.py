"""The array class: its fields, and what can be told from them alone.

Its other methods are functions of higher layers. `_numpy/methods.py` binds them, once; they are
declared here for type checkers and the reference.
"""

from __future__ import annotations

import numbers
import sys
from collections.abc import Callable, Iterator, Sequence
from math import prod
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._codegen.ir import DType
from .._graph.layout import Shape, concrete_strides
from .._graph.node import Cell
from .._runtime.base import Device
from .allocation import allocator_of
from .flags import Flags, read_only_bases
from .interop.ndimage_outputs import NDIMAGE, convert_output
from .interop.shuffles import ASKS_FOR_AN_ABSTRACT_CLASS, refuse_shuffle
from .subclasses import ArrayType

Axis: TypeAlias = int | Sequence[int] | None
Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
DeviceLike: TypeAlias = Device | str | None
SequenceLike: TypeAlias = "Array | NDArray[Any] | Sequence[Any]"
"""What has a length: an array, or a sequence of numbers or of arrays."""
ShapeLike: TypeAlias = "int | Array | Sequence[Any]"

Window: TypeAlias = tuple["Array", Shape, int, bool]
"""An array's base, its strides in elements, its offset in bytes, and whether it is writeable."""

ARRAY_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class _Flat(Protocol):
    def __getitem__(self, key: Any) -> Array: ...
    def __setitem__(self, key: Any, value: Any) -> None: ...
    def __iter__(self) -> Iterator[Array]: ...
    def __len__(self) -> int: ...


class Array(Cell, metaclass=ArrayType):
    """An n-dimensional array on a device, with NumPy's meaning.

    Operations are recorded, and run as fused kernels when a value is needed. Its attributes and
    methods are those of `numpy.ndarray`, with `device` and `to_device` of the array API standard.

    Called with a `shape`, a `dtype` and an `order`, the class gives zeros. `asarray` takes data.
    With a `buffer`, `offset` or `strides` it gives NumPy's own array, and so do derived classes.
    """

    # An array is a base or a view of one. A base has its value in exactly one of three places:
    #   _node    in the graph, as pending work or as a load
    #   _lease   in memory that it has claimed, to write to it in place
    #   _host    in a NumPy array, if it is small and on the CPU
    # A small view on the CPU has a `_host` too, which looks straight into its base's memory.
    __slots__ = (
        "_address", "_base", "_device", "_dtype", "_lease", "_mirror", "_offset", "_shape",
        "_steps", "_writeable",
    )  # fmt: skip
    _shape: Shape
    _dtype: DType
    _device: Device
    _lease: Any
    _mirror: Any
    """NumPy's view of a large array on the CPU, once small parts of it are being taken."""
    _address: int
    """Where the mirror of a base is."""
    _base: Array | None
    _steps: Shape | None
    """A view's strides in elements. If NumPy made it, this is None until `_window` is asked."""
    _offset: int
    _writeable: bool

    __array_priority__ = 100.0
    __module__ = "fuseray"

    def __class_getitem__(cls, item: Any) -> GenericAlias:
        return GenericAlias(cls, item)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Let a scalar pass for a number where a library asks, as `numpy.isscalar` does."""
        if self._scalar:
            return _NUMBER_CLASSES[self._dtype.kind]
        asker = sys._getframe(1)
        if asker.f_code is ASKS_FOR_AN_ABSTRACT_CLASS and len(self._shape) > 1:
            refuse_shuffle(asker)
        return np.ndarray if NDIMAGE in sys.modules and convert_output(self, asker) else Array

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._dtype

    @property
    def device(self) -> Device:
        """Where the elements are, or will be computed."""
        return self._device

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return prod(self._shape)

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self._dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes of all elements."""
        return self.size * self.itemsize

    @property
    def strides(self) -> Shape:
        """The step along each axis, in bytes."""
        size = self._dtype.itemsize
        return tuple([stride * size for stride in self._strides()])

    @property
    def base(self) -> Array | None:
        """The array that this is a view of, or None."""
        return self._base

    @property
    def flags(self) -> Flags:
        """Whether the array is contiguous, writeable and a base. None of these can be set."""
        return Flags(self)

    def _base_or_self(self) -> Array:
        return self if self._base is None else self._base

    def _strides(self) -> Shape:
        return concrete_strides(self._shape) if self._base is None else self._window()[1]

    def _window(self) -> Window:
        base = self._base
        if base is None:
            return self, concrete_strides(self._shape), 0, id(self) not in read_only_bases
        if self._steps is None:
            host, size = self._host, self._dtype.itemsize
            start = base._address if base._host is None else base._host.ctypes.data
            self._offset = host.ctypes.data - start if host.size else 0
            self._steps = tuple([stride // size for stride in host.strides])
        return base, self._steps, self._offset, self._writeable

    def __sizeof__(self) -> int:
        """As in NumPy, the elements count for the array that owns them."""
        return object.__sizeof__(self) + 16 * self.ndim + self.nbytes * (self._base is None)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a 0-d array has no length")
        return self._shape[0]

    if TYPE_CHECKING:

        def __new__(
            cls,
            shape: ShapeLike,
            dtype: DTypeLike = float,
            buffer: Any = None,
            offset: int = 0,
            strides: Sequence[int] | None = None,
            order: str = "C",
            *,
            device: DeviceLike = None,
        ) -> Array: ...

        @property
        def shape(self) -> Shape: ...
        @shape.setter
        def shape(self, shape: ShapeLike) -> None: ...

        T: Array
        mT: Array
        real: Array
        imag: Array
        flat: _Flat

        # Reading values
        def item(self, *index: Any) -> Any: ...
        def tolist(self) -> Any: ...
        def tobytes(self, order: str = "C") -> bytes: ...
        def tofile(self, *args: Any, **options: Any) -> None: ...
        def dump(self, file: Any) -> None: ...
        def dumps(self) -> bytes: ...
        def is_integer(self) -> bool: ...
        def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]: ...
        def __int__(self) -> int: ...
        def __index__(self) -> int: ...
        def __float__(self) -> float: ...
        def __complex__(self) -> complex: ...
        def __round__(self, digits: int | None = None) -> Any: ...
        def __array_namespace__(self, /, *, api_version: str | None = None) -> Any: ...
        def __dlpack__(self, /, *, stream: Any = None, **options: Any) -> Any: ...
        def __dlpack_device__(self) -> tuple[int, int]: ...

        # Indexing
        def __getitem__(self, key: Any) -> Array: ...
        def __setitem__(self, key: Any, value: Any) -> None: ...
        def __iter__(self) -> Iterator[Array]: ...
        def __contains__(self, value: Any) -> bool: ...
        def resize(self, *new_shape: Any, refcheck: bool = True) -> None: ...
        def setflags(self, write: bool | None = None) -> None: ...
        def fill(self, value: ArrayLike) -> None: ...
        def put(self, indices: ArrayLike, values: ArrayLike, mode: str = "raise") -> None: ...
        def take(
            self, indices: ArrayLike, axis: int | None = None, *args: Any, **options: Any
        ) -> Array: ...
        def nonzero(self) -> tuple[Array, ...]: ...

        # Copies and views
        def copy(self, order: str = "C") -> Array: ...
        def astype(self, dtype: DTypeLike, *args: Any, **options: Any) -> Array: ...
        def to_device(self, device: Device | str, /, *, stream: Any = None) -> Array:
            """Return the array on `device`: itself if it is there already, else a copy."""

        def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Array: ...
        def transpose(self, *axes: Any) -> Array: ...
        def swapaxes(self, axis1: int, axis2: int) -> Array: ...
        def squeeze(self, axis: Axis = None) -> Array: ...
        def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array: ...
        def view(self, dtype: DTypeLike | None = None) -> Array: ...

        ravel = flatten = copy

        # Calculation
        def sum(
            self, axis: Axis = None, *args: Any, keepdims: bool = False, **options: Any
        ) -> Array:
            """Reduce along some axes, or all, as the function of the same name does."""

        prod = min = max = argmin = argmax = any = all = mean = var = std = sum

        def cumsum(self, *args: Any, **options: Any) -> Array:
            """Call the function of the same name on this array."""

        choose = getfield = cumsum
        cumprod = argsort = argpartition = searchsorted = compress = repeat = dot = trace = cumsum
        clip = round = conj = conjugate = cumsum

        def sort(
            self,
            axis: int = -1,
            kind: str | None = None,
            *,
            stable: bool | None = None,
            descending: bool = False,
        ) -> None: ...
        def partition(self, kth: ArrayLike, axis: int = -1, kind: str = "introselect") -> None: ...

        def __add__(self, other: Any) -> Array: ...
        def __divmod__(self, other: Any) -> tuple[Array, Array]: ...
        def __neg__(self) -> Array: ...

        __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __matmul__ = __add__
        __lshift__ = __rshift__ = __and__ = __or__ = __xor__ = __add__
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __add__
        __rpow__ = __rmatmul__ = __rlshift__ = __rrshift__ = __rand__ = __ror__ = __rxor__ = __add__
        __lt__ = __le__ = __gt__ = __ge__ = __add__
        __eq__ = __ne__ = __add__  # type: ignore[assignment]
        __rdivmod__ = __divmod__
        __pos__ = __abs__ = __invert__ = __neg__


new_array: Callable[[], Array] = allocator_of(Array)
"""Returns an array none of whose fields is set."""


def blank(shape: Shape, dtype: DType, device: Device) -> Array:
    """Return a base that has yet to be given a value."""
    array = new_array()
    array._shape = shape
    array._dtype = dtype
    array._device = device
    array._node = array._host = array._base = array._lease = array._mirror = None
    array._scalar = False
    return array


def _number_class(kind: Any) -> type:
    """Return a subclass that has no instances, but that `isinstance` takes for this kind."""
    return kind.register(type.__new__(ArrayType, "Array", (Array,), {"__slots__": ()}))


_NUMBER_CLASSES = {
    "b": _number_class(numbers.Number),
    "i": _number_class(numbers.Integral),
    "u": _number_class(numbers.Integral),
    "f": _number_class(numbers.Real),
    "c": _number_class(numbers.Complex),
}
