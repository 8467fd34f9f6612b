"""Stencil steps that write to the inside of their arrays share kernels, with NumPy's values."""

import os

import numpy as np
import pytest
from stencils import average, in_place, ping_pong, staggered
from support import agree, same, sample

import fuseray as fr

PROGRAMS = int(os.environ.get("FUSERAY_RANDOM_PROGRAMS", "6"))
SHAPES = [(40_001,), (190, 203), (27, 34, 44)]

pytestmark = pytest.mark.usefixtures("small_grids")


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("program", [ping_pong, in_place, staggered])
def test_steps_share_kernels(device, program, shape):
    count = len(shape) + 1 if program is staggered else 2
    hosts = [sample(shape, "f4", seed) for seed in range(count)]
    arrays = list(map(fr.array, hosts))
    with fr.trace() as counts:
        fr.eval(program(fr, *arrays))
    if len(shape) < 3:
        assert counts.launches == 1
    else:
        # On a GPU, a volume is written in place if no step reads what it writes.
        assert counts.launches <= (6 if device.is_gpu and program is ping_pong else 3)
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


def test_a_border_from_the_next_row_copies_no_whole_array(device, monkeypatch):
    monkeypatch.setattr(device, "eager_below", 0)
    hosts = [sample(SHAPES[1], "f4", seed) for seed in range(2)]
    a, b = map(fr.array, hosts)
    with fr.trace() as counts:
        for source, u in hosts, (a, b):
            u[1:-1, 1:-1] = average(source)
            u[0] = u[1]
    assert counts.launches == 2
    same(b, hosts[1])


def test_steps_are_written_in_place_when_memory_is_short(device, monkeypatch):
    hosts = [sample(SHAPES[1], "f4", seed) for seed in range(2)]
    arrays = list(map(fr.array, hosts))
    monkeypatch.setattr(device, "total_bytes", 2 * device.pool.in_use)
    assert not fr.explain(ping_pong(fr, *arrays)).kernels
    same(arrays[0], ping_pong(np, *hosts)[0])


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


def test_idle_lanes_read_nothing_outside_a_box(device):
    """The last turn of the first row has one lane outside the box, and idle ones inside it."""

    def program(flat, wide):
        flat[450:] = (wide[1:, :450] + wide[:-1, :450]).ravel()
        return flat.reshape(100, 450)[:-1, :-1] + 1

    hosts = sample(45_000), sample((100, 600))
    same(program(*map(fr.array, hosts)), program(*hosts))
