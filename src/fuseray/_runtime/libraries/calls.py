"""The two ways in which a method of `Routines` calls one of NVIDIA's libraries.

Both make the device's context current meanwhile. The libraries take some memory straight from the
driver, which fails if the pool has cached it all, so both see to it that they can have the cache.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ..base import Device
from .limits import HEADROOM

Method = TypeVar("Method", bound=Callable[..., Any])


def _is_short_of_memory(device: Device) -> bool:
    return device.free_bytes() < min(HEADROOM, device.total_bytes // 8)


def _is_from_a_library(error: Exception) -> bool:
    """Each library has its own class of error, and they share no base."""
    return type(error).__module__.startswith("nvmath.")


def _explain(error: Exception, device: Device) -> None:
    """Raise MemoryError if that is the cause. The libraries report it under several statuses."""
    if _is_from_a_library(error) and ("ALLOC_FAILED" in str(error) or _is_short_of_memory(device)):
        raise MemoryError(
            f"a library of NVIDIA's ran out of memory on {device}, which has "
            f"{device.free_bytes():,} bytes free while arrays use {device.pool.in_use:,}: {error}"
        ) from None


def repeatable(method: Method) -> Method:
    """For a call that spoils no input: if it fails, give up the cache and try once more."""

    @functools.wraps(method)
    def call(routines: Any, *args: Any, **options: Any) -> Any:
        device = routines.device
        with device.context:
            for is_last_try in (False, True):
                try:
                    return method(routines, *args, **options)
                except Exception as error:
                    if is_last_try or not _is_from_a_library(error):
                        _explain(error, device)
                        raise
                device.give_up_cache()

    return cast(Method, call)


def unrepeatable(method: Method) -> Method:
    """For a call that works in place: if little memory is free, give up the cache first."""

    @functools.wraps(method)
    def call(routines: Any, *args: Any, **options: Any) -> Any:
        device = routines.device
        with device.context:
            if _is_short_of_memory(device):
                device.give_up_cache()
            try:
                return method(routines, *args, **options)
            except Exception as error:
                _explain(error, device)
                raise

    return cast(Method, call)
