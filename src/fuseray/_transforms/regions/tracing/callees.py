"""Trace calls: tell what is being called, and hand it to the part that knows it."""

from __future__ import annotations

import ast
import builtins
import cmath
import collections
import itertools
import math
import random
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

import numpy as np

from .. import recipes
from ..native.inputs import is_draw, is_generator, sample_of_range
from ..python.region import key_of
from ..python.sources import is_users
from . import calls, draws, functions, models, scalars, sparse
from .containers import MOST_UNROLLED
from .iterations import Items, Iteration, Pairs, Product, Range
from .library.making import limits_of
from .machine import refuse
from .python_builtins import CONSUMERS, Comprehension
from .values import (
    Array,
    Choice,
    Known,
    Method,
    NewList,
    Real,
    Scalar,
    Selection,
    describe,
    type_of,
)
from .wrappers import Vectorized, Wrappers

_COMBINERS = itertools.product, itertools.combinations, itertools.permutations
_ON_TEXT = {"lower": 0, "upper": 0, "strip": 0, "startswith": 1, "endswith": 1}
"""With their numbers of arguments."""


def _is_builtin(value: Any, name: str) -> bool:
    return calls.library_object(value) is getattr(builtins, name)


def is_recipe(function: Any) -> bool:
    return getattr(function, "__globals__", None) is vars(recipes)


class Callees(Wrappers):
    def _call_node(self, node: ast.Call) -> Any:
        is_first, callee = not self.frame.has_read, self.evaluate(node.func)
        only = node.args[0] if len(node.args) == 1 and not node.keywords else None
        consumer = next((e for e in CONSUMERS if _is_builtin(callee, e)), None)
        # A list is made whole even if `any` stops early.
        is_lazy = consumer in ("any", "all")
        if consumer and isinstance(only, ast.GeneratorExp if is_lazy else Comprehension):
            return self._comprehension(only, consumer)
        changes, args = self.changes, self._elements(node.args)
        # A generator has been run to its end by now, which only these cannot notice.
        takes_all = _is_builtin(callee, "tuple") or (consumer and changes == self.changes)
        if node.args and isinstance(node.args[0], ast.GeneratorExp) and not takes_all:
            refuse("it passes on a generator")
        callee, args, keywords = self.unwrapped(callee, args, self._keywords(node.keywords))
        if type(callee) is Vectorized:
            return self.call_vectorized(callee, args, keywords)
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
        made = self._call_class(callee.object, args, keywords) if type_of(callee) is type else None
        if made is not None:
            return made
        function: Any = calls.library_object(callee)
        if function is None:
            name = getattr(getattr(callee, "object", None), "__name__", None)
            refuse(f"it calls `{name}`" if type(name) is str else f"it calls {describe(callee)}")
        name = str(function.__name__)
        if getattr(builtins, name, None) is function:
            return self._call_builtin(name, args, keywords)
        if function in (getattr(math, name, None), getattr(cmath, name, None)):
            return self.each_choice(
                args, lambda *chosen: self._call_math(function, chosen, keywords)
            )
        if function is np.block and any(map(self._has_long_list, args)):
            refuse("it calls `block` on a long list")  # It tells lists from arrays.
        self._note_library(function, callee, args)
        return self._call_numpy(
            lambda *given: functions.call(self.m, function, *given), args, keywords
        )

    def _keywords(self, nodes: Sequence[ast.keyword]) -> dict[str, Any]:
        keywords: dict[str, Any] = {}
        for node in nodes:
            value = self.evaluate(node.value)
            more = {node.arg: value} if node.arg else self.named_arguments(value)
            self.frame.has_read |= not node.arg
            if keywords.keys() & more.keys():
                refuse("Python would raise: a keyword is given twice")
            keywords |= more
        return keywords

    def _call_class(self, kind: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
        """Return None for the classes that are called like functions, such as `float`."""
        if kind in (set, collections.deque) and not keywords:
            return self._container(kind, *args)
        if kind in (*_COMBINERS, np.ndindex):
            return self._combined(kind, args, keywords)
        if kind is np.vectorize and len(args) == 1 and keywords.keys() <= {"otypes"}:
            return Vectorized(*args, **keywords)
        if kind in (np.finfo, np.iinfo) and len(args) == 1 and not keywords:
            return limits_of(self.m, kind, *args)
        return None

    def _note_library(self, function: Any, callee: Known, args: Sequence[Any]) -> None:
        """`function` is NumPy's. If the callee is not, it is fuseray's of the same name."""
        if function is callee.object:
            self.require_own(args)
        else:
            self.use_own_arrays()

    def _has_long_list(self, value: Any) -> bool:
        items = value.options.values() if type(value) is Choice else self.items_of(value)
        return type_of(value) is list if items is None else any(map(self._has_long_list, items))

    def _combined(self, kind: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Iteration:
        sequences = args if kind is itertools.product else args[:1]
        options = [*args[len(sequences) :], *keywords.values()]
        lists = [self.items_of(each) for each in sequences]
        if kind is not np.ndindex and None not in lists and all(type(e) is int for e in options):
            try:
                every = kind(*lists, *args[len(lists) :], **keywords)
            except (TypeError, ValueError) as error:
                refuse(f"Python would raise: {error}")
            few = tuple(itertools.islice(every, 4 * MOST_UNROLLED + 1))
            return Items(few) if len(few) <= 4 * MOST_UNROLLED else refuse("it is too long")
        if kind in (itertools.product, np.ndindex):
            return self._product(kind, args, keywords)
        is_for_pairs = kind is itertools.combinations and len(args) == 2 and options == [2]
        is_for_pairs = is_for_pairs and type(args[1]) is int
        if not (is_for_pairs and isinstance(items := self.iteration(args[0]), Range)):
            refuse(f"it calls `{kind.__name__}`")
        return Pairs(self.m, items)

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
        if keywords or not ranges or not all(isinstance(each, Range) for each in ranges):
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
        are_texts = all(type(each) is str for each in (owner, *args)) and not keywords
        if are_texts and _ON_TEXT.get(name) == len(args):
            return getattr(owner, name)(*args)
        is_vector = type(owner) is Array and owner.ndim == 1
        is_vector &= not (m.is_own or m.looks_for_kernels)
        if is_vector and name == "tolist" and not (args or keywords):
            like = self.new_list([owner.dtype.type(0).item()])
            return self.make(np.ndarray.tolist, owner, like=[like])
        if type_of(owner) is list and name == "extend" and len(args) == 1 and not keywords:
            return self.extend(owner, *args)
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

            if type(owner.object) is random.Random:
                if name == "sample" and len(args) == 2 and not keywords:
                    return self._sample(owner, args[0], args[1], note_drawn)
                # Its results are the very items, or have the arguments' types.
                given = [tuple(items) if (items := self.items_of(e)) else e for e in args]
            else:
                given = [self.as_literal(self._as_float(each)) for each in args]
            return draws.draw(self, owner, name, given, keywords, note_drawn)
        if sparse.is_matrix(owner) and len(args) == 1 and not keywords:
            return self.operate("matmul", owner, *args)
        ufunc: Any = calls.library_object(owner)
        if type(ufunc) is np.ufunc:
            self._note_library(ufunc, owner, args)
            return self._call_numpy(
                lambda *given: functions.call_ufunc_method(m, ufunc, name, *given), args, keywords
            )
        if type(owner) not in (Array, Selection) and not issubclass(type_of(owner), np.generic):
            refuse(f"it calls `{name}` of {describe(owner)}")
        return self._call_numpy(
            lambda *given: functions.call_method(m, owner, name, *given), args, keywords
        )

    def _sample(self, generator: Known, items: Any, count: Any, note_drawn: Any) -> Real:
        if type(items) is not Range or type_of(count) is not int:
            refuse("it calls `sample` on something other than a range")
        ends = items.start, items.stop, items.step
        drawn = self.make(sample_of_range, generator, ends, count, like=[self.new_list([0])])
        note_drawn(drawn)
        return drawn

    def _as_float(self, value: Any) -> Any:
        if type(value) is Choice and all(
            issubclass(type_of(e), float) for e in value.options.values()
        ):
            return self.each_choice([value], lambda each: Scalar(float, scalars.real(self.m, each)))
        return value
