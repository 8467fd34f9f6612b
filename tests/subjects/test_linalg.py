"""Factorisations are judged by their residuals, and what is unique by NumPy and SciPy."""

import numpy as np
import pytest
import scipy.linalg
from support import agree, agree_in_every_form, same, sample

import fuseray as fr
from fuseray import linalg

every_dtype = pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
squares = pytest.mark.parametrize("shape", [(12, 12), (2, 3, 5, 5), (1, 1), (2, 260, 260)], ids=str)
rectangles = pytest.mark.parametrize(
    "shape", [(12, 7), (7, 12), (3, 6, 4), (2, 35, 40), (1, 1)], ids=str
)


def close(dtype, shape):
    return dict.fromkeys(("rtol", "atol"), 30 * max(shape) * float(np.finfo(dtype).eps))


def regular(shape, dtype):
    """Return well-conditioned matrices whose LU factors need exchanges of rows."""
    return (np.linalg.qr(sample(shape, dtype)).Q * np.linspace(1, 2, shape[-1])).astype(dtype)


def check_orthonormal(columns):
    q = np.asarray(columns)
    identity = np.broadcast_to(np.eye(q.shape[-1]), (*q.shape[:-2], q.shape[-1], q.shape[-1]))
    np.testing.assert_allclose(q.conj().mT @ q, identity, **close(q.dtype, q.shape))


def check_product(want, *factors):
    assert all(each.flags.c_contiguous for each in factors if isinstance(each, fr.Array))
    got, *rest = map(np.asarray, factors)
    for each in rest:
        got = got @ each
    assert got.dtype == want.dtype
    np.testing.assert_allclose(got, want, **close(want.dtype, want.shape))


@every_dtype
@squares
def test_solve_invert_and_determinant(backend, shape, dtype):
    def program(xp, a, b):
        solve, vector = xp.linalg.solve, b.reshape(-1)[: shape[-1]]
        scaled = a / 1.47
        return [
            *(solve(a, b), solve(a, vector), solve(a, xp.stack([b, -b])), xp.linalg.inv(a)),
            *(xp.linalg.det(scaled), *xp.linalg.slogdet(scaled), a),
        ]

    b = sample((*shape[:-1], 3), dtype)
    agree_in_every_form(program, regular(shape, dtype), b, **close(dtype, shape))


@every_dtype
@squares
def test_triangular_and_lu_solves(backend, shape, dtype):
    a, b = regular(shape, dtype), sample((*shape[:-1], 2), dtype)
    heavy = (a / 8 + np.eye(shape[-1])).astype(dtype)
    factors = linalg.lu_factor(a)
    for trans in (0, 1, 2):
        want = np.linalg.solve((a, a.mT, a.conj().mT)[trans], b)
        same(linalg.lu_solve(factors, b, trans), want, **close(dtype, shape))
        same(linalg.lu_solve(scipy.linalg.lu_factor(a), b, trans), want, **close(dtype, shape))
        options = {"trans": trans, "lower": trans == 1, "unit_diagonal": trans == 2}
        want = scipy.linalg.solve_triangular(heavy, b, **options)
        same(linalg.solve_triangular(heavy, b, **options), want, **close(dtype, shape))


@every_dtype
@squares
def test_cholesky_and_spectra(backend, shape, dtype):
    a = regular(shape, dtype)
    positive = a @ a.conj().mT
    for upper, read in ((False, np.tril(positive)), (True, np.triu(positive))):
        agree(lambda xp, x, u=upper: xp.linalg.cholesky(x, upper=u), read, **close(dtype, shape))
        values, vectors = linalg.eigh(read, "LU"[upper])
        same(values, np.linalg.eigvalsh(positive), **close(dtype, shape))
        same(linalg.eigvalsh(read, "LU"[upper]), np.asarray(values), **close(dtype, shape))
        check_orthonormal(vectors)
        check_product(positive, vectors * values[..., None, :], vectors.conj().mT.copy())
    for matrix in (a, np.triu(a) / 8 + np.diag(np.arange(shape[-1], dtype=dtype)) / shape[-1]):
        values, vectors = map(np.asarray, linalg.eig(matrix))
        want = np.linalg.eigvals(matrix)
        assert values.dtype == vectors.dtype == want.dtype
        check_product(vectors * values[..., None, :], matrix, vectors)
        np.testing.assert_allclose(np.linalg.norm(vectors, axis=-2), 1, **close(dtype, shape))
        for found in (values, np.asarray(linalg.eigvals(matrix))):
            gaps = abs(found[..., None] - want[..., None, :])
            assert max(gaps.min(-1).max(), gaps.min(-2).max()) < close(dtype, shape)["atol"]


@every_dtype
@rectangles
def test_lu_qr_and_svd(backend, shape, dtype):
    a, rank = sample(shape, dtype), min(shape[-2:])
    p, lower, upper = linalg.lu(a)
    check_product(a, p, lower, upper)
    check_product(a, *linalg.lu(a, permute_l=True))
    same(lower, np.tril(lower), signed_zeros=False)
    same(upper, np.triu(upper), signed_zeros=False)
    same(linalg.lu(a, p_indices=True)[0], np.asarray(p).argmax(-1).astype("i4"))
    for mode in ("reduced", "complete"):
        q, r = linalg.qr(a, mode)
        assert [q.shape, r.shape] == [each.shape for each in np.linalg.qr(a, mode)]
        check_orthonormal(q)
        check_product(a, q, np.triu(r))
    same(abs(linalg.qr(a, "r")), abs(np.linalg.qr(a, "r")), **close(dtype, shape))
    for full in (False, True):
        u, s, vh = linalg.svd(a, full)
        assert [u.shape, s.shape, vh.shape] == [each.shape for each in np.linalg.svd(a, full)]
        check_orthonormal(u)
        check_orthonormal(vh.mT)
        check_product(a, u[..., :rank] * s[..., None, :], vh[..., :rank, :].copy())
    same(linalg.svdvals(a), np.linalg.svdvals(a), **close(dtype, shape))


@pytest.mark.many_kernels
@every_dtype
def test_least_squares_rank_and_condition(backend, dtype):
    def program(xp, tall, b):
        flat, la = xp.concatenate([tall[:, :3], 2 * tall[:, :2]], 1), xp.linalg
        return [
            *(*la.lstsq(tall, b), *la.lstsq(flat, b[:, 0], 1e-5), *la.lstsq(tall.T, b[:5])),
            *(la.pinv(tall), la.pinv(flat, 1e-5), la.pinv(xp.stack([tall.T, flat.T]), rtol=None)),
            *(la.matrix_rank(xp.stack([tall, flat])), la.matrix_rank(tall, 3.0)),
            *(la.cond(tall), la.cond(tall, -2), la.cond(tall[:5] + 4 * xp.eye(5, dtype=dtype), 1)),
        ]

    agree(program, sample((12, 5), dtype), sample((12, 2), dtype, 1), **close(dtype, (12,)))
    stack, b = sample((3, 9, 4), dtype), sample(9, dtype)
    want = np.stack([np.linalg.lstsq(each, b)[0] for each in stack])
    same(linalg.lstsq(stack, b)[0], want, **close(dtype, (12,)))
    assert linalg.cond(np.ones((3, 3), dtype), 1) == np.inf


@pytest.mark.many_kernels
def test_small_singular_values_are_dropped_as_numpy_drops_them(backend):
    def program(xp, powers, y, flat):
        lstsq, steep = xp.linalg.lstsq, xp.diag(xp.array([2, 1e-20, 1]))
        return [
            *(*lstsq(powers, y), xp.linalg.pinv(flat)),
            *(lstsq(steep, y[1:4], rcond)[0] for rcond in (None, 0, 2)),
        ]

    x, flat = np.linspace(0, 1, 20000, dtype="f4"), np.tile(np.float32([0, 1, 0, 2]), (5, 1))
    agree(program, np.vander(x, 6).astype("f4"), np.sin(3 * x), flat, rtol=1e-6, atol=1e-7)
    with pytest.raises(ValueError, match="not both"):
        linalg.pinv(flat, 1e-3, rtol=1e-2)


@pytest.mark.many_kernels
def test_a_hermitian_svd_reads_what_eigh_reads(backend):
    a = sample((5, 5), "c16")
    a[0, 4] = np.nan
    agree(lambda xp, a: xp.linalg.svd(a, compute_uv=False, hermitian=True), a, rtol=1e-12)


@pytest.mark.many_kernels
@pytest.mark.parametrize("dtype", ["f4", "c16", "i2"])
def test_norms(backend, dtype):
    def program(xp, x):
        norm = xp.linalg.norm
        return [
            *(norm(x), norm(x, keepdims=True), xp.linalg.vector_norm(x, axis=(0, 2), ord=3)),
            *(norm(x, order, 1) for order in (None, 0, 1, 2, -1.5, np.inf, -np.inf)),
            *(norm(x, order, (2, 0), True) for order in ("fro", "nuc", 1, -1, 2, -2, np.inf)),
            xp.linalg.matrix_norm(x, ord=-np.inf),
        ]

    x = sample((5, 6, 7), dtype)
    agree(program, x, rtol=2e-6 if dtype == "f4" else 1e-13)
    same(linalg.matrix_norm(x, ord=(2, 1)), np.linalg.norm(x, axis=1).sum(1), rtol=2e-6)


@pytest.mark.many_kernels
@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (2, 0, 0)], ids=str)
def test_empty_matrices(backend, shape):
    def program(xp, a):
        la = xp.linalg
        return [
            *(la.inv(a), la.det(a), la.cholesky(a), la.solve(a, a), la.pinv(a), *la.slogdet(a)),
            *(*la.qr(a), *la.svd(a), *la.eigh(a), *la.eig(a)),
        ]

    agree(program, np.zeros(shape))
    assert [each.shape for each in linalg.lu(np.zeros(shape))] == [shape] * 3


@pytest.mark.many_kernels
@pytest.mark.parametrize("batch", [(), (3,)])
def test_singular_and_indefinite_matrices_raise(backend, batch):
    a = np.broadcast_to(np.eye(4), (*batch, 4, 4)).copy()
    a.reshape(-1)[-1] = 0
    for function in (
        lambda: linalg.solve(a, np.ones(4)),
        lambda: linalg.inv(a),
        lambda: linalg.cholesky(a),
        lambda: linalg.solve_triangular(a, np.ones(4)),
        lambda: linalg.lu_solve(linalg.lu_factor(a), np.ones(4)),
        lambda: linalg.svd(a * np.nan),
        lambda: linalg.eig(a * np.nan),
        lambda: linalg.inv(a[..., :3]),
        lambda: linalg.det(np.ones(3)),
    ):
        with pytest.raises(np.linalg.LinAlgError):
            function()
    agree(lambda xp, a: [xp.linalg.det(a), *xp.linalg.slogdet(a)], a)
    with pytest.raises(ValueError, match="pivots"):
        linalg.lu_solve((np.eye(2), [0, 2]), np.ones(2))
    with pytest.raises(TypeError, match="float16"):
        linalg.inv(a.astype("f2"))


def test_only_opencl_leaves_factorisations_to_the_host(device):
    with fr.trace() as counts:
        linalg.inv(regular((5, 5), "f4"))
    assert counts.host_fallbacks == (device.language == "opencl")


@pytest.mark.many_kernels
def test_a_stack_longer_than_a_library_takes_at_once(device):
    host = sample((3, 22_000, 3, 3))
    host += host.mT.copy()
    values, vectors = fr.linalg.eigh(fr.array(host))
    same(values, np.linalg.eigvalsh(host), atol=1e-12)
    same((vectors * values[..., None, :]) @ vectors.mT, host, atol=1e-12)
    same(
        fr.linalg.svdvals(fr.array(host[..., :2, :])),
        np.linalg.svdvals(host[..., :2, :]),
        atol=1e-12,
    )
    for name in ("det", "inv", "cholesky"):
        heavy = host + 20 * np.eye(3)
        same(
            getattr(fr.linalg, name)(fr.array(heavy)), getattr(np.linalg, name)(heavy), 1e-12, 1e-14
        )
