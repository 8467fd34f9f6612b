"""Integral images and moments against scikit-image."""

import numpy as np
import pytest
from arrayfire_cases import each_case, photo
from skimage import measure, transform
from support import pending, same, sample, strided

import fuseray as fr


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.many_kernels
def test_a_photograph(device, dtype):
    image = photo("camera.png")[:300].astype(dtype)
    same(fr.image.integral_image(image), transform.integral_image(image))
    want = measure.moments(image.astype(float)).astype("f4" if dtype == "f4" else "f8")
    same(fr.image.moments(image), want, rtol=1e-7 if dtype == "f4" else 1e-13)


@pytest.mark.many_kernels
def test_volumes_batches_and_forms(backend):
    volume = abs(sample((4, 5, 6)))
    for form in (pending, strided):
        same(fr.image.integral_image(form(volume)), transform.integral_image(volume), rtol=1e-13)
        got = fr.image.moments(form(volume), 2, spacing=(1, 2, 0.5))
        same(got, measure.moments(volume, 2, spacing=(1, 2, 0.5)), rtol=1e-13)
    planes = np.moveaxis(volume, 2, 0)
    sums = np.dstack([transform.integral_image(each, dtype="f4") for each in planes])
    same(fr.image.integral_image(volume, dtype="f4", axes=(0, 1)), sums, rtol=1e-6)
    same(
        fr.image.moments(volume, axes=(1, 0)),
        [measure.moments(each.T) for each in planes],
        rtol=1e-13,
    )
    same(fr.image.integral_image(volume[0] > 1), transform.integral_image(volume[0] > 1))
    same(fr.image.integral_image(volume[:0]), volume[:0])
    same(fr.image.moments(volume[0, :0], 1), np.zeros((2, 2)))


@pytest.mark.many_kernels
@each_case("moments")
def test_moments_as_arrayfire(device, case):
    found = fr.image.moments(case.inputs["image"], 1, axes=(0, 1))
    for name, want in case.expected.items():
        # The data's names give the power of x first.
        same(found[..., int(name[2]), int(name[1])], want, rtol=case.tolerance["rel"][name])


def test_bad_arguments(cpu):
    with pytest.raises(ValueError, match="order must be at least 0"):
        fr.image.moments([[1]], -1)
    with pytest.raises(ValueError, match="spacing"):
        fr.image.moments([[1]], spacing=(1, 2, 3))
    with pytest.raises(TypeError, match="real"):
        fr.image.moments([[1j]])
