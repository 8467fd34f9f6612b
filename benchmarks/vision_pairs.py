"""Register real photographs beside OpenCV's ORB and SIFT, and report accuracy and time.

The pairs are the Oxford affine set of Mikolajczyk and Schmid, with their true homographies.
"""

import argparse
import itertools
import statistics
import time

import cv2
import numpy as np
from timing import milliseconds, print_head, print_row
from vision_scenes import (
    enlarged,
    enlargement,
    opencv_register,
    opencv_sift_register,
    overlap_error,
    oxford_pairs,
    side_by_side,
)

import fuseray as fr

OUTCOMES = {"within 3 px": 3, "within 10 px": 10, "wrong": np.inf}
"""By the mean distance from the truth over the overlap, in pixels of the original photographs."""
TIMES = 4


def fuseray_register(moving, fixed):
    matrix, inliers = fr.vision.register(moving, fixed)
    return np.asarray(matrix), int(inliers)


METHODS = {"register": fuseray_register, "ORB": opencv_register, "SIFT": opencv_sift_register}


def enlarged_pair(moving, fixed, truth):
    grown = enlargement(TIMES) @ truth @ np.linalg.inv(enlargement(TIMES))
    return enlarged(moving, TIMES), enlarged(fixed, TIMES), grown


def pair_sets(scenes):
    """Return each set's pairs, and the size of a pixel of the original photographs in it."""
    originals = [pair for pairs in scenes.values() for pair in pairs]
    firsts = [pairs[0] for pairs in scenes.values()]
    unrelated = [(a[0], b[1], None) for a, b in itertools.combinations(firsts, 2)]
    return {
        "as they are": (originals, 1),
        f"enlarged {TIMES} times": ((enlarged_pair(*pair) for pair in originals), TIMES),
        "15% overlap": ([side_by_side(*pair, 0.15) for pair in firsts], 1),
        "unrelated": (unrelated, 1),
    }


def attempt(method, moving, fixed, truth, pixel_size):
    """Return the outcome, and the seconds from NumPy's pictures to its matrix."""
    start = time.perf_counter()
    matrix, inliers = method(moving, fixed)
    seconds = time.perf_counter() - start
    if not inliers:
        return "none", seconds
    error = np.inf if truth is None else overlap_error(matrix, truth, moving.shape, fixed.shape)
    return next(name for name, most in OUTCOMES.items() if error <= most * pixel_size), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", help="of github.com/openMVG/Features_Repeatability")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--every", type=int, default=1, help="take every so-many-th enlarged pair")
    arguments = parser.parse_args()
    if not (scenes := oxford_pairs(arguments.checkout)):
        parser.error(f"{arguments.checkout} has no scenes in a folder vgg_oxford_feat_eval")
    cv2.setNumThreads(int(fr.ones(1, device="cpu").device.describe()["threads"]))
    methods = {name: METHODS[name] for name in arguments.methods}
    for method in methods.values():
        method(*next(iter(scenes.values()))[0][:2])

    print(f"register runs on {fr.ones(1).device}")
    print_head("pairs", "method", *OUTCOMES, "none", "median ms", "longest ms")
    for title, (pairs, pixel_size) in pair_sets(scenes).items():
        chosen = itertools.islice(pairs, 0, None, arguments.every if pixel_size > 1 else 1)
        rows = [[attempt(each, *pair, pixel_size) for each in methods.values()] for pair in chosen]
        for name, results in zip(methods, zip(*rows, strict=True), strict=True):
            outcomes, times = zip(*results, strict=True)
            counts = (outcomes.count(each) for each in (*OUTCOMES, "none"))
            timings = map(milliseconds, (statistics.median(times), max(times)))
            print_row(f"{len(rows)} {title}", name, *counts, *timings)


if __name__ == "__main__":
    main()
