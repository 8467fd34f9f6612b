"""Homographies from matches and from pictures, against known transforms."""

import runpy

import cv2
import imageio.v3 as iio
import numpy as np
import pytest
from arrayfire_cases import each_case
from scipy.optimize import least_squares
from support import ROOT, pending, run_python, same, strided
from vision_scenes import (
    PHOTOS,
    colour_photo,
    corner_error,
    enlarged,
    enlargement,
    grey_photo,
    opencv_register,
    overlap_error,
    project,
    random_view,
    side_by_side,
    slanted_view,
    warped,
)

import fuseray as fr
from fuseray.vision import find_homography, match_descriptors, orb, register

TRUTH = np.array([[0.9, -0.3, 140], [0.25, 1.1, -60], [2e-4, -1e-4, 1]])
METHODS = ["ransac", "lmeds"]


def matches(count, wrong=0, noise=0.0, dtype=np.float32, seed=0):
    rng = np.random.default_rng(seed)
    source = rng.uniform(0, 1000, (count, 2)).astype(dtype)
    target = project(TRUTH, source) + rng.normal(0, noise, source.shape)
    target[:wrong] += rng.uniform(20, 400, (wrong, 2)) * rng.choice([-1, 1], (wrong, 2))
    return source, target.astype(dtype)


def is_nothing(matrix, inliers):
    matrix = np.asarray(matrix)
    return matrix.shape == (3, 3) and np.isnan(matrix).all() and not np.asarray(inliers).any()


@pytest.mark.many_kernels
@pytest.mark.parametrize(("method", "wrong"), [("ransac", 300), ("lmeds", 200)])
def test_the_result_is_the_least_squares_fit_to_the_right_matches(backend, method, wrong):
    source, target = matches(500, wrong, noise=0.5)

    def errors(free):
        return (project(np.append(free, 1).reshape(3, 3), source[wrong:]) - target[wrong:]).ravel()

    best = np.append(least_squares(errors, TRUTH.ravel()[:8], x_scale="jac").x, 1).reshape(3, 3)
    for form in (fr.array, pending, strided):
        with fr.trace() as counts:
            matrix, mask = find_homography(form(source), form(target), method)
        assert counts.waits == counts.host_fallbacks == 0
        same(mask, np.arange(500) >= wrong)
        assert matrix.dtype == (float if backend.has_float64 else np.float32) and matrix[2, 2] == 1
        assert corner_error(matrix, best, (1000, 1000)) < 2e-3


@pytest.mark.many_kernels
def test_lmeds_widens_its_threshold_to_the_noise(device):
    source, target = matches(400, noise=4)
    target[:100] += 150
    assert np.asarray(find_homography(source, target, "lmeds")[1]).sum() == 300


@pytest.mark.many_kernels
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [4, 5, 6, 20])
def test_few_exact_matches(device, method, count):
    matrix, mask = find_homography(*matches(count, seed=3), method)
    assert np.asarray(mask).all() and corner_error(matrix, TRUTH, (1000, 1000)) < 0.05


@pytest.mark.many_kernels
def test_float64_keeps_its_precision_far_from_the_origin(device):
    if not device.has_float64:
        pytest.skip("the device has no float64")
    source, target = matches(100, 30, dtype=float)
    matrix, mask = find_homography(source + 1e5, target - 3e5)
    assert matrix.dtype == float and np.asarray(mask).sum() == 70
    np.testing.assert_allclose(project(matrix, source[30:] + 1e5), target[30:] - 3e5, 0, 1e-6)


@pytest.mark.many_kernels
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["f4", "i4"])
@pytest.mark.parametrize(("count", "wrong"), [(4, 0), (60, 15)])
def test_map_coordinates_in_a_narrow_dtype(backend, method, dtype, count, wrong):
    if not backend.has_float64:
        pytest.skip("the device has no float64")
    east_north = np.random.default_rng(3).integers(0, 400, (count, 2))
    ground = (east_north + np.array([431_000, 5_807_000])).astype(dtype)
    pixels = project(TRUTH, 8 * east_north).astype("f4")
    ground[:wrong] = ground[:wrong][::-1] + 50
    ground[: wrong // 5] = 0
    for source, target in ((ground, pixels), (pixels, ground)):
        matrix, mask = find_homography(source, target, method)
        same(mask, np.arange(count) >= wrong)
        np.testing.assert_allclose(project(matrix, source[wrong:]), target[wrong:], 0, 1e-3)
        moved = fr.image.transform_points(source[wrong:], matrix)
        np.testing.assert_allclose(moved, target[wrong:], 0, 1e-3)


@pytest.mark.many_kernels
def test_mirrors_unit_squares_and_nan_matches(device):
    square = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]])
    mirror = np.float32([[0, 1, 0], [1, 0, 0], [0, 0, 1]])
    np.testing.assert_allclose(find_homography(square, square[:, ::-1])[0], mirror, atol=1e-6)
    source, target = matches(40)
    source[3, 0], target[5, 1], target[8] = np.nan, np.inf, np.nan
    for method in METHODS:
        matrix, mask = find_homography(source, target, method)
        assert np.flatnonzero(~np.asarray(mask)).tolist() == [3, 5, 8]
        assert corner_error(matrix, TRUTH, (1000, 1000)) < 0.01


@pytest.mark.many_kernels
@pytest.mark.parametrize("method", METHODS)
def test_no_transform_is_nan(device, method):
    rng = np.random.default_rng(0)
    source, target = matches(60)
    line = np.linspace(0, 1, 60)[:, None] * [900, 400] + [20, 100]
    shaken = line + rng.normal(0, 0.5, line.shape)
    nearly_a_line = np.concatenate([shaken[1:], [[800, 50]]])
    hopeless = [
        *((source[:n], target[:n]) for n in (0, 1, 3)),
        (line, project(TRUTH, line)),
        (source, line),
        (shaken, project(TRUTH, line) + rng.normal(0, 0.5, line.shape)),
        (nearly_a_line, project(TRUTH, nearly_a_line) + rng.normal(0, 0.5, line.shape)),
        (source, np.ones_like(target)),
        (np.tile(source[:3], (9, 1)), np.tile(target[:3], (9, 1))),
        (source, target * np.nan),
        *(rng.uniform(0, 500, (2, n, 2)) for n in (5, 6, 8, 15, 50, 300, 3000) for _ in range(3)),
    ]
    for number, pair in enumerate(hopeless):
        matrix, mask = find_homography(*map(np.float32, pair), method)
        assert is_nothing(matrix, mask) and mask.shape == (len(pair[0]),), number


@pytest.mark.many_kernels
def test_a_seed_repeats_and_a_generator_moves_on(device):
    pair = matches(200, 100, noise=2)
    results = [find_homography(*pair, iterations=30, rng=seed)[0].tolist() for seed in (5, 5)]
    rng = fr.random.default_rng(5)
    drawn = [find_homography(*pair, iterations=30, rng=rng)[0].tolist() for _ in range(2)]
    assert results[0] == results[1] == drawn[0] != drawn[1]


@pytest.mark.many_kernels
@pytest.mark.parametrize("right", [57, 30])
def test_samples_are_drawn_until_the_confidence_is_reached(backend, right):
    for seed in range(6):
        source, target = matches(300, 300 - right, noise=0.3, seed=seed)
        same(find_homography(source, target, rng=seed)[1], np.arange(300) >= 300 - right)


@pytest.mark.many_kernels
def test_the_search_stops_early_unless_the_confidence_is_one(device):
    source, target = matches(40, 10)
    # All of these would take days.
    assert find_homography(source, target, iterations=10**12)[1].sum() == 30
    assert find_homography(source, target, iterations=5000, confidence=1)[1].sum() == 30


@pytest.mark.many_kernels
def test_opencvs_shape_of_points(backend):
    source, target = matches(40, 10)
    matrix, mask = find_homography(source[:, None], strided(target[:, None]))
    same(mask, np.arange(40) >= 10)
    same(matrix, find_homography(source, target[:, None])[0])
    assert is_nothing(*find_homography(source[:0, None], target[:0, None]))


@pytest.mark.many_kernels
@each_case("homography")
def test_arrayfires_homographies_within_two_pixels(device, case):
    inputs, params = case.inputs, case.params
    (ours, a), (theirs, b) = (orb(inputs[k], **params["orb"]) for k in ("image", "second_image"))
    pairs = match_descriptors(a, b, cross_check=False, max_distance=params["keep_distance_below"])
    source, target = ours.xy[pairs[:, 0]], theirs.xy[pairs[:, 1]]
    want = project(case.expected["matrix"], inputs["corners"])
    for method in METHODS:
        matrix, _ = find_homography(source, target, method, params["inlier_threshold"])
        assert abs(project(matrix, inputs["corners"]) - want).max() < 2
    matrix, _ = register(inputs["image"], inputs["second_image"])
    assert abs(project(matrix, inputs["corners"]) - want).max() < 0.5


@pytest.mark.many_kernels
def test_register_beats_opencv_under_known_warps(device):
    errors = []
    for seed in range(10):
        photo = grey_photo(PHOTOS[seed % 5])
        view, truth = random_view(photo, seed)
        found = [method(photo, view)[0] for method in (register, opencv_register)]
        errors.append([corner_error(matrix, truth, photo.shape) for matrix in found])
    ours, theirs = np.transpose(errors)
    assert ours.max() < 3 and np.median(ours) < 0.5 * np.median(theirs)


@pytest.mark.many_kernels
def test_register_does_not_wait_and_repeats_exactly(device):
    photo = grey_photo("camera.png")
    moving, fixed = strided(photo[80:230, 170:350]), pending(photo[95:250, 190:350])
    fr.memory.release(device)  # Freeing blocks that other tests have left would wait.
    with fr.trace() as counts:
        matrix, inliers = register(moving, fixed, max_features=300)
        fr.eval(matrix, inliers)
    assert counts.waits == counts.host_fallbacks == 0 and counts.launches <= 36
    assert matrix.device is inliers.device is device and inliers.shape == () and inliers > 50
    assert corner_error(matrix, [[1, 0, -20], [0, 1, -15], [0, 0, 1]], moving.shape) < 0.1
    with fr.trace() as counts:
        for _ in range(3):
            same(register(moving, fixed, max_features=300)[0], matrix)
        moved = register(moving, pending(photo[90:245, 180:340]), max_features=300)[0]
    assert corner_error(moved, [[1, 0, -10], [0, 1, -10], [0, 0, 1]], moving.shape) < 0.1
    assert counts.replays >= 2 * device.is_gpu


def soft_and_large():
    photo = grey_photo("rocket.jpg")
    view, truth = warped(photo, 25, 0.9, noise=2)
    grown = enlargement(5) @ truth @ np.linalg.inv(enlargement(5))
    return enlarged(photo, 5), enlarged(view, 5), grown


def cut_from_a_large_one():
    large = enlarged(grey_photo("motorcycle_left.png"), 3)
    return large[600:800, 900:1150], large, [[1, 0, 900], [0, 1, 600], [0, 0, 1]]


def narrow_overlap():
    photo = grey_photo("motorcycle_left.png")
    return side_by_side(photo, *warped(photo, 2, 1.03, gain=0.8, noise=3), 0.15)


def from_the_side():
    return grey_photo("gravel.png"), *slanted_view(grey_photo("gravel.png"), 68, 50)


def from_far_away():
    return grey_photo("camera.png"), *warped(grey_photo("camera.png"), 50, 0.25, noise=2)


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    "scene", [soft_and_large, cut_from_a_large_one, narrow_overlap, from_the_side, from_far_away]
)
def test_register_finds_hard_pairs_without_a_wait(backend, scene):
    moving, fixed, truth = scene()
    fr.memory.release()  # Once a test has made a stream, trimming the pool would wait.
    with fr.trace() as counts:
        matrix, inliers = register(moving, fixed)
        fr.eval(matrix, inliers)
    assert counts.waits == counts.host_fallbacks == 0
    assert overlap_error(matrix, truth, moving.shape, fixed.shape) < 0.5
    same(register(moving, fixed)[0], matrix)


@pytest.mark.many_kernels
@pytest.mark.parametrize("shape", [(36, 500), (37, 37), (45, 3000), (3000, 38), (93, 93)])
def test_register_takes_thin_and_tiny_pictures(device, shape):
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    matrix, inliers = register(noise, noise, max_features=200)
    assert corner_error(matrix, np.eye(3), shape) < 0.1 if inliers else min(shape) < 60


@pytest.mark.many_kernels
def test_register_gives_one_answer_for_all_dtypes_units_and_channels(device):
    photo = grey_photo("rocket.jpg")
    view, truth = warped(photo, 25, 0.9)
    want, count = register(photo, view)
    assert corner_error(want, truth, photo.shape) < 1
    for convert in (
        lambda x: x.astype(np.uint16) * 257,
        lambda x: x.astype(np.uint16),
        lambda x: x.astype(np.float32) / 255,
        lambda x: np.dstack([x, x // 2]),
        lambda x: np.dstack([x] * 3),
        lambda x: np.dstack([x, x, x, x * 0 + 255]).astype(np.float32) / 255,
    ):
        for pair in ((convert(photo), convert(view)), (photo, convert(view))):
            matrix, inliers = register(*pair)
            assert corner_error(matrix, want, photo.shape) < 1e-3 and inliers == count
    matrix, _ = register(colour_photo("rocket.jpg"), np.where(view, view, np.nan).astype("f4"))
    assert corner_error(matrix, truth, photo.shape) < 1


@pytest.mark.many_kernels
def test_register_bears_hot_pixels_missing_ones_and_odd_units(device):
    photo = grey_photo("camera.png")[50:350, 100:400]
    view, truth = warped(photo, 25, 0.9)
    hot, known = photo.astype(np.uint16), np.where(view, view, np.nan).astype(np.float32)
    hot[40::100, 50::100] = 65535
    for pair in ((hot, view), (photo, known + 3000), (photo, known * 1e-25), (photo, known * 1e20)):
        assert corner_error(register(*pair)[0], truth, photo.shape) < 0.5


@pytest.mark.many_kernels
def test_register_finds_nothing_where_nothing_is(backend):
    camera, gravel, motorcycle, _, rocket = map(grey_photo, PHOTOS)
    coins, rng = grey_photo("coins.png"), np.random.default_rng(0)
    dots = np.zeros((200, 600), np.uint8)
    for x in np.cumsum(rng.integers(8, 20, 35)) + 30:
        dots[100, x] = rng.integers(100, 255)
    blank = np.full((300, 300), 9, np.uint8)
    for number, pair in enumerate(
        [
            (camera, gravel),
            (gravel, motorcycle),
            (motorcycle, rocket),
            (rocket, camera),
            (gravel[:250], gravel[260:]),
            (coins[:, :192], coins[:, 192:]),
            (camera, blank),
            (blank, camera),
            (blank, blank),
            (camera[:20], camera),
            (camera, camera[:0]),
            (dots, np.roll(dots, 5)),
            rng.integers(0, 256, (2, 200, 200), np.uint8),
        ]
    ):
        assert is_nothing(*register(*pair)), number


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: find_homography(x, x[1:]), ValueError, r"shape \(N, 2\)"),
        (lambda x: find_homography(x.T, x.T), ValueError, r"\(2, 9\) and \(2, 9\)"),
        (lambda x: find_homography(x, x * 1j), TypeError, "must be real"),
        (lambda x: find_homography(x, x, "prosac"), ValueError, "method must be one of"),
        (lambda x: find_homography(x, x, threshold=0), ValueError, "finite and positive"),
        (lambda x: find_homography(x, x, iterations=0), ValueError, "at least 1"),
        (lambda x: find_homography(x, x, confidence=99), ValueError, "at most 1, not 99"),
        (lambda x: register(x, x[0]), ValueError, "register: an image must be grey"),
        (lambda x: register(x, x, max_features=3), ValueError, "at least 8"),
    ],
)
def test_bad_input_is_named(cpu, call, error, message):
    with pytest.raises(error, match=message):
        call(matches(9)[0])


def stitch(*arguments):
    script = ROOT / "examples" / "panorama.py"
    return run_python(script, *arguments, check=False, FUSERAY_DEVICE="cpu")


def test_the_panorama_example_restores_a_cut_photograph(tmp_path):
    from PIL import Image

    photo = colour_photo("motorcycle_left.png")
    left, right, out = tmp_path / "left.png", tmp_path / "right.jpg", tmp_path / "out.png"
    cv2.imwrite(left, photo[:, :480, ::-1].astype(np.uint16) * 257)
    tags = Image.Exif()
    tags[0x0112] = 6  # As a phone that is held upright stores it.
    Image.fromarray(np.rot90(photo[:, 260:])).save(right, exif=tags, quality=98)
    finished = stitch(left, right, "-o", out)
    assert finished.returncode == 0, finished.stderr
    panorama = iio.imread(out)
    assert panorama.shape == photo.shape and abs(panorama - photo.astype(float)).mean() < 2
    assert iio.imread(tmp_path / "out-matches.png").shape[1] > 900


def test_the_panorama_example_gives_one_picture_whatever_the_range(cpu, tmp_path):
    example = runpy.run_path(str(ROOT / "examples" / "panorama.py"))
    photo = colour_photo("motorcycle_left.png")[100:300] / 255
    photo[:, 260:] *= 0.6
    matrix = np.array([[1.0, 0, -260], [0, 1, 0], [0, 0, 1]])
    for whites, dtype in (((16383, 16383), "u2"), ((2.5, 2.5), "f4"), ((0.05, 900), "f4")):
        halves = []
        for half, white in zip((photo[:, :480], photo[:, 260:]), whites, strict=True):
            fr.io.imwrite(tmp_path / "half.tif", (half * white).astype(dtype))
            halves.append(example["read_photo"](tmp_path / "half.tif"))
        panorama = example["stitch"](*halves, matrix)
        np.testing.assert_allclose(panorama, 255 * photo / photo.max(), atol=0.1)


def test_the_panorama_example_says_what_is_wrong(tmp_path):
    for name in PHOTOS[:2]:
        iio.imwrite(tmp_path / name, grey_photo(name))
    first, second, out = tmp_path / PHOTOS[0], tmp_path / PHOTOS[1], tmp_path / "out.png"
    for other, message in ((second, "do not overlap"), (tmp_path / "absent.png", "cannot read")):
        finished = stitch(first, other, "-o", out)
        assert finished.returncode == 1 and message in finished.stderr
        assert "Traceback" not in finished.stderr and not out.exists()
