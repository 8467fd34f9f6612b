"""Tell whether the turns of a loop are independent, so that they may run in any order.

    for i in range(k + 1, n):
        a[i, k:] -= a[i, k] * a[k, k:]       row i is this turn's own, and none writes row k

Two different arrays may still share memory. That is left to a check when the loop starts.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ...._codegen.ir import Block, Value
from .machine import Machine, OpenLoop
from .sizes import Atom, Index, Size, depth_of, highest, lowest, without
from .values import Array, Data, may_share_memory, whole


class Footprint(NamedTuple):
    written: list[Array]
    apart: list[tuple[Data, Data]]
    """The arrays that must not overlap."""


def interval(array: Array, axis: int) -> tuple[Index, Index]:
    """Return the least and the greatest index that a view has along an axis of its data."""
    start = array.origin[axis]
    for (own, step), length in zip(array.axes, array.shape, strict=True):
        if own == axis:
            end = start + (length - 1) * step
            return (start, end) if step > 0 else (end, start)
    return start, start


def _least(size: Index, loop: OpenLoop, kept: Atom | None = None) -> Index:
    """Return a lower bound that has nothing from inside the loop, apart from one atom."""
    while isinstance(size, Size):
        inner = [a for a in size.terms if a is not kept and a.value.block.depth >= loop.block.depth]
        if not inner:
            break
        size = without(size, max(inner, key=lambda atom: atom.value.number))
    return size


def _reach(
    array: Array, axis: int, loop: OpenLoop, kept: Atom | None = None
) -> tuple[Index, Index]:
    first, last = interval(array, axis)
    return _least(first, loop, kept), -_least(-last, loop, kept)


def _never_meet(m: Machine, a: Array, b: Array, axis: int, loop: OpenLoop) -> bool:
    """Tell whether two views of one array are apart along an axis, in any two different turns."""
    (a_first, a_last), (b_first, b_last) = (_reach(each, axis, loop) for each in (a, b))
    if m.knows(a_first - b_last - 1) or m.knows(b_first - a_last - 1):
        return True
    for counter in loop.counters:
        ends = [end for each in (a, b) for end in _reach(each, axis, loop, counter)]
        (pace, *others) = {e.terms.get(counter, 0) if isinstance(e, Size) else 0 for e in ends}
        widths = ends[1] - ends[2], ends[3] - ends[0]
        if pace and not others and all(m.knows(abs(pace) - 1 - width) for width in widths):
            return True
    return False


def _is_outer(data: Data, loop: OpenLoop) -> bool:
    assert data.memory is not None
    sizes = (*data.shape, *data.strides)
    return max(data.memory.block.depth, *map(depth_of, sizes), 0) < loop.block.depth


def footprint(m: Machine, loop: OpenLoop, staged: Collection[Data] = ()) -> Footprint | None:
    """Return None if one turn may read or write what another writes, apart from `staged` data."""
    shared = [
        (array, is_write)
        for array, is_write in loop.accesses.values()
        if array.data.root.source != "new" or array.data.root.born < loop.began
    ]
    written, apart = [array for array, is_write in shared if is_write], {}
    for target in written:
        for other, _ in shared:
            a, b = target.data, other.data
            if not may_share_memory(a, b):
                continue
            if not (_is_outer(a, loop) and _is_outer(b, loop)):
                return None
            if a is not b:
                apart[frozenset((a, b))] = a, b
            elif a not in staged and not any(
                _never_meet(m, target, other, at, loop) for at in range(len(a.shape))
            ):
                return None
    return Footprint(written, list(apart.values())) if written else None


def hulls(m: Machine, written: list[Array], loop: OpenLoop) -> list[Array]:
    """Return views that have all that the loop writes."""
    found = {}
    for array in written:
        every, origin, shape = whole(array.data), [], []
        for axis, length in enumerate(every.shape):
            first, last = _reach(array, axis, loop)
            is_known = all(max(-lowest(end), highest(end)) < 2**50 for end in (first, last))
            first, last = (first, last) if is_known else (0, length - 1)
            origin.append(m.larger(first, 0))
            shape.append(m.larger(m.smaller(last + 1, length) - origin[-1], 0))
        found[array.data, *origin, *shape] = every.view(shape, every.axes, origin)
    return list(found.values())


def _instructions(block: Block) -> Iterator[Value]:
    """Leave out the ways back to Python, which lie in handlers and rare blocks."""
    for value in block.code:
        yield value
        if isinstance(value.attr, Block) and value.op != "handler" and not value.attr.is_rare:
            for inner in filter(None, (value.attr, value.attr.other)):
                yield from _instructions(inner)


def stays_inside(turn: Block) -> bool:
    """Tell whether a turn neither calls Python nor jumps out of its loop."""
    return not any(
        value.op == "call" or (value.op == "jump" and value.attr[0].depth < turn.depth)
        for value in _instructions(turn)
    )


def has_guards(turn: Block) -> bool:
    return any(value.op == "guard" for value in _instructions(turn))
