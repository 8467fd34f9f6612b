"""The methods that read an array's values into Python's objects and text."""

from __future__ import annotations

import operator
import pickle
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from . import cells, creation
from .core import Array

_PYTHONS = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
"""These convert one of NumPy's scalars in a tenth of the time that its `item` takes."""


def item(self: Array, *index: int | tuple[int, ...]) -> Any:
    """Return one element as a Python number. This waits for the device."""
    if self._host is not None:
        is_plain = self._scalar and not index
        return _PYTHONS[self._dtype.kind](self._host) if is_plain else self._host.item(*index)
    index = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
    chosen = self.flat[index[0]] if len(index) == 1 else self[index] if index else self
    if chosen.size != 1:
        raise ValueError(f"item needs an array of one element, not of shape {chosen.shape}")
    return cells.to_numpy(chosen).item()


def tolist(self: Array) -> Any:
    """Return the elements as nested lists of Python numbers. This waits for the device."""
    return cells.to_numpy(self).tolist()


def tobytes(self: Array, order: str = "C") -> bytes:
    """Return a copy of the elements as bytes."""
    return cells.to_numpy(self).tobytes("F" if creation.is_fortran(order, self) else "C")


def tofile(
    self: Array, fid: str | PathLike[str] | IO[bytes], /, sep: str = "", format: str = "%s"
) -> None:
    """Write the elements to a file, as raw bytes or as text."""
    cells.to_numpy(self).tofile(fid, sep, format)


def dump(self: Array, file: str | PathLike[str] | IO[bytes]) -> None:
    """Write a pickle of the array to a path or an open file."""
    if isinstance(file, str | PathLike):
        Path(file).write_bytes(dumps(self))
    else:
        pickle.dump(self, file)


def dumps(self: Array) -> bytes:
    """Return a pickle of the array."""
    return pickle.dumps(self)


def _number(self: Array) -> Any:
    if self._shape:
        raise TypeError(f"only a 0-d array converts to a Python number, not shape {self._shape}")
    return item(self)


def to_bool(self: Array) -> bool:
    if self._scalar and self._host is not None:
        return True if self._host else False  # noqa: SIM210
    if self.size != 1:
        raise ValueError(
            f"the truth value of an array of shape {self._shape} is ambiguous; "
            "use a.any() or a.all()"
        )
    return bool(item(cells.detached(self)))


def to_int(self: Array) -> int:
    if self._scalar and self._host is not None and self._dtype.kind != "c":
        return int(self._host)
    return int(_number(cells.detached(self)))


def to_float(self: Array) -> float:
    if self._scalar and self._host is not None and self._dtype.kind != "c":
        return float(self._host)
    return float(_number(self))


def to_complex(self: Array) -> complex:
    return complex(_number(self))


def to_index(self: Array) -> int:
    if self._dtype.kind not in "iu":
        raise TypeError(f"an array of dtype {self._dtype} cannot be used as an integer")
    return operator.index(self._host if self._scalar and self._host is not None else _number(self))


def is_integer(self: Array) -> bool:
    """Tell whether a real 0-d array is a whole number, as `float.is_integer` does."""
    return float(cells.detached(self)).is_integer()


def rounded(self: Array, digits: int | None = None) -> Any:
    return round(_number(cells.detached(self))) if digits is None else self.round(digits)


def hashed(self: Array) -> int:
    if not self._scalar:
        raise TypeError("unhashable type: 'fuseray.Array'")
    return hash(item(self))


def to_repr(self: Array) -> str:
    # Like NumPy's scalars, ours show all their digits.
    with np.printoptions(floatmode="unique") if self._scalar else nullcontext():
        return "Array" + repr(cells.to_numpy(cells.detached(self))).removeprefix("array")


def to_str(self: Array) -> str:
    return str(cells.to_numpy(cells.detached(self)))


def formatted(self: Array, spec: str) -> str:
    return format(cells.to_numpy(cells.detached(self))[()], spec)


def pickled(self: Array) -> tuple[Any, ...]:
    """Pickle plain NumPy data. It is loaded on the reading process's default device."""
    host = cells.to_numpy(self.T).T if self.flags.f_contiguous else cells.to_numpy(self)
    return unpickled, (host, self._scalar)


def unpickled(values: NDArray[Any], scalar: bool) -> Array:
    array = creation.array(values)
    array._scalar = scalar
    return array


# Stored pickles call it by this name.
unpickled.__module__, unpickled.__qualname__ = "fuseray", "Array._unpickle"
