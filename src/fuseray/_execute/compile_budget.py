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
_LONG = 32
_OPERATIONS_IN_A_KERNEL = 200


class Budget:
    def __init__(self, kernels: int, times_seen: int) -> None:
        self.limit = self.credit = kernels
        self._times_seen = times_seen

    def allows(self, operations: int, times_seen: int) -> bool:
        return self.credit > operations // _OPERATIONS_IN_A_KERNEL or times_seen >= self._times_seen

    def charge(self, kernels: int) -> None:
        self.credit = max(self.credit - kernels, 0)

    def refund(self, kernels: int) -> None:
        self.credit = min(self.credit + kernels, self.limit)


for_long_graphs = Budget(kernels=8, times_seen=3)
"""These are slow to compile, and what an automatic cut gives."""
for_short_graphs = Budget(kernels=48, times_seen=8)
"""There are few enough of these that one comes a second time by chance."""


def budget_for(device: Device, work: int, operations: int, is_cut: bool) -> Budget | None:
    """Return the budget that a graph's kernels count against, or None if they are due anyway."""
    if work >= _PER_KERNEL + _PER_OPERATION * operations or operations <= 2:
        return None
    if operations > _LONG or is_cut:
        return for_long_graphs
    # The program has gone on to other work, so the next long graph is not more of the same.
    if for_short_graphs.credit:
        for_long_graphs.refund(1)
    return None if device.always_compiles else for_short_graphs
