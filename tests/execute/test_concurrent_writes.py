"""Threads that write to different elements of one array lose nothing, and wait for little."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import same, sample

import fuseray as fr
from fuseray._execute import evaluate, in_place, plan_cache
from fuseray._graph.kinds.loads import live_readers
from fuseray._runtime import kernel_cache, libraries
from fuseray.lang import In, InOut, parallel

THREADS = 4
PATIENCE = 120
"""Seconds after which a thread counts as stuck."""


@pytest.fixture
def eager_switching():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(before)


def in_threads(work):
    with ThreadPoolExecutor(THREADS) as threads:
        list(threads.map(work, range(THREADS)))


@fr.kernel
def add_one_where(mask: In, x: InOut):
    for i in parallel(range(len(x))):
        if mask[i]:
            x[i] += 1


# Each adds one to the elements that `mask` selects, which are those at `k::THREADS`.
INCREMENTS = {
    "slice": lambda x, mask, k: x[k::THREADS].__iadd__(1),
    "mask and number": lambda x, mask, k: x.__setitem__(mask, int(x[k]) + 1),
    "mask and values": lambda x, mask, k: x.__setitem__(mask, x[mask] + 1),
    "indices": lambda x, mask, k: x.__setitem__(at := mask.nonzero(), x[at] + 1),
    "where": lambda x, mask, k: fr.add(x, 1, out=x, where=mask),
    "copyto": lambda x, mask, k: fr.copyto(x, x + 1, where=mask),
    "putmask": lambda x, mask, k: fr.putmask(x, mask, x + 1),
    "place": lambda x, mask, k: fr.place(x, mask, [int(x[k]) + 1]),
    "clip": lambda x, mask, k: fr.clip(x + 1, 0, None, out=x, where=mask),
    "put": lambda x, mask, k: fr.put(x, fr.flatnonzero(mask), x[k] + 1),
    "put_along_axis": lambda x, mask, k: fr.put_along_axis(x, fr.flatnonzero(mask), x[k] + 1, None),
    "at": lambda x, mask, k: fr.add.at(x, fr.flatnonzero(mask), 1),
    "kernel": lambda x, mask, k: add_one_where(mask, x),
}
TARGETS = {
    "base": lambda n: fr.zeros(n, int),
    "view": lambda n: fr.zeros(n + 3, int)[3:],
    "borrowed": lambda n: fr.asarray(np.zeros(n, int), copy=False),
    "numpy": lambda n: np.zeros(n, int),
}
FOR_NUMPYS = ("where", "copyto", "putmask", "place", "clip", "put", "put_along_axis", "at")


@pytest.mark.parametrize("name", INCREMENTS)
def test_threads_write_their_own_elements(backend, eager_switching, name, rounds=3):
    targets = ["base", "view"] if backend.is_gpu else ["base", "borrowed"]
    if backend.eager_below:
        targets = ["view", "borrowed", *["numpy"] * (name in FOR_NUMPYS)]
    for target in targets:
        for length in (400, 20_000) if backend.eager_below else (20_000,):
            x, labels = TARGETS[target](length), fr.arange(length) % THREADS

            def work(k, x=x, labels=labels):
                for _ in range(rounds):
                    INCREMENTS[name](x, labels == k, k)

            # Threads that switch this eagerly are slow to compile, so that is done first.
            INCREMENTS[name](TARGETS[target](length), labels == 0, 0)
            in_threads(work)
            assert set(x.tolist()) == {rounds}, (target, length)


def test_threads_fill_rows_of_pending_zeros(backend, eager_switching):
    for _ in range(10):
        x = fr.zeros((40, 1000))
        with ThreadPoolExecutor(THREADS) as threads:
            list(threads.map(lambda k, x=x: x.__setitem__(k, 1), range(40)))
        assert np.asarray(x).all()


@pytest.mark.many_kernels
def test_masked_writes_race_with_cuts_and_evaluations(backend, eager_switching, steps=150):
    x, labels = fr.zeros(20_000, int), fr.arange(20_000) % THREADS
    masks = [labels == k for k in range(THREADS)]
    fr.eval(masks)

    def work(k):
        for step in range(1, steps + 1):
            x[masks[k]] = step + k
            if step % 70 == k:
                assert int(x[k]) == step + k

    in_threads(work)
    same(x, np.arange(20_000) % THREADS + steps)


def test_borders_are_written_while_stencil_steps_are_pending(
    backend, small_grids, eager_switching, steps=12
):
    host = sample((190, 200), "i8")
    u = fr.array(host)

    def write(u, k):
        for _ in range(steps):
            if k == 0:
                u[2:-2, 1:-1] = u[2:-2, 2:] - u[2:-2, :-2]
            else:
                u[(0, 1, -1)[k - 1]] += k

    in_threads(lambda k: write(u, k))
    for k in range(THREADS):
        write(host, k)
    same(u, host)


def test_a_thread_writes_through_views_while_another_is_under_vmap(backend):
    inside, finished = threading.Event(), threading.Event()

    def waiting(row):
        inside.set()
        assert finished.wait(PATIENCE)
        return row + 1

    small, large = fr.zeros(6), fr.zeros(20_000)
    with ThreadPoolExecutor(1) as other:
        mapped = other.submit(fr.vmap(waiting), fr.ones(3, device=backend))
        inside.wait(PATIENCE)
        try:
            made = small + 0
            views = [small.reshape(2, 3), large[:6], made[::-1]]
            for view in views:
                view += 1
            draw = fr.random.default_rng(0).random(2).tolist()
        finally:
            finished.set()
    for view in views:
        view += 1
    assert small.tolist() == made.tolist() == large[:6].tolist() == [2] * 6
    assert mapped.result().tolist() == [2] * 3
    assert draw == fr.random.default_rng(0).random(2).tolist()


class Pause:
    """Stops another thread at its first call of a function, for the length of a `with` block."""

    def __init__(self, monkeypatch, owner, name, work, after=False):
        self.reached, self.resumed = threading.Event(), threading.Event()
        self.work, function, this = work, getattr(owner, name), threading.current_thread()

        def pausing(*args, **options):
            result = function(*args, **options) if after else None
            if threading.current_thread() is not this and not self.reached.is_set():
                self.reached.set()
                assert self.resumed.wait(PATIENCE), "the other thread has waited for this one"
            return result if after else function(*args, **options)

        monkeypatch.setattr(owner, name, pausing)

    def __enter__(self):
        self.future = ThreadPoolExecutor(1).submit(self.work)
        assert self.reached.wait(PATIENCE)
        return self

    def __exit__(self, *error):
        self.resumed.set()
        self.result = self.future.result()


@pytest.mark.parametrize("stage", ["matmul", "fused kernel", "custom kernel", "compile"])
def test_no_thread_waits_for_the_long_work_of_another(cpu, monkeypatch, stage):
    host = sample((150, 150), "i8")
    x, mine = fr.array(host), fr.array(host)
    monkeypatch.setattr(plan_cache.plans, "entries", {})
    monkeypatch.setattr(plan_cache.forms, "entries", {})
    monkeypatch.setattr(kernel_cache.loaded, "entries", {})
    owner, name, work = {
        "matmul": (libraries.library(cpu, "blas"), "matmul", lambda: (y := x / 2) @ y),
        "fused kernel": (cpu, "launch", lambda: fr.eval(x * 3)),
        "custom kernel": (cpu, "launch", lambda: add_one_where(x[0], x[1].copy())),
        "compile": (kernel_cache, "binary", lambda: fr.eval(x * 3)),
    }[stage]
    with Pause(monkeypatch, owner, name, work):
        mine[1:] = x[1:] + mine[:-1]
        same(mine[1:], host[1:] + host[:-1])


def test_a_reader_that_two_threads_move_keeps_its_old_values(cpu, monkeypatch):
    x = fr.array(np.zeros(100))
    before = x[:50] + 0
    with Pause(monkeypatch, in_place, "copied", lambda: x.__setitem__(0, 1)):
        x[1] = 2
    same(before, np.zeros(50))


def test_a_thread_does_not_read_its_own_write_from_a_stale_copy(cpu, monkeypatch):
    x = fr.array(np.zeros(100))
    write = Pause(monkeypatch, cpu, "launch", lambda: x.__setitem__(0, 1))
    with write:
        racing = x[:50] + 0
        move = Pause(monkeypatch, in_place, "copied", lambda: x.__setitem__(1, 2), after=True)
        move.__enter__()
    afterwards = x[:50] + 0
    move.__exit__()
    assert afterwards[0] == 1 and not racing[2:].any()


def test_later_readers_do_not_hold_a_write_up(cpu, monkeypatch):
    """A write waits for the work that had begun, or busy readers could keep it out for ever."""
    x = fr.array(np.zeros(100))
    first, second = (
        Pause(monkeypatch, cpu, "launch", lambda: fr.eval(x[50:] + 1)).__enter__(),
        None,
    )

    def hand_over(seconds):
        nonlocal second
        assert second is None, "the write waits for a reader that began after it"
        second = Pause(monkeypatch, cpu, "launch", lambda: fr.eval(x[50:] + 2)).__enter__()
        first.__exit__()

    monkeypatch.setattr(evaluate, "time", type("Clock", (), {"sleep": hand_over}))
    try:
        x[0] = 1
    finally:
        second.__exit__()
    assert x.sum() == 1


@pytest.mark.parametrize("backend", ["numpy"], indirect=True)
@pytest.mark.parametrize("way", ["assignment", "operator", "kernel"])
def test_a_write_waits_for_a_kernel_whose_loads_another_thread_has_moved(backend, way, monkeypatch):
    x = fr.array(np.zeros(300_000))
    before, part, mask = x + 0, x[:5], fr.ones(5, bool)
    write = {
        "assignment": lambda: part.__setitem__(0, 1),
        "operator": lambda: part.__iadd__(1),
        "kernel": lambda: add_one_where(mask, part),
    }[way]
    reading = Pause(monkeypatch, backend, "launch", lambda: fr.eval(before))
    with reading, Pause(monkeypatch, in_place, "wait_for_readers", lambda: x.__setitem__(9, 1)):
        assert not live_readers(x._lease.storage)
        clock = type("Clock", (), {"sleep": lambda seconds: reading.__exit__()})
        monkeypatch.setattr(evaluate, "time", clock)
        write()
    same(before, np.zeros(300_000))
    assert x[0] == x[9] == 1
