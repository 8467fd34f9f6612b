"""Time the algorithms on 2**26 float32, beside NumPy on the CPU or CuPy and PyTorch on a GPU."""

import argparse
import statistics

import numpy as np
from timing import median_seconds, milliseconds, print_head, print_row

import fuseray as fr


def numpy_style(xp, x, rng, top):
    return {
        "sort": lambda: xp.sort(x),
        "argsort": lambda: xp.argsort(x),
        "cumulative sum": lambda: xp.cumsum(x),
        "mask selection": lambda: x[x > 0.5],
        "histogram, 256 bins": lambda: xp.histogram(x, 256, (0, 1))[0],
        "top 100": top,
        "normal draws": lambda: rng.standard_normal(x.size, dtype=np.float32),
    }


def with_fuseray(host):
    def finish(result):
        fr.eval(result)
        fr.synchronize()

    x = fr.asarray(host)
    return numpy_style(fr, x, fr.random.default_rng(0), lambda: fr.topk(x, 100)), finish


def with_module(xp, host, finish):
    def top():
        best = xp.argpartition(x, -100)[-100:]
        best = best[xp.argsort(-x[best])]
        return x[best], best

    x = xp.asarray(host)
    return numpy_style(xp, x, xp.random.default_rng(0), top), finish


def with_cupy(host):
    import cupy

    return with_module(cupy, host, lambda _: cupy.cuda.runtime.deviceSynchronize())


def with_torch(host):
    import torch

    x = torch.from_numpy(host).cuda()
    return {
        "sort": lambda: torch.sort(x),
        "argsort": lambda: torch.argsort(x),
        "cumulative sum": lambda: torch.cumsum(x, 0),
        "mask selection": lambda: x[x > 0.5],
        "histogram, 256 bins": lambda: torch.histc(x, 256, 0, 1),
        "top 100": lambda: torch.topk(x, 100),
        "normal draws": lambda: torch.randn(len(x), device="cuda"),
    }, lambda _: torch.cuda.synchronize()


def check(jobs, host):
    """Compare fuseray's results with NumPy's."""
    got = {name: np.asarray(job()[0] if name == "top 100" else job()) for name, job in jobs.items()}
    ordered, order = np.sort(host), got["argsort"]
    assert np.array_equal(got["sort"], ordered) and np.array_equal(host[order], ordered)
    assert (np.diff(order)[np.diff(ordered) == 0] > 0).all()
    assert np.abs(got["cumulative sum"] / np.cumsum(host, dtype=float) - 1).max() < 1e-5
    assert np.array_equal(got["mask selection"], host[host > 0.5])
    assert np.array_equal(got["histogram, 256 bins"], np.histogram(host, 256, (0, 1))[0])
    assert np.array_equal(got["top 100"], ordered[:-101:-1])
    assert abs(got["normal draws"].std(dtype=float) - 1) < 1e-3


def estimate_pi():
    rng, count = fr.random.default_rng(0), 2**30
    x, y = rng.random(count, np.float32), rng.random(count, np.float32)
    return 4 * int((x * x + y * y < 1).sum()) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default=str(fr.ones(1).device))
    device = parser.parse_args().device
    fr.set_default_device(device)
    pi, seconds = estimate_pi(), median_seconds(estimate_pi, at_least=1)
    peak = fr.memory.stats().peak
    print(f"pi from 2**30 points: {pi:.5f} in {milliseconds(seconds)} ms, peak {peak:,} bytes\n")

    host = np.random.default_rng(0).random(2**26, np.float32)
    contestants = {f"fuseray on {device}": with_fuseray(host)}
    if device == "cpu":
        contestants["NumPy"] = with_module(np, host, lambda _: None)
    else:
        contestants |= {"CuPy": with_cupy(host), "PyTorch": with_torch(host)}
    jobs, _ = next(iter(contestants.values()))
    check(jobs, host)
    print_head("job", *(f"{name}, ms" for name in contestants), "speed-up")
    ratios = []
    for job in jobs:
        mine, *theirs = (
            median_seconds(lambda: finish(own[job]()), at_least=3)  # noqa: B023
            for own, finish in contestants.values()
        )
        ratios.append(min(theirs) / mine)
        print_row(job, *map(milliseconds, (mine, *theirs)), f"{ratios[-1]:.2f}")
    print_row(
        "geometric mean", *[""] * len(contestants), f"{statistics.geometric_mean(ratios):.2f}"
    )


if __name__ == "__main__":
    main()
