"""Masks, assignment through index arrays, `ufunc.at` and histograms."""

import numpy as np
import pytest
from support import DTYPES, agree, agree_in_every_form, same, sample

import fuseray as fr


@pytest.mark.parametrize("length", [70_001, 0, 1, 255, 4095, 4096, 4097, 8192])
def test_masks_around_every_boundary(backend, length):
    def program(xp, x):
        return [x[x > 0], x[x > 9], x[x < 9], xp.flatnonzero(x > 1), xp.count_nonzero(x > 1)]

    agree_in_every_form(program, sample(length, "f4"))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_selection_and_assignment_of_every_dtype(backend, dtype):
    def program(xp, x, mask, picks):
        y, z = x.copy(), x.copy()
        y[mask] = x[::-1][mask]
        z[picks] = x[: len(picks)]
        return [x[mask], *x.nonzero(), y, z]

    agree(program, sample(5000, dtype), sample(5000, bool), sample(700, "i2"))


def test_a_mask_takes_as_many_values_as_it_selects(device):
    def program(xp, x):
        x[x > 1000] = x[:0, 0]
        x[x > 0] = x.ravel()[::-1][: int((x > 0).sum())].copy()
        x[x < -2] = xp.arange(int((x < -2).sum()))
        return x

    agree(program, sample((90, 100)))
    x = fr.arange(5)
    with pytest.raises(ValueError, match="3 values to the 2"):
        x[x > 2] = x[:3]
    host = np.zeros((2, 2))
    fr.put_along_axis(host, fr.array([[0], [1]]), 1, 1)
    assert host.tolist() == [[1, 0], [0, 1]]


@pytest.mark.many_kernels
def test_masks_of_several_axes(backend):
    def program(xp, x):
        rows, plane = x[:, 0, 0] > 0, x[..., 0] > 0
        read = [
            x[rows],
            x[plane],
            x[:, plane[0]],
            x[plane, 2],
            x[rows, :, [1]],
            x[True],
            x[False, 1],
        ]
        found = [*xp.nonzero(x > 1), *xp.where(plane), xp.argwhere(x > 2), xp.argwhere(x[0, 0, 0])]
        packed = [xp.extract(x > 1, x), xp.compress(rows, x, 0), xp.compress([0, 1], x)]
        x[x < -1] = 0
        x[plane] *= 2
        x[rows, 1:] = x[0, 1]
        x[np.asarray(x) > 3] = 7
        return [*read, *found, *packed, x]

    agree_in_every_form(program, sample((9, 20, 33)))
    x = fr.ones(5)
    with pytest.raises(ValueError, match="broadcast"):
        x[x > 0] = [1, 2]


def test_a_mask_waits_once_and_assigning_one_value_not_at_all(device):
    x = fr.array(sample(50_000))
    with fr.trace() as counts:
        x[x < 0] = 0
        fr.eval(x[x > 1])
    assert counts.waits == device.is_gpu
    with fr.trace() as counts:
        fr.eval(x[fr.nonzero(x)])
    assert counts.waits == device.is_gpu


def test_the_last_duplicate_wins(backend):
    def program(xp, x, rows, columns, values):
        before, flat = x + 0, xp.zeros(100, int)
        flat[rows] = values
        x[::-1, 1:][rows % 9, columns % 7] = values[:, None]
        x[:, rows[:50] % 8] = x[:, :1] * 2
        xp.put_along_axis(x, xp.argsort(x, 1, stable=True)[:, :2], -5, 1)
        return [flat, x, before]

    agree(program, sample((9, 8, 3), "i4"), *(sample(30_000, "i8", seed) for seed in range(3)))


def test_a_bad_index_changes_nothing(backend):
    x = fr.arange(10)
    for attempt in (lambda: x.__setitem__(fr.array([1, 10]), 5), lambda: fr.add.at(x, [0, -11], 1)):
        with pytest.raises(IndexError):
            attempt()
    same(x, np.arange(10))


@pytest.mark.parametrize("dtype", ["f4", "i4", "u1", "i8", "c16"])
@pytest.mark.many_kernels
def test_ufunc_at(backend, dtype):
    def program(xp, start, picks, values):
        results = [start.copy() for _ in range(7)]
        xp.add.at(results[0], picks, values)
        xp.maximum.at(results[1], (picks, picks % 2), values[:, 0])
        xp.subtract.at(results[2][::-1], picks, 1)
        xp.negative.at(results[3], picks[:300])
        xp.add.at(results[4], (slice(None), [0, 0, 1]), values[0, 0])
        xp.add.at(results[5], slice(3), 2)
        xp.multiply.at(results[6], picks[:9], values[:9])
        return results

    whole = sample((9000, 2), "i1").astype(dtype)
    agree(program, whole[:100], sample(9000, "i2", 1), whole, signed_zeros=False)


def test_sums_at_indices_repeat_exactly(device):
    picks, values = fr.array(sample(200_000, "u1") % 5), fr.array(sample(200_000, "f4"))
    sums = [fr.zeros(5, "f4") for _ in range(3)]
    for each in sums:
        fr.add.at(each, picks, values)
    assert sums[0].tolist() == sums[1].tolist() == sums[2].tolist()


@pytest.mark.parametrize("top", [100, 3000, 100_000])
def test_bincount(backend, top):
    def program(xp, x, weights):
        return [
            xp.bincount(x),
            xp.bincount(x[:0], minlength=3),
            xp.bincount(x > 9),
            xp.bincount(x, weights, top + 5),
        ]

    x = np.random.default_rng(0).integers(0, top, 40_001)
    agree_in_every_form(program, x, sample(40_001, "i1") / 4)
    with pytest.raises(ValueError, match="negative"):
        fr.bincount(x - 5 * top)


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1", "i8"])
@pytest.mark.many_kernels
def test_histogram(backend, dtype):
    def program(xp, x, weights):
        return [
            *xp.histogram(x),
            *xp.histogram(x, 256, (0, 100)),
            *xp.histogram(x, 7, (0.1, 0.8)),
            *xp.histogram(x, 5000),
            *xp.histogram(x, [-3, 0, 0, 1, 50.5, 99]),
            *xp.histogram(x[:0], 2),
            *xp.histogram(x, 9, weights=weights),
            *xp.histogram(x[:1]),
            xp.histogram_bin_edges(x, "sturges"),
        ]

    for length in (33_001, 500):
        # Multiples of a tenth fall on the edges, where rounding decides.
        x = (np.random.default_rng(0).integers(0, 1001, length) / 10).astype(dtype)
        agree_in_every_form(program, x, sample(length, "i4"))


@pytest.mark.many_kernels
def test_histogram_options(backend):
    x = sample((3, 20_000), "f4")
    x[0, :3] = np.nan, np.inf, -np.inf
    agree(lambda xp, x: xp.histogram(x, 9, (-2, 2), density=True, weights=abs(x)), x, rtol=1e-5)
    same(
        fr.histogram(x.T, 9, (-2, 2), axis=0)[0],
        np.array([np.histogram(row, 9, (-2, 2))[0] for row in x]).T,
    )
    agree(lambda xp, x: xp.histogram2d(x[1], x[2], (4, [-1, 0, 2]), density=True), x, rtol=1e-6)
    agree(lambda xp, x: xp.histogramdd(x.T, 3, [(-1, 1)] * 3)[0], x)
    with pytest.raises(ValueError, match="not finite"):
        fr.histogram(x)
