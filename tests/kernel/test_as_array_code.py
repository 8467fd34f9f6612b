"""An element-wise function means in a kernel what it means in array code, or is refused."""

import numpy as np
import pytest
from support import edges, same, sample

import fuseray as fr
from fuseray.lang import Const, In, Out, parallel


@fr.kernel
def apply_all(x: In, outs: Out, function: Const, xp: Const, number):
    for i in parallel(range(len(x))):
        outs[i] = function(xp, x[i], number)


def check(function, values, number=0, modules=(fr, np)):
    x = fr.array(values)
    wanted = function(fr, x, number)
    for xp in modules:
        # Wider outputs show it if the kernel has computed in another dtype.
        outs = tuple(fr.zeros(len(x), np.result_type(each.dtype, "f4")) for each in wanted)
        apply_all(x, outs, function, xp, number)
        for got, want in zip(outs, wanted, strict=True):
            same(got, np.asarray(want).astype(got.dtype))


def powers(xp, x, p):
    return x**-1, x**2, x**0.5, x**1, x**3, xp.power(x, 2.0), x ** np.float32(2), x**p


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_powers(device, dtype):
    values = np.concatenate([edges(np.dtype(dtype)), sample(500, dtype)])
    for exponent in (2.0, 0.5, -1.0, 1.7):
        check(powers, values, exponent, [fr])


def integers(xp, x, n):
    return (
        x < 300, x > -1, x == 2**70, x <= -(2**70), x != 256, x <= n, xp.clip(x, -5, 300),
        xp.clip(x, -n, n), xp.clip(x, None, 9), xp.clip(x, min=3), xp.round(x, -1), xp.round(x),
        xp.where(x, 1, 2.5), xp.divmod(x, 7)[1], x**2, x**0.5, xp.add(n, 1) + x,
    )  # fmt: skip


@pytest.mark.parametrize("dtype", ["u1", "i2"])
def test_integers(device, dtype):
    check(integers, edges(np.dtype(dtype)), 70_000)


def reals(xp, x, n):
    return (
        xp.where(x > 0.5, xp.clip(x, 0.0, 0.9) ** -1, 0.0), xp.round(x, 2), xp.around(x * 90, -1),
        xp.round(x, decimals=1), xp.real(x), xp.imag(x), xp.radians(x), xp.sqrt(n) * x,
        xp.clip(5, 0, 2) * x, xp.where(True, 1, 2.5) * x,
    )  # fmt: skip


def test_reals(device):
    check(reals, sample(300, "f4"), 2)
    check(lambda xp, z, _: (xp.round(z, 1), xp.imag(z), xp.conj(z)), sample(50, "c8"))


@pytest.mark.parametrize(
    "name", ["isclose", "nan_to_num", "angle", "sinc", "modf", "sum", "min", "copy"]
)
@pytest.mark.parametrize("xp", [np, fr], ids=["numpy", "fuseray"])
def test_other_functions_are_refused_by_name(cpu, xp, name):
    function = getattr(xp, name)
    with pytest.raises(
        TypeError, match=rf"test_as_array_code.py:\d+: {name} cannot be called in a"
    ):
        apply_all(fr.ones(2), fr.ones(2), lambda _, x, n: function(x), None, 0)


def test_keywords_that_need_arrays_are_refused(cpu):
    for function in (lambda _, x, n: fr.clip(x, 0, 1, out=x), lambda _, x, n: np.where(x)):
        with pytest.raises(TypeError, match="cannot be called like this in a kernel"):
            apply_all(fr.ones(2), fr.ones(2), function, None, 0)
