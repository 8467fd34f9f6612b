"""Find the edges in a photograph with plain NumPy code, on the best device."""

import argparse
import statistics
import sys
import time
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import fuseray as fr


def find_edges(xp, photo):
    """Return a black and white picture. `xp` is either `numpy` or `fuseray`."""
    light = xp.nan_to_num(photo.astype(xp.float32), posinf=0, neginf=0)
    light = 0.299 * light[..., 0] + 0.587 * light[..., 1] + 0.114 * light[..., 2]
    darkest, brightest = light.min(), light.max()
    a = xp.pad((light - darkest) / xp.maximum(brightest - darkest, 1e-37), 3, mode="edge")
    a = (a[:-4] + 4 * a[1:-3] + 6 * a[2:-2] + 4 * a[3:-1] + a[4:]) / 16
    a = (a[:, :-4] + 4 * a[:, 1:-3] + 6 * a[:, 2:-2] + 4 * a[:, 3:-1] + a[:, 4:]) / 16
    down, across = a[2:, 1:-1] - a[:-2, 1:-1], a[1:-1, 2:] - a[1:-1, :-2]
    return (xp.sqrt(down * down + across * across) > 0.1).astype(xp.uint8) * 255


def median_milliseconds(work):
    times = []
    for _ in range(9):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="by default scikit-image's astronaut")
    parser.add_argument("-o", "--output", type=Path, default=Path("edges.png"))
    arguments = parser.parse_args()
    if not arguments.photo and not find_spec("skimage"):
        parser.error("name a photograph, or install scikit-image for the default one")
    path = arguments.photo or files("skimage.data") / "astronaut.png"
    try:
        on_device = fr.io.imread(path, mode="rgb", index=0)
        with fr.trace() as counts:
            edges = np.asarray(find_edges(fr, on_device))
        fr.io.imwrite(arguments.output, edges)
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    photo = np.asarray(on_device)

    def run_fused():
        fr.eval(find_edges(fr, on_device))
        fr.synchronize()

    fused, plain = (
        median_milliseconds(run_fused),
        median_milliseconds(lambda: find_edges(np, photo)),
    )
    differing = np.count_nonzero(edges != find_edges(np, photo))
    print(f"wrote {arguments.output} ({edges.shape[1]} x {edges.shape[0]})")
    print(f"fuseray on {on_device.device}: {counts.launches} kernels, {fused:.2f} ms once compiled")
    print(f"NumPy: {plain:.2f} ms; {differing} pixels differ")


if __name__ == "__main__":
    main()
