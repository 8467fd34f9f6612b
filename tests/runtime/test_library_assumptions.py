"""What fuseray relies on where NVIDIA's manuals are silent, or its release notes list faults."""

import os

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from support import agree, same, sample

import fuseray as fr
from fuseray import linalg
from fuseray._runtime import libraries

pytestmark = pytest.mark.many_kernels
one_and_many = pytest.mark.parametrize("batch", [(), (5,)], ids=["one", "many"])


@pytest.fixture
def dirty(device, monkeypatch):
    """Fill all new memory with ones, which read as NaN or as a failed status."""
    take = device.pool.take

    def soiled(nbytes):
        storage = take(nbytes)
        device.copy_in(storage, np.full(storage.nbytes, 255, np.uint8))
        return storage

    monkeypatch.setattr(device.pool, "take", soiled)


def shifted(host):
    """Return a dense view that starts one element into its memory."""
    return fr.array(np.r_[host.ravel()[:1], host.ravel()])[1:].reshape(host.shape)


def positive(shape, dtype):
    a = sample(shape, dtype)
    return a @ a.conj().mT / shape[-1] + np.eye(shape[-1], dtype=dtype)


def check_spectrum(a, values, vectors):
    values, vectors = np.asarray(values), np.asarray(vectors)
    rebuilt = (vectors * values[..., None, :]) @ vectors.conj().mT
    np.testing.assert_allclose(rebuilt, a, atol=1e-4 * abs(a).max())


@one_and_many
def test_outputs_and_workspaces_need_not_be_clean(dirty, batch):
    def program(xp, a):
        la = xp.linalg
        return [
            *(a @ a, la.inv(a), la.cholesky(a), la.svdvals(a), abs(la.qr(a).Q)),
            *(xp.sort(la.eigvals(a).real), xp.fft.fft(a, 131), xp.fft.irfft2(a)),
        ]

    for side in (6, 40):
        a = positive((*batch, side, side), "c8")
        agree(program, a, atol=2e-4)
        check_spectrum(a, *linalg.eigh(a))


@pytest.mark.parametrize("shape", [(70, 33), (1, 1), (1, 9), (9, 1)], ids=str)
def test_sparse_products_take_dirty_memory_any_start_and_any_size(dirty, shape):
    dense = sample(shape, "f4")
    dense[1::3] = 0
    theirs = sp.csr_array(dense)
    ours = fr.sparse.csr_array((shifted(theirs.data), theirs.indices, theirs.indptr), shape)
    for columns in ((), (4,), (33,)):
        x = sample((shape[1], *columns), "f4")
        same(ours @ shifted(x), dense @ x, atol=1e-4)
    square = (ours @ ours.T).to_scipy()
    assert square.has_canonical_format and np.allclose(square.toarray(), dense @ dense.T, atol=1e-4)


def test_sparse_matrices_whose_entries_never_meet(dirty):
    corner = fr.sparse.csr_array([[0.0, 1.0], [0.0, 0.0]])
    assert (corner @ corner).indptr.tolist() == [0, 0, 0]


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_dense_operands_may_start_anywhere(device, dtype):
    a = np.rint(sample((3, 64, 64), dtype))
    same(shifted(a) @ shifted(a).mT, a @ a.mT, signed_zeros=False)
    same(shifted(a[0]) @ shifted(a[1]), a[0] @ a[1], signed_zeros=False)
    same(fr.fft.rfft2(shifted(a)), np.fft.rfft2(a), atol=1e-3)


@one_and_many
@pytest.mark.parametrize("side", [2, 70])
def test_a_nan_is_never_factorised_away(device, batch, side):
    for place in ((0, 0), (-1, 0), (0, -1), (-1, -1)):
        a = positive((*batch, side, side), "f8")
        a[(..., *place)] = np.nan
        assert fr.isnan(linalg.lu_factor(a)[0]).any((-2, -1)).all()


@one_and_many
def test_the_other_triangle_and_an_imaginary_diagonal_are_not_read(device, batch):
    a = positive((*batch, 6, 6), "c16")
    given = np.where(np.tri(6), a + 1j * np.eye(6), np.nan)
    check_spectrum(a, *linalg.eigh(given))
    check_spectrum(a, *linalg.eigh(given.conj().mT, "U"))
    same(linalg.cholesky(given), np.linalg.cholesky(a), atol=1e-13)
    given, b = np.where(np.tri(6, k=-1), a, np.nan), a[..., :2]
    want = scipy.linalg.solve_triangular(a, b, lower=True, unit_diagonal=True)
    same(linalg.solve_triangular(given, b, lower=True, unit_diagonal=True), want, atol=1e-13)


@one_and_many
@pytest.mark.parametrize("scale", [0, 1e-30, 1e30])
def test_spectra_of_any_scale(device, batch, scale):
    a = positive((*batch, 6, 6), "f4") * np.float32(scale)
    agree(lambda xp, a: [xp.linalg.svdvals(a), xp.linalg.eigvalsh(a)], a, rtol=1e-5)


@one_and_many
def test_singular_vectors_are_orthonormal_at_low_rank(device, batch):
    a = np.ones((*batch, 7, 5), "f4")
    u, s, vh = map(np.asarray, linalg.svd(a))
    assert np.allclose((u[..., :5] * s[..., None, :]) @ vh, a, atol=1e-5)
    assert all(np.allclose(x @ x.mT, np.eye(x.shape[-1]), atol=1e-5) for x in (u, vh))


def test_more_right_hand_sides_and_products_than_a_grid_has_rows(device):
    a, b = positive((2, 2, 2), "f8"), sample((2, 2, 600_000))
    same(linalg.solve(a, b), np.linalg.solve(a, b), atol=1e-12)
    same(linalg.solve(a[0], b[0]), np.linalg.solve(a[0], b[0]), atol=1e-12)
    stack = sample((70_000, 5, 5))
    agree(lambda xp, x: x @ x, stack, atol=1e-12)


def test_stacks_of_spectra_without_the_batched_routine(cuda, monkeypatch):
    a = positive((3, 40, 40), "c8")
    check_spectrum(a, *linalg.eigh(a))
    monkeypatch.setattr(libraries.library(cuda, "solver"), "_batches_spectra", False)
    check_spectrum(a, *linalg.eigh(a))


def test_a_stack_that_jacobis_method_fails_on_is_decomposed_another_way(cuda, monkeypatch):
    def failing(*buffers):
        cuda.copy_in(buffers[-1].storage, np.ones(3, np.int32))

    monkeypatch.setattr(libraries.library(cuda, "solver"), "small_svd", failing)
    agree(lambda xp, a: xp.linalg.svdvals(a), sample((3, 6, 4)), rtol=1e-12)


@pytest.mark.skipif("FUSERAY_HUGE" not in os.environ, reason="FUSERAY_HUGE is not set")
def test_a_system_of_more_elements_than_32_bits_count(cuda):
    side, rng = 47_000, fr.random.default_rng(0)
    heavy = rng.standard_normal((side, side), "f4") + 1000 * fr.eye(side, dtype="f4")[::-1]
    x = rng.standard_normal(side, "f4")
    same(linalg.solve(heavy, (heavy * x).sum(1)), np.asarray(x), atol=1e-2)
