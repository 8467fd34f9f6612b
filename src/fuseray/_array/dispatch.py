"""Answer NumPy's functions and ufuncs with fuseray's, when they are given a fuseray array."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from .._devices.registry import default_device
from .._devices.tracing import note
from .._graph.loops import DTYPES
from . import cells
from .core import Array
from .creation import asarray

_FRIENDS = (Array, np.ndarray, np.generic)


def namespace() -> Any:
    return import_module("fuseray")


def meet_dask() -> None:
    """Dask has no hook for the types of its chunks, so it is told when it first touches one."""
    if "dask.array" in sys.modules:
        import_module("fuseray._dask").register_chunks()


def dask_token(array: Array) -> Any:
    from dask.tokenize import normalize_token

    meet_dask()
    return normalize_token(("fuseray", array._device.name, cells.to_numpy(array)))


@functools.cache
def _counterpart(function: Any) -> Any:
    """Return fuseray's function for one of NumPy's, or for a ufunc of `scipy.special`."""
    name = function.__name__
    module = getattr(function, "__module__", None) or "scipy.special"
    if isinstance(function, np.ufunc):
        module = "numpy" if getattr(np, name, None) is function else "scipy.special"
    package, *path = module.split(".")
    if (
        package not in ("numpy", "scipy")
        or getattr(sys.modules.get(module), name, None) is not function
    ):
        return None
    found = functools.reduce(lambda at, part: getattr(at, part, None), (*path, name), namespace())
    # Some names are NumPy's own functions, which would only lead back here.
    return None if found is function else found


def _converted(value: Any, convert: Callable[[Any], Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_converted(each, convert) for each in value)
    return convert(value)


def on_host(like: Array, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Call a function that fuseray lacks on copies. They are read-only, so no write is lost."""

    def down(value: Any) -> Any:
        if not isinstance(value, Array):
            return value
        host = cells.to_numpy(value)
        host.flags.writeable = False
        return host[()] if value._scalar else host

    def up(value: Any) -> Any:
        if type(value) is np.ndarray and value.dtype in DTYPES:
            return asarray(value, device=like._device)
        return value

    if like._device.is_gpu:
        note("host_fallbacks", function.__name__)
    options = {name: _converted(value, down) for name, value in options.items()}
    return _converted(function(*_converted(args, down), **options), up)


def _delivered(outputs: tuple[Any, ...], results: Any) -> Any:
    results = results if isinstance(results, tuple) else (results,)
    for out, result in zip(outputs, results, strict=True):
        if out is not None:
            out[...] = np.asarray(result) if isinstance(out, np.ndarray) else result
    done = tuple(
        result if out is None else out for out, result in zip(outputs, results, strict=True)
    )
    return done if len(done) > 1 else done[0]


def array_ufunc(
    self: Array, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    meet_dask()
    outputs = options.get("out", ())
    for each in (*inputs, *outputs):
        if isinstance(each, np.ma.MaskedArray) or (
            hasattr(each, "__array_ufunc__") and not isinstance(each, _FRIENDS)
        ):
            return NotImplemented
    ours = _counterpart(ufunc)
    function = getattr(ours, method, None) if ours else None
    if method == "at" and not isinstance(inputs[0], Array):
        function = None
    if function is None or (
        ufunc.__name__ in namespace().special.__all__ and np.iscomplexobj(inputs[0])
    ):
        options = options | ({"out": tuple(map(_host_copy, outputs))} if outputs else {})
        if method == "at" and isinstance(inputs[0], Array):
            changed = cells.to_numpy(inputs[0])
            on_host(self, ufunc.at, changed, *inputs[1:])
            inputs[0][...] = changed
            return None
        results = on_host(self, getattr(ufunc, method), *inputs, **options)
        return _delivered(outputs, results) if outputs else results
    staged = tuple(out if out is None else asarray(out, device=self._device) for out in outputs)
    if outputs:
        options = options | {"out": staged if len(staged) > 1 else staged[0]}
    with default_device(self._device):
        results = function(*inputs, **options)
    return (
        _delivered(outputs, results)
        if any(isinstance(out, np.ndarray) for out in outputs)
        else results
    )


def _host_copy(out: Any) -> Any:
    return out if out is None else np.array(out)


def array_function(
    self: Array, function: Any, types: Any, args: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    meet_dask()
    if not all(kind in (Array, np.ndarray) for kind in types):
        return NotImplemented
    ours, out = _counterpart(function), options.get("out")
    changes_numpy = function.__name__ in _IN_PLACE and args and isinstance(args[0], np.ndarray)
    if ours is None or changes_numpy or isinstance(out, np.ndarray):
        result = on_host(self, function, *args, **options)
        return out if isinstance(out, np.ndarray) else result
    with default_device(self._device):
        return ours(*args, **options)


_IN_PLACE = ("copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask")
