"""What the objects in Python's memory are expected to hold. Each item is checked when it is read.

Lists that come from one place in the program are a *family*, and so are the instances of a class.
A family's models come from a sample of what is there already, and from what the region stores:

    heap = [(0.0, 0)]                   a pair of a float and an int
    heappush(heap, (d[v], v))           or of a float64 and an int64

They are kept among the hints, so a store late in a loop is known to a read early in the next pass.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Collection, Hashable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..native.inputs import NUMBER_TYPES, TINY_LENGTH, fields_of, is_plain_array, order_of
from . import memory, nests
from .machine import Machine, refuse
from .values import Array, Character, Choice, Known, NewList, Real, is_constant, is_number, type_of

Models: TypeAlias = dict[tuple[Any, ...], Any]
"""Each key starts with a type. An array has its lengths as the value, a tuple its items' models."""

CONTAINERS = (list, collections.deque, set, dict)
_PLAIN = (*NUMBER_TYPES, int, bool, str, type(None))
_REAL = int, float, np.integer, np.floating, np.bool_
_SAMPLES, _MOST_DEPTH, _LONGEST_TUPLE = (48, 8, 3, 2), 4, 16


class Place(NamedTuple):
    """A family's items, or with a name its attribute or entry. It is the family of those too."""

    family: Any
    name: str | None = None

    @property
    def depth(self) -> int:
        return 1 + (self.family.depth if type(self.family) is Place else 0)


def at(m: Machine, place: Place) -> Models:
    m.read_places.add(place)
    return m.hints.get(("holds", place.family), {}).get(place.name, {})


def add(m: Machine, place: Place, models: Models) -> None:
    names = m.hints.setdefault(("holds", place.family), {})
    old = names.get(place.name, {})
    names[place.name] = new = _merged([old, models])
    m.has_new_hints |= new != old and place in m.read_places


def _merged(several: Iterable[Models]) -> Models:
    result: Models = {}
    for kind, detail in (item for each in several for item in each.items()):
        old: Any = result.setdefault(kind, detail)
        if kind[0] is tuple:
            result[kind] = tuple(map(_merged, zip(old, detail, strict=True)))
        elif detail is not None:
            lengths = (a if a == b else None for a, b in zip(old[0], detail[0], strict=True))
            result[kind] = tuple(lengths), old[1]
    return result


def are_plain(models: Models) -> bool:
    """Tell whether items can be compared and hashed without any of the user's code."""
    return all(
        all(map(are_plain, detail)) if kind[0] is tuple else kind[0] in _PLAIN
        for kind, detail in models.items()
    )


def are_ordered(models: Models) -> bool:
    """Tell whether any two plain items can be compared by `<`."""
    kinds = {kind[0] for kind in models}
    if kinds == {tuple}:
        columns: Iterable[Any] = itertools.zip_longest(*models.values(), fillvalue={})
        return all(are_ordered(_merged(each)) for each in columns)
    return kinds == {str} or all(issubclass(each, _REAL) for each in kinds)


def sample_list(m: Machine, place: Place) -> list[Any]:
    """Return a list with an item of each model, to learn what NumPy makes of such lists."""

    def sample(kind: tuple[Any, ...], detail: Any) -> Any:
        if kind[0] is tuple:
            return tuple(sample(*next(iter(each.items()))) for each in detail if each)
        if kind[0] is np.ndarray:
            return np.zeros([min(n or _LONGEST_TUPLE, _LONGEST_TUPLE) for n in detail[0]], kind[1])
        if kind[0] is list and place.depth < _MOST_DEPTH:
            return sample_list(m, Place(place))
        return kind[0]() if kind[0] in _PLAIN else refuse("it makes an array of objects")

    items = [sample(*each) for each in at(m, place).items()]
    return (items * _LONGEST_TUPLE)[:_LONGEST_TUPLE]


def _sample(items: Collection[Any], count: int) -> list[Any]:
    if type(items) is list:
        return items[:: len(items) // count + 1] + items[-1:]
    return list(itertools.islice(items, count))


def look_into(m: Machine, real: Any, family: Any, depth: int = 0) -> None:
    """Take the models of a family from one of its objects."""
    if depth == _MOST_DEPTH:
        return
    named: Iterable[tuple[Any, Any]] = ()
    if type(real) in CONTAINERS:
        items = _sample(real.values() if type(real) is dict else real, _SAMPLES[depth])
        add(m, Place(family), _merged(_of_object(m, e, Place(family), depth + 1) for e in items))
        named = _sample(real.items(), _SAMPLES[0]) if type(real) is dict else ()
    elif type(real) is not str:
        named = fields_of(real).items()
    for name, item in named:
        if type(name) is str:
            # A chain of nodes ends somewhere, also if the sample does not reach that far.
            end: Models = {(type(None),): None} if type(item) is family else {}
            add(m, Place(family, name), _of_object(m, item, Place(family, name), depth + 1) | end)


def _of_object(m: Machine, item: Any, place: Place, depth: int) -> Models:
    kind = type(item)
    if kind is tuple and len(item) <= _LONGEST_TUPLE:
        return {(tuple, len(item)): tuple(_of_object(m, each, place, depth) for each in item)}
    if is_plain_array(item):
        order = order_of(item)
        lengths = tuple(n if n <= TINY_LENGTH else None for n in item.shape)
        is_dense = item.transpose(order).flags.c_contiguous
        return {
            (kind, item.dtype.type, order, is_dense, item.flags.writeable): (lengths, item.shape)
        }
    if kind in CONTAINERS or m.can_name(kind):
        look_into(m, item, place if kind in CONTAINERS else kind, depth)
    elif kind not in _PLAIN:
        return {}
    return {(kind,): None}


def of_value(m: Machine, value: Any, place: Place) -> Models:
    """Return the models of a value that is about to be stored."""
    if type(value) is Choice:
        return _merged(of_value(m, each, place) for each in value.options.values())
    if type(value) is tuple:
        return {(tuple, len(value)): tuple(of_value(m, each, place) for each in value)}
    if type(value) is Array:
        order = memory.common_order([value], value.ndim)
        lengths = tuple(n if isinstance(n, int) else None for n in value.shape)
        is_dense = memory.is_dense(m, value, order)
        kind = type_of(value), value.dtype.type, order, is_dense, value.data.is_writeable
        return {kind: (lengths, tuple(map(nests.typical, value.shape)))}
    if type(value) is Known or is_constant(value):
        return _of_object(m, getattr(value, "object", value), place, 1)
    if type(value) is NewList:
        add(m, Place(place), _merged(of_value(m, each, Place(place)) for each in value.items))
    elif type(value) is Real and value.type in CONTAINERS:
        join_families(m, value.family, place)
    elif type(value) not in (Real, Character) and not is_number(value):
        return {}
    return {(type_of(value),): None}


def join_families(m: Machine, source: Hashable, target: Hashable) -> None:
    """Note that the objects of one family may turn up as those of another."""
    if source == target or Place(target).depth > _MOST_DEPTH:
        return
    for name in {None, *m.hints.get(("holds", source), ())}:
        add(m, Place(target, name), models := at(m, Place(source, name)))
        if any(kind[0] in CONTAINERS for kind in models):
            join_families(m, Place(source, name), Place(target, name))
