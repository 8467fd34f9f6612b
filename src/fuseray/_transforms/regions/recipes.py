"""NumPy's functions, written as the loops that a region inlines in place of a call.

These are traced and never run. A condition on `ndim`, `dtype` or a type is decided while tracing.
Returning None leaves the call to NumPy, and so does calling the same function from inside. An
`assert` that fails at run time has Python run the user's whole statement, so a recipe writes only
to arrays that it has made.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Recipe = TypeVar("Recipe", bound=Callable[..., Any])

RECIPES: dict[Any, str] = {}
"""The name of the recipe for a function, or for a method such as `np.ndarray.cumsum`."""


def _does(*names: str) -> Callable[[Recipe], Recipe]:
    def register(recipe: Recipe) -> Recipe:
        for name in names:
            RECIPES[functools.reduce(getattr, name.split("."), np)] = recipe.__name__
        return recipe

    return register


@_does("cumsum", "ndarray.cumsum")
def cumsum(a: Any) -> Any:
    if not isinstance(a, np.ndarray) or a.ndim != 1 or a.dtype not in (np.float64, np.int64):
        return None
    sums = a.copy()
    for at in range(1, len(a)):
        sums[at] += sums[at - 1]
    return sums
