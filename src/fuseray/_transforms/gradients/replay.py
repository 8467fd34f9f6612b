"""Compute the nodes that a function has recorded under `grad`, as ordinary lazy array code.

The recorded nodes stay as they are, so any of them can be computed again from any earlier values.
A value is dropped after its last use, and a write is then done in place, as the function itself
would have done it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from math import prod
from typing import Any, TypeAlias

import numpy as np

from ..._array import Array, calls, cells, primitives
from ..._array.core import blank
from ..._array.gathers import take_between
from ..._array.small import wrap_host
from ..._array.writes import assign
from ..._execute import cuts
from ..._execute.errstate import QUIET
from ..._execute.evaluate import evaluate
from ..._graph import batches
from ..._graph.batches import Item
from ..._graph.kinds.calls import Apply, Call, Result
from ..._graph.kinds.elementwise import copy
from ..._graph.kinds.loads import ALIGNMENT, Load, load_kind
from ..._graph.kinds.moves import Reinterpret, Take, View, view
from ..._graph.kinds.reductions import Reduce
from ..._graph.kinds.updates import Update
from ..._graph.layout import Shape
from ..._graph.node import PER_BATCH, Kind, Node, by_serial, make
from .cotangents import written_box

Value: TypeAlias = Any
"""A flat `Array`, a node that no array has to itself, or a call's list of arrays."""
Window: TypeAlias = tuple[Shape, Shape | None, int]

_SUMMARY = 64


def as_node(value: Value) -> Node:
    return value if type(value) is Node else value._node or cells.read(value)


def as_array(value: Value) -> Array:
    """Return a flat array to read at once, and never to write to."""
    if type(value) is Array:
        return value
    if value.pointer:
        if value.size < value.device.eager_below and not batches.this_thread.levels:
            return wrap_host(value.kind.in_numpy(value.pointer).flatten(), value.device)
        if value.pointer[1] or not value.kind.is_dense:
            return cells.wrap(copy(value), (value.size,))
    elif value.size < value.device.eager_below:
        return cells.wrap(copy(value), (value.size,))
    alias = blank((value.size,), value.dtype, value.device)
    alias._node = value
    return alias


def in_window(flat: Array, window: Window, writeable: bool = False) -> Array:
    """Return an operand of an `Apply` as its function sees it."""
    shape, strides, offset = window
    if strides is None:
        if not writeable:
            flat = in_window(flat, (flat._shape, flat._strides(), 0))
        return flat.reshape(shape)
    if flat._strides() != (1,):
        flat = flat.copy()
    base, _, start, _ = flat._window()
    return cells.view_of((base, strides, start + offset, writeable), shape, flat._dtype)


def run_primitive(
    primitive: primitives.Primitive, windows: Sequence[Window], flats: Sequence[Array]
) -> list[Array]:
    """Return results that share no memory with anything that may be written to later."""
    operands = [
        in_window(flat, window, primitive.overwrites and not at)
        for at, (flat, window) in enumerate(zip(flats, windows, strict=True))
    ]
    if primitive.is_users:
        # The levels further out see its code, and so can differentiate what it keeps for its rule.
        return [each.copy() for each in primitive.function(*operands)]
    given = {id(each._base) for each in operands[primitive.overwrites :]}
    results = primitives.apply(primitive, operands)
    return [each.copy() if id(each._base_or_self()) in given else each for each in results]


class Values:
    """The values of the nodes of one level, in terms of the levels around it."""

    def __init__(self, level: int, evaluates: bool = True) -> None:
        self.evaluates = evaluates
        self.floor = level * PER_BATCH
        """The least depth of a node of this level."""
        self.fixed: dict[Node, Value] = {}
        """The values of the arguments and of some calls, which stay to the end."""
        self.known: dict[Node, Value] = {}
        self.on_call: Callable[[Node, list[Array]], None] | None = None

    def __getitem__(self, node: Node) -> Value:
        if node.depth < self.floor:
            return self.fixed.get(node, node)
        value = self.known.get(node)
        return self.fixed[node] if value is None else value

    def array(self, node: Node) -> Array:
        return as_array(self[node])

    def missing(self, targets: Iterable[Node]) -> list[Node]:
        """Return the nodes that have to be computed for these, in the program's order."""
        floor, known, fixed = self.floor, self.known, self.fixed
        found = [x for x in dict.fromkeys(targets) if x.depth >= floor and not self.has(x)]
        seen = set(found)
        for node in found:
            for arg in node.args:
                if arg.depth >= floor and not (arg in seen or arg in known or arg in fixed):
                    seen.add(arg)
                    found.append(arg)
        found.sort(key=by_serial)
        return found

    def compute(self, targets: Collection[Node], spare: Collection[Node] = ()) -> None:
        """Make the targets known. What is known already stays, but for the `spare` nodes."""
        program, known = self.missing(targets), self.known
        uses = Counter([arg for node in program for arg in node.args])
        passing = {*program, *spare}.difference(targets)
        for node in program:
            operands = []
            for arg in node.args:
                operands.append(self[arg])
                uses[arg] -= 1
            is_spent = False
            for at, arg in enumerate(node.args):
                if not uses[arg] and arg in passing and known.pop(arg, None) is not None:
                    is_spent |= not at and node.args.count(arg) == 1
            if is_spent and type(node.kind) in (Update, Apply):
                is_spent = self._may_be_changed(node.args[0], operands[0])
            known[node] = value = rule_for(node.kind)(node, operands, is_spent)
            if self.on_call and type(value) is list:
                self.on_call(node, value)
            del value, operands
        for node in spare:
            if node in passing:
                known.pop(node, None)

    def _may_be_changed(self, node: Node, value: Value) -> bool:
        """Tell whether a value that has had its last use is an array that nothing else has."""
        if not may_be_changed(value):
            return False
        if type(node.kind) is not Result:
            return True
        # Two results of one call may be the same array.
        call: Any = node.args[0]
        return type(call.kind) is Apply and call.kind.primitive.overwrites and not self.has(call)

    def has(self, node: Node) -> bool:
        return node in self.known or node in self.fixed

    def store(self, nodes: Iterable[Node]) -> None:
        """Evaluate known values, so that they no longer keep earlier ones alive."""
        pending = []
        for node in nodes if self.evaluates else ():
            value = self[node]
            if type(value) is Node and node.depth >= self.floor:
                if value.size >= node.args[0].size if node.args else True:
                    pending.append(value)
                    continue
                # A small part of an array would keep all of it.
                value = self.known[node] = cells.wrap(copy(value), (node.size,))
            if type(value) is not Node:
                pending += cells.pending_nodes(value if type(value) is list else [value])
        evaluate(pending)


def may_be_changed(value: Value) -> bool:
    return type(value) is Array and value._base is None


def rule_for(kind: Kind) -> Callable[[Node, list[Value], bool], Value]:
    """Return what makes a node's value of its operands, given whether the first may be changed."""
    return _RULES.get(type(kind), _fused)


def to_change(value: Value, is_spent: bool) -> Array:
    if is_spent:
        return value
    return value.copy() if type(value) is Array else cells.wrap(copy(value), (value.size,))


def _with_numpy(node: Node, operands: list[Value]) -> Array | None:
    """Return the value of a small node whose operands are small too, and on the CPU."""
    limit, hosts = node.device.eager_below, []
    if node.size >= limit:
        return None
    for value in operands:
        if type(value) is Array:
            host = value._host
        elif value.pointer and value.size < limit:
            host = value.kind.in_numpy(value.pointer)
        else:
            return None
        if host is None:
            return None
        hosts.append(host.ravel())
    found = QUIET.copy().run(node.kind.with_numpy, node, *hosts)
    return wrap_host(np.asarray(found).flatten(), node.device)


def _fused(node: Node, operands: list[Value], is_spent: bool) -> Value:
    if (small := _with_numpy(node, operands)) is not None:
        return small
    kind = node.kind
    if type(kind) is Take and kind.items == 1:
        source = as_array(operands[0]).reshape(kind.outer, kind.length, kind.inner)
        return take_between(source, as_array(operands[1]), 1, 2).reshape(-1)
    made = make(kind, *map(as_node, operands), constants=node.constants, device=node.device)
    value = cells.wrap(made, (node.size,))
    if isinstance(kind, Reduce) and value._node and made.args[0].size >= _SUMMARY * node.size:
        cuts.note_small_result(made, kind)
    return value


def _view(node: Node, operands: list[Value], is_spent: bool) -> Value:
    kind: Any = node.kind
    (source,), offset = operands, kind.offset * node.dtype.itemsize
    if node.size < node.device.eager_below and not batches.this_thread.levels:
        part = in_window(as_array(source), (kind.shape, kind.strides, offset))
        if part._host is not None:
            return wrap_host(part._host.flatten(), node.device)
    return _part(as_node(source), load_kind(node.dtype, kind.shape, kind.strides), offset)


def _part(source: Node, layout: Load, offset: int) -> Node:
    layout = load_kind(layout.dtype, layout.shape, layout.strides, not offset % ALIGNMENT)
    return view(source, layout, offset)


def _reinterpreted(node: Node, operands: list[Value], is_spent: bool) -> Value:
    whole = as_array(operands[0]).copy()
    return cells.snapshot(cells.view_of((whole, (1,), 0, False), (node.size,), node.dtype))


def _updated(node: Node, operands: list[Value], is_spent: bool) -> Value:
    kind: Any = node.kind
    if not (is_spent or batches.this_thread.levels) and (box := written_box(node)):
        # One pass does, where a copy and a write would take two.
        whole = cells.wrap(make(box, *map(as_node, operands)), (node.size,))
        operands.clear()
        cells.compute_now([whole])
        return whole
    whole, value = to_change(operands.pop(0), is_spent), operands[0]
    part = cells.view_of((whole, kind.strides, kind.offset, True), kind.shape, kind.dtype)
    if len(operands) == 1 and type(value) is Array and value._host is not None:
        part[...] = value.reshape(kind.shape) if kind.shape else value[0]
    else:
        # Once no array holds the new values, they are not stored by themselves.
        del value
        operands[:] = map(as_node, operands)
        assign(part, *operands)
    return whole


def _applied(node: Node, operands: list[Value], is_spent: bool) -> Value:
    kind: Any = node.kind
    return applied(kind.primitive, kind.windows, operands, is_spent)


def applied(
    primitive: primitives.Primitive,
    windows: Sequence[Window],
    operands: list[Value],
    is_spent: bool,
) -> list[Array]:
    if primitive.overwrites:
        whole = operands[0] = to_change(operands[0], is_spent)
    results = run_primitive(primitive, windows, list(map(as_array, operands)))
    if primitive.overwrites and results[0]._base is whole:
        results[0] = whole
    return results


def _called(node: Node, operands: list[Value], is_spent: bool) -> Value:
    kind: Any = node.kind
    outputs = [to_change(each, False) for each in operands[: kind.outputs]]
    arrays = [
        as_array(operands[at]).reshape(shape)
        if strides is None
        else cells.view_of((outputs[at], strides, offset, True), shape, dtype)
        for at, dtype, shape, strides, offset in kind.arguments
    ]

    def routine(device: Any, buffers: Any, batch_axes: int) -> Any:
        return kind.routine(device, buffers, batch_axes + kind.batch_axes)

    written = [each.strides is not None for each in kind.arguments]
    calls.call(routine, arrays, written, node.device, kind.place)
    return outputs


def _result(node: Node, operands: list[Value], is_spent: bool) -> Value:
    result = operands[0][node.kind.number]  # type: ignore[attr-defined]
    return result if len(result._shape) == 1 else result.reshape(prod(result._shape))


def _escaped(node: Node, operands: list[Value], is_spent: bool) -> Value:
    raise batches.escaped()


_RULES = {
    View: _view, Reinterpret: _reinterpreted, Update: _updated, Apply: _applied, Call: _called,
    Result: _result, Item: _escaped,
}  # fmt: skip
"""For the kinds that are not simply made again with other operands."""
