"""Several steps of a stencil in one kernel give the values that one step at a time does."""

import functools
import os

import numpy as np
import pytest
from awkward import blur_thrice, burgers, diffuse_volume, gray_scott, heat_volume, waves
from support import agree, agree_in_every_form, planned_kernels, same, sample
from workloads import heat, sobel

import fuseray as fr
from fuseray._codegen.ir import Target
from fuseray._execute.plan_cache import plans

PROGRAMS = int(os.environ.get("FUSERAY_RANDOM_PROGRAMS", "6"))

pytestmark = pytest.mark.usefixtures("small_grids")


def fields(count, shape, dtype="f4"):
    return [sample(shape, dtype, seed) / 4 for seed in range(count)]


def kernel_count(program, *hosts):
    return len(fr.explain(program(fr, *map(fr.array, hosts))).kernels)


@pytest.mark.parametrize("shape", [(70, 131), (64, 256), (401, 2100)])
@pytest.mark.parametrize(
    ("program", "count"), [(blur_thrice, 1), (heat, 1), (gray_scott, 2), (waves, 3)]
)
def test_steps_share_a_kernel(device, program, count, shape):
    assert kernel_count(program, *fields(count, shape)) == 1
    agree(program, *fields(count, shape))


def blur_volume(xp, a):
    """Each step moves along one axis, so its own loops do not show the other two."""
    for _ in range(2):
        a = (a[:-2] + 2.0 * a[1:-1] + a[2:]) * 0.25
        a = (a[:, :-2] + 2.0 * a[:, 1:-1] + a[:, 2:]) * 0.25
        a = (a[..., :-2] + 2.0 * a[..., 1:-1] + a[..., 2:]) * 0.25
    return a


@pytest.mark.parametrize("shape", [(20, 23, 41), (18, 70, 128), (110, 24, 36), (17, 45, 1100)])
@pytest.mark.parametrize("program", [heat_volume, blur_volume])
def test_steps_on_three_axes_share_kernels(device, program, shape):
    assert kernel_count(program, *fields(1, shape)) <= 2
    agree(program, *fields(1, shape))


@pytest.mark.parametrize("part", [np.s_[:], np.s_[1:, 2:-3, 1:], np.s_[:, ::2, 1::2], np.s_[::-1]])
def test_steps_on_slices_of_a_stored_volume(device, part):
    """A GPU loads the box around the first step's slices, whose corners no slice has."""

    def program(xp, u):
        return diffuse_volume(xp, diffuse_volume(xp, diffuse_volume(xp, u[part])))

    assert kernel_count(program, *fields(1, (28, 70, 100))) == 1
    agree(program, *fields(1, (28, 70, 100)))


def limited_diffusion(xp, a):
    """Only the first two axes move, and the two fluxes have one size but two shapes."""
    bend = 4.0 * a[1:-1, 1:-1] - (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2])
    down, across = bend[1:, 1:-1] - bend[:-1, 1:-1], bend[1:-1, 1:] - bend[1:-1, :-1]
    down = xp.where(down * (a[2:-1, 2:-2] - a[1:-2, 2:-2]) > 0, 0, down)
    across = xp.where(across * (a[2:-2, 2:-1] - a[2:-2, 1:-2]) > 0, 0, across)
    return a[2:-2, 2:-2] - 0.25 * (down[1:] - down[:-1] + across[:, 1:] - across[:, :-1])


def test_fluxes_between_the_columns_of_a_volume(device):
    assert kernel_count(limited_diffusion, *fields(1, (30, 30, 70))) == 1
    agree(limited_diffusion, *fields(1, (30, 30, 70)))


@pytest.mark.many_kernels
@pytest.mark.parametrize("length", [64, 1001, 70_000])
def test_one_dimension(device, length):
    assert kernel_count(burgers, *fields(1, length)) == 1
    agree_in_every_form(burgers, *fields(1, length))


def life(xp, board):
    for _ in range(3):
        around = [xp.roll(board, (i, j, i), (0, 1, -1)) for i in (-1, 0, 1) for j in (-1, 0, 1)]
        count = sum(each.astype(np.uint8) for each in around)
        board = (count == 3) | (board & (count == 4))
    return board


@pytest.mark.many_kernels
@pytest.mark.parametrize("shape", [(50, 132), (50, 99), (20, 37, 68)])
@pytest.mark.parametrize("dtype", ["?", "f2", "f8", "c8", "i2"])
def test_other_dtypes(device, dtype, shape):
    def program(xp, u):
        for _ in range(5 - u.ndim):
            u = xp.roll(u, 1, 0) - xp.roll(u, -2, -1) + xp.roll(u, -1, -2) - xp.roll(u, 1, 1) - u
        return u

    program, host = life if dtype == "?" else program, sample(shape, dtype)
    assert kernel_count(program, host) == 1
    agree(program, host)


def shifted(xp, u, move):
    """Return a field as it is seen from a neighbour, in one of the ways that programs do."""
    how, axis, by = move
    before, length = (slice(None),) * axis, u.shape[axis]
    if how == "roll":
        return xp.roll(u, by, axis)
    if how == "join":
        return xp.concatenate([u[(*before, slice(by, None))], u[(*before, slice(by))]], axis)
    padded = xp.pad(u, [(3, 3) if at == axis else (0, 0) for at in range(u.ndim)], how)
    return padded[(*before, slice(3 + by, 3 + by + length))]


def random_steps(seed, is_volume):
    rng = np.random.default_rng(seed)
    shape = rng.integers(40, 90), rng.choice([rng.integers(70, 300), 128, 1100])
    shape, count = shape[rng.random() < 0.15 :], rng.integers(1, 3)
    if is_volume:
        shape = rng.integers(20, 40), rng.integers(20, 70), rng.choice([rng.integers(44, 140), 600])
    ways = rng.choice(["roll", "join", "constant", "edge", "reflect", "symmetric", "wrap"], 2)
    moves = [
        [(rng.choice(ways), rng.integers(len(shape)), rng.integers(-2, 3)) for _ in range(4)]
        for _ in range(count)
    ]
    steps, kept = rng.integers(2, 6), rng.integers(8)
    style = rng.choice(["same", "shrink", "pad first", "turn"], p=[0.5, 0.2, 0.2, 0.1])

    def program(xp, weight, *now):
        results = []
        for step in range(steps):
            if style == "pad first":
                now = [xp.pad(each * 3 + 1, 1, "wrap" if ways[0] < "s" else "edge") for each in now]
            seen = [
                [shifted(xp, now[(at + n) % count], move) for n, move in enumerate(own)]
                for at, own in enumerate(moves)
            ]
            now = [
                a * 3 + (b ^ c) - (d >> 1) + u for u, (a, b, c, d) in zip(now, seen, strict=True)
            ]
            if style in ("shrink", "pad first"):
                now = [u[(slice(2, None),) * u.ndim] - u[(slice(-2),) * u.ndim] for u in now]
            else:
                now = [(u[::-1] if style == "turn" and step % 2 else u) + weight for u in now]
            results += now[:1] * int(step == kept)
        return [*results, *now]

    return program, [sample(shape, "i4", n) for n in range(count + 1)]


@pytest.mark.many_kernels
@pytest.mark.parametrize("seed", range(PROGRAMS))
@pytest.mark.parametrize("is_volume", [False, True])
def test_random_steps(device, is_volume, seed):
    program, hosts = random_steps(seed, is_volume)
    agree(program, *hosts)


def smooth(xp, u, steps):
    for _ in range(steps):
        u = (xp.roll(u, 1, 0) + xp.roll(u, -1, 0) + xp.roll(u, 1, 1) + xp.roll(u, -1, 1)) ^ u
    return u


@pytest.mark.many_kernels
def test_steps_in_a_part_that_is_cut_off(device):
    agree(lambda xp, u: xp.concatenate([u, smooth(xp, u, 3)])[:60] * 2, sample((70, 80), "i4"))


@pytest.mark.many_kernels
def test_a_field_of_the_same_size_and_another_shape(device):
    def program(xp, u):
        u = smooth(xp, u, 2)
        a, b, c = (xp.pad(u[at : at + 70, :70], ((0, 0), (0, 30))) for at in range(3))
        return smooth(xp, a + b * c, 2)

    host = sample((100, 70), "i4")
    assert planned_kernels([program(fr, fr.array(host))], Target("cuda"))
    agree(program, host)


def test_a_step_that_an_array_holds_is_stored(cpu):
    host = sample((70, 80), "f4")
    history = [fr.array(host)]
    for _ in range(3):
        history.append(heat(fr, history[-1]))
    fr.eval(history[-1])
    assert not fr.explain(history).kernels
    same(history[2], heat(np, heat(np, host)))


def test_a_loop_that_keeps_steps_at_random_stops_planning(cpu):
    host, rng = sample((70, 80), "i4"), np.random.default_rng(0)
    u, kept = fr.array(host), []
    for _ in range(2):
        known = set(plans.entries)
        with fr.trace() as each:
            for _ in range(400):
                u, host = smooth(fr, u, 1), smooth(np, host, 1)
                kept += [(u, host)] * (rng.random() < 0.2)
    assert not each.compiles and len(plans.entries.keys() - known) <= 1
    for got, want in kept:
        same(got, want)


def test_a_long_loop_settles_on_a_few_kernels(cpu):
    u = fr.array(sample((70, 80), "f4"))
    counts = []
    for _ in range(2):
        with fr.trace() as each:
            for _ in range(30):
                u = heat(fr, u)
        counts.append(each)
    assert counts[0].compiles <= 4 and not counts[1].compiles and counts[1].launches < 50


@pytest.mark.parametrize("shape", [(203, 301), (40, 1024), (5, 67, 130)])
def test_slices_of_one_array_share_their_loads(device, shape):
    """On a GPU. One plan meets slices that lie in many ways, and in several arrays."""

    def program(a, b, down, across):
        rows, columns = shape[-2] - 9, shape[-1] - 9
        corners = [(0, 0), (down, 0), (2 * down, 0), (down, across), (2 * down, across), (0, 8)]
        parts = [a[..., i : i + rows, j : j + columns] for i, j in corners]
        parts[2] = b[..., 2 * down : 2 * down + rows, :columns]
        return functools.reduce(lambda total, part: total * 3 - part, parts)

    hosts = sample(shape, "i4"), sample(shape, "i4", 1)
    a, b = map(fr.array, hosts)
    for down, across in [(1, 4), (2, 4), (1, 0), (3, 8), (4, 4), (0, 4), (1, 4)]:
        same(program(a, a, down, across), program(hosts[0], hosts[0], down, across))
        same(program(a, b, down, across), program(*hosts, down, across))
    agree_in_every_form(sobel, sample(shape[::-1], "f4"))
