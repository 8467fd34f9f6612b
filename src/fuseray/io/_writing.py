"""Write image files, through Pillow, tifffile and imagecodecs."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import Any, BinaryIO, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._files import FilePath, replacing
from ._libraries import library

_SPELLINGS = {"jpg": "jpeg", "jpe": "jpeg", "tif": "tiff"}
_CHANNELS_WRITTEN: dict[str, dict[str, tuple[int, ...]]] = {
    "png": {"uint8": (1, 2, 3, 4), "uint16": (1, 2, 3, 4)},
    "jpeg": {"uint8": (1, 3)},
    "tiff": {np.dtype(code).name: (1, 2, 3, 4) for code in "BHIQbhiqefd"},
    "bmp": {"uint8": (1, 3)},
    "webp": {"uint8": (1, 3, 4)},
}


@overload
def imwrite(
    path: None,
    image: ArrayLike,
    *,
    format: str,
    quality: int | None = None,
    palette: ArrayLike | None = None,
) -> bytes: ...
@overload
def imwrite(
    path: FilePath,
    image: ArrayLike,
    *,
    format: str | None = None,
    quality: int | None = None,
    palette: ArrayLike | None = None,
) -> None: ...
def imwrite(
    path: FilePath | None,
    image: ArrayLike,
    *,
    format: str | None = None,
    quality: int | None = None,
    palette: ArrayLike | None = None,
) -> bytes | None:
    """Save a picture with its values as they are. A failed call leaves an existing file as it was.

    Parameters
    ----------
    path : path or None
        With None the file's bytes are returned.
    image : array_like of shape (M, N) or (M, N, channels)
        Grey, grey and alpha, RGB or RGBA. Booleans are saved as 0 and 255. A dtype that the format
        cannot hold is refused. TIFF also takes a stack, with further axes in front. Its last axis
        holds channels if it is no longer than 4.
    format : {"png", "jpeg", "tiff", "bmp", "webp"}, optional
        By default the path's extension.
    quality : int, optional
        For JPEG and WebP, from 1 to 100. By default JPEG has 95, and WebP is lossless.
    palette : array_like of shape (K, 3), optional
        Up to 256 RGB colours from 0 to 255, for PNG, TIFF or BMP. `image` then holds indices.

    Returns
    -------
    bytes if `path` is None, and else None

    Examples
    --------
    >>> png = fr.io.imwrite(None, [[0, 1]], format="png", palette=[[0, 0, 0], [255, 0, 0]])
    >>> fr.io.imread(png).tolist(), fr.io.imread(png, mode="indices").tolist()
    ([[[0, 0, 0], [255, 0, 0]]], [[0, 1]])
    """
    if not isinstance(path, str | os.PathLike | None):
        raise TypeError(f"imwrite takes a path or None first, not {type(path).__name__}")
    given = format or ("" if path is None else Path(path).suffix)
    kind = given.lower().removeprefix(".")
    kind = _SPELLINGS.get(kind, kind)
    if kind not in _CHANNELS_WRITTEN:
        raise ValueError(
            f"imwrite: the format must be one of {list(_CHANNELS_WRITTEN)}, not {given!r}"
        )
    if quality is not None and (kind not in ("jpeg", "webp") or quality not in range(1, 101)):
        raise ValueError(
            f"imwrite: quality is 1 to 100 and for JPEG or WebP, not {quality!r} for {kind}"
        )
    pixels = np.asarray(image)
    if palette is None:
        pixels, channels = _writable(pixels, kind)
    else:
        palette = _checked_palette(np.asarray(palette), kind)
        pixels, channels = _checked_indices(pixels, len(palette), kind), 1
    if path is None:
        _encode(buffer := io.BytesIO(), pixels, channels, kind, quality, palette)
        return buffer.getvalue()
    with replacing(path) as file:
        _encode(file, pixels, channels, kind, quality, palette)
    return None


def _writable(pixels: NDArray[Any], kind: str) -> tuple[NDArray[Any], int]:
    """Return dense pixels, with no axis for a single channel, and the number of channels."""
    if pixels.ndim < 2 or not pixels.size or (pixels.ndim > 3 and kind != "tiff"):
        raise ValueError(
            f"imwrite: shape {pixels.shape} is not (M, N) or (M, N, channels) with pixels, nor "
            "a stack of such for TIFF"
        )
    pixels = pixels * np.uint8(255) if pixels.dtype == bool else pixels
    if pixels.ndim == 2 or (kind == "tiff" and pixels.shape[-1] > 4):
        pixels = pixels[..., None]
    held, dtype, channels = _CHANNELS_WRITTEN[kind], pixels.dtype.name, pixels.shape[-1]
    if dtype not in held:
        raise TypeError(
            f"imwrite: {kind} holds {' or '.join(held)}, not {dtype}. Convert the picture first, "
            "as in (255 * image).clip(0, 255).round().astype('uint8') for values from 0 to 1."
        )
    if channels not in held[dtype]:
        raise ValueError(
            f"imwrite: {kind} holds {' or '.join(map(str, held[dtype]))} channels of {dtype}, "
            f"but the picture has shape {pixels.shape}"
        )
    return np.ascontiguousarray(pixels[..., 0] if channels == 1 else pixels, dtype), channels


def _checked_palette(palette: NDArray[Any], kind: str) -> NDArray[np.uint8]:
    if kind not in ("png", "tiff", "bmp"):
        raise ValueError(f"imwrite: a palette is for PNG, TIFF or BMP, not for {kind}")
    if palette.shape[1:] != (3,) or not 0 < len(palette) <= 256:
        raise ValueError(
            f"imwrite: a palette has shape (K, 3) with K from 1 to 256, not {palette.shape}"
        )
    if palette.dtype.kind not in "iu" or palette.min() < 0 or palette.max() > 255:
        raise ValueError("imwrite: a palette's colours must be integers from 0 to 255")
    return palette.astype(np.uint8)


def _checked_indices(indices: NDArray[Any], colours: int, kind: str) -> NDArray[np.uint8]:
    if indices.ndim < 2 or not indices.size or (indices.ndim > 2 and kind != "tiff"):
        raise ValueError(
            f"imwrite: indices have shape (M, N), or more axes in TIFF, not {indices.shape}"
        )
    if indices.dtype.kind not in "biu" or indices.min() < 0 or indices.max() >= colours:
        raise ValueError(
            f"imwrite: indices into this palette are integers from 0 to {colours - 1}, not "
            f"{indices.dtype} from {indices.min()} to {indices.max()}"
        )
    return np.ascontiguousarray(indices, np.uint8)


def _encode(
    file: BinaryIO,
    pixels: NDArray[Any],
    channels: int,
    kind: str,
    quality: int | None,
    palette: NDArray[np.uint8] | None,
) -> None:
    if kind == "tiff":
        library("tifffile").imwrite(file, pixels, **_tiff_options(channels, palette))
    elif channels > 1 and pixels.dtype == np.uint16:
        file.write(library("imagecodecs").png_encode(pixels))
    else:
        picture = library("PIL.Image").fromarray(pixels)
        if palette is not None:
            # Pillow takes a BMP with just black and white for one with 1 bit a pixel.
            picture.putpalette(palette.tobytes().ljust(768 * (kind == "bmp"), b"\0"))
        options: dict[str, Any] = {"quality": int(quality or 95)}
        if kind == "webp" and quality is None:
            # `exact` keeps the colours of transparent pixels.
            options = {"lossless": True, "exact": True}
        picture.save(file, kind, **options)


def _tiff_options(channels: int, palette: NDArray[np.uint8] | None) -> dict[str, Any]:
    if palette is not None:
        colormap = np.pad(palette.T * np.uint16(257), ((0, 0), (0, 256 - len(palette))))
        return {"photometric": "palette", "colormap": colormap}
    return {
        "photometric": "rgb" if channels > 2 else "minisblack",
        "planarconfig": "contig" if channels > 1 else None,
        "extrasamples": None if channels % 2 else ["unassalpha"],
    }
