"""NumPy code as fused kernels, compiled at run time for CPUs and GPUs."""

import builtins as _builtins
import os as _os
import sys as _sys
import typing as _typing
from importlib import import_module as _import_module

_MODULES = (
    "cache", "fft", "image", "interpolate", "io", "lang", "lib", "linalg", "memory", "nn", "plot",
    "polynomial", "random", "signal", "sparse", "spatial", "special", "testing", "vision",
)  # fmt: skip


def _is_the_command() -> _builtins.bool:
    """Tell whether this process is `fuseray ...` or `python -m fuseray ...`, and is starting."""
    program = _sys.argv[0] if _sys.argv else ""
    if program == "-m":
        program = _sys.orig_argv[-len(_sys.argv)].removeprefix("-m")
    return _os.path.basename(program) in ("fuseray", "fuseray.exe")


if _typing.TYPE_CHECKING:
    from . import fft as fft
    from . import image as image
    from . import interpolate as interpolate
    from . import io as io
    from . import linalg as linalg
    from . import nn as nn
    from . import plot as plot
    from . import polynomial as polynomial
    from . import random as random
    from . import signal as signal
    from . import sparse as sparse
    from . import spatial as spatial
    from . import testing as testing
    from . import vision as vision
    from ._api import *  # noqa: F403
    from ._api import __array_api_version__ as __array_api_version__
    from ._api import __array_namespace_info__ as __array_namespace_info__
    from ._version import __version__ as __version__
    from .linalg._polyfit import polyfit as polyfit
else:

    def __getattr__(name: str) -> object:
        if name.startswith("_") and not name.startswith(("__a", "__v")):
            raise AttributeError(f"module 'fuseray' has no attribute {name!r}")
        from . import _api, _numpy_names  # noqa: F401

        # A subject is imported when it is first used, which keeps `import fuseray` quick.
        if name in _MODULES:
            return _import_module("." + name, __name__)
        if name == "polyfit":
            return _import_module(".linalg._polyfit", __name__).polyfit
        return globals()[name] if name in globals() else _numpy_names.numpys_own(__name__, name)

    # `fuseray run` starts without the arrays, and without NumPy: a script may first set variables
    # of the environment that NumPy reads.
    if not _is_the_command():
        from . import _api  # noqa: F401
