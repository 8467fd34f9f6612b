"""Compare gradients with central differences of the plain function."""

import numpy as np

import fuseray as fr

STEP = 1e-6


def normal(rng, shape, dtype=float):
    values = rng.normal(size=shape)
    return values + 1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else values


def as_number(function, args, rng):
    """Return a real function that weighs all elements of all results."""

    def results(*given):
        found = function(*given)
        return found if isinstance(found, tuple | list) else [found]

    weights = [normal(rng, x.shape, x.dtype) for x in results(*map(fr.array, args))]
    return lambda *given: sum(
        (x * w).sum().real for x, w in zip(results(*given), weights, strict=True)
    )


def slope(function, args, directions):
    """Return the derivative along a direction, by differences of the fourth order."""

    def at(t):
        return float(
            function(*(fr.array(x + t * d) for x, d in zip(args, directions, strict=True)))
        )

    h = 10 * STEP
    return (8 * (at(h) - at(-h)) - (at(2 * h) - at(-2 * h))) / (12 * h)


def along(gradients, directions):
    return sum((g * d).sum().real for g, d in zip(gradients, directions, strict=True))


def check(function, *args, order=1, seed=0):
    """Check the value and the derivatives along a random direction."""
    rng, args = np.random.default_rng(seed), [np.asarray(each) for each in args]
    number, every = as_number(function, args, rng), tuple(range(len(args)))
    for _ in range(order):
        directions = [normal(rng, x.shape, x.dtype) for x in args]
        value, gradients = fr.value_and_grad(number, every)(*map(fr.array, args))
        assert [(g.shape, g.dtype) for g in gradients] == [(x.shape, x.dtype) for x in args]
        np.testing.assert_allclose(float(value), float(number(*map(fr.array, args))), 1e-9, 1e-10)
        found = float(along(gradients, directions))
        np.testing.assert_allclose(found, slope(number, args, directions), 1e-6, 1e-7)
        number = _derivative(number, every, directions)


def _derivative(number, every, directions):
    return lambda *given: along(fr.grad(number, every)(*given), directions)
