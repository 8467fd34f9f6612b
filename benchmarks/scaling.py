"""Show how time and peak memory grow when each workload is made over ten times as large."""

import functools

from timing import median_seconds, print_head, print_row
from workloads import WORKLOADS

import fuseray as fr


class Meter(fr.memory.Allocator):
    peak = 0

    def allocate(self, device, nbytes):
        self.peak = max(self.peak, fr.memory.stats().in_use + nbytes)
        return super().allocate(device, nbytes)


def run(function, inputs):
    fr.eval(function(fr, *inputs))
    fr.synchronize()


def measure(function, make_inputs, k):
    inputs = make_inputs(fr.random.default_rng(0), k)
    fr.eval(inputs)
    seconds = median_seconds(functools.partial(run, function, inputs), budget=0.1, at_least=3)
    fr.memory.set_allocator(meter := Meter())
    run(function, inputs)
    fr.memory.set_allocator(None)
    return seconds, meter.peak


def main():
    small, large = (4, 13) if fr.ones(1).device.is_gpu else (1, 4)
    print(f"The job grows {(large / small) ** 2:.1f} times, from k={small} to k={large}.\n")
    print_head("workload", "time grows", "peak memory grows")
    for name, workload in WORKLOADS.items():
        pairs = zip(measure(*workload, small), measure(*workload, large), strict=True)
        print_row(name, *(f"{after / before:.1f}" for before, after in pairs))


if __name__ == "__main__":
    main()
