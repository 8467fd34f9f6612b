"""Nearest neighbours, descriptor matching and template matching."""

import numpy as np
import pytest
from arrayfire_cases import each_case
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import cdist
from skimage import feature
from support import held_bytes, pending, same, sample, strided

import fuseray as fr
from fuseray.vision import match_descriptors, match_template, nearest_neighbors


def all_distances(a, b, metric):
    if metric == "hamming":
        return np.bitwise_count(a.view(np.uint8)[:, None] ^ b.view(np.uint8)).sum(2)
    return cdist(a, b, {"ssd": "sqeuclidean", "sad": "cityblock"}[metric])


def check_neighbours(found, a, b, k, metric):
    distances = all_distances(a, b, metric)
    order = distances.argsort(1, stable=True)[:, :k]
    same(found[0], order)
    np.testing.assert_array_equal(np.asarray(found[1]), np.take_along_axis(distances, order, 1))


def usable(case, device):
    return [dtype for dtype in map(np.dtype, case.dtypes) if device.supports(dtype)]


@pytest.mark.many_kernels
@each_case("hamming_match", "nearest_neighbour")
def test_arrayfires_neighbours(device, case):
    query, train = case.inputs["query"], case.inputs["train"]
    metric = case.params.get("metric", "hamming")
    for dtype in usable(case, device):
        found = nearest_neighbors(query.astype(dtype), train.astype(dtype), metric=metric)
        np.testing.assert_array_equal(np.asarray(found[1])[:, 0], case.expected["distance"])
    check_neighbours(found, query, train, 1, metric)


@pytest.mark.parametrize(
    ("metric", "dtype", "length", "rows", "k"),
    [
        ("ssd", "f4", 13, 777, 3),
        ("sad", "f8", 1, 1025, 17),
        ("ssd", "i1", 8, 5, 5),
        ("sad", "u2", 20, 4900, 300),
        ("hamming", "u1", 5, 513, 2),
        ("hamming", "i2", 3, 257, 4),
        ("hamming", "u8", 5, 300, 1),
        ("hamming", "?", 70, 1, 1),
    ],
)
def test_the_k_nearest_are_in_order_with_ties_to_the_earlier(
    backend, metric, dtype, length, rows, k
):
    a, b = (sample((n, length), "i1", seed) // 20 for seed, n in enumerate((300, rows)))
    a, b = a.astype(dtype), b.astype(dtype)
    for form in (fr.array, pending, strided):
        check_neighbours(nearest_neighbors(form(a), form(b), k, metric=metric), a, b, k, metric)


@pytest.mark.many_kernels
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i4", "u8"])
def test_integer_distances_do_not_wrap(device, float64, dtype):
    limits = np.iinfo(dtype)
    a, b = np.full((1, 64), limits.min, dtype), np.full((1, 64), limits.max, dtype)
    for metric, power in (("sad", 1), ("ssd", 2)):
        distance = nearest_neighbors(a, b, metric=metric)[1].item()
        assert distance == pytest.approx(64 * (limits.max - limits.min) ** power, rel=1e-14)


@pytest.mark.many_kernels
def test_nan_is_farthest_and_never_a_match(device):
    train = np.float32([[np.nan], [np.inf], [5], [np.nan], [1]])
    indices, distances = nearest_neighbors(np.float32([[0], [np.nan]]), train, 5)
    assert indices.tolist() == [[4, 2, 1, 0, 3], [0, 1, 2, 3, 4]]
    same(distances[0], np.float32([1, 25, np.inf, np.nan, np.nan]))
    assert match_descriptors(np.float32([[np.nan], [0]]), train, False, 0.5).tolist() == [[1, 4]]


@pytest.mark.many_kernels
def test_neighbours_need_no_wait_and_no_distance_matrix(device):
    a, b = (fr.array(sample((4000, 8), "u4", seed)) for seed in range(2))
    fr.memory.release()
    before = held_bytes()
    with fr.trace() as counts:
        fr.eval(nearest_neighbors(a, b, 2))
    assert counts.waits == counts.host_fallbacks == 0
    assert held_bytes() - before < 4000 * 4000 / 4


@pytest.mark.many_kernels
@pytest.mark.parametrize("cross_check", [True, False])
@pytest.mark.parametrize("max_ratio", [0.9, 1.0])
@pytest.mark.parametrize("metric", ["ssd", "sad", "hamming"])
def test_matches_are_scikit_images(device, metric, max_ratio, cross_check):
    a, b = sample((200, 64), "f4", 1), sample((600, 64), "f4", 2)
    b[100:250] = a[50:] + sample((150, 64), "f4", 3) * np.linspace(0, 2, 150, dtype="f4")[:, None]
    if metric == "hamming":
        a, b = a > 0, b > 0
    theirs = {"ssd": "euclidean", "sad": "cityblock"}.get(metric, metric)
    want = feature.match_descriptors(a, b, theirs, cross_check=cross_check, max_ratio=max_ratio)
    assert len(want) > 30
    same(match_descriptors(a, b, cross_check, max_ratio, metric=metric), want)


@pytest.mark.many_kernels
def test_matching_few_or_no_descriptors(backend):
    a = np.uint32([[0], [7], [15]])
    assert match_descriptors(a, a[1:2], max_ratio=0.5).tolist() == [[1, 0]]
    assert match_descriptors(a, a[2:], False, max_distance=4).tolist() == [[1, 0], [2, 0]]
    for pair in ((a, a[:0]), (a[:0], a)):
        same(match_descriptors(*pair), np.empty((0, 2), int))
    assert [each.shape for each in nearest_neighbors(a[:0], a, 2)] == [(0, 2), (0, 2)]


@pytest.mark.many_kernels
@each_case("match_template")
def test_arrayfires_template_matches(device, case):
    image, template = case.inputs["image"], case.inputs["template"]
    for dtype in usable(case, device):
        got = match_template(image.astype(dtype), template.astype(dtype), **case.params)
        np.testing.assert_allclose(np.asarray(got), case.expected["output"], rtol=0, atol=1e-3)


def measure(image, template, metric):
    padded = np.pad(image, [(0, side - 1) for side in template.shape])
    windows, axes = sliding_window_view(padded, template.shape), (2, 3)
    if metric == "shd":
        return np.bitwise_count(windows ^ template).sum(axes, dtype=int)
    windows, template = windows.astype(float), template.astype(float)
    if metric[0] == "z":
        windows, template = windows - windows.mean(axes, keepdims=True), template - template.mean()
    elif metric[0] == "l":
        template = template * windows.mean(axes, keepdims=True) / template.mean()
    if metric.endswith("ncc"):
        norms = np.sqrt((windows**2).sum(axes) * (template**2).sum())
        return ((windows * template).sum(axes) / np.where(norms, norms, 1)).astype("f4")
    return (abs(windows - template) ** (1 if metric.endswith("sad") else 2)).sum(axes).astype("f4")


@pytest.mark.parametrize(
    "metric", ["lssd", "sad", "zsad", "lsad", "ssd", "zssd", "ncc", "zncc", "shd"]
)
def test_every_template_measure(device, metric):
    image = sample((20, 270, 2), "u1")
    image[:9, :30] = 37
    template = image[11:16, 100:111]
    want = np.dstack([measure(image[..., c], template[..., c], metric) for c in range(2)])
    same(match_template(strided(image), pending(template), metric), want, rtol=1e-5, atol=1e-5)
    assert want[11, 100, 0] == pytest.approx(float(metric.endswith("ncc")), abs=1e-6)


@pytest.mark.many_kernels
@pytest.mark.parametrize("metric", ["zncc", "lssd", "shd"])
def test_tall_templates_on_an_odd_number_of_rows(device, metric):
    image = sample((21, 270, 2), "u1")
    template = image[5 if metric == "zncc" else 11 : 18, 100:111]
    if metric != "shd":
        image = image.astype("f4")
        image[9, 50] = image[14, 200] = np.nan
    want = np.dstack([measure(image[..., c], template[..., c], metric) for c in range(2)])
    same(match_template(image, template, metric), want, rtol=1e-5, atol=1e-5)


@pytest.mark.many_kernels
def test_correlation_is_accurate_on_a_bright_background(backend):
    image = 60000 + sample((40, 50), "u2")
    template = image[5:21, 7:31]
    want = feature.match_template(image - 60000.0, template - 60000.0)
    np.testing.assert_allclose(match_template(image, template, "zncc")[:25, :27], want, atol=1e-5)


@pytest.mark.many_kernels
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_flat_float_areas_correlate_with_nothing(backend, dtype):
    if dtype == "f8" and not backend.has_float64:
        pytest.skip("the device has no float64")
    texture = sample((7, 9), "u1").astype(dtype) / 255
    for level in (0.1, 77 / 255, -1234.567, 3e-30, 7e30):
        flat = np.full((20, 30), level, dtype)
        for image, template in ((flat, flat[:7, :9]), (flat, texture), (texture, flat[:7, :9])):
            rows, columns = np.subtract(image.shape, template.shape) + 1
            assert not match_template(image, template, "zncc")[:rows, :columns].any()
        assert not match_template(flat, flat[:7, :9] / 3, "zsad")[:14, :22].any()


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    ("metric", "offset", "scale"),
    [
        *((metric, 2**23, 1) for metric in ("zncc", "zsad", "zssd")),
        *((metric, 0, scale) for metric in ("zncc", "ncc") for scale in (1e-30, 1e30)),
        ("zncc", 0.7, 1e-7),
    ],
)
def test_scores_bear_any_offset_and_scale(backend, metric, offset, scale):
    image = (offset + scale * (sample((20, 30), "u1") % 4.0)).astype("f4")
    template = image[3:10, 5:14].copy()
    if metric.endswith("ncc"):
        image[12:, 20:] = np.arange(80).reshape(8, 10)  # Each window has a scale of its own.
    want = measure(image, template, metric)
    same(match_template(image, template, metric), want, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: nearest_neighbors(x, x[:, 1:]), ValueError, r"\(6, 8\) and \(6, 7\)"),
        (lambda x: match_descriptors(x[0], x[0]), ValueError, "rows of one length"),
        (lambda x: nearest_neighbors(x, x, 7), ValueError, "k is 7, but train has only 6"),
        (lambda x: nearest_neighbors(x, x, metric="cosine"), ValueError, "metric must be one of"),
        (lambda x: nearest_neighbors(x, x, metric="hamming"), TypeError, "needs bits"),
        (lambda x: match_descriptors(x.view("u4"), x.astype("u1")), TypeError, "of one dtype"),
        (lambda x: match_descriptors(x, x * 1j), TypeError, "must be real"),
        (lambda x: match_descriptors(x, x, max_ratio=1.2), ValueError, "at most 1"),
        (lambda x: match_template(x[:3], x), ValueError, "Check the argument order"),
        (lambda x: match_template(x, x[:0]), ValueError, "must have pixels"),
        (lambda x: match_template(x, np.dstack([x] * 3)), ValueError, "the image's channels"),
        (lambda x: match_template(x, x, "shd"), TypeError, "needs integers"),
        (lambda x: match_template(x, x, "SAD"), ValueError, "metric must be one of"),
    ],
)
def test_bad_input_is_named(cpu, call, error, message):
    with pytest.raises(error, match=message):
        call(sample((6, 8), "f4"))
