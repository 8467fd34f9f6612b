"""Find and load NVIDIA's numeric libraries, one at a time.

Each queue has its own handles and plans, bound to its stream. So a workspace or a table of
addresses may go back to the pool once the call is queued. Both come with whatever they last held.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

import numpy as np

from ..base import Buffer, UnavailableError
from ..pool import Storage

NAMES = ("cuBLAS", "cuSOLVER", "cuFFT", "cuSPARSE")

DATA_TYPES = {np.dtype(code): n for code, n in zip("fdeFD", (0, 1, 2, 4, 5), strict=True)}
"""The values of `cudaDataType`."""
LETTERS = {np.dtype(code): letter for code, letter in zip("fdFD", "sdcz", strict=True)}

_NUMBERS = {dtype: np.array([0, 1], dtype) for dtype in LETTERS}
ZERO = {dtype: pair.ctypes.data for dtype, pair in _NUMBERS.items()}
ONE = {dtype: pair.ctypes.data + dtype.itemsize for dtype, pair in _NUMBERS.items()}
"""Host addresses of the factors that the routines take by reference."""


def _missing(name: str, cause: object) -> UnavailableError:
    from ..cuda import nvrtc

    return UnavailableError(
        f"this needs {name}, which cannot be loaded ({str(cause).splitlines()[0]}). Run: "
        f'pip install nvmath-python "cuda-toolkit[{name.lower()}]=={nvrtc.version()[0]}.*"'
    )


def path_of(name: str) -> str:
    """Load a library, and return where it is."""
    from cuda import pathfinder

    try:
        return str(pathfinder.load_nvidia_dynamic_lib(name.lower()).abs_path)
    except (OSError, RuntimeError) as error:
        raise _missing(name, error) from None


def bindings(name: str, module: str) -> Any:
    """Load a library, and return nvmath's module for it."""
    path_of(name)
    try:
        return import_module("nvmath.bindings." + module)
    except ImportError as error:
        raise _missing(name, error) from None


def describe(name: str) -> str:
    try:
        bindings(name, name.lower())
    except UnavailableError as error:
        return f"unavailable: {str(error).removeprefix('this needs ')}"
    return path_of(name)


def leading(matrix: Buffer) -> int:
    """Return the leading dimension of a dense column-major matrix."""
    return max(matrix.shape[-2], 1)


def addresses(stack: Buffer) -> range:
    """Return where each member of a dense stack is."""
    step = int(np.prod(stack.shape[1:])) * stack.dtype.itemsize
    return range(stack.address, stack.address + step * stack.shape[0], step)


def address_table(stack: Buffer, device: Any) -> Storage:
    """Put `addresses` on the device, as the batched routines want them."""
    places = addresses(stack)
    return device.upload(np.arange(places.start, places.stop, places.step, dtype=np.uint64))
