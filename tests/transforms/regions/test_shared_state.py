"""What other threads, signal handlers and called code see of a running region, and do to it."""

import signal
import threading
import time

import numpy as np
import pytest

import fuseray as fr

pytestmark = pytest.mark.usefixtures("always")
LONG = 10**10


class Job:
    is_running, turns = True, 0


def work(job, a):
    while job.is_running:
        a[:] = a * 0.5 + 1
        job.turns += 1
        if job.turns * len(a) > LONG:
            job.is_running = False


def once_it_has_begun(job, action):
    def wait():
        while not job.turns:
            time.sleep(0.001)
        action()

    threading.Thread(target=wait, daemon=True).start()


@pytest.mark.parametrize("length", [1, 500_000])
def test_another_thread_sees_progress_and_stops_the_loop(length):
    job = Job()
    once_it_has_begun(job, lambda: setattr(job, "is_running", False))
    with fr.trace() as counts:
        fr.jit(work)(job, np.ones(length))
    assert counts.regions and 0 < job.turns * length < LONG


def count(job, last):
    while job.is_running:
        job.turns += 1
        last[0] = job.turns
        if job.turns > LONG:
            job.is_running = False


def test_a_signal_handler_sees_the_present_values():
    job, last, seen = Job(), np.zeros(1, int), []

    def stop(*_):
        seen.append(job.turns - last[0])
        job.is_running = False

    usual = signal.signal(signal.SIGINT, stop)
    once_it_has_begun(job, lambda: signal.raise_signal(signal.SIGINT))
    try:
        fr.jit(count)(job, last)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert seen in ([0], [1]) and job.turns < LONG


def test_an_instance_gets_an_attribute_that_equals_its_classs():
    def restart(job):
        for _ in range(3):
            job.is_running = True

    fr.jit(restart)(job := Job())
    assert vars(job) == {"is_running": True}


TOTAL = 0


def test_a_global_may_go_back_to_an_earlier_value():
    def reset():
        global TOTAL
        for _ in range(3):
            TOTAL = int("5")
            TOTAL = 0

    fr.jit(reset)()
    assert TOTAL == 0


def test_a_class_may_change_after_its_instances_were_compiled():
    class Body:
        speed = 1

        def __init__(self):
            self.place = 1

    @fr.jit
    def move(body):
        for _ in range(4):
            body.place += body.speed
        return body.place

    assert move(Body()) == 5
    Body.speed = property(lambda self: self.place)
    assert move(Body()) == 16
    Body.speed = 1
    Body.__setattr__ = lambda self, name, value: object.__setattr__(self, name, min(value, 3))
    assert move(Body()) == 3


def test_a_call_may_change_an_arrays_dtype():
    def reinterpret(a):
        with np.errstate(all="ignore"):
            a.__setstate__((1, a.shape, np.dtype("i8"), False, a.tobytes()))

    def total(a):
        large = 0
        for i in range(4):
            large += a[0] > 2
            if i == 1:
                reinterpret(a)
        return large

    assert fr.jit(total)(np.ones(3)) == 2


def test_recursion_through_a_region_goes_as_deep():
    @fr.jit
    def descend(a, depth):
        a = a * 2 - 1
        return descend(a, depth - 1) if depth else a

    assert descend(np.ones(3), 600).tolist() == [1, 1, 1]
