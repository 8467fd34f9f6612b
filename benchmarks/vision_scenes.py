"""Pictures under known warps, OpenCV's pipeline, and the measures by which both are judged."""

from importlib.resources import files
from pathlib import Path

import cv2
import imageio.v3 as iio
import numpy as np
from scipy.spatial import KDTree

PHOTOS = ("camera.png", "gravel.png", "motorcycle_left.png", "motorcycle_right.png", "rocket.jpg")


def colour_photo(name):
    """Return one of scikit-image's sample photographs as uint8."""
    return iio.imread(files("skimage.data") / name)


def grey_photo(name):
    photo = colour_photo(name)
    return photo if photo.ndim == 2 else cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)


def project(matrix, xy):
    mapped = np.c_[xy, np.ones(len(xy))] @ np.asarray(matrix, float).T
    return mapped[:, :2] / mapped[:, 2:]


def corner_error(matrix, truth, shape):
    """Return the mean distance between where two matrices put a picture's corners."""
    height, width = shape[:2]
    corners = [(0, 0), (width - 1, 0), (width - 1, height - 1), (0, height - 1)]
    error = np.linalg.norm(project(matrix, corners) - project(truth, corners), axis=1).mean()
    return error if np.isfinite(error) else np.inf


def overlap_error(matrix, truth, shape, other_shape):
    """Return the mean distance between where two matrices put the points in both pictures."""
    down, across = np.meshgrid(*(np.linspace(0, side - 1, 50) for side in shape[:2]))
    grid = np.c_[across.ravel(), down.ravel()]
    landed = project(truth, grid)
    is_shown = ((landed >= 0) & (landed < other_shape[1::-1])).all(1)
    error = np.linalg.norm(project(matrix, grid) - landed, axis=1)[is_shown].mean()
    return error if np.isfinite(error) else np.inf


def warped(photo, degrees=0, scale=1, tilt=(0, 0), gain=1, gamma=1, noise=0, seed=0):
    """Return another view of a grey photograph, in a frame of its size, and the matrix to it."""
    height, width = photo.shape
    cos, sin = scale * np.cos(np.radians(degrees)), scale * np.sin(np.radians(degrees))
    centre = np.array([[1, 0, width / 2], [0, 1, height / 2], [0, 0, 1]])
    turn = [[cos, -sin, 0], [sin, cos, 0], [tilt[0] / width, tilt[1] / height, 1]]
    matrix = centre @ turn @ np.linalg.inv(centre)
    light = photo.astype(np.float32)
    if scale < 1:
        light = cv2.GaussianBlur(light, (0, 0), 0.5 * np.sqrt(scale**-2 - 1))
    view = cv2.warpPerspective(light, matrix, (width, height), flags=cv2.INTER_LANCZOS4)
    view = 255 * gain * (view.clip(0, 255) / 255) ** gamma
    view += np.random.default_rng(seed).normal(0, noise, view.shape)
    return view.round().clip(0, 255).astype(np.uint8), matrix / matrix[2, 2]


def random_view(photo, seed):
    """Turn by any angle, scale by 0.6 to 1.6, tilt, change the exposure and add noise."""
    rng = np.random.default_rng(seed)
    scale = np.exp(rng.uniform(np.log(0.6), np.log(1.6)))
    exposure = rng.uniform(0.6, 1.3), rng.uniform(0.7, 1.4)
    degrees, tilt = rng.uniform(0, 360), rng.uniform(-0.25, 0.25, 2)
    return warped(photo, degrees, scale, tilt, *exposure, rng.uniform(0, 8), seed)


def slanted_view(photo, degrees, direction):
    """Look at a photograph from so many degrees off its axis, at three times its width away."""
    height, width = photo.shape
    cos, sin = np.cos(np.radians(direction)), np.sin(np.radians(direction))
    centred = [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]] @ np.linalg.inv(
        shift(width / 2, height / 2)
    )
    slant = np.radians(degrees)
    lean = [[np.cos(slant), 0, 0], [0, 1, 0], [np.sin(slant) / (3 * width), 0, 1]]
    matrix = shift(width / 2, height / 2) @ lean @ centred
    fine = cv2.warpPerspective(photo, enlargement(4) @ matrix, (4 * width, 4 * height))
    return cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA), matrix


def shift(x, y):
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def enlargement(times):
    return shift((times - 1) / 2, (times - 1) / 2) @ np.diag([times, times, 1])


def enlarged(photo, times):
    return cv2.resize(photo, None, fx=times, fy=times, interpolation=cv2.INTER_CUBIC)


def side_by_side(photo, view, matrix, overlap):
    """Cut the left of a photograph and the right of its view, to share so much of their width."""
    height, width = photo.shape
    kept = round(width / (2 - overlap))
    start = max(round(project(matrix, [(width - kept, height / 2)])[0, 0]), 0)
    return photo[:, :kept].copy(), view[:, start:].copy(), shift(-start, 0) @ matrix


def oxford_pairs(checkout):
    """Return each scene's five pairs and their matrices, from openMVG/Features_Repeatability."""
    scenes = {}
    for folder in sorted((Path(checkout) / "vgg_oxford_feat_eval").glob("*/")):
        first, *others = (
            cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in sorted(folder.glob("img*"))
        )
        scenes[folder.name] = [
            (first, other, np.loadtxt(folder / f"H1to{number}p"))
            for number, other in enumerate(others, 2)
        ]
    return scenes


def _opencv_fit(ours, theirs, matches):
    if len(matches) >= 4:
        source = cv2.KeyPoint_convert(ours)[[match.queryIdx for match in matches]]
        target = cv2.KeyPoint_convert(theirs)[[match.trainIdx for match in matches]]
        matrix, mask = cv2.findHomography(source, target, cv2.RANSAC, 3.0)
        if matrix is not None:
            return matrix, int(mask.sum())
    return np.full((3, 3), np.nan), 0


def opencv_register(moving, fixed, features=2000):
    """Chain OpenCV's ORB, its cross-checked matcher and its RANSAC."""
    orb = cv2.ORB_create(features)
    (ours, a), (theirs, b) = (orb.detectAndCompute(each, None) for each in (moving, fixed))
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
    return _opencv_fit(ours, theirs, matcher.match(a, b) if ours and theirs else [])


def opencv_sift_register(moving, fixed):
    """Chain OpenCV's SIFT, Lowe's ratio test at 0.8 and its RANSAC."""
    sift = cv2.SIFT_create()
    (ours, a), (theirs, b) = (sift.detectAndCompute(each, None) for each in (moving, fixed))
    nearest = cv2.BFMatcher().knnMatch(a, b, 2) if ours and len(theirs) > 1 else []
    matches = [best for best, rival in nearest if best.distance < 0.8 * rival.distance]
    return _opencv_fit(ours, theirs, matches)


def opencv_sift(image):
    keypoints, descriptors = cv2.SIFT_create().detectAndCompute(image, None)
    return cv2.KeyPoint_convert(keypoints), descriptors


def repeatability_and_matching_rate(first, second, matrix, shape, radius=2):
    """Judge two pairs of positions and descriptors, by the keypoints that both pictures show.

    The first share has a keypoint within `radius` of its true place. The second also has that one
    as its nearest descriptor. Both are taken of the smaller of the two sets.
    """
    (xy, descriptors), (other_xy, other_descriptors) = first, second
    landed, returned = project(matrix, xy), project(np.linalg.inv(matrix), other_xy)
    seen, other_seen = (((p >= 0) & (p < shape[::-1])).all(1) for p in (landed, returned))
    landed, other_xy = landed[seen], other_xy[other_seen]
    repeated = min(
        (KDTree(a).query(b)[0] < radius).sum() for a, b in ((landed, other_xy), (other_xy, landed))
    )
    ours, theirs = descriptors[seen], other_descriptors[other_seen]
    nearest = ((theirs * theirs).sum(1) - 2 * ours @ theirs.T).argmin(1)
    matched = (np.linalg.norm(landed - other_xy[nearest], axis=1) < radius).sum()
    return np.array([repeated, matched]) / min(len(landed), len(other_xy))


def full_hd_pair():
    """Return a 1080p mosaic of the photographs, a second view of it, and the matrix between."""
    scene, photos = np.zeros((1080, 1920), np.uint8), [grey_photo(name) for name in PHOTOS]
    for tile in range(12):
        turned = np.flip(photos[tile % 5], ((), 1, 0)[tile // 5])
        top, left = 360 * (tile // 4), 480 * (tile % 4)
        scene[top : top + 360, left : left + 480] = turned[40:400, 20:500]
    return scene, *warped(scene, 12, 1.1, (0.05, -0.03), gain=0.9, noise=2)
