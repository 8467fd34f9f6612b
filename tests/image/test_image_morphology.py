"""Minimum, maximum and median filters, erosion and dilation, against scipy.ndimage."""

import numpy as np
import pytest
from arrayfire_cases import photo
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from support import edges, pending, same, sample, strided

import fuseray as fr
from fuseray import image as fi
from fuseray._filtering.rules import selection_network

HOOK = np.array([[1, 1, 0, 0], [0, 1, 0, 1], [0, 1, 1, 1]], bool)
BALL = ndimage.generate_binary_structure(3, 2)


def like_scipy(name, host, *args, form=fr.array, **options):
    want = getattr(ndimage, name)(host, *args, **options)
    same(getattr(fi, name)(form(host), *args, **options), want)


@pytest.mark.parametrize("mode", ["reflect", "constant", "nearest", "mirror", "wrap"])
def test_every_border_across_several_tiles(device, mode):
    like_scipy("median_filter", sample((75, 1100), np.float32), 3, mode=mode, cval=-0.5)


def test_the_median_of_a_volume(device):
    like_scipy("median_filter", sample((7, 8, 30), np.int16), footprint=BALL)


@pytest.mark.parametrize("dtype", ["f4", "u1", "i8"])
def test_the_median_of_a_large_window(device, dtype):
    like_scipy("median_filter", sample((30, 41), dtype), (9, 10), mode="mirror", origin=(2, -5))


@pytest.mark.many_kernels
def test_a_photograph(device):
    camera, rocket = photo("camera.png")[100:300], photo("rocket.jpg")[100:200]
    like_scipy("median_filter", camera, 5)
    like_scipy("grey_erosion", camera, 7)
    like_scipy("grey_dilation", rocket, 4, axes=(0, 1))
    like_scipy("median_filter", rocket, (3, 3, 1))


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("minimum_filter", (20, 31), {"size": (2, 3), "mode": "constant", "cval": -1}),
        ("maximum_filter", (20, 31), {"size": 3, "mode": ("wrap", "constant"), "cval": 1}),
        ("maximum_filter", (20, 31), {"footprint": HOOK, "origin": (1, -2)}),
        ("minimum_filter", (3, 4), {"size": (9, 150), "mode": "mirror"}),
        ("grey_erosion", (20, 31), {"footprint": HOOK, "structure": sample((3, 4))}),
        ("grey_dilation", (20, 31), {"footprint": HOOK, "origin": (0, 1)}),
        ("grey_dilation", (20, 31), {"structure": sample((2, 3)), "mode": "constant", "cval": 2}),
        ("grey_dilation", (6, 7, 40), {"size": (2, 3, 4), "origin": (0, 1, -1)}),
        ("grey_erosion", (6, 7, 8), {"footprint": BALL, "mode": "nearest"}),
        ("grey_dilation", (2, 6, 7, 8), {"structure": sample((2, 3, 2)), "axes": (1, 2, 3)}),
        ("median_filter", (20, 31), {"footprint": HOOK, "origin": (-1, 1)}),
        ("median_filter", (3000,), {"size": 4}),
        ("median_filter", (2, 2), {"size": (1, 7), "mode": "wrap"}),
    ],
)
def test_arguments(device, name, shape, options):
    like_scipy(name, sample(shape, seed=3), **options)


@pytest.mark.many_kernels
@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "f8"])
def test_extreme_values_are_exact_and_nan_is_defined(device, dtype):
    host = np.random.default_rng(0).choice(edges(np.dtype(dtype)), 200)
    windows = sliding_window_view(np.pad(host, 1, "symmetric"), 3)
    same(fi.minimum_filter(host, 3), windows.min(1), signed_zeros=False)
    same(fi.median_filter(host, 3), np.sort(windows)[:, 1], signed_zeros=False)


@pytest.mark.many_kernels
def test_the_median_of_a_vector_respects_gaps_in_the_footprint(device):
    # SciPy 1.17 does so only for two or more axes.
    host, footprint = sample(30), np.array([1, 0, 0, 1, 1], bool)
    want = ndimage.median_filter(host[None], footprint=footprint[None])[0]
    same(fi.median_filter(host, footprint=footprint), want)


@pytest.mark.many_kernels
def test_integers_do_not_wrap_around(device):
    host = np.uint8([250, 3, 100])
    same(fi.grey_dilation(host, structure=[0, 10, 0]), np.int16([260, 250, 110]))
    same(fi.grey_erosion(host, structure=[0, 10, 0]), np.int16([3, -7, 3]))
    same(fi.grey_erosion(host, structure=[0, 10, 0], output=np.uint8), np.uint8([3, 0, 3]))
    same(fi.minimum_filter(host, 3, mode="constant", cval=np.inf), np.uint8([3, 3, 3]))
    same(fi.minimum_filter(host, 3, mode="constant", cval=-1), np.uint8([0, 3, 0]))
    same(fi.maximum_filter(host, 1, output=np.int8), np.int8([127, 3, 100]))


@pytest.mark.many_kernels
def test_pending_strided_and_empty_input(backend):
    for form in (pending, strided):
        like_scipy("grey_erosion", sample((9, 12)), 3, form=form)
    like_scipy("median_filter", sample((0, 3)), 3)
    x = fr.array(host := sample((9, 12)))
    assert fi.grey_erosion(x, 3, output=x) is x
    same(x, ndimage.grey_erosion(host, 3))


@pytest.mark.parametrize("count", range(1, 65))
def test_networks_select_the_median(count):
    # A network that selects from every list of zeros and ones selects from every list.
    if count <= 16:
        values = np.arange(2**count) >> np.arange(count)[:, None] & 1
    else:
        values = np.random.default_rng(count).random((count, 2000))
    held = list(values)
    for a, b in selection_network(count, count // 2):
        held[a], held[b] = np.minimum(held[a], held[b]), np.maximum(held[a], held[b])
    assert np.array_equal(held[count // 2], np.sort(values, 0)[count // 2])


def test_bad_arguments(cpu):
    x = fr.ones((4, 5))
    with pytest.raises(ValueError, match="a size or a footprint"):
        fi.median_filter(x)
    with pytest.raises(ValueError, match="no true element"):
        fi.minimum_filter(x, footprint=np.zeros((3, 3)))
    with pytest.raises(ValueError, match="footprint needs 2 axes"):
        fi.maximum_filter(x, footprint=[1, 1])
    with pytest.raises(ValueError, match="structure has shape"):
        fi.grey_erosion(x, footprint=HOOK, structure=np.ones((3, 3)))
    with pytest.raises(TypeError, match="must be real"):
        fi.median_filter(x + 1j, 3)
    with pytest.warns(UserWarning, match="size is ignored") as caught:
        fi.minimum_filter(x, 3, [[1]])
    assert caught[0].filename == __file__


@pytest.mark.many_kernels
@pytest.mark.parametrize("dtype", ["f4", "f2", "f8"])
def test_extremes_of_floats_of_every_sign_and_size(device, dtype):
    image, limits = sample((30, 70), dtype), np.finfo(dtype)
    odd = [np.nan, -np.nan, np.inf, -np.inf, limits.max, limits.min, limits.smallest_subnormal, 0]
    for at, value in enumerate(odd):
        image[3 * at : 3 * at + 5, 8 * at : 8 * at + 6] = value
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, constant_values=-2), (3, 3))
    same(fr.image.minimum_filter(image, 3, mode="constant", cval=-2), windows.min((2, 3)))
    same(fr.image.maximum_filter(image, 3, mode="constant", cval=-2), windows.max((2, 3)))
