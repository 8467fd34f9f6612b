"""Python's operators on arrays, and ufuncs that are called with nothing but their operands.

Programs spend most of their time in Python here, so the common cases are written out: small arrays
that NumPy holds, and arrays and numbers that make one element-wise node. All else goes to
`elementwise.compute`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._codegen.ir import DType
from .._execute import errstate
from .._graph import batches, elementwise_rules
from .._graph.constants import packer
from .._graph.host_ufuncs import host_function
from .._graph.kinds.elementwise import Elementwise
from .._graph.ops import OPERATORS, OPS, Op
from .._graph.typed_ops import DTYPES, Loop, NotOnDeviceError, resolve
from . import memory
from .cells import read, record
from .core import Array
from .creation import full
from .elementwise import common_shape, compute, is_only_numpys, is_operand, is_plain_object
from .interop.dispatch import call_on_host, on_host
from .ordering import hosted_in_order, in_common_order, is_transposed
from .small import hosted

Method = Callable[..., Array]
Checked = Callable[[Method, Any, tuple[Any, ...]], Array]
"""Calls a method under an `errstate` that raises, given NumPy's function and the operands."""

_new, _quiet, _error_state = object.__new__, errstate.QUIET.copy, errstate.current
_batches = batches.in_any_thread
_OPERATORS: dict[str, Any] = {name: function for function, name in OPERATORS.items()}
"""On NumPy's scalars an operator is many times quicker than the ufunc."""
_OPERATORS |= {"absolute": abs, "logical_not": None}
_OPERATORS["square"] = lambda x: x * x if x.dtype.kind == "f" else np.square(x)
_NUMBERS: dict[Any, Any] = {int: int, float: float, complex: complex, bool: np.dtype(bool)}
_NUMBERS |= {dtype.type: dtype for dtype in DTYPES}
"""What `resolve` takes for each type of number."""


class _Typed(NamedTuple):
    """An operation for one combination of dtypes and types of number."""

    on_host: Callable[..., Any]
    dtype: DType
    kind: Elementwise
    pack: Any
    """Turns the operand that is a number into a constant."""


class _Table(dict[Any, Any]):
    """Has a `_Typed`, or None for the general way, at [dtype][other dtype or type of number]."""

    def __init__(self, make: Callable[..., Any], *keys: Any) -> None:
        self.make, self.keys_so_far = make, keys

    def __missing__(self, key: Any) -> Any:
        if not self.keys_so_far:
            found = self[key] = _Table(self.make, key)
        elif isinstance(key, np.dtype) or key in _NUMBERS:
            found = self[key] = self.make(*self.keys_so_far, key)
        else:
            found = None
        return found


def _on_host(op: Loop, with_numpy: Any) -> Callable[..., Any]:
    """Return the function for NumPy's arrays. One that has to be compiled is when first called."""
    if op.is_exact:
        return with_numpy or host_function(op)
    return lambda *operands: host_function(op)(*operands)


def _typed(op: Op, reflected: bool, with_numpy: Any, dtype: DType, other: Any) -> _Typed | None:
    is_number = not isinstance(other, np.dtype)
    given, order = (dtype, _NUMBERS[other] if is_number else other), -1 if reflected else 1
    try:
        typed = resolve(op, given[::order])
    except TypeError:
        return None
    if op.name == "power" and typed.dtype.kind not in "fc":
        return None
    kind = Elementwise(typed, (False, is_number)[::order])
    pack = packer(other, typed.inputs[::order][1]) if is_number else None
    return _Typed(_on_host(typed, with_numpy), typed.dtype, kind, pack)


def binary(name: str, checked: Checked, as_ufunc: bool = False) -> tuple[Method, Method]:
    """Return an operator's method, and the one with the operands exchanged."""
    op = OPS[name]
    with_numpy = _OPERATORS.get(name)
    powers = (
        {n: unary(each, checked) for n, each in elementwise_rules.EXACT_POWERS.items()}
        if name == "power"
        else {}
    )
    methods: list[Method] = []

    def by_numpy(self: Array, operands: tuple[Any, ...]) -> Any:
        numpys = op.numpy if as_ufunc else with_numpy
        return call_on_host(numpys, operands, {}, self._device, comes_over=False)

    def for_order(reflected: bool) -> Method:
        table = _Table(partial(_typed, op, reflected, with_numpy))
        has_powers = bool(powers) and not reflected

        def method(self: Array, other: Any) -> Array:
            if (state := _error_state(None)) is not None and errstate.is_heeded(state):
                numpys = op.numpy if as_ufunc else with_numpy
                return checked(
                    partial(method, self, other),
                    numpys,
                    (other, self) if reflected else (self, other),
                )
            mine, shape = self._host, self._shape
            if type(other) is Array:
                theirs, other_shape = other._host, other._shape
                typed = table[self._dtype][other._dtype]
            else:
                theirs, other_shape = other, ()
                typed = table[self._dtype][type(other)]
                if has_powers and typed and other in powers:
                    if type(other) in (int, float) and typed.dtype == self._dtype:
                        return powers[other](self)
                    return general(self, other)
            if typed is None:
                return general(self, other)
            on_host, dtype, kind, pack = typed
            if mine is not None and theirs is not None:
                if other_shape and other_shape != shape:
                    if not shape:
                        shape = other_shape
                    elif (
                        prod(shape := common_shape(shape, other_shape)) >= self._device.eager_below
                    ):
                        return general(self, other)
                host = (
                    _quiet().run(on_host, theirs, mine)
                    if reflected
                    else _quiet().run(on_host, mine, theirs)
                )
                if shape and (_batches or (len(shape) > 1 and not host.flags.c_contiguous)):
                    return hosted_in_order(host, self._device)
                array = _new(Array)
                array._host = host
                array._shape = shape
                array._dtype = dtype
                array._device = self._device
                array._scalar = not shape
                array._node = array._base = None
                return array
            if (self._base is not None and is_transposed(self)) or (
                other_shape and other._base is not None and is_transposed(other)
            ):
                return general(self, other)
            if pack is not None:
                try:
                    constants = pack(other)
                except OverflowError:
                    return general(self, other)
                node = self._node or read(self)
                return record(kind, (node,), constants, shape, node.depth)
            if self._device is not other._device or reflected:
                return general(self, other)
            if shape == other_shape:
                node, right = self._node or read(self), other._node or read(other)
            elif theirs is not None and not other_shape:
                return method(self, theirs[()])
            elif mine is not None and not shape:
                return methods[1](other, mine[()])
            else:
                shape = common_shape(shape, other_shape)
                node, right = read(self, shape), read(other, shape)
            depth = node.depth if node.depth > right.depth else right.depth
            return record(kind, (node, right), b"", shape, depth)

        def general(self: Array, other: Any) -> Array:
            if name in ("equal", "not_equal") and is_plain_object(other):
                is_no_number = other is None or isinstance(other, str | bytes)
                own = {method for each in type(other).__mro__[:-1] for method in vars(each)}
                if not is_no_number and not own.isdisjoint(("__eq__", "__ne__", "__getitem__")):
                    return on_host(self, _OPERATORS[name], self, other)
                if not self._scalar:
                    return full(self._shape, name == "not_equal", device=self._device)
            # Unlike `power`, NumPy's `** 2` is `square`, which gives booleans another dtype.
            if (
                has_powers
                and not as_ufunc
                and type(other) is int
                and other == 2
                and not self._scalar
            ):
                return powers[2](self)
            operands = (other, self) if reflected else (self, other)
            if is_only_numpys(other):
                return by_numpy(self, operands)
            repeats_list = name == "multiply" and self._scalar and isinstance(other, list | tuple)
            if repeats_list or not is_operand(other):
                return NotImplemented
            try:
                return in_common_order(lambda *given: compute(op, given), *operands)
            except NotOnDeviceError:
                return by_numpy(self, operands)

        return method

    methods += for_order(False), for_order(True)
    return methods[0], methods[1]


def unary(name: str, checked: Checked) -> Method:
    op = OPS[name]
    with_numpy = _OPERATORS.get(name)
    table: dict[DType, _Typed] = {}

    def method(self: Array) -> Array:
        if (state := _error_state(None)) is not None and errstate.is_heeded(state):
            return checked(partial(method, self), op.numpy, (self,))
        typed = table.get(self._dtype)
        if typed is None:
            found = resolve(op, (self._dtype,))
            typed = _Typed(
                _on_host(found, with_numpy), found.dtype, Elementwise(found, (False,)), None
            )
            table[self._dtype] = typed
        if self._host is None:
            if self._base is not None and is_transposed(self):
                return in_common_order(lambda given: compute(op, (given,)), self)
            node = self._node or read(self)
            return record(typed.kind, (node,), b"", self._shape, node.depth)
        host = _quiet().run(typed.on_host, self._host)
        if not self._shape:
            host = host[()]
        elif len(self._shape) > 1 and not host.flags.c_contiguous:
            return hosted_in_order(host, self._device)
        return hosted(host, self._device)

    return method


def in_place(name: str, checked: Checked) -> Method:
    op, (rebinding, _) = OPS[name], binary(name, checked)
    with_numpy = getattr(operator, f"__i{_OPERATORS[name].__name__.rstrip('_')}__")
    table = _Table(partial(_typed, op, False, None))

    def method(self: Array, other: Any) -> Any:
        if self._scalar:
            return rebinding(self, other)
        if (state := _error_state(None)) is not None and errstate.is_heeded(state):
            return checked(partial(method, self, other), with_numpy, (self, other))
        mine = self._host
        if mine is not None:
            is_array = type(other) is Array
            theirs = other._host if is_array else other
            typed = table[self._dtype][other._dtype if is_array else type(other)]
            if (
                theirs is not None
                and typed
                and typed.kind.op.is_exact
                and typed.dtype is self._dtype
            ):
                if not memory.is_ready_to_write(self):
                    mine = memory.writable(self)
                _quiet().run(with_numpy, mine, theirs)
                return self
        return compute(op, (self, other), self) if is_operand(other) else NotImplemented

    return method


_WHERE = OPS["where"]


def select(condition: Any, x: Any, y: Any) -> Array:
    """Choose from `x` where the condition holds and from `y` elsewhere."""
    if (
        type(condition) is type(x) is type(y) is Array
        and condition._shape == x._shape == y._shape != ()
    ):
        if not (condition._host is None or x._host is None or y._host is None):
            return hosted(
                np.ascontiguousarray(np.where(condition._host, x._host, y._host)), x._device
            )
        if condition._device is x._device is y._device:
            typed = resolve(_WHERE, (condition._dtype, x._dtype, y._dtype))
            nodes = condition._node or read(condition), x._node or read(x), y._node or read(y)
            depth = max(nodes[0].depth, nodes[1].depth, nodes[2].depth)
            return record(Elementwise(typed, (False, False, False)), nodes, b"", x._shape, depth)
    chosen = compute(_WHERE, (condition, x, y))
    if chosen._scalar:
        return chosen[...]
    return chosen
