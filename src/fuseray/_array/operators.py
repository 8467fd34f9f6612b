"""Python's operators on arrays.

Programs spend most of their recording time here, so the common cases are written out: small arrays
that NumPy holds, and operands that have one shape or none. All else goes to `elementwise`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from math import prod
from typing import TYPE_CHECKING, Any
from weakref import ref

import numpy as np

from .._execute.cuts import DEPTH_LIMIT, waiting
from .._execute.numpy_executor import QUIET
from .._graph.layout import Shape
from .._graph.node import MOST_ELEMENTS, Node, nobody, serials
from .._graph.ops import OPERATORS, OPS
from .._graph.typed_ops import constant, resolve
from . import core

if TYPE_CHECKING:
    from .core import Array

_new = object.__new__
_waiting = waiting.cells
_FLOAT64 = np.float64
_REMEMBERED_NUMBERS = 256
_NUMBERS = frozenset({int, float, _FLOAT64})
_DEPTH = operator.attrgetter("depth")
_WHERE = OPS["where"]
_OPERATORS = {name: function for function, name in OPERATORS.items()}


def _record(loop: Any, args: tuple[Any, ...], shape: Shape, model: Node, depth: int) -> Array:
    """Do the work of `Node.__init__` and `cells.result` without their calls, where it can.

    `model` is an operand, and `depth` that of the deepest.
    """
    node = _new(Node)
    node.tag = loop
    node.args = args
    node.size = size = model.size
    node.storage = None
    node.seen = False
    node.dtype = dtype = loop.dtype
    node.device = device = model.device
    node.depth = depth = depth + loop.depth
    node.serial = serial = next(serials)
    # Now and then, `result` also has to tidy the list of waiting arrays.
    unusual = size < device.eager_below or not device.has_float64
    if unusual or depth > DEPTH_LIMIT or not serial % 1021:
        node.owner = nobody
        return core.cells.result(node, shape)
    array = _new(core.Array)
    array._node = node
    array._dtype = dtype
    array._device = device
    array._shape = shape
    array._host = array._view = None
    array._scalar = not shape
    node.owner = link = ref(array)
    _waiting.append(link)
    return array


def _hosted(host: Any, model: Array) -> Array:
    """Wrap a result of NumPy's, which has the shape of `model`."""
    array = _new(core.Array)
    array._shape = shape = model._shape
    if len(shape) > 1 and not host.flags.c_contiguous:
        host = host.copy()
    array._host, array._dtype, array._device = host, host.dtype, model._device
    array._node = array._view = None
    array._scalar = not shape
    return array


def binary(
    name: str, reflected: bool = False, as_ufunc: bool = False
) -> Callable[[Array, Any], Array]:
    op = OPS[name]
    ufunc: Any = op.numpy
    loops, quiet, is_power = op.loops, QUIET.copy, name == "power"
    # On NumPy's scalars an operator is many times quicker than the ufunc.
    with_numpy: Any = ufunc if is_power and as_ufunc else _OPERATORS.get(name, ufunc)
    # Unlike `power`, NumPy's `** 2` is `square`, which gives booleans another dtype.
    squares = is_power and not as_ufunc and not reflected

    with_numbers: dict[type, dict[Any, Any]] = {int: {}, float: {}}

    def method(self: Array, other: Any) -> Array:
        mine = self._host
        kind = type(other)
        if mine is not None:
            if kind is type(self):
                theirs = other._host
                shape = other._shape
            else:
                theirs = other if kind is int or kind is float or kind is _FLOAT64 else None
                shape = ()
            if theirs is not None:
                if not shape:
                    shape = self._shape
                elif self._shape and shape != self._shape:
                    return broadcast(self, other)
                if reflected:
                    host = quiet().run(with_numpy, theirs, mine)
                else:
                    host = quiet().run(with_numpy, mine, theirs)
                array = _new(type(self))
                if shape:
                    array._dtype = host.dtype
                    array._scalar = False
                    if len(shape) > 1 and not host.flags.c_contiguous:
                        host = host.copy()
                else:
                    array._dtype = self._dtype if type(host) is type(mine) else host.dtype
                    array._scalar = True
                array._host = host
                array._shape = shape
                array._device = self._device
                array._node = array._view = None
                return array
        if is_power:
            return general(self, other)
        shape = self._shape
        args: tuple[Any, ...]
        if kind is float or kind is int:
            node = self._node or core.cells.read(self)
            try:
                loop, packed = with_numbers[kind][node.dtype][other]
            except KeyError:
                if not (found := with_number(node.dtype, other)):
                    return general(self, other)
                loop, packed = found
            args = (packed, node) if reflected else (node, packed)
            depth = node.depth
        elif kind is not type(self) or self._device is not other._device or reflected:
            return general(self, other)
        else:
            if shape == other._shape:
                node = self._node or core.cells.read(self)
                right = other._node or core.cells.read(other)
            else:
                shape, read = core.elementwise.common_shape(shape, other._shape), core.cells.read
                node = (shape == self._shape and self._node) or read(self, shape)
                right = (shape == other._shape and other._node) or read(other, shape)
                if node.size > MOST_ELEMENTS:
                    return general(self, other)
            try:
                loop = loops[node.dtype, right.dtype]
            except KeyError:
                loop = resolve(op, (node.dtype, right.dtype))
            args = node, right
            depth = node.depth if node.depth > right.depth else right.depth
        device, size, depth = node.device, node.size, depth + loop.depth
        if size < device.eager_below or depth > DEPTH_LIMIT or not device.has_float64:
            return _record(loop, args, shape, node, depth - loop.depth)
        # This is `_record` again, since the call would cost a tenth of the whole.
        node, array = _new(Node), _new(type(self))
        node.tag, node.args, node.size = loop, args, size
        node.depth, node.serial, node.seen = depth, next(serials), False
        node.dtype = array._dtype = loop.dtype
        node.device = array._device = device
        node.storage = array._host = array._view = None
        array._node, array._shape, array._scalar = node, shape, not shape
        node.owner = link = ref(array)
        _waiting.append(link)
        if len(_waiting) > waiting.limit:
            waiting.nodes()
        return array

    def with_number(dtype: Any, number: float) -> tuple[Any, bytes] | None:
        kind = type(number)
        loop = resolve(op, (kind, dtype) if reflected else (dtype, kind))
        try:
            found = loop, constant(number, loop.inputs[not reflected])
        except OverflowError:
            return None
        known = with_numbers[kind].setdefault(dtype, {})
        if len(known) > _REMEMBERED_NUMBERS:
            known.clear()
        # The two zeros are equal, but do not convert alike.
        if number or kind is int:
            known[number] = found
        return found

    def broadcast(self: Array, other: Array) -> Array:
        shape = core.elementwise.common_shape(self._shape, other._shape)
        if reflected or prod(shape) >= self._device.eager_below:
            return general(self, other)
        result = quiet().run(ufunc, self._host, other._host, order="C")
        return core.hosts.hosted(result, self._device)

    def general(self: Array, other: Any) -> Array:
        if name in ("equal", "not_equal") and core.elementwise.is_plain_object(other):
            is_no_number = other is None or isinstance(other, str | bytes)
            own = {method for each in type(other).__mro__[:-1] for method in vars(each)}
            if not is_no_number and not own.isdisjoint(("__eq__", "__ne__", "__getitem__")):
                return core.dispatch.on_host(self, with_numpy, self, other)
            if not self._scalar:
                return core.creation.full(self._shape, name == "not_equal", device=self._device)
        if squares and other.__class__ is int and other == 2 and not self._scalar:
            return _square(self)
        repeats_list = name == "multiply" and self._scalar and isinstance(other, list | tuple)
        if repeats_list or not core.elementwise.is_operand(other):
            return NotImplemented
        return core.elementwise.compute(op, (other, self) if reflected else (self, other))

    return method


def unary(name: str) -> Callable[[Array], Array]:
    op = OPS[name]
    ufunc, loops, quiet = op.numpy, op.loops, QUIET.copy

    def method(self: Array) -> Array:
        node = self._node
        if node is not None:
            given = (node.dtype,)
            return _record(
                loops.get(given) or resolve(op, given), (node,), self._shape, node, node.depth
            )
        if self._host is not None and op.typing is None:
            return _hosted(quiet().run(ufunc, self._host), self)  # type: ignore[arg-type]
        return core.elementwise.compute(op, (self,))

    return method


_square = unary("square")


def select(condition: Any, x: Any, y: Any) -> Array:
    """Choose from `x` where the condition holds and from `y` elsewhere."""
    if condition.__class__ is x.__class__ is y.__class__ is core.Array and (
        condition._shape == x._shape == y._shape != ()
    ):
        if not (condition._host is None or x._host is None or y._host is None):
            return _hosted(np.where(condition._host, x._host, y._host), x)
        nodes: tuple[Any, ...] = (condition._node, x._node, y._node)
        if all(nodes) and condition._device is x._device is y._device:
            loop = resolve(_WHERE, (condition._dtype, x._dtype, y._dtype))
            return _record(loop, nodes, x._shape, nodes[0], max(map(_DEPTH, nodes)))
    chosen = core.elementwise.compute(_WHERE, (condition, x, y))
    chosen._scalar = False
    return chosen


def in_place(name: str) -> Callable[[Array, Any], Array]:
    op, rebinding, quiet = OPS[name], binary(name), QUIET.copy
    with_numpy = getattr(operator, f"__i{_OPERATORS[name].__name__.rstrip('_')}__")

    def method(self: Array, other: Any) -> Any:
        if self._scalar:
            return rebinding(self, other)
        kind = type(other)
        theirs = other._host if kind is type(self) else other if kind in _NUMBERS else None
        if self._host is not None and theirs is not None:
            is_own = self._view is None and self._shape
            quiet().run(with_numpy, self._host if is_own else core.hosts.writable(self), theirs)
            return self
        if not core.elementwise.is_operand(other):
            return NotImplemented
        return core.elementwise.compute(op, (self, other), self)

    return method
