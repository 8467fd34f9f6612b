"""Tell by source line where the time went, what was compiled, and why the rest was not."""

from __future__ import annotations

import _thread
import ast
import linecache
import os
import re
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeAlias

from .python.facts import statements_in
from .python.isolation import Silence
from .python.rewrite import obstacle_of
from .python.scopes import Function, Loop, Scope
from .python.sources import is_installed, is_rewritten
from .sites import Site

Line: TypeAlias = tuple[str, int]

_INTERVAL = 0.002
_LEAST_SHARE, _LEAST_SECONDS = 0.01, 0.001
_OWN_ROW_SHARE = 0.2
"""A line of a Python loop that takes this much of the time is not added to the loop's row."""
_MOST_CALLERS = 8
_PYTHON, _COMPILING, _IMPORTING, _REST = "Python", "compiling", "importing", "all other lines"
_OURS = __name__.rpartition(".")[0]
_COMPILER_FUNCTIONS = frozenset({"_compile", "_load_compiler", "compile_file", "rewrite"})
_ADVICE = {
    "it loops over": "loop over a range, a list or an array",
    "it (works on|mostly handles|takes an item|assigns to an item)": "keep the data in arrays",
    "it goes back": "keep its integers within 64 bits, and its types the same",
    "`.*` calls itself": "write the recursion as a loop",
    "it has too little work each": "compile the loop around it too",
    "its types": "give its variables the same types each time",
    "it is too long": "split it",
    "its blocks": "move the inner ones to a function",
    "fuseray has a fault": "please report it",
    "NumPy would": "",
    "Python would": "",
    "": "move that out of the loop",
}


class Row(NamedTuple):
    filename: str
    line: int
    last_line: int
    seconds: float
    ran: str
    """"compiled, 1 core", "compiled, all cores", "Python", or "in" and a library's name."""
    why: str


class Profile:
    """Samples the thread that enters it. It prints as a table, and has the table's `rows`."""

    def __init__(self, sites: Sequence[Site] = ()) -> None:
        """These sites are reported however little time they take."""
        self._asked = sites
        self._seconds: dict[tuple[str, tuple[Line, ...]], float] = defaultdict(float)
        """By what was running, and the user's lines on the stack from the innermost one."""
        self._codes: dict[int, CodeType] = {}
        self._included: set[str] = set()
        self._is_done = threading.Event()

    def __enter__(self) -> Profile:
        # `threading` is not to list it, since a program may wait for all that it lists.
        _thread.start_new_thread(self._watch, (threading.get_ident(), sys._getframe(1)))
        # A sampler that waits for the GIL would mostly meet the lines that let go of it.
        self._switch_interval = sys.getswitchinterval()
        sys.setswitchinterval(min(self._switch_interval, _INTERVAL / 40))
        return self

    def __exit__(self, *_: object) -> None:
        self._is_done.set()
        sys.setswitchinterval(self._switch_interval)

    def _watch(self, thread: int, outermost: FrameType) -> None:
        last = time.perf_counter()
        while not self._is_done.wait(_INTERVAL):
            frame, now = sys._current_frames().get(thread), time.perf_counter()
            self._seconds[self._sample(frame, outermost)] += now - last
            last = now

    def _sample(
        self, frame: FrameType | None, outermost: FrameType
    ) -> tuple[str, tuple[Line, ...]]:
        ran, lines = _PYTHON, list[Line]()
        while frame and frame is not outermost and len(lines) < _MOST_CALLERS:
            code, module = frame.f_code, str(frame.f_globals.get("__name__"))
            if is_rewritten(code):
                self._included.add(code.co_filename)
            is_users = code.co_filename != "<string>" and not is_installed(code.co_filename)
            if is_users or code.co_filename in self._included:
                self._codes[id(code)] = code
                lines.append((code.co_filename, frame.f_lineno or code.co_firstlineno))
            elif lines or code.co_filename == "<string>":
                pass
            elif not module.startswith(_OURS):
                is_import = code.co_filename.startswith("<frozen importlib")
                ran = _IMPORTING if is_import else "in " + module.partition(".")[0]
            elif code.co_name in _COMPILER_FUNCTIONS:
                return _COMPILING, ()
            elif module == Site.__module__:
                ran = _PYTHON  # What a region calls is a part of it.
            frame = frame.f_back
        return ran, () if ran == _IMPORTING else tuple(lines)

    def _spent(self, what: str) -> float:
        return sum(seconds for (ran, _), seconds in list(self._seconds.items()) if ran == what)

    @property
    def compile_seconds(self) -> float:
        return self._spent(_COMPILING)

    @property
    def rows(self) -> list[Row]:
        """The regions, Python loops and other lines that took a hundredth of the time or more."""
        constants = (each for code in list(self._codes.values()) for each in code.co_consts)
        table = _Table({*self._asked, *(each for each in constants if type(each) is Site)})
        samples = {key: seconds for key, seconds in list(self._seconds.items()) if key[1]}
        return table.rows(samples, self._asked)

    def __repr__(self) -> str:
        rows = self.rows
        places = [
            f"{os.path.basename(row.filename)}:{row.line}"
            + (f"-{row.last_line}" if row.last_line > row.line else "")
            for row in rows
        ]
        widths = [
            max(map(len, each)) for each in (["lines", *places], ["ran as", *(r.ran for r in rows)])
        ]

        def line(seconds: str, place: str, ran: str, source: str) -> str:
            return f"{seconds:>7}  {place:<{widths[0]}}  {ran:<{widths[1]}}  {source}"

        lines = [line("seconds", "lines", "ran as", "source")]
        for row, place in zip(rows, places, strict=True):
            source = linecache.getline(row.filename, row.line).strip()
            source = source if len(source) <= 60 else source[:57] + "..."
            lines.append(line(_in_seconds(row.seconds), place, row.ran, source))
            lines += [f"{'':9}^ {row.why}"] if row.why else []
        totals = {each: self._spent(each) for each in (_COMPILING, _IMPORTING)}
        rest = (
            sum(list(self._seconds.values())) - sum(totals.values()) - sum(r.seconds for r in rows)
        )
        for name, seconds in {_REST: rest, **totals}.items():
            lines += [f"{_in_seconds(seconds):>7}  {name}"] if seconds >= _LEAST_SECONDS else []
        return "\n".join(lines)


def _in_seconds(seconds: float) -> str:
    return f"{seconds:.3f}" if seconds >= _LEAST_SECONDS else "<0.001"


class _Table:
    """Turns samples into rows. A row with no seconds stands for its place until they are added."""

    def __init__(self, sites: Iterable[Site]) -> None:
        self._sites: dict[Line, list[Site]] = defaultdict(list)
        self._left: dict[Line, str] = {}
        """Why Python runs a line in the midst of compiled code."""
        self._loops: dict[str, list[tuple[Loop, Scope]]] = {}
        for site in sorted(sites, key=lambda each: (each.generation, -each.entries)):
            self._sites[site.region.scope.filename, site.line].append(site)
            for reason in (each for variant in site.variants for each in variant.record.left):
                self._left[reason.filename, reason.line] = reason.text

    def rows(
        self, samples: dict[tuple[str, tuple[Line, ...]], float], asked: Sequence[Site]
    ) -> list[Row]:
        total, by_line = sum(samples.values()), defaultdict[Any, float](float)
        for (ran, lines), spent in samples.items():
            by_line[ran, lines[0]] += spent
        seconds, wanted = defaultdict[Row, float](float), set[Row | None]()
        for (ran, lines), spent in samples.items():
            row = self._compiled(lines[0]) if ran == _PYTHON else None
            if row is None:
                row = self._single(lines[0], ran)
                if ran == _PYTHON and lines[0] not in self._left:
                    loop = next(filter(None, map(self._python_loop, lines)), None)
                    is_header = loop and loop[:2] == lines[0]
                    if by_line[ran, lines[0]] >= _OWN_ROW_SHARE * total and not is_header:
                        wanted.add(loop if loop and not self._compiled(loop[:2]) else None)
                    else:
                        row = loop or row
            seconds[row] += spent
        least = max(_LEAST_SHARE * total, _LEAST_SECONDS)
        wanted |= {row for row, spent in seconds.items() if spent >= least}
        # A loop that has become too quick to meet a sample is still what its author looks for.
        loops = (line for line, sites in self._sites.items() if sites[0].region.is_loop)
        wanted |= {self._compiled(line) for line in loops if not self._sites[line][0].generation}
        if asked:
            wanted |= self._all_that_ran(asked, {row[:2] for row in wanted if row})
        return sorted(row._replace(seconds=seconds[row]) for row in wanted if row)

    def _all_that_ran(self, sites: Sequence[Site], shown: set[Line]) -> set[Row | None]:
        rows: set[Row | None] = {self._single(e, _PYTHON) for e in self._left.keys() - shown}
        for site in sites:
            line, scope = (site.region.scope.filename, site.line), site.region.scope
            if site.entries:
                rows.add(self._compiled(line))
            elif site.reason and site.region.is_loop and not self._compiled(line):
                rows.add(self._python_loop(line))
            for loop, own in self._loops_of(line[0]):
                is_inside = own.name == scope.name and loop.lineno < line[1] <= _end(loop)
                if is_inside and not site.generation and obstacle_of(loop, own):
                    rows.add(self._python_loop((line[0], loop.lineno)))
        return rows

    def _compiled(self, line: Line) -> Row | None:
        for site in self._sites.get(line, ()):
            if site.entries:
                records = [variant.record for variant in site.variants]
                stop = max((record.stop or 0 for record in records), default=0)
                cores = "all cores" if any(each.is_parallel for each in records) else "1 core"
                is_on_gpu = any(each.placement and each.placement.is_on_gpu for each in records)
                ran = f"compiled, {'GPU' if is_on_gpu else cores}"
                return Row(*line, _end(site.region.statements[stop - 1]), 0, ran, "")
        return None

    def _single(self, line: Line, ran: str) -> Row:
        why = self._left.get(line)
        return Row(
            *line, line[1], 0, ran, f"the compiled loop has Python run this: {why}" if why else ""
        )

    def _python_loop(self, line: Line) -> Row | None:
        """Return the row of the innermost loop around a line."""
        filename, number = line
        for loop, scope in reversed(self._loops_of(filename)):
            if loop.lineno <= number <= _end(loop):
                why = self._why_not(loop, scope)
                return Row(filename, loop.lineno, _end(loop), 0, _PYTHON, why)
        return None

    def _why_not(self, loop: Loop, scope: Scope) -> str:
        if obstacle := obstacle_of(loop, scope):
            return _with_advice(obstacle)
        sites = self._sites.get((scope.filename, loop.lineno), [])
        reason = next((site.reason for site in sites if site.reason), None)
        if isinstance(reason, str):
            return _with_advice(reason)
        if reason is not None:
            is_here = loop.lineno <= reason.line <= _end(loop) or reason.filename == scope.filename
            where = "line " if is_here else f"{os.path.basename(reason.filename)}:"
            return f"{where}{reason.line}: {_with_advice(reason.text)}"
        if any(site.entries for site in sites):
            return "these turns came before it was compiled, or after one of its checks had failed"
        return "it has too little work that compiling could save" if sites else ""

    def _loops_of(self, filename: str) -> list[tuple[Loop, Scope]]:
        if filename not in self._loops:
            try:
                with Silence():
                    module = ast.parse("".join(linecache.getlines(filename)))
            except (SyntaxError, ValueError):
                module = ast.Module([], [])  # A cell with IPython's own syntax.
            self._loops[filename] = list(_loops_in(module, Scope(module, filename)))
        return self._loops[filename]


def _loops_in(node: ast.AST, scope: Scope) -> Iterator[tuple[Loop, Scope]]:
    for each in statements_in(node):
        if isinstance(each, Loop):
            yield each, scope
        inner = Scope(each, scope.filename, scope) if isinstance(each, Function) else scope
        yield from _loops_in(each, inner)


def _end(statement: ast.stmt) -> int:
    return statement.end_lineno or statement.lineno


def _with_advice(reason: str) -> str:
    advice = next(advice for start, advice in _ADVICE.items() if re.match(start, reason))
    return f"{reason}; {advice}" if advice and ";" not in reason else reason
