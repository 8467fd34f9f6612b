"""Turn Python's objects into values of the trace, and values into objects."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...._codegen.body import field_count, from_raw, to_raw
from ...._codegen.ir import I32, I64, Value, Variable, where
from ...._codegen.maths.complexes import Complex
from ...._codegen.maths.conversion import stored_dtype
from ..native import layout, own_arrays
from ..native.inputs import SMALL_INTEGER, TINY_LENGTH, Description, Inputs
from . import memory, scalars
from .machine import Machine, refuse
from .sizes import LONGEST, Index, Size
from .values import (
    Array,
    Character,
    Choice,
    Data,
    Known,
    NewList,
    NotOnGpuError,
    Opaque,
    Real,
    Scalar,
    describe,
    is_constant,
    whole,
)

_FILL_A_WORD = np.float64, np.int64


class Unboxer:
    """Reads objects, and has `check` see that they are as they were described."""

    def __init__(self, m: Machine, check: Callable[[Value], None], source: str) -> None:
        self.m, self.check, self.source = m, check, source
        self._lengths: dict[str, Index] = {}

    def _check_type(self, address: Value, kind: type) -> None:
        self.check(self.m.word(address, layout.TYPE).eq(self.m.object(kind)))

    def unbox(self, address: Value, description: Description, sample: Any) -> Any:
        m, kind = self.m, description[0]
        if kind == "array":
            return self._array(address, description, sample)
        self._check_type(address, type(sample))
        if kind == "number":
            dtype, fields = np.dtype(type(sample)), m.builder.memory_at(address + 8 * layout.NUMBER)
            indices = map(m.integer, range(field_count(dtype)))
            number = from_raw(
                (m.builder.load(fields, at, stored_dtype(dtype)) for at in indices), dtype
            )
            if dtype.kind in "iu" and isinstance(number, Value):
                m.examples[number] = int(sample)
            return Scalar(type(sample), number)
        overflow = m.scratch([m.integer(0)])
        value = m.run("PyLong_AsLongLongAndOverflow", address, overflow)
        self.check(m.word(overflow, 0).eq(0))
        if description != ("int", True):
            return m.atom(value)
        self.check((value < SMALL_INTEGER) & (value > -SMALL_INTEGER))
        return m.atom(value, -SMALL_INTEGER, SMALL_INTEGER, sample)

    def _array(self, address: Value, description: Description, sample: Any) -> Array:
        m, (_, scalar_type, lengths, given, order, is_writeable) = self.m, description
        dtype = np.dtype(scalar_type)
        if m.gpu and self.source != "input" and not m.takes_stand_ins:
            raise NotOnGpuError("it reads arrays from Python's objects")
        flags = layout.IS_ALIGNED | layout.IS_WRITEABLE * is_writeable
        known = [n if isinstance(n, int) else layout.ANY for n in lengths]
        # An array that is empty, or has one element along an axis, may have any stride there.
        is_known = min(known, default=1) > 0
        dense = memory.dense_strides(m, tuple(known), order) if is_known else ()
        steps = [
            step * dtype.itemsize if is_known and n > 1 and isinstance(step, int) else layout.ANY
            for n, step in itertools.zip_longest(known, given or dense)
        ]
        facts = _words(m, [flags, len(lengths), *known, *steps])
        self.check(m.run("is_array", address, m.object(dtype), facts).ne(0))
        lengths_at, strides_at = (m.word(address, at) for at in (layout.SHAPE, layout.STRIDES))
        tests: list[Value] = []
        shape: list[Index] = []
        for axis, length in enumerate(lengths):
            if isinstance(length, int):
                shape.append(length)
                continue
            actual = m.word(lengths_at, axis)
            if length is None:
                shape.append(m.atom(actual, 0, LONGEST, sample.shape[axis]))
            else:
                size = m.atom(actual, TINY_LENGTH + 1, LONGEST, sample.shape[axis])
                shape.append(self._lengths.setdefault(length, size))
                tests += actual > TINY_LENGTH, actual.eq(m.integer(shape[-1]))
        strides = list(given or memory.dense_strides(m, tuple(shape), order))
        shift, slower = dtype.itemsize.bit_length() - 1, None
        for axis in order:
            if steps[axis] != layout.ANY:
                continue
            actual = m.word(strides_at, axis)
            if strides[axis] is None:
                example = sample.strides[axis] >> shift
                strides[axis] = m.atom(actual >> shift, -LONGEST, LONGEST, example)
                tests.append(abs(actual) <= (abs(actual) if slower is None else slower))
                slower = abs(actual)
            if shape[axis] != 1:
                is_as_said = actual.eq(m.integer(strides[axis]) << shift)
                tests.append(is_as_said | (m.integer(shape[axis]) < 2) | _is_empty(m, shape))
        if tests:
            self.check(functools.reduce(Value.__and__, tests))
        data = Data(dtype, tuple(shape), order, strides=tuple(strides), source=self.source)
        data.memory = m.builder.memory_at(m.word(address, layout.DATA))
        data.owner = data.handle = address
        data.is_writeable, data.born = is_writeable, next(m.clock)
        if self.source == "input":
            data.address_example = sample.ctypes.data
        return whole(data)


def _words(m: Machine, numbers: Sequence[int]) -> Value:
    """Return the address of constant integers."""
    return m.builder.address_of(m.builder.table(np.array(numbers, I64).tobytes(), I64))


def _recipe(word: Value) -> int:
    """Say where `pack` finds a word. Only one that is on the stack needs any code."""
    if word.op == "constant" and abs(word.attr) < 1 << 61:
        return int(word.attr << 2 | layout.IN_RECIPE)
    if word.op == "load" and word.pure and word.args[0].op == "pointer":
        return int(word.args[1].attr << 2 | word.args[0].attr)
    return layout.ON_STACK


def _is_empty(m: Machine, shape: Sequence[Index]) -> Value:
    return m.integer(m.times(*shape)).eq(0)


def unbox_like(
    m: Machine, address: Value, sample: Any, lengths: Any = None, kind: type = tuple
) -> Any:
    """Read an object that has turned up at run time, and leave unless it is like a sample.

    `lengths` says of each array's axes which are as long as the sample's. A tuple is of the `kind`.
    """
    if type(sample) is tuple:
        m.guard(m.word(address, layout.TYPE).eq(m.object(kind)))
        m.guard(m.word(address, layout.LENGTH).eq(len(sample)))
        items = [m.word(address, layout.TUPLE_ITEMS + at) for at in range(len(sample))]
        each_lengths = lengths or [None] * len(sample)
        return tuple(map(unbox_like, [m] * len(sample), items, sample, each_lengths))
    if type(sample) is bool:
        is_true = address.eq(m.object(True))
        m.guard(is_true | address.eq(m.object(False)))
        return Scalar(bool, is_true)
    description = Inputs().describe(sample, is_general=True)
    if description[0] == "array":
        word, dtype, _, strides, *rest = description
        shape = lengths or [n if n <= TINY_LENGTH else None for n in sample.shape]
        description = word, dtype, tuple(shape), strides, *rest
    elif description[0] == "int":
        description = "int", False
    elif description[0] != "number":
        refuse(f"it takes {describe(sample)} from a call")
    value = Unboxer(m, m.guard, "unknown").unbox(address, description, sample)
    if type(value) is Array:
        m.hold(value.data, address)
    return value


def _is_object(value: Any) -> bool:
    return type(value) is Array and value.is_object


class Boxer:
    """Makes objects, which live until `forget` is run. One value gives one object."""

    def __init__(self, m: Machine, goes_on: bool, is_for_numpy: bool = False) -> None:
        """If the machine code `goes_on`, the objects have to share its memory."""
        self.m, self.goes_on = m, goes_on
        self.converts = (m.is_own or m.has_border) and not is_for_numpy
        self._made: dict[Any, Value] = {}
        """Whether Python makes the program's arrays of the region's, which may raise."""

    def _new(self, function: str, *args: Value) -> Value:
        return self.m.run("keep", self.m.run(function, *args))

    def pack(self, values: Sequence[Any], as_list: bool = False) -> Value:
        """Make a tuple or a list. The values may also be the addresses of objects.

        Exits have many numbers, so one routine makes all their objects. That keeps the code short.
        """
        m, words = self.m, [word for each in values for word in self._tagged(each)]
        recipes = list(map(_recipe, words))
        computed = [e for e, how in zip(words, recipes, strict=True) if how == layout.ON_STACK]
        m.items.attr = max(m.items.attr, len(computed))
        for at, word in enumerate(computed):
            m.builder.store(m.items, m.integer(at), word)
        stack = m.builder.address_of(m.items)
        return m.run("pack", len(values), _words(m, recipes), stack, int(as_list))

    def _tagged(self, value: Any) -> tuple[Value, Value]:
        """Return what `pack` is to make of a word, and that word."""
        m, kind = self.m, type(value)
        if kind is Size:
            return m.integer(layout.AN_INTEGER), m.integer(value)
        if kind is Scalar and value.type is float:
            return m.integer(layout.A_FLOAT), value.number.view(I64)
        if kind is Scalar and value.type in _FILL_A_WORD and not (m.is_own and self.converts):
            return m.object(value.dtype), value.number.view(I64)
        if kind is Choice and all(map(self._is_harmless, value.options.values())):
            (_, first), *others = ((tag, self._tagged(e)) for tag, e in value.options.items())
            for tag, other in others:
                first = (
                    where(value.tag.eq(tag), other[0], first[0]),
                    where(value.tag.eq(tag), other[1], first[1]),
                )
            return first
        return m.integer(layout.AN_OBJECT), value if kind is Value else self.box(value)

    def _is_harmless(self, option: Any) -> bool:
        """What may be made for nothing needs no branch."""
        is_simple = type(option) not in (tuple, NewList, Array) or _is_object(option)
        return is_simple and not self.converts

    def box(self, value: Any) -> Value:
        m, kind = self.m, type(value)
        if kind is Known:
            return m.entry(1, value.at)
        if kind in (Real, Opaque):
            return value.address
        if kind is Character:
            return self._new("PyUnicode_FromOrdinal", value.code.to(I32))
        if is_constant(value):
            return m.object(value)
        if kind is Size:
            return self._new("PyLong_FromLongLong", m.integer(value))
        if kind is Scalar:
            is_own = m.is_own and issubclass(value.type, np.generic) and value not in m.foreign
            return self._for_the_program(self._scalar(value)) if is_own else self._scalar(value)
        if kind is tuple:
            return self.pack(value)
        if kind is slice:
            return call(m, slice, list(map(self.box, (value.start, value.stop, value.step))))
        known = self._made.get(value)
        if known is None or not known.block.is_open:
            known = self._made[value] = self._compound(value)
        return known

    def _for_the_program(self, address: Value) -> Value:
        if not self.converts:
            return address
        if self.m.has_border:
            return call(self.m, own_arrays.borders().hand_over, [address])
        inputs = self.m.builder.address_of(self.m.builder.pointer(1))
        return call(self.m, own_arrays.as_own, [address, inputs])

    def _compound(self, value: Any) -> Value:
        m = self.m
        if type(value) is NewList:
            made = self.pack(value.items, as_list=True)
            return made if value.handle is None else where(value.handle.eq(0), made, value.handle)
        if type(value) is Array:
            return self._for_the_program(self._array(value))
        if type(value) is not Choice:
            refuse(f"it keeps {describe(value)} in a variable")
        result = m.integer(0)
        for tag, option in value.options.items():
            if self._is_harmless(option):
                result = where(value.tag.eq(tag), self.box(option), result)
                continue
            chosen = Variable(result)
            with m.builder.when(value.tag.eq(tag)):
                chosen.set(self.box(option))
            result = chosen.get()
        return result

    def _scalar(self, scalar: Scalar) -> Value:
        m, number = self.m, scalar.number
        if isinstance(number, Complex):
            if scalar.type is complex:
                return self._new("PyComplex_FromDoubles", *number)
        elif scalar.type is float:
            return self._new("new_float", number.view(I64))
        elif scalar.type is bool:
            return where(number, m.object(True), m.object(False))
        dtype = scalars.dtype_of(scalar)
        return self._new(
            "PyArray_Scalar", m.scratch(to_raw(number, dtype)), m.object(dtype), m.integer(0)
        )

    def _array(self, array: Array) -> Value:
        m, data = self.m, array.data
        assert data.memory is not None, "an array is pending at an exit"
        owner, start = data.owner, m.builder.address_of(data.memory)
        handle = data.handle
        if owner is None:
            if self.goes_on:
                m.hint(("heap", data.root.origin))
            owner = self._off_the_stack(data.root)
            start = m.word(owner, layout.DATA) + (start - m.builder.address_of(data.root.memory))  # type: ignore[arg-type]
            handle = None if data.base else owner
        if handle is owner and not array.is_view:
            return owner

        def view() -> Value:
            size, first = array.dtype.itemsize, memory.offset(m, array)
            axes = memory.axes_block(m, array.shape, memory.strides_of(array), size)
            dtype = m.object(array.dtype)
            return m.run("view", dtype, array.ndim, axes, start + m.integer(first * size), owner)

        if handle is None or array.is_view:
            return view()
        result = Variable(handle)
        with m.builder.when(handle.eq(0)):
            result.set(view())
        return result.get()

    def _off_the_stack(self, data: Data) -> Value:
        m, known = self.m, self._made.get(data)
        if known is None or not known.block.is_open:
            known = self._made[data] = memory.allocate_object(m, data, m.new_slot())
            assert data.memory is not None
            size = m.integer(m.times(*data.shape, data.dtype.itemsize))
            target = m.word(known, layout.DATA)
            m.builder.call("memmove", I64, target, m.builder.address_of(data.memory), size)
        return known


def call(m: Machine, function: Any, arguments: Sequence[Value]) -> Value:
    """Call a constant or an address. If it raises, the state has the error and this gives zero."""
    address = function if isinstance(function, Value) else m.object(function)
    return m.run("call", address, len(arguments), m.scratch(arguments))


def items_of(m: Machine, packed: Value) -> Value:
    """Return the address of a tuple's first item."""
    return packed + m.integer(8 * layout.TUPLE_ITEMS)
