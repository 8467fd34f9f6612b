"""Sparse constructors, operators and solvers, with SciPy and dense algebra as the oracles."""

import mpmath
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg as theirs
from support import same, sample, strided

import fuseray as fr
from fuseray.sparse import linalg as ours


def scattered(shape, dtype=float, seed=0):
    return scipy.sparse.csr_array(sample(shape, dtype, seed) * (sample(shape, seed=seed + 9) > 1))


def symmetric(dtype=float):
    half = scattered((60, 60), dtype)
    return (
        (half + half.conj().T + scipy.sparse.diags_array(np.linspace(-9, 30, 60)))
        .astype(dtype)
        .tocsr()
    )


def same_matrix(got, want):
    assert got.format == want.format
    same(got.toarray(), want.toarray(), signed_zeros=False)


@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
@pytest.mark.many_kernels
def test_blocks_and_triangles(backend, format):
    hosts = [
        scattered(shape, dtype).asformat(format)
        for shape, dtype in (((5, 7), "f4"), ((5, 3), "f8"), ((0, 7), "f4"))
    ]
    arrays = [getattr(fr.sparse, f"{format}_array")(each) for each in hosts]
    for build in (
        lambda m, a, b, c: m.hstack([a, b]),
        lambda m, a, b, c: m.vstack([a, c, a], dtype=float),
        lambda m, a, b, c: m.block_array([[a, b], [None, b]], format="csr"),
        lambda m, a, b, c: m.block_diag([a, [[1, 2]], b]),
        lambda m, a, b, c: m.tril(a, 1),
        lambda m, a, b, c: m.triu(a, -1, "csc"),
    ):
        same_matrix(build(fr.sparse, *arrays), build(scipy.sparse, *hosts))
    with pytest.raises(ValueError, match=r"column 0 have different widths: \[3, 7\]"):
        fr.sparse.vstack(arrays)


@pytest.mark.many_kernels
def test_random_matrices(backend):
    dense = np.asarray(fr.sparse.random_array((200, 300), density=0.05, rng=1).toarray())
    assert np.count_nonzero(dense) == 3000 and abs(dense.sum() - 1500) < 70
    assert abs(np.count_nonzero(dense[:100, :150]) - 750) < 100
    same(fr.sparse.random_array((200, 300), density=0.05, rng=1, format="csr").toarray(), dense)
    full = fr.sparse.random_array(
        (2, 3), density=1, dtype="i2", data_sampler=lambda size: [7] * size
    )
    same(full.toarray(), np.full((2, 3), 7, "i2"))
    assert fr.sparse.random_array((0, 3), rng=np.random.default_rng(0)).nnz == 0


@pytest.mark.many_kernels
def test_operators(backend):
    a, x = sample((4, 4), complex), sample((4, 2), complex, 1)

    class Doubling(ours.LinearOperator):
        def __init__(self):
            super().__init__(float, (4, 4))

        def _matvec(self, x):
            return 2 * x

        _rmatvec = _matvec

    wrapped, adjoint = ours.aslinearoperator(fr.sparse.csr_array(a)), fr.array(a.conj().T)
    given = ours.LinearOperator((4, 4), fr.array(a).__matmul__, adjoint.__matmul__)
    combined, dense = (
        (1j * wrapped @ given.T - Doubling() ** 2).H / 2,
        (1j * a @ a.T - 4 * np.eye(4)).conj().T / 2,
    )
    assert combined.dtype == given.dtype == complex
    for got, want in (
        (combined @ x, dense @ x),
        (combined.rmatvec(x[:, 0]), dense.conj().T @ x[:, 0]),
        (x.T @ combined, x.T @ dense),
    ):
        same(got, want, atol=1e-13)
    with pytest.raises(ValueError, match=r"cannot multiply shape \(3,\)"):
        given @ np.ones(3)


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    ("name", "dtype"),
    [("bicgstab", "f8"), ("gmres", "f8"), ("minres", "f8"), ("bicgstab", "c16"), ("gmres", "c16")],
)
def test_solvers_take_scipys_steps(backend, name, dtype):
    matrix = (
        symmetric()
        if name == "minres"
        else scattered((60, 60), dtype) + 9 * scipy.sparse.eye_array(60)
    )
    b, scales = sample(60, dtype), scipy.sparse.diags_array(np.linspace(1, 2, 60))
    more = {"gmres": {"restart": 4}, "minres": {"shift": -30}}.get(name, {})
    for options in (
        {"maxiter": 3},
        {"x0": b * (name != "minres"), "M": scales, "rtol": 1e-8, **more},
    ):
        steps, known = [], []
        kind = {"callback_type": "x"} if name == "gmres" else {}
        want, info = getattr(theirs, name)(matrix, b, **options, **kind, callback=known.append)
        x, status = getattr(ours, name)(
            matrix, strided(b), **options, **kind, callback=steps.append
        )
        assert (status, len(steps)) == (info, len(known))
        same(x, want, atol=1e-11)
        # With no callback, a GPU goes on past the end and keeps its numbers to itself.
        x, status = getattr(ours, name)(matrix, strided(b), **options)
        same(x, want, atol=1e-11)
        assert status == info
    same(getattr(ours, name)(fr.sparse.eye_array(60), b)[0], b, atol=1e-14)
    assert getattr(ours, name)(matrix, 0 * b)[1] == 0 != getattr(ours, name)(matrix, np.nan * b)[1]


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    "options", [{"iter_lim": 4, "calc_var": True}, {"damp": 2, "x0": np.ones(9)}]
)
def test_least_squares(backend, options):
    matrix, b = scattered((40, 9)), sample(40)
    for got, want in zip(
        ours.lsqr(matrix, b, **options), theirs.lsqr(matrix, b, **options), strict=True
    ):
        np.testing.assert_allclose(got, want, rtol=1e-7, atol=1e-10)


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    ("which", "dtype"), [("LM", "f8"), ("SA", "f4"), ("BE", "f8"), ("LA", "c16")]
)
def test_eigenvalues(backend, which, dtype):
    matrix, near = symmetric(dtype), 3000 * np.finfo(dtype).eps
    values, vectors = ours.eigsh(matrix, 3, which=which)
    same(values, np.sort(theirs.eigsh(matrix, 3, which=which)[0]), atol=near)
    same(vectors * values, matrix @ np.asarray(vectors), atol=near)
    same(vectors.conj().T @ vectors, np.eye(3, dtype=dtype), atol=near)


@pytest.mark.many_kernels
def test_shifts_masses_and_repeated_eigenvalues(backend):
    matrix, mass = symmetric(), scipy.sparse.diags_array(np.linspace(1, 2, 60)).tocsr()
    known = scipy.linalg.eigvalsh(matrix.toarray(), mass.toarray())
    same(ours.eigsh(matrix, 2, mass, which="SA")[0], known[:2], atol=1e-12)
    same(
        ours.eigsh(matrix, 2, mass, sigma=5)[0],
        np.sort(known[np.argsort(abs(known - 5))[:2]]),
        atol=1e-12,
    )
    same(ours.eigsh(fr.sparse.eye_array(60), 3)[0], np.ones(3), atol=1e-14)
    ring = 2 * np.eye(60) - np.roll(np.eye(60), 1, 0) - np.roll(np.eye(60), -1, 0)
    same(ours.eigsh(ring, 1, which="SA")[0], [0.0], atol=1e-14)
    for which in ("LM", "SM", "LA", "SA"):
        options = {"which": which, "return_eigenvectors": False, "ncv": 60}
        same(ours.eigsh(matrix, 5, **options), theirs.eigsh(matrix, 5, **options), atol=1e-12)
    with pytest.raises(theirs.ArpackNoConvergence, match="of 3 values"):
        ours.eigsh(matrix, 3, which="SM", maxiter=1)


@pytest.mark.many_kernels
@pytest.mark.parametrize("shape", [(50, 30), (30, 50)])
def test_singular_values_and_norms(backend, shape):
    matrix = scattered(shape)
    (u, s, vh), known = ours.svds(matrix, 3), np.linalg.svd(matrix.toarray())
    same(s, known.S[2::-1], 1e-13)
    same(u * s @ vh, known.U[:, :3] * known.S[:3] @ known.Vh[:3], atol=1e-12)
    for order, axis in [(None, None), (2, None), (-1, (1, 0)), (np.inf, 0), (-np.inf, 1), (3, 1)]:
        got = ours.norm(fr.sparse.csc_array(matrix), order, axis)
        same(got, np.linalg.norm(matrix.toarray(), order, axis), 1e-13)


@pytest.mark.many_kernels
def test_a_gpu_runs_ahead_in_a_basis(gpu):
    host = symmetric() + 40 * scipy.sparse.eye_array(60)
    matrix, b = fr.sparse.csr_array(host), sample(60)
    known = np.linalg.eigvalsh(host.toarray())
    for _ in range(3):
        with fr.trace() as counts:
            values = ours.eigsh(matrix, 2, which="SA", ncv=8)[0]
        same(values, known[:2], atol=1e-11)
        x, info = ours.gmres(matrix, b, rtol=1e-12, restart=6)
        same(x, np.linalg.solve(host.toarray(), b), atol=1e-11)
    assert counts.replays and counts.waits < counts.replays + 6 and not info
    # Here a product falls into the span, which the steps after it cannot know.
    levels = fr.sparse.diags_array(np.arange(60.0) % 3 + 1)
    same(ours.eigsh(levels, 2, ncv=8)[0], [3.0, 3.0], atol=1e-13)
    same(ours.gmres(levels, b, rtol=1e-12)[0], b / (np.arange(60) % 3 + 1), atol=1e-13)


def test_a_direct_solution(backend):
    matrix, b = symmetric(), sample((60, 2))
    with fr.trace() as counts:
        x = ours.spsolve(fr.sparse.csr_array(matrix), b)
    same(x, np.linalg.solve(matrix.toarray(), b), atol=1e-10)
    assert counts.host_fallbacks == backend.is_gpu
    same(ours.spsolve(matrix, fr.sparse.csc_array(b)).toarray(), np.asarray(x), atol=1e-10)


@pytest.mark.many_kernels
@pytest.mark.parametrize("dtype", ["f8", "f4", "c16"])
def test_matrix_exponentials(backend, dtype):
    stack = sample((4, 5, 5), dtype) * np.array([0, 0.01, 1, 6], dtype)[:, None, None]
    for a in (
        stack,
        stack[1],
        np.array([[1, 1e8], [0, -1]], dtype),
        np.diag([-1e30, 0]).astype(dtype),
        np.array([[1e-3, 0], [1, -1e9]], dtype),
    ):
        with mpmath.workdps(30):
            each = [mpmath.expm(x.tolist()).tolist() for x in a.reshape(-1, *a.shape[-2:])]
        want = np.array(each, dtype).reshape(a.shape)
        got, size = fr.linalg.expm(strided(a)), abs(want).max((-1, -2), keepdims=True)
        same(got / size, want / size, atol=100 * np.finfo(dtype).eps)
    assert fr.isnan(fr.linalg.expm(stack * np.nan)).all() and fr.linalg.expm(stack[:0]).shape == (
        0,
        5,
        5,
    )
