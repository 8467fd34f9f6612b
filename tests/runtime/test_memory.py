"""Allocators, running out of memory, and sizes that no machine has."""

import gc

import numpy as np
import pytest
from support import same, sample

import fuseray as fr
from fuseray.memory import Allocator, Pool


class Budget(Allocator):
    """Counts its blocks, and refuses to pass a limit."""

    def __init__(self, limit=np.inf):
        self.limit, self.sizes, self.calls, self.pinned = limit, {}, 0, 0

    def allocate(self, device, nbytes):
        if sum(self.sizes.values()) + nbytes > self.limit:
            raise MemoryError("over the budget")
        memory = super().allocate(device, nbytes)
        self.sizes[id(memory)], self.calls = nbytes, self.calls + 1
        return memory

    def free(self, device, memory):
        del self.sizes[id(memory)]
        super().free(device, memory)

    def allocate_pinned(self, device, nbytes):
        self.pinned += 1
        return super().allocate_pinned(device, nbytes)


@pytest.fixture(autouse=True)
def _default_allocator(device):
    gc.collect()
    yield
    fr.memory.set_allocator(None)


def stored(size, value=1):
    x = fr.full(size, value, "u1")
    fr.eval(x)
    return x


def test_an_allocator_gets_back_what_it_gave():
    older, budget = stored(5000), Budget()
    fr.memory.set_allocator(budget)
    x, y = stored(5000, 2), stored(5000, 3)
    del older, x
    assert (budget.calls, len(budget.sizes)) == (2, 1)
    assert fr.memory.pinned_empty((2, 3), "i2").nbytes == 12 and budget.pinned == 1
    fr.memory.set_allocator(None)
    same(y + 1, np.full(5000, 4, "u1"))
    del y
    assert (budget.calls, budget.sizes) == (2, {})


def test_a_pool_reuses_blocks_of_its_step():
    budget = Budget()
    fr.memory.set_allocator(Pool(budget, step=1 << 16))
    for size in range(100, 60_000, 5000):
        stored(size)
    assert list(budget.sizes.values()) == [1 << 16] and budget.calls == 1
    fr.memory.release()
    assert not budget.sizes


def test_bad_allocators_are_refused():
    class Wrong(Allocator):
        def allocate(self, device, nbytes):
            return "memory"

    with pytest.raises(TypeError, match="Allocator"):
        fr.memory.set_allocator(print)
    with pytest.raises(ValueError, match="multiple of 64"):
        fr.memory.set_allocator(Pool(step=100))
    for pool in (Pool(step=512.0), Pool(step=None), Pool(cache_limit="1 GB")):
        with pytest.raises(TypeError, match="integer as its step"):
            fr.memory.set_allocator(pool)
    fr.memory.set_allocator(Wrong())
    with pytest.raises(TypeError, match="must return"):
        stored(10)


def test_the_pool_and_garbage_are_emptied_before_memory_runs_out():
    fr.memory.set_allocator(Pool(Budget(3 << 20)))
    gc.disable()
    try:
        cycle = [stored(1 << 20)]
        cycle.append(cycle)
        del cycle
        stored(2 << 20)
        assert np.asarray(stored(3 << 20)).all()
    finally:
        gc.enable()


def test_running_out_at_any_point_loses_nothing():
    host, failures = sample((64, 256), "i4"), 0
    for blocks in range(1, 9):
        fr.memory.set_allocator(Budget(blocks * host.nbytes))
        x = fr.array(host)
        pending, want = [x * 2, x[::-1] - x.max(0), x.T + 1], host.copy()
        try:
            fr.eval(pending[1])
            x[1:] += x[:-1]
            want[1:] += host[:-1]
            fr.eval(pending)
        except MemoryError as error:
            failures += 1
            assert "cannot allocate" in str(error) and "free" in str(error)
        fr.memory.set_allocator(None)
        for got, each in zip(
            [x, *pending], [want, host * 2, host[::-1] - host.max(0), host.T + 1], strict=True
        ):
            same(got, each)
    assert 2 < failures < 8


def test_pressure_evaluates_what_keeps_dropped_arrays_alive():
    class Pressed(Budget):
        def is_under_pressure(self, device):
            return True

    fr.memory.set_allocator(budget := Pressed(limit=8 << 20))
    totals = [stored(1 << 20, n).sum() for n in range(30)]
    assert [int(total) >> 20 for total in totals] == list(range(30))
    assert budget.calls >= 30


def test_auto_eval_turns_the_cuts_off():
    def launches():
        x = fr.arange(10)
        with fr.trace() as counts:
            for _ in range(200):
                x = x + 1
        assert x[0] == 200
        return counts.launches

    with fr.auto_eval(False):
        assert launches() == 0
    assert launches() > 0


@pytest.mark.parametrize(
    "work",
    [
        lambda: fr.zeros(10**13),
        lambda: fr.empty((10**7, 10**7)),
        lambda: fr.arange(10**15),
        lambda: fr.random.default_rng(0).random(10**15),
        lambda: fr.ones((10**8, 1), "u1") + fr.ones(10**8, "u1"),
        lambda: float(fr.broadcast_to(fr.ones(2), (10**15, 2)).sum()),
        lambda: np.asarray(fr.arange(10**13)),
        lambda: fr.sort(fr.arange(10**13)),
    ],
)
def test_an_absurd_size_is_refused(work):
    with pytest.raises(MemoryError, match=r"limit|free"):
        work()
    assert fr.arange(4).sum() == 6
