"""Hand a call to NumPy's function of the same name. `rules` says for each function when.

There are four reasons to do so:

- The work is small and on the CPU, so NumPy is done before a kernel could be planned (`small`).
- An operand, or the result, is something that no device can hold, such as text (`foreign`).
- The call views or changes NumPy's own array, which a copy would not follow (`foreign`).
- An `errstate` raises or calls, and only NumPy can tell which errors the call meets (`errors`).

`publish` wraps the functions that users see, for all four. The library itself calls the functions
inside those wrappers, which always give an `Array`. Those that it needs on small data too are
marked with `small_by_numpy`.
"""

from .small import is_small, is_small_work, needs_numpy, readable, taken_over, writable
from .wrappers import public, publish, small_by_numpy, ufunc_method

__all__ = [
    "is_small",
    "is_small_work",
    "needs_numpy",
    "public",
    "publish",
    "readable",
    "small_by_numpy",
    "taken_over",
    "ufunc_method",
    "writable",
]
