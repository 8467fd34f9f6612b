"""Calls whose result is NumPy's own: of what no device can hold, or of memory that is NumPy's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._array import Array, cells
from ..._array.interop.dispatch import call_on_host
from ..._array.interop.exchange import from_gpu
from ..._array.operands import is_container
from .rules import Rule
from .small import DECLINED, PLAIN, unwrap

Arguments = tuple[Any, ...]
Options = dict[str, Any]


def device_of(args: Arguments, options: Options) -> Any:
    """Return the device of the arrays among the arguments, at any depth, or None."""
    arrays: list[Any] = []
    unwrap((args, tuple(options.values())), [], arrays)
    return cells.common_device(arrays)


def without_device(options: Options) -> Options:
    return {name: value for name, value in options.items() if name not in ("device", "like")}


def names_a_place(rule: Rule, args: Arguments, options: Options) -> bool:
    """Tell whether the call says on which device, or in whose memory, its result belongs."""
    target = args[0] if rule.writes and args else options.get("out")
    borrows = rule.converts and options.get("copy") is False
    return borrows or type(target) is Array or options.get("device") is not None


def by_numpy(numpys: Callable[..., Any], rule: Rule, args: Arguments, options: Options) -> Any:
    """Return NumPy's result. Plain numbers come to a device if that was the point of the call."""
    first = args[0] if args else None
    converts_results = (
        not isinstance(first, np.ma.MaskedArray) if rule.converts else is_container(first)
    )
    device = device_of(args, options)
    return call_on_host(numpys, args, without_device(options), device, converts_results)


def _is_foreign(value: Any) -> bool:
    """Tell whether this may have memory that NumPy would view, and that is not fuseray's."""
    return type(value) not in PLAIN and not isinstance(value, Array | list | tuple | np.generic)


def shared(
    own: Callable[..., Any],
    numpys: Callable[..., Any],
    rule: Rule,
    args: Arguments,
    options: Options,
) -> Any:
    """Make a call that views or changes foreign memory, or decline if this is no such call."""
    assert rule.shares is not None
    operands = [each for each in (*args, *options.values()) if not isinstance(each, str)]
    foreign = list(filter(_is_foreign, operands if rule.each else operands[:1]))
    if not foreign or not rule.shares(*args, **options) or options.get("device") is not None:
        return DECLINED
    on_gpus = {id(each): from_gpu(each) for each in foreign if not isinstance(each, np.ndarray)}
    if on_gpus and all(view is not None for view in on_gpus.values()):
        named = {name: on_gpus.get(id(each), each) for name, each in options.items()}
        return own(*(on_gpus.get(id(each), each) for each in args), **named)
    if not (rule.each and Array in map(type, args)):
        return by_numpy(numpys, rule._replace(converts=False), args, options)
    # Each array is viewed by the library that owns it, and the other needs only its shape.
    theirs = numpys(*(_hollow(each) if type(each) is Array else each for each in args), **options)
    results = zip(args, own(*args, **options), theirs, strict=True)
    return tuple(other if _is_foreign(arg) else mine for arg, mine, other in results)


def _hollow(array: Array) -> Any:
    return np.broadcast_to(array.dtype.type(0), array.shape)
