"""Trace expressions, in the order in which Python evaluates them."""

from __future__ import annotations

import abc
import ast
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ...._codegen.ir import Value, where
from ..python.region import key_of
from ..python.sources import is_users
from . import calls, functions, models, scalars
from .containers import MOST_UNROLLED
from .joins import Join
from .machine import refuse
from .operations import Operations
from .sizes import Index, Size, highest, lowest
from .values import (
    Array,
    Character,
    Known,
    NewList,
    Real,
    Scalar,
    describe,
    is_constant,
    is_number,
    type_of,
)

OPERATORS = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide",
    ast.FloorDiv: "floor_divide", ast.Mod: "remainder", ast.Pow: "power", ast.MatMult: "matmul",
    ast.LShift: "left_shift", ast.RShift: "right_shift", ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor", ast.USub: "negative", ast.UAdd: "positive",
    ast.Invert: "invert", ast.Eq: "equal", ast.NotEq: "not_equal", ast.Lt: "less",
    ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal",
}  # fmt: skip
_ON_OPERANDS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Tuple, ast.List, ast.Constant)
_ARITHMETIC = (
    ast.Assign, ast.AugAssign, ast.BinOp, ast.Name, ast.Constant, ast.expr_context, ast.Add,
    ast.Sub, ast.Mult, ast.FloorDiv,
)  # fmt: skip
_MOST_ARITHMETIC, _NEITHER_OVERFLOWS = 16, "neither branch overflows"
_NAMES = {ast.Lambda: "a `lambda`", ast.JoinedStr: "an f-string", ast.Starred: "a `*`"}


def as_value(truth: bool | Value) -> Any:
    return truth if isinstance(truth, bool) else Scalar(bool, truth)


def negated(truth: bool | Value) -> bool | Value:
    return not truth if isinstance(truth, bool) else ~truth


class Expressions(Operations):
    @abc.abstractmethod
    def inline(
        self, node: ast.Call, function: Known, args: list[Any], keywords: Any, is_first: bool
    ) -> Any:
        """`is_first` tells that the statement has read nothing that the call could change."""

    def evaluate(self, node: ast.expr) -> Any:
        m, operands = self.m, self.frame.operands
        outer, mark = m.here, len(operands)
        m.here = *outer[:-1], key_of(node)
        handler = getattr(self, f"_{type(node).__name__.lower()}_node", None)
        if handler is None:
            refuse(f"it has {_NAMES.get(type(node), 'a set or another kind of expression')}")
        frame, changes, was_spoiled = self.frame, self.changes, self.frame.is_spoiled
        value = handler(node)
        if frame.is_spoiled and not was_spoiled and changes == self.changes:
            # It has only drawn random numbers, which what came before it does not depend on.
            value = self.storable(value)
            self.note_evaluated(key_of(node), value)
        frame.has_read |= self._reads(node, value, operands[mark:])
        m.here, operands[mark:] = outer, [value]
        return value

    def _reads(self, node: ast.expr, value: Any, operands: Sequence[Any]) -> bool:
        """Tell whether a node could have another value after a write."""
        if isinstance(node, _ON_OPERANDS):
            return not isinstance(node, ast.Tuple) and not all(map(is_number, operands))
        if isinstance(node, ast.Name) and node.id in self.frame.scope.own:
            return False
        is_library = calls.library_object(value) or type_of(value) is ModuleType
        return not is_library and key_of(node) not in self.frame.evaluated

    def _constant_node(self, node: ast.Constant) -> Any:
        return node.value

    def _name_node(self, node: ast.Name) -> Any:
        name, frame = node.id, self.frame
        if "<" + name in frame.variables:
            return frame.variables["<" + name]
        if name in frame.scope.local:
            return self.bound(self.variable(name), name)

        def builtin() -> Any:
            return self.bound(self.read(frame.namespace, "builtin", name), name)

        return self.read_external(frame.namespace, "entry", name, builtin)

    def _attribute_node(self, node: ast.Attribute) -> Any:
        owner, name = self.evaluate(node.value), node.attr
        kind = type_of(owner)
        if (
            type(owner) in (Known, Real)
            and type(inspect.getattr_static(kind, name, None)) is property
            and self.can_name(kind)
        ):
            getter = self.read(
                self.read(self.class_of(kind).at, "attribute", name).at, "attribute", "fget"
            )
            if is_users(getattr(getter, "object", None)) and not isinstance(
                kind.__getattribute__, FunctionType
            ):
                call = ast.copy_location(ast.Call(node, [], []), node)
                return self.inline(call, getter, [owner], {}, is_first=False)
        return self.attribute(owner, name)

    def _subscript_node(self, node: ast.Subscript) -> Any:
        self.note_taken_apart(node.value)
        return self.item(self.evaluate(node.value), self.evaluate(node.slice))

    def note_taken_apart(self, node: ast.expr) -> None:
        self.m.taken_apart.add((*self.m.here[:-1], key_of(node)))

    def _slice_node(self, node: ast.Slice) -> slice:
        ends = (node.lower, node.upper, node.step)
        return slice(*(None if each is None else self.evaluate(each) for each in ends))

    def _elements(self, nodes: Sequence[ast.expr]) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                values.append(self.evaluate(node))
            elif (items := self.items_of(spread := self.evaluate(node.value))) is not None:
                values += items
                self.frame.has_read = True
            elif type(spread) is Array and spread.ndim and spread.shape[0] in range(MOST_UNROLLED):
                values += self.unpack(spread, self.m.fixed(spread.shape[0]))
                self.frame.has_read = True
            else:
                refuse("it has a `*` before something whose length is not fixed")
        return values

    def _tuple_node(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(map(self.storable, self._elements(node.elts)))

    def _list_node(self, node: ast.List) -> Any:
        return self.made_list(list(map(self.storable, self._elements(node.elts))))

    def _dict_node(self, node: ast.Dict) -> Real:
        if None in node.keys:
            refuse("it has a `**`")
        nodes: list[Any] = [
            each for pair in zip(node.keys, node.values, strict=True) for each in pair
        ]
        items, made = list(map(self.storable, self._elements(nodes))), self.make(dict)
        self.frame.operands.append(made)
        for key, value in zip(items[::2], items[1::2], strict=True):
            self.set_real_item(made, key, value)()
        return made

    def _binop_node(self, node: ast.BinOp) -> Any:
        return self.operate(
            OPERATORS[type(node.op)], self.evaluate(node.left), self.evaluate(node.right)
        )

    def _unaryop_node(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return as_value(negated(self.test(node.operand)))
        return self.operate(OPERATORS[type(node.op)], self.evaluate(node.operand))

    # Conditions.

    def either(
        self, key: Any, truth: bool | Value, then: Callable[[], Any], other: Callable[[], Any]
    ) -> Any:
        if isinstance(truth, bool):
            return then() if truth else other()
        self.compute_pending()
        join, frame = Join(self, key, ()), self.frame
        evaluated, frame.has_read = frame.evaluated.copy(), True
        is_spoiled = before = frame.is_spoiled
        for condition, arm in ((truth, then), (None, other)):
            with self.m.branch(condition):
                mark = len(frame.operands)
                join.arrive(self.storable(arm()))
                del frame.operands[mark:]
            join.restore()
            is_spoiled |= frame.is_spoiled or len(frame.evaluated) > len(evaluated)
            frame.evaluated, frame.is_spoiled = evaluated.copy(), before
        frame.is_spoiled = is_spoiled
        return join.finish()

    def test(self, node: ast.expr) -> bool | Value:
        """Evaluate a condition, of which only the truth counts."""
        if not isinstance(node, ast.BoolOp):
            return self.truth(self.evaluate(node))
        frame, changes, was_spoiled = self.frame, self.changes, self.frame.is_spoiled
        result = self._chain(node, node.values, lambda each: as_value(self.test(each)))
        if frame.is_spoiled and not was_spoiled and changes == self.changes:
            self.note_evaluated(key_of(node), result)
        return self.truth(result)

    def _chain(
        self, node: ast.BoolOp, rest: Sequence[ast.expr], evaluate: Callable[..., Any]
    ) -> Any:
        first = evaluate(rest[0])
        if len(rest) == 1:
            return first
        truth = self.truth(first)
        goes_on = truth if isinstance(node.op, ast.And) else negated(truth)
        return self.either(
            key_of(rest[0]), goes_on, lambda: self._chain(node, rest[1:], evaluate), lambda: first
        )

    def _boolop_node(self, node: ast.BoolOp) -> Any:
        return self._chain(node, node.values, self.evaluate)

    def _ifexp_node(self, node: ast.IfExp) -> Any:
        truth = self.test(node.test)
        arms = (lambda: self.evaluate(node.body), lambda: self.evaluate(node.orelse))
        if isinstance(truth, Value) and self.is_arithmetic(node.body, node.orelse):
            return self.chosen_integer(truth, *self.both(*arms))
        return self.either("if", truth, *arms)

    def is_arithmetic(self, *branches: ast.AST) -> bool:
        """Tell whether branches just compute a few local integers."""
        frame, nodes = self.frame, [each for branch in branches for each in ast.walk(branch)]
        leaves = [each.value for each in nodes if isinstance(each, ast.Constant)]
        for node in nodes:
            if isinstance(node, ast.Name):
                local = frame.variables.get(node.id) if node.id in frame.scope.local else None
                leaves.append(frame.variables.get("<" + node.id, local))
            if isinstance(getattr(node, "op", None), ast.FloorDiv):
                divisor = getattr(node, "right", None) or getattr(node, "value", None)
                leaves.append(getattr(divisor, "value", None) or None)
        are_integers = set(map(type, leaves)) <= {int, Size} and len(leaves) < _MOST_ARITHMETIC
        is_plain = are_integers and all(isinstance(each, _ARITHMETIC) for each in nodes)
        return is_plain and self.m.lesson(_NEITHER_OVERFLOWS) not in self.m.lessons

    def both(self, *arms: Callable[[], Any]) -> list[Any]:
        """Compute both branches. Choosing a result afterwards cannot be mispredicted."""
        self.m.speculation = self.m.lesson(_NEITHER_OVERFLOWS)
        try:
            return [arm() for arm in arms]
        finally:
            self.m.speculation = None

    def chosen_integer(self, truth: Value, a: Index, b: Index) -> Index:
        m, bounds = self.m, (lowest(a), lowest(b), highest(a), highest(b))
        return m.derived(where(truth, m.integer(a), m.integer(b)), max, a, b, bounds=bounds)

    def _compare_node(self, node: ast.Compare, at: int = 0, left: Any = None) -> Any:
        left = left if at else self.evaluate(node.left)
        op, right = node.ops[at], self.evaluate(node.comparators[at])
        if isinstance(op, ast.Is | ast.IsNot):
            same = self.truth(self.each_choice([left, right], self.is_same))
            result = as_value(same if isinstance(op, ast.Is) else negated(same))
        elif isinstance(op, ast.In | ast.NotIn):
            found = self.truth(
                self.each_choice([right], lambda e: as_value(self._contains(e, left)))
            )
            result = as_value(found if isinstance(op, ast.In) else negated(found))
        elif type(left) is type(right) is tuple and isinstance(op, ast.Eq | ast.NotEq):
            equal = self._all_equal(left, right)
            result = as_value(equal if isinstance(op, ast.Eq) else negated(equal))
        else:
            result = self.operate(OPERATORS[type(op)], left, right)
        if at + 1 == len(node.ops):
            return result
        return self.either(
            at, self.truth(result), lambda: self._compare_node(node, at + 1, right), lambda: result
        )

    def _all_equal(self, a: Sequence[Any], b: Sequence[Any]) -> bool | Value:
        if len(a) != len(b):
            return False
        return negated(
            self._any([negated(self._is_equal(*pair)) for pair in zip(a, b, strict=True)])
        )

    def _is_equal(self, a: Any, b: Any) -> bool | Value:
        if isinstance(a, np.dtype):
            return self.truth(self.operate("equal", a, b))
        # Containers take an object for equal to itself, even a NaN.
        if not any(
            scalars.is_integer(each) or (is_constant(each) and each == each) for each in (a, b)
        ):
            refuse("it compares the items of containers")
        return self.truth(self.operate("equal", a, b))

    def _any(self, truths: Sequence[bool | Value]) -> bool | Value:
        values = [each for each in truths if isinstance(each, Value)]
        if any(each is True for each in truths) or not values:
            return any(each is True for each in truths)
        return values[0] if len(values) == 1 else values[0] | self._any(values[1:])

    def _contains(self, container: Any, value: Any) -> bool | Value:
        if type(container) is Array and container.ndim and is_number(value):
            matches = self.operate("equal", container, value)
            return self.truth(functions.call_method(self.m, matches, "any", [], {}))
        is_real = type_of(container) in (str, *models.CONTAINERS) and type(container) is not NewList
        items = None if is_real else self.items_of(container)
        if type(container) is str and type(value) is Character and len(container) <= MOST_UNROLLED:
            items = container
        elif is_real:
            return self.real_contains(container, value)
        if items is None:
            refuse(f"it has `in` on {describe(container)}")
        return self._any([self._is_equal(value, each) for each in items])
