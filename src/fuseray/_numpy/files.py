"""NumPy's files, buffers and text, which it reads and writes on the host."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from .._array import Array
from .._array.core import DeviceLike
from .._array.creation import asarray, placed
from .._array.interop.dispatch import on_copies


def _reading(read: Callable[..., Any]) -> Callable[..., Array]:
    def function(*args: Any, device: DeviceLike = None, like: Any = None, **options: Any) -> Any:
        found, device = read(*args, **options), placed(device, like)
        if isinstance(found, np.lib.npyio.NpzFile):
            return Archive(found, device)
        return (
            [asarray(x, device=device) for x in found]
            if isinstance(found, list)
            else asarray(found, device=device)
        )

    function.__name__ = function.__qualname__ = read.__name__
    function.__doc__ = f"Like `numpy.{read.__name__}`, with a copy of the result on `device`."
    return function


class Archive(Mapping[str, Array]):
    """The arrays of a .npz file, each read when it is asked for."""

    def __init__(self, archive: Any, device: DeviceLike) -> None:
        self._archive, self._device = archive, device
        self.files, self.close = archive.files, archive.close

    def __getitem__(self, name: str) -> Array:
        return asarray(self._archive[name], device=self._device)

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
frombuffer = _reading(np.frombuffer)
fromfile = _reading(np.fromfile)
fromiter = _reading(np.fromiter)
save = on_copies(np.save)
savez = on_copies(np.savez)
savez_compressed = on_copies(np.savez_compressed)
savetxt = on_copies(np.savetxt)
array2string = on_copies(np.array2string)
array_str = on_copies(np.array_str)
