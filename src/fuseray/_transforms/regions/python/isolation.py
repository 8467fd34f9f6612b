"""The compiler works in the midst of a program. Keep its warnings and imports out of that."""

from __future__ import annotations

import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from types import ModuleType


class Silence:
    """Drops this thread's warnings, and notes whether there were any.

    `catch_warnings` would drop those of other threads too, and make Python forget which warnings it
    has already shown.
    """

    has_warned = False

    def __enter__(self) -> Silence:
        self._thread = threading.get_ident()
        # From Python 3.14 on, each context may have filters of its own.
        present = vars(warnings).get("_get_filters")
        self._filters = present() if present else vars(warnings)["filters"]
        self._filter = "ignore", self, Warning, None, 0
        self._filters.insert(0, self._filter)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(ValueError):
            self._filters.remove(self._filter)

    def match(self, message: str) -> bool:
        """It stands in the filter where a pattern for the message would."""
        is_ours = threading.get_ident() == self._thread
        self.has_warned |= is_ours
        return is_ours


class _State(threading.local):
    is_compiling = False


state = _State()
_shadowed: set[str] = set()
"""The standard modules for which the program's folder has files of its own, such as `random.py`."""
_set_aside: dict[str, ModuleType] = {}
_usual_path: list[str] = []
_compilers: list[None] = []
"""It has an item for each thread that is compiling."""


def give_way_to(folder: str) -> None:
    """Let the program import its own `token.py` or `copy.py`, while the compiler uses Python's."""
    _usual_path[:] = sys.path[1:]
    with suppress(OSError):
        names = {entry.removesuffix(".py") for entry in os.listdir(folder)}
        for name in (names & sys.stdlib_module_names) - {"encodings"}:
            loaded = getattr(sys.modules.get(name), "__spec__", None)
            own, usual = (PathFinder.find_spec(name, path) for path in ([folder], _usual_path))
            is_other = own and usual and own.origin not in (None, usual.origin)
            if is_other and (loaded is None or loaded.has_location):
                _shadowed.add(name)
    _exchange_modules()


def _exchange_modules() -> None:
    names = [name for name in list(sys.modules) if name.partition(".")[0] in _shadowed]
    present = {name: sys.modules.pop(name) for name in names}
    sys.modules.update(_set_aside)
    _set_aside.clear()
    _set_aside.update(present)


@contextmanager
def compiling() -> Iterator[None]:
    """Run the compiler's own code, which may import what it needs."""
    was_compiling, state.is_compiling = state.is_compiling, True
    _compilers.append(None)
    try:
        if _shadowed and len(_compilers) == 1:
            _exchange_modules()
            sys.path[:0] = _usual_path
        yield
    finally:
        state.is_compiling = was_compiling
        if _shadowed and len(_compilers) == 1:
            del sys.path[: len(_usual_path)]
            _exchange_modules()
        _compilers.pop()
