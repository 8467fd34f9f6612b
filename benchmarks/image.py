"""Time image filters on 4096 x 4096 float32, beside SciPy and OpenCV, or beside CuPy on a GPU."""

import argparse
import statistics

import numpy as np
from scipy import ndimage
from timing import median_seconds, milliseconds, print_head, print_row

import fuseray as fr

ANGLE = 30


def scipy_style(module, xp, host):
    image, mask = xp.asarray(host), xp.asarray(host > 0.5)
    return {
        "Gaussian, sigma 3": lambda: module.gaussian_filter(image, 3),
        "median 5x5": lambda: module.median_filter(image, 5),
        "erosion 7x7": lambda: module.grey_erosion(image, 7),
        "Sobel": lambda: module.sobel(image),
        "rotate, linear": lambda: module.rotate(image, ANGLE, reshape=False, order=1),
        "label": lambda: module.label(mask)[0],
    }


def with_fuseray(host):
    def finish(result):
        fr.eval(result)
        fr.synchronize()

    return scipy_style(fr.image, fr, host), finish


def with_cupy(host):
    import cupy
    import cupyx.scipy.ndimage

    jobs = scipy_style(cupyx.scipy.ndimage, cupy, host)
    return jobs, lambda _: cupy.cuda.runtime.deviceSynchronize()


def with_opencv(host):
    """OpenCV's nearest equivalents. Its median and its rotation differ at the border."""
    import cv2

    border, mask = cv2.BORDER_REFLECT, (host > 0.5).astype(np.uint8)
    turn = cv2.getRotationMatrix2D([(n - 1) / 2 for n in host.shape[::-1]], ANGLE, 1)
    return {
        "Gaussian, sigma 3": lambda: cv2.GaussianBlur(host, (25, 25), 3, borderType=border),
        "median 5x5": lambda: cv2.medianBlur(host, 5),
        "erosion 7x7": lambda: cv2.erode(host, np.ones((7, 7), np.uint8), borderType=border),
        "Sobel": lambda: cv2.Sobel(host, -1, 1, 0, borderType=border),
        "rotate, linear": lambda: cv2.warpAffine(host, turn, host.shape[::-1]),
        "label": lambda: cv2.connectedComponents(mask, connectivity=4),
    }, lambda _: None


def check(host):
    """Compare fuseray's results with SciPy's, on a corner that SciPy finishes quickly."""
    host = host[:1024, :1024]
    jobs, _ = with_fuseray(host)
    for name, oracle in scipy_style(ndimage, np, host).items():
        got, want = np.asarray(jobs[name]()), oracle()
        assert got.dtype == want.dtype and np.abs(got - want).max() < 1e-5, name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default=str(fr.ones(1).device))
    parser.add_argument("--side", type=int, default=4096)
    options = parser.parse_args()
    fr.set_default_device(options.device)

    # Noise is the hard case for labelling: about one pixel in fifteen starts a region.
    host = np.random.default_rng(0).random((options.side, options.side), np.float32)
    check(host)
    contestants = {f"fuseray on {options.device}": with_fuseray(host)}
    if options.device == "cpu":
        contestants["SciPy"] = scipy_style(ndimage, np, host), lambda _: None
        contestants["OpenCV"] = with_opencv(host)
    else:
        contestants["CuPy"] = with_cupy(host)
    jobs, _ = next(iter(contestants.values()))
    peer = list(contestants)[1]
    print_head("job", *(f"{name}, ms" for name in contestants), f"speed-up over {peer}")
    ratios = []
    for job in jobs:
        times = [
            median_seconds(lambda: finish(own[job]()), budget=0.2, at_least=3)  # noqa: B023
            for own, finish in contestants.values()
        ]
        ratios.append(times[1] / times[0])
        print_row(job, *map(milliseconds, times), f"{ratios[-1]:.2f}")
    print_row(
        "geometric mean", *[""] * len(contestants), f"{statistics.geometric_mean(ratios):.2f}"
    )


if __name__ == "__main__":
    main()
