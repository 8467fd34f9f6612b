"""`try` and `with errstate` inside compiled loops."""

import math
import signal
import warnings

import numpy as np
import pytest
from loop_programs import difference

import fuseray as fr


def check(function, *args, regions=None):
    def outcome(each):
        given = [x.copy() if isinstance(x, np.ndarray) else x for x in args]
        try:
            return each(*given), given
        except Exception as error:
            return type(error), str(error), type(error.__context__), given

    with fr.trace() as counts:
        found = outcome(fr.jit(function))
    assert difference(found, outcome(function)) is None
    assert counts.regions == regions if regions else counts.regions


def inverses(a, zero_at):
    caught = []
    for i in range(len(a)):
        try:
            a[i] += 1
            step = 1 / (i - zero_at)
        except ZeroDivisionError as error:
            caught.append(str(error))
            continue
        else:
            a[i + (i == 70) * 99] += step
        a[i] *= 2
    return caught, step


@pytest.mark.parametrize("length", [0, 50, 80])
@pytest.mark.parametrize("zero_at", [-1, 0, 20])
def test_a_handler_gets_what_its_body_raises_and_not_what_else_does(either_mode, length, zero_at):
    check(inverses, np.ones(length), zero_at)


def test_a_loop_that_raises_nothing_is_one_region(always):
    def roots(a):
        for i in range(len(a)):
            try:
                for _ in range(3):
                    a[i] = math.sqrt(a[i])
                    if a[i] < 1.5:
                        break
            except ValueError:
                a[i] = 0

    check(roots, np.arange(99.0), regions=1)
    check(roots, np.arange(99.0) % 40 - 1)


def test_a_helpers_exception_reaches_the_callers_handler(always):
    def element(a, i):
        try:
            return a[i] // (i - 3)
        except KeyError:
            return -1

    def total(a):
        found = 0
        for i in range(len(a) + 3):
            try:
                found += element(a, i)
            except IndexError:
                if i > len(a):
                    raise RuntimeError(found)  # noqa: B904
        return found

    with np.errstate(divide="ignore"):
        check(total, np.arange(9))


def test_a_call_that_python_makes_raises_into_the_handler(always):
    def parsed(a):
        for i in range(len(a)):
            try:
                a[i] += 1
                int(str(a[i]))
                a[i] += 10
            except ValueError:
                a[i] = -1

    check(parsed, np.arange(3))
    check(parsed, np.arange(3.0))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs a timer's signal")
def test_a_signals_exception_is_caught_inside_the_loop(always):
    def interrupt(*_):
        raise TimeoutError

    @fr.jit
    def spin(a):
        for i in range(len(a)):
            try:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
                while a[i] < 1e15:
                    a[i] += 1
            except TimeoutError:
                a[i] = -1
                break

    before, a = signal.signal(signal.SIGVTALRM, interrupt), np.zeros(2)
    try:
        spin(a)
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert a.tolist() == [-1, 0]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs a timer's signal")
def test_a_handler_for_ctrl_c_gets_it_in_a_body_with_no_loop(always):
    @fr.jit
    def spin(a):
        for i in range(10**9):
            try:
                a[:] = np.sqrt(a + 1)
                if i == 2:
                    signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
                np.sort(np.tile(a, 99))
            except KeyboardInterrupt:
                return "caught"

    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        assert spin(np.zeros(10_000)) == "caught"
    finally:
        signal.signal(signal.SIGVTALRM, before)


def test_a_lack_of_memory_is_caught_inside_the_loop(always):
    def tries(a, length):
        kept = []
        for i in range(3):
            try:
                large = np.ones(length)
                large[i] = 2
                kept.append(large)
            except MemoryError:
                a[2] += 1
        for i in range(len(a)):
            a[i] *= 2

    check(tries, np.zeros(3), 2**43)


def test_a_handler_unbinds_its_name(always):
    def shadowed(a):
        error = 5
        for i in range(len(a)):
            a[i] *= 2
        for i in range(4):
            try:
                a[i] += 1
            except IndexError as error:  # noqa: F841
                continue
        return error

    check(shadowed, np.zeros(3))


def test_finally_and_handlers_of_warnings_are_left_to_python(either_mode):
    def cleaned(a):
        for i in range(len(a)):
            try:
                if a[i] > 3:
                    break
            finally:
                a[i] = -a[i]
        for i in range(len(a)):
            with warnings.catch_warnings(action="error"):
                try:
                    warnings.warn("odd", UserWarning, 1)
                except UserWarning:
                    a[i] += 1
        for i in range(len(a)):
            a[i] *= 2

    check(cleaned, np.arange(9.0))


@pytest.mark.parametrize("length", [5, 9])
def test_errstate_that_ignores_holds_on_the_way_back_too(always, length):
    def ratios(a, b):
        for i in range(9):
            with np.errstate(divide="ignore", invalid="ignore"):
                a[i] = b[i] / b[0]
                b = b + (b / a[i] > 1)
        return b

    with warnings.catch_warnings(action="error"):
        check(ratios, np.ones(length), np.arange(float(length)))


def test_errstate_that_raises_is_heeded(always):
    def ratios(a):
        for i in range(len(a)):
            a[i] += 1
        for i in range(len(a)):
            with np.errstate(divide="raise"):
                a[i] = 1 / a[i]

    check(ratios, np.arange(-3.0, 3))
