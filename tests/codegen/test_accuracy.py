"""The ULP bounds in the op table hold over the whole range of each function."""

import math
import os

import numpy as np
import pytest
from support import COMPLEXES, FLOATS, is_flushed, same, ulp_error

import fuseray as fr
from fuseray._graph.ops import OPS

COUNT = int(os.environ.get("FUSERAY_ULP_SAMPLES", "20000"))
REAL = [name for name, op in OPS.items() if op.max_ulp and op.typing is None]
COMPLEX = [name for name, op in OPS.items() if op.complex_ulp]


def spread(dtype, count, seed):
    """Return numbers of every size, and many of the sizes where the functions change most."""
    rng = np.random.default_rng(seed)
    anything = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    signs = rng.choice([-1, 1], count)
    with np.errstate(all="ignore"):
        parts = [
            np.where(np.isfinite(anything), anything, 1),
            rng.uniform(-1, 1, count),
            rng.uniform(-30, 30, count),
            rng.uniform(-1.1, 1.1, count) * np.log(float(np.finfo(dtype).max)),
            signs * 2.0 ** rng.uniform(-45, 45, count),
            signs * (1 + rng.uniform(-1, 1, count) * 2.0 ** rng.uniform(-50, 0, count)),
            signs * np.pi / 2 * np.floor(2.0 ** rng.uniform(0, 42, count)),
        ]
        values = np.concatenate(parts).astype(dtype)
    if is_flushed(dtype):
        values[abs(values) < np.finfo(dtype).tiny] = np.finfo(dtype).tiny
    return rng.permutation(np.where(np.isfinite(values), values, 2))


def wider(dtype):
    if np.finfo(dtype).bits < 64:
        return np.result_type(dtype, np.float64)
    if np.finfo(np.longdouble).eps == np.finfo(float).eps:
        pytest.skip("this platform has no float wider than float64 to serve as the oracle")
    return np.result_type(dtype, np.longdouble)


def assert_within(bound, error, operands):
    worst = error.argmax()
    assert error[worst] <= bound, f"{error[worst]:.3g} ulp at {[each[worst] for each in operands]}"


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", REAL)
def test_real_functions(device, name, dtype):
    if name == "float_power" and dtype != np.float64:
        dtype = np.dtype(float)
    operands = [spread(dtype, COUNT, seed) for seed in range(getattr(np, name).nin)]
    with np.errstate(all="ignore"):
        if name.endswith("power"):
            # Reach the ends of the range from every base, where errors are magnified most.
            reach = np.log(np.finfo(dtype).max) * np.linspace(-1.1, 1.1, 2 * COUNT)
            operands[1][: 2 * COUNT] = np.nan_to_num(
                (reach / np.log(operands[0][: 2 * COUNT])).astype(dtype)
            )
        wide = [each.astype(wider(dtype)) for each in operands]
        exact = getattr(np, name)(*wide)
    # A sum of a negative and a positive term can only be as exact as they are.
    scale = None
    if name.startswith("logadd"):
        larger = np.maximum(*wide)
        scale = np.max([abs(exact), abs(larger), exact - larger], axis=0)
    got = np.asarray(getattr(fr, name)(*map(fr.array, operands)))
    assert_within(OPS[name].max_ulp, ulp_error(got, exact, scale), operands)


def complex_oracle(name, *wide):
    z = wide[0]
    if name == "log1p":
        near = 0.5 * np.log1p(z.real * (2 + z.real) + z.imag**2) + 1j * np.angle(1 + z)
        return np.where(abs(z) < 0.5, near, np.log1p(z))
    return getattr(np, name)(*wide)


@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
@pytest.mark.parametrize("name", COMPLEX)
def test_complex_functions(device, name, dtype):
    if name == "float_power":
        dtype = np.dtype(complex)
    part = np.finfo(dtype).dtype
    operands = [
        np.stack([spread(part, COUNT // 2, seed + k) for k in (0, 5)], -1).view(dtype)[:, 0]
        for seed in range(getattr(np, name).nin)
    ]
    with np.errstate(all="ignore"):
        wide = [each.astype(wider(dtype)) for each in operands]
        exact = complex_oracle(name, *wide)
        # These round an angle before taking its sine, so the bound grows with that angle.
        magnified = 1.0
        if name == "exp2":
            magnified += abs(wide[0].imag)
        elif name.endswith("power"):
            magnified += abs(wide[1]) * (1 + abs(np.log(wide[0])))
        representable = abs(exact) < np.finfo(dtype).max / 2
        if name.endswith("power"):
            representable &= (magnified < 1e4) & (
                abs(np.log(abs(exact))) < np.log(np.finfo(dtype).max) - 2
            )
        elif name == "exp2":
            representable &= magnified < 1e4
    got = np.asarray(getattr(fr, name)(*map(fr.array, operands)))
    errors = [ulp_error(side(got), side(exact), abs(exact)) for side in (np.real, np.imag)]
    error = np.where(representable, np.maximum(*errors) / np.where(representable, magnified, 1), 0)
    assert representable.mean() > 0.1
    assert_within(OPS[name].complex_ulp, error, operands)


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_exact_results_come_out_exactly(device, dtype):
    digits = 10 if dtype == np.float32 else 22
    whole = np.arange(digits + 1, dtype=dtype)
    tens = np.array([10**k for k in range(digits + 1)], dtype)
    same(fr.log10(tens), whole)
    same(10 ** fr.array(whole), tens)
    powers = np.arange(np.finfo(dtype).minexp - 20, np.finfo(dtype).maxexp)
    twos = np.ldexp(dtype.type(1), powers)
    same(fr.log2(twos), powers.astype(dtype))
    same(fr.exp2(powers.astype(dtype)), twos)
    same(2 ** fr.array(powers.astype(dtype)), twos)
    small = np.arange(-250, 251, dtype=dtype)
    same(fr.array(small) ** 3, small * small * small)
    same(fr.cbrt(small * small * small), small)
    same(fr.hypot(3 * small, 4 * small), abs(5 * small))
    same(fr.special.factorial(np.arange(23)), [float(math.factorial(k)) for k in range(23)])
