"""Pack booleans into bytes, and unpack them."""

from __future__ import annotations

import operator

import numpy as np
from numpy.typing import ArrayLike

from .._array import Array
from .._array.creation import asarray
from .common import as_rows, flat_or_axis, from_rows, positions
from .padding import pad


def _shifts(name: str, like: Array, bitorder: str) -> Array:
    """Return the place in a byte of each of eight bits."""
    if bitorder not in ("big", "little"):
        raise ValueError(f"{name}: bitorder must be 'big' or 'little', not {bitorder!r}")
    places = positions(like, 8).astype(np.uint8)
    return places if bitorder == "little" else 7 - places


def _with_length(rows: Array, length: int) -> Array:
    """Cut the rows, or fill them up with zeros."""
    missing = length - rows.shape[1]
    if missing <= 0:
        return rows[:, :length]
    return pad(rows, ((0, 0), (0, missing)))


def packbits(a: ArrayLike, /, axis: int | None = None, bitorder: str = "big") -> Array:
    """Pack each eight elements along an axis into a byte, with a 1 for each that is not zero.

    Examples
    --------
    >>> packbits([1, 0, 1], bitorder="little").tolist()
    [5]
    """
    a = asarray(a)
    if a.dtype.kind not in "biu":
        raise TypeError(f"packbits: integers or booleans are needed, not {a.dtype}")
    a, axis = flat_or_axis(a if a.ndim else a[None], axis)
    rows, count = as_rows(a != 0, axis), -(-a.shape[axis] // 8)
    bits = _with_length(rows.astype(np.uint8), 8 * count).reshape(len(rows), count, 8)
    return from_rows((bits << _shifts("packbits", a, bitorder)).sum(2, np.uint8), a.shape, axis)


def unpackbits(
    a: ArrayLike, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Array:
    """Unpack each byte along an axis into eight. `count` keeps so many, or drops them if negative.

    Examples
    --------
    >>> unpackbits(fr.array([5], fr.uint8), count=4, bitorder="little").tolist()
    [1, 0, 1, 0]
    """
    a = asarray(a)
    if a.dtype != np.uint8:
        raise TypeError(f"unpackbits: uint8 is needed, not {a.dtype}")
    a, axis = flat_or_axis(a if a.ndim else a[None], axis)
    rows, length = as_rows(a, axis), 8 * a.shape[axis]
    kept = length if count is None else operator.index(count)
    if kept < -length:
        raise ValueError(f"unpackbits: cannot drop {-kept} of {length} bits")
    bits = (rows[..., None] >> _shifts("unpackbits", a, bitorder)) & 1
    bits = _with_length(bits.reshape(len(rows), length), kept if kept >= 0 else length + kept)
    return from_rows(bits, a.shape, axis)
