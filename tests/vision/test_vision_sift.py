"""SIFT and GLOH, judged by known shapes, by OpenCV's SIFT and by ArrayFire's conventions."""

import numpy as np
import pytest
from arrayfire_cases import each_case
from scipy import ndimage
from scipy.spatial import KDTree
from support import same, sample
from vision_scenes import grey_photo, opencv_sift, random_view, repeatability_and_matching_rate

import fuseray as fr
from fuseray.vision import gloh, sift
from fuseray.vision._scale_space import octaves


@pytest.mark.many_kernels
@pytest.mark.parametrize("describe", [gloh, sift])
def test_as_repeatable_and_as_distinctive_as_opencvs_sift(device, describe):
    def ours(image):
        features, descriptors = describe(image)
        return np.asarray(features.xy), np.asarray(descriptors)

    totals = np.zeros((2, 2))
    for seed, name in enumerate(["camera.png", "gravel.png", "motorcycle_left.png"]):
        photo = grey_photo(name)[80:380, 100:400]
        view, matrix = random_view(photo, seed)
        for total, find in zip(totals, (ours, opencv_sift), strict=True):
            total += repeatability_and_matching_rate(find(photo), find(view), matrix, photo.shape)
    assert (totals[0] >= 0.95 * totals[1]).all()


@pytest.mark.many_kernels
@pytest.mark.parametrize(("shape", "sigma"), [((33, 2100), 1.6), ((40, 17), 10)])
def test_the_scale_space_is_scipys_blur(device, shape, sigma):
    want = sample(shape, "f4")
    stack, _ = next(octaves(fr.array(want), 1, sigma, double_input=False))
    for layer, step in enumerate(np.diff(np.square([0.5, *sigma * 2 ** np.arange(4)])) ** 0.5):
        want = ndimage.gaussian_filter(want, step, mode="mirror", radius=round(6 * step + 1) // 2)
        same(stack[layer], want, atol=1e-6)


@pytest.mark.parametrize("double_input", [False, True])
@pytest.mark.many_kernels
def test_a_blob_is_found_at_its_place_and_scale(backend, double_input):
    y, x = np.indices((101, 131))
    for width, sign in ((3, 1), (4.4, -1), (7, 1)):
        blob = 128 + sign * 100 * np.exp(-((x - 70.3) ** 2 + (y - 45.6) ** 2) / (2 * width**2))
        features, _ = sift(blob.astype("f4"), 1, double_input=double_input)
        same(features.xy, np.float32([[70.3, 45.6]]), atol=0.1)
        # A difference of Gaussians is named after the narrower, a sixth of an octave too small.
        same(features.size, np.float32([2 * width / 2 ** (1 / 6)]), rtol=0.04)


@pytest.mark.many_kernels
@each_case("sift", "gloh")
def test_keypoints_and_conventions_are_arrayfires(device, case):
    options = {name: value for name, value in case.params.items() if name != "feature_ratio"}
    options["sigma"] = options.pop("init_sigma")
    features, descriptors = {"sift": sift, "gloh": gloh}[case.operation](
        case.inputs["image"], **options
    )
    want, descriptors = case.expected, np.asarray(descriptors)
    assert descriptors.shape[1] == want["descriptors"].shape[1] and descriptors.dtype == np.float32
    assert (descriptors == descriptors.round().clip(0, 255)).all()
    uncapped = descriptors[descriptors.max(1) < 255]
    np.testing.assert_allclose(np.linalg.norm(uncapped, axis=1), 512, atol=3)

    def coordinates(x, y, degrees):
        return np.c_[x, y, 5 * np.cos(np.radians(degrees)), 5 * np.sin(np.radians(degrees))]

    ours = coordinates(*map(np.asarray, (features.x, features.y, features.orientation)))
    distances, nearest = KDTree(ours).query(coordinates(want["x"], want["y"], want["orientation"]))
    # ArrayFire's faulty sub-pixel solve and its black borders account for the others.
    close = distances < 1
    assert close.mean() > 0.5
    for name in ("score", "size"):
        ratios = np.asarray(getattr(features, name))[nearest] / want[name]
        assert np.median(ratios[close]) == pytest.approx(1, abs=0.03)
    if case.operation == "sift":
        apart = np.linalg.norm(descriptors[nearest] - want["descriptors"], axis=1)
        assert np.median(apart[close]) < 0.2 * 512


@pytest.mark.many_kernels
def test_gloh_has_sifts_keypoints_and_a_cap_keeps_the_strongest(device):
    photo = grey_photo("camera.png")[100:260, 200:360]
    (features, descriptors), (few, their_descriptors) = sift(photo), sift(photo, 20)
    assert (np.diff(np.asarray(features.score)) <= 0).all()
    assert ((features.orientation >= 0) & (features.orientation < 360)).all()
    same(few.xy, features.xy[:20])
    same(their_descriptors, descriptors[:20])
    same(gloh(photo)[0].xy, features.xy)
    assert gloh(photo * 0)[1].shape == (0, 272)
