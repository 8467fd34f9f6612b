"""The kernels of images and vision whose items share memory, on inputs small enough for Oclgrind.

Their values are tested against other libraries elsewhere. Here a driver must agree with the CPU.
"""

import numpy as np
import pytest
import scipy.ndimage
from support import listed, same, sample

import fuseray as fr
from fuseray import image, vision

SCENE = (scipy.ndimage.gaussian_filter(sample((72, 72), "f4"), 1.5) * 300 + 128).round()
PATCH = SCENE[:24, :36]
POINTS = abs(sample((40, 2), "f4")) * 50


def dilate(volume, size):
    return image.maximum_filter(volume, footprint=sample((size,) * 3, bool))


def places(features):
    return [features.x, features.y]


CASES = {
    "taps": lambda: image.correlate(PATCH, sample((9, 9), "f4")),
    "ranks": lambda: [image.median_filter(PATCH[:12], size) for size in (5, 11)],
    "volume": lambda: [f(PATCH.reshape(4, 6, 36), 3) for f in (image.median_filter, dilate)],
    "bilateral": lambda: image.bilateral_filter(PATCH, 1.0, 30.0),
    "corners": lambda: [*places(vision.susan(PATCH)), *places(vision.harris(PATCH, 5))],
    "template": lambda: vision.match_template(PATCH, PATCH[:5, :6], metric="zncc"),
    "neighbours": lambda: vision.nearest_neighbors(SCENE[:9, :16], SCENE[:, 1:17], k=2),
    "homography": lambda: vision.find_homography(POINTS, POINTS * 2 + 3, iterations=16)[1],
    "orb": lambda: places(vision.orb(SCENE, 8, levels=2)[0]),
    "sift": lambda: places(vision.sift(SCENE[:32, :32], 4)[0]),
    "register": lambda: vision.register(SCENE[:64, :64], SCENE[4:68, 4:68], max_features=30)[0],
}


@pytest.mark.parametrize("case", CASES)
def test_a_driver_agrees_with_the_cpu(opencl, case):
    with fr.default_device("cpu"):
        wanted = listed(CASES[case]())
    for got, want in zip(listed(CASES[case]()), wanted, strict=True):
        assert got.device == opencl and got.size
        same(got, np.asarray(want, got.dtype), rtol=1e-4, atol=1e-3)
