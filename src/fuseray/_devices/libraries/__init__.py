"""Tuned libraries that stand in for fuseray's own kernels. Each is loaded when first needed."""

from __future__ import annotations

import functools
from importlib import import_module
from typing import Any

from ..base import Device

_TABLE = {
    "llvm": {"sort": "numpy_sort", "blas": "numpy_blas", "fft": "scipy_fft"},
    "cuda": {"blas": "cublas", "solver": "cusolver", "fft": "cufft", "sparse": "cusparse"},
    "opencl": {},
}


def has_library(device: Device, subject: str) -> bool:
    return subject in _TABLE[device.language]


@functools.cache
def library(device: Device, subject: str) -> Any:
    """Return an object with the subject's routines: the module, or what its `open_for` gives."""
    module = import_module("." + _TABLE[device.language][subject], __name__)
    return module.open_for(device) if hasattr(module, "open_for") else module
