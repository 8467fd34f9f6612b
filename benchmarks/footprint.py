"""Measure import time and peak memory on the CPU, each in new processes. Needs Linux."""

import os
import statistics
import subprocess
import sys
from pathlib import Path

from timing import print_head, print_row

IMPORT = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"
PEAK = """
import numpy as np, {module} as xp
from workloads import WORKLOADS
function, make_inputs = WORKLOADS["{name}"]
hosts = make_inputs(np.random.default_rng(0), {k})
inputs = [xp.asarray(hosts.pop(0)) for _ in list(hosts)]
# Start the peak again, so that making the inputs is not counted.
open("/proc/self/clear_refs", "w").write("5")
outputs = function(xp, *inputs)
if xp is not np:
    xp.eval(outputs)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(int(peak.split()[1]) * 1024, sum(each.nbytes for each in (*inputs, *outputs)))
"""


def numbers_from(code):
    settings = os.environ | {"FUSERAY_DEVICE": "cpu"}
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=Path(__file__).parent, env=settings
    )
    return [float(word) for word in printed.split()]


def growth(module, name):
    """Return how the peak and the inputs and outputs grow from k=1 to k=4, with the cache warm."""
    _, small, large = (numbers_from(PEAK.format(module=module, name=name, k=k)) for k in (1, 1, 4))
    return [f"{(after - before) / 1e6:.1f}" for before, after in zip(small, large, strict=True)]


def main():
    print_head("import", "ms")
    for module in ("numpy", "fuseray"):
        seconds = statistics.median(numbers_from(IMPORT.format(module))[0] for _ in range(15))
        print_row(module, f"{1000 * seconds:.0f}")
    print()
    print_head("growth from k=1 to k=4, MB", "inputs and outputs", "fuseray's peak", "NumPy's peak")
    for name in ("black_scholes", "nbody"):
        peak, data = growth("fuseray", name)
        print_row(name, data, peak, growth("numpy", name)[0])


if __name__ == "__main__":
    main()
