"""Open the pickles of version 0.1.0, which name private modules that are gone."""

from __future__ import annotations

import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import memory
from ._numpy import creation, ufunc
from ._numpy.indexing import grids
from ._numpy.statistics import quantiles
from ._runtime import kernel_cache, pool, tracing

_MOVED: dict[str, tuple[ModuleType, ...]] = {
    "_algorithms": (quantiles,),
    "_array": (),
    "_composed": (grids,),
    "_devices": (memory, pool, kernel_cache, tracing),
    "_functions": (ufunc, creation),
}
"""For each private package of 0.1.0, where to look for a name that `fuseray` itself lacks."""
_RENAMED = {"_named": "named"}


class _OldModules(MetaPathFinder, Loader):
    def __init__(self, package: ModuleType) -> None:
        self._package = package

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> ModuleSpec | None:
        top, _, rest = fullname.partition(".")
        is_old = top == "fuseray" and rest.partition(".")[0] in _MOVED
        return ModuleSpec(fullname, self, is_package=True) if is_old else None

    def exec_module(self, module: ModuleType) -> None:
        homes = _MOVED[module.__name__.split(".")[1]]

        def moved(name: str) -> Any:
            name = _RENAMED.get(name, name)
            for home in (self._package, *homes):
                if not name.startswith("__") and hasattr(home, name):
                    return getattr(home, name)
            raise AttributeError(f"{module.__name__} is gone, and so is its {name}")

        vars(module)["__getattr__"] = moved


def accept_old_names(package: ModuleType) -> None:
    # Being last, the finder is asked only for modules that do not exist.
    sys.meta_path.append(_OldModules(package))
