"""Long programs keep about as much memory as NumPy does, and do not compile without end."""

import random

import numpy as np
import pytest
from support import held_bytes, same, sample

import fuseray as fr
from fuseray._execute import cuts, histories, plan_cache
from fuseray._runtime.cpu.device import EAGER_BELOW

pytestmark = pytest.mark.many_kernels


def in_place(xp, u):
    u[1:-1, 1:-1] = 0.5 * (u[:-2, 1:-1] + u[2:, 1:-1])
    return u


def rebound(xp, u):
    return 0.75 * u + 0.25 * xp.roll(u, 1, 0)


HISTORIES = {
    "rows of writes": (in_place, lambda u: u[5].copy()),
    "figures of writes": (in_place, lambda u: abs(u).max()),
    "figures": (rebound, lambda u: abs(u).max()),
    "gathers": (rebound, lambda u: u[np.arange(9), np.arange(9)]),
    "coarse frames": (rebound, lambda u: u[::8, ::8] * 2),
    "pooled frames": (rebound, lambda u: u.reshape(220, 5, 220, 5).max((1, 3))),
}


@pytest.mark.parametrize("name", HISTORIES)
def test_a_history_does_not_keep_every_step(backend, monkeypatch, name):
    monkeypatch.setattr(histories, "LEAST_BYTES", 16 << 20)
    monkeypatch.setattr(cuts, "_LEAST_GROWTH", 16 << 20)
    step, record = HISTORIES[name]

    def history(xp, u):
        return xp.stack([record(u := step(xp, u)) for _ in range(40)])

    start = sample((1100, 1100), "f4")
    fr.memory.release()
    before = held_bytes()
    same(history(fr, fr.array(start)), history(np, start.copy()))
    assert held_bytes() - before < 16 * start.nbytes


@pytest.fixture
def plans(cpu, monkeypatch):
    """Run as by default, and list the graphs that are planned, whatever the kernel cache holds."""
    from fuseray._execute import templates

    made, make = [], templates.make_template
    monkeypatch.setattr(cpu, "eager_below", EAGER_BELOW)
    monkeypatch.setattr(cpu, "always_compiles", False)
    monkeypatch.setattr(plan_cache.plans, "entries", {})
    monkeypatch.setattr(plan_cache.forms, "entries", {})
    monkeypatch.setattr(
        templates, "make_template", lambda *args: made.append(found := make(*args)) or found
    )
    return made


def kernel_count(plans):
    return len({kernel.fused for plan in plans for kernel in plan.kernels})


def test_a_loop_over_many_arrays_settles_on_few_kernels(plans):
    def program(xp):
        cells = [xp.array(np.full(17000, float(i))) for i in range(30)]
        for _ in range(30):
            cells = [(cells[i - 1] + cells[i] + cells[(i + 1) % 30]) / 3 for i in range(30)]
        return xp.stack(cells)

    same(program(fr), program(np))
    assert kernel_count(plans) < 15


def test_steps_that_never_repeat_compile_little(plans):
    def program(xp):
        draw = random.Random(0)
        x = [xp.array(sample(17000, "i4", seed)) for seed in range(4)]
        for _ in range(5000):
            function = draw.choice([xp.add, xp.subtract, xp.bitwise_xor, lambda a, _: a * 3 + 1])
            x[draw.randrange(4)] = function(*draw.sample(x, 2))
        return xp.stack(x)

    same(program(fr), program(np))
    assert kernel_count(plans) < 15


def test_many_scalars_do_not_stay_pending(plans):
    x = fr.array(np.ones(20_000))
    total = x.sum()
    figures = [total * k for k in range(10_000)]
    assert len(cuts.pending_arrays.nodes()) < 5000
    assert [float(each) for each in figures[::999]] == [20_000 * k for k in range(0, 10_000, 999)]
