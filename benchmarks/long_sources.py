"""Show how the time and memory of compiling a loop grow with its length. Needs Linux."""

import linecache
import multiprocessing
import os
import resource
import tempfile
import time

import numpy as np
from timing import print_head, print_row

import fuseray as fr

STATEMENTS = {
    "elements": "b[i % 50] += a[(i + {k}) % 50] * {k}.5",
    "branches": "t = t + {k} if a[i % 50] > 0.{k} else t * 0.5",
    "arrays": "b[1:] = b[:-1] * 0.25 + a[1:] * {k}",
}
LENGTHS = (10, 30, 100)


def defined(text, name):
    """Return a function that has source, as one from a file has."""
    linecache.cache["<generated>"] = len(text), None, text.splitlines(True), "<generated>"
    exec(compile(text, "<generated>", "exec"), namespace := {})
    return namespace[name]


def first_call(statement, length):
    body = "".join(f"        {statement.format(k=k)}\n" for k in range(length))
    text = f"def f(a, b):\n    t = 0.0\n    for i in range(100):\n{body}    return t, b"
    plain, a = defined(text, "f"), np.linspace(0, 1, 50)
    wanted, start = plain(a, np.zeros(50)), time.process_time()
    with fr.trace() as counts:
        got = fr.jit(plain)(a, np.zeros(50))
    seconds = time.process_time() - start
    assert counts.regions and got[0] == wanted[0] and np.array_equal(got[1], wanted[1])
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def measure(statement, length):
    """Loading LLVM is left out, by compiling something else first."""
    with tempfile.TemporaryDirectory() as os.environ["FUSERAY_CACHE_DIR"]:
        _, before = first_call("t += a[i % 50]", 1)
        seconds, peak = first_call(statement, length)
    return seconds, peak - before


def main():
    print_head("statements", *(f"{n}: {unit}" for unit in ("s", "MB") for n in LENGTHS))
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, statement in STATEMENTS.items():
            times, sizes = zip(*(pool.apply(measure, (statement, n)) for n in LENGTHS), strict=True)
            print_row(name, *(f"{each:.2f}" for each in times), *(f"{each:.1f}" for each in sizes))


if __name__ == "__main__":
    main()
