"""Run a script by repeating its launches, which spares all of Python's work on its nodes.

The first run is recorded, by the means that `jit` has for a GPU. On the CPU that run has to leave
nothing to NumPy, so a script's nodes are on the device's stand-in `without_numpy`.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from ..._execute.evaluate import evaluate
from ..._graph.kinds.calls import Apply
from ..._graph.kinds.elementwise import copy
from ..._graph.kinds.loads import load, stored
from ..._graph.kinds.moves import different_elements
from ..._graph.node import Node, ancestry, lock, make
from ..._runtime.base import Device
from ..._runtime.pool import Storage
from ..._runtime.recorder import Recorder
from ..._runtime.recordings import Recording, listening, owners
from ..._runtime.registry import default_device
from .replay import Value, as_node
from .scripts import BLOWN_UP, Script

_ATTEMPTS = (1, 2, 4, 32)
"""At which runs a recording is tried. An early one may not have all its kernels yet."""
_MOST_LAYOUTS = 8
_MOST_STEPS = 1 << 17
_SLACK = 4096


class _Alias(Storage):
    """The same memory with a list of readers of its own, so that no node changes its device."""

    __slots__ = ()

    @classmethod
    def of(cls, storage: Storage) -> Storage:
        return cls(storage.pool, storage.nbytes, storage.block)

    def __del__(self) -> None:
        pass


class Launcher:
    def __init__(self, script: Script, device: Device) -> None:
        self._script, self._device = script, device
        self.forget()
        owners.add(self)

    def forget(self) -> None:
        self._known: dict[Hashable, Recording | int] = {}
        """For each way in which the inputs lie, the recording or the number of runs so far."""

    def run(self, inputs: Sequence[Value], calls: Sequence[Apply]) -> list[Value]:
        """Like the script's `run`. Each result is a node that has its memory to itself."""
        device, roots = self._device, [*map(as_node, inputs), *self._script.constants]
        evaluate([node for node in roots if node.pointer is None and _is_worth_storing(node)])
        key, storages = _described(roots)
        known = self._known.get(key, 0)
        made = None
        # On a GPU, `jit` may be recording the call that this is a part of.
        if isinstance(known, Recording) and not (device.is_gpu and device.recorder):
            made = known.replay(storages, {})
        if made is None:
            made = self._run(roots, storages, calls, key)
        forms = zip(made, self._script.forms, strict=True)
        return [stored(storage, dtype, size, device) for storage, (dtype, size) in forms]

    def _run(
        self, roots: list[Node], storages: list[Storage], calls: Sequence[Apply], key: Hashable
    ) -> list[Storage]:
        device, seen, _kept = self._device, storages, roots
        if device.without_numpy() is not device:
            seen = list(map(_Alias.of, storages))
            roots = _moved(roots, dict(zip(storages, seen, strict=True)), device.without_numpy())
        runs = self._known.get(key, 0)
        if isinstance(runs, Recording) or device.recorder:
            return self._results(roots, seen, calls)
        self._known = dict([*self._known.items(), (key, runs + 1)][-_MOST_LAYOUTS:])
        if runs + 1 not in _ATTEMPTS:
            return self._results(roots, seen, calls)
        with listening(device, recorder := Recorder(seen, _MOST_STEPS)):
            made = self._results(roots, seen, calls)
        numbers = list(map(recorder.number_of, made))
        if recorder.new_sizes.keys() >= set(numbers):
            self._known[key] = Recording.of(recorder, device, len(seen), numbers) or runs + 1
        return made

    def _results(
        self, roots: list[Node], given: list[Storage], calls: Sequence[Apply]
    ) -> list[Storage]:
        with default_device(self._device.without_numpy()):
            nodes: list[Any] = list(map(as_node, self._script.run(roots, calls)))
        taken: set[Any] = {*given, *roots}
        for at, node in enumerate(nodes):
            place = node.pointer[0] if node.pointer else node
            if place in taken or (node.pointer and not _fills_its_memory(node)):
                nodes[at] = copy(node)
            taken.add(place)
        evaluate(nodes)
        return [node.pointer[0] for node in nodes]


def _fills_its_memory(node: Any) -> bool:
    storage, offset = node.pointer
    return node.kind.is_dense and not offset and storage.nbytes < 2 * node.nbytes + _SLACK


def _is_worth_storing(node: Node) -> bool:
    """Zeros, and what a broadcast has blown up, are better computed where they are read."""
    with lock:
        sources = [different_elements(each) for each in ancestry([node]) if each.pointer]
        is_held = bool(node.args) and node.is_held()
        return is_held or node.size <= BLOWN_UP * max(sources, default=0)


def _described(roots: list[Node]) -> tuple[Hashable, list[Storage]]:
    """Return all that launches may depend on, and the memory that they read."""
    numbers: dict[Storage, int] = {}
    places: dict[Node, int] = {}
    key: list[Any] = []

    def describe(node: Node) -> None:
        if node.pointer:
            storage, offset = node.pointer
            key.append((node.kind, numbers.setdefault(storage, len(numbers)), offset))
            key.append(storage.bounds)
        else:
            key.append((node.kind, node.constants, *map(places.get, node.args)))
        places[node] = len(key)

    with lock:
        for root in roots:
            for node in [root] if root.pointer else ancestry([root]):
                describe(node)
    return tuple(key), list(numbers)


def _moved(roots: list[Node], aliases: dict[Storage, Any], device: Device) -> list[Node]:
    moved: dict[Node, Node] = {}
    with lock:
        for node in ancestry(roots):
            kind: Any = node.kind
            if node.pointer:
                # Another thread's write may just have moved it.
                alias = aliases.get(node.pointer[0]) or _Alias.of(node.pointer[0])
                moved[node] = load(kind, (alias, node.pointer[1]), device)
            else:
                args = [moved[each] for each in node.args]
                moved[node] = make(kind, *args, constants=node.constants, device=device)
    return [moved[node] for node in roots]
