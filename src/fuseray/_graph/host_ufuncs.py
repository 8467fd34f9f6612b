"""Element-wise functions for NumPy's arrays that give the same bits as fused kernels.

Small work on the CPU is done by calling ufuncs. NumPy's `add` rounds as a kernel does, so it
serves. NumPy's `exp` does not, and `exp(x)[:9]` would differ from `exp(x[:9])`. For such operations
the kernels' own code is compiled into a new ufunc.

Which NaN comes out is left open, here as in NumPy.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from .._codegen import ufunc_loop
from .._codegen.ir import DType, Target
from .._codegen.maths.conversion import part_dtype
from .._runtime.cpu.capsules import capsule_table
from .._runtime.registry import get_device
from .typed_ops import Loop

# Places in the table of NumPy's C API for ufuncs, which are the same in all its releases.
_FROM_FUNC_AND_DATA, _CLEAR_FLOAT_FLAGS = 1, 27
_NO_IDENTITY = -1

_MISPLACE_RESULTS = (np.isnan, np.isinf, np.isfinite, np.signbit)
"""NumPy 2.4 gives these wrong results in an `out` that is not contiguous."""

_kept_alive: list[Any] = []
"""NumPy holds bare pointers to a ufunc's code, tables and name."""


@functools.cache
def host_function(loop: Loop) -> Callable[..., Any]:
    """Return the function that computes `loop` on the host.

    Its operands are NumPy's arrays or scalars of the dtypes `loop.given`. Where that names a Python
    type, the operand is such a number, or has the dtype in `loop.inputs`. It takes `out`, `order`
    and `casting` as a ufunc does.

    If `loop.is_exact`, NumPy does the work and may issue floating-point warnings. Otherwise the
    function is a compiled ufunc, which never does.
    """
    if not loop.is_exact:
        return _compiled_ufunc(loop)
    function = loop.op.numpy
    if function in _MISPLACE_RESULTS and loop.given == loop.inputs:
        return functools.partial(_call_then_copy, function)
    if isinstance(function, np.ufunc):
        with suppress(TypeError):
            if function.resolve_dtypes((*loop.given, None)) == (*loop.inputs, loop.dtype):
                return function
    return functools.partial(_convert_and_call, loop)


def _convert_and_call(loop: Loop, *operands: Any, **options: Any) -> Any:
    """Serve casts, `dtype=`, and those of NumPy's functions that are no ufuncs."""
    return _call_then_copy(loop.op.numpy, *map(_converted, operands, loop.inputs), **options)


def _call_then_copy(
    function: Any, *operands: Any, out: Any = None, order: Any = "K", casting: Any = "same_kind"
) -> Any:
    if out is None:
        return np.asarray(function(*operands), order=order)
    np.copyto(out, function(*operands), casting)
    return out


def _converted(operand: Any, dtype: DType) -> Any:
    if dtype.kind not in "bc" and np.iscomplexobj(operand):
        operand = operand.real  # NumPy would warn.
    return np.asarray(operand, dtype)


def _compiled_ufunc(loop: Loop) -> np.ufunc:
    pairs = zip(loop.given, loop.inputs, strict=True)
    dtypes = [*(own if isinstance(given, type) else given for given, own in pairs), loop.dtype]
    widest = max(part_dtype(each).itemsize for each in (*dtypes, *loop.inputs))
    cpu = get_device("cpu")
    source = ufunc_loop.source(loop, dtypes, widest, Target(cpu.language, **cpu.code_options()))
    kernel = cpu.kernel(f"ufunc {loop.op.name}", source)

    api = _ufunc_api()
    functions = (ctypes.c_void_p * 1)(ctypes.cast(kernel.call, ctypes.c_void_p))
    data = (ctypes.c_void_p * 1)(api[_CLEAR_FLOAT_FLAGS])
    types, name = bytes(each.num for each in dtypes), loop.op.name.encode()
    _kept_alive.append((kernel, functions, data, types, name))
    pointer, integer = ctypes.c_void_p, ctypes.c_int
    create = ctypes.PYFUNCTYPE(
        ctypes.py_object, *[pointer] * 3, *[integer] * 4, pointer, pointer, integer
    )(api[_FROM_FUNC_AND_DATA])
    loop_count, inputs, outputs = 1, len(loop.given), 1
    ufunc: np.ufunc = create(
        functions, data, types, loop_count, inputs, outputs, _NO_IDENTITY, name, None, 0
    )
    return ufunc


@functools.cache
def _ufunc_api() -> Any:
    from numpy._core._multiarray_umath import _UFUNC_API  # type: ignore[import-not-found]

    return capsule_table(_UFUNC_API)
