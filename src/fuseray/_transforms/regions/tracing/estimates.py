"""Guess how long a region takes, to choose between the CPU, the GPU and lazy arrays.

Times are nominal nanoseconds, for the sizes that the region is traced with. They are counted and
never measured, so a program makes the same choice in each run.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...._runtime.registry import get_device
from .machine import Machine
from .sizes import example_of
from .values import Data

LAUNCH, WAIT, LIBRARY_CALL = 2200, 10_000, 50_000
STEP, LOAD_IN_A_LOOP = 600, 100
"""What a kernel takes at least, and what a turn of a thread's loop does."""
THREAD_OPERATION = 12
"""On one element, for one of a GPU's threads alone, which mostly waits for memory."""
_LAZY_OPERATION, _LAZY_ELEMENT, _LAZY_SELECTION = 1000, 20_000, 200_000
"""With lazy arrays: for each of Python's operations, single element, and use of a mask."""
_CPU_OPERATION, _PYTHONS_OPERATION = 0.12, 0.4
_COPIED_BYTE, _PINNED_BYTE, _COPY = 0.1, 0.03, 8000
_BORDER, _MEETING, _MOST_SPEED_UP = 100_000, 2000, 8


def charge(m: Machine, nanoseconds: float, repeats: float | None = None) -> None:
    m.costs["time"] += nanoseconds * (m.repeats if repeats is None else repeats)


def charge_call(m: Machine, function: Any, arrays: Sequence[Data]) -> None:
    """A product or a factorisation of matrices does far more than read them."""
    sizes = [math.prod(example_of(n) or 0 for n in each.shape) for each in arrays]
    is_cubic = function in (np.matmul, np.dot) or "linalg" in str(
        getattr(function, "__module__", "")
    )
    charge(m, LIBRARY_CALL)
    m.costs["shared work"] += min(sizes, default=0) ** 1.5 / 4 * is_cubic * m.repeats


def on_cpu(m: Machine, cores: int) -> float:
    """Cores share their memory, and so gain less than their number."""
    costs, speed_up = m.costs, min(cores**0.8, _MOST_SPEED_UP)
    work = costs["work"] + costs["shared work"] / speed_up
    operations = costs["operations"] + costs["shared operations"] / speed_up
    meetings = costs["meetings"] * _MEETING * math.log2(cores)
    return work * _CPU_OPERATION + operations * _PYTHONS_OPERATION + meetings + _copies(m)


def on_gpu(m: Machine) -> float:
    return m.costs["time"] + _work(m) + _copies(m)


def with_lazy_arrays(m: Machine) -> float:
    """Their kernels are tuned better, and fuse more."""
    costs = m.costs
    python = (costs["operations"] + costs["shared operations"]) * _LAZY_OPERATION
    python += costs["elements"] * _LAZY_ELEMENT + costs["selections"] * _LAZY_SELECTION
    return python + _work(m) / 2


def steps(m: Machine) -> float:
    """Return how many array operations and single elements the code so far goes through."""
    return m.costs["loops"] + m.costs["elements"]


def _work(m: Machine) -> float:
    return (m.costs["work"] + m.costs["shared work"]) / get_device().throughput()


def _copies(m: Machine) -> float:
    if not m.copies:
        return _BORDER * m.has_border
    is_all_written = any(each.source == "unknown" for each in m.written)
    moved, copies = m.costs["new bytes"], 0
    for data, nbytes, _ in m.crossing.values():
        ways = 1 + (is_all_written or data in m.written)
        moved, copies = moved + ways * nbytes, copies + ways
    time = moved * (_PINNED_BYTE if m.is_own else _COPIED_BYTE) + _COPY * (copies + 2)
    return _BORDER + time * (1 + m.costs["call-outs"])
