"""Note down the work that one thread gives a device, while that work runs as usual."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from threading import get_ident
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from .tracing import Trace

MOST_STEPS = 16384
_MOST_UPLOADED_BYTES = 8 << 20

Place: TypeAlias = tuple[int, int]
"""The number of a storage, and a byte offset into it."""


class KernelStart(NamedTuple):
    function: Any
    width: int
    values: bytes


class LibraryCall(NamedTuple):
    call: Callable[[Sequence[Any]], Any]
    """It takes the buffers."""
    layouts: list[tuple[Any, ...]]
    """The shape, strides and dtype of each."""


class Upload(NamedTuple):
    host: NDArray[Any]


class Step(NamedTuple):
    name: str
    work: KernelStart | LibraryCall | Upload
    places: list[Place | None]
    written: set[int]

    @property
    def storages(self) -> set[int]:
        return {place[0] for place in self.places if place}


class Recorder(Trace):
    """The steps so far. Storages are known by numbers, so that they are freed as usual.

    It is also an open trace, and so learns of all that could not be repeated, such as a wait.
    """

    def __init__(self, inputs: Sequence[Any], most_steps: int = MOST_STEPS) -> None:
        """The storages in `inputs` get the first numbers."""
        super().__init__()
        self.steps: list[Step] = []
        self.is_spoilt, self._most_steps = False, most_steps
        self.new_sizes: dict[int, int] = {}
        """The bytes of each storage that has been allocated meanwhile."""
        self._thread: int | None = get_ident()
        self._inputs, self._count = inputs, len(inputs)
        self._numbers = {id(each): at for at, each in reversed(list(enumerate(inputs)))}
        self._unexplained_launches = self._uploaded_bytes = 0

    @property
    def is_complete(self) -> bool:
        """Whether the steps are all that has happened."""
        return not (self.is_spoilt or self._unexplained_launches)

    def spoil(self) -> None:
        """Note that this thread's work depends on more than its inputs, or has another effect."""
        self.is_spoilt |= self._thread == get_ident()

    def add(self, kind: str, subject: str, count: int = 1) -> None:
        if kind == "launches":
            self._unexplained_launches += count * (self._thread == get_ident())
        elif kind not in ("compiles", "regions"):
            self.spoil()

    def _is_listening(self) -> bool:
        return self._thread == get_ident() and not self.is_spoilt

    def number_of(self, storage: Any) -> int:
        if id(storage) not in self._numbers:
            self._numbers[id(storage)] = self._count
            self._count += 1
        return self._numbers[id(storage)]

    def note_allocation(self, storage: Any, nbytes: int) -> None:
        # One that has gone may have had the same `id`.
        self._numbers.pop(id(storage), None)
        if self._is_listening():
            self.new_sizes[self.number_of(storage)] = nbytes

    def note_upload(self, storage: Any, host: NDArray[Any]) -> None:
        if self._is_listening():
            self._uploaded_bytes += host.nbytes
            if self._uploaded_bytes > _MOST_UPLOADED_BYTES:
                self.spoil()
            else:
                self._note("", Upload(host.copy()), [(storage, 0)], [storage])

    def note_launch(
        self, name: str, start: KernelStart, pointers: Sequence[Any], written: Collection[Any]
    ) -> None:
        if self._is_listening():
            self._unexplained_launches -= 1
            self._note(name, start, pointers, written)

    def call_library(
        self,
        name: str,
        call: Callable[[Sequence[Any]], Any],
        buffers: Sequence[Any],
        written: Collection[Any],
    ) -> Any:
        """Make the call and note it. Its work areas and tables are its own affair."""
        if not self._is_listening():
            return call(buffers)
        self._unexplained_launches -= 1
        self._note(name, LibraryCall(call, [each[2:] for each in buffers]), buffers, written)
        thread, self._thread = self._thread, None
        try:
            answer = call(buffers)
        finally:
            self._thread = thread
        if answer is not None:
            self.spoil()
        return answer

    def _note(
        self, name: str, work: Any, pointers: Sequence[Any], written: Collection[Any]
    ) -> None:
        places = [each and (self.number_of(each[0]), each[1]) for each in pointers]
        self.steps.append(Step(name, work, places, set(map(self.number_of, written))))
        if len(self.steps) > self._most_steps:
            self.spoil()
