"""Time large programs on NumPy's arrays under `fuseray.jit`, on all cores and with a GPU.

python benchmarks/offloading.py [--device cuda] [--scale 0.1] [NAME ...]

The times include the copies to the GPU and back. CuPy is given the same array code, with its own
copies, where it is installed.
"""

import argparse
import copy
import importlib.util
import statistics
import time

import numpy as np
import scipy.sparse
from timing import milliseconds, print_head, print_row

import fuseray as fr


def heat(xp, u):
    for _ in range(500):
        u[1:-1, 1:-1] += 0.1 * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
    return u


def poisson(xp, p):
    change = 1.0
    while change > 1e-3:
        old = p.copy()
        around = old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:] + old[1:-1, :-2]
        p[1:-1, 1:-1] = (around + old[1:-1, 1:-1]) / 5
        p[0], p[-1] = p[1], 0
        p[:, 0] = p[:, 1]
        change = abs(p - old).max()
    return p


def reaction(xp, u):
    v = u * 0.25
    for _ in range(300):
        around = xp.roll(u, 1, 0) + xp.roll(u, -1, 0) + xp.roll(u, 1, 1) + xp.roll(u, -1, 1)
        rate = u * v * v
        u = u + 0.16 * (around - 4 * u) - rate + 0.035 * (1 - u)
        v = v + rate - 0.1 * v
    return u


def gravity(xp, places):
    speeds = xp.zeros_like(places)
    for _ in range(10):
        apart = places[None] - places[:, None]
        pull = ((apart**2).sum(axis=2) + 0.01) ** -1.5
        speeds += (apart * pull[:, :, None]).sum(axis=1) * 1e-6
        places += speeds * 0.01
    return places


def conjugate_gradients(xp, matrix, b):
    x, r, p = xp.zeros_like(b), b.copy(), b.copy()
    squares = r @ r
    for _ in range(200):
        product = matrix @ p
        step = squares / (p @ product)
        x += step * p
        r -= step * product
        before, squares = squares, r @ r
        p = r + squares / before * p
    return x


def escape_times(_, counts):
    rows, columns = counts.shape
    for i in range(rows):
        for j in range(columns):
            c, z, n = complex(3 * j / columns - 2, 2 * i / rows - 1), 0j, 0
            for _ in range(500):
                if z.real * z.real + z.imag * z.imag > 4:
                    break
                z, n = z * z + c, n + 1
            counts[i, j] = n
    return counts


def pair_energies(_, places):
    energies = np.zeros(len(places))
    for i in range(len(places)):
        for j in range(len(places)):
            apart = places[i] - places[j]
            energies[i] += 1 / np.sqrt((apart * apart).sum() + 0.01)
    return energies


def cases(scale):
    """Yield each function, its arguments, and whether it is array code."""
    side, random = int(2000 * scale), np.random.default_rng(0).random
    for function in (heat, poisson, reaction):
        yield function, [random((side, side))], True
    yield gravity, [random((2 * side, 3))], True
    count = side * side
    matrix = scipy.sparse.diags_array(
        [-1.0, -1.0, 4.01, -1.0, -1.0], offsets=[-side, -1, 0, 1, side], shape=(count, count)
    )
    yield conjugate_gradients, [matrix.tocsr(), random(count)], True
    yield escape_times, [np.zeros((side, side), np.int32)], False
    yield pair_energies, [random((10 * side, 3))], False


def best_of(function, arguments, repeat):
    times = []
    for _ in range(repeat):
        given = copy.deepcopy(arguments)
        start = time.perf_counter()
        result = function(np, *given)
        times.append(time.perf_counter() - start)
    return min(times), times[0], result


def with_cupy(function):
    import cupy
    import cupyx.scipy.sparse

    def upload(x):
        return cupyx.scipy.sparse.csr_matrix(x) if scipy.sparse.issparse(x) else cupy.asarray(x)

    return lambda _, *arguments: function(cupy, *map(upload, arguments)).get()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--scale", type=float, default=1, help="of each program's lengths")
    parser.add_argument("--repeat", type=int, default=3)
    options = parser.parse_args()
    has_cupy = options.device == "cuda" and importlib.util.find_spec("cupy")
    print_head("Program", "all cores", "GPU", "x", "CuPy", "x", "first call on the GPU")
    gains = []
    for function, arguments, is_array_code in cases(options.scale):
        if options.names and function.__name__ not in options.names:
            continue
        (cpu, _, expected), (gpu, first, result) = (
            best_of(fr.jit(function, device=each), arguments, options.repeat)
            for each in ("cpu", options.device)
        )
        np.testing.assert_allclose(result, expected, rtol=1e-6, err_msg=function.__name__)
        peer = ["", ""]
        if has_cupy and is_array_code:
            theirs, *_ = best_of(with_cupy(function), arguments, options.repeat)
            peer = [milliseconds(theirs), f"{theirs / gpu:.2f}"]
        gains.append(cpu / gpu)
        times = milliseconds(cpu), milliseconds(gpu), f"{gains[-1]:.2f}"
        print_row(function.__name__, *times, *peer, milliseconds(first))
    print_row("**geometric mean**", "", "", f"{statistics.geometric_mean(gains):.2f}", "", "", "")


if __name__ == "__main__":
    main()
