"""Unfolding and folding against NumPy's sliding windows."""

import numpy as np
import pytest
from arrayfire_cases import each_case
from numpy.lib.stride_tricks import sliding_window_view
from support import pending, same, sample, strided

import fuseray as fr

SETTINGS = [((3, 2), (2, 1), (1, 2), (2, 3)), ((3, 3), (1, 1), (0, 0), (1, 1))]


def unfolded(images, size, dilation, padding, stride):
    padded = np.pad(images, [(0, 0)] * (images.ndim - 2) + [(each, each) for each in padding])
    spans = [step * (count - 1) + 1 for step, count in zip(dilation, size, strict=True)]
    windows = sliding_window_view(padded, spans, (-2, -1))
    kept = windows[..., :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    count = kept.shape[-4] * kept.shape[-3]
    lines = images.shape[-3] * size[0] * size[1]
    return np.moveaxis(kept, (-2, -1), (-4, -3)).reshape(*images.shape[:-3], lines, count)


@pytest.mark.parametrize("settings", SETTINGS)
def test_unfold_and_fold(device, settings):
    images = sample((2, 3, 9, 600), "u1")
    columns = unfolded(images, *settings)
    same(fr.image.unfold(pending(images), *settings), columns)
    sources = unfolded(1 + np.arange(images.size).reshape(images.shape), *settings)
    sums = np.bincount(sources.ravel(), columns.ravel(), images.size + 1)[1:]
    same(
        fr.image.fold(pending(columns), (9, 600), *settings), np.uint64(sums).reshape(images.shape)
    )


@pytest.mark.many_kernels
@pytest.mark.parametrize("dtype", ["f2", "c8"])
def test_tiles_go_back_where_they_came_from(backend, dtype):
    for image in (sample((1, 4, 6), dtype), sample((0, 2, 4, 6), dtype)):
        tiles = np.asarray(fr.image.unfold(strided(image), 2, stride=2))
        same(fr.image.fold(strided(tiles), (4, 6), 2, stride=2), image)


@pytest.mark.many_kernels
@each_case("unwrap")
def test_unfold_as_arrayfire(device, case):
    params, want = case.params, case.expected["output"].astype("f4")
    found = fr.image.unfold(
        case.inputs["image"].astype("f4"), params["window"], 1, params["padding"], params["stride"]
    )
    same(found.T.reshape(want.shape), want)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda a: fr.image.unfold(a, 5), r"no window of size \[5, 5\]"),
        (lambda a: fr.image.unfold(a, 2, stride=0), "stride must be at least 1"),
        (lambda a: fr.image.unfold(a, 2, padding=-1), "padding must be at least 0"),
        (lambda a: fr.image.unfold(a[0], 2), "2 axes"),
        (lambda a: fr.image.fold(a, (3, 3), 2), r"channels \* 4, 4\).*\(4, 6\)"),
    ],
)
def test_bad_arguments(cpu, call, words):
    with pytest.raises(ValueError, match=words):
        call(fr.ones((4, 6)))
