"""Functions to differentiate, each with its inputs.

A case is `(function, inputs, jax_form)`. `function(xp, variables, *data)` returns a number.
`inputs(rng, k)` returns its arguments, where `k` scales each side: 1 on a CPU and 4 on a GPU. A
function that writes to arrays has a form for JAX, with `scan` for its loop and `.at` for a write.

`jacobi_2d`, `heat_3d`, `fdtd_2d` and `trisolv` are the algorithms of those names in NPBench, with
the sizes of its preset M on a CPU.
"""

import itertools

import numpy as np

f32 = np.float32
CASES = {}


def case(inputs, jax_form=None):
    def register(function):
        CASES[function.__name__] = function, inputs, jax_form or function
        return function

    return register


def uniform(rng, *shape, dtype=f32):
    return rng.random(shape, dtype) + 0.5


def repeated(step, state, items):
    """Return the last state of a loop in JAX, and what each step gave."""
    from jax import lax

    return lax.scan(step, state, items)


def _network_inputs(rng, k):
    widths = itertools.pairwise([784, 256 * k, 256 * k, 10])
    layers = [((uniform(rng, m, n) - 1) / f32(m**0.5), np.zeros(n, f32)) for m, n in widths]
    return layers, uniform(rng, 1024 * k, 784), np.eye(10, dtype=f32)[np.arange(1024 * k) % 10]


@case(_network_inputs)
def network(xp, layers, x, wanted):
    for weights, bias in layers:
        scores = x @ weights + bias
        x = xp.tanh(scores)
    scores = scores - scores.max(axis=1, keepdims=True)
    logs = scores - xp.log(xp.exp(scores).sum(axis=1, keepdims=True))
    return -(logs * wanted).mean()


@case(lambda rng, k: [[uniform(rng, 8 * k, 256 * k, 64) - 1 for _ in range(3)]])
def attention(xp, parts):
    queries, keys, values = parts
    scores = queries @ keys.mT / 8
    weights = xp.exp(scores - scores.max(axis=-1, keepdims=True))
    return ((weights / weights.sum(axis=-1, keepdims=True) @ values) ** 2).sum()


@case(lambda rng, k: [uniform(rng, k * k << 22)])
def rosenbrock(xp, x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


@case(lambda rng, k: [uniform(rng, 1024 * k, 3) * 10])
def pair_energy(xp, places):
    squares = ((places[:, None] - places) ** 2).sum(axis=-1) + 1
    sixth = 1 / (squares * squares * squares)
    return (sixth * sixth - sixth).sum()


@case(lambda rng, k: [uniform(rng, 1024 * k, 1024 * k) for _ in range(3)])
def deblurring(xp, image, seen, blur):
    blurred = xp.fft.irfft2(xp.fft.rfft2(image) * blur[:, : blur.shape[1] // 2 + 1])
    down, across = image[1:, :-1] - image[:-1, :-1], image[:-1, 1:] - image[:-1, :-1]
    return ((blurred - seen) ** 2).sum() + xp.sqrt(down**2 + across**2 + 0.01).sum()


@case(lambda rng, k: [uniform(rng, *n, dtype=float) for n in [(4,), (800 * k, 4), (800 * k,)]])
def gaussian_process(xp, scales, points, values):
    apart = (((points[:, None] - points) * scales) ** 2).sum(axis=-1)
    covariance = xp.exp(-apart) + 0.1 * xp.eye(len(points))
    return values @ xp.linalg.solve(covariance, values) + xp.linalg.slogdet(covariance)[1]


def laplacian(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]


def _wave_in_jax(xp, speed, first, heard):
    factor = 0.2 * speed[1:-1, 1:-1] ** 2

    def step(state, row):
        before, now = state
        after = (2 * now - before).at[1:-1, 1:-1].add(factor * laplacian(now))
        return (now, after), ((after[2] - row) ** 2).sum()

    return repeated(step, (first, first), heard)[1].sum()


@case(lambda rng, k: [uniform(rng, n, 512 * k) for n in (512 * k, 512 * k, 200)], _wave_in_jax)
def wave_inversion(xp, speed, first, heard):
    factor, before, now, misfit = 0.2 * speed[1:-1, 1:-1] ** 2, first, first, 0
    for row in heard:
        after = 2 * now - before
        after[1:-1, 1:-1] += factor * laplacian(now)
        before, now = now, after
        misfit = misfit + ((now[2] - row) ** 2).sum()
    return misfit


def _mean_of_five(u):
    return 0.2 * (u[1:-1, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] + u[2:, 1:-1] + u[:-2, 1:-1])


def _diffused(u):
    middle = u[1:-1, 1:-1, 1:-1]
    return (
        0.125 * (u[2:, 1:-1, 1:-1] - 2 * middle + u[:-2, 1:-1, 1:-1])
        + 0.125 * (u[1:-1, 2:, 1:-1] - 2 * middle + u[1:-1, :-2, 1:-1])
        + 0.125 * (u[1:-1, 1:-1, 2:] - 2 * middle + u[1:-1, 1:-1, :-2])
        + middle
    )


def _to_and_fro(rule, fields, steps):
    a, b = (each.copy() for each in fields)
    inside = (slice(1, -1),) * a.ndim
    for _ in range(steps):
        b[inside] = rule(a)
        a[inside] = rule(b)
    return (a * a).sum()


def _to_and_fro_in_jax(rule, fields, steps):
    inside = (slice(1, -1),) * fields[0].ndim

    def step(state, _):
        b = state[1].at[inside].set(rule(state[0]))
        return (state[0].at[inside].set(rule(b)), b), None

    return (repeated(step, tuple(fields), np.arange(steps))[0][0] ** 2).sum()


@case(
    lambda rng, k: [list(uniform(rng, 2, 350 * k, 350 * k, dtype=float))],
    lambda xp, fields: _to_and_fro_in_jax(_mean_of_five, fields, 79),
)
def jacobi_2d(xp, fields):
    return _to_and_fro(_mean_of_five, fields, 79)


@case(
    lambda rng, k: [list(uniform(rng, 2, *[40 * k] * 3, dtype=float))],
    lambda xp, fields: _to_and_fro_in_jax(_diffused, fields, 49),
)
def heat_3d(xp, fields):
    return _to_and_fro(_diffused, fields, 49)


def _curl(ex, ey):
    return ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]


def _fdtd_in_jax(xp, fields, drive):
    def step(state, level):
        ex, ey, hz = state
        ey = ey.at[0].set(level).at[1:].add(-0.5 * (hz[1:] - hz[:-1]))
        ex = ex.at[:, 1:].add(-0.5 * (hz[:, 1:] - hz[:, :-1]))
        return (ex, ey, hz.at[:-1, :-1].add(-0.7 * _curl(ex, ey))), None

    return (repeated(step, tuple(fields), drive)[0][2] ** 2).sum()


@case(
    lambda rng, k: [list(uniform(rng, 3, 400 * k, 450 * k, dtype=float)), np.arange(60.0)],
    _fdtd_in_jax,
)
def fdtd_2d(xp, fields, drive):
    ex, ey, hz = (each.copy() for each in fields)
    for level in drive:
        ey[0] = level
        ey[1:] -= 0.5 * (hz[1:] - hz[:-1])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * _curl(ex, ey)
    return (hz * hz).sum()


def _trisolv_in_jax(xp, b, matrix):
    places = xp.arange(len(b))

    def step(x, i):
        return x.at[i].set((b[i] - xp.where(places < i, matrix[i], 0) @ x) / matrix[i, i]), None

    return (repeated(step, xp.zeros_like(b), places)[0] ** 2).sum()


def _trisolv_inputs(rng, k):
    """It is smaller on a GPU, where every step takes several launches."""
    n = 5000 // k**2
    return rng.random(n), rng.random((n, n)) / n + np.eye(n)


@case(_trisolv_inputs, _trisolv_in_jax)
def trisolv(xp, b, matrix):
    x = xp.zeros_like(b)
    for i in range(len(b)):
        x[i] = (b[i] - matrix[i, :i] @ x[:i]) / matrix[i, i]
    return (x * x).sum()
