"""Small arrays on the CPU, which NumPy holds and works on at once."""

from __future__ import annotations

from typing import Any
from weakref import ref

import numpy as np

from .._graph import batches
from .._graph.kinds.loads import stored
from .._runtime.base import Device
from .core import Array, blank, new_array
from .flags import read_only_bases

_ndarray, _batches = np.ndarray, batches.in_any_thread


def wrap_host(host: Any, device: Device) -> Array:
    """Wrap a NumPy scalar, or a small C-contiguous NumPy array that nothing else refers to."""
    array = new_array()
    if type(host) is not _ndarray:
        array._shape, array._scalar = (), True
    elif _batches and batches.this_thread.levels:
        return _in_graph(host, device)
    else:
        array._shape, array._scalar = host.shape, False
    array._host = host
    array._dtype = host.dtype
    array._device = device
    array._node = array._base = None
    return array


def numpy_view(a: Array, host: Any) -> Array:
    """Wrap a view that NumPy has made of an array's `_host` or mirror."""
    array = new_array()
    array._host = host
    array._shape = host.shape
    array._dtype = a._dtype
    array._device = a._device
    array._node = array._steps = None
    array._scalar = False
    if a._base is None:
        array._base, array._writeable = a, not (read_only_bases and id(a) in read_only_bases)
    else:
        array._base, array._writeable = a._base, a._writeable
    return array


def _in_graph(host: Any, device: Device) -> Array:
    """Under vmap an array may be given values that differ from item to item, so it needs a node."""
    array = blank(host.shape, host.dtype, device)
    array._node = node = stored(device.upload(host), host.dtype, host.size, device)
    node.owner = ref(array)
    return array
