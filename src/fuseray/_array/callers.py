"""Tell the user's calls of an operator or a function from the library's own steps."""

from __future__ import annotations

import sys
from typing import Any

_forwarding_modules = {__name__}
_LIBRARIES = frozenset({"fuseray", "numpy", "scipy", "contextlib"})
_UNTELLING = frozenset({"", "__call__", "wrapped", "mapped", "put", "slot"})


def forwards_calls(module: str) -> None:
    """Note that a module only passes calls on, so that they count as those of its callers."""
    _forwarding_modules.add(module)


def is_for_the_library() -> bool:
    """Tell whether the call that is running is one of the library's own steps.

    Those meet floating-point errors on purpose, need fuseray's arrays as results, and have kernels
    that are tuned for row-major ones. Only unusual calls ask this: under an `errstate` that raises,
    or with operands that are transposed or that no device can hold.
    """
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") in _forwarding_modules:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).startswith("fuseray.")


def place() -> str:
    """Say where the user's code is now, as in "at fit.py:12, in median_filter"."""
    frame: Any = sys._getframe()
    called = ""
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
        if frame.f_globals["__name__"] not in _forwarding_modules:
            called = frame.f_code.co_name
        frame = frame.f_back
    inside = f", in {called}" * (called.isidentifier() and called not in _UNTELLING)
    return f"at {frame.f_code.co_filename}:{frame.f_lineno}{inside}"
