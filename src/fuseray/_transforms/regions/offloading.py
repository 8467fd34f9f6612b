"""Decide when a program's work on NumPy's arrays has become enough to try a GPU."""

from __future__ import annotations

import os
import sys

from ..._runtime import forks

# In the nominal nanoseconds of `tracing/estimates.py`.
LEAST_TIME = 300_000
"""For one entry into a region. The trip to a GPU would not repay less."""
POLL_TIME, TRUST = 600_000, 0.1
"""Polls count work that has been done. A region's own guess may be ten times too high."""
TURNS, MANY_TURNS = 20, 500
"""The guesses for a loop whose turns cannot be counted: at first, and once it has proved long."""
_OPENING_TIME, _COMPILING_TIME = 3e9, 1.5e9


class Offloading:
    """Opening a GPU and compiling for it take time, so a program first has to spend as much."""

    def __init__(self) -> None:
        self._time = 0.0

    def is_due(self, nanoseconds: float, is_eager: bool) -> bool:
        """Count work on the CPU. Tell whether the default device is a GPU that is worth trying."""
        from ..._runtime.registry import chosen_device, get_device

        self._time += nanoseconds
        device, is_named = chosen_device(), bool(os.environ.get("FUSERAY_DEVICE"))
        if device is None and (is_named or (self._time > _OPENING_TIME and not _is_a_worker())):
            device = get_device()
        is_enough = is_eager or self._time > _COMPILING_TIME
        return device is not None and device.is_gpu and not device.is_forked() and is_enough


def _is_a_worker() -> bool:
    """Each process of a pool would take much of the GPU's memory."""
    processes = sys.modules.get("multiprocessing")
    is_child = bool(processes and processes.parent_process())
    return is_child or bool(forks.count)
