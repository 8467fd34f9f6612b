"""What a loop repeats takes short cuts, which must tell apart all that merely looks alike."""

from dataclasses import replace

import numpy as np
import pytest
from support import agree, pending, run_python, same, sample, strided
from workloads import sobel

import fuseray as fr
from fuseray._execute import plan_cache
from fuseray._schedule import passes

OFTEN = 20


def test_graphs_that_differ_only_in_their_wiring(device):
    hosts = [sample(100, "f4", seed) for seed in range(3)]
    half = np.float32(0.5)
    programs = [
        lambda a, b, c: (a - b) * (b - c),
        lambda a, b, c: (a - b) * (a - c),
        lambda a, b, c: (a - a) * (a - a),
        lambda a, b, c: (a - b) * (b - half),
        lambda a, b, c: (half - b) * (b - c),
        lambda a, b, c: (a - b) * (b - c[::-1]),
        lambda a, b, c: (same_twice := a - b) * same_twice,
    ]
    arrays = list(map(fr.array, hosts))
    for program in programs * 2:
        for _ in range(OFTEN):
            same(program(*arrays), program(*hosts))


@pytest.mark.many_kernels
def test_functions_whose_nodes_are_remembered(backend):
    def program(xp, x):
        return [
            *(xp.roll(x, 2, 1), xp.roll(x, (1, 2), (1, 0)), xp.roll(x, 2), xp.pad(x, (1, 2))),
            *(xp.pad(x, 1, constant_values=7), xp.pad(x, 1, "reflect"), xp.pad(x, 1, "maximum")),
            *(x.sum(1), x.sum(axis=0, keepdims=True), x.max(), x.argmin(1), x.mean(0), x.any(1)),
        ]

    shape = (130, 131)
    for seed, form in enumerate(
        [lambda host: fr.full(shape, 3, "i4"), pending, fr.array, strided] * 2
    ):
        host = np.full(shape, 3, "i4") if seed % 4 == 0 else sample(shape, "i4", seed)
        x = form(host)
        results = program(fr, x)
        x[5] = 0
        for got, want in zip(results, program(np, host), strict=True):
            same(got, want)
    with pytest.raises(TypeError):
        x.sum(1.0)


def test_the_two_zeros_stay_apart(device):
    for zero in (0.0, -0.0, 0, 0.0, -0.0):
        agree(lambda xp, x, zero=zero: x * zero, sample(50))


@pytest.mark.parametrize("dtype", ["f4", "u1", "c16"])
def test_results_that_go_past_the_cache(cpu, monkeypatch, dtype):
    target = replace(passes.target_of(cpu), streams_from=0)
    monkeypatch.setattr(passes, "target_of", lambda _: target)
    monkeypatch.setattr(plan_cache.plans, "entries", {})
    monkeypatch.setattr(plan_cache.forms, "entries", {})

    def program(xp, x):
        return xp.roll(x, 5, 1)[1:, 2:] - x[:-1, :-2], x[1:, 2:] == x[1:, 1:-1]

    agree(program, sample((300, 4503), dtype))
    agree(sobel, sample((90, 701), "f4"))


def test_many_short_launches_on_more_threads_than_cores():
    code = """
        import time, fuseray as fr
        x = fr.zeros(1 << 19, "i4", device="cpu")
        for step in range(1, 2001):
            fr.eval(x := x + 1)
            if not step % 100:
                time.sleep(step * 2e-6)
                assert int(x.min()) == int(x.max()) == step
    """
    assert run_python(code, FUSERAY_THREADS=6).stderr == ""


def test_a_solvers_dot_products_do_not_cut_its_steps(cpu):
    host = sample(50_000)
    x = fr.array(host)
    with fr.trace() as counts:
        for _ in range(10):
            x = x / fr.sqrt((x * x).sum())
    assert counts.launches == 0
    same(x, host / np.linalg.norm(host), rtol=1e-12)


def test_a_small_result_of_much_work_is_computed_once(device):
    points = sample((2000, 8), "i4") % 100
    wanted = ((points[:, None] - points[:12]) ** 2).sum(2).argmin(1)
    x = fr.array(points)
    labels = ((x[:, None] - x[:12]) ** 2).sum(2).argmin(1)
    same(labels[:, None] == fr.arange(12), wanted[:, None] == np.arange(12))
    assert not fr.explain(labels).kernels
    same(labels, wanted)
