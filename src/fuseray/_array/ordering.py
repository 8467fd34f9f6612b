"""Give an element-wise result the order in memory that its operands have, as NumPy does.

A base array is always row-major. So the work is done on the operands' transposes, which are, and
the result is a view that transposes it back:

    x.T + 1    ->    (x + 1).T
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._graph.layout import Shape
from .._runtime.base import Device
from .callers import forwards_calls, is_for_the_library
from .cells import snapshot
from .core import Array
from .creation import inverse, memory_order
from .small import wrap_host
from .views import transpose

forwards_calls(__name__)

_ARRAYS = Array, np.ndarray


@lru_cache(1024)
def _is_permuted(strides: Shape) -> bool:
    return any(a < b for a, b in pairwise(abs(stride) for stride in strides if stride))


def is_transposed(a: Any) -> bool:
    """Tell whether some axis of an array runs quicker in memory than one after it."""
    if type(a) is not Array:
        strides = a.strides
    elif a._host is not None:
        strides = a._host.strides
    else:
        strides = () if a._base is None else a._steps
    return _is_permuted(strides) and _is_permuted(
        tuple([stride for stride, n in zip(strides, a.shape, strict=True) if n > 1])
    )


@lru_cache(256)
def _agreed_order(*layouts: tuple[Shape, Shape]) -> list[int] | None:
    """Ask NumPy's iterator, with arrays that are never read, how it would lay out a result."""
    byte = np.empty(1, np.uint8)
    stand_ins = [as_strided(byte, [min(n, 2) for n in shape], steps) for shape, steps in layouts]
    return memory_order("K", np.nditer([*stand_ins, None], ["zerosize_ok"]).operands[-1])


def common_order(operands: Sequence[Any]) -> list[int] | None:
    """Return the axes of the operands' result, slowest first, or None if it is row-major."""
    arrays = [each for each in operands if isinstance(each, _ARRAYS)]
    if not any(map(is_transposed, arrays)) or is_for_the_library():
        return None
    return _agreed_order(*[(x.shape, x.strides) for x in arrays])


def in_common_order(function: Callable[..., Array], *operands: Any) -> Array:
    """Call an element-wise function, and lay its result out like the operands."""
    axes = common_order(operands)
    if axes is None:
        return function(*operands)
    moved = []
    for each in operands:
        x: Any = each if isinstance(each, _ARRAYS) or np.isscalar(each) else np.asarray(each)
        if ndim := getattr(x, "ndim", 0):
            if ndim > len(axes):
                return function(*operands)
            x = (x[(None,) * (len(axes) - ndim)] if ndim < len(axes) else x).transpose(axes)
        moved.append(x)
    return transpose(function(*moved), inverse(axes))


def laid_out_like(result: Any, operands: Sequence[Any]) -> Any:
    """Return a function's new result in the order of its operands that have as many axes."""
    if type(result) is not Array or len(result._shape) < 2:
        return result
    for each in operands:
        if (type(each) is not Array or each._base is not None) and is_transposed(each):
            break
    else:
        return result
    axes = common_order([each for each in operands if each.ndim == result.ndim])
    if axes is None or any(result is each for each in operands):
        return result
    return transpose(snapshot(transpose(result, axes)), inverse(axes))


def wrap_host_in_order(host: Any, device: Device) -> Array:
    """Wrap a small result of NumPy's that need not be row-major."""
    axes = memory_order("K", host)
    if axes is None or is_for_the_library():
        return wrap_host(np.ascontiguousarray(host), device)
    return transpose(wrap_host(np.ascontiguousarray(host.transpose(axes)), device), inverse(axes))
