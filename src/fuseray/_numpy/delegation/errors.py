"""Heed an `errstate` that raises or calls.

Fuseray's functions take other steps than NumPy's, and some of those divide by zero on purpose. So
they run quietly, and NumPy repeats the call on copies, for its errors alone, if there may be any.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..._array import Array
from ..._array.callers import forwards_calls, is_for_the_library
from ..._array.cells import detached
from ..._array.interop.dispatch import each_leaf
from ..._codegen.ir import DType
from ..._execute import errstate
from ..._runtime.tracing import note
from .foreign import Arguments, Options, device_of, without_device

forwards_calls(__name__)

_UNHEEDED = frozenset({"ignore", "warn"})
_DIVISIONS = frozenset(
    {"floor_divide", "floordiv", "remainder", "mod", "fmod", "divmod", "reciprocal"}
)
_IN_PLACE = {
    name for name in operator.__all__ if name[0] == "i" and f"__{name[1:]}__" in vars(operator)
} | {"iand", "ior"}


def checked_operator(call: Callable[[], Array], numpys: Any, operands: Arguments) -> Array:
    """Like `checked`, for an operator that has its operands already."""
    if numpys is None or is_for_the_library():
        return quietly(call, (), {})
    is_in_place = numpys.__name__ in _IN_PLACE
    return checked(lambda *_: call(), numpys, operands, {}, is_in_place)


def quietly(function: Callable[..., Any], args: Arguments, options: Options) -> Any:
    with np.errstate(all="ignore"):
        return function(*args, **options)


def checked(
    function: Callable[..., Any],
    numpys: Callable[..., Any],
    args: Arguments,
    options: Options,
    has_out: bool,
) -> Any:
    """Return the function's result, after raising or calling as NumPy's would."""
    # An underflow leaves no trace in the result, and `out` may overwrite an operand.
    if has_out or np.geterr()["under"] not in _UNHEEDED or _has_integer_errors(numpys, args):
        _repeat(numpys, args, options)
        return quietly(function, args, options)
    result = quietly(function, args, options)
    if not quietly(_rules_out_errors, (result, args), {}):
        _repeat(numpys, args, options)
    return result


def _has_integer_errors(numpys: Callable[..., Any], args: Arguments) -> bool:
    """NumPy reports a division of integers by zero, and an overflow of operators on scalars."""
    kinds = {each.dtype.kind for each in args if isinstance(each, Array | np.ndarray)}
    if not kinds.issubset("biu"):
        return False
    return numpys.__name__ in _DIVISIONS or not any(getattr(each, "ndim", 0) for each in args)


def heed_cast(value: Any, dtype: DType) -> None:
    """Raise or call as NumPy would, if it were to assign the value to an array of that dtype."""
    if not errstate.is_heeded(errstate.current(None)) or is_for_the_library():
        return
    if isinstance(value, Array | np.ndarray | np.generic | float):
        given = value if type(value) is Array else np.asarray(value)
        if given.dtype != dtype and given.dtype.kind in "fc":
            given.astype(dtype)


def _repeat(numpys: Callable[..., Any], args: Arguments, options: Options) -> None:
    if (device := device_of(args, options)) and device.is_gpu:
        note("host_fallbacks", f"{numpys.__name__} under errstate")
    args, options = each_leaf((args, without_device(options)), _copied)
    # If the call uses what NumPy lacks, or is wrong, fuseray's function has the last word.
    with suppress(TypeError, ValueError):
        numpys(*args, **options)


def _copied(value: Any) -> Any:
    if type(value) is Array:
        host = np.array(detached(value))
        return host[()] if value._scalar else host
    return value.copy() if isinstance(value, np.ndarray) else value


def _rules_out_errors(result: Any, args: Arguments) -> bool:
    """Tell whether the result shows that there was no overflow, invalid value or division by 0."""
    if isinstance(result, tuple | list):
        return all(_rules_out_errors(each, args) for each in result)
    if type(result) is not Array:
        return False
    if result.dtype.kind in "fc":
        return bool((result - result == 0).all())
    return all(type(each) is Array and each.dtype.kind in "biu" for each in args[:1])
