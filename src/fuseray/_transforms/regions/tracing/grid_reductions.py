"""Reductions on a GPU.

A *team* of threads makes each result, and exchanges its states at the end. If the results are too
few to keep the GPU busy, several teams each take a *share*, and a second kernel merges those.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...._codegen.ir import BOOL, I32, I64, U8, WARP_SIZE, Value, where
from ...._codegen.reducers import State
from . import arrays, estimates, launches
from .elements import Elements
from .machine import Machine
from .nests import Nest, typical
from .sizes import LONGEST, Index, highest
from .values import Lane

_ELEMENTS_A_THREAD, _ENOUGH_THREADS, _LONG_WAIT = 8, 1 << 18, 32


class _Layout(NamedTuple):
    width: int
    """How many results lie side by side in a warp."""
    team: int
    shares: int


def _layout(m: Machine, results: int, count: int, is_across: bool) -> _Layout:
    assert m.gpu is not None
    width = WARP_SIZE if is_across else 1
    team = min(1 << (count // _ELEMENTS_A_THREAD).bit_length(), m.gpu.group_size // width)
    if m.is_in_kernel:
        team = min(team, 1 << max((m.gpu.group_size // max(results, 1)).bit_length() - 1, 0))
    turns, most = -(-count // team), _ENOUGH_THREADS // max(results * team, 1)
    shares = max(min(turns // _ELEMENTS_A_THREAD, most), 1) if turns > _LONG_WAIT else 1
    shares = 1 if m.is_in_kernel else shares
    return _Layout(width, team, shares)


def reduce(
    nest: Nest,
    axes: Sequence[int],
    new_total: Callable[[], Any],
    read: Callable[[list[Lane]], State],
    write: Callable[[list[Lane], State], None],
) -> None:
    """`new_total` gives a neutral state to add to. `read` and `write` take the nest's indices."""
    m, shape = nest.m, nest.shape
    kept, reduced = ([e for e in nest.axes if (e in axes) == is_in] for is_in in (False, True))
    results, count = (m.times(*(shape[axis] for axis in each)) for each in (kept, reduced))
    # Neighbouring threads should read neighbouring elements.
    fastest = min(reversed(nest.axes), key=nest.strided_share)
    is_across = fastest in kept and typical(results) >= WARP_SIZE // 2
    layout = _layout(m, typical(results), typical(count), is_across)
    turns = typical(count) / (layout.team * layout.shares)
    estimates.charge(m, turns * estimates.LOAD_IN_A_LOOP)

    def read_element(result: Value, at: Value) -> State:
        outer = launches.coordinates(m, result, shape, kept)
        inner = launches.coordinates(m, at, shape, reduced)
        return read([(outer if axis in kept else inner)[axis] for axis in range(len(shape))])

    def finish(result: Value, _: Value, state: State) -> None:
        write(launches.coordinates(m, result, shape, kept), state)

    if layout.shares == 1:
        _kernel(m, results, count, layout, new_total, read_element, finish)
        return
    dtypes = [part.dtype for part in new_total().state()]
    stored = [U8 if each == BOOL else each for each in dtypes]
    if highest(results) * layout.shares <= _ENOUGH_THREADS:
        parts = [launches.in_arena(m, each, (layout.shares, highest(results))) for each in stored]
    else:
        parts = [arrays.empty(m, each, (layout.shares, results)) for each in stored]

    def index(result: Value, share: Value) -> list[Lane]:
        return [Lane(m.atom(each.to(I64), 0, LONGEST)) for each in (share, result)]

    def keep(result: Value, share: Value, state: State) -> None:
        for part, value in zip(parts, state, strict=True):
            Elements(m).write(part, index(result, share), value.to(part.dtype))

    def read_share(result: Value, share: Value) -> State:
        values: Any = (Elements(m).read(part, index(result, share)) for part in parts)
        return tuple(map(Value.to, values, dtypes))

    _kernel(m, results, count, layout, new_total, read_element, keep)
    merging = _layout(m, typical(results), layout.shares, is_across)._replace(shares=1)
    _kernel(m, results, layout.shares, merging, new_total, read_share, finish)


def _kernel(
    m: Machine,
    results: Index,
    count: Index,
    layout: _Layout,
    new_total: Callable[[], Any],
    read: Callable[[Value, Value], State],
    write: Callable[[Value, Value, State], None],
) -> None:
    builder, (width, team, shares) = m.builder, layout
    step = team * shares
    with launches.threads(m, m.divided(results + (width - 1), width) * (width * step)) as number:
        number = number if m.knows(2**31 - count) else number.to(I64)
        row = number / width
        band = row / step
        first, result = row - band * step, band * width + (number & (width - 1))
        is_valid = result < m.integer(results).to(number.dtype)
        # Spare threads stay, since all of a group have to take part in an exchange.
        total, stop = new_total(), where(is_valid, m.integer(count).to(number.dtype), 0)
        with builder.count(first, stop, step) as at:
            total.add(read(result, at))
        for power in range(team.bit_length() - 1):
            distance = builder.constant(width << power, I32)
            theirs = (builder.effect("exchange", e.dtype, (e, distance)) for e in total.state())
            total.add(tuple(theirs))
        with builder.when(is_valid & (first & (team - 1)).eq(0)):
            write(result, first / team, total.state())
