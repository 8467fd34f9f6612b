"""Pictures with several 16-bit channels, which Pillow reads as 8 bits and cannot write."""

from __future__ import annotations

import re
import struct
import sys
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BITS_PER_SAMPLE, _PLANAR_CONFIGURATION = 258, 284
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_PNG_COLOR_TYPES = {2: 4, 3: 2, 4: 6}


def layout_of(picture: Any) -> str:
    """Return Pillow's name for the way that the samples lie in the file."""
    if picture.format not in ("PNG", "TIFF"):
        return str(picture.mode)
    arguments = picture.tile[0].args
    return str(arguments if isinstance(arguments, str) else arguments[0])


def is_deep_color(picture: Any) -> bool:
    bits = getattr(picture, "tag_v2", {}).get(_BITS_PER_SAMPLE, ())
    return len(picture.getbands()) > 1 and (16 in bits or ";16" in layout_of(picture))


def decode(reopen: Callable[[], Any]) -> tuple[NDArray[np.uint16], Any]:
    """Return the pixels and the EXIF tags that have not been applied to them."""
    picture = reopen()
    layout = layout_of(picture)
    if layout == "LA;16B":
        return _decode_as(picture, "RGBA").view(">u2").astype(np.uint16), picture.getexif()
    is_planar = getattr(picture, "tag_v2", {}).get(_PLANAR_CONFIGURATION) == 2
    if is_planar or not re.fullmatch("RGB[AX]?;16[BLN]", layout):
        raise ValueError("16-bit colour must be RGB or RGBA, interleaved and not premultiplied")
    # Pillow keeps the high byte of each sample. Told the other byte order, it keeps the low one.
    low = _decode_as(reopen(), layout[:-1] + _OTHER_BYTE[layout[-1]])
    return np.asarray(picture, np.uint16) << np.uint16(8) | low, picture.getexif()


def _decode_as(picture: Any, layout: str) -> NDArray[np.uint8]:
    picture.tile = [
        tile._replace(args=layout if isinstance(tile.args, str) else (layout, *tile.args[1:]))
        for tile in picture.tile
    ]
    return np.asarray(picture)


def encode_png(pixels: NDArray[np.uint16]) -> bytes:
    height, width, channels = pixels.shape
    rows = np.ascontiguousarray(pixels, ">u2").reshape(height, -1).view(np.uint8)
    # Filter 2 stores each byte as its difference from the one above.
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, 2, axis=1)
    chunks = (
        b"IHDR" + struct.pack(">2I5B", width, height, 16, _PNG_COLOR_TYPES[channels], 0, 0, 0),
        b"IDAT" + zlib.compress(filtered.tobytes()),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
