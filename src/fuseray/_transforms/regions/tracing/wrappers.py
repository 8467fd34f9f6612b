"""Calls that stand for another: of a `partial`, a `numpy.vectorize`, or the user's `__call__`."""

from __future__ import annotations

import functools
import inspect
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from .. import recipes
from . import arrays, functions, memory
from .library.table import dtype_of
from .machine import refuse
from .python_builtins import Builtins
from .values import PYTHON_NUMBERS, Array, Known, Real, Selection, Transient, type_of


@dataclass
class Vectorized(Transient):
    function: Any
    otypes: Any = None


class Wrappers(Builtins):
    def named_arguments(self, mapping: Any) -> dict[str, Any]:
        """Return what `**mapping` passes."""
        if type_of(mapping) is not dict:
            refuse("it has a `**`")
        return {key: self.item(mapping, key) for key in self.keys_of(mapping)}

    def unwrapped(
        self, callee: Any, args: list[Any], keywords: dict[str, Any]
    ) -> tuple[Any, list[Any], dict[str, Any]]:
        """Return the call that a call leads to, or else the same one."""
        kind = type_of(callee)
        if kind is functools.partial:
            function, first, named = self._fields(callee, "func", "args", "keywords")
            return self.unwrapped(function, [*first, *args], self.named_arguments(named) | keywords)
        if kind is np.vectorize:
            names = "pyfunc", "otypes", "signature", "cache", "excluded"
            function, otypes, signature, cache, excluded = self._fields(callee, *names)
            if signature is not None or cache is not False or self.read(excluded.at, "length"):
                refuse("it calls a `vectorize` that has options")
            return Vectorized(function, otypes), args, keywords
        is_instance = type(callee) in (Known, Real) and self.can_name(kind)
        if is_instance and type(inspect.getattr_static(kind, "__call__", None)) is FunctionType:
            method = self.read(self.class_of(kind).at, "attribute", "__call__")
            return method, [callee, *args], keywords
        return callee, args, keywords

    def _fields(self, owner: Known, *names: str) -> list[Any]:
        return [self.read(owner.at, "attribute", name) for name in names]

    def call_vectorized(self, callee: Vectorized, args: list[Any], keywords: Any) -> Any:
        m = self.m
        args = [arrays.as_array(m, each) if type(each) is Selection else each for each in args]
        given = [each for each in args if type(each) is Array]
        are_plain = all(type(e) is Array or type_of(e) in PYTHON_NUMBERS for e in args)
        if keywords or m.is_own or not (given and are_plain and all(e.ndim for e in given)):
            refuse("it calls `vectorize` on something other than arrays and numbers")
        if not all(map(memory.is_in_c_order, given)):
            refuse("it calls `vectorize` on a transposed array")
        shape = functools.reduce(lambda a, b: arrays.apply(m, "logical_or", a, b), given).shape

        def flat(each: Any) -> Any:
            return functions.call_method(m, arrays.broadcast(m, each, shape), "flatten", [], {})

        rows = tuple(flat(each) if type(each) is Array else each for each in args)
        function, count = callee.function, m.times(*shape)
        self.frame.operands.append(rows)

        def follow(recipe: Any, *operands: Any) -> Any:
            result = m.follow_recipe(recipe, operands, {})
            return refuse("it cannot compile a vectorised function") if result is None else result

        if callee.otypes is None:
            dtype = follow(recipes.vectorized_dtype, function, count, rows)
        else:
            dtype = self._dtype(callee.otypes)
        return self.each_choice(
            [dtype], lambda each: follow(recipes.vectorized, function, each, shape, count, rows)
        )

    def _dtype(self, otypes: Any) -> Any:
        items = otypes if type(otypes) is str else self.items_of(otypes)
        if items is None or len(items) != 1:
            refuse("it calls a `vectorize` that has several results")
        return dtype_of(items[0], None)
