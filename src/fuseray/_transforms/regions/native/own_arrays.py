"""Let regions work on fuseray's own arrays on the CPU, or with `borders.py` on a GPU.

Machine code is given NumPy's views of their memory, and takes fuseray's functions for NumPy's of
the same name. Each array and scalar that it hands to the program becomes fuseray's again.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import functools
import sys
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...._runtime.registry import get_device
from ..python.sources import is_users

_made: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
"""By the identity of NumPy's array, which each of them keeps alive."""


def is_own(value: Any) -> bool:
    """A program that has not loaded the arrays has none."""
    return type(value) is getattr(sys.modules.get("fuseray._array.core"), "Array", None)


def borders() -> Any:
    """Return that module, which only a program with a GPU is to load."""
    from . import borders

    return borders


def describe_device() -> str:
    """Return all that a region depends on of where new arrays are made.

    It is empty if they have no values, as under `vmap`.
    """
    from ...._graph import batches
    from ...._runtime.cpu.workers import shared_workers

    device = get_device()
    if batches.this_thread.levels or not device.is_gpu:
        return "" if batches.this_thread.levels else "cpu"
    return f"{_facts(device)} {shared_workers().count} {can_launch()} {is_alone()}"


@functools.cache
def _facts(device: Any) -> str:
    return f"{device} {device.code_options()} {device.throughput()}"


def can_launch() -> bool:
    """Another thread's stream could take memory that a region's kernels have yet to use."""
    return get_device().has_float64 and (get_device().order is None or is_alone())


def is_alone() -> bool:
    """Tell whether none of the user's code can look at an array while a region has a copy of it."""
    others = [each for each in threading.enumerate() if each is not threading.current_thread()]
    # A timer has a `function`.
    runs = [vars(each).get(name) for each in others for name in ("_target", "function")]
    runs += [type(each).run for each in others]
    is_quiet = not any(map(_may_run_users_code, (*runs, *signal_handlers().values())))
    return is_quiet and all(each.daemon for each in others)


def signal_handlers() -> dict[int, Any]:
    every = enumerate(map(_signal.getsignal, range(1, _signal.NSIG)), 1)
    return {number: handler for number, handler in every if callable(handler)}


def _may_run_users_code(function: Any) -> bool:
    if isinstance(function, functools.partial):
        return _may_run_users_code(function.func)
    if function is getattr(sys.modules.get("multiprocessing.pool"), "worker", False):
        return True
    method = getattr(type(function), "__call__", None)  # noqa: B004
    return is_users(getattr(function, "__func__", function)) or is_users(method)


def host_of(array: Any) -> Any:
    """Return NumPy's view or scalar, or None if the array is not at hand."""
    if array.device.is_gpu or describe_device() != "cpu":
        return None
    return np.asarray(array)[()] if array._scalar else np.asarray(array)


def numpys_function(function: Any) -> Any:
    """Return NumPy's function for the one of fuseray's that has its name, or None."""
    is_ours = "fuseray" in f"{type(function).__module__} {getattr(function, '__module__', '')}"
    name = getattr(function, "__name__", None) if is_ours else None
    for part in ("", ".linalg", ".fft") if type(name) is str else ():
        if getattr(sys.modules.get("fuseray" + part), "__dict__", {}).get(name) is function:
            return getattr(getattr(np, part[1:], np), str(name), None)
    return None


def as_own(host: Any, inputs: Sequence[Any]) -> Any:
    """Return fuseray's array in the memory of NumPy's. An input follows the one that it is of."""
    from ...._array.interop.exchange import borrowed
    from ...._array.small import wrap_host

    if type(host) is not np.ndarray:
        return wrap_host(host, get_device())
    for at, each in enumerate(inputs):
        if each is host:
            return inputs[at - 1]
    array = _made.get(id(host))
    if array is None:
        array = borrowed(host, get_device())
        if host.size:
            _made[id(host)] = array
    return array
