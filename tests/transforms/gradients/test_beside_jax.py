"""JAX as the oracle: for its conventions at ties and for complex numbers, and on whole programs."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from support import run_python

import fuseray as fr

TIES = np.array([1.0, 3, 3, -2, 0.5, 0.5])


def at_ties(xp, x):
    return x.max() + xp.maximum(x, 0.5) @ x + xp.minimum(x, x[::-1]).sum() + xp.sort(x) @ x


def of_complex_numbers(xp, z):
    spectrum = xp.fft.fft(xp.sqrt(z) * z.conj())
    return (abs(spectrum) * xp.angle(z)).sum() + (xp.fft.irfft(z) ** 3).sum() + z.prod().imag


def of_matrices(xp, a):
    la, square = xp.linalg, a @ a.T + xp.eye(len(a))
    values, vectors = la.eigh(square)
    left, singular, right = la.svd(a, full_matrices=False)
    solved = la.solve(la.cholesky(square), a) + la.inv(square) @ (left * singular**2) @ right
    return xp.sin(solved).sum() + (vectors**2 @ values).var() + la.det(square) ** 0.1


def programs():
    """Yield each function of `xp` and its arguments, and the form for JAX if that differs."""
    from gradient_cases import CASES
    from test_random_gradients import COUNT, FIRST, Writer

    normal = np.random.default_rng(0).normal
    yield at_ties, [TIES], None
    yield of_complex_numbers, [normal(size=6) + 1j * normal(size=6)], None
    yield of_matrices, [normal(size=(4, 6))], None
    small = {
        "wave_inversion": [normal(size=(n, 9)) for n in (8, 8, 5)],
        "fdtd_2d": [list(normal(size=(3, 5, 6))), normal(size=4)],
        "trisolv": [normal(size=5), normal(size=(5, 5))],
    }
    for name, arguments in small.items():
        yield CASES[name][0], arguments, CASES[name][2]
    for seed in range(FIRST, FIRST + COUNT // 10):
        source = f"lambda np, a, b, c, mask: np.sin({Writer(seed, 7).value(5, 6, depth=4)}).sum()"
        yield eval(source), list(normal(size=(4, 7, 7))), None


def compare():
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_disable_most_optimizations", True)
    for ours, arguments, theirs in programs():
        every = tuple(range(len(arguments)))
        found = fr.value_and_grad(lambda *x, f=ours: f(fr, *x), every)(*arguments)
        peer = jax.value_and_grad(lambda *x, f=theirs or ours: f(jax.numpy, *x), every)
        wanted = jax.jit(peer)(*arguments)
        assert jax.tree.structure(found) == jax.tree.structure(wanted)
        for got, want in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
            np.testing.assert_allclose(np.asarray(got), want, 1e-9, 1e-11, err_msg=ours.__name__)


@pytest.mark.skipif(not find_spec("jax"), reason="jax is not installed")
def test_gradients_are_those_of_jax():
    # JAX's threads would make every later fork of this process warn.
    settings = {"JAX_PLATFORMS": "cpu", "FUSERAY_DEVICE": "cpu", "FUSERAY_JIT": "auto"}
    run_python(Path(__file__), PYTHONPATH=os.pathsep.join(sys.path), **settings)


if __name__ == "__main__":
    compare()
