"""Trace `for` and `while` loops."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from ...._codegen.ir import BOOL, Block, Value, Variable
from ..native.records import Exit
from ..python.scopes import NOTHING, Liveness, Loop, Names, assigned, blocks_of
from . import dependences, estimates, grid_loops, nests, parallel_loops, pipelines
from .boxes import Boxer
from .containers import MOST_UNROLLED
from .iterations import Items, Iteration, Progress
from .joins import Join
from .machine import ELEMENTS_AN_OPERATION, PARALLEL_WORK, POLL_WORK, Checkpoint, OpenLoop, refuse
from .sizes import Index, Size, depth_of, example_of
from .statements import Statements
from .values import Real, UnsupportedError

Plan: TypeAlias = parallel_loops.Plan | pipelines.Plan

_GUESSED_TURNS = 20
_WORK_OF_RECORDING = 10_000
"""With more work than this for an operation, lazy arrays are as quick as a region."""
_CALL_OUT_GAIN = 200
"""A turn has to stand for this many of Python's operations to repay having Python run one."""


class _Targets(NamedTuple):
    on_break: Join
    on_continue: Join


def _jumps(node: ast.AST, kind: type[ast.stmt], is_top: bool = True) -> bool:
    """Tell whether a loop has a `break` or a `continue` of its own."""
    if isinstance(node, Loop):
        return any(_jumps(each, kind, False) for each in (node.body if is_top else node.orelse))
    inner = (each for part, field in blocks_of(node) for each in getattr(part, field))
    return isinstance(node, kind) or any(_jumps(each, kind, False) for each in inner)


def _turns(count: Index | None) -> int:
    example = None if count is None else example_of(count)
    return _GUESSED_TURNS if example is None else max(example, 0)


class Loops(Statements):
    def _break_statement(self, node: ast.Break) -> None:
        self.frame.loops[-1].on_break.arrive()
        self.is_dead = True

    def _continue_statement(self, node: ast.Continue) -> None:
        self.frame.loops[-1].on_continue.arrive()
        self.is_dead = True

    def _live_at_head(self, node: Loop) -> Names:
        scope = self.frame.scope
        return scope.live.at_head[node] if scope.local else NOTHING

    def _turn(self, node: Loop, after: Join) -> None:
        """Trace the body once, up to the point where its paths have met again."""
        has_continue = _jumps(node, ast.Continue)
        live = self._live_at_head(node)
        if has_continue:
            self.compute_pending()
        join = Join(self, "continue", self.changed_by([node], live) if has_continue else ())
        self.frame.loops.append(_Targets(after, join))
        with join.scope(has_continue):
            self.block(node.body, "body")
            if has_continue:
                self.fall_to(join)
        self.frame.loops.pop()
        if has_continue:
            self.meet(join)

    def _for_statement(self, node: ast.For) -> None:
        m = self.m
        iteration = self.each_choice([self.evaluate(node.iter)], self.iteration)
        self.frame.operands.append(iteration)
        sequences = [each.sequence for each in iteration.leaves if isinstance(each, Items)]
        is_unrolled = ("unroll", m.here) in m.hints or any(
            type(each) is tuple for each in sequences
        )
        has_break = _jumps(node, ast.Break)
        if has_break or not is_unrolled:
            self.compute_pending()
        after = Join(
            self, "break", self.changed_by([node], self.frame.live_later) if has_break else ()
        )
        with after.scope(has_break):
            if is_unrolled:
                self._unrolled(node, iteration, after)
            else:
                self._counted(node, iteration, after, Real in map(type, sequences))
            self.block(node.orelse, "orelse")
            if has_break:
                self.fall_to(after)
        if has_break:
            self.meet(after)

    def _for_turn(self, node: ast.For, iteration: Iteration, at: Index, after: Join) -> Progress:
        m, frame, live = self.m, self.frame, self._live_at_head(node)
        # Until the target is assigned, Python would go on as from the end of the turn before.
        frame.iterations.append(Progress(iteration.rest(m, at)))
        frame.path += "body", len(node.body)
        self.begin(node, live, live)
        self.assign([node.target], iteration.item(m, at))
        del frame.path[-2:]
        frame.iterations[-1] = progress = Progress(iteration.rest(m, at + 1))
        self._turn(node, after)
        frame.iterations.pop()
        return progress

    def _unrolled(self, node: ast.For, iteration: Iteration, after: Join) -> None:
        m, here = self.m, self.m.here
        count = m.fixed(iteration.length(m))
        if count > 4 * MOST_UNROLLED:
            refuse("it loops over a long tuple")
        for turn in range(count):
            if not self.is_dead:
                m.here = *here[:-2], turn, *here[-2:]
                self._for_turn(node, iteration, turn, after)
        m.here = here

    def _counted(self, node: ast.For, iteration: Iteration, after: Join, may_grow: bool) -> None:
        m, here = self.m, self.m.here
        count = iteration.length(m)
        strides = m.kernel.strides if m.kernel and m.is_in_kernel else {}
        first, step = strides.get(here) or (m.integer(0), 1)
        counter = Variable(first)
        grid = [each for each in m.loops if each.is_shared][-1:] if here in strides else []
        heads = [access for each in grid for access in each.accesses.values()]

        def numbered_turn(loop: OpenLoop, value: Value, length: Index) -> Progress:
            example = example_of(count)
            at = m.atom(value, 0, length - 1, None if example is None else max(example, 0) // 2)
            assert isinstance(at, Size)
            loop.counters += () if may_grow else at.terms
            if isinstance(count, int) and count <= MOST_UNROLLED:
                m.fixable.update(dict.fromkeys(at.terms, ("unroll", here)))
            return self._for_turn(node, iteration, at, after)

        def turn(loop: OpenLoop) -> Progress:
            value, length = counter.get(), iteration.length(m) if may_grow else count
            m.builder.leave_unless(value < m.integer(length))
            assert m.checkpoint is None or not self.frame.is_resumable, "it would repeat the loop"
            progress = numbered_turn(loop, value, length)
            counter.set(value + step)
            if here in strides:
                grid_loops.check_inner_loop(m, here, loop, heads)
            return progress

        def share(loop: OpenLoop) -> None:
            variables, externals = self.frame.variables.copy(), self.externals.copy()

            def poll() -> None:
                self.frame.variables, self.externals, m.checkpoint = variables, externals, None
                self._poll(node, loop, Progress(iteration.rest(m, m.atom(counter.get()))))

            def one_turn(value: Value) -> None:
                numbered_turn(loop, value, count)

            m.saved.set(m.saved.get() + m.integer(count))
            if type(plan) is grid_loops.Plan:
                loop.turns = 1
                grid_loops.run(m, loop, plan, counter, count, one_turn)
                return
            way: Any = pipelines if type(plan) is pipelines.Plan else parallel_loops
            if not way.run_batches(m, loop, plan, counter, count, one_turn, poll):
                m.hint(("shared", here), False)

        plan: Any = m.hints.get(("shared", here))
        is_shared = plan and not any(each.is_shared for each in m.loops)
        if m.gpu:
            is_shared = plan = None if m.is_in_kernel else grid_loops.plan_for(m, node)
        turns = int(plan.keeps_last_turn) if m.gpu and plan else _turns(count)
        try:
            self._loop(node, turn, count, turns, share if is_shared else None)
        except UnsupportedError:
            # With the counter known, each turn may have types of its own.
            if isinstance(count, int) and 0 < count <= nests.SHORT and not m.has_new_hints:
                m.trace_again(("unroll", here))
            raise

    def _decide_sharing(self, here: Any, plan: Plan | None) -> None:
        """Each pass checks the plan again, since an earlier one may not have seen all variables."""
        m, key = self.m, ("shared", here)
        earlier = m.hints.get(key)
        if earlier is None and plan:
            m.hint(key, plan)
        elif earlier and not (
            plan and type(plan) is type(earlier) and plan.keeps_last_turn == earlier.keeps_last_turn
        ):
            m.hint(key, plan or False)

    def _plan_sharing(
        self, node: ast.For, here: Any, loop: OpenLoop, body: Block, head: Join
    ) -> Plan | None:
        """Tell from a turn that has been traced whether all cores could run the loop."""
        m, frame, turns = self.m, self.frame, loop.turns
        is_worth_it = loop.is_shared or (
            turns >= parallel_loops.LEAST_TURNS
            and turns * loop.turn_work >= 2 * PARALLEL_WORK
            and loop.turn_work <= parallel_loops.MOST_TURN_WORK
        )
        is_worth_it |= m.always
        may_be_independent = not loop.needs_python and (is_worth_it or m.looks_for_kernels)
        pipeline = pipelines.plan_for(m, loop, turns)
        if not frame.is_resumable or not (may_be_independent or pipeline):
            return None
        names = self.rebound_by(node)
        if names & (Liveness(node.body).at_start - assigned(node.target)):
            return None
        own = self.changed_by([node], names)
        kept = [f"{len(self.frames)} {e}" if type(e) is str else e for e in head.variables]
        has_jumps = any(isinstance(each, ast.Break | ast.Continue) for each in ast.walk(node))
        if kept and (
            has_jumps
            or not loop.surely_bound.issuperset(kept)
            or not set(own).issuperset(head.variables)
            or loop.read_in_calls.intersection(kept)
        ):
            return None
        may_be_independent &= dependences.stays_inside(body)
        may_be_independent &= not (kept and dependences.has_guards(body))
        if may_be_independent and dependences.footprint(m, loop):
            steps = (estimates.steps(m) - loop.steps_before) / max(m.repeats, 1e-9)
            m.independent[here] = grid_loops.Independent(turns, loop.turn_work, steps, bool(kept))
            if is_worth_it:
                return parallel_loops.Plan(loop.turn_work, keeps_last_turn=bool(kept))
        return None if has_jumps or not pipeline else pipeline._replace(keeps_last_turn=bool(kept))

    def _while_statement(self, node: ast.While) -> None:
        m, frame = self.m, self.frame
        self.compute_pending()
        after = Join(self, "break", self.changed_by([node], frame.live_later))

        def turn(loop: OpenLoop) -> None:
            self.begin(node, self._live_at_head(node))
            goes_on = self.test(node.test)
            if goes_on is not True:
                ends = m.builder.constant(True, BOOL) if goes_on is False else ~goes_on
                variables, externals = frame.variables.copy(), self.externals.copy()
                with m.branch(ends):
                    self.block(node.orelse, "orelse")
                    self.fall_to(after)
                frame.variables, self.externals = variables, externals
            self._turn(node, after)

        with after.scope():
            self._loop(node, turn, None, m.while_turns)
            m.builder.unreachable()
        self.meet(after)

    def _loop(
        self,
        node: Loop,
        turn: Callable[[OpenLoop], Progress | None],
        count: Index | None,
        turns: int,
        share: Callable[[OpenLoop], None] | None = None,
    ) -> None:
        """With `share`, all cores take as many of the turns as they can first."""
        m, frame, live, here = self.m, self.frame, self._live_at_head(node), self.m.here
        before = m.current_checkpoint()
        head = Join(self, "head", self.changed_by([node], live))
        head.arrive()
        head.expect()
        is_empty = None if count is None else m.integer(count) < 1
        is_steady = count is not None and all(depth_of(count) < e.block.depth for e in m.loops)

        def opened(block: Block) -> OpenLoop:
            loop = OpenLoop(block, before, next(m.clock), is_empty=is_empty, is_steady=is_steady)
            loop.is_shared, loop.turns = share is not None, turns
            loop.steps_before = estimates.steps(m)
            m.loops.append(loop)
            return loop

        for outer in m.loops:
            outer.has_loops = True
        with m.builder.scope() if share else contextlib.nullcontext() as both:
            if share and both:
                # Checks that are made early have to come before both forms of the loop.
                both.is_loop = True
                self._uncounted(lambda: share(opened(both)))
                m.here = here
            with m.builder.loop() as block:
                loop = opened(both or block)
                loop.body = block
                head.take_up(is_after_loop=False)
                if frame.is_resumable:
                    m.checkpoint = None
                credit, progress = m.credit(), turn(loop)
                credit.attr = loop.own_gain + loop.own_work // ELEMENTS_AN_OPERATION + 1
                if not self.is_dead:
                    if isinstance(node, ast.For) and count is not None and not m.gpu:
                        self._decide_sharing(
                            here, self._plan_sharing(node, here, loop, block, head)
                        )
                    is_short = isinstance(count, int) and count <= 1000
                    if loop.has_loops or loop.needs_python or not (loop.is_bounded or is_short):
                        self._poll(node, loop, progress)
                    head.arrive()
                m.loops.pop()
        self.is_dead = False
        head.check_expected()
        if loop.gain < 0 and not m.always:
            refuse("it mostly handles Python's objects, which Python does as quickly")
        saved = loop.gain + (loop.own_work + loop.inner_work) // ELEMENTS_AN_OPERATION
        if loop.call_outs and saved < _CALL_OUT_GAIN * len(loop.call_outs) and not m.always:
            error = UnsupportedError("too little of it can be compiled")
            error.reason = loop.call_outs[0]
            raise error
        # LLVM's optimiser takes longer than all else, and adds nothing to loops over vectors.
        m.builder.is_scalar_code |= loop.own_work < ELEMENTS_AN_OPERATION * loop.own_gain
        m.is_bound_by_python |= (
            loop.own_work < _WORK_OF_RECORDING * loop.own_gain and not loop.inner_work
        )
        m.gain, m.has_loops = m.gain + 8 * loop.gain, True
        for outer in m.loops:
            outer.gain += 8 * loop.gain
        for outer in m.loops[-1:]:
            outer.inner_work += _turns(count) * loop.turn_work
        if count is not None:
            m.spend(m.larger(count, 0) if m.loops else 0)
            head.take_up(is_after_loop=True)
        m.costs["meetings"] += m.repeats * bool(share)
        m.checkpoint = None if frame.is_resumable else before

    def _uncounted(self, trace_loop: Callable[[], None]) -> None:
        """Trace a second form of a loop, of which the loops around it are to know nothing."""
        m = self.m
        gain, loops, costs = m.gain, m.loops.copy(), m.costs.copy()
        states = [loop.tallies() for loop in loops]
        trace_loop()
        m.gain, m.loops[:], m.costs = gain, loops, m.costs if m.gpu else costs
        for loop, state in zip(loops, states, strict=True):
            vars(loop).update(state)

    def _poll(self, node: Loop, loop: OpenLoop, progress: Progress | None) -> None:
        """Now and then let Python handle Ctrl-C, and let its other threads run."""
        m, frame, live = self.m, self.frame, self._live_at_head(node)
        if m.task:
            m.fuel.set(left := m.fuel.get() - min(loop.gain + 1, 1000))
            if isinstance(node, ast.While):
                # If it does not end soon, the ordinary loop takes over, which Ctrl-C can stop.
                m.guard(left > m.task.fuel_at_start - 10 * POLL_WORK)
            return
        frame.iterations += [progress] if progress else []
        frame.path += "body", len(node.body)
        self.begin(node, live, live)
        self.compute_pending()
        checkpoint = self.take_checkpoint() if frame.is_resumable else m.current_checkpoint()
        del frame.path[-2:], frame.iterations[len(frame.iterations) - bool(progress) :]
        if checkpoint is None:
            refuse("it loops after it has written something; give the call a statement of its own")
        m.fuel.set(left := m.fuel.get() - min(loop.gain + 1, 1000))
        with m.builder.when(left < -POLL_WORK, is_rare=True):
            m.fuel.set(0)
            # Signal handlers and other threads may read the globals and attributes, or assign them.
            boxer = Boxer(m, goes_on=False)
            way, values = checkpoint.exit._replace(kind="poll"), checkpoint.values
            if not m.copies:  # There are no such then.
                way, values = way._replace(stores=()), self.store(way.stores, values, boxer)
            stop = Checkpoint(checkpoint.time, checkpoint.block, way, values, boxer=boxer)
            m.guard_to(stop, self.call_back(Exit("poll", (), ()), (), stop).eq(m.object(True)))
            m.run("forget")
