"""NumPy's own Fourier transforms, without the Python around them, which outlasts a short one."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import arrays, calls, memory, scalars
from ..machine import Machine
from ..values import Array
from .table import axis_of, does, only_arrays

_COMPLEX = np.dtype(complex)


def _transform(m: Machine, a: Array, axes: list[int], name: str) -> Array | None:
    ufunc = getattr(getattr(np.fft, "_pocketfft_umath", None), name, None)
    if getattr(ufunc, "signature", None) not in ("(n),()->(m)", "(m),()->(n)"):
        return None
    if a.dtype not in (np.float64, _COMPLEX) or memory.is_broadcast(a) or m.gpu:
        return None
    for axis in axes:
        m.require(a.shape[axis] - 1, "it transforms nothing")
        factor = 1.0 if name == "fft" else scalars.operate(m, "divide", 1.0, a.shape[axis])
        result = arrays.empty(m, _COMPLEX, a.shape, memory.common_order([a], a.ndim))
        order = sorted(range(a.ndim), key=lambda at: at == axis)
        source, target = (
            e if order == sorted(order) else arrays.transposed(e, order) for e in (a, result)
        )
        calls.call_for_effect(m, ufunc, [source, factor, target])
        m.add_gain(30)
        a = result
    return a


def _register(name: str) -> None:
    def along(m: Machine, a: Array, *, axis: Any = -1) -> Any:
        return _transform(m, a, [axis_of(m, axis, a.ndim)], name)

    def in_plane(m: Machine, a: Array) -> Any:
        return _transform(m, a, [a.ndim - 1, a.ndim - 2], name) if a.ndim > 1 else None

    does(f"fft.{name}")(only_arrays(along))
    does(f"fft.{name}2")(only_arrays(in_plane))


_register("fft")
_register("ifft")
