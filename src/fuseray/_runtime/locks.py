"""Locks that Ctrl-C cannot leave held. Use these in place of those of `threading`.

Python 3.14 looks for signals when a function written in C returns, even if that is the `__enter__`
of a `with` statement. A KeyboardInterrupt then comes after the lock is taken but before the block
that would release it. No other version does this.
"""

from __future__ import annotations

import _thread
import sys
import threading
from collections.abc import Callable
from typing import Any

Lock: Callable[[], Any] = threading.Lock  # noqa: TID251
RLock: Callable[[], Any] = threading.RLock  # noqa: TID251

if sys.version_info[:2] == (3, 14):

    class _GuardedLock(_thread.RLock):
        """Python looks for no signal when a Python function returns, but does when one starts.

        So `__enter__` is written in Python, and `__exit__` has to stay as it is, in C.
        """

        __slots__ = ()

        def __enter__(self) -> None:
            try:
                self.acquire()
            except BaseException:
                # Only a wait for another thread can be interrupted without taking the lock.
                if self._is_owned():
                    self.release()
                raise

    Lock = RLock = _GuardedLock
