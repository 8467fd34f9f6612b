"""NumPy's rarer functions and methods, its flags, and the names that are NumPy's own."""

import ctypes
import importlib
import io
import pickle
import sys

import numpy as np
import pytest
from support import agree, agree_in_every_form, run_python, same, sample

import fuseray as fr

SIZES = pytest.mark.parametrize("size", [6, 20_000])


def fill_with_widths(line, widths, axis, options):
    line[: widths[0]] = options["start"] + axis
    line[len(line) - widths[1] :] = line.max()


PROGRAMS = {
    "bits": lambda xp, x: [
        *(xp.packbits(x > 0), xp.packbits(x % 2, 0, "little"), xp.packbits(x[:0], 1)),
        *(xp.unpackbits(x.astype("u1"), 1, -3), xp.unpackbits(x.astype("u1"), 0, 40, "little")),
    ],
    "divisors": lambda xp, x: [
        *(xp.gcd(x, x[::-1]), xp.lcm(x, 12), xp.gcd.reduce(x * 6, 1), xp.gcd(x[:0], 0)),
        xp.lcm(x.astype("i1"), x[0].astype("i1")),
    ],
    "frexp": lambda xp, x: [*xp.frexp(x / 7), *xp.frexp(x / 0), *xp.frexp(x.astype("f2") / 2**15)],
    "shapes": lambda xp, x: [
        *(xp.rollaxis(x[None], 2), xp.rollaxis(x[None], 0, 3), *xp.dsplit(x[None], 2)),
        *(xp.diagflat(x[:2, :2], -1), xp.ediff1d(x), xp.ediff1d(x[0], [1, 2], x[0, 0])),
        *(xp.trim_zeros(xp.pad(x, 2)), xp.trim_zeros(xp.pad(x, 1), "b", 1), xp.trim_zeros(x * 0)),
    ],
    "indices": lambda xp, x: [
        *(*xp.tril_indices_from(x, 1), *xp.triu_indices_from(x), *xp.diag_indices_from(x[:, :4])),
        *xp.mask_indices(3, xp.triu, 1),
    ],
    "functions": lambda xp, x: [
        xp.piecewise(x, [x < 0, x > 9], [abs, lambda part: part * 2, 7]),
        xp.apply_over_axes(xp.sum, x[None], [0, -1]),
        xp.pad(x, ((1, 2), (2, 1)), fill_with_widths, start=5),
    ],
    "conversions": lambda xp, x: [
        *(xp.real_if_close(x + 1e-15j), xp.real_if_close(x + 1e-9j), xp.sort_complex(x)),
        *(xp.asarray_chkfinite(x, "f4"), xp.require(x, "f8", "FW"), x.copy().getfield("i2", 2)),
        xp.array([xp.array_equiv(x[:1], x[0]), xp.array_equiv(x, x[0]), xp.array_equiv(x, x.T)]),
    ],
    "products": lambda xp, x: [
        xp.matmul(x[None], x[None], axes=[(1, 2), (2, 1), (0, 2)]),
        xp.matmul(x, x[:, 0], axes=[(1, 0), 0, 0]),
        xp.array(xp.einsum("ij,kj", x, x, order="F").strides),
    ],
    "series": lambda xp, x: [
        xp.polynomial.polynomial.polyval(x, x[:3, :2]),
        xp.polynomial.polynomial.polyval(x[0], x, tensor=False),
        xp.polynomial.polynomial.polyvalfromroots(x[0, :3], x[1, :3]),
        xp.polynomial.polynomial.polyvander(x, 2),
        xp.polynomial.chebyshev.chebgrid2d(x[0, :2], x[1, :2], x[:2, :2]),
    ],
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.many_kernels
def test_values(backend, name):
    check = agree_in_every_form if name in ("bits", "divisors") else agree
    check(PROGRAMS[name], np.arange(-11, 13, dtype=np.int32).reshape(4, 6) ** 3 % 101 - 30)


def test_windows_and_tensor_systems(backend):
    def program(xp, a, b):
        windows = [xp.bartlett(n) for n in (0, 1, 6, 7)] + [xp.kaiser(n, 8) for n in (0, 1, 9)]
        return [*windows, xp.i0(b), xp.linalg.tensorsolve(a, b), xp.linalg.tensorinv(a)]

    agree(program, sample((2, 3, 6)) + 9 * np.eye(6).reshape(2, 3, 6), sample((2, 3)), rtol=1e-12)


REFUSED = """
packbits(x); unpackbits(i); unpackbits(i.astype("u1"), count=-99); gcd(x, 2); rollaxis(x, 0, 3)
dsplit(x, 2); trim_zeros(i, "x"); ediff1d(i, to_end=0.5); asarray_chkfinite(x / 0)
require(x, requirements="CF"); piecewise(i, [i > 0], [1, 2, 3]); diag_indices_from(x)
pad(x, 0, "maximum", stat_length=0); pad(x, 1, "mean", stat_length=-1); nanmean(x, dtype=int)
nanstd(x, 0, out=i); hstack(iter(x)); stack(iter(x)); insert(i, x[0], 1); delete(i, [True])
unravel_index([], (2, 3)); searchsorted(i, 0, sorter=x[0]); array([[1]], ndmax=1); choose(x, [1])
matmul(x, x, axes=[0, 0, 0]); array(x, copy="never"); linalg.tensorsolve(x, i)
dot(x, x.T, xp.ones((2, 2)).T); einsum("i", i, casting="any"); frexp(x, out=x); modf(x, out=(x,))
"""


def test_what_numpy_refuses(backend):
    for call in REFUSED.strip().replace("\n", "; ").split("; "):
        errors = []
        for xp in (np, fr):
            names = {"xp": xp, "x": xp.ones((2, 3)), "i": xp.arange(3)}
            with (
                pytest.raises((TypeError, ValueError, IndexError)) as error,
                np.errstate(all="ignore"),
            ):
                eval("xp." + call, names)
                pytest.fail(f"{xp.__name__} takes {call}")
            errors.append(error.type)
        assert issubclass(errors[1], errors[0]), call


WRITES = "x[0] = 1; x[:] = 1; x[::2][0] = 1; x += 1; x[x > 0] = 1; x[[0]] = 1; x.fill(1); x.sort()"
WRITES += (
    "; fr.add(x, 1, out=x); fr.put(x, 0, 1); x.T[...] = 1; x.flat[0] = 1; np.asarray(x)[0] = 1"
)


@SIZES
@pytest.mark.parametrize("is_view", [False, True])
def test_a_read_only_array_refuses_every_write(backend, size, is_view):
    x = fr.arange(size + 0.0)[:] if is_view else fr.arange(size + 0.0)
    x[0] = x[0]
    earlier = x[1:]
    x.flags.writeable = False
    for write in WRITES.split("; "):
        with pytest.raises(ValueError, match="read-only"):
            exec(write, {"x": x, "fr": fr, "np": np})
    earlier[0] = -1
    assert x.copy().flags["W"] and not x[1:].flags.writeable
    x.setflags(write=True)
    x[2] = -2
    same(x, np.r_[0.0, -1, -2, 3:size])


def test_read_only_memory_stays_so(cpu):
    host = np.zeros(3)
    host.flags.writeable = False
    for x in (fr.asarray(host, copy=False), fr.frombuffer(bytes(8))):
        with pytest.raises(ValueError, match="read-only"):
            x.setflags(write=True)


@SIZES
def test_resizing_in_place(backend, size):
    x = fr.arange(size) * 2
    before, part = x + 1, x[1:]
    with pytest.raises(ValueError, match="views"):
        x.resize(3, refcheck=False)
    del part
    for shape in [(2, 15_000), (5,), (2, 4)]:
        wanted = np.asarray(x).copy()
        wanted.resize(shape, refcheck=False)
        x.resize(*shape)
        same(x, wanted)
    same(before, np.arange(size) * 2 + 1)


@SIZES
def test_memory_and_pickles(cpu, size):
    x = fr.zeros(size, np.uint8) + 1
    ctypes.memset(x.ctypes.data, 7, 2)
    x.dump(file := io.BytesIO())
    assert pickle.loads(file.getvalue())[:3].tolist() == [7, 7, 1]
    assert file.getvalue() == x.dumps() and sys.getsizeof(x) > size
    x[1:5].view(np.int32)[0] = 0
    fr.ndarray(1, np.uint8, x, 5)[0] = 9
    assert x[:6].tolist() == [7, 0, 0, 0, 0, 9]


def test_a_subclass_of_ndarray_is_numpys(backend):
    class Tagged(fr.ndarray):
        def __new__(cls, values, tag):
            made = fr.asarray(values).view(cls)
            made.tag = tag
            return made

        def __array_finalize__(self, parent):
            self.tag = getattr(parent, "tag", None)

    result = fr.sqrt(Tagged([4.0, 9], "m") * fr.ones(2))
    assert type(result) is Tagged and result.tag == "m"
    assert type(result.view(fr.ndarray)) is np.ndarray and result.tolist() == [2, 3]


def test_an_object_may_give_fuserays_array_as_its_own(backend):
    class Holder:
        def __array__(self, dtype=None, copy=None):
            return held

        def __array_wrap__(self, result, context, return_scalar):
            return context[0], result.tolist()

    held = fr.arange(3)
    assert fr.asarray(Holder()) is held and fr.array(Holder()) is not held
    assert fr.add(held, Holder()) == (fr.add, [0, 2, 4])


def test_no_write_to_the_flat_elements_is_lost(cpu):
    x = fr.zeros((2, 3))
    np.asarray(x.flat)[4] = 1
    assert x[1, 1] == 1 and not np.asarray(x.T.flat).flags.writeable


def test_every_name_of_numpy_resolves():
    for path in ("", ".linalg", ".fft", ".random", ".testing", ".lib", ".polynomial.polynomial"):
        theirs, ours = (importlib.import_module(top + path) for top in ("numpy", "fuseray"))
        names = set(theirs.__all__) - {"core", "f2py"}
        assert not [name for name in names if not hasattr(ours, name)]
    assert fr.nditer is np.nditer and not hasattr(fr, "no_such_name")
    assert fr.random.bit_generator is np.random.bit_generator
    program = """
        import fuseray.ma.core, fuseray.lib.recfunctions as ours, numpy.lib.recfunctions as theirs
        from fuseray.typing import NDArray
        import numpy
        print(ours is theirs, fuseray.ma.core is numpy.ma.core, NDArray is numpy.typing.NDArray)
    """
    assert run_python(program).stdout.split() == ["True"] * 3
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("fuseray.no_such_module")


def test_numpys_own_functions_take_fuserays_arrays(backend):
    same(fr.polyadd(fr.array([1, 2]), fr.array([3])), np.array([1, 5]))
    same(fr.poly1d([1, 2])(fr.arange(3)), np.array([2, 3, 4]))
    assert fr.isfortran(fr.ones((2, 3)).T) and fr.common_type(fr.arange(2)) is np.float64


@pytest.mark.parametrize("bits", [None, np.random.PCG64, "legacy"])
def test_scipy_takes_the_generators(backend, bits):
    from scipy import sparse, stats

    def draws():
        if bits == "legacy":
            rng = fr.random.RandomState(1)
        else:
            rng = fr.random.default_rng(bits(1) if bits else 1)
        rng = pickle.loads(pickle.dumps(rng))
        matrices = [sparse.random_array((9, 9), density=0.5, rng=rng).toarray() for _ in "ab"]
        assert (matrices[0] != matrices[1]).any()
        return np.r_[np.asarray(stats.norm.rvs(size=3, random_state=rng)), matrices[0][0]]

    assert np.array_equal(draws(), draws())


def test_pandas_takes_masks(backend):
    pd = pytest.importorskip("pandas")
    table, mask = pd.DataFrame({"a": [5, 6, 7]}), fr.arange(3) != 1
    for chosen in (table[mask].a, table.iloc[mask].a, table.loc[mask, "a"], table.a[mask]):
        assert chosen.tolist() == [5, 7]
    table["kept"] = mask
    assert type(table.kept.values) is np.ndarray
