"""Threads compile, load and launch with no lock of their own."""

import copy
import ctypes
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import run_python

from fuseray._runtime.cpu.workers import Workers

# Threads claim items one by one, and add STEP to each. The arguments: claimed, length, items.
ADD_STEP = """
define void @kernel(ptr %arguments) {
  %length_at = getelementptr i64, ptr %arguments, i64 1
  %length = load i64, ptr %length_at
  %items = getelementptr i64, ptr %arguments, i64 2
  br label %claim
claim:
  %at = atomicrmw add ptr %arguments, i64 1 monotonic
  %is_inside = icmp ult i64 %at, %length
  br i1 %is_inside, label %work, label %done
work:
  %item = getelementptr i64, ptr %items, i64 %at
  %old = load i64, ptr %item
  %new = add i64 %old, STEP
  store i64 %new, ptr %item
  br label %claim
done:
  ret void
}
"""


def test_threads_compile_and_launch_at_once(cpu, monkeypatch):
    monkeypatch.setenv("FUSERAY_THREADS", "3")
    workers = Workers()

    def add_often(step):
        kernel = cpu.kernel("add", ADD_STEP.replace("STEP", str(step)))
        arguments = np.zeros(20_002, np.int64)
        for _ in range(50):
            arguments[:2] = 0, 20_000
            workers.run(kernel, ctypes.c_void_p(arguments.ctypes.data), 3)
        return set(arguments[2:].tolist())

    steps = [1, 2, 3, 4, 1, 2, 3, 4]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(add_often, steps)) == [{50 * step} for step in steps]


def test_a_copied_or_pickled_device_is_the_same_one(device):
    assert pickle.loads(pickle.dumps(device)) is copy.deepcopy(device) is device


@pytest.mark.skipif(os.name != "posix", reason="it needs interval timers")
def test_ctrl_c_leaves_no_lock_held():
    code = """
        import signal
        from concurrent.futures import ThreadPoolExecutor
        from fuseray._runtime import locks

        def take_often(plain, nested):
            while True:
                with plain, nested, nested:
                    pass

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        used = [(locks.Lock(), locks.RLock()) for _ in range(300)]
        for pair in used:
            try:
                signal.setitimer(signal.ITIMER_REAL, 5e-5)
                take_often(*pair)
            except KeyboardInterrupt:
                pass
        with ThreadPoolExecutor(1) as other:
            print(sum(other.map(lambda lock: lock.acquire(False), sum(used, ()))))
    """
    assert run_python(code).stdout.split() == ["600"]
