"""Sparse arrays, against SciPy's."""

import operator
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg
from support import ROOT, pending, run_python, same, sample, strided

import fuseray as fr
from fuseray import sparse

every_format = pytest.mark.parametrize("format", ["csr", "csc", "coo"])


def untidy(format, shape=(23, 31), dtype="f8", index="i4", seed=0, count=150):
    """Return SciPy's array and fuseray's, with duplicates, unsorted entries and empty lines."""
    rng = np.random.default_rng(seed)
    lines, across = shape[::-1] if format == "csc" else shape
    major = np.sort(rng.integers(1, lines - 1, count)).astype(index)
    minor, data = rng.integers(0, across, count).astype(index), sample(count, dtype, seed)
    parts = (data, minor, np.searchsorted(major, range(lines + 1)).astype(index))
    parts = (data, (major[::-1], minor)) if format == "coo" else parts
    ours = getattr(sparse, format + "_array")(parts, shape)
    return getattr(sp, format + "_array")(parts, shape, copy=True), ours


def check(got, want):
    assert sparse.issparse(got) == sp.issparse(want)
    if sp.issparse(want):
        stored = got.to_scipy()
        assert np.allclose(stored.toarray(), want.toarray(), atol=1e-5)
        got, want = got.toarray(), want.toarray()
    eps = np.finfo(want.dtype).eps if want.dtype.kind in "fc" else 0
    same(got, want, rtol=30 * eps, atol=30 * eps)


@every_format
@pytest.mark.parametrize("index", ["i4", "i8"])
@pytest.mark.many_kernels
def test_construction_and_conversion(backend, format, index):
    theirs, ours = untidy(format, index=index)
    assert (ours.format, ours.shape, ours.nnz, ours.dtype) == (format, theirs.shape, 150, "f8")
    for target in ("csr", "csc", "coo"):
        kind, converted = getattr(sparse, target + "_array"), ours.asformat(target)
        for made in (
            converted,
            kind(theirs),
            kind(ours),
            kind(theirs.toarray()),
            kind(theirs.todia()),
        ):
            assert made.format == target
            check(made, theirs)
        assert (converted.row if target == "coo" else converted.indices).dtype == index
        check(kind((3, 4), dtype="f4"), sp.csr_array((3, 4), dtype="f4"))
    check(pickle.loads(pickle.dumps(ours)), theirs)
    check(ours.to_device("cpu").T, theirs.T)
    ours.sum_duplicates()
    theirs.sum_duplicates()
    same(ours.data, theirs.data, rtol=1e-14)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16", "i2", "?"])
@pytest.mark.parametrize(("format", "index"), [("csr", "i4"), ("csc", "i8"), ("coo", "i4")])
def test_products(device, format, index, dtype):
    (theirs, ours), (other, our_other) = (untidy(format, (23, 31), dtype, index, n) for n in (0, 1))
    for form in (fr.array, pending, strided):
        for columns in ((), (1,), (3,), (37,)):
            x, y = sample((31, *columns), dtype), sample((23, *columns), dtype)
            check(ours @ form(x), theirs @ x)
            check(ours.T.conj() @ form(y), theirs.T.conj() @ y)
            check(form(y.T) @ ours, y.T @ theirs)
    check(ours @ our_other.T, theirs @ other.T)
    assert (ours.T @ our_other).to_scipy().has_canonical_format


@pytest.mark.many_kernels
@every_format
def test_mixed_and_empty_products(backend, format):
    theirs, ours = untidy(format, dtype="f4")
    x, nothing = sample(31, "c16"), sp.csr_array((31, 4))
    check(fr.matmul(ours, x).astype("c8"), (theirs @ x).astype("c8"))
    check((x.real @ ours.T).astype("f4"), (x.real @ theirs.T).astype("f4"))
    check(ours @ np.ones((31, 0)), theirs @ np.ones((31, 0)))
    check(ours @ nothing, theirs @ nothing)
    check(sparse.csr_array(nothing) @ np.ones(4), np.zeros(31))
    check(sparse.csr_array([[1.0, 0]]) @ sparse.csr_array([[0], [1.0]]), sp.csr_array((1, 1)))
    with pytest.raises(ValueError, match="shapes"):
        ours @ np.ones(23)


@pytest.mark.many_kernels
@every_format
def test_element_wise_work(backend, format):
    (a, our_a), (b, our_b) = untidy(format), untidy("csr", dtype="c16", seed=1)
    dense = sample(a.shape)
    for op in (operator.add, operator.sub, operator.mul):
        check(op(our_a, our_b), op(a, b))
        check(op(our_a, fr.array(dense)), op(a, dense))
        check(op(dense, our_a), op(dense, a))
        check(op(fr.array(dense[0]), our_a), op(dense[0], a))
    for program in (
        lambda a: a / dense, lambda a: 2 * a / 3, lambda a: -a, abs, lambda a: a**2,
        lambda a: a.astype("i1"), lambda a: a.sum(), lambda a: a.sum(0), lambda a: a.sum(-1),
        lambda a: a.diagonal(), lambda a: a.diagonal(-4), lambda a: a.diagonal(20),
        lambda a: a != 2 * a, lambda a: a + 0,
    ):  # fmt: skip
        check(program(our_a), program(a))
    assert (our_a - our_a).nnz == 0
    with pytest.raises(NotImplementedError, match="fill"):
        our_a + 1


@pytest.mark.many_kernels
@every_format
@pytest.mark.parametrize("dtype", ["?", "u1"])
def test_duplicates_are_added_in_the_results_dtype(backend, format, dtype):
    (theirs, ours), x = untidy(format, (5, 5), dtype), sample(5)
    for program in (lambda a: a @ x, lambda a: x @ a, lambda a: a * 2.5, lambda a: a / 2):
        wide = theirs.copy()
        wide.data = wide.data.astype(float)
        check(program(ours), program(wide))
    assert ours.sum(0).tolist() == wide.sum(0).tolist()
    check(ours.astype(float), wide)
    check(ours + np.ones((5, 5)), wide.toarray() + 1)
    assert ours.sum() == theirs.toarray().sum()


@pytest.mark.many_kernels
def test_float16_is_multiplied_but_never_held(backend):
    (theirs, ours), x = untidy("csr", dtype="i1"), sample(31, "f2")
    check(ours.tocoo().tocsr() @ x, theirs.tocoo().tocsr() @ x)
    for work in (lambda: ours * x, lambda: sparse.eye_array(3, dtype="f2")):
        with pytest.raises(ValueError, match="float16"):
            work()


@pytest.mark.many_kernels
def test_a_diagonal_takes_memory_for_itself_alone(backend):
    wide = sparse.csr_array(([np.inf, 2j], ([0, 1], [0, 2])), (2, 2**40))
    assert [wide.diagonal(k).tolist() for k in (0, 1, -2)] == [[np.inf, 0], [0, 2j], []]


@pytest.mark.many_kernels
@every_format
def test_data_can_change_but_the_pattern_cannot(backend, format):
    (theirs, ours), x = untidy(format), sample(23)
    view, copy = ours.T, ours.tocsr(copy=True)
    before = view @ x, copy.T @ x
    for each in (ours, theirs):
        each.data *= 2
        each.data[:9] = 0
        each *= 3
    check(view @ x, theirs.T @ x)
    check(ours @ sample(31), theirs @ sample(31))
    check(copy.T @ x, np.asarray(before[0]))
    ours.eliminate_zeros()
    assert ours.nnz == np.count_nonzero(theirs.toarray())
    with pytest.raises(ValueError, match="read-only"):
        copy.indices[0] = 99
    for part in ours.coords if format == "coo" else (ours.indices, ours.indptr):
        part.base[:3] = 10**6
    check(ours.T @ x, theirs.T @ x)
    check(ours, theirs)


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (([1, 2], [0, 3], [0, 1, 2]), "indices holds 3"),
        (([1, 2], [0, -1], [0, 1, 2]), "indices holds -1"),
        (([1, 2], [0, 2**32], [0, 1, 2]), "indices holds"),
        (([1, 2], [0, 1], [0, 3, 2]), "falls"),
        (([1, 2], [0, 1], [1, 1, 2]), "from 1 to 2"),
        (([1, 2], [0, 1], [0, 1, 5]), "from 0 to 5"),
        (([1, 2], [0, 1], [0, 2]), "indptr has 2"),
        (([1, 2], [0], [0, 1, 2]), "data has shape"),
        (([1, 2], [0.5, 1], [0, 1, 2]), "integers"),
        (([1, 2], ([0, 2], [0, 1])), "row holds 2"),
        (([1, 2], ([0, 1], [0])), "shapes"),
        ([1, 2], "two axes"),
        ((), "give"),
        ((3, 4), "is given for"),
    ],
)
def test_malformed_parts_are_refused(backend, parts, cause):
    with pytest.raises(ValueError, match=cause):
        sparse.csr_array(parts, (2, 3))


def laplacian(module, n):
    line = module.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n))
    return module.kron(line, module.eye_array(n)) + module.kron(module.eye_array(n), line)


@pytest.mark.many_kernels
def test_constructors(backend):
    check(laplacian(sparse, 5), laplacian(sp, 5))
    check(sparse.eye_array(3, 5, k=1), sp.eye_array(3, 5, k=1))
    check(sparse.diags_array([1j, 2], offsets=-1), sp.diags_array([1j, 2], offsets=-1))


@pytest.mark.many_kernels
@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_cg_takes_scipys_steps(backend, dtype):
    matrix, b = laplacian(sp, 12).tocsr(), sample(144, dtype)
    jacobi = sp.diags_array(np.linspace(0.2, 0.3, 144))
    for options in ({}, {"maxiter": 5}, {"x0": b, "rtol": 0, "atol": 1e-3}, {"M": jacobi}):
        want, info = scipy.sparse.linalg.cg(matrix, b, **options)
        for given in (sparse.csr_array(matrix), matrix.toarray(), sparse.csc_array(matrix).dot):
            x, status = sparse.linalg.cg(given, b, **options)
            same(x, want, atol=1e-9)
            assert status == info
    same(sparse.linalg.cg(sparse.eye_array(144), b)[0], b, atol=1e-14)
    same(sparse.linalg.cg(matrix, 0 * b, b)[0], 0 * b, signed_zeros=False)
    assert sparse.linalg.cg(matrix, 1e200 * b)[1] > 0


@pytest.mark.many_kernels
@pytest.mark.parametrize("name", ["cg", "bicgstab", "minres"])
def test_solvers_seldom_wait_and_replay_their_steps(gpu, name):
    matrix, b = laplacian(sp, 40).tocsr(), sample(1600)
    own = sparse.csr_array(matrix)
    fr.memory.release()
    for scale in (1, 2):
        with fr.trace() as counts:
            x, info = getattr(sparse.linalg, name)(own, scale * b, rtol=0, maxiter=64)
        want = getattr(scipy.sparse.linalg, name)(matrix, scale * b, rtol=0, maxiter=64)[0]
        assert info == 64 and counts.waits <= 6
        # Rounding leads BiCGSTAB along another way to the same solution.
        left, known = (np.linalg.norm(matrix @ np.asarray(y) - scale * b) for y in (x, want))
        assert left < (100 if name == "bicgstab" else 1.001) * known
    assert counts.replays >= 7


def test_the_poisson_example(tmp_path):
    script, picture = ROOT / "examples" / "poisson.py", tmp_path / "poisson.png"
    printed = run_python(script, "--size", 40, "-o", picture).stdout
    assert float(printed.split("error")[1].split()[0]) < 0.02 and picture.stat().st_size > 9999


@pytest.mark.many_kernels
def test_a_product_under_vmap(device):
    (theirs, ours), x = untidy("csr"), sample((3, 31))
    check(fr.vmap(lambda row: ours @ row)(fr.array(x)), x @ theirs.T)


@pytest.mark.many_kernels
@every_format
def test_methods_under_their_other_names(backend, format):
    theirs, ours = untidy(format, dtype="c16")
    for method in ("conjugate", "transpose", "todense", "tocsc", "tocoo"):
        check(getattr(ours, method)(), getattr(theirs, method)())
    check(ours.multiply(ours).power(2), theirs.multiply(theirs).power(2))
    coo = ours.tocoo()
    check(sparse.coo_array((coo.data, (coo.row, coo.col)), coo.shape), theirs)
    assert isinstance(coo, sparse.sparray) and (coo.ndim, coo.device) == (2, backend)
