"""Images and vision on a device without float64. The CPU stands in, as it compiles quickly."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import exposure, feature, restoration, transform
from support import same
from vision_scenes import corner_error, grey_photo

import fuseray as fr
from fuseray._runtime.cpu.device import CpuDevice

PHOTO = grey_photo("camera.png")[100:160, 200:270]
BOX = np.full((3, 3), 1 / 9)


@pytest.fixture(scope="module")
def single():
    device = CpuDevice()
    device.name, device.has_float64, device.eager_below = "cpu without float64", False, 0
    return device


@pytest.mark.parametrize(
    ("oracle", "name", "arguments", "error"),
    [
        (ndimage, "gaussian_filter", (0.5,), 2),
        (ndimage, "convolve", (BOX,), 1),
        (ndimage, "grey_erosion", (None, None, 9 * BOX), 0),
        (ndimage, "map_coordinates", ([[1.5, 20], [3.25, 4]], None, 1), 1),
        (feature, "canny", (0.5, None, None, np.ones(PHOTO.shape)), 0),
        (transform, "resize", ((90, 70), 1, "edge", 0, False), 1e-5),
        (exposure, "equalize_hist", (), 1e-6),
        (restoration, "richardson_lucy", (BOX, 2, False), 1e-3),
    ],
)
def test_float32_stands_in_and_settings_may_be_float64(single, oracle, name, arguments, error):
    got = getattr(fr.image, name)(fr.asarray(PHOTO, device=single), *arguments)
    assert got.device is single
    want = getattr(oracle, name)(PHOTO, *arguments)
    assert abs(np.asarray(got) - want.astype(float)).max() <= error


def test_points_and_features(single):
    with fr.default_device(single):
        features = fr.vision.Features([1], [2.5], score=0.5)
        moved = fr.image.transform_points(features.xy, [[1, 0, 0.5], [0, 1, 0], [0, 0, 2]])
    same(moved, np.float32([[0.75, 1.25]]))


def test_register(single):
    photo = fr.asarray(grey_photo("camera.png"), device=single)
    matrix, _ = fr.vision.register(photo[10:], photo)
    assert corner_error(matrix, [[1, 0, 0], [0, 1, 10], [0, 0, 1]], photo.shape) < 0.1
