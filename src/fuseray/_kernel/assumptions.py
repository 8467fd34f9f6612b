"""Remember what a kernel read from Python when it was compiled, to notice when that changes.

In `out[i] = config.dt * WEIGHTS[i]`, the names `config` and `WEIGHTS`, the attribute `dt` and the
table's elements are all compiled in. Each such read is kept as a function, its arguments and its
result. Before a launch the reads are repeated, and if a result differs the kernel is compiled anew.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_NUMBERS = (int, float, complex, np.number, np.bool_)
_IMMUTABLE = (*_NUMBERS, str, bytes, type(None), np.dtype, range, frozenset)
_STATELESS_PACKAGES = frozenset({"builtins", "math", "cmath", "_operator", "numpy"})


def package_of(function: Any) -> str:
    """Return the top-level package that defines a function or class, such as "numpy"."""
    return str(getattr(function, "__module__", "")).partition(".")[0]


class Assumptions:
    def __init__(self) -> None:
        self._reads: dict[Hashable, tuple[Callable[..., Any], tuple[Any, ...], Any]] = {}
        self.in_user_code = True
        """What fuseray's own kernels read never changes, so it is not kept."""

    @contextmanager
    def inside(self, function: Any) -> Iterator[None]:
        """Go around the translation of a function's code."""
        before, self.in_user_code = self.in_user_code, package_of(function) != "fuseray"
        yield
        self.in_user_code = before

    def read(self, function: Callable[..., Any], *args: Any) -> Any:
        """Return `function(*args)`, and assume that it will always give that."""
        if not self.in_user_code:
            return function(*args)
        key = (function, *map(id, args))
        if key not in self._reads:
            is_stateless = package_of(function) in _STATELESS_PACKAGES
            if is_stateless and is_immutable(args):
                return function(*args)
            self._reads[key] = function, args, function(*args)
        return self._reads[key][2]

    def call(self, function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """Like `read`, for any call in the user's code."""
        if package_of(function) in _STATELESS_PACKAGES and is_immutable((*args, *options.values())):
            return function(*args, **options)
        return self.read(lambda: function(*args, **options))

    def hold(self) -> bool:
        """Tell whether every read still gives what it gave."""
        try:
            for function, args, result in self._reads.values():
                now = function(*args)
                if now is not result and not _is_same(now, result):
                    return False
        except Exception:
            return False  # Compiling again raises it with the kernel's file and line.
        return True


def is_immutable(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(is_immutable, value))
    is_library_type = isinstance(value, type) and package_of(value) in _STATELESS_PACKAGES
    return is_library_type or isinstance(value, _IMMUTABLE)


def _is_same(a: Any, b: Any) -> bool:
    """Tell whether two values compile alike, which 1 and 1.0, or the two zeros, do not."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, float | complex | np.generic | np.ndarray):
        a, b = np.asarray(a), np.asarray(b)
        return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(_is_same, a, b))
    # Each look at `table.sum` makes a new object, and those compare equal.
    return (isinstance(a, _IMMUTABLE) or hasattr(a, "__self__")) and bool(a == b)
