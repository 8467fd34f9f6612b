"""`Array.flat`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .core import Array
from .creation import asarray, counting
from .views import broadcast_to


def _comparison(name: str) -> Any:
    return lambda self, other: getattr(self.copy(), name)(other)


class FlatIterator:
    """The elements in row-major order, to loop over, compare, read and write."""

    __eq__, __ne__ = _comparison("__eq__"), _comparison("__ne__")
    __lt__, __le__ = _comparison("__lt__"), _comparison("__le__")
    __gt__, __ge__ = _comparison("__gt__"), _comparison("__ge__")

    def __init__(self, base: Array) -> None:
        self.base, self._index = base, 0

    @property
    def index(self) -> int:
        return self._index

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> FlatIterator:
        return self

    def __next__(self) -> Array:
        if self._index >= len(self):
            raise StopIteration
        self._index += 1
        return self[self._index - 1]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        # As in NumPy, elements that are not contiguous are a read-only copy, so no write is lost.
        flat = self.base.ravel()
        return np.array(
            flat if self.base.flags.c_contiguous else broadcast_to(flat, len(flat)),
            dtype,
            copy=copy,
        )

    def __delitem__(self, key: Any) -> None:
        raise TypeError("the elements of an array cannot be deleted")

    def copy(self) -> Array:
        return self.base.flatten()

    def _key(self, key: Any) -> tuple[Any, ...]:
        """Return the index into the base that a flat one stands for."""
        items = key if type(key) is tuple else (key,)
        if len(items) > 1 or any(each is None for each in items):
            raise IndexError("flat takes one integer, slice or array, or an ellipsis")
        if type(key) is list and key and {bool}.issuperset(map(type, key)):
            raise IndexError("flat takes a mask as an array, not as a list")
        if type(key) is bool:
            key = 0 if key else slice(0)
        if isinstance(key, int | np.integer):
            rest: Any = range(len(self))[key]
        else:
            rest = counting(len(self), self.base.device)[key]
        indices = []
        for length in self.base.shape[:0:-1]:
            rest, index = divmod(rest, length)
            indices.append(index)
        return (rest, *indices[::-1])

    def _target(self) -> Array:
        return self.base if self.base.ndim else self.base[None]

    def __getitem__(self, key: Any) -> Array:
        return self._target()[self._key(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        """Values repeat if there are too few."""
        if type(key) is tuple and not key:
            raise IndexError("an assignment to flat needs an index, or an ellipsis for all")
        index, values = self._key(key), asarray(value, self.base.dtype, device=self.base.device)
        shape = np.shape(index[0])
        if values.size > 1 and not shape:
            raise ValueError(f"{values.size} values cannot be assigned to one element")
        if values.size:
            order = counting(int(np.prod(shape)), self.base.device).reshape(shape)
            self._target()[index] = values.take(order, mode="wrap")
