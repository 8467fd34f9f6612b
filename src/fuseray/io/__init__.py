"""Image files, and the array files that ArrayFire saves."""

from ._arrayfire import read_arrayfire, write_arrayfire
from ._reading import imread
from ._writing import imwrite

__all__ = ["imread", "imwrite", "read_arrayfire", "write_arrayfire"]
