"""Time the functions of SciPy and scikit-image on a small and a large input, beside those or CuPy.

Each row gives how many times faster fuseray is than the peer. Name modules or functions to time
only those: python benchmarks/scientific.py special signal.welch
"""

import argparse
import functools
import importlib
import operator
import statistics
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scientific_jobs import JOBS, Inputs
from timing import milliseconds, print_head, print_row

import fuseray as fr

IN_SCIKIT_IMAGE = {
    "clear_border": "segmentation", "regionprops_table": "measure",
    "remove_small_objects": "morphology", "threshold_otsu": "filters",
}  # fmt: skip


def peers_function(name, on_gpu):
    """Return SciPy's or scikit-image's function, or CuPy's if it has one."""
    module, _, own = name.replace("image.", "ndimage.").rpartition(".")
    if own in IN_SCIKIT_IMAGE and not on_gpu:
        return getattr(importlib.import_module(f"skimage.{IN_SCIKIT_IMAGE[own]}"), own)
    return getattr(importlib.import_module("cupyx." * on_gpu + f"scipy.{module}"), own, None)


def ours(name, inputs):
    result = JOBS[name](operator.attrgetter(name)(fr), inputs)
    parts = result.values() if isinstance(result, dict) else [result]
    parts = result if isinstance(result, tuple) else parts
    fr.eval(
        [
            x.data if fr.sparse.issparse(x) else x
            for x in parts
            if hasattr(x, "to_device") and not isinstance(x, np.ndarray)
        ]
    )
    fr.synchronize()


def theirs(name, inputs):
    on_gpu = inputs.xp is not np
    JOBS[name](peers_function(name, on_gpu), inputs)
    if on_gpu:
        inputs.xp.cuda.runtime.deviceSynchronize()


def least_seconds(work, clock, budget):
    times = []
    while not times or (sum(times) < (0.3 if len(times) < 3 else budget) and len(times) < 20):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="the beginnings of the names to time")
    parser.add_argument("--device", default=str(fr.ones(1).device))
    parser.add_argument("--side", type=int, help="of the large input: 1024, or 2048 on a GPU")
    parser.add_argument("--large", action="store_true", help="leave out the small input")
    parser.add_argument("--cpu-time", action="store_true", help="add up the time of all threads")
    options = parser.parse_args()
    fr.set_default_device(options.device)
    warnings.simplefilter("ignore")
    on_gpu, clock = (
        options.device != "cpu",
        time.process_time if options.cpu_time else time.perf_counter,
    )
    peer = importlib.import_module("cupy") if on_gpu else np
    sides = [64] * (not options.large) + [options.side or (2048 if on_gpu else 1024)]
    pairs = [(Inputs(fr, side), Inputs(peer, side)) for side in sides]
    names = [name for name in JOBS if name.startswith(tuple(options.only) or "")]

    @functools.cache
    def has_peer(name):
        """Also warm both up. CuPy lacks some functions, and some need further packages."""
        for mine, _ in pairs:
            ours(name, mine)
        if not on_gpu:
            return True
        try:
            for _, other in pairs:
                theirs(name, other)
        except (AttributeError, ImportError, RuntimeError, TypeError, ValueError) as error:
            print(f"no peer for {name}: {error}"[:100])
            return False
        return True

    if on_gpu:
        # Compiling takes longer than all the timing, so it is done side by side.
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(has_peer, names))
    titles = (f"{side}², {what}" for side in sides for what in ("ms", "speed-up"))
    print_head(f"beside {'CuPy' if on_gpu else 'SciPy'}", *titles)
    gains = {}
    for name in names:
        row, is_compared = [], has_peer(name)
        for side, (mine, other) in zip(sides, pairs, strict=True):
            own = least_seconds(functools.partial(ours, name, mine), clock, 0.02)
            row += [milliseconds(own), "-"]
            if is_compared:
                gain = least_seconds(functools.partial(theirs, name, other), clock, 0.02) / own
                gains.setdefault(name.partition(".")[0], {}).setdefault(side, []).append(gain)
                row[-1] = f"{gain:.2f}"
        print_row(name, *row)
    for module, by_side in gains.items():
        means = (f"{statistics.geometric_mean(by_side[side]):.2f}" for side in sides)
        print_row(f"{module}, geometric mean", *(cell for mean in means for cell in ("", mean)))


if __name__ == "__main__":
    main()
