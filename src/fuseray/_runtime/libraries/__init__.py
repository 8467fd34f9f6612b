"""Tuned libraries that stand in for fuseray's own kernels. Each is loaded when first needed.

A library that runs on the host is a module of functions of NumPy arrays. One that runs on a device
is the `Routines` class of its module, and takes `Buffer`s.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..base import Device
from ..queues import Queue
from . import cublas, cufft, cusolver, cusparse, host, lapack

_TABLE: dict[str, dict[str, Callable[[Device], Any]]] = {
    "llvm": {
        "sort": lambda _: host,
        "blas": lambda _: host,
        "fft": lambda _: host,
        "sparse": lambda _: host,
        "lapack": lambda _: lapack,
    },
    "cuda": {
        "blas": cublas.Routines,
        "solver": cusolver.Routines,
        "fft": cufft.Routines,
        "sparse": cusparse.Routines,
    },
    "opencl": {"lapack": lambda _: lapack},
}
"""For each language and subject, what gives a device its routines."""

_loaded: dict[tuple[Device, str, Queue], Any] = {}
"""A library's handle has a work area, so each queue gets its own."""


def has_library(device: Device, subject: str) -> bool:
    return subject in _TABLE[device.language]


def runs_on_host(device: Device, subject: str) -> bool:
    return not isinstance(_TABLE[device.language][subject], type)


def library(device: Device, subject: str) -> Any:
    """Return a subject's routines, ready to call on this thread. Hold the lock."""
    key = device, subject, device.order.activate() if device.order else device.queue
    if device.is_gpu:
        device.refuse_if_forked()
    found = _loaded.get(key)
    if found is None:
        found = _loaded[key] = _TABLE[device.language][subject](device)
    return found


def release(device: Device) -> None:
    """Free the handles and plans that a device's libraries hold. Hold the lock."""
    for key in [key for key in _loaded.copy() if key[0] is device]:
        if hasattr(routines := _loaded.pop(key), "close"):
            device.synchronize()
            with device.context:
                routines.close()
