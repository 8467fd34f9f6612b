"""The derivative of each kind of node: what it reads, and how its gradient reaches its operands."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from ..._array import Array, cells
from ..._array.concatenation import joined
from ..._array.creation import counting
from ..._array.operators import select
from ..._array.primitives import Backward, NoRuleError, Shaped
from ..._array.views import broadcast_to
from ..._codegen.reducers import Product, Sum
from ..._graph.constants import unpack
from ..._graph.kinds.calls import Apply, Call, Result
from ..._graph.kinds.elementwise import Elementwise
from ..._graph.kinds.moves import Concat, Extend, Reinterpret, Take, View
from ..._graph.kinds.reductions import Reduce, ShortReduce
from ..._graph.kinds.sources import fill
from ..._graph.kinds.updates import BoxUpdate, Update
from ..._graph.layout import dense_strides
from ..._graph.node import Kind, Node, make
from ..._numpy.scans import cumulative_prod
from .cotangents import Cotangents, changes_its_part, large_box, may_wait, part_of
from .gaps import Gaps, zero_in_gaps
from .op_rules import constant_slopes, rules_for
from .replay import Values, in_window
from .tape import Tape

Flows = tuple[bool, ...]


def reads(node: Node, flows: Flows) -> Sequence[Node]:
    """Return the nodes whose values the rule for this one needs."""
    kind: Any = node.kind
    if type(kind) is Elementwise:
        operands = [*(arg for arg, _, _ in kind.operands(node.args)), node]
        pairs = zip(rules_for(kind), flows, strict=True)
        return [
            x for rule, flow in pairs if flow and rule for at in rule.reads if (x := operands[at])
        ]
    if type(kind) is Apply:
        if not kind.primitive.is_linear:
            return (*node.args, node)
        # The gradient of each factor of a product is made of the others.
        skipped = kind.primitive.overwrites
        return [
            arg
            for at, arg in enumerate(node.args)
            if (arg.dtype.kind not in "fc" if skipped else sum(flows) > flows[at])
        ]
    if isinstance(kind, Reduce):
        return () if isinstance(kind.reducer, Sum) else node.args
    return node.args[1:] if type(kind) is Take else node.args[2:] if type(kind) is Update else ()


def missing_rule(place: str, kind: Kind, error: NoRuleError) -> TypeError:
    name = f"{kind.name} has" if type(kind) is Elementwise else "there is"
    return TypeError(
        f"grad: {place}, {name} no derivative rule {error}. Attach one with fr.custom_vjp, or use "
        "fr.stop_gradient for what is meant as a constant"
    )


class Pullback:
    """Takes the gradients of nodes back to their operands, one node at a time."""

    def __init__(self, values: Values, tape: Tape) -> None:
        self.values, self.totals = values, Cotangents()
        self.places, self.active = tape.places, tape.active
        self._gaps = Gaps()
        self._of_results: dict[Node, dict[int, Array]] = {}
        """For a call, the gradient of each result that has one."""

    def seed(self, node: Node, gradient: Array, has_gaps: bool) -> None:
        self.totals.add(node, gradient)
        if not has_gaps:
            self._gaps.without.add(node)

    def step(self, node: Node, flows: Flows) -> None:
        if node in self.totals or node in self._of_results:
            if type(node.kind) not in (Elementwise, View):
                self.totals.collect_boxes()
            try:
                if type(node.kind) not in _RULES:
                    raise NoRuleError(f"for a node of the kind {node.kind.name}")
                _RULES[type(node.kind)](self, node, node.kind, flows)
            except NoRuleError as error:
                place = self.places.get(node) or getattr(node.kind, "place", "")
                raise missing_rule(place, node.kind, error) from None
            self._gaps.pass_on(node)

    def elementwise(self, node: Node, kind: Elementwise, flows: Flows) -> None:
        totals, gate = self.totals, self.totals.gates.get(node)
        (g, factor), slopes = totals.pop_scaled(node), constant_slopes(kind, node.constants)
        if slopes and not all(may_wait(factor * each) for each in slopes):
            slopes = None
        if not slopes and abs(factor) != 1:
            g, factor = g * factor, 1
        gate = self._gaps.gate(node, g if gate is None else gate)
        for at, (arg, rule) in enumerate(zip(node.args, rules_for(kind), strict=True)):
            if not (flows[at] and rule):
                continue
            keeps_gate = arg not in totals or totals.gates.get(arg) is gate
            if slopes:
                totals.add(arg, g, factor=factor * slopes[at])
            else:
                read = self._operands(node, kind, rule.reads)
                found = rule.function(g, *read)
                if gate is not None and any(type(each) is Array for each in read):
                    found = zero_in_gaps(found, gate)
                totals.add(arg, found, factor=factor)
            if gate is not None and keeps_gate:
                totals.gates[arg] = gate

    def _operands(self, node: Node, kind: Elementwise, places: Sequence[int]) -> list[Any]:
        operands, given = [*kind.operands(node.args), (node, 0, node.dtype)], []
        for source, slot, dtype in map(operands.__getitem__, places):
            if source is None:
                given.append(unpack(node.constants, slot, dtype))
            else:
                value = self.values.array(source)
                given.append(value if value._dtype == dtype else value.astype(dtype))
        return given

    def view(self, node: Node, kind: View, flows: Flows) -> None:
        g, factor = self.totals.pop_scaled(node)
        self.totals.add_to_part(node.args[0], g, kind.shape, kind.strides, kind.offset, factor)

    def reinterpret(self, node: Node, kind: Reinterpret, flows: Flows) -> None:
        self.totals.add(node.args[0], _as_dtype(self.totals.pop(node), node.args[0].dtype))

    def update(self, node: Node, kind: Update, flows: Flows) -> None:
        """The part that was written passes its gradient to the new values, and not to the old."""
        old, new, *masks = node.args
        where = kind.shape, kind.strides, kind.offset // kind.dtype.itemsize
        is_plain = kind.dtype == node.dtype and not masks
        if new.kind.name in ("add", "subtract") and changes_its_part(node):
            # For `u[part] += v`, taking the part out and adding it again would come to nothing.
            if (term := new.args[1]) in self.active:
                part = _part_to_read(self.totals.get(node), *where)
                part = cells.snapshot(part, shape=(term.size,))
                self.totals.add(term, part, factor=1 if new.kind.name == "add" else -1)
            if flows[0]:
                self.totals.move(node, old)
            else:
                self.totals.pop(node)
            return
        if is_plain and (box := large_box(node, *where)):
            g = self.totals.pop(node)
            zeros = fill(0, node.dtype, new.size, node.device)
            if flows[1]:
                self.totals.add(new, cells.snapshot(_part_to_read(g, *where), shape=(new.size,)))
            if flows[0]:
                rest = cells.wrap(make(box, cells.read(g), zeros), (node.size,))
                self.totals.add(old, rest, is_own=True)
            return
        self.totals.to_change(node)
        g = _as_dtype(self.totals.pop(node), kind.dtype)
        part = part_of(g, *where)
        mask = self.values.array(masks[0]).reshape(kind.shape) if masks else None
        if flows[1]:
            taken = part if mask is None else select(mask, part, 0)
            self.totals.add(new, cells.snapshot(taken, shape=(new.size,)))
        if flows[0]:
            part[...] = 0 if mask is None else select(mask, 0, part)
            self.totals.add(old, _as_dtype(g, node.dtype), is_own=True)

    def box_update(self, node: Node, kind: BoxUpdate, flows: Flows) -> None:
        strides = dense_strides(kind.grid)
        offset = sum(map(operator.mul, kind.starts, strides)) * node.dtype.itemsize
        self.update(node, Update(node.dtype, kind.lengths, strides, offset), flows)

    def concat(self, node: Node, kind: Concat, flows: Flows) -> None:
        g = self.totals.pop(node).reshape(kind.outer, sum(kind.lengths), kind.inner)
        ends = itertools.pairwise(itertools.accumulate(kind.lengths, initial=0))
        for arg, flow, (start, stop) in zip(node.args, flows, ends, strict=True):
            if flow:
                self.totals.add(arg, cells.snapshot(g[:, start:stop], shape=(arg.size,)))

    def extend(self, node: Node, kind: Extend, flows: Flows) -> None:
        g, (source,), inner = self.totals.pop(node), node.args, kind.inner
        if kind.mode == "wrap" and kind.new_length == kind.length:
            back = Extend(
                kind.outer, kind.length, inner, kind.length, -kind.shift % kind.length, "wrap"
            )
            self.totals.add(source, cells.wrap(make(back, cells.read(g)), (source.size,)))
            return
        g, picks = g.reshape(kind.outer, kind.new_length, inner), kind.picks()
        # Each run of evenly spaced picks is a view of the source.
        steps, start = np.diff(picks), 0
        turns = np.flatnonzero(np.diff(steps)) + 2
        while start < len(picks):
            after = turns[np.searchsorted(turns, start + 2) :]
            stop = int(after[0]) if len(after) else len(picks)
            step = int(steps[start]) if stop - start > 1 else 0
            shape, strides = (
                (kind.outer, stop - start, inner),
                (kind.length * inner, step * inner, 1),
            )
            self.totals.add_to_part(
                source, g[:, start:stop], shape, strides, int(picks[start]) * inner
            )
            start = stop

    def take(self, node: Node, kind: Take, flows: Flows) -> None:
        source, chosen = node.args
        along = self.values.array(chosen).astype(np.int64, copy=False).clip(0, kind.length - 1)
        offsets = along.reshape(kind.items, 1, kind.picks, 1)
        if kind.inner > 1:
            offsets = offsets * kind.inner + counting(kind.inner, node.device)
        if (lines := kind.items * kind.outer) > 1:
            starts = counting(lines, node.device, 0, kind.length * kind.inner)
            offsets = offsets + starts.reshape(kind.items, kind.outer, 1, 1)
        self.totals.add_at(source, self.totals.pop(node), offsets)

    def reduce(self, node: Node, kind: Reduce, flows: Flows) -> None:
        (source,), axes = node.args, tuple(np.flatnonzero(kind.reduced).tolist())
        g = self.totals.pop(node).reshape([1 if is_reduced else n for n, is_reduced in kind.axes])
        if isinstance(kind.reducer, Sum):
            self.totals.add(source, broadcast_to(g, kind.lengths))
            return
        x = self.values.array(source).reshape(kind.lengths)
        if isinstance(kind.reducer, Product):
            self.totals.add(source, g * _products_of_others(x, axes))
            return
        # The extreme is found again, so that it has the very bits of one of these elements.
        extreme = x.max if kind.reducer.largest else x.min  # type: ignore[attr-defined]
        wins = (x == extreme(axes, keepdims=True)) | (x != x)
        count = wins.sum(axes, np.result_type(x.real.dtype, np.float32), keepdims=True)
        self.totals.add(source, select(wins, (g / count).astype(g.dtype, copy=False), 0))

    def result(self, node: Node, kind: Result, flows: Flows) -> None:
        call = node.args[0]
        if isinstance(call.kind, Apply) and call.kind.primitive.overwrites:
            self.totals.to_change(node)
        found, g = self._of_results.setdefault(call, {}), self.totals.pop(node)
        found[kind.number] = found[kind.number] + g if kind.number in found else g

    def call(self, node: Node, kind: Call, flows: Flows) -> None:
        raise NoRuleError("for the kernel that is called there")

    def apply(self, node: Node, kind: Apply, flows: Flows) -> None:
        found, primitive, at_hand = self._of_results.pop(node), kind.primitive, reads(node, flows)
        gradients = [
            in_window(found[at], (shape, None, 0), primitive.overwrites) if at in found else None
            for at, (shape, _) in enumerate(kind.results)
        ]
        operands = [
            in_window(self.values.array(arg), window)
            if arg in at_hand
            else Shaped(window[0], arg.dtype)
            for arg, window in zip(node.args, kind.windows, strict=True)
        ]
        results = () if primitive.is_linear else self.values[node]
        pulled = primitive.rule(Backward(gradients, results, flows), operands)
        for arg, flow, g, window in zip(node.args, flows, pulled, kind.windows, strict=True):
            if not flow or g is None:
                continue
            shape, strides, offset = window
            assert g.shape == shape, (g.shape, shape)
            if primitive.overwrites and g._base is found[0]:
                self.totals.add(arg, found[0], is_own=True)
            elif strides is None:
                self.totals.add(arg, g)
            else:
                g = (g if arg.dtype.kind == "c" else g.real).astype(arg.dtype, copy=False)
                self.totals.add_to_part(arg, g, shape, strides, offset // arg.dtype.itemsize)


def _part_to_read(flat: Array, shape: Any, strides: Any, offset: int) -> Array:
    return in_window(flat, (shape, strides, offset * flat._dtype.itemsize))


def _as_dtype(g: Array, dtype: Any) -> Array:
    """Turn the gradient of complex numbers into that of their parts side by side, or back."""
    if g._dtype == dtype:
        return g
    if dtype.kind == "c":
        return g[::2] - g[1::2] * 1j
    parts = joined([g.real[:, None], -g.imag[:, None]], 1, dtype)
    return cells.snapshot(parts, shape=(parts.size,))


def _products_of_others(x: Array, axes: tuple[int, ...]) -> Array:
    """Multiply from both ends, which unlike a division is right where an element is zero."""
    order = [axis for axis in range(x.ndim) if axis not in axes] + list(axes)
    moved = x.transpose(order)
    rows = moved.reshape(-1, prod(x.shape[axis] for axis in axes))
    before = cumulative_prod(rows[:, :-1], axis=1, include_initial=True)
    after = cumulative_prod(rows[:, :0:-1], axis=1, include_initial=True)[:, ::-1]
    return (before * after).reshape(moved.shape).transpose(np.argsort(order).tolist())


_RULES: dict[type, Callable[..., None]] = {
    Elementwise: Pullback.elementwise, View: Pullback.view, Reinterpret: Pullback.reinterpret,
    Update: Pullback.update, Concat: Pullback.concat, Extend: Pullback.extend, Take: Pullback.take,
    Reduce: Pullback.reduce, ShortReduce: Pullback.reduce, Result: Pullback.result,
    Call: Pullback.call, Apply: Pullback.apply, BoxUpdate: Pullback.box_update,
}  # fmt: skip
