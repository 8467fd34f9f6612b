"""Run the independent turns of a `for` loop on all cores.

    for i in range(n):        while enough turns are left:
        body(i)                   on each core, for some milliseconds: take a few turns, run them
                       ->         look for Ctrl-C
                              for i in the turns that are left:
                                  body(i)

A core cannot go back to Python. If the body has guards, what it writes is copied first. When one
fails, the copy is put back, and the ordinary loop meets the same guard in its proper turn.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

from ...._codegen.ir import I64, Value, Variable, greatest, least, where
from . import arrays, dependences, memory, nests
from .machine import PARALLEL_WORK, POLL_WORK, Machine, OpenLoop, Task
from .sizes import Index
from .values import Array

MOST_TURN_WORK = POLL_WORK // 2
"""A longer turn would keep Ctrl-C waiting. Its inner loops may be shared instead."""
LEAST_TURNS = 8
_CHUNKS_A_CORE, _MOST_CHUNK_WORK, _WORK_A_COPY = 4, POLL_WORK // 20, 8
_FAILED = 2**60


class Plan(NamedTuple):
    """What an earlier pass has found out about a loop."""

    turn_work: int
    keeps_last_turn: bool
    """Whether its variables are read afterwards, so that the ordinary loop has to assign them."""


def run_batches(
    m: Machine,
    loop: OpenLoop,
    plan: Plan,
    counter: Variable,
    count: Index,
    turn: Callable[[Value], None],
    poll: Callable[[], None],
) -> bool:
    """Advance the counter. Return False if the turns prove not to be independent after all."""
    builder, threads = m.builder, nests.thread_count(m)
    end = m.integer(count - plan.keeps_last_turn)
    least_turns = 1 if m.always else max(PARALLEL_WORK // plan.turn_work, LEAST_TURNS // 2)
    with builder.loop() as batches:
        first = counter.get()
        builder.leave_unless((end - first >= least_turns) & (threads > 1 - m.always))
        most = max(_MOST_CHUNK_WORK // plan.turn_work, 1)
        chunk = greatest(least((end - first) / (threads * _CHUNKS_A_CORE), most), 1)
        taken = builder.declare("private", I64, 8)
        builder.store(taken, m.integer(0), first)
        with builder.scope() as batch:
            batch.is_loop = True  # What does not depend on a turn is computed outside.
            task = _run_on_each_core(m, threads, taken, chunk, end, plan, turn)
            found = dependences.footprint(m, loop)
            with builder.before(batch):
                if found:
                    leave_if_overlapping(m, found)
                parts = dependences.hulls(m, found.written, loop) if found and task.may_fail else []
                copies = _copies(m, parts, least((end - first) * plan.turn_work, POLL_WORK))
        reached = builder.load(taken, m.integer(0), I64)
        with builder.when(reached >= _FAILED):
            for part, copy in zip(parts, copies, strict=True):
                nests.copy(m, [part], [copy])
        m.release(batches.depth)
        builder.leave_unless(reached < _FAILED)
        counter.set(least(reached, end))
        m.fuel.set(m.fuel.get() - where(reached < end, POLL_WORK, (end - first) * plan.turn_work))
        builder.leave_unless(reached < end)
        poll()
    batches.is_rare = True
    return found is not None and not (task.may_fail and plan.keeps_last_turn)


def _run_on_each_core(
    m: Machine,
    threads: Value,
    taken: Value,
    chunk: Value,
    end: Value,
    plan: Plan,
    turn: Callable[[Value], None],
) -> Task:
    builder, zero = m.builder, m.integer(0)

    def note_failure() -> None:
        builder.atomic("or", taken, m.integer(0), m.integer(_FAILED))

    with on_each_core(m, threads, note_failure) as (task, _), builder.loop():
        builder.leave_unless(m.fuel.get() > -POLL_WORK)
        start = builder.atomic("add", taken, zero, chunk)
        builder.leave_unless(start < end)
        with builder.count(start, least(start + chunk, end)) as at:
            task.fuel_at_start = m.fuel.get()
            turn(at)
        m.fuel.set(m.fuel.get() - chunk * min(plan.turn_work, 100))
    return task


@contextmanager
def on_each_core(
    m: Machine, tasks: Value, note_failure: Callable[[], None] = lambda: None
) -> Iterator[tuple[Task, Value]]:
    """Open a block in which the user's statements can be traced. Yield the task and its number."""
    m.is_parallel = True
    with m.builder.parallel(nests.board(m), tasks) as number, as_task(m, note_failure) as task:
        yield task, number


@contextmanager
def as_task(m: Machine, note_failure: Callable[[], None]) -> Iterator[Task]:
    builder, zero, outer_fuel = m.builder, m.integer(0), m.fuel
    with builder.scope() as whole:
        whole.is_loop = builder.blocks[-2].is_loop = True
        with builder.handler() as failure:
            note_failure()
            builder.jump_past(whole)
        m.task, m.fuel = (task := Task(whole, failure, zero)), Variable(zero)
        try:
            yield task
        finally:
            m.task, m.fuel = None, outer_fuel


def leave_if_overlapping(m: Machine, found: dependences.Footprint) -> None:
    """Leave too if one of the arrays is not there, since it can be neither compared nor copied."""
    for data in chain((each.data for each in found.written), *found.apart):
        for is_chosen in data.root.exists_if:
            m.builder.leave_unless(is_chosen)
    for pair in found.apart:
        (a, a_end), (b, b_end) = (map(m.integer, memory.address_range(m, e)) for e in pair)
        m.builder.leave_unless((a >= b_end) | (b >= a_end))
    for data in {each.data: None for each in found.written}:
        # With strides of its own making, an array may have one element at several indices.
        span: Index = 1
        for axis in reversed(data.order):
            stride, length = m.larger(data.strides[axis], -data.strides[axis]), data.shape[axis]
            if length != 1 and not m.knows(stride - span):
                m.builder.leave_unless((m.integer(stride - span) >= 0) | (m.integer(length) < 2))
            span += m.times(stride, length - 1)


def _copies(m: Machine, parts: list[Array], work: Value) -> list[Array]:
    if not m.always:
        size = sum(m.times(*each.shape, _WORK_A_COPY) for each in parts)
        m.builder.leave_unless(m.integer(size) <= work)
    m.checkpoint, copies = None, [arrays.cast(m, each, each.dtype) for each in parts]
    nests.compute(m, [each.data for each in copies])
    return copies
