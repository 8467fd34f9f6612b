"""Let pandas take an array of booleans for a mask, and not for labels or the positions 0 and 1.

pandas has no public protocol for that. It knows its own kinds of array by their `_typ`, and reads
such a mask with `numpy.asarray`. But it would also store an array that has a `_typ` as a column,
unconverted. So an array has one only while pandas examines an index.
"""

from __future__ import annotations

import sys
from typing import Any

from ..core import Array

_QUESTIONS = frozenset({"is_bool_indexer", "check_bool_indexer", "check_array_indexer"})
_MOST_CALLS = 4
"""Between pandas's question and the look at the attribute."""


def kind_for_pandas(array: Array) -> str:
    frame: Any = sys._getframe()
    for _ in range(_MOST_CALLS * (array._dtype.kind == "b" and not array._scalar)):
        frame = frame.f_back or frame
        if frame.f_code.co_name in _QUESTIONS:
            return "extension"
    raise AttributeError("'fuseray.Array' object has no attribute '_typ'")
