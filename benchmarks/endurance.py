"""Show time a step and memory over a million steps, or over 10,000 shapes. Needs Linux."""

import argparse
import os
import time
from pathlib import Path

import numpy as np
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


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def main():
    runs = {"steps": (steps, 1_000_000), "shapes": (shapes, 10_000)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=runs)
    work, count = runs[parser.parse_args().run]
    print_head("after", "µs a step", "process, MB", "pool, MB", "compiles")
    running = work(count)
    for part in range(1, PARTS + 1):
        with fr.trace() as counts:
            start = time.perf_counter()
            for _ in range(count // PARTS):
                next(running)
            fr.synchronize()
            each = (time.perf_counter() - start) / (count // PARTS)
        held = (f"{size / 1e6:.1f}" for size in (resident_bytes(), sum(fr.memory.stats()[:2])))
        print_row(f"{part * count // PARTS:,}", f"{each * 1e6:.1f}", *held, counts.compiles)
    next(running, None)


if __name__ == "__main__":
    main()
