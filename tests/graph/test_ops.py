"""Every row of the op table, for every dtype, at the values where mistakes hide."""

import itertools
import math
import operator

import numpy as np
import pytest
from support import DTYPES, agree, agree_in_every_form, edges, is_flushed, same, sample, ulp_error

import fuseray as fr
from fuseray._graph.ops import OPS

UFUNCS = [name for name, op in OPS.items() if op.typing is None]
EITHER_ZERO = {"maximum", "minimum", "fmax", "fmin"}


def operands_for(name, dtype, size):
    columns = [edges(dtype)] * getattr(np, name).nin
    if name == "ldexp":
        columns[1] = np.array([0, 1, -1, 14, -25, 127, -149, 1023, -1074, 5000, -(2**31)], np.int32)
    if name == "power" and dtype.kind == "i":
        columns[1] = columns[1][columns[1] >= 0]
    if name == "reciprocal" and dtype.kind in "biu":
        columns[0] = columns[0][columns[0] != 0]  # NumPy's value there depends on the processor.
    return [np.resize(grid, size) for grid in np.meshgrid(*columns)]


def check_inexact(got, want, bound, least_scale):
    """Demand NumPy's infinities and NaNs, and numbers that are as close as both bounds allow."""
    assert got.dtype == want.dtype
    for part in (np.real, np.imag):
        special = ~np.isfinite(part(want))
        # C leaves the sign of an infinity open where the other part is NaN.
        unsigned = np.isnan(want)
        mine, theirs = (np.where(unsigned, abs(part(each)), part(each)) for each in (got, want))
        np.testing.assert_array_equal(mine[special], theirs[special])
        scale = np.where(np.isfinite(want), abs(want), abs(theirs)).astype(np.longdouble)
        scale = np.maximum(scale, least_scale)
        error = ulp_error(mine, theirs.astype(np.longdouble), scale)
        assert error[~special].max(initial=0) <= bound + 4


@pytest.mark.parametrize("name", UFUNCS)
def test_edge_values_of_every_dtype(device, name):
    op, cases = OPS[name], []
    size = 81**2 + 4 if getattr(np, name).nin == 2 else 101
    for dtype in DTYPES:
        operands = operands_for(name, dtype, size)
        try:
            with np.errstate(all="ignore"):
                want = getattr(np, name)(*operands)
        except TypeError:
            with pytest.raises(TypeError):
                getattr(fr, name)(*map(fr.array, operands))
        else:
            cases.append((operands, getattr(fr, name)(*map(fr.array, operands)), want))
    fr.eval([got for _, got, _ in cases])
    for operands, got, want in cases:
        is_complex = operands[0].dtype.kind == "c"
        bound = op.complex_ulp if is_complex else op.max_ulp if want.dtype.kind == "f" else 0
        try:
            if not bound:
                # From one float16 zero towards the other, NumPy's answer depends on its version.
                unsettled = name == "nextafter" and want.dtype == np.float16
                same(got, want, signed_zeros=not (name in EITHER_ZERO or unsettled))
                continue
            got = np.asarray(got)
            if is_complex and name.endswith("power"):
                # With infinite operands, NumPy's result is whatever the C library's cpow gives.
                finite = np.isfinite(operands[0]) & np.isfinite(operands[1])
                got, want, bound = got[finite], want[finite], 4 * bound
            with np.errstate(all="ignore"):
                if is_complex and name == "expm1":
                    # NumPy multiplies infinity by zero here. The array API standard follows exp.
                    want = np.where(np.isfinite(operands[0]), want, np.exp(operands[0]) - 1)
                terms = (
                    abs(np.fmax(*operands).astype(want.dtype)) if name.startswith("logadd") else 0
                )
                check_inexact(got, want, bound, terms)
            if not is_complex:
                np.testing.assert_array_equal(
                    np.signbit(got[want == 0]), np.signbit(want[want == 0])
                )
        except AssertionError as error:
            error.add_note(f"for {operands[0].dtype}")
            raise


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts(backend, source):
    values = np.concatenate([edges(source), sample(200, source)])

    def program(xp, x):
        return [x.astype(target) for target in DTYPES if source.kind != "c" or target.kind in "bc"]

    if source.kind in "fc":
        floats = lambda xp, x: [each for each in program(xp, x) if each.dtype.kind in "bfc"]  # noqa: E731
        agree(floats, values)
        # NumPy defines a conversion to integers only within their range.
        values = abs(sample(200, source).real * 30).astype(source)
    agree(program, values)


def test_float64_rounds_to_float16_once(device):
    halves = np.arange(0x7BFF, dtype=np.uint16).view(np.float16).astype(float)
    ties = (halves[:-1] + halves[1:]) / 2
    values = np.concatenate(
        [ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9), [65519.99, 65520]]
    )
    agree(lambda xp, x: [x.astype(np.float16), (-x).astype(np.float32).astype(np.float16)], values)


def test_large_floats_become_unsigned(device):
    agree(lambda xp, x: x.astype(np.uint64), np.array([2.0**63, 2.0**64 - 2048, 3e18, 0.9]))
    agree(lambda xp, x: x.astype(np.uint32), np.array([2.0**31, 2.0**32 - 1, 0.9]))


@pytest.mark.parametrize("first", DTYPES, ids=str)
def test_mixed_dtypes_promote(backend, first):
    def program(xp, x, *others):
        return [result for y in others for result in (x + y, x < y, x == y)]

    agree(program, np.resize(edges(first), 81), *(np.resize(edges(d)[::-1], 81) for d in DTYPES))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_scalars_are_weak_unless_they_are_numpys(backend, dtype):
    scalars = [True, 3, 0.1, -0.0, 2j, np.int16(3), np.float32(0.1), np.uint64(5)]

    def program(xp, x):
        return [each for s in scalars for each in (x + s, s + x, xp.where(x, x, s), x >= s)]

    agree(program, sample(40, dtype))


def test_integers_out_of_range(backend):
    agree(
        lambda xp, u, i: [u < 300, u > -1, u == 256, i < 2**70, i != -(2**63) - 1, xp.less(-1, u)],
        edges(np.dtype("u1")),
        edges(np.dtype("i8")),
    )
    with pytest.raises(OverflowError):
        fr.ones(3, np.uint8) + 256


OPERATORS = "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor lt le gt ge eq ne"


@pytest.mark.parametrize("name", OPERATORS.split())
def test_operators_in_every_form(backend, name):
    apply = getattr(operator, name)

    def program(xp, a, b):
        return [apply(a, b), apply(a, 3), apply(3, b), apply(a, b[0]), apply(np.int8(2), b)]

    agree_in_every_form(program, sample((5, 37), "i4"), abs(sample((5, 37), "i4", 1)) % 9)
    agree(program, np.zeros((3, 0), "i4"), np.zeros((3, 0), "i4"))


@pytest.mark.parametrize("dtype", [np.dtype(code) for code in ("f4", "f8", "f2")], ids=str)
def test_arithmetic_is_exact_on_random_bits(device, dtype):
    bits = np.random.default_rng(0).bytes(2 * 20_001 * dtype.itemsize)
    a, b = np.frombuffer(bits, dtype).reshape(2, -1)
    near = sample(a.shape, dtype) * 50, sample(a.shape, dtype, 1)

    def program(xp, a, b):
        return [a * b + a, a - b, a / b, xp.sqrt(a), a % b, a // b, xp.fmod(a, b), xp.rint(a)]

    if is_flushed(dtype):
        # The device is free to take subnormal operands and results for zero.
        tiny = np.finfo(dtype).tiny
        agree(program, *(np.where(abs(each) < tiny, 1, each) for each in (a, b)), atol=tiny)
    else:
        agree(program, a, b)
    agree(program, *near)


def test_powers_that_numpy_computes_exactly(backend):
    agree(lambda xp, x: [x**2, x**0.5, x**-1, x**1, x**0, x**2.0], edges(np.dtype("f4")))
    with pytest.raises(ValueError, match="negative integer powers"):
        fr.arange(5) ** (fr.arange(5) - 1)


def test_keywords_of_ufuncs(backend):
    def program(xp, a, b):
        out, wide, kept = xp.zeros((4, 5), np.float32), xp.zeros((4, 5)), a.astype(np.int64) + 2**60
        assert xp.add(a, b, out) is out
        xp.multiply(b, 2, out=wide[::-1])
        xp.add(a, 0.5, out=kept, where=a > 0, casting="unsafe")
        return [out, wide, kept, xp.add(a, b, dtype=np.float32), xp.sqrt(abs(a), dtype=np.float32)]

    agree(program, sample((4, 5), "i2"), sample(5))


def test_bad_operands_are_refused_at_once(backend):
    x = fr.ones((2, 3))
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(2,\)"):
        x + fr.ones(2)
    with pytest.raises(ValueError, match="output"):
        x[0] += x
    with pytest.raises(TypeError, match="cannot cast complex128 to float64"):
        x += 1j
    with pytest.raises(TypeError, match="cannot cast float64 to int32"):
        fr.add(x, x, dtype=np.int32)
    with pytest.raises(TypeError):
        x + "1"
    with pytest.raises(TypeError, match="did not contain a loop"):
        fr.add(x, "1")
    with pytest.raises(TypeError, match="real numbers"):
        fr.special.erf(x * 1j)
    same(x, np.ones((2, 3)))


@pytest.mark.many_kernels
def test_composed_functions(backend):
    def program(xp, x, z, i):
        return [
            xp.clip(x, -0.5, 0.5), x.clip(max=0), xp.clip(i, -300, 5), xp.round(x * 100, 1),
            xp.round(x * 100, -1), xp.round(i, -1), xp.round(z, 2), *xp.divmod(i, 7), *divmod(7, x),
            xp.isclose(x, x + 1e-5 * x * x), xp.isclose(x, 0.5), xp.isclose(i, 3),
            xp.isclose(x, x, equal_nan=True), xp.nan_to_num(x), xp.nan_to_num(z + x, nan=2),
            z.conj(), xp.real(z), xp.imag(x), xp.where(i, x, 1), xp.add(1, 2.5), xp.sqrt(4),
        ]  # fmt: skip

    x = np.concatenate([sample(60), [np.nan, np.inf, -np.inf, 0.5]])
    agree(program, x, sample(64, complex), sample(64, "i1"))
    agree(lambda xp, z: [xp.angle(z), xp.angle(z.real, deg=True)], sample(64, complex), rtol=1e-15)
    assert fr.allclose(x[:9], x[:9] + 1e-10)
    assert not fr.array_equal(x, x)
    assert fr.array_equal(x, x, equal_nan=True)


def test_functions_beyond_numpy(backend):
    a, b = sample(50) * 9, sample(50, seed=1)
    same(fr.make_complex(a.astype("f4"), np.inf), np.array([complex(x, np.inf) for x in a], "c8"))
    same(fr.ieee_remainder(a, b), list(itertools.starmap(math.remainder, zip(a, b, strict=True))))
    same(fr.rsqrt(abs(a)), 1 / np.sqrt(abs(a)))


@pytest.mark.parametrize("dtype", ["i2", "i1", "i4"])
def test_the_most_negative_integer_wraps_for_what_follows(device, dtype):
    def program(xp, x):
        return [f(each) for each in (-x, abs(x)) for f in (lambda y: y < 0, lambda y: y / 2)]

    agree(program, edges(np.dtype(dtype)))
