"""Record a function's nodes again without running its Python, as a loop calls it over and over."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from .._codegen.ir import DType
from .._graph.layout import Shape
from .._graph.node import Node, serials
from . import cells
from .core import Array

Function = TypeVar("Function", bound=Callable[..., Any])

_PLAIN = frozenset({int, bool, str, type(None)})
_MOST_CALLS, _MOST_NODES = 256, 16


class _Recording(NamedTuple):
    nodes: list[tuple[Any, tuple[int | bytes, ...], DType, int, int]]
    """The tag, operands, dtype, size and added depth of each. Operand 0 is the array's value."""
    shape: Shape
    is_scalar: bool


def _are_integers(value: Any) -> bool:
    return type(value) is tuple and all(type(x) is int or _are_integers(x) for x in value)


def _recording(source: Node, start: int, result: Array) -> _Recording | None:
    """Return the result's nodes, if all are pending and were made from the source since `start`."""
    found = [result._node] if result._node else []
    for node in found:
        if node.storage is not None or node.serial < start or len(found) > _MOST_NODES:
            return None
        found += [each for each in node.operands() if each is not source and each not in found]
    found.sort(key=lambda node: node.serial)
    numbers: dict[Any, int] = {node: number for number, node in enumerate([source, *found])}
    nodes = []
    for node in found:
        operands = tuple(numbers.get(each, each) for each in node.args)
        nodes.append((node.tag, operands, node.dtype, node.size, getattr(node.tag, "depth", 1)))
    return _Recording(nodes, result._shape, result._scalar) if nodes else None


def _operands(made: list[Node], operands: tuple[Any, ...]) -> tuple[Any, int]:
    given, depth = list(operands), 0
    for position, operand in enumerate(operands):
        if type(operand) is int:
            given[position] = node = made[operand]
            depth = node.depth if node.depth > depth else depth
    return tuple(given), depth


def replayed(function: Function) -> Function:
    """For a function whose nodes follow from its first array's shape and dtype and plain values."""
    known: dict[Any, _Recording | None] = {}

    @functools.wraps(function)
    def wrapped(*args: Any, **options: Any) -> Any:
        a = args[0] if args else None
        if type(a) is not Array or a._host is not None:
            return function(*args, **options)
        values = (*args[1:], *options.values()) if options else args[1:]
        for value in values:
            if type(value) is not int and type(value) not in _PLAIN and not _are_integers(value):
                return function(*args, **options)
        # `True` is kept apart from 1, as only one of them is an axis.
        question = a._shape, a._dtype, a._device.name, values, *options, *map(type, values)
        recording = known.get(question)
        if recording is None:
            source, start = a._node, next(serials)
            result = function(*args, **options)
            # A view of a constant is a new constant, which would hide where it came from.
            if source and source.tag.kind != "fill" and question not in known:
                if len(known) > _MOST_CALLS:
                    known.clear()
                known[question] = _recording(source, start, result)
            return result
        node, device = a._node or cells.read(a), a._device
        made = [node]
        for tag, operands, dtype, size, added in recording.nodes:
            if operands == (0,):
                given, depth = (made[0],), made[0].depth
            else:
                given, depth = _operands(made, operands)
            made.append(node := Node(tag, given, dtype, size, device, depth + added))
        return (cells.result if recording.is_scalar else cells.wrap)(node, recording.shape)

    return cast(Function, wrapped)
