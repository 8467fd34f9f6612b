"""Lists that are read and written where Python keeps them. Each item's type is checked."""

from __future__ import annotations

from typing import Any

from ..native import layout
from . import boxes, indexing, nests
from .machine import Machine, refuse
from .sizes import LONGEST, Index
from .values import NewList, RealList, data_of, parts


def length(m: Machine, real: RealList) -> Index:
    if not layout.HAS_GIL:
        refuse("it uses a long list, which another thread could change meanwhile")
    return m.atom(m.word(real.address, layout.LENGTH), 0, LONGEST, len(real.sample))


def item_at(m: Machine, real: RealList, at: Index) -> Any:
    if not real.sample:
        refuse("it reads a list that is empty at first")
    m.add_gain(1)
    m.note_call()
    address = m.word(m.word(real.address, layout.LIST_ITEMS), at)
    return boxes.unbox_like(m, address, real.sample[-1])


def get(m: Machine, real: RealList, key: Any) -> Any:
    return item_at(m, real, indexing.position(m, key, length(m, real)))


def _boxed(m: Machine, value: Any) -> Any:
    if any(
        type(each) is NewList and each is not value for each in parts(m.live_values(later=True))
    ) and any(type(each) is NewList for each in parts([value])):
        refuse("it puts a list into another and goes on using it")
    nests.compute(m, data_of([value]))
    m.note_call()
    return boxes.Boxer(m, goes_on=True).box(value)


def set_at(m: Machine, real: RealList, at: Index, value: Any) -> None:
    m.run("Py_IncRef", item := _boxed(m, value))
    m.run("PyList_SetItem", real.address, at, item)
    m.run("forget")
    m.note_effect(0)


def append(m: Machine, real: RealList, value: Any) -> None:
    m.run("PyList_Append", real.address, _boxed(m, value))
    m.run("forget")
    m.note_effect(0)
