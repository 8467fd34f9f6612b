"""Corner detectors: FAST, Harris and SUSAN."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arguments import positive_number, whole_number
from .._array import Array
from .._array.creation import asarray
from .._kernel.vocabulary import In, Out, fma, groups, local, parallel, private
from .._numpy.common import blank, unchecked_kernel
from .._numpy.joining import stack
from .._numpy.maths.differences import gradient
from .._numpy.sorting.sorts import sort
from ..image import correlate1d
from ..image._smoothing import gaussian_weights
from ._features import Features
from ._inputs import count_if_scorable, finite_number, grey, picture, refuse_unit_range
from ._lanes import add_three
from ._peaks import (
    ABOVE_ZERO,
    FIRST_KEY,
    FIRST_SLOT,
    FIRST_TILE,
    Search,
    find_peaks,
    keep_strongest,
    lay_out,
    unpack,
)

_BLOCK = tuple(range(-3, 4))
_RING_RADIUS = 3
_QUARTER = ((0, -3), (1, -3), (2, -2), (3, -1))
_HALF = _QUARTER + tuple((-dy, dx) for dx, dy in _QUARTER)
_RING = tuple(
    (dx, dy, np.uint32(0x10001 << position))
    for position, (dx, dy) in enumerate(_HALF + tuple((-dx, -dy) for dx, dy in _HALF))
)
"""Each pixel's offset and its bit in a mask. A second bit, 16 places up, lets an arc wrap round."""


def _with_excess(tally: Any, excess: Any, bits: Any) -> Any:
    """Add a pixel of the ring to a sum and a mask, if it is beyond the threshold."""
    total, mask = tally
    return np.where(excess > 0, total + excess, total), np.where(excess > 0, mask | bits, mask)


def _arc_starts(mask: Any, length: Any) -> Any:
    twos = mask & (mask >> 1)
    fours = twos & (twos >> 2)
    eights = fours & (fours >> 4)
    return eights & (eights >> (np.uint32(length - 8) & 15))


def fast_score(pixels: Any, at: Any, width: Any, threshold: Any, arc_length: Any) -> Any:
    """Return the score of a corner, or zero. It has no branch, so whole rows run as vectors."""
    low, high = pixels[at] - threshold, pixels[at] + threshold
    bright, dark = (np.float32(0), np.uint32(0)), (np.float32(0), np.uint32(0))
    for dx, dy, bits in _RING:
        bright = _with_excess(bright, pixels[at + dy * width + dx] - high, bits)
        dark = _with_excess(dark, low - pixels[at + dy * width + dx], bits)
    arcs = _arc_starts(bright[1], arc_length) | _arc_starts(dark[1], arc_length)
    return np.where(arcs != 0, max(bright[0], dark[0]), np.float32(0))


def _with_gradient(sums: Any, pixels: Any, at: Any, width: Any) -> Any:
    across, down = pixels[at + 1] - pixels[at - 1], pixels[at + width] - pixels[at - width]
    return fma(across, across, sums[0]), fma(across, down, sums[1]), fma(down, down, sums[2])


def harris_score(pixels: Any, at: Any, width: Any) -> Any:
    """Return the response of the 7 x 7 block round one pixel, by which ORB ranks corners."""
    # An eighth column, which is not used, fills a vector.
    columns = local(len(_BLOCK) + 1, (np.float32, np.float32, np.float32))
    for column in range(len(_BLOCK) + 1):
        sums = np.float32(0), np.float32(0), np.float32(0)
        for row in _BLOCK:
            sums = _with_gradient(sums, pixels, at + row * width + _BLOCK[0] + column, width)
        columns[column] = sums
    xx, xy, yy = columns[0]
    for other in range(1, len(_BLOCK)):
        xx, xy, yy = add_three((xx, xy, yy), columns[other])
    return (xx * yy - xy * xy - 0.04 * (xx + yy) ** 2) * 1e-12


def fast_search(edge: int, non_max: bool) -> Search:
    return Search(edge + 2, edge + 1) if non_max else Search(edge, edge, non_max=False)


def _stored(pixels: Any, at: Any, width: Any, threshold: Any, extent: Any) -> Any:
    return pixels[at]


@unchecked_kernel
def _tabulate(keys: In, table: Out, width: int) -> None:
    for i in parallel(range(len(keys))):
        table[0, i], table[1, i], table[2, i] = unpack(keys[i], width)
        table[3, i], table[4, i] = 0, 1


def _corners(
    pixels: Array,
    search: Search,
    most: int | None,
    least: Any = ABOVE_ZERO,
    response: tuple[Any, float, int] = (_stored, 0, 0),
    when_empty: Callable[[], None] | None = None,
    read_count: Callable[[Array], int] = int,
) -> Features:
    """Return the peaks of `pixels`, or of a response function with its threshold and extent."""
    width, (respond, threshold, extent) = pixels.shape[1], response
    planes = lay_out([pixels.shape], search, [most or 0])
    keys = blank(pixels, (int(planes[1, FIRST_KEY]),), np.uint64)
    counts = asarray(np.zeros(1, np.int32), device=pixels.device)
    if tiles := int(planes[1, FIRST_TILE]):
        find_peaks(
            pixels.reshape(-1), planes, keys, counts, tiles, search.before, search.after,
            least, threshold, extent, search.non_max, respond, None,
        )  # fmt: skip
    if slots := int(planes[1, FIRST_SLOT]):
        everything, keys = keys, blank(pixels, (slots,), np.uint64)
        keep_strongest(everything, planes, counts, keys)

    def count() -> int:
        if not (found := read_count(counts[0])) and when_empty:
            when_empty()
        return min(found, len(keys))

    def trim(length: int) -> Array:
        strongest = sort(keys[:length])
        table = blank(keys, (5, len(strongest)), np.float32)
        if table.size:
            _tabulate(strongest, table, width)
        return table

    return Features._padded(pixels.device, count, trim)


def _cap(name: str, max_corners: Any) -> int | None:
    return None if max_corners is None else whole_number(name, "max_corners", max_corners, 1)


def unit_check(
    name: str, image: Array, pixels: Array, argument: str, threshold: float
) -> Callable[[], None] | None:
    """Return what to do if a difference of grey levels, `threshold`, leads to no corner."""
    if image.dtype.kind != "f" or threshold < 1:
        return None
    return functools.partial(refuse_unit_range, name, pixels, f"{argument}={threshold:g} / 255")


def fast(
    image: ArrayLike,
    threshold: float = 20,
    arc_length: int = 9,
    non_max: bool = True,
    *,
    max_corners: int | None = None,
    edge: int = 3,
) -> Features:
    """Find corners by the segment test of Rosten and Drummond, strongest first.

    A corner has `arc_length` neighbouring pixels, of the 16 on a ring of radius 3, that are all
    brighter than it by more than `threshold`, or all darker. Its score is the sum of the excesses
    over the threshold of the ring's bright pixels or of its dark ones, whichever is larger.

    Parameters
    ----------
    image : array_like of shape (H, W), (H, W, 3) or (H, W, 4)
    threshold : float
        In the image's own units. The default suits 0 to 255.
    arc_length : int
        From 9 to 16.
    non_max : bool
        Keep only corners that score more than their 8 neighbours.
    max_corners : int, optional
        Keep only this many of the strongest.
    edge : int
        Pixels nearer than this to the border are not tested. At least 3.

    Returns
    -------
    Features

    Examples
    --------
    >>> square = fr.zeros((32, 32), fr.uint8)
    >>> square[10:20, 8:24] = 200
    >>> fast(square).xy.tolist()
    [[8.0, 10.0], [23.0, 10.0], [8.0, 19.0], [23.0, 19.0]]
    """
    image, threshold = picture("fast", image), finite_number("fast", "threshold", threshold, 0)
    if not 9 <= whole_number("fast", "arc_length", arc_length) <= 16:
        raise ValueError(f"fast: arc_length must be from 9 to 16, not {arc_length}")
    search = fast_search(whole_number("fast", "edge", edge, _RING_RADIUS), bool(non_max))
    most, pixels = _cap("fast", max_corners), grey(image)
    check = unit_check("fast", image, pixels, "threshold", threshold)
    return _corners(
        pixels, search, most, ABOVE_ZERO, (fast_score, threshold, int(arc_length)), check
    )


def harris(
    image: ArrayLike,
    max_corners: int | None = 500,
    sigma: float = 1.0,
    block_size: int = 0,
    *,
    min_response: float | None = None,
    k: float = 0.04,
) -> Features:
    """Find the local maxima of the response of Harris and Stephens, strongest first.

    The response is `det - k * trace**2` of the smoothed products of `numpy.gradient`'s derivatives.

    Parameters
    ----------
    image : array_like of shape (H, W), (H, W, 3) or (H, W, 4)
    max_corners : int or None
        Keep only this many of the strongest. None or 0 keeps all.
    sigma : float
        Of the Gaussian window, which is as long as the largest odd number up to `6 * sigma`.
    block_size : int
        If it is not 0, the window is a plain average over a square of this odd size.
    min_response : float, optional
        In the image's own units, to the fourth power. By default it is 0 with a limit on the
        number of corners, and without one 1e5, which suits 0 to 255.
    k : float
        How much an edge counts against a corner.

    Returns
    -------
    Features

    Examples
    --------
    >>> square = fr.zeros((32, 32))
    >>> square[10:20, 8:24] = 1
    >>> sorted(harris(square, max_corners=4).xy.tolist())
    [[8.0, 10.0], [8.0, 19.0], [23.0, 10.0], [23.0, 19.0]]
    """
    image, k = picture("harris", image), finite_number("harris", "k", k, 0)
    most = None if max_corners == 0 else _cap("harris", max_corners)
    window = _harris_window(finite_number("harris", "sigma", sigma, 0), block_size)
    pixels, check = grey(image), None
    if min_response is None:
        min_response = 0 if most else 1e5
        if not most and image.dtype.kind == "f":
            check = functools.partial(refuse_unit_range, "harris", pixels, "a min_response")
    least, margin = finite_number("harris", "min_response", min_response), len(window) // 2 + 2
    if min(pixels.shape) <= 2 * margin:
        return _corners(pixels, Search(margin, margin), most)
    down, across = gradient(pixels)
    products = stack([across * across, across * down, down * down])
    xx, xy, yy = correlate1d(correlate1d(products, window, 1), window, 2)
    response = xx * yy - xy * xy - k * ((xx + yy) * (xx + yy))
    count = functools.partial(count_if_scorable, "harris", image.dtype, pixels, (1e-9, 5e9))
    return _corners(
        response, Search(margin, margin), most, least, when_empty=check, read_count=count
    )


def gaussian_window(sigma: float, radius: int) -> NDArray[np.float32]:
    return np.array(gaussian_weights(sigma, 0, 2 * radius + 1), np.float32)


def _harris_window(sigma: float, block_size: Any) -> NDArray[np.float32]:
    if size := whole_number("harris", "block_size", block_size, 0):
        if size < 3 or size % 2 == 0:
            raise ValueError(f"harris: block_size must be 0, or odd and at least 3, not {size}")
        return np.full(size, 1 / size, np.float32)
    if sigma < 0.5:
        raise ValueError(f"harris: without a block_size, sigma must be at least 0.5, not {sigma:g}")
    return gaussian_window(sigma, (int(6 * sigma) - 1) // 2)


@unchecked_kernel
def _susan_response(
    pixels: In, response: Out, radius: int, difference: np.float32, geometric: np.float32
) -> None:
    """Fill in the response where the whole disc lies in the image."""
    height, width = pixels.shape
    for chunk in groups(width - 2 * radius, 256, height - 2 * radius):
        y, area = chunk.batch + radius, private(chunk, np.float32)
        for i in parallel(chunk):
            area[i] = 0
        for dy in range(1 - radius, radius):
            for dx in range(1 - radius, radius):
                if dx * dx + dy * dy < radius * radius:
                    for i in parallel(chunk):
                        x = i + radius
                        square = ((pixels[y + dy, x + dx] - pixels[y, x]) / difference) ** 2
                        # Beyond this the term is lost beside the centre's own 1.
                        area[i] += np.exp(-min(square * square * square, 50))
        for i in parallel(chunk):
            response[y, i + radius] = max(geometric - area[i], 0)


def susan(
    image: ArrayLike,
    radius: int = 3,
    diff_threshold: float = 32,
    geom_threshold: float = 10,
    *,
    max_corners: int | None = None,
    edge: int | None = None,
) -> Features:
    """Find the corners of Smith and Brady, strongest first: pixels that few neighbours resemble.

    The area sums `exp(-(difference / diff_threshold)**6)` over the pixels that are less than
    `radius` away. Corners are the local maxima of `geom_threshold - area`, where it is positive.

    Parameters
    ----------
    image : array_like of shape (H, W), (H, W, 3) or (H, W, 4)
    radius : int
        At least 2.
    diff_threshold : float
        In the image's own units. The default suits 0 to 255.
    geom_threshold : float
        In pixels. The default suits the 25 pixels of radius 3.
    max_corners : int, optional
        Keep only this many of the strongest.
    edge : int, optional
        Pixels nearer than this to the border are not tested. At least `radius`, the default.

    Returns
    -------
    Features

    Examples
    --------
    >>> square = fr.zeros((32, 32), fr.uint8)
    >>> square[10:20, 8:24] = 200
    >>> susan(square).xy.tolist()
    [[8.0, 10.0], [23.0, 10.0], [8.0, 19.0], [23.0, 19.0]]
    """
    image, radius = picture("susan", image), whole_number("susan", "radius", radius, 2)
    difference = positive_number("susan", "diff_threshold", diff_threshold)
    geometric = positive_number("susan", "geom_threshold", geom_threshold)
    margin = 1 + whole_number("susan", "edge", radius if edge is None else edge, radius)
    most, pixels = _cap("susan", max_corners), grey(image)
    response = blank(pixels, pixels.shape, np.float32)
    if min(pixels.shape) > 2 * margin:
        _susan_response(pixels, response, radius, difference, geometric)
    check = unit_check("susan", image, pixels, "diff_threshold", difference)
    return _corners(response, Search(margin, margin), most, when_empty=check)
