"""Plan a graph once for many sizes.

A template has the compiled kernels of a graph, and a function that works out their launch integers
from the graph's sizes, or refuses if the planner would have decided otherwise for those.
"""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from .._codegen.body import launch_integer
from .._codegen.fused import Fused, Geometry
from .._codegen.ir import Target
from .._graph.kinds.loads import Load, load_kind
from .._graph.node import MOST_ELEMENTS, Node
from .._graph.sizes import Bind, Recorder
from .._graph.walk import Walk
from .._schedule import passes
from .._schedule.fusion import is_store
from .._schedule.lowering import Description
from .plans import Launch, Launches


class _Kernel(NamedTuple):
    launch: Launch
    """Without what depends on sizes."""
    results: list[int]
    fused: Fused
    integer_names: list[str]
    named_slots: tuple[str, ...]
    is_packed: bool
    geometry_of: Callable[[Sequence[int], bool], Geometry]


class Template(NamedTuple):
    bind: Bind
    """Gives for each kernel its loops' lengths, its named integers, and its bytes moved."""
    kernels: list[_Kernel]
    unstored_steps: list[int]
    target: Target

    def launches(self, graph: Walk, sizes: Sequence[int]) -> Launches | None:
        if (bound := self.bind(sizes)) is None:
            return None
        values, launches, target = iter(bound), [], self.target
        for launch, places, fused, names, slots, is_packed, geometry_of in self.kernels:
            lengths = [next(values) for _ in fused.reduced]
            own = {name: next(values) for name in names}
            own["streaming"] = next(values) >= target.streams_from
            geometry = geometry_of(lengths, is_packed)
            grids = []
            for width, integers in geometry.launches:
                integers = integers | own
                numbers = [integers.get(name) or launch_integer(integers, name) for name in slots]
                grids.append((width, struct.pack(f"{len(slots)}q", *numbers)))
            results = []
            for at in places:
                dtype, size = graph.nodes[at].dtype, graph.nodes[at].size
                results.append((at, size * dtype.itemsize, load_kind(dtype, (size,), (1,))))
            wiring = launch.name, launch.function, launch.pointers, launch.constants
            launches.append(
                Launch(*wiring, results, launch.finished, geometry.scratch_bytes, grids)
            )
        return Launches(launches, self.unstored_steps)


def make_template(
    graph: Walk, options: tuple[Any, bool], sizes: list[int], symbolic: Sequence[bool]
) -> Template:
    """Plan and compile. It holds no lock, and so works on a copy of the graph."""
    recorder = Recorder(sizes, symbolic) if any(symbolic) else None
    nodes = graph.copied(iter(recorder.sizes) if recorder else None)
    if any(node.size > MOST_ELEMENTS for node in nodes):
        largest = max(node.size for node in graph.nodes)
        raise MemoryError(f"work on {largest:,} elements is over the limit of {MOST_ELEMENTS:,}")
    device = nodes[0].device
    target = passes.target_of(device)
    planned, reasons = passes.kernels(
        nodes, graph.target_count, target, device.argument_bytes, passes.Options(*options)
    )
    functions = device.kernels([(kernel.name, kernel.program.source) for kernel in planned])
    place = {node: at for at, node in enumerate(nodes)}.__getitem__
    last_use = {
        node: at
        for at, (_, found, _) in enumerate(planned)
        for node in (*found.pointers, *found.computed)
    }
    kernels, values = [], []
    for at, ((name, found, program), function) in enumerate(zip(planned, functions, strict=True)):
        pointers, constants = list(map(place, found.pointers)), list(map(place, found.constants))
        finished = [place(node) for node, last in last_use.items() if last == at < len(planned) - 1]
        launch = Launch(name, function, pointers, constants, [], finished, 0, [])
        results = [place(node) for node in found.stored if not is_store(node)]
        names, slots = list(found.integers), program.named_slots
        geometry_of = passes.generator_of(found.fused, target).geometry_of(found.fused, target)
        kernels.append(
            _Kernel(launch, results, found.fused, names, slots, found.packed, geometry_of)
        )
        values += [*found.lengths, *found.integers.values(), _bytes_moved(found)]
    stored = {node for kernel in planned for node in kernel.description.stored}
    unstored_steps = [place(node) for node in reasons if node not in stored]
    bind = (
        recorder.function(values) if recorder else lambda given: values if given == sizes else None
    )
    return Template(bind, kernels, unstored_steps, target)


def _bytes_moved(found: Description) -> int:
    """Return what decides whether results go past the cache. What is changed in place is in it."""
    if any(map(is_store, found.stored)):
        return -1
    moved = 0
    slices: Counter[Hashable] = Counter()
    for node in found.pointers:
        if isinstance(kind := node.kind, Load) and len(kind.shape) > 1:
            # Many slices of one shape are a stencil's, and lie in the same memory.
            slices[kind.shape] += 1
            if slices[kind.shape] > 2:
                continue
        moved += 0 if _is_broadcast(node) else node.nbytes
    return moved


def _is_broadcast(node: Node) -> bool:
    return isinstance(node.kind, Load) and 0 in node.kind.strides
