"""One case of each family of kernels, with no float64, so that every device can run it.

`make test-platforms` runs this folder on other systems and drivers. `make test` leaves it out.
"""

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import scipy.sparse
from support import agree, same, sample

import fuseray as fr
from fuseray.lang import In, InOut, atomic_add, groups, parallel, shared_zeros

LINE, GRID, PICTURE = sample(5000, "f4"), sample((70, 300), "f4"), sample((40, 90), "f4")
INDICES = abs(sample(5000, "i4"))


def heat(xp, u):
    for _ in range(3):
        u = u + 0.125 * (xp.roll(u, 1, 0) + xp.roll(u, -1, 0) + xp.roll(u, 1, 1) - 3 * u)
    return u


def partial_writes(xp, u):
    for _ in range(2):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return u


def softmax(xp, x):
    e = xp.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def assign(xp, x, indices):
    y = xp.zeros(100, "f4")
    y[indices] = x
    return y


def add_at(xp, x, indices):
    totals = xp.zeros(100, x.dtype)
    xp.add.at(totals, indices, x)
    return totals


EXACT = {
    "arithmetic": (lambda xp, x, i: [x * x + x, i // 7 + i % 5, x.astype("f2") * 3], LINE, INDICES),
    "layouts": (lambda xp, x: [x.T.copy(), xp.pad(x[::-2], 1), xp.stack([x, -x], -1)], GRID),
    "extremes": (lambda xp, x: [x.max(0), x.argmin(1), x.argmax(), (x > 3).any(1)], GRID),
    "stencil": (heat, sample((130, 300), "f4")),
    "partial writes": (partial_writes, GRID),
    "scans": (lambda xp, i: [i.cumsum(), i.reshape(50, 100).cumsum(0)], INDICES),
    "selection": (lambda xp, x, i: [x[x > 0], x[i], xp.flatnonzero(i < 9)], LINE, INDICES),
    "sort": (lambda xp, x: [xp.sort(x), xp.sort(x[:100]), xp.median(x)], LINE),
    "argsort": (lambda xp, i: [i.astype("u1").argsort(stable=True), xp.unique(i)], INDICES),
    "search": (lambda xp, x: xp.searchsorted(xp.sort(x[:100]), x), LINE),
    "booleans in a loop": (
        lambda xp, x: xp.searchsorted(xp.arange(500) > 252, x, "right"),
        LINE > 0,
    ),
    "assignment": (assign, LINE, INDICES),
    "integer sums at indices": (add_at, sample(5000, "i8"), INDICES),
    "counts": (lambda xp, x, i: [xp.bincount(i), xp.histogram(x, 7, (-2, 2))[0]], LINE, INDICES),
}
ROUNDED = {
    "functions": (lambda xp, x: [xp.sin(x * 1e4), xp.log1p(x * x), xp.tanh(x) / 3], LINE),
    "complex": (lambda xp, z: xp.exp(z) * z, sample(500, "c8")),
    "sums": (lambda xp, x: [x.sum(), x.sum(0), x.var(1), softmax(xp, x)], GRID / 16),
    "sums at indices": (add_at, LINE, INDICES),
    "matrix product": (lambda xp, x: x @ x.T, PICTURE),
    "solve": (lambda xp, a: xp.linalg.solve(a + 9 * xp.eye(9, dtype="f4"), a), PICTURE[:9, :9]),
    "fft": (lambda xp, x: [xp.fft.fft(x[:64]), xp.fft.rfft(x[:37])], LINE),
    "correlation": (lambda xp, x: xp.convolve(x, x[:40]), LINE),
}


@pytest.mark.parametrize("family", EXACT)
def test_exact_results(device, family):
    agree(*EXACT[family])


@pytest.mark.parametrize("family", ROUNDED)
def test_rounded_results(device, family):
    agree(*ROUNDED[family], rtol=1e-5, atol=2e-5)


def test_work_that_is_shared_among_threads(backend):
    agree(lambda xp, i: [i * 3 + 1, (i * i).sum()], np.arange(1 << 18))


def test_random_draws(device):
    rng = fr.random.default_rng(0)
    draws = np.asarray(rng.standard_normal(5000, "f4"))
    assert abs(draws.mean()) < 0.1 and abs(draws.std() - 1) < 0.1
    order = rng.permutation(5000).tolist()
    assert order != sorted(order) == list(range(5000))


@fr.kernel
def tally(items: In, counts: InOut):
    for chunk in groups(len(items), size=1024):
        bins = shared_zeros(100, np.int32)
        for i in parallel(chunk):
            atomic_add(bins, items[i], 1)
        for at in parallel(range(100)):
            atomic_add(counts, at, bins[at])


def test_a_custom_kernel_and_its_bounds_check(device):
    counts = fr.zeros(100, "i4")
    tally(fr.array(INDICES), counts)
    same(counts, np.bincount(INDICES).astype("i4"))
    with pytest.raises(IndexError):
        tally(fr.array(INDICES + 1), counts)


def test_a_widened_integer_is_compared_with_a_constant(device):
    @fr.kernel
    def is_low(x: In, out: InOut):
        for i in parallel(range(len(x))):
            out[i] = np.int64(x[i]) < 2

    numbers = np.int32([-(2**31), -3, 1, 2, 2**31 - 1])
    is_low(fr.array(numbers), out := fr.zeros(5, bool))
    same(out, numbers < 2)


def test_a_constant_zero_is_not_folded_away(device):
    @fr.kernel
    def with_zero(x: In, products: InOut, sums: InOut):
        for i in parallel(range(len(x))):
            products[i], sums[i] = x[i] * 0.0, x[i] + 0.0

    results = fr.ones(3, "f4"), fr.ones(3, "f4")
    with_zero(fr.array([np.inf, -1, -0.0], "f4"), *results)
    same(results[0], np.float32([np.nan, -0.0, -0.0]))
    same(results[1], np.float32([np.inf, -1, 0.0]))


def test_synchronize_waits_for_work_that_has_started(device):
    x, result = fr.arange(1 << 18, dtype="i4"), fr.memory.pinned_empty(1 << 18, "i4")
    for turn in range(3):
        done = fr.memory.download(x + turn, result)
        fr.synchronize()
        assert result[-1] == len(x) - 1 + turn
        done.synchronize()


def test_sparse_products(device):
    matrix = scipy.sparse.csr_array(PICTURE * (PICTURE > 1))
    same(fr.sparse.csr_array(matrix) @ fr.array(LINE[:90]), matrix @ LINE[:90], atol=1e-5)


def test_a_recursive_filter(device):
    b, a = np.float32([0.5, 0.25]), np.float32([1, -0.5])
    same(fr.signal.lfilter(b, a, fr.array(GRID)), scipy.signal.lfilter(b, a, GRID), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "argument"), [("gaussian_filter", 1.5), ("median_filter", 3), ("maximum_filter", 9)]
)
def test_image_filters(device, name, argument):
    want = getattr(scipy.ndimage, name)(PICTURE, argument)
    same(getattr(fr.image, name)(fr.array(PICTURE), argument), want, atol=1e-6)


def test_resampling(device):
    want = scipy.ndimage.rotate(PICTURE, 30, order=1, mode="nearest")
    same(fr.image.rotate(fr.array(PICTURE), 30, order=1, mode="nearest"), want, atol=1e-4)


def test_labels(device):
    labels, count = fr.image.label(fr.array(PICTURE > 0))
    want, wanted_count = scipy.ndimage.label(PICTURE > 0)
    same(labels, want)
    assert count == wanted_count


@pytest.mark.parametrize("detector", ["orb", "gloh"])
def test_features_match_across_a_shift(device, detector):
    scene = scipy.ndimage.gaussian_filter(sample((136, 136), "f4"), 2) * 400 + 128
    scene = scene.clip(0, 255).astype("u1")
    detect = getattr(fr.vision, detector)
    (one, first), (other, second) = (
        detect(fr.array(part), 60) for part in (scene[:128, :128], scene[8:, 8:])
    )
    pairs = np.asarray(fr.vision.match_descriptors(first, second))
    moved = np.asarray(one.x)[pairs[:, 0]] - np.asarray(other.x)[pairs[:, 1]]
    assert len(pairs) > 5 and abs(np.median(moved) - 8) < 0.5
