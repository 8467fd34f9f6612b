"""Run a graph that is used many times, with its cuts chosen once.

A *script* lists the nodes of a graph that was recorded on stand-ins, and says after which of them
what is stored. Running it makes each node again from real operands, and leaves the rest to the
executor. That spares the bookkeeping of arrays, and the search for cuts.

All that crosses a cut is stored together. So a total that each step of a loop adds to shares the
step's kernel, and does not trail behind it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._array import Array, cells
from ..._array.primitives import Primitive
from ..._array.stencil_writes import least_stencil_size
from ..._array.writes import assign, read_to_overwrite
from ..._execute import cuts
from ..._execute.evaluate import evaluate
from ..._graph.batches import Item
from ..._graph.kinds.calls import Apply, Result
from ..._graph.kinds.elementwise import Elementwise
from ..._graph.kinds.loads import ALIGNMENT, load_kind
from ..._graph.kinds.moves import Take, View, different_elements, view
from ..._graph.kinds.updates import BoxUpdate, Update
from ..._graph.node import Kind, Node, ancestry, lock, make
from ..._schedule.cut_points import CutPoints
from .cotangents import changes_its_part, written_box
from .replay import Value, applied, as_node, may_be_changed, rule_for, to_change

_DEEPEST = cuts.DEPTH_LIMIT * 7 // 8
_MOST_OPEN = 1024
BLOWN_UP = 4


class Borrowed(NamedTuple):
    """In place of a primitive: the way to get one from the calls that this run is given."""

    overwrites: bool
    made_from: Callable[[Sequence[Apply]], Primitive]


@dataclass(eq=False)
class _Combine(Update):
    """As `old[part] += new`, which reads each element just before it writes it."""

    operation: Kind


class _Step(NamedTuple):
    node: Node
    operands: list[int]
    rule: Callable[[Node, list[Value], bool], Value] | None
    """None for a call of a `Borrowed`."""
    is_spent: bool
    """Whether it may change its first operand."""
    dropped: list[int]
    stored: list[int]
    """The values to evaluate before it."""


class Script:
    """`inputs` are the stand-ins, each with the number of different elements that it has.

    If it `is_launched`, NumPy does none of its work, and it can be given to a `Launcher`.
    """

    def __init__(self, inputs: dict[Node, int], outputs: Sequence[Node], is_launched: bool) -> None:
        _choose_writes(ancestry(outputs := _own_copies(outputs)))
        nodes = ancestry(outputs)
        constants = [node for node in nodes if node.pointer]
        program = [node for node in nodes if not node.pointer and type(node.kind) is not Item]
        place = {node: at for at, node in enumerate([*inputs, *constants, *program])}
        last_use = {arg: at for at, node in enumerate(program) for arg in node.args}
        last_use |= dict.fromkeys(outputs, len(program))
        stored = _Cutter(program, last_use, inputs).run()
        held = {x for each in stored.values() for x in each}.union(outputs)
        held.update(node.args[0] for node in program if _overwrites(node))
        self.constants, self._outputs = constants, [place[node] for node in outputs]
        self.forms = [(node.dtype, node.size) for node in outputs]
        for node in program if is_launched else ():
            node.device = node.device.without_numpy()
        self.steps = []
        for at, node in enumerate(program):
            dropped = [arg for arg in dict.fromkeys(node.args) if last_use[arg] == at]
            is_spent = _overwrites(node) and node.args[0] in dropped and _owns_operand(node)
            operands, dead, due = (
                [place[each] for each in some] for some in (node.args, dropped, stored.get(at, ()))
            )
            self.steps.append(_Step(node, operands, _rule(node, node in held), is_spent, dead, due))

    def run(self, inputs: Sequence[Value], calls: Sequence[Apply]) -> list[Value]:
        """Return the outputs, given the inputs and then the `constants`."""
        values: list[Any] = list(inputs)
        for node, places, rule, is_spent, dropped, stored in self.steps:
            if stored and cuts.automatic.enabled:
                evaluate(_pending([values[at] for at in stored]), is_cut=True)
            operands = [values[at] for at in places]
            for at in dropped:
                values[at] = None
            is_spent = is_spent and may_be_changed(operands[0])
            if rule is None:
                kind: Any = node.kind
                primitive = kind.primitive.made_from(calls)
                values.append(applied(primitive, kind.windows, operands, is_spent))
            else:
                values.append(rule(node, operands, is_spent))
            del operands
        return [values[at] for at in self._outputs]


def _pending(values: list[Value]) -> list[Node]:
    arrays = [each for each in values if type(each) is Array]
    return [each for each in values if type(each) is Node] + cells.pending_nodes(arrays)


def _overwrites(node: Node) -> bool:
    kind = node.kind
    return isinstance(kind, Update) or (type(kind) is Apply and kind.primitive.overwrites)


def _owns_operand(node: Node) -> bool:
    """Tell whether no input, other operand or other result of a call can be the first operand."""
    old = node.args[0]
    if type(old.kind) is Result:
        return not old.kind.number and _overwrites(old.args[0]) and node.args.count(old) == 1
    return type(old.kind) is not Item and node.args.count(old) == 1


def _rule(node: Node, is_held: bool) -> Any:
    """Large work that fuses needs no array, unless it is kept."""
    kind = node.kind
    if type(kind) is Apply and type(kind.primitive) is Borrowed:
        return None
    if type(kind) is _Combine:
        return _combined
    if is_held or not kind.fuses or type(kind) is Take or node.size < node.device.eager_below:
        return rule_for(kind)
    if type(kind) is not View:
        return _made_again
    offset = kind.offset * node.dtype.itemsize
    layout = load_kind(node.dtype, kind.shape, kind.strides, not offset % ALIGNMENT)
    return lambda _, operands, is_spent: view(as_node(operands[0]), layout, offset)


def _made_again(node: Node, operands: list[Value], is_spent: bool) -> Node:
    return make(node.kind, *map(as_node, operands), constants=node.constants, device=node.device)


def _combined(node: Node, operands: list[Value], is_spent: bool) -> Value:
    kind: Any = node.kind
    whole, other = to_change(operands.pop(0), is_spent), as_node(operands.pop())
    part = cells.view_of((whole, kind.strides, kind.offset, True), kind.shape, kind.dtype)
    assign(part, make(kind.operation, read_to_overwrite(part), other))
    return whole


def _own_copies(outputs: Sequence[Node]) -> list[Node]:
    """Return the outputs of a graph that nothing else can evaluate, and that has no idle copies."""
    own: dict[Node, Node] = {}
    with lock:
        for node in ancestry(outputs):
            kind, args = node.kind, [own[arg] for arg in node.args]
            is_copy = type(kind) is Elementwise and kind.name in ("copy", "stop_gradient")
            if node.pointer or type(kind) is Item:
                own[node] = node
            elif is_copy and node.dtype == args[0].dtype:
                own[node] = args[0]
            else:
                own[node] = _made_again(node, args, False)
    return [own[node] for node in outputs]


def _choose_writes(nodes: list[Node]) -> None:
    """Let those fuse that are better not done in place."""
    last_reader: dict[Node, Node | None] = {}
    for node in reversed(nodes):
        for arg in node.args:
            # A view waits for its own readers.
            reader = last_reader.get(node, node) if type(node.kind) is View else node
            if (found := last_reader.setdefault(arg, reader)) and reader:
                last_reader[arg] = max(found, reader, key=lambda each: each.serial)
    for node in nodes:
        kind = node.kind
        if type(kind) is Update and kind.dtype == node.dtype and len(node.args) == 2:
            box = written_box(node)
            # Old values that are needed, or have yet to be computed, take a whole pass anyway.
            old = node.args[0]
            takes_pass = last_reader[old] is not node or old.kind.is_elementwise
            if box and (takes_pass or node.size >= least_stencil_size(node.device, node.dtype)):
                node.kind = _onto_the_border(node, box)
            elif changes_its_part(node) and last_reader[new := node.args[1]] is node:
                node.kind = _Combine.uninterned(*kind.parameters().values(), new.kind)
                node.args = node.args[0], new.args[1]


def _onto_the_border(node: Node, box: BoxUpdate) -> BoxUpdate:
    """After a write to the same box, take the border from before it, so as not to wait for it."""
    old, new = node.args
    if old.kind is box and not any(old in each.args for each in _nearby(new)):
        node.args = old.args[0], new
    return box


def _nearby(node: Node) -> list[Node]:
    found = [node]
    for each in found:
        if each.kind.is_elementwise and len(found) < _MOST_OPEN:
            found += [arg for arg in each.args if arg not in found]
    return found


class _Cutter:
    """Finds what to store, and before which nodes."""

    def __init__(
        self, program: list[Node], last_use: dict[Node, int], inputs: dict[Node, int]
    ) -> None:
        self.program, self.last_use, self.start = program, last_use, 0
        self.depths: dict[Node, int] = {}
        """Of the pending nodes."""
        self.inputs = dict(inputs)
        """The size of the largest stored node that each is computed from."""
        self.stored: dict[int, list[Node]] = {}

    def run(self) -> dict[int, list[Node]]:
        for at, node in enumerate(self.program):
            if self._needs_memory(node):
                self._cut(at, node.args[1:] if isinstance(node.kind, Update) else ())
                self.start = at + 1
                if type(node.kind) is not View:
                    continue
            self._measure(node)
            if self.depths.get(node, 0) > _DEEPEST or at - self.start > _MOST_OPEN:
                self._cut(self._best_place(at))
                for each in self.program[self.start : at + 1]:
                    self._measure(each)
        return self.stored

    def _needs_memory(self, node: Node) -> bool:
        if type(node.kind) is View and node.args[0] in self.depths:
            return node.size < node.device.eager_below <= node.args[0].size
        return not node.kind.fuses and any(arg in self.depths for arg in node.args)

    def _measure(self, node: Node) -> None:
        depth = max([self.depths.get(arg, 0) for arg in node.args], default=0)
        if node.kind.fuses:
            self.depths[node] = depth + node.kind.depth
            sizes = [self.inputs.get(arg) or different_elements(arg) for arg in node.args]
            self.inputs[node] = max(sizes, default=1)

    def _best_place(self, stop: int) -> int:
        nodes = self.program[self.start : stop + 1]
        count = len(nodes)
        places = range(count * 4 // 10, max(count * 9 // 10, 1))
        return self.start + CutPoints(nodes).best(places) + 1

    def _cut(self, place: int, fused: Sequence[Node] = ()) -> None:
        """Store what is needed from a place on, but for the operands that a write there fuses."""
        nodes = [node for node in self.program[self.start : place] if node in self.depths]
        needed = {node for node in nodes if self.last_use[node] >= place + (node in fused)}
        due = []
        for node in reversed(nodes):
            if node not in needed:
                continue
            # What a broadcast has blown up is computed again, to keep memory small.
            is_large = node.size > BLOWN_UP * self.inputs[node]
            is_part = type(node.kind) is View and BLOWN_UP * node.size > node.args[0].size
            if is_part or not node.args or (is_large and 3 * self.depths[node] < _DEEPEST):
                needed.update(node.args)
            else:
                due.append(node)
        for node in due:
            del self.depths[node], self.inputs[node]
        for node in nodes:
            if node in needed and node in self.depths:
                self._measure(node)
        self.stored.setdefault(place, []).extend(reversed(due))
        self.start = place
