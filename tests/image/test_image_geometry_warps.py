"""Resizing, projective transforms and the named sampling methods."""

import cv2
import numpy as np
import pytest
import skimage.transform
from arrayfire_cases import each_case, photo
from PIL import Image
from scipy import ndimage
from support import pending, same, sample, strided

import fuseray as fr
from fuseray.image import map_coordinates, resize, rotate, shift, transform_points, warp_perspective

HOMOGRAPHY = np.array([[0.9, 0.2, -12.3], [-0.15, 1.1, 20.7], [4e-4, -3e-4, 1]])
ORDERS = {"nearest": 0, "bilinear": 1, "lower": "lower"}


def check_resize(image, shape, form=fr.array, **options):
    want = skimage.transform.resize(image, shape, **options)
    same(
        resize(form(image), shape, **options),
        want,
        atol=50 * np.finfo(want.dtype if want.dtype.kind == "f" else float).eps * abs(want).max(),
    )


@pytest.mark.parametrize("shape", [(67, 90), (301, 411), (50, 400, 3)])
def test_resize_a_photograph(device, shape):
    check_resize(photo("rocket.jpg")[100:300, 200:500], shape)


@pytest.mark.many_kernels
@pytest.mark.parametrize("mode", ["constant", "edge", "symmetric", "reflect", "wrap"])
def test_resize_borders_and_clipping(device, mode):
    image = np.sign(sample((23, 31))) + 3
    for options in ({}, {"order": 3}, {"order": 3, "clip": False}, {"order": 0}):
        check_resize(image, (14, 50), mode=mode, cval=1.9, **options)


@pytest.mark.many_kernels
def test_resize_dtypes_and_shapes(device):
    image = sample((23, 31), "u1")
    check_resize(image, (10, 40), order=0)
    check_resize(image > 50, (10, 40))
    check_resize(image, (10, 40), preserve_range=True, form=pending)
    check_resize(image, (10, 12), anti_aliasing_sigma=(1, 0.5), form=strided)
    check_resize(image, (10, 12), anti_aliasing=False)
    check_resize(image, (23, 31, 2))
    check_resize(image, np.round(np.divide(image.shape, 2)), order=0)
    with pytest.raises(ValueError, match="whole numbers"):
        resize(image, (11.5, 15.5))
    check_resize(np.int8([[-128, 0, 127]]), (1, 5))
    check_resize(image.astype("f2"), (30, 40))
    with_hole = np.where(image == 7, np.nan, image)
    same(resize(with_hole, (30, 40)), skimage.transform.resize(with_hole, (30, 40)), atol=1e-11)
    same(resize(image, (0, 4)), np.ones((0, 4)))


@each_case("resize")
@pytest.mark.many_kernels
def test_resize_as_arrayfire(device, case):
    image, order = case.inputs["image"].astype("f4"), ORDERS[case.params["method"]]
    found = resize(image, case.params["shape"], order, sampling="arrayfire")
    same(found, case.expected["output"].astype("f4"), atol=case.tolerance["abs"])


@pytest.mark.parametrize(("order", "flag"), [(1, cv2.INTER_LINEAR), (0, cv2.INTER_NEAREST)])
def test_warp_a_photograph_as_opencv(device, order, flag):
    image = photo("rocket.jpg")
    want = cv2.warpPerspective(image, HOMOGRAPHY, (500, 300), flags=flag)
    got = np.asarray(warp_perspective(image, HOMOGRAPHY, (300, 500), order=order))
    # OpenCV finds positions in float32, and before version 5 rounded them to 1/32 of a pixel.
    assert got.dtype == np.uint8 and (abs(got.astype(int) - want) > 2).mean() < 1e-3


@pytest.mark.many_kernels
def test_warp_exactly(device):
    image = photo("camera.png")[:200, :300] / 255
    want = skimage.transform.warp(image, np.linalg.inv(HOMOGRAPHY), cval=0.5, clip=False)
    for form in (np.array, fr.array, pending, strided):
        same(warp_perspective(form(image), form(-3 * HOMOGRAPHY), cval=0.5), want, atol=1e-11)
    same(
        warp_perspective(image, np.linalg.inv(HOMOGRAPHY), inverse=True, cval=0.5), want, atol=1e-11
    )
    moved = warp_perspective(image, [[1, 0, 2.3], [0, 1, -4.6]], order=3)
    same(moved, shift(image, (-4.6, 2.3), mode="grid-constant"), atol=1e-11)


@pytest.mark.many_kernels
def test_warp_batches(device):
    images = sample((2, 1, 30, 40, 3))
    matrices = np.stack([HOMOGRAPHY, np.eye(3), HOMOGRAPHY @ HOMOGRAPHY])
    want = np.array(
        [[skimage.transform.warp(each[0], m, clip=False) for m in matrices] for each in images]
    )
    same(warp_perspective(images, matrices, inverse=True), want, atol=1e-12)
    same(warp_perspective(images[0, 0], matrices, inverse=True), want[0], atol=1e-12)
    planes = np.moveaxis(images[:, 0], -1, 1)
    for axis in (1, None):
        got = warp_perspective(planes, HOMOGRAPHY, inverse=True, channel_axis=axis)
        same(got, np.moveaxis(want[:, 0], -1, 1), atol=1e-12)
    same(warp_perspective(images[:0], HOMOGRAPHY), images[:0])


@pytest.mark.many_kernels
def test_a_matrix_on_the_device_needs_no_wait(device):
    image, matrices = fr.ones((30, 40)), fr.array([np.full((3, 3), np.nan), np.ones((3, 3))])
    with fr.trace() as counts:
        fr.eval(found := warp_perspective(image, matrices, cval=7), resize(image, (9, 9)))
    assert counts.waits == 0
    same(found, np.full((2, 30, 40), 7.0))


@pytest.mark.parametrize(
    ("order", "flag"), [("lanczos", cv2.INTER_LANCZOS4), ("cubic", cv2.INTER_CUBIC)]
)
@pytest.mark.many_kernels
def test_named_methods_as_opencv(device, order, flag):
    image = photo("camera.png")[100:164, 200:280].astype("f4")
    want = cv2.resize(image, (200, 160), interpolation=flag)
    same(resize(image, (160, 200), order, "edge", clip=False), want, atol=5e-3)
    points = (np.indices((160, 200)) + 0.5) / 2.5 - 0.5
    same(map_coordinates(image, points, order=order, mode="nearest"), want, atol=5e-3)
    whole = np.indices(image.shape).astype(float)
    same(map_coordinates(image, whole - 1e-12, order=order, mode="nearest"), image, atol=1e-4)


@pytest.mark.many_kernels
def test_the_other_named_methods(device):
    image = sample((20, 24), "f4")
    want = np.asarray(Image.fromarray(image).resize((60, 50), Image.Resampling.BICUBIC))
    same(
        resize(image, (50, 60), "catmull-rom", clip=False)[5:-5, 5:-5], want[5:-5, 5:-5], atol=1e-5
    )
    same(
        map_coordinates([0.0, 8], [[0, 1 / 3, 0.5, 1]], order="cosine"), [0.0, 2, 4, 8], atol=1e-14
    )
    same(map_coordinates([3, 8], [[0, 0.99, 1]], order="lower"), [3, 3, 8])


def warp_as_arrayfire(case, dtype):
    params, inputs = case.params, case.inputs
    options = {
        "order": ORDERS[params["method"]],
        "inverse": params["matrix_maps"] == "output_to_input",
    }
    image = inputs["image"].astype(dtype)
    return warp_perspective(image, inputs["matrix"], params["shape"], mode="arrayfire", **options)


@pytest.mark.many_kernels
@each_case("transform")
def test_transform_as_arrayfire(device, case):
    found = np.asarray(warp_as_arrayfire(case, "f4"))
    errors = abs(
        (np.floor(found) if case.tolerance.get("floor") else found) - case.expected["output"]
    )
    assert (errors > case.tolerance["abs"]).sum() <= case.tolerance.get("max_wrong", 0)


@pytest.mark.many_kernels
@each_case("rotate")
def test_rotate_as_arrayfire(device, case):
    """Its results come from a matrix of three decimals, so `rotate` gives only the right angles."""
    image, want = case.inputs["image"].astype("f4"), case.expected["output"]
    degrees, order = case.params["degrees"], ORDERS[case.params["method"]]
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.array([[cosine, -sine], [sine, cosine]])
    old_centre, new_centre = (np.array([image.shape[1::-1], want.shape[1::-1]]) - 1) / 2
    matrix = np.c_[turn, old_centre - turn @ new_centre].round(3)
    mode = "arrayfire" if order else "grid-constant"
    found = warp_perspective(image, matrix, want.shape[:2], inverse=True, order=order, mode=mode)
    wrong = abs(np.asarray(found) - want) > case.tolerance["abs"]
    assert wrong.mean() < case.tolerance["wrong_fraction_below"]
    if degrees % 90 == 0:
        same(
            rotate(image, degrees, reshape=not case.params["crop"], order=order), want.astype("f4")
        )


@each_case("transform_coordinates")
def test_corners_as_arrayfire(device, case):
    found = transform_points(case.inputs["corners"], case.inputs["matrix"])
    errors = np.sort(abs(np.asarray(found) - case.expected["mapped_corners"]), axis=None)
    # One expected value is a slip in the data.
    assert errors[-1] <= case.tolerance["abs"] and errors[-2] < 1e-3


@pytest.mark.many_kernels
def test_transform_points(backend):
    points, matrices = 100 * sample((7, 2)), np.stack([HOMOGRAPHY, HOMOGRAPHY @ HOMOGRAPHY])
    want = np.concatenate([cv2.perspectiveTransform(points[None], each) for each in matrices])
    same(transform_points(strided(points), matrices), want, rtol=1e-13)
    same(transform_points(points[3], matrices), want[:, 3], rtol=1e-13)
    affine = cv2.transform(points[None], HOMOGRAPHY[:2])[0].astype("f4")
    same(transform_points(points.astype("f4"), HOMOGRAPHY[:2]), affine, atol=3e-5)
    same(transform_points(points[:0], HOMOGRAPHY), points[:0])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda a: resize(a, (2,)), "a length for each axis"),
        (lambda a: resize(a, (2, -2)), "negative"),
        (lambda a: resize(a[:0], (2, 2)), "no pixels"),
        (lambda a: resize(a > 0, (2, 2), order=1), "booleans"),
        (lambda a: resize(a, (2, 2), mode="mirror"), "mode must be"),
        (lambda a: resize(a, (2, 2), sampling="opencv"), "sampling must be"),
        (lambda a: resize(a, (2, 2), anti_aliasing_sigma=-1), "negative"),
        (lambda a: warp_perspective(a, np.eye(2)), "3 x 3 or 2 x 3"),
        (lambda a: warp_perspective(a, np.ones((3, 3))), "invertible"),
        (lambda a: warp_perspective(a, HOMOGRAPHY * np.nan, inverse=True), "finite"),
        (lambda a: warp_perspective(a, HOMOGRAPHY, (1, 2, 3)), "rows, columns"),
        (lambda a: warp_perspective(a, [HOMOGRAPHY] * 2, channel_axis=None), "broadcast"),
        (lambda a: warp_perspective(a[0, 0], HOMOGRAPHY), "2 axes"),
        (lambda a: transform_points(a, HOMOGRAPHY), r"\(\.\.\., 2\)"),
    ],
)
def test_bad_arguments(cpu, call, words):
    with pytest.raises(ValueError, match=words):
        call(fr.ones((3, 4, 3)))


def large_view(matrix, shape=(403, 700)):
    """Return where the pixels of a view land. It is large, so whole tiles skip the border."""
    y, x = np.indices(shape)
    u, v, w = np.tensordot(matrix, [x, y, np.ones(shape)], 1)
    return np.array([v / w, u / w])


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    ("order", "mode", "channels"),
    [(1, "constant", 1), (0, "grid-constant", 3), (2, "mirror", 1), (3, "grid-constant", 1)],
)
def test_tiles_inside_outside_and_on_the_border(device, order, mode, channels):
    image, options = sample((90, 150, channels)), {"order": order, "mode": mode, "cval": 2.5}
    matrix = np.array([[0.2113, 0.0307, 5.20003], [-0.0411, 0.4301, -20.30003], [0, 0, 1]])
    points = large_view(matrix)
    want = [ndimage.map_coordinates(each, points, **options) for each in image.transpose(2, 0, 1)]
    got = fr.image.affine_transform(
        image, matrix[1::-1, 1::-1], matrix[1::-1, 2], points.shape[1:], axes=(0, 1), **options
    )
    same(got, np.dstack(want), atol=1e-9)


@pytest.mark.many_kernels
def test_a_horizon_runs_between_corners_that_land_alike(device):
    image = sample((90, 150))
    for landing in (40, -40):
        matrix = np.array([[0, landing, 0], [0, 45, 0], [0, 1, 0]]) - 144.3 * np.array(
            [[0, 0, landing + 0.9], [0, 0, 45.1], [0, 0, 1]]
        )
        points = large_view(matrix)
        want = ndimage.map_coordinates(image, points, order=1, mode="grid-constant", cval=7)
        assert 0 < (want != 7).mean() < 1
        got = warp_perspective(image, matrix, points.shape[1:], inverse=True, cval=7)
        same(got, want, atol=1e-9)
