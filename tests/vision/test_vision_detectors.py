"""FAST, Harris, SUSAN and ORB, against ArrayFire's results, OpenCV and their definitions."""

import pickle

import cv2
import numpy as np
import pytest
from arrayfire_cases import each_case
from scipy import ndimage
from support import pending, same, strided
from vision_scenes import PHOTOS, grey_photo

import fuseray as fr
from fuseray.vision import Features, fast, harris, orb, sift, susan

FIELDS = ("x", "y", "score", "orientation", "size")
DETECTORS = {
    "fast": fast,
    "harris": harris,
    "susan": susan,
    "orb": lambda image, **options: orb(image, **options)[0],
    "sift": lambda image, **options: sift(image, **options)[0],
}


def table_of(features):
    return np.array([np.asarray(getattr(features, name)) for name in FIELDS])


def check_case(features, case, score_error, descriptors=None):
    got, expected = table_of(features), case.expected
    want = np.array([expected[name] for name in FIELDS])
    assert got.shape == want.shape and got.dtype == np.float32
    ours, theirs = (np.lexsort(each[[4, 1, 0]]) for each in (got, want))
    np.testing.assert_array_equal(got[:2, ours], want[:2, theirs])
    np.testing.assert_allclose(got[2, ours], want[2, theirs], rtol=0, atol=score_error)
    np.testing.assert_allclose(got[3:, ours], want[3:, theirs], rtol=0, atol=1e-3)
    if descriptors is not None:
        wrong = np.bitwise_count(np.asarray(descriptors)[ours] ^ expected["descriptors"][theirs])
        assert wrong.max() <= case.tolerance["bits_per_word"]


def images_of(case, device):
    image = case.inputs["image"]
    return [image.astype(each) for each in case.dtypes if device.supports(np.dtype(each))]


@pytest.mark.many_kernels
@each_case("fast")
def test_fast_gives_arrayfires_corners(device, case):
    options = {name: case.params[name] for name in ("threshold", "arc_length", "non_max", "edge")}
    for image in images_of(case, device):
        check_case(fast(image, **options), case, 1e-3)


@pytest.mark.many_kernels
@each_case("harris")
def test_harris_gives_arrayfires_corners(device, case):
    options = {name: case.params[name] for name in ("max_corners", "sigma", "block_size", "k")}
    for image in images_of(case, device):
        check_case(harris(image, **options), case, case.tolerance["score_abs"])


@each_case("susan")
def test_susan_gives_arrayfires_corners(device, case):
    options = {name: value for name, value in case.params.items() if name != "feature_ratio"}
    check_case(susan(case.inputs["image"], **options), case, 1e-3)


@pytest.mark.many_kernels
@each_case("orb")
def test_orb_gives_arrayfires_features(device, case):
    for image in images_of(case, device):
        features, descriptors = orb(image, **case.params)
        assert descriptors.dtype == np.uint32
        check_case(features, case, 1e-3, descriptors)


@pytest.mark.many_kernels
@pytest.mark.parametrize("name", PHOTOS)
def test_fast_finds_exactly_opencvs_corners(device, name):
    photo = grey_photo(name)
    for threshold in (5, 20):
        theirs = cv2.FastFeatureDetector_create(threshold, nonmaxSuppression=False).detect(photo)
        ours = fast(photo, threshold, non_max=False).xy.tolist()
        assert sorted(map(tuple, ours)) == sorted(keypoint.pt for keypoint in theirs)


def fast_scores(image, threshold, arc_length):
    offsets = [(dy, dx) for dy in range(-3, 4) for dx in range(-3, 4) if 8 <= dy**2 + dx**2 <= 10]
    offsets.sort(key=lambda offset: np.arctan2(*offset))
    ring = np.array([np.roll(image, offset, (0, 1)) for offset in offsets], float) - image
    excesses = np.maximum(np.array([ring, -ring]) - threshold, 0)
    arcs = ndimage.minimum_filter1d(excesses, arc_length, axis=1, mode="wrap")
    return np.pad((excesses.sum(1).max(0) * arcs.any((0, 1)))[3:-3, 3:-3], 3)


def strict_peaks(scores, before, after):
    """Return x, y and score of the strict maxima, strongest first and then row by row."""
    around = ndimage.maximum_filter(scores, footprint=[[1, 1, 1], [1, 0, 1], [1, 1, 1]])
    y, x = np.nonzero((scores > around)[before:-after, before:-after])
    found = np.array([x + before, y + before, scores[y + before, x + before]])
    return found[:, np.argsort(-found[2], kind="stable")]


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("arc_length", [9, 12, 16])
def test_fast_follows_its_definition_across_tiles_and_keeps_the_strongest(backend, arc_length):
    image = noise((70, 530))
    want = strict_peaks(fast_scores(image, 12, arc_length), 5, 4)
    np.testing.assert_array_equal(table_of(fast(image, 12, arc_length))[:3], want)
    capped = fast(image, 12, arc_length, max_corners=50)
    assert len(capped) == 50
    np.testing.assert_array_equal(table_of(capped)[:3], want[:, :50])


@pytest.mark.many_kernels
def test_the_densest_corners_are_all_kept(device):
    image = np.zeros((61, 301), np.float32)
    image[1::2, 1::2] = 100 + noise((30, 150)) / 4
    image[1::4, 1::4] += 1000
    want = strict_peaks(fast_scores(image, 0, 9), 5, 4)
    assert want.shape[1] > image.size / 16
    np.testing.assert_array_equal(table_of(fast(image, 0))[:3], want)


@pytest.mark.many_kernels
def test_harris_without_a_cap_keeps_all_above_the_least_response(backend):
    image = ndimage.gaussian_filter(noise((80, 90)).astype(np.float32), 0.9) * 1.2
    down, across = np.gradient(image.astype(float))
    xx, xy, yy = (
        ndimage.gaussian_filter(each, 1.5, radius=4)
        for each in (across * across, across * down, down * down)
    )
    want = strict_peaks(xx * yy - xy * xy - 0.06 * (xx + yy) ** 2, 6, 6)
    for least, options in ((1e5, {}), (5e4, {"min_response": 5e4})):
        got = table_of(harris(image, None, 1.5, k=0.06, **options))[:3]
        assert 0 < got.shape[1] < want.shape[1]
        np.testing.assert_allclose(got, want[:, want[2] >= least], rtol=1e-5)


@pytest.mark.many_kernels
@pytest.mark.parametrize("most", [1, 3, 100, 10**9])
def test_orb_keeps_the_strongest_even_among_equals(backend, most):
    image = np.tile(noise((16, 16)), (12, 20))
    everything, all_descriptors = orb(image, 10**6, levels=1)
    features, descriptors = orb(image, most, levels=1)
    assert len(everything) > 1000 and len(np.unique(np.asarray(everything.score))) < 100
    want = table_of(everything)
    assert (np.lexsort([want[0], want[1], -want[2]]) == np.arange(len(everything))).all()
    np.testing.assert_array_equal(table_of(features), want[:, :most])
    same(descriptors, np.asarray(all_descriptors)[:most])


@pytest.mark.many_kernels
def test_orb_never_exceeds_max_features(device):
    counts = [len(orb(noise((300, 300)), most, scale_factor=1.2, levels=8)[0]) for most in (1, 5)]
    assert counts == [1, 5]


@pytest.mark.many_kernels
def test_orb_descriptors_turn_with_the_picture(device):
    photo = grey_photo("camera.png")[100:300, 150:400]
    (ours, a), (theirs, b) = (orb(each, 10**4, levels=1) for each in (photo, np.rot90(photo)))
    places = {(249 - y, x): i for i, (x, y) in enumerate(theirs.xy.tolist())}
    pairs = [(i, places[x, y]) for i, (x, y) in enumerate(ours.xy.tolist()) if (x, y) in places]
    first, second = np.transpose(pairs)
    assert len(pairs) > 0.95 * len(ours) > 200
    turn = np.asarray(ours.orientation)[first] - np.asarray(theirs.orientation)[second]
    np.testing.assert_allclose(turn % (2 * np.pi), np.pi / 2, atol=1e-4)
    assert np.bitwise_count(np.asarray(a)[first] ^ np.asarray(b)[second]).sum(1).max() <= 2


@pytest.mark.many_kernels
@pytest.mark.parametrize("name", DETECTORS)
def test_every_form_of_a_picture_gives_the_same_features(device, name):
    photo = grey_photo("camera.png")[100:220, 200:330]
    want = table_of(DETECTORS[name](photo))
    assert want.size
    alpha = noise(photo.shape)
    for image in (
        pending(photo),
        strided(photo),
        photo.astype(np.float16),
        photo[..., None],
        np.dstack([photo, alpha]).astype(np.uint8),
        np.dstack([photo] * 3),
        strided(np.dstack([photo] * 3 + [alpha]).astype(np.uint16)),
    ):
        np.testing.assert_array_equal(table_of(DETECTORS[name](image)), want)


@pytest.mark.many_kernels
@pytest.mark.parametrize("name", DETECTORS)
def test_blank_and_tiny_pictures_have_no_features(backend, name):
    blanks = [np.full((64, 64), value, np.float32) for value in (0, 0.5, np.nan, np.inf)]
    for image in (*blanks, *map(noise, [(0, 0), (0, 9), (1, 1), (5, 300), (300, 2), (0, 4, 3)])):
        features = DETECTORS[name](image)
        assert len(features) == 0 and features.xy.shape == (0, 2) and features.score.shape == (0,)


@pytest.mark.many_kernels
@pytest.mark.parametrize("name", DETECTORS)
def test_pixels_that_are_not_finite_spoil_only_their_surroundings(device, name):
    photo = grey_photo("gravel.png")[:160, :400].astype(np.float32)
    options = {"harris": {"max_corners": None}, "orb": {"max_features": 10**5}}.get(name, {})
    want = table_of(DETECTORS[name](photo, **options))
    photo[60, 40], photo[90, 50], photo[70:73, 60] = np.nan, np.inf, -np.inf
    got = table_of(DETECTORS[name](photo, **options))
    assert np.isfinite(got[:2]).all()
    ours, theirs = (
        each[:, (each[0] > 250) & (each[4] < 50 if name == "orb" else each[4] < 5)]
        for each in (got, want)
    )
    assert theirs.size
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    ("name", "options", "remedy"),
    [
        ("fast", {}, {"threshold": 20 / 255}),
        ("susan", {}, {"diff_threshold": 32 / 255}),
        ("orb", {}, {"fast_threshold": 20 / 255}),
        ("sift", {}, {"intensity_scale": 1}),
        ("harris", {"max_corners": None}, {"min_response": 1e-5}),
    ],
)
def test_a_picture_of_zero_to_one_is_refused_with_settings_for_bytes(device, name, options, remedy):
    image = grey_photo("camera.png")[100:220, 200:330].astype(np.float32) / 255
    for each in (image, 2 * image - 1):
        with pytest.raises(ValueError, match=f"{name}: .* for 0 to 255.*{next(iter(remedy))}"):
            len(DETECTORS[name](each, **options))
    assert len(DETECTORS[name](image, **options, **remedy)) > 10


@pytest.mark.many_kernels
@pytest.mark.parametrize("detector", [fast, harris, susan])
def test_corners_wait_only_when_read_and_ignore_later_writes(device, detector):
    image = fr.asarray(noise((90, 90)).astype(np.float32))
    want = table_of(detector(image))
    with fr.trace() as counts:
        features = detector(image)
        assert counts.waits == 0
        image[...] = 0
        assert len(features) == len(features.x) == want.shape[1] > 0
    assert counts.waits <= 1 and counts.host_fallbacks == 0 and features.device is device
    np.testing.assert_array_equal(table_of(features), want)


@pytest.mark.many_kernels
def test_features_are_built_from_vectors_and_pickled(backend):
    features = Features([1, 2], np.float32([3, 4]), orientation=np.float32([0.5, 1]), size=7)
    want = [[1, 2], [3, 4], [0, 0], [0.5, 1], [7, 7]]
    assert (
        table_of(features).tolist()
        == want
        == table_of(pickle.loads(pickle.dumps(features))).tolist()
    )
    assert repr(features) == f"<2 features on {backend}>"
    found = fast(noise((40, 40)))
    np.testing.assert_array_equal(table_of(pickle.loads(pickle.dumps(found))), table_of(found))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: fast(x[0]), ValueError, r"grey, RGB or RGBA.*\(64,\)"),
        (lambda x: orb(np.stack([x] * 3)), ValueError, "grey, RGB or RGBA"),
        (lambda x: harris(x * 1j), TypeError, "integers or floats, not complex"),
        (lambda x: susan(x > 0), TypeError, "not bool"),
        (lambda x: fast(x, -1), ValueError, "threshold must be at least 0"),
        (lambda x: fast(x, np.nan), ValueError, "threshold must be finite"),
        (lambda x: fast(x, "20"), TypeError, "threshold must be a real number"),
        (lambda x: fast(x, arc_length=8), ValueError, "from 9 to 16"),
        (lambda x: fast(x, edge=2), ValueError, "edge must be at least 3"),
        (lambda x: fast(x, max_corners=0), ValueError, "max_corners must be at least 1"),
        (lambda x: harris(x, block_size=4), ValueError, "odd"),
        (lambda x: harris(x, sigma=0), ValueError, "sigma must be at least 0.5"),
        (lambda x: susan(x, 4, edge=3), ValueError, "edge must be at least 4"),
        (lambda x: orb(x, scale_factor=1), ValueError, "scale_factor must be more than 1"),
        (lambda x: orb(x, 2.5), TypeError, "max_features must be an integer"),
        (lambda x: sift(x, sigma=11), ValueError, "sigma must be at most 10"),
        (lambda x: sift(x, layers=0), ValueError, "layers must be at least 1"),
        (lambda x: Features(x[0], x[0, 1:]), ValueError, "vectors of one length"),
        (lambda x: Features(x[0], x[0], size=[1, 2]), ValueError, "size must be a number or"),
    ],
)
def test_bad_input_is_named(cpu, call, error, message):
    with pytest.raises(error, match=message):
        call(noise((64, 64)))


def test_a_contrast_that_float32_cannot_score_is_refused(device):
    square = np.zeros((100, 100), np.float32)
    square[30:70, 30:70], square[0, :2] = 1, (np.nan, np.inf)
    detectors = {
        "harris": lambda scale: harris(square * scale, 4),
        "orb": lambda scale: orb(square * scale, fast_threshold=scale / 4, levels=1)[0],
    }
    for name, detect in detectors.items():
        for scale in (2.0**-20, 2.0**26):
            assert detect(scale).xy.tolist() == detect(1.0).xy.tolist() != []
        for scale in (1e-12, 1e12):
            with pytest.raises(ValueError, match=f"{name}: .* span"):
                len(detect(scale))
