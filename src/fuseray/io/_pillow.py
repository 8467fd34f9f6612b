"""Decode what Pillow recognises. Samples that it would cut to 8 bits go to another library."""

from __future__ import annotations

from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ._frames import ORIENTATION_TAG, Request, check_alike, upright
from ._libraries import library


def read(file: BinaryIO, request: Request) -> NDArray[Any]:
    picture = open_picture(file)
    if request.index is None:
        return read_frames(picture, file, [0], request)[0]
    count = getattr(picture, "n_frames", 1)
    if request.index is ...:
        return read_frames(picture, file, list(range(count)), request)
    request.check_index(count)
    return read_frames(picture, file, [request.index], request)[0]


def open_picture(file: BinaryIO) -> Any:
    pillow = library("PIL.Image")
    try:
        picture = pillow.open(file)
    except pillow.UnidentifiedImageError:
        file.seek(0)
        if not (start := file.read(12)):
            raise ValueError("it is empty") from None
        raise ValueError(
            f"Pillow knows no picture with its header, which begins {start!r}"
        ) from None
    if picture.format == "EPS":
        raise ValueError("it is PostScript, a program that would have to be run")
    return picture


def read_frames(picture: Any, file: BinaryIO, indices: list[int], request: Request) -> NDArray[Any]:
    """Return a stack of the frames that have these indices."""
    frames, first = [], picture.tell()  # Some formats count from 1.
    for index in indices:
        picture.seek(first + index)
        request.check_size(picture.width, picture.height, len(picture.getbands()), len(indices))
        pixels = _deep_samples(picture, file, index)
        if pixels is None:
            pixels = _plain_samples(picture, request.keeps_indices)
        frames.append(upright(np.atleast_3d(pixels), picture.getexif().get(ORIENTATION_TAG)))
    check_alike([(frame.shape, frame.dtype) for frame in frames])
    return np.stack(frames) if len(frames) > 1 else frames[0][None]


def _plain_samples(picture: Any, keeps_indices: bool) -> NDArray[Any]:
    """Return grey or RGB, with any alpha."""
    if picture.mode.startswith(("I", "F")) or (keeps_indices and picture.mode in ("P", "L")):
        return np.asarray(picture)
    if keeps_indices and picture.mode == "1":
        return np.asarray(picture).astype(np.uint8)
    is_grey = picture.mode in ("1", "L", "LA")
    mode = ("L" if is_grey else "RGB") + "A" * picture.has_transparency_data
    return np.asarray(picture if picture.mode == mode else picture.convert(mode))


def _deep_samples(picture: Any, file: BinaryIO, index: int) -> NDArray[Any] | None:
    """Decode a picture that may have more bits than Pillow keeps. Return None for any other."""
    kind, is_colour = picture.format, len(picture.getbands()) > 1
    if kind == "PNG" and is_colour and ";16" in picture.png.im_rawmode:
        if index:
            raise ValueError("of an animation in 16-bit colour, only the first frame is read")
        return library("imagecodecs").png_decode(_contents(file))
    if kind == "JPEG2000" and picture.mode not in ("P", "PA", "CMYK"):
        return library("imagecodecs").jpeg2k_decode(_contents(file))
    if kind == "AVIF":
        return library("imagecodecs").avif_decode(_contents(file), index=index)
    if kind == "SGI" and _contents(file)[3] > 1:
        raise ValueError("it is a 16-bit SGI file, of which Pillow would keep only 8 bits")
    if kind == "PPM" and picture.mode in ("I", "RGB"):
        file.seek(0)
        header = library("netpbmfile").NetpbmFile(file)
        if header.maxval > 255:
            return header.asarray().astype(np.uint16)
    return None


def _contents(file: BinaryIO) -> bytes:
    file.seek(0)
    return file.read()
