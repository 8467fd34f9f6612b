"""A CPU's kernels over many short rows, which mask the seams of joins and read past a row's end."""

import ctypes
import mmap
import sys

import numpy as np
import pytest
from support import agree, same, sample

import fuseray as fr


def mixture(xp, a, b):
    inner = a[1:-1, 1:-1, 1:-1]
    framed = xp.pad(inner + b[2:, :-2, 2:], 1)
    joined = xp.concatenate([a[..., -1:], b[..., 2::2], xp.roll(a, 2, 2)[..., ::-1], b[..., :3]], 2)
    return inner - b[:-2, 2:, :-2], framed + a, joined


@pytest.mark.parametrize(
    ("length", "dtype"), [(11, "f8"), (26, "f4"), (40, "c8"), (64, "u1"), (147, "i2")]
)
def test_slices_and_joins(cpu, length, dtype):
    agree(mixture, *(sample((64, 66, length), dtype, seed) for seed in range(2)))


def test_a_join_of_records(cpu):
    image = sample((300, 45, 3), "f4")
    agree(lambda xp, a: xp.pad(a, ((1, 2), (3, 20), (0, 0))) * 2, image)


def test_all_lengths_share_a_few_kernels(cpu):
    with fr.trace() as counts:
        for length in range(19, 700, 23):
            agree(lambda xp, a: a[1:, 2:] ^ a[:-1, :-2], sample((2000, length), "i4"))
    assert counts.compiles <= 4


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("step", [1, -1, 2, 3])
def test_nothing_outside_an_array_is_read(cpu, step):
    """The array fills the pages between two that cannot be read."""
    page, shape = mmap.PAGESIZE, (mmap.PAGESIZE, 38)
    memory = np.frombuffer(mmap.mmap(-1, page * (4 * shape[1] + 2)), np.uint8)
    for fence in memory[:page], memory[-page:]:
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), page, 0)
    host = memory[page:-page].view("i4").reshape(shape)
    host[...] = sample(shape, "i4")

    def tails(xp, a):
        # Both end with the array's last element, after whole turns.
        return a.reshape(-1)[-1 - 1023 * abs(step) :: abs(step)] + 1, xp.ascontiguousarray(
            a.T[::step]
        )

    def program(xp, a):
        return xp.pad(a[::step, ::step], 5), a[1:, 1 :: abs(step)] * 3, *tails(xp, a)

    for got, want in zip(program(fr, fr.from_dlpack(host)), program(np, host), strict=True):
        same(got, want)
