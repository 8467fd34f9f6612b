"""Find devices by name, and keep the default one."""

from __future__ import annotations

import copyreg
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType

from . import forks, locks
from .base import Device, UnavailableError
from .cpu.device import CpuDevice

BACK_ENDS = ("cpu", "cuda", "opencl")

_opening = locks.RLock()
forks.hold_across_fork(_opening)

opened: dict[str, Device] = {}
opened_gpus: list[Device] = []
_process_default: Device | None = None


class _ThreadDefault(threading.local):
    device: Device | None = None


_thread_default = _ThreadDefault()


def _cuda() -> ModuleType:
    try:
        from .cuda import device
    except ImportError as error:
        raise UnavailableError(
            f"cuda-bindings cannot be imported ({error}). With a driver for CUDA 13 run: "
            'pip install "fuseray[cuda13]"; with one for CUDA 12, or a GPU older than Turing: '
            'pip install "fuseray[cuda12]"'
        ) from None
    return device


def _opencl() -> ModuleType:
    try:
        from .opencl import device
    except ImportError as error:
        raise UnavailableError(
            f'PyOpenCL cannot be imported ({error}). Run: pip install "fuseray[opencl]"'
        ) from None
    return device


_MODULES = {"cuda": _cuda, "opencl": _opencl}


def device_names(back_end: str) -> list[str]:
    count = 1 if back_end == "cpu" else _MODULES[back_end]().device_count()
    return [f"{back_end}:{ordinal}".removesuffix(":0") for ordinal in range(count)]


def _open(name: str) -> Device:
    back_end, colon, ordinal = name.partition(":")
    if back_end not in BACK_ENDS or (colon and not ordinal.isdecimal()):
        raise ValueError(
            f"unknown device {name!r}; use 'cpu', 'cuda', 'opencl', 'cuda:1' and so on"
        )
    try:
        present = device_names(back_end)
        if name not in present:
            raise UnavailableError(f"the devices of that kind are {present}")
        return (
            CpuDevice()
            if back_end == "cpu"
            else _MODULES[back_end]().open_device(name, int(ordinal or 0))
        )
    except UnavailableError as error:
        raise UnavailableError(f"device {name!r} is unavailable: {error}") from None


def _enrol(device: Device) -> Device:
    """Make a device known by its name, which is also all that a pickle of it holds."""
    copyreg.pickle(type(device), lambda each: (get_device, (each.name,)))
    if device.is_gpu and device.name not in opened:
        opened_gpus.append(device)
    return opened.setdefault(device.name, device)


def chosen_device() -> Device | None:
    """Return the default device, unless that has yet to be found."""
    return _thread_default.device or _process_default


def get_device(device: Device | str | None = None) -> Device:
    """Return the device of that name, or the default one for None."""
    if device is None:
        return _thread_default.device or _process_default or _choose_default()
    if isinstance(device, Device):
        return device
    if not isinstance(device, str):
        raise TypeError(f"a device is a name such as 'cpu' or a Device, not {device!r}")
    name = device.removesuffix(":0")
    if name not in opened:
        with _opening:
            if name not in opened:
                _enrol(_open(name))
    return opened[name]


def adopt_opencl(queue: object) -> Device:
    """Return a device that works in the context, and on the in-order queue, of other code.

    `queue` is a `pyopencl.CommandQueue`, or a `cl_command_queue` as an integer.
    """
    with _opening:
        return _enrol(_opencl().adopt(queue))


# As with the methods of `Array`, a public name on a low class is bound once, from above.
Device.from_opencl = staticmethod(adopt_opencl)


def _best() -> Device:
    with suppress(UnavailableError):
        return get_device("cuda")
    with suppress(UnavailableError):
        for ordinal in _opencl().default_ordinals():
            with suppress(UnavailableError):
                return get_device(f"opencl:{ordinal}")
    return get_device("cpu")


def _choose_default() -> Device:
    global _process_default
    chosen = os.environ.get("FUSERAY_DEVICE")
    _process_default = get_device(chosen) if chosen else _best()
    return _process_default


def devices() -> list[Device]:
    """Return every device that can be used. `fuseray info` tells why one is missing."""
    found = []
    for back_end in BACK_ENDS:
        with suppress(UnavailableError):
            for name in device_names(back_end):
                with suppress(UnavailableError):
                    found.append(get_device(name))
    return found


def set_default_device(device: Device | str) -> None:
    """Choose where the process creates arrays when no `device=` is given."""
    global _process_default
    _process_default = get_device(device)


@contextmanager
def default_device(device: Device | str | None = None) -> Iterator[Device]:
    """Return a context in which this thread creates its arrays on `device`.

    `with ... as` gives that `Device`.
    """
    before = _thread_default.device
    _thread_default.device = chosen = get_device(device)
    try:
        yield chosen
    finally:
        _thread_default.device = before


def synchronize(device: Device | str | None = None) -> None:
    """Wait for the work started on one device, or on all. Only timing needs this."""
    for each in tuple(opened.values()) if device is None else (get_device(device),):
        if not (device is None and each.is_forked()):
            each.synchronize()
