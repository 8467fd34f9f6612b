"""Regions with a GPU: on fuseray's arrays there, and on NumPy's, which travel."""

import _thread
import collections
import contextlib
import functools
import gc
import multiprocessing.pool
import signal
import threading
import traceback

import numpy as np
import pytest
import scipy.sparse

import fuseray as fr
from fuseray._transforms.regions import offloading
from fuseray._transforms.regions.native import borders, conditions
from fuseray._transforms.regions.tracing import estimates


@pytest.fixture(autouse=True)
def with_float64(gpu, always):
    if not gpu.has_float64:
        pytest.skip("regions need a GPU with float64")


@pytest.fixture(params=["numpy", "fuseray", "fuseray on the CPU"])
def xp(request, gpu, monkeypatch):
    """The program's arrays. In the last case, machine code may not launch kernels."""
    if request.param.endswith("CPU"):
        monkeypatch.setattr(conditions, "can_launch", lambda: False)
    return np if request.param == "numpy" else fr


@pytest.fixture(autouse=True)
def as_in_a_new_program(monkeypatch):
    """Other tests leave threads behind, and a run in the background ignores Ctrl-C."""
    earlier, every = set(threading.enumerate()), threading.enumerate
    monkeypatch.setattr(threading, "enumerate", lambda: [e for e in every() if e not in earlier])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def same(got, wanted):
    np.testing.assert_array_equal(np.asarray(got), np.asarray(wanted), strict=True)


def grids(rows=37, columns=70):
    """Small integers, whose sums are the same in any order."""
    return np.random.default_rng(rows).integers(1, 9, (2, rows, columns)).astype(float)


def run(function, xp, *arrays, prepare=lambda *arrays: arrays):
    """Compare a compiled call with NumPy's, and return what was counted."""
    given, copies = [xp.array(each) for each in arrays], [each.copy() for each in arrays]
    with fr.trace() as counts:
        results = fr.jit(function)(xp, *prepare(*given))
    expected = function(np, *prepare(*copies))
    for got, wanted in zip((*results, *given), (*expected, *copies), strict=True):
        assert type(got) is (fr.Array if xp is fr and hasattr(wanted, "dtype") else type(wanted))
        same(got, wanted)
    assert counts.regions
    return counts


def stencil(xp, a, b):
    for _ in range(5):
        b[1:-1, 1:] = (a[2:, 1:] + a[:-2, :-1]) / 2
        a, b = b, a
    return a, b


def until_converged(xp, a, b):
    change, steps = 9.0, 0
    while change > 1:
        old = a.copy()
        a[1:] = (old[:-1] + old[1:]) // 2
        a[0, 0], change, steps = b[1, steps], abs(a - old).max(), steps + 1
    return change, steps, old.T[1]


def reductions(xp, a, b):
    for t in range(2):
        c = a * b + t
        results = c.sum(axis=0), c.argmax(axis=1), (c > 60).any(axis=0), c.T.argmin(), c.sum()
    return results


def cells(xp, a, b):
    for i in range(1, len(a)):
        for j in range(i):
            total = 0.0
            for k in range(3):
                total += b[i - 1, j + k] if k != j else -1
            a[i, j] = total
    return (i, total)


def rows(xp, a, b):
    for i in range(len(a)):
        small = b[i, :3] * 2
        a[i] += (b[i, ::-1] * small.max() + b[i] @ b[i]) % 7
    return ()


def long_rows(xp, a, b):
    for i in range(len(a)):
        for k in range(3):
            tile = b[:9, :8] * b[i, k]
            a[i, :8] += tile.sum(axis=0) + tile.max()
            a[i, -1] += 1
            a[i, 8:-1] = a[i, -1] * b[k, 9:]
    return ()


def products(xp, a, b):
    for _ in range(2):
        c = a @ b.T
        a[:, 0] = c[1] % 7
    return (c,)


def masks_and_indices(xp, a, b):
    for t in range(2):
        a[b > 6] = t
        picked = b[a > 3]
        places = b[0].astype(int)
        a[places, 0] = b[1, places]
    return picked, places


def complex_numbers(xp, a, b):
    for _ in range(2):
        z = a + 1j * b
        z.real[0] += z[1, 2].imag
        total = (z * 2).sum()
    return z, total


PROGRAMS = [
    stencil,
    until_converged,
    reductions,
    cells,
    rows,
    long_rows,
    products,
    masks_and_indices,
]


@pytest.mark.parametrize("function", [*PROGRAMS, complex_numbers])
def test_programs_give_what_numpy_does(function, xp):
    counts = run(function, xp, *grids())
    if conditions.can_launch():
        assert counts._events["launches", "region"] and not counts.host_fallbacks
    else:
        assert counts.host_fallbacks


@pytest.mark.parametrize("function", PROGRAMS[1:])
def test_views_that_overlap(function, xp):
    run(function, xp, *grids(70, 140), prepare=lambda a, b: (a[::-2, :70], a.T[40:75]))


@pytest.mark.parametrize("shape", [(3, 9000), (9000, 3), (300, 300), (2, 0, 5)])
def test_reductions_of_any_shape(shape, xp):
    def sums(xp, a):
        for _ in range(2):
            results = a.sum(), a.sum(axis=0), a.sum(axis=-1), (a > 8).all(axis=0)
        return results

    run(sums, xp, np.random.default_rng(0).integers(1, 10, shape).astype(np.float32))


def test_a_time_loop_waits_for_nothing(gpu):
    counts = run(stencil, fr, *grids())
    assert counts.launches == 5 and (gpu.order or not counts.waits)


def test_scalars_stay_on_the_gpu_and_small_steps_share_a_launch(gpu):
    def normalise(xp, a, b):
        for t in range(3):
            a[0], a[-1] = a[1], b[t, 0]
            a[:, 0] = a[:, 1] / a[0, 1]
            scale = a[0].max() + b[t, t]
            a /= scale
        return ()

    counts = run(normalise, fr, *grids())
    assert counts.launches <= 9 and (gpu.order or not counts.waits)


def test_a_scalar_on_the_gpu_reaches_python_at_an_exit(xp):
    def overrun(a, seen):
        try:
            for i in range(9):
                total = a.sum() * 2
                a[i - 1] = total
                a[i * i] += total
        except IndexError:
            seen.append(total)

    a, expected, seen = xp.ones(9), np.ones(9), []
    fr.jit(overrun)(a, seen)
    overrun(expected, seen)
    same(a, expected)
    same(*seen)


def test_a_replay_has_the_launches_of_a_region(gpu):
    def steps(a, b):
        for t in range(1, 9):
            made = a[t:] / a[t].sum()
            b[t:] = made
        return made

    compiled, entered = fr.jit(steps), []
    for rows in range(4):
        expected = grids() + rows
        a, b = map(fr.array, expected)
        with fr.trace() as counts:
            same(compiled(a, b), steps(*expected))
        same(b, expected[1])
        entered.append(counts.regions)
    assert entered == [1, 1, 0, 0]


def test_a_group_takes_a_turn_with_long_operations(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "throughput", lambda: 200)
    assert run(long_rows, fr, *grids(9, 700)).launches == 1


def test_fuserays_scalars_come_in_without_a_wait(gpu):
    def scale(xp, a, factor):
        for i in range(3):
            a[i] *= factor + i
        return ()

    counts = run(scale, fr, *grids(), prepare=lambda a, b: (a, b[0, 0]))
    assert gpu.order or not counts.waits


def test_independent_loops_are_one_kernel(gpu):
    def blur(xp, a, b):
        for i in range(1, a.shape[0]):
            for j in range(a.shape[1] - 1):
                a[i, j] = b[i - 1, j] + b[i, j + 1]
        return ()

    assert run(blur, fr, *grids()).launches == 1


def test_a_loops_head_is_read_before_its_body_writes(gpu):
    def heads(xp, a, b):
        for i, first in enumerate(a[:, 0]):
            for j in range(a.shape[1]):
                a[i, j] += first
        for i in range(len(b)):
            for j, other in enumerate(b[i, ::-1].copy()):
                b[i, j] = other
        return ()

    assert run(heads, np, *grids(9)).launches


def test_a_guard_that_fails_in_a_kernel_is_met_in_its_turn(xp):
    def lookup(a, table, places):
        for i in range(len(a)):
            a[i] += table[places[i]]

    a, places = xp.zeros(50), xp.array([1] * 30 + [99] + [2] * 19)
    with pytest.raises(IndexError):
        fr.jit(lookup)(a, xp.arange(5.0), places)
    same(a, np.array([1.0] * 30 + [0] * 20))


def test_python_sees_and_changes_the_arrays_in_the_midst(xp):
    seen = []

    def look(*arrays):
        with contextlib.nullcontext():
            seen.append([each.tolist() for each in arrays])
            arrays[0][0] = -1

    def steps(xp, u):
        history = []
        for t in range(3):
            u += 1
            made = u * t
            history.append(made)
            look(u, made)
            made += u
        return (*history,)

    run(steps, xp, np.arange(4.0))
    assert seen[:3] == seen[3:]


def test_a_list_has_the_values_that_the_loop_has_reached(xp):
    def steps(xp, u):
        lists = []
        for _ in range(3):
            u += 1
            lists.append(u.tolist())
        return (np.array(lists),)

    assert fr.jit(steps)(xp, xp.arange(2.0))[0].tolist() == [[1, 2], [2, 3], [3, 4]]


def test_a_view_that_is_returned_writes_through(xp):
    def last_row(a):
        for i in range(2):
            made = a + i
            row, column = a[i], made[:, i]
        return a, row, made, column

    a = xp.zeros((2, 3))
    result, row, made, column = fr.jit(last_row)(a)
    row[0], column[0] = 5, 7
    assert result is a and (a[1, 0], made[0, 1]) == (5, 7)


def test_an_array_is_the_same_object_each_time(xp):
    def keep(a, kept):
        for _ in range(2):
            made = a.T * 2
            kept.append(made)
        return made

    assert fr.jit(keep)(xp.ones((5, 6)), kept := []) is kept[-1]


def test_arrays_that_cannot_be_written_or_copied(gpu):
    def steps(xp, a, b, factor):
        for _ in range(3):
            b[:] = a * factor
            a, b = b, a
        return ()

    def frozen(array):
        array.flags.writeable = False
        return array

    def among_objects(array):
        records = np.zeros(array.shape, [("number", float), ("name", object)])
        records["number"] = array
        return records["number"]

    assert run(steps, np, *grids(), prepare=lambda a, b: (a, b, frozen(a + 1))).launches
    run(steps, np, *grids(), prepare=lambda a, b: (a[:], b, frozen(a)[0].copy()))
    run(steps, np, *grids(), prepare=lambda a, b: (a, b, among_objects(a)))


def test_python_is_handed_a_drawn_array_that_it_can_read(gpu):
    def walk(a, generator):
        for i in range(12):
            a[0] += generator.permutation(70) * a[i - 3, 0] + a[i]

    results = grids(9)[[0, 0]]
    for function, a in zip((walk, fr.jit(walk)), results, strict=True):
        with pytest.raises(IndexError):
            function(a, np.random.default_rng(0))
    same(*results)


def test_pending_work_keeps_the_old_values(gpu):
    a, b = map(fr.array, grids())
    earlier = a + b
    fr.jit(stencil)(fr, a, b)
    same(earlier, grids().sum(axis=0))


def test_a_region_keeps_its_place_among_streams(gpu):
    a, b = map(fr.array, expected := grids(300, 300))
    with fr.Stream():
        fr.jit(stencil)(fr, a, b)
    stencil(np, *expected)
    same(a + b, expected.sum(axis=0))


def test_memory_is_given_back(xp, gpu):
    compiled, used = fr.jit(until_converged), []
    for _ in range(3):
        compiled(xp, *map(xp.array, grids()))
        gc.collect()
        used.append((gpu.pool.stats().in_use, gpu.pinned_pool.stats().in_use))
    assert used[0] == used[2]


def test_arrays_that_were_handed_over_do_not_pile_up(xp, gpu, monkeypatch):
    def latest(xp, a):
        kept = collections.deque([a], 3)
        return fr.jit(steps)(a, kept) if xp else steps(a, kept)

    def steps(a, kept):
        for _ in range(200):
            a += 1
            kept.append(a * 2)
        return list(kept)

    used, take = [], gpu.take
    monkeypatch.setattr(borders, "_SPARE_BYTES", 100_000)
    monkeypatch.setattr(gpu, "take", lambda n: used.append(gpu.pool.in_use) or take(n))
    for got, wanted in zip(latest(xp, xp.ones(1000)), latest(None, np.ones(1000)), strict=True):
        same(got, wanted)
    assert len(used) >= 200 and max(used) - min(used) < 200_000


@pytest.mark.parametrize("room", [1, 2, 3, 5])
def test_numpys_arrays_stay_if_the_gpu_lacks_memory(room, gpu, monkeypatch):
    def steps(xp, a):
        for _ in range(3):
            made = a + 1
            a[0] = made[1] = 7
            other = a * made
            made[2] = 3
            a[1:] = other[:-1] % 5
        return made, other

    def take(nbytes, take=gpu.take):
        if nbytes > gpu.free_bytes():
            raise MemoryError
        return take(nbytes)

    gc.collect()
    gpu.pool.release()
    monkeypatch.setattr(
        gpu, "free_bytes", lambda most=gpu.pool.in_use + room * 8192: most - gpu.pool.in_use
    )
    monkeypatch.setattr(gpu, "take", take)
    run(steps, np, np.ones(1024))


@pytest.fixture
def through_python(gpu, monkeypatch):
    """On CUDA too, have machine code launch by the device's method."""
    monkeypatch.setattr(gpu, "driver_entries", lambda: (0, 0), raising=False)


def test_a_traceback_has_nothing_that_cannot_be_printed(gpu, monkeypatch, through_python):
    def fail(*_):
        raise RuntimeError("the device is lost")

    for method in ("start_copy", "launch"):
        with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="lost") as caught:
            patch.setattr(gpu, method, fail)
            fr.jit(stencil)(np, *grids())
        traceback.TracebackException.from_exception(caught.value, capture_locals=True)


@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="it needs a signal of its own")
@pytest.mark.parametrize("method", ["take", "launch"])
def test_a_signal_waits_for_the_end_of_a_statement(method, gpu, monkeypatch, through_python):
    def count(a):
        total = a
        try:
            for _ in range(3):
                a += 1
                total = total + a
        except TimeoutError:
            return total

    usual = getattr(gpu, method)

    def signalling(*args):
        if borders._open.border and borders._open.border.has_begun:
            signal.raise_signal(signal.SIGUSR1)
        return usual(*args)

    def handler(*_):
        raise TimeoutError

    monkeypatch.setattr(gpu, method, signalling)
    monkeypatch.setattr(conditions, "can_launch", lambda: True)  # Also if there are streams.
    before = signal.signal(signal.SIGUSR1, handler)
    try:
        same(fr.jit(count)(fr.zeros(9)), np.full(9, 7.0))
    finally:
        assert signal.signal(signal.SIGUSR1, before) is handler


def test_ctrl_c_finds_whole_turns(xp):
    def count(a, b, start):
        start()
        while True:
            a += 1
            b += 1

    a, b = xp.zeros(1000), xp.zeros(1000)

    def start():
        timer = threading.Timer(1, _thread.interrupt_main)
        timer.daemon = True
        timer.start()

    with pytest.raises(KeyboardInterrupt):
        fr.jit(count)(a, b, start)
    assert 0 <= a[0] - b[0] <= 1 and a.min() == a.max()


def test_numpys_arrays_stay_where_other_code_can_see_them(gpu, tmp_path):
    stop = threading.Event()
    other = threading.Thread(target=stop.wait)
    other.start()
    try:
        assert not run(stencil, np, *grids()).launches
    finally:
        stop.set()
        other.join()
    mapped = np.memmap(tmp_path / "grids", float, "w+", shape=(2, 9, 9))
    with fr.trace() as counts:
        fr.jit(stencil)(np, *np.asarray(mapped))
    assert counts.regions and not counts.launches


def test_code_of_the_users_is_found_in_daemons(gpu):
    stop = threading.Event()

    class Waiter:
        def __call__(self):
            stop.wait()

    partial = threading.Thread(target=functools.partial(Waiter()))
    for other in partial, threading.Timer(60, lambda: None):
        assert conditions.is_alone()
        other.daemon = True
        other.start()
        was_alone = conditions.is_alone()
        getattr(other, "cancel", stop.set)()
        other.join()
        assert not was_alone
    with multiprocessing.pool.ThreadPool(1) as pool:
        assert not conditions.is_alone()
    pool.join()


def test_a_sparse_product(gpu):
    matrix = scipy.sparse.csr_array(grids(70)[0] // 7)

    def power(xp, x):
        for _ in range(3):
            x = matrix @ x
        return (x,)

    assert run(power, np, grids()[0, 0]).launches


class TestByDefault:
    @pytest.fixture(autouse=True)
    def by_default(self, gpu, monkeypatch):
        monkeypatch.setenv("FUSERAY_JIT", "")
        monkeypatch.setattr(gpu, "throughput", lambda: 1000)
        monkeypatch.setattr(estimates, "on_cpu", lambda m, _, real=estimates.on_cpu: real(m, 2))

    def test_little_work_on_numpys_arrays_stays_on_the_cpu(self):
        assert not run(stencil, np, *grids()).launches

    def test_much_work_goes_to_the_gpu(self):
        def heavy(xp, a, b):
            for _ in range(60):
                b[1:] = (a[1:] + a[:-1]) / 2 + np.sqrt(a[1:])
                a[:] = b / 2
            return ()

        assert run(heavy, np, *grids(600, 600)).launches == 120

    def test_a_while_loop_moves_once_it_has_proved_long(self, monkeypatch):
        def count(xp, a, b):
            while a[0, 0] < 600:
                a[:50] += np.sqrt(b[:50]) // 9 + 1
            return ()

        monkeypatch.setattr(estimates, "_COPIED_BYTE", 3)
        assert 0 < run(count, np, *grids(100, 2000)).launches < 590

    def test_a_slow_gpu_gets_none(self, gpu, monkeypatch):
        def smooth(xp, a, b):
            for _ in range(60):
                b[1:] = (a[1:] + a[:-1]) / 2
                a[:] = b
            return ()

        monkeypatch.setattr(gpu, "throughput", lambda: 1)
        assert not run(smooth, np, *grids(600, 600)).launches

    def test_a_sequential_loop_over_a_gpus_arrays_runs_on_the_cpu(self):
        def sweep(xp, a, b):
            for i in range(1, len(a)):
                for j in range(1, a.shape[1]):
                    a[i, j] = (a[i - 1, j] + a[i, j - 1] + b[i, j]) / 4
            return ()

        counts = run(sweep, fr, *grids())
        assert (counts.launches, counts.host_fallbacks) == (0, 1)


def test_a_gpu_is_looked_for_only_after_much_work(monkeypatch):
    from fuseray._runtime import registry

    asked = []
    monkeypatch.setattr(registry, "chosen_device", lambda: None)
    monkeypatch.setattr(registry, "get_device", lambda: asked.append(True))
    counted = offloading.Offloading()
    assert not counted.is_due(1e9, is_eager=True) and not asked
    assert not counted.is_due(3e9, is_eager=True) and asked
