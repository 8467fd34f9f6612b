"""Loops over fuseray's own arrays on the CPU run compiled, and give fuseray's arrays."""

import numpy as np
import pytest
from support import same

import fuseray as fr


def sweep(xp, u, scale, history):
    total, row = 0, u[0]
    for i in range(1, len(u)):
        for j in range(1, u.shape[1]):
            u[i, j] += u[i - 1, j] * scale - u[i, j - 1] / 4
        made = xp.zeros(3) + xp.sqrt(abs(u[i, :3]))
        total, row = total + made.max(), u[i]
        history.append(made)
    return u, total, row, made


@pytest.mark.parametrize("side", [5, 150])
@pytest.mark.parametrize("prepare", [lambda x: x, lambda x: x * 2, lambda x: x.T[::-1]])
def test_a_sweep_is_one_region(side, prepare, either_mode):
    host, histories = np.arange(side * side).reshape(side, side) % 7 / 3, ([], [])
    with fr.default_device("cpu"):
        u = prepare(fr.array(host))
        earlier, expected_earlier = u + 1, prepare(host) + 1
        with fr.trace() as counts:
            results = fr.jit(sweep)(fr, u, np.float64(0.5), histories[0])
    expected = sweep(np, prepare(host), np.float64(0.5), histories[1])
    assert counts.regions == 1 and results[0] is u and results[3] is histories[0][-1]
    same(earlier, expected_earlier)
    results[2][0] = expected[2][0] = -1
    for got, wanted in zip((*results, *histories[0]), (*expected, *histories[1]), strict=True):
        assert type(got) is fr.Array
        same(got, wanted)


def mixed(u, scale):
    for i in range(len(u)):
        u[i], made, twice = u[i - 1] + 1, np.ones(2), scale * 2
    return made, twice


def test_what_numpy_makes_stays_numpys(backend, always):
    u = fr.zeros(4)
    assert list(map(type, fr.jit(mixed)(u, np.float32(1)))) == [np.ndarray, np.float32]
    same(u, np.arange(1.0, 5))


def running_total(x):
    total = x[0]
    for i in range(1, len(x)):
        total = total * 2 + x[i]
    return total


def test_transforms_and_devices_see_the_same_function(backend, always):
    compiled, x = fr.jit(running_total), np.arange(12.0).reshape(3, 4)
    same(compiled(fr.array(x[1])), running_total(x[1]))
    same(fr.vmap(compiled)(fr.array(x)), running_total(x.T))
    same(fr.grad(compiled)(fr.array(x[1])), np.array([8.0, 4, 2, 1]))


def test_an_error_is_fuserays_and_earlier_writes_stay(always):
    def overrun(u):
        for i in range(9):
            u[i] = i

    u = fr.zeros(4, device="cpu")
    with pytest.raises(IndexError):
        fr.jit(overrun)(u)
    same(u, np.arange(4.0))
