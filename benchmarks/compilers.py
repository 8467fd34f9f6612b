"""Time the workloads beside torch.compile and jax.jit, after checking the results."""

import argparse
import statistics
import tempfile

import contenders
import numpy as np
from awkward import AWKWARD
from contenders import CONTENDERS, WARM_UP
from fusion import copy_bandwidth
from timing import milliseconds, print_head, print_row
from workloads import WORKLOADS

ROUNDS = 3


def contest(workload, processes, device):
    """Return the seconds of each contender's first call, and of a later one in its best round."""
    ready = [each.submit(contenders.prepare, x, workload, device) for x, each in processes.items()]
    for each in ready:
        each.result()
    firsts, expected = {}, None
    for name, process in processes.items():
        firsts[name], results = process.submit(contenders.first_call).result()
        expected = expected or results
        for got, want in zip(results, expected, strict=True):
            assert np.abs(got - want).max() <= 1e-3 * np.abs(want).max(), (workload, name)
    budget = 0.15 if device == "cpu" else 0.03
    rounds = [
        {x: each.submit(contenders.later_calls, budget).result() for x, each in processes.items()}
        for _ in range(ROUNDS)
    ]
    return {name: (firsts[name], min(each[name] for each in rounds)) for name in processes}


def report(workloads, processes, options):
    device, ratios = options.device, []
    bandwidth = copy_bandwidth() if device == "cuda" else None
    for name in workloads:
        if not name.startswith(tuple(options.names) or ""):
            continue
        left_out = "torch.compile" * (name in options.no_torch)
        times = contest(name, {x: each for x, each in processes.items() if x != left_out}, device)
        (first, mine), *theirs = times.values()
        ratios.append(
            [min(later for _, later in theirs) / mine]
            + [times[each][0] / first if each in times else None for each in list(CONTENDERS)[1:]]
        )
        cells = [
            [milliseconds(times[x][n]) if x in times else "" for x in CONTENDERS] for n in (0, 1)
        ]
        share = ""
        if bandwidth:
            speed = processes["fuseray"].submit(contenders.bytes_per_second_on_the_gpu).result()
            share = f"{speed / bandwidth:.0%}"
        print_row(name, *cells[1], f"{ratios[-1][0]:.2f}", share, *cells[0])
    if ratios:
        columns = ([x for x in column if x] for column in zip(*ratios, strict=True))
        later, *firsts = (x and statistics.geometric_mean(x) for x in columns)
        firsts = [f"{x:.1f}x" if x else "" for x in firsts]
        print_row("geometric mean", "", "", "", f"{later:.2f}", "", "", *firsts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="beginnings of names; by default all")
    parser.add_argument("--device", required=True, choices=("cpu", "cuda"))
    parser.add_argument("--avx2", action="store_true", help="keep all contenders from AVX-512")
    parser.add_argument("--only-headline", action="store_true", help="skip the awkward layouts")
    parser.add_argument("--no-torch", nargs="*", default=(), help="what takes it too long")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        processes = contenders.start_processes(options.device, folder, options.avx2)
        # Each loads its compiler once in a process, which no workload should be charged for.
        loading = contest(WARM_UP, processes, options.device)
        print(f"{WARM_UP}, ms:", {x: milliseconds(t) for x, (t, _) in loading.items()})
        later, first = ([f"{x}{when}, ms" for x in CONTENDERS] for when in ("", " at first"))
        print_head("workload", *later, "speed-up", "of a copy's speed", *first)
        report(WORKLOADS, processes, options)
        if not options.only_headline:
            report(AWKWARD, processes, options)
        for process in processes.values():
            process.shutdown()


if __name__ == "__main__":
    main()
