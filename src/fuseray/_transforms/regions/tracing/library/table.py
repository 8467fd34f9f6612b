"""The handlers of NumPy's names, and how they read their arguments.

A handler takes the arguments that it knows. For any others, and where it returns None, machine code
calls NumPy's own function.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ....._codegen.ir import F64, I64, DType, Value
from ...native.inputs import NUMBER_TYPES
from .. import (
    calls,
    scalars,
)
from ..machine import Machine, refuse
from ..values import Array, NewList, Shape, is_constant

Handler = TypeVar("Handler", bound=Callable[..., Any])

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}
SUBSCRIPTS: dict[type, Callable[..., Any]] = {}
"""For such as `np.mgrid[...]`."""
TAKE_SELECTIONS: list[Callable[..., Any]] = []
NO_RESULT = object()
"""What a handler returns where NumPy returns None."""


def does(*names: str, method: str = "") -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        FUNCTIONS.update({functools.reduce(getattr, n.split("."), np): handler for n in names})
        METHODS.update(dict.fromkeys(method.split(), handler))
        return handler

    return register


def only_arrays(handler: Handler) -> Any:
    @functools.wraps(handler)
    def checked(m: Machine, a: Any, *args: Any, **keywords: Any) -> Any:
        return handler(m, a, *args, **keywords) if type(a) is Array and a.ndim else None

    return checked


def items_of(value: Any) -> Sequence[Any]:
    return value.items if type(value) is NewList else value if type(value) is tuple else [value]


def dtype_of(given: Any, default: Any) -> DType:
    named = default if given is None else calls.library_object(given) or given
    try:
        dtype = np.dtype(named) if is_constant(named) else None
    except TypeError:
        dtype = None
    if dtype is None or dtype.type not in NUMBER_TYPES or not dtype.isnative:
        refuse("it makes an array whose dtype is not a plain number's")
    return np.dtype(dtype.type)


def shape_of(m: Machine, given: Any) -> Shape:
    shape = tuple(scalars.to_length(m, each) for each in items_of(given))
    for length in shape:
        m.require(length, "a length is negative")
    if len(shape) > 1 and not all(isinstance(length, int) for length in shape):
        m.guard(math.prod(m.integer(n).to(F64) for n in shape) < 2.0**44)  # type: ignore[arg-type]
    return shape


def axis_of(m: Machine, given: Any, rank: int) -> int:
    axis = m.fixed(scalars.to_index(m, given))
    m.require(min(axis + rank, rank - 1 - axis), "an axis is out of range")
    return axis % rank


def axes_of(m: Machine, given: Any, rank: int) -> list[int]:
    axes = list(range(rank)) if given is None else [axis_of(m, e, rank) for e in items_of(given)]
    m.require(len(set(axes)) - len(axes), "an axis is given twice")
    return axes


def expect(m: Machine, condition: Value, what: str) -> bool:
    """Guess that a condition holds, and check that. Return False once it has failed."""
    return m.assume(m.atom(condition.to(I64), 0, 1) - 1, what)


def is_expected(m: Machine, what: str) -> bool:
    """Tell whether `expect` is worth preparing for."""
    return m.lesson(what) not in m.lessons
