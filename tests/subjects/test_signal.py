"""Convolution, filters and interpolation, against SciPy and NumPy."""

import itertools

import numpy as np
import pytest
import scipy.interpolate
import scipy.signal
from support import agree, agree_in_every_form, same, sample, strided

import fuseray as fr
from fuseray import signal

MODES = ("full", "same", "valid")


@pytest.mark.parametrize("dtype", ["f8", "c16", "i2", "?"])
@pytest.mark.many_kernels
def test_numpys_convolve_and_correlate(backend, dtype):
    def program(xp, a, v):
        return [
            f(*pair, mode)
            for f in (xp.convolve, xp.correlate)
            for pair in ((a, v), (v, a))
            for mode in MODES
        ]

    for long, short in ((2500, 6), (40, 37), (1, 1), (700, 301)):
        agree_in_every_form(program, sample(long, dtype), sample(short, dtype, 1), atol=1e-12)


@pytest.mark.many_kernels
def test_values_that_are_not_finite_stay_where_they_belong(backend):
    a, v = sample(9000), sample(2000)
    a[4000] = v[5] = np.nan
    agree(lambda xp, a, v: xp.convolve(a[:50], v[:9]), a, v, atol=1e-12)
    same(signal.convolve(a, v[9:]), np.convolve(a, v[9:]), atol=1e-11)
    small, large = a[3996:4005].reshape(3, 3), sample((6, 7))
    same(signal.convolve2d(small, large), scipy.signal.convolve2d(small, large), atol=1e-12)


@pytest.mark.many_kernels
@pytest.mark.many_kernels
@pytest.mark.parametrize(("dtype", "outlier"), [("f4", 1e9), ("f8", 1e20)])
def test_an_outlier_spoils_nothing_beyond_the_weights(backend, dtype, outlier):
    image, weights = np.ones((128, 128), dtype), abs(sample((31, 31), dtype))
    image[0, 0] = outlier
    got = signal.convolve2d(fr.array(image), fr.array(weights))
    same(got[40:], scipy.signal.convolve2d(image, weights)[40:], rtol=1e-5)


def test_weights_are_split_only_if_that_keeps_the_results_precision(backend):
    image, weights = sample((12, 17)), np.outer(sample(6, "f4"), sample(5, "f4", 1))
    same(signal.convolve2d(image, weights), scipy.signal.convolve2d(image, weights), atol=1e-13)


@pytest.mark.many_kernels
@pytest.mark.parametrize("method", ["direct", "fft", "auto"])
@pytest.mark.parametrize(
    ("first", "second", "dtype"),
    [
        ((3000,), (900,), "f8"),
        ((20, 31), (4, 5), "c16"),
        ((3, 4), (9, 6), "f8"),
        ((6, 7, 8), (3, 2, 4), "f4"),
        ((9, 8), (1, 3), "i4"),
    ],
)
def test_convolve_and_correlate(backend, first, second, dtype, method):
    a, b = sample(first, dtype), sample(second, dtype, 1)
    for name, mode in itertools.product(("convolve", "correlate"), MODES):
        want = getattr(scipy.signal, name)(a, b, mode, "direct")
        got = getattr(signal, name)(strided(a), b, mode, method)
        same(got, want, atol=1e-5 if dtype == "f4" else 1e-11)


@pytest.mark.many_kernels
@pytest.mark.parametrize("mode", MODES)
def test_batches_and_fftconvolve(backend, mode):
    a, b = sample((3, 20, 4, 9)), sample((1, 4, 4, 3), "c16")
    want = scipy.signal.fftconvolve(a, b, mode, (1, 3))
    same(signal.fftconvolve(a, b, mode, (1, 3)), want, atol=1e-12)
    same(signal.convolve(a, b, mode, "direct", axes=(3, 1)), want, atol=1e-12)
    whole = sample((5, 9), "i2")
    same(
        signal.fftconvolve(whole, whole[:1], mode),
        scipy.signal.fftconvolve(whole, whole[:1], mode),
        atol=1e-9,
    )


@pytest.mark.many_kernels
@pytest.mark.parametrize("boundary", ["fill", "wrap", "symm"])
def test_two_dimensions(backend, boundary):
    image, separable = sample((12, 17)), np.outer(sample(6), sample(5, seed=1))
    for weights in (sample((4, 3), "c16"), separable, sample((14, 20))):
        for name, mode in itertools.product(("convolve2d", "correlate2d"), MODES):
            want = getattr(scipy.signal, name)(image, weights, mode, boundary, 2.5)
            got = getattr(signal, name)(np.stack([image, -image]), weights, mode, boundary, 2.5)
            same(got[0], want, atol=1e-12)
    same(signal.correlate(image, separable), scipy.signal.correlate(image, separable), atol=1e-12)
    across, down = sample(5), sample(3, seed=1)
    want = scipy.signal.convolve2d(image, np.outer(down, across), "same", boundary)
    same(signal.sepfir2d(image, across, down, boundary=boundary), want, atol=1e-12)
    same(signal.sepfir2d(image, down, down), scipy.signal.sepfir2d(image, down, down), atol=1e-12)


FILTERS = {
    "butterworth": scipy.signal.butter(4, 0.2),
    "fir": (sample(9), [2.0]),
    "long": (sample(40), [2, 0.5j]),
    "gain": (3, 2),
    "single": (np.float32([1]), np.float32([1, -0.9])),
}


@pytest.mark.parametrize("name", FILTERS)
def test_lfilter(backend, name):
    b, a = FILTERS[name]
    x, order = sample((3, 70, 2), "f4"), max(np.size(b), np.size(a)) - 1
    state, atol = sample((3, order, 2), "f4"), 1e-5 if name == "single" else 1e-12
    same(signal.lfilter(b, a, strided(x), 1), scipy.signal.lfilter(b, a, x, 1), atol=atol)
    for got, want in zip(
        signal.lfilter(b, a, x, 1, state), scipy.signal.lfilter(b, a, x, 1, state), strict=True
    ):
        same(got, want, atol=atol)
    assert signal.lfilter(b, a, x[:0]).shape == (0, 70, 2)


@pytest.mark.many_kernels
def test_a_filter_for_each_signal_sections_and_medians(backend):
    x, b, a = sample((3, 50)), sample((3, 4)), np.array([[1, 0.5], [2, -1], [1, 0.1]])
    for poles in (a, a[:, :1]):
        want = [scipy.signal.lfilter(*each) for each in zip(b, poles, x, strict=True)]
        same(signal.lfilter(b, poles, x), np.array(want), atol=1e-12)
    sos = scipy.signal.butter(6, 0.1, output="sos")
    state = scipy.signal.sosfilt_zi(sos)[:, None] * x[:, :1]
    for got, want in zip(
        signal.sosfilt(sos, x, zi=state), scipy.signal.sosfilt(sos, x, zi=state), strict=True
    ):
        same(got, want, atol=1e-12)
    for size in (None, (1, 5)):
        same(signal.medfilt(x, size), scipy.signal.medfilt(x, size))


def test_bad_arguments(cpu):
    x = np.ones((3, 5))
    for cause, work in [
        ("mode", lambda: signal.convolve(x, x, "some")),
        ("no smaller", lambda: signal.convolve2d(x, x.T, "valid")),
        ("as many axes", lambda: signal.convolve(x, x[0])),
        ("boundary", lambda: signal.convolve2d(x, x, boundary="mirror")),
        ("fillvalue", lambda: signal.convolve2d(x, x, fillvalue=1j)),
        ("empty", lambda: signal.fftconvolve(x, x, "valid", ())),
        ("six numbers", lambda: signal.sosfilt(np.ones((0, 6)), x)),
        ("either xp", lambda: fr.interp(1, [1, 2], [1, 2], step=2)),
        ("cannot be zero", lambda: signal.lfilter([1], [0, 1], x)),
        ("delays", lambda: signal.lfilter([1], [1, 1], x, zi=x)),
        ("odd", lambda: signal.medfilt(x, 2)),
        ("as long as", lambda: fr.interp(1, [1, 2], [1])),
    ]:
        with pytest.raises(ValueError, match=cause):
            work()


def test_interp_is_numpys(backend):
    def program(xp, x, places, values):
        return [
            *(xp.interp(x, places, values), xp.interp(x, places, values, -1, 2.5)),
            *(
                xp.interp(x, places[5:], values.real[5:], period=1.3),
                xp.interp(0.1, places, values.real),
            ),
            *(xp.interp(x, places[:1], values.real[:1]), xp.interp(x[:0], places, values)),
        ]

    places, values = np.sort(sample(20)), sample(20, "c16")
    places[5], values[9:11] = places[4], np.inf
    x = np.concatenate([2 * sample(300), places, [np.nan, np.inf, -np.inf]])
    agree(program, x, places, values, atol=1e-13)


@pytest.mark.many_kernels
def test_other_methods_on_an_even_grid(backend):
    grid, values = 2 + 0.1 * np.arange(9), sample((9, 3))
    x = np.concatenate([np.linspace(2.101, 2.699, 40), grid[1:-1]])
    below = np.searchsorted(grid, x, "right") - 1
    t = ((x - grid[below]) / 0.1)[:, None]
    cubics = [
        scipy.interpolate.barycentric_interpolate(grid[n - 1 :][:4], values[n - 1 :][:4], at)
        for n, at in zip(below, x, strict=True)
    ]
    wanted = {
        "linear": scipy.interpolate.make_interp_spline(grid, values, 1)(x),
        "lower": values[below],
        "nearest": values[abs(x[:, None] - grid).argmin(1)],
        "cosine": values[below] + np.diff(values, axis=0)[below] * np.sin(np.pi * t / 2) ** 2,
        "cubic": np.array(cubics),
        "cubic_spline": scipy.interpolate.CubicHermiteSpline(
            grid, values, np.gradient(values, 0.1, axis=0)
        )(x),
    }
    for method, want in wanted.items():
        same(fr.interp(x, None, values, method=method, axis=0, start=2, step=0.1), want, atol=1e-12)
    same(
        fr.interp([0.5, 2.5], None, [0, 1, 4, 9], method="cubic"),
        np.array([0.25, 6.25]),
        atol=1e-14,
    )


@pytest.mark.many_kernels
def test_correlate2d_conjugates_its_second_operand_even_if_that_is_the_larger(backend):
    small, large = sample((2, 3), "c16"), sample((5, 4), "c16", 1)
    want = scipy.signal.correlate(small, large, "valid")
    same(signal.correlate2d(small, large, "valid"), want, atol=1e-13)
