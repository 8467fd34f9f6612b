"""Read and write image files, through imageio, Pillow and tifffile."""

from __future__ import annotations

import io
import os
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO, overload

import numpy as np
from numpy.typing import NDArray

from .._arguments import one_of, whole_number
from .._array import Array
from .._array.core import DeviceLike
from .._array.creation import asarray
from . import _deep_color, _tiff
from ._files import FilePath, replacing

_READ_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
_SPELLINGS = {"jpg": "jpeg", "jpe": "jpeg", "tif": "tiff"}
_CHANNELS_WRITTEN: dict[str, dict[str, tuple[int, ...]]] = {
    "png": {"uint8": (1, 2, 3, 4), "uint16": (1, 2, 3, 4)},
    "jpeg": {"uint8": (1, 3)},
    "tiff": {np.dtype(code).name: (1, 2, 3, 4) for code in "BHIQbhiqefd"},
    "bmp": {"uint8": (1, 3)},
}
_MODES = (None, "gray", "rgb", "rgba")
_ORIENTATION_TAG = 274
_LUMA = np.array([0.299, 0.587, 0.114])


def _library(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f'image files need {module}, which comes with: pip install "fuseray[io]"'
        ) from error


def imread(
    source: FilePath | bytes | bytearray | memoryview | BinaryIO,
    *,
    mode: str | None = None,
    index: int = 0,
    max_pixels: int = 2**27,
    device: DeviceLike = None,
) -> Array:
    """Return the picture in a PNG, JPEG, TIFF, BMP, GIF or WebP file, upright and in its own depth.

    Parameters
    ----------
    source : path, bytes or binary file
    mode : {None, "gray", "rgb", "rgba"}
        The channels wanted. By default they are the file's own, with a palette or CMYK as RGB.
    index : int
        The page or frame.
    max_pixels : int
        A larger picture is refused before it is decoded.

    Returns
    -------
    Array of shape (M, N) or (M, N, channels)

    Examples
    --------
    >>> png = fr.io.imwrite(None, np.uint16([[0, 1000]]), format="png")
    >>> fr.io.imread(png, mode="rgb").tolist()
    [[[0, 0, 0], [1000, 1000, 1000]]]
    """
    one_of("imread", "mode", mode, _MODES)
    index = whole_number("imread", "index", index, 0)
    max_pixels = whole_number("imread", "max_pixels", max_pixels, 1)
    name, opened = _open(source)
    with opened as file:
        try:
            pixels = _decode(file, index, max_pixels, mode)
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # Decoders raise many kinds.
            is_absent = isinstance(error, IndexError | EOFError)
            reason = f"it is damaged, or has no page at index {index}" if is_absent else error
            raise ValueError(f"imread: cannot read {name}: {reason}") from error
    return asarray(_with_channels(pixels, mode) if mode else pixels, device=device)


def _open(source: Any) -> tuple[str, AbstractContextManager[BinaryIO]]:
    """Open a path here, as imageio would take some strings for addresses to download."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source), open(source, "rb")
    data = source.read() if hasattr(source, "read") else source
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"imread takes a path, bytes or a binary file, not {type(source).__name__}")
    return getattr(source, "name", f"these {len(data)} bytes"), nullcontext(io.BytesIO(data))


def _check_size(width: int, height: int, channels: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise ValueError(f"{width} x {height} is over max_pixels={max_pixels}")
    if width * height * channels > 4 * max_pixels:
        raise ValueError(f"{width} x {height} x {channels} is over 4 times max_pixels={max_pixels}")


def _decode(file: BinaryIO, index: int, max_pixels: int, mode: str | None) -> NDArray[Any]:
    imageio, pillow = _library("imageio.v3"), _library("PIL.Image")
    if file.read(4) in _tiff.SIGNATURES:
        with _library("tifffile").TiffFile(file, offset=0) as tiff:
            page = tiff.pages.get(index, aspage=True)
            if _tiff.is_plain(page):
                _check_size(page.imagewidth, page.imagelength, page.samplesperpixel, max_pixels)
                return _upright(_tiff.samples_of(page), page.tags.valueof(_ORIENTATION_TAG))

    def read_header() -> Any:
        try:
            picture = pillow.open(file, formats=_READ_FORMATS)
        except pillow.UnidentifiedImageError:
            raise ValueError("it is damaged, or not a kind of picture that is read") from None
        picture.seek(index)
        return picture

    header = read_header()
    _check_size(header.width, header.height, len(header.getbands()), max_pixels)
    if _deep_color.is_deep_color(header):
        pixels, tags = _deep_color.decode(read_header)
        orientation = tags.get(_ORIENTATION_TAG)
    else:
        with imageio.imopen(file, "r", plugin="pillow") as reader:
            pixels = reader.read(index=index, mode=_plain_mode(header), writeable_output=False)
            orientation = reader.metadata(index=index, exclude_applied=False).get("Orientation")
    if header.format == "TIFF":
        pixels = _tiff.corrected(pixels, header, needs_every_channel=mode is None)
    return _upright(pixels, orientation)


def _plain_mode(header: Any) -> str | None:
    """Return Pillow's name for grey or RGB, with any alpha; None for grey of more than 8 bits."""
    if header.mode.startswith(("I", "F")):
        return None
    is_grey = header.mode in ("1", "L", "LA")
    return ("L" if is_grey else "RGB") + "A" * header.has_transparency_data


def _upright(pixels: NDArray[Any], orientation: int | None) -> NDArray[Any]:
    """Apply an EXIF orientation. imageio's own way flips the channels of a palette picture."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    down, across = (-1 if orientation in flips else 1 for flips in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return pixels[::down, ::across]


def _with_channels(pixels: NDArray[Any], mode: str) -> NDArray[Any]:
    pixels = np.atleast_3d(pixels)
    channels = pixels.shape[2]
    if mode == "gray" and channels < 3:
        return pixels[..., 0]
    if mode == "gray":
        luma = pixels[..., :3] @ _LUMA
        return (luma.round() if pixels.dtype.kind in "iu" else luma).astype(pixels.dtype)
    colors = pixels[..., :3] if channels > 2 else pixels[..., :1].repeat(3, axis=2)
    if mode == "rgb":
        return colors
    if channels in (2, 4):
        return np.dstack([colors, pixels[..., -1]])
    opaque = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
    return np.dstack([colors, np.full_like(pixels[..., 0], opaque)])


@overload
def imwrite(path: None, image: Any, *, format: str, quality: int | None = None) -> bytes: ...
@overload
def imwrite(
    path: FilePath, image: Any, *, format: str | None = None, quality: int | None = None
) -> None: ...
def imwrite(
    path: FilePath | None, image: Any, *, format: str | None = None, quality: int | None = None
) -> bytes | None:
    """Save a picture with its values as they are. A failed call leaves an existing file as it was.

    Parameters
    ----------
    path : path or None
        With None the file's bytes are returned.
    image : array_like of shape (M, N) or (M, N, channels)
        Grey, grey and alpha, RGB or RGBA. Booleans are saved as 0 and 255. A dtype that the format
        cannot hold is refused.
    format : {"png", "jpeg", "tiff", "bmp"}, optional
        By default the path's extension.
    quality : int, optional
        For JPEG, from 1 to 100. The default is 95.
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
    if quality is not None and (kind != "jpeg" or quality not in range(1, 101)):
        raise ValueError(f"imwrite: quality is 1 to 100 and for JPEG, not {quality!r} for {kind}")
    data = _encode(_writable(np.asarray(image), kind), kind, int(quality or 95))
    if path is None:
        return data
    with replacing(path) as file:
        file.write(data)
    return None


def _writable(pixels: NDArray[Any], kind: str) -> NDArray[Any]:
    if pixels.ndim not in (2, 3) or not pixels.size:
        raise ValueError(
            f"imwrite: shape {pixels.shape} is not (M, N) or (M, N, channels) with pixels"
        )
    pixels = np.atleast_3d(pixels * np.uint8(255) if pixels.dtype == bool else pixels)
    held, dtype, channels = _CHANNELS_WRITTEN[kind], pixels.dtype.name, pixels.shape[2]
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
    return np.ascontiguousarray(pixels[..., 0] if channels == 1 else pixels, dtype)


def _encode(pixels: NDArray[Any], kind: str, quality: int) -> bytes:
    if kind == "png" and pixels.ndim == 3 and pixels.dtype == np.uint16:
        return _deep_color.encode_png(pixels)
    options: dict[str, Any] = {"plugin": "pillow", "extension": "." + kind}
    if kind == "tiff":
        _library("tifffile")
        channels = np.atleast_3d(pixels).shape[2]
        options |= {
            "plugin": "tifffile",
            "photometric": "rgb" if channels > 2 else "minisblack",
            "planarconfig": "contig" if channels > 1 else None,
            "extrasamples": None if channels % 2 else ["unassalpha"],
        }
    elif kind == "jpeg":
        options["quality"] = quality
    buffer = io.BytesIO()
    _library("imageio.v3").imwrite(buffer, pixels, **options)
    return buffer.getvalue()
