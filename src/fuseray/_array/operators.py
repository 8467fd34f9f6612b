"""Python's operators on arrays.

Programs spend most of their recording time here, so the two common cases are written out: small
arrays that NumPy holds, and whole arrays of one shape. All else goes to `elementwise`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from weakref import ref

from .._graph.cuts import DEPTH_LIMIT, waiting
from .._graph.interpret import QUIET
from .._graph.loops import constant, resolve
from .._graph.node import Node
from .._graph.ops import OPS
from . import core

if TYPE_CHECKING:
    from .core import Array

_new = object.__new__


def _record(loop: Any, args: tuple[Any, ...], model: Array, size: int, depth: int) -> Array:
    device = model._device
    depth += loop.depth
    node = Node(loop, args, loop.dtype, size, device, depth)
    if size < device.eager_below or depth > DEPTH_LIMIT or len(waiting.cells) > waiting.limit:
        return core.cells.result(node, model._shape)
    array = _new(core.Array)
    array._node, array._dtype, array._device = node, loop.dtype, device
    array._shape = shape = model._shape
    array._host = array._view = None
    array._scalar = not shape
    node.owner = link = ref(array)
    waiting.cells.append(link)
    return array


def _hosted(host: Any, model: Array) -> Array:
    array = _new(core.Array)
    array._host, array._dtype = host, host.dtype
    array._shape, array._device = model._shape, model._device
    array._node = array._view = None
    array._scalar = False
    return array


def binary(name: str, reflected: bool = False) -> Callable[[Array, Any], Array]:
    op = OPS[name]
    ufunc: Any = op.numpy
    loops, quiet = op.loops, QUIET.copy

    def method(self: Array, other: Any) -> Array:
        node, kind = self._node, other.__class__
        if kind is float or kind is int:
            if node is not None:
                given = (kind, node.dtype) if reflected else (node.dtype, kind)
                loop = loops.get(given) or resolve(op, given)
                try:
                    packed = constant(other, loop.inputs[not reflected])
                except OverflowError:
                    pass
                else:
                    args = (packed, node) if reflected else (node, packed)
                    return _record(loop, args, self, node.size, node.depth)
            elif self._host is not None and self._shape:
                if reflected:
                    return _hosted(quiet().run(ufunc, other, self._host, order="C"), self)
                return _hosted(quiet().run(ufunc, self._host, other, order="C"), self)
        elif kind is core.Array and self._shape == other._shape and not reflected:
            right = other._node
            if node is not None and right is not None and node.device is right.device:
                given = (node.dtype, right.dtype)
                depth = node.depth if node.depth > right.depth else right.depth
                loop = loops.get(given) or resolve(op, given)
                return _record(loop, (node, right), self, node.size, depth)
            if self._host is not None and other._host is not None and self._shape:
                return _hosted(quiet().run(ufunc, self._host, other._host, order="C"), self)
        return general(self, other)

    def general(self: Array, other: Any) -> Any:
        if not core.elementwise.is_operand(other):
            return NotImplemented
        return core.elementwise.compute(op, (other, self) if reflected else (self, other))

    return general if name == "power" else method


def unary(name: str) -> Callable[[Array], Array]:
    op = OPS[name]
    ufunc, loops, quiet = op.numpy, op.loops, QUIET.copy

    def method(self: Array) -> Array:
        node = self._node
        if node is not None:
            given = (node.dtype,)
            return _record(
                loops.get(given) or resolve(op, given), (node,), self, node.size, node.depth
            )
        if self._host is not None and self._shape and op.typing is None:
            return _hosted(quiet().run(ufunc, self._host, order="C"), self)  # type: ignore[arg-type]
        return core.elementwise.compute(op, (self,))

    return method


def in_place(name: str) -> Callable[[Array, Any], Array]:
    op = OPS[name]

    def method(self: Array, other: Any) -> Any:
        if not core.elementwise.is_operand(other):
            return NotImplemented
        return core.elementwise.compute(op, (self, other), None if self._scalar else self)

    return method
