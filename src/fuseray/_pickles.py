"""Keep pickles readable when code moves.

A pickle names the module of each class and function in it. New ones name public modules, which
stay. Version 0.1.0 named private ones, and this finder answers for those that are gone.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MOVED = {
    "_algorithms": ("", "._numpy.statistics.quantiles"),
    "_array": ("",),
    "_composed": ("", "._numpy.indexing.grids"),
    "_devices": ("", ".memory", "._runtime.pool", "._runtime.kernel_cache", "._runtime.tracing"),
    "_functions": ("", "._numpy.ufunc", "._numpy.creation"),
}
"""For each private package of 0.1.0, the modules that now have what could be pickled of it."""
_RENAMED = {"_named": "named"}


def name_publicly(module: str, *things: Callable[..., Any]) -> None:
    """Let pickles name these classes and functions by the public module that has them."""
    for thing in things:
        thing.__module__ = module


class _OldModules(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: Any, target: Any = None) -> ModuleSpec | None:
        top, _, rest = fullname.partition(".")
        is_old = top == "fuseray" and rest.partition(".")[0] in _MOVED
        return ModuleSpec(fullname, self, is_package=True) if is_old else None

    def exec_module(self, module: ModuleType) -> None:
        homes = _MOVED[module.__name__.split(".")[1]]

        def moved(name: str) -> Any:
            name = _RENAMED.get(name, name)
            for home in map(import_module, ("fuseray" + each for each in homes)):
                if not name.startswith("__") and hasattr(home, name):
                    return getattr(home, name)
            raise AttributeError(f"{module.__name__} is gone, and so is its {name}")

        vars(module)["__getattr__"] = moved


def accept_old_names() -> None:
    # Being last, the finder is asked only for modules that do not exist.
    sys.meta_path.append(_OldModules())
