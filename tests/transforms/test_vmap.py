"""`vmap` gives what a loop over the items does, in the launches of one."""

import numpy as np
import pytest
from support import listed, pending, same, sample, strided

import fuseray as fr

WEIGHTS = sample((8, 8), seed=9)


def stencil(xp, x):
    y = xp.zeros((6, 8))
    y[1:-1] = x[2:] - x[:-2]
    y[0] += x[3]
    x *= 2
    return y, x


def gathers(xp, x):
    order = xp.argmax(x, 1)
    return x[:, order], xp.asarray(WEIGHTS)[order], xp.take(x, [1, -1], 1), x[xp.arange(6), order]


FUNCTIONS = {
    "softmax": lambda xp, x: xp.exp(x - x.max()) / xp.exp(x).sum(1, keepdims=True),
    "moves": lambda xp, x: [
        xp.pad(xp.roll(x.T, 2, 1), 1),
        xp.concatenate([x[::-2], WEIGHTS]),
        x[2, 3],
    ],
    "constant": lambda xp, x: [xp.arange(3) * 2, x.std(0) + xp.arange(8)],
    "writes": stencil,
    "gathers": gathers,
    "sorts": lambda xp, x: [xp.sort(x), xp.argsort(x, 0), xp.cumsum(x), xp.median(x, 1)],
    "searches": lambda xp, x: [xp.searchsorted(xp.sort(x[0]), x), xp.convolve(x.ravel(), x[0])],
    "products": lambda xp, x: [x @ WEIGHTS, x.T @ x, WEIGHTS @ x[0], xp.einsum("ij,ij", x, x)],
    "solves": lambda xp, x: [
        *(xp.linalg.solve(x @ x.T, x[:, 0]), xp.linalg.svd(x, compute_uv=False)),
        *(xp.linalg.det(x[:, :6]), xp.fft.rfft2(x), xp.fft.ifft(x, axis=0)),
    ],
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("form", [fr.array, pending, strided])
def test_a_batch_is_a_loop(backend, name, form):
    function, host = FUNCTIONS[name], sample((5, 6, 8))
    x = form(host)
    results = listed(fr.vmap(lambda item: function(fr, item))(x))
    wanted = zip(*(listed(function(np, item.copy())) for item in host), strict=True)
    for got, want in zip(results, wanted, strict=True):
        same(got, np.stack(want), rtol=1e-11, atol=1e-13)
    same(x, host)


@pytest.mark.many_kernels
@pytest.mark.parametrize("name", FUNCTIONS)
def test_launches_do_not_grow_with_the_batch(device, name):
    def launches(function, shape):
        x = fr.array(sample(shape))
        with fr.trace() as counts:
            for result in listed(function(lambda item: FUNCTIONS[name](fr, item))(x)):
                fr.eval(result)
        return counts.launches

    # Both are past the size at which a GPU shares a reduction between two launches.
    few, many = (launches(fr.vmap, (length, 6, 8)) for length in (200, 400))
    assert few == many
    if name == "softmax":
        assert many == launches(lambda plain: plain, (6, 8))


@pytest.mark.many_kernels
def test_axes_nesting_and_empty_batches(backend):
    a, b = sample((4, 7)), sample((3, 7), seed=1)

    def distance(u, v, power):
        return {"total": fr.cumsum(abs(u - v) ** power)[-1]}

    inner = fr.vmap(distance, (None, 0, None))
    found = fr.vmap(lambda u: inner(u, b, 2), in_axes=1, out_axes=1)(a.T)["total"]
    same(found, ((a - b[:, None]) ** 2).sum(2), rtol=1e-14)
    same(fr.vmap(fr.sort)(a[:0]), a[:0])


@pytest.mark.many_kernels
def test_what_cannot_be_batched_is_refused(backend):
    x, outside, escaped = fr.array(sample((3, 4))), fr.zeros(4), []
    for cause, function in [
        ("differs from item to item", lambda v: v if v[0] > 0 else -v),
        ("differs from item to item", lambda v: v[v > 0]),
        ("from outside", lambda v: outside.__setitem__(0, v[0])),
    ]:
        with pytest.raises(ValueError, match=cause):
            fr.vmap(function)(x)
    with pytest.raises(IndexError, match="out of bounds"):
        fr.vmap(lambda i: x[i])([0, 3])
    with pytest.raises(ValueError, match="one length"):
        fr.vmap(fr.add)(x, x.T)
    fr.vmap(escaped.append)(x)
    with pytest.raises(ValueError, match="made under vmap"):
        escaped[0].tolist()
    assert not outside.any()


@pytest.mark.many_kernels
def test_bits_and_indices_of_each_item(backend):
    def function(xp, m):
        at, marked = m[0].argmax(), xp.zeros(4)
        marked[at] = m[1, at]
        return m.view("i8"), (m * 1j).view("f8")[:, 1::2], m.T[at], xp.arange(4)[at], marked

    host = sample((5, 3, 4))
    wanted = zip(*(function(np, item) for item in host), strict=True)
    for got, want in zip(fr.vmap(lambda m: function(fr, m))(host), wanted, strict=True):
        same(got, np.array(want))
    with pytest.raises(ValueError, match="read-only"):
        fr.vmap(lambda m: m[m[:, 0].argmax()].fill(0))(host)


def test_each_item_gets_its_own_draws(backend):
    rng = fr.random.default_rng(0)
    for draw in (fr.random.rand, rng.random, lambda: rng.integers(2**30, size=2).sum()):
        drawn = fr.vmap(lambda row, draw=draw: row + draw())(fr.zeros(5, "f4"))
        assert len(set(drawn.tolist())) == 5


@pytest.mark.parametrize("length", [4, 20_000])
def test_a_write_to_an_outside_array_is_refused(backend, length):
    count = fr.zeros(length, "i4")
    for write in (lambda: count.__iadd__(1), lambda: count[1:].fill(1), lambda: count.put(0, 1)):
        with pytest.raises(ValueError, match="cannot write to an array from outside"):
            fr.vmap(lambda row, write=write: (write(), row)[1])(fr.ones(3, "i4"))
    assert not count.any()


def overwrite(a, b):
    a[0] = 0
    return b.sum()


def scatter(a, b):
    a[[0, 1]] = 0
    return b


@pytest.mark.parametrize("xp", [np, fr])
def test_an_argument_never_misses_a_write_to_one_that_it_overlaps(backend, xp):
    host = np.arange(16.0).reshape(4, 4)
    x = xp.array(host)
    for function in (overwrite, scatter):
        for pair in [(x, x), (x[:, 1:], x), (x[:3], x[2::-1])]:
            with pytest.raises(ValueError, match="overlaps another"):
                fr.vmap(function)(*pair)
    for nested in (
        lambda: fr.vmap(overwrite, (0, 1))(x, x.T),
        lambda: fr.vmap(fr.vmap(overwrite))(x[None], x[None]),
        lambda: fr.vmap(fr.grad(overwrite))(x, x),
        lambda: fr.grad(lambda a, b: fr.vmap(overwrite)(a, b).sum())(x, x),
    ):
        with pytest.raises(ValueError, match="overlaps another"):
            nested()
    same(fr.vmap(lambda a, b: a.__imul__(b))(x, x), host * host)
    same(fr.vmap(overwrite)(x[1:], x[:-1]), host[:-1].sum(1))
    same(fr.vmap(overwrite)(x[:, ::2], x[:, 1::2]), host[:, 1::2].sum(1))
    same(fr.vmap(lambda a, b: a.__iadd__(1) * b)(x[0], x[0]), (host[0] + 1) * host[0])
