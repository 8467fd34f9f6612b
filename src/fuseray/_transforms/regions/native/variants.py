"""Find or make the machine code of a region for the objects that it is given."""

from __future__ import annotations

import ctypes
import functools
import gc
import itertools
import operator
import os
import sys
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from types import MethodType
from typing import Any

import numpy as np
from numpy._core._multiarray_umath import (  # type: ignore[import-not-found]
    _extobj_contextvar as error_state,
)

from ...._runtime.tracing import note
from ..offloading import Trials
from ..python.region import Region
from . import own_arrays as own_arrays
from . import records as records
from .entrances import Entrance
from .inputs import READ_ERRORS, Inputs, Route, reread
from .records import Record

_TRACES_A_FULL_COLLECTION, _traces = 64, itertools.count(1)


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
        is_large = record.is_parallel or os.environ.get("FUSERAY_JIT") == "always"
        has_numpys_arrays = not any(each.how == "device" for each in record.inputs)
        self.trials = Trials(record.time, is_large and has_numpys_arrays)
        inputs = record.inputs
        unread = {(each.parent, each.key) for each in inputs if each.is_general is None}
        self._outdated = {
            at
            for at, each in enumerate(inputs)
            if each.is_general is not None and (each.parent, each.key) in unread
        }
        """The first values of what the region assigns. Another input has the last one stored."""
        self._arrays = [at for at, each in enumerate(inputs) if each.description[0] == "array"]
        self._reads = [at for at in range(len(inputs)) if _may_change(found, at)]
        workers = shared_workers()
        self.start_helpers = functools.partial(workers.start, workers.count - 1)
        team = np.array([ctypes.addressof(workers.board), workers.count])
        launcher = None
        if record.placement:
            from .launcher import Launcher

            launcher = Launcher(record)
        table = [functools.partial(call_back, self), team, ledger, launcher and launcher.words]
        # Python finds an attribute soonest by the one object that it has for the name.
        table += (sys.intern(each) if type(each) is str else each for each in record.table)
        assert record.code is not None
        self.entrance = Entrance(found, as_function(record.code, table))
        enter = self.entrance.function()
        self.enter = functools.partial(launcher.enter, enter) if launcher else enter

    @property
    def is_plain(self) -> bool:
        """Whether an entry is no more than the checks and the call."""
        return not (self.record.placement or self.trials.are_due_at_entries)

    @functools.cached_property
    def _read(self) -> Callable[[Sequence[Any]], tuple[list[Any], list[Any]]]:
        return self.entrance.reader(self._reads, self._arrays)

    def snapshot(self, objects: Sequence[Any]) -> Any:
        """Read all that other code could change under a running region."""
        try:
            return *self._read(objects), error_state.get()
        except READ_ERRORS:
            return None

    def has_changed(self, objects: Sequence[Any], left_out: Collection[Any], before: Any) -> bool:
        """`left_out` names globals by their dictionary's identity and their key."""
        now = self.snapshot(objects)
        if now is None or before is None or now[1:] != before[1:]:
            return True
        changed: Iterator[Any] = (
            self.record.inputs[at] for at in self._differing(now[0], before[0])
        )
        return any((id(objects[each.parent]), each.key) not in left_out for each in changed)

    def is_stale(self, objects: Sequence[Any]) -> bool:
        """Tell whether another thread or a signal handler has changed an input."""
        now = self.snapshot(objects)
        last = [objects[at] for at in self._reads]
        return now is None or not self._outdated.issuperset(self._differing(now[0], last))

    def _differing(self, now: Sequence[Any], before: Sequence[Any]) -> Iterator[int]:
        """Yield the inputs. Methods, keys and large integers are made anew each time."""
        for at in itertools.compress(itertools.count(), map(operator.is_not, now, before)):
            a, b, each = now[at], before[at], self.record.inputs[self._reads[at]]
            is_remade = type(a) in (int, str, MethodType, type(len)) or each.how == "keys"
            if not (is_remade and type(a) is type(b) and a == b):
                yield self._reads[at]


def _may_change(found: Inputs, at: int) -> bool:
    """Tell whether an input has to be read again when other code has run."""
    each = found.inputs[at]
    if (
        each.parent is None
        or each.how in ("self", "sampler", "host", "inner", "size")
        or found.routes[at][2] == "recipe"
    ):
        return False
    parent = found.inputs[each.parent].description[0]
    is_fixed = parent in ("module", "tuple", "draw", "range", "slice", "method")
    return not is_fixed and each.key != "__globals__"


def varying_routes(variants: Sequence[Variant], roots: Sequence[Any]) -> set[Route]:
    """Return the integers and arrays whose sizes differ from those that a variant was made for."""
    return {route for each in variants for route in reread(each.record.inputs, roots)[1] or ()}


def find(
    region: Region,
    roots: Sequence[Any],
    general: frozenset[Route] | None,
    lessons: frozenset[Hashable],
    offloads: int = 0,
) -> tuple[Record, Inputs]:
    """Return the record from the cache, or trace and compile it. None makes all sizes general.

    If it `offloads`, it has code only if NumPy's arrays are worth a trip to the default device.
    That is then the guess for the turns of a `while` loop.
    """
    texts = [None if each is None else sorted(map(repr, each)) for each in (general, lessons)]
    key = repr((region.text, texts, os.environ.get("FUSERAY_FAIL_GUARD"), offloads))
    for record in records.stored(key):
        found, differing = reread(record.inputs, roots)
        if differing is None and (record.code is None or record.compiler == _compiler()):
            return record, found

    from ..tracing.driver import trace

    # Tracing makes many objects and frees none, so collecting would only go over the program's.
    collects = gc.isenabled()
    gc.disable()
    try:
        record, found, source = trace(region, roots, general, lessons, offloads)
    finally:
        if collects:
            # The tracer's cycles would keep the program's arrays alive. Collecting them puts off
            # Python's own collections, which free the regions of dropped functions.
            gc.collect(0 if next(_traces) % _TRACES_A_FULL_COLLECTION else 2)
            gc.enable()
    if source:
        from ...._runtime.cpu import llvm
        from .support import ENTRY

        note("compiles", "region")
        record.code, record.compiler = llvm.compile_for(llvm.host(), source + ENTRY), _compiler()
    records.store(key, record)
    # A ufunc clears the floating-point flags, of which a `vectorize` around us would warn.
    np.square(np.zeros(1))
    return record, found


def _compiler() -> str:
    from ...._runtime.cpu import llvm

    return llvm.compiler()


def new_ledger() -> Any:
    """Return the counter to which a site's machine code adds the operations that it has saved."""
    return np.zeros(1, np.int64)
