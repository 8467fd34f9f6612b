"""Tell by source line where the time went, what was compiled, and why the rest was not."""

from __future__ import annotations

import ast
import linecache
import os
import sys
import threading
import time
from collections import Counter
from types import FrameType
from typing import Any, NamedTuple

from .python.sources import is_installed
from .sites import Policy, Site

_INTERVAL = 0.002
_LEAST_SHARE = 0.005
_COMPILING = "", 0


class Row(NamedTuple):
    filename: str
    line: int
    last_line: int
    seconds: float
    ran: str
    """"compiled, 1 core", "compiled, all cores" or "Python"."""
    why: str


class Profile:
    """Samples the thread that enters it. It prints as a table, and has the table's `rows`."""

    def __init__(self, policy: Policy) -> None:
        assert policy.sites is not None
        self._sites, self._obstacles = policy.sites, policy.obstacles
        self._seconds: Counter[tuple[str, int]] = Counter()
        self._is_done = threading.Event()

    def __enter__(self) -> Profile:
        self._watcher = threading.Thread(
            None, self._watch, args=[threading.get_ident()], daemon=True
        )
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_done.set()
        self._watcher.join()

    def _watch(self, thread: int) -> None:
        last = time.perf_counter()
        while not self._is_done.wait(_INTERVAL):
            place, now = _place(sys._current_frames().get(thread)), time.perf_counter()
            if place:
                self._seconds[place] += now - last  # type: ignore[assignment]
            last = now

    @property
    def compile_seconds(self) -> float:
        return self._seconds[_COMPILING]

    @property
    def rows(self) -> list[Row]:
        """Each region that was compiled or refused, and each other line that took time."""
        seconds = {place: spent for place, spent in self._seconds.items() if place != _COMPILING}
        least = _LEAST_SHARE * sum(seconds.values())
        rows: dict[tuple[str, int, str], Row] = {}

        def add(filename: str, first: int, last: int, ran: str, why: str) -> None:
            spent = seconds.pop((filename, first), 0.0)
            rows.setdefault((filename, first, ran), Row(filename, first, last, spent, ran, why))

        for site in sorted(self._sites, key=lambda each: not each.entries):
            filename, statements = site.region.scope.filename, site.region.statements
            records = [variant.record for variant in site.variants]
            if site.entries:
                stops = [record.stop for record in records if record.stop is not None]
                last = statements[max(stops, default=0) - 1].end_lineno or site.line
                cores = "all cores" if any(each.is_parallel for each in records) else "1 core"
                add(filename, site.line, last, f"compiled, {cores}", "")
            elif site.reason and isinstance(statements[0], ast.For | ast.While):
                add(filename, site.line, site.line, "Python", _in_words(site.reason, site))
            left = [each for record in records for each in record.left]
            if site.reason and not isinstance(site.reason, str):
                left.append(site.reason)
            for reason in left:
                add(reason.filename, reason.line, reason.line, "Python", reason.text)
        for (filename, line), why in self._obstacles.items():
            add(filename, line, line, "Python", why)
        for (filename, line), spent in list(seconds.items()):
            if spent >= least:
                add(filename, line, line, "Python", self._why_not(filename, line))
        return sorted(rows.values())

    def _why_not(self, filename: str, line: int) -> str:
        for site in reversed(self._sites):
            last = site.region.statements[-1].end_lineno or 0
            if site.region.scope.filename == filename and site.line <= line <= last:
                if isinstance(site.reason, str):
                    return site.reason
                if site.entries:
                    return "it ran before its region was compiled, or after that had left"
                if not site.reason:
                    return "too little work that compiling could save"
        return ""

    def __repr__(self) -> str:
        lines = [f"{'seconds':>8}  {'lines':<24}{'ran as':<21}source, and why it was not compiled"]
        for row in self.rows:
            span = f"{row.line}-{row.last_line}" if row.last_line > row.line else row.line
            place = f"{os.path.basename(row.filename)}:{span}"
            source = linecache.getline(row.filename, row.line).strip()
            lines.append(f"{row.seconds:8.3f}  {place:<23} {row.ran:<21}{source[:60]}")
            lines += [f"{'':55}^ {row.why}"] if row.why else []
        return "\n".join([*lines, f"{self.compile_seconds:8.3f}  compiling and loading"])


def _in_words(reason: Any, site: Site) -> str:
    if isinstance(reason, str):
        return reason
    return reason.text if reason.line == site.line else f"because of line {reason.line}"


def _place(frame: FrameType | None) -> tuple[str, int] | None:
    """Return the innermost line of the user's code."""
    while frame:
        if frame.f_code in (Site._compile.__code__, Site._load_compiler.__code__):
            return _COMPILING
        name = frame.f_code.co_filename
        if not is_installed(name) and name != "<string>":
            return name, frame.f_lineno or 0
        frame = frame.f_back
    return None
