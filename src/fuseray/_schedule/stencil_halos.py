"""Work out what each stage of a stencil kernel has to compute and keep.

    b[i] = a[i - 1] + a[i + 1]        c is the result, so its halo is   ( 0, 0)
    c[i] = b[i] + b[i + 2]       ->   b has to cover                    ( 0, 2)
                                      a has to cover                    (-1, 3)

Along the first axis a halo also says how far ahead a stage runs. Here `a` computes slice `i + 3`
while `b` reads its slices `i + 1` and `i + 3`, so the two before its newest are kept.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple, TypeAlias

from .._codegen.loop_nest import STENCIL_REACH
from .._graph.kinds.updates import BoxUpdate
from .._graph.layout import Shape
from .._graph.node import Node
from .fusion import Group
from .neighbours import NotNearError

Offset: TypeAlias = tuple[int, ...]
"""How far from its own place a stage reads, along each axis."""
Halo: TypeAlias = tuple[tuple[int, int], ...]
"""For each axis, how far a stage's first and last element lie from those of the results."""


class Limits(NamedTuple):
    """Within these, one kernel of several stages measured faster than a kernel for each."""

    least_size: int
    """A CPU's cache holds smaller grids from step to step anyway."""
    least_columns: int
    kept_bytes: int
    """Of the earlier slices that are kept, for each element of one. A GPU has them in registers."""
    widest_halo: int
    """Of both sides together, which are computed twice."""


class Candidate(NamedTuple):
    """A group that may become a stage."""

    group: Group
    shape: Shape
    offsets: dict[Node, set[Offset] | None]
    """Where it reads each stored node, or None if not at fixed distances."""
    read_as: dict[Node, Shape]
    """The shape that it takes each of them to have."""


def _hull(halos: Sequence[Halo]) -> Halo:
    return tuple(
        (min(first for first, _ in ends), max(last for _, last in ends))
        for ends in zip(*halos, strict=True)
    )


def _moved(halo: Halo, offset: Offset) -> Halo:
    return tuple((first + by, last + by) for (first, last), by in zip(halo, offset, strict=True))


def centred(distance: int, length: int) -> int:
    """Return the shortest way to a place on an axis that wraps around."""
    return (distance + length // 2) % length - length // 2


class Pipeline:
    """What each of some stages has to compute and keep. Raises `NotNearError` if one reads afar."""

    def __init__(self, steps: Sequence[Candidate], results: Collection[Node], is_gpu: bool):
        if len({len(each.shape) for each in steps}) > 1:
            raise NotNearError
        self.is_gpu = is_gpu
        self.same_border = _same_borders(steps)
        self.inputs = _input_stages(steps) if is_gpu else []
        self.stages = [*self.inputs, *steps]
        self.grid = tuple(map(max, *(each.shape for each in self.stages)))
        self.halos: list[Halo] = []
        self.depths: dict[Node, int] = {}
        """How many slices before its newest are still read, of each node that a stage reads."""
        self.infer_halos(results)

    def infer_halos(self, results: Collection[Node]) -> None:
        """Go back from the last stage: each must cover all that the later ones read of it."""
        computed = {node for stage in self.stages for node in stage.group.members}
        read: dict[Node, list[Halo]] = defaultdict(list)
        tile = ((0, 0),) * len(self.grid)
        for at, stage in reversed(list(enumerate(self.stages))):
            members, is_input = stage.group.members, at < len(self.inputs)
            needed = [halo for node in members for halo in read[node]]
            needed += [tile for node in members if node in results and not is_input]
            if not needed:
                # Its reader turned out to take only other parts of a join.
                raise NotNearError
            (behind, ahead), *others = _hull(needed)
            # A slice is loaded a turn before it is needed, to have arrived by then.
            ahead += is_input and self.grid[0] > 1
            self.halos.insert(0, ((behind, ahead), *others))
            for node in filter(read.get, members):
                self.depths[node] = ahead - min(halo[0][1] for halo in read[node])
            for earlier in filter(None, map(self.same_border.get, members)):
                read[earlier].append(self.halos[0])
            for node in stage.offsets.keys() & computed:
                read[node] += [_moved(self.halos[0], by) for by in self.near(stage.offsets[node])]

    def near(self, offsets: set[Offset] | None) -> list[Offset]:
        found = [tuple(map(centred, offset, self.grid)) for offset in offsets or ()]
        if not found or max(abs(each) for offset in found for each in offset) > STENCIL_REACH:
            raise NotNearError
        return found

    def is_within(self, limits: Limits) -> bool:
        widths = [max(last, 0) - min(first, 0) for first, last in _hull(self.halos)]
        # A plane takes much room even if it is read only in the turn that computes it.
        least_depth = len(self.grid) - 2
        kept = sum(
            max(depth, least_depth) * max(node.dtype.itemsize, 4)
            for node, depth in self.depths.items()
        )
        return (
            kept <= limits.kept_bytes
            and max(widths[1:]) <= limits.widest_halo
            and all(n <= length // 2 for n, length in zip(widths, self.grid, strict=True))
        )


def _same_borders(steps: Sequence[Candidate]) -> dict[Node, Node]:
    """Return, for each update of a box, an update in an earlier stage that left the same border.

    Both take their border from an older array. The later one can spare that load if the earlier
    is kept long enough anyway, as `a` is in `b[1:-1] = f(a); a[1:-1] = f(b)`.
    """
    found, latest = {}, dict[Hashable, tuple[int, Node]]()
    for at, step in enumerate(steps):
        for node in step.group.members:
            if isinstance(box := node.kind, BoxUpdate):
                key = node.args[0], box.grid, box.starts, box.lengths, step.shape
                made_at, earlier = latest.get(key, (at, node))
                readers = steps[max(at - 1, made_at + 1) : at + 1]
                if any(earlier in each.offsets for each in readers):
                    found[node] = earlier
                latest[key] = at, node
    return found


def _input_stages(steps: Sequence[Candidate]) -> list[Candidate]:
    """Return stages that load what the first one reads at several places, to load it only once."""
    first, second, *later = steps
    return [
        Candidate(Group(0, node.size, members=[node]), shape, {}, {})
        for node, shape in first.read_as.items()
        if len(first.offsets[node] or ()) > 1
        and second.offsets.get(node, True)
        and second.read_as.get(node, shape) == shape
        # Its slices would have to be kept for too long.
        and not any(node in each.offsets for each in later)
    ]
