"""`pad`."""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._array import Array
from .._array.creation import asarray, full
from .._array.views import axes_of, broadcast_to, moveaxis
from . import ufuncs
from .creation import linspace
from .joining import concatenate, extend, zero_padded
from .manipulation import along, flip
from .statistics.quantiles import median

_KEYWORDS = {
    "constant": "constant_values", "linear_ramp": "end_values", "empty": "", "edge": "", "wrap": "",
    **dict.fromkeys(("reflect", "symmetric"), "reflect_type"),
    **dict.fromkeys(("maximum", "minimum", "mean", "median"), "stat_length"),
}  # fmt: skip
_PLAIN_MODES = ("constant", "edge", "wrap", "reflect", "symmetric")


def _is_pair(value: Any) -> bool:
    return type(value) is tuple and tuple(map(type, value)) == (int, int)


def _per_side(name: str, value: Any, count: int) -> list[Any]:
    if value is None or type(value) in (int, float, str):
        return [(value, value)] * count
    if isinstance(value, tuple) and len(value) == count and all(map(_is_pair, value)):
        return list(value)
    try:
        return np.broadcast_to(np.asarray(value), (count, 2)).tolist()
    except ValueError:
        raise ValueError(
            f"pad: {name} {value!r} does not give two sides for {count} axes"
        ) from None


def _margin(a: Array, axis: int, width: int, mode: str, setting: Any) -> Array:
    """Return what goes before the start of an axis."""
    shape = (*a.shape[:axis], width, *a.shape[axis + 1 :])
    if mode in ("constant", "empty"):
        return full(shape, setting, a.dtype, device=a.device)
    if mode == "linear_ramp":
        return linspace(setting, along(a, axis, 0), width, False, dtype=a.dtype, axis=axis)
    near = along(a, axis, slice(setting))
    if mode == "median":
        value = median(near, axis, keepdims=True)
    else:
        value = getattr(near, mode.removesuffix("imum"))(axis, keepdims=True)
    if a.dtype.kind in "iu" and value.dtype.kind == "f":
        value = ufuncs.rint(value)
    return broadcast_to(value.astype(a.dtype), shape)


def _reflected_oddly(a: Array, axis: int, width: int, mode: str) -> Array:
    """Extend the start of an axis by its mirror image, turned about the outermost value."""
    skip, period = int(mode == "reflect"), a.shape[axis]
    while width:
        count = min(width, period - skip)
        mirrored = flip(along(a, axis, slice(skip, skip + count)), axis)
        a, width = concatenate([2 * along(a, axis, slice(1)) - mirrored, a], axis), width - count
    return a


def _widths(pad_width: Any, ndim: int) -> list[Any]:
    if isinstance(pad_width, dict):
        by_axis = dict(zip(axes_of(list(pad_width), ndim), pad_width.values(), strict=True))
        pad_width = [_per_side("pad_width", by_axis.get(at, 0), 1)[0] for at in range(ndim)]
    widths = _per_side("pad_width", pad_width, ndim)
    if not all(type(width) is int for pair in widths for width in pair):
        raise TypeError(f"pad: pad_width must be integers, not {pad_width!r}")
    if min(map(min, widths), default=0) < 0:
        raise ValueError(f"pad: pad_width cannot be negative, as {pad_width!r} is")
    return widths


def _padded_by(fill: Callable[..., Any], a: Array, pad_width: Any, options: Any) -> Array:
    """Pad with zeros, and let a function change each line along each axis in place."""
    padded = pad(a, pad_width)
    for axis, widths in enumerate(_widths(pad_width, a.ndim)):
        lines = moveaxis(padded, axis, -1)
        for at in np.ndindex(lines.shape[:-1]):
            fill(lines[(*at, ...)], tuple(widths), axis, options)
    return padded


def pad_with_border(array: Array, widths: Any, mode: str, fill: Any) -> Array:
    """Like `pad`, with a fill value that only the constant mode reads."""
    return pad(array, widths, mode, **{"constant_values": fill} if mode == "constant" else {})


def pad(
    array: ArrayLike,
    pad_width: ArrayLike | dict[int, Any],
    mode: str | Callable[..., Any] = "constant",
    **options: Any,
) -> Array:
    """Add elements at the ends of each axis, in any of NumPy's modes."""
    if callable(mode):
        return _padded_by(mode, asarray(array), pad_width, options)
    padded = given = asarray(array)
    is_plain = not options and given.size and given.ndim
    if type(pad_width) is int and pad_width > 0 and mode in _PLAIN_MODES and is_plain:
        # Stencils pad like this on every step.
        for axis, length in enumerate(given.shape):
            if mode == "constant":
                padded = zero_padded(padded, axis, pad_width, pad_width)
            else:
                padded = extend(padded, axis, pad_width, length + 2 * pad_width, mode)
        return padded
    if mode not in _KEYWORDS:
        raise ValueError(f"pad: mode {mode!r} is not one of {', '.join(_KEYWORDS)}")
    if unknown := options.keys() - {_KEYWORDS[mode]}:
        raise ValueError(f"pad: mode {mode!r} takes no keyword {min(unknown)}")
    widths = _widths(pad_width, padded.ndim)
    keyword = _KEYWORDS[mode]
    settings = _per_side(
        keyword, options.get(keyword, None if keyword == "stat_length" else 0), padded.ndim
    )
    for length in chain(*settings) if keyword == "stat_length" else ():
        if length is not None and length < (mode in ("maximum", "minimum")):
            raise ValueError(f"pad: a stat_length of {length} leaves nothing for mode {mode!r}")
    for axis, ((before, after), (low, high)) in enumerate(zip(widths, settings, strict=True)):
        length = padded.shape[axis]
        if not before + after:
            continue
        if (
            mode == "constant"
            and padded.size
            and type(low) is type(high) is int
            and low == high == 0
        ):
            padded = zero_padded(padded, axis, before, after)
        elif mode in ("constant", "empty"):
            ends = (
                _margin(padded, axis, before, mode, low),
                _margin(padded, axis, after, mode, high),
            )
            padded = concatenate([ends[0], padded, ends[1]], axis)
        elif not length:
            raise ValueError(f"pad: axis {axis} is empty, so only mode 'constant' can extend it")
        elif keyword in ("end_values", "stat_length"):
            last = flip(_margin(flip(padded, axis), axis, after, mode, high), axis)
            padded = concatenate([_margin(padded, axis, before, mode, low), padded, last], axis)
        elif low == "odd" and length > 1:
            last = flip(_reflected_oddly(flip(padded, axis), axis, after, mode), axis)
            first = along(_reflected_oddly(padded, axis, before, mode), axis, slice(before))
            padded = concatenate([first, last], axis)
        else:
            padded = extend(padded, axis, before, before + length + after, mode)
    return given.copy() if padded is given else padded


def pad_axis(array: Array, before: int, after: int, axis: int = -1) -> Array:
    """Add zeros along one axis. A negative `after` cuts the end off instead."""
    axis %= array.ndim
    if after < 0:
        array, after = array[(*(slice(None),) * axis, slice(after))], 0
    widths = [(before, after) if each == axis else (0, 0) for each in range(array.ndim)]
    return pad(array, widths) if before or after else array
