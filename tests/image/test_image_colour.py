"""Colour spaces and histogram equalisation against scikit-image."""

import numpy as np
import pytest
from arrayfire_cases import each_case, photo
from skimage import color, exposure, filters, transform
from support import pending, same, sample, strided

import fuseray as fr

LEVELS = [0, 0.25, 0.5, 1]
CORNERS = np.stack(np.meshgrid(LEVELS, LEVELS, LEVELS), -1).reshape(8, 8, 3)
"""Greys, primaries and every kind of tie between channels."""


def close(got, want):
    same(got, want, atol=16 * np.finfo(want.dtype).eps * np.nanmax(abs(want), initial=1))


@pytest.mark.parametrize("name", ["rgb2hsv", "rgb2gray", "rgb2ycbcr", "hsv2rgb"])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_a_photograph(backend, dtype, name):
    image = photo("motorcycle_left.png")[150:250, 300:500]
    image = image if dtype == "u1" else image.astype(dtype) / 255
    close(getattr(fr.image, name)(image), getattr(color, name)(image))


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    "space", ["HSV", "XYZ", "RGB CIE", "YUV", "YIQ", "YPbPr", "YCbCr", "YDbDr", "rgb"]
)
def test_spaces_there_and_back(backend, space):
    there = color.convert_colorspace(CORNERS, "RGB", space)
    close(fr.image.convert_colorspace(CORNERS, "RGB", space), there)
    close(
        fr.image.convert_colorspace(there, space, "RGB"),
        color.convert_colorspace(there, space, "RGB"),
    )


@pytest.mark.many_kernels
def test_axes_forms_and_dtypes(backend):
    batch = np.moveaxis(np.stack([CORNERS, CORNERS[::-1]]), -1, 1)
    for form in (pending, strided):
        close(fr.image.rgb2hsv(form(batch), channel_axis=1), color.rgb2hsv(batch, channel_axis=1))
    for image in (
        CORNERS[0, 1],
        CORNERS[:0],
        CORNERS > 0,
        CORNERS.astype("f2"),
        np.uint16(65535 * CORNERS),
        np.int8([-128, 5, 127]),
    ):
        close(fr.image.rgb2gray(image), color.rgb2gray(image))
    close(fr.image.rgb2hsv([np.nan, 0.5, 1]), np.zeros(3))
    close(
        fr.image.hsv2rgb([[-0.25, 1, 1], [1.75, 1, 1]]), color.hsv2rgb(np.array([[0.75, 1, 1]] * 2))
    )


@pytest.mark.parametrize(
    ("name", "oracle", "arguments"),
    [
        ("rgb2gray", color, ()),
        ("resize", transform, ((1, 3),)),
        ("difference_of_gaussians", filters, (0,)),
    ],
)
def test_wide_integers_are_not_rescaled_silently(cpu, name, oracle, arguments):
    with pytest.warns(UserWarning, match=f"{name}: int64 values are divided") as caught:
        got = getattr(fr.image, name)([[255, 0, 9]], *arguments)
    assert caught[0].filename == __file__
    same(got, getattr(oracle, name)(np.array([[255, 0, 9]]), *arguments), rtol=1e-12)


@pytest.mark.many_kernels
def test_grey(backend):
    grey = sample((4, 5), "u1")
    same(fr.image.gray2rgb(grey, channel_axis=0), color.gray2rgb(grey, channel_axis=0))
    same(fr.image.gray2rgb(grey, factors=(4, 1, 0.5)), grey[..., None] * np.array([4, 1, 0.5]))
    close(fr.image.rgb2gray(CORNERS, weights=(0.5, 0.3, 0.2)), CORNERS @ [0.5, 0.3, 0.2])
    close(fr.image.convert_colorspace(grey, "gray", "hsv"), color.rgb2hsv(color.gray2rgb(grey)))
    close(fr.image.convert_colorspace(CORNERS, "rgb", "gray"), color.rgb2gray(CORNERS))


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    ("standard", "bars"),
    [
        ("BT.601", [[81, 90, 240], [145, 54, 34], [41, 240, 110]]),
        ("BT.709", [[63, 102, 240], [173, 42, 26], [32, 240, 118]]),
        ("BT.2020", [[74, 97, 240], [164, 47, 25], [29, 240, 119]]),
    ],
)
def test_the_colour_bars_of_each_standard(backend, standard, bars):
    found = fr.image.rgb2ycbcr(np.eye(3), standard=standard)
    assert found.round().tolist() == bars
    close(fr.image.ycbcr2rgb(found, standard=standard), np.eye(3))
    same(fr.image.ycbcr2rgb(np.uint8(bars), standard=standard), np.eye(3), atol=0.007)


@pytest.mark.many_kernels
@each_case("rgb2ycbcr", "ycbcr2rgb")
def test_ycbcr_as_arrayfire(device, case):
    found = getattr(fr.image, case.operation)(case.inputs["image"], **case.params)
    same(found, case.expected["output"], atol=case.tolerance["abs"])


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a / 255,
        np.uint8,
        lambda a: np.float32(a) / 7,
        lambda a: np.int16(a) * 9 - 999,
        lambda a: np.int64(a) - 7,
    ],
)
def test_equalize_a_photograph(device, convert):
    image = convert(photo("camera.png")[100:200, 150:350])
    want = exposure.equalize_hist(image)
    same(fr.image.equalize_hist(image), want, atol=2e-6 if want.dtype == "f4" else 1e-13)


@pytest.mark.many_kernels
@pytest.mark.filterwarnings("ignore:This might be a color image")
@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_equalize_masks_and_batches(backend, dtype):
    image = sample((20, 30, 3), dtype)
    middling = abs(image[..., 0] - image.mean()) < image.std()
    for mask in (middling, image > image.mean()):
        same(
            fr.image.equalize_hist(strided(image), 20, mask),
            exposure.equalize_hist(image, 20, mask),
            atol=1e-13,
        )
    each = np.dstack([exposure.equalize_hist(image[..., c], mask=middling) for c in range(3)])
    same(fr.image.equalize_hist(pending(image), mask=middling, axes=(0, 1)), each, atol=1e-13)
    for plain in (image * 0 + 5, image[:1, :1, :1]):
        same(fr.image.equalize_hist(plain), exposure.equalize_hist(plain), atol=1e-13)
    same(fr.image.equalize_hist(image[:0]), np.ones((0, 30, 3)))
    assert fr.isnan(fr.image.equalize_hist(image, mask=middling * 0)).all()


@pytest.mark.many_kernels
def test_equalize_with_gaps_or_another_histogram(backend):
    values = sample(500)
    want = exposure.equalize_hist(values)
    found = fr.image.equalize_hist(np.r_[values, np.nan, np.inf, -np.inf])
    same(found, np.r_[want, np.nan, 1, want.min()], atol=1e-13)
    same(
        fr.image.equalize_hist(values[:50], histogram=fr.histogram(values, 256)),
        want[:50],
        atol=1e-13,
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda a: fr.image.rgb2gray(a), r"3 channels.*\(2, 4\).*alpha"),
        (lambda a: fr.image.rgb2hsv(a, channel_axis=2), "out of bounds"),
        (lambda a: fr.image.rgb2ycbcr(a[:, :3], standard="601"), "BT.601"),
        (lambda a: fr.image.rgb2gray(a[:, :3], weights=(1, 2)), "weights"),
        (lambda a: fr.image.convert_colorspace(a, "rgb", "lab"), "tospace"),
        (lambda a: fr.image.equalize_hist(a, 0), "nbins"),
        (lambda a: fr.image.equalize_hist(a, mask=a[0]), "mask"),
        (lambda a: fr.image.equalize_hist(a, histogram=(a[0], a[0])), "one more edge"),
        (lambda a: fr.image.equalize_hist([0, 2**40]), "too many"),
    ],
)
def test_bad_arguments(cpu, call, words):
    with pytest.raises(ValueError, match=words):
        call(fr.ones((2, 4)))
