"""Stop compiling for a program whose graphs never come back.

A kernel repays its compile by running often, or on much data. Small graphs are compiled on credit,
which returns when the graph does. While there is none, a new graph runs one node at a time, and is
compiled only when it has come several times. All this goes by counts and never by the clock or the
kernel cache, so a program does the same in every run.
"""

from __future__ import annotations

from .._runtime.base import Device

# NumPy does one operation on about this many elements while LLVM compiles a kernel, or one step.
_PER_KERNEL, _PER_OPERATION = 10_000_000, 200_000


class Budget:
    def __init__(self, kernels: int, sightings: int) -> None:
        self.limit = self.credit = kernels
        self._sightings = sightings

    def allows(self, sightings: int) -> bool:
        return self.credit > 0 or sightings >= self._sightings

    def charge(self, kernels: int) -> None:
        self.credit = max(self.credit - kernels, 0)

    def refund(self, kernels: int) -> None:
        self.credit = min(self.credit + kernels, self.limit)


for_cuts = Budget(kernels=6, sightings=3)
"""Automatic cuts give long graphs, which are slow to compile."""
for_results = Budget(kernels=48, sightings=2)


def budget_for(device: Device, work: int, operations: int, is_cut: bool) -> Budget | None:
    """Return the budget that a graph's kernels count against, or None if they are due anyway."""
    if work >= _PER_KERNEL + _PER_OPERATION * operations or operations <= 2:
        return None
    if is_cut:
        return for_cuts
    # A value was asked for, so the next cut is not of the same endless chain.
    if for_results.credit:
        for_cuts.refund(1)
    return None if device.always_compiles else for_results
