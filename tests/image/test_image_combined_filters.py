"""Filters that are made of others: grey morphology, ranks, derivatives and spline coefficients."""

import numpy as np
import pytest
import scipy.ndimage as ndi
from support import pending, same, sample, strided

import fuseray as fr

GREY = """grey_opening grey_closing morphological_gradient morphological_laplace white_tophat
black_tophat"""
CALLS = {
    **{name: lambda f, x: f(x, (3, 2), mode="wrap") for name in GREY.split()},
    "rank_filter": lambda f, x: f(x, -3, footprint=[[1, 0, 1], [1, 1, 1]]),
    "percentile_filter": lambda f, x: f(x, 100, 3) - f(x, -70, 3),
    "minimum_filter1d": lambda f, x: f(x, 4, 0, origin=1),
    "maximum_filter1d": lambda f, x: f(x, 3, mode="constant", cval=1),
    "prewitt": lambda f, x: f(x, 0),
    "laplace": lambda f, x: f(x, mode=["wrap", "constant"], cval=2),
    "gaussian_laplace": lambda f, x: f(x, (0.5, 1), mode=["wrap", "nearest"]),
    "gaussian_gradient_magnitude": lambda f, x: f(x, 1, truncate=2),
    "spline_filter": lambda f, x: f(x, mode="grid-wrap"),
    "spline_filter1d": lambda f, x: f(x, 2, 0, mode="reflect"),
    "geometric_transform": lambda f, x: f(x, lambda p: (p[1] / 3, p[0] + 0.3), (4, 5), order=1),
}


@pytest.mark.many_kernels
@pytest.mark.parametrize("name", CALLS)
def test_values(backend, name):
    image, call = sample((35, 44)), CALLS[name]
    for form in (pending, strided):
        same(
            call(getattr(fr.image, name), form(image)), call(getattr(ndi, name), image), atol=1e-13
        )
    if name != "geometric_transform":
        same(call(getattr(fr.image, name), image[:0]), image[:0])


@pytest.mark.many_kernels
def test_derivatives_by_a_function(backend):
    def second(image, axis, output, mode, cval, module):
        return module.correlate1d(image, [1, -2, 1], axis, output, mode, cval)

    image = sample((12, 13))
    got = fr.image.generic_laplace(image, second, extra_arguments=[fr.image])
    same(got, ndi.laplace(image), atol=1e-14)
    got = fr.image.generic_gradient_magnitude(image, fr.image.sobel)
    same(got, ndi.generic_gradient_magnitude(image, ndi.sobel), atol=1e-14)


@pytest.mark.many_kernels
def test_integers_do_not_wrap_around(backend):
    for dtype, name, wide in [
        ("u1", "white_tophat", "u1"),
        ("i1", "morphological_gradient", "i2"),
        ("u1", "morphological_laplace", "i2"),
        ("?", "black_tophat", "?"),
        ("u1", "laplace", "i2"),
    ]:
        image = sample((12, 13), dtype)
        want = CALLS[name](getattr(ndi, name), image.astype(int)).astype(wide)
        same(CALLS[name](getattr(fr.image, name), image), want)


def test_bad_ranks(cpu):
    with pytest.raises(ValueError, match="3 values has no rank 3"):
        fr.image.rank_filter([1, 2], 3, 3)
    with pytest.raises(ValueError, match="percentile"):
        fr.image.percentile_filter([1, 2], 101, 3)


@pytest.mark.many_kernels
@pytest.mark.parametrize("name", ["gaussian", "uniform", "shift", "ellipsoid"])
def test_fourier_filters(backend, name):
    ours, theirs = getattr(fr.image, f"fourier_{name}"), getattr(ndi, f"fourier_{name}")
    for spectrum, options in [
        (sample((8, 9), "c16"), [(2.5, 4), 15, 0]),
        (sample((4, 1, 7), "f4"), [1.5]),
        (sample(6, "i4"), [3]),
    ]:
        want = theirs(spectrum, *options)
        same(ours(strided(spectrum), *options), want, atol=400 * np.finfo(want.dtype).eps)
