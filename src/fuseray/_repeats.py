"""Spare the subjects' functions their Python when they are called again with the same settings.

A GPU can be through a large array before Python has checked the arguments and described the work.
"""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable, Hashable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ._array import Array
from ._array.callers import forwards_calls
from ._array.replays import Replayer
from ._runtime.kernel_cache import Memo
from ._runtime.tracing import note

forwards_calls(__name__)

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_PLAIN = frozenset({str, int, bool, type, type(None)})
_MOST_NUMBERS = 1 << 14
_MOST_ITEMS = 64


def _key_of(values: Any, arrays: list[Array]) -> Hashable:
    """Return a key for settings, or raise LookupError. Their arrays go to a list instead."""
    key: list[Any] = []
    for value in values:
        key.append(kind := type(value))
        if kind is Array:
            arrays.append(value)
        elif kind in _PLAIN or isinstance(value, np.dtype):
            key.append(value)
        elif kind is float or kind is complex or isinstance(value, np.number | np.bool_):
            key.append(repr(value))  # The two zeros are equal, and NaN is not equal to itself.
        elif (kind is tuple or kind is list) and len(value) <= _MOST_ITEMS:
            key.append(_key_of(value, arrays))
        elif kind is np.ndarray and value.size <= _MOST_NUMBERS and value.dtype.kind in "biufc":
            key += value.dtype, value.shape, value.tobytes()
        else:
            raise LookupError
    return tuple(key)


def remembered(design: Callable[..., Result]) -> Callable[..., Result]:
    """Keep the small results of a function of settings on the host. Nobody may change them."""
    results: Memo[Result] = Memo(64)

    def remembering(*args: Any) -> Result:
        arrays: list[Array] = []
        try:
            key = _key_of(args, arrays)
        except LookupError:
            return design(*args)
        if arrays or (found := results.get(key)) is None:
            found = design(*args)
            if not arrays and getattr(found, "size", 0) <= _MOST_NUMBERS:
                results.put(key, found)
        return found

    return remembering


def replayed(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """On a GPU, repeat the launches of an earlier call with the same settings and layouts.

    The function writes only to fuseray's arrays among its arguments, and warns only by `warn`.
    A replay's results are computed at once, so this does not suit work that should fuse.
    """
    replayer = Replayer()

    @functools.wraps(function)
    def replaying(*args: Any, **options: Any) -> Any:
        for first in args:
            if type(first) is Array and first._device.is_gpu:
                break
        else:
            return function(*args, **options)
        arrays: list[Array] = []
        try:
            key = _key_of((*args, *options.values()), arrays), *options
        except LookupError:
            return function(*args, **options)
        return replayer.run(key, arrays, lambda: function(*args, **options))

    return replaying


def kept_on_device(make: Callable[..., Result]) -> Callable[..., Result]:
    """Keep the constants that a function uploads to the device that is its last argument.

    A recording needs to see the upload, and then keeps a copy of its own.
    """
    kept = functools.lru_cache(64)(make)
    return lambda *args: (make if args[-1].recorder else kept)(*args)


def warn(message: str) -> None:
    """Warn at the user's call. A call that warns is never replayed."""
    note("warnings", message)
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("fuseray."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
