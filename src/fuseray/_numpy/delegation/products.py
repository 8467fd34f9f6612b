"""A short way to NumPy for small products, in which loops over rows spend most of their time."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from ..._array import Array
from ..._array.callers import forwards_calls
from ..._array.small import wrap_host
from ..._execute import errstate
from ..._graph.layout import Shape
from .sizes import FUSED_TERMS

forwards_calls(__name__)

_FOR_BLAS = frozenset(map(np.dtype, "fdFD"))
_SHORT = 64
_dot, _quiet, _error_state = np.ndarray.dot, errstate.QUIET.copy, errstate.current


def with_shortcut(general: Callable[..., Any], numpys: Callable[..., Any]) -> Callable[..., Any]:
    """Take vectors and matrices in NumPy's reach that have a small product. Pass on all else."""

    @lru_cache(256)
    def choice(left: Shape, right: Shape) -> tuple[Any, int, bool]:
        """Return NumPy's function, the result's size, and whether BLAS would get it anyway."""
        if not (0 < len(left) < 3 > len(right) > 0 and left[-1] == right[0]):
            return None, 0, False
        rows, columns = left[0] if len(left) > 1 else 1, right[1] if len(right) > 1 else 1
        # `dot` starts sooner than `matmul`, but copies a matrix that is strided.
        function = _dot if rows < _SHORT > columns else numpys
        return function, rows * columns, right[0] > FUSED_TERMS and len(left) + len(right) > 2

    def product(*args: Any, **options: Any) -> Any:
        state = _error_state(None)
        if len(args) != 2 or options or (state is not None and errstate.is_heeded(state)):
            return general(*args, **options)
        a, b = args
        is_plain = type(a) is Array is type(b) and a._dtype is b._dtype and a._dtype in _FOR_BLAS
        if not is_plain or a._device.is_gpu:
            return general(a, b)
        left, right, x, y = a._shape, b._shape, a._host, b._host
        if left == right and len(left) == 1 and x is not None and y is not None:
            return wrap_host(_quiet().run(_dot, x, y), a._device)
        function, size, is_for_blas = choice(left, right)
        if is_for_blas and (x is None or y is None):
            x, y = a._mirror if x is None else x, b._mirror if y is None else y
        if function is None or x is None or y is None or size >= a._device.eager_below:
            return general(a, b)
        return wrap_host(_quiet().run(function, x, y), a._device)

    return product
