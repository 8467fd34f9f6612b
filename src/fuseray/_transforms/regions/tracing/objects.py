"""Lists, deques, sets, dictionaries, texts and instances, used where Python keeps them.

A list's items are read directly. All else goes through Python's own functions, which run none of
the user's code for such objects. If one of them fails, Python runs the statement and raises.
"""

from __future__ import annotations

import collections
import inspect
import operator
from collections.abc import Hashable, Sequence
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from ...._codegen.ir import BOOL, I32, I64, Value
from ..native import layout
from ..native.inputs import NUMBER_TYPES, TINY_LENGTH, is_plain_field
from . import arrays, boxes, indexing, models, nests, scalars
from .boxes import Boxer, Unboxer
from .elements import Elements
from .frames import Frames
from .joins import Join
from .machine import refuse
from .models import Models, Place
from .sizes import LONGEST, Index
from .values import Character, Known, Lane, NewList, Real, Scalar, data_of, describe, parts, type_of

_ADDS = {"append": 0, "appendleft": 0, "add": 0, "insert": 1, "heappush": 0}
"""Which argument is the new item."""
_TAKES = {"pop": -1, "popleft": 0, "heappop": 0}
_SEARCHES = "index", "count"
_REARRANGES = ("clear", "reverse", "sort", "remove", "discard", "heapify")
_SORT = ("sort", "heapify", "heappush", "heappop")
_KEEP_ORDER = ("append", "appendleft", "insert", "pop", "popleft", "clear", "reverse", "copy")


class Objects(Frames):
    def real(self, value: Any, to_write: bool = False) -> Real:
        m, kind = self.m, type_of(value)
        if type(value) is NewList:
            self.make_real(value, "it needs a list of Python's")
        if type(value) is str:
            self.leave_open(value)
            return Real(m.object(value), str, str, example=len(value))
        if type(value) is Character:
            return self._held(self.boxed(value), str, str)
        if type(value) is Known:
            real = Real(m.entry(1, value.at), kind, value.at, example=len(value.object))
            if ("holds", value.at) not in m.hints:
                models.look_into(m, value.object, value.at)
            value = real
        # The items of a short list or dictionary are taken to stay, unless this may be that one.
        if (to_write or kind is dict) and type(value.family) is not tuple:
            self.keep_whole(self.found.routes[value.family] if type(value.family) is int else kind)
        return value

    def make(self, function: Any, *args: Any, like: Sequence[Any] = ()) -> Real:
        """Call what makes a container. It is to hold what those that it is `like` do."""
        m, family = self.m, ("made", self.m.here)
        made = self._held(
            self._call(function, *args), type_of(like[0]) if like else function, family
        )
        for each in like:
            self._expect_all(family, each)
        made.born = next(m.clock)
        m.run("forget")
        return made

    def _expect_all(self, family: Hashable, like: Real | NewList) -> None:
        if isinstance(like, NewList):
            for item in like.items:
                self._expect(Place(family), item)
        else:
            models.join_families(self.m, like.family, family)

    def add_all(self, owner: Any, more: Any, like: Real | NewList) -> None:
        """Extend a list by a tuple or a list."""
        real = self.real(owner, to_write=True)
        self._expect_all(real.family, like)
        self._call(list.extend, real, more, can_fail=False)
        self._changed(real)

    def sorted_list(self, value: Any) -> Real:
        real = self.real(value)
        found = models.at(self.m, Place(real.family))
        if not (models.are_plain(found) and models.are_ordered(found)):
            refuse("it calls `sorted` on items that may have no order")
        return self.make(sorted, real, like=[real])

    def _held(self, address: Value, kind: type, family: Hashable) -> Real:
        self.m.hold(real := Real(address, kind, family), address)
        return real

    # Values and objects.

    def boxed(self, value: Any) -> Value:
        nests.compute(self.m, data_of([value]))
        self.m.note_call()
        return Boxer(self.m, goes_on=True).box(value)

    def _expect(self, place: Place, value: Any) -> None:
        """Note what is about to be stored."""
        m = self.m
        for each in parts([value]):
            if type(each) is NewList and each in parts(m.live_values(later=m.is_last_write)):
                self.make_real(each, "it puts a list into another and goes on using it")
            if type(each) is Real and type(each.family) is tuple:
                each.born = 0
        nests.compute(m, data_of([value]))
        models.add(m, place, models.of_value(m, value, place))

    def _call(self, function: Any, *args: Any, can_fail: bool = True) -> Value:
        m = self.m
        nests.compute(m, data_of(args))
        m.note_call()
        m.add_gain(-2)  # Python does this sooner, since it has the objects at hand.
        result = boxes.call(m, function, list(map(Boxer(m, goes_on=True).box, args)))
        if can_fail:
            m.guard(result.ne(0), is_after_effect=True)
        return result

    def _unboxed(self, address: Value, place: Place, expected: Models | None = None) -> Any:
        m = self.m
        expected = models.at(m, place) if expected is None else expected
        if not expected:
            refuse("it reads from a container or object whose contents it cannot tell")
        if len(expected) == 1:
            return self._unboxed_as(address, place, *next(iter(expected.items())))
        self.compute_pending()
        join = Join(self, "types", ())
        with join.scope():
            for kind, detail in expected.items():
                with m.branch(m.word(address, layout.TYPE).eq(self._type(kind[0]))):
                    join.arrive(self._unboxed_as(address, place, kind, detail))
            self._check(m.builder.constant(False, BOOL))
            m.builder.unreachable()
        return join.finish()

    def _check(self, holds: Value) -> None:
        self.m.guard(holds, self.m.lesson("items are like the samples"))

    def _type(self, kind: type) -> Value:
        m = self.m
        return m.entry(1, self.class_of(kind).at) if m.can_name(kind) else m.object(kind)

    def _unboxed_as(self, address: Value, place: Place, kind: tuple[Any, ...], detail: Any) -> Any:
        m, (own, *more) = self.m, kind
        unboxer = Unboxer(m, self._check, "unknown")
        if m.is_own and issubclass(own, np.ndarray | np.generic):
            refuse("it reads arrays from a long list, beside fuseray's")
        if own is np.ndarray:
            (dtype, order, is_dense, is_writeable), (lengths, shape) = more, detail
            strides = None if is_dense else (None,) * len(shape)
            description = "array", dtype, lengths, strides, order, is_writeable
            array = unboxer.unbox(address, description, SimpleNamespace(shape=shape, strides=shape))
            m.hold(array.data, address)
            return array
        if own is int or issubclass(own, float | complex | np.generic):
            return unboxer.unbox(address, ("int", False) if own is int else ("number",), own(0))
        self._check(m.word(address, layout.TYPE).eq(self._type(own)))
        if own is tuple:
            self._check(m.word(address, layout.LENGTH).eq(len(detail)))
            items = (m.word(address, layout.TUPLE_ITEMS + at) for at in range(len(detail)))
            return tuple(map(self._unboxed, items, [place] * len(detail), detail))
        if own in (bool, type(None)):
            return Scalar(bool, address.eq(m.object(True))) if own is bool else None
        if m.can_name(own):
            self.keep_whole(own)  # An input of this class may be the same object.
        return self._held(address, own, place if own in models.CONTAINERS else own)

    def _ready_to_read(self, has_guards: bool = True) -> None:
        """Pending work lets other threads run, so it must not come between a load and its use."""
        if not layout.HAS_GIL:
            refuse("it uses a list or an object, which another thread could change meanwhile")
        if has_guards:
            self.m.current_checkpoint()
        self.m.note_call()

    def _result(self, address: Value, place: Place) -> Any:
        value = self._unboxed(address, place)
        self.m.run("forget")
        return value

    # Items.

    def real_length(self, real: Real) -> Index:
        m = self.m
        self._ready_to_read(has_guards=False)
        is_direct = real.type in (list, str)
        count = (
            m.word(real.address, layout.LENGTH)
            if is_direct
            else m.run("PyObject_Size", real.address)
        )
        return m.atom(count, 0, LONGEST, real.example)

    def real_item_at(self, real: Real, at: Index) -> Any:
        m = self.m
        m.add_gain(1)
        if real.type is str:
            code = m.builder.call("PyUnicode_ReadChar", I32, real.address, m.integer(at))
            return Character(code.to(I64))
        if [kind[0] is tuple for kind in models.at(m, Place(real.family))] != [False]:
            self.compute_pending()
        self._ready_to_read()
        return self._unboxed(
            m.word(m.word(real.address, layout.LIST_ITEMS), at), Place(real.family)
        )

    def real_item(self, container: Any, key: Any) -> Any:
        m, real = self.m, self.real(container)
        if type(key) is slice and real.type in (list, str):
            return self.make(operator.getitem, real, key, like=[real])
        if real.type in (list, str):
            return self.real_item_at(real, indexing.position(m, key, self.real_length(real)))
        return self._result(self._call(operator.getitem, real, self._plain(key)), _place(real, key))

    def _plain(self, key: Any) -> Any:
        found = {} if data_of([key]) else models.of_value(self.m, key, Place(None))
        if not (found and models.are_plain(found)):
            refuse(f"it looks for {describe(key)}")
        for each in parts([key]):
            if type(each) is Scalar and scalars.dtype_of(each).kind in "fc":
                # Python finds a NaN by its identity, which machine code does not keep.
                self.m.guard(scalars.truth(self.m, scalars.operate(self.m, "equal", each, each)))
        return key

    def set_real_item(self, container: Any, key: Any, value: Any) -> Any:
        m, real = self.m, self.real(container, to_write=True)
        at = (
            indexing.position(m, key, self.real_length(real))
            if real.type is list
            else self._plain(key)
        )

        def store() -> None:
            for place in {Place(real.family), _place(real, key)}:
                self._expect(place, value)
            if real.type is list:
                m.add_gain(1)
                m.run("Py_IncRef", item := self.boxed(value))
                m.run("PyList_SetItem", real.address, at, item)
            else:
                self._call(operator.setitem, real, at, value, can_fail=real.type is not dict)
            self._changed(real)

        return store

    def _changed(self, real: Real) -> None:
        self.m.run("forget")
        self.note_effect(real.born)

    def real_contains(self, container: Any, value: Any) -> Value:
        m, real = self.m, self.real(container)
        if real.type is not dict and not models.are_plain(models.at(m, Place(real.family))):
            refuse(f"it has `in` on {describe(container)} of arrays or objects")
        return self._is_true(self._call(operator.contains, real, self._plain(value)))

    def _is_true(self, address: Value) -> Value:
        self.m.run("forget")
        return address.eq(self.m.object(True))

    def compare_texts(self, name: str, a: Any, b: Any) -> Scalar:
        m, compare = self.m, getattr(operator, name)
        if not all(type(e) is Character or (type(e) is str and len(e) == 1) for e in (a, b)):
            return Scalar(bool, self._is_true(self._call(compare, a, b)))
        m.add_gain(1)
        codes = (m.integer(ord(each)) if type(each) is str else each.code for each in (a, b))
        return Scalar(bool, getattr(Value, name, compare)(*codes))

    def call_container(self, function: Any, container: Any, args: Sequence[Any]) -> Any:
        """Call a method of a container, or a function of `heapq`."""
        m, name = self.m, function.__name__
        real = self.real(container, to_write=name not in ("get", "copy", *_SEARCHES))
        place, result = Place(real.family), None
        if name == "copy" and not args:
            return self.make(function, real, like=[real])
        if name == "get" and len(args) in (1, 2):
            place, default = _place(real, self._plain(args[0])), (*args, None)[1]
            self._expect(place, default)
            return self._result(self._call(function, real, *args), place)
        if name in _SEARCHES and len(args) == 1 and models.are_plain(models.at(m, place)):
            found = boxes.unbox_like(m, self._call(function, real, self._plain(args[0])), 0)
            m.run("forget")
            return found
        if name in _ADDS and len(args) == _ADDS[name] + 1:
            self._expect(place, args[-1])
        elif name in _TAKES and real.type is not set and len(args) <= 1:
            # The item is checked first, while Python can still be left to take it.
            result = self.real_item(real, args[0] if args else _TAKES[name])
        elif name in _REARRANGES:
            args = list(map(self._plain, args))
        else:
            refuse(f"it calls `{name}` of {describe(container)}")
        if name not in _KEEP_ORDER and not models.are_plain(models.at(m, place)):
            refuse(f"it calls `{name}` on arrays or objects")
        if name in _SORT and not models.are_ordered(models.at(m, place)):
            # It could fail halfway, and Python would then do it a second time.
            refuse(f"it calls `{name}` on items that may have no order")
        if function is list.append:
            m.add_gain(1)
            m.run("PyList_Append", real.address, self.boxed(args[0]))
        else:
            m.add_gain(2)
            self._call(function, real, *args, can_fail=function is not collections.deque.append)
        self._changed(real)
        return result

    def list_as_array(self, value: Any) -> Any:
        m, real = self.m, self.real(value)
        place, kinds = Place(real.family), [kind[0] for kind in models.at(m, Place(real.family))]
        if len(kinds) == 1 and kinds[0] in (int, *NUMBER_TYPES):
            m.require((count := self.real_length(real)) - 1, "it makes an array of an empty list")
            array = arrays.empty(m, np.dtype(kinds[0]), (count,))
            items = m.word(real.address, layout.LIST_ITEMS)
            with m.builder.count(m.integer(0), m.integer(count)) as counter:
                at = m.atom(counter, 0, LONGEST)
                item = scalars.natural(m, self._unboxed(m.word(items, at), place))
                Elements(m).write(array, [Lane(at)], item)
            m.add_gain(nests.typical(count))
            return array
        try:
            sample = np.array(models.sample_list(m, place))
        except ValueError:
            refuse("it makes an array of a list whose items differ in shape")
        address = self._call(np.array, real)
        lengths = [None, *(n if n <= TINY_LENGTH else None for n in sample.shape[1:])]
        array = boxes.unbox_like(self.m, address, sample, lengths)
        self.m.run("forget")
        return array

    # Attributes.

    def real_method(self, real: Real, name: str) -> Known | None:
        """Return the function of an instance's method, or None if the name is no method's."""
        m = self.m
        if type(inspect.getattr_static(real.type, name, None)) is not FunctionType:
            return None
        function: Known = self.read(self.class_of(real.type).at, "attribute", name)
        # The instance may have an attribute of that name.
        m.add_gain(-2)
        bound = self._attribute_address(real, name)
        kind = self.input(self.input(0, "library", "types"), "attribute", "MethodType")
        m.guard(m.word(bound, layout.TYPE).eq(m.entry(1, kind)))
        m.guard(m.word(bound, layout.HEAD).eq(m.entry(1, function.at)))
        m.guard(m.word(bound, layout.HEAD + 1).eq(real.address))
        m.run("forget")
        return function

    def _attribute_address(self, real: Real, name: str) -> Value:
        m = self.m
        self._ready_to_read()
        m.add_gain(-1)
        address = m.run("keep", m.run("PyObject_GetAttr", real.address, m.object(name)))
        m.guard(address.ne(0))
        return address

    def _field(self, real: Real, name: str) -> Place:
        if not is_plain_field(real.type, name):
            refuse(f"it uses `{name}` of {describe(real)}, which has Python code behind it")
        self.class_of(real.type)
        return Place(real.type, name)

    def real_attribute(self, real: Real, name: str) -> Any:
        place = self._field(real, name)
        return self._result(self._attribute_address(real, name), place)

    def set_real_attribute(self, real: Real, name: str, value: Any) -> Any:
        place = self._field(real, name)
        if real.type.__setattr__ is not object.__setattr__ or issubclass(real.type, tuple):  # type: ignore[comparison-overlap]
            refuse(f"it assigns `{name}` of {describe(real)}")

        def store() -> None:
            self._expect(place, value)
            is_sure = bool(real.type.__dictoffset__) or hasattr(real.type, name)
            self._call(setattr, real, name, value, can_fail=not is_sure)
            self._changed(real)

        return store


def _place(real: Real, key: Any) -> Place:
    return Place(real.family, key if type(key) is str else None)
