"""Tuples, lists and dictionaries: their items, their subscripts, and loops over them."""

from __future__ import annotations

import collections
import operator
import sys
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np

from ..python.resume import Remaining
from . import arrays, functions, indexing, models, scalars, stores
from .choices import Choices
from .iterations import Entries, Enumerate, Items, Iteration, Pairs, Product, Range, RealItems, Zip
from .machine import refuse
from .stores import Store
from .values import (
    Array,
    Character,
    Choice,
    Known,
    NewList,
    Scalar,
    Selection,
    Transient,
    describe,
    is_constant,
    is_number,
    options_of,
    type_of,
)

MOST_UNROLLED = 16
"""A list or a comprehension up to this long is taken item by item."""
_MOST_UNROLLED_OBJECTS = 5


class Containers(Choices):
    def new_list(self, items: Sequence[Any]) -> NewList:
        return NewList(list(items), len(self.m.builder.blocks), next(self.m.clock))

    def made_list(self, items: Sequence[Any]) -> Any:
        """Make a list of the program's. Only its items are kept, where that will do."""
        short = self.new_list(items)
        short.origins = frozenset([self.m.here])
        return (
            self.make(list, tuple(items), like=[short])
            if ("real", self.m.here) in self.m.hints
            else short
        )

    def change(self, changed: NewList) -> list[Any]:
        """Return the items of a list that is about to change."""
        if changed.depth != len(self.m.builder.blocks) or changed.handle is not None:
            self.make_real(changed, "it changes a list that has passed a branch or a loop")
        if changed.is_looped_over:
            self.make_real(changed, "it changes a list that it loops over")
        self.m.note_effect(changed.born)
        return changed.items

    def extend(self, owner: Any, more: Any) -> None:
        items = None if self._is_uniform(more) else self.items_of(more)
        if items is not None and type(owner) is NewList:
            self.change(owner).extend(items)
        elif items is not None:
            self.add_all(owner, tuple(items), self.new_list(items))
        elif type_of(more) is list:
            self.add_all(owner, more, self.real(more))
        else:
            refuse(f"it extends a list by {describe(more)}")

    def items_of(self, value: Any) -> Sequence[Any] | None:
        """Return the items of a tuple or a short list."""
        if type(value) in (tuple, NewList):
            return value if type(value) is tuple else value.items
        if type(value) is not Known:
            return None
        is_short = type_of(value) is list and len(value.object) <= MOST_UNROLLED
        if is_short and self.can_take_apart(value):
            return [self.read(value.at, "item", at) for at in range(self.read(value.at, "length"))]
        if isinstance(value.object, tuple) and hasattr(value.object, "_fields"):
            return [self.attribute(value, name) for name in type_of(value)._fields]  # type: ignore[attr-defined]
        return None

    def items_for_loop(self, value: Any) -> tuple[Any, ...] | None:
        if type(value) is NewList:
            value.is_looped_over = True
        return None if (items := self.items_of(value)) is None else tuple(items)

    def as_literal(self, value: Any) -> Any:
        """Give NumPy a short list of the program's as its items, and a long one as an array."""
        items = self.items_of(value)
        if items is None:
            if type_of(value) is list:
                value = self.list_as_array(value)
                value.data.is_from_list = True
            return value
        items = self._as_floats(list(map(self.as_literal, items)))
        return tuple(items) if issubclass(type_of(value), tuple) else self.new_list(items)

    def _as_floats(self, items: list[Any]) -> list[Any]:
        """A number of several types needs no branches in an array that is of floats in any case."""
        kinds = [set(map(type_of, options_of(e))) for e in items]
        floats = {float, np.float64}
        if not any(each <= floats for each in kinds) or not set().union(*kinds) <= floats | {int}:
            return items

        def converted(each: Any) -> Scalar:
            return Scalar(np.float64, scalars.real(self.m, each))

        return [self.each_choice([e], converted) if type(e) is Choice else e for e in items]

    def opened(self, value: Any) -> Any:
        """A short list of arrays passes as its items, since new lists take its place."""
        is_list = type(value) is Known and type_of(value) is list
        items = (
            self.items_of(value)
            if is_list and value.object and not self._is_uniform(value)
            else None
        )
        if items is None or any(type(each) is not Array for each in items):
            return value
        return NewList(list(items), 0, 0, self.m.entry(1, value.at))

    def _is_uniform(self, value: Any) -> bool:
        """Tell whether a list is best read item by item, also if it is short."""
        if type(value) is not Known or type_of(value) is not list:
            return False
        kinds = set(map(type, value.object[: MOST_UNROLLED + 1]))
        are_alike = len(kinds) == 1 and kinds.isdisjoint((np.ndarray, tuple, FunctionType))
        is_long = are_alike and len(value.object) > _MOST_UNROLLED_OBJECTS
        return is_long or all(map(is_number, value.object[:1]))

    def length(self, value: Any) -> Any:
        if type(value) in (Array, Selection):
            shape = arrays.as_array(self.m, value).shape
            return shape[0] if shape else refuse("it takes the length of a scalar")
        if not self._is_uniform(value) and (items := self.items_of(value)) is not None:
            return len(items)
        if type(value) is Character:
            return 1
        if type_of(value) not in (str, *models.CONTAINERS):
            refuse(f"it takes the length of {describe(value)}")
        return self.real_length(self.real(value))

    def keys_of(self, owner: Any) -> tuple[str, ...]:
        """Return those of a dictionary that has a few names."""
        is_short = type(owner) is Known and len(owner.object) <= MOST_UNROLLED
        if not (is_short and set(map(type, owner.object)) <= {str} and self.can_take_apart(owner)):
            refuse("it loops over a dictionary that is long, or may change")
        return self.read(owner.at, "keys")

    def entries(self, owner: Any, what: str) -> Iteration:
        """Run through the "keys", "values" or "items" of such a dictionary."""
        keys = self.keys_of(owner)
        names, values = Entries(owner, keys, None), Entries(owner, keys, self.item)
        return {"keys": names, "values": values, "items": Zip(names, values)}[what]

    def iteration(self, value: Any) -> Iteration:
        if isinstance(value, Iteration):
            return value
        if type_of(value) is Remaining:
            return self._resumed(*self.read(value.at, "attribute", "remaining"))
        if type_of(value) is range:
            ends = (self.read(value.at, "attribute", name) for name in ("start", "stop", "step"))
            return self.range(*ends)
        if not self._is_uniform(value) and (items := self.items_for_loop(value)) is not None:
            return Items(items, value if type_of(value) is list else None)
        if type_of(value) in (list, str):
            return RealItems(self, self.real(value))
        if type_of(value) is dict:
            return self.entries(value, "keys")
        if type(value) in (Array, Selection) and (array := arrays.as_array(self.m, value)).ndim:
            return Items(array)
        refuse(f"it loops over {describe(value)}")

    def _resumed(self, kind: str, *given: Any) -> Iteration:
        if kind == "range":
            return self.range(*given)
        if kind == "zip":
            return Zip(*(self._resumed(*each) for each in given))
        if kind == "enumerate":
            return Enumerate(self._resumed(*given[0]), given[1])
        if kind == "product":
            return Product([self.range(*each[1:]) for each in given[1:]], given[0])
        if kind == "pairs":
            return Pairs(self.m, self.range(*given[1][1:]), given[0])
        if kind != "items":
            refuse("it has left a short loop over a dictionary or a reversed list")
        rest = self.iteration(given[0])
        assert isinstance(rest, Items)
        rest.start = given[1]
        return rest

    def range(self, *given: Any) -> Range:
        m = self.m
        if len(given) == 1 and type(given[0]) is int and 0 <= given[0] <= sys.maxsize:
            return Range(0, given[0], 1)
        ends = [self.each_choice([each], lambda n: scalars.to_length(m, n)) for each in given]
        start, stop, step = (0, *ends, 1)[len(ends) > 1 :][:3]
        if not isinstance(step, int) and not m.assume(step - 1, "a step is positive"):
            step = m.fixed(step)
        return Range(start, stop, step) if step else refuse("a range has a step of zero")

    def unpack(self, value: Any, count: int) -> Sequence[Any]:
        items = self.items_of(value)
        if items is not None:
            return items if len(items) == count else refuse("it unpacks too many or too few values")
        iteration = self.iteration(value)
        self.m.require_equal(
            iteration.length(self.m), count, "it unpacks too many or too few values"
        )
        return [iteration.item(self.m, at) for at in range(count)]

    # Subscripts.

    def _key(self, key: Any) -> Any:
        if type(key) is slice:
            return slice(*self._key((key.start, key.stop, key.step)))
        if type(key) is tuple:
            return tuple(map(self._key, key))
        if type(key) is Choice and all(map(scalars.is_integer, key.options.values())):
            return self.each_choice([key], lambda each: scalars.to_index(self.m, each))
        return arrays.as_array(self.m, key) if type(key) is Selection else self.as_literal(key)

    def _key_for(self, container: Any, key: Any) -> Any:
        """A dictionary keeps its keys, so they must keep their types."""
        return key if dict in map(type_of, options_of(container)) else self._key(key)

    def _fixed_key(self, key: Any, length: int) -> Any:
        m = self.m
        if type(key) is slice:
            ends = (key.start, key.stop, key.step)
            key = slice(*(None if e is None else m.fixed(scalars.to_index(m, e)) for e in ends))
            return key if key.step != 0 else refuse("a slice has a step of zero")
        at = m.fixed(scalars.to_index(m, key))
        return at if -length <= at < length else refuse("an index is out of bounds")

    def item(self, container: Any, key: Any) -> Any:
        return self.each_choice([container, self._key_for(container, key)], self._item)

    def _item(self, container: Any, key: Any) -> Any:
        m = self.m
        if type(container) in (Array, Selection):
            return indexing.get(m, arrays.as_array(m, container), key)
        if made := functions.subscript(m, container, key):
            return made
        if self._is_entry(container, key):
            return self.read_external(container.at, "entry", key)
        if type(container) is str and is_constant(key):
            return container[self._fixed_key(key, len(container))]
        items = None if self._is_uniform(container) else self.items_of(container)
        if items is None:
            if type_of(container) not in (list, dict, str, collections.deque):
                refuse(f"it takes an item of {describe(container)}")
            return self.real_item(container, key)
        if not is_constant(key) and type(key) is not slice:
            if (chosen := self._chosen(items, key)) is not None:
                return chosen
            are_alike = len({type_of(each) for each in items}) == 1
            if type(container) is Known and type_of(container) is list and are_alike:
                return self.real_item(container, key)
            if type(container) is NewList and not m.fixable.keys() & getattr(key, "terms", ()):
                return self.real_item(container, key)
        found = items[self._fixed_key(key, len(items))]
        if type(key) is not slice:
            return found
        return self.made_list(found) if type_of(container) is list else tuple(found)

    def _is_entry(self, container: Any, key: Any) -> bool:
        is_input = type(container) is Known and type_of(container) is dict
        return (
            is_input
            and type(key) in (str, int)
            and key in container.object
            and self.can_take_apart(container)
        )

    def _chosen(self, items: Sequence[Any], key: Any) -> Any:
        """Pick among numbers of one type, or tuples of such, by an index that varies."""
        m, (kind, *others) = self.m, {type_of(each) for each in items} or {object}
        if kind is tuple and not others and len(set(map(len, items))) == 1:
            columns = [self._chosen(column, key) for column in zip(*items, strict=True)]
            return None if any(each is None for each in columns) else tuple(columns)
        if kind is object or others or not is_number(items[0]):
            return None
        chosen = indexing.get(m, arrays.from_nested(m, tuple(items)), scalars.to_index(m, key))
        return scalars.to_index(m, chosen) if kind is int else Scalar(kind, chosen.number)

    def set_item(self, container: Any, key: Any, value: Any) -> Store:
        m, key = self.m, self._key_for(container, key)
        if (
            type(container) is Array
            and type(value) is Choice
            and all(map(is_number, value.options.values()))
        ):
            dtype = container.dtype
            value = self.each_choice(
                [value], lambda e: Scalar(dtype.type, scalars.stored_as(m, e, dtype))
            )
        if type(container) is Array:
            if type(value) is Choice:
                return lambda: self.each_choice(
                    [value], lambda e: self.set_item(container, key, e)()
                )
            return stores.set_item(m, container, key, self.as_literal(value))
        if type(container) is Choice:
            return lambda: self.each_choice([container], lambda e: self.set_item(e, key, value)())
        value = self.storable(value)
        is_fixed = is_constant(key) or m.fixable.keys() & getattr(key, "terms", ())
        if type(container) is NewList and type(key) is not slice and is_fixed:
            at = self._fixed_key(key, len(container.items))
            return lambda: operator.setitem(self.change(container), at, value)
        if self._is_entry(container, key):
            # New entries have to be made in the program's order, not when the region ends.
            self.read(container.at, "has", key)
            return lambda: self.assign_external(self.external(container.at, "entry", key), value)
        if type_of(container) not in (list, dict, collections.deque) or type(key) is slice:
            refuse(f"it assigns to an item of {describe(container)}")
        return self.set_real_item(container, key, value)

    def storable(self, value: Any) -> Any:
        if isinstance(value, Transient):
            what = "an iterator" if isinstance(value, Iteration) else "an object of NumPy's"
            refuse(f"it keeps {what} in a variable")
        return arrays.as_array(self.m, value) if type(value) is Selection else value
