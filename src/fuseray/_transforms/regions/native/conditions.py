"""What a region may do with the default device, as things stand in the program."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import functools
import sys
import threading
from typing import Any

from ...._runtime.registry import get_device
from ..python.sources import is_users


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
