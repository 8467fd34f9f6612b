"""Let every function of `scipy.ndimage` write to an array that it is given for its result.

Most of them begin with `output = numpy.asarray(output)`, which shares the array's memory. Others,
such as `label`, ask `isinstance(output, numpy.ndarray)`. Told no, they take the array for a dtype,
fill a new one and leave it as it was. No protocol changes that, and their compiled parts take only
a true ndarray. So when one of them asks, that first line is carried out for it.
"""

from __future__ import annotations

import ctypes
import sys
from types import FrameType

import numpy as np

NDIMAGE = "scipy.ndimage"
_OUTPUTS = ("output", "distances", "indices")


def convert_output(array: object, asker: FrameType) -> bool:
    """If the array is an output of the function that asks for its class, put NumPy's view there."""
    if asker.f_globals.get("__package__") != NDIMAGE:
        return False
    variables = asker.f_locals
    names = [name for name in _OUTPUTS if variables.get(name) is array]
    if not names:
        return False
    view = np.asarray(array)
    if not view.flags.writeable:
        # `label` would write to it all the same.
        raise ValueError(f"`{names[0]}` is read-only to SciPy, as every array on a GPU is")
    for name in names:
        variables[name] = view
    if sys.version_info < (3, 13):
        # Before then, `f_locals` is a copy.
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(asker), 0)
    return True
