"""Deconvolution against scikit-image."""

import numpy as np
import pytest
from arrayfire_cases import each_case, photo
from scipy import ndimage
from skimage import restoration
from skimage.restoration.uft import ir2tf
from support import pending, same, sample, strided
from test_image_edges import nrmsd

import fuseray as fr
from fuseray import image as fi


def lopsided(shape):
    psf = np.abs(sample(shape)) + 0.1
    return psf / psf.sum()


def blurred(psf):
    return ndimage.convolve(photo("camera.png")[100:160, 200:275] / 255, psf)


@pytest.mark.many_kernels
@pytest.mark.parametrize(("shape", "epsilon"), [((3, 4), None), ((3, 4), 0.1), ((12, 13), None)])
def test_richardson_lucy(device, shape, epsilon):
    image = blurred(psf := lopsided(shape))
    want = restoration.richardson_lucy(image, psf, 8, filter_epsilon=epsilon)
    same(fi.richardson_lucy(strided(image), psf, 8, filter_epsilon=epsilon), want, atol=1e-10)


@pytest.mark.many_kernels
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_wiener(backend, dtype):
    image, atol = blurred(psf := lopsided((3, 4))).astype(dtype), 200 * np.finfo(dtype).eps
    for options in [{}, {"reg": np.ones((1, 1)), "clip": False}, {"is_real": False, "clip": False}]:
        want = restoration.wiener(image, psf, 0.01, **options)
        same(fi.wiener(pending(image), psf, 0.01, **options), want, atol=atol)


@pytest.mark.many_kernels
def test_wiener_takes_transfer_functions(device):
    image, reg = blurred(psf := lopsided((3, 4))), np.array([[1.0, -1.0]])
    blur, penalty = (ir2tf(each, image.shape) for each in (psf, reg))
    gain = blur.conj() / (abs(blur) ** 2 + 0.1 * abs(penalty) ** 2)
    want = np.fft.irfft2(gain * np.fft.rfft2(image), image.shape)
    for given in [(psf, 0.1, reg), (blur, 0.1, penalty)]:
        same(fi.wiener(image, *given, clip=False), want, atol=1e-12)


@pytest.mark.many_kernels
def test_landweber_takes_its_steps(device):
    image = estimate = blurred(psf := lopsided((3, 5)))
    for _ in range(6):
        residual = image - ndimage.convolve(estimate, psf, mode="wrap")
        estimate = estimate + 0.7 * ndimage.correlate(residual, psf, mode="wrap")
    got = fi.richardson_lucy(image, psf, 6, False, method="landweber", relaxation=0.7)
    same(got, estimate, atol=1e-12)


@pytest.mark.many_kernels
@pytest.mark.parametrize(("name", "setting"), [("wiener", 0.1), ("richardson_lucy", 3)])
def test_channels_borders_and_empty_images(device, name, setting):
    rocket, psf = photo("rocket.jpg")[100:140, 300:350], lopsided((3, 4))
    padded = np.pad(rocket, [(3, 3), (4, 4), (0, 0)], "edge")
    planes = [
        getattr(restoration, name)(padded[..., c], psf, setting, clip=False) for c in range(3)
    ]
    got = getattr(fi, name)(rocket, psf, setting, clip=False, mode="nearest", channel_axis=-1)
    same(got, np.stack(planes, -1)[3:-3, 4:-4], atol=1e-9)
    same(getattr(fi, name)(np.ones((0, 5)), psf, setting), np.ones((0, 5)))


@pytest.mark.many_kernels
@each_case("deconvolution")
def test_arrayfire_deconvolution(device, case):
    image, psf, given = case.inputs["image"].astype("f4"), case.inputs["psf"], case.params
    if given["algorithm"] == "tikhonov":
        got = fi.wiener(image, psf, given["gamma"], reg=1, clip=False, mode="nearest")
    else:
        options = {"method": "landweber", "relaxation": given["relaxation"], "mode": "nearest"}
        got = fi.richardson_lucy(image, psf, given["iterations"], clip=False, **options)
    assert nrmsd(got, case) < case.tolerance["nrmsd"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: fi.wiener(x, np.ones((5, 5)), 1), r"psf must fit in shape \(4, 5\)"),
        (lambda x: fi.wiener(x, x[None], 1), "psf needs 1 to 2 axes"),
        (lambda x: fi.wiener(x, x + 0j, 1), r"transfer function and needs shape \(4, 3\)"),
        (lambda x: fi.wiener(x, x, -1), "balance must be finite and not negative"),
        (lambda x: fi.richardson_lucy(x, x, relaxation=1), "relaxation has no meaning"),
        (lambda x: fi.richardson_lucy(x, x, method="cg"), "method must be one of"),
    ],
)
def test_bad_arguments(cpu, call, words):
    with pytest.raises(ValueError, match=words):
        call(fr.ones((4, 5)))
