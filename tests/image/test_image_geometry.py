"""Geometric transforms against SciPy."""

import numpy as np
import pytest
from arrayfire_cases import photo
from scipy import ndimage
from support import pending, same, sample, strided

import fuseray as fr

MODES = ["constant", "grid-constant", "nearest", "mirror", "reflect", "wrap", "grid-wrap"]
SHEAR = [[0.9, 0.35], [-0.2, 1.15]]
TOLERANCE = {"float64": 1e-12, "float32": 5e-6}


def check(name, image, *args, form=fr.array, **options):
    """Compare with SciPy. An integer may differ only where its exact value is a half."""
    want = getattr(ndimage, name)(image, *args, **options)
    got = getattr(fr.image, name)(form(image), *args, **options)
    assert got.flags.c_contiguous
    if want.dtype.kind in "iu" and options.get("order") != 0:
        exact = getattr(ndimage, name)(image, *args, **{**options, "output": float})
        is_half = abs(exact % 1 - 0.5) < 1e-9
        assert (abs(np.asarray(got) - exact)[is_half & (abs(want - exact) < 1)] < 0.6).all()
        got = fr.where(is_half, want, got)
    # Without float64, positions are good to 1e-7 of the image's side.
    misplaced = 0 if got.device.has_float64 else 1e-7 * max(image.shape)
    tolerance = TOLERANCE.get(want.real.dtype.name, 0) + misplaced
    same(got, want, atol=tolerance * abs(image).max(initial=1))


def positions(shape, count=300):
    """Return points far and near, with halves, whole numbers and their neighbours."""
    rng = np.random.default_rng(1)
    spans = np.array(shape)[:, None]
    anywhere = rng.uniform(-3, 4, (len(shape), count)) * spans
    near = rng.uniform(-0.3, 1.3, (len(shape), count)) * spans
    halves = np.round(2 * np.hstack([anywhere, near])) / 2
    return np.hstack([anywhere, near, halves, np.nextafter(halves, 99), np.nextafter(halves, -99)])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", [3, 0, 1])
def test_border_modes(device, order, mode):
    image = sample((23, 31))
    check("map_coordinates", image, positions(image.shape), order=order, mode=mode, cval=2.5)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", [3, 0, 1])
def test_border_modes_on_grids(device, order, mode):
    image = sample((23, 31))
    check(
        "affine_transform",
        image,
        [2.5, 0.75],
        [-60, -9],
        (70, 80),
        order=order,
        mode=mode,
        cval=2.5,
    )


@pytest.mark.many_kernels
@pytest.mark.parametrize(("order", "mode"), [(2, "constant"), (4, "grid-wrap"), (5, "nearest")])
def test_other_degrees(device, order, mode):
    signal = sample(40)
    for prefilter in (True, False):
        check(
            "map_coordinates", signal, positions([40]), order=order, mode=mode, prefilter=prefilter
        )
        check("zoom", signal, 1.7, order=order, mode=mode, prefilter=prefilter)


@pytest.mark.many_kernels
@pytest.mark.parametrize("mode", ["mirror", "reflect", "grid-wrap"])
def test_axes_shorter_than_the_spline(device, mode):
    for length in (1, 2, 3, 5):
        signal = sample(length)
        check("map_coordinates", signal, positions([length]), order=5, mode=mode, prefilter=False)
        # A spline passes through its samples, which SciPy's misses on a short reflected axis.
        same(
            fr.image.map_coordinates(signal, [range(length)], order=5, mode=mode),
            signal,
            atol=1e-12,
        )


@pytest.mark.parametrize("order", [1, 3, 0])
@pytest.mark.parametrize("dtype", ["f4", "u1"])
def test_rotate_a_photograph(device, dtype, order):
    if dtype == "u1" and order and not device.has_float64:
        pytest.skip("without float64, a value near a half may be rounded the other way")
    check("rotate", photo("rocket.jpg")[100:300, 200:500].astype(dtype), 33, order=order)


@pytest.mark.many_kernels
def test_angles_and_planes(device):
    image, volume = sample((20, 300), "f4"), sample((5, 12, 3, 14), "f4")
    for angle in (0, 90, 180, -90, 45, 360, 1, -200.5):
        for reshape in (True, False):
            check("rotate", image, angle, reshape=reshape, order=1, cval=-3)
    for axes in ((1, 2), (-1, -2), (3, 1), (0, 3)):
        check("rotate", volume, 20, axes, order=1)


@pytest.mark.many_kernels
def test_forms_of_matrix(device):
    image = sample((23, 31))
    for matrix in (SHEAR, np.c_[SHEAR, [2, -3]], np.r_[np.c_[SHEAR, [2, -3]], [[0, 0, 1]]]):
        check("affine_transform", image, matrix, (1.5, -2), (30, 17))
    check("affine_transform", image, SHEAR, 4, mode="grid-constant", cval=1)
    check("affine_transform", image, [[0.5], [0.7]], output_shape=[40])
    check("affine_transform", image, sample((2, 4)), 9, (3, 4, 5, 6))
    same(fr.image.affine_transform(image, [0, 1], [2, 0]), image[[2] * 23], atol=1e-12)


@pytest.mark.parametrize("order", [1, 4])
def test_volumes(device, order):
    volume, matrix = sample((9, 10, 11)), np.eye(3) + sample((3, 3)) / 5
    check("affine_transform", volume, matrix, (1, -1, 0.5), (7, 12, 8), order=order)


@pytest.mark.many_kernels
def test_shift_and_zoom(device, float64):
    image = photo("motorcycle_left.png")[200:260, 300:390]
    for form in (fr.array, pending, strided):
        check("shift", image, (2.3, -7.6, 0), form=form)
        check("rotate", image, 10, form=form)
    for factors in ((1.9, 0.4, 1), (0.3, 2.2, 2), 1, (1 / 60, 1, 1)):
        check("zoom", image, factors)
        check("zoom", image, factors, mode="grid-wrap", grid_mode=True)
    check("shift", sample(40_000), 0.25, order=1)
    moved = np.asarray(fr.image.shift(sample((20, 20), "f4"), (3.3, -2.6), cval=0.1))
    assert (moved[:4] == np.float32(0.1)).all() and (moved[:, -3:] == np.float32(0.1)).all()
    same(fr.image.shift([1, 2, 3], 1, order=0, output_shape=5), [0, 1, 2, 3, 0])


@pytest.mark.many_kernels
def test_batches_and_channels(device):
    images, points = sample((2, 20, 24, 3)), positions((20, 24), 3).reshape(2, 4, 6)
    for name, argument in (
        ("map_coordinates", points),
        ("affine_transform", SHEAR),
        ("shift", (1.5, -2)),
        ("zoom", (1.3, 0.6)),
    ):
        each = [[getattr(ndimage, name)(one[..., c], argument) for c in range(3)] for one in images]
        same(
            getattr(fr.image, name)(images, argument, axes=(1, 2)),
            np.moveaxis(each, 1, -1),
            atol=1e-12,
        )
    turned = fr.image.affine_transform(images.transpose(2, 0, 1, 3), SHEAR, axes=(2, 0))
    same(
        turned.transpose(1, 2, 0, 3),
        fr.image.affine_transform(images, SHEAR, axes=(1, 2)),
        atol=1e-12,
    )


@pytest.mark.many_kernels
def test_a_grid_with_a_start_and_a_step(device):
    image, points = sample((23, 31)), positions((23, 31))
    scaled = points * [[0.5], [4]] + [[10], [-2]]
    got = fr.image.map_coordinates(
        image, strided(scaled), mode="nearest", start=(10, -2), step=(0.5, 4)
    )
    same(got, ndimage.map_coordinates(image, points, mode="nearest"), atol=1e-12)


@pytest.mark.many_kernels
def test_dtypes(device):
    steps = np.int8([-128, -128, 127, 127, -128, 127, 0, 5] * 3)
    check("shift", steps, 0.3)
    check("shift", steps, 0.5, order=1, output="u1", cval=300)
    same(
        fr.image.shift(np.int8([-2, -1, 0, 1, 2]), 0.5, order=1, cval=-2.5),
        np.int8([-3, -2, -1, 1, 2]),
    )
    check("shift", sample(30, "c8"), 0.3, cval=1 + 2j)
    check("shift", sample(30, "f4"), 0.3, output=float)
    check("rotate", sample((20, 20), bool), 30, order=0, cval=1)
    same(fr.image.shift([False, True, True, True], 0.3, order=1), [False, False, True, True])
    labels = np.array([[2**63 - 1, 2**53 + 1]])
    same(fr.image.rotate(labels, 90, order=0), np.rot90(labels))
    same(fr.image.shift(np.float16([1, 2, 4]), 0.5, order=1), np.float16([0, 1.5, 3]))


@pytest.mark.many_kernels
def test_an_output_array_may_be_the_input(device):
    host = sample((23, 31))
    image = fr.array(host)
    assert fr.image.affine_transform(image, SHEAR, output=image) is image
    same(image, ndimage.affine_transform(host, SHEAR), atol=1e-12)
    copy = fr.image.shift(image, 0)
    copy[:] = 0
    assert image.any()


@pytest.mark.many_kernels
@pytest.mark.parametrize("mode", MODES)
def test_wild_positions_are_safe(device, mode):
    wild = np.array([np.nan, np.inf, -np.inf, 1e300, -1e300, 2.0**31, -(2.0**63)])
    found = np.asarray(
        fr.image.map_coordinates(np.ones((23, 31)), [wild, np.ones(7)], order=1, mode=mode, cval=7)
    )
    assert found[0] == 7 and np.isin(found, [7] if "constant" in mode else [1, 7]).all()


@pytest.mark.many_kernels
def test_nan_stays_near_its_pixel(device):
    signal = np.ones(200)
    signal[100] = np.nan
    found = np.asarray(fr.image.shift(signal, 0.5, mode="mirror"))
    assert np.isnan(found[99:103]).all() and np.allclose(found[np.r_[:60, 140:200]], 1)


def test_empty_images(cpu):
    check("rotate", np.ones((0, 4)), 90)
    check("zoom", np.ones((3, 4)), (0, 2))
    check("shift", np.ones((0, 4), "u1"), 1)
    check("map_coordinates", np.ones((3, 4)), np.ones((2, 0, 5)))
    same(fr.image.map_coordinates(np.ones(0), [[0.0]], cval=3), [3.0])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda a: fr.image.rotate(a, 1, order=6), ValueError, "rotate: order must be one of"),
        (lambda a: fr.image.rotate(a, 1, mode="edge"), ValueError, "rotate: mode must be one of"),
        (lambda a: fr.image.rotate(a, np.nan), ValueError, "angle must be finite"),
        (lambda a: fr.image.rotate(a[0], 1), ValueError, "two axes"),
        (lambda a: fr.image.rotate(a, 1, (0, 0)), ValueError, "repeated"),
        (lambda a: fr.image.shift(a, (1, 2, 3)), ValueError, "each of 2 axes"),
        (lambda a: fr.image.shift(a[0, 0], 1), ValueError, "at least 1 axis"),
        (lambda a: fr.image.shift(a, 1, cval=1j), TypeError, "cval"),
        (lambda a: fr.image.shift(a * 1j, 1, output=float), TypeError, "complex output"),
        (lambda a: fr.image.zoom(a, 0, output=a), ValueError, r"output has shape \(3, 4\)"),
        (lambda a: fr.image.zoom(a, -1), ValueError, "negative"),
        (lambda a: fr.image.map_coordinates(a, [[1.0]]), ValueError, r"shape \(1, 1\)"),
        (lambda a: fr.image.map_coordinates(a, [[1j], [1]]), TypeError, "real"),
        (lambda a: fr.image.map_coordinates(a, [[1], [1]], step=0), ValueError, "step"),
        (lambda a: fr.image.affine_transform(a, np.ones((3, 3))), ValueError, "warp_perspective"),
        (lambda a: fr.image.affine_transform(a, np.eye(4)), ValueError, r"shape \(4, 4\)"),
        (lambda a: fr.image.affine_transform(a, [1, np.inf]), ValueError, "matrix must be finite"),
    ],
)
def test_bad_arguments(cpu, call, error, words):
    with pytest.raises(error, match=words):
        call(fr.ones((3, 4)))
