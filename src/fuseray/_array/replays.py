"""Run a piece of array code on a GPU by repeating its launches, without its Python.

    _steps = Replayer()
    x, r = _steps.run(count, [x, r], lambda: take_steps(x, r, count))

The caller vouches that the code is a function of the key and of the listed arrays, and that it has
no effects but writes to those. The rest is seen to here: the second call with the same key and
layouts is recorded, and later ones are replayed. Code that waits for the device, or reads memory
that is not listed, just goes on running as it is.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from math import prod
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar
from weakref import ref

import numpy as np

from .._execute import errstate
from .._execute.cuts import pending_arrays
from .._graph import batches
from .._graph.kinds.loads import ALIGNMENT, stored
from .._graph.node import ancestry, lock
from .._runtime.base import Device
from .._runtime.pool import Storage
from .._runtime.recorder import Recorder
from .._runtime.recordings import Recording, listening, owners
from . import cells, memory
from .core import Array, blank
from .flags import read_only_bases

Result = TypeVar("Result")

DECLINED: Any = object()
MOST_RECORDINGS = 8
_MOST_KEYS = 64
_ATTEMPTS = (2, 4, 32)
"""At which calls with one key a recording is tried. An early one may still have to compile."""
_PRICE = 8
"""To record costs about as much as a call. So after the first few, one call in so many may."""
_LARGE = 16 << 20
"""From so many bytes on, a pass over an array takes longer than Python's share of a short call."""
_FEW_LAUNCHES = 2
_UNCHANGING = (bool, int, float, complex, type(None), np.number, np.bool_, np.dtype)

_batches, _error_state = batches.in_any_thread, errstate.current


class Replayer:
    """The recordings of one piece of code."""

    def __init__(self) -> None:
        self._replays: dict[Hashable, _Replay] = {}
        self._calls: dict[Hashable, int] = {}
        """How often each of the latest keys has come, the longest unseen first."""
        self._credit = MOST_RECORDINGS * _PRICE
        owners.add(self)

    def forget(self) -> None:
        self._replays, self._calls, self._credit = {}, {}, MOST_RECORDINGS * _PRICE

    def run(self, key: Hashable, arrays: Sequence[Array], work: Callable[[], Result]) -> Result:
        result = self.attempt(key, arrays, work)
        return work() if result is DECLINED else result

    def attempt(self, key: Hashable, arrays: Sequence[Array], work: Callable[[], Any]) -> Any:
        """Like `run`, but return `DECLINED` where the caller should simply do the work."""
        device = arrays[0]._device
        if _batches or device.recorder or not device.is_gpu:
            return DECLINED
        if (flags := _error_state(None)) is not None and errstate.is_heeded(flags):
            return DECLINED
        layouts, storages = _described(arrays, device)
        if layouts is None:
            return DECLINED
        replay = self._replays.get(key := (key, layouts))
        if replay is None and not self._is_due(key):
            return DECLINED
        if None in storages:
            cells.compute_now(arrays)
            storages = list(map(_storage_of, arrays))
        if replay is not None:
            self._credit += 1
            return replay.run(arrays, storages)
        result, replay = _record(device, arrays, storages, work)
        if replay is not None:
            self._credit = min(self._credit, MOST_RECORDINGS * _PRICE) - _PRICE
            self._calls.pop(key, None)
            self._replays = dict([*self._replays.items(), (key, replay)][-MOST_RECORDINGS:])
        return result

    def _is_due(self, key: Hashable) -> bool:
        self._credit += 1
        count = self._calls.pop(key, 0) + 1
        has_to_wait = count in _ATTEMPTS and self._credit < _PRICE
        self._calls[key] = count - has_to_wait
        if len(self._calls) > _MOST_KEYS:
            self._calls = dict(list(self._calls.items())[_MOST_KEYS // 4 :])
        return count in _ATTEMPTS and not has_to_wait


def _storage_of(array: Array) -> Any:
    """Return the storage of an array's base, or None if that is pending."""
    base = array._base_or_self()
    with lock:
        node = base._node
        return base._lease.storage if node is None else node.pointer and node.pointer[0]


def _described(arrays: Sequence[Array], device: Device) -> tuple[Hashable, list[Any]]:
    """Return all that launches may depend on, or None if they are not to be replayed."""
    layouts: list[Any] = [device.name]
    storages, bases = [], set()
    for array in arrays:
        if array._device is not device:
            return None, []
        base = array._base
        if base is None:
            base = array
            layouts.append(id(array) in read_only_bases if read_only_bases else False)
        else:
            place = array._steps, array._offset % ALIGNMENT, array._writeable
            layouts.append((place, base._shape, base._dtype))
        node = base._node
        storage = node.pointer[0] if node is not None and node.pointer else _storage_of(base)
        # A large pending array had better stay so, and fuse with the code.
        if base.nbytes >= _LARGE if storage is None else storage.shares:
            return None, []
        # Indices are not checked again while their bounds are known.
        layouts += array._shape, array._dtype, array._scalar, storage and storage.bounds
        storages.append(storage)
        bases.add(id(base))
    if len(bases) < len(arrays):
        layouts += _aliasing(arrays)
    return tuple(layouts), storages


def _aliasing(arrays: Sequence[Array]) -> list[tuple[int, int, int]]:
    """For each array, give the first that is the same, the first of its base, and the distance."""
    firsts: dict[int, int] = {}
    kin: dict[int, int] = {}
    found = []
    for at, array in enumerate(arrays):
        first = kin.setdefault(id(array._base_or_self()), at)
        distance = _offset_of(array) - _offset_of(arrays[first])
        found.append((firsts.setdefault(id(array), at), first, distance))
    return found


def _offset_of(array: Array) -> int:
    return 0 if array._base is None else array._offset


def _form_of(array: Array) -> Any:
    return array._shape, array._dtype, array._window()[1:]


def _record(
    device: Device, arrays: Sequence[Array], storages: list[Storage], work: Callable[[], Any]
) -> tuple[Any, _Replay | None]:
    recorder, forms = Recorder(storages), list(map(_form_of, arrays))
    with listening(device, recorder):
        outcome = _Outcome(arrays, result := work())
        is_whole = recorder.is_complete and device.recorder is recorder
        if not (is_whole and outcome.is_repeatable and forms == list(map(_form_of, arrays))):
            return result, None
        cells.compute_now([*arrays, *outcome.bases])
    return result, _Replay.of(recorder, arrays, storages, outcome)


class _Outcome:
    """The arrays in a result, and how to make such a result of others."""

    def __init__(self, inputs: Sequence[Array], result: Any) -> None:
        self.bases: list[Array] = []
        self.views: list[Array] = []
        self.is_repeatable = True
        self._inputs, self._result, self._containers = inputs, result, set[int]()
        self._known = {id(each) for each in inputs} | {id(x._base_or_self()) for x in inputs}
        self._collect(result)
        self.is_repeatable &= not any(map(_is_a_large_broadcast, self.bases))

    def _collect(self, value: Any) -> None:
        if type(value) is Array:
            self.is_repeatable &= value._device is self._inputs[0]._device
            for each in value._base_or_self(), value:
                if id(each) not in self._known:
                    self._known.add(id(each))
                    (self.bases if each._base is None else self.views).append(each)
        elif _is_a_tuple(value) or (type(value) in (list, dict) and self._is_new(value)):
            if type(value) is dict:
                self.is_repeatable &= all(type(key) in (str, int) for key in value)
            for each in value.values() if type(value) is dict else value:
                self._collect(each)
        elif not isinstance(value, _UNCHANGING):
            self.is_repeatable = False

    def _is_new(self, container: Any) -> bool:
        is_new = id(container) not in self._containers
        self._containers.add(id(container))
        return is_new

    def builder(self, places: dict[int, int]) -> Callable[[list[Array]], Any]:
        """Return what makes the result from a list, given each array's place by its `id`."""
        return _builder(self._result, places)


def _is_a_tuple(value: Any) -> bool:
    is_named = isinstance(value, tuple) and hasattr(value, "_make")
    return type(value) is tuple or (is_named and not hasattr(value, "__dict__"))


def _builder(value: Any, places: dict[int, int]) -> Callable[[list[Array]], Any]:
    kind = type(value)
    if kind is Array:
        return itemgetter(places[id(value)])
    if isinstance(value, _UNCHANGING):
        return lambda _: value
    if kind is tuple and len(value) > 1 and all(type(each) is Array for each in value):
        return itemgetter(*[places[id(each)] for each in value])
    parts = [_builder(each, places) for each in (value.values() if kind is dict else value)]
    if kind is dict:
        keys = list(value)
        return lambda arrays: {key: part(arrays) for key, part in zip(keys, parts, strict=True)}
    make = getattr(kind, "_make", kind)
    return lambda arrays: make([part(arrays) for part in parts])


def _is_a_large_broadcast(base: Array) -> bool:
    """Such a result is left pending: the caller may well reduce it, and never store it."""
    node = base._node
    if node is None or node.pointer or node.nbytes < _LARGE:
        return False
    with lock:
        sources = {each.pointer[0] for each in ancestry([node]) if each.pointer}
    return node.nbytes > 16 * sum(each.nbytes for each in sources)


class _View(NamedTuple):
    base: int
    """Its place among the inputs and the new bases."""
    shape: tuple[int, ...]
    dtype: Any
    strides: tuple[int, ...]
    offset: int
    is_writeable: bool
    is_scalar: bool


class _Replay:
    """A recording, with the arrays that its results become."""

    def __init__(
        self, recording: Recording, arrays: Sequence[Array], replaced: list[int], outcome: _Outcome
    ) -> None:
        self._recording, self._replaced = recording, replaced
        self._offsets = [(at, x._offset) for at, x in enumerate(arrays) if x._base is not None]
        self._bases = [(x._shape, x._dtype, x._scalar) for x in outcome.bases]
        bounds = [_storage_of(each).bounds for each in outcome.bases]
        self._bounds = [(len(arrays) + at, each) for at, each in enumerate(bounds) if each]
        everything = list(enumerate([*arrays, *outcome.bases, *outcome.views]))[::-1]
        homes = {id(each._base_or_self()): at for at, each in everything}
        self._views = [
            _View(homes[id(x._base)], x._shape, x._dtype, *x._window()[1:], x._scalar)
            for x in outcome.views
        ]
        self._build = outcome.builder({id(each): at for at, each in everything})
        self._changed = sorted({*recording.written_inputs, *replaced})
        is_large = any(x.nbytes >= _LARGE for x in (*outcome.bases, *arrays))
        self._may_be_a_step = is_large and len(recording.launches) <= _FEW_LAUNCHES
        self._last_state: list[ref[Array]] = []

    @classmethod
    def of(
        cls, recorder: Recorder, arrays: Sequence[Array], before: list[Storage], outcome: _Outcome
    ) -> _Replay | None:
        after = list(map(_storage_of, [*arrays, *outcome.bases]))
        firsts = [at for at, each in enumerate(before) if recorder.number_of(each) == at]
        replaced = [at for at in firsts if after[at] is not before[at]]
        fresh = [*after[len(arrays) :], *(after[at] for at in replaced)]
        results = [recorder.number_of(each) for each in fresh if each]
        if (
            len(recorder.new_sizes.keys() & results) < len(fresh)
            or len(firsts) != len({id(each._base_or_self()) for each in arrays})
            or any(id(each) in read_only_bases for each in outcome.bases)
        ):
            return None
        recording = Recording.of(recorder, arrays[0]._device, len(arrays), results)
        return recording and cls(recording, arrays, replaced, outcome)

    def run(self, arrays: Sequence[Array], storages: list[Storage]) -> Any:
        shifts = {}
        for at, offset in self._offsets:
            if arrays[at]._offset != offset:
                shifts[at] = arrays[at]._offset - offset
        if self._may_be_a_step and self._continues(arrays):
            return DECLINED
        if self._changed and (_leases := self._claimed(arrays, shifts)) is None:
            return DECLINED
        results = self._recording.replay(storages, shifts)
        if results is None:
            return DECLINED
        device, made = arrays[0]._device, list(arrays)
        for (shape, dtype, is_scalar), storage in zip(self._bases, results, strict=False):
            made.append(array := blank(shape, dtype, device))
            array._lease, array._scalar = memory.Lease(storage), is_scalar
        if self._bounds or self._replaced or self._views or self._may_be_a_step:
            self._finish(made, len(arrays), results[len(self._bases) :], shifts)
        pending_arrays.limit_memory(device)
        return self._build(made)

    def _continues(self, arrays: Sequence[Array]) -> bool:
        """Tell whether the call takes up the last one's results.

        The steps of such a loop are quicker left pending, since several then share a kernel.
        """
        state, self._last_state = {id(each()) for each in self._last_state}, []
        return any(id(each._base_or_self()) in state for each in arrays)

    def _claimed(self, arrays: Sequence[Array], shifts: dict[int, int]) -> list[Any] | None:
        """Get ready to write to the inputs, or return None if that cannot be done as before."""
        with lock:
            for at in self._replaced:
                if at in shifts or not memory.may_move(arrays[at]._base_or_self()):
                    return None
        written = self._recording.written_inputs
        return [memory.claim_part(arrays[at]._base_or_self()) for at in written]

    def _finish(
        self, made: list[Array], inputs: int, replacements: list[Storage], shifts: dict[int, int]
    ) -> None:
        for at, (_, low, high) in self._bounds:
            cells.note_range(made[at], low, high)
        for at, storage in zip(self._replaced, replacements, strict=True):
            base = made[at]._base_or_self()
            with lock:
                cells.hold(base, stored(storage, base._dtype, prod(base._shape), base._device))
                base._lease = None
        if self._may_be_a_step:
            state = [*made[inputs:], *(made[at]._base_or_self() for at in self._changed)]
            self._last_state = list(map(ref, state))
        for at, shape, dtype, strides, offset, is_writeable, is_scalar in self._views:
            window = made[at]._base_or_self(), strides, offset + shifts.get(at, 0), is_writeable
            made.append(view := cells.view_of(window, shape, dtype))
            view._scalar = is_scalar
