"""A checked kernel ends and raises, whichever kind of loop runs off an array."""

import faulthandler

import numpy as np
import pytest

import fuseray as fr
from fuseray.lang import In, InOut, atomic_add, group_reduce, groups, parallel, private, shared

FAR = 2**62


def search(x, j):
    while x[j] == 0:
        j += 1
    return j


def in_a_helper(x: In, out: InOut):
    for i in parallel(range(len(x))):
        out[i] = search(x, i)


def nested_with_continue(x: In, out: InOut):
    for i in parallel(range(len(x))):
        j = i
        while True:
            while True:
                j += 1
                if x[j] == 0:
                    continue
                break
            out[i] = j


def over_a_range(x: In, out: InOut):
    for i in parallel(range(len(x))):
        for j in range(i, FAR):
            if x[j]:
                out[i] = j
                break


def on_the_zero_that_was_read(x: In, out: InOut):
    for i in parallel(range(len(x))):
        n = x[i + 1] if i == len(x) - 1 else 1
        while n != 1:
            n = 3 * n + 1 if n % 2 else n // 2
        out[i] = n


def before_the_groups(x: In, out: InOut):
    first = search(x, 2)
    for i in parallel(range(len(x))):
        out[i] = first


def by_a_whole_group(x: In, out: InOut):
    for _ in groups(2):
        found, start = shared(1, np.int64), 2
        found[0] = 0
        while found[0] == 0:
            for k in parallel(range(40)):
                if x[start + k]:
                    found[0] = 1
            start += 40
        out[0] = start


def in_a_long_parallel_loop(x: In, out: InOut):
    for _ in groups(1):
        for i in parallel(range(FAR)):
            out[i] = x[i]


def over_groups_that_data_count(x: In, out: InOut):
    for chunk in groups(x[1] * FAR, 64):
        for i in parallel(chunk):
            out[i] = x[i]


def waiting_for_one_that_failed(x: In, out: InOut):
    for chunk in groups(2):
        for _ in parallel(chunk):
            if chunk.index == 0:
                atomic_add(out, 0, x[len(x)])
            else:
                while atomic_add(out, 0, 0) == 0:
                    pass


TABLE = (0, 1, 0)


def while_combining(x: In, out: InOut):
    for chunk in groups(len(x), 64):
        own = private(chunk, np.int64)
        for i in parallel(chunk):
            own[i] = 1
        out[chunk.index] = group_reduce(own, search_table)


def search_table(a, b):
    return search(TABLE, a + b)


@pytest.fixture
def deadline():
    """A kernel that spins cannot be interrupted, so end the process."""
    faulthandler.dump_traceback_later(300, exit=True)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.mark.parametrize(
    "function",
    [by_a_whole_group, in_a_helper, nested_with_continue, over_a_range, on_the_zero_that_was_read,
     before_the_groups, in_a_long_parallel_loop, over_groups_that_data_count,
     waiting_for_one_that_failed, while_combining],
)  # fmt: skip
@pytest.mark.usefixtures("deadline")
def test_a_loop_that_runs_off_an_array_raises(device, function):
    x = fr.array(np.arange(3000) == 1, np.int64)
    with pytest.raises(IndexError, match="out of bounds for axis 0"):
        fr.kernel(function)(x, fr.zeros(3000, np.int64))


@pytest.mark.parametrize("function", [in_a_helper, over_a_range, before_the_groups])
def test_a_long_loop_without_a_fault_runs_to_its_end(device, function):
    out = fr.zeros(3000, np.int64)
    fr.kernel(function)(fr.array(np.arange(3000) == 2999, np.int64), out)
    assert out.tolist() == [2999] * 3000


def test_a_group_loops_long_without_a_fault(device):
    out = fr.zeros(1, np.int64)
    fr.kernel(by_a_whole_group)(fr.array(np.arange(100_002) == 100_001, np.int64), out)
    assert out.tolist() == [100_002]
