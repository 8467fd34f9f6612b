"""Answer NumPy's functions and ufuncs with fuseray's, when they are given a fuseray array."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..._graph.typed_ops import DTYPES
from ..._runtime.base import Device
from ..._runtime.registry import default_device
from ..._runtime.tracing import note
from .. import cells
from ..callers import forwards_calls
from ..core import Array
from ..creation import asarray
from ..views import restrided
from .dask_chunks import register_if_dask_is_loaded

forwards_calls(__name__)

_Result = TypeVar("_Result")
_SCALARS = frozenset(dtype.type for dtype in DTYPES)
_KNOWN_TYPES = (Array, np.ndarray, np.generic)

reflected_methods: dict[Any, Callable[[Array, Any], Array]] = {}
"""For NumPy's ufuncs of two operands, fuseray's with those exchanged. Each ufunc adds its own."""


@functools.cache
def _counterpart(package_of_ours: Any, function: Any) -> Any:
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
    found = functools.reduce(
        lambda at, part: getattr(at, part, None), (*path, name), package_of_ours
    )
    # Some names are NumPy's own functions, which would only lead back here.
    return None if found is function else found


def each_leaf(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Convert what lies in nested lists, tuples and dictionaries."""
    if isinstance(value, dict):
        return {key: each_leaf(each, convert) for key, each in value.items()}
    if isinstance(value, list | tuple):
        leaves = [each_leaf(each, convert) for each in value]
        return getattr(value, "_make", list if isinstance(value, list) else tuple)(leaves)
    return convert(value)


def _read_only_copy(value: Any) -> Any:
    if not isinstance(value, Array):
        return value
    host = cells.to_numpy(value)
    host.flags.writeable = False
    return host[()] if value._scalar else host


def on_copies(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Wrap a function of NumPy's that only reads fuseray's arrays."""

    @functools.wraps(function, assigned=("__name__", "__qualname__"), updated=())
    def wrapped(*args: Any, **options: Any) -> _Result:
        return function(*each_leaf(args, _read_only_copy), **each_leaf(options, _read_only_copy))

    wrapped.__module__ = "fuseray"
    wrapped.__doc__ = f"Call NumPy's `{function.__name__}` on copies of the arrays."
    return wrapped


def call_on_host(
    function: Callable[..., Any],
    args: Any,
    options: Any,
    device: Device | None,
    converts_results: bool,
) -> Any:
    """Call a function with NumPy's arrays in place of fuseray's, which are on `device`.

    They share the CPU's memory, and are read-only copies of a GPU's, so no write is lost. With
    `converts_results`, new arrays of numbers in the result become fuseray's.
    """
    pairs: list[tuple[Any, NDArray[Any]]] = []

    def to_numpy(value: Any) -> Any:
        if isinstance(value, Array):
            pairs.append((value, host := np.asarray(value)))
            return host[()] if value._scalar else host
        return value

    def from_numpy(value: Any) -> Any:
        if type(value) is not np.ndarray:
            return value
        for array, host in pairs:
            if value is host:
                return array
            if np.may_share_memory(value, host):
                return _same_view(value, host, array)
        return (
            asarray(value, device=device) if converts_results and value.dtype in DTYPES else value
        )

    if device is not None and device.is_gpu:
        note("host_fallbacks", function.__name__)
    return each_leaf(
        function(*each_leaf(args, to_numpy), **each_leaf(options, to_numpy)), from_numpy
    )


def _same_view(view: NDArray[Any], host: NDArray[Any], array: Array) -> Any:
    """Return the view of an array that NumPy has made of `host`, or NumPy's if there is none."""
    size = host.itemsize
    skip, *strides = steps = view.ctypes.data - host.ctypes.data, *view.strides
    if view.dtype != host.dtype or host.strides != array.strides or any(n % size for n in steps):
        return view
    writeable = view.flags.writeable or array.device.is_gpu
    return restrided(array, view.shape, tuple(n // size for n in strides), skip // size, writeable)


def on_host(like: Array, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Call a function that fuseray lacks."""
    return call_on_host(function, args, options, like._device, converts_results=True)


def _delivered(outputs: tuple[Any, ...], results: Any) -> Any:
    results = results if isinstance(results, tuple) else (results,)
    for out, result in zip(outputs, results, strict=True):
        if out is not None:
            out[...] = np.asarray(result) if isinstance(out, np.ndarray) else result
    done = tuple(
        result if out is None else out for out, result in zip(outputs, results, strict=True)
    )
    return done if len(done) > 1 else done[0]


def array_ufunc(self: Array, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    if not inputs:
        raise TypeError("__array_ufunc__ needs a ufunc, a method's name and operands")
    if type(inputs[0]) in _SCALARS and len(inputs) == 2 and method == "__call__" and not options:
        # This is how `scalar * array` arrives if the scalar is NumPy's.
        reflected = reflected_methods.get(ufunc)
        if reflected is not None and inputs[1] is self:
            return reflected(self, inputs[0])
    register_if_dask_is_loaded()
    outputs = options.get("out", ())
    for each in (*inputs, *outputs):
        if hasattr(each, "__array_ufunc__") and not isinstance(each, _KNOWN_TYPES):
            return NotImplemented
    ours = _counterpart(package := self.__array_namespace__(), ufunc)
    function = getattr(ours, method, None) if ours else None
    is_complex = ufunc.__name__ in package.special.__all__ and np.iscomplexobj(inputs[0])
    # NumPy's own `@=` passes `axes`.
    if function is None or is_complex or "axes" in options:
        options = options | ({"out": tuple(map(_host_copy, outputs))} if outputs else {})
        if method == "at" and isinstance(inputs[0], Array):
            changed = cells.to_numpy(inputs[0])
            on_host(self, ufunc.at, changed, *inputs[1:])
            inputs[0][...] = changed
            return None
        results = on_host(self, getattr(ufunc, method), *inputs, **options)
        return _delivered(outputs, results) if outputs else results
    if len(outputs) == 1:
        options = options | {"out": outputs[0]}
    with default_device(self._device):
        return function(*inputs, **options)


def _host_copy(out: Any) -> Any:
    return out if out is None else np.array(out)


def array_function(
    self: Array, function: Any, types: Any, args: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    register_if_dask_is_loaded()
    inherited = np.ndarray.__array_function__
    if not all(kind is Array or kind.__array_function__ is inherited for kind in types):
        return NotImplemented
    ours, out = _counterpart(self.__array_namespace__(), function), options.get("out")
    if ours is None or isinstance(out, np.ndarray):
        result = on_host(self, function, *args, **options)
        return out if isinstance(out, np.ndarray) else result
    with default_device(self._device):
        return ours(*args, **options)
