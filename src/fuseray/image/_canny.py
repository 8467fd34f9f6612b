"""Canny's edge detector: smooth, differentiate, thin, then keep what joins a strong edge."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import one_of, real_number
from .._array import Array, cells
from .._array.creation import counting, full
from .._array.operators import select
from .._filtering.sliding import slide
from .._filtering.window import Window
from .._numpy import ufuncs
from .._numpy.joining import stack
from .._numpy.scans import cumsum
from .._numpy.statistics.histograms import histogram
from .._numpy.statistics.quantiles import quantile
from ._common import as_planes, from_planes, real_image, widest_float, with_operands
from ._forest import Components, neighbours
from ._intensity import result_float, unit_range
from ._morphology import minimum_filter
from ._outputs import limits
from ._smoothing import gaussian_windows, sobel_windows

_ARRAYFIRE_SIGMA, _ARRAYFIRE_RADIUS = 1.4, 2


def _filtered(planes: Array, windows: list[Window], cval: float = 0.0) -> Array:
    """Sum in float64, as SciPy does, since thinning and thresholds can turn on the last bit."""
    return slide(planes, windows, cval, widest_float(planes.device), planes.dtype)


def _thinned(down: Array, across: Array, magnitude: Array, strictly: bool) -> Array:
    """Keep the magnitude where it peaks along the gradient, away from the border."""
    height, width = magnitude.shape[-2:]
    cells.compute_now([magnitude])

    def near(y: int, x: int, of: Array = magnitude) -> Array:
        return of[..., 1 + y : height - 1 + y, 1 + x : width - 1 + x]

    down, across, centre = near(0, 0, down), near(0, 0, across), near(0, 0)
    is_steep, falls_right = abs(down) > abs(across), (down > 0) == (across > 0)
    share = ufuncs.minimum(abs(down), abs(across)) / ufuncs.maximum(abs(down), abs(across))
    wide = widest_float(magnitude.device)
    is_peak: Any = True
    for side in (1, -1):
        # The gradient passes between a neighbour in line with the pixel and one on a diagonal.
        straight = select(
            is_steep, near(side, 0), select(falls_right, near(0, side), near(0, -side))
        )
        diagonal = select(falls_right, near(side, side), near(side, -side))
        between = diagonal * share + straight * (1 - share.astype(wide))
        is_peak = is_peak & (between < centre if strictly else between <= centre)
    ridges = full(magnitude.shape, 0, magnitude.dtype, device=magnitude.device)
    ridges[..., 1:-1, 1:-1] = select(is_peak, centre, 0)
    return ridges


def _otsu_level(ridges: Array) -> Array:
    """Return the level that best parts one image's thinned magnitudes into two classes."""
    top, wide = float(ridges.max()), widest_float(ridges.device)
    if not 0 < top < np.inf:
        return full((), top, wide, device=ridges.device)
    # Bins are one unit wide, unless that makes too few or too many.
    bins, unit = (int(top), 1.0) if 16 <= top <= 2**20 else (256, top / 256)
    counts = histogram(ridges, bins, (0, top))[0].astype(wide)
    below, moment = cumsum(counts), cumsum(counts * counting(bins, ridges.device).astype(wide))
    above = below[-1] - below
    gap = moment / below - (moment[-1] - moment) / above
    return select(above > 0, below * above * gap**2, -1).argmax().astype(wide) * unit


def _check_thresholds(low: Any, high: Any, are_shares: bool, peak: float) -> tuple[float, float]:
    """Return the thresholds as shares of `peak`, or as they are if they are shares already."""
    found = []
    for argument, given, default in (("low_threshold", low, 0.1), ("high_threshold", high, 0.2)):
        value = default if given is None else real_number("canny", argument, given)
        if are_shares and not 0 <= value <= 1:
            raise ValueError(f"canny: {argument} is a share here, from 0 to 1, but is {given}")
        found.append(value if are_shares or given is None else value / peak)
    if not found[0] <= found[1]:
        raise ValueError(
            f"canny: low_threshold ({low}) must not be above high_threshold ({high}); "
            "None stands for a tenth and a fifth of the range"
        )
    return found[0], found[1]


def canny(
    image: ArrayLike,
    sigma: ArrayLike | None = None,
    low_threshold: float | None = None,
    high_threshold: float | str | None = None,
    mask: ArrayLike | None = None,
    use_quantiles: bool = False,
    *,
    mode: str = "constant",
    cval: float = 0.0,
    norm: str = "l2",
    convention: str = "skimage",
    channel_axis: int | None = None,
) -> Array:
    """Return a mask of the edges, one pixel wide.

    Parameters
    ----------
    image : array_like of shape (..., M, N)
        Leading axes are a batch, and each channel is an image of its own.
    sigma : float, optional
        Of the Gaussian that smooths the image, continued by `mode` and `cval`; by default 1.
    low_threshold, high_threshold : float, optional
        An edge stays above the first and somewhere reaches the second. They are magnitudes of
        Sobel's gradient, by default 0.1 and 0.2 times the greatest value of an integer dtype, or
        times 1. With `use_quantiles` they are quantiles of the magnitude.
    mask : array_like of bool, optional
        The pixels to use.
    norm : {"l2", "l1"}
        How the two derivatives make a magnitude.
    convention : {"skimage", "arrayfire"}
        ArrayFire smooths with five taps (`sigma` 1.4) and lets the border darken, thins strictly,
        and takes the thresholds as shares of the strongest edge. With it, `high_threshold` may be
        "otsu", for Otsu's method; `low_threshold` is then a share of that, and the host waits.
    channel_axis : int, optional
        The axis of the channels, if there is one.

    Examples
    --------
    >>> canny([[0, 0, 0.5, 1, 1]] * 4).astype(int).tolist()
    [[0, 0, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 0, 0]]
    """
    image, *masks = with_operands(image, *([] if mask is None else [mask]))
    planes = as_planes("canny", real_image("canny", image), channel_axis)
    one_of("canny", "norm", norm, ("l2", "l1"))
    arrayfire = one_of("canny", "convention", convention, ("skimage", "arrayfire")) == "arrayfire"
    by_otsu = arrayfire and isinstance(high_threshold, str) and high_threshold == "otsu"
    if arrayfire and use_quantiles:
        raise ValueError("canny: use_quantiles does not go with convention='arrayfire'")
    are_shares, is_integer = arrayfire or use_quantiles, planes.dtype.kind in "iu"
    if (
        is_integer
        and planes.itemsize == 8
        and not are_shares
        and None in (low_threshold, high_threshold)
    ):
        raise ValueError(
            f"canny: default thresholds mean nothing for {planes.dtype}; "
            "give both, or convert the image"
        )
    peak = limits(planes.dtype)[1] if is_integer and planes.itemsize < 8 and not arrayfire else 1
    low: Any
    high: Any
    low, high = _check_thresholds(low_threshold, 1 if by_otsu else high_threshold, are_shares, peak)
    if masks and masks[0].shape not in (image.shape, planes.shape[-2:]):
        raise ValueError(
            f"canny: the mask has shape {masks[0].shape}, but the image has {image.shape}"
        )
    axes, cval = (planes.ndim - 2, planes.ndim - 1), real_number("canny", "cval", cval)
    sigma = sigma if sigma is not None else _ARRAYFIRE_SIGMA if arrayfire else 1.0
    blur = gaussian_windows(
        "canny", axes, sigma, mode, radius=_ARRAYFIRE_RADIUS if arrayfire else None
    )
    if min(planes.shape[-2:]) < 3 or not planes.size:
        return full(image.shape, False, device=image.device)

    # Scaling to [-1, 1] cannot be seen, but it makes the rounding that of scikit-image.
    floats = unit_range(planes) if peak > 1 else planes.astype(result_float(planes), copy=False)
    if masks:
        used = masks[0].astype(bool)
        used = used if used.ndim == 2 else as_planes("canny", used, channel_axis)
        floats = select(used, floats, 0)
    else:
        used = full(planes.shape[-2:], True, device=planes.device)
    smooth = _filtered(floats, blur, cval)
    if masks or (mode == "constant" and not arrayfire):
        used = used[(None,) * (planes.ndim - used.ndim)]
        smooth = smooth / (
            _filtered(used.astype(floats.dtype), blur, cval) + np.finfo(floats.dtype).eps
        )

    border = "mirror" if arrayfire else "reflect"
    down, across = (_filtered(smooth, sobel_windows("canny", axes, axis, border)) for axis in axes)
    magnitude = abs(down) + abs(across) if norm == "l1" else ufuncs.sqrt(down**2 + across**2)
    ridges = _thinned(down, across, magnitude, strictly=arrayfire)
    if masks:
        ridges = select(minimum_filter(used, 3, mode="constant", axes=(-2, -1)), ridges, 0)

    if use_quantiles:
        shares = np.array([low, high], widest_float(planes.device))
        low, high = quantile(magnitude, shares, axes, keepdims=True)
    elif arrayfire:
        if by_otsu:
            levels = [_otsu_level(each) for each in ridges.reshape(-1, *ridges.shape[-2:])]
            unit = stack(levels).reshape(*ridges.shape[:-2], 1, 1)
        else:
            unit = ridges.max(axes, keepdims=True)
        low, high = low * unit, high * unit
    weak, strong = (ridges > 0) & (ridges >= low), ridges >= high
    cells.compute_now([weak, strong])
    edges = Components(weak, neighbours(planes.ndim, 2, planes.ndim - 2)).reached_from(strong)
    return from_planes(edges, channel_axis)
