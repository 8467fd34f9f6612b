"""Work on sets of points, with the names of `scipy.spatial`."""

from . import distance

__all__ = ["distance"]
