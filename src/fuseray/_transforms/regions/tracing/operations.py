"""What Python's operators, attributes and subscripts do to the values of a trace."""

from __future__ import annotations

import collections
import operator
import sys
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ...._codegen.ir import BOOL, Value
from ..native.inputs import is_assignable, is_generator, is_plain_attribute, is_users_class
from ..python.region import UNSET
from ..python.resume import Remaining
from . import arrays, calls, functions, indexing, models, scalars, sparse, stores
from .iterations import Enumerate, Items, Iteration, Product, Range, RealItems, Values, Zip
from .joins import Join
from .machine import TraceAgainError, refuse
from .objects import Objects
from .sizes import example_of
from .stores import Store
from .values import (
    Array,
    Character,
    Choice,
    Known,
    Method,
    NewList,
    Opaque,
    Real,
    Scalar,
    Selection,
    UnsupportedError,
    data_of,
    describe,
    is_constant,
    is_number,
    parts,
    reached,
    type_of,
)

MOST_UNROLLED = 16
"""A list or a comprehension up to this long is taken item by item."""
_MOST_UNROLLED_OBJECTS = 5
_NO_RESULT = object()
_TEXT_COMPARISONS = {
    "equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt",
    "greater_equal": "ge",
}  # fmt: skip


class Operations(Objects):
    # Values of several types.

    def each_choice(self, operands: Sequence[Any], action: Callable[..., Any]) -> Any:
        """Do something for each type that the operands may have, and join the results."""
        m = self.m
        at = next((at for at, each in enumerate(operands) if type(each) is Choice), None)
        if at is None:
            return action(*operands)
        needs_arrays = "computes in a branch", m.here
        is_plain = needs_arrays not in m.hints and all(map(_is_plain, parts(operands)))
        if m.checkpoint is None or not is_plain:
            self.frame.operands += operands
            self.compute_pending()
        pending = [each for each in reached(data_of(self.live_values())) if each.is_pending]
        choice, here, failure = operands[at], m.here, ""
        join = Join(self, ("choice", at), ())
        with join.scope():
            for tag, option in choice.options.items():
                m.here = *here[:-2], (at, describe(option)), *here[-2:]
                key = "unsupported", m.here
                if key in m.hints or option is UNSET:
                    failure = m.hints.get(key, failure)
                    continue
                with m.branch(choice.tag.eq(tag)):
                    try:
                        chosen = [option if each is choice else each for each in operands]
                        result = self.each_choice(chosen, action)
                        join.arrive(
                            arrays.as_array(m, result) if type(result) is Selection else result
                        )
                    except UnsupportedError as error:
                        if not m.has_new_hints:
                            m.hint(key, str(error))
                        raise TraceAgainError from None
                join.restore()
                if not all(each.is_pending for each in pending):
                    m.trace_again(needs_arrays)
            m.here = here
            if not join.is_reached:
                refuse(failure)
            if failure:
                m.guard(m.builder.constant(False, BOOL))
            m.builder.unreachable()
        return join.finish()

    def bound(self, value: Any, name: str) -> Any:
        """Leave for Python if a variable turns out to have no value."""
        if value is UNSET:
            refuse(f"`{name}` has no value")
        for each in (value, *getattr(value, "options", {}).values()):
            if type(each) is Opaque:
                error = UnsupportedError(f"it uses `{name}`, which comes from Python")
                error.producer = each.producer
                raise error
        if type(value) is not Choice or not any(each is UNSET for each in value.options.values()):
            return value
        options = {tag: each for tag, each in value.options.items() if each is not UNSET}
        (unset,) = value.options.keys() - options.keys()
        self.m.guard(value.tag.ne(unset))
        return Choice(value.tag, options) if len(options) > 1 else next(iter(options.values()))

    def _as_one_type(self, value: Any, others: Sequence[Any]) -> Any:
        """A number that meets an array needs no branches if all its types give one dtype."""
        dtypes = [each.dtype for each in others if type(each) is Array]
        if type(value) is Choice and dtypes and all(map(is_number, value.options.values())):
            samples = (type_of(each)(0) for each in value.options.values())
            (dtype, *more) = {np.result_type(*dtypes, each) for each in samples}
            if not more and dtype.kind == "f":
                m = self.m
                return self.each_choice(
                    [value], lambda each: Scalar(dtype.type, scalars.number_as(m, each, dtype))
                )
        return value

    # Operators.

    def operate(self, name: str, *operands: Any) -> Any:
        operands = tuple(self._as_one_type(each, operands) for each in operands)
        return self.each_choice(operands, lambda *chosen: self._operate(name, *chosen))

    def _operate(self, name: str, *operands: Any) -> Any:
        m = self.m
        is_product = name == "matmul" or (
            name == "multiply" and type_of(operands[0]).__name__.endswith("_matrix")
        )
        if is_product and sparse.is_matrix(operands[0]) and not m.is_own:
            return sparse.product(self, *operands)
        if name == "matmul":
            if not all(type(each) in (Array, Selection) for each in operands):
                refuse(f"it has `@` on {' and '.join(map(describe, operands))}")
            return functions.call(m, np.matmul, operands, {})
        if any(issubclass(type_of(each), np.generic) for each in operands):
            self.require_own(operands)
        if any(type(each) in (Array, Selection) for each in operands):
            return arrays.apply(m, name, *map(self.as_literal, operands))
        types = list(map(type, operands))
        if isinstance(operands[0], np.dtype):
            operands = tuple(calls.library_object(each) or each for each in operands)
        if name == "add" and types == [tuple, tuple]:
            return operands[0] + operands[1]
        kinds = list(map(type_of, operands))
        if list in kinds:
            return self._operate_on_lists(name, *operands)
        if kinds == [str, str] and types != kinds and name in _TEXT_COMPARISONS:
            return self.compare_texts(_TEXT_COMPARISONS[name], *operands)
        m.add_gain(1)
        return scalars.operate(m, name, *operands)

    def _operate_on_lists(self, name: str, a: Any, b: Any = None) -> Any:
        lists = [e if type(e) is NewList else self.real(e) for e in (a, b) if type_of(e) is list]
        if name == "add" and len(lists) == 2:
            if type(a) is type(b) is NewList:
                return self.made_list(a.items + b.items)
            return self.make(operator.add, a, b, like=lists)
        count = b if type_of(a) is list else a
        if name != "multiply" or type_of(count) is not int:
            refuse(f"it has an operator on {describe(a)} and {describe(b)}")
        if type(a) is NewList and type(count) is int and count * len(a.items) <= MOST_UNROLLED:
            return self.made_list(a.items * count)
        made = self.make(operator.mul, a, b, like=lists)
        made.example = example_of(count)
        return made

    def operate_in_place(self, name: str, target: Any, value: Any) -> Any:
        def action(target: Any, value: Any) -> Any:
            if type_of(target) is list or (name == "matmul" and type(target) is Array):
                refuse(f"it changes {describe(target)} in place")
            result = self._operate(name, target, value)
            if type(target) is Selection and not np.can_cast(
                scalars.dtype_of(getattr(result, "dense", result)), target.dense.dtype, "same_kind"
            ):
                refuse("NumPy would raise: it cannot cast a result in place")
            if type(target) is not Array:
                return result
            stores.write_result(self.m, target, result)
            return target

        return self.each_choice([target, self._as_one_type(value, [target])], action)

    def truth(self, value: Any) -> bool | Value:
        def action(each: Any) -> Any:
            if is_constant(each):
                return bool(each)
            if type_of(each) in (tuple, str, *models.CONTAINERS):
                each = self.length(each)
            elif type(each) in (Real, Known) and self.can_name(type_of(each)):
                self.class_of(type_of(each))
                if not any(hasattr(type_of(each), name) for name in ("__bool__", "__len__")):
                    return True
            if type(each) is Array and all(length == 1 for length in each.shape):
                each = arrays.element(self.m, each)
            if type_of(each) is int:
                return scalars.operate(self.m, "not_equal", each, 0)
            return Scalar(bool, scalars.truth(self.m, each))

        result = self.each_choice([value], action)
        return result if type(result) is bool else result.number

    def is_same(self, a: Any, b: Any) -> Any:
        if type(a) is Array and type(b) is Array and a is not b:
            first, second = (None if each.is_view else each.data.handle for each in (a, b))
            if first is None or second is None:
                refuse("it asks whether two arrays are the same object")
            self.m.guard(first.ne(0) | second.ne(0))
            return Scalar(bool, first.eq(second))
        if type(a) is Known and type(b) is Known:
            return a.object is b.object
        if {type(a), type(b)} <= {Real, Known} and type_of(a) is type_of(b) is not str:
            return Scalar(bool, self.boxed(a).eq(self.boxed(b)))
        if type_of(a) is type_of(b) and not (a is None or type(a) in (bool, Array)):
            refuse(f"it has `is` on {describe(a)}")
        return a is b

    # Containers.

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
        self.m.note_effect(changed.born)
        return changed.items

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

    def as_literal(self, value: Any) -> Any:
        """Give NumPy a short list of the program's as its items, and a long one as an array."""
        items = self.items_of(value)
        if items is None:
            return self.list_as_array(value) if type_of(value) is list else value
        items = self._as_floats(list(map(self.as_literal, items)))
        return tuple(items) if type_of(value) is tuple else self.new_list(items)

    def _as_floats(self, items: list[Any]) -> list[Any]:
        """A number of several types needs no branches in an array that is of floats in any case."""
        kinds = [set(map(type_of, getattr(e, "options", {0: e}).values())) for e in items]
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

    def entries(self, owner: Any, what: str) -> Iteration:
        """Run through the "keys", "values" or "items" of a dictionary that has a few names."""
        is_short = type(owner) is Known and len(owner.object) <= MOST_UNROLLED
        if not (is_short and set(map(type, owner.object)) <= {str} and self.can_take_apart(owner)):
            refuse("it loops over a dictionary that is long, or may change")
        keys = self.read(owner.at, "keys")
        names, values = Items(keys), Values(owner, keys, self.item)
        return {"keys": names, "values": values, "items": Zip(names, values)}[what]

    def iteration(self, value: Any) -> Iteration:
        if isinstance(value, Iteration):
            return value
        if type_of(value) is Remaining:
            return self._resumed(*self.read(value.at, "attribute", "remaining"))
        if type_of(value) is range:
            ends = (self.read(value.at, "attribute", name) for name in ("start", "stop", "step"))
            return self.range(*ends)
        if not self._is_uniform(value) and (items := self.items_of(value)) is not None:
            return Items(tuple(items))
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
        if kind == "values":
            return Values(given[0], given[1], self.item)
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

    # Subscripts and attributes.

    def _key(self, key: Any) -> Any:
        if type(key) is slice:
            return slice(*self._key((key.start, key.stop, key.step)))
        if type(key) is tuple:
            return tuple(map(self._key, key))
        if type(key) is Choice and all(map(scalars.is_integer, key.options.values())):
            return self.each_choice([key], lambda each: scalars.to_index(self.m, each))
        return arrays.as_array(self.m, key) if type(key) is Selection else self.as_literal(key)

    def _fixed_key(self, key: Any, length: int) -> Any:
        m = self.m
        if type(key) is slice:
            ends = (key.start, key.stop, key.step)
            key = slice(*(None if e is None else m.fixed(scalars.to_index(m, e)) for e in ends))
            return key if key.step != 0 else refuse("a slice has a step of zero")
        at = m.fixed(scalars.to_index(m, key))
        return at if -length <= at < length else refuse("an index is out of bounds")

    def item(self, container: Any, key: Any) -> Any:
        return self.each_choice([container, self._key(key)], self._item)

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
        m, key = self.m, self._key(key)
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
            return lambda: self.assign_external(self.external(container.at, "entry", key), value)
        if type_of(container) not in (list, dict, collections.deque) or type(key) is slice:
            refuse(f"it assigns to an item of {describe(container)}")
        return self.set_real_item(container, key, value)

    def storable(self, value: Any) -> Any:
        if isinstance(value, Iteration):
            refuse("it keeps an iterator in a variable")
        return arrays.as_array(self.m, value) if type(value) is Selection else value

    def read_external(self, parent: int, how: str, key: Any, missing: Any = _NO_RESULT) -> Any:
        at = self.found.places.get((self.found.route(parent, how, key), False))
        if at not in self.externals:
            self.m.hints["read", parent, how, key] = True
            value = self.read(parent, how, key)
            return (
                missing()
                if value is UNSET and missing is not _NO_RESULT
                else self.bound(value, key)
            )
        value = self.externals[at]
        for loop in self.m.loops[: self.frame.outer_loops]:
            loop.read_in_calls.add(at)
        if any(each is UNSET for each in parts([value])):
            self.m.trace_again(("read", parent, how, key))
        return self.bound(value, key)

    def attribute(self, owner: Any, name: str) -> Any:
        if type(owner) is Choice and all(
            callable(getattr(type_of(each), name, None)) and not self.can_name(type_of(each))
            for each in owner.options.values()
        ):
            return Method(owner, name)
        return self.each_choice([owner], lambda each: self._attribute(each, name))

    def _attribute(self, owner: Any, name: str) -> Any:
        m = self.m
        if type(owner) is Known and type_of(owner) not in models.CONTAINERS:
            return self._attribute_of_input(owner, name)
        if type(owner) is Real and self.can_name(owner.type):
            function = self.real_method(owner, name)
            return Method(owner, name, function) if function else self.real_attribute(owner, name)
        if type(owner) is Selection and name in ("shape", "size", "T", "real", "imag"):
            owner = arrays.as_array(m, owner)
        if type(owner) is Array:
            if name in ("shape", "ndim", "dtype", "size"):
                return m.times(*owner.shape) if name == "size" else getattr(owner, name)
            if name == "T":
                return arrays.transposed(owner, range(owner.ndim)[::-1])
            if name in ("real", "imag"):
                return arrays.part_of(m, owner, name)
        elif is_number(owner) and name in ("real", "imag"):
            part = (functions.real_part if name == "real" else functions.imaginary_part)(m, owner)
            return refuse(f"it reads `{name}` of a real number") if part is None else part
        elif isinstance(owner, np.dtype) and name in ("kind", "itemsize"):
            return getattr(owner, name)
        if not callable(getattr(type_of(owner), name, None)):
            refuse(f"it reads `{name}` of {describe(owner)}")
        return Method(owner, name)

    def _attribute_of_input(self, owner: Known, name: str) -> Any:
        kind = type_of(owner)
        if (
            kind is np.ufunc
            or is_generator(owner.object)
            or (name == "dot" and sparse.is_matrix(owner))
        ):
            return Method(owner, name)
        is_class = kind is type and is_users_class(owner.object)
        if not is_class and self.found.inputs[owner.at].description[0] not in (
            "instance",
            "module",
        ):
            refuse(f"it reads `{name}` of {describe(owner)}")
        if kind in (set, frozenset, bytes, bytearray):
            refuse(f"it works on {describe(owner)}")
        if not is_plain_attribute(owner.object, name):
            refuse(f"it uses `{name}` of {describe(owner)}, which has Python code behind it")
        if kind is ModuleType and not owner.object.__name__.startswith(("numpy", "math")):
            # It may be a global that one of the module's functions assigns.
            return self.read_external(
                self.read(owner.at, "attribute", "__dict__").at, "entry", name
            )
        return self.read_external(owner.at, "attribute", name)

    def set_attribute(self, owner: Any, name: str, value: Any) -> Store:
        if type(owner) is Choice:
            return lambda: self.each_choice([owner], lambda e: self.set_attribute(e, name, value)())
        if type(owner) is Real and self.can_name(owner.type):
            return self.set_real_attribute(owner, name, self.storable(value))
        is_instance = (
            type(owner) is Known and self.found.inputs[owner.at].description[0] == "instance"
        )
        if not (
            is_instance and is_assignable(owner.object) and is_plain_attribute(owner.object, name)
        ):
            refuse(f"it assigns `{name}` of {describe(owner)}")
        if type(getattr(owner.object, name, None)) in (FunctionType, MethodType):
            refuse(f"it replaces the method `{name}`")
        if not (type_of(owner).__dictoffset__ or hasattr(type_of(owner), name)):
            refuse(f"Python would raise: there is no slot `{name}`")
        value = self.storable(value)
        return lambda: self.assign_external(self.external(owner.at, "attribute", name), value)


def _is_plain(value: Any) -> bool:
    return is_number(value) or is_constant(value) or type(value) is Choice
