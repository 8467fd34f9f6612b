import copy
import pickle

import numpy as np
import pytest
from support import DTYPES, agree, agree_in_every_form, same, sample

import fuseray as fr

PROGRAMS = {
    "reshape": lambda xp, x: [x.reshape(-1, 12), x.T.reshape(6, -1), x.reshape((8, -1), order="F")],
    "ravel": lambda xp, x: [x.ravel(), xp.ravel(x, "F"), x.T.ravel("K"), x[:, 1].flatten()],
    "axes": lambda xp, x: [
        xp.moveaxis(x, 0, -1),
        x.swapaxes(0, 1),
        x.mT,
        xp.permute_dims(x, (1, 2, 0)),
    ],
    "ones": lambda xp, x: [
        xp.expand_dims(x, (0, -1)),
        x[:1, :, :1].squeeze(),
        xp.atleast_3d(x[0, 0]),
    ],
    "flip": lambda xp, x: [xp.flip(x), xp.flip(x, (0, 2)), xp.fliplr(x), xp.flipud(x)],
    "roll": lambda xp, x: [
        xp.roll(x, 5),
        xp.roll(x, -1, 2),
        xp.roll(x, (1, 40, 2), (0, 2, 0)),
        xp.roll(x, 0, 1),
        xp.roll(xp.roll(x, 3, 2)[..., ::-1], 7, 2),
        xp.roll(x, 1, 1).sum(1),
        xp.roll(x, 9, 2).max(2),
    ],
    "join": lambda xp, x: [
        xp.concatenate([x, x[:1] * 0.5]),
        xp.concat([x[..., 3:], x[..., :0], -x], axis=2),
        xp.concatenate([x, x], None),
        xp.stack([x, x + 1, x * x], -1),
        xp.stack(list(x[0].T), 1),
        xp.hstack([x, x]),
        xp.vstack([x[0, 0], x[1, 1]]),
        xp.dstack([x[0], x[1]]),
        xp.column_stack([x[0, 0], x[0].T]),
        xp.concatenate([x, x], 2).sum(0),
        xp.concatenate([x, xp.concatenate([x, x], 1)], 1)[..., ::3],
        xp.array([x[0], x[1]]),
    ],
    "split": lambda xp, x: [
        *xp.split(x, 2),
        *xp.array_split(x, 4, 1),
        *xp.split(x, [3, 9], 2),
        *xp.unstack(x),
    ],
    "repeat": lambda xp, x: [
        xp.tile(x, 2),
        xp.tile(x[0], (2, 1, 3)),
        xp.repeat(x, 3, 1),
        xp.repeat(x, 2),
    ],
    "matrix": lambda xp, x: [
        xp.tril(x, 2),
        xp.triu(x),
        x.diagonal(3, 1, 2),
        xp.diag(x[0], -2),
        xp.diag(x[0, 0], -2),
        xp.diag(x[0, 0], 1),
    ],
    "grids": lambda xp, x: [
        *xp.meshgrid(x[0, 0], x[0, :, 0], x[:, 0, 0]),
        *xp.broadcast_arrays(x[0, 0], x[:, :1]),
        *xp.meshgrid(x[0, 0], x[1, 1], indexing="ij", sparse=True),
    ],
    "like": lambda xp, x: [
        xp.zeros_like(x),
        xp.ones_like(x, bool),
        xp.full_like(x, 2.7, shape=3),
        xp.full(x.shape, x[0]),
    ],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_against_numpy(backend, name):
    agree_in_every_form(PROGRAMS[name], sample((4, 6, 37), "i4"))


@pytest.mark.parametrize("mode", ["constant", "edge", "wrap", "reflect", "symmetric"])
def test_pad(backend, mode):
    def program(xp, x):
        widths = (1, ((0, 2), (40, 3)), (17, 150))
        padded = [xp.pad(x, width, mode) for width in widths]
        return [*padded, xp.pad(x[:1, :2], 4, mode), padded[0][2:, 1:-1] - padded[0][1:-1, :-2]]

    agree_in_every_form(program, sample((5, 67), "f4"))


def test_empty_input(backend):
    def program(xp, e):
        return [
            xp.roll(e, 1, 0),
            xp.concatenate([e, e], 1),
            xp.tile(e, 2),
            e.T.reshape(0, 7),
            xp.tril(e),
            xp.pad(e, ((1, 2), (0, 1)), constant_values=((4, 5), (6, 7))),
            xp.repeat(e, 2, 1),
            e + 1,
            xp.pad(e, ((0, 0), (1, 1)), "edge"),
            e[:, [0, 2]],
            e.astype(bool),
            xp.flip(e),
        ]

    agree(program, np.zeros((0, 3)))


def test_what_is_a_view_is_a_view_in_numpy(backend):
    def program(xp, x):
        for step, made in enumerate(
            [
                x.T.reshape(-1),
                x[::2].reshape(2, 2, 3),
                x.ravel(),
                x[:, 1].ravel(),
                x.flatten(),
                x.T[1],
                xp.asarray(x),
                xp.array(x),
                x.astype(x.dtype, copy=False),
                xp.flip(x),
                xp.roll(x, 0),
                xp.tile(x, 1),
                xp.pad(x, 0),
                xp.concatenate([x]),
                x.copy("F"),
                x.real,
                x.reshape(-1)[3:9],
            ]
        ):
            made += 2**step
        return x

    agree(program, sample((4, 6), "i8"))


@pytest.mark.many_kernels
def test_creation(backend):
    def program(xp):
        return [
            xp.arange(7),
            xp.arange(2, 50, 3, np.uint8),
            xp.arange(5, -5, -2),
            xp.arange(3, 1),
            xp.arange(0.1, 9.3, 0.1),
            xp.arange(1, 2, 0.001, dtype=np.float32),
            xp.arange(4.0),
            xp.arange(0.5, 9, 1.5, dtype=int),
            xp.arange(0, 3, 0.1, dtype=np.float16),
            xp.linspace(-1, 7, 33),
            xp.linspace(0, 1, 7, endpoint=False, dtype=np.float32),
            xp.linspace(0, 1, 1),
            xp.linspace(0, 1, 0),
            xp.linspace([0, 1], 5, 9, axis=1),
            xp.linspace(-9, 9, 8, dtype=int),
            *xp.linspace(np.float32(1), 2, 5, retstep=True),
            xp.eye(3, 5, 1),
            xp.identity(4, int),
            xp.tri(3, k=-1),
            xp.indices((2, 3)),
            xp.zeros(()),
            xp.full((2, 2), 1j),
            xp.full(3, True),
            xp.array([[1, 2.5]], ndmin=3),
            xp.array(range(3)),
            xp.ones((2, 3), order="F"),
            xp.asarray([]),
            xp.array([xp.ones(2)[0], 3]),
        ]

    agree(program)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_values_survive_every_way_out(backend, dtype):
    host = sample((3, 5), dtype)
    x = fr.array(host)
    for again in (
        pickle.loads(pickle.dumps(x)),
        copy.copy(x),
        copy.deepcopy(x),
        fr.array(x.tolist(), dtype),
    ):
        same(again, host)
    same(fr.full(3, host[1, 1]), np.full(3, host[1, 1]))
    assert (x.item(7), x.item(1, 2), x.T.tobytes()) == (
        host.item(7),
        host.item(1, 2),
        host.T.tobytes(),
    )
    assert (str(x), repr(x)) == (str(host), "A" + repr(host)[1:])


def test_attributes(backend):
    x, host = fr.ones((4, 6), np.float32), np.ones((4, 6), np.float32)
    for mine, theirs in (
        (x, host),
        (x.T, host.T),
        (x[::-2], host[::-2]),
        (x.copy("F"), host.copy("F")),
    ):
        for name in ("shape", "ndim", "size", "strides", "itemsize", "nbytes", "dtype"):
            assert getattr(mine, name) == getattr(theirs, name)
        assert [mine.flags[each] for each in "CF"] == [theirs.flags[each] for each in "CF"]
    assert x[1:][0].base is x and x.base is None
    assert (fr.result_type(x, np.int64), fr.finfo(x).bits, fr.size(x, 1)) == (np.float64, 32, 6)
    assert x.device == backend == str(backend)


@pytest.mark.parametrize(
    ("error", "message", "attempt"),
    [
        (ValueError, "cannot have shape", lambda x: x.reshape(5, -1)),
        (ValueError, "negative", lambda x: fr.zeros((2, -1))),
        (ValueError, "too big", lambda x: fr.zeros((2**40, 2**40))),
        (ValueError, "differ outside axis 0", lambda x: fr.concatenate([x, x.T])),
        (ValueError, "read-only", lambda x: fr.broadcast_to(x, (2, 2, 3)).fill(0)),
        (ValueError, "mode 'mirror'", lambda x: fr.pad(x, 1, "mirror")),
        (ValueError, "ambiguous", bool),
        (TypeError, "no dtype object", lambda x: fr.array([None], device=x.device)),
        (TypeError, "no dtype datetime64", lambda x: fr.astype(x, "M8[s]", device=x.device)),
        (TypeError, "masked", lambda x: fr.array(np.ma.masked_equal([1], 1), device=x.device)),
        (TypeError, "unhashable", hash),
        (ValueError, "unknown device 'gpu'", lambda x: x.to_device("gpu")),
    ],
)
def test_refusals_name_the_cause(backend, error, message, attempt):
    with pytest.raises(error, match=message):
        attempt(fr.ones((2, 3)))
