"""Trace comprehensions, and calls of Python's built-in functions."""

from __future__ import annotations

import abc
import ast
import builtins
import sys
from typing import Any, TypeAlias

from ...._codegen.ir import Value, where
from ...._codegen.maths import floats
from ...._codegen.maths.complexes import Complex
from ..python.rewrite import template
from . import calls, scalars
from .containers import MOST_UNROLLED
from .expressions import Expressions, as_value
from .iterations import Backwards, Enumerate, Iteration, Range, ReversedRange, Zip
from .joins import tag_of
from .machine import refuse
from .values import (
    Array,
    Character,
    Choice,
    Known,
    Method,
    Scalar,
    Transient,
    describe,
    is_number,
    options_of,
    type_of,
)

Comprehension: TypeAlias = ast.ListComp | ast.GeneratorExp

CONSUMERS = ("sum", "min", "max", "any", "all", "list")


def _is_instance(value: Any, classes: Any) -> bool:
    if type(classes) is tuple:
        return any(_is_instance(value, each) for each in classes)
    kind = calls.library_object(classes)
    if not isinstance(kind, type) or isinstance(value, Method | Transient):
        refuse("it calls `isinstance`")
    if type(value) is Known and type_of(value) not in (list, dict):
        refuse("it calls `isinstance`")
    return issubclass(type_of(value), kind)


def _addend(value: Any) -> Any:
    kinds = map(type_of, options_of(value))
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


class Builtins(Expressions):
    @abc.abstractmethod
    def loop_through(self, node: Comprehension, first: Any, consumer: str) -> Any:
        """Trace a comprehension as loops. `first` is what its first clause runs through."""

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

        changes = self.changes
        clause(0, ())
        if consumer != "list" and isinstance(node, ast.GeneratorExp) and changes != self.changes:
            m.trace_again(as_loops)  # An item has to be used before the next one can change it.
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

    # Built-in functions.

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
        if name in CONSUMERS and count == 1 and (is_lazy or not self._is_short(args[0])):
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
        if (name, count) in (("round", 2), ("pow", 3)):
            function = getattr(builtins, name)
            return self.each_choice(args, lambda *e: calls.call_library(m, function, e, {}))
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
            return as_value(self.truth(value))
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
        if name == "sorted" and type_of(value) in (list, tuple):
            return self.sorted_list(self.made_list(value) if type(value) is tuple else value)
        if name == "reversed":
            return self._reversed(value)
        refuse(f"it calls `{name}`")

    def _reversed(self, value: Any) -> Iteration:
        if type(value) is Range and value.step in (1, -1):
            return ReversedRange(value.stop - value.step, value.start - value.step, -value.step)
        if type(value) is Array:
            return self.iteration(self.item(value, slice(None, None, -1)))
        items = self.items_for_loop(value)
        return (
            refuse(f"it reverses {describe(value)}")
            if items is None
            else Backwards(items[::-1], value)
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
