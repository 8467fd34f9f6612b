"""The CUDA driver, with failures turned into exceptions."""

from __future__ import annotations

from typing import Any

from cuda.bindings import driver as driver

from .target import Version


def checked(reply: tuple[Any, ...]) -> Any:
    """Return what a driver call gave back, without its status."""
    status = reply[0]
    if status:
        error = MemoryError if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY else RuntimeError
        raise error(f"the CUDA driver reports {status.name}")
    return reply[1] if len(reply) == 2 else reply[1:]


def version() -> Version:
    number = checked(driver.cuDriverGetVersion())
    return number // 1000, number % 1000 // 10


def attribute(device: Any, name: str) -> int:
    which = getattr(driver.CUdevice_attribute, "CU_DEVICE_ATTRIBUTE_" + name)
    return int(checked(driver.cuDeviceGetAttribute(which, device)))
