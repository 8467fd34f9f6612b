"""The threads that help to run a CPU kernel. A call through ctypes releases the GIL."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Any


def usable_cores() -> int:
    """Return `FUSERAY_THREADS`, else the cores that affinity and a container's quota allow."""
    if chosen := os.environ.get("FUSERAY_THREADS"):
        if not chosen.isdecimal() or int(chosen) < 1:
            raise ValueError(f"FUSERAY_THREADS must be a positive whole number, not {chosen!r}")
        return int(chosen)
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    try:
        with open("/sys/fs/cgroup/cpu.max") as limits:
            quota, period = map(int, limits.read().split())
    except (OSError, ValueError):
        return cores
    return min(cores, -(-quota // period))


class _Job:
    """One launch. It keeps the code and memory alive for as long as any thread is inside it."""

    def __init__(self, function: Any, arguments: Any, memory: object) -> None:
        self.function, self.arguments, self.memory = function, arguments, memory
        self.is_open = True
        self.helpers: list[threading.Lock] = []

    def help(self) -> None:
        busy = threading.Lock()
        with busy:
            self.helpers.append(busy)
            if self.is_open:
                self.function.call(self.arguments)

    def finish(self) -> None:
        """Wait for the helpers that have started. Later ones find the job closed."""
        self.is_open = False
        for busy in self.helpers:
            with busy:
                pass
        self.memory = None


class Workers:
    def __init__(self) -> None:
        self.count = usable_cores()
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        self._started = 0

    def _serve(self) -> None:
        while True:
            self._jobs.get().help()

    def _start(self, helpers: int) -> None:
        # No thread starts past a container's limit, or while Python exits. Fewer do the same work.
        with suppress(RuntimeError):
            while self._started < helpers:
                threading.Thread(target=self._serve, name="fuseray-worker", daemon=True).start()
                self._started += 1

    def run(self, function: Any, arguments: Any, threads: int, memory: object) -> None:
        """Call `function` on up to `threads` threads, this one among them."""
        helpers = min(threads, self.count) - 1
        if helpers <= 0:
            function.call(arguments)
            return
        if self._started < helpers:
            self._start(helpers)
            helpers = self._started
        job = _Job(function, arguments, memory)
        try:
            for _ in range(helpers):
                self._jobs.put(job)
            function.call(arguments)
            job.finish()
        except BaseException:
            # Ctrl-C may come during the wait too, and no helper must be left writing.
            job.finish()
            raise
