"""Make a recorder's steps ready to run again, on other inputs and into new results.

Each storage becomes part of a *slot*, for which a replay has one block of memory:

| Storage | Its slot |
|---|---|
| an input | is given by the caller |
| a result | comes from the pool, and is handed to the caller |
| an upload that nothing changes | is kept with the recording |
| any other | is the *arena*, which comes from the pool and returns there at once |

So a recording holds almost no memory, and streams are ordered as for any other work.
"""

from __future__ import annotations

import bisect
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any

from . import tracing
from .base import Buffer, Device
from .pool import Storage
from .recorder import KernelStart, LibraryCall, Place, Recorder, Step, Upload

_ALIGNMENT = 512

owners: weakref.WeakSet[Any] = weakref.WeakSet()
"""All that keep recordings. Each has a method `forget`."""


def forget_recordings() -> None:
    """Drop them all, to free their memory or because a setting has changed."""
    for owner in list(owners):
        owner.forget()


@contextmanager
def listening(device: Device, recorder: Recorder) -> Iterator[None]:
    """Tell a recorder of this thread's work. It is spoilt if the device already has one."""
    try:
        with device.lock:
            device.recorder = device.recorder or recorder
        tracing.active.append(recorder)
        yield
    finally:
        if device.recorder is recorder:
            device.recorder = None
        else:
            recorder.spoil()
        if recorder in tracing.active:
            tracing.active.remove(recorder)


class Recording:
    def __init__(
        self, device: Device, steps: list[Step], inputs: int, results: list[int], sizes: Any
    ) -> None:
        self._device = device
        self.launches = [step.name for step in steps if type(step.work) is not Upload]
        changed = {n for step in steps if type(step.work) is not Upload for n in step.written}
        self.written_inputs = sorted(n for n in changed if n < inputs)
        uploads = {min(x.written): x.work.host for x in steps if isinstance(x.work, Upload)}
        constants = [n for n in uploads if n not in changed and n not in results]
        # A copy from the host fills a block from its start.
        apart = [*results, *(n for n in uploads if n in changed and n not in results)]
        slots = [*range(inputs), *constants, *apart]
        places = {number: (slot, 0) for slot, number in enumerate(slots)}
        offsets, arena_bytes = _packed(steps, {n: sizes[n] for n in sizes.keys() - places.keys()})
        places |= {number: (len(slots), offset) for number, offset in offsets.items()}
        self._constants = [device.upload(uploads[number]) for number in constants]
        self._sizes = [sizes[number] for number in apart] + [arena_bytes] * bool(offsets)
        self._result_count = len(results)
        steps = [_moved(x, places) for x in steps if x.written.isdisjoint(constants)]
        self._parts = list(_parts(device, steps))

    @classmethod
    def of(cls, recorder: Recorder, device: Device, inputs: int, results: list[int]) -> Any:
        """Return the recording that gives these storages, or None if there can be none."""
        needed, steps = {*range(inputs), *results}, []
        # Other pending work may have run meanwhile, such as a copy for the readers of an input.
        for step in reversed(recorder.steps):
            if not step.written.isdisjoint(needed):
                needed |= step.storages
                steps.append(step)
        sizes = {n: size for n, size in recorder.new_sizes.items() if n in needed}
        if not recorder.is_complete or len(needed) > inputs + len(sizes):
            return None
        recording = cls(device, steps[::-1], inputs, results, sizes)
        return recording if sum(recording._sizes) <= device.total_bytes // 4 else None

    def replay(self, inputs: list[Storage], shifts: Mapping[int, int]) -> list[Storage] | None:
        """Start the work, and return its results. If memory is short, do nothing.

        `shifts` says by how many bytes the data in some of the inputs has moved.
        """
        device = self._device
        with device.lock:
            try:
                made = list(map(device.pool.take, self._sizes))
            except MemoryError:
                return None
            slots = inputs + self._constants + made
            if device.order:
                for slot, storage in enumerate(inputs + self._constants):
                    device.order.use(storage, slot in self.written_inputs)
            for part in self._parts:
                part(slots, shifts)
        if tracing.active:
            tracing.note("replays", f"of {len(self.launches)} launches")
            for name in self.launches:
                tracing.note("launches", name)
        return made[: self._result_count]


def _packed(steps: list[Step], sizes: dict[int, int]) -> tuple[dict[int, int], int]:
    """Place each storage in the first gap that it fits. Return the offsets and the total."""
    last_use = {number: at for at, step in enumerate(steps) for number in step.storages}
    rounded = {n: max(size + -size % _ALIGNMENT, _ALIGNMENT) for n, size in sizes.items()}
    gaps, offsets = [(0, sum(rounded.values()))], dict[int, int]()
    for at, step in enumerate(steps):
        used = sorted(step.storages & rounded.keys())
        for number in used:
            if number not in offsets:
                size = rounded[number]
                k = next(k for k, (start, stop) in enumerate(gaps) if stop - start >= size)
                offsets[number], stop = gaps[k]
                gaps[k : k + 1] = [(offsets[number] + size, stop)] * (offsets[number] + size < stop)
        for number in used:
            if last_use[number] == at:
                _add_gap(gaps, offsets[number], offsets[number] + rounded[number])
    return offsets, max((offsets[n] + rounded[n] for n in offsets), default=0)


def _add_gap(gaps: list[tuple[int, int]], start: int, stop: int) -> None:
    at = bisect.bisect(gaps, (start, stop))
    if at < len(gaps) and gaps[at][0] == stop:
        stop = gaps.pop(at)[1]
    if at and gaps[at - 1][1] == start:
        start = gaps.pop(at := at - 1)[0]
    gaps.insert(at, (start, stop))


def _moved(step: Step, places: dict[int, Place]) -> Step:
    moved = [x and (places[x[0]][0], places[x[0]][1] + x[1]) for x in step.places]
    return step._replace(places=moved)


def _parts(device: Device, steps: list[Step]) -> Iterable[Callable[..., None]]:
    for is_kernel, run in groupby(steps, lambda step: type(step.work) is KernelStart):
        if is_kernel:
            yield device.prepare_launches(list(run))
            continue
        for _, work, places, _ in run:
            if isinstance(work, LibraryCall):
                yield partial(_call_library, work, places)
            else:
                yield partial(_upload, device, work, places)


def _call_library(work: LibraryCall, places: Any, slots: Sequence[Storage], shifts: Any) -> None:
    pairs = zip(places, work.layouts, strict=True)
    work.call([Buffer(slots[n], at + shifts.get(n, 0), *layout) for (n, at), layout in pairs])


def _upload(device: Device, work: Any, places: Any, slots: Sequence[Storage], _: Any) -> None:
    if work.host.size:
        device.copy_in(slots[places[0][0]], work.host)
