"""Make one kernel of a `for` loop whose turns are independent.

    for i in range(n):                  for each thread (y, x) of a grid of 1000 x 1024:
        for j in range(m):      ->          for i in range(y, n, 1000):
            body(i, j)                          for j in range(x, m, 1024):
                                                    body(i, j)

Loops that have nothing but the next one in their body share the grid. Any others stay inside a
thread. If a turn has long array operations, a whole group takes it: all its threads run the scalar
code, and they share the elements of each operation. Which loops are independent is known from
tracing the region for the CPU.

A kernel cannot go back to Python. If the body has guards, what it writes is copied first. When one
fails, the copy is put back, and the region leaves at the start of the loop.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from ...._codegen.ir import BOOL, I64, WARP_SIZE, Value, Variable
from ...._runtime.registry import get_device
from ..native.records import NOT_ON_GPU
from ..python.region import key_of
from . import arrays, dependences, estimates, launches, nests, parallel_loops
from .machine import Machine, OpenLoop
from .sizes import Index
from .values import NotOnGpuError

_MOST_THREADS = 1 << 26
_THREADS_AN_OPERATION = 400
"""A GPU runs about so many threads at once for each operation of its throughput."""


class Independent(NamedTuple):
    """What tracing for the CPU has found out about a loop."""

    turns: int
    turn_work: int
    steps: float
    """How many array operations and single elements a turn has."""
    keeps_last_turn: bool


class Plan(NamedTuple):
    extents: dict[Hashable, int]
    """The threads along each of the loops, from the outermost."""
    is_by_groups: bool
    time: float
    keeps_last_turn: bool


def plan_for(m: Machine, node: ast.For) -> Plan | None:
    """Return None if it is quicker to launch the statements of each turn."""
    loops: dict[Hashable, Independent] = {}
    inner: Any = node
    here: Hashable
    while type(inner) is ast.For and (here := (*m.here[:-1], key_of(inner))) in m.independent:
        if loops and ("stays in a thread", here) in m.hints:
            break
        loops[here] = m.independent[here]
        inner = (
            inner.body[0]
            if len(inner.body) == 1 and not getattr(inner.body[0], "orelse", 0)
            else None
        )
    if not loops:
        return None
    first, *_ = every = list(loops.values())
    last, size = every[-1], m.gpu.group_size if m.gpu else 1
    at_once, turns = (
        _THREADS_AN_OPERATION * get_device().throughput(),
        math.prod(e.turns for e in every),
    )
    by_a_thread = last.turn_work * estimates.THREAD_OPERATION
    by_a_group = by_a_thread / size + last.steps * estimates.STEP
    times = {
        False: math.ceil(turns / at_once) * by_a_thread,
        True: math.ceil(turns * size / at_once) * by_a_group,
    }
    options = [
        (time, way) for way, time in times.items() if ("no kernel", m.here, way) not in m.hints
    ]
    time, is_by_groups = min(options, default=(math.inf, False))
    if time > first.turns * first.steps * estimates.LAUNCH and not (m.always and options):
        return None
    extents, room = dict.fromkeys(loops, 1), _MOST_THREADS // (size if is_by_groups else 1)
    for here, loop in reversed(loops.items()):
        is_padded = loop is last and loop.turns > WARP_SIZE and not is_by_groups
        wanted = -(-loop.turns // WARP_SIZE) * WARP_SIZE if is_padded else loop.turns
        extents[here] = max(min(wanted, room), 1)
        room //= extents[here]
    return Plan(extents, is_by_groups, time, first.keeps_last_turn)


def check_inner_loop(m: Machine, here: Hashable, loop: OpenLoop, heads: Sequence[Any]) -> None:
    """Each thread evaluates the `heads` of the loops anew, while others may be in the body."""
    if (found := dependences.footprint(m, loop)) is None:
        raise NotOnGpuError("the turns of a loop depend on each other")
    # Different data are compared when the kernel starts.
    written = {each.data.root for each in found.written}
    if any(is_write or array.data.root in written for array, is_write in heads):
        m.trace_again(("stays in a thread", here))


def run(
    m: Machine,
    loop: OpenLoop,
    plan: Plan,
    counter: Variable,
    count: Index,
    turn: Callable[[Value], None],
) -> None:
    """Advance the counter to the end, or to the last turn if that is to assign the variables."""
    builder, end, start = m.builder, m.integer(count - plan.keeps_last_turn), loop.before
    if start is None:
        raise NotOnGpuError("a loop follows a write in the same statement")
    estimates.charge(m, plan.time)
    here, failed = m.here, launches.in_arena(m, I64)
    assert m.gpu is not None
    workers, size = math.prod(plan.extents.values()), m.gpu.group_size if plan.is_by_groups else 1
    with builder.loop() as once:
        builder.leave_unless(end > 0)
        with builder.scope() as launch:
            launch.is_loop = True
            with launches.threads(m, workers * size) as number:
                assert m.kernel is not None
                # A compiler has to see that the threads of a group stay together.
                number = m.kernel.group.to(number.dtype) if plan.is_by_groups else number
                is_valid, m.kernel.strides = number < workers, _strides(number, plan)
                first, step = m.kernel.strides[here]
                m.kernel.loop, m.kernel.is_in_step = here, plan.is_by_groups
                m.kernel.shared_bytes = m.gpu.shared_bytes - 8 * size if plan.is_by_groups else None

                def note_failure() -> None:
                    builder.store(failed.data.memory, m.integer(0), m.integer(1))  # type: ignore[arg-type]

                with (
                    parallel_loops.as_task(m, note_failure) as task,
                    builder.when(is_valid),
                    builder.count(first, end, step) as at,
                ):
                    task.fuel_at_start = m.fuel.get()
                    turn(at)
            if (found := dependences.footprint(m, loop)) is None:
                raise NotOnGpuError("the turns of a loop depend on each other")
            with builder.before(launch):
                parallel_loops.leave_if_overlapping(m, found)
                parts = dependences.hulls(m, found.written, loop) if task.may_fail else []
                copies = [arrays.cast(m, each, each.dtype) for each in parts]
                m.checkpoint = start
                nests.compute(m, [each.data for each in copies])
                if task.may_fail:
                    nests.copy(m, [failed], [arrays.full(m, m.integer(0), I64, ())])
        if task.may_fail:
            once.is_loop = False  # The fetch is no part of an array operation.
            with builder.when(arrays.element(m, failed).number.ne(0)):  # type: ignore[union-attr]
                for part, copy in zip(parts, copies, strict=True):
                    nests.copy(m, [part], [copy])
                builder.leave_unless(builder.constant(False, BOOL))
        m.release(once.depth)
        counter.set(end)
        builder.leave_unless(builder.constant(False, BOOL))
    m.guard_to(start, counter.get() >= end, NOT_ON_GPU)


def _strides(number: Value, plan: Plan) -> dict[Hashable, tuple[Value, int]]:
    """Return a thread's first turn of each loop, and its step."""
    strides = {}
    for here, extent in reversed(plan.extents.items()):
        rest = number / extent
        strides[here], number = ((number - rest * extent).to(I64), extent), rest
    return strides
