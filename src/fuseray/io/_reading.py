"""Read image files."""

from __future__ import annotations

import io
import os
from contextlib import AbstractContextManager, nullcontext
from types import EllipsisType
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from .._arguments import one_of, whole_number
from .._array import Array
from .._array.core import DeviceLike
from .._array.creation import asarray
from . import _pillow, _tiff
from ._files import FilePath
from ._frames import Request

_MODES = (None, "gray", "rgb", "rgba", "indices")
_LUMA = np.array([0.299, 0.587, 0.114])


def imread(
    source: FilePath | bytes | bytearray | memoryview | BinaryIO,
    *,
    mode: str | None = None,
    index: int | EllipsisType | None = None,
    max_pixels: int = 2**27,
    device: DeviceLike = None,
) -> Array:
    """Return the picture in a file of any format that Pillow reads, upright and in its own depth.

    Parameters
    ----------
    source : path, bytes or binary file
    mode : {None, "gray", "rgb", "rgba", "indices"}
        The channels wanted. By default they are the file's own, with a palette or CMYK as RGB.
        "indices" gives the numbers of a palette's colours, as a mask of labels needs.
    index : int or ..., optional
        The page or frame, or with `...` all of them along one first axis. By default a TIFF stack
        is read whole, with the axes that it was saved with, and any other file's first frame.
    max_pixels : int
        A larger picture, or more than four times as many samples, is refused before decoding.

    Returns
    -------
    Array of shape (M, N) or (M, N, channels)
        A stack has further axes in front.

    Examples
    --------
    >>> png = fr.io.imwrite(None, np.uint16([[0, 1000]]), format="png")
    >>> fr.io.imread(png, mode="rgb").tolist()
    [[[0, 0, 0], [1000, 1000, 1000]]]
    """
    one_of("imread", "mode", mode, _MODES)
    if index is not None and index is not ...:
        index = whole_number("imread", "index", index, 0)
    request = Request(index, mode == "indices", whole_number("imread", "max_pixels", max_pixels, 1))
    name, opened = _open(source)
    with opened as file:
        decoder = _tiff if file.read(4) in _tiff.SIGNATURES else _pillow
        try:
            pixels = _with_channels(decoder.read(file, request), mode)
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # Decoders raise many kinds.
            raise ValueError(f"imread: cannot read {name}: {str(error) or repr(error)}") from error
    return asarray(np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("=")), device=device)


def _open(source: Any) -> tuple[str, AbstractContextManager[BinaryIO]]:
    """Return a name for messages, and the file."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source), open(source, "rb")
    data = source.read() if hasattr(source, "read") else source
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"imread takes a path, bytes or a binary file, not {type(source).__name__}")
    return getattr(source, "name", f"these {len(data)} bytes"), nullcontext(io.BytesIO(data))


def _with_channels(pixels: NDArray[Any], mode: str | None) -> NDArray[Any]:
    """Give the last axis the channels of a mode, and drop it if that is one."""
    channels = pixels.shape[-1]
    if mode == "indices" and channels > 1:
        raise ValueError(f"it has {channels} channels, and no indices into a palette")
    if mode in (None, "indices"):
        return pixels[..., 0] if channels == 1 else pixels
    if mode == "gray" and channels < 3:
        return pixels[..., 0]
    if mode == "gray":
        luma = pixels[..., :3] @ _LUMA
        return (luma.round() if pixels.dtype.kind in "iu" else luma).astype(pixels.dtype)
    colors = pixels[..., :3] if channels > 2 else pixels[..., :1].repeat(3, axis=-1)
    if mode == "rgb":
        return colors
    opaque = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
    alpha = pixels[..., -1:] if channels in (2, 4) else np.full_like(pixels[..., :1], opaque)
    return np.concatenate([colors, alpha], axis=-1)
