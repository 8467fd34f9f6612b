"""Time whole NumPy programs with only the import changed, up to results in NumPy's arrays."""

import argparse
import statistics

import numpy as np
from programs import KINDS
from timing import median_seconds, milliseconds, print_head, print_row

import fuseray as fr


def results(program, module, scale=1):
    found = program(module, scale)
    return [np.asarray(each) for each in (found if isinstance(found, tuple) else (found,))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="by default all")
    names = parser.parse_args().names
    fr.set_default_device("cpu")
    print_head("program", "fuseray, ms", "NumPy, ms", "speed-up")
    for kind, programs in KINDS.items():
        ratios = []
        for program in (each for each in programs if not names or each.__name__ in names):
            for got, want in zip(results(program, fr), results(program, np), strict=True):
                np.testing.assert_allclose(got, want, rtol=1e-11, atol=1e-12)
            mine, theirs = (
                median_seconds(lambda p=program, xp=xp: results(p, xp), at_least=3)
                for xp in (fr, np)
            )
            ratios.append(theirs / mine)
            print_row(
                program.__name__, milliseconds(mine), milliseconds(theirs), f"{ratios[-1]:.2f}"
            )
        if ratios:
            print_row(f"{kind}, geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
