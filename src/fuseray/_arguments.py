"""Checks of arguments that the subjects share. Each error names the function and the argument."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeVar, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ._array import Array

Choice = TypeVar("Choice")


class ArgumentError(ValueError, RuntimeError):
    """A bad value. Programs that were written for `scipy.ndimage` catch `RuntimeError` for it."""


class OutputTypeError(TypeError, RuntimeError):
    """An output that cannot hold the result. It too is a `RuntimeError` in `scipy.ndimage`."""


def per_axis(name: str, argument: str, value: Any, count: int) -> list[Any]:
    """Return a value for each of `count` axes, from one value or a sequence of them."""
    if isinstance(value, Array | np.ndarray):
        value = value.tolist()
    if isinstance(value, str) or not np.iterable(value):
        return [value] * count
    values = list(value)
    if len(values) != count:
        raise ArgumentError(
            f"{name}: {argument} needs one value, or one for each of {count} axes, "
            f"but has {len(values)}"
        )
    return values


def chosen_axes(name: str, axes: Any, ndim: int) -> tuple[int, ...]:
    """Return distinct non-negative axes in the order given; None stands for all of them."""
    if axes is None:
        return tuple(range(ndim))
    return normalize_axis_tuple(axes, ndim, f"{name}: axes")


def one_axis(name: str, axis: Any, image: Array) -> int:
    return normalize_axis_index(whole_number(name, "axis", axis), image.ndim, name)


def real_number(name: str, argument: str, value: Any) -> float:
    if isinstance(value, str | complex | np.complexfloating) or not hasattr(value, "__float__"):
        raise TypeError(f"{name}: {argument} must be a real number, not {value!r}")
    return float(value)


def positive_number(name: str, argument: str, value: Any, or_zero: bool = False) -> float:
    number = real_number(name, argument, value)
    if not (0 < number < math.inf or (or_zero and number == 0)):
        wanted = "not negative" if or_zero else "positive"
        raise ValueError(f"{name}: {argument} must be finite and {wanted}, not {value!r}")
    return number


def one_of(name: str, argument: str, value: Any, choices: Sequence[Choice]) -> Choice:
    if value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ArgumentError(f"{name}: {argument} must be one of {listed}, not {value!r}")
    return cast("Choice", value)


def whole_number(name: str, argument: str, value: Any, at_least: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name}: {argument} must be an integer, not {value!r}") from None
    if at_least is not None and number < at_least:
        raise ValueError(f"{name}: {argument} must be at least {at_least}, not {number}")
    return number


def whole_numbers(name: str, argument: str, value: Any, count: int, at_least: int) -> list[int]:
    """Return an integer for each of `count` axes. A sequence of one stands for all of them."""
    is_single = np.shape(value) == (1,)
    values = per_axis(name, argument, value[0] if is_single else value, count)
    return [whole_number(name, argument, each, at_least) for each in values]
