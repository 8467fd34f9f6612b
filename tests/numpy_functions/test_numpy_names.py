"""NumPy's convenience functions give NumPy's results."""

import io
from collections import deque
from fractions import Fraction

import numpy as np
import pytest
from support import agree, agree_in_every_form, same, sample

import fuseray as fr

EXACT = {
    "append": lambda xp, x: [xp.append(x, [1.5, 2]), xp.append(x, x[:1], 0), xp.append(x[:0], 3)],
    "delete": lambda xp, x: [
        *(xp.delete(x, -1, 1), xp.delete(x, [0, 2, 2], 0), xp.delete(x, slice(1, None, 3))),
        *(xp.delete(x, x[0] > 0, 1), xp.delete(x, [], 0)),
    ],
    "insert": lambda xp, x: [
        *(xp.insert(x, 2, 7), xp.insert(x, 1, x[:, 0], 1), xp.insert(x, [1], x[:, :2], 1)),
        *(xp.insert(x[0], [6, -1, 0, 0], [1, 2, 3, 4]), xp.insert(x, slice(0, 3), 9, 0)),
    ],
    "block": lambda xp, x: [
        xp.block([[x, x[:, :1]], [x[0], 5]]),
        xp.block([1, x[0]]),
        xp.block([[[x]], [[x]]]),
    ],
    "turn": lambda xp, x: [
        *(xp.rot90(x, k) for k in range(-1, 4)),
        *xp.hsplit(x, 2),
        *xp.vsplit(x, 2),
    ],
    "choose": lambda xp, x: [
        *(xp.select([x > 50, x[0] < 0], [x, 0.5], -1), xp.choose(x % 3, [x, 1.5, x[0]])),
        *(xp.choose(x, [1, 2], mode="wrap"), xp.resize(x, (5, 7)), xp.resize(x[:0], 2)),
    ],
    "joiners": lambda xp, x: [
        *(xp.r_[x[0], 0, 1:4], xp.r_[x, x], xp.r_[-1:1:5j, 2.5], xp.r_["1,2,0", x[0], x[1]]),
        *(xp.c_[x[:, 0], x, 0:4], xp.r_["0,2", x[0], x[1]], x[xp.s_[1:, ::2]]),
    ],
    "grids": lambda xp, x: [
        *(xp.mgrid[:3, 2:9:3], xp.mgrid[0:1:5j, :2], *xp.ogrid[:2, -1:1:3j], xp.mgrid[1:2:0.25]),
        *(xp.fromfunction(lambda i, j: i - 2 * j, (3, 4), dtype=int), x[xp.ix_([3, 0], x[0] > 0)]),
    ],
    "indices": lambda xp, x: [
        *(*xp.diag_indices(3), *xp.tril_indices(4, -1, 3), *xp.triu_indices(3, 1)),
        *(*xp.unravel_index(abs(x), (5, 4, 6)), *xp.unravel_index(x.argmax(), x.shape, "F")),
        xp.ravel_multi_index((x, x[0]), (7, 5), ("wrap", "clip"), "F"),
        xp.ravel_multi_index(([1, 2], [0, 3]), (3, 4)),
        xp.ravel_multi_index((-1, x[:0]), (3, 0)),
    ],
    "windows": lambda xp, x: [
        xp.lib.stride_tricks.sliding_window_view(x, (2, 3)).sum((2, 3)),
        xp.lib.stride_tricks.sliding_window_view(x, (2, 3), (1, 1)),
        xp.lib.stride_tricks.as_strided(x.copy(), (3, 5), (16, 4)),
    ],
    "flat": lambda xp, x: [
        x.flat[7],
        x.T.flat[[1, -2]],
        x.flat[3:20:4],
        xp.array(list(x[:2].flat)),
    ],
    "parts": lambda xp, x: [
        *(
            *xp.modf(x / 4),
            *xp.modf(x / 0),
            xp.isposinf(x / 0),
            xp.isneginf(x / 0),
            (fr.fix if xp is fr else np.trunc)(x / 7),
        ),
        *(
            xp.isreal(x + 1j * (x > 0)),
            xp.iscomplex(x),
            xp.vander(x[0], 3),
            xp.polyval([2, 0, 1], x),
        ),
    ],
    "lines": lambda xp, x: [
        xp.apply_along_axis(lambda v: v.max(), 0, x),
        xp.apply_along_axis(lambda v, n: xp.outer(v[:n], v), 0, x, 2),
        xp.vectorize(lambda a, b: a if a > b else 0.5 * b, otypes=[float])(x, x[0]),
    ],
    "pad": lambda xp, x: [
        *(xp.pad(x, (2, 1), mode) for mode in ("maximum", "mean", "median", "linear_ramp")),
        xp.pad(x, 2, "minimum", stat_length=((2, 3), (1, 9))),
        xp.pad(x, ((3, 0), (1, 4)), "linear_ramp", end_values=(5, -8)),
        *(xp.pad(x, (9, 2), mode, reflect_type="odd") for mode in ("reflect", "symmetric")),
    ],
}


@pytest.mark.many_kernels
@pytest.mark.parametrize("name", EXACT)
def test_exact_functions(backend, name):
    agree_in_every_form(EXACT[name], sample((4, 6), "i4"))


@pytest.mark.many_kernels
def test_formulas(backend):
    def program(xp, x, y):
        return [
            *(
                xp.logspace(0, 3, 7),
                xp.logspace(x[:2], 2, 4, False, 2, axis=1),
                xp.sinc(x),
                xp.sinc(0),
            ),
            *(xp.geomspace(1, 1000, 4), xp.geomspace(-2, -(x[:2] ** 2), 5), xp.geomspace(1j, 8, 4)),
            *(f(n) for f in (xp.hamming, xp.hanning, xp.blackman) for n in (0, 1, 8)),
            *(
                xp.trapezoid(y),
                xp.trapezoid(y, x, axis=0),
                xp.trapezoid(y, y, axis=0),
                xp.trapezoid(x, dx=0.1),
            ),
            *(xp.unwrap(9 * y, axis=0), xp.unwrap((9 * x).astype(int), period=4), xp.unwrap(x[:0])),
            *(xp.polyfit(x, y, 3), *xp.polyfit(x, y[:, 0], 2, w=abs(x), cov=True)),
            *xp.polyfit(x, y, 1, full=True)[:4],
        ]

    agree(program, sample(20), sample((20, 3), seed=1), rtol=1e-12, atol=1e-14)
    roots = np.array([-3, 0, 7, 1e30, np.inf])
    same(fr.nth_root(roots**7, 7), roots, rtol=3e-16)
    assert np.isnan(np.asarray(fr.nth_root([-4.0], [2]))).all()


@pytest.mark.many_kernels
def test_functions_that_write(backend):
    def program(xp, x):
        copies = [x.copy() for _ in range(6)] + [xp.zeros((7, 3)), x[::-1].T]
        xp.copyto(copies[0], 5, where=x > 0)
        xp.copyto(copies[1][1:], x[0])
        xp.put(copies[2], [0, -1, 30], [7, 8], "clip")
        xp.putmask(copies[3], x > 0, [1, 2, 3])
        xp.place(copies[4], x > 0, [1, 2, 3])
        xp.fill_diagonal(copies[5][:, 1:], [7, 8, 9])
        xp.fill_diagonal(copies[6], 4, wrap=True)
        copies[7].flat[1::5] = [0, 1]
        copies[7].flat[2] = 55
        return [*copies, x]

    agree(program, sample((4, 6), "i4"))


def test_assigning_a_shape(backend):
    x = fr.arange(20_000)
    column, before = x[::100], x + 1
    x.shape, column.shape = (100, -1), (2, 100)
    x[1, 0] = -1
    assert (x.shape, before.shape, int(column[0, 2]), int(x[99, 199])) == (
        (100, 200),
        (20_000,),
        -1,
        19_999,
    )
    with pytest.raises(AttributeError, match="reshape"):
        x.T.shape = (-1,)


def test_questions(backend):
    x = fr.arange(30_000.0)
    assert fr.isscalar(x[0]) and fr.isscalar(x.sum()) and not fr.isscalar(fr.asarray(1))
    assert fr.iscomplexobj(x * 1j) and fr.isrealobj(x) and fr.isrealobj([1])
    assert fr.shares_memory(x, x[5:9]) and not fr.shares_memory(x, x.copy())
    assert fr.may_share_memory(x[::2], x[1::2]) and not fr.shares_memory(x[::2], x[1::2])
    assert [(at, int(n)) for at, n in fr.ndenumerate([[4], [5]])] == [((0, 0), 4), ((1, 0), 5)]
    assert fr.array2string(x[:2] / 3, precision=2) == "[0.   0.33]" and x.flags["C_CONTIGUOUS"]
    assert (f"{x[3]:.2f}", repr(x[:2]), [0] * fr.arange(3)[2]) == (
        "3.00",
        "Array([0., 1.])",
        [0, 0],
    )
    fr.testing.assert_allclose(x / 3 * 3, x)
    with pytest.raises(AssertionError):
        fr.testing.assert_array_equal(x, x + 1)


def test_files(backend, tmp_path):
    host = sample((3, 4))
    x = fr.array(host).T
    fr.save(tmp_path / "x.npy", x)
    fr.savez(tmp_path / "x.npz", x, second=x * 2)
    fr.savetxt(tmp_path / "x.csv", x, delimiter=",", header="a,b,c")
    same(fr.load(tmp_path / "x.npy"), host.T)
    same(fr.loadtxt(tmp_path / "x.csv", delimiter=","), host.T)
    same(fr.genfromtxt(io.StringIO("1,\n2,3"), delimiter=","), np.array([[1, np.nan], [2, 3]]))
    same(fr.frombuffer(x.tobytes()), host.T.ravel())
    with fr.load(tmp_path / "x.npz") as archive:
        assert sorted(archive) == ["arr_0", "second"]
        same(archive["second"], 2 * host.T)


@pytest.mark.parametrize(
    ("error", "cause", "work"),
    [
        (TypeError, "dtype <U1", lambda x: fr.array(["a"], device="cpu")),
        (TypeError, "dtype object", lambda x: fr.asarray(x, object, device="cpu")),
        (TypeError, "datetime64", lambda x: fr.zeros(2, "M8[s]", device="cpu")),
        (ValueError, "inverted_cdf", lambda x: fr.quantile(x, 0.5, weights=x)),
        (ValueError, "stat_length", lambda x: fr.pad(x, 1, stat_length=2)),
        (ValueError, "leaves the array", lambda x: fr.as_strided(x, (7,), (8,))),
        (ValueError, "leaves the array", lambda x: fr.as_strided(x, (2,), (-8,))),
        (ValueError, "out of bounds", lambda x: fr.unravel_index([6], (2, 3))),
        (IndexError, "out of bounds", lambda x: fr.insert(x, 7, 0)),
        (IndexError, "out of", lambda x: fr.delete(x, [6])),
        (TypeError, "cannot cast", lambda x: fr.copyto(x, 1j)),
        (ValueError, "not 'K'", lambda x: x.reshape(-1, order="K")),
        (ValueError, "one value", lambda x: x.fill(x)),
        (ValueError, "one boolean", lambda x: fr.delete(x, True)),
        (ValueError, "two axes", lambda x: fr.vsplit(x, 2)),
        (ValueError, "no values", lambda x: fr.place(x, x > 0, [])),
        (OverflowError, "uint8", lambda x: fr.r_[x.astype("u1"), -1]),
    ],
)
def test_refusals(cpu, error, cause, work):
    with pytest.raises(error, match=cause):
        work(fr.ones(6))


@pytest.mark.many_kernels
def test_a_scalar_is_not_changed_through_what_is_made_of_it(backend):
    def program(xp, x):
        scalars = [x[0], x.sum(), x[::2][1]]
        for s in scalars:
            arrays = xp.asarray(s), xp.atleast_1d(s), *xp.broadcast_arrays(s)
            for array in (*arrays, s.reshape(1), s[None], s[...]):
                array[...] = 0
            for other in (s.copy(), s.T, xp.squeeze(s), xp.nan_to_num(s), s.imag, s.view()):
                before = other
                other += 1
                assert other == before + 1
        return scalars

    agree(program, sample(40_000, "i4"))
    assert repr(fr.asarray([1 / 3])[0]) == f"Array({1 / 3})"


@pytest.mark.many_kernels
def test_orders(backend):
    def program(xp, x):
        assert x.T.tobytes("A") == x.tobytes() and x.T.flags["F"] and x.flags.contiguous
        made = x.T.copy("A"), xp.zeros_like(x.T, order="A"), xp.empty_like(x.T, order="A")
        assert all(each.flags.f_contiguous for each in (*made, xp.ndarray((2, 3), order="f")))
        return x.T.flatten("K"), x.ravel("f"), xp.broadcast_to(x, (2, 4, 6)).ravel("K")

    agree(program, sample((4, 6)))


def test_comparing_with_a_sequence_of_ones_own(backend):
    class Squares:
        def __len__(self):
            return 3

        def __getitem__(self, at):
            return range(3)[at] ** 2

    agree(lambda xp, x: (x == Squares(), x != Squares()), np.arange(3))


@pytest.mark.many_kernels
def test_old_habits(backend):
    def program(xp, x):
        halves, small, mask = (x / 2).astype("f4"), x.astype("u1"), x > 0
        return [
            *(x == None, x != None, x[0] == deque(x[0].tolist()), x.flat == x.flat[1]),  # noqa: E711
            *(x == "text", x != b"", x == object(), x == Fraction(int(x[0, 0])), x != {}),
            *(x[range(0)], xp.roll(x, 1.0), *xp.split(x, len(x) / 2), x.astype(None)),
            *(mask**2, xp.power(mask, 2), xp.choose(mask, [halves, 1.0]), xp.pad(mask, 1, "mean")),
            xp.choose(mask, (0, small)),
            xp.isclose(x, 50, rtol=[1] * 6),
            xp.power(2, x % 5 - 2, out=xp.zeros_like(x), where=x % 5 > 1),
            xp.clip(halves, 0, 9, x.copy(), where=mask, casting="unsafe"),
            xp.clip(x, 0, 9, dtype="f8"),
            xp.add.reduceat(x, [0, 2], out=xp.zeros((2, 6))),
            *xp.divmod(x, 7, out=(halves.copy(), None)),
            *xp.modf(halves, x * 0.0, x * 0.0),
            xp.vectorize(otypes=[float])(lambda n: n % 2)(x),
        ]

    agree(program, sample((4, 6), "i4"))
    x = fr.ones((2, 2))
    same(fr.pad(x, {-1: (1, 2)}), np.pad(np.ones((2, 2)), ((0, 0), (1, 2))))
    assert fr.geomspace(np.float32(1), np.float32(4), 3).dtype == np.float64
    assert not fr.array_equal(x, None)
    fr.testing.assert_equal([x, {"a": x[0, 0]}], [x, {"a": 1}])


@pytest.mark.many_kernels
def test_numpy_arrays_are_written_to(backend):
    """SciPy gives NumPy's arrays to a program whose `np` is fuseray."""

    def program(xp, x):
        hosts = [np.full((4, 4), np.nan) for _ in range(10)]
        xp.fill_diagonal(hosts[0], x[0])
        xp.copyto(dst=hosts[1], src=x, where=x > 0)
        xp.put(hosts[2], x.argmax(), 1)
        xp.putmask(hosts[3], x > 0, 1)
        xp.place(hosts[4], x > 0, [1, 2])
        xp.nan_to_num(hosts[5], copy=False)
        xp.add.at(hosts[5], xp.zeros(2, int), 1)
        assert xp.add(x, 1, out=hosts[6], where=x > 0) is hosts[6]
        assert xp.clip(x, 0, 9, hosts[7]) is hosts[7]
        np.sum(x, 0, None, hosts[8][1])
        hosts[9][...] = 2
        hosts[9] @= x
        return [xp.asarray(each) for each in hosts]

    agree(program, sample((4, 4), "i4"))


@pytest.mark.many_kernels
def test_aliases_and_layouts(backend):
    def program(xp, x):
        turned = xp.matrix_transpose(x)
        rows, columns = xp.ascontiguousarray(turned), xp.asfortranarray(x)
        assert rows.flags.c_contiguous and columns.flags.f_contiguous and xp.asanyarray(x) is x
        assert xp.can_cast(x.dtype, "i8") and not xp.can_cast(x.dtype, "f4")
        return [
            *(xp.amax(x, 0), xp.amin(x), xp.atleast_2d(x[0]), rows, columns),
            *(xp.linalg.matrix_transpose(x), xp.fromiter(range(5), "i2")),
        ]

    host = sample((4, 6), "i4")
    agree_in_every_form(program, host)
    assert fr.array_str(fr.array(host)) == np.array_str(host)


@pytest.mark.many_kernels
def test_raw_and_compressed_files(backend, tmp_path):
    host = sample(50, "f4")
    fr.array(host).tofile(tmp_path / "raw")
    same(fr.fromfile(tmp_path / "raw", "f4", offset=8), host[2:])
    fr.savez_compressed(tmp_path / "packed.npz", x=fr.array(host) * 2)
    with np.load(tmp_path / "packed.npz") as packed:
        np.testing.assert_array_equal(packed["x"], host * 2)
