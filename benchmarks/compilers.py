"""Time the workloads beside torch.compile and jax.jit, after checking the results."""

import argparse
import functools
import statistics

import numpy as np
from awkward import AWKWARD
from timing import median_seconds, milliseconds, print_head, print_row
from workloads import WORKLOADS

import fuseray as fr


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def with_fuseray(function, hosts, device):
    def call():
        results = function(fr, *inputs)
        fr.eval(results)
        fr.synchronize()
        return results

    inputs = [fr.asarray(host, device=device) for host in hosts]
    return call, np.asarray


def with_torch(function, hosts, device):
    import torch

    def call():
        results = compiled(*inputs)
        if device != "cpu":
            torch.cuda.synchronize()
        return results

    torch.compiler.reset()
    inputs = [torch.from_numpy(host).to(device) for host in hosts]
    compiled = torch.compile(lambda *arrays: function(torch, *arrays), dynamic=False)
    return call, lambda result: result.cpu().numpy()


def with_jax(function, hosts, device):
    import jax

    inputs = [jax.device_put(host, jax.devices(device)[0]) for host in hosts]
    compiled = jax.jit(functools.partial(function, jax.numpy))
    return lambda: jax.block_until_ready(compiled(*inputs)), np.asarray


CONTESTANTS = {"fuseray": with_fuseray, "torch.compile": with_torch, "jax.jit": with_jax}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="beginnings of names; by default all")
    parser.add_argument("--device", default=str(fr.ones(1).device), choices=("cpu", "cuda"))
    parser.add_argument("--no-torch", nargs="*", default=(), help="what takes it too long")
    options = parser.parse_args()
    device = options.device
    print_head("workload", *(f"{name}, ms" for name in CONTESTANTS), "speed-up")
    for workloads in (WORKLOADS, AWKWARD):
        ratios = []
        for name, (function, make_inputs) in workloads.items():
            if not name.startswith(tuple(options.names) or ""):
                continue
            hosts, times, first = (
                make_inputs(np.random.default_rng(0), 1 if device == "cpu" else 4),
                {},
                None,
            )
            for contestant, prepare in CONTESTANTS.items():
                if prepare is with_torch and name in options.no_torch:
                    continue
                call, fetch = prepare(function, hosts, device)
                results = [fetch(each) for each in as_tuple(call())]
                first = first or results
                for got, want in zip(first, results, strict=True):
                    assert np.abs(got - want).max() <= 1e-3 * np.abs(want).max(), (name, contestant)
                times[contestant] = median_seconds(call)
            mine, *theirs = times.values()
            ratios.append(min(theirs) / mine)
            cells = (milliseconds(times[each]) if each in times else "" for each in CONTESTANTS)
            print_row(name, *cells, f"{ratios[-1]:.2f}")
        if ratios:
            print_row("geometric mean", "", "", "", f"{statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
