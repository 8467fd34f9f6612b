"""Arrays of more than 2**31 elements. Set FUSERAY_HUGE=1: a CPU needs 12 GB, and a GPU 60 GB."""

import os

import numpy as np
import pytest
from support import same

import fuseray as fr

pytestmark = pytest.mark.skipif("FUSERAY_HUGE" not in os.environ, reason="FUSERAY_HUGE is not set")

PERIOD, REPEATS = 251, 8_600_000
SIZE = PERIOD * REPEATS
PATTERN = (np.arange(PERIOD) * 7 % PERIOD).astype("u1")
PLACES = np.r_[0:300, 2**31 - 300 : 2**31 + 300, 5:SIZE:9_999_991, SIZE - 300 : SIZE]


@pytest.fixture
def x(device):
    made = (fr.arange(SIZE) * 7 % PERIOD).astype("u1")
    fr.eval(made)
    yield made
    fr.memory.release()


@pytest.fixture
def on_gpu(x):
    if not x.device.is_gpu:
        pytest.skip("this takes tens of gigabytes, so it is left to GPUs")
    return x


def repeats(array, pattern):
    rows = np.asarray(array).reshape(REPEATS, PERIOD)
    return all((part == pattern).all() for part in np.array_split(rows, 100))


def test_elementwise_work(x):
    assert repeats(x * 3 + x[::-1], PATTERN * 3 + PATTERN[::-1])
    x[PERIOD:] ^= fr.roll(x, 1)[PERIOD:]
    x[:PERIOD] = x[-PERIOD:]
    assert repeats(x, PATTERN ^ np.roll(PATTERN, 1))


def test_reductions(x):
    rows = x.reshape(REPEATS, PERIOD)
    assert x.sum() == int(PATTERN.sum()) * REPEATS and x.mean() == PATTERN.mean()
    same(rows.sum(0), PATTERN.astype("u8") * REPEATS)
    same(rows.argmax(1), np.full(REPEATS, PATTERN.argmax()))
    x[2**31 + 9] = 255
    assert (x.max(), x.argmax(), fr.count_nonzero(x >= 0)) == (255, 2**31 + 9, SIZE)


def test_scans(on_gpu):
    totals = fr.cumsum(on_gpu)
    within = PATTERN.cumsum()
    same(totals[PLACES], (PLACES // PERIOD).astype("u8") * within[-1] + within[PLACES % PERIOD])
    assert (fr.diff(totals) == on_gpu[1:]).all()


def test_nonzero_and_masks(on_gpu):
    (found,) = fr.nonzero(on_gpu)
    ranks = PLACES[np.less(PLACES, len(found))]
    assert len(found) == SIZE - REPEATS > 2**31
    same(found[ranks], ranks + ranks // (PERIOD - 1) + 1)
    assert (fr.diff(found) > 0).all() and on_gpu[found].all()
    del found
    chosen = on_gpu[on_gpu != 0].reshape(REPEATS, -1)
    assert (chosen == PATTERN[1:]).all()


def test_indexing(on_gpu):
    same(on_gpu[PLACES], PATTERN[PLACES % PERIOD])
    assert repeats(on_gpu[SIZE - 1 - fr.arange(SIZE)], PATTERN[::-1])
    on_gpu[[-1, 2**31 + 1]] = [254, 253]
    same(fr.flatnonzero(on_gpu > PERIOD), np.array([2**31 + 1, SIZE - 1]))


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_sort(on_gpu, dtype):
    ordered = fr.sort(on_gpu.astype(dtype))
    same(ordered[PLACES], (PLACES // REPEATS).astype(dtype))
    assert (ordered.reshape(PERIOD, REPEATS) == np.arange(PERIOD)[:, None]).all()


def test_argsort_is_stable(on_gpu):
    order = fr.argsort(on_gpu)
    same(order[PLACES], PATTERN.argsort()[PLACES // REPEATS] + PLACES % REPEATS * PERIOD)
    assert (fr.diff(order.reshape(PERIOD, REPEATS)) == PERIOD).all()
