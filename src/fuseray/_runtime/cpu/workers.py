"""The threads that help to run a CPU kernel. A call through ctypes releases the GIL."""

from __future__ import annotations

import _thread
import functools
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any

from .. import forks, locks
from . import system, team

_PATIENCE = 500
"""How often an idle helper looks for the next launch before it sleeps: for under a millisecond."""


def usable_cores() -> int:
    """Return `FUSERAY_THREADS`, else the cores that affinity and a container's quota allow."""
    if chosen := os.environ.get("FUSERAY_THREADS"):
        if not chosen.isdecimal() or int(chosen) < 1:
            raise ValueError(f"FUSERAY_THREADS must be a positive whole number, not {chosen!r}")
        return int(chosen)
    return system.allowed_cores()


def side_by_side(work: Callable[[str], bytes], sources: Collection[str]) -> list[bytes]:
    results: Iterator[bytes] = map(work, sources)
    if len(sources) > 1:
        # No thread starts past a container's limit, or while Python exits.
        with suppress(RuntimeError):
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(usable_cores()) as threads:
                results = threads.map(work, sources)
    # A failed compile is raised only here, so it is not taken for that and tried again.
    return list(results)


class Workers:
    """Any thread may launch, with no lock. While the helpers serve one, the others work alone."""

    def __init__(self) -> None:
        self.count = usable_cores()
        self.board = team.new_board()
        self._code: team.Code | None = None
        self._reset()
        forks.in_child(self._reset)

    def _reset(self) -> None:
        team.clear(self.board)
        self._started, self._starting = 0, locks.RLock()

    @property
    def code(self) -> team.Code:
        if self._code is None:
            with forks.llvm_lock:
                self._code = self._code or team.Code()
        return self._code

    def start(self, helpers: int) -> None:
        """See that there are that many helpers. If no more threads can start, fewer do the work."""
        if self._started >= helpers:
            return
        code = self.code
        with suppress(RuntimeError), self._starting:
            while self._started < helpers:
                # `threading` is not to list it, since a program may wait for all that it lists.
                _thread.start_new_thread(self._serve, (code,))
                self._started += 1

    def _serve(self, code: team.Code) -> None:
        """It never returns, so its frame keeps the code and the board while Python exits."""
        code.help(self.board, _PATIENCE)

    def run(self, function: Any, arguments: Any, threads: int) -> None:
        """Call `function` on this thread, and on others if there is work for several."""
        helpers = min(threads, self.count) - 1
        if helpers <= 0:
            function.call(arguments)
            return
        self.start(helpers)
        self.code.lead(self.board, function.call, arguments)


@functools.cache
def shared_workers() -> Workers:
    """Return the helpers that kernels and regions share."""
    return Workers()
