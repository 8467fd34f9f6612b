"""Loops whose turns may run on all cores, and masks, against plain Python, bit for bit."""

import numpy as np
import pytest
from loop_programs import define, difference, outcome

import fuseray as fr
from fuseray._transforms.regions.sites import Site

pytestmark = pytest.mark.usefixtures("always")
N = 150


def arguments():
    random = np.random.default_rng(0)
    a, b = (random.integers(-20, 20, (N, N)) / 4 for _ in "ab")
    return a, b, a[::-1], random.integers(0, N, N), np.arange(N) + (np.arange(N) == 100) * N


def has_shared_its_turns(body, monkeypatch):
    """Compare a loop over `i` with Python's, and tell whether it has a form for all cores."""
    from fuseray._transforms.regions.tracing import parallel_loops

    outcomes, usual = [False], parallel_loops.run_batches
    monkeypatch.setattr("fuseray._runtime.kernel_cache.stored", lambda key: None)
    monkeypatch.setattr(
        parallel_loops, "run_batches", lambda *args: outcomes.append(usual(*args)) or outcomes[-1]
    )
    text = f"def f(a, b, flipped, k, far):\n t = 0.0\n for i in range(1, {N}):\n  {body}\n return t"
    compiled = fr.jit(define(text))
    assert difference(outcome(compiled, arguments()), outcome(define(text), arguments())) is None
    assert any(type(each) is Site and each.entries for each in compiled.__code__.co_consts)
    return outcomes[-1]


@pytest.mark.parametrize(
    "body",
    [
        "a[i] -= a[i, 0] * a[0]",
        "t = b[i, 1] * 2; a[i, i] = t",
        "a[i, 0] = flipped[i, 0] + 1",  # They overlap, which only the check at the start finds.
        "a[i, 0] += b[far[i], 0]",  # One turn fails, and none after it may leave a trace.
    ],
)
def test_independent_turns_are_shared(body, monkeypatch):
    assert has_shared_its_turns(body, monkeypatch)


@pytest.mark.parametrize(
    "body",
    ["a[i] += a[i - 1]", "a[k[i], 0] += i", "t += a[i, 0] / 3", "a[i, 0] = np.random.rand()"],
)
def test_dependent_turns_stay_in_order(body, monkeypatch):
    assert not has_shared_its_turns(body, monkeypatch)


def test_an_array_that_a_variable_does_not_have_yet_is_left_alone():
    """The loop over `u` copies what it may write, and `q` takes another layout only later."""
    text = """
def f(p, q, a, n):
    for i in range(n):
        j = 0
        while j < n - 1:
            j += 1
            t = q[j, 2] * 2
            for u in range(j):
                q[u, n - 1 - j] = t - a[j - 1]
        for j in range(i):
            if q[n - 2, i] != 1.5:
                q = p.T[1:, ::-1]
"""

    def arguments():
        return np.ones((16, 16), "f4"), np.ones((16, 32), "f4")[:, ::2], np.ones(16), 16

    compiled = fr.jit(define(text))
    assert difference(outcome(compiled, arguments()), outcome(define(text), arguments())) is None


def test_masks_of_every_density_gather_and_scatter():
    text = """
def f(a, keep):
    picked = a[keep]
    a[keep] = picked[::-1] * 2
    a[~keep] += 1
    a[keep & (a > 3)] = 0
    return picked, a[keep].sum(), keep.sum()
"""
    plain, compiled, random = define(text), fr.jit(define(text)), np.random.default_rng(0)
    for length in (63, 64, 65, 200_001):
        for density in (0, 0.02, 0.5, 0.98, 1):
            a, keep = random.integers(-20, 20, length) / 4, random.random(length) < density
            with fr.trace() as counts:
                (picked, *got), (wanted, *rest) = compiled(b := a.copy(), keep), plain(a, keep)
            assert np.array_equal(picked, wanted) and np.array_equal(a, b) and got == rest
            assert counts.regions
