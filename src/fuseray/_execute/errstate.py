"""NumPy's floating-point error state, which it keeps in a context variable.

Fuseray issues no floating-point warnings, but heeds an `errstate` that raises or calls.
"""

from __future__ import annotations

import contextvars
from functools import lru_cache

import numpy as np

QUIET = contextvars.Context()
"""Running in a copy of this is the quickest way to silence NumPy."""
QUIET.run(np.seterr, all="ignore")

(_variable,) = QUIET
current = _variable.get
"""`current(None)` is None unless the program has set a state."""


@lru_cache(16)
def is_heeded(state: object) -> bool:
    """Tell whether the current state, which is given as the key, does more than warn."""
    return not {"ignore", "warn"}.issuperset(np.geterr().values())
