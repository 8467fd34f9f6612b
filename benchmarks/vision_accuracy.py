"""Compare `register`, SIFT and GLOH with OpenCV's, on photographs under random known warps."""

import argparse
import itertools

import numpy as np
from timing import print_head, print_row
from vision_scenes import (
    PHOTOS,
    corner_error,
    grey_photo,
    opencv_register,
    opencv_sift,
    random_view,
    repeatability_and_matching_rate,
)

from fuseray import vision

SUCCESS = 3
"""A registration succeeds if the corners are, on average, within so many pixels of the truth."""


def views(name, count):
    photo, first_seed = grey_photo(name), 1000 * PHOTOS.index(name)
    return [(photo, *random_view(photo, first_seed + seed)) for seed in range(count)]


def compare_registration(count):
    print_head("photograph", "successes", "OpenCV's", "median corner error", "OpenCV's")
    errors = {}
    for name in PHOTOS:
        errors[name] = [
            [
                corner_error(method(photo, view)[0], truth, photo.shape)
                for method in (vision.register, opencv_register)
            ]
            for photo, view, truth in views(name, count)
        ]
    for name, rows in (errors | {"all": np.concatenate(list(errors.values()))}).items():
        successes = (f"{each} of {len(rows)}" for each in np.less(rows, SUCCESS).sum(0))
        print_row(name, *successes, *(f"{each:.3f}" for each in np.median(rows, 0)))


def count_false_transforms(count):
    pairs = [
        (grey_photo(first), view)
        for first, second in itertools.permutations(PHOTOS, 2)
        if first[:5] != second[:5]
        for _, view, _ in views(second, max(count // 10, 1))
    ]
    for name, method in (("fuseray", vision.register), ("OpenCV", opencv_register)):
        found = sum(bool(method(*pair)[1]) for pair in pairs)
        print(f"{name} gives a transform for {found} of {len(pairs)} unrelated pairs")


def compare_descriptors(count):
    def on_host(describe):
        def find(image):
            features, descriptors = describe(image)
            return np.asarray(features.xy), np.asarray(descriptors)

        return find

    finders = {"OpenCV": opencv_sift, "sift": on_host(vision.sift), "gloh": on_host(vision.gloh)}
    titles = (f"{name}, {what}" for name in finders for what in ("repeated", "matched"))
    print_head("photograph", *titles)
    rows = []
    for name in PHOTOS:
        rows.append([])
        for find in finders.values():
            original = find(grey_photo(name))
            shares = [
                repeatability_and_matching_rate(original, find(view), truth, view.shape)
                for _, view, truth in views(name, count)
            ]
            rows[-1].extend(np.mean(shares, 0))
    for name, row in zip((*PHOTOS, "mean"), (*rows, np.mean(rows, 0)), strict=True):
        print_row(name, *(f"{each:.3f}" for each in row))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--views", type=int, default=40, help="for each photograph")
    count = parser.parse_args().views
    compare_registration(count)
    print()
    count_false_transforms(count)
    print()
    compare_descriptors(count)


if __name__ == "__main__":
    main()
