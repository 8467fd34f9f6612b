import math

import numpy as np
import pytest
from support import COMPLEXES, DTYPES, FLOATS, agree, agree_in_every_form, same, sample

import fuseray as fr

EXACT = ("min", "max", "argmin", "argmax", "any", "all")
ROUNDED = ("sum", "prod", "mean", "var", "std")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_reduction_of_every_dtype(backend, dtype):
    x = sample((37, 45), dtype)
    agree(lambda xp, x: [getattr(xp, name)(x, axis) for name in EXACT for axis in (0, 1)], x)
    x = (1 + x / 8).astype(dtype) if dtype.kind in "fc" else x
    wide = np.result_type(dtype, np.float64) if dtype.kind in "fc" else dtype
    for name in ROUNDED:
        for axis in (0, 1):
            final = getattr(np, name)(x[:2, :2], axis).dtype
            want = getattr(np, name)(x.astype(wide), axis).astype(final)
            rtol = np.finfo(final).eps * (2 if dtype == "f2" else 24) if final.kind in "fc" else 0
            same(getattr(fr, name)(fr.array(x), axis), want, rtol=rtol)


@pytest.mark.parametrize("axis", [None, 0, 1, -1, (0, 1), (0, 2), (2, 1), (0, 1, 2), ()], ids=str)
def test_any_axes_in_every_form(backend, axis):
    def program(xp, x):
        return [x.sum(axis), x.max(axis, keepdims=True), x.T.min(axis), (x > 90).any(axis)]

    agree_in_every_form(program, sample((7, 35, 41), "i4"))


SHAPES = [
    (1, 1), (1, 5000), (5000, 1), (2, 2), (3, 70_001), (70_001, 3), (31, 33), (64, 64), (257, 1025),
    (4097, 65), (65, 4097), (1023, 1024), (2, 1 << 20), (1 << 19, 4), (20_000, 40),
]  # fmt: skip


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_shapes_around_every_tile_and_split(device, shape):
    def program(xp, x):
        return [f(axis) for axis in (None, 0, 1) for f in (x.sum, x.argmax, (x > -99).all)]

    agree(program, sample(shape, "i4"))
    # Whole numbers add exactly in any order.
    whole = sample(shape, "i1")
    for dtype in ("f4", "f8", "c16"):
        agree(lambda xp, x: [x.sum(0), x.sum(1)], whole.astype(dtype), signed_zeros=False)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_reduction_broadcast_back_over_its_axis(device, shape):
    def program(xp, x):
        rows = x - x.max(axis=1, keepdims=True)
        return [rows * rows.sum(axis=1)[:, None], x - x.min(axis=0), x - x.max()]

    agree(program, sample(shape, "i8"))


@pytest.mark.parametrize("dtype", FLOATS + COMPLEXES, ids=str)
@pytest.mark.many_kernels
def test_nan_wins_and_the_first_tie_is_taken(backend, dtype):
    x = np.round(sample((40, 300), dtype))
    x[3, 7] = x[3, 200] = x[39, 7] = np.nan
    x[5], x[:, 9] = np.inf, -np.inf

    def program(xp, x):
        return [getattr(x, name)(axis) for name in EXACT[:4] for axis in (None, 0, 1)]

    agree(program, x, signed_zeros=False)
    if dtype.kind == "f":
        agree(lambda xp, x: [x.sum(0), x.sum(1), x[:, 10:].sum(1)], x, signed_zeros=False)


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_sums_are_as_accurate_as_numpys_and_repeat_exactly(device, dtype):
    x = (sample((2, 1_500_000)) ** 2 + 0.1).astype(dtype)
    exact = np.array([math.fsum(row) for row in x.tolist()])
    for arranged, axis in ((x, 1), (x.T.copy(), 0)):
        sums = [np.asarray(fr.array(arranged).sum(axis)) for _ in range(3)]
        np.testing.assert_allclose(sums[0], exact, rtol=np.finfo(dtype).eps)
        assert all(np.array_equal(each, sums[0]) for each in sums)


def test_a_product_does_not_overflow_on_the_way(device):
    for dtype, large in ((np.float32, 2.0**100), (np.float64, 2.0**900), (np.complex128, 2.0**900)):
        same(fr.array(np.tile(np.array([large, 1 / large], dtype), 5000)).prod(), dtype(1))
    agree(lambda xp, x: x.prod(1), np.array([[0, np.inf], [-0.0, 3], [1e200, -1e200], [np.nan, 1]]))


@pytest.mark.many_kernels
def test_keywords(backend):
    def program(xp, x, mask):
        out = xp.zeros(6)
        assert x.sum(1, out=out) is out
        return [
            out, x.sum(dtype=np.int8), x.sum(0, initial=5), x.prod(0, where=mask),
            x.max(1, initial=3, where=mask), x.min(initial=-200), x.argmin(keepdims=True),
            x.mean(1, where=mask), x.var(1, ddof=1), x.std(where=mask), xp.var(x, correction=2),
            x.mean(dtype=np.float32), xp.all(x, where=mask), x.sum(dtype=bool),
            xp.var(x, 1, mean=x.mean(1, keepdims=True)),
        ]  # fmt: skip

    agree(program, sample((6, 9), "i2"), sample(9, bool), rtol=1e-14)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_empty_and_zero_dimensional_input(backend):
    def program(xp, e, s):
        of_empty = [getattr(e, name)(axis) for name in (*ROUNDED, "any", "all") for axis in (0, 1)]
        return [*of_empty, e.max(1), e.argmax(1), *(getattr(s, name)() for name in EXACT + ROUNDED)]

    agree(program, np.zeros((0, 3), "f4"), np.array(3, "u1"))
    for name in EXACT[:4]:
        with pytest.raises(ValueError, match=r"empty|no element"):
            getattr(fr.zeros((0, 3)), name)(0)


def test_bad_axes(backend):
    with pytest.raises(np.exceptions.AxisError):
        fr.ones((2, 3)).sum(2)
    with pytest.raises(ValueError, match=r"repeated axis|duplicate value"):
        fr.ones((2, 3)).sum((0, -2))
