"""Later calls that neither record nor plan, and still see all that has changed."""

import functools
import gc

import numpy as np
import pytest

import fuseray as fr
from fuseray._transforms.gradients import traces

rng = np.random.default_rng(0)
SCALE = 2.0


@pytest.fixture
def recordings(monkeypatch):
    """The list grows whenever a function is called for its graph."""
    made, tape = [], traces.Tape
    monkeypatch.setattr(traces, "Tape", lambda: made.append(None) or tape())
    return made


def close(found, wanted):
    np.testing.assert_allclose(np.asarray(found), wanted, 1e-10, 1e-12)


def substituted(b, matrix):
    x = np.zeros(len(b))
    for i in range(len(b)):
        x[i] = (b[i] - matrix[i, :i] @ x[:i]) / matrix[i, i]
    return (x * x).sum(), {"x": x, "steps": len(b)}


@pytest.mark.parametrize("is_inside", [False, True])
def test_a_loop_over_rows_is_replayed_under_jit(backend, recordings, is_inside):
    function = fr.value_and_grad(fr.jit(substituted) if is_inside else substituted, has_aux=True)
    function, results = function if is_inside else fr.jit(function), []
    for _ in range(5):
        b, matrix = rng.random(4), np.tril(rng.random((4, 4)) + 1)
        with fr.trace() as counts:
            results.append((function(b, matrix), np.linalg.solve(matrix, b), matrix))
    assert (len(recordings), counts.replays) == (1, 1)
    for ((value, aux), gradient), x, matrix in results:
        close(value, x @ x)
        close(aux["x"], x)
        close(gradient, np.linalg.solve(matrix.T, 2 * x))
        assert aux["steps"] == 4


@pytest.mark.many_kernels
def test_a_gpu_replays_the_whole_call_under_jit(gpu, monkeypatch):
    gradient = fr.jit(fr.grad(lambda x, scale: (scale * x * x).sum()))
    for call, x in enumerate(rng.random((7, 50), np.float32)):
        if call == 5:
            monkeypatch.setattr(traces.Arguments, "__init__", None)
        np.testing.assert_allclose(gradient(fr.asarray(x), scale=2), 4 * x, 1e-6)


def test_products_are_replayed_and_results_are_separate(backend, recordings):
    gradient = fr.grad(lambda a, b, c, x: ((a + b) * (x @ c)).sum(), (0, 1, 2))
    for _ in range(4):
        hosts = a, b, c, x = rng.random((4, 130, 130))
        with fr.trace() as counts:
            of_a, of_b, of_c = gradient(*map(fr.asarray, hosts))
        of_a[::2] = 0
        close(of_b, x @ c)
        close(of_c, x.T @ (a + b))
    assert (len(recordings), counts.replays) == (1, 1)


class Model:
    def __init__(self, weights):
        self.weights, self.terms = weights, [1.0]

    def loss(self, x, shift):
        return (SCALE * sum(self.terms) * (x + shift) ** 2 * self.weights[::-1]).sum()


@pytest.mark.parametrize("length", [300, 20_000])
@pytest.mark.parametrize("convert", [np.array, fr.array])
def test_a_change_to_anything_in_reach_is_seen(quick, recordings, monkeypatch, convert, length):
    model, x = Model(convert(rng.random(length))), rng.random(length)
    gradient, shift = fr.jit(fr.grad(model.loss)), 0.0
    changes = [
        lambda: model.weights.__setitem__(1, 7),
        lambda: model.weights.__imul__(2),
        lambda: setattr(model, "weights", convert(rng.random(length))),
        lambda: model.terms.append(3.0),
        lambda: monkeypatch.setitem(globals(), "SCALE", 5.0),
        lambda: None,
    ]
    for change in changes:
        change()
        shift += change is changes[-1]
        for _ in range(3):
            wanted = 2 * SCALE * sum(model.terms) * (x + shift) * model.weights.tolist()[::-1]
            close(gradient(x, shift=shift), wanted)
    assert len(recordings) == len(changes)


def test_effects_and_branches_happen_in_every_call(launched):
    log, counter = [], fr.zeros(1)

    def logged(x):
        log.append(1)
        return (x * x).sum()

    def counted(x):
        counter[0] += 1
        return (x * x).sum()

    def branching(x):
        return (x * x).sum() if x[0] > 0 else x.sum()

    for first in (1.0, 2.0, 3.0, -1.0):
        x = np.array([first, 2.0])
        close(fr.grad(logged)(x), 2 * x)
        close(fr.grad(counted)(x), 2 * x)
        close(fr.grad(branching)(x), 2 * x if first > 0 else [1, 1])
    assert (len(log), float(counter[0])) == (4, 4)


def test_an_error_still_reaches_the_function(launched, recordings):
    def loss(a, error):
        try:
            fr.linalg.cholesky(a)
        except error:
            return a.sum()
        return (a * a).sum()

    gradient = fr.grad(functools.partial(loss, error=ValueError))
    for scale in (1, 2, 3, -1, 4):
        close(gradient(scale * np.eye(2)), 2 * scale * np.eye(2) if scale > 0 else np.ones((2, 2)))
    assert len(recordings) == 3


def test_a_product_that_ran_for_the_sake_of_a_solver_is_no_constant(launched, recordings):
    gradient = fr.grad(lambda a: fr.linalg.det(a @ a))
    for a in rng.random((4, 5, 5)) + np.eye(5):
        to_product = np.linalg.det(a @ a) * np.linalg.inv(a @ a).T
        close(gradient(a), to_product @ a.T + a.T @ to_product)
    assert len(recordings) == 2


def test_a_shortcut_keeps_no_array_alive(cpu):
    def fit(data):
        for _ in range(3):
            close(fr.grad(lambda x: (x * data).sum())(fr.ones(len(data))), np.array(data))

    gc.collect()
    before = fr.memory.stats().in_use
    fit(fr.asarray(rng.random(100_000)))
    assert fr.memory.stats().in_use - before < 100_000


def scaled(w, u, inner):
    inner *= w
    return (u * u).sum() + inner.sum()


@pytest.mark.parametrize("xp", [np, fr])
@pytest.mark.parametrize("size", [4, 40_000])
def test_a_write_to_an_overlapping_argument_is_refused(backend, recordings, xp, size):
    function, whole = fr.jit(fr.value_and_grad(scaled)), xp.ones(2 * size)
    u, apart = whole[:size], whole[size + 1 : -1]
    for _ in range(4):
        close(function(2.0, u, apart), [3 * size - 4, size - 2])
    assert len(recordings) < 4
    for call in (
        lambda: function(2.0, u, u[1:-1]),
        lambda: fr.vjp(scaled, 2.0, u, u),
        lambda: fr.grad(lambda w, s: scaled(w, **s))(2.0, {"u": u, "inner": u}),
        lambda: fr.grad(lambda *args: fr.grad(scaled)(*args))(2.0, u, u),
        lambda: fr.grad(lambda w, a, b: float(a[0]) * w * scaled(3, b, a))(2.0, u, u),
    ):
        with pytest.raises(ValueError, match="overlaps another"):
            call()
    with pytest.raises(ValueError, match="read-only"):
        fr.grad(lambda w, a, b: a.__array__().fill(0) or w * b.sum())(2.0, u, u)
    close(fr.grad(lambda a, b: (a * b).sum())(u, u), np.ones(size))
