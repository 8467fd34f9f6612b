"""Show time a step and memory over many steps, shapes, functions or edits. Needs Linux."""

import argparse
import os
import time
from pathlib import Path

import numpy as np
from long_sources import defined
from timing import print_head, print_row

import fuseray as fr

PARTS = 5


def steps(count):
    """Relax a field, with a write to a part and a running total now and then."""
    field, total = fr.linspace(0, 1, 20_000), fr.zeros(())
    for step in range(count):
        field = 0.5 * field + 1.0
        if step % 10 == 0:
            field[0] = 2.0
        if step % 100 == 0:
            total = total + field.max()
        yield
    assert np.allclose(field, 2.0) and total == 2.0 * (count // 100)


def shapes(count):
    """The sizes come in a random order, so that each part of the run has as much work."""
    for number in np.random.default_rng(0).permutation(count).tolist():
        rows, columns = 150 + number // 100, 150 + number % 100
        x = fr.arange(rows * columns).reshape(rows, columns)
        assert (x - x.min(1, keepdims=True)).sum() == rows * columns * (columns - 1) // 2
        yield


@fr.jit
def relax(field, notes):
    """It makes arrays, calls NumPy, and leaves the machine code when an integer grows too large."""
    power = 1
    for _ in range(4):
        field[:] = 0.5 * np.sort(field) + 1.0
        power *= notes[-1]
    return field[1:] * 2.0, power


def regions(count):
    field = np.linspace(0, 1, 200)
    for step in range(count):
        base = 3 if step % 1000 else 2**20
        doubled, power = relax(field, [base])
        assert power == base**4
        yield
    assert np.allclose(doubled, 4.0)


LOOP = """
def weigh(values):
    total = 0.0
    for i in range(len(values)):
        total += values[i] * {number}
    return total
"""


def functions(count):
    """Each is compiled, called once and dropped."""
    values = np.ones(1000)
    for number in range(count):
        assert fr.jit(defined(LOOP.format(number=number), "weigh"))(values) == 1000 * number
        yield


def cells(count):
    """A notebook's cell is edited and run again. IPython itself keeps the text of each version."""
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.instance()
    shell.run_cell("%load_ext fuseray\nimport numpy as np")
    for number in range(count):
        shell.run_cell(LOOP.format(number=number) + "found = weigh(np.ones(10**6))", True)
        assert shell.user_ns["found"] == 10**6 * number
        yield


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def main():
    runs = {
        "steps": (steps, 1_000_000),
        "shapes": (shapes, 10_000),
        "regions": (regions, 1_000_000),
        "functions": (functions, 10_000),
        "cells": (cells, 1000),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=runs)
    work, count = runs[parser.parse_args().run]
    print_head("after", "µs a step", "process, MB", "pool, MB", "compiles", "regions entered")
    running = work(count)
    for part in range(1, PARTS + 1):
        with fr.trace() as counts:
            start = time.perf_counter()
            for _ in range(count // PARTS):
                next(running)
            fr.synchronize()
            each = (time.perf_counter() - start) / (count // PARTS)
        held = (f"{size / 1e6:.1f}" for size in (resident_bytes(), sum(fr.memory.stats()[:2])))
        done = f"{part * count // PARTS:,}"
        print_row(done, f"{each * 1e6:.1f}", *held, counts.compiles, counts.regions)
    next(running, None)


if __name__ == "__main__":
    main()
