"""Draws from NumPy's random generators. They take the very bits that NumPy would.

Single uniform numbers and integers come straight from the bit generator. For all others, NumPy's
own method is called.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...._codegen.ir import F64, I64, U32, Value, Variable
from ...._codegen.maths import floats
from . import calls, scalars
from .frames import Frames
from .machine import Machine, refuse
from .sizes import Index
from .values import Known, Opaque, Scalar, is_number

# The fields of NumPy's `bitgen_t`.
_STATE, _NEXT_32_BITS, _NEXT_DOUBLE = 0, 2, 3
_UNIFORM = ("rand", "random", "random_sample")
_CHANGE_MORE = ("seed", "shuffle", "set_state", "get_state", "setstate", "getstate", "spawn")


def draw(
    state: Frames,
    generator: Known,
    name: str,
    args: Sequence[Any],
    keywords: dict[str, Any],
    note_drawn: Callable[[Any], None],
) -> Any:
    """`note_drawn` is given the result as soon as the generator has moved on."""
    m, kind = state.m, type(generator.object)
    if name in _CHANGE_MORE or name.startswith("_") or "out" in keywords:
        refuse(f"it calls a random generator's `{name}`")
    m.note_call()
    if kind is not random.Random and not keywords and all(map(is_number, args)):
        result: Any = None
        if name in _UNIFORM and not args:
            result = Scalar(float, _next(m, state.read(generator.at, "bits"), _NEXT_DOUBLE))
        elif name == "uniform" and len(args) == 2:
            low, high = (scalars.real(m, each) for each in args)
            m.guard(floats.isfinite(high - low) & (high >= low))
            unit = _next(m, state.read(generator.at, "bits"), _NEXT_DOUBLE)
            result = Scalar(float, low + (high - low) * unit)
        elif name == "randint" and len(args) in (1, 2) and np.dtype("long") == I64:
            first, end = (0, *(scalars.to_length(m, each) for each in args))[-2:]
            result = _masked_integer(m, state.read(generator.at, "bits"), first, end)
        if result is not None:
            m.add_gain(10)
            note_drawn(result)
            return result
    stand_in = getattr(np.random.default_rng(0) if kind is np.random.Generator else kind(0), name)
    return calls.call_library(
        m,
        _call_method,
        [generator, name, *args],
        keywords,
        stand_in=stand_in,
        on_return=lambda address: note_drawn(_held(m, address)),
    )


def _held(m: Machine, address: Value) -> Opaque:
    m.hold(result := Opaque(address), address)
    return result


def _call_method(owner: Any, name: str, *args: Any, **keywords: Any) -> Any:
    return getattr(owner, name)(*args, **keywords)


def _next(m: Machine, bits: Index, field: int) -> Value:
    address = m.integer(bits)
    dtype = F64 if field == _NEXT_DOUBLE else U32
    return m.builder.call(m.word(address, field), dtype, m.word(address, _STATE))


def _masked_integer(m: Machine, bits: Index, first: Index, end: Index) -> Index:
    """Draw as `RandomState.randint` does: keep the low bits, until they are within the range."""
    m.require(end - 1 - first, "it draws from an empty range")
    m.require(2**32 - (end - first), "it draws from a range of over 32 bits")
    mask = most = m.integer(end - 1 - first)
    for shift in (1, 2, 4, 8, 16):
        mask |= mask >> shift
    drawn = Variable(m.integer(0))
    with m.builder.when(most > 0), m.builder.loop():
        drawn.set(_next(m, bits, _NEXT_32_BITS).to(I64) & mask)
        m.builder.leave_unless(drawn.get() > most)
    return first + m.atom(drawn.get(), 0, end - 1 - first)
