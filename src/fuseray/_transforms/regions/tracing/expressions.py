"""Trace expressions, in the order in which Python evaluates them."""

from __future__ import annotations

import abc
import ast
import builtins
import collections
import inspect
import itertools
import math
import sys
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from ...._codegen.ir import Value, where
from ...._codegen.maths import floats
from ...._codegen.maths.complexes import Complex
from .. import recipes
from ..native.inputs import is_draw, is_generator
from ..python.region import key_of
from ..python.rewrite import template
from ..python.sources import is_users
from . import calls, draws, functions, models, scalars, sparse
from .iterations import Enumerate, Items, Iteration, Product, Range, Zip
from .joins import Join, tag_of
from .machine import refuse
from .operations import MOST_UNROLLED, Operations
from .sizes import Index, Size, highest, lowest
from .values import (
    Array,
    Character,
    Choice,
    Known,
    Method,
    NewList,
    Real,
    Scalar,
    Selection,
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
Comprehension: TypeAlias = ast.ListComp | ast.GeneratorExp

_ON_OPERANDS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Tuple, ast.List, ast.Constant)
_ARITHMETIC = (
    ast.Assign, ast.AugAssign, ast.BinOp, ast.Name, ast.Constant, ast.expr_context, ast.Add,
    ast.Sub, ast.Mult, ast.FloorDiv,
)  # fmt: skip
_MOST_ARITHMETIC, _NEITHER_OVERFLOWS = 16, "neither branch overflows"
_CONSUMERS = ("sum", "min", "max", "any", "all", "list")
_NAMES = {ast.JoinedStr: "an f-string", ast.Starred: "a `*`"}


def _as_value(truth: bool | Value) -> Any:
    return truth if isinstance(truth, bool) else Scalar(bool, truth)


def _negated(truth: bool | Value) -> bool | Value:
    return not truth if isinstance(truth, bool) else ~truth


def _is_builtin(value: Any, name: str) -> bool:
    return calls.library_object(value) is getattr(builtins, name)


def is_recipe(function: Any) -> bool:
    return getattr(function, "__globals__", None) is vars(recipes)


def _is_instance(value: Any, classes: Any) -> bool:
    if type(classes) is tuple:
        return any(_is_instance(value, each) for each in classes)
    kind = calls.library_object(classes)
    if not isinstance(kind, type) or type(value) is Method or isinstance(value, Iteration):
        refuse("it calls `isinstance`")
    if type(value) is Known and type_of(value) not in (list, dict):
        refuse("it calls `isinstance`")
    return issubclass(type_of(value), kind)


def _addend(value: Any) -> Any:
    kinds = map(type_of, getattr(value, "options", {0: value}).values())
    if sys.version_info >= (3, 12) and not {float, complex}.isdisjoint(kinds):
        refuse("it has `sum` of Python's floats, which Python adds in a way of its own")
    return value


class Addend(ast.expr):
    """An item of `sum`."""

    _fields = ("value",)
    value: ast.expr

    @classmethod
    def of(cls, node: ast.expr) -> Addend:
        return ast.copy_location(cls(node), node)  # type: ignore[arg-type, call-arg]


class Expressions(Operations):
    @abc.abstractmethod
    def inline(
        self, node: ast.Call, function: Known, args: list[Any], keywords: Any, is_first: bool
    ) -> Any:
        """`is_first` tells that the statement has read nothing that the call could change."""

    @abc.abstractmethod
    def loop_through(self, node: Comprehension, first: Any, consumer: str) -> Any:
        """Trace a comprehension as loops. `first` is what its first clause runs through."""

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
        return self.item(self.evaluate(node.value), self.evaluate(node.slice))

    def _slice_node(self, node: ast.Slice) -> slice:
        ends = (node.lower, node.upper, node.step)
        return slice(*(None if each is None else self.evaluate(each) for each in ends))

    def _elements(self, nodes: Sequence[ast.expr]) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                values.append(self.evaluate(node))
            elif (items := self.items_of(self.evaluate(node.value))) is not None:
                values += items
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
            return _as_value(_negated(self.test(node.operand)))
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
        result = self._chain(node, node.values, lambda each: _as_value(self.test(each)))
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
        goes_on = truth if isinstance(node.op, ast.And) else _negated(truth)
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
                leaves.append(
                    frame.variables.get(node.id) if node.id in frame.scope.local else None
                )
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
            result = _as_value(same if isinstance(op, ast.Is) else _negated(same))
        elif isinstance(op, ast.In | ast.NotIn):
            found = self.truth(
                self.each_choice([right], lambda e: _as_value(self._contains(e, left)))
            )
            result = _as_value(found if isinstance(op, ast.In) else _negated(found))
        elif type(left) is type(right) is tuple and isinstance(op, ast.Eq | ast.NotEq):
            equal = self._all_equal(left, right)
            result = _as_value(equal if isinstance(op, ast.Eq) else _negated(equal))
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
        return _negated(
            self._any([_negated(self._is_equal(*pair)) for pair in zip(a, b, strict=True)])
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
        is_real = type_of(container) in (str, *models.CONTAINERS) and type(container) is not NewList
        items = None if is_real else self.items_of(container)
        if type(container) is str and type(value) is Character and len(container) <= MOST_UNROLLED:
            items = container
        elif is_real:
            return self.real_contains(container, value)
        if items is None:
            refuse(f"it has `in` on {describe(container)}")
        return self._any([self._is_equal(value, each) for each in items])

    # Comprehensions.

    def _comprehension(self, node: Comprehension, consumer: str = "list") -> Any:
        """Return a list, or what a function such as `sum` makes of the items."""
        m, frame, as_loops = self.m, self.frame, ("as loops", self.m.here)
        first = self.each_choice([self.evaluate(node.generators[0].iter)], self.iteration)
        frame.operands.append(first)
        frame.has_read = True

        def is_short(iteration: Iteration) -> bool:
            count = iteration.length(m)
            is_tuple = any(type(getattr(e, "sequence", None)) is tuple for e in iteration.leaves)
            return isinstance(count, int) and count <= MOST_UNROLLED * (4 if is_tuple else 1)

        # `any` and `all` do not look at all items.
        if as_loops in m.hints or consumer in ("any", "all") or not is_short(first):
            return self.loop_through(node, first, consumer)
        items: list[Any] = []
        outer = {name: value for name, value in frame.variables.items() if name[0] == "<"}
        here, repeats, frame.repeats = m.here, frame.repeats, True

        def clause(at: int, turns: tuple[int, ...]) -> None:
            if at == len(node.generators):
                items.append(self.storable(self.evaluate(node.elt)))
                return
            generator, iteration = node.generators[at], first
            if at:
                iteration = self.each_choice([self.evaluate(generator.iter)], self.iteration)
            if not is_short(iteration) or len(items) > 4 * MOST_UNROLLED:
                m.trace_again(as_loops)
            for turn in range(m.fixed(iteration.length(m))):
                m.here = *here[:-2], (*turns, turn), *here[-2:]
                self._bind_own(generator.target, iteration.item(m, turn))
                tests = (self.test(each) for each in generator.ifs)
                holds = next((each for each in tests if each is not True), True)
                if isinstance(holds, Value):
                    m.trace_again(as_loops)
                if holds:
                    clause(at + 1, (*turns, turn))

        clause(0, ())
        m.here, frame.repeats = here, repeats
        frame.variables = {k: v for k, v in frame.variables.items() if k[0] != "<"} | outer
        if consumer == "list":
            return self.made_list(items)
        return self._call_builtin(consumer, [tuple(items)], {})

    # Regions have generators only inside `sum` and the like, which use them up at once.
    _listcomp_node = _generatorexp_node = _comprehension

    def _addend_node(self, node: Addend) -> Any:
        return _addend(self.evaluate(node.value))

    def _bind_own(self, target: ast.expr, value: Any) -> None:
        """A comprehension's variables are its own, so they are kept under names of their own."""
        if isinstance(target, ast.Name):
            self.frame.variables["<" + target.id] = value
        elif isinstance(target, ast.Tuple):
            for each, item in zip(target.elts, self.unpack(value, len(target.elts)), strict=True):
                self._bind_own(each, item)
        else:
            refuse("a comprehension assigns to something other than names")

    # Calls.

    def _call_node(self, node: ast.Call) -> Any:
        is_first, callee = not self.frame.has_read, self.evaluate(node.func)
        only = node.args[0] if len(node.args) == 1 and not node.keywords else None
        consumer = next((e for e in _CONSUMERS if _is_builtin(callee, e)), None)
        # A list is made whole even if `any` stops early.
        is_lazy = consumer in ("any", "all")
        if consumer and isinstance(only, ast.GeneratorExp if is_lazy else Comprehension):
            return self._comprehension(only, consumer)
        args = self._elements(node.args)
        if any(each.arg is None for each in node.keywords):
            refuse("it has a `**`")
        keywords = {str(each.arg): self.evaluate(each.value) for each in node.keywords}
        if type_of(callee) is MethodType and not is_draw(callee.object):
            args = [self.read(callee.at, "attribute", "__self__"), *args]
            callee = self.read(callee.at, "attribute", "__func__")
        if type(callee) is Method and callee.function:
            args, callee = [callee.owner, *args], callee.function
        if type(callee) is Known and (is_users(callee.object) or is_recipe(callee.object)):
            stored = {name: self.storable(value) for name, value in keywords.items()}
            return self.inline(node, callee, list(map(self.storable, args)), stored, is_first)
        if type(callee) is Known and is_draw(callee.object):
            callee = Method(self.read(callee.at, "attribute", "__self__"), callee.object.__name__)
        is_heap = getattr(getattr(callee, "object", None), "__module__", None) == "_heapq"
        if is_heap and args and type_of(args[0]) is list:
            callee, args = Method(args[0], callee.object.__name__, callee), args[1:]
        if type(callee) is Method:
            can_be_replaced = is_first and not self.frame.is_spoiled
            result = self._call_method(node, callee, args, keywords)
            if can_be_replaced and self.frame.is_spoiled:
                self.note_evaluated(key_of(node), result)
            return result
        if type_of(callee) is type and callee.object in (set, collections.deque) and not keywords:
            return self._container(callee.object, *args)
        if type_of(callee) is type and callee.object in (itertools.product, np.ndindex):
            return self._product(callee.object, args, keywords)
        function: Any = calls.library_object(callee)
        if function is None:
            name = getattr(getattr(callee, "object", None), "__name__", None)
            refuse(f"it calls `{name}`" if type(name) is str else f"it calls {describe(callee)}")
        name = str(function.__name__)
        if getattr(builtins, name, None) is function:
            return self._call_builtin(name, args, keywords)
        if getattr(math, name, None) is function:
            return self.each_choice(
                args, lambda *chosen: self._call_math(function, chosen, keywords)
            )
        if function is callee.object:
            self.require_own(args)
        else:
            self.use_own_arrays()
        return self._call_numpy(
            lambda *given: functions.call(self.m, function, *given), args, keywords
        )

    def _product(self, kind: type, args: Sequence[Any], keywords: dict[str, Any]) -> Product:
        if kind is np.ndindex:
            lengths = args[0] if len(args) == 1 and type(args[0]) is tuple else args
            args = [self.range(each) for each in lengths]
            for each in args:
                self.m.require(each.stop, "a length is negative")
        elif set(keywords) == {"repeat"}:
            args, keywords = (
                [*args] * self.m.fixed(scalars.to_length(self.m, keywords["repeat"])),
                {},
            )
        ranges: list[Any] = [self.iteration(each) for each in args]
        if keywords or not ranges or not all(type(each) is Range for each in ranges):
            refuse(f"it calls `{kind.__name__}` on something other than ranges")
        return Product(ranges)

    def _container(self, kind: type, items: Any = (), *others: Any) -> Real:
        if others or type(items) not in (tuple, NewList):
            refuse(f"it calls `{kind.__name__}`")
        made = self.make(kind)
        for each in self.items_of(items) or ():
            self.call_container(set.add if kind is set else collections.deque.append, made, [each])
        return made

    def _call_numpy(
        self, call: Callable[..., Any], args: list[Any], keywords: dict[str, Any]
    ) -> Any:
        def action(*chosen: Any) -> Any:
            given = list(map(self.as_literal, chosen))
            return call(given[: len(args)], dict(zip(keywords, given[len(args) :], strict=True)))

        every = [*args, *keywords.values()]
        return self.each_choice(every, action)

    def _call_math(self, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        m = self.m
        m.add_gain(2)
        result = None if keywords else scalars.math_function(m, function, args)
        return calls.call_library(m, function, args, keywords) if result is None else result

    def _call_method(self, node: ast.Call, method: Method, args: list[Any], keywords: Any) -> Any:
        m, owner, name = self.m, method.owner, method.name
        if type(owner) is Choice:
            return self.each_choice(
                [owner], lambda each: self._call_method(node, Method(each, name), args, keywords)
            )
        if type_of(owner) in models.CONTAINERS and not keywords:
            if type(owner) is NewList and name == "append" and len(args) == 1:
                return self.change(owner).append(self.storable(args[0]))
            if type_of(owner) is dict and name in ("keys", "values", "items") and not args:
                return self.entries(owner, name)
            function = method.function.object if method.function else getattr(type_of(owner), name)
            return self.call_container(function, owner, list(map(self.storable, args)))
        if type(owner) is Known and is_generator(owner.object):

            def note_drawn(result: Any) -> None:
                if m.is_own and type_of(result) not in (int, float):
                    refuse("it mixes NumPy's arrays with fuseray's")
                self.note_drawn(key_of(node), result)

            given = [self._as_float(each) for each in args]
            return draws.draw(
                self, owner, name, list(map(self.as_literal, given)), keywords, note_drawn
            )
        if sparse.is_matrix(owner) and len(args) == 1 and not keywords:
            return self.operate("matmul", owner, *args)
        ufunc: Any = calls.library_object(owner)
        if type(ufunc) is np.ufunc:
            return self._call_numpy(
                lambda *given: functions.call_ufunc_method(m, ufunc, name, *given), args, keywords
            )
        if type(owner) not in (Array, Selection) and not issubclass(type_of(owner), np.generic):
            refuse(f"it calls `{name}` of {describe(owner)}")
        return self._call_numpy(
            lambda *given: functions.call_method(m, owner, name, *given), args, keywords
        )

    def _as_float(self, value: Any) -> Any:
        if type(value) is Choice and all(
            issubclass(type_of(e), float) for e in value.options.values()
        ):
            return self.each_choice([value], lambda each: Scalar(float, scalars.real(self.m, each)))
        return value

    def _call_builtin(self, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        m, count = self.m, len(args)
        if name == "enumerate" and set(keywords) <= {"start"} and 0 < count + len(keywords) <= 2:
            start = scalars.to_length(m, [*args, *keywords.values(), 0][1])
            return Enumerate(self.iteration(args[0]), start)
        if (
            name == "zip"
            and args
            and all(k == "strict" and type(v) is bool for k, v in keywords.items())
        ):
            inner = list(map(self.iteration, args))
            for each in inner[1:] if keywords.get("strict") else ():
                m.require_equal(inner[0].length(m), each.length(m), "it zips unequal lengths")
            return Zip(*inner)
        if name in ("list", "dict") and not args and not keywords:
            return self.made_list([]) if name == "list" else self.make(dict)
        if keywords or not args:
            refuse(f"it calls `{name}`")
        if name == "range" and count <= 3:
            return self.range(*args)
        is_lazy = name in ("any", "all")
        if name in _CONSUMERS and count == 1 and (is_lazy or not self._is_short(args[0])):
            assert self.frame.statement
            (call,) = template("(ITEM for ITEM in FIRST)", self.frame.statement, ITEM=".each")
            return self.each_choice(
                args, lambda e: self.loop_through(call.value, self.iteration(e), name)
            )
        if name in ("min", "max"):
            return self._extreme(name, args if count > 1 else self._all_items(args[0]))
        if name == "sum" and count <= 2:
            return self._sum(self._all_items(args[0]), args[1] if count > 1 else 0)
        if name in ("pow", "divmod") and count == 2:
            if name == "pow":
                return self.operate("power", *args)
            return self.operate("floor_divide", *args), self.operate("remainder", *args)
        if name == "complex" and count == 2 and not any(type(each) is Choice for each in args):
            return Scalar(complex, Complex(*(scalars.real(m, each) for each in args)))
        if name == "isinstance" and count == 2 and (self.is_in_recipe or not m.is_own):
            return self.each_choice(args[:1], lambda each: _is_instance(each, args[1]))
        if name == "abs" and count == 1:
            return self.operate("absolute", *args)
        if count > 1:
            refuse(f"it calls `{name}`")
        return self.each_choice(args, lambda value: self._convert(name, value))

    def _is_short(self, value: Any) -> bool:
        """Tell whether the items of a value are few, and their number is known."""
        if type(value) is Array and value.ndim:
            return isinstance(value.shape[0], int) and value.shape[0] <= MOST_UNROLLED
        return not self._is_uniform(value) and self.items_of(value) is not None

    def _convert(self, name: str, value: Any) -> Any:
        m = self.m
        if name == "len":
            return self.length(value)
        if name == "bool":
            return _as_value(self.truth(value))
        if name == "float" and type(value) is str and value.lower() in ("inf", "-inf", "nan"):
            return float(value)
        if name in ("int", "float", "round") and is_number(value):
            if name == "float":
                return Scalar(float, scalars.real(m, value))
            return scalars.to_int(m, value, floats.rint if name == "round" else floats.trunc)
        if name == "ord" and type(value) is Character:
            return m.atom(value.code, 0, sys.maxunicode)
        if name == "ord" and type(value) is str and len(value) == 1:
            return ord(value)
        if name in ("tuple", "list"):
            items = self._all_items(value)
            return tuple(items) if name == "tuple" else self.made_list(items)
        if name == "reversed":
            return self._reversed(value)
        refuse(f"it calls `{name}`")

    def _reversed(self, value: Any) -> Iteration:
        if isinstance(value, Range) and value.step in (1, -1):
            return Range(value.stop - value.step, value.start - value.step, -value.step)
        if type(value) is Array:
            return self.iteration(self.item(value, slice(None, None, -1)))
        items = self.items_of(value)
        return (
            refuse(f"it reverses {describe(value)}") if items is None else Items(tuple(items[::-1]))
        )

    def _all_items(self, value: Any) -> list[Any]:
        items = self.items_of(value)
        if items is not None:
            return list(items)
        iteration = self.iteration(value)
        count = self.m.fixed(iteration.length(self.m))
        if count > MOST_UNROLLED:
            refuse(f"it runs through {describe(value)} item by item; use NumPy's function")
        return [iteration.item(self.m, at) for at in range(count)]

    def _sum(self, items: list[Any], total: Any) -> Any:
        for each in items:
            total = self.operate("add", total, _addend(each))
        return total

    def _extreme(self, name: str, values: list[Any]) -> Any:
        m = self.m

        def of_two(a: Any, b: Any) -> Any:
            if not (is_number(a) and is_number(b)):
                refuse(f"it has `{name}` of {describe(a)}")
            if m.is_own and any(type(each) is Scalar and each in m.foreign for each in (a, b)):
                refuse("it mixes NumPy's arrays with fuseray's")
            if type_of(a) is type_of(b) is int:
                return (m.larger if name == "max" else m.smaller)(a, b)
            is_b = self.truth(self.operate("greater" if name == "max" else "less", b, a))
            if isinstance(is_b, bool):
                return b if is_b else a
            if type_of(a) is type_of(b):
                return scalars.extreme(m, a, b, is_b)
            first, second = tag_of(m, a), tag_of(m, b)
            return Choice(where(is_b, m.integer(second), first), {first: a, second: b})

        best = values[0] if values else refuse(f"it takes the `{name}` of nothing")
        for value in values[1:]:
            best = self.each_choice([best, value], of_two)
        return best
