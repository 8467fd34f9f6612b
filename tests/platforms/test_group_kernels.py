"""The other kernels that work in groups, on inputs that are small enough for Oclgrind.

Their values are tested against other libraries elsewhere. Here a driver must agree with the CPU.
"""

import numpy as np
import pytest
import scipy.ndimage
from support import listed, same, sample

import fuseray as fr
from fuseray import image, signal, sparse, spatial, vision

SCENE = (scipy.ndimage.gaussian_filter(sample((72, 72), "f4"), 1.5) * 300 + 128).round()
PATCH = SCENE[:24, :36]
POINTS = abs(sample((40, 2), "f4")) * 50
LINE = sample(700, "f4")
SECTIONS = np.float32([[0.2, 0.4, 0.2, 1, -0.4, 0.2]])


def dilate(volume, size):
    return image.maximum_filter(volume, footprint=sample((size,) * 3, bool))


def places(features):
    return [features.x, features.y]


def divide_at():
    totals = fr.ones(9, "f4")
    fr.divide.at(totals, fr.arange(90) % 9, LINE[:90] + 9)
    return totals


def stacked_product():
    matrix = sparse.csr_array(fr.array(PATCH * (PATCH > 128)))
    return sparse.block_diag([matrix, matrix], "csr") @ fr.array(SCENE[:, :5])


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
    "colours": lambda: places(vision.harris(SCENE[:24].reshape(24, 24, 3), 5)),
    "slices": lambda: vision.nearest_neighbors(SCENE[:3, :2], sample((1200, 2), "f4") * 99, k=2),
    "fold": lambda: image.fold(image.unfold(PATCH[None], 3), PATCH.shape, 3),
    "distances": lambda: [
        image.distance_transform_edt(PATCH > 110),
        image.distance_transform_cdt(PATCH > 110),
    ],
    "mean shift": lambda: image.mean_shift_filter(PATCH[:8], 1, 30.0),
    "tables": lambda: image.zoom(PATCH, 1.5, order=3),
    "labels of runs": lambda: [image.binary_fill_holes(PATCH > 128), image.label(PATCH // 30)[0]],
    "peaks": lambda: signal.find_peaks(LINE, prominence=1, width=1)[0],
    "spaced": lambda: signal.find_peaks(LINE, distance=5)[0],
    "polyphase": lambda: signal.upfirdn(LINE[:9], LINE, 3, 2),
    "both ways": lambda: signal.sosfiltfilt(SECTIONS, LINE[:200]),
    "pairs": lambda: [spatial.distance.cdist(POINTS, POINTS[:9]), spatial.distance.pdist(POINTS)],
    "sparse": stacked_product,
    "in order": lambda: [divide_at(), fr.subtract.accumulate(PATCH, 1)],
    "few largest": lambda: list(fr.topk(sample(5000, "f4"), 3)),
    "bins": lambda: fr.histogram2d(*POINTS.T, 4)[0],
}


@pytest.mark.parametrize("case", CASES)
def test_a_driver_agrees_with_the_cpu(opencl, case, monkeypatch):
    if case in ("distances", "mean shift"):
        # Oclgrind 21 cannot interpret the `llvm.abs` that its own optimiser makes of these.
        monkeypatch.setenv("OCLGRIND_BUILD_OPTIONS", "-cl-opt-disable")
    with fr.default_device("cpu"):
        wanted = listed(CASES[case]())
    for got, want in zip(listed(CASES[case]()), wanted, strict=True):
        assert got.device == opencl and got.size
        same(got, np.asarray(want, got.dtype), rtol=1e-4, atol=1e-3)
