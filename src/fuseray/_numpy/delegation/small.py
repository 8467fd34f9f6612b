"""Let NumPy do small work on the CPU, in the memory that the arrays already have.

Programs of small arrays spend most of their time here, so the usual call takes few steps.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ..._array import Array, cells, memory
from ..._array.callers import forwards_calls
from ..._array.operands import is_container
from ..._array.ordering import wrap_host_in_order
from ..._array.small import wrap_host
from ..._execute.errstate import QUIET
from ..._graph import batches
from ..._graph.typed_ops import DTYPES
from ..._runtime.base import Device
from ..._runtime.registry import get_device
from .rules import Rule

forwards_calls(__name__)

PLAIN = frozenset(
    {int, float, bool, complex, str, type, type(None), type(...), slice, range}
    | {kind for dtype in DTYPES for kind in (dtype.type, type(dtype))}
)
"""Types of arguments that NumPy takes as they are, and that hold no array."""

HELD, NOT_HELD, UNKNOWN, ONLY_NUMPY = range(4)
"""What a call's operands are, at worst: small arrays in NumPy's memory; other arrays of a device's
dtypes; other objects; or arrays whose meaning would be lost on a device."""

DECLINED: Any = object()
TOO_LARGE: Any = object()
_SAME_ROUNDING = frozenset(DTYPES) - {np.dtype(np.float16)}
"""NumPy rounds float16 at each step, where fuseray rounds once."""
_SCALARS = frozenset(dtype.type for dtype in _SAME_ROUNDING)
_FEW = 3
_ndarray, _quiet = np.ndarray, QUIET.copy


def is_small(array: Array) -> bool:
    """Tell whether work on an array of this size goes to NumPy."""
    return is_small_work(prod(array._shape), array._device)


def is_small_work(size: int, device: Device) -> bool:
    """Like `is_small`, for an array that is yet to be made."""
    return size < device.eager_below and not (batches.in_any_thread and batches.this_thread.levels)


def taken_over(result: Any, device: Device) -> Array:
    """Wrap a NumPy array that nothing else refers to, or the scalar result of small work."""
    if type(result) is not _ndarray:
        return wrap_host(result, device)
    if result.size < device.eager_below and result.base is None and result.flags.c_contiguous:
        return wrap_host(result, device)
    return cells.adopt(result, device)


def needs_numpy(value: Any) -> bool:
    """Tell whether this is an array, or a date, whose meaning would be lost on a device."""
    if isinstance(value, _ndarray):
        return type(value) is not _ndarray or value.dtype not in DTYPES
    return isinstance(value, np.datetime64 | np.timedelta64) or is_container(value)


def unwrap(values: Iterable[Any], given: list[Any], arrays: list[Any]) -> int:
    """Append to `given` what NumPy holds of each value, and to `arrays` the arrays among them."""
    state = HELD
    for value in values:
        kind = type(value)
        if kind is Array:
            arrays.append(value)
            value = value._host
            if value is None and not state:
                state = NOT_HELD
        elif kind in PLAIN:
            pass
        elif kind is list or kind is tuple:
            if not PLAIN.issuperset(map(type, value)):
                inner: list[Any] = []
                if (found := unwrap(value, inner, arrays)) > state:
                    state = found
                value = inner if kind is list else tuple(inner)
        elif kind is _ndarray and value.dtype in DTYPES:
            arrays.append(value)
        else:
            state = max(state, ONLY_NUMPY if needs_numpy(value) else UNKNOWN)
        given.append(value)
    return state


def _held(values: Any) -> Any:
    """Return nested lists of numbers and small arrays as NumPy takes them, or raise LookupError."""
    if len(values) > _FEW and PLAIN.issuperset(map(type, values)):
        return values
    items = []
    for each in values:
        if (kind := type(each)) in PLAIN:
            pass
        elif kind is list or kind is tuple:
            each = _held(each)
        elif kind is not Array or 0 in each._shape or (each := each._host) is None:
            raise LookupError
        items.append(each)
    return items if type(values) is list else tuple(items)


def attempt_plain(
    function: Callable[..., Any], rule: Rule, args: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Do the work of `unwrap` and `attempt` for the usual call: small arrays, numbers and lists.

    The answer is `TOO_LARGE` if the result would be, and else `DECLINED` for any other call.
    """
    first, size = args[0], rule.size
    device = first._device if type(first) is Array else get_device()
    if not (large := device.eager_below):
        return DECLINED
    given = []
    try:
        for value in args:
            if (kind := type(value)) is Array:
                if (value := value._host) is None or not (value.size or rule.takes_empty):
                    return DECLINED
            elif kind is list or kind is tuple:
                value = _held(value)
            elif kind not in PLAIN:
                return DECLINED
            given.append(value)
        if options:
            named = dict(zip(options, _held(options.values()), strict=True))
            function, size = partial(function, **named), size and partial(size, **named)
        if size is not None and size(*given) >= large:
            return TOO_LARGE
        result = _quiet().run(function, *given)
    except Exception:
        return DECLINED
    if type(result) in _SCALARS or (
        type(result) is _ndarray
        and result.base is None
        and result is not given[0]
        and result.size < large
        and result.dtype in _SAME_ROUNDING
        and (result.ndim < 2 or result.flags.c_contiguous)
    ):
        return wrap_host(result, device)
    arrays: list[Any] = []
    unwrap((args, list(options.values())), [], arrays)
    return _wrapped(result, device, rule, arrays)


def attempt_reduction(function: Callable[..., Any], array: Array) -> Any:
    """Like `attempt_plain`, for the commonest call: a scalar is made of one small array."""
    try:
        result = DECLINED if 0 in array._shape else _quiet().run(function, array._host)
    except Exception:
        return DECLINED
    return wrap_host(result, array._device) if type(result) in _SCALARS else DECLINED


def attempt(
    function: Callable[..., Any],
    rule: Rule,
    call: tuple[Any, Any],
    given: list[Any],
    named: dict[str, Any],
    arrays: list[Any],
    state: int,
) -> Any:
    """Return the result of NumPy's function as fuseray's arrays, or `DECLINED`.

    `call` has the arguments and keywords as they came. The rest is what `unwrap` made of them.
    """
    device, most = None, 0
    for array in arrays:
        if type(array) is not Array:
            most = max(most, array.size)
        elif device is not None and device is not array._device:
            return DECLINED
        elif 0 in array._shape and rule.errors != "none" and not rule.takes_empty:
            # NumPy warns of the mean of nothing.
            return DECLINED
        else:
            device = array._device
    if not (large := (device := device or get_device()).eager_below):
        return DECLINED
    try:
        if state or most >= large:
            if not (rule.also and rule.also(large, *call[0], **call[1])):
                return DECLINED
            if not is_small_work(0, device):
                # Under vmap, an array has no memory that NumPy may look at.
                return DECLINED
            cells.compute_now([each for each in arrays if type(each) is Array])
            given = list(map(readable, call[0]))
            named = {name: readable(value) for name, value in call[1].items()}
        if rule.size and rule.size(*given, **named) >= large:
            return DECLINED
        if rule.writes:
            given[0] = writable(call[0][0])
        result = _quiet().run(function, *given, **named)
    except Exception:
        # The call uses more than NumPy offers, or is wrong. Fuseray's function does it, or
        # raises in the same words at every size.
        return DECLINED
    if type(result) is _ndarray:
        is_new = result.base is None and result is not given[0] and result.size < large
        if is_new and result.dtype in _SAME_ROUNDING and result.flags.c_contiguous:
            return wrap_host(result, device)
    return _wrapped(result, device, rule, arrays)


def readable(value: Any) -> Any:
    """Return a NumPy view of an array on the CPU, to be read at once and then dropped."""
    if (kind := type(value)) is not Array:
        return kind(map(readable, value)) if kind is list or kind is tuple else value
    if value._host is not None:
        return value._host
    if (whole := value._mirror) is None:
        cells.compute_now([value])
        whole = memory.mirror(value)
    return whole[()] if value._scalar else whole


def writable(array: Array) -> Any:
    """Like `readable`, to be written to."""
    if array._host is not None:
        return memory.writable(array)
    if not memory.is_ready_to_write(array):
        memory.check_writeable(array)
        memory.claim_part(array)
    return memory.mirror(array)


def _wrapped(result: Any, device: Device, rule: Rule, arrays: list[Any]) -> Any:
    """Turn any result of NumPy's into fuseray's, unless fuseray's function would give another."""
    kind = type(result)
    if kind is tuple or kind is list:
        parts = [_wrapped(each, device, rule, arrays) for each in result]
        return DECLINED if any(each is DECLINED for each in parts) else kind(parts)
    if result is None or kind is bool:
        return result
    is_plain = kind is _ndarray or isinstance(result, np.generic)
    if not is_plain or result.dtype not in _SAME_ROUNDING:
        return DECLINED
    if kind is not _ndarray:
        return wrap_host(result, device)
    may_be_view = result.base is not None or result.size < device.eager_below
    if may_be_view and any(np.may_share_memory(result, readable(each)) for each in arrays):
        return DECLINED
    if (rule.keeps_order or rule.follows) and not result.flags.c_contiguous:
        return wrap_host_in_order(result, device) if result.size < device.eager_below else DECLINED
    return cells.adopt(result, device)
