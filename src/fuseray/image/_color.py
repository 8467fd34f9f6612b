"""Colour spaces, with the arguments and results of `skimage.color`.

RGB runs from 0 to 1, for which an integer dtype's largest value stands. Axes other than
`channel_axis` are all alike, so an image may be a batch, or one pixel.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, NDArray

from .._arguments import one_of, per_axis
from .._array import Array
from .._array.creation import asarray
from .._array.elementwise import clip
from .._array.operators import select
from .._array.views import moveaxis
from .._numpy import ufuncs
from .._numpy.joining import stack
from ._common import real_image
from ._intensity import result_float, unit_range, warn_of_wide_integers

Channels = Sequence[Array]

_GRAY_WEIGHTS = (0.2125, 0.7154, 0.0721)
_YCBCR_ZERO = (16, 128, 128)


def _ycbcr_matrix(red: float, blue: float) -> NDArray[np.float64]:
    luma = np.array([red, 1 - red - blue, blue])
    from_blue, from_red = ((0, 0, 1) - luma) / (1 - blue), ((1, 0, 0) - luma) / (1 - red)
    return np.array([219 * luma, 112 * from_blue, 112 * from_red])


_YCBCR = {
    "BT.601": _ycbcr_matrix(0.299, 0.114).round(3),  # As it is usually quoted.
    "BT.709": _ycbcr_matrix(0.2126, 0.0722),
    "BT.2020": _ycbcr_matrix(0.2627, 0.0593),
}
_LUMA = (0.299, 0.587, 0.114)
_XYZ = np.array([
    [0.412453, 0.35758, 0.180423], [0.212671, 0.71516, 0.072169], [0.019334, 0.119193, 0.950227],
])  # fmt: skip
_XYZ_FROM_CIE = np.array([[0.49, 0.31, 0.2], [0.17697, 0.8124, 0.01063], [0, 0.01, 0.99]]) / 0.17697
_LINEAR: dict[str, Any] = {
    "rgb cie": np.linalg.solve(_XYZ_FROM_CIE, _XYZ),
    "yuv": [_LUMA, (-0.14714119, -0.28886916, 0.43601035), (0.61497538, -0.51496512, -0.10001026)],
    "yiq": [_LUMA, (0.59590059, -0.27455667, -0.32134392), (0.21153661, -0.52273617, 0.31119955)],
    "ypbpr": [_LUMA, (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312)],
    "ydbdr": [_LUMA, (-0.45, -0.883, 1.333), (-1.333, 1.116, 0.217)],
}
"""The spaces that are a matrix times RGB."""


def _channels(name: str, image: Any, axis: int, rescales: bool = True) -> Channels:
    image = real_image(name, image, 1)
    if image.shape[normalize_axis_index(axis, image.ndim, name)] != 3:
        raise ValueError(
            f"{name}: the image needs 3 channels along axis {axis}, but has shape {image.shape}. "
            "Set channel_axis, or drop an alpha channel with image[..., :3]."
        )
    if not rescales:
        return [plane.astype(result_float(image)) for plane in moveaxis(image, axis, 0)]
    warn_of_wide_integers(name, image, stacklevel=4)
    return [unit_range(plane) for plane in moveaxis(image, axis, 0)]


def _weighted(channels: Channels, weights: Any) -> Array:
    first, second, third = (each * float(w) for each, w in zip(channels, weights, strict=True))
    return first + second + third


def _mixed(channels: Channels, matrix: Any) -> Channels:
    return [_weighted(channels, row) for row in matrix]


def rgb2gray(
    rgb: ArrayLike, *, channel_axis: int = -1, weights: ArrayLike = _GRAY_WEIGHTS
) -> Array:
    """Return the sum of red, green and blue, times their `weights`.

    Examples
    --------
    >>> fr.image.rgb2gray(np.uint8([[255, 0, 0], [0, 0, 255]])).tolist()
    [0.2125, 0.0721]
    """
    channels = _channels("rgb2gray", rgb, channel_axis)
    return _weighted(channels, per_axis("rgb2gray", "weights", weights, 3))


def gray2rgb(
    image: ArrayLike, *, channel_axis: int = -1, factors: ArrayLike | None = None
) -> Array:
    """Repeat an image in three channels. With `factors`, integers become floats, unscaled."""
    image = real_image("gray2rgb", image)
    if factors is None:
        return stack([image] * 3, channel_axis)
    floats = image.astype(result_float(image), copy=False)
    return stack(
        [floats * float(each) for each in per_axis("gray2rgb", "factors", factors, 3)], channel_axis
    )


def rgb2hsv(rgb: ArrayLike, *, channel_axis: int = -1) -> Array:
    """Return hue, as a fraction of a turn from red, saturation and value. NaN becomes zero.

    Examples
    --------
    >>> fr.image.rgb2hsv([0.0, 0.5, 0.5]).tolist()
    [0.5, 1.0, 0.5]
    """
    red, green, blue = _channels("rgb2hsv", rgb, channel_axis)
    value = ufuncs.maximum(ufuncs.maximum(red, green), blue)
    chroma = value - ufuncs.minimum(ufuncs.minimum(red, green), blue)
    is_blue, is_green = blue == value, green == value
    lean = select(is_blue, red - green, select(is_green, blue - red, green - blue)) / chroma
    turns = select(is_blue, lean + 4, select(is_green, lean + 2, lean)) / 6
    # Grey has no chroma, so its hue is NaN up to here.
    found = turns - ufuncs.floor(turns), chroma / select(chroma == 0, 1, value), value
    return stack([select(ufuncs.isnan(each), 0, each) for each in found], channel_axis)


def hsv2rgb(hsv: ArrayLike, *, channel_axis: int = -1) -> Array:
    """Undo `rgb2hsv`. Hues beyond 0 to 1 go round the circle."""
    hue, saturation, value = _channels("hsv2rgb", hsv, channel_axis)
    sixths = 6 * (hue - ufuncs.floor(hue))
    # A channel is full within a sixth of a turn of its own hue, and lowest from two sixths on.
    distances = (
        3 - abs(sixths - 3),
        *(ufuncs.minimum(abs(sixths - own), 6 - abs(sixths - own)) for own in (2, 4)),
    )
    return stack(
        [value * (1 - saturation * clip(each - 1, 0, 1)) for each in distances], channel_axis
    )


def rgb2ycbcr(rgb: ArrayLike, *, channel_axis: int = -1, standard: str = "BT.601") -> Array:
    """Return Y from 16 to 235, and Cb and Cr from 16 to 240.

    `standard` is "BT.601", "BT.709" or "BT.2020".
    """
    matrix = _YCBCR[one_of("rgb2ycbcr", "standard", standard, list(_YCBCR))]
    mixed = _mixed(_channels("rgb2ycbcr", rgb, channel_axis), matrix)
    return stack([each + zero for each, zero in zip(mixed, _YCBCR_ZERO, strict=True)], channel_axis)


def ycbcr2rgb(ycbcr: ArrayLike, *, channel_axis: int = -1, standard: str = "BT.601") -> Array:
    """Undo `rgb2ycbcr` of that `standard`. Integers are taken as they are, from 16 to 240."""
    matrix = _YCBCR[one_of("ycbcr2rgb", "standard", standard, list(_YCBCR))]
    channels = _channels("ycbcr2rgb", ycbcr, channel_axis, rescales=False)
    centred = [each - zero for each, zero in zip(channels, _YCBCR_ZERO, strict=True)]
    return stack(_mixed(centred, np.linalg.inv(matrix)), channel_axis)


def _rgb2xyz(rgb: Array, *, channel_axis: int) -> Array:
    light = [
        select(each > 0.04045, ((each + 0.055) / 1.055) ** 2.4, each / 12.92)
        for each in _channels("convert_colorspace", rgb, channel_axis)
    ]
    return stack(_mixed(light, _XYZ), channel_axis)


def _xyz2rgb(xyz: Array, *, channel_axis: int) -> Array:
    mixed = _mixed(_channels("convert_colorspace", xyz, channel_axis), np.linalg.inv(_XYZ))
    light = stack(mixed, channel_axis)
    return clip(select(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light), 0, 1)


_CONVERTERS: dict[str, tuple[Callable[..., Array], Callable[..., Array]]] = {
    "gray": (rgb2gray, gray2rgb),
    "hsv": (rgb2hsv, hsv2rgb),
    "xyz": (_rgb2xyz, _xyz2rgb),
    "ycbcr": (rgb2ycbcr, ycbcr2rgb),
}
"""From RGB, and back."""


def convert_colorspace(
    arr: ArrayLike, fromspace: str, tospace: str, *, channel_axis: int = -1
) -> Array:
    """Convert, by way of RGB, between any two spaces, named in upper or lower case.

    They are RGB, gray, HSV, XYZ, RGB CIE, YUV, YIQ, YPbPr, YCbCr and YDbDr.
    """
    name, spaces, image = "convert_colorspace", ["rgb", *_LINEAR, *_CONVERTERS], asarray(arr)
    source = one_of(name, "fromspace", str(fromspace).lower(), spaces)
    target = one_of(name, "tospace", str(tospace).lower(), spaces)
    for space, is_undone in ((source, True), (target, False)):
        if space in _CONVERTERS:
            image = _CONVERTERS[space][is_undone](image, channel_axis=channel_axis)
        elif space != "rgb":
            matrix = np.linalg.inv(_LINEAR[space]) if is_undone else _LINEAR[space]
            image = stack(_mixed(_channels(name, image, channel_axis), matrix), channel_axis)
    return image.copy() if source == target == "rgb" else image
