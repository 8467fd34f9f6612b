"""Draws from random generators. They take the very bits that NumPy or Python would.

The common ones come straight from the bit generator, or from the C functions behind `Generator`.
For all others, the generator's own method is called.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import random
import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ...._codegen.ir import F64, I32, I64, Value, Variable, where
from ...._codegen.maths import floats
from ..native import layout
from . import arrays, boxes, calls, nests, scalars
from .boxes import Boxer
from .elements import Elements
from .frames import Frames
from .machine import Machine, refuse
from .sizes import LONGEST, Index
from .values import Known, Lane, NewList, Opaque, Scalar, is_number, type_of

Sampler: TypeAlias = Callable[[], Any]
"""Draws one number. Its parameters have been checked, so it cannot fail."""

# The fields of NumPy's `bitgen_t`.
_STATE, _NEXT_DOUBLE = 0, 3
_CHANGE_MORE = ("seed", "shuffle", "set_state", "get_state", "setstate", "getstate", "spawn")
_MOST_DRAWS = 100_000
"""NumPy fills a larger array as quickly."""
_PARAMETERS: dict[str, dict[str, Any]] = {
    "random": {},
    "standard_normal": {},
    "standard_exponential": {},
    "uniform": {"low": 0, "high": 1},
    "normal": {"loc": 0, "scale": 1},
    "lognormal": {"mean": 0, "sigma": 1},
    "laplace": {"loc": 0, "scale": 1},
    "exponential": {"scale": 1},
    "gamma": {"shape": None, "scale": 1},
    "beta": {"a": None, "b": None},
    "poisson": {"lam": 1},
    "randint": {"low": None, "high": None},
    "integers": {"low": None, "high": None},
    "choice": {"a": None},
}
"""The parameters before `size`, with their defaults."""
_OTHER_NAMES = {"rand": "random", "random_sample": "random", "randn": "standard_normal"}
_MAY_BE_NEGATIVE = ("loc", "mean")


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
    if not hasattr(kind, name):
        refuse(f"Python would raise: the generator has no `{name}`")
    m.note_call()
    if kind is random.Random:
        result = None if keywords else _from_python(state, generator, name, args)
    else:
        result = _from_numpy(state, generator, name, args, keywords)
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


def _from_numpy(
    state: Frames, generator: Known, name: str, args: Sequence[Any], keywords: dict[str, Any]
) -> Any:
    m = state.m
    if name in ("rand", "randn"):
        args = [tuple(args)] if args else []
    name = _OTHER_NAMES.get(name, name)
    defaults = _PARAMETERS.get(name)
    if defaults is None:
        return None
    names = [*defaults, "size"]
    given = dict(zip(names, args, strict=False))
    allowed = {*names, "p", "replace"} if name == "choice" else set(names)
    if len(args) > len(names) or not keywords.keys() <= allowed - given.keys():
        return None
    given = defaults | given | keywords
    if name == "choice" and given.pop("replace", True) is not True:
        return None
    size = given.pop("size", None)
    lengths = size.items if type(size) is NewList else size if type(size) is tuple else [size]
    if size is not None and not (lengths and all(map(scalars.is_integer, lengths))):
        return None
    shape = () if size is None else tuple(scalars.to_length(m, each) for each in lengths)
    if math.prod(map(nests.typical, shape)) > _MOST_DRAWS:
        return None
    if name == "choice":
        is_count = scalars.is_integer(given["a"])
        given["a"] = (scalars.to_length if is_count else arrays.as_array)(m, given["a"])
    sampler = _Samplers(state, generator).find(name, given)
    if sampler is None or not shape:
        return sampler and sampler()
    for length in shape:
        m.require(length, "a length is negative")
    if len(shape) > 1:
        m.guard(math.prod(scalars.real(m, each) for each in shape) < float(LONGEST))  # type: ignore[arg-type]
    dtype = I64 if name in ("poisson", "randint", "integers", "choice") else F64
    result = arrays.empty(
        m, getattr(given.get("a"), "dtype", dtype) if name == "choice" else dtype, shape
    )
    with contextlib.ExitStack() as loops:
        counters = [loops.enter_context(m.builder.count(m.integer(0), m.integer(n))) for n in shape]
        index = [Lane(m.atom(each, 0, LONGEST)) for each in counters]
        Elements(m).write(result, index, scalars.natural(m, sampler()))
    m.spend(m.times(*shape, 20))
    return result


class _Samplers:
    def __init__(self, state: Frames, generator: Known) -> None:
        self.state, self.m, self.generator = state, state.m, generator
        self.is_legacy = type(generator.object) is np.random.RandomState
        self.bits = self.m.integer(state.read(generator.at, "bits"))

    def find(self, name: str, given: dict[str, Any]) -> Sampler | None:
        m = self.m
        if self.is_legacy and np.dtype("long") != I64 and name in ("choice", "randint", "poisson"):
            return None
        if name == "choice":
            return self._choice(given["a"], given.get("p"))
        if name in ("randint", "integers"):
            ends = (0, given["low"]) if given["high"] is None else given.values()
            if not all(map(scalars.is_integer, ends)):
                return None
            integer = self._integer(*(scalars.to_length(m, each) for each in ends))
            if self.is_legacy:
                return integer
            return lambda: Scalar(np.int64, m.integer(integer()))
        if not all(map(is_number, given.values())):
            return None
        numbers = [scalars.real(m, each) for each in given.values()]
        real = self._real(name, numbers)
        if real is None:
            return None
        for parameter, number in zip(given, numbers, strict=True):
            if name != "uniform" and parameter not in _MAY_BE_NEGATIVE:
                is_zero = number.bits().eq(0) & (name != "beta")
                m.guard(((number > 0) & (number < 1e15)) | is_zero)
        return lambda: m.atom(real(), 0, 2**60) if name == "poisson" else Scalar(float, real())

    def _next(self) -> Value:
        m = self.m
        return m.builder.call(m.word(self.bits, _NEXT_DOUBLE), F64, m.word(self.bits, _STATE))

    def _function(self, name: str) -> Value:
        return self.m.integer(self.state.read(0, "sampler", "random_" + name))

    def _real(self, name: str, numbers: list[Value]) -> Sampler | None:
        m = self.m
        if name == "random":
            return self._next
        if name == "uniform" and layout.NUMPY_ROUNDS_PRODUCTS:
            low, high = numbers
            m.guard(floats.isfinite(high - low) & (high >= low))
            return lambda: low + (high - low) * self._next()
        if name == "poisson" or not (self.is_legacy or name == "uniform"):
            dtype = I64 if name == "poisson" else F64
            return lambda: m.builder.call(self._function(name), dtype, self.bits, *numbers)
        if name in ("exponential", "standard_exponential"):
            return lambda: math.prod(numbers, start=-floats.libm("log", 1 - self._next()))
        if not (layout.NUMPY_ROUNDS_PRODUCTS and _spare_normal_at()):
            return None
        if name == "normal":
            return lambda: numbers[0] + numbers[1] * self._polar_normal()
        return self._polar_normal if name == "standard_normal" else None

    def _polar_normal(self) -> Value:
        """Draw as `RandomState` does, by Marsaglia's polar method, which gives two at once."""
        m, builder = self.m, self.m.builder
        spare = m.entry(1, self.generator.at) + _spare_normal_at()
        fields, has_spare = builder.memory_at(spare), m.word(spare, 0, I32)
        result, kept = Variable(m.word(spare, 1, F64)), Variable(builder.constant(0, F64))
        with builder.when(has_spare.eq(0)), builder.loop():
            x, y = (2 * self._next() - 1 for _ in "xy")
            square = x * x + y * y
            with builder.when((square < 1) & square.ne(0)):
                scale = floats.sqrt(-2 * floats.libm("log", square) / square)
                result.set(scale * y)
                kept.set(scale * x)
            builder.leave_unless((square >= 1) | square.eq(0))
        builder.store(fields, m.integer(0), has_spare.eq(0).to(I32))
        builder.store(fields, m.integer(1), kept.get())
        return result.get()

    def _integer(self, first: Index, end: Index) -> Sampler:
        m = self.m
        m.require(end - 1 - first, "it draws from an empty range")

        def sampler() -> Index:
            most, is_masked = m.integer(end - 1 - first), m.integer(int(self.is_legacy))
            args = self.bits, m.integer(0), most, _mask(most), is_masked
            drawn = m.builder.call(self._function("bounded_uint64"), I64, *args)
            return first + m.atom(drawn, 0, end - 1 - first)

        return sampler

    def _choice(self, options: Any, weights: Any) -> Sampler | None:
        m, is_count = self.m, scalars.is_integer(options)
        if not is_count:
            nests.compute(m, [options.data])
        if not (is_count or options.ndim == 1):
            return None
        count = options if is_count else options.shape[0]
        place = self._integer(0, count) if weights is None else self._weighted(count, weights)
        if is_count or place is None:
            return place
        return lambda: Scalar(options.dtype.type, Elements(m).read(options, [Lane(place())]))

    def _weighted(self, count: Index, weights: Any) -> Sampler | None:
        """Count the running sums that a uniform number reaches, each over the last of them."""
        m, builder, weights = self.m, self.m.builder, arrays.as_array(self.m, weights)
        if weights.ndim != 1 or weights.dtype != F64:
            return None
        m.require_equal(weights.shape[0], count, "it has more or fewer weights than options")
        nests.compute(m, [weights.data])

        def each_sum(action: Callable[[Value, Value], None]) -> Value:
            total = Variable(builder.constant(0, F64))
            with builder.count(m.integer(0), m.integer(count)) as at:
                weight: Any = Elements(m).read(weights, [Lane(m.atom(at, 0, LONGEST))])
                total.set(so_far := total.get() + weight)
                action(weight, so_far)
            return total.get()

        wrong = Variable(m.integer(0))
        total = each_sum(
            lambda weight, _: wrong.set(wrong.get() + where(weight >= 0, m.integer(0), 1))
        )
        m.guard(wrong.get().eq(0) & (abs(total - 1) < 1e-8))

        def sampler() -> Index:
            uniform, passed = self._next(), Variable(m.integer(0))
            each_sum(
                lambda _, so_far: passed.set(passed.get() + (so_far / total <= uniform).to(I64))
            )
            return m.atom(passed.get(), 0, count - 1)

        return sampler


def _mask(most: Value) -> Value:
    """Set all bits below the highest one."""
    for shift in (1, 2, 4, 8, 16, 32):
        most |= most >> shift
    return most


@functools.cache
def _spare_normal_at() -> int:
    """Return where a `RandomState` keeps the second number of a pair, after a flag, or else 0."""
    probe: Any = np.random.RandomState(0)
    probe.set_state((*probe.get_state()[:3], 1, math.pi))
    fields = ctypes.string_at(id(probe), type(probe).__basicsize__)
    at = fields.find(struct.pack("d", math.pi)) - 8
    return at if at > 0 and struct.unpack_from("i", fields, at) == (1,) else 0


def _from_python(state: Frames, generator: Known, name: str, args: Sequence[Any]) -> Any:
    """Do what the module `random` does in Python, around the two methods that it has in C."""
    m = state.m

    def call(method: str, *given: Any) -> Value:
        address = m.entry(1, state.input(generator.at, "attribute", method, is_read=False))
        result = boxes.call(m, address, list(map(Boxer(m, goes_on=True).box, given)))
        number = m.run("PyLong_AsLongLong", result) if given else m.word(result, layout.NUMBER, F64)
        m.run("forget")
        return number

    def below(count: Index) -> Index:
        m.require(count - 1, "it draws from an empty range")
        width, drawn = _mask(m.integer(count)).bits().apply("ctpop").to(I64), Variable(m.integer(0))
        with m.builder.loop():
            drawn.set(call("getrandbits", m.atom(width)))
            m.builder.leave_unless(drawn.get() >= m.integer(count))
        return m.atom(drawn.get(), 0, count - 1)

    if name == "random" and not args:
        return Scalar(float, call("random"))
    are_ints = all(type_of(each) is int for each in args)
    if name == "uniform" and len(args) == 2 and all(map(is_number, args)):
        span = scalars.operate(m, "subtract", args[1], args[0])
        part = scalars.operate(m, "multiply", span, Scalar(float, call("random")))
        return scalars.operate(m, "add", args[0], part)
    if are_ints and (name, len(args)) in (("randint", 2), ("randrange", 1), ("randrange", 2)):
        first, end = (0, *(scalars.to_length(m, each) for each in args))[-2:]
        return first + below(end + (name == "randint") - first)
    if name == "choice" and len(args) == 1 and type(args[0]) is tuple:
        (items,) = args
        if items and all(type(each) is int for each in items):
            table = arrays.from_nested(m, tuple(items))
            chosen: Any = Elements(m).read(table, [Lane(below(len(items)))])
            return m.atom(chosen, min(items), max(items))
    return None
