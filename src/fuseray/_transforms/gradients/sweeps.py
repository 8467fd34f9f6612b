"""Go through a recorded program forwards and then backwards, within a bound on memory.

The rules read some values of the forward pass, the *residuals*. Where those would take too much
memory, the program is divided into pieces, and only what crosses from one piece to the next is
kept: a *checkpoint*. Each piece is computed again when its turn comes, and may be divided again.

    forwards     a ------ b ------ c ------ result      keeps a, b, c and the last residuals
    backwards                      c <----- result
                          b -----> c
                          b <----- c                    and so on
"""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Collection, Sequence
from copy import copy

from ..._array import Array
from ..._graph.kinds.calls import Apply
from ..._graph.kinds.moves import Extend, View
from ..._graph.node import Node, by_serial
from .node_rules import Pullback, reads
from .replay import Values
from .tape import Tape

BUDGET = 512 << 20
"""The bytes of residuals in one piece, and of the checkpoints of one division."""
_LEAST_ARRAYS = 32
"""The budget grows to hold this many of the largest residual, if the device has room."""
_LEAST_PIECE = 16
_SIGNATURE_LENGTH = 16
_LONGEST_STENCIL = 40


def _bytes(node: Node) -> int:
    if isinstance(node.kind, Apply):
        # Results are about as wide as operands.
        return sum(x.nbytes for x in node.args[:1])
    return min(node.nbytes, node.args[0].nbytes) if type(node.kind) is View else node.nbytes


def _field_under(residual: Node, values: Values) -> Node | None:
    """Return the array of which a residual is a cheap stencil. That is in memory anyway."""
    if residual.size < max(residual.device.eager_below, 2):
        return None
    found, fields = [residual], []
    for node in found:
        if node.depth < values.floor or node in values.fixed:
            continue
        if type(node.kind) in (View, Extend):
            fields.append(node.args[0])
        elif node.kind.is_elementwise and node.kind.cost == 1 and len(found) < _LONGEST_STENCIL:
            found += [arg for arg in node.args if arg not in found]
        else:
            return None
    fields = [x for x in fields if x.depth >= values.floor and x not in values.fixed]
    is_stencil = len(set(fields)) == 1
    return fields[0] if is_stencil and 3 * fields[0].size <= 4 * residual.size else None


class Sweep:
    """The program behind some results. `others` are more nodes whose values are wanted."""

    def __init__(
        self, tape: Tape, values: Values, results: Sequence[Node], others: Sequence[Node]
    ) -> None:
        self.tape, self.values, self.others = tape, values, others
        floor, fixed = values.floor, values.fixed
        tape.look_at(results)
        self.program = program_of([*results, *others], floor)
        self.reached = reached = {node for node in results if node in tape.active}
        self.residuals: dict[Node, list[Node]] = {}
        self.recomputed: dict[Node, list[Node]] = {}
        """What a node's rule reads, where that is computed again from its residuals."""
        for node in reversed(self.program):
            if node in reached and node.args:
                flows = tape.active[node]
                reached.update(itertools.compress(node.args, flows))
                if needed := [x for x in reads(node, flows) if x.depth >= floor and x not in fixed]:
                    self.residuals[node] = kept = [_field_under(x, values) or x for x in needed]
                    if kept != needed:
                        self.recomputed[node] = needed
        largest = max((_bytes(x) for each in self.residuals.values() for x in each), default=0)
        room = results[0].device.total_bytes // 8 if results else 0
        self.budget = max(BUDGET, min(_LEAST_ARRAYS * largest, room))
        self.pieces: list[range] = []
        """Those that have yet to be gone through backwards. All but the last lack residuals."""

    def forwards(self) -> None:
        values = self.values
        values.known = {node: values.known[node] for node in self.others if node in values.known}
        self._prepare(values, self.pieces, range(len(self.program)), self.others)

    def backwards(self, seeds: Sequence[tuple[Node, Array]], is_last: bool) -> Pullback:
        """Take gradients of the results back to the arguments. Unless `is_last`, it can repeat."""
        values, pieces, active = self.values, self.pieces, self.tape.active
        if not is_last:
            values, pieces = copy(values), pieces.copy()
            values.known = values.known.copy()
        pullback = Pullback(values, self.tape)
        for node, gradient in seeds:
            if node in active:
                pullback.seed(node, gradient, has_gaps=node.size > 1)
        while pieces:
            for at in reversed(pieces.pop()):
                node = self.program[at]
                if node.args and node in self.reached:
                    if node in self.recomputed:
                        values.compute(self.recomputed[node])
                    pullback.step(node, active[node])
                values.known.pop(node, None)
            if pieces:
                self._prepare(values, pieces, pieces.pop(), ())
        return pullback

    def _residuals_of(self, piece: range) -> dict[Node, int]:
        """Return each residual of a piece, with the first place that reads it."""
        found: dict[Node, int] = {}
        for at in piece:
            for each in self.residuals.get(self.program[at], ()):
                found.setdefault(each, at)
        return found

    def _prepare(
        self, values: Values, pieces: list[range], piece: range, others: Collection[Node]
    ) -> None:
        """Add a piece to the list, as parts if need be, and compute the last one's residuals."""
        residuals = self._residuals_of(piece)
        missing = {node: at for node, at in residuals.items() if node not in values.known}
        ends = self._division(piece, missing) if len(piece) > _LEAST_PIECE else []
        if not ends:
            values.compute({*residuals, *others})
            pieces.append(piece)
            return
        program = self.program
        due = set(values.missing([*residuals, *others]))
        last_use = {arg: at for at in piece if program[at] in due for arg in program[at].args}
        for at in piece:
            for each in self.residuals.get(program[at], ()):
                last_use[each] = max(last_use.get(each, 0), at)
        last_use |= dict.fromkeys(others, piece.stop)
        for start, stop in itertools.pairwise([piece.start, *ends]):
            nodes = program[start:stop]
            crossing = [x for x in nodes if x in due and last_use.get(x, 0) >= stop]
            values.compute(crossing)
            values.store(crossing)
            pieces.append(range(start, stop))
        self._prepare(values, pieces, range(ends[-1], piece.stop), others)

    def _division(self, piece: range, residuals: dict[Node, int]) -> list[int]:
        """Return the places at which the parts of a piece end, but for the last part."""
        if (total := sum(map(_bytes, residuals))) <= self.budget:
            return []
        nodes = self.program[piece.start : piece.stop]
        widths = _widths(nodes)
        readers = [at - piece.start for at in residuals.values()]
        filled = list(itertools.accumulate(map(_bytes, residuals)))
        usual = max(sorted(widths)[len(widths) // 8], 1)
        count = max(min(total // self.budget + 1, self.budget // usual), 2)
        names, ends = [node.kind.name for node in nodes], set()
        reach = max(len(nodes) // count // 8, 2)
        for number in range(1, count):
            aim = readers[bisect.bisect_left(filled, total * number // count)]
            aim = min(max(aim, 1), len(nodes) - 1)
            near = range(max(aim - reach, 1), min(aim + reach, len(nodes) - 1) + 1)
            # Among equals, the operations before it decide, so a loop is cut at one point.
            ends.add(
                min(
                    near,
                    key=lambda at: (
                        widths[at],
                        names[max(at - _SIGNATURE_LENGTH, 0) : at][::-1],
                        abs(at - aim),
                    ),
                )
            )
        return [piece.start + at for at in sorted(ends)]


def _widths(nodes: list[Node]) -> list[int]:
    """Return how many bytes of earlier nodes are still needed at each place."""
    last_use = {arg: at for at, node in enumerate(nodes) for arg in node.args}
    changes = [0] * (len(nodes) + 1)
    for at, node in enumerate(nodes):
        if node.args and node in last_use:
            changes[at + 1] += (size := _bytes(node))
            changes[last_use[node] + 1] -= size
    return list(itertools.accumulate(changes))


def program_of(roots: Sequence[Node], floor: int) -> list[Node]:
    found = [node for node in dict.fromkeys(roots) if node.depth >= floor]
    seen = set(found)
    for node in found:
        for arg in node.args:
            if arg.depth >= floor and arg not in seen:
                seen.add(arg)
                found.append(arg)
    return sorted(found, key=by_serial)
