"""`Array.flags`."""

from __future__ import annotations

from typing import Any

from .._graph.layout import is_dense

_SHOWN = "c_contiguous", "f_contiguous", "owndata", "writeable", "aligned", "writebackifcopy"
_LETTERS = dict(zip("CFOWAX", _SHOWN, strict=True)) | {
    "B": "behaved",
    "CA": "carray",
    "FA": "farray",
}

read_only_bases: dict[int, bool] = {}
"""By the `id` of each base that must not be written to, whether `setflags` may undo that.

Hardly any program has one, so arrays are quicker to make without a field for it.
"""


class Flags:
    """How an array lies in memory. Of NumPy's flags, `writeable` can be set."""

    __slots__ = ("_array",)
    aligned, writebackifcopy = True, False

    def __init__(self, array: Any) -> None:
        self._array = array

    @property
    def c_contiguous(self) -> bool:
        return is_dense(self._array._shape, self._array._strides())

    @property
    def f_contiguous(self) -> bool:
        return is_dense(self._array._shape[::-1], self._array._strides()[::-1])

    @property
    def owndata(self) -> bool:
        return self._array._base is None

    @property
    def writeable(self) -> bool:
        return bool(self._array._window()[3])

    @writeable.setter
    def writeable(self, value: bool) -> None:
        self._array.setflags(write=bool(value))

    contiguous, fortran = c_contiguous, f_contiguous
    behaved = property(lambda self: self.writeable)
    fnc = property(lambda self: self.f_contiguous and not self.c_contiguous)
    forc = property(lambda self: self.f_contiguous or self.c_contiguous)
    carray = property(lambda self: self.writeable and self.c_contiguous)
    farray = property(lambda self: self.writeable and self.fnc)

    def _name(self, key: str) -> str:
        name = _LETTERS.get(key, key.lower())
        if name.startswith("_") or not hasattr(self, name):
            raise KeyError(f"there is no flag {key!r}")
        return name

    def __getitem__(self, key: str) -> bool:
        return bool(getattr(self, self._name(key)))

    def __setitem__(self, key: str, value: bool) -> None:
        if self._name(key) != "writeable":
            raise KeyError(f"the flag {key!r} cannot be set")
        self.writeable = value

    def __eq__(self, other: object) -> bool:
        return all(getattr(other, name, None) == getattr(self, name) for name in _SHOWN)

    def __repr__(self) -> str:
        return "".join(f"  {name.upper()} : {getattr(self, name)}\n" for name in _SHOWN)
