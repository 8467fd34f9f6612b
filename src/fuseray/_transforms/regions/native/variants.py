"""Find or make the machine code of a region for the objects that it is given."""

from __future__ import annotations

import ctypes
import functools
import gc
import operator
import os
import sys
from collections.abc import Callable, Collection, Hashable, Sequence
from types import MethodType
from typing import Any

import numpy as np
from numpy._core._multiarray_umath import (  # type: ignore[import-not-found]
    _extobj_contextvar as error_state,
)

from ...._runtime.tracing import note
from ..python.region import UNSET, Region
from . import records
from .inputs import READ_ERRORS, READERS, Input, Inputs, Route, entrance, reread
from .records import Record


@functools.lru_cache(16)
def ignores_float_errors(state: object) -> bool:
    """Machine code cannot raise or call for a floating-point error. It does not warn either."""
    return {"ignore", "warn"}.issuperset(np.geterr().values())


class Variant:
    def __init__(
        self, record: Record, found: Inputs, call_back: Callable[..., Any], ledger: Any
    ) -> None:
        from ...._runtime.cpu.workers import shared_workers
        from .support import as_function

        self.record = record
        inputs = record.inputs
        self._stored = {
            (inputs[at].parent, inputs[at].key) for e in record.exits for at in e.stores
        }
        self._arrays = [at for at, each in enumerate(inputs) if each.description[0] == "array"]
        self._reads = [
            (at, each.parent, READERS[each.how], each.key)
            for at, each in enumerate(inputs)
            if each.parent is not None
            and each.how not in ("self", "recipe", "sampler")
            and not _is_settled(inputs[each.parent])
        ]
        workers = shared_workers()
        self.start_helpers = functools.partial(workers.start, workers.count - 1)
        team = np.array([ctypes.addressof(workers.board), workers.count])
        table = [functools.partial(call_back, self), team, ledger]
        # Python finds an attribute soonest by the one object that it has for the name.
        table += (sys.intern(each) if type(each) is str else each for each in record.table)
        assert record.code is not None
        self.enter = entrance(found, as_function(record.code, table))

    def store(self, stores: Sequence[int], objects: Sequence[Any], values: Sequence[Any]) -> None:
        """Assign the globals and attributes that machine code has kept to itself so far."""
        for at, value in zip(stores, values, strict=False):
            if value is not UNSET:
                parent, how, key = self.record.inputs[at][:3]
                assert parent is not None
                if how == "entry":
                    objects[parent][key] = value
                else:
                    setattr(objects[parent], key, value)

    def snapshot(self, objects: Sequence[Any], left_out: Collection[Any]) -> list[Any]:
        """Read all that other code could change under a running region, apart from some globals."""
        now = [error_state.get()]
        for at, parent, read, key in self._reads:
            if not left_out or (id(objects[parent]), key) not in left_out:
                now.append(_current(read, objects[parent], key, objects[at]))
        arrays = (objects[at] for at in self._arrays)
        return [*now, *((each.shape, each.strides, each.flags.writeable) for each in arrays)]

    def has_changed(self, objects: Sequence[Any], left_out: Collection[Any], before: Any) -> bool:
        now = self.snapshot(objects, left_out)
        reads = len(now) - len(self._arrays)
        return now[reads:] != before[reads:] or not all(map(operator.is_, now[:reads], before))

    def is_stale(self, objects: Sequence[Any]) -> bool:
        """Tell whether another thread has changed an input that the region only reads."""
        return any(
            _current(read, objects[parent], key, objects[at]) is not objects[at]
            for at, parent, read, key in self._reads
            if (parent, key) not in self._stored
        )


def _is_settled(parent: Input) -> bool:
    """Tell whether what is read from an object can be taken not to change while a region runs."""
    return parent.description[0] in ("module", "tuple", "draw", "range", "slice", "method")


def _current(read: Callable[[Any, Any], Any], parent: Any, key: Any, earlier: Any) -> Any:
    """Read an input again. Methods and large integers are made anew each time."""
    try:
        value = read(parent, key)
    except READ_ERRORS:
        return UNSET
    is_equal = (
        (type(value) in (int, MethodType, type(len)) or read is READERS["keys"])
        and type(earlier) is type(value)
        and value == earlier
    )
    return earlier if is_equal else value


def varying_routes(variant: Variant, roots: Sequence[Any]) -> set[Route]:
    """Return the integers and arrays whose sizes differ from those that a variant was made for."""
    return reread(variant.record.inputs, roots)[1] or set()


def find(
    region: Region,
    roots: Sequence[Any],
    general: frozenset[Route] | None,
    lessons: frozenset[Hashable],
) -> tuple[Record, Inputs]:
    """Return the record from the cache, or trace and compile it. None makes all sizes general."""
    texts = [None if each is None else sorted(map(repr, each)) for each in (general, lessons)]
    key = repr((region.text, texts, os.environ.get("FUSERAY_FAIL_GUARD")))
    for record in records.stored(key):
        found, differing = reread(record.inputs, roots)
        if differing is None and (record.code is None or record.compiler == _compiler()):
            return record, found

    from ..tracing.driver import trace

    # Tracing makes many objects and frees none, so collecting would only go over the program's.
    collects = gc.isenabled()
    gc.disable()
    try:
        record, found, source = trace(region, roots, general, lessons)
    finally:
        if collects:
            gc.collect(0)  # The tracer's cycles would keep the program's arrays alive.
            gc.enable()
    if source:
        from ...._runtime.cpu import llvm
        from .support import ENTRY

        note("compiles", "region")
        record.code, record.compiler = llvm.compile_for(llvm.host(), source + ENTRY), _compiler()
    records.store(key, record)
    return record, found


def _compiler() -> str:
    from ...._runtime.cpu import llvm

    return llvm.compiler()


def new_ledger() -> Any:
    """Return the counter to which a site's machine code adds the operations that it has saved."""
    return np.zeros(1, np.int64)
