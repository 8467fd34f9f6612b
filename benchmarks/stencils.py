"""Time stencils that write to the inside of their arrays, beside NumPy or on a GPU beside CuPy."""

import argparse
import functools
import importlib

import numpy as np
from timing import median_seconds, milliseconds, print_head, print_row

import fuseray as fr

STEPS = 48


def inside(u):
    return (slice(1, -1),) * u.ndim


def average(u):
    middle, total = inside(u), u[inside(u)]
    for axis in range(u.ndim):
        for side in np.s_[2:], np.s_[:-2]:
            total = total + u[(*middle[:axis], side, *middle[axis + 1 :])]
    return total * (1 / (2 * u.ndim + 1))


def ping_pong(xp, a, b, steps=6):
    for _ in range(steps // 2):
        b[inside(b)] = average(a)
        a[inside(a)] = average(b)
    return a, b


def in_place(xp, u, source, steps=6):
    for _ in range(steps):
        u[inside(u)] = average(u) + source[inside(u)]
    return u


def staggered(xp, pressure, *speeds, steps=6):
    """Finite differences in time, with a speed for each axis between the cells."""
    high, low = np.s_[1:], np.s_[:-1]
    for _ in range(steps // 2):
        change = 0
        for axis, speed in enumerate(speeds):
            before = (slice(None),) * axis
            speed[(*before, high)] -= 0.5 * (pressure[(*before, high)] - pressure[(*before, low)])
            ahead = (*(low,) * axis, high, *(low,) * (len(speeds) - axis - 1))
            change = change + speed[ahead] - speed[(low,) * len(speeds)]
        pressure[(low,) * len(speeds)] -= 0.25 * change
    return pressure, *speeds


def run(xp, program, arrays, wait):
    wait(program(xp, *arrays, steps=STEPS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    options = parser.parse_args()
    fr.set_default_device(options.device)
    is_cpu = options.device == "cpu"
    peer = np if is_cpu else importlib.import_module("cupy")
    waits = {
        fr: lambda results: (fr.eval(results), fr.synchronize()),
        peer: lambda results: is_cpu or peer.cuda.Device().synchronize(),
    }
    size = 1 << (22 if is_cpu else 26)
    print_head(f"{STEPS} steps", "shape", "fuseray, ms", f"{peer.__name__}, ms", "speed-up")
    for axes in 1, 2, 3:
        shape = (round(size ** (1 / axes)) - 1,) * axes
        host = np.random.default_rng(0).random(shape, options.dtype)
        for program, count in (ping_pong, 2), (in_place, 2), (staggered, axes + 1):
            times = []
            for xp, wait in waits.items():
                arrays = [xp.array(host) for _ in range(count)]
                work = functools.partial(run, xp, program, arrays, wait)
                times.append(median_seconds(work, at_least=3))
            label = " x ".join(map(str, shape))
            ratio = f"{times[1] / times[0]:.1f}"
            print_row(program.__name__, label, *map(milliseconds, times), ratio)


if __name__ == "__main__":
    main()
