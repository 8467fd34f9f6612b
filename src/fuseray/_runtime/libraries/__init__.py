"""Tuned libraries that stand in for fuseray's own kernels. Each is loaded when first needed.

A library that runs on the host is a module of functions of NumPy arrays. One that runs on a device
is the `Routines` class of its module, and takes `Buffer`s.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ..base import Device
from ..queues import Queue

MOST_BATCHED_ROWS = 256
"""Up to this size, a GPU factorises a stack in one call rather than matrix by matrix."""

_TABLE = {
    "llvm": dict.fromkeys(("sort", "blas", "fft", "sparse"), "host") | {"lapack": "lapack"},
    "cuda": {"blas": "cublas", "solver": "cusolver", "fft": "cufft", "sparse": "cusparse"},
    "opencl": {"lapack": "lapack"},
}

_loaded: dict[tuple[Device, str, Queue], Any] = {}
"""A library's handle has a work area, so each queue gets its own."""


def has_library(device: Device, subject: str) -> bool:
    return subject in _TABLE[device.language]


def library(device: Device, subject: str) -> Any:
    """Return a subject's routines, ready to call on this thread. Hold the lock."""
    key = device, subject, device.order.activate() if device.order else device.queue
    found = _loaded.get(key)
    if found is None:
        found = import_module("." + _TABLE[device.language][subject], __name__)
        found = found.Routines(device) if hasattr(found, "Routines") else found
        _loaded[key] = found
    device.enter()
    return found


def release(device: Device) -> None:
    """Free the handles and plans that a device's libraries hold. Hold the lock."""
    for key in [key for key in _loaded if key[0] is device]:
        if hasattr(routines := _loaded.pop(key), "close"):
            device.synchronize()
            routines.close()
