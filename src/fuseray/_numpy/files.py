"""NumPy's files, buffers and text, which it reads and writes on the host."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from os import PathLike
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._array import Array
from .._array.core import DeviceLike
from .._array.creation import asarray, placed
from .._array.interop.dispatch import on_copies
from .._array.memory import make_read_only
from .._graph.typed_ops import DTYPES
from .._runtime.registry import get_device

if TYPE_CHECKING:
    from mmap import mmap


def _brought(found: Any, device: DeviceLike) -> Any:
    """Put plain numbers on a device. Text, records, masks and mapped files stay NumPy's."""
    if isinstance(found, np.lib.npyio.NpzFile):
        return Archive(found, device)
    if type(found) is list:
        return [_brought(each, device) for each in found]
    if type(found) is np.ndarray and found.dtype in DTYPES:
        return asarray(found, device=device)
    if isinstance(found, np.ndarray) and device is not None:
        if isinstance(found, np.memmap) and found.flags.writeable:
            raise ValueError("load: writes on a device would not reach the mapped file")
        return asarray(found, device=device)
    return found


def _reading(read: Callable[..., Any]) -> Callable[..., Array]:
    def function(*args: Any, device: DeviceLike = None, like: object = None, **options: Any) -> Any:
        return _brought(read(*args, **options), placed(device, like))

    theirs = [x for x in inspect.signature(read).parameters.values() if x.name != "like"]
    ours = [x for x in inspect.signature(function).parameters.values() if x.kind is x.KEYWORD_ONLY]
    vars(function).update(__wrapped__=read, __signature__=inspect.Signature([*theirs, *ours]))
    function.__name__ = function.__qualname__ = read.__name__
    function.__module__ = "fuseray"
    function.__doc__ = "Read a file with NumPy, and put arrays of numbers on `device`."
    return function


def fromfile(
    file: str | PathLike[str] | IO[bytes],
    dtype: DTypeLike = float,
    count: int = -1,
    sep: str = "",
    offset: int = 0,
    *,
    device: DeviceLike = None,
    like: object = None,
) -> Array:
    """Read a vector from raw bytes or from text, and put numbers on `device`."""
    return _brought(np.fromfile(file, dtype, count, sep, offset), placed(device, like))


def fromstring(
    string: str | bytes,
    dtype: DTypeLike = float,
    count: int = -1,
    *,
    sep: str = "",
    device: DeviceLike = None,
    like: object = None,
) -> Any:
    """Read a vector from text in which `sep` separates the numbers."""
    return _brought(np.fromstring(string, dtype, count, sep=sep), placed(device, like))


def fromiter(
    iter: Iterable[object],
    dtype: DTypeLike,
    count: int = -1,
    *,
    device: DeviceLike = None,
    like: object = None,
) -> Array:
    """Make a vector of what an iterable yields, and put numbers on `device`."""
    return _brought(np.fromiter(iter, dtype, count), placed(device, like))


def frombuffer(
    buffer: bytes | bytearray | memoryview | mmap | NDArray[Any],
    dtype: DTypeLike = float,
    count: int = -1,
    offset: int = 0,
    *,
    device: DeviceLike = None,
    like: object = None,
) -> Any:
    """View a buffer as a vector, so that each sees the other's writes.

    The view is on the CPU, or NumPy's own where the default device is a GPU. `bytes` cannot change,
    so they are copied to any device, and the array is read-only.
    """
    found, device = np.frombuffer(buffer, dtype, count, offset), placed(device, like)
    place = get_device(device)
    if found.dtype not in DTYPES and device is None:
        return found
    if type(buffer) is bytes:
        make_read_only(copied := asarray(found, device=place), may_be_undone=False)
        return copied
    if not place.is_gpu and found.flags.aligned:
        return asarray(found, copy=False)
    if device is None:
        return found
    raise ValueError(f"frombuffer: {place} cannot share this buffer; copy it with asarray")


class Archive(Mapping[str, Any]):
    """The arrays of a .npz file, each read when it is asked for."""

    def __init__(self, archive: Any, device: DeviceLike) -> None:
        self._archive, self._device = archive, device
        self.files, self.close = archive.files, archive.close

    def __getitem__(self, name: str) -> Any:
        found = self._archive[name]
        is_plain = type(found) is np.ndarray and found.dtype in DTYPES
        return asarray(found, device=self._device) if is_plain else found

    def __iter__(self) -> Iterator[str]:
        return iter(self._archive)

    def __len__(self) -> int:
        return len(self._archive)

    def __contains__(self, name: object) -> bool:
        return name in self._archive

    def __enter__(self) -> Archive:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


load: Callable[..., Any] = _reading(np.load)
loadtxt = _reading(np.loadtxt)
genfromtxt = _reading(np.genfromtxt)
save = on_copies(np.save)
savez = on_copies(np.savez)
savez_compressed = on_copies(np.savez_compressed)
savetxt = on_copies(np.savetxt)
array2string = on_copies(np.array2string)
array_str = on_copies(np.array_str)
array_repr = on_copies(np.array_repr)
