"""Trace statements other than loops.

A statement that cannot be compiled need not spoil the rest:

    print(t, u.max())        a call by itself: machine code has Python run it, and goes on
    if rare: x = load()      in a branch: machine code leaves for Python if it ever gets there
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from ...._codegen.ir import BOOL, Value
from ..native import layout
from ..native.records import Exit, Reason
from ..python.facts import own_nodes
from ..python.region import key_of
from ..python.scopes import Liveness, Names, assigned
from . import boxes, indexing, nests
from .boxes import Boxer
from .callees import Callees
from .calls import library_object
from .expressions import OPERATORS
from .joins import Join
from .machine import CALL_BACK, Checkpoint, refuse
from .stores import Store
from .values import (
    Array,
    NewList,
    Opaque,
    Selection,
    UnsupportedError,
    data_of,
    describe,
    parts,
    type_of,
)

_MOST_STATEMENTS = 5000
_MAY_RUN_OR_BRANCH = (
    ast.Call | ast.Attribute | ast.IfExp | ast.BoolOp | ast.Compare | ast.comprehension
)


def _is_call(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)


def _minds_assignment(kind: type) -> bool:
    """Tell whether it matters that `owner.u += 1` ends by assigning the same array again."""
    return issubclass(kind, tuple) or isinstance(kind.__setattr__, FunctionType)


class Statements(Callees):
    is_dead = False
    """Whether the present point cannot be reached."""
    _statements = 0

    def block(self, statements: Sequence[ast.stmt], field: str | None = None) -> None:
        path = self.frame.path
        outer, at = len(path), 0
        while at < len(statements) and not self.is_dead:
            path[outer:] = (field, at) if field else (at,)
            at += self._statement(statements[at], statements[at + 1 :])
        del path[outer:]

    def begin(self, node: ast.stmt, live: Names | None = None, later: Names | None = None) -> None:
        """Start a statement, or with the live names another point that Python could go on from."""
        m, frame = self.m, self.frame
        if frame.scope.local:
            frame.live = frame.scope.live.before[node] if live is None else live
            frame.live_later = frame.scope.live.after[node] if later is None else later
        frame.statement, frame.started = node, next(m.clock)
        frame.operands, frame.evaluated, frame.is_spoiled = [], {}, False
        frame.has_read = frame.repeats = isinstance(node, ast.While)
        m.here, m.is_last_write = (*m.here[:-1], key_of(node)), False
        if m.checkpoint is None or not m.checkpoint.block.is_open:
            m.checkpoint = self.take_checkpoint(if_free=True)

    def _statement(self, node: ast.stmt, later: Sequence[ast.stmt]) -> int:
        """Return how many statements have been traced."""
        m, frame, count = self.m, self.frame, 1
        self._statements += 1
        if self._statements > _MOST_STATEMENTS:
            refuse("it is too long")
        self.begin(node)
        key, ways, go_back = ("python", m.here), self._ways_around(node), self.save()
        while True:
            tried, reason = m.hints.get(key, ((), None))
            try:
                if not tried and later and self._is_only_for(node, later[0]):
                    self._assign_for_a_moment(node)
                elif not tried:
                    getattr(self, f"_{type(node).__name__.lower()}_statement")(node)
                elif tried[-1] == "call":
                    count = self._call_out(node, reason, later if _is_call(node) else ())
                else:
                    self._leave_at(tried[-1], reason)
                break
            except UnsupportedError as error:
                if error.producer and not _is_call(node):
                    # Python's result is needed after all, so the statement that gave it must go.
                    m.trace_again(("is needed", error.producer))
                where = Reason(node.lineno, frame.scope.filename, str(error))
                error.reason = reason or error.reason or where
                way = next((way for way in ways if way not in tried), None)
                if way is None:
                    raise
                m.leave_to_python(key, ((*tried, way), error.reason), is_sure=_is_call(node))
                go_back()
        if not self.is_dead:
            frame.operands, frame.evaluated = [], {}
            if frame.scope.local:
                frame.live_later = frame.scope.live.after[node]
            self.release_dead()
        return count

    def _ways_around(self, node: ast.stmt) -> list[str]:
        """Return what can be done about a statement that cannot be compiled, best first."""
        m, frame = self.m, self.frame
        depths = [
            each[-1].depth if each else 0 for each in (m.branches, [e.block for e in m.loops])
        ]
        is_simple = _is_call(node) or (
            isinstance(node, ast.Assign)
            and all(isinstance(each, ast.Name) for each in node.targets)
            and ("is needed", m.here) not in m.hints
        )
        ways = {
            "call": is_simple and frame.is_resumable and any(depths) and not m.silences,
            "leave": depths[0] > depths[1] and m.lesson("is not reached") not in m.lessons,
            "split": len(self.frames) == len(frame.path) == 1 and not self.region.is_loop,
        }
        return [way for way, applies in ways.items() if applies]

    def save(self) -> Callable[[], None]:
        """Return what undoes a statement that has failed halfway. The pass's code is then void."""
        m, frame = self.m, self.frame
        stacks: list[list[Any]] = [m.builder.blocks, m.loops, m.branches, m.silences, self.frames]
        stacks += frame.path, frame.iterations, frame.loops
        contents, here = [each.copy() for each in stacks], m.here
        variables, externals = frame.variables.copy(), self.externals.copy()
        statement = frame.statement, frame.live, frame.live_later

        def go_back() -> None:
            for block in m.builder.blocks[len(contents[0]) :]:
                block.is_open = False
            for stack, content in zip(stacks, contents, strict=True):
                stack[:] = content
            frame.variables, self.externals = variables.copy(), externals.copy()
            m.here, m.is_in_task, self.is_dead, frame.call = here, False, False, None
            self.begin(*statement)  # type: ignore[arg-type]

        return go_back

    def _leave_at(self, way: str, reason: Reason | None) -> None:
        m, never = self.m, self.m.builder.constant(False, BOOL)
        if way == "split":
            m.stop, m.reason = int(self.frame.path[0]), reason
            m.guard_to(self.checkpoint_here("split"), never)
        else:
            m.guard(never, reason and m.lesson("is not reached"))
        m.builder.unreachable()
        self.is_dead = True

    def checkpoint_here(self, kind: str) -> Checkpoint:
        return self.take_checkpoint(kind) or refuse("it cannot be resumed")

    def call_back(self, way: Exit, values: Sequence[Any], otherwise: Checkpoint) -> Value:
        """Call `Site._call_back`, and leave unless it says that the code may go on."""
        m, boxer = self.m, Boxer(self.m, goes_on=True)
        m.report_saved()
        values = self.store(way.stores, values, boxer)
        message = self.message(m.integer(m.number_of(way)), values, boxer)
        count, items = m.word(message, layout.LENGTH), boxes.items_of(m, message)
        answer = m.run("call", m.entry(0, CALL_BACK), count, items)
        m.guard_to(otherwise, answer.ne(0))
        return answer

    def _call_out(self, node: ast.stmt, reason: Reason, later: Sequence[ast.stmt]) -> int:
        """Have Python run a statement, and the calls for it that follow. Return their number.

        What the statement assigns is of use only to other such.
        """
        m, frame, group, reasons = self.m, self.frame, [node], [reason]
        for each in itertools.takewhile(_is_call, later):
            tried, why = m.hints.get(("python", (*m.here[:-1], key_of(each))), ((), None))
            if tried != ("call",):
                break
            group, reasons = [*group, each], [*reasons, why]
        self.compute_pending()
        place, handed = self.place(frame, frame.scope.exposed(group), is_calling=False)
        place, handed = place._replace(loops=0, span=len(group)), handed[: len(place.names)]
        values = [*self.externals.values(), *handed]
        for each in parts(values):
            if type(each) is NewList:
                self.make_real(each, "it hands Python a list that the region has made")
        way = Exit("statement", tuple(self.externals), (place,))
        frame.path[-1] = int(frame.path[-1]) + len(group) - 1
        answer = self.call_back(way, values, self._after_call_out())
        for at, name in enumerate(sorted(assigned(node)), 1):
            result = Opaque(m.word(answer, layout.TUPLE_ITEMS + at), m.here)
            m.hold(result, result.address)
            self._bind(name, result)
            if name not in frame.scope.local:
                # Python has stored it, but the region has to know what was stored last.
                external = self.external(frame.namespace, "entry", name)
                self.store((external,), [result], Boxer(m, goes_on=True))
        frame.is_spoiled, frame.live = False, frame.live_later
        goes_on = m.word(answer, layout.TUPLE_ITEMS).eq(m.object(True))
        m.guard_to(self._after_call_out(), goes_on)
        m.run("forget")
        m.note_call()
        m.write_count += 1
        self.note_effect(0)
        m.left += reasons
        m.costs["call-outs"] += m.repeats * 0.1 ** bool(m.branches)
        for loop in m.unconditional_loops()[:1]:
            loop.call_outs.append(reason)
        return len(group)

    def _after_call_out(self) -> Checkpoint:
        """The call has stored the globals and attributes, and may have changed them again."""
        after = self.checkpoint_here("after statement")
        after.values = after.values[len(after.exit.stores) :]
        after.exit = after.exit._replace(stores=())
        return after

    # Simple statements.

    def _pass_statement(self, node: ast.stmt) -> None:
        pass

    _global_statement = _pass_statement

    def _expr_statement(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    def _raise_statement(self, node: ast.Raise) -> None:
        self._leave_at("leave", None)

    def _assert_statement(self, node: ast.Assert) -> None:
        holds = self.test(node.test) if __debug__ else True
        self.m.guard(self.m.builder.constant(holds, BOOL) if isinstance(holds, bool) else holds)

    def _assign_statement(self, node: ast.Assign) -> None:
        if all(isinstance(each, ast.Tuple | ast.List) for each in node.targets):
            self.note_taken_apart(node.value)
        self.assign(node.targets, self.evaluate(node.value))

    def _is_only_for(self, node: ast.stmt, following: ast.stmt) -> bool:
        """Tell whether `name = a[key]` is read just once, as in `total += name.sum()`."""
        match node, following:
            case ast.Assign([ast.Name(name)], ast.Subscript()), ast.Assign() | ast.AugAssign():
                scope, inner = self.frame.scope, list(ast.walk(following))
            case _:
                return False
        if name not in scope.local or name in scope.live.after[following]:
            return False
        # Nothing else may run first, or write to `a`.
        busy = [each for each in inner if isinstance(each, _MAY_RUN_OR_BRANCH)]
        call = busy[0] if busy else None
        is_alone = isinstance(call, ast.Call) and busy[1:] in ([], [call.func])
        reads = [each for each in inner if getattr(each, "id", None) == name]
        return is_alone and len(reads) == 1 and reads[0] in ast.walk(busy[0])

    def _assign_for_a_moment(self, node: Any) -> None:
        """Then `a[mask]` need not be gathered, just as if it stood in the next statement."""
        value = self.evaluate(node.value)
        if type(value) is Selection:
            self._bind(node.targets[0].id, value)
        else:
            self.assign(node.targets, value)

    def _annassign_statement(self, node: ast.AnnAssign) -> None:
        if not self.frame.scope.local:
            refuse("it annotates a global")
        if node.value:
            self.assign([node.target], self.evaluate(node.value))

    def assign(self, targets: Sequence[ast.expr], value: Any) -> None:
        """Check all the writes before the first is done, where no target depends on another."""
        m, self.frame.has_read = self.m, True
        pairs = [pair for target in targets for pair in self._unpacked(target, value)]
        written = [target for target, _ in pairs if not isinstance(target, ast.Name)]
        if len(pairs) > 1 and written:
            pairs = [(target, self.storable(each)) for target, each in pairs]
            nests.compute(m, data_of(each for _, each in pairs))
        inner = [
            n
            for target in written
            for child in ast.iter_child_nodes(target)
            for n in ast.walk(child)
        ]
        names = assigned(*targets) | {n.attr for n in written if isinstance(n, ast.Attribute)}
        is_tangled = any(
            isinstance(n, ast.Subscript | ast.Call)
            or getattr(n, "id", getattr(n, "attr", "")) in names
            for n in inner
        )
        stores = (self._prepare(*pair) for pair in pairs)
        for store in stores if is_tangled else list(stores):
            m.is_last_write = len(pairs) == 1 and not isinstance(self.frame.statement, ast.For)
            store()

    def _unpacked(self, target: ast.expr, value: Any) -> list[tuple[ast.expr, Any]]:
        if not isinstance(target, ast.Tuple | ast.List):
            return [(target, value)]
        count = len(target.elts)
        items = self.each_choice([value], lambda each: tuple(self.unpack(each, count)))
        self.frame.operands.append(items)
        return [
            p
            for each, item in zip(target.elts, items, strict=True)
            for p in self._unpacked(each, item)
        ]

    def _prepare(self, target: ast.expr, value: Any) -> Store:
        if isinstance(target, ast.Name):
            value = self.storable(value)
            return lambda: self._bind(target.id, value)
        if isinstance(target, ast.Attribute):
            return self.set_attribute(self.evaluate(target.value), target.attr, value)
        if not isinstance(target, ast.Subscript):
            refuse("it has a `*` among its targets")
        container, key = self.evaluate(target.value), self.evaluate(target.slice)
        return self._at(target, lambda: self.set_item(container, key, value))

    def _at(self, node: ast.expr, prepare: Callable[[], Store]) -> Store:
        """Let the guesses about a write be known by the place of its target."""
        m, outer = self.m, self.m.here
        m.here = here = *outer[:-1], key_of(node)
        store, m.here = prepare(), outer

        def placed() -> None:
            m.here = here
            store()
            m.here = outer

        return placed

    def _bind(self, name: str, value: Any) -> None:
        frame = self.frame
        if name in frame.scope.local:
            frame.variables[name], frame.is_spoiled = value, True
            self.m.note_bound(f"{len(self.frames)} {name}")
        else:
            self.assign_external(self.external(frame.namespace, "entry", name), value)

    def _augassign_statement(self, node: ast.AugAssign) -> None:
        m, target, name = self.m, node.target, OPERATORS[type(node.op)]
        if isinstance(target, ast.Name):
            old = self._name_node(target)
        else:
            owner = self.evaluate(target.value)
            key = self.evaluate(target.slice) if isinstance(target, ast.Subscript) else target.attr
            old = (
                self.item(owner, key)
                if isinstance(target, ast.Subscript)
                else self.attribute(owner, key)
            )
        self.frame.operands.append(old)
        self.frame.has_read |= getattr(target, "id", None) not in self.frame.scope.own
        value = self.evaluate(node.value)
        is_in_array = isinstance(target, ast.Subscript) and type(owner) is Array
        is_view = type(old) is Array and (not is_in_array or indexing.is_basic(self._key(key)))
        m.is_last_write = is_view
        if is_view and not isinstance(target, ast.Name) and _minds_assignment(type_of(owner)):
            refuse(f"it assigns to a part of {describe(owner)}")
        if is_view:
            # The array is written through this name, even if nothing reads that afterwards.
            self.operate_in_place(name, old, value)
            return
        new = self.operate_in_place(name, old, value)
        m.is_last_write = True
        if isinstance(target, ast.Name):
            self._bind(target.id, self.storable(new))
        elif isinstance(target, ast.Attribute):
            self.set_attribute(owner, key, new)()
        else:
            self._at(target, lambda: self.set_item(owner, key, new))()

    # Branches.

    def rebound_by(self, *statements: ast.AST) -> Names:
        """Return the variables that may get another value. `u += 1` leaves an array the same."""
        nodes, frame = own_nodes(statements), self.frame
        updated = [
            e.target for e in nodes if type(e) is ast.AugAssign and type(e.target) is ast.Name
        ]
        others = assigned(*(e for e in nodes if type(e) is ast.Name and e not in updated))

        def value(name: str) -> Any:
            if name in frame.scope.local:
                return self.variable(name)
            at = self.external(frame.namespace, "entry", name)
            return self.externals[at] if at in self.externals else self.first_value(at)

        names = sorted({each.id for each in updated} - others)
        return assigned(*statements).difference(e for e in names if type(value(e)) is Array)

    def changed_by(self, statements: Sequence[ast.AST], live: Names) -> list[str | int]:
        """Return the variables that statements assign, of those that are live afterwards."""
        frame, names = self.frame, self.rebound_by(*statements)
        outside = sorted(names - frame.scope.local)
        if outside:
            body = [each for each in statements if isinstance(each, ast.stmt)]
            for name in Liveness(body).at_start.intersection(outside):
                self.m.hints["read", frame.namespace, "entry", name] = True
        externals = [self.external(frame.namespace, "entry", name) for name in outside]
        return [*sorted(names & live & frame.scope.local), *externals]

    def _if_statement(self, node: ast.If) -> None:
        truth = self.test(node.test)
        if isinstance(truth, bool):
            self.block(*((node.body, "body") if truth else (node.orelse, "orelse")))
            return
        if self.is_arithmetic(*node.body, *node.orelse) and self.m.current_checkpoint():
            self._choose(node, truth)
            return
        self.compute_pending()
        join = Join(self, "if", self.changed_by([node], self.frame.live_later))
        for condition, field in ((truth, "body"), (None, "orelse")):
            with self.m.branch(condition):
                self.block(getattr(node, field), field)
                self.fall_to(join)
            join.restore()
        self.meet(join)

    def _try_statement(self, node: ast.Try) -> None:
        """Whatever would raise leaves for Python first, whose continuation has the handlers."""
        self.block(node.body, "body")
        self.block(node.orelse, "orelse")

    def _with_statement(self, node: ast.With) -> None:
        """Machine code issues no floating-point warning anyway."""
        calls: list[Any] = [each.context_expr for each in node.items]
        for call in calls:
            if library_object(self.evaluate(call.func)) is not np.errstate:
                refuse("it has `with` inside")
            if not {each.arg for each in call.keywords} <= {"all", *np.geterr()}:
                refuse("NumPy would raise: `errstate` has no such keyword")
        self.m.silences.append(node)
        self.block(node.body, "body")
        self.m.silences.pop()

    def _choose(self, node: ast.If, truth: Value) -> None:
        frame, start = self.frame, self.frame.variables

        def arm(statements: Sequence[Any]) -> dict[str, Any]:
            frame.variables = variables = start.copy()
            for each in statements:
                value = self.evaluate(each.value)
                if isinstance(each, ast.AugAssign):
                    (name,) = assigned(each)
                    value = self.operate(OPERATORS[type(each.op)], variables[name], value)
                variables |= dict.fromkeys(assigned(each), value)
            return variables

        then, other = self.both(lambda: arm(node.body), lambda: arm(node.orelse))
        frame.variables = start
        for name in sorted(assigned(node)):
            start[name] = self.chosen_integer(truth, then[name], other[name])

    def fall_to(self, join: Join, result: Any = None) -> None:
        if not self.is_dead:
            join.arrive(result)
        self.is_dead = False

    def meet(self, join: Join) -> Any:
        self.is_dead = not join.is_reached
        if self.is_dead:
            self.m.builder.unreachable()
        return join.finish()
