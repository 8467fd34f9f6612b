"""Choose a threshold, and clean up what it gives, as scikit-image does."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arguments import real_number, whole_number
from .._array import Array
from .._array.creation import as_arrays, asarray
from .._array.elementwise import deliver
from .._array.operators import select
from .._numpy.common import positions
from .._numpy.creation import zeros_like
from .._numpy.statistics.histograms import bincount, histogram
from ._common import real_image
from ._forest import Components, neighbours, reached_through_equals
from ._groups import Groups, pick
from ._regions import label


def _levels(image: Array, nbins: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return a histogram and the centres of its bins. Each integer has a bin of its own."""
    low, high = np.asarray(asarray([image.min(), image.max()]))
    if low == high:
        return np.ones(1), np.array([low])
    if image.dtype.kind == "f":
        counts, edges = map(np.asarray, histogram(image, nbins, (low, high)))
        return counts, (edges[:-1] + edges[1:]) / 2
    counts = np.asarray(bincount(image.reshape(-1).astype(np.int64) - int(low)))
    return counts, np.arange(int(low), int(high) + 1)


def threshold_otsu(
    image: ArrayLike | None = None, nbins: int = 256, *, hist: ArrayLike | None = None
) -> Array:
    """Return the level that best parts the pixels into two classes. Brighter ones are foreground.

    Parameters
    ----------
    image : array_like
    nbins : int
        The number of bins for floats.
    hist : counts or (counts, centres of the bins), optional
        It takes the place of the image.

    Examples
    --------
    >>> threshold_otsu([1, 2, 2, 8, 9]).item()
    2
    """
    name, device = "threshold_otsu", None
    if hist is not None:
        parts = hist if isinstance(hist, tuple | list) else (hist, np.arange(np.size(hist)))
        counts, centres = map(np.asarray, parts)
        used = np.flatnonzero(counts)
        kept = slice(used[0], used[-1] + 1) if used.size else slice(0)
        counts, centres = counts[kept], centres[kept]
    elif image is not None and (pixels := real_image(name, image)).size:
        (counts, centres), device = (
            _levels(pixels, whole_number(name, "nbins", nbins, 1)),
            pixels.device,
        )
    else:
        counts = centres = np.zeros(0)
    if not len(counts):
        raise ValueError(f"{name}: an image with pixels, or a histogram with counts, is needed")
    # The counts are float32 in scikit-image, and a near tie can turn on that.
    counts, best = counts.astype(np.float32), 0
    if len(counts) > 1:
        below, above = np.cumsum(counts)[:-1], np.cumsum(counts[::-1])[-2::-1]
        masses = counts * centres
        gaps = np.cumsum(masses)[:-1] / below - np.cumsum(masses[::-1])[-2::-1] / above
        best = int(np.argmax(below * above * gaps**2))
    return asarray(centres[best], device=device)[()]


def remove_small_objects(
    ar: ArrayLike,
    min_size: int | None = None,
    connectivity: int = 1,
    *,
    max_size: int = 64,
    out: Array | NDArray[Any] | None = None,
) -> Array:
    """Set objects of at most `max_size` pixels to zero.

    The objects are the labels of an integer image, or the regions of a boolean one, in which
    neighbours differ along at most `connectivity` axes. `min_size` is scikit-image's former name
    for `max_size`.

    Examples
    --------
    >>> remove_small_objects([1, 1, 1, 0, 2], max_size=2).tolist()
    [1, 1, 1, 0, 0]
    """
    name, image = "remove_small_objects", asarray(ar)
    if image.dtype.kind not in "biu":
        raise TypeError(f"{name}: the image must be boolean or labels, not {image.dtype}")
    limit = real_number(name, "max_size", max_size if min_size is None else min_size)
    labels, links = (
        image,
        neighbours(image.ndim, whole_number(name, "connectivity", connectivity, 1)),
    )
    if image.dtype.kind == "b":
        labels, count = label(image, links)
    elif (image < 0).any():
        raise ValueError(f"{name}: labels cannot be negative")
    else:
        count = int(image.max(initial=0))
    sizes = Groups(labels, range(1, count + 2)).sizes
    removed = pick(sizes <= int(min(limit, image.size)), labels.astype(np.int64) - 1)
    return deliver(name, select(removed, image.dtype.type(0), image), out, "unsafe")


def clear_border(
    labels: ArrayLike,
    buffer_size: int = 0,
    bgval: float = 0,
    mask: ArrayLike | None = None,
    *,
    out: Array | NDArray[Any] | None = None,
) -> Array:
    """Set to `bgval` the regions of one value that come within `buffer_size` of the border.

    With a boolean `mask`, the border is wherever that is false. Pixels touch by their corners too.

    Examples
    --------
    >>> clear_border([1, 1, 0, 2, 0]).tolist()
    [0, 0, 0, 2, 0]
    """
    name = "clear_border"
    image, *masks = as_arrays(labels, *[] if mask is None else [mask])
    real_image(name, image, 1)
    if masks:
        if masks[0].dtype != bool or masks[0].shape != image.shape:
            error = TypeError if masks[0].dtype != bool else ValueError
            raise error(f"{name}: mask must be boolean and of shape {image.shape}")
        border = ~masks[0]
    else:
        if whole_number(name, "buffer_size", buffer_size, 0) >= min(image.shape):
            raise ValueError(f"{name}: buffer_size {buffer_size} covers all of shape {image.shape}")
        border = zeros_like(image, bool)
        for axis, length in enumerate(image.shape):
            at = positions(image, length).reshape(-1, *(1,) * (image.ndim - axis - 1))
            border = border | (at <= buffer_size) | (at >= length - 1 - buffer_size)
    if not image.size:
        return deliver(name, image.copy(), out, "unsafe")
    # Runs of pixels are quicker to join than single ones, and leave few of those to look at.
    cleared = Components(image != 0, neighbours(image.ndim, image.ndim)).reached_from(border)
    if image.dtype.kind != "b":
        cleared = reached_through_equals(select(cleared, image, image.dtype.type(0)), border)
    if bgval:
        cleared = select(image == 0, (border & (image == 0)).any(), cleared)
    return deliver(
        name, select(cleared, np.array(bgval).astype(image.dtype)[()], image), out, "unsafe"
    )
