"""Time the functions of SciPy and scikit-image on a small and a large input, beside those or CuPy.

Each row gives how many times faster fuseray is than the peer. Name modules or functions to time
only those: python benchmarks/scientific.py special signal.welch

For a GPU, compiling takes far longer than timing. So several processes warm up side by side, and
then take turns to time the functions that they have compiled.
"""

import argparse
import functools
import importlib
import multiprocessing
import operator
import os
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


@functools.cache
def peers_function(name, on_gpu):
    """Return SciPy's or scikit-image's function, or CuPy's."""
    module, _, own = name.replace("image.", "ndimage.").rpartition(".")
    if own in IN_SCIKIT_IMAGE and not on_gpu:
        return getattr(importlib.import_module(f"skimage.{IN_SCIKIT_IMAGE[own]}"), own)
    return getattr(importlib.import_module("cupyx." * on_gpu + f"scipy.{module}"), own)


@functools.cache
def our_function(name):
    return operator.attrgetter(name)(fr)


def arrays_in(result):
    if isinstance(result, dict):
        return arrays_in(tuple(result.values()))
    if isinstance(result, tuple):
        return [array for part in result for array in arrays_in(part)]
    if fr.sparse.issparse(result):
        return [result.data]
    return [result] if type(result) is fr.Array else []


def ours(name, inputs):
    result = JOBS[name](our_function(name), inputs)
    fr.eval(result if type(result) is fr.Array else arrays_in(result))
    fr.synchronize()


def theirs(name, inputs):
    on_gpu = inputs.xp is not np
    JOBS[name](peers_function(name, on_gpu), inputs)
    if on_gpu:
        inputs.xp.cuda.runtime.deviceSynchronize()


def least_seconds(work, clock, budget=0.02):
    times = []
    while not times or (sum(times) < (0.2 if len(times) < 6 else budget) and len(times) < 20):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


@functools.cache
def inputs(device, side):
    """Return fuseray's inputs and the peer's."""
    fr.set_default_device(device)
    warnings.simplefilter("ignore")
    peer = importlib.import_module("cupy") if device.startswith("cuda") else np
    return Inputs(fr, side), Inputs(peer, side)


@functools.cache
def warm_up(name, device, sides):
    """Call both. Return why there is no peer: CuPy lacks some, and some need more packages."""
    # After many graphs that never came back, a new one is compiled only at its eighth call.
    for side in sides * 8:
        ours(name, inputs(device, side)[0])
    try:
        for side in sides:
            if device.startswith("cuda"):
                theirs(name, inputs(device, side)[1])
    except Exception as error:
        return f"no peer: {error!r}"[:80]
    return ""


def measure(name, device, sides, clock):
    """Return the seconds of fuseray and of the peer for each side, and a remark."""
    remark, times = warm_up(name, device, sides), []
    for side in sides:
        mine, other = inputs(device, side)
        own = least_seconds(lambda mine=mine: ours(name, mine), clock)
        peer = not remark and least_seconds(lambda other=other: theirs(name, other), clock)
        times.append((own, peer))
    if device != "cpu":
        with fr.trace() as counts:
            ours(name, mine)
        remark = f"{counts.launches} launches, {counts.waits} waits {remark}".strip()
    return times, remark


class Workers:
    """Processes that warm up together, and are then asked one at a time."""

    def __init__(self, count, patience):
        context = multiprocessing.get_context("spawn")
        self.pools = [context.Pool(1) for _ in range(count)]
        self.patience, self.owners, self.failures = patience, {}, {}

    def call(self, pool, seconds, work, name, *arguments):
        try:
            return pool.apply_async(work, (name, *arguments)).get(seconds)
        except multiprocessing.TimeoutError:
            self.pools.remove(pool)
            pool.terminate()
            raise

    def warm_up(self, names, *arguments):
        waiting, deadline = iter(names), time.monotonic() + self.patience

        def serve(pool):
            while pool in self.pools and time.monotonic() < deadline:
                if (name := next(waiting, None)) is None:
                    break
                try:
                    self.call(pool, deadline + 10 - time.monotonic(), warm_up, name, *arguments)
                    self.owners[name] = pool
                except Exception as error:
                    self.failures[name] = error

        with ThreadPoolExecutor(len(self.pools)) as threads:
            list(threads.map(serve, self.pools.copy()))

    def measure(self, name, *arguments):
        if name not in self.owners:
            raise self.failures.get(name, TimeoutError("no time was left to warm it up"))
        # If its own process was stopped, another finds the kernels on disk.
        pool = self.owners[name] if self.owners[name] in self.pools else self.pools[0]
        return self.call(pool, self.patience / 4, measure, name, *arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="the beginnings of the names to time")
    parser.add_argument("--device", default=str(fr.ones(1).device))
    parser.add_argument("--side", type=int, help="of the large input: 1024, or 2048 on a GPU")
    parser.add_argument("--large", action="store_true", help="leave out the small input")
    parser.add_argument("--cpu-time", action="store_true", help="add up the time of all threads")
    parser.add_argument("--workers", type=int, default=min(os.cpu_count(), 16), help="for a GPU")
    parser.add_argument("--patience", type=float, default=600, help="seconds to warm up a GPU")
    options = parser.parse_args()
    device, clock = options.device, time.process_time if options.cpu_time else time.perf_counter
    sides = (64,) * (not options.large) + (options.side or (1024 if device == "cpu" else 2048),)
    names = [name for name in JOBS if name.startswith(tuple(options.only) or "")]
    timer = measure
    if device != "cpu":
        workers = Workers(options.workers, options.patience)
        # The functions that take longest to compile stand last.
        workers.warm_up(names[::-1], device, sides)
        timer = workers.measure
    titles = (f"{side}², {what}" for side in sides for what in ("ms", "speed-up"))
    print_head(f"beside {'CuPy' if device.startswith('cuda') else 'SciPy'}", *titles, "remark")
    gains = {}
    for name in names:
        try:
            times, remark = timer(name, device, sides, clock)
        except Exception as error:
            print_row(name, *["-", "-"] * len(sides), f"failed: {error!r}"[:200])
            continue
        row = []
        for side, (own, peer) in zip(sides, times, strict=True):
            row += [milliseconds(own), f"{peer / own:.2f}" if peer else "-"]
            if peer:
                gains.setdefault(name.partition(".")[0], {}).setdefault(side, []).append(peer / own)
        print_row(name, *row, remark)
    for module, by_side in gains.items():
        means = (f"{statistics.geometric_mean(by_side[side]):.2f}" for side in sides)
        print_row(f"{module}, geometric mean", *(cell for mean in means for cell in ("", mean)), "")


if __name__ == "__main__":
    main()
