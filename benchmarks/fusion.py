"""Time the workloads beside NumPy on the CPU, or CuPy on a GPU, after checking the results."""

import argparse
import statistics

import numpy as np
from timing import median_seconds, milliseconds, print_head, print_row
from workloads import SMALL, WORKLOADS

import fuseray as fr


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


class Peer:
    """NumPy or CuPy, or fuseray on another device."""

    def __init__(self, name):
        self.name, self.device = name, None
        if name == "numpy":
            self.module, self.finish, self.fetch = np, lambda results: None, np.asarray
        elif name == "cupy":
            import cupy

            self.module, self.fetch = cupy, cupy.asnumpy
            self.finish = lambda results: cupy.cuda.runtime.deviceSynchronize()
        else:
            self.module, self.fetch, self.device = fr, np.asarray, name

    def finish(self, results):
        fr.eval(results)
        fr.synchronize(self.device)

    def run(self, function, hosts):
        """Return the results and the time, from evaluated inputs to finished outputs."""
        placed = {} if self.device is None else {"device": self.device}
        inputs = [self.module.asarray(host, **placed) for host in hosts]
        module, finish = self.module, self.finish
        results = [self.fetch(each) for each in as_tuple(function(module, *inputs))]
        return results, median_seconds(lambda: finish(function(module, *inputs)))


def check(name, results, expected):
    for got, want in zip(results, expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype), name
        # The peers add float32 columns one by one, which costs them a few digits.
        assert np.abs(got - want).max() <= 1e-4 * np.abs(want).max(), name


def copy_bandwidth():
    """Return bytes read and written a second by the driver's own copy, timed on the device."""
    import cupy

    source = cupy.random.random(1 << 26, dtype=np.float32)
    target = cupy.empty_like(source)
    start, stop, times = cupy.cuda.Event(), cupy.cuda.Event(), []
    for _ in range(20):
        start.record()
        for _ in range(10):
            target.data.copy_from_device_async(source.data, source.nbytes)
        stop.record()
        stop.synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, stop) / 10_000)
    return 2 * source.nbytes / statistics.median(times)


def report_bandwidth(device, single_call):
    function, make_inputs = WORKLOADS["axpy"]
    inputs = [fr.asarray(host, device=device) for host in make_inputs(np.random.default_rng(0), 4)]

    def ten_calls():
        for _ in range(10):
            fr.eval(function(fr, *inputs))
        fr.synchronize(device)

    moved, ceiling = 3 * inputs[0].nbytes, copy_bandwidth()
    print(f"\ndevice copy: {ceiling / 1e12:.2f} TB/s")
    for label, seconds in (
        ("one call", single_call),
        ("calls in a row", median_seconds(ten_calls) / 10),
    ):
        print(f"axpy, {label}: {moved / seconds / 1e12:.2f} TB/s, {moved / seconds / ceiling:.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="by default all")
    parser.add_argument("--device", default=str(fr.ones(1).device))
    parser.add_argument("--jit", action="store_true", help="run fuseray's side under jit")
    parser.add_argument("--peer", help="numpy, cupy or a device; by default as above")
    arguments = parser.parse_args()
    on_cpu = arguments.device == "cpu"
    mine, peer = Peer(arguments.device), Peer(arguments.peer or ("numpy" if on_cpu else "cupy"))
    print_head("workload", f"fuseray on {mine.name}, ms", f"{peer.name}, ms", "speed-up")
    times, ratios = {}, []
    for name, (function, make_inputs) in (WORKLOADS | SMALL).items():
        if arguments.names and name not in arguments.names:
            continue
        hosts = make_inputs(np.random.default_rng(0), 1 if on_cpu else 4)
        (results, times[name]), (expected, theirs) = (
            mine.run(fr.jit(function) if arguments.jit else function, hosts),
            peer.run(function, hosts),
        )
        check(name, results, expected)
        ratios += [theirs / times[name]] * (name in WORKLOADS)
        print_row(
            name, milliseconds(times[name]), milliseconds(theirs), f"{theirs / times[name]:.2f}"
        )
    if ratios:
        print_row(
            f"geometric mean of the first {len(ratios)}",
            "",
            "",
            f"{statistics.geometric_mean(ratios):.2f}",
        )
    if peer.name == "cupy" and "axpy" in times:
        report_bandwidth(arguments.device, times["axpy"])


if __name__ == "__main__":
    main()
