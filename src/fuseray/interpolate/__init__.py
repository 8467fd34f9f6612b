"""Interpolation on a rectangular grid, with the names of `scipy.interpolate`."""

from .._docstrings import link_all as _link_all
from ._grids import RegularGridInterpolator, interpn

__all__ = ["RegularGridInterpolator", "interpn"]

_link_all(globals(), __all__, "scipy.interpolate")
