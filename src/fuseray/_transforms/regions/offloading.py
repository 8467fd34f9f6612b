"""Decide when a program's work on NumPy's arrays has become enough to try a GPU."""

from __future__ import annotations

import os
import sys
from typing import NamedTuple

from ..._runtime import forks

# In the nominal nanoseconds of `tracing/estimates.py`.
LEAST_TIME = 300_000
"""For one entry into a region. The trip to a GPU would not repay less."""
POLL_TIME, TRUST = 600_000, 0.1
"""Polls count work that has been done. A region's own guess may be ten times too high."""
TURNS, MANY_TURNS = 20, 500
"""The guesses for a loop whose turns cannot be counted: at first, and once it has proved long."""
_OPENING_TIME, _COMPILING_TIME = 3e9, 1.5e9


class Trial(NamedTuple):
    time: float
    """The work on the CPU that has led to it."""
    turns: int


class Trials:
    """When one variant for NumPy's arrays is traced again, for a GPU."""

    def __init__(self, time: float, are_open: bool) -> None:
        """`time` is the guess for one entry on the CPU."""
        self._time, self.are_open = time, are_open
        self._polls = self._tried_turns = 0

    @property
    def are_due_at_entries(self) -> bool:
        return self.are_open and self._time > LEAST_TIME

    def next(self, is_poll: bool, has_proved_long: bool, takes_any: bool) -> Trial | None:
        """Count an entry or a poll. Return the trial that it calls for, if that is a new one."""
        self._polls += is_poll
        has_proved_long |= is_poll and self._polls * POLL_TIME > self._time / 2
        turns = MANY_TURNS if has_proved_long else TURNS
        if turns <= self._tried_turns or not (is_poll or takes_any or self._time >= LEAST_TIME):
            return None
        return Trial(POLL_TIME if is_poll else self._time * TRUST, turns)

    def note(self, trial: Trial, has_moved: bool) -> None:
        self._tried_turns = trial.turns
        self.are_open = not has_moved and trial.turns < MANY_TURNS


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
