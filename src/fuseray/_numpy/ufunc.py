"""The callable that stands for an element-wise operation."""

from __future__ import annotations

import inspect
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._array import Array, cells
from .._array.callers import forwards_calls, is_for_the_library
from .._array.creation import as_arrays, asarray, is_fortran
from .._array.elementwise import as_mask, compute, copy_where, deliver
from .._array.interop.dispatch import call_on_host, on_copies, reflected_methods
from .._array.operands import is_container, is_only_numpys, wraps_results
from .._array.operators import binary, select, unary
from .._array.ordering import in_common_order
from .._array.small import wrap_host
from .._execute import errstate
from .._graph.ops import OPS
from .._graph.typed_ops import DTYPES, NotOnDeviceError
from .._runtime.registry import get_device
from .delegation import errors, needs_numpy
from .delegation.errors import checked_operator
from .delegation.foreign import device_of

forwards_calls(__name__)

_SCALARS: dict[type, Any] = {float: np.float64, int: np.int64, complex: np.complex128}
"""The dtypes that Python's numbers have by themselves."""
_NUMBERS = frozenset({*_SCALARS, *(dtype.type for dtype in DTYPES)})
_PLAIN = _NUMBERS | {Array}
_by_name: dict[str, ufunc] = {}


def named(name: str) -> ufunc:
    return _by_name[name]


def _summary_of(name: str) -> str:
    """Return the paragraph that follows the signature in NumPy's docstring."""
    paragraphs = (getattr(np, name, None).__doc__ or "").split("\n\n", 2)
    return "".join(paragraphs[1:2])


@cache
def _signature(inputs: int) -> inspect.Signature:
    """Return what `help` and editors show, in place of `*operands` and `**options`."""
    general = inspect.signature(ufunc._call)
    _, operands, *options = general.parameters.values()
    names = ["x"] if inputs == 1 else [f"x{number + 1}" for number in range(inputs)]
    each = operands.replace(kind=operands.POSITIONAL_ONLY, annotation="ArrayLike")
    return general.replace(parameters=[*(each.replace(name=name) for name in names), *options])


@cache
def _bare_signature(inputs: int) -> str:
    shown = _signature(inputs).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in shown]))


def _as_scalar(number: Any) -> Any:
    """Make an array of a number that decides the dtype, if NumPy is to work on it."""
    kind, device = type(number), get_device()
    if not device.eager_below or (kind is int and not -(2**63) <= number < 2**63):
        return number
    return wrap_host(_SCALARS[kind](number) if kind in _SCALARS else number, device)


class ufunc:  # noqa: N801
    """An element-wise function, with the keywords and methods that the ufuncs of NumPy have."""

    nout, signature = 1, None

    def __init__(
        self, name: str, inputs: int = 1, summary: str = "", module: str = "fuseray"
    ) -> None:
        self.__name__ = name
        self.__module__ = module
        self._op = OPS[name]
        self._unary = unary(name, checked_operator)
        self.nin: int = getattr(self._op.numpy, "nin", inputs)
        is_plain = self.nin == 2 and (self._op.typing is None or module == "fuseray.special")
        self._orders = binary(name, checked_operator, as_ufunc=True) if is_plain else None
        # `help` shows the signature only of a function, so it is in the text, as in NumPy.
        self.__doc__ = f"{name}{_bare_signature(self.nin)}\n\n{summary or _summary_of(name)}"
        self.__signature__ = _signature(self.nin)
        _by_name[name] = self
        if self._orders and module == "fuseray":
            reflected_methods[getattr(np, name, self)] = self._orders[1]

    @property
    def identity(self) -> Any:
        """The result of reducing no elements, or None."""
        return getattr(self._op.numpy, "identity", None)

    @property
    def nargs(self) -> int:
        """The number of operands and results."""
        return self.nin + self.nout

    @property
    def types(self) -> list[str]:
        """The dtypes of operands and result in each of NumPy's loops, such as "dd->d"."""
        return list(getattr(self._op.numpy, "types", ()))

    @property
    def ntypes(self) -> int:
        """The number of `types`."""
        return len(self.types)

    def __repr__(self) -> str:
        return f"<fuseray.ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(self, *operands: Any, **options: Any) -> Array:
        if self.nin == len(operands) and not options:
            first, last = operands[0], operands[-1]
            if self.nin == 1:
                if type(first) in _NUMBERS:
                    first = _as_scalar(first)
                if type(first) is Array:
                    return self._unary(first)
            elif self._orders and type(first) in _PLAIN and type(last) in _PLAIN:
                if type(first) is not Array and type(last) is not Array:
                    # Beside one of NumPy's scalars, a number of Python's is weak.
                    if type(first) in _SCALARS and type(last) not in _SCALARS:
                        last = _as_scalar(last)
                    else:
                        first = _as_scalar(first)
                if type(first) is Array:
                    return self._orders[0](first, last)
                if type(last) is Array:
                    return self._orders[1](last, first)
        elif len(operands) - self.nin not in (0, 1):
            raise TypeError(
                f"{self.__name__} takes {self.nin} operands and `out`, not {len(operands)}"
            )
        if (state := errstate.current(None)) is not None and errstate.is_heeded(state):
            return self._checked(operands, options)
        if self._op.typing is None and any(map(is_container, operands)) and not options:
            return self._in_containers(operands)
        numpys: Any = self._op.numpy
        out = options.get("out")
        given = *operands, *(out if type(out) is tuple else (out,))
        # With no array on a device, another byte order or a mapped file is left where it is.
        is_numpys = is_only_numpys if Array in map(type, given) else needs_numpy
        is_theirs = "signature" in options or any(map(is_numpys, given)) or is_container(given[-1])
        if not (is_theirs and self._may_go_to_numpy()):
            try:
                result = self._call(operands[: self.nin], *operands[self.nin :], **options)
                has_out = out is not None or len(operands) > self.nin
                return result if has_out else self._wrapped(result, operands)
            except NotOnDeviceError:
                if not self._may_go_to_numpy():
                    raise
        found: Array = call_on_host(numpys, operands, options, device_of(operands, options), False)
        return found

    def _wrapped(self, result: Array, operands: tuple[Any, ...]) -> Any:
        """Let an operand of the program's own class wrap the result, as NumPy does."""
        wrappers = list(filter(wraps_results, operands))
        if not wrappers or is_for_the_library():
            return result
        first = max(wrappers, key=lambda each: getattr(each, "__array_priority__", 0))
        return first.__array_wrap__(result, (self, operands, 0), result._scalar)

    def _may_go_to_numpy(self) -> bool:
        return isinstance(self._op.numpy, np.ufunc) and not is_for_the_library()

    def _checked(self, operands: tuple[Any, ...], options: dict[str, Any]) -> Array:
        numpys: Any = self._op.numpy
        if not self._may_go_to_numpy():
            return errors.quietly(self, operands, options)
        has_out = len(operands) > self.nin or "out" in options
        return errors.checked(self, numpys, operands, options, has_out)

    if TYPE_CHECKING:
        # These are algorithms of a higher layer. `methods.py` binds them.
        def reduce(self, array: Any, axis: Any = 0, *args: Any, **options: Any) -> Array: ...
        def accumulate(self, array: Any, axis: int = 0, *args: Any, **options: Any) -> Array: ...
        def reduceat(self, array: Any, indices: Any, *args: Any, **options: Any) -> Array: ...
        def at(self, a: Any, indices: Any, b: Any = None, /) -> None: ...

    def outer(self, a: ArrayLike, b: ArrayLike, /, **options: Any) -> Array:
        """Apply the function to every pair of an element of `a` and one of `b`."""
        a, b = as_arrays(a, b)
        return self(a.reshape(*a.shape, *(1,) * b.ndim) if a.ndim else a, b, **options)

    def _in_containers(self, operands: tuple[Any, ...]) -> Any:
        numpys: Any = self._op.numpy
        # xarray and Dask take fuseray's arrays, but pandas only NumPy's.
        has_pandas = any(hasattr(each, "__pandas_priority__") for each in operands)
        return (on_copies(numpys) if has_pandas else numpys)(*operands)

    def _call(
        self,
        operands: tuple[Any, ...],
        out: Array | NDArray[Any] | tuple[Array] | None = None,
        *,
        where: ArrayLike = True,
        dtype: DTypeLike | None = None,
        casting: str = "same_kind",
        order: str = "K",
        subok: bool = True,
    ) -> Array:
        if isinstance(out, tuple):
            (out,) = out
        if isinstance(out, np.ndarray):
            staged = asarray(out, device=cells.common_device((*operands, where)))
            self._call(operands, staged, where=where, dtype=dtype, casting=casting)
            if where is True:
                return deliver(self.__name__, staged, out)
            return copy_where(out, staged, where)
        if where is True and out is None and order in ("K", "k", None):
            return in_common_order(lambda *x: compute(self._op, x, None, dtype, casting), *operands)
        if where is True:
            result = compute(self._op, operands, out, dtype, casting)
        elif out is None:
            result = compute(self._op, operands, None, dtype, casting)
            result = select(where, result, result.dtype.type(0))
        else:
            if self.__name__ == "power" and np.ndim(operands[1]):
                # An exponent that is left out may be negative.
                exponents = as_arrays(out, operands[1])[1]
                operands = operands[0], select(where, exponents, exponents.dtype.type(0))
            result = compute(self._op, operands, out, dtype, casting, as_mask(where, out))
        if order in ("A", "a"):
            arrays = [each for each in operands if isinstance(each, Array | np.ndarray)]
            order = "F" if all(each.flags.f_contiguous for each in arrays) else "C"
        return result.copy("F") if is_fortran(order) and out is None else result
