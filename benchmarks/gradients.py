"""Time `jit(grad(...))` in fuseray and in JAX, after checking that they agree."""

import argparse
import functools
import os
import statistics
import tempfile
import time
from concurrent.futures import wait

import numpy as np
from contenders import start_processes
from gradient_cases import CASES, laplacian
from timing import median_seconds, milliseconds, print_head, print_row

_calls = {}


def with_fuseray(name, inputs, device):
    import fuseray as fr

    def moved(tree):
        is_array = isinstance(tree, np.ndarray)
        return fr.asarray(tree, device=device) if is_array else [moved(each) for each in tree]

    def call(function):
        fr.eval(result := function(*arguments))
        fr.synchronize()
        return result

    function, arguments = functools.partial(CASES[name][0], fr), moved(inputs)
    gradient = fr.jit(fr.grad(function))
    return {"function": lambda: call(function), "gradient": lambda: call(gradient)}


def with_jax(name, inputs, device):
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")
    arguments = jax.device_put(inputs, jax.devices(device)[0])
    gradient = jax.jit(jax.grad(functools.partial(CASES[name][2], jax.numpy)))
    return {"gradient": lambda: jax.block_until_ready(gradient(*arguments))}


CONTENDERS = {"fuseray": with_fuseray, "jax.jit": with_jax}


def leaves(tree):
    return [x for each in tree for x in leaves(each)] if isinstance(tree, list | tuple) else [tree]


def first_call(contender, name, device, clock):
    """Return its seconds, and a sample of each gradient."""
    _calls.clear()
    inputs = CASES[name][1](np.random.default_rng(0), 1 if device == "cpu" else 4)
    _calls.update(CONTENDERS[contender](name, inputs, device))
    start = clock()
    gradients = _calls["gradient"]()
    seconds = clock() - start
    # The next calls may compile or record too.
    for call in [*_calls.values()] * 3:
        call()
    return seconds, [np.array(each).ravel()[:: each.size // 1000 | 1] for each in leaves(gradients)]


def later_calls(what, budget, clock):
    return median_seconds(_calls[what], budget, at_least=3, clock=clock)


def first_calls(name, processes, device, clock):
    return (processes[each].submit(first_call, each, name, device, clock) for each in CONTENDERS)


def contest(name, processes, started, device, clock):
    """Return the seconds of both gradients, of fuseray's function, and of both first calls."""
    firsts = [each.result() for each in started]
    for ours, theirs in zip(*(samples for _, samples in firsts), strict=True):
        assert np.abs(ours - theirs).max() <= 2e-3 * np.abs(theirs).max(), "the gradients differ"
    turns = [("fuseray", "gradient"), ("jax.jit", "gradient"), ("fuseray", "function")]
    count, budget = (3, 0.2) if device == "cpu" else (1, 0.05)
    rounds = [
        [processes[who].submit(later_calls, what, budget, clock).result() for who, what in turns]
        for _ in range(count)
    ]
    return *np.min(rounds, axis=0), *(seconds for seconds, _ in firsts)


def one_after_another(names, folder, clock):
    """Yield each name with its processes and first calls."""
    processes = start_processes("cpu", folder, only_avx2=False)
    for name in names:
        yield name, processes, first_calls(name, processes, "cpu", clock)


def side_by_side(names, folder, clock, patience):
    """The same for a GPU, where JAX can take a minute to compile. All first calls run at once."""
    processes = {name: start_processes("cuda", folder, only_avx2=False) for name in names}
    started = {name: list(first_calls(name, processes[name], "cuda", clock)) for name in names}
    wait([each for calls in started.values() for each in calls], patience)
    for name in sorted(names, key=lambda name: not all(each.done() for each in started[name])):
        yield name, processes[name], started[name]


def long_loop(device, clock, steps=10_000):
    """Print the memory and time for the gradient of a nonlinear stencil on 1000 x 1000 float64."""
    import resource

    import fuseray as fr

    def energy(u):
        for _ in range(steps):
            u[1:-1, 1:-1] += 0.1 * u[1:-1, 1:-1] * laplacian(u)
        return (u * u).sum()

    u = fr.asarray(np.random.default_rng(0).random((1000, 1000)) + 0.5, device=device)
    start = clock()
    slope = float(fr.grad(energy)(u).sum())
    middle = clock()
    wanted = float(energy(u + 1e-5) - energy(u - 1e-5)) / 2e-5
    assert abs(slope - wanted) < 1e-6 * abs(wanted)
    print(f"gradient {middle - start:.0f} s, function {(clock() - middle) / 2:.0f} s")
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"at most {fr.memory.stats(device).peak / 1e9:.2f} GB of arrays", end=", ")
    print(f"and {resident / 1e9:.2f} GB in the process")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--patience", type=float, default=65, help="seconds for a GPU's warm-up")
    parser.add_argument("--long", action="store_true", help="only measure a loop of 10,000 steps")
    parser.add_argument("--one-core", action="store_true", help="and CPU time, for a busy machine")
    options, ratios = parser.parse_args(), []
    if unknown := set(options.names) - set(CASES):
        parser.error(f"there is no program called {unknown.pop()}")
    clock = time.process_time if options.one_core else time.perf_counter
    if options.one_core:
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    if options.long:
        return long_loop(options.device, clock)
    with tempfile.TemporaryDirectory() as folder:
        titles = "fuseray", "JAX", "speed-up", "function", "gradient over function"
        print_head("program", *titles, "first call: fuseray", "JAX")
        given = options.names or list(CASES), folder, clock
        on_cpu = options.device == "cpu"
        entries = one_after_another(*given) if on_cpu else side_by_side(*given, options.patience)
        for name, processes, started in entries:
            try:
                times = contest(name, processes, started, options.device, clock)
            except Exception as error:
                print_row(name, f"failed: {error!r}"[:500])
                continue
            ours, theirs, plain, *firsts = times
            ratios.append((theirs / ours, ours / plain))
            shown, factors = list(map(milliseconds, times)), [f"{x:.2f}" for x in ratios[-1]]
            print_row(name, *shown[:2], factors[0], shown[2], factors[1], *shown[-len(firsts) :])
        means = [f"{statistics.geometric_mean(each):.2f}" for each in zip(*ratios, strict=True)]
        print_row(f"geometric mean of {len(ratios)}", "", "", means[0], "", means[1], "", "")


if __name__ == "__main__":
    main()
