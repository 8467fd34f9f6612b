"""Time the vision functions on a 1080p pair, beside OpenCV on the same number of CPU threads."""

import argparse

import cv2
import numpy as np
from timing import median_seconds, milliseconds, print_head, print_row
from vision_scenes import corner_error, full_hd_pair, opencv_register, opencv_sift_register

import fuseray as fr
from fuseray import vision

ORB = {"max_features": 2000, "scale_factor": 1.2, "levels": 8, "blur": True}


def jobs(host_moving, host_fixed):
    """Return each job for fuseray, on arrays that are on the device already, and for OpenCV."""
    moving, fixed = fr.asarray(host_moving), fr.asarray(host_fixed)
    (ours, a), (theirs, b) = vision.orb(moving, **ORB), vision.orb(fixed, **ORB)
    assert len(ours) == len(theirs) == 2000
    pairs = vision.match_descriptors(a, b)
    points = ours.xy[pairs[:, 0]], theirs.xy[pairs[:, 1]]
    host_bytes = [np.array(each).view(np.uint8) for each in (a, b)]
    host_points = [np.array(each) for each in points]
    return {
        "register": (
            lambda: vision.register(moving, fixed),
            lambda: opencv_register(host_moving, host_fixed),
        ),
        "register, from and to NumPy": (
            lambda: fr.asarray(np.asarray(vision.register(host_moving, host_fixed)[0])),
            lambda: opencv_register(host_moving, host_fixed),
        ),
        "register, beside OpenCV's SIFT": (
            lambda: vision.register(moving, fixed),
            lambda: opencv_sift_register(host_moving, host_fixed),
        ),
        "fast": (
            lambda: vision.fast(moving).x,
            lambda: cv2.FastFeatureDetector_create(20).detect(host_moving),
        ),
        "harris": (
            lambda: vision.harris(moving, block_size=3).x,
            lambda: cv2.goodFeaturesToTrack(host_moving, 500, 0.01, 0, useHarrisDetector=True),
        ),
        "orb": (
            lambda: vision.orb(moving, **ORB)[1],
            lambda: cv2.ORB_create(2000).detectAndCompute(host_moving, None),
        ),
        "match_descriptors": (
            lambda: vision.match_descriptors(a, b),
            lambda: cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(*host_bytes),
        ),
        "find_homography": (
            lambda: vision.find_homography(*points),
            lambda: cv2.findHomography(*host_points, cv2.RANSAC, 3.0),
        ),
        "match_template, 16 x 16, zncc": (
            lambda: vision.match_template(moving, moving[:16, :16], "zncc"),
            lambda: cv2.matchTemplate(host_moving, host_moving[:16, :16], cv2.TM_CCOEFF_NORMED),
        ),
        "sift": (
            lambda: vision.sift(moving)[1],
            lambda: cv2.SIFT_create().detectAndCompute(host_moving, None),
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default=str(fr.ones(1).device))
    parser.add_argument("--only", default="", help="time the jobs whose names begin with this")
    arguments = parser.parse_args()
    fr.set_default_device(arguments.device)
    threads = int(fr.ones(1, device="cpu").device.describe()["threads"])
    cv2.setNumThreads(threads)

    moving, fixed, truth = full_hd_pair()
    for name, method in (("fuseray", vision.register), ("OpenCV", opencv_register)):
        matrix, inliers = method(moving, fixed)
        error = corner_error(matrix, truth, moving.shape)
        print(f"{name}: {int(inliers)} inliers, corners {error:.3f} pixels from the truth")
    print()
    print_head(
        "job", f"fuseray on {arguments.device}, ms", f"OpenCV, {threads} threads, ms", "speed-up"
    )
    for name, (ours, theirs) in jobs(moving, fixed).items():
        if name.startswith(arguments.only):

            def finished(ours=ours):
                fr.eval(ours())
                fr.synchronize()

            mine, peer = (median_seconds(each, at_least=3) for each in (finished, theirs))
            print_row(name, milliseconds(mine), milliseconds(peer), f"{peer / mine:.2f}")


if __name__ == "__main__":
    main()
