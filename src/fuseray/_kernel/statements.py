"""Translate the statements of one function: the kernel itself, or a helper at one of its calls.

Python's control flow becomes the IR's blocks. `break`, `continue` and `return` leave a scope:

    while n > 1:                  scope 1:
        if n % 7 == 0:                loop:
            break          ->             leave loop unless n > 1
        n -= 2                            if n % 7 == 0:
                                              leave scope 1
                                          n := n - 2

A branch on a constant is decided now, and a loop over a tuple is written out.
"""

from __future__ import annotations

import ast
import functools
import inspect
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from types import FunctionType
from typing import Any

from .._codegen.ir import Block, Value, greatest
from .context import Context, Item, Span
from .expressions import Expressions, unsupported
from .intrinsics import Groups, Parallel
from .machine import Items
from .memory import ArrayTuple, Memory, Private, is_constant
from .source import count_assignments, source_of
from .values import MutableLocal, Typed, describe, python_int
from .variables import Scope, Variables

_PLAIN_LOOP_CHUNK = 1024
"""The chunk of a parallel loop that stands in no loop over groups."""


def _is_parallel(loop: ast.For) -> bool:
    called = getattr(loop.iter, "func", None)
    return getattr(called, "id", getattr(called, "attr", None)) == "parallel"


def _paired(target: ast.expr, value: Any) -> list[tuple[ast.expr, Any]]:
    """Unpack a value into the parts of a target that may be a tuple."""
    if not isinstance(target, ast.Tuple):
        return [(target, value)]
    parts = value.members if isinstance(value, ArrayTuple) else value
    if not isinstance(parts, tuple) or len(parts) != len(target.elts):
        raise TypeError(f"{describe(value)} cannot be unpacked into {len(target.elts)} names")
    return [pair for each in zip(target.elts, parts, strict=True) for pair in _paired(*each)]


def _unpacked(target: ast.expr, value: Any) -> Iterator[tuple[str, Any]]:
    for each, part in _paired(target, value):
        if not isinstance(each, ast.Name):
            raise unsupported(each)
        yield each.id, part


def _defaults(function: FunctionType) -> tuple[Any, ...]:
    return function.__defaults__, *(function.__kwdefaults__ or {}).values()


def inline(
    context: Context, function: FunctionType, args: Sequence[Any], options: dict[str, Any]
) -> Any:
    """Translate a call to a helper in place."""
    if function in context.calls:
        raise SyntaxError(f"{function.__name__} calls itself, which a kernel cannot do")
    bound = inspect.signature(function).bind(*args, **options)
    if len(bound.arguments) < len(bound.signature.parameters):
        with context.assumptions.inside(function):
            context.assumptions.read(_defaults, function)
        bound.apply_defaults()
    caller_place, builder = context.describe_place, context.builder
    context.calls.append(function)
    helper = Function(context, function, bound.arguments)
    if helper.has_one_exit():
        helper.run()
        (result,) = helper.results
    else:
        with context.dry_run():
            helper.run()
        result = helper.results[0]
        local = None
        if not all(each is result and is_constant(each) for each in helper.results):
            with helper.source.locating(helper.source.node.lineno):
                local = MutableLocal(
                    context.numbers, context.numbers.common(helper.results), "the result"
                )
        with builder.scope() as body:
            Function(context, function, bound.arguments, (body, local)).run()
        result = local.get() if local else result
    context.calls.pop()
    context.describe_place = caller_place
    return result


class Function(Variables):
    def __init__(
        self,
        context: Context,
        function: FunctionType,
        arguments: Mapping[str, Any],
        return_target: tuple[Block, MutableLocal | None] | None = None,
    ) -> None:
        self.source, self.arguments, self.return_target = (
            source_of(function),
            arguments,
            return_target,
        )
        assignments = count_assignments(self.source.body, _is_parallel) + Counter(list(arguments))
        super().__init__(context, assignments, function)
        # Tools that reload a module put new code into the old function.
        with context.assumptions.inside(function):
            context.assumptions.read(getattr, function, "__code__")
        self.expressions = Expressions(context, self.look_up, functools.partial(inline, context))
        self.value = self.expressions.value
        self.results: list[Any] = []

    def has_one_exit(self) -> bool:
        body = self.source.body
        returns = [node for each in body for node in ast.walk(each) if isinstance(node, ast.Return)]
        return not returns or returns == [body[-1]]

    def run(self) -> None:
        with self.source.locating(self.source.node.lineno):
            for name, value in self.arguments.items():
                self.bind(name, value)
        with self.context.assumptions.inside(self.function):
            if self.block(self.source.body):
                self.results.append(None)

    def block(self, statements: Sequence[ast.stmt]) -> bool:
        """Translate statements, and tell whether control can reach their end."""
        for node in statements:
            with self.source.locating(node.lineno):
                self.context.describe_place = functools.partial(self.source.located, node.lineno)
                if not self.statement(node):
                    return False
        return True

    def statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Expr():
                self.value(node.value)
            case ast.Assign():
                value = self.value(node.value)
                for target in node.targets:
                    self.assign(target, value)
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as given):
                self.bind(name, self.declared(self.value(given), self.value(node.annotation), name))
            case ast.AugAssign():
                self.update(node)
            case ast.If():
                return self.branch(node)
            case ast.For(orelse=[]):
                self.for_loop(node)
            case ast.While(orelse=[]):
                return self.while_loop(node)
            case ast.Break() | ast.Continue() | ast.Return():
                self.leave(node)
                return False
            case ast.Pass():
                pass
            case _:
                raise unsupported(node)
        return True

    def declared(self, value: Any, kind: Any, name: str) -> Any:
        if kind is Any:
            return value
        dtype = self.numbers.natural(kind) if kind is float else self.numbers.usable(kind)
        return self.numbers.assigned(value, dtype, name)

    def assign(self, target: ast.expr, value: Any) -> None:
        for each, part in _paired(target, value):
            match each:
                case ast.Name():
                    self.bind(each.id, part)
                case ast.Subscript():
                    self.array(each).set(self.context, self.value(each.slice), part)
                case _:
                    raise unsupported(each)

    def array(self, target: ast.Subscript) -> Memory | Private | ArrayTuple:
        found = self.value(target.value)
        if not isinstance(found, Memory | Private | ArrayTuple):
            raise TypeError(f"the elements of {describe(found)} cannot be assigned in a kernel")
        return found

    def update(self, node: ast.AugAssign) -> None:
        operate = self.expressions.operate
        if isinstance(node.target, ast.Subscript):
            array, key = self.array(node.target), self.value(node.target.slice)
            if self.context.checked and self.is_contended(array, node.target.slice):
                raise SyntaxError(
                    "every turn of the parallel loop changes this one element at once; "
                    "use an atomic operation, such as atomic_add"
                )
            array.set(
                self.context,
                key,
                operate(node.op, array.get(self.context, key), self.value(node.value)),
            )
        else:
            self.assign(
                node.target, operate(node.op, self.value(node.target), self.value(node.value))
            )

    def is_contended(self, array: Any, index: ast.expr) -> bool:
        """Tell whether all turns of a parallel loop plainly reach one element that they share."""
        item = self.context.item
        if item is None or item.items.bound == 1 or len(self.scopes) < 2 or self.branches:
            return False
        return (
            isinstance(array, Memory)
            and array.description != "a local array"
            and not any(
                isinstance(each, ast.Call) or getattr(each, "id", None) in self.scopes[-1].names
                for each in ast.walk(index)
            )
        )

    def branch(self, node: ast.If) -> bool:
        test = self.value(node.test)
        if is_constant(test):
            return self.block(node.body if self.expressions.is_true(test) else node.orelse)
        condition, before, outcomes = self.numbers.condition(test), self.assigned, []
        self.context.finish_reads()
        self.branches += 1
        for opening, statements in (
            (lambda: self.builder.when(condition), node.body),
            (self.builder.otherwise, node.orelse),
        ):
            self.assigned = set(before)
            with opening():
                if self.block(statements):
                    outcomes.append(self.assigned)
                    self.context.finish_reads()
        self.branches -= 1
        self.assigned = set.intersection(*outcomes) if outcomes else before
        return bool(outcomes)

    def leave(self, node: ast.Break | ast.Continue | ast.Return) -> None:
        if isinstance(node, ast.Return):
            if any(loop.break_target is None for loop in self.loops) or not self.context.calls:
                raise SyntaxError("only a helper can return, and not from inside a parallel loop")
            self.results.append(result := self.value(node.value) if node.value else None)
            target, local = self.return_target or (None, None)
            if local:
                local.set(result)
        else:
            target = (
                self.loops[-1].break_target
                if isinstance(node, ast.Break)
                else self.loops[-1].continue_target
            )
            if target is None:
                raise SyntaxError("the turns of this loop run side by side, so it has no break")
        if target is not None:
            self.context.finish_reads()
            self.builder.jump_past(target)

    def while_loop(self, node: ast.While) -> bool:
        self.context.finish_reads()
        with self.builder.scope() as whole_loop, self.builder.loop():
            test = self.value(node.test)
            self.context.finish_reads()
            self.builder.leave_unless(self.numbers.condition(test))
            with self.context.ending_after_fault(may_wait=True), self.turn(whole_loop, {}):
                self.block(node.body)
        has_break = any(isinstance(each, ast.Break) for each in ast.walk(node))
        return has_break or not (is_constant(test) and test)

    def for_loop(self, node: ast.For) -> None:
        over, context = self.value(node.iter), self.context
        if type(over) is tuple:
            context.finish_reads()
            with self.builder.scope() as whole_loop:
                for element in over:
                    before = dict(self.scopes[-1].names)
                    with self.turn(whole_loop, dict(_unpacked(node.target, element))):
                        self.block(node.body)
                    self.scopes[-1].names = before
            return
        if not isinstance(node.target, ast.Name):
            raise SyntaxError("only a loop over a tuple can have several variables")
        name = node.target.id
        if isinstance(over, Groups):
            with self.groups(over) as chunk, self.turn(None, {name: chunk}):
                self.block(node.body)
        elif isinstance(over, Parallel) and (context.in_group or context.item):
            self.parallel(node, name, over.span.items)
        elif isinstance(over, Parallel):
            items = over.span.items
            with self.groups(Groups(python_int(items.count), _PLAIN_LOOP_CHUNK, 1)) as chunk:
                start = items.start + chunk.items.start * items.step
                self.parallel(node, name, replace(chunk.items, start=start, step=items.step))
        elif isinstance(over, Span):
            items = over.items
            context.finish_reads()
            unroll = items.bound if items.bound and items.bound <= 16 else 1
            with (
                self.builder.scope() as whole_loop,
                self.builder.count(items.count.like(0), items.count, unroll=unroll) as position,
                context.ending_after_fault(items.bound),
                self.turn(whole_loop, {name: python_int(items.start + position * items.step)}),
            ):
                self.block(node.body)
        else:
            raise TypeError(
                f"a loop runs over range, parallel, groups or a tuple, not over {describe(over)}"
            )

    @contextmanager
    def groups(self, over: Groups) -> Iterator[Span]:
        context, index = self.context, self.numbers.index
        if context.group_count is not None or self.branches or self.loops or context.calls:
            raise SyntaxError(
                "a kernel has one loop over groups, or one parallel loop, at its top level"
            )
        length, size = greatest(index(over.length), 0), greatest(index(over.size), 1)
        chunks = (length + size - 1) / size
        per_item = chunks * index(over.batch)
        context.group_count = math.prod(map(index, context.batch_shape), start=per_item)
        context.in_group = True
        before = {
            name: value
            for name, value in self.scopes[0].names.items()
            if isinstance(value, MutableLocal)
        }
        initial = [(local, local.get()) for name, local in before.items() if name in self.assigned]
        with context.each_group(context.group_count) as group:
            # A thread may run several groups, and none may see what another left in a local.
            for local, value in initial:
                local.set(value)
            batched = isinstance(over.batch, Typed) or over.batch != 1
            yield context.chunk(
                context.within_item(group, per_item) if context.batch_shape else group,
                length,
                over.size if is_constant(over.size) else python_int(size),
                greatest(chunks, 1),
                batched,
            )
        context.in_group = False

    def parallel(self, node: ast.For, name: str, items: Items) -> None:
        context = self.context
        if context.item is not None:
            raise SyntaxError("parallel loops cannot be nested; use range for the inner one")
        if not _is_parallel(node):
            raise SyntaxError("write parallel(...) in the for statement itself")

        def body(position: Value, place: Value) -> None:
            branches, self.branches = self.branches, 0
            context.item = Item(items, python_int(items.start + position * items.step), place)
            self.scopes.append(Scope(count_assignments(node.body, _is_parallel)))
            with (
                context.ending_after_fault(items.bound),
                self.turn(None, {name: context.item.index}),
            ):
                self.block(node.body)
            self.scopes.pop()
            context.item, self.branches = None, branches

        context.machine.parallel(items, body)
