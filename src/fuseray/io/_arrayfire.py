"""The files of ArrayFire's `saveArray` and `readArray`.

A file is a version byte and a count, then for each array a key, a header and the elements with the
first index varying fastest.
"""

from __future__ import annotations

import math
import operator
import os
import struct
from contextlib import ExitStack
from typing import Any, BinaryIO, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from .._array import Array
from .._array.core import DeviceLike
from .._array.creation import asarray
from .._runtime import forks, locks
from ._files import FilePath, lock_for, replacing

_VERSION = 1
_START = struct.Struct("<Bi")
_KEY_LENGTH = struct.Struct("<i")
_HEADER = struct.Struct("<qB4q")
"""The bytes in the rest of the record, the dtype's code and four lengths."""
_COUNTED_HEADER = _HEADER.size - 8
_DTYPES = {
    0: "<f4", 1: "<c8", 2: "<f8", 3: "<c16", 4: "|b1", 5: "<i4", 6: "<u4", 7: "|u1", 8: "<i8",
    9: "<u8", 10: "<i2", 11: "<u2", 13: "|i1",
}  # fmt: skip
_CODES = {name: code for code, name in _DTYPES.items()}
_COPY_BYTES = 1 << 20


class _Record(NamedTuple):
    key: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    start: int
    stop: int


def _records(file: BinaryIO, context: str) -> list[_Record]:
    """Read every header, and check each length against the file."""
    size = os.fstat(file.fileno()).st_size

    def end_of(length: int) -> int:
        if not 0 <= length <= size - file.tell():
            raise ValueError(
                f"{context} is cut short or damaged: it claims {length} bytes at position "
                f"{file.tell()}, but has {size} in all"
            )
        return file.tell() + length

    def take(length: int) -> bytes:
        end_of(length)
        return file.read(length)

    version, count = _START.unpack(take(_START.size))
    if version != _VERSION or count < 0:
        raise ValueError(f"{context} is not an ArrayFire file: version {version}, {count} arrays")
    records = []
    for _ in range(count):
        key = take(*_KEY_LENGTH.unpack(take(_KEY_LENGTH.size))).decode(errors="surrogateescape")
        rest, code, *shape = _HEADER.unpack(take(_HEADER.size))
        if code not in _DTYPES:
            raise ValueError(f"{context} gives {key!r} the unknown dtype code {code}")
        dtype = np.dtype(_DTYPES[code])
        if min(shape) < 0 or rest != _COUNTED_HEADER + math.prod(shape) * dtype.itemsize:
            raise ValueError(
                f"{context} is damaged: {key!r} has shape {tuple(shape)} and dtype {dtype}, "
                f"but {rest - _COUNTED_HEADER} bytes"
            )
        start, stop = file.tell(), end_of(rest - _COUNTED_HEADER)
        while len(shape) > 1 and shape[-1] == 1:
            shape.pop()
        records.append(_Record(key, dtype, tuple(shape), start, stop))
        file.seek(stop)
    return records


def _load(file: BinaryIO, record: _Record, device: DeviceLike) -> Array:
    file.seek(record.start)
    raw = np.frombuffer(file.read(record.stop - record.start), np.uint8)
    # ArrayFire takes any byte but zero as true.
    elements = raw != 0 if record.dtype == bool else raw.view(record.dtype)
    return asarray(elements.reshape(record.shape, order="F"), device=device)


@overload
def read_arrayfire(
    path: FilePath, key: None = None, *, device: DeviceLike = None
) -> dict[str, Array]: ...
@overload
def read_arrayfire(path: FilePath, key: str | int, *, device: DeviceLike = None) -> Array: ...
def read_arrayfire(
    path: FilePath, key: str | int | None = None, *, device: DeviceLike = None
) -> Array | dict[str, Array]:
    """Read a file that ArrayFire's `saveArray` wrote.

    Parameters
    ----------
    path : path
    key : str or int, optional
        The key or the position of one array. Of arrays that share a key, the key finds the first.
    device : Device or str, optional

    Returns
    -------
    Array, or with no `key` a dict of all the arrays
        `a[i, j]` is ArrayFire's `a(i, j)`. Trailing axes of length 1 are dropped, down to one axis.
    """
    context = f"read_arrayfire: {os.fspath(path)}"
    with open(path, "rb") as file:
        records = _records(file, context)
        firsts: dict[str, _Record] = {}
        for record in records:
            firsts.setdefault(record.key, record)
        if key is None:
            return {name: _load(file, record, device) for name, record in firsts.items()}
        if isinstance(key, str):
            if key not in firsts:
                raise KeyError(f"{context} has no array {key!r}; its keys are {list(firsts)}")
            return _load(file, firsts[key], device)
        if not -len(records) <= operator.index(key) < len(records):
            raise IndexError(f"{context} has {len(records)} arrays, so none at position {key}")
        return _load(file, records[key], device)


_writing = locks.RLock()
"""Two threads that appended at once would each copy the file as it was before."""
forks.release_in_child(_writing)


def write_arrayfire(path: FilePath, key: str, array: ArrayLike, *, append: bool = False) -> int:
    """Save an array for ArrayFire's `readArray`. A failed call leaves the file as it was.

    Parameters
    ----------
    path : path
    key : str
        The array's name in the file.
    array : array_like of up to four axes
    append : bool
        Keep the arrays that the file has. Several threads and processes may append at once.

    Returns
    -------
    int
        The array's position in the file.
    """
    if not isinstance(key, str):
        raise TypeError(f"write_arrayfire: the key must be a str, not {type(key).__name__}")
    if "\0" in key:
        raise ValueError(f"write_arrayfire: ArrayFire cannot look up {key!r}, which has a NUL")
    host = np.asarray(array)
    dtype = host.dtype.newbyteorder("<")
    if dtype.str not in _CODES:
        raise TypeError(f"write_arrayfire: the format has no {host.dtype}; convert with astype")
    if host.ndim > 4:
        raise ValueError(f"write_arrayfire: the format has at most 4 axes, not shape {host.shape}")
    name, shape = key.encode(errors="surrogateescape"), (*host.shape, 1, 1, 1, 1)[:4]
    with _writing, ExitStack() as until_replaced, replacing(path) as file:
        if append:
            until_replaced.enter_context(lock_for(path))
        file.seek(_START.size)
        position = _copy_records(path, file) if append and os.path.exists(path) else 0
        file.write(_KEY_LENGTH.pack(len(name)) + name)
        file.write(_HEADER.pack(_COUNTED_HEADER + host.nbytes, _CODES[dtype.str], *shape))
        file.write(host.astype(dtype, copy=False).ravel("F").data)
        file.seek(0)
        file.write(_START.pack(_VERSION, position + 1))
    return position


def _copy_records(path: FilePath, target: BinaryIO) -> int:
    """Copy the records of a file, without any bytes after them, and return their number."""
    with open(path, "rb") as old:
        is_empty = not os.fstat(old.fileno()).st_size
        records = [] if is_empty else _records(old, f"write_arrayfire: {os.fspath(path)}")
        stop = records[-1].stop if records else 0
        for start in range(old.seek(_START.size), stop, _COPY_BYTES):
            target.write(old.read(min(_COPY_BYTES, stop - start)))
    return len(records)
