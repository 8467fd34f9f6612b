"""Seeded random programs of views, writes and reductions, compared with NumPy."""

import os
import random

import numpy as np
import pytest
from support import same, sample

import fuseray as fr

PROGRAMS = int(os.environ.get("FUSERAY_RANDOM_PROGRAMS", "60"))


def random_slices(rng, shape):
    return tuple(
        rng.choice(
            [
                slice(None),
                slice(1, None),
                slice(None, -1),
                slice(None, None, -1),
                slice(n // 3, None, 2),
            ]
        )
        for n in shape
    )


def random_statement(rng, arrays):
    """Return a function of a module and its arrays, whose result, if any, is a new array."""
    at = rng.randrange(len(arrays))
    shape = arrays[at].shape
    mate = rng.choice([i for i, each in enumerate(arrays) if each.shape == shape])
    axis, number = rng.randrange(len(shape)), rng.randrange(1, 9)
    key, order = random_slices(rng, shape), rng.sample(range(len(shape)), len(shape))
    divisor = rng.choice([d for d in range(1, 40) if arrays[at].size % d == 0])
    mode = rng.choice(["constant", "edge", "wrap", "reflect", "symmetric"])
    picks = [rng.randrange(-shape[axis], shape[axis]) for _ in range(rng.choice([3, 40]))]

    def assign(xp, a):
        a[at][key] = xp.flip(a[mate], axis)[key] + number

    def add_in_place(xp, a):
        a[at][key] += a[mate][key]

    def evaluate(xp, a):
        if xp is fr:
            fr.eval(a[at], a[mate])

    return rng.choice(
        [
            assign,
            add_in_place,
            evaluate,
            lambda xp, a: a[at] * number - a[mate],
            lambda xp, a: a[at] // number ^ a[mate],
            lambda xp, a: a[at][key],
            lambda xp, a: a[at].transpose(order),
            lambda xp, a: a[at].reshape(divisor, -1),
            lambda xp, a: xp.roll(a[at], number, axis),
            lambda xp, a: xp.pad(
                a[at], [(number, 1) if i == axis else (0, 0) for i in range(len(shape))], mode
            ),
            lambda xp, a: xp.concatenate([a[at], a[mate]], axis),
            lambda xp, a: xp.take(a[at], picks, axis),
            lambda xp, a: a[at].sum(axis, keepdims=True),
            lambda xp, a: a[at] - a[mate].max(axis, keepdims=True),
            lambda xp, a: a[at] + a[mate].argmin(-1)[..., None],
        ]
    )


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_program(backend, seed):
    rng = random.Random(seed)
    shape = rng.choice([(6, 40), (36, 35), (4, 6, 33), (300,), (130, 128)])
    theirs = [sample(shape, "i8", k) for k in range(2)]
    mine = [fr.array(each) for each in theirs]
    for _ in range(16):
        statement = random_statement(rng, theirs)
        want, got = statement(np, theirs), statement(fr, mine)
        if want is not None and 0 < want.size < 100_000:
            # fuseray's results are in row-major order, which decides whether a reshape is a view.
            is_view = any(np.shares_memory(want, each) for each in theirs)
            theirs.append(want if is_view else np.array(want, order="C"))
            mine.append(got)
        if len(mine) > 5:
            dropped = rng.randrange(len(mine) - 1)
            del mine[dropped], theirs[dropped]
    for got, want in zip(mine, theirs, strict=True):
        same(got, want)
