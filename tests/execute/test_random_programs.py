"""Random programs give NumPy's values, and the comparison finds faults that are planted."""

import os
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from random_programs import check, programs

from fuseray._array import cells, memory, writes
from fuseray._execute import plan_cache
from fuseray._graph.kinds import reductions as reduction_kinds
from fuseray._numpy import reductions
from fuseray._schedule import fusion, loop_nests, passes
from fuseray._schedule.passes import target_of

PROGRAMS = int(os.environ.get("FUSERAY_RANDOM_PROGRAMS", "40"))
SEEDS = range(int(os.environ.get("FUSERAY_RANDOM_SEEDS", "2")))


def search(count, start, shrink=False):
    """Check `count` different programs. Hypothesis draws some more than once."""
    passed = set()

    @given(programs())
    @settings(
        max_examples=min(count, 500),
        deadline=None,
        database=None,
        phases=[Phase.generate, *[Phase.shrink] * shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    def agrees(program):
        if len(passed) < count and tuple(program) not in passed:
            check(program)
            passed.add(tuple(program))

    while len(passed) < count:
        seed(f"{start} {len(passed)}")(agrees)()


@pytest.mark.parametrize("start", SEEDS)
def test_random_programs(device, start):
    is_slow = device.language == "opencl" and "FUSERAY_RANDOM_PROGRAMS" not in os.environ
    search(PROGRAMS // 8 if is_slow else PROGRAMS, start, shrink=device == "cpu")


@pytest.mark.parametrize("start", SEEDS)
def test_random_programs_that_leave_small_work_to_numpy(cpu, monkeypatch, start):
    # A low threshold has arrays on both sides of it in most programs.
    monkeypatch.setattr(cpu, "eager_below", 150)
    search(PROGRAMS, -1 - start, shrink=True)


@pytest.mark.many_kernels
@pytest.mark.parametrize("start", SEEDS)
def test_random_programs_with_the_kernels_of_large_work(device, monkeypatch, start):
    for module in (fusion, loop_nests, reduction_kinds):
        monkeypatch.setattr(module, "LARGE", 0)
    monkeypatch.setattr(passes, "target_of", lambda _: replace(target_of(device), streams_from=0))
    monkeypatch.setattr(reductions, "_arrangement", reductions._arrangement.__wrapped__)
    monkeypatch.setattr(plan_cache.plans, "entries", {})
    monkeypatch.setattr(plan_cache.forms, "entries", {})
    search(PROGRAMS // 2, 1000 + start, shrink=device == "cpu")


def test_a_planted_aliasing_fault_is_found(cpu, monkeypatch):
    """A write no longer gives pending readers the old values."""
    for module in (memory, writes):
        monkeypatch.setattr(module, "move_readers", lambda layout, pointer: None)
    with pytest.raises(AssertionError, match="Arrays are not equal"):
        search(2000, 0)


def test_a_planted_indexing_fault_is_found(cpu, monkeypatch):
    """A forward view of a pending array starts at the first element, wherever it should."""
    view = cells.view

    def misplaced(source, chosen, offset):
        is_hit = source.pointer is None and min(chosen.strides, default=0) > 0
        return view(source, chosen, 0 if is_hit else offset)

    monkeypatch.setattr(cells, "view", misplaced)
    with pytest.raises(AssertionError, match="Arrays are not equal"):
        search(2000, 0)
