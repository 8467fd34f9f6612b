"""How pictures and settings are interpreted."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._arguments import real_number
from .._array import Array
from .._array.creation import asarray
from .._array.operators import select
from .._kernel.vocabulary import Const, In, Out, groups, parallel
from .._numpy.common import blank, unchecked_kernel

_MOST_PIXELS = 2**31 - 1


def picture(name: str, image: Any) -> Array:
    """Return a grey, RGB or RGBA image of real numbers, or refuse it. Grey loses any alpha."""
    array = asarray(image)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name}: an image must hold integers or floats, not {array.dtype}")
    if array.ndim != 2 and (array.ndim != 3 or array.shape[2] not in (1, 2, 3, 4)):
        raise ValueError(
            f"{name}: an image must be grey, RGB or RGBA, of shape (H, W), (H, W, 3) or "
            f"(H, W, 4), but this one has shape {array.shape}"
        )
    if array.shape[0] * array.shape[1] > _MOST_PIXELS:
        raise ValueError(f"{name}: an image has fewer than 2**31 pixels, not shape {array.shape}")
    return array[..., 0] if array.shape[2:] in ((1,), (2,)) else array


def luma(samples: Any, at: Any) -> Any:
    red, green = np.float32(samples[at]), np.float32(samples[at + 1])
    # In this form, three equal channels give exactly their value.
    return green + 0.299 * (red - green) + 0.114 * (np.float32(samples[at + 2]) - green)


@unchecked_kernel
def _mix_channels(samples: In, out: Out, channels: Const) -> None:
    for chunk in groups(len(out), 4096):
        for i in parallel(chunk):
            out[i] = luma(samples, channels * i)


def grey(image: Array) -> Array:
    """Return the float32 brightness of a `picture` in its own units. Alpha plays no part."""
    if image.ndim == 2:
        return image.astype(np.float32)
    height, width, channels = image.shape
    mixed = blank(image, (height * width,), np.float32)
    _mix_channels(image.reshape(-1), mixed, channels)
    return mixed.reshape(height, width)


def refuse_unit_range(name: str, pixels: Array, advice: str) -> None:
    """Refuse a float image within -1 to 1 in which settings for 0 to 255 have found nothing."""
    if pixels.size:
        low, high = pixels.min(), pixels.max()
        # Resampling overshoots a little.
        if (low >= -1.5) & (low < high) & (high <= 1.5):
            raise ValueError(
                f"{name}: the image's values lie between {float(low):.3g} and {float(high):.3g}, "
                f"but the settings are for 0 to 255. Multiply the image by 255, or pass {advice}."
            )


def count_if_scorable(
    name: str, dtype: np.dtype[Any], pixels: Array, span: tuple[float, float], count: Array
) -> int:
    """Read a count of corners, unless their Harris response, a fourth power, leaves float32."""
    least, most = span
    if dtype.kind != "f" and 2 ** (8 * dtype.itemsize) <= most:
        return int(count)
    is_finite = abs(pixels) < np.inf
    high = pixels.max(where=is_finite, initial=-np.inf)
    contrast = high - pixels.min(where=is_finite, initial=np.inf)
    is_extreme = (contrast > most) | ((contrast > 0) & (contrast < least))
    # One number says both, so that the host waits only once.
    if (found := int(select(is_extreme, -1, count))) < 0:
        raise ValueError(
            f"{name}: the image's values span {float(contrast):.3g}, but corners can be scored "
            f"only for a span from {least:g} to {most:g}. Rescale it, and mark missing pixels "
            "with NaN."
        )
    return found


def finite_number(name: str, argument: str, value: Any, least: float = -math.inf) -> float:
    if not math.isfinite(number := real_number(name, argument, value)):
        raise ValueError(f"{name}: {argument} must be finite, not {number}")
    if number < least:
        raise ValueError(f"{name}: {argument} must be at least {least:g}, not {number:g}")
    return number
