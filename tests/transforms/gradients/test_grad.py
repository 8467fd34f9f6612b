"""Whole programs under `grad`: arguments, loops, branches, checkpoints, NumPy, rules and errors."""

import collections
import inspect
import math
import textwrap
import threading

import numpy as np
import pytest
import scipy.ndimage
from gradient_checks import check, normal
from numpy import zeros_like
from support import run_python

import fuseray as fr
from fuseray._transforms.gradients import staging, sweeps
from fuseray.lang import In, Out, parallel

rng = np.random.default_rng(0)
V, GRID = normal(rng, 6), normal(rng, (12, 40))
Pair = collections.namedtuple("Pair", "first second")


def close(found, wanted):
    np.testing.assert_allclose(np.asarray(found), wanted, 1e-10, 1e-12)


def test_arguments_keep_their_form(backend):
    def loss(scale, params, *, shift):
        pair, (bias, nothing) = params["pair"], params["rest"]
        assert nothing is None
        return (scale * pair.first * bias + shift).sum(), {"seen": pair.first * 2, "name": "x"}

    params = {"pair": Pair(V, np.ones(2, "f4")), "rest": [3.0, None]}
    (value, aux), (of_params, of_scale) = fr.value_and_grad(loss, (1, 0), True)(
        2.0, params, shift=np.ones(6)
    )
    close(value, 6 * V.sum() + 6)
    close(aux["seen"], 2 * V)
    close(of_scale, 3 * V.sum())
    close(of_params["pair"].first, np.full(6, 6))
    close(of_params["rest"][0], 2 * V.sum())
    assert (of_params["pair"].second.tolist(), of_params["pair"].second.dtype) == ([0, 0], "f4")
    assert (aux["name"], of_params["rest"][1]) == ("x", None)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.many_kernels
def test_a_gradient_has_its_arguments_dtype(backend, dtype):
    x = V.astype(dtype)
    found = fr.grad(lambda x: (x.astype("f4") ** 2).sum() + x.max() + x[[0, 0]].sum())(x)
    assert found.dtype == dtype
    np.testing.assert_allclose(found, 2 * x + (x == x.max()) + 2 * (np.arange(6) == 0), 2e-3)


def test_pending_strided_and_empty_arguments(backend):
    x = fr.asarray(GRID) * 2
    close(fr.grad(lambda a: (a**2).sum())(x.T[::-2]), 4 * GRID.T[::-2])
    assert fr.grad(lambda a: (fr.cumsum(a) * a).sum() + a @ a)(fr.zeros(0)).shape == (0,)
    close(fr.grad(lambda a: a[:0].sum() + a[a > 99].sum() + 1)(x), 0 * GRID)
    close(fr.grad(lambda a: 1.0)(x), 0 * GRID)


def test_the_function_works_on_copies(backend):
    def loss(x, room):
        room[1:] = x[:-1]
        x *= room
        return x.sum()

    x, room = fr.asarray(V), fr.ones(6)
    close(fr.grad(loss)(x, room), np.r_[1, V[:-1]] + np.r_[V[1:], 0])
    assert x.tolist() == V.tolist() and room.tolist() == [1] * 6


def test_a_pullback_outlives_writes_and_repeats(backend):
    x, factor = fr.asarray(np.tile(V, 3000)), fr.full(18000, 3.0)
    shared = np.asarray(factor) if not backend.is_gpu else factor
    y, pullback = fr.vjp(lambda x: {"y": x * x * factor}, x)
    x[:4] = shared[:4] = y["y"][:4] = 0
    for scale in (1, 2):
        close(pullback({"y": np.full(18000, scale)})[0], np.tile(6 * scale * V, 3000))


def test_a_jacobian_and_a_hessian_by_vmap(backend):
    _, pullback = fr.vjp(lambda x: fr.cumsum(x * x), V)
    close(fr.vmap(pullback)(fr.eye(6))[0], np.tri(6) * 2 * V)
    _, pullback = fr.vjp(fr.grad(lambda x: (x[1:] * x[:-1] ** 2).sum()), V)
    above = np.diag(2 * V[:-1], 1)
    close(fr.vmap(pullback)(fr.eye(6))[0], above + above.T + np.diag(np.r_[2 * V[1:], 0]))


def test_nested_gradients_keep_their_variables_apart(backend):
    assert float(fr.grad(lambda x: x * fr.grad(lambda y: x + y)(1.0))(1.0)) == 1
    assert float(fr.grad(fr.grad(fr.grad(lambda x: x**4)))(2.0)) == 48
    assert complex(fr.grad(lambda z: z**3, holomorphic=True)(1j)) == -3
    assert complex(fr.grad(lambda z: abs(z) ** 2)(3 + 4j)) == pytest.approx(6 - 8j)


def test_loops_and_branches_that_depend_on_the_data(backend):
    def root(a):
        x, turns = a.copy(), 0
        while abs(x * x - a).max() > 1e-13:
            x[:] = (x + a / x) / 2
            turns += 1
        assert f"{x[0]:.1f}" == "2.0" and int(x[1]) == 3 and turns > 3
        return x[x.argmax()] + (x[0] if x[0] > 1 else 0) + float(fr.stop_gradient(x[0]))

    close(fr.grad(root)(np.array([4, 9.1, 16])), [0.25, 0, 0.125])


def test_arrays_that_outlive_the_function_have_their_values(backend):
    kept, room = [], fr.zeros(20_000)

    def loss(x, fails):
        kept.append((x * 2)[1:])
        room[:6] = x
        if fails:
            raise KeyError
        return (room * room).sum()

    close(fr.grad(loss)(V, False), 2 * V)
    with pytest.raises(KeyError):
        fr.grad(loss)(-V, True)
    close(kept, [2 * V[1:], -2 * V[1:]])
    close(room[:6], -V)


def wave(speed, first, steps=30):
    before, now, heard = first, first.copy(), []
    for step in range(steps):
        after = 2 * now - before
        around = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2]
        after[1:-1, 1:-1] += fr.tanh(speed[1:-1, 1:-1]) ** 2 / 4 * (around - 4 * now[1:-1, 1:-1])
        after[[3, 5], [4, 9]] += math.sin(step)
        before, now = now, after
        heard.append(now[2, ::5])
    return fr.stack(heard), now


@pytest.mark.many_kernels
def test_a_stencil_in_a_loop(backend, small_grids):
    check(lambda *given: wave(*given, steps=4), GRID, GRID[::-1])


@pytest.mark.parametrize("budget", [1, 9, 40])
def test_checkpoints_change_nothing(quick, monkeypatch, budget):
    def gradients():
        (heard, _), pullback = fr.vjp(wave, GRID, GRID[::-1])
        return [np.array(pullback((heard, GRID))) for _ in range(2)]

    wanted, _ = gradients()
    monkeypatch.setattr(sweeps, "BUDGET", budget * GRID.nbytes)
    monkeypatch.setattr(sweeps, "_LEAST_ARRAYS", 0)
    assert all(np.array_equal(each, wanted) for each in gradients())


def test_checkpoints_bound_the_memory(cpu, monkeypatch):
    def loss(u):
        for _ in range(400):
            u = u + 0.1 * fr.sin(fr.roll(u, 1) * u)
        return u.sum()

    u = fr.linspace(0, 0.01, 50_000)
    monkeypatch.setattr(sweeps, "BUDGET", 0)
    monkeypatch.setattr(cpu.pool, "_peak", before := fr.memory.stats().in_use)
    fr.eval(fr.grad(loss)(u))
    assert fr.memory.stats().peak - before < 120 * u.nbytes


def test_the_backward_pass_is_fused_and_repeats_exactly(device):
    x = fr.asarray(normal(rng, 100_000))
    gradient = fr.grad(lambda x: (fr.sin(x[1:] - x[:-1]) * fr.exp(x[1:])).sum())
    with fr.trace() as counts:
        fr.eval(first := gradient(x))
    assert counts.launches <= 2
    assert np.array_equal(first, gradient(x))


def coulomb(x):
    apart = np.sqrt((x[:, None] - x) ** 2)
    apart[apart > 0] = 1 / apart[apart > 0]
    return np.triu(apart, 1).sum()


def without_the_mean(x):
    inverse = 1 / (x - x[0])
    inverse[0] = 0
    return (inverse * x).sum()


@pytest.mark.parametrize(
    "function",
    [
        coulomb,
        without_the_mean,
        lambda x: np.where(x > 0, x * np.log(x), 0).sum(),
        lambda x: np.nansum((x - np.array([1, np.nan, 3, 4, np.nan, 6])) ** 2),
        lambda x: np.sqrt(x - x.min())[np.argsort(V)[1:]].sum(),
    ],
)
def test_elements_that_are_left_out_do_not_spoil_a_gradient(way, function):
    steps = np.eye(6) * 1e-6
    with np.errstate(all="ignore"):
        wanted = [(function(V + step) - function(V - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(fr.grad(function)(V), wanted, 1e-6)
    check(fr.grad(function), V)


def test_a_zero_that_arithmetic_has_made_hides_no_infinite_slope(quick):
    for loss in (lambda x: (fr.sqrt(x) ** 2).sum(), lambda x: (fr.sqrt(x) ** 2)[:2].sum()):
        assert np.isnan(float(fr.grad(loss)(np.arange(3.0))[0]))
    curvature = fr.grad(lambda x: fr.grad(lambda x: (fr.sin(x)[1:] ** 2).sum())(x).sum())
    close(curvature(np.zeros(3)), [0, 2, 2])


def test_one_factorisation_serves_a_matrix_and_its_derivatives(cpu):
    def loss(a):
        return V @ fr.linalg.solve(a, V) + fr.linalg.slogdet(a)[1]

    a = GRID[:6, :6]
    with fr.trace() as counts:
        found = fr.grad(loss)(a)
    close(found, np.linalg.inv(a).T - np.outer(np.linalg.solve(a.T, V), np.linalg.solve(a, V)))
    assert "1  lapack.lu_factor" in repr(counts)
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        fr.grad(loss)(np.ones((6, 6)))


def test_a_later_call_sees_all_that_has_changed(scripted):
    """The graph is the same each time, so one script serves."""

    def loss(x):
        ruled = fr.custom_vjp(lambda x: x * number)
        ruled.defvjp(lambda x: (ruled(x), None), lambda _, g: (g * number,))
        y = x * outside
        y[picks] = x[:2]
        return (matrix @ ruled(y * y)).sum()

    for number in (1, 2, 3):
        x, outside, picks = V * number, fr.asarray(V + number), np.array([number, 5])
        matrix = fr.sparse.csr_array(np.roll(np.diag(V), number, 1))
        y = x * (V + number)
        y[picks] = x[:2]
        to_y = 2 * y * number * np.roll(V, number)
        wanted = np.where(np.isin(np.arange(6), picks), 0, to_y * (V + number))
        wanted[:2] += to_y[picks]
        close(fr.grad(loss)(x), wanted)
    assert len(staging._scripts.entries) == 1
    for power in (2, 3):
        for at in (0, 1):
            wanted = power * V ** (power - 1) * 2 if at == 0 else V**power
            close(fr.grad(lambda x, y, n=power: (x**n * y).sum(), at)(V, V * 0 + 2), wanted)


def smoothed(u):
    v = np.zeros(len(u))
    w = zeros_like(V)
    for i in range(1, len(u)):
        v[i] = v[i - 1] / 2 + np.sin(u[i])
    w[:] = v
    return w


def numpy_loss(u):
    return np.sum([np.dot(smoothed(u), u), np.random.default_rng(1).random() * u[0]])


@pytest.mark.parametrize(
    "transform", [fr.grad, lambda f: fr.grad(fr.jit(f)), lambda f: fr.jit(fr.grad(f))]
)
def test_a_function_that_is_written_with_numpy(quick, transform):
    steps = np.eye(6) * 1e-6
    wanted = [(numpy_loss(V + step) - numpy_loss(V - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(transform(numpy_loss)(V), wanted, 1e-7)
    assert type(smoothed(V)) is np.ndarray


class Rod:
    def __init__(self, length):
        self.heat = np.zeros(length)

    def warmed(self, source):
        global WARMINGS
        WARMINGS += 1
        out = np.ndarray(len(source), np.float64)
        for i, x in enumerate(source):
            out[i] = math.hypot(math.sin(x), math.sqrt(2)) * np.float64(x) + math.floor(x)
        return out


class Model(Rod):
    def __call__(self, x):
        rod = Rod(len(x))
        rod.heat[1:] = super().warmed(x)[1:]
        return rod.heat @ x if isinstance(x, np.ndarray) and isinstance(x[0], float) else 0.0


WARMINGS = 0


def test_methods_and_functions_of_numbers(quick):
    model, steps = Model(1), np.eye(6) * 1e-6
    wanted = [(model(V + step) - model(V - step)) / 2e-6 for step in steps]
    before = WARMINGS
    for function in (model, lambda x: [model][0].__call__(x)):
        np.testing.assert_allclose(fr.grad(function)(V), wanted, 1e-7, 1e-8)
    assert before + 2 == WARMINGS


def test_under_the_command(tmp_path):
    program = """
        import functools, numpy as np, fuseray as fr
        def doubled(function):
            @functools.wraps(function)
            def wrapper(*args):
                for _ in range(1):
                    result = 2 * function(*args)
                return result
            return wrapper
        class Model:
            @doubled
            def loss(self, x):
                y = np.zeros(3)
                for i in range(3):
                    y[i] = x[i] * x[i]
                return y.sum()
        print(fr.grad(lambda x: Model().loss(x))(np.arange(3.0)).tolist())
    """
    (script := tmp_path / "fit.py").write_text(textwrap.dedent(program))
    command = "import runpy; runpy.run_module('fuseray', run_name='__main__')"
    assert run_python(command, "run", script).stdout.strip() == "[0.0, 4.0, 8.0]"


@fr.kernel
def cube(x: In, out: Out):
    for i in parallel(range(len(x))):
        out[i] = x[i] * x[i] * x[i]


def cubed(x):
    out = fr.empty_like(x)
    cube(x, out)
    return out


def test_a_rule_for_a_kernel(backend):
    ruled = fr.custom_vjp(cubed)
    ruled.defvjp(lambda x: (ruled(x), x), lambda x, g: (3 * x * x * g,))
    check(ruled, V, order=2)
    check(fr.vmap(ruled), GRID[:2])
    close(fr.vmap(fr.grad(lambda x: ruled(x).sum()))(GRID), 3 * GRID**2)


def test_a_rule_for_a_function_on_the_host(backend):
    def blurred(sigma, parts):
        return {"y": scipy.ndimage.gaussian_filter(np.asarray(parts[0]), sigma, mode="wrap")}

    ruled = fr.custom_vjp(blurred, nondiff_argnums=[0])
    ruled.defvjp(
        lambda sigma, parts: (blurred(sigma, parts), None),
        lambda sigma, _, g: ([blurred(sigma, [g["y"]])["y"], None],),
    )
    check(lambda x: fr.asarray(ruled(1.5, [x * x, 7])["y"]), V)
    ruled.defvjp(lambda sigma, parts: (blurred(sigma, parts), None), lambda *_: ([V[:2], None],))
    with pytest.raises(ValueError, match=r"returns shape \(2,\)"):
        fr.grad(lambda x: ruled(1.5, [x, 7])["y"].sum())(V)


def test_what_has_no_rule_may_run_if_nothing_flows_through_it(backend):
    def loss(x):
        assert cubed(x).sum() != 0
        return (x * cubed(fr.stop_gradient(x)) * np.asarray(x > 0) + fr.floor(x)).sum()

    close(fr.grad(loss)(V), V**3 * (V > 0))


HOST = np.zeros(6)
LEAKS = {
    "float": lambda x: x * float(x[0]),
    "math": lambda x: x * math.fsum(x),
    "item": lambda x: x * x[0].item(),
    "list": lambda x: fr.asarray(x.tolist()),
    "scipy": lambda x: x * scipy.ndimage.gaussian_filter(x, 1),
    "buffer": lambda x: x * np.frombuffer(x.tobytes()),
    "numpy's array": lambda x: HOST.__setitem__(slice(None), x),
    "numpy's element": lambda x: HOST.__setitem__(0, x[0]),
    "bits": lambda x: (x.view("i8") + 0).view("f8"),
    "operand": lambda x: fr.special.gammainc(x * x, 1),
    "routine": lambda x: fr.linalg.lu_factor(x.reshape(2, 3))[0],
    "library kernel": lambda x: fr.signal.lfilter([1], [1, 0.5], x),
    "draw": lambda x: fr.random.RandomState(0).normal(x),
}


@pytest.mark.parametrize("name", LEAKS)
def test_what_cannot_be_followed_raises_and_names_the_line(backend, name):
    with pytest.raises((TypeError, ValueError)) as caught:
        fr.grad(lambda x: LEAKS[name](x).sum())(V)
    line = LEAKS[name].__code__.co_firstlineno
    assert f"test_grad.py:{line}" in f"{caught.value} {caught.value.__cause__}"


def test_a_kernel_without_a_rule_raises_and_names_the_line(backend):
    line = inspect.getsourcelines(cubed)[1] + 2
    for function in (cubed, lambda x: fr.vmap(cubed)(x.reshape(2, 3))):
        with pytest.raises(TypeError, match=rf"test_grad.py:{line}\b.*custom_vjp"):
            fr.grad(lambda x, f=function: f(x).sum())(V)


def test_a_small_array_from_outside_takes_no_variable(quick):
    room = fr.zeros(6)
    with pytest.raises(TypeError, match="inside the function"):
        fr.grad(lambda x: room.__setitem__(..., x))(V)
    assert not room.any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fr.grad(fr.sin)(V), r"one number, not shape \(6,\)"),
        (lambda: fr.grad(fr.sum)(np.arange(3)), "not int64"),
        (lambda: fr.grad(fr.sum, 1)(V), "argnums is 1"),
        (lambda: fr.grad(fr.sum)("text"), "not by a str"),
        (lambda: fr.grad(fr.argmax)(V), "real floating-point"),
        (lambda: fr.grad(fr.sum)(V * 1j), "holomorphic"),
        (lambda: fr.grad(fr.sum, has_aux=True)(V), "pair"),
        (lambda: fr.grad(print)(V), "one number"),
        (lambda: fr.vjp(fr.sin, V)[1](V[:2]), r"shape \(2,\)"),
        (lambda: fr.vjp(lambda x: (x, x), V)[1](V), "length 2"),
        (lambda: fr.grad(fr.custom_vjp(fr.sum))(V), "defvjp"),
    ],
)
def test_a_wrong_call_is_explained(quick, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_threads_have_their_own_gradients(quick):
    barrier, found = threading.Barrier(2), {}

    def loss(x, scale):
        y = x * x * scale
        barrier.wait(20)
        assert y.sum() > 0
        barrier.wait(20)
        return y.sum()

    def work(scale):
        found[scale] = fr.grad(loss)(V, scale)

    threads = [threading.Thread(target=work, args=(scale,)) for scale in (1, 2)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    close([found[1], found[2]], [2 * V, 4 * V])


def test_an_errstate_that_raises_is_heeded(quick):
    with np.errstate(all="raise"):
        close(fr.grad(lambda x: np.log(x).sum())(V * V), V**-2)
        with pytest.raises(FloatingPointError):
            fr.grad(lambda x: np.log(x).sum())(V)
