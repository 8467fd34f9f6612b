"""Python's operators on arrays, and ufuncs that are called with nothing but their operands.

Programs spend most of their time in Python here, so the common cases are written out: small arrays
that NumPy holds, and arrays and numbers that make one element-wise node. All else goes to
`elementwise.compute`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from math import prod
from typing import Any, TypeAlias

import numpy as np

from .._codegen.ir import DType
from .._execute import errstate
from .._graph import batches, elementwise_rules
from .._graph.constants import packer
from .._graph.host_ufuncs import host_function
from .._graph.kinds.elementwise import Elementwise
from .._graph.node import MOST_ELEMENTS, make
from .._graph.ops import OPERATORS, OPS, Op
from .._graph.typed_ops import DTYPES, Loop, NotOnDeviceError, resolve
from . import memory, writes
from .callers import forwards_calls, is_for_the_library
from .cells import read, record, to_numpy
from .core import Array, new_array
from .creation import full
from .elementwise import common_shape, compute
from .flags import read_only_bases
from .interop.dispatch import call_on_host, on_host
from .operands import is_container, is_only_numpys, is_operand, is_plain_object
from .ordering import in_common_order, is_transposed, wrap_host_in_order
from .small import wrap_host

forwards_calls(__name__)

Method = Callable[..., Array]
Checked = Callable[[Method, Any, tuple[Any, ...]], Array]
"""Calls a method under an `errstate` that raises, given NumPy's function and the operands."""

_quiet, _error_state = errstate.QUIET.copy, errstate.current
_batches, _ndarray = batches.in_any_thread, np.ndarray
_OPERATORS: dict[str, Any] = {name: function for function, name in OPERATORS.items()}
"""On NumPy's scalars an operator is many times quicker than the ufunc."""
_OPERATORS |= {"absolute": abs, "logical_not": None}
_OPERATORS["square"] = lambda x: x * x if x.dtype.kind == "f" else np.square(x)
_NUMBERS: dict[Any, Any] = {int: int, float: float, complex: complex, bool: np.dtype(bool)}
_NUMBERS |= {dtype.type: dtype for dtype in DTYPES}
"""What `resolve` takes for each type of number."""
_MOST_NUMBERS = 128


class _Typed:
    """An operation for operands of certain types."""

    __slots__ = ("dtype", "is_exact", "is_ufunc", "kind", "numbers", "on_host", "pack")

    def __init__(self, op: Loop, is_number: tuple[bool, ...], number_type: Any = None) -> None:
        self.dtype, self.kind = op.dtype, Elementwise(op, is_number)
        pythons = _OPERATORS.get(op.op.name) if op.is_exact else None
        self.on_host: Callable[..., Any] = pythons or self._find_and_call
        """Its function for NumPy's arrays. One that has to be compiled is when first called."""
        self.is_exact, self.is_ufunc = op.is_exact, not pythons
        used_as = op.inputs[is_number.index(True)] if number_type else None
        self.pack = number_type and packer(number_type, used_as)
        """Turns the operand that is a number into a node's constant."""
        is_converted = number_type in (int, float) and used_as and used_as.kind in "fc"
        self.numbers: dict[Any, Any] | None = {} if is_converted else None
        """Python's numbers as 0-d arrays, which spares NumPy a third of a small operation."""

    def _find_and_call(self, *operands: Any) -> Any:
        self.on_host = host_function(self.kind.op)
        return self.on_host(*operands)

    def remember(self, number: float) -> Any:
        """Convert a number for later calls too, while there is room. Zeros differ by their sign."""
        if not number or self.numbers is None or len(self.numbers) >= _MOST_NUMBERS:
            return number
        used_as = self.kind.op.inputs[self.kind.is_constant.index(True)]
        return self.numbers.setdefault(number, _quiet().run(np.array, number, used_as))


_Table: TypeAlias = dict[DType, dict[Any, _Typed | None]]
"""By the array's dtype, and the other's dtype or the type of number. None is for `compute`."""


def _look_up(table: _Table, op: Op, reflected: bool, dtype: DType, other: Any) -> _Typed | None:
    """Fill in a place of a table."""
    is_number = not isinstance(other, np.dtype)
    if is_number and other not in _NUMBERS:
        return None
    given, order = (dtype, _NUMBERS[other] if is_number else other), -1 if reflected else 1
    row = table.setdefault(dtype, {})
    try:
        typed = resolve(op, given[::order])
    except TypeError:
        return row.setdefault(other, None)
    if op.name == "power" and typed.dtype.kind not in "fc":
        return row.setdefault(other, None)
    return row.setdefault(other, _Typed(typed, (False, is_number)[::order], is_number and other))


def binary(name: str, checked: Checked, as_ufunc: bool = False) -> tuple[Method, Method]:
    """Return an operator's method, and the one with the operands exchanged."""
    pair: list[Method] = []
    pair += [_binary(OPS[name], reflected, pair, checked, as_ufunc) for reflected in (False, True)]
    if name == "power":
        pair[0] = _with_exact_powers(pair[0], checked, as_ufunc)
    return pair[0], pair[1]


def _binary(
    op: Op, reflected: bool, pair: list[Method], checked: Checked, as_ufunc: bool
) -> Method:
    table: _Table = {}
    numpys = op.numpy if as_ufunc else _OPERATORS[op.name]

    def method(self: Array, other: Any) -> Array:
        if _error_state(None) is not None and errstate.is_heeded(_error_state()):
            return heeding_errors(self, other)
        is_array = type(other) is Array
        try:
            typed = table[self._dtype][other._dtype if is_array else type(other)]
        except KeyError:
            typed = look_up(self._dtype, other._dtype if is_array else type(other))
        if typed is None:
            return general(self, other)
        mine = self._host
        shape = self._shape
        if mine is not None and (theirs := other._host if is_array else other) is not None:
            if is_array:
                if other._shape and other._shape != shape:
                    shape = common_shape(shape, other._shape) if shape else other._shape
                    if self._shape and prod(shape) >= self._device.eager_below:
                        return broadcast(self, other, typed.kind)
            elif (shape or typed.is_ufunc) and typed.numbers is not None:
                theirs = typed.numbers.get(other)
                if theirs is None:
                    theirs = typed.remember(other)
            if reflected:
                mine, theirs = theirs, mine
            host = _quiet().run(typed.on_host, mine, theirs)
            if shape and (_batches or (len(shape) > 1 and not host.flags.c_contiguous)):
                return wrap_host_in_order(host, self._device)
            array = new_array()
            array._host = host
            array._shape = shape
            array._scalar = not shape
            array._dtype = typed.dtype
            array._device = self._device
            array._node = array._base = None
            return array
        kind, dtype = typed.kind, typed.dtype
        if pack := typed.pack:
            if self._base is not None and is_transposed(self):
                return general(self, other)
            try:
                constants = pack(other)
            except OverflowError:
                return general(self, other)
            node = self._node or read(self)
            return record(kind, (node,), constants, shape, node.depth, dtype, node.size)
        if shape != other._shape or self._device is not other._device or reflected:
            return broadcast(self, other, kind)
        # Beside a base, which is row-major, the result is row-major too.
        are_views = self._base is not None and other._base is not None
        if are_views and (is_transposed(self) or is_transposed(other)):
            return general(self, other)
        node = self._node or read(self)
        right = other._node or read(other)
        depth = node.depth if node.depth > right.depth else right.depth
        return record(kind, (node, right), b"", shape, depth, dtype, node.size)

    def broadcast(self: Array, other: Array, kind: Elementwise) -> Array:
        if self._device is not other._device or reflected:
            return general(self, other)
        for each in self, other:
            if each._base is not None and is_transposed(each):
                return general(self, other)
        # A scalar that is already known is a constant, and need not be put in memory.
        if other._host is not None and not other._shape:
            return method(self, other._host[()])
        if self._host is not None and not self._shape:
            return pair[1](other, self._host[()])
        shape = common_shape(self._shape, other._shape)
        node, right = read(self, shape), read(other, shape)
        if node.size > MOST_ELEMENTS:
            return general(self, other)
        depth = node.depth if node.depth > right.depth else right.depth
        return record(kind, (node, right), b"", shape, depth, kind.dtype, node.size)

    def heeding_errors(self: Array, other: Any) -> Array:
        operands = (other, self) if reflected else (self, other)
        return checked(partial(method, self, other), numpys, operands)

    look_up, general = (
        partial(_look_up, table, op, reflected),
        partial(_general, op, reflected, numpys),
    )
    return method


def _general(op: Op, reflected: bool, numpys: Any, self: Array, other: Any) -> Array:
    if op.name in ("equal", "not_equal") and is_plain_object(other):
        is_no_number = other is None or isinstance(other, str | bytes)
        own = {method for each in type(other).__mro__[:-1] for method in vars(each)}
        if not is_no_number and not own.isdisjoint(("__eq__", "__ne__", "__getitem__")):
            return on_host(self, _OPERATORS[op.name], self, other)
        if not self._scalar:
            return full(self._shape, op.name == "not_equal", device=self._device)
    repeats_list = op.name == "multiply" and self._scalar and isinstance(other, list | tuple)
    operands = (other, self) if reflected else (self, other)
    if not is_only_numpys(other) or is_for_the_library():
        if repeats_list or not is_operand(other):
            return NotImplemented
        try:
            return in_common_order(lambda *given: compute(op, given), *operands)
        except NotOnDeviceError:
            if is_for_the_library():
                raise
    return call_on_host(numpys, operands, {}, self._device, converts_results=False)


def _with_exact_powers(power: Method, checked: Checked, as_ufunc: bool) -> Method:
    """Take the short way to the functions that `elementwise_rules` has for some exponents."""
    exact = {n: unary(name, checked) for n, name in elementwise_rules.EXACT_POWERS.items()}
    multiply, _ = binary("multiply", checked)

    def method(self: Array, other: Any) -> Array:
        kind = type(other)
        if (kind is int or kind is float or kind is complex) and other in exact:
            is_small_square = other == 2 and kind is int and self._host is not None
            if is_small_square and self._dtype.kind == "f" and _error_state(None) is None:
                if self._shape:
                    return multiply(self, self)
                return wrap_host(_quiet().run(operator.mul, self._host, self._host), self._device)
            # Unlike `power`, NumPy's `** 2` is `square`, which gives booleans another dtype.
            is_square = kind is int and other == 2 and not (as_ufunc or self._scalar)
            if is_square or (self._dtype.kind in "fc" and kind is not complex):
                return exact[other](self)
            if self._dtype.kind == "c":
                return compute(OPS["power"], (self, other))
        return power(self, other)

    return method


def unary(name: str, checked: Checked) -> Method:
    op = OPS[name]
    table: dict[DType, _Typed] = {}

    def method(self: Array) -> Array:
        if _error_state(None) is not None and errstate.is_heeded(_error_state()):
            return checked(partial(method, self), op.numpy, (self,))
        try:
            typed = table[self._dtype]
        except KeyError:
            typed = table[self._dtype] = _Typed(resolve(op, (self._dtype,)), (False,))
        host = self._host
        if host is None:
            if self._base is not None and is_transposed(self):
                return in_common_order(lambda given: compute(op, (given,)), self)
            node = self._node or read(self)
            return record(typed.kind, (node,), b"", self._shape, node.depth, typed.dtype, node.size)
        host = _quiet().run(typed.on_host, host)
        shape = self._shape
        if shape:
            if _batches or (len(shape) > 1 and not host.flags.c_contiguous):
                return wrap_host_in_order(host, self._device)
        elif type(host) is _ndarray:
            host = host[()]
        array = new_array()
        array._host = host
        array._shape = shape
        array._scalar = not shape
        array._dtype = typed.dtype
        array._device = self._device
        array._node = array._base = None
        return array

    return method


def in_place(name: str, checked: Checked) -> Method:
    op, (rebinding, _) = OPS[name], binary(name, checked)
    with_numpy = getattr(operator, f"__i{_OPERATORS[name].__name__.rstrip('_')}__")
    table: _Table = {}

    def method(self: Array, other: Any) -> Any:
        if self._scalar:
            return rebinding(self, other)
        if _error_state(None) is not None and errstate.is_heeded(_error_state()):
            return checked(partial(method, self, other), with_numpy, (self, other))
        is_array = type(other) is Array
        key = other._dtype if is_array else type(other)
        try:
            typed = table[self._dtype][key]
        except KeyError:
            typed = _look_up(table, op, False, self._dtype, key)
        if typed is None or typed.dtype is not self._dtype:
            return _general_in_place(op, with_numpy, self, other)
        if name == "power":
            return compute(op, (self, other), self)
        mine = self._host
        if mine is not None and (theirs := other._host if is_array else other) is not None:
            is_own = self._base is None and not (_batches or read_only_bases)
            if not (is_own or memory.is_ready_to_write(self)):
                mine = memory.writable(self)
            if typed.is_exact:
                _quiet().run(with_numpy, mine, theirs)
            else:
                typed.on_host(mine, theirs, mine)
            return self
        if is_array and other._shape == self._shape and other._device is self._device:
            memory.check_writeable(self)
            writes.assign(
                self, make(typed.kind, writes.read_to_overwrite(self), other._node or read(other))
            )
            return self
        return compute(op, (self, other), self)

    return method


def _general_in_place(op: Op, numpys: Any, self: Array, other: Any) -> Any:
    if not (is_only_numpys(other) or is_container(other)):
        with suppress(NotOnDeviceError):
            return compute(op, (self, other), self) if is_operand(other) else NotImplemented
    # Left to the other operand, `x += series` would make a new object and leave x as it was.
    memory.check_writeable(self)
    host = to_numpy(self)
    result = call_on_host(numpys, (host, other), {}, self._device, converts_results=False)
    self[...] = host
    return self if result is host else result


_WHERE = OPS["where"]


@cache
def _choosing(*dtypes: DType) -> Elementwise:
    return Elementwise(resolve(_WHERE, dtypes), (False, False, False))


def select(condition: Any, x: Any, y: Any) -> Array:
    """Choose from `x` where the condition holds and from `y` elsewhere."""
    if (
        type(condition) is type(x) is type(y) is Array
        and condition._shape == x._shape == y._shape != ()
    ):
        if not (condition._host is None or x._host is None or y._host is None):
            return wrap_host(
                np.ascontiguousarray(np.where(condition._host, x._host, y._host)), x._device
            )
        if condition._device is x._device is y._device:
            kind = _choosing(condition._dtype, x._dtype, y._dtype)
            a, b, c = condition._node or read(condition), x._node or read(x), y._node or read(y)
            depth = max(a.depth, b.depth, c.depth)
            return record(kind, (a, b, c), b"", x._shape, depth, kind.dtype, a.size)
    chosen = compute(_WHERE, (condition, x, y))
    if chosen._scalar:
        return chosen[...]
    return chosen
