"""Stencil pipelining: kernels that read each other's results close by become stages of one.

    a = u + roll(u, 1) + roll(u, -1)        for each tile:
    b = a + roll(a, 1) + roll(a, -1)   ->       a = ...  # on the tile and one more at each end
    (two kernels, and `a` in memory)            b = ...  # on the tile; only this is stored

Computing `a` anew for each of its three reads would cost too much, and storing it costs a trip
through memory. A stage computes it once, and keeps it in cache or registers for as long as it is
read. This file chooses the groups. `stencil_halos.py` sizes the stages, `stencil_lowering.py`
describes them, and `_codegen/stencil.py` shows their loops.

All stages lie on one grid of two or three axes, which wraps around, so that a roll is the same
shift everywhere. A stage with a smaller shape fills a corner of it, and work on one axis is a
single row.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from math import gcd, prod
from typing import TypeAlias

from .._codegen.gpu.stencil import can_tile_planes
from .._codegen.ir import Target
from .._codegen.loop_nest import STENCIL_REACH
from .._graph.kinds.sources import Fill
from .._graph.kinds.updates import BoxUpdate
from .._graph.layout import Shape
from .._graph.node import Node
from .fusion import Group
from .lowering import Description, Stored
from .neighbours import NotNearError
from .stencil_halos import Candidate, Limits, Pipeline
from .stencil_lowering import describe_stages, probe

Joined: TypeAlias = tuple[Description, Sequence[Description]]
"""A kernel, and those that it stands for."""


LIMITS = {
    ("cpu", 2): Limits(1 << 18, 256, 96, 24),
    ("gpu", 2): Limits(1 << 15, 64, 96, 24),
    ("cpu", 3): Limits(1 << 20, 32, 64, 4),
    ("gpu", 3): Limits(1 << 15, 32, 72, 6),
}
"""By the kind of device and the number of axes."""
_MOST_STAGES = 12
_MOST_INDEPENDENT = 3
"""Steps in a row that do not read each other, as those for the components of a vector field."""
_STAGE_COST = 64
"""A result that costs more is not bound by memory, and would only pay for the halo."""
_KERNEL_COST = 320


def _limits(shape: Shape, is_gpu: bool) -> Limits:
    return LIMITS["gpu" if is_gpu else "cpu", len(shape)]


def _loop_shape(group: Group, found: Description) -> Shape | None:
    """Return the lengths of a group's loops, if it is of a kind that can be a stage."""
    lengths = list(found.lengths)
    if found.fused.is_blocked:
        lengths[-2] = group.size // (prod(lengths) // lengths[-2])
    is_light = group.cost <= _STAGE_COST * len(group.members)
    suits = group.may_repeat and is_light and len(lengths) <= 3 and prod(lengths) == group.size
    return tuple(lengths) if suits else None


def _sums_padded_boxes(found: Description) -> bool:
    """A stencil's gradient does. On a CPU, a stage's masks for them cost more than memory."""
    boxes = (node for node in found.computed if type(node.kind) is BoxUpdate)
    return sum(type(node.args[0].kind) is Fill for node in boxes) > 2


def _split_like(shape: Shape, model: Shape) -> Shape:
    """Give a shape the axes of a neighbouring step, where its own loops have merged them.

    A shift of an (8, 20, 30) array along its middle axis needs only the loops (8, 600), and one
    along its last axis (160, 30). Together they show all three.
    """
    if len(shape) == 1 < len(model) and not shape[0] % model[-1]:
        shape = shape[0] // model[-1], model[-1]
    if len(shape) != 2 or len(model) == 1:
        return shape
    rows, columns = shape
    if len(model) == 2:
        middles = [columns // model[1], model[0] // rows]
        splits = [(rows, n, columns // n) for n in middles if n]
    else:
        splits = [(rows, n, columns // n) for n in (model[1], columns // model[2]) if n]
        splits += [(rows // n, n, columns) for n in (model[1], rows // model[0]) if n]
    for split in splits:
        # A step may be smaller or larger than its neighbour by a border.
        apart = (abs(a - b) for a, b in zip(split[::-1], model[:0:-1], strict=False))
        if prod(split) == rows * columns and min(split) > 1 and max(apart) <= 2 * STENCIL_REACH:
            return split
    return shape


def _split_by_offsets(step: Candidate) -> Shape:
    """Give a step a third axis if it reads only whole multiples of many columns away.

    The slices `a[1:, 2:]` and `a[:-1, :-2]` of an (8, 20, 30) array lie 60 columns apart in loops
    of (7, 540).
    """
    *outer, columns = step.shape
    distances = [offset[-1] for each in step.offsets.values() for offset in each or ()]
    if len(outer) != 1 or outer[0] == 1 or all(abs(n) <= STENCIL_REACH for n in distances):
        return step.shape
    inner = gcd(columns, *distances)
    return (outer[0], columns // inner, inner) if STENCIL_REACH < inner < columns else step.shape


def _candidates(
    groups: Sequence[Group], loops: list[Shape | None], stored: Stored, target: Target
) -> list[Candidate | None]:
    """Return the groups that are fit to be stages, given the shapes of their loops."""
    loops, pairs = list(loops), list(itertools.pairwise(range(len(groups))))
    for source, at in [*pairs, *(pair[::-1] for pair in reversed(pairs)), *pairs]:
        if (model := loops[source]) and (shape := loops[at]):
            loops[at] = _split_like(shape, model)
    shapes: dict[Node, Shape] = {}
    most_axes = 2 if target.is_gpu and not can_tile_planes(target) else 3
    for group, shape in zip(groups, loops, strict=True):
        if shape and len(shape) <= most_axes:
            shape = (1, *shape) if len(shape) == 1 else shape
            limits = _limits(shape, target.is_gpu)
            if group.size >= limits.least_size and shape[-1] >= limits.least_columns:
                shapes |= dict.fromkeys(group.members, shape)
    found = [probe(each, stored, shapes) if each.members[0] in shapes else None for each in groups]
    for at, step in enumerate(found):
        if step and (split := _split_by_offsets(step)) != step.shape:
            return _candidates(groups, [*loops[:at], split, *loops[at + 1 :]], stored, target)
    return found


def joined(
    groups: Sequence[Group],
    described: Sequence[Description],
    stored: Stored,
    targets: Collection[Node],
    target: Target,
) -> list[Joined]:
    """Return the kernels in their order. Each takes as many consecutive groups as it can."""
    if len(groups) < 2:
        return [(each, [each]) for each in described]
    loops = [
        _loop_shape(group, found) if target.is_gpu or not _sums_padded_boxes(found) else None
        for group, found in zip(groups, described, strict=True)
    ]
    candidates = _candidates(groups, loops, stored, target)
    last_use = {node: at for at, found in enumerate(described) for node in found.pointers}

    def results(start: int, stop: int) -> set[Node]:
        members = (node for group in groups[start:stop] for node in group.members)
        return {node for node in members if node in targets or last_use[node] >= stop}

    def longest(start: int) -> tuple[Pipeline | None, int]:
        """Return the longest pipeline that starts with a group, and where it stops."""
        best: tuple[Pipeline | None, int] = None, start + 1
        steps: list[Candidate] = []
        for stop, step in enumerate(candidates[start : start + _MOST_STAGES], start + 1):
            if not step or stop - best[1] > _MOST_INDEPENDENT:
                break
            steps.append(step)
            if sum(each.group.cost for each in steps) > _KERNEL_COST:
                break
            if _reads(step, steps[:-1]) and any(_reads(each, steps[:1]) for each in steps[1:]):
                try:
                    found = Pipeline(steps, results(start, stop), target.is_gpu)
                except NotNearError:
                    break
                if not found.is_within(_limits(found.grid, target.is_gpu)):
                    break
                best = found, stop
        return best

    kernels: list[Joined] = []
    start = 0
    while start < len(groups):
        pipeline, stop = longest(start)
        parts = described[start:stop]
        kernel = pipeline and describe_stages(pipeline, stored, results(start, stop))
        kernels += [(kernel, parts)] if kernel else [(part, [part]) for part in parts]
        start = stop
    return kernels


def _reads(step: Candidate, others: Sequence[Candidate]) -> bool:
    return any(node in step.offsets for each in others for node in each.group.members)
