"""Labelling and region growing."""

import numpy as np
import pytest
from arrayfire_cases import each_case, photo
from scipy import ndimage
from support import pending, same, sample, strided

import fuseray as fr
from fuseray import image as fi

SQUARE = np.ones((3, 3))


def like_scipy(host, structure=None, form=fr.array):
    labels, count = fi.label(form(host), structure)
    wanted, wanted_count = ndimage.label(host, structure)
    assert type(count) is int and count == wanted_count
    same(labels, wanted)


def noise(shape, density, seed=0):
    return np.random.default_rng(seed).random(shape) < density


@pytest.mark.parametrize("density", [0.59, 0, 0.1, 0.41, 0.9, 1])
def test_noise_in_two_dimensions(device, density):
    for structure in (None, SQUARE):
        like_scipy(noise((150, 333), density), structure)


@pytest.mark.many_kernels
def test_racing_threads_agree_on_a_large_image(device):
    for seed in range(3 if device.is_gpu else 1):
        like_scipy(noise((1500, 2100), 0.593, seed))


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    "shape", [(5000,), (40, 1), (1, 40), (40, 2), (9, 10, 11), (5, 1, 2), (3, 4, 5, 6)]
)
def test_any_symmetric_structure(device, shape):
    for seed in range(8):
        half = noise((3,) * len(shape), 0.7 / len(shape), seed)
        like_scipy(noise(shape, 0.6, seed), half | np.flip(half))


@pytest.mark.many_kernels
def test_a_snake_and_a_comb(device):
    snake = np.zeros((301, 2500), bool)
    snake[::2], snake[1::4, -1], snake[3::4, 0] = True, True, True
    comb = np.zeros((301, 500), bool)
    comb[:, ::2], comb[-1] = True, True
    for mask in (snake, snake.T.copy(), comb):
        like_scipy(mask)


@pytest.mark.many_kernels
def test_forms_of_input_and_output(backend):
    host = sample((9, 12)) * noise((9, 12), 0.5)
    host[0, 0] = np.nan
    for form in (pending, strided):
        like_scipy(host, form=form)
    for shape in [(), (0, 3), (1, 1)]:
        like_scipy(np.ones(shape))
    wanted, count = ndimage.label(host, output=np.uint8)
    same(fi.label(host, output=np.uint8)[0], wanted)
    out = fr.empty((9, 12), np.uint8)
    assert fi.label(host, output=out) == count
    same(out, wanted)


@pytest.mark.many_kernels
def test_a_batch_is_numbered_through(device):
    batch, structure = noise((4, 9, 12), 0.5), np.zeros((3, 3, 3))
    structure[1] = 1
    same(fi.label(batch, SQUARE, axes=(1, 2))[0], ndimage.label(batch, structure)[0])


@pytest.mark.many_kernels
@each_case("regions")
def test_arrayfire_regions(device, case):
    structure = SQUARE if case.params["connectivity"] == 8 else None
    same(fi.label(case.inputs["image"].T, structure)[0].T, case.expected["output"])


def grown(image, seeds, radius, multiplier, iterations, structure):
    region, at_seeds = np.zeros(image.shape, bool), tuple(np.transpose(seeds))
    for seed in seeds:
        region[tuple(slice(max(at - radius, 0), at + radius + 1) for at in seed)] = True
    for _ in range(iterations + 1):
        mean, reach = image[region].mean(), multiplier * image[region].std(ddof=1)
        low, high = min(mean - reach, *image[at_seeds]), max(mean + reach, *image[at_seeds])
        labels, _ = ndimage.label((image >= low) & (image <= high), structure)
        region = np.isin(labels, labels[at_seeds])
    return region


@pytest.mark.parametrize("connectivity", [None, 1])
@pytest.mark.many_kernels
def test_confidence_connected_on_a_photograph(device, connectivity):
    camera, seeds = photo("camera.png")[::2, ::3].astype(float), [(150, 20), (255, 3)]
    want = grown(camera, seeds, 2, 2.2, 2, None if connectivity else SQUARE)
    assert 0.01 < want.mean() < 0.9
    same(fi.confidence_connected(camera, seeds, 2, 2.2, 2, connectivity=connectivity), want)


@pytest.mark.many_kernels
def test_growing_a_volume_waits_for_no_round(device):
    volume = ndimage.gaussian_filter(sample((12, 13, 14)), 1)
    x, waits = fr.array(volume), []
    for iterations in (0, 3):
        with fr.trace() as trace:
            fr.eval(region := fi.confidence_connected(x, (3, 9, 5), 1, 1.5, iterations))
        waits.append(trace.waits)
        same(region, grown(volume, [(3, 9, 5)], 1, 1.5, iterations, np.ones((3, 3, 3))))
    assert waits[1] <= waits[0]


@pytest.mark.many_kernels
def test_nan_is_in_no_region(device):
    row = np.array([[5, 6, np.nan, 5]])
    assert fi.confidence_connected(row, [(0, 1)]).tolist() == [[True, True, False, False]]
    assert not fi.confidence_connected(row, [(0, 2)]).any()


@pytest.mark.many_kernels
@each_case("confidence_connected")
def test_arrayfire_confidence_connected(device, case):
    given = case.params
    seeds = [(seed["y"], seed["x"]) for seed in given["seeds"]]
    for dtype in case.dtypes:
        image = case.inputs["image"].astype(dtype)
        region = fi.confidence_connected(
            image, seeds, given["radius"], given["multiplier"], given["iterations"]
        )
        same(region, case.expected["output"] == given["value"])


def test_bad_arguments(cpu):
    x = fr.ones((4, 5))
    with pytest.raises(ValueError, match=r"must have shape \(3, 3\)"):
        fi.label(x, np.ones((5, 5)))
    with pytest.raises(ValueError, match="symmetric"):
        fi.label(x, np.tri(3))
    with pytest.raises(OverflowError, match="uint8 cannot number 256 regions"):
        fi.label(np.arange(512) % 2, output=np.uint8)
    with pytest.raises(IndexError, match=r"seed \[4, 0\] is outside"):
        fi.confidence_connected(x, [(0, 4), (4, 0)])
    with pytest.raises(ValueError, match="rows of 2 indices"):
        fi.confidence_connected(x, [])
    with pytest.raises(TypeError, match="seeds must be integers"):
        fi.confidence_connected(x, [(0.5, 1)])
