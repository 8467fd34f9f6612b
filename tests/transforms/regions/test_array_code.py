"""Subscripts and NumPy's functions that regions do in their own loops, against NumPy's.

A few lines at a time make one function. At a second size it has code for any size. Values, dtypes,
layout, writes to the arguments and exceptions have to agree.
"""

import warnings

import numpy as np
import pytest
from loop_programs import define, difference

import fuseray as fr
from fuseray._transforms.regions import sites
from fuseray._transforms.regions.jit import with_policy
from fuseray._transforms.regions.native import variants
from fuseray._transforms.regions.tracing import calls

NAMES = "n, v, w, h, a, f, t, c, i, j, g, keep, s"


def arguments(n):
    """Small multiples of a quarter, so that sums are exact in any order."""
    random = np.random.default_rng(n)

    def numbers(*shape):
        return random.integers(-20, 20, shape) / 4

    v, w, h = numbers(n), numbers(2 * n)[::-2], numbers(n).astype("f4")
    a, f, t, c = numbers(n, n), numbers(n, n).T, numbers(n, 3, n), numbers(n) + 1j * numbers(n)
    i, j = random.integers(-n, n, n), random.integers(0, n, n).astype("u1")
    g, keep = random.integers(0, n, (n, 2)), np.arange(n) % 3 != 1
    return n, v, w, h, a, f, t, c, i, j, g, keep, numbers(3, 3) + 8 * np.eye(3)[::-1]


def outcome(function, n):
    given = arguments(n)
    with warnings.catch_warnings(action="ignore"):
        try:
            return function(*given), given
        except Exception as error:
            return (type(error), str(error)), given


def both(lines):
    """Return the plain and the compiled function. It gives the values of the expressions."""
    body = [e if "= " in e else f"r{at} = {e}" for at, e in enumerate(lines)]
    results = [f"r{at}" for at, each in enumerate(lines) if each != body[at]]
    text = "\n    ".join([f"def f({NAMES}):", *body, f"return [{', '.join(results)}]\n"])
    return define(text), fr.jit(define(text))


def check(text, sizes=(9, 21)):
    plain, compiled = both([each.strip() for each in text.replace("\n", ";").split(";")])
    for n in sizes:
        with fr.trace() as counts:
            got = outcome(compiled, n)
        assert difference(got, outcome(plain, n)) is None
    return counts.regions, got[0]


@pytest.fixture
def without_numpy(always, monkeypatch, tmp_path):
    """Fail if a function is called through NumPy, or a statement is left to Python."""

    def fail(*args, **_):
        pytest.fail(f"it is not compiled: {args[1:]}")

    monkeypatch.setattr(calls, "call_with_objects", fail)
    monkeypatch.setattr(calls.Machine, "leave_to_python", fail)


COMPILED = [
    # Reading by indices.
    "a[:, i]; f[:, j]; a[[1, n - 1]]; a[i, j]; f[g]; v[g.T]; w[i]; a[::-1, None, j[:2]]",
    "t[i, :, j]; t[i, 1, j]; t[1, :, j]; t[:, 2, g]; t[..., i]; t[:, None, 1, ..., j]",
    "a[np.arange(n), j]; a[np.ix_(i, j[:3])]; (a * 2)[[0, 1], [2, -1]]; a[i[:0]]; c[(0, 1),]",
    "a[keep]; f[:, keep]; a[keep, 1]; t[keep, 1:].sum(axis=0); t[:, :, v > 99]; t[t[..., 0] > 0]",
    "np.take(f, i, axis=1); v.take(g); v[::n // 4]; f[1::n // 3, ::n - 7]; v[n::n]",
    # Writing by indices.
    "v[i] = w; a[:, j] = f; f[i] = 2; t[i, 1, j] = h; c[g] = 1j; i[j] = v",
    "a[[0, n - 1]] = a[[n - 1, 0]]; v[j] = v; j[j] = 3; f[np.arange(n), i] -= 1",
    "a[np.ix_(i, j)] += f; t[keep] = t[keep] * 2; f[:, keep] = v[:, None]; v[1::n // 4] = 7",
    "_ = np.add.at(v, i, w); _ = np.maximum.at(a, (i, j), 1); _ = np.subtract.at(f, j, h)",
    "_ = np.add.at(h, g, 0.1); _ = np.add.at(i, i, i); _ = np.fill_diagonal(t[:, :, 1], 5)",
    # New arrays.
    "np.arange(-n, n, 2); np.arange(n, 0, -3); np.arange(1, 40, n); np.arange(0.1, n, 0.7)",
    "np.linspace(-1, v[0], n); np.linspace(0, 1, 7, endpoint=False); np.full_like(f, 3)",
    "np.eye(2, n); np.eye(n, k=-1, dtype=int); np.diag(h); np.diag([1.0, v[0]], 1)",
    "np.meshgrid(v, j[:3]); np.meshgrid(v, w, h, indexing='ij'); np.mgrid[:n, 1:8:3]",
    "np.column_stack([v, g, j]); np.append(v, 1); np.append(f, a); np.append(a, a[:1], axis=0)",
    "np.repeat(f, 2); np.repeat(t, n, axis=1); a[:, :1].repeat(3, 1); np.tile(v, (2, n))",
    "np.pad(a, 1); np.pad(j, (2, 0), constant_values=7); np.pad(a, ((1, 2), (3, 0)), 'edge')",
    "np.pad(a, (1, 3), mode='wrap'); np.pad(v, (2, 4), 'reflect'); np.pad(w, (3, 1), 'symmetric')",
    # Other shapes and places.
    "np.roll(f, (1, -n - 2), axis=(0, 1)); np.roll(a, (0, 1), (1, 0)); np.roll(a, 2, (0, 0))",
    "np.squeeze(t[:, :1]); t.swapaxes(0, -1); f.flatten(); t.reshape(-1, n); np.fliplr(a)",
    "f.reshape(-1); a[1:, 1:].ravel(); np.abs(c) < 2.5; abs(c / (i + 1)) >= v[0]",
    "v[:1].item(); i[0].item(); h[1].item(); keep[0].item(); np.real(c); np.imag(c); np.shape(t)",
    "np.where(keep); np.nonzero(f > 0); np.flatnonzero(f); (v > 99).nonzero()",
    # Element by element.
    "np.round(v / 3, 2); (h * 7).round(-1); np.round(v[0]); np.gradient(f, 0.3); np.gradient(h)",
    "np.isclose(v, w, atol=1); np.isclose(h, 0.5); np.allclose(a, a + 1e-9); np.isclose(v[0], 1)",
    "np.array_equal(i, j); np.array_equal(v, v + 0); np.clip(a, -1, 1, out=a); a.dot(w, out=v)",
    # Reductions and products.
    "np.min([v[0], n, h[1]]); np.argmax((v, w)); np.count_nonzero(a); np.trace(t[:, :, 0])",
    "np.linalg.norm(c); np.linalg.norm(f, np.inf, 0); np.linalg.norm([n, 1]); np.cross(s, v[:3])",
    "np.einsum('i,ij->j', v, a); np.einsum('ij,kj', f, f); np.einsum('ijk,i,k->j', t, h, i)",
    "np.einsum('i,j->ji', v, w); np.einsum('ij,ij', a, f); np.dot(a, 2); np.dot(0.0, v / 0)",
    "t[:, :, :3] @ s; s @ t; t @ v; t[..., :3] @ t[..., 3:6]; v[:3] @ t; np.inner(v, w)",
    "np.tensordot(t, g, 1); np.tensordot(t, f, ([0, 2], [1, 0])); np.dot(s, t); np.vdot(c, c + 1)",
    "np.convolve(v, w[:4]); np.convolve(i, h[:4], 'same'); np.correlate(w, [1, 2]); np.kron(s, a)",
    "np.correlate(v, w[:2], 'same'); a[:4].std(0, ddof=1); h.sum(dtype=float); np.add.reduce(f)",
    "np.logical_or.reduce([keep, v > 0]); np.cov(a[:, :4]); np.divide(v, w, out=v, where=keep)",
    "np.r_[1, h, 0.1]; np.c_[g, j]; np.select([a > 1, keep], [h, 2], -1); np.clip(v, 0, 1, v)",
    "np.split(f, [2, -1], 1); np.split(t, 3, axis=1); np.unravel_index(f.argmax(), f.shape)",
    "np.take_along_axis(f, g, 1); np.triu_indices(5, 1); np.block([[a, a], [a[:1], a[:1]]])",
    "np.nan_to_num(f / (a > 0)); np.atleast_1d(v); np.atleast_2d(w); np.maximum.accumulate(j)",
    "np.diff(f, 2); np.arange(n, dtype=float); np.clip(-0.0 * v, 0, 1); np.moveaxis(t, 0, -1)",
    "np.corrcoef(v[:8], j[:8]); v.astype(int); (w * 2.0**49).astype(int)",
    # Scans, searches and counts.
    "np.cumsum(h); j.cumsum(); np.cumsum(f, axis=1); np.cumprod(a, 0); keep.cumsum(); f.cumsum()",
    "np.median(a[:3, 1:4]); np.median(i[:4]); np.median([v[0], 1, h[2]]); np.ptp(f, 0)",
    "np.bincount(g[:, 0]); np.bincount(i + n, h, 50); np.argwhere(a > 1); np.where(n > 9, 1, v[0])",
    "np.histogram(v, 7); np.histogram(v, n, (-2, 3.0), weights=w)",
    "np.polyval([1, 2, 3], v); np.polyval(w[:3], 0.5); np.trapezoid(v, w); np.trapezoid(i, dx=2)",
    "np.average(v, weights=w * w); np.average(f, 1, w * w); np.average(f, 0); np.angle(v + 0j)",
    "np.searchsorted((v * v).cumsum(), a * a); np.arange(n).searchsorted(j[0], 'right')",
    "np.interp(f / (a > -4), j.cumsum() // 4, 1 / w); np.interp(0.3, [0, 1], [2, v[0]])",
]


@pytest.mark.parametrize("text", COMPILED)
def test_it_is_compiled_and_gives_what_numpy_gives(text, without_numpy, monkeypatch):
    if COMPILED.index(text) % 2:
        # Every other function is compiled for any size, and the rest for the one that they get.
        find = variants.find
        monkeypatch.setattr(variants, "find", lambda *args: find(*args[:2], None, *args[3:]))
    regions, result = check(text, [9])
    assert regions == 1 and type(result) is list


@pytest.mark.parametrize(
    "text",
    [
        "v[0] = 9; v[i + n // 2] = 1",
        "j[0], v[j] = 99, 1",
        "a[:, j + 5]",
        "a[keep[1:]]",
        "a[i, j[:2]]",
        "a[i] = t[0]",
        "v[::n - 9]",
        "_ = np.add.at(v, j + 5, 1)",
        "np.dot(a, a, out=f)",
        "np.squeeze(a, 0)",
        "np.repeat(v, 8 - n)",
        "t @ t",
        "np.linalg.inv(s * [1, 0, 1])",
        "np.linalg.solve(s, v[:2])",
        "np.bincount(i + n - 9)",
        "np.histogram(v / (n - 9))",
    ],
)
def test_bad_arguments_raise_what_numpy_raises(text, always):
    assert issubclass(check(text, (21, 9))[1][0], Exception)


@pytest.mark.parametrize(
    "text",
    [
        "a[i[::-1], j[::-1]] = w; v[g.T] = 1; f[[]]; f[g.T]; a[True]; v[::8 - n]",
        "np.pad(v, 12, 'wrap'); np.linspace(0, 1, n - 8); np.arange(1.0, 9 - n); np.tile(f, 2)",
        "np.fft.fft(v); np.fft.ifft(c); np.fft.fft(f, axis=0); np.fft.ifft2(t); np.fft.rfft(w)",
        "np.partition(np.arange(40.0), 30)[30]; f[:n - 8].reshape(-1); np.subtract.reduce(a)",
        "np.percentile(a, 90); np.quantile(v, 1.0); np.quantile(w, 0.37); np.percentile(v, 0)",
        "np.sort(v); w[:4].argsort(); np.argsort(j); np.sort(h * v[::-1]); np.sort(v / v)",
        "np.searchsorted(v, w); np.interp(a, v, w); np.median(a); np.median(v / 0 * 0)",
        "np.linalg.det(a[:3, :1] * v[:3]); np.linalg.inv(s[:2, :1] * v[:2] + 1e-9 * s[1:, 1:])",
    ],
)
def test_what_is_left_to_numpy_is_right(text, always):
    assert type(check(text)[1]) is list


def test_large_matrices_are_added_up_in_bands(always):
    check("v @ a; a.sum(axis=0); a[1:].max(axis=0, keepdims=True); t @ a", [204])


def test_long_rows_are_reduced_side_by_side(without_numpy):
    def reduced(a, v):
        return a @ v, a.argmax(1), (a > 19).any(1)

    random = np.random.default_rng(0)
    a, v = random.integers(-999, 21, (437, 613)) / 1, random.integers(-9, 9, 613) / 4
    assert difference(fr.jit(reduced)(a, v), reduced(a, v)) is None


@pytest.mark.parametrize("order", [2, 3, 6])
@pytest.mark.parametrize("stack", [(), (2, 7)])
def test_small_matrices_are_solved_as_accurately_as_by_lapack(order, stack, without_numpy):
    def solved(a, b):
        return np.linalg.inv(a), np.linalg.det(a), np.linalg.solve(a, b), np.linalg.solve(a, a)

    random = np.random.default_rng(order)
    a, b = random.normal(size=(*stack, order, order)), random.integers(1, 9, order)
    with fr.trace() as counts:
        results = fr.jit(solved)(a, b)
    assert counts.regions
    for got, expected in zip(results, solved(a, b), strict=True):
        assert type(got) is type(expected) and got.strides == expected.strides
        bound = 4 * order * np.finfo(float).eps * np.linalg.cond(a).max() * abs(expected).max()
        assert abs(got - expected).max() <= bound


def test_rolls_extremes_and_masks_in_rows_of_many_vectors(always):
    text = """np.roll(a, 1, 1) - np.roll(np.roll(a, -2, 1), 1, 0); np.roll(v, 3).dot(np.roll(w, -1))
        a.argmax(); f.argmin(); a.argmin(0); a.argmax(1); (v / (h * 0 + keep) * 0).argmax()
        np.full(n, -np.inf).argmax(); (j // 9).argmin(); h.sum(); c.sum(); a[a > f] = 3; v > w"""
    check(text, (64, 75))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_small_powers_are_within_one_step_of_the_c_librarys(dtype, without_numpy):
    def powers(x):
        return x**3, x**-2, x**12, x**1.5, x**-1.5, x**-7, x**2.5

    info, random = np.finfo(dtype), np.random.default_rng(0)
    ends = np.array([0, 1, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal])
    sizes = [*ends, *random.random(2000) * 3, *2 ** random.uniform(info.minexp, info.maxexp, 9000)]
    x = np.outer([1, -1], sizes).astype(dtype)
    with np.errstate(all="ignore"):
        for got, exact in zip(fr.jit(powers)(x), powers(x.astype(np.longdouble)), strict=True):
            expected = exact.astype(dtype)
            is_near = abs(got - expected) <= abs(np.spacing(expected))
            is_same = (got == expected) & (np.signbit(got) == np.signbit(expected))
            assert (is_same | (is_near & (got != expected)) | np.isnan(got) & np.isnan(exact)).all()


def test_integers_of_any_size_are_divided_exactly(without_numpy):
    def divided(a, b):
        return a // b, a % b, a % 10

    powers = 2 ** np.arange(63)
    a = np.concatenate([powers - 1, powers, -powers, -powers - 1, np.arange(-9, 9), [-(2**63)]])
    for b in np.array([7, -3, 1, -1, 0, 2**50 - 1, -(2**50), 2**62 + 1]):
        with np.errstate(all="ignore"):
            assert difference(fr.jit(divided)(a, b), divided(a, b)) is None


def test_a_histogram_of_many_blocks_with_values_on_its_edges(without_numpy):
    def counted(x, weights):
        return np.histogram(x, 70, (-0.7, 1.4), weights=weights)

    random = np.random.default_rng(0)
    edges = np.linspace(-0.7, 1.4, 71)
    near = np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), [np.nan, np.inf, -1e300]
    x = random.permutation(np.concatenate([random.normal(size=140_000), edges, *near]))
    weights = random.random(len(x))
    assert difference(fr.jit(counted)(x, weights), counted(x, weights)) is None


def test_turns_with_temporary_arrays_run_on_all_cores(either_mode):
    def nearest(x, found):
        for i in range(len(x)):
            apart = abs(x - x[i])
            apart[i] = np.inf
            found[i] = apart.argmin()

    x, sites_met = np.random.default_rng(0).random(1000), []
    got, expected = np.zeros((2, len(x)), int)
    with_policy(nearest, sites.Policy(is_eager=True, sites=sites_met))(x, got)
    nearest(x, expected)
    assert (got == expected).all()
    assert any(each.record.is_parallel for site in sites_met for each in site.variants)


def test_a_result_of_numpys_may_have_any_length_without_leaving_the_region(always):
    def summed(x):
        total = 0.0
        for limit in x:
            few = x[x <= limit]
            total += np.sort(few)[0] + np.unique_values(few).sum()
        return total

    x, compiled = np.arange(30.0), fr.jit(summed)
    for _ in range(3):
        with fr.trace() as counts:
            assert compiled(x) == summed(x)
    assert counts.regions == 1


def test_copyto(without_numpy):
    check("x = np.copyto(a, v); y = np.copyto(h[1:], h[:-1]); z = np.copyto(v, i)")


def test_a_vector_that_is_assigned_to_one_it_overlaps(always):
    check("a[:, -1] = a[1]; f[2] = f[:, 0]; v[: n // 2] = v[1::2]; v[::2] = v[: (n + 1) // 2]")


def test_a_selection_for_the_next_statement(always):
    def spoil(x):
        x[:] = 0
        return 1

    def means(x, out):
        for i in range(len(out)):
            chosen = x[x > i]
            out[i] = chosen.mean()
        chosen = x[x > 2]
        return_value = spoil(x) + chosen
        return return_value, out

    with warnings.catch_warnings(action="ignore"):
        results = [each(np.arange(6.0), np.zeros(7)) for each in (fr.jit(means), means)]
    assert difference(*results) is None


def test_all_cores_gather_and_scatter_by_a_long_mask(without_numpy):
    def moved(x, mask):
        kept = x[mask]
        x[mask] = kept[::-1]
        return x, kept, np.flatnonzero(mask)

    x = np.random.default_rng(0).random(250_001)
    mask = (x < 0.5) | (np.arange(len(x)) % 1000 < 300)
    assert all(map(np.array_equal, fr.jit(moved)(x.copy(), mask), moved(x, mask)))
