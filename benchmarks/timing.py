"""Timing and reporting that the benchmarks share."""

import statistics
import time


def median_seconds(work, budget=0.5, at_least=5, clock=time.perf_counter):
    """Warm up, then call `work` for about `budget` seconds; it has to wait for its own results."""
    work()
    work()
    times = []
    while len(times) < at_least or (sum(times) < budget and len(times) < 2000):
        start = clock()
        work()
        times.append(clock() - start)
    return statistics.median(times)


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(*titles):
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))


def milliseconds(seconds):
    return f"{float(f'{1000 * seconds:.3g}'):g}"
