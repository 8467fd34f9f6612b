"""Distances between points, with the names of `scipy.spatial.distance`."""

from .._docstrings import link_all as _link_all
from ._pairs import cdist, pdist

__all__ = ["cdist", "pdist"]

_link_all(globals(), __all__, "scipy.spatial.distance")
