"""Time programs with loops under `fuseray.jit`, beside plain Python and `numba.njit`.

python benchmarks/loops.py [--scale 0.1] [NAME ...]
"""

import argparse
import copy
import statistics
import time

import loop_cases
import numba
import numpy as np
from numba.extending import register_jitable

import fuseray as fr


def timed(function, arguments):
    arguments = copy.deepcopy(arguments)
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result if isinstance(result, tuple) else (result,)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(loop_cases.CASES))
    parser.add_argument("--scale", type=float, default=1, help="of each program's work")
    parser.add_argument("--repeat", type=int, default=9)
    options = parser.parse_args()
    for helper in loop_cases.HELPERS:
        register_jitable(helper)
    print(f"{'':20}{'Python':>9}{'Numba':>9}{'fuseray':>9} ms   over Numba   first calls, s")
    ratios = []
    for name in options.names:
        function, make_arguments = loop_cases.CASES[name]
        arguments, contenders = (
            make_arguments(options.scale),
            (numba.njit(function), fr.jit(function)),
        )
        plain, expected = timed(function, arguments)
        (their_first, _), (our_first, results) = (timed(each, arguments) for each in contenders)
        for got, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-7, atol=1e-12, err_msg=name)
        turns = [[timed(each, arguments)[0] for each in contenders] for _ in range(options.repeat)]
        theirs, ours = np.min(turns, axis=0)
        ratios.append(theirs / ours)
        times = "".join(f"{1e3 * each:9.2f}" for each in (plain, theirs, ours))
        print(f"{name:20}{times}{ratios[-1]:14.2f}x{their_first:10.2f}{our_first:7.2f}", flush=True)
    print(
        f"geometric mean {statistics.geometric_mean(ratios):.2f}x Numba, worst {min(ratios):.2f}x"
    )


if __name__ == "__main__":
    main()
