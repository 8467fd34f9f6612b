"""Measurements of labelled regions."""

import numpy as np
import pytest
import scipy.ndimage as ndi
import skimage.measure
from support import pending, same, sample, strided

import fuseray as fr

NUMBERS = "sum_labels mean variance standard_deviation minimum maximum median"
POSITIONS = "minimum_position maximum_position center_of_mass"
SHAPES = (
    "label num_pixels area bbox area_bbox extent equivalent_diameter_area centroid centroid_local "
    "inertia_tensor inertia_tensor_eigvals axis_major_length centroid_weighted intensity_min "
    "centroid_weighted_local intensity_max mean_intensity intensity_median intensity_std"
)


def regions(shape):
    return ndi.label(ndi.uniform_filter(sample(shape), 3) > 0.5 / len(shape))[0]


@pytest.mark.many_kernels
@pytest.mark.parametrize("name", [*NUMBERS.split(), *POSITIONS.split()])
def test_statistics(backend, name):
    image, labels = sample((30, 41), seed=1), regions((30, 41))
    for form, marks, index in [
        (pending, labels, np.arange(labels.max(), 0, -1)),
        (strided, labels * 1000, [3000, 0, 3000, 1000]),
        (fr.array, labels / 2, [0.5, 2.0]),
        (fr.array, labels, 2),
        (fr.array, labels[0], None),
        (fr.array, None, None),
    ]:
        got, want = (
            getattr(fr.image, name)(form(image), marks, index),
            getattr(ndi, name)(image, marks, index),
        )
        if name in NUMBERS.split():
            same(got, want, rtol=1e-12, atol=1e-15)
        else:
            assert type(got) is type(want)
            np.testing.assert_allclose(got, want, rtol=1e-11)


@pytest.mark.many_kernels
def test_labels_that_no_pixel_has_and_nan(backend):
    image, labels, index = np.array([3, np.nan, 5, 1]), np.uint8([1, 1, 2, 2]), [1, 2, 300]
    for name in ("sum_labels", "mean", "minimum", "maximum"):
        with np.errstate(all="ignore"):
            same(
                getattr(fr.image, name)(image, labels, index),
                getattr(ndi, name)(image, labels, index),
            )
    same(fr.image.median(labels, labels, index), [1, 2, np.nan])
    same(fr.image.minimum(labels > 1, labels, index), [False, True, False])
    assert fr.image.extrema(image, labels, index)[2:] == ndi.extrema(image, labels, index)[2:]
    same(fr.image.sum(image[:0], labels[:0], index), np.zeros(3))
    same(fr.image.mean(image, labels, []), np.zeros(0))
    with pytest.raises(ValueError, match="no pixel"):
        fr.image.maximum(image, labels, 7)


@pytest.mark.many_kernels
def test_boxes_histograms_and_indices(backend):
    labels, image = regions((8, 20, 21)), sample((8, 20, 21))
    labels[labels == 2] = 0
    for most in (0, 3, 500):
        assert fr.image.find_objects(strided(labels), most) == ndi.find_objects(labels, most)
    assert fr.image.find_objects(labels[:0]) == []
    got, want = (m.histogram(image, -1, 1, 5, labels, [3, 2, 1]) for m in (fr.image, ndi))
    assert got[1] is None and [got[0].tolist(), got[2].tolist()] == [
        want[0].tolist(),
        want[2].tolist(),
    ]
    got, want = (m.value_indices(labels % 3, ignore_value=0) for m in (fr.image, ndi))
    assert list(got) == list(want) and np.array_equal(got[2], want[2])
    wide = np.array([[127, -128, 5], [5, 127, -1]], np.int8)
    for values in (wide, wide.astype(np.int32) * 99):
        got, want = (m.value_indices(values) for m in (fr.image, ndi))
        assert list(got) == list(want) and all(np.array_equal(got[k], want[k]) for k in want)
    assert fr.image.value_indices(wide[:0]) == {}
    for part in (labels[0], labels[:, :1], labels[3, 4], labels.astype(np.uint8)):
        assert fr.image.find_objects(part) == ndi.find_objects(part)


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    ("shape", "channels", "spacing", "more"),
    [
        ((50, 60), (), None, "perimeter eccentricity axis_minor_length moments moments_central"),
        ((10, 14, 15), (2,), (1.5, 1, 0.5), ""),
    ],
)
def test_region_properties(backend, shape, channels, spacing, more):
    labels, image = regions(shape) * 3, sample((*shape, *channels), seed=2) + 5
    labels[:, 7:] += labels[:, 7:] > 0  # Regions that touch.
    options = {"properties": f"{SHAPES} {more}".split(), "spacing": spacing}
    got = fr.image.regionprops_table(labels, image, **options)
    want = skimage.measure.regionprops_table(labels, image, **options)
    assert list(got) == list(want)
    for title, column in want.items():
        # A root magnifies the rounding of a number that should be zero.
        near = 1e-6 if title in ("eccentricity", "axis_minor_length") else 1e-8
        np.testing.assert_allclose(got[title], column, rtol=1e-10, atol=near, err_msg=title)
        assert got[title].dtype == column.dtype, title


@pytest.mark.many_kernels
def test_orientation_and_an_empty_table(backend):
    labels = np.zeros((9, 9), int)
    labels[[0, 1, 2, 2], [0, 1, 1, 2]], labels[[4, 5], [1, 0]], labels[7, 3:8] = 1, 2, 3
    got, want = (
        m.regionprops_table(labels, None, ["orientation"]) for m in (fr.image, skimage.measure)
    )
    same(got["orientation"], want["orientation"], atol=1e-14)
    empty = fr.image.regionprops_table(labels * 0, labels, ["label", "centroid", "intensity_max"])
    assert [column.shape for column in empty.values()] == [(0,)] * 4
    with pytest.raises(ValueError, match=r"'perimeter'.* not 'roundness'"):
        fr.image.regionprops_table(labels, properties=["roundness"])
    with pytest.raises(TypeError, match="label"):
        fr.image.regionprops_table(labels > 0)
