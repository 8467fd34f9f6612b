"""TIFF files of measurements, which have dtypes and channels that Pillow refuses or drops."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._deep_color import layout_of

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SAMPLES_PER_PIXEL, _SAMPLE_FORMAT = 277, 339
_GREY_OR_RGB, _UNCOMPRESSED_OR_DEFLATE, _INTEGER_PREDICTORS = (1, 2), (1, 8, 32946), (1, 2)
_PREMULTIPLIED_ALPHA = 1


def is_plain(page: Any) -> bool:
    """Tell whether a page's samples are its pixels, in a coding that tifffile has built in."""
    return (
        page.photometric in _GREY_OR_RGB
        and page.compression in _UNCOMPRESSED_OR_DEFLATE
        and page.predictor in _INTEGER_PREDICTORS
        and _PREMULTIPLIED_ALPHA not in page.extrasamples
        and page.dtype is not None
        and page.bitspersample == 8 * page.dtype.itemsize
        and page.imagedepth == 1
    )


def samples_of(page: Any) -> NDArray[Any]:
    """Decode a plain page, with any channels last."""
    pieces = zip(page.dataoffsets, page.databytecounts, strict=True)
    # tifffile would fill what is missing with zeros.
    if max(start + length for start, length in pieces) > page.parent.filehandle.size:
        raise ValueError("the file is truncated")
    pixels = page.asarray()
    return np.moveaxis(pixels, 0, -1) if page.axes[0] == "S" else pixels


def corrected(pixels: NDArray[Any], header: Any, needs_every_channel: bool) -> NDArray[Any]:
    """Put right, or refuse, what Pillow gets wrong of a page that is not plain."""
    layout, channels = layout_of(header), header.tag_v2.get(_SAMPLES_PER_PIXEL, 1)
    if needs_every_channel and header.mode != "CMYK" and channels > np.atleast_3d(pixels).shape[2]:
        raise ValueError(
            f"its {channels} channels can all be read only if it is uncompressed or uses Deflate; "
            "pass a mode to read the first ones"
        )
    if header.use_load_libtiff and layout in ("I;16BS", "I;32BS", "F;32BF"):
        raise ValueError("big-endian signed or float samples must be uncompressed or use Deflate")
    if layout == "L" and header.tag_v2.get(_SAMPLE_FORMAT) == (2,):
        return pixels.view(np.int8)
    if layout == "I;16S":
        return pixels.astype(np.int16)
    return pixels.view(np.uint32) if layout == "I;32N" else pixels
