"""Let every public name of NumPy's that fuseray does not define be NumPy's own.

`fuseray.ma`, `fuseray.nditer` and `from fuseray.typing import NDArray` all work that way. Given
fuseray's arrays, NumPy's functions work on the host; see `_array/interop/dispatch.py`.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def _counterpart(module: str) -> str:
    return "numpy" + module.removeprefix("fuseray")


def numpys_own(module: str, name: str) -> Any:
    """Do the work of `__getattr__` for one of fuseray's modules."""
    theirs = import_module(_counterpart(module))
    if name.startswith("_") or not hasattr(theirs, name):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return getattr(theirs, name)


class _Modules(Loader):
    """Imports NumPy's module where fuseray has none of that name."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith("fuseray.") or "._" in name:
            return None
        parent = name.rpartition(".")[0]
        found = (each.find_spec(name, path) for each in sys.meta_path if each is not self)
        if sys.modules[parent].__name__ == parent and any(found):
            return None
        try:
            return find_spec(_counterpart(name)) and ModuleSpec(name, self)
        except ModuleNotFoundError:
            return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_counterpart(module.__name__))


def offer_numpys_modules() -> None:
    # Python's own finder would load the files of `numpy.ma` a second time for `fuseray.ma.core`.
    sys.meta_path.insert(0, _Modules())
