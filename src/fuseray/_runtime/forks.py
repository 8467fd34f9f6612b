"""What has to happen when the process forks. Windows never does."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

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


def release_in_child(lock: Any) -> None:
    """Let a child find a lock free, whichever thread held it."""
    # The method is looked up late, because locks on Windows lack it.
    in_child(lambda: lock._at_fork_reinit())


def refusal(device: str) -> RuntimeError:
    """Return the error for a GPU that was opened before a fork. Its driver's threads are gone."""
    return RuntimeError(
        f"{device} cannot be used in a forked child; start workers with "
        "multiprocessing.get_context('spawn')"
    )


def hold_across_fork(lock: Any) -> None:
    """Let no child inherit what a re-entrant lock guards halfway through a change."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release)
        release_in_child(lock)


def _count_fork() -> None:
    global count
    count += 1


in_child(_count_fork)
hold_across_fork(llvm_lock)
