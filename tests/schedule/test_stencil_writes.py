"""Stencil steps that write to the inside of their arrays share kernels, with NumPy's values."""

import os

import numpy as np
import pytest
from support import agree, same, sample

import fuseray as fr

PROGRAMS = int(os.environ.get("FUSERAY_RANDOM_PROGRAMS", "6"))
SHAPES = [(40_001,), (190, 203), (27, 34, 41)]

pytestmark = pytest.mark.usefixtures("small_grids")


def inside(u):
    return (slice(1, -1),) * u.ndim


def average(u):
    middle, total = inside(u), u[inside(u)]
    for axis in range(u.ndim):
        for side in np.s_[2:], np.s_[:-2]:
            total = total + u[(*middle[:axis], side, *middle[axis + 1 :])]
    return total * 0.125


def ping_pong(xp, a, b):
    for _ in range(3):
        b[inside(b)] = average(a)
        a[inside(a)] = average(b)
    return a, b


def in_place(xp, u, source):
    for _ in range(6):
        u[inside(u)] = average(u) + source[inside(u)]
    return u


def staggered(xp, pressure, *speeds):
    """Finite differences in time, with a speed for each axis between the cells."""
    high, low = np.s_[1:], np.s_[:-1]
    for _ in range(3):
        change = 0
        for axis, speed in enumerate(speeds):
            before = (slice(None),) * axis
            speed[(*before, high)] -= 0.5 * (pressure[(*before, high)] - pressure[(*before, low)])
            ahead = (*(low,) * axis, high, *(low,) * (len(speeds) - axis - 1))
            change = change + speed[ahead] - speed[(low,) * len(speeds)]
        pressure[(low,) * len(speeds)] -= 0.25 * change
    return pressure, *speeds


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("program", [ping_pong, in_place, staggered])
def test_steps_share_kernels(device, program, shape):
    count = len(shape) + 1 if program is staggered else 2
    hosts = [sample(shape, "f4", seed) for seed in range(count)]
    arrays = list(map(fr.array, hosts))
    with fr.trace() as counts:
        fr.eval(program(fr, *arrays))
    assert counts.launches <= (3 if len(shape) == 3 else 1)
    agree(program, *hosts)


def test_plain_borders_stay_with_their_step(device, monkeypatch):
    def program(xp, u):
        for step in range(3):
            u[1:-1, 1:-1] = average(u)
            u[0], u[1:, -1], u[70, 80] = step, -1.0, 9.0
        return u

    monkeypatch.setattr(device, "eager_below", 0)
    host = sample(SHAPES[1], "f4")
    assert len(fr.explain(program(fr, fr.array(host))).kernels) == 1
    agree(program, host)


def test_a_look_at_one_field_does_not_make_the_others_repeat_steps(backend):
    hosts = [sample(SHAPES[1], "f4", seed) for seed in range(3)]
    arrays = list(map(fr.array, hosts))
    for _ in range(2):
        staggered(np, *hosts)
        staggered(fr, *arrays)
        assert float(arrays[1][5, 7]) == hosts[1][5, 7]
        assert not fr.explain(arrays).kernels
    for got, want in zip(arrays, hosts, strict=True):
        same(got, want)


def random_writes(seed):
    """Boxes of many sizes, with borders, copies and reads in between."""
    rng = np.random.default_rng(seed)
    shape = tuple(n + rng.integers(8) for n in SHAPES[seed % 3])

    def box(borders, moves=None):
        moves = [0] * len(shape) if moves is None else moves
        pairs = zip(shape, borders, moves, strict=True)
        return tuple(slice(low + by, n - high + by) for n, (low, high), by in pairs)

    statements = []
    for _ in range(rng.integers(1, 4)):
        borders = rng.integers(0, 3 if len(shape) < 3 else 2, (len(shape), 2))
        moves = [[rng.integers(-low, high + 1) for low, high in borders] for _ in range(4)]
        reads = [(rng.integers(2), box(borders, each)) for each in moves]
        thin = tuple(rng.choice([0, -1, n // 2, np.s_[:], np.s_[2:-1]]) for n in shape)
        after = rng.choice(["nothing", "border", "copy", "look"], p=[0.55, 0.25, 0.1, 0.1])
        statements.append((rng.integers(2), box(borders), reads, rng.random() < 0.3, after, thin))

    def program(xp, *fields):
        kept = []
        for step in range(3):
            for at, part, reads, adds, after, thin in statements:
                a, b, c, d = (fields[number][each] for number, each in reads)
                if adds:
                    fields[at][part] += a * 3 + (b ^ c) - (d >> 1)
                else:
                    fields[at][part] = a * 3 + (b ^ c) - (d >> 1)
                if after == "border":
                    fields[at][thin] = step
                elif after != "nothing":
                    kept.append(fields[at].copy() if after == "copy" else fields[at][thin] + 0)
        return [*kept, *fields]

    return program, [sample(shape, "i4", n) for n in range(2)]


@pytest.mark.many_kernels
@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_writes(backend, seed):
    program, hosts = random_writes(seed)
    agree(program, *hosts)
