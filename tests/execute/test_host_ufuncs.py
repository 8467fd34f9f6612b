"""Small work gives the bits that a kernel gives, whatever the layout of its operands."""

import warnings

import numpy as np
import pytest
from support import COMPLEXES, DTYPES, edges, same, sample

import fuseray as fr
from fuseray._array.elementwise import compute
from fuseray._graph.host_ufuncs import host_function
from fuseray._graph.ops import OPS
from fuseray._graph.typed_ops import resolve

F32, F64, C64 = np.dtype("f4"), np.dtype("f8"), np.dtype("c8")
OPERAND_COUNTS = {"where": 3, "make_complex": 2, "ieee_remainder": 2}
KINDS = {"exponent": "f", "sort_key": "iuf", "real": "c", "imag": "c", "normal_from_bits": "u"}


def loops_of(op):
    """Return the op's loops that need no cast, and one for operands that do, if there is one."""
    function = op.numpy or getattr(fr.special, op.name, None)
    count = getattr(function, "nin", OPERAND_COUNTS.get(op.name, 1))
    own, converting = [], []
    for dtype in DTYPES:
        if dtype.kind not in KINDS.get(op.name, "biufc"):
            continue
        if op.name == "normal_from_bits" and dtype.itemsize < 4:
            continue
        given = (dtype, np.dtype("i4")) if op.name == "ldexp" else (dtype,) * count
        try:
            loop = resolve(op, given)
        except TypeError:
            continue
        (own if loop.inputs[-1] == given[-1] else converting).append(loop)
    return own + [loop for loop in converting[-1:] if loop.is_exact or op.name == "hypot"]


def operands_for(loop):
    """Return all pairs of edge values, then random bits, then moderate values."""
    grids = np.meshgrid(*map(edges, loop.given[:2]))
    columns = []
    for at, dtype in enumerate(loop.given):
        noise = np.frombuffer(np.random.default_rng(at).bytes(150 * dtype.itemsize), dtype)
        moderate = sample(301, dtype, at)
        parts = [grids[at % 2].ravel(), moderate[:150] if dtype.kind == "b" else noise, moderate]
        columns.append(np.concatenate(parts))
    if loop.op.name == "power" and loop.dtype.kind == "i":
        columns[1] = np.maximum(columns[1], 0)
    return columns


def check_every_layout(function, operands, want):
    def check(got, wanted):
        same(wanted, got)

    check(function(*operands), want)
    want = np.array(want)
    for part in (np.s_[3:], np.s_[::-2], np.s_[5:300:3], np.s_[-7:], np.s_[:0]):
        check(function(*(each[part] for each in operands)), fr.array(want[part]))
    singly = range(0, len(want), len(want) // 40)
    check([function(*(each[at] for each in operands)) for at in singly], fr.array(want[singly]))
    out = np.zeros(2 * len(want), want.dtype)
    function(*operands, out=out[::-2])
    check(out[::-2], fr.array(want))
    assert not out[::2].any()


@pytest.mark.parametrize("name", OPS)
def test_every_row_gives_a_kernels_bits(cpu, name):
    cases = [(loop, operands_for(loop)) for loop in loops_of(OPS[name])]
    assert cases
    results = [compute(OPS[name], [*map(fr.array, operands)]) for _, operands in cases]
    fr.eval(results)
    for (loop, operands), want in zip(cases, results, strict=True):
        try:
            with np.errstate(all="ignore" if loop.is_exact else "raise"):
                check_every_layout(host_function(loop), operands, want)
        except AssertionError as error:
            error.add_note(f"for {loop.given}")
            raise


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts_give_a_kernels_bits(cpu, source):
    loops = [resolve(OPS["copy"], (source,), target) for target in DTYPES]
    (values,) = operands_for(loops[0])
    with warnings.catch_warnings(action="ignore"):
        array = fr.array(values)
        results = [array.astype(target) for target in DTYPES]
    fr.eval(results)
    for loop, want in zip(loops, results, strict=True):
        with np.errstate(all="ignore"):
            check_every_layout(host_function(loop), [values], want)


def test_numpy_serves_where_it_is_exact():
    assert host_function(resolve(OPS["add"], (F32, float))) is np.add
    assert host_function(resolve(OPS["power"], (np.dtype("i8"), int))) is np.power
    for name, given in [("exp", (F32,)), ("multiply", (C64, C64)), ("erf", (F64,))]:
        loop = resolve(OPS[name], given)
        assert not loop.is_exact
        assert isinstance(host_function(loop), np.ufunc)
        assert host_function(loop) is not getattr(np, name, None)


@pytest.mark.parametrize(
    ("name", "dtype", "number"),
    [("power", "f4", 1.1), ("power", "f2", 3), ("arctan2", "i1", 0.1), ("multiply", "c8", 0.1j),
     ("multiply", "f4", 0.1 + 1j), ("divide", "c8", 3), ("make_complex", "f4", 0.1)],
)  # fmt: skip
def test_python_numbers_are_weak_on_either_side(cpu, name, dtype, number):
    x = abs(sample(70, dtype)).astype(dtype)
    for order in (1, -1):
        function = host_function(resolve(OPS[name], (x.dtype, type(number))[::order]))
        want = compute(OPS[name], (fr.array(x), number)[::order])
        same(want, function(*(x, number)[::order]))
        same(want[5], function(*(x[5], number)[::order]))


@pytest.mark.parametrize("name", ["add", "arctan2"])
def test_a_chosen_dtype(cpu, name):
    a, b = sample(70, "i2"), sample(70)
    function = host_function(resolve(OPS[name], (a.dtype, b.dtype), F32))
    same(getattr(fr, name)(fr.array(a), fr.array(b), dtype=F32), function(a, b))


def test_operands_may_overlap_the_output_and_lie_anywhere():
    multiply = host_function(resolve(OPS["multiply"], (C64, C64)))
    values = sample(200, C64)
    for shift in (-70, -3, -1, 0, 1, 3, 70):
        z = values.copy()
        operand, out = z[70 + shift : 130 + shift], z[70:130]
        want = multiply(operand.copy(), out[:1].copy())
        np.testing.assert_array_equal(multiply(operand, out[:1], out=out), want)
    want = multiply(values, values)
    for padding in ("f4", "u1"):
        records = np.zeros(200, [("padding", padding), ("z", C64)])
        records["z"] = values
        multiply(records["z"], records["z"], out=records["z"])
        np.testing.assert_array_equal(records["z"], want)


def test_reduce_and_accumulate_go_in_order():
    function, values = host_function(resolve(OPS["logaddexp"], (F64, F64))), sample(100)
    running = [values[0]]
    for value in values[1:]:
        running.append(function(running[-1], value))
    np.testing.assert_array_equal(function.accumulate(values), running)
    assert function.reduce(values) == running[-1]


@pytest.mark.parametrize(
    ("name", "dtype"), [("exp", "f4"), ("sin", "f8"), ("tanh", "f2"), ("square", "c8")]
)
def test_bits_do_not_depend_on_what_is_fused_around(cpu, name, dtype):
    a, b = sample((41, 67), dtype) * 9, sample((41, 67), dtype, 1)
    x, y, function = fr.array(a), fr.array(b), getattr(fr, name)
    want = host_function(resolve(OPS[name], (a.dtype,)))(a + b)
    same(function(x + y) - y, want - b)
    same(function(x.T + y.T).astype(complex), want.T.astype(complex))
    same(fr.roll(function(x + y), 5, 1)[:, ::3], np.roll(want, 5, 1)[:, ::3])
    same(function(x + y).real.max(0), want.real.max(0))


@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
def test_complex_products_are_fused_as_numpys_are(device, dtype):
    a, b = sample(1024, dtype), sample(1024, dtype, 1)
    if np.array_equal((a * b).real, a.real * b.real - a.imag * b.imag):
        pytest.skip("this NumPy does not fuse complex products")
    same(fr.array(a) * fr.array(b), a * b)
    same(fr.square(fr.array(a)), np.square(a))
