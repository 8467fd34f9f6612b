"""The methods of arrays and ufuncs. Most are functions of higher layers than their classes.

`bind` gives them to the classes, once, when the package is imported.
"""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from numbers import Integral
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._array import creation, memory, operators, resizing, small_indexing, values, views
from .._array.callers import forwards_calls, is_for_the_library
from .._array.core import ARRAY_API_VERSIONS, Array, Axis, Casting, DeviceLike, ShapeLike
from .._array.elementwise import deliver
from .._array.flat import FlatIterator
from .._array.interop import buffers, dask_chunks, dispatch, exchange, pandas_masks
from .._array.operands import is_operand
from .._array.small import wrap_host
from .._codegen.ir import DType
from .._docstrings import link_methods
from .._execute import errstate
from .._graph.host_ufuncs import host_function
from .._graph.ops import OPS
from .._graph.typed_ops import DTYPES, resolve, supported
from .._runtime.base import Device
from .._runtime.registry import get_device
from . import ufunc_methods
from .delegation import public, ufunc_method
from .delegation.errors import checked_operator, heed_cast
from .delegation.products import with_shortcut
from .indexing import editing, scatters, subscripts
from .products import tensors
from .products.matmul import matmul
from .sorting import selection, sorts
from .ufunc import ufunc

forwards_calls(__name__)

_ARITHMETIC = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide",
    "floordiv": "floor_divide", "mod": "remainder", "pow": "power", "lshift": "left_shift",
    "rshift": "right_shift", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
}  # fmt: skip
_COMPARISONS = {
    "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal",
    "ne": "not_equal",
}  # fmt: skip
_AS_FUNCTIONS = (
    "all", "any", "argmax", "argmin", "argpartition", "argsort", "clip", "cumprod",
    "cumsum", "dot", "max", "mean", "min", "nonzero", "prod", "repeat", "round", "searchsorted",
    "std", "sum", "take", "var",
)  # fmt: skip
"""The methods that are the public functions of their names."""
_UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
_public_matmul = public(matmul, "matmul")
_public_choose = public(editing.choose, "choose")
_conjugate = operators.unary("conjugate", checked_operator)


def _new(
    cls: type,
    shape: ShapeLike,
    dtype: DTypeLike = float,
    buffer: object = None,
    offset: int = 0,
    strides: Sequence[int] | None = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
) -> Any:
    is_plain = cls is Array and buffer is None and strides is None and np.dtype(dtype) in DTYPES
    if is_plain or device is not None:
        if buffer is not None or strides is not None:
            raise TypeError("ndarray takes a device, or a buffer and strides, but not both")
        return creation.full(shape, 0, np.dtype(dtype), order, device=device)
    given: Any = shape, dtype, buffer, offset, strides, order
    return np.ndarray.__new__(np.ndarray if cls is Array else cls, *given)


def _by_numpy(self: Array, method: Callable[[Any], Any]) -> Any:
    """Return NumPy's own result, where that is something that no device can hold."""
    return dispatch.call_on_host(method, (self,), {}, self._device, converts_results=False)


def copy(self: Array, order: str = "C") -> Array:
    """Return a copy, which takes no memory until it has to be stored."""
    if self._host is not None and order == "C" and not self._scalar:
        return wrap_host(self._host.copy(), self._device)
    return astype(self, self._dtype, order)


@cache
def _conversion(source: DType, target: DType) -> Callable[..., Any]:
    """Return what converts NumPy's arrays just as a kernel would."""
    return host_function(resolve(OPS["copy"], (source,), target))


def astype(
    self: Array,
    dtype: DTypeLike,
    order: str = "K",
    casting: Casting = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Array:
    """Return the elements in another dtype."""
    dtype = np.dtype(dtype)
    if not copy and dtype is self._dtype and order == "K":
        return self
    if casting != "unsafe" and not np.can_cast(self._dtype, dtype, casting):
        raise TypeError(f"cannot cast {self._dtype} to {dtype} by the rule {casting!r}")
    if dtype not in DTYPES and not is_for_the_library():
        return _by_numpy(self, lambda host: host.astype(dtype, order))
    if (state := errstate.current(None)) is not None and errstate.is_heeded(state):
        again = partial(astype, self, dtype, order, copy=copy)
        return checked_operator(again, np.astype, (self, dtype))
    is_row_major = self._base is None or len(self._shape) < 2
    if self._host is not None and order == "K" and is_row_major and dtype != self._dtype:
        convert = _conversion(self._dtype, supported(dtype))
        host = errstate.QUIET.copy().run(convert, self._host)
        return wrap_host(host[()] if self._scalar else np.asarray(host), self._device)
    converted = creation.array(self, dtype, copy=copy or None, order=order)
    converted._scalar = self._scalar
    return converted


def to_device(
    self: Array, device: Device | str, /, *, stream: AbstractContextManager[Any] | None = None
) -> Array:
    """Return the array on `device`: itself if it is there already, else a copy.

    The copy is made on `stream`, if one is given.
    """
    if stream is not None and not hasattr(stream, "record_event"):
        raise TypeError(f"to_device takes a fuseray.Stream, not {type(stream).__name__}")
    with stream or nullcontext():
        return creation.asarray(self, device=get_device(device))


def fill(self: Array, value: ArrayLike) -> None:
    """Set every element to one value."""
    if shape := np.shape(value):
        raise ValueError(f"fill takes one value, not an array of shape {shape}")
    self[...] = value


def reshape(self: Array, *shape: ShapeLike, order: str = "C", copy: bool | None = None) -> Array:
    """Return the elements in another shape: a view if one can have it, and else a copy."""
    return views.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)


def flatten(self: Array, order: str = "C") -> Array:
    """Return a copy with one axis."""
    return views.flattened(self, order, copy=True)


def transpose(self: Array, *axes: Axis) -> Array:
    """Return a view with the axes in another order, by default reversed."""
    order: Any = axes[0] if len(axes) == 1 else axes or None
    return views.transpose(self, order)


def view(self: Array, dtype: DTypeLike | None = None, type: type | None = None) -> Any:
    """Return a view of the same bytes as another `dtype`, or as a `type` of NumPy's."""
    if isinstance(dtype, builtins.type) and issubclass(dtype, Array | np.ndarray):
        dtype, type = None, dtype
    dtype = self._dtype if dtype is None else np.dtype(dtype)
    if type in (None, Array) and (dtype in DTYPES or is_for_the_library()):
        try:
            return views.reinterpret(self, dtype)
        except ValueError:
            # Only NumPy reads elements that are not aligned. Other faults it refuses too.
            if self._device.is_gpu or is_for_the_library():
                raise
    kind = np.ndarray if type in (None, Array) else type
    return np.asarray(self).view(dtype, kind)


def byteswap(self: Array, inplace: bool = False) -> Array:
    """Reverse the bytes of each number."""
    parts = self.copy().reshape(-1).view(self.real.dtype)
    swapped = parts.view(np.uint8).reshape(-1, parts.itemsize)[:, ::-1].copy().reshape(-1)
    result = swapped.view(self._dtype).reshape(self._shape)
    if inplace:
        self[...] = result
    return self if inplace else result[()] if self._scalar else result


def conjugate(self: Array, out: Array | None = None, /) -> Array:
    """Return the complex conjugate. That of a real array is the array itself."""
    return deliver("conjugate", _conjugate(self) if self._dtype.kind == "c" else self, out)


def choose(self: Array, *choices: ArrayLike, out: Array | None = None, mode: str = "raise") -> Any:
    """Return for each element that of the choice which it numbers. Choices may be in one list."""
    listed: Any = choices[0] if len(choices) == 1 else choices
    return _public_choose(self, listed, out, mode)


def getfield(self: Array, dtype: DTypeLike, offset: int = 0) -> Any:
    """Return a view of some bytes of each element as another dtype."""
    size = np.dtype(dtype).itemsize
    if not 0 <= offset <= self.itemsize - size:
        raise ValueError(f"getfield: {size} bytes at {offset} leave an element of {self.itemsize}")
    return view(view(self[..., None], np.uint8)[..., offset : offset + size], dtype)[..., 0]


def setfield(self: Array, val: ArrayLike, /, dtype: DTypeLike, offset: int = 0) -> None:
    """Write to what `getfield` views."""
    getfield(self, dtype, offset)[...] = val


def _ctypes(self: Array) -> Any:
    """NumPy's `ctypes` helper, for an array on the CPU."""
    if self._device.is_gpu:
        raise AttributeError(f"an array on {self._device} has no ctypes")
    return exchange.shared_permanently(self).ctypes


def _wrap(self: Array, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
    if array.dtype not in DTYPES:
        return array
    wrapped = creation.asarray(array, device=self._device)
    return wrapped[()] if return_scalar else wrapped


def sort(
    self: Array,
    axis: int = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> None:
    """Sort in place. With `descending`, the largest element comes first."""
    self[...] = sorts.sort(self, operator.index(axis), kind, stable=stable, descending=descending)


def partition(self: Array, kth: ArrayLike, axis: int = -1, kind: str = "introselect") -> None:
    """Partition in place."""
    self[...] = sorts.partition(self, kth, operator.index(axis), kind)


def compress(
    self: Array, condition: ArrayLike, axis: int | None = None, out: Array | None = None
) -> Array:
    """Return the slices along an axis for which a condition is true."""
    return selection.compress(condition, self, axis, out)


def _iterate(self: Array) -> Iterator[Array]:
    return map(self.__getitem__, range(len(self)))


def _matmul(self: Array, other: Any) -> Any:
    is_taken = type(other) is Array or is_operand(other)
    return _public_matmul(self, other) if is_taken else NotImplemented


def _rmatmul(self: Array, other: Any) -> Any:
    return _public_matmul(other, self) if is_operand(other) else NotImplemented


def _settable(get: Any) -> property:
    """Return a property that gives a view, and assigns to all of that."""
    return property(get, lambda self, value: get(self).__setitem__(..., value))


def _if_integer(get: Callable[[Array], int]) -> Callable[[Array], int]:
    """Offer what `numbers.Integral` promises, for the scalars that pass for one."""

    def checked(self: Array) -> int:
        if not isinstance(self, Integral):
            raise AttributeError("only an integer scalar has a numerator and a denominator")
        return get(self)

    return checked


def _namespace(package: ModuleType, /, *, api_version: str | None = None) -> ModuleType:
    if api_version not in (None, *ARRAY_API_VERSIONS):
        raise ValueError(f"fuseray has no version {api_version!r} of the array API standard")
    return package


def _operators() -> dict[str, Any]:
    found: dict[str, Any] = {
        "__matmul__": with_shortcut(_matmul, np.matmul),
        "__rmatmul__": _rmatmul,
        "__imatmul__": lambda self, other: _public_matmul(self, other, self),
        "__divmod__": lambda self, other: (
            (self // other, self % other) if is_operand(other) else NotImplemented
        ),
        "__rdivmod__": lambda self, other: (other // self, other % self),
    }
    for short, name in _ARITHMETIC.items():
        found[f"__{short}__"], found[f"__r{short}__"] = operators.binary(name, checked_operator)
        found[f"__i{short}__"] = operators.in_place(name, checked_operator)
    for short, name in _COMPARISONS.items():
        found[f"__{short}__"], _ = operators.binary(name, checked_operator)
    for short, name in _UNARY.items():
        found[f"__{short}__"] = operators.unary(name, checked_operator)
    return found


def _protocols(package: ModuleType) -> dict[str, Any]:
    """Python's own, and those by which other libraries take an array."""
    return {
        "__new__": staticmethod(_new),
        "__getitem__": small_indexing.getter(subscripts.get),
        "__setitem__": small_indexing.setter(subscripts.put, heed_cast),
        "__iter__": _iterate,
        "__contains__": lambda self, value: bool((self == value).any()),
        "__bool__": values.to_bool,
        "__int__": values.to_int,
        "__trunc__": values.to_int,
        "__float__": values.to_float,
        "__complex__": values.to_complex,
        "__index__": values.to_index,
        "__round__": values.rounded,
        "__hash__": values.hashed,
        "__repr__": values.to_repr,
        "__str__": values.to_str,
        "__format__": values.formatted,
        "__reduce__": values.pickled,
        "_unpickle": staticmethod(values.unpickled),
        "__copy__": lambda self: copy(self, "K"),
        "__deepcopy__": lambda self, memo: copy(self, "K"),
        "__array_namespace__": staticmethod(partial(_namespace, package)),
        "__array_ufunc__": dispatch.array_ufunc,
        "__array_function__": dispatch.array_function,
        "__array_wrap__": _wrap,
        "__array_finalize__": lambda self, parent: None,
        "__dlpack__": exchange.to_dlpack,
        "__dlpack_device__": lambda self: exchange.dlpack_device(self._device),
        "__cuda_array_interface__": property(exchange.cuda_interface),
        "__dask_tokenize__": dask_chunks.token,
        "_typ": property(pandas_masks.kind_for_pandas),
    }


def _named(package: ModuleType) -> dict[str, Any]:
    own = [
        astype,
        byteswap,
        compress,
        conjugate,
        copy,
        fill,
        flatten,
        partition,
        reshape,
        sort,
        to_device,
    ]
    functions: list[Any] = [*own, transpose, view, editing.put]
    functions += values.item, values.tolist, values.tobytes, values.tofile, values.is_integer
    functions += values.dump, values.dumps, memory.setflags, resizing.resize
    functions += choose, getfield, setfield
    functions += views.ravel, views.swapaxes, views.squeeze, views.diagonal
    functions += [getattr(package, name) for name in _AS_FUNCTIONS]
    return {function.__name__: function for function in functions} | {
        "conj": conjugate,
        "data": property(memoryview, doc="The elements as a buffer."),
        "ctypes": property(_ctypes),
        "numerator": property(_if_integer(operator.index), doc="An integer scalar's value."),
        "denominator": property(_if_integer(lambda _: 1), doc="One, for an integer scalar."),
        "trace": public(tensors.matrix_trace, "trace"),
        "shape": property(
            operator.attrgetter("_shape"), views.set_shape, doc="The length of each axis."
        ),
        "T": property(views.transpose, doc="A view with the axes reversed."),
        "mT": property(
            lambda self: views.swapaxes(self, -1, -2), doc="A view with the last two axes swapped."
        ),
        "real": _settable(views.real),
        "imag": _settable(views.imag),
        "flat": property(
            FlatIterator,
            lambda self, value: self.flat.__setitem__(slice(None), value),
            doc="The elements in row-major order, to iterate over, index and assign to.",
        ),
    }


def bind(package: ModuleType) -> None:
    for name, method in (_operators() | _protocols(package) | _named(package)).items():
        setattr(Array, name, method)
    buffers.bind()
    for method in (
        ufunc_methods.reduce,
        ufunc_methods.accumulate,
        ufunc_methods.reduceat,
        ufunc.outer,
        scatters.at,
    ):
        setattr(ufunc, method.__name__, ufunc_method(method))
    link_methods(Array, "numpy.ndarray", but=("is_integer", "to_device"))
    link_methods(ufunc, "numpy.ufunc")
