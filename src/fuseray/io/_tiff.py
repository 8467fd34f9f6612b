"""Decode TIFF with tifffile, which keeps every dtype, channel and axis of a stack."""

from __future__ import annotations

import math
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from . import _pillow
from ._frames import ORIENTATION_TAG, Request, check_alike, upright
from ._libraries import library

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GREY, _RGB, _PALETTE, _CMYK, _LAB = 1, 2, 3, 5, 8
_PREMULTIPLIED_ALPHA = 1


def read(file: BinaryIO, request: Request) -> NDArray[Any]:
    with library("tifffile").TiffFile(file, offset=0) as tiff:
        if not tiff.pages:
            raise ValueError("the file is truncated, or has no page")
        if isinstance(request.index, int):
            request.check_index(len(tiff.pages))
            page = tiff.pages.get(request.index, aspage=True)
            return _read_part(page, page, [page], file, request)
        _check_complete(tiff)
        # Thumbnails and the masks of maps are no part of a stack.
        parts = [each for each in tiff.series if _is_picture(each.keyframe)] or tiff.series[:1]
        check_alike([(each.shape, each.dtype) for each in parts])
        request.check_size(*_size(parts[0].keyframe, sum(each.size for each in parts)))
        stacks = [_read_part(each, each.keyframe, each.pages, file, request) for each in parts]
    pixels = np.stack(stacks) if len(stacks) > 1 else stacks[0]
    return pixels.reshape(-1, *pixels.shape[-3:]) if request.index is ... else pixels


def _check_complete(tiff: Any) -> None:
    """Refuse a stack that was cut short, of which tifffile would give the start."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    has_lost_page = any(tiff.filehandle.read(tiff.tiff.offsetsize))
    found = sum(each.size // max(each.keyframe.size, 1) for each in tiff.series)
    if has_lost_page or found < (tiff.imagej_metadata or {}).get("images", 1):
        raise ValueError("the file is truncated; index reads the pages that are left")


def _is_picture(page: Any) -> bool:
    return not (page.is_reduced or page.is_mask)


def _size(page: Any, samples: int) -> tuple[int, int, int, int]:
    """Return the width, height and channels of a page, and how many such hold so many samples."""
    size = page.imagewidth, page.imagelength, page.samplesperpixel
    return *size, samples // max(math.prod(size), 1)


def _read_part(part: Any, first: Any, pages: Any, file: BinaryIO, request: Request) -> NDArray[Any]:
    """Decode a page or a series of them, which are all like the `first`."""
    request.check_size(*_size(first, part.size))
    pages = [page for page in pages if page is not None]
    for page in pages:
        pieces = zip(page.dataoffsets, page.databytecounts, strict=True)
        # tifffile would fill what is missing with zeros.
        if max(map(sum, pieces), default=0) > page.parent.filehandle.size:
            raise ValueError("the file is truncated")
    if _needs_pillow(first):
        indices = [page.index for page in pages]
        pixels = _pillow.read_frames(_pillow.open_picture(file), file, indices, request)
    else:
        # The axes of a page are separate channels, depth, rows, columns and interleaved channels.
        samples = np.moveaxis(part.asarray().reshape(-1, *first.shaped), 1, -1)
        samples = samples.reshape(-1, first.imagelength, first.imagewidth, first.samplesperpixel)
        if first.photometric == _PALETTE:
            samples = _through_palettes(samples, pages, request)
        pixels = upright(_as_colours(samples, first), first.tags.valueof(ORIENTATION_TAG))
    axes = part.shape[: -first.ndim]
    if math.prod(axes) != len(pixels):
        axes = (len(pixels),) if len(pixels) > 1 else ()
    return pixels.reshape(*axes, *pixels.shape[1:])


def _needs_pillow(page: Any) -> bool:
    """Tell whether a page's samples are not yet its colours, and few enough bits for Pillow."""
    is_plain = page.photometric in (_GREY, _RGB) and _PREMULTIPLIED_ALPHA not in page.extrasamples
    bits = np.max(page.bitspersample)
    # Pillow drops a palette that pages share.
    return page.photometric != _PALETTE and (bits < 8 or (bits == 8 and not is_plain))


def _through_palettes(samples: NDArray[Any], pages: list[Any], request: Request) -> NDArray[Any]:
    """Give each page the colours of its own palette, with 8 bits unless its samples have more."""
    samples = samples.astype(np.uint8) if samples.dtype == bool else samples
    has_alpha = any(pages[0].keyframe.extrasamples)
    if request.keeps_indices:
        return samples[..., : 1 + has_alpha]
    if pages[0].keyframe.colormap is None:
        raise ValueError('its palette is missing; mode="indices" reads the indices')
    palettes = np.stack([page.aspage().colormap.T for page in pages])
    palettes = (palettes >> 8).astype(np.uint8) if samples.itemsize == 1 else palettes
    # One page may stand for a whole stack, as in ImageJ's large files.
    owners = np.arange(len(samples)) * len(pages) // len(samples)
    colours = palettes[owners[:, None, None], samples[..., 0]]
    return np.concatenate([colours, samples[..., 1:2]], -1) if has_alpha else colours


def _as_colours(samples: NDArray[Any], page: Any) -> NDArray[Any]:
    """Do for deep samples what Pillow does for those of 8 bits."""
    if page.photometric == _LAB:
        raise ValueError("CIELAB colours are read only with 8 bits")
    white = np.iinfo(samples.dtype).max if samples.dtype.kind in "iu" else 1
    if page.photometric == _CMYK:
        light = white - samples[..., :4].astype(float)
        colours = np.concatenate([light[..., :3] * light[..., 3:] / white, samples[..., 4:5]], -1)
    elif tuple(page.extrasamples) == (_PREMULTIPLIED_ALPHA,):
        colours, alpha = samples.astype(float), samples[..., -1:]
        colours[..., :-1] *= white / np.where(alpha, alpha, white)
    else:
        return samples
    return (colours if white == 1 else colours.round().clip(0, white)).astype(samples.dtype)
