"""Fusion: decide which nodes are stored, and which of those share a kernel.

    m = x.max()                 group 1 stores m, because it is a reduction
    e = exp(x - m)        ->    group 2 stores y, and computes e on the way
    y = e * 2

A node is stored if it is a result or a reduction, or if computing it wherever it is read would cost
more than the trip to memory.

Nodes are visited from the results back to the inputs, so every way in which a node is read is known
when its turn comes. Groups get levels, and a group only reads from higher levels, so they cannot
form a cycle.
"""

from __future__ import annotations

import bisect
import itertools
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

from .._graph.constants import SLOT
from .._graph.kinds.moves import Take, View, different_elements
from .._graph.kinds.reductions import Axes, Reduce, ShortReduce
from .._graph.kinds.updates import Store
from .._graph.node import LARGE, SHORT_AXIS, Node, by_serial
from .cut_points import CutPoints

_CHEAP = 4
"""A value that costs no more than this is as quick to compute again as to load."""
_TRIP_TO_MEMORY = 24
_BEYOND_CACHE = 1 << 20
KERNEL_COST = 640
"""Past this, compiling takes more than about a second and registers run out."""
ROOMY_BUDGET = 64
"""With fewer slots for arguments, no axis is written out."""
_COSTLY_ROW = KERNEL_COST * 7 // 8
_FULL = "the kernel was full"
_MANY_OVERFLOWS = 3
_PIECE = 0.4, 0.8
"""The least and most of a kernel that a piece of a long program fills."""
_KERNEL_REDUCTIONS = 8
_LOAD_SLOTS = 2
_EACH_ROW = "once for each of the rows that are written out"
_SHORT_ROW = 1 << 15
_MANY_ROWS = 64
"""A row is not shared out in a kernel with several sweeps, so rows must be short or many."""


@dataclass(eq=False)
class Group:
    level: int
    size: int
    """The number of elements along all axes, reduced ones included."""
    axes: Axes | None = None
    piece: int = 0
    members: list[Node] = field(default_factory=list)
    """The nodes that it stores."""
    reductions: list[Node] = field(default_factory=list)
    """Those of them that it reduces in its loops."""
    cost: float = 0
    slots: int = 0
    copies: int = 1
    """The length of a last axis that has to be written out, since its elements share work."""

    @property
    def may_repeat(self) -> bool:
        """Tell whether elements may be computed twice, with no reduction or write in place."""
        return not self.axes and not any(map(is_store, self.members))

    def accepts(self, axes: Axes) -> bool:
        if len(self.reductions) >= _KERNEL_REDUCTIONS:
            return False
        return self.axes in (None, axes) and not axes[-1][0] % self.copies

    def adopt(self, axes: Axes) -> None:
        self.axes, self.size = axes, prod(length for length, _ in axes)


class _Read(NamedTuple):
    group: Group
    size: int
    """How often it happens: for each element of the group, or for each row."""
    path: tuple[Any, ...]
    """The moves between the group's own index and the node's."""
    copies: float = 1
    """How often its code stands in the kernel, for each of the group's copies."""

    def is_aligned(self, node: Node) -> bool:
        return not self.path and self.size == node.size


class Grouping(NamedTuple):
    groups: list[Group]
    """In the order in which they run."""
    reasons: dict[Node, str]
    """Why each stored node is stored."""


def is_store(node: Node) -> bool:
    return isinstance(node.kind, Store)


def _written_cost(node: Node) -> int:
    """Return the cost of a node, and for a short reduction of all that makes its elements."""
    if not isinstance(node.kind, ShortReduce):
        return node.kind.cost
    found, cost, length = [node.args[0]], 1, node.kind.length
    for each in found:
        if not (each.pointer or isinstance(each.kind, Reduce)) and cost * length <= KERNEL_COST:
            cost += each.kind.cost
            large = (arg for arg in each.args if arg.size >= found[0].size)
            found += [arg for arg in dict.fromkeys(large) if arg not in found]
    return cost * length


def _own_slots(node: Node) -> int:
    """Estimate the arguments that the node needs itself."""
    return len(node.constants) // SLOT + node.kind.slots


def group(nodes: list[Node], targets: Collection[Node], slot_budget: int) -> Grouping:
    """Schedule `nodes`, which come operands first."""
    grouping = _Scheduler(nodes, targets, slot_budget, {}, {}).run()
    reasons = grouping.reasons
    # A slice or a padded form of a field looks costly until the field turns out to be stored.
    sources: set[Node] = set()
    for node in reversed(nodes):
        is_stored = node in reasons and node not in targets
        if node.kind.is_move and (is_stored or node in sources):
            sources.update(node.args)
    certain = {
        node: why
        for node, why in reasons.items()
        if node in sources and why != _FULL and not node.kind.is_move
    }
    is_long = sum(reason == _FULL for reason in reasons.values()) >= _MANY_OVERFLOWS
    if not (certain or is_long):
        return grouping
    pieces = _pieces(nodes, slot_budget) if is_long else {}
    return _Scheduler(nodes, targets, slot_budget, pieces, certain).run()


def _pieces(nodes: list[Node], slot_budget: int) -> dict[Node, int]:
    """Number the stretches of a long program that each fit a kernel.

    Kernels that are filled to the brim end anywhere in a loop's body, and so all differ.
    """
    program = sorted((node for node in nodes if node.pointer is None), key=by_serial)
    shares = (max(x.kind.cost / KERNEL_COST, _own_slots(x) / max(slot_budget, 1)) for x in program)
    filled, points = list(itertools.accumulate(shares)), CutPoints(program)
    ends, before = [-1], 0.0
    while filled[-1] - before > _PIECE[1]:
        first, last = (bisect.bisect(filled, before + share) for share in _PIECE)
        ends.append(points.best(range(first, max(last, first + 1))))
        before = filled[ends[-1]]
    return {node: bisect.bisect_left(ends, at) for at, node in enumerate(program)}


class _Scheduler:
    def __init__(
        self,
        nodes: list[Node],
        targets: Collection[Node],
        slot_budget: int,
        pieces: dict[Node, int],
        certain: dict[Node, str],
    ) -> None:
        self.pieces, self.certain = defaultdict(int, pieces), certain
        self.nodes, self.targets, self.slot_budget = nodes, set(targets), slot_budget
        self.reads: dict[Node, dict[_Read, None]] = {node: {} for node in nodes}
        self.groups: list[Group] = []
        self.reasons: dict[Node, str] = {}
        self.costs: dict[Node, int] = {}
        """Of computing a node from what is certain to be stored."""
        self.inputs: dict[Node, int] = {}
        """The size of the largest stored node that it is computed from."""
        self.distinct: dict[Node, int] = {}
        """The same, without the repeats of a load that is a broadcast."""
        self.rows_from: dict[Node, Axes] = {}
        """The axes of a reduction that a node follows from element by element."""
        self.looped = {
            node: node.kind.axes
            for node in nodes
            if isinstance(node.kind, Reduce)
            and not (isinstance(node.kind, ShortReduce) and _written_cost(node) <= _COSTLY_ROW)
        }
        """Writing out a costly row would fill the kernel, and so store all its elements."""
        for node in nodes:
            self.look_back(node)

    def look_back(self, node: Node) -> None:
        operands = set(node.args)
        if node.pointer or node in self.looped or node in self.certain:
            self.costs[node], self.inputs[node] = 1, node.size
            self.distinct[node] = different_elements(node)
        else:
            times = node.kind.cost if isinstance(node.kind, ShortReduce) else 1
            cost = node.kind.cost + times * sum(self.costs[each] for each in operands)
            self.costs[node] = min(cost, KERNEL_COST)
            self.inputs[node] = max((self.inputs[each] for each in operands), default=0)
            self.distinct[node] = max((self.distinct[each] for each in operands), default=0)
        if node in self.looped:
            self.rows_from[node] = self.looped[node]
        elif node.kind.is_elementwise:
            for each in node.args:
                if each in self.rows_from:
                    self.rows_from[node] = self.rows_from[each]

    def run(self) -> Grouping:
        for node in reversed(self.nodes):
            if node.pointer is not None:
                continue
            reads = list(self.reads[node])
            crowded = self.crowded(node, reads)
            reason = self.reason_to_store(node, reads) or (crowded and _FULL)
            if reason:
                self.reasons[node] = reason
                home = self.place(node, reads, crowded)
                reads = [_Read(home, home.size if node in self.looped else node.size, ())]
                home.members.append(node)
                home.reductions += [node] * (node in self.looped)
                home.slots += 2 * _LOAD_SLOTS
            for read in reads:
                read.group.cost += node.kind.cost * read.copies
                # A read counts as a load until its node turns out to be computed in place.
                read.group.slots += _own_slots(node) - _LOAD_SLOTS
                for position, arg in enumerate(node.args):
                    onward = self.through(node, position, read)
                    read.group.slots += _LOAD_SLOTS * (onward not in self.reads[arg])
                    self.reads[arg][onward] = None
        return Grouping(sorted(self.groups, key=lambda each: -each.level), self.reasons)

    def has_room(self, group: Group, node: Node, reads: list[_Read]) -> bool:
        slots = (_own_slots(node) + _LOAD_SLOTS * max(len(node.args) - 1, 0)) * len(reads)
        copies = sum(read.copies for read in reads)
        cost = group.cost + (1 if node in self.looped else _written_cost(node)) * copies
        if isinstance(node.kind, ShortReduce) and copies > 1:
            # Each element that is loaded has an offset of its own.
            slots += node.kind.cost * int(copies)
        return cost * group.copies <= KERNEL_COST and (
            not slots or group.slots + slots <= self.slot_budget
        )

    def crowded(self, node: Node, reads: list[_Read]) -> bool:
        return not all(
            self.has_room(group, node, [read for read in reads if read.group is group])
            for group in {read.group for read in reads}
        )

    def reason_to_store(self, node: Node, reads: list[_Read]) -> str | None:
        if node in self.targets:
            return "it is a result"
        if node in self.looped:
            return "it is a reduction"
        if node in self.certain:
            return self.certain[node]
        cost = self.costs[node]
        if cost <= _CHEAP or (isinstance(node.kind, View) and node.size > node.args[0].size):
            return None
        # What a broadcast has blown up is computed again by each kernel, to keep memory small.
        is_unreduced = node.size >= max(self.inputs[node], _BEYOND_CACHE)
        blown_up = node.size > 4 * (self.distinct if is_unreduced else self.inputs)[node] > 0
        if not blown_up and any(read.group.piece != self.pieces[node] for read in reads):
            return _FULL
        work: Counter[Group] = Counter()
        for read in reads:
            work[read.group] += read.size
        repeats = (max(work.values()) if blown_up else work.total()) / node.size
        if (repeats - 1) * cost <= _TRIP_TO_MEMORY:
            return None
        if len(work) > 1 and not blown_up:
            return "several kernels read it"
        return "it is read at several offsets" if len(reads) > 1 else "it is read after a broadcast"

    def place(self, node: Node, reads: list[_Read], crowded: bool) -> Group:
        """Choose the group that stores the node: its reader's, an independent one, or a new one."""
        axes = self.looped.get(node)
        level = max((read.group.level for read in reads), default=-1)
        first = [read for read in reads if read.group.level == level]
        piece = self.pieces[node]
        if first and not crowded and first[0].group.piece == piece:
            reader = first[0].group
            # A kernel has only its own place's result of a reduction, not a whole row of them.
            takes_rows = reader.copies > 1 and reader.axes is None
            if all(read.group is reader and read.is_aligned(node) for read in first) and (
                axes is None or (reader.accepts(axes) and not takes_rows)
            ):
                if axes:
                    reader.adopt(axes)
                return reader
        size = node.args[0].size if axes else node.size
        for other in self.groups:
            is_alike = (other.level, other.size, other.axes) == (level + 1, size, axes)
            if is_alike and other.piece == piece and self.suits(other, node):
                return other
        self.groups.append(Group(level + 1, size, axes, piece))
        return self.groups[-1]

    def suits(self, other: Group, node: Node) -> bool:
        # Half is left free for the operands of its members, which have not been visited yet.
        roomy = 2 * other.slots < self.slot_budget and 2 * other.cost < KERNEL_COST
        return roomy and (other.axes is None or other.accepts(self.looped[node]))

    def may_write_out(self, group: Group, broadcast: Node, length: int) -> bool:
        """Tell whether a kernel should take whole rows, to compute what they repeat only once."""
        last = group.axes[-1][0] if group.axes else group.size
        is_due = broadcast.size == group.size >= LARGE and self.costs[broadcast.args[0]] > _CHEAP
        fits = group.cost * length <= KERNEL_COST // 2 and self.slot_budget >= ROOMY_BUDGET
        return (
            is_due
            and fits
            and length <= SHORT_AXIS
            and (group.copies in (1, length) and not last % length)
        )

    def through(self, node: Node, position: int, read: _Read) -> _Read:
        """Return how an operand is read when the node is read like this."""
        kind, arg_size = node.kind, node.args[position].size
        if kind.is_elementwise or node in self.looped:
            return read
        if isinstance(kind, View) and kind.strides == (1, 0) and read.is_aligned(node):
            rows, length = kind.shape
            axes = ((rows, False), (length, True))
            if (
                self.rows_from.get(node.args[0]) == axes
                and read.group.accepts(axes)
                and (length <= _SHORT_ROW or rows >= _MANY_ROWS)
            ):
                read.group.adopt(axes)
                return _Read(read.group, rows, ())
            if self.may_write_out(read.group, node, length):
                read.group.copies = length
                return _Read(read.group, rows, (_EACH_ROW,), 1 / length)
        if isinstance(kind, ShortReduce):
            length, inner = kind.length, kind.inner
            if (read.path, length, inner) == ((_EACH_ROW,), read.group.copies, 1):
                return _Read(read.group, read.size * length, ())
            read = read._replace(size=read.size * length, copies=read.copies * length)
        elif not isinstance(kind, Take) and 0.75 * node.size <= arg_size < node.size:
            # Storing a field would not spare the little work that is wasted on a border around it.
            read = read._replace(size=read.size * arg_size // node.size)
        # Where a gather reads depends on its indices, not on its kind alone.
        move = node if isinstance(kind, Take) else kind
        return read._replace(path=(*read.path, (move, position)))


def verify_groups(groups: list[Group], targets: Collection[Node]) -> None:
    """Check that each result is stored once, and that no group needs what a later one stores."""
    homes = {node: at for at, each in enumerate(groups) for node in each.members}
    assert len(homes) == sum(len(each.members) for each in groups), "a node is stored twice"
    assert all(node in homes for node in targets), "a result is not stored"
    for at, each in enumerate(groups):
        found = dict.fromkeys(each.members)
        while found:
            found = {arg: None for node in found for arg in node.args if homes.get(node, at) == at}
            assert all(homes.get(node, at) <= at for node in found), "groups are out of order"
