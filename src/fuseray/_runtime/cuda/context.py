"""A device's primary context, which is current only while fuseray calls the driver."""

from __future__ import annotations

from typing import Any

from .. import forks
from .driver import checked, driver

_push, _pop = driver.cuCtxPushCurrent, driver.cuCtxPopCurrent


class Context:
    """In a `with` block it is the thread's context. Afterwards the caller's is again, or none.

    The current context is also how CuPy and PyTorch know their current device.
    """

    def __init__(self, name: str, device: Any) -> None:
        self.handle = checked(driver.cuDevicePrimaryCtxRetain(device))
        self._name, self._forks = name, forks.count

    def is_forked(self) -> bool:
        """Finalizers ask this, also when Python is ending and has emptied the modules."""
        return forks is None or self._forks != forks.count

    def __enter__(self) -> None:
        if self._forks != forks.count:
            raise forks.refusal(self._name)
        reply = _push(self.handle)
        if reply[0]:
            checked(reply)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        _pop()
