"""Numbers as kernels take them: each real part in an argument slot of 8 bytes."""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from .._codegen.ir import DType

SLOT = 8

_QUICK: dict[tuple[type, DType], Callable[[Any], bytes]] = {
    (kind, np.dtype(code)): struct.Struct(layout).pack
    for kind, code, layout in (
        (float, "f8", "d"),
        (np.float64, "f8", "d"),
        (float, "f4", "=f4x"),
        (np.float32, "f4", "=f4x"),
        (np.float32, "f8", "d"),
    )
}
"""NumPy is slow at this, and a loop may have a new number on every step."""


@cache
def packer(kind: type, dtype: DType) -> Callable[[Any], bytes]:
    """Return what packs numbers of a type. It may raise OverflowError where `pack` does not."""
    if kind is int and dtype.kind in "iu" and dtype.itemsize == SLOT:
        return partial(int.to_bytes, length=SLOT, byteorder=sys.byteorder, signed=dtype.kind == "i")
    convert = partial(_converted, dtype=dtype)
    if issubclass(kind, int | np.integer):
        return lru_cache(256)(convert)
    # Floats that are equal need not convert alike, as zeros have a sign.
    return _QUICK.get((kind, dtype), convert)


def pack(value: Any, dtype: DType) -> bytes:
    """Convert a number as NumPy does."""
    try:
        return packer(type(value), dtype)(value)  # type: ignore[arg-type]
    except OverflowError:
        return _converted(value, dtype)


def _converted(value: Any, dtype: DType) -> bytes:
    with np.errstate(all="ignore"):
        raw = np.array(value, dtype).tobytes()
    half = len(raw) // 2
    parts = (raw[:half], raw[half:]) if dtype.kind == "c" else (raw,)
    return b"".join(part.ljust(SLOT, b"\0") for part in parts)


def slot_count(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1


@lru_cache(1024)
def unpack(constants: bytes, slot: int, dtype: DType) -> Any:
    """Return the NumPy scalar that starts at a slot."""
    raw, half = constants[slot * SLOT :], dtype.itemsize // 2
    raw = raw[:half] + raw[SLOT : SLOT + half] if dtype.kind == "c" else raw
    return np.frombuffer(raw, dtype, 1)[0]
