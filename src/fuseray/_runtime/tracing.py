"""Count what the devices are asked to do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from . import forks, locks

active: list[Trace] = []
"""The open traces. A hot path looks here before it calls `note`."""
_counting = locks.RLock()
forks.release_in_child(_counting)


class Trace:
    """The launches, compiles, host waits and host fallbacks of a `with trace()` block."""

    def __init__(self) -> None:
        self._events: Counter[tuple[str, str]] = Counter()

    def add(self, kind: str, subject: str, count: int = 1) -> None:
        self._events[kind, subject] += count

    def _total(self, kind: str) -> int:
        return sum(count for (event, _), count in list(self._events.items()) if event == kind)

    @property
    def launches(self) -> int:
        """Kernels started."""
        return self._total("launches")

    @property
    def regions(self) -> int:
        """Times that compiled regions were entered, under `jit` or `fuseray run`."""
        return self._total("regions")

    @property
    def replays(self) -> int:
        """Times that recorded launches were repeated. Those count as `launches` too."""
        return self._total("replays")

    @property
    def compiles(self) -> int:
        """Kernels that were in neither the memory cache nor the disk cache."""
        return self._total("compiles")

    @property
    def waits(self) -> int:
        """Times that the host waited for a device other than the CPU."""
        return self._total("waits")

    @property
    def host_fallbacks(self) -> int:
        """Times that a device's data was sent to the host to be worked on there."""
        return self._total("host_fallbacks")

    def __repr__(self) -> str:
        rows = []
        for kind in ("launches", "compiles", "waits", "host_fallbacks", "regions", "replays"):
            if kind == "replays" and not self.replays:
                continue
            rows.append(f"{kind:<16}{self._total(kind):>8}")
            rows += [
                f"{'':<16}{count:>8}  {subject}"
                for (event, subject), count in self._events.most_common()
                if event == kind
            ]
        return "\n".join(rows)


@contextmanager
def trace() -> Iterator[Trace]:
    started = Trace()
    active.append(started)
    try:
        yield started
    finally:
        active.remove(started)


def note(kind: str, subject: str, count: int = 1) -> None:
    if active and count:
        with _counting:
            for each in active.copy():
                each.add(kind, subject, count)
