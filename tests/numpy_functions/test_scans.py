import itertools

import numpy as np
import pytest
from support import DTYPES, agree, agree_in_every_form, same, sample

import fuseray as fr

LENGTHS = [0, 1, 255, 256, 257, 513, 2047, 2048, 2049, 4095, 4096, 4097, 8193, 1_100_003]


@pytest.mark.parametrize("dtype", ["f4", "i8", "c16"])
def test_sizes_around_every_boundary(device, dtype):
    for length in LENGTHS:
        agree(lambda xp, x: xp.cumsum(x), sample(length, "i1").astype(dtype))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(backend, dtype):
    def program(xp, x, signs):
        return [
            x.cumsum(),
            signs.cumprod(),
            xp.maximum.accumulate(x),
            xp.cumsum(abs(x), dtype="i1"),
        ]

    x = sample(5000, "i1")
    agree(program, (x % 3 - 1).astype(dtype), (x % 2 * 2 - 1).astype(dtype), signed_zeros=False)


@pytest.mark.parametrize(
    "shape", [(3, 5000), (20_000, 5), (40, 17_000), (7, 300, 9), (2, 0, 3)], ids=str
)
def test_along_any_axis(backend, shape):
    def program(xp, x):
        with_start = xp.cumulative_sum(x, axis=-1, include_initial=True)
        return [*(x.cumsum(axis) for axis in (*range(x.ndim), None)), with_start]

    agree_in_every_form(program, sample(shape, "i4"))


@pytest.mark.many_kernels
def test_float_scans_are_accurate_and_products_do_not_overflow_early(device):
    x = abs(sample(1_000_000, "f4"))
    same(fr.cumsum(x), np.cumsum(x, dtype=float).astype("f4"), rtol=1e-6)
    factors = np.concatenate([[0.0], np.full(9000, 1e200)])
    agree(lambda xp, x: xp.cumprod(x), factors)
    agree(lambda xp, x: xp.cumprod(x), np.tile([2.0**-900, 2.0**900, 2.0**900, 2.0**-900], 2000))
    agree(lambda xp, x: xp.cumulative_prod(x), 1 + sample(9000, complex) / 100, rtol=1e-12)
    agree(
        lambda xp, x: [xp.nancumsum(x), xp.nancumprod(x), x.cumsum()],
        np.array([1, np.nan, 3, np.inf]),
    )


def follow(earlier, later):
    return earlier[0] * later[0], earlier[1] * later[0] + later[1]


def test_any_associative_function(backend):
    x = sample(9000, "i4")
    same(
        fr.scan(x, lambda a, b: b if b > 50 else a),
        np.array(list(itertools.accumulate(x, lambda a, b: b if b > 50 else a))),
    )
    decay, kick = np.full(9000, 0.99), sample(9000)
    want = list(itertools.accumulate(kick, lambda state, k: 0.99 * state + k))
    same(fr.scan((decay, kick), follow)[1], want, rtol=1e-9)
    same(
        fr.scan((decay, kick), follow, exclusive=True, identity=(1, 0))[1],
        [0, *want[:-1]],
        rtol=1e-9,
    )
    for op, start in (("min", 2**31 - 1), (np.bitwise_and, -1), (fr.maximum, -(2**31))):
        ufunc = getattr(np, getattr(op, "__name__", "minimum"))
        same(fr.scan(x, op, exclusive=True), ufunc.accumulate(np.array([start, *x[:-1]], "i4")))
    with pytest.raises(ValueError, match="identity"):
        fr.scan(x, lambda a, b: a, exclusive=True)


@pytest.mark.many_kernels
def test_methods_of_ufuncs(backend):
    def program(xp, x):
        starts = [0, 5, 5, 30, 2]
        return [
            xp.add.reduce(x), xp.maximum.reduce(x, (0, 1)), xp.logical_or.reduce(x > 90, 1),
            xp.bitwise_xor.reduce(x, None), xp.subtract.reduce(x, 1, keepdims=True, initial=4),
            xp.fmin.reduce(x, 1), xp.bitwise_or.reduce(x[:0]), xp.subtract.accumulate(x, 1),
            xp.logical_xor.accumulate(x > 0), xp.add.reduceat(x, starts, 1),
            xp.minimum.reduceat(x.T, starts), xp.subtract.outer(x[0], x[1:, :2]),
        ]  # fmt: skip

    agree(program, sample((6, 40), "i2"))
    with pytest.raises(IndexError):
        fr.add.reduceat(fr.ones(3), [3])


@pytest.mark.parametrize("length", [9001, 0, 1, 300])
@pytest.mark.parametrize(
    "name", ["add", "multiply", "fmin", "maximum", "logical_and", "logical_or"]
)
def test_by_key(backend, name, length):
    keys = np.cumsum(sample(length, "u1") < 9).astype("i4") % 3
    keys[length // 3 : length - 9] = 7
    values = (
        (sample((2, length), "i1") % 4 - 1.0)
        if name != "multiply"
        else sample((2, length), "i1") % 2 * 2 - 1.0
    )
    values[:, 5::700] = np.nan
    ufunc, starts = getattr(np, name), np.flatnonzero(np.diff(keys, prepend=-1))
    runs = [ufunc.accumulate(run, 1) for run in np.split(values, starts[1:], 1)]
    same(fr.scan_by_key(keys, values, name), np.concatenate(runs, 1))
    same(
        fr.scan_by_key(np.tile(keys, (2, 1)).T, values.T, ufunc, axis=0), np.concatenate(runs, 1).T
    )
    found, reduced = fr.reduce_by_key(keys, values, name)
    same(found, keys[starts])
    same(reduced, ufunc.reduceat(values, starts, 1), signed_zeros=False)


def test_options_by_key(backend):
    keys, values = [1, 1, 1, 4, 4, 1], [2.0, np.nan, 0.0, 3.0, 5.0, 0.0]
    assert fr.scan_by_key(keys, values, exclusive=True, nan=10).tolist() == [0, 2, 12, 0, 3, 0]
    assert fr.reduce_by_key(keys, values, nan=1)[1].tolist() == [3, 8, 0]
    assert fr.reduce_by_key(keys, values, "count")[1].tolist() == [2, 2, 0]
    with pytest.raises(ValueError, match="do not match"):
        fr.reduce_by_key(keys[1:], values)


def test_ragged_max(backend):
    x, lengths = sample((50, 3, 4), "f4"), sample((3, 4), "u1") % 60 + 1
    masked = np.ma.array(x, mask=np.arange(50)[:, None, None] >= lengths)
    values, indices = fr.ragged_max(x, lengths, axis=0)
    same(values, masked.max(0).data)
    same(indices, masked.argmax(0))
    with pytest.raises(ValueError, match="below one"):
        fr.ragged_max(x, 0)


@pytest.mark.many_kernels
def test_running_sums_have_the_precision_of_out(backend):
    x = np.float32([2**24, 1, 1, 1])
    agree(lambda xp, x: xp.cumsum(x, out=xp.zeros(4)), x)
    agree(lambda xp, x: xp.add.accumulate(x, out=xp.zeros(4)), x)
    agree(lambda xp, x: xp.cumsum(x[0, ...], 0), x)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: fr.scan(x, axis=None),
        lambda x: fr.scan_by_key(x, x, axis=None),
        lambda x: fr.reduce_by_key(x[0], x, axis=None),
        lambda x: fr.ragged_max(x, 1, None),
        lambda x: fr.sort_by_key(x, x, None),
        lambda x: fr.lexsort([x], None),
        lambda x: fr.add.accumulate(x, None),
        lambda x: fr.add.reduceat(x, [0], None),
    ],
)
def test_no_axis_is_not_taken_for_the_first(cpu, call):
    with pytest.raises(ValueError, match="needs an axis"):
        call(fr.ones((2, 2)))


def test_an_inclusive_scan_refuses_an_identity(cpu):
    with pytest.raises(ValueError, match="exclusive"):
        fr.scan([1, 2], identity=5)
    with pytest.raises(ValueError, match="exclusive"):
        fr.scan_by_key([0, 0], [1, 2], identity=5)


@pytest.mark.many_kernels
def test_scans_refuse_negative_integer_exponents(device):
    keys, values = [0, 0, 1, 1], [-2, 3, -3, 2]
    assert fr.scan(values[:2], "power").tolist() == [-2, -8]
    assert fr.scan_by_key(keys, values, "power").tolist() == [-2, -8, -3, 9]
    for refused in (
        lambda: fr.scan(values, "power"),
        lambda: fr.scan_by_key([0] * 4, values, "power"),
        lambda: fr.reduce_by_key([0] * 4, values, "power"),
        lambda: fr.power.reduceat(values, [0]),
    ):
        with pytest.raises(ValueError, match="negative integer powers"):
            refused()


@pytest.mark.parametrize("dtype", ["i4", "f8"])
def test_chunks_that_wait_for_each_other(cpu, monkeypatch, dtype):
    """That is CUDA's way. The CPU takes its tasks in order too, and so can try it."""
    monkeypatch.setattr(cpu, "groups_can_wait", True)
    with fr.trace() as counts:
        agree(lambda xp, x: xp.cumsum(x, 1, dtype), sample((2, 2_200_003), "i1"))
    assert "_scan_at_once" in str(counts)


@pytest.mark.many_kernels
def test_long_sums_repeat_exactly(gpu):
    host = np.random.default_rng(0).random(3_000_001, np.float32)
    first, *later = (np.asarray(fr.cumsum(fr.asarray(host))) for _ in range(4))
    assert np.allclose(first, np.cumsum(host, dtype=float), rtol=2e-6, atol=0)
    assert all(np.array_equal(first, each) for each in later)
