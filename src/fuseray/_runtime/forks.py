"""What has to happen when the process forks. Windows never does."""

from __future__ import annotations

import os
from collections.abc import Callable

from . import locks

count = 0
"""How many forks lie between this process and the first. Asking the system each time is slow."""

llvm_lock = locks.RLock()
"""Held while LLVM works, so that no child inherits it halfway through a compile.

It is made here, before any other lock, because a fork takes locks in the reverse of that order
and a thread may compile while it holds the others.
"""


def in_child(action: Callable[[], object]) -> None:
    """Call `action` in the child after each fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


def refusal(device: str) -> RuntimeError:
    """Return the error for a GPU that was opened before a fork. Its driver's threads are gone."""
    return RuntimeError(
        f"{device} cannot be used in a forked child; start workers with "
        "multiprocessing.get_context('spawn')"
    )


def _count_fork() -> None:
    global count
    count += 1
    llvm_lock._at_fork_reinit()


in_child(_count_fork)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=llvm_lock.acquire, after_in_parent=llvm_lock.release)
