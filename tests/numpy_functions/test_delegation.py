"""When a call goes to NumPy: small work, what no device holds, NumPy's memory and `errstate`."""

import copy
import io
import multiprocessing
import numbers
import pickle
import warnings
from contextlib import nullcontext
from fractions import Fraction

import numpy as np
import pytest
from numpy_calls import CALLS, leaves, run
from scipy import sparse
from support import agree, same, sample

import fuseray as fr
from fuseray._numpy.delegation import wrappers
from fuseray._runtime.cpu.device import EAGER_BELOW

JOINERS = ("r_", "c_", "mgrid", "ogrid")


@pytest.fixture
def by_default(cpu, monkeypatch):
    monkeypatch.setattr(cpu, "eager_below", EAGER_BELOW)


def compare(call, theirs, ours, integer=int):
    """Check values, writes to operands and shared memory. Return both results."""
    try:
        with warnings.catch_warnings(action="ignore"):
            want, their_operands = run(call, np, theirs, integer)
    except Exception:
        assert (theirs, integer) != (np.array, int), call
        return [], []
    with warnings.catch_warnings(action="ignore"):
        got, operands = run(call, fr, ours, integer)
    got, want = leaves(got), leaves(want)
    for x, y in zip([*got, *operands.values()], [*want, *their_operands.values()], strict=True):
        np.testing.assert_allclose(
            np.asarray(x), np.asarray(y), 1e-5, 1e-6, True, call, strict=True
        )
        shared = [np.shares_memory(np.asarray(x), np.asarray(each)) for each in operands.values()]
        assert shared == [np.shares_memory(y, each) for each in their_operands.values()], call
    return got, want


def test_small_work_gives_fuserays_arrays(by_default):
    for call in CALLS:
        for got, want in zip(*compare(call, np.array, fr.array), strict=True):
            if isinstance(want, np.ndarray | np.generic):
                assert type(got) is fr.Array and fr.isscalar(got) == np.isscalar(want), call


@pytest.mark.parametrize("integer", [int, np.uint8])
def test_fuserays_own_functions_agree(by_default, monkeypatch, integer):
    attempt = wrappers.attempt

    def only_in_place_of_kernels(function, rule, *rest):
        return attempt(function, rule, *rest) if rule.also else wrappers.DECLINED

    monkeypatch.setattr(wrappers, "attempt", only_in_place_of_kernels)
    for call in CALLS:
        # NumPy's own results wrap around in these.
        if integer is int or not call.startswith(("arange(7", "mgrid", "fft.fftfreq")):
            compare(call, np.array, fr.array, integer)


def test_numpys_arrays_are_viewed_and_written(by_default):
    for call in CALLS:
        if not call.startswith("asarray"):
            compare(call, np.array, np.array)


def swapped(x):
    return x.astype(x.dtype.newbyteorder())


def masked(x):
    return np.ma.array(x, mask=x == x.flat[1]) if x.dtype.kind == "f" else x


def matrix(x):
    return np.matrix(x) if x.ndim == 2 else x


@pytest.mark.parametrize("make", [swapped, masked, matrix])
def test_what_no_device_holds_stays_numpys(by_default, make):
    for call in CALLS:
        if not call.startswith(("asarray", *JOINERS)):
            for got, want in zip(*compare(call, make, make), strict=True):
                if isinstance(want, np.ma.MaskedArray | np.matrix):
                    assert type(got) is type(want), call
                    assert np.array_equal(np.ma.getmaskarray(got), np.ma.getmaskarray(want)), call


HOST_ONLY = [
    lambda xp: xp.array(["b", "a"]),
    lambda xp: xp.sort(["b", "a"]),
    lambda xp: xp.zeros(2, [("x", "f4"), ("name", "U3")]),
    lambda xp: xp.ones(2, ">i4"),
    lambda xp: xp.full(2, None),
    lambda xp: xp.eye(2, dtype="S3"),
    lambda xp: xp.array([2**70, 1]),
    lambda xp: xp.arange(xp.datetime64("2020-01"), xp.datetime64("2020-04")),
    lambda xp: xp.where(xp.arange(3) > 1, "yes", "no"),
    lambda xp: xp.where(xp.arange(3) > 1, None, 1),
    lambda xp: xp.concatenate([xp.arange(2), ["x"]]),
    lambda xp: xp.zeros_like(xp.arange(2), object),
    lambda xp: xp.asarray(xp.arange(2), "m8[s]"),
    lambda xp: xp.r_[xp.arange(2), np.array(["x"])],
    lambda xp: xp.genfromtxt(io.StringIO("t,v\n1,2.5\n2,4"), delimiter=",", names=True),
    lambda xp: xp.frombuffer(b"\0\1\0\2", ">u2"),
]


def test_results_that_no_device_holds(backend):
    for program in HOST_ONLY:
        got, want = program(fr), program(np)
        assert type(got) is np.ndarray and got.dtype == want.dtype and got.tolist() == want.tolist()


def test_numbers_still_come_to_a_device(backend):
    big_endian = np.arange(3, dtype=">i4")
    same(fr.asarray(big_endian, device=backend), np.arange(3, dtype="i4"))
    same(fr.asarray(big_endian, "f4"), np.arange(3, dtype="f4"))
    same(fr.array(["1.5"], "f4"), np.float32([1.5]))
    same(fr.asarray(np.array([[1, 2]]).view(np.matrix)), [[1, 2]])
    with pytest.raises(TypeError, match="byte order"):
        fr.zeros(3, ">i4", device=backend)


def test_words_are_drawn_at_random(backend):
    words, rng = ["ant", "bee", "cat"], fr.random.default_rng(0)
    assert rng.choice(words) in words and set(rng.choice(words, 50)) == set(words)
    assert sorted(rng.permutation(words)) == sorted(rng.permuted(words)) == words


def test_each_library_views_its_own_array(backend):
    theirs, ours = np.zeros(3), fr.zeros(3)
    for view in fr.atleast_2d(theirs, ours):
        view += 1
    assert theirs.tolist() == ours.tolist() == [1, 1, 1]


def test_files_and_buffers_are_written_through(backend, tmp_path):
    np.save(path := tmp_path / "m.npy", np.zeros(4))
    fr.reshape(fr.load(path, mmap_mode="r+"), (2, 2))[0, 0] = 5
    assert np.load(path)[0] == 5 and isinstance(fr.load(path, mmap_mode="r"), np.memmap)
    for length in (4, 40_000):
        memory = multiprocessing.RawArray("f", length)
        view = fr.frombuffer(memory, "f4")
        view += 1
        memory[0] = 3
        assert sum(memory) == view.sum() == length + 2
    with pytest.raises(ValueError, match="read-only"):
        fr.frombuffer(b"ab", "u1")[0] = 0
    fr.savez(file := io.BytesIO(), x=fr.ones(2, "f4"), name="run 1")
    file.seek(0)
    with fr.load(file) as archive:
        assert str(archive["name"]) == "run 1" and type(archive["x"]) is fr.Array


@pytest.mark.parametrize("axes", [(2, 1, 0), (1, 2, 0), (0, 1, 2)])
def test_copies_keep_the_order_in_memory(backend, axes):
    def copies(xp, x):
        x = x.transpose(axes)
        alike = [xp.zeros_like(x), xp.full_like(x, x[0]), xp.ones_like(x, shape=(3, 2, 2))]
        alike += [copy.copy(x), copy.deepcopy(x), pickle.loads(pickle.dumps(x, 4))]
        alike += [xp.diff(x, axis=int(np.argmax(x.shape))), xp.partition(x, range(x.shape[-1]))]
        return [*alike, xp.copy(x), xp.array(x), x.astype("i4"), x.copy("K"), x.copy()]

    host = sample((2, 3, 4), "f4")
    agree(copies, host)
    assert [x.strides for x in copies(fr, fr.array(host))] == [x.strides for x in copies(np, host)]
    assert fr.asarray(host.transpose(axes)).strides == host.transpose(axes).strides


ERRORS = [
    ("over", lambda xp, x: xp.sum(x * 0 + 3e38)),
    ("over", lambda xp, x: xp.cumprod(x + 1e30)),
    ("over", lambda xp, x: xp.linalg.norm(x + 1e30)),
    ("under", lambda xp, x: xp.prod(x + 1e-30)),
    ("invalid", lambda xp, x: xp.diff(x + xp.inf)),
    ("invalid", lambda xp, x: xp.corrcoef(x, x, dtype="f4")),
    ("invalid", lambda xp, x: xp.astype(x + xp.nan, "i4")),
    ("divide", lambda xp, x: 1 // x.astype("i4")),
    ("divide", lambda xp, x: x.astype("u1") % 0),
    ("divide", lambda xp, x: xp.fmod(x.astype("i2"), 0)),
    ("divide", lambda xp, x: xp.divmod(7, x.astype("i4"))),
    ("over", lambda xp, x: (x + 100).astype("i1")[0] * 2),
    ("over", lambda xp, x: x.astype("f2").__setitem__(np.s_[1:], x[1:] + 1e9)),
    ("over", lambda xp, x: x.__setitem__([0, 1], 1e300)),
    ("invalid", lambda xp, x: x.astype("i4").__setitem__(x == 0, np.full(9, np.nan))),
]


@pytest.mark.parametrize(("kind", "program"), ERRORS)
def test_an_errstate_is_heeded(backend, kind, program):
    for xp in (np, fr):
        x, seen = xp.zeros(9, "f4"), []
        with pytest.raises(FloatingPointError), xp.errstate(all="ignore", **{kind: "raise"}):
            program(xp, x)
        with xp.errstate(
            all="ignore", call=lambda *what, to=seen: to.append(what), **{kind: "call"}
        ):
            program(xp, x)
        assert seen


def test_an_errstate_sees_no_errors_of_fuserays_own(by_default):
    with fr.errstate(all="raise", under="ignore"):
        for call in CALLS:
            run(call, fr, fr.array)
        assert fr.sinc(fr.zeros(50_000))[0] == 1
        assert fr.linalg.pinv(fr.zeros((2, 2))).sum() == 0


def test_numpy_reads_large_arrays_where_it_is_quicker(by_default):
    weights, column = sample((40, 900)), sample((900, 1))
    bins = abs(sample(40_000, "i8"))
    w, x, i = fr.array(weights), fr.array(column), fr.array(bins)
    mask = w > 2
    fr.eval(mask)
    with fr.trace() as counts:
        results = [fr.dot(w, x), fr.matmul(w[1:], x), fr.extract(mask, w), fr.bincount(i, i)]
    assert not counts.launches
    w[...] = 0
    wanted = [weights @ column, weights[1:] @ column, weights[weights > 2], np.bincount(bins, bins)]
    for got, want in zip(results, wanted, strict=True):
        same(got, want, rtol=1e-12)


def test_a_large_result_of_small_operands_is_not_stored(by_default):
    line, before = fr.arange(3000.0), fr.memory.stats().in_use
    pending = [fr.outer(line, line), fr.where(line[:, None] > 1, line, 0), fr.eye(3000)]
    pending += [fr.tile(line, 3000), fr.matmul(line[:, None], line[None]), fr.diag(line)]
    assert fr.memory.stats().in_use - before < 1 << 20


def test_interp_beside_nan_and_unusual_counts(backend):
    agree(lambda xp, x: xp.interp(x, [np.nan, 3], [1.0, 5]), [2.0, 3, 4])
    agree(lambda xp, x: xp.interp(x, [0, 1, np.nan], [1.0, 5, 2]), [0.5, 1, 4])
    agree(lambda xp: [xp.hanning(np.uint8(6)), xp.mgrid[0 : 1 : np.complex64(4j)]], atol=1e-7)


def test_methods_give_what_no_device_holds(backend):
    header = fr.array([0, 0, 8, 3, 0, 0, 234, 96], "u1")
    assert header.view(">i4").tolist() == [2051, 60000]
    assert header.view([("a", "<u4"), ("b", "u1", 4)])["b"].tolist() == [[0, 0, 234, 96]]
    assert header[2:4].astype(">u2").tobytes() == b"\0\x08\0\x03"
    assert header[2:4].astype(str).tolist() == ["8", "3"] and header[2].astype(str) == "8"
    agree(
        lambda xp, x: [x.byteswap(), x.real.astype("i2").byteswap(True)], np.complex64([1 + 2j, 3])
    )
    with pytest.raises(ValueError, match="read-only") if backend.is_gpu else nullcontext():
        header.view(">u2")[0] = 1
        assert header[:2].tolist() == [0, 1]


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_operators_and_ufuncs_keep_the_meaning_of_numpys_operands(backend):
    days, square = np.array(["2020-01-01", "2021-01-01"], "M8[D]"), np.array([[1, 2], [3, 4]])
    holed, as_matrix = np.ma.masked_equal(square, 2), square.view(np.matrix)
    programs = [
        lambda xp, x: [x * as_matrix, as_matrix * x, x @ as_matrix, xp.multiply(x, as_matrix)],
        lambda xp, x: [
            x + holed,
            holed + x,
            np.add(x, holed),
            xp.sqrt(holed),
            xp.add.reduce(holed),
        ],
        lambda xp, x: [days + x, x + days, x * np.timedelta64(2, "h"), xp.maximum.reduce(days)],
        lambda xp, x: [x * Fraction(1, 3), x + [Fraction(1, 2)], xp.equal(["a", "b"], "a")],  # noqa: RUF005
    ]
    for program in programs:
        for got, want in zip(program(fr, fr.array(square)), program(np, square), strict=True):
            assert type(got) is type(want) and got.tolist() == want.tolist()
    same(fr.array(square) + square.astype(">i8"), 2 * square)


def test_scalars_pass_for_numbers(backend):
    x = fr.arange(3, dtype="f4")
    assert np.isscalar(x[1]) and not np.isscalar(x) and not np.isscalar(x[1, ...])
    assert isinstance(x[1], numbers.Real) and not isinstance(x[1], numbers.Integral)
    assert Fraction(x.argmax()) == 2 and isinstance(x[1], fr.Array)
    assert (x[2] * sparse.csr_matrix(np.eye(2))).toarray().tolist() == [[2, 0], [0, 2]]
    assert np.array_equal(sparse.diags(x).toarray(), np.diag([0, 1, 2]))


@pytest.mark.parametrize("shape", [(2, 3, 4), (20, 30, 40)])
@pytest.mark.many_kernels
def test_element_wise_results_keep_the_order_in_memory(backend, shape):
    def results(xp, x):
        f, turned = x.T, x.transpose(1, 2, 0)
        found = [f + 1, -f, 2 - f, f * f[0], f[::2] > 0, turned * turned, f + f.copy()]
        found += [xp.where(f > 0, f, 0), f.clip(0, 1), xp.roll(f, 1, 0), xp.hstack([f, f])]
        found += [xp.where(f[:1, :1] > 0, f, 0)]
        found += [f + f.copy("C"), f.copy("C") * f, f - f[0].copy("C"), f[0].copy("C") - f]
        return [*found, xp.add(f, 1, dtype="f4"), xp.add(f, 1, order="C"), xp.abs(f, order="A")]

    host = sample(shape, "f4")
    agree(results, host)
    assert [x.strides for x in results(fr, fr.array(host))] == [
        x.strides for x in results(np, host)
    ]


def test_methods_heed_an_errstate(backend):
    large, undefined = fr.full(9, 3e38, "f4"), fr.full(9, np.nan, "f4")
    for work in (large.sum, lambda: large @ large, lambda: fr.add.reduce(large)):
        with pytest.raises(FloatingPointError, match="overflow"), fr.errstate(over="raise"):
            work()
    with pytest.raises(FloatingPointError, match="overflow"), fr.errstate(over="raise"):
        fr.add.at(large, [0], large[0])
    with pytest.raises(FloatingPointError, match="invalid"), fr.errstate(invalid="raise"):
        undefined.astype("i4")


@pytest.mark.parametrize("share", [0.01, 0.6])
def test_a_mask_that_selects_many_times_is_read_again_once_changed(backend, share):
    def program(xp, x, y):
        mask = x < share
        found = [x[mask], y[mask]]
        y[mask] = -x[mask]
        mask[0, :9] = ~mask[0, :9]
        found.append(y[mask])
        xp.logical_not(mask[1], out=mask[1])
        x[mask] = y[mask]
        return [*found, x, y, y.T[mask.T], x[::-1][mask[::-1]]]

    agree(program, *np.random.default_rng(0).random((2, 200, 200), "f4"))


@pytest.mark.parametrize("length", [0, 3, 7, 600])
def test_small_products_of_views_and_of_large_matrices(by_default, length):
    host = sample((40, 600))

    def program(m):
        m[0, 0] = 2
        rows, v = m[:, :length], m[1, :length]
        found = [v @ v, rows @ v, v @ rows.T, rows.dot(rows.T), m @ m[2], v.sum().sum()]
        m += 1
        return [*found, m @ m[2], m[:, ::2].dot(m[3, ::2])]

    for got, want in zip(program(fr.array(host)), program(host.copy()), strict=True):
        assert type(got) is fr.Array and fr.isscalar(got) == np.isscalar(want)
        np.testing.assert_allclose(np.asarray(got), want, 1e-12, strict=True)


def test_transposed_indices_are_checked(by_default):
    values, indices = fr.arange(9.0), fr.array(np.arange(20_000).reshape(100, 200) % 9)
    same(values[indices.T], np.asarray(indices).T * 1.0)
    indices[0, 0] = 9
    same(values[indices[1:].T], np.asarray(indices)[1:].T * 1.0)
    with pytest.raises(IndexError):
        values[indices.T]
