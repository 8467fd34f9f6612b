import numpy as np
import pytest
from support import DTYPES, agree, agree_in_every_form, edges, same, sample

import fuseray as fr
from fuseray._numpy.sorting import radix

LENGTHS = [0, 1, 2, 255, 257, 512, 513, 2047, 2049, 4095, 4096, 4097, 8192, 8193, 70_001]


def with_ties(shape, dtype, seed=0):
    """Return values of every size, with repeats and with the dtype's special values."""
    dtype, rng, size = np.dtype(dtype), np.random.default_rng(seed), int(np.prod(shape))
    anything = (
        np.frombuffer(rng.bytes(64 * 99 * dtype.itemsize), dtype) if dtype.kind in "iu" else []
    )
    pool = np.concatenate([edges(dtype)] * 9 + [sample(3000, dtype), np.array(anything, dtype)])
    return rng.choice(pool, size).reshape(shape)


def sorted_stably(xp, x, axis=-1):
    return [xp.sort(x, axis, stable=True), xp.argsort(x, axis, stable=True)]


@pytest.mark.parametrize("dtype", sorted(DTYPES, key=lambda d: d != "f4"), ids=str)
def test_every_dtype_and_size(backend, dtype):
    for length in LENGTHS if dtype.itemsize in (4, 8) and dtype.kind != "c" else (300, 9000):
        agree(sorted_stably, with_ties(length, dtype))


@pytest.mark.parametrize("dtype", ["f4", "u1", "i8"])
def test_the_long_chunks_of_a_large_sort(device, monkeypatch, dtype):
    monkeypatch.setattr(radix, "_FILLS_A_GPU", 0)
    agree(sorted_stably, with_ties((2, 3 * 8192 + 5), dtype))


def test_every_nan_is_last_and_keeps_its_bits(backend):
    bits = np.uint32([0x7FC00000, 0xFFC00000, 0x7F800001, 0xFFFFFFFF, 0x7F800000, 1, 1 << 31, 0])
    host = np.random.default_rng(0).choice(bits, 9000).view("f4")
    same(fr.sort(fr.array(host), stable=True).view("u4"), np.sort(host, stable=True).view("u4"))


@pytest.mark.parametrize("shape", [(3, 5000), (700, 9), (40, 900, 3), (0, 4), (4100, 2)], ids=str)
def test_along_any_axis(backend, shape):
    def program(xp, x):
        return [each for axis in (*range(x.ndim), None) for each in sorted_stably(xp, x, axis)]

    agree_in_every_form(program, with_ties(shape, "f4"))


def stable_descending(x):
    return np.argsort(-x if x.dtype.kind in "fc" else ~x, stable=True)


@pytest.mark.parametrize("dtype", ["f4", "i8", "u1", "?", "f2", "c8"])
@pytest.mark.many_kernels
def test_descending_and_by_key(backend, dtype):
    for length in (100, 6000):
        keys, values = with_ties((2, length), dtype), sample((2, length), "i2")
        order = stable_descending(keys)
        same(fr.argsort(fr.array(keys), descending=True), order)
        same(
            fr.sort(fr.array(keys), descending=True, stable=True),
            np.take_along_axis(keys, order, 1),
        )
        for got, given in zip(
            fr.sort_by_key(keys.T, values.T, 0, descending=True), (keys, values), strict=True
        ):
            same(got, np.take_along_axis(given, order, 1).T)


def test_methods_and_relatives(backend):
    def program(xp, x, keys):
        in_place, before = x.copy(), x + 0
        in_place[:, ::2].sort(axis=0)
        middle = xp.partition(x, 7)[:, 7], xp.take_along_axis(x, xp.argpartition(x, -2, 0), 0)[-2]
        return [
            in_place,
            before,
            *middle,
            xp.lexsort(keys),
            xp.lexsort((x, x % 3), 0),
            x.argsort(stable=True),
        ]

    agree(program, sample((30, 41), "i4"), sample((3, 5000), "i1") % 5)
    with pytest.raises(ValueError, match="kth 3"):
        fr.partition(fr.ones(3), 3)


def test_sorted_indices_need_no_check(device):
    x = fr.array(sample((4, 6000), "f4"))
    with fr.trace() as counts:
        fr.eval(x[0][fr.argsort(x[0])], fr.take_along_axis(x, fr.argsort(x, 0), 0), fr.topk(x, 5))
    assert counts.waits == 0
    order = fr.argsort(x[0])
    order[0] = 6000
    with pytest.raises(IndexError):
        x[0][order]


@pytest.mark.parametrize("dtype", ["f4", "i8", "u1", "f2", "?"])
@pytest.mark.parametrize(
    ("length", "k"), [(300_007, 100), (5, 0), (5, 5), (4097, 1), (20_000, 3000)]
)
@pytest.mark.many_kernels
def test_topk(backend, dtype, length, k):
    x = with_ties((2, length), dtype)
    smallest = np.argsort(x, stable=True)[:, :k]
    largest = length - 1 - np.argsort(x[:, ::-1], stable=True)[:, ::-1][:, :k]
    for got, order in ((fr.topk(x, k, largest=False), smallest), (fr.topk(x, k), largest)):
        same(got.indices, order)
        same(got.values, np.take_along_axis(x, order, 1))
    same(fr.topk(x.T, k, axis=0).indices, largest.T)
    with pytest.raises(ValueError, match="k must be"):
        fr.topk(x, length + 1)


@pytest.mark.parametrize("dtype", ["f4", "i2", "u8", "c16", "?"])
def test_searchsorted(backend, dtype):
    def program(xp, table, wanted):
        ordered = xp.asarray(np.sort(np.asarray(table)))
        found = [xp.searchsorted(ordered, wanted, side) for side in ("left", "right")]
        by_sorter = table.searchsorted(wanted, sorter=np.argsort(np.asarray(table)))
        return [
            *found,
            by_sorter,
            xp.searchsorted(ordered[:0], wanted),
            xp.searchsorted(ordered, 1),
        ]

    agree_in_every_form(program, with_ties(500, dtype), with_ties((9, 130), dtype, 1))


@pytest.mark.many_kernels
def test_digitize_and_repeat(backend):
    def program(xp, x, counts):
        bins = xp.asarray([-1, 0, 0, 0.5, 2])
        found = [
            xp.digitize(x, each, right) for each in (bins, bins[::-1]) for right in (False, True)
        ]
        return [*found, xp.repeat(x, counts, 1), x.repeat([0, 2, 1], 0), xp.repeat(x[:0], [], 0)]

    agree(program, np.round(sample((3, 50)), 1), sample(50, "u1") % 4)
    with pytest.raises(ValueError, match="negative"):
        fr.repeat(fr.ones(2), [1, -1])
    with pytest.raises(ValueError, match="rise or fall"):
        fr.digitize(1, [0, 2, 1])


@pytest.mark.parametrize("dtype", ["f4", "i8", "u1", "?"])
@pytest.mark.many_kernels
def test_unique_and_sets(backend, dtype):
    def program(xp, x, y):
        return [
            xp.unique(x), *xp.unique(x, True, True, True), *xp.unique(x, return_counts=True),
            xp.unique(x, equal_nan=False), xp.isin(x, y), xp.isin(x, y[:0], invert=True),
            xp.union1d(x, y), xp.intersect1d(x, y), *xp.intersect1d(x, y, return_indices=True),
            xp.setdiff1d(x, y), xp.setxor1d(x, y),
        ]  # fmt: skip

    for shape in ((3, 1500), (1,), (0, 2)):
        agree(program, with_ties(shape, dtype), with_ties(300, dtype, 1), signed_zeros=False)


@pytest.mark.many_kernels
def test_unique_slices_and_the_standards_functions(backend):
    def program(xp, x, wide):
        by_axis = [each for axis in (0, 1) for each in xp.unique(x, True, True, True, axis)]
        return [
            *by_axis,
            *xp.unique_all(x),
            xp.unique_values(x)[:0],
            xp.isin(wide, wide.astype("u8") + 1),
        ]

    x = sample((200, 2, 2), "u1") % 3
    agree(program, x, np.array([2**62, 2**62 + 1, 2**62 + 3, -1, 0]))
    assert fr.unique_counts([np.nan, 1, np.nan, 1]).counts.tolist() == [2, 1, 1]
    assert fr.unique_inverse([[5, 3], [5, 5]]).inverse_indices.tolist() == [[1, 0], [1, 1]]
    assert fr.unique_values([1, 1, 4], assume_sorted=True).tolist() == [1, 4]


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("kind", lambda xp, x: xp.sort(x, kind="stable", stable=False)),
        ("kind", lambda xp, x: xp.partition(x, 1, kind="other")),
        ("kind", lambda xp, x: xp.isin(x, x, kind="other")),
        ("sorter", lambda xp, x: xp.searchsorted(x, 2, sorter=x[:3])),
        ("[sS]orter", lambda xp, x: xp.searchsorted(x, 2, sorter=-x)),
    ],
)
def test_options_that_numpy_refuses(cpu, message, call):
    for xp in (np, fr):
        with pytest.raises(ValueError, match=message):
            call(xp, xp.arange(6))


@pytest.mark.many_kernels
def test_the_radix_sort_with_the_wide_counters_of_very_long_rows(device, monkeypatch):
    monkeypatch.setattr(radix, "_LONG_ROW", 0)
    x = with_ties((2, 9000), "i2")
    same(radix.sort_rows(fr.array(x), radix.ascending_key, True), x.argsort(stable=True))


@pytest.mark.many_kernels
def test_float16_with_many_ties_is_in_order(backend):
    x = (40 * sample(70_001)).round().astype("f2")
    want = np.sort(x.astype(float)).astype("f2")
    same(fr.sort(fr.array(x)), want, signed_zeros=False)
    same(fr.sort(fr.array(-x), descending=True), -want, signed_zeros=False)


@pytest.mark.parametrize(("dtype", "want_order"), [("f4", False), ("i2", True)])
def test_chunks_that_look_back(cpu, monkeypatch, dtype, want_order):
    """That is CUDA's way. The CPU takes its tasks in order too, and so can try it."""
    monkeypatch.setattr(cpu, "groups_can_wait", True)
    host = with_ties((2, 70_001), dtype)
    with fr.trace() as counts:
        got = radix.sort_rows(fr.asarray(host), radix.ascending_key, want_order)
    same(got, (np.argsort if want_order else np.sort)(host, stable=True))
    assert "_count_all_digits" in str(counts)
