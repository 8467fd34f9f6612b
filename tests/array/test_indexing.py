import numpy as np
import pytest
from support import DTYPES, agree, agree_in_every_form, same, sample

import fuseray as fr

s_ = np.s_
BASIC = [
    s_[2],
    s_[-1, 3],
    s_[1, 2, 3],
    s_[1, 2, 3, ...],
    s_[...],
    s_[()],
    s_[::-1],
    s_[1:, ::2, -2::-3],
    s_[None, 1, ..., None, 2:],
    s_[:, 9:2],
    s_[100:],
    s_[..., 0],
    s_[np.int8(1), -100:100],
    s_[:: 10**20],
]
ROWS, COLUMNS = np.array([[0], [3], [-1]]), [1, -5, 1, 4]
ADVANCED = [
    s_[[2, 0, 2]],
    s_[ROWS, COLUMNS],
    s_[:, COLUMNS],
    s_[ROWS, :, COLUMNS],
    s_[1, :, COLUMNS],
    s_[:, np.zeros(0, bool)],
    s_[:, 2, COLUMNS],
    s_[..., ROWS],
    s_[None, ROWS, None, COLUMNS],
    s_[[]],
    s_[::-2, COLUMNS, 3:30],
    s_[ROWS, COLUMNS, ROWS],
    s_[np.array([1, 2], np.uint8), ..., 0],
    s_[:0, COLUMNS],
    s_[ROWS, ..., COLUMNS, :],
]


@pytest.mark.parametrize("key", BASIC + ADVANCED, ids=range(len(BASIC + ADVANCED)))
def test_reading(backend, key):
    agree_in_every_form(lambda xp, x: [x[key], x[key] * 2, (x + 1)[key]], sample((4, 5, 37), "i4"))


@pytest.mark.parametrize("key", BASIC + ADVANCED, ids=range(len(BASIC + ADVANCED)))
def test_writing(backend, key):
    def program(xp, x, y, z):
        before = x + 0
        x[key] = 7
        y[key] = z[key] * 1.5
        z[key] += y[key]
        return [x, y, z, before]

    agree_in_every_form(program, *(sample((4, 5, 37), "i4", seed) for seed in range(3)))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_gathers_and_strided_writes_of_every_dtype(device, dtype):
    def program(xp, x, picks):
        gathered = x[picks]
        x[1::3] = x[:100]
        x[5] = 1
        return [gathered, x]

    agree(program, sample(301, dtype), sample(500, "i2"))


@pytest.mark.many_kernels
def test_indices_on_the_device(backend):
    def program(xp, x, i):
        order = xp.asarray(np.argsort(sample(x.shape), axis=1))
        return [
            x[i % 7],
            x[:, i],
            x[i % 7, i],
            x[x[0, 0] % 7],
            x[xp.arange(6, -8, -1)],
            x[i[0, 0] % 7, 2],
            xp.take(x, i),
            x.take(i * 9, 1, mode="clip"),
            xp.take(x, i * 9, axis=0, mode="wrap"),
            xp.take(x, 3),
            xp.take_along_axis(x, order, 1),
            x.reshape(-1)[abs(x)][:, i],
        ]

    agree_in_every_form(program, sample((7, 100), "i8"), sample((3, 40), "i1"))


def test_bad_indices_are_refused_at_once(backend):
    x = fr.ones((4, 5))
    for key, message in [
        (4, "index 4 is out of bounds for axis 0 with size 4"),
        (s_[:, [0, -6]], "index -6 is out of bounds for axis 1"),
        (fr.arange(5), "index 4"),
        (fr.array([2**64 - 1], np.uint64), "out of bounds"),
        (s_[0, 0, 0], "too many"),
        (s_[..., ...], "ellipsis"),
        (1.0, "integer"),
        (fr.ones(2), "float64"),
        (s_[[0, 1], [0, 1, 2]], "match"),
        (np.ones(3, bool), "not match"),
        ((True,) * 65, "64|too many"),
        (np.zeros((1,) * 64, int), "64"),
    ]:
        with pytest.raises(IndexError, match=message):
            x[key]
    with pytest.raises(IndexError):
        fr.take(fr.ones(0), [0], mode="clip")
    with pytest.raises(ValueError, match="broadcast"):
        x[1:] = fr.ones(4)
    with pytest.raises(OverflowError):
        fr.ones(3, np.uint8)[0] = 300
    with pytest.raises(TypeError):
        x[0] = 1j
    same(x, np.ones((4, 5)))


def test_elements_act_as_scalars(backend):
    x = fr.arange(5)
    element = alias = x[2]
    element += 1
    x[2] = 9
    assert (int(element), int(alias), "abcd"[element], {2: "two"}[alias]) == (3, 2, "d", "two")
    total = kept = x.sum()
    total *= 2
    assert (total, kept, f"{x.mean():.2f}", round(x.mean())) == (34, 17, "3.40", 3)
    mutable = other = fr.array(1)
    mutable += 1
    assert other == 2


def test_views_of_another_dtype_write_through(backend):
    def program(xp, z, u):
        doubled = z * 2
        parts = [doubled.real + 0, doubled[::2].imag + 0, z.view(np.float64) + 0]
        z.real = 3
        z[1:].imag *= 2
        raw, before = u.view(np.uint8), u + 0
        raw[:, ::4] = 255
        return [*parts, z, u, before, raw.view(np.int16), (u + 1).view(np.uint64)]

    agree(program, sample(50, complex), sample((9, 10), "u4"))


def test_pending_readers_keep_the_old_value(backend):
    def program(xp, x):
        readers = [x[0] + 1, x[:, 3:4] + x[1], x.T * 2, x[[1, 5]], x.sum(), x[5, 5], x[::-1, 0] + 0]
        elements = [x[i, i] for i in range(40)]
        x[:, 0] = x[:, 1]
        x[5] -= x[5, ::-1]
        x[1:] += x[:-1]
        return [*readers, xp.asarray(elements), x]

    agree_in_every_form(program, sample((40, 500), "i4"))


def test_a_write_with_another_shape_than_its_source(device):
    def program(xp, target, x):
        target[:, :4] = (x - x.max(axis=1, keepdims=True)).reshape(6, 4)
        return target

    agree(program, sample((6, 9), "i4"), sample((4, 6), "i4"))


def test_an_element_keeps_its_value_when_it_is_read_after_a_write(device):
    host = np.arange(40_000.0).reshape(200, 200)
    a = fr.asarray(host)
    with fr.trace() as counts:
        early, late = a[3, 4], a[5, 6]
        assert float(early) == host[3, 4]
    assert not counts.launches
    for each in (a, host):
        each[5, 6] -= each[5, :6] @ each[:6, 6]
        each[3, 4] = each[3, 4] / 2 + each[5, 6]
    assert (float(early), float(late)) == (604, 1006)
    np.testing.assert_array_equal(a, host)
