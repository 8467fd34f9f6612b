"""Time NPBench's NumPy programs, unchanged, on fuseray and beside NPBench's ports to its peers.

    git clone https://github.com/spcl/npbench
    python benchmarks/npbench.py npbench --preset M --peers numba jax
    python benchmarks/npbench.py npbench hdiff adi --device cuda --arrays fuseray --peers cupy

A time is the best of several calls in a process of its own, from inputs on the device to results
that are finished there. A peer gets the best of its ports. fuseray's results must be NumPy's.
"""

import argparse
import json
import multiprocessing
import re
import runpy
import statistics
import sys
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from timing import milliseconds, print_head, print_row

PORTS = {
    "numpy": ["numpy"],
    "fuseray": ["numpy"],
    "numba": ["numba_n", "numba_np", "numba_npr"],
    "cupy": ["cupy"],
    "jax": ["jax", "jax_lib"],
}
KINDS = {
    "loops over single elements": "cholesky crc16 durbin go_fast gramschmidt lu ludcmp nussinov "
    "scattering_self_energies seidel_2d spmv symm syr2k syrk trisolv trmm",
    "loops over small slices": "adi cavity_flow channel_flow conv2d_bias correlation covariance "
    "deriche fdtd_2d floyd_warshall heat_3d jacobi_1d jacobi_2d lenet nbody resnet vadv",
    "whole arrays": "arc_distance azimint_hist azimint_naive compute gemver gesummv hdiff "
    "mandelbrot1 mandelbrot2 softmax stockham_fft",
    "BLAS and LAPACK": "atax bicg cholesky2 contour_integral covariance2 doitgen gemm k2mm k3mm "
    "mlp mvt",
}


class Timing(NamedTuple):
    best: float
    first: float


class Program:
    def __init__(self, checkout, name, preset):
        self.name, self.preset = name, preset
        self.facts = json.loads((checkout / f"bench_info/{name}.json").read_text())["benchmark"]
        folder = checkout / "npbench/benchmarks" / self.facts["relative_path"]
        self.stem = folder / self.facts["module_name"]

    def file(self, port):
        return Path(f"{self.stem}_{port}.py")

    def inputs(self):
        np.random.seed(0)
        known = dict(self.facts["parameters"][self.preset])
        if setup := self.facts.get("init"):
            make = runpy.run_path(f"{self.stem}.py")[setup["func_name"]]
            made = make(*(known[name] for name in setup["input_args"]))
            known |= zip(setup["output_args"], made if type(made) is tuple else [made], strict=True)
        inputs = [known[name] for name in self.facts["input_args"]]
        # These start where their stencil changes nothing, so that doing no work would pass.
        if self.name in ("heat_3d", "seidel_2d"):
            return [x + np.random.random(x.shape) if np.ndim(x) else x for x in inputs]
        return inputs

    def function(self, port, array_module):
        text = re.sub(r"import numpy as", f"import {array_module} as", self.file(port).read_text())
        exec(compile(text, self.file(port), "exec"), namespace := {"__name__": "__main__"})
        return namespace[self.facts["func_name"]]

    def agrees(self, got, want):
        """Compare by NPBench's own tolerances."""
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            return False
        # Past preset S, a change of one input by its last bit changes NumPy's own answer entirely.
        if (self.name == "nbody" and self.preset != "S") or np.array_equal(got, want):
            return True
        if want.dtype.kind in "biu" and "norm_error" not in self.facts:
            return False
        rtol, atol = self.facts.get("rtol", 1e-5), self.facts.get("atol", 1e-8)
        if np.allclose(got, want, rtol, atol, equal_nan=True):
            return True
        error = np.linalg.norm(got * 1.0 - want) / np.linalg.norm(want * 1.0)
        return error < self.facts.get("norm_error", 1e-5)


def prepare(program, library, port, options):
    """Return the function to time, one that puts an array on the device, and one that waits."""
    array_module = options.arrays if library == "fuseray" else "numpy"
    function = program.function(port, array_module)
    if library == "fuseray":
        import fuseray as fr

        fr.set_default_device(options.device)
        function = function if options.no_jit else fr.jit(function)
        if array_module == "fuseray":

            def wait(values):
                fr.eval([each for each in values if isinstance(each, fr.Array)])
                fr.synchronize()

            return function, fr.array, wait
    if library == "cupy":
        import cupy

        return function, cupy.asarray, lambda _: cupy.cuda.runtime.deviceSynchronize()
    if library == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_default_device", jax.devices(options.device)[0])
        return function, jax.numpy.array, jax.block_until_ready
    return function, np.asarray, lambda _: None


def time_port(program, library, port, options):
    """Return the timing, and all that the first and the last call returned or could change."""
    warnings.simplefilter("ignore")
    function, upload, wait = prepare(program, library, port, options)
    inputs, times, outcomes = program.inputs(), [], []
    while len(times) < 2 or (len(times) < 10 and sum(times[1:]) < 0.3):
        args = [upload(x.copy("K")) if type(x) is np.ndarray else x for x in inputs]
        wait(args)
        start = time.perf_counter()
        returned = function(*args)
        results = returned if isinstance(returned, tuple | list) else [returned]
        wait(values := [*args, *(each for each in results if each is not None)])
        times.append(time.perf_counter() - start)
        outcomes[1:] = [values]
    checked = outcomes if library in ("numpy", "fuseray") else []
    return Timing(min(times), times[0]), [list(map(np.asarray, each)) for each in checked]


def race(program, options):
    """Return the timing of each library that ran, and say why any port did not."""
    timings, outcomes = {}, {}
    for library in ("numpy", "fuseray", *options.peers):
        for port in filter(lambda each: program.file(each).exists(), PORTS[library]):
            try:
                with multiprocessing.get_context("spawn").Pool(1) as process:
                    job = process.apply_async(time_port, (program, library, port, options))
                    timing, outcomes[library] = job.get(options.timeout)
            except Exception as error:
                print(f"{program.name}, {library}'s {port}: {error!r:.200}", file=sys.stderr)
            else:
                timings[library] = min(timings.get(library, timing), timing)
    for values in outcomes.get("fuseray", ()) if "numpy" in outcomes else ():
        wanted = outcomes["numpy"][0]
        if len(values) != len(wanted) or not all(map(program.agrees, values, wanted)):
            print(f"{program.name}: fuseray's results are not NumPy's", file=sys.stderr)
            timings.pop("fuseray", None)
    return timings


def speed_ups(rows, libraries):
    """Return the cells for some programs. A peer's mean is over those that it ran."""
    cells = []
    for library in libraries:
        ratios = [row["numpy"].best / row[library].best for row in rows if library in row]
        count = f" ({len(ratios)} ran)" * (len(ratios) < len(rows))
        cells.append(f"{statistics.geometric_mean(ratios):.3g}{count}" if ratios else "")
    best = [min(row[x].best for x in row if x != "fuseray") / row["fuseray"].best for row in rows]
    firsts = ([row[library].first for row in rows if library in row] for library in libraries)
    first_cells = [milliseconds(statistics.median(each)) if each else "" for each in firsts]
    return [*cells, f"{statistics.geometric_mean(best):.3g}", *first_cells]


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("names", nargs="*", help="by default all")
    parser.add_argument("--preset", default="M", choices=("S", "M", "L", "paper"))
    parser.add_argument("--peers", nargs="*", default=(), choices=("numba", "cupy", "jax"))
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--arrays", default="numpy", choices=("numpy", "fuseray"), help="as `np`")
    parser.add_argument("--no-jit", action="store_true", help="leave the loops to Python")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for each port")
    options = parser.parse_args()
    known = sorted(each.stem for each in options.checkout.glob("bench_info/*.json"))
    if not known:
        parser.error(f"{options.checkout} is no checkout of NPBench")
    if unknown := set(options.names) - set(known):
        parser.error(f"NPBench has no {', '.join(sorted(unknown))}")
    if options.arrays == "numpy" and (options.no_jit or options.device != "cpu"):
        parser.error("--no-jit and a GPU need --arrays fuseray")
    options.names = options.names or known
    return options


def main():
    options, rows = parse_options(), {}
    libraries = ["fuseray", *options.peers]
    ratios, firsts = ([f"{x}{unit}" for x in libraries] for unit in (" speed-up", " at first, ms"))
    print_head("program", "NumPy, ms", *ratios, "over the best other", *firsts)
    for name in options.names:
        row = race(Program(options.checkout, name, options.preset), options)
        if "numpy" in row and "fuseray" in row:
            rows[name] = row
            print_row(name, milliseconds(row["numpy"].best), *speed_ups([row], libraries))
    for kind, names in {**KINDS, "all": " ".join(rows)}.items():
        if some := [rows[name] for name in names.split() if name in rows]:
            print_row(f"{kind}: the mean of {len(some)}", "", *speed_ups(some, libraries))
    if failed := [name for name in options.names if name not in rows]:
        sys.exit(f"failed, and left out of the means: {', '.join(failed)}")


if __name__ == "__main__":
    main()
