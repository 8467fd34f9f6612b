"""Ctrl-C, failed compiles, threads, forks and exits leave every array with its value."""

import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import run_python, same, sample

import fuseray as fr
from fuseray._runtime import kernel_cache
from fuseray.lang import InOut, parallel


@fr.kernel(boundscheck=False)
def double(x: InOut):
    for i in parallel(range(len(x))):
        x[i] *= 2


def interrupted(step, action):
    """Raise KeyboardInterrupt at the `step`th point at which Python could, if there is one."""
    countdown = itertools.count(step, -1)

    def watch(frame, event, called):
        if event == "c_return" and called.__name__ == "__enter__":
            # Python has no signal land between taking a lock and entering its block.
            return
        if event in ("call", "c_return") and not next(countdown):
            raise KeyboardInterrupt

    try:
        sys.setprofile(watch)
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return next(countdown) < 0


def shift(xp, x, pending):
    x[1:] += x[:-1]


def scatter(xp, x, pending):
    x[[3, 1]] = pending[0][:2]


def in_a_kernel(xp, x, pending):
    double(x[2]) if xp is fr else np.multiply(x[2], 2, out=x[2])


def evaluate(xp, x, pending):
    if xp is fr:
        fr.eval(pending)


def replace(xp, x, pending):
    x *= pending[0]


def write_element(xp, x, pending):
    x[2, 3] = 77


def state(xp, host):
    x = xp.array(host)
    return x, [x * 2, x[::-1] - x.max(0), x[2:4].copy(), x.sum(1)]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("action", [shift, scatter, in_a_kernel, evaluate, replace, write_element])
def test_an_interrupted_statement_has_happened_or_not(backend, action):
    host = sample((8, 2100), "i8")
    after, wanted = state(np, host)
    action(np, after, wanted)
    action(fr, *state(fr, host))
    for step in itertools.count(0, 7 if backend.is_gpu else 1):
        x, pending = state(fr, host)
        was_hit = interrupted(step, lambda x=x, pending=pending: action(fr, x, pending))
        allowed = (host, after) if was_hit else (after,)
        assert any(np.array_equal(np.asarray(x), each) for each in allowed), step
        # A later write must still find every pending reader.
        x[1:-1] = 0
        for got, want in zip(pending, wanted, strict=True):
            assert np.array_equal(np.asarray(got), want), step
        if not was_hit:
            break
    assert step > 5


@pytest.mark.skipif(os.name != "posix", reason="it needs interval timers")
def test_real_interrupts_never_leave_half_a_write(device):
    code = """
        import signal, sys, threading, numpy as np, fuseray as fr
        sys.unraisablehook = lambda _: None
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        x, hits = fr.array(np.zeros(int(sys.argv[1]), "i4")), 0
        for delay in [0, *np.linspace(1e-5, 2e-3, 100)]:
            start, before = int(x[1]), x[::2] + 0
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                for _ in range(50):
                    x[1:] += 1
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                hits += 1
            assert np.ptp(np.asarray(x)[1:]) == 0 and (np.asarray(before)[1:] == start).all()
        # A lock that was left held would stop another thread.
        other = threading.Thread(target=lambda: print(hits + int(x[0] * 2)), daemon=True)
        other.start()
        other.join(200)
    """
    # On the CPU it has to be large enough for several threads.
    size = 1000 if device.is_gpu else 1 << 19
    assert int(run_python(code, size, FUSERAY_DEVICE=device).stdout) > 0


def test_a_failed_compile_loses_nothing(device, monkeypatch):
    def fail(*_):
        raise RuntimeError("the compiler broke")

    host = sample((8, 50), "i8")
    x, pending = state(fr, host)
    for memo in kernel_cache._memos:
        monkeypatch.setattr(memo, "entries", {})
    with monkeypatch.context() as patch:
        patch.setattr(kernel_cache, "binary", fail)
        for action in (shift, evaluate, in_a_kernel, scatter):
            with pytest.raises(RuntimeError, match="broke"):
                action(fr, x, pending)
    same(x, host)
    x[1:] = 0
    for got, want in zip(pending, state(np, host)[1], strict=True):
        same(got, want)


@pytest.fixture
def eager_switching():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize("length", [20_000, 64])
@pytest.mark.many_kernels
def test_threads_write_their_own_rows_of_a_shared_array(backend, eager_switching, length):
    host = sample((4, length), "i8")
    shared, pending = fr.array(host), fr.array(host) * 3

    def work(row):
        for step in range(150):
            before = shared[row] - pending[row]
            shared[row] += 1
            shared[row, 5] = host[row, 5] + step + 1
            same(before, step - 2 * host[row])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    same(shared, host + 150)


@pytest.mark.many_kernels
def test_threads_compile_and_map_at_once(backend, eager_switching):
    host = sample((20, 1000))
    x = fr.array(host) + 1

    def work(name):
        function = getattr(fr, name)
        for _ in range(10):
            want = getattr(np, name)(host + 1)
            same(fr.vmap(lambda row: function(row).max())(x), want.max(1), rtol=1e-14)
            same(function(x[0, :5]) * 2, want[0, :5] * 2, rtol=1e-14)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, ["sin", "exp", "tanh", "floor", "cbrt", "arctan"]))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_child_that_is_forked_amid_work(device):
    code = """
        import os, sys, threading, fuseray as fr
        there, here = fr.arange(100) * 2, fr.arange(1 << 20, device="cpu") * 2
        def churn():
            while True:
                fr.eval(here + 1, there + 1)
        threading.Thread(target=churn, daemon=True).start()
        for _ in range(5):
            assert int(there[5]) == 10
            if not (child := os.fork()):
                assert int((here % 7 == 7).sum()) == 0
                try:
                    print(int(there[5]), flush=True)
                except RuntimeError as error:
                    print(error, flush=True)
                fr.memory.release()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
    """
    lines = run_python(code, FUSERAY_DEVICE=device).stdout.splitlines()
    assert len(lines) == 5 and all(("spawn" if device.is_gpu else "10") in line for line in lines)


def test_exit_is_clean_with_work_queued(device):
    code = """
        import fuseray as fr
        x, pinned = fr.ones(1 << 15), fr.memory.pinned_empty(1 << 15)
        with fr.Stream():
            for _ in range(200):
                x[1:] = fr.sin(x[1:])
            done = fr.memory.download(x, pinned)
        never_read = x * 2
    """
    assert run_python(code, FUSERAY_DEVICE=device).stderr == ""


def test_a_kernel_runs_where_no_thread_can_be_started():
    code = """
        import _thread, threading, fuseray as fr
        def refuse(*_):
            raise RuntimeError("can't start new thread")
        threading.Thread.start = _thread.start_new_thread = refuse
        print(int(fr.arange(1 << 22, device="cpu").sum()))
    """
    assert int(run_python(code, FUSERAY_THREADS=3).stdout) == np.arange(1 << 22).sum()
