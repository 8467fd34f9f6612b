"""Binary morphology, distance transforms and the cleaning of masks."""

import numpy as np
import pytest
import scipy.ndimage as ndi
import skimage.filters
import skimage.morphology
import skimage.segmentation
from support import pending, same, sample, strided

import fuseray as fr

LOPSIDED = np.array([[1, 0, 0, 1], [0, 1, 1, 0], [1, 1, 0, 0]])


def blobs(shape, seed=0):
    return ndi.uniform_filter(sample(shape, seed=seed), 3) > 0


@pytest.mark.many_kernels
@pytest.mark.parametrize("name", ["erosion", "dilation", "opening", "closing"])
def test_binary_steps(backend, name):
    image, mask = blobs((23, 37)), ~blobs((23, 37), 1) | blobs((23, 37), 2)
    ours, theirs = getattr(fr.image, f"binary_{name}"), getattr(ndi, f"binary_{name}")
    for form, options in [
        (pending, {}),
        (strided, {"structure": LOPSIDED, "origin": (1, -1), "border_value": 1, "iterations": 2}),
        (fr.array, {"iterations": 0, "mask": mask}),
        (fr.array, {"iterations": -1, "mask": mask, "border_value": 1, "axes": 1}),
        (fr.array, {"iterations": 0, "mask": mask, "structure": [[1, 1, 0]]}),
    ]:
        same(ours(form(image), **options), theirs(image, **options))
    same(ours(np.zeros((0, 4))), np.zeros((0, 4), bool))


@pytest.mark.many_kernels
def test_filling_and_matching(backend):
    image, seeds = blobs((9, 21, 35)), sample((9, 21, 35)) > 2.8
    for structure in (None, np.ones((3, 3, 3))):
        same(
            fr.image.binary_fill_holes(~image, structure), ndi.binary_fill_holes(~image, structure)
        )
        want = ndi.binary_propagation(seeds, structure, image)
        same(fr.image.binary_propagation(seeds, structure, strided(image)), want)
    for parts in ([[[1, 1, 0]]], [[[0, 1]], [[1, 0, 0]]]):
        same(
            fr.image.binary_hit_or_miss(image[0], *parts), ndi.binary_hit_or_miss(image[0], *parts)
        )
    same(fr.image.generate_binary_structure(3, 2), ndi.generate_binary_structure(3, 2))
    same(fr.image.iterate_structure(LOPSIDED, 3), ndi.iterate_structure(LOPSIDED, 3))


def test_a_structure_that_never_settles_is_refused(cpu):
    with pytest.raises(ValueError, match="never settles"):
        fr.image.binary_propagation([1, 0], [1, 0, 1])


@pytest.mark.parametrize("shape", [(41, 50), (70,), (7, 1, 19), (6, 9, 11)])
@pytest.mark.many_kernels
def test_distances(backend, shape):
    for share, form in ((0.02, pending), (0.5, strided)):
        image = np.random.default_rng(1).random(shape) > share
        image.flat[5] = False
        both = {"return_indices": True}
        got, want = (
            m.distance_transform_edt(x, **both) for m, x in ((fr.image, form(image)), (ndi, image))
        )
        same(got[0], want[0])
        same(got[1], want[1])
        steps = [0.7, 1.9, 1.1][: len(shape)]
        want = ndi.distance_transform_edt(image, steps)
        same(fr.image.distance_transform_edt(image, steps), want, rtol=1e-14)
        for metric, order in (("taxicab", 1), ("chessboard", np.inf)):
            distances, nearest = fr.image.distance_transform_cdt(image, metric, **both)
            same(distances, want := ndi.distance_transform_cdt(image, metric))
            same(fr.image.distance_transform_cdt(form(image), metric), want)
            gaps = np.linalg.norm(np.asarray(nearest) - np.indices(shape), order, axis=0)
            assert (gaps == np.asarray(distances)).all() and not image[*np.asarray(nearest)].any()


def test_distances_to_a_few_far_zeros(device):
    image = np.random.default_rng(2).random((150, 201)) > 2e-4
    same(fr.image.distance_transform_edt(image), ndi.distance_transform_edt(image))
    same(fr.image.distance_transform_cdt(image), ndi.distance_transform_cdt(image))


@pytest.mark.many_kernels
@pytest.mark.parametrize("metric", ["euclidean", "taxicab", "chessboard"])
def test_distances_by_all_pairs(backend, metric):
    image, both = blobs((12, 15)), {"return_indices": True}
    results = (m.distance_transform_bf(image, metric, **both) for m in (fr.image, ndi))
    for got, want in zip(*results, strict=True):
        same(got, want)


def test_distances_with_no_zero_or_no_pixel(cpu):
    distances, nearest = fr.image.distance_transform_edt(np.ones((2, 3)), return_indices=True)
    assert (distances == np.inf).all() and (nearest == -1).all()
    same(fr.image.distance_transform_cdt(np.ones((2, 3))), np.full((2, 3), -1, np.int32))
    same(fr.image.distance_transform_edt(np.ones((0, 3))), np.ones((0, 3)))
    out = np.empty(3)
    assert fr.image.distance_transform_edt([0, 1, 1], distances=out) is None
    assert out.tolist() == [0, 1, 2]


@pytest.mark.many_kernels
@pytest.mark.parametrize("dtype", ["f4", "f8", "u1", "i2"])
def test_otsu(backend, dtype):
    image = (sample((50, 60)) * 9 + 90 * blobs((50, 60)) + (50 if dtype == "u1" else -20)).astype(
        dtype
    )
    same(fr.image.threshold_otsu(strided(image)), skimage.filters.threshold_otsu(image))
    assert fr.image.threshold_otsu(np.full((3, 3), 7, dtype)) == 7
    counts = np.array([0, 4, 9, 1, 0, 6, 2, 0])
    assert fr.image.threshold_otsu(hist=counts) == skimage.filters.threshold_otsu(hist=counts)


@pytest.mark.many_kernels
def test_cleaning(backend):
    mask = blobs((40, 45))
    touching = (mask * (1 + blobs((40, 45), 1) + blobs((40, 45), 2))).astype(np.int32)
    for image in (mask, ndi.label(mask)[0], touching):
        for options in ({}, {"max_size": 4, "connectivity": 2}):
            want = skimage.morphology.remove_small_objects(image, **options)
            same(fr.image.remove_small_objects(strided(image), **options), want)
        for options in ({}, {"buffer_size": 2, "bgval": 1}, {"mask": sample(mask.shape) < 2.5}):
            want = skimage.segmentation.clear_border(image, **options)
            same(fr.image.clear_border(pending(image), **options), want)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: fr.image.binary_erosion([[1]], [1]), ValueError, "structure needs 2 axes"),
        (lambda: fr.image.binary_erosion([1], mask=[1, 1]), ValueError, "mask has shape"),
        (lambda: fr.image.binary_dilation([1], iterations=1.5), TypeError, "iterations"),
        (lambda: fr.image.distance_transform_edt([1], 0), ValueError, "sampling"),
        (lambda: fr.image.distance_transform_cdt([1], "round"), ValueError, "metric"),
        (lambda: fr.image.threshold_otsu([]), ValueError, "image with pixels"),
        (lambda: fr.image.remove_small_objects([0.5]), TypeError, "float64"),
        (lambda: fr.image.remove_small_objects([-1]), ValueError, "negative"),
        (lambda: fr.image.clear_border([1, 0], 2), ValueError, "buffer_size"),
    ],
)
def test_bad_arguments(cpu, call, error, words):
    with pytest.raises(error, match=words):
        call()
