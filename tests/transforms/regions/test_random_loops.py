"""A quick sample of the random programs in `loop_programs.py`."""

import loop_programs
import pytest

import fuseray as fr


@pytest.mark.parametrize("seed", range(40))
def test_a_random_program_does_what_python_does(seed, always):
    assert loop_programs.check(seed) is None


@pytest.mark.parametrize("seed", range(40, 50))
def test_so_it_does_with_only_the_regions_that_repay(seed, monkeypatch):
    monkeypatch.delenv("FUSERAY_JIT", raising=False)
    assert loop_programs.check(seed) is None


def test_the_programs_do_run_compiled(always):
    with fr.trace() as counts:
        list(map(loop_programs.check, range(5)))
    assert counts.regions >= 5
