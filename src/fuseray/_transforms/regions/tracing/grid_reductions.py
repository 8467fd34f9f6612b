"""Reductions on a GPU.

A *team* of threads makes each result, and exchanges its states at the end. If the results are too
few to keep the GPU busy, several teams each take a *share*, and a second kernel merges those.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ...._codegen.ir import BOOL, I32, I64, U8, WARP_SIZE, Value, where
from ...._codegen.reducers import State
from . import arrays, estimates, launches
from .elements import Elements
from .machine import Machine
from .nests import Nest, typical
from .sizes import LONGEST, Index
from .values import Lane

_ELEMENTS_A_THREAD, _ENOUGH_THREADS, _LONG_WAIT = 8, 1 << 18, 48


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
    is_across = nest.axes[-1:] == kept[-1:] and typical(results) >= WARP_SIZE
    team = 1 if is_across else _team(m, typical(count))
    turns = -(-typical(count) // team)
    most = _ENOUGH_THREADS // max(typical(results) * team, 1)
    shares = max(min(turns // _ELEMENTS_A_THREAD, most), 1) if turns > _LONG_WAIT else 1
    estimates.charge(m, turns // shares * nest.cost * estimates.THREAD_OPERATION * 5)

    def read_element(result: Value, at: Value) -> State:
        outer, inner = (
            launches.coordinates(m, *e) for e in ((result, shape, kept), (at, shape, reduced))
        )
        return read([(outer if axis in kept else inner)[axis] for axis in range(len(shape))])

    def finish(result: Value, _: Value, state: State) -> None:
        write(launches.coordinates(m, result, shape, kept), state)

    if shares == 1:
        _kernel(m, results, count, team, 1, new_total, read_element, finish)
        return
    dtypes = [part.dtype for part in new_total().state()]
    parts = [arrays.empty(m, U8 if e == BOOL else e, (results, shares)) for e in dtypes]

    def index(result: Value, share: Value) -> list[Lane]:
        return [Lane(m.atom(each.to(I64), 0, LONGEST)) for each in (result, share)]

    def keep(result: Value, share: Value, state: State) -> None:
        for part, value in zip(parts, state, strict=True):
            Elements(m).write(part, index(result, share), value.to(part.dtype))

    def read_share(result: Value, share: Value) -> State:
        values: Any = (Elements(m).read(part, index(result, share)) for part in parts)
        return tuple(map(Value.to, values, dtypes))

    _kernel(m, results, count, team, shares, new_total, read_element, keep)
    _kernel(m, results, shares, _team(m, shares), 1, new_total, read_share, finish)


def _team(m: Machine, count: int) -> int:
    assert m.gpu is not None
    return min(1 << (count // _ELEMENTS_A_THREAD).bit_length(), m.gpu.group_size)


def _kernel(
    m: Machine,
    results: Index,
    count: Index,
    team: int,
    shares: int,
    new_total: Callable[[], Any],
    read: Callable[[Value, Value], State],
    write: Callable[[Value, Value, State], None],
) -> None:
    builder, threads = m.builder, results * (shares * team)
    with launches.threads(m, threads) as number:
        dtype = number.dtype if m.knows(2**31 - count) else I64
        is_valid, number = number < m.integer(threads).to(number.dtype), number.to(dtype)
        if team == 1:
            width = m.integer(m.larger(results, 1)).to(dtype)
            first = share = number / width
            result = number - share * width
        else:
            result = number / (shares * team)
            first = number - result * (shares * team)
            share = first / team
        # Spare threads stay, since all of a group have to take part in an exchange.
        total, stop = new_total(), where(is_valid, m.integer(count).to(dtype), 0)
        with builder.count(first, stop, shares * team) as at:
            total.add(read(result, at))
        for power in range(team.bit_length() - 1):
            distance = builder.constant(1 << power, I32)
            total.add(
                tuple(builder.effect("exchange", e.dtype, (e, distance)) for e in total.state())
            )
        with builder.when(is_valid & (number & (team - 1)).eq(0)):
            write(result, share, total.state())
