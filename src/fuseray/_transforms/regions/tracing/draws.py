"""Draws from NumPy's random generators. They take the very bits that NumPy would.

Single uniform and normal numbers and integers come straight from the bit generator. For all others,
NumPy's own method is called.
"""

from __future__ import annotations

import ctypes
import functools
import math
import random
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...._codegen.ir import F64, I32, I64, U32, Value, Variable
from ...._codegen.maths import floats
from ..native import layout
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
        result = _single(state, generator, name, args)
        if result is not None:
            m.add_gain(10)
            note_drawn(result)
            return result
    stand_in = getattr(np.random.default_rng(0) if kind is np.random.Generator else kind(0), name)
    method = state.input(generator.at, "attribute", name, is_read=False)
    return calls.call_library(
        m,
        Known(method, stand_in),
        args,
        keywords,
        stand_in=stand_in,
        on_return=lambda address: note_drawn(_held(m, address)),
    )


def _held(m: Machine, address: Value) -> Opaque:
    m.hold(result := Opaque(address), address)
    return result


def _single(state: Frames, generator: Known, name: str, args: Sequence[Any]) -> Any:
    m, is_legacy = state.m, type(generator.object) is np.random.RandomState

    def bits() -> Index:
        return state.read(generator.at, "bits")

    if name in _UNIFORM and not args:
        return Scalar(float, _next(m, bits(), _NEXT_DOUBLE))
    if name == "randint" and len(args) in (1, 2) and np.dtype("long") == I64:
        first, end = (0, *(scalars.to_length(m, each) for each in args))[-2:]
        return _masked_integer(m, bits(), first, end)
    if not layout.NUMPY_ROUNDS_PRODUCTS:
        return None
    if name == "uniform" and len(args) in (0, 2):
        low, high = (scalars.real(m, each) for each in args or (0, 1))
        m.guard(floats.isfinite(high - low) & (high >= low))
        return Scalar(float, low + (high - low) * _next(m, bits(), _NEXT_DOUBLE))
    is_standard = name in ("randn", "standard_normal") and not args
    if is_legacy and (is_standard or (name == "normal" and len(args) < 3)) and _spare_normal_at():
        mean, deviation = (scalars.real(m, each) for each in (*args, *(0, 1)[len(args) :]))
        m.guard(deviation > 0)
        normal = _polar_normal(m, bits(), m.entry(1, generator.at) + _spare_normal_at())
        return Scalar(float, normal if is_standard else mean + deviation * normal)
    return None


@functools.cache
def _spare_normal_at() -> int:
    """Return where a `RandomState` keeps the second number of a pair, after a flag, or else 0."""
    probe: Any = np.random.RandomState(0)
    probe.set_state((*probe.get_state()[:3], 1, math.pi))
    fields = ctypes.string_at(id(probe), type(probe).__basicsize__)
    at = fields.find(struct.pack("d", math.pi)) - 8
    return at if at > 0 and struct.unpack_from("i", fields, at) == (1,) else 0


def _polar_normal(m: Machine, bits: Index, spare: Value) -> Value:
    """Draw as `RandomState` does, by Marsaglia's polar method, which gives two numbers at once."""
    builder, fields, zero = m.builder, m.builder.memory_at(spare), m.builder.constant(0, F64)
    result, kept, has_spare = Variable(m.word(spare, 1, F64)), Variable(zero), m.word(spare, 0, I32)
    with builder.when(has_spare.eq(0)), builder.loop():
        x, y = (2 * _next(m, bits, _NEXT_DOUBLE) - 1 for _ in "xy")
        square = x * x + y * y
        with builder.when((square < 1) & square.ne(0)):
            scale = floats.sqrt(-2 * floats.libm("log", square) / square)
            result.set(scale * y)
            kept.set(scale * x)
        builder.leave_unless((square >= 1) | square.eq(0))
    builder.store(fields, m.integer(0), has_spare.eq(0).to(I32))
    builder.store(fields, m.integer(1), kept.get())
    return result.get()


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
