"""Linear filters against scipy.ndimage."""

import cv2
import numpy as np
import pytest
import skimage.filters
from arrayfire_cases import photo
from scipy import ndimage, signal
from support import pending, same, sample, strided

import fuseray as fr
from fuseray import image as fi

MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]


def like_scipy(name, host, *args, form=fr.array, **options):
    want = getattr(ndimage, name)(host, *args, **options)
    tolerance = 20 * np.finfo(want.dtype).eps if want.dtype.kind in "fc" else 0
    got = getattr(fi, name)(form(host), *args, **options)
    same(
        got,
        want,
        tolerance,
        tolerance * np.nanmax(np.abs(want), initial=0, where=np.isfinite(want)),
    )


@pytest.mark.parametrize("mode", MODES)
def test_every_border_across_several_tiles(device, mode):
    like_scipy("gaussian_filter", sample((75, 1100), np.float32), 1, mode=mode, cval=0)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(2, 3), (1, 1)])
def test_a_window_wider_than_the_image(device, mode, shape):
    like_scipy("correlate1d", sample(shape), sample(14, seed=1), mode=mode, cval=2.5, origin=-3)
    like_scipy("correlate1d", sample(shape), sample(140, seed=1), 0, mode=mode, cval=2.5)


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    ("name", "shape", "args", "options"),
    [
        ("gaussian_filter", (20, 31), [(1, 0.5)], {"order": (1, 2), "mode": "constant", "cval": 3}),
        ("gaussian_filter", (20, 31), [1], {"mode": ("grid-wrap", "mirror"), "radius": (1, 2)}),
        ("gaussian_filter", (9, 10, 41), [0.5], {}),
        ("gaussian_filter", (2, 20, 31, 3), [0.5], {"axes": (2, 1), "mode": "mirror"}),
        ("gaussian_filter", (20, 31, 3), [(0.5, 0, 0.5)], {"truncate": 2}),
        ("gaussian_filter", (30, 40), [20], {"order": (0, 3)}),
        ("gaussian_filter1d", (5000,), [0.5], {"order": 1}),
        ("uniform_filter", (20, 31), [(2, 5)], {"origin": (-1, 2), "mode": "nearest"}),
        ("uniform_filter1d", (20, 300), [201], {}),
        ("sobel", (20, 31), [0], {"mode": "mirror"}),
        ("sobel", (6, 7, 8), [1], {"mode": "constant", "cval": 1}),
        ("convolve1d", (20, 31), [[1, 2, 3, 4]], {"axis": 0, "origin": 1}),
        ("correlate", (20, 31), [sample((2, 3))], {"origin": (-1, 1), "mode": "wrap"}),
        ("convolve", (20, 31, 2), [sample((4, 2))], {"axes": (0, 1), "origin": (1, 0)}),
        ("convolve", (20, 31), [sample((13, 12))], {"mode": "constant", "cval": -1}),
        ("convolve", (6, 7, 8), [sample((3, 2, 4))], {"mode": "mirror"}),
        ("correlate", (6, 7, 8), [sample((3, 2))], {"axes": (2, 0), "origin": (0, 1)}),
        ("correlate", (4, 5), [[[2.5]]], {}),
        ("correlate", (4, 5), [np.zeros((1, 3))], {}),
    ],
)
def test_arguments(device, name, shape, args, options):
    like_scipy(name, sample(shape, seed=3), *args, **options)


@pytest.mark.many_kernels
def test_pending_strided_empty_and_scalar_input(backend):
    for form in (pending, strided, np.asarray):
        like_scipy("sobel", sample((9, 12)), form=form)
    for shape in [(0, 4), (4, 0), ()]:
        like_scipy("gaussian_filter", sample(shape), 1)
    same(fi.correlate(2.0, 3.0), np.float64(6))


@pytest.mark.many_kernels
def test_a_photograph_in_8_bits_is_truncated_exactly_as_by_scipy(device, float64):
    camera = photo("camera.png")
    camera[:50] = np.arange(512) // 2
    like_scipy("gaussian_filter", camera, 1.5)
    like_scipy("uniform_filter", camera, 3)
    like_scipy("convolve", camera, np.full((3, 3), 1 / 9))
    like_scipy("gaussian_filter", camera, 1.5, output=np.float32)


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    ("dtype", "widened"),
    [("u1", "i2"), ("?", "i2"), ("i2", "i4"), ("i4", "i4"), ("u4", "i8")],
)
def test_integers_are_widened_where_scipy_wraps_around(device, dtype, widened):
    host = sample((9, 12), dtype)
    same(fi.sobel(host), ndimage.sobel(host.astype(widened)))


@pytest.mark.many_kernels
def test_an_integer_output_stops_at_its_limits(device):
    host = 2 * sample((9, 12), np.uint8)
    exact = ndimage.sobel(host.astype(int))
    same(fi.sobel(host, output=np.uint8), exact.clip(0, 255).astype(np.uint8))
    same(fi.correlate1d(np.int32([2**30, -(2**30), 5]), [4]), np.int32([2**31 - 1, -(2**31), 20]))
    wild = [np.nan, 1e30, -np.inf, -2.9]
    same(fi.correlate1d(wild, [1], output=np.int8), np.int8([0, 127, -128, -2]))


@pytest.mark.many_kernels
def test_output_may_be_the_input_or_a_view(backend):
    host = sample((9, 12))
    x, wider = fr.array(host), fr.zeros((9, 24))
    earlier = x + 1
    fi.sobel(x, output=wider[:, ::2])
    assert fi.sobel(x, output=x) is x
    for result in (x, wider[:, ::2]):
        same(result, ndimage.sobel(host), 1e-14)
    same(earlier, host + 1)


@pytest.mark.many_kernels
def test_a_filter_that_does_nothing_returns_a_copy(backend):
    for dtype in (float, int):
        x = fr.ones(3, dtype)
        for result in (fi.gaussian_filter(x, 0), fi.uniform_filter(x, 1), fi.median_filter(x, 1)):
            result += 1
        assert x.tolist() == [1, 1, 1]


@pytest.mark.many_kernels
def test_complex_and_half_precision(device):
    values, weights = sample((9, 12), complex), sample((2, 3), complex, seed=1)
    like_scipy("correlate", values, weights, mode="constant", cval=1j)
    like_scipy("convolve", values.real, weights, mode="constant")
    like_scipy("sobel", values)
    halves = sample((9, 12), np.float16)
    same(fi.sobel(halves), ndimage.sobel(halves.astype(float)).astype(np.float16), 2e-3, 1e-2)


@pytest.mark.many_kernels
def test_nan_spreads_only_as_far_as_weights_that_are_not_zero(device):
    host = sample((9, 12))
    host[4, 4], host[0, 11] = np.nan, np.inf
    like_scipy("correlate", host, [[0, 1, 0], [1, -4, 1], [0, 1, 0]])
    assert int(fr.isnan(fi.uniform_filter(host, 3)).sum()) == 9


@pytest.mark.many_kernels
def test_a_long_window_on_a_short_axis_goes_in_slabs(device, monkeypatch):
    monkeypatch.setattr("fuseray._filtering.sliding._SLAB", 10_000)
    like_scipy("gaussian_filter1d", sample((20, 3, 11)), 20, 1)


def test_a_separable_filter_is_one_kernel_and_new_weights_compile_nothing(device):
    x = fr.array(sample((75, 1100), np.float32))
    fi.gaussian_filter(x, 1)
    with fr.trace() as trace:
        fr.eval(fi.gaussian_filter(x, 1.05))
    assert (trace.launches, trace.compiles, trace.host_fallbacks) == (1, 0, 0)


@pytest.mark.many_kernels
def test_difference_of_gaussians(device):
    rocket = photo("rocket.jpg")[100:160, 280:360]
    for sigmas in [(0.5,), (0.5, (1, 0.5))]:
        want = skimage.filters.difference_of_gaussians(rocket, *sigmas, channel_axis=-1)
        same(fi.difference_of_gaussians(rocket, *sigmas, channel_axis=-1), want, atol=1e-14)
    grey = rocket[..., 0] / 1.0
    mild, strong = (
        ndimage.gaussian_filter(grey, (2 * r + 1) / 4, mode="constant", radius=r) for r in (1, 2)
    )
    got = fi.difference_of_gaussians(grey, 3 / 4, 5 / 4, mode="constant", radius=(1, 2))
    same(got, mild - strong, atol=1e-11)


def test_gaussian_kernel(backend):
    for shape, sigma, used in [((5, 7), (1.0, 2.5), (1.0, 2.5)), ((5, 7), None, (1.25, 1.75))]:
        down, across = map(cv2.getGaussianKernel, shape, used)
        same(fi.gaussian_kernel(shape, sigma), down * across.T, 1e-12)
    even = signal.windows.gaussian(8, 2)
    same(fi.gaussian_kernel([8]), even / even.sum(), 1e-12)
    same(fi.gaussian_kernel(2, 1e-3, np.float32), np.full((2, 2), 0.25, np.float32))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: fi.gaussian_filter(x, -1), ValueError, "sigma must be finite and not negative"),
        (lambda x: fi.gaussian_filter(x, np.nan), ValueError, "sigma must be finite"),
        (lambda x: fi.gaussian_filter(x, (1, 2, 3)), ValueError, "one for each of 2 axes"),
        (lambda x: fi.gaussian_filter(x, 1, order=-1), ValueError, "order must be at least 0"),
        (lambda x: fi.gaussian_filter(x, 1, mode="edge"), ValueError, "mode must be one of"),
        (lambda x: fi.gaussian_filter(x, 1, axes=(0, 0)), ValueError, "repeated axis"),
        (lambda x: fi.uniform_filter(x, 0), ValueError, "size must be at least 1"),
        (lambda x: fi.uniform_filter(x, 2.5), TypeError, "size must be an integer"),
        (lambda x: fi.uniform_filter(x, 3, origin=2), ValueError, "between -1 and 1"),
        (lambda x: fi.correlate(x, [1, 2]), ValueError, "weights needs 2 axes"),
        (lambda x: fi.correlate1d(x, []), ValueError, "a vector with elements"),
        (
            lambda x: fi.correlate1d(x, [1j], output=np.empty(np.shape(x))),
            TypeError,
            "result is complex",
        ),
        (lambda x: fi.sobel(x, 2), np.exceptions.AxisError, "sobel: axis 2"),
        (lambda x: fi.sobel(x, 0, axes=1), ValueError, "must be one of axes"),
        (lambda x: fi.sobel(x, cval=1j), TypeError, "cval must be a real number"),
        (lambda x: fi.sobel(x, output=fr.ones(3)), ValueError, "output has shape"),
        (lambda x: fi.difference_of_gaussians(x, 2, 1), ValueError, "is below low_sigma"),
        (lambda x: fi.gaussian_kernel(3, dtype=int), TypeError, "cannot hold"),
    ],
)
def test_bad_arguments(cpu, call, error, words):
    with pytest.raises(error, match=words):
        call(fr.ones((4, 5)))
