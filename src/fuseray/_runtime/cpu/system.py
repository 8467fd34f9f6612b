"""How many cores and how much memory the operating system lets this process have."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from collections.abc import Iterator
from contextlib import suppress


def _words(*path: str) -> list[str]:
    with open(os.path.join(*path)) as file:
        return file.read().split()


def _control_groups(controller: str, process: str) -> Iterator[str]:
    """Yield the folders of Linux's control groups that a process is in, and of their parents.

    Version 1 has a tree for each controller. Version 2 has one tree, listed under no name.
    """
    try:
        with open(f"{process}/cgroup") as groups, open(f"{process}/mountinfo") as mounts:
            memberships = [line.rstrip("\n").split(":", 2) for line in groups]
            mounted = [line.split() for line in mounts if " - cgroup" in line]
    except (OSError, ValueError):
        return
    paths = {name: path for _, names, path in memberships for name in names.split(",")}
    for fields in mounted:
        root, folder, options = fields[3].rstrip("/"), fields[4], fields[-1].split(",")
        tree = controller if controller in options else "" if "cgroup2" in fields else None
        if tree is None or tree not in paths:
            continue
        yield folder
        # A container may be shown only the part of the tree below `root`.
        if paths[tree].startswith(root + "/") and ".." not in paths[tree].split("/"):
            for name in filter(None, paths[tree].removeprefix(root).split("/")):
                folder = os.path.join(folder, name)
                yield folder


def core_quotas(process: str = "/proc/self") -> Iterator[int]:
    """Yield each limit on processor time as a number of cores. No limit reads "max" or -1."""
    for folder in _control_groups("cpu", process):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = (int(word) for name in files for word in _words(folder, name))
                if quota > 0:
                    yield -(-quota // period)


def memory_quotas(process: str = "/proc/self") -> Iterator[int]:
    for folder in _control_groups("memory", process):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                (limit,) = _words(folder, name)
                yield int(limit)


@functools.cache
def _least_core_quota() -> int:
    return min(core_quotas(), default=sys.maxsize)


def allowed_cores() -> int:
    """Return the cores that affinity and a container's quota allow."""
    affinity = getattr(os, "sched_getaffinity", None)
    return min(len(affinity(0)) if affinity else os.cpu_count() or 1, _least_core_quota())


def _physical_memory() -> tuple[int, int | None]:
    """Return the machine's bytes, and how many are free if the system tells."""
    if sys.platform == "win32":
        # MEMORYSTATUSEX is eight words: its own size, the total, what is available, and others.
        status = (ctypes.c_uint64 * 8)(64)
        if not ctypes.windll.kernel32.GlobalMemoryStatusEx(status):
            raise ctypes.WinError()
        return status[1], status[2]
    page, tells_free = os.sysconf("SC_PAGE_SIZE"), "SC_AVPHYS_PAGES" in os.sysconf_names
    free = page * os.sysconf("SC_AVPHYS_PAGES") if tells_free else None
    return page * os.sysconf("SC_PHYS_PAGES"), free


def total_memory() -> int:
    return min([_physical_memory()[0], *memory_quotas()])


def free_memory() -> int | None:
    return _physical_memory()[1]
