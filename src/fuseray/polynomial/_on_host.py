"""NumPy's functions for series, which overlook the axes of points that are not its own array."""

from __future__ import annotations

import functools
import sys
from types import FunctionType, ModuleType
from typing import Any

from .._array.interop.dispatch import call_on_host
from .._numpy.delegation.foreign import device_of
from .._numpy_names import numpys_own


@functools.cache
def host_name(module: str, name: str) -> Any:
    """Like `numpys_own`, but a function is given NumPy's arrays, and returns fuseray's."""
    found = numpys_own(module, name)
    if not isinstance(found, FunctionType):
        return found

    @functools.wraps(found)
    def function(*args: Any, **options: Any) -> Any:
        return call_on_host(found, args, options, device_of(args, options), converts_results=True)

    function.__module__ = module
    return function


def host_module(name: str) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    vars(module)["__getattr__"] = functools.partial(host_name, name)
    return module
