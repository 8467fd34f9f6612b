"""Random programs give NumPy's values, and the comparison finds faults that are planted."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from random_programs.search import search

from fuseray._array import cells, memory, writes
from fuseray._execute import plan_cache
from fuseray._graph.kinds import reductions as reduction_kinds
from fuseray._numpy import reductions
from fuseray._runtime.cpu.device import EAGER_BELOW
from fuseray._schedule import fusion, loop_nests, passes
from fuseray._schedule.passes import target_of

PROGRAMS = int(os.environ.get("FUSERAY_RANDOM_PROGRAMS", "40"))
FIRST = int(os.environ.get("FUSERAY_RANDOM_SEED", "0"))


def seeds(name, share=1.0):
    return [f"{name} {FIRST + n}" for n in range(round(share * PROGRAMS))]


@pytest.fixture
def default_mode(cpu, monkeypatch):
    monkeypatch.setattr(cpu, "eager_below", EAGER_BELOW)
    monkeypatch.setattr(cpu, "always_compiles", False)


def test_programs_that_are_wholly_compiled(device):
    is_slow = device.language == "opencl" and "FUSERAY_RANDOM_PROGRAMS" not in os.environ
    search(seeds("compiled", 0.05 if is_slow else 1))


def test_small_programs_in_the_default_mode(default_mode):
    search(seeds("small", 3))


def test_programs_on_both_sides_of_each_threshold(default_mode):
    search(seeds("thresholds"), is_large=True)


def test_programs_that_mix_small_and_compiled_work(default_mode, cpu, small_grids, monkeypatch):
    monkeypatch.setattr(cpu, "eager_below", 150)
    search(seeds("mixed", 1.5))


@pytest.mark.parametrize("is_large", [False, True])
def test_programs_in_several_threads_at_once(default_mode, is_large):
    shares = [seeds(f"thread {k}", 0.15 if is_large else 0.5) for k in range(4)]
    with ThreadPoolExecutor(len(shares)) as threads:
        list(threads.map(lambda share: search(share, is_large), shares))


@pytest.mark.many_kernels
def test_random_programs_with_the_kernels_of_large_work(device, monkeypatch):
    for module in (fusion, loop_nests, reduction_kinds):
        monkeypatch.setattr(module, "LARGE", 0)
    monkeypatch.setattr(passes, "target_of", lambda on: replace(target_of(on), streams_from=0))
    monkeypatch.setattr(reductions, "_arrangement", reductions._arrangement.__wrapped__)
    monkeypatch.setattr(plan_cache.plans, "entries", {})
    monkeypatch.setattr(plan_cache.forms, "entries", {})
    search(seeds("large kernels", 0.5))


def test_a_planted_aliasing_fault_is_found(cpu, monkeypatch):
    """A write no longer gives pending readers the old values."""
    for module in (memory, writes):
        monkeypatch.setattr(module, "move_readers", lambda layout, pointer: None)
    with pytest.raises(AssertionError, match="Arrays are not equal"):
        search(range(2000))


def test_a_planted_indexing_fault_is_found(cpu, monkeypatch):
    """A forward view of a pending array starts at the first element, wherever it should."""
    view = cells.view

    def misplaced(source, chosen, offset):
        is_hit = source.pointer is None and min(chosen.strides, default=0) > 0
        return view(source, chosen, 0 if is_hit else offset)

    monkeypatch.setattr(cells, "view", misplaced)
    with pytest.raises(AssertionError, match="Arrays are not equal"):
        search(range(2000))
