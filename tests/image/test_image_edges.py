"""Canny's detector, and the filters that preserve edges."""

import itertools

import numpy as np
import pytest
import skimage.feature
from arrayfire_cases import each_case, photo
from scipy import ndimage
from support import pending, same, sample, strided

import fuseray as fr
from fuseray import image as fi


def nrmsd(got, case):
    """The measure of ArrayFire's tests: the root mean square difference, over the range."""
    got, want = np.asarray(got, float), case.expected["output"].astype(float)
    if case.tolerance["stretch"]:
        got = 255 * (got - got.min()) / np.ptp(got)
    return np.sqrt(np.mean((got - want) ** 2)) / (
        max(got.max(), want.max()) - min(got.min(), want.min())
    )


def like_skimage(host, *args, form=fr.array, **options):
    want = skimage.feature.canny(host, *args, **options)
    assert want.any()
    same(fi.canny(form(host), *args, **options), want)


@pytest.mark.many_kernels
def test_canny_on_a_photograph(device):
    like_skimage(photo("camera.png"))


@pytest.mark.many_kernels
def test_canny_arguments(device):
    gravel = photo("gravel.png")[:200, :301]
    like_skimage(gravel, 1, 0, 60, mode="wrap")
    like_skimage(gravel, 1, 0.5, 0.9, use_quantiles=True, cval=0.5)
    like_skimage(gravel, mask=ndimage.gaussian_filter(sample(gravel.shape), 5) > -0.02)
    like_skimage(gravel.astype(np.int16) * 200 - 25000, form=pending)
    like_skimage(gravel.astype(np.float32), 1, 20, 70, form=strided)


@pytest.mark.many_kernels
def test_canny_breaks_ties_as_scikit_image_does(device, float64):
    y, x = np.indices((70, 90))
    shapes = ((y - 30) ** 2 + (x - 30) ** 2 < 300) | ((y > 20) & (y < 50) & (x > 60) & (x < 80))
    for image in (shapes, shapes.astype(np.uint8) * 200, shapes.astype(np.float32)):
        like_skimage(image)


@pytest.mark.many_kernels
def test_canny_over_batches_and_channels(backend):
    rocket = photo("rocket.jpg")[100:200, 280:380]
    want = np.stack([skimage.feature.canny(rocket[..., c]) for c in range(3)], -1)
    same(fi.canny(rocket, channel_axis=-1), want)
    same(fi.canny(np.moveaxis(rocket, -1, 0)), np.moveaxis(want, -1, 0))
    for shape in [(0, 5), (2, 9), (0, 9, 9)]:
        same(fi.canny(np.ones(shape)), np.zeros(shape, bool))


@pytest.mark.many_kernels
def test_canny_does_not_wait(device):
    x = fr.array(photo("camera.png"))
    fi.canny(x)
    with fr.trace() as trace:
        fr.eval(fi.canny(x))
    assert (trace.waits, trace.host_fallbacks) == (0, 0)


@pytest.mark.many_kernels
@each_case("canny")
def test_arrayfire_canny(device, case):
    given = case.params
    high = "otsu" if given["threshold"] == "otsu" else given["high"]
    norm = "l1" if given["l1_magnitude"] else "l2"
    for dtype in case.dtypes:
        image = case.inputs["image"].astype(dtype)
        got = fi.canny(image, None, given["low"], high, norm=norm, convention="arrayfire")
        wrong = np.asarray(got) != case.expected["output"]
        assert wrong.sum() <= case.tolerance.get("max_wrong", 0)


@pytest.mark.many_kernels
def test_otsu_thresholds_serve_any_scale(device):
    camera = photo("camera.png")[:200].astype(np.float32)
    options = {"low_threshold": 0.5, "high_threshold": "otsu", "convention": "arrayfire"}
    whole, scaled, blank = np.asarray(fi.canny([camera, camera / 255, 0 * camera], **options))
    assert (whole != scaled).sum() < 0.05 * whole.sum() and not blank.any()


def bilateral_by_definition(image, spatial_sigma, chromatic_sigma, radius, mode):
    padded, sums, totals = np.pad(image, radius, mode), 0, 0
    for y, x in itertools.product(range(-radius, radius + 1), repeat=2):
        near = padded[radius + y :, radius + x :][: image.shape[0], : image.shape[1]]
        squares = (y * y + x * x) / spatial_sigma**2 + ((near - image) / chromatic_sigma) ** 2
        sums, totals = sums + np.exp(-squares / 2) * near, totals + np.exp(-squares / 2)
    return sums / totals


def test_bilateral_on_a_photograph(device):
    rocket = photo("rocket.jpg")[100:160, 280:370]
    planes = [bilateral_by_definition(rocket[..., c] / 1.0, 2.1, 20, 3, "edge") for c in range(3)]
    got = fi.bilateral_filter(rocket, 2.1, 20, channel_axis=-1)
    same(got, np.stack(planes, -1).astype(np.float32), atol=2e-4)


@pytest.mark.many_kernels
def test_bilateral_with_a_window_wider_than_the_image(backend):
    host = sample((3, 5))
    got = fi.bilateral_filter(strided(host), 3, 0.1, radius=6, mode="reflect")
    same(got, bilateral_by_definition(host, 3, 0.1, 6, "symmetric"), atol=1e-14)


@pytest.mark.many_kernels
@each_case("bilateral")
def test_arrayfire_bilateral(device, case):
    image = case.inputs["image"]
    got = fi.bilateral_filter(image, **case.params, channel_axis=-1 if image.ndim == 3 else None)
    assert nrmsd(got, case) < min(case.tolerance["nrmsd"], nrmsd(image, case))


def shifted_by_definition(image, radius, reach, iterations):
    out, is_whole = image.copy(), image.dtype.kind != "f"
    places = np.moveaxis(np.indices(image.shape[:2]), 0, -1)
    for pixel in np.ndindex(image.shape[:2]):
        place, colour = np.array(pixel), image[pixel].astype(float)
        for _ in range(iterations):
            alike = (np.abs(places - place).max(-1) <= radius) & (
                ((image - colour) ** 2).sum(-1) <= reach**2
            )
            if not alike.any():
                break
            new_place, mean = places[alike].sum(0) // alike.sum(), image[alike].mean(0)
            mean = np.floor(mean) if is_whole else mean
            moved, change = np.abs(new_place - place).sum(), ((mean - colour) ** 2).sum()
            place, colour = new_place, mean
            if not moved or (is_whole and moved + change <= 1):
                break
        out[pixel] = colour
    return out


@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 1), (np.float64, 1 / 255)])
def test_mean_shift_on_a_photograph(device, dtype, scale):
    patch = (photo("motorcycle_left.png")[200:220, 300:327] * scale).astype(dtype)
    want = shifted_by_definition(patch, 3, 40.5 * scale, 4)
    got = fi.mean_shift_filter(pending(np.stack([patch] * 2)), 2, 40.5 * scale, 4, channel_axis=-1)
    same(got, np.stack([want] * 2), atol=1e-12)


@pytest.mark.many_kernels
@each_case("mean_shift")
def test_arrayfire_mean_shift(device, case):
    given = dict(case.params)
    axis = -1 if given.pop("colour") else None
    for dtype in ("uint8", "float32"):
        got = fi.mean_shift_filter(case.inputs["image"].astype(dtype), **given, channel_axis=axis)
        assert nrmsd(got, case) < case.tolerance["nrmsd"]


def diffused_by_definition(image, time_step, conductance, flux, equation):
    """One step, with the flow through each face between two pixels computed once."""
    padded = np.pad(image, 2, "edge")
    slopes = np.gradient(padded)
    scale = 2 * conductance**2 * np.mean((slopes[0] ** 2 + slopes[1] ** 2)[2:-2, 2:-2])
    rate, uphill, downhill = 0, 0, 0
    for axis in (0, 1):
        ahead = np.roll(padded, -1, axis) - padded
        squares = ahead**2 + ((slopes[1 - axis] + np.roll(slopes[1 - axis], -1, axis)) / 2) ** 2
        flow = ahead * (
            np.exp(-squares / scale) if flux == "exponential" else 1 / (1 + squares / scale)
        )
        if equation == "curvature":
            flow = np.divide(flow, np.sqrt(squares), out=0 * flow, where=squares > 0)
        rate, behind = rate + flow - np.roll(flow, 1, axis), np.roll(ahead, 1, axis)
        uphill += np.maximum(ahead, 0) ** 2 + np.minimum(behind, 0) ** 2
        downhill += np.minimum(ahead, 0) ** 2 + np.maximum(behind, 0) ** 2
    if equation == "curvature":
        rate = rate * np.sqrt(np.where(rate > 0, uphill, downhill))
    return image + time_step * rate[2:-2, 2:-2]


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    ("flux", "equation"), [("quadratic", "gradient"), ("exponential", "curvature")]
)
def test_diffusion(device, flux, equation):
    camera = photo("camera.png")[100:160, 200:290] / 1.0
    batch = [camera, camera[::-1] / 255]
    got = fi.anisotropic_diffusion([*batch, 0 * camera], 0.2, 1.5, 3, flux=flux, equation=equation)
    for _ in range(3):
        batch = [diffused_by_definition(each, 0.2, 1.5, flux, equation) for each in batch]
    same(got, np.stack([*batch, 0 * camera]), 1e-9)


@pytest.mark.many_kernels
@each_case("anisotropic_diffusion")
def test_arrayfire_diffusion(device, case):
    image = case.inputs["image"]
    got = fi.anisotropic_diffusion(image, **case.params)
    assert nrmsd(got, case) < min(case.tolerance["nrmsd"], nrmsd(image, case))


@pytest.mark.many_kernels
def test_nan_does_not_spoil_all_of_a_diffused_image(device):
    image = sample((20, 30))
    image[10, 10] = np.nan
    spoilt = np.isnan(np.asarray(fi.anisotropic_diffusion(image, iterations=2)))
    assert spoilt[8:13, 8:13].all() and spoilt.sum() == 25


def test_empty_images(backend):
    for function in (fi.bilateral_filter, fi.mean_shift_filter, fi.anisotropic_diffusion):
        same(function(np.ones((0, 7)), 0.1, 1), np.ones((0, 7)))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: fi.canny(x[0]), "needs rows and columns"),
        (lambda x: fi.canny(fr.ones((9, 9, 3))), "channel_axis=-1 for colour"),
        (lambda x: fi.canny(x, 1, 0.5, 0.4), "must not be above"),
        (lambda x: fi.canny(x, 1, 0.5, 4, use_quantiles=True), "from 0 to 1"),
        (lambda x: fi.canny(x.astype(int)), "mean nothing for int64"),
        (lambda x: fi.canny(x, mask=x[1:]), "the mask has shape"),
        (lambda x: fi.canny(x, norm="l3"), "norm must be one of"),
        (lambda x: fi.bilateral_filter(x, 1, 0), "chromatic_sigma must be finite and positive"),
        (lambda x: fi.bilateral_filter(x, 1, 1, channel_axis=0), "rows, columns and channels"),
        (lambda x: fi.mean_shift_filter(x, 1, 1, -1), "iterations must be at least 0"),
        (lambda x: fi.anisotropic_diffusion(x, flux="cubic"), "flux must be one of"),
    ],
)
def test_bad_arguments(cpu, call, words):
    with pytest.raises(ValueError, match=words):
        call(fr.ones((6, 7)))
