"""Image files, and the array files that ArrayFire saves."""

from ._arrayfire import read_arrayfire, write_arrayfire
from ._images import imread, imwrite

__all__ = ["imread", "imwrite", "read_arrayfire", "write_arrayfire"]
