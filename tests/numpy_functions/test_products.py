"""Matrix products, `einsum` and their relatives."""

import numpy as np
import pytest
from support import DTYPES, agree, agree_in_every_form, same, sample

import fuseray as fr

SHAPES = [
    ((37, 70), (70, 133)),
    ((70,), (70,)),
    ((9, 70), (70,)),
    ((70,), (3, 70, 5)),
    ((3, 9, 7), (7, 5)),
    ((2, 1, 9, 7), (3, 7, 5)),
    ((50, 3), (3, 3)),
    ((4, 1, 9), (4, 9, 1)),
    ((0, 7), (7, 5)),
    ((4, 0), (0, 5)),
    ((0, 4, 7), (7, 5)),
]


def close(dtype):
    return dict.fromkeys(("rtol", "atol"), 40 * np.finfo(dtype).eps) if dtype.kind in "fc" else {}


@pytest.mark.parametrize(("left", "right"), SHAPES)
def test_matmul_of_every_shape(backend, left, right):
    for dtype in map(np.dtype, ("f4", "i4")):
        a, b = sample(left, dtype), sample(right, dtype, 1)
        agree_in_every_form(lambda xp, a, b: a @ b, a, b, **close(dtype))


@pytest.mark.parametrize("dtype", DTYPES[::-1], ids=str)
def test_matmul_of_every_dtype(device, dtype):
    def products(xp, a, b):
        return a @ b, b.T @ a.T, a[:, :6] @ b[:6, ::2], a[0] @ b[:, 0], a @ b[:, 1], a[::-1] @ b

    tolerance = {"rtol": 1e-3, "atol": 1e-5} if dtype == "f2" else close(dtype)
    agree(products, sample((9, 30), dtype), sample((30, 11), dtype, 1), **tolerance)


@pytest.mark.many_kernels
def test_operands_are_promoted_and_results_delivered(backend):
    def program(xp, a, b):
        out, square = xp.zeros((6, 6)), a.astype("f8")
        xp.matmul(a, b, out=out)
        square @= square.T
        return out, square, a @ b.astype("c8"), np.ones(6) @ a, a @ [1, 2, 3, 4, 5, 6]

    agree(program, sample((6, 6), "i2"), sample((6, 6), "f4"), rtol=1e-5, atol=1e-4)
    for a, b in [((3, 4), (3, 4)), ((), (1,)), ((2, 3, 3), (4, 3, 3))]:
        with pytest.raises(ValueError, match="shapes"):
            fr.ones(a) @ fr.ones(b)


@pytest.mark.many_kernels
def test_a_long_sum_is_as_accurate_as_numpys(device):
    if device.language != "opencl":
        pytest.skip("a BLAS multiplies floats on this device")
    a, b = np.full((5, 100_000), 0.1, "f4"), np.ones((100_000, 6), "f4")
    same(fr.matmul(a, b), np.full((5, 6), 1e4, "f4"), rtol=3e-5)


def test_transposed_views_cost_no_copy(device):
    a, stack = fr.array(sample((40, 60), "f4")), fr.array(sample((3, 60, 40), "f4"))
    with fr.trace() as counts:
        fr.eval(a.T @ a, a @ a.T, a[:, 5:45].T @ stack.mT, a @ stack)
    assert counts.launches == 4


def test_tf32_is_used_only_when_asked_for(cuda):
    a = sample((512, 512), "f4")
    exact = a.astype(float) @ a
    assert abs(np.asarray(fr.matmul(a, a)) - exact).max() < 3e-4
    fr.linalg.set_matmul_precision("high")
    try:
        error = abs(np.asarray(fr.matmul(a, a)) - exact).max()
    finally:
        fr.linalg.set_matmul_precision("highest")
    assert error < 0.1 and (error > 1e-3) == (cuda.capability >= (8, 0))


@pytest.mark.many_kernels
def test_other_products(backend):
    def program(xp, a, b):
        v, w = a[0, 0], b[:, 0]
        return [
            *(xp.dot(a, b), xp.dot(v, w), xp.dot(2, b), b.T.dot(a.mT), xp.inner(a, a[0])),
            *(xp.outer(v, a[1]), xp.vdot(a, a + 1), xp.vecdot(a, w), xp.vecdot(a, a, axis=0)),
            *(xp.matvec(a, w), xp.vecmat(v, b), xp.kron(b, v), xp.kron(a[0], b)),
            *(xp.tensordot(a, b, 1), xp.tensordot(a, a, ([0, 2], [0, 2])), xp.tensordot(v, w, 0)),
            *(xp.cross(a, a[::-1], axis=1), xp.linalg.cross(b, b[2])),
            *(
                xp.trace(b, -1),
                a.trace(1, 1, 2),
                xp.linalg.trace(a),
                xp.linalg.diagonal(a, offset=1),
            ),
            *(xp.linalg.matmul(a, b), xp.linalg.outer(v, w), xp.linalg.vecdot(a, w)),
            *(xp.linalg.tensordot(a, b, axes=1), xp.vdot(a[0], b)),
            *(xp.linalg.multi_dot([v, b, b.T, b, b.T]), xp.linalg.multi_dot([a[0], b, a[1], w])),
            *(xp.linalg.matrix_power(a[..., :3], n) for n in (0, 1, 5, -2)),
        ]

    agree(program, sample((2, 3, 6), "c16"), sample((6, 3), "c16", 1), rtol=1e-12, atol=1e-12)


@pytest.mark.many_kernels
def test_products_take_out_and_einsum_widens_to_it(backend):
    def program(xp, a):
        outs = xp.zeros((5, 6), int)
        xp.einsum("ij,j", a, a[0], out=outs[0])
        xp.einsum("ij->i", a, out=outs[1])
        for product, out in zip((xp.vecdot, xp.matvec, xp.vecmat), outs[2:], strict=True):
            product(*(a, a[0])[:: -1 if product is xp.vecmat else 1], out=out)
        return outs, xp.tensordot(a, a, np.array([[0], [1]]))

    agree(program, sample((6, 6), "i1"))
    for product in (fr.matvec, fr.vecmat):
        with pytest.raises(ValueError, match="not a matrix's"):
            product(fr.ones(3), fr.ones(3))


@pytest.mark.many_kernels
def test_gemm(backend):
    a, b, c = (sample(shape, "c16", 2) for shape in ((2, 7, 5), (7, 6), (2, 5, 6)))
    target = fr.array(c)
    assert fr.linalg.gemm(2j, a, b, 0.5, target, trans_a=2, overwrite_c=True) is target
    same(target, 2j * a.conj().mT @ b + 0.5 * c, rtol=1e-12)
    same(fr.linalg.gemm(1, b, b, 0, np.full((7, 7), np.nan), trans_b=1), b @ b.T, rtol=1e-12)


EINSUMS = {
    "ij,jk": [(7, 8), (8, 9)],
    "bij,bkj->kbi": [(2, 7, 8), (2, 9, 8)],
    "ii": [(5, 5)],
    "iij->ji": [(5, 5, 2)],
    "i,i": [(9,), (9,)],
    "i,j->ji": [(3,), (4,)],
    "ij,ij->j": [(7, 8), (7, 1)],
    "ij,jk->ik": [(7, 1), (8, 9)],
    "...ij,...j": [(3, 1, 7, 8), (2, 8)],
    "a...b,b...->...": [(3, 2, 6), (6, 2)],
    "ab,bc,cd,de->ae": [(2, 9), (9, 8), (8, 7), (7, 3)],
    "abc,cd,,Z": [(2, 3, 6), (6, 4), (), (2,)],
    "ijk,ikl,m->lj": [(5, 2, 6), (5, 6, 3), (4,)],
    "ij,jk->": [(3, 0), (0, 2)],
}


@pytest.mark.parametrize("subscripts", EINSUMS)
def test_einsum(backend, subscripts):
    for dtype in ("f8", "i1"):
        operands = [sample(shape, dtype, seed) for seed, shape in enumerate(EINSUMS[subscripts])]
        agree(lambda xp, *arrays: xp.einsum(subscripts, *arrays), *operands, atol=1e-12)


@pytest.mark.many_kernels
def test_einsum_with_sublists_views_and_faults(backend):
    def program(xp, a):
        xp.einsum("ii->i", a)[:] = 7
        return a, xp.einsum(a, [0, 1], a, [..., 1], [..., 0]), xp.einsum(a, [30, 2])

    agree(program, sample((6, 6)), atol=1e-12)
    for subscripts in ("ij,jk", "ij,ij->k", "i,ij", "ii,ij", "ij", "i$,ij"):
        with pytest.raises(ValueError):
            fr.einsum(subscripts, fr.ones((2, 3)), fr.ones((2, 3)))
