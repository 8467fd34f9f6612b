"""What `grad` does while its function runs.

The function only records. Where it needs a value after all, as for `while error > limit`, the nodes
up to there are computed. A node is *active* if a derivative flows through it. The values of those
are never handed to code that the tape cannot follow.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from math import prod
from typing import Any

from ..._array import Array, cells
from ..._array.callers import place
from ..._array.primitives import Primitive, Recorder, Shaped
from ..._execute import cuts
from ..._execute.evaluate import evaluate
from ..._graph import batches
from ..._graph.batches import Item
from ..._graph.kinds.calls import Apply, Call, Result
from ..._graph.kinds.elementwise import Elementwise, copy
from ..._graph.kinds.moves import Reinterpret
from ..._graph.kinds.updates import Update
from ..._graph.node import AT_ONCE, PER_BATCH, Node, by_serial, lock, make
from . import op_rules
from .replay import Value, Values, Window, as_array, as_node, run_primitive

_KEPT_BYTES = 256 << 20
"""So much of the results of calls that had to run early is kept, to spare running them again."""


class Tape(Recorder):
    def __init__(self) -> None:
        super().__init__()
        self.values = Values(self.level)
        self.values.on_call = self._keep
        self.active: dict[Node, tuple[bool, ...]] = {}
        """For each active node that has been looked at, whether a gradient goes to each operand."""
        self.places: dict[Node, str] = {}
        """Where the nodes were made that lack a rule."""
        self._inactive: set[Node] = set()
        self._foreign: set[Node] = set()
        """Those that follow from the stand-ins of another thread, or of a finished transform."""
        self._kept_bytes = 0
        self.calls: dict[Hashable, Node] = {}
        """Those that have run. So `solve` and `det` of one matrix share its factors."""
        self.depends_on_values = False
        """Whether the function may have recorded other nodes for other values of its arguments."""

    def stand_in(self, given: Array, is_active: bool) -> Array:
        """Return an array that stands for an argument's present value."""
        item = make(Item(given._dtype, given.size, self.level), device=given._device)
        self.values.fixed[item] = snapshot_of(given)
        if is_active:
            self.active[item] = ()
        else:
            self._inactive.add(item)
        array = cells.wrap(item, given._shape)
        array._scalar = given._scalar
        return array

    def may_write(self, base: Array) -> bool:
        if self.overlaps and self.overlaps.of(base):
            # The function may catch the error.
            self.depends_on_values = True
            return False
        return True

    def note(self, node: Node) -> None:
        for arg in node.args:
            if AT_ONCE <= arg.depth < PER_BATCH:
                # Another library may change this memory before the node is computed.
                node.args = tuple(map(_unshared, node.args))
                break
        kind = node.kind
        if type(kind) is Elementwise and kind.op.op.name in op_rules.INCOMPLETE:
            self.places[node] = place()

    def refusal(self) -> Exception:
        return TypeError(
            f"grad: {place()}, a value that depends on the arguments goes where no derivative can "
            "follow it: into a Python number, a NumPy array, or a function that has no rule. Keep "
            "it in fuseray's arrays, attach a rule with fr.custom_vjp, or use fr.stop_gradient if "
            "it is meant as a constant"
        )

    def look_at(self, roots: Sequence[Node]) -> None:
        """Find out which of these nodes, and of those before them, are active."""
        floor, active, inactive = self.values.floor, self.active, self._inactive
        found = [x for x in roots if x.depth >= floor and x not in active and x not in inactive]
        seen = set(found)
        for node in found:
            for arg in node.args:
                if arg.depth >= floor and not (arg in seen or arg in active or arg in inactive):
                    seen.add(arg)
                    found.append(arg)
        for node in sorted(found, key=by_serial):
            if type(node.kind) is Item or not self._foreign.isdisjoint(node.args):
                self._foreign.add(node)
            elif True in (flows := self._flows(node)):
                active[node] = flows
                continue
            inactive.add(node)

    def _flows(self, node: Node) -> tuple[bool, ...]:
        kind: Any = node.kind
        flows = tuple([arg in self.active for arg in node.args])
        if True not in flows or type(kind) in (Apply, Call):
            return flows
        if type(kind) in (Reinterpret, Update):
            require_same_numbers(node.args[0].dtype, kind.dtype)
        if node.dtype.kind not in "fc":
            return ()
        if type(kind) is Elementwise:
            rules = op_rules.rules_for(kind)
            return tuple([flow and x is not None for flow, x in zip(flows, rules, strict=True)])
        return flows

    def held(self) -> list[Node]:
        """Return the nodes of this tape that arrays have now."""
        cuts.pending_arrays.nodes()
        floor = self.values.floor
        nodes = [
            node
            for link in list(cuts.pending_arrays.cells)
            if (cell := link()) is not None
            and (node := cell._node)
            and floor <= node.depth < floor + PER_BATCH
            and node.serial > self.first_serial
        ]
        self.look_at(nodes)
        return [node for node in nodes if node not in self._foreign]

    def constant(self, node: Node) -> Node | None:
        self.depends_on_values = True
        self.look_at([node])
        if node in self.active:
            return None
        self._compute([node])
        return as_node(self.values[node])

    def _compute(self, nodes: Sequence[Node]) -> None:
        """Bring all arrays up to date along with these, so that all other values can go."""
        if self.values.missing(nodes):
            with batches.outside(self):
                self.values.compute({*nodes, *self.held()}, list(self.values.known))

    def _keep(self, call: Node, results: list[Array]) -> None:
        if isinstance(call.kind, Apply) and not call.kind.primitive.overwrites:
            size = sum(each.nbytes for each in results)
            if call.kind.primitive.is_users or self._kept_bytes + size <= _KEPT_BYTES:
                self._kept_bytes += size
                self.values.fixed[call] = results
                self.values.known.pop(call, None)

    def apply(self, primitive: Primitive, operands: Sequence[Array]) -> Sequence[Array]:
        nodes, windows = as_operands(operands, primitive.overwrites)
        described = primitive.like and primitive.like(*operands)
        if described:
            call = make(Apply.uninterned(primitive, windows, tuple(described), ""), *nodes)
            return results_of(call)
        key = primitive.key and (primitive.key, windows, *nodes)
        if key not in self.calls:
            # The function may catch an error.
            before, self.depends_on_values = self.depends_on_values, True
            results = self._run(primitive, windows, nodes)
            self.depends_on_values = before or key is None
            forms = tuple(Shaped(each.shape, each.dtype) for each in results)
            call = make(Apply.uninterned(primitive, windows, forms, place()), *nodes)
            self.values.known[call] = results
            self._keep(call, results)
            if key is None:
                return results_of(call)
            self.calls[key] = call
        return results_of(self.calls[key])

    def _run(
        self, primitive: Primitive, windows: Sequence[Window], nodes: list[Node]
    ) -> list[Array]:
        self._compute(nodes)
        with batches.outside(self):
            flats = [as_array(self.values[node]) for node in nodes]
            results = run_primitive(primitive, windows, flats)
            if any(node.depth >= self.values.floor for node in cells.pending_nodes(results)):
                raise batches.escaped()
        return results

    def release(self, nodes: Sequence[Node]) -> None:
        """Give their known values to the arrays that have these nodes, now that the tape ends."""
        for node in nodes:
            value = copy(as_node(self.values[node]))
            with lock:
                if node.is_held():
                    cells.hold(node.owner(), value)  # type: ignore[arg-type]
            cells.limit_pending(value)


def require_same_numbers(old: Any, new: Any) -> None:
    """Bytes have no derivative, but for complex numbers that are seen as their parts."""
    if old.char.lower() != new.char.lower():
        raise TypeError(
            f"grad: {place()}, the bytes of a {old} array that depends on the arguments are "
            f"viewed as {new}, which has no derivative; use astype, or fr.stop_gradient first"
        )


def snapshot_of(array: Array) -> Value:
    """Return an array's present elements as a flat value that no later write changes."""
    if array._host is not None:
        return cells.snapshot(array, shape=(array.size,))
    node = _unshared(cells.read(array))
    return node if array._base is None else copy(node)


def _unshared(node: Node) -> Node:
    if AT_ONCE <= node.depth < PER_BATCH:
        evaluate([node := copy(node)])
    return node


def results_of(call: Node) -> list[Array]:
    return [
        cells.wrap(make(Result(number, dtype, prod(shape)), call), shape)
        for number, (shape, dtype) in enumerate(call.kind.results)  # type: ignore[attr-defined]
    ]


def as_operands(arrays: Sequence[Array], overwrites: bool) -> tuple[list[Node], tuple[Window, ...]]:
    pairs = [_as_operand(x, overwrites and not at) for at, x in enumerate(arrays)]
    return [_unshared(x) for x, _ in pairs], tuple(x for _, x in pairs)


def _as_operand(array: Array, is_written: bool) -> tuple[Node, Window]:
    """A view of most of an array stays one, so that a transposed matrix is not copied."""
    base, strides, offset, _ = array._window()
    is_most = 2 * array.size > base.size and array._dtype == base._dtype
    if base is not array and is_most and not is_written and base._host is None:
        return cells.read(base), (array._shape, strides, offset)
    return cells.read(array), (array._shape, None, 0)
