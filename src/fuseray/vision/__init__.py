"""Computer vision: corners, descriptors, matching and the transform between two pictures."""

from ._corners import fast, harris, susan
from ._features import Features
from ._homography import find_homography
from ._matching import match_descriptors, nearest_neighbors
from ._orb import orb
from ._register import register
from ._sift import gloh, sift
from ._template import match_template

__all__ = [
    "Features", "fast", "find_homography", "gloh", "harris", "match_descriptors", "match_template",
    "nearest_neighbors", "orb", "register", "sift", "susan",
]  # fmt: skip
