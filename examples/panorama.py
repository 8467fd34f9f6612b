"""Stitch two overlapping photographs into one, and draw the matches between them."""

import argparse
import sys
from pathlib import Path

import numpy as np

import fuseray as fr

MOST_GROWTH = 3
"""A steep view lands far away, so the canvas ends this many picture sizes from the second."""


def read_photo(path):
    """Return an upright float32 RGB picture from 0 to 255, and how opaque each pixel is."""
    try:
        photo = fr.io.imread(path, mode="rgba", index=0)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot read {path}: {getattr(error, 'strerror', None) or error}")
    samples = fr.nan_to_num(photo.astype(fr.float32), posinf=0, neginf=0)
    colour, alpha = samples[..., :3], samples[..., 3]
    return stretched(colour - fr.minimum(colour.min(), 0)), alpha / fr.maximum(alpha.max(), 1e-9)


def stretched(colour):
    """Make the brightest value 255. A file does not say which part of its dtype's range it uses."""
    return colour / fr.maximum(colour.max(), 1e-37) * 255


def project(matrix, xy):
    """Return where points land, and whether each is in front of the camera."""
    x, y, depth = matrix @ np.c_[xy, np.ones(len(xy))].T
    return np.c_[x, y] / depth[:, None], depth > 0


def feathered(colour, alpha):
    """Return the colours times a weight that falls to the border, and that weight as a channel."""
    down, across = (fr.arange(side, dtype=fr.float32) for side in alpha.shape)
    weight = fr.minimum(down + 1, len(down) - down)[:, None] * alpha
    weight = (weight * fr.minimum(across + 1, len(across) - across))[..., None]
    return fr.concatenate([colour * weight, weight], 2)


def stitch(first, second, matrix):
    """Warp the first picture into the plane of the second, match its exposure, and blend them."""
    (height, width), size = first[1].shape, np.array(second[1].shape[::-1])
    corners = np.array([(0, 0), (width - 1, 0), (0, height - 1), (width - 1, height - 1)])
    landed, in_front = project(matrix, corners)
    if in_front.any() != in_front.all():
        sys.exit("the pictures overlap, but span too wide an angle for a flat panorama")
    low = np.clip(landed.min(0).round(), -MOST_GROWTH * size, 0)
    high = np.clip(landed.max(0).round() + 1, size, (1 + MOST_GROWTH) * size)
    shift, shape = np.eye(3), tuple((high - low)[::-1].astype(int))
    shift[:2, 2] = -low
    ours = fr.image.warp_perspective(feathered(*first), shift @ matrix, shape)
    theirs = fr.image.warp_perspective(feathered(*second), shift, shape)
    # Each picture's weight is zero outside it, so these sums compare their light in the overlap.
    gain = (theirs[..., :3] * ours[..., 3:]).sum() / (ours[..., :3] * theirs[..., 3:]).sum()
    weight = fr.maximum(ours[..., 3:] + theirs[..., 3:], 1e-9)
    return stretched((gain * ours[..., :3] + theirs[..., :3]) / weight)


def draw_matches(first, second, matrix, most=80):
    """Put the pictures side by side, and join ORB features that agree with the matrix."""
    (ours, a), (theirs, b) = (
        fr.vision.orb(each * (50 / each.std()), 2000, scale_factor=1.2, levels=8, blur=True)
        for each in (first, second)
    )
    pairs = fr.vision.match_descriptors(a, b, max_ratio=0.9)
    starts, ends = np.asarray(ours.xy[pairs[:, 0]]), np.asarray(theirs.xy[pairs[:, 1]])
    agreeing = np.flatnonzero(np.linalg.norm(project(matrix, starts)[0] - ends, axis=1) < 3)
    height = max(len(first), len(second))
    canvas = fr.hstack(
        [fr.pad(each, ((0, height - len(each)), (0, 0), (0, 0))) for each in (first, second)]
    )
    chosen = agreeing[:: len(agreeing) // most + 1]
    along = np.linspace(0, 1, sum(canvas.shape[:2]))[:, None, None]
    lines = (1 - along) * starts[chosen] + along * (ends[chosen] + (first.shape[1], 0))
    x, y = lines.reshape(-1, 2).round().astype(int).T
    for thickness in range(1 + height // 1000):
        canvas[np.minimum(y + thickness, height - 1), x] = fr.array([60, 255, 60], fr.float32)
    return canvas


def write_picture(path, picture):
    try:
        fr.io.imwrite(path, picture.round().clip(0, 255).astype(fr.uint8))
    except (OSError, ValueError) as error:
        sys.exit(f"cannot write {path}: {getattr(error, 'strerror', None) or error}")
    print(f"wrote {path} ({picture.shape[1]} x {picture.shape[0]})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=Path, help="the photograph that is warped")
    parser.add_argument("second", type=Path, help="the photograph that stays as it is")
    parser.add_argument("-o", "--output", type=Path, default=Path("panorama.png"))
    parser.add_argument("--matches", type=Path, help="by default beside the output")
    arguments = parser.parse_args()
    first, second = read_photo(arguments.first), read_photo(arguments.second)

    matrix, inliers = fr.vision.register(first[0], second[0])
    if not inliers:
        sys.exit(
            f"{arguments.first} and {arguments.second} do not overlap, or too little detail "
            "shows in both; nothing was written"
        )
    print(f"{int(inliers)} matches agree on the transform, found on {matrix.device}:")
    matrix, output = np.asarray(matrix, float), arguments.output
    print(np.array2string(matrix, precision=5, suppress_small=True))
    write_picture(output, stitch(first, second, matrix))
    matches = arguments.matches or output.with_stem(f"{output.stem}-matches")
    write_picture(matches, draw_matches(first[0], second[0], matrix))


if __name__ == "__main__":
    main()
