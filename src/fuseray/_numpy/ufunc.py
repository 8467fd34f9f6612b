"""The callable that stands for an element-wise operation."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._array import Array, cells, upper
from .._array.creation import as_arrays, asarray, is_fortran
from .._array.elementwise import compute, deliver
from .._array.hosts import is_container
from .._array.interop.dispatch import on_copies
from .._array.operators import binary, select, unary
from .._graph.ops import OPS

_PLAIN = (Array, int, float)
_SPECIAL = ("erf", "erfc", "expit", "gamma", "gammaln")
_by_name: dict[str, ufunc] = {}


def named(name: str) -> ufunc:
    return _by_name[name]


def _summary_of(name: str) -> str:
    """Return the paragraph that follows the signature in NumPy's docstring."""
    paragraphs = (getattr(np, name, None).__doc__ or "").split("\n\n", 2)
    return "\n\n".join([*paragraphs[1:2], f"It has the meaning of `numpy.{name}`."])


class ufunc:  # noqa: N801
    """An element-wise function, with the keywords and methods that the ufuncs of NumPy have."""

    nout = 1

    def __init__(self, name: str, inputs: int = 1, summary: str = "") -> None:
        self.__name__ = name
        self.__module__ = "fuseray.special" if name in _SPECIAL else "fuseray"
        self._op = OPS[name]
        self._unary = unary(name)
        self.nin: int = getattr(self._op.numpy, "nin", inputs)
        is_plain = self.nin == 2 and self._op.typing is None
        self._binary = binary(name, as_ufunc=True) if is_plain else None
        operands = "x" if self.nin == 1 else "x1, x2"
        self.__doc__ = (
            f"`{name}({operands}, /, out=None, *, where=True, dtype=None, casting='same_kind')`\n\n"
            + (summary or _summary_of(name))
        )
        _by_name[name] = self

    @property
    def identity(self) -> Any:
        """The result of reducing no elements, or None."""
        return getattr(self._op.numpy, "identity", None)

    def __repr__(self) -> str:
        return f"<fuseray.ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(self, *operands: Any, **options: Any) -> Array:
        if self.nin == len(operands) == 1 and not options and operands[0].__class__ is Array:
            return self._unary(operands[0])
        if self.nin == len(operands) and not options:
            first = operands[0]
            if self._binary and first.__class__ is Array and operands[1].__class__ in _PLAIN:
                return self._binary(first, operands[1])
            is_foreign = first.__class__ not in _PLAIN or operands[-1].__class__ not in _PLAIN
            if is_foreign and self._op.typing is None and any(map(is_container, operands)):
                return self._in_containers(operands)
            return compute(self._op, operands)
        if len(operands) - self.nin not in (0, 1):
            raise TypeError(
                f"{self.__name__} takes {self.nin} operands and `out`, not {len(operands)}"
            )
        return self._call(operands[: self.nin], *operands[self.nin :], **options)

    def reduce(self, array: Any, axis: Any = 0, *args: Any, **options: Any) -> Array:
        """Combine the elements along some axes."""
        return upper.call("ufunc_reduce", self, array, axis, *args, **options)

    def accumulate(self, array: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> Array:
        """Return the running combination along an axis."""
        return upper.call("ufunc_accumulate", self, array, axis, dtype, out)

    def reduceat(
        self, array: Any, indices: Any, axis: int = 0, dtype: Any = None, out: Any = None
    ) -> Array:
        """Combine the stretches that begin at the indices."""
        found = upper.call("ufunc_reduceat", self, array, indices, axis, dtype)
        return deliver(self.__name__, found, out, "unsafe")

    def at(self, a: Any, indices: Any, b: Any = None, /) -> None:
        """Change `a[indices]` in place, once for each time that an index occurs."""
        if isinstance(a, np.ndarray) and isinstance(self._op.numpy, np.ufunc):
            on_copies(self._op.numpy.at)(a, indices, *() if b is None else (b,))
        else:
            upper.call("ufunc_at", self, a, indices, b)

    def outer(self, a: Any, b: Any, /, **options: Any) -> Array:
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
        out: Any = None,
        *,
        where: Any = True,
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
            return deliver(self.__name__, staged, out)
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
            everywhere = compute(self._op, operands, out.copy(), dtype, casting)
            result = deliver(self.__name__, select(where, everywhere, out), out)
        return result.copy("F") if is_fortran(order) and out is None else result
