"""From a graph to a list of launches."""

from __future__ import annotations

import struct
from collections import Counter
from functools import cache
from typing import NamedTuple

from .._compiler import schedule_cpu, schedule_gpu
from .._compiler.body import launch_integer
from .._compiler.fused import Fused, Geometry
from .._compiler.ir import Target
from .._compiler.render import Program, render
from .._devices.base import Device
from .._devices.kernel_cache import Memo
from .describe import Description, describe
from .grouping import Group, group
from .node import MOST_ELEMENTS, Node
from .walk import Stage, Walk

_programs: Memo[Program] = Memo(1024)


class Kernel(NamedTuple):
    """A kernel as planned, before anything is compiled."""

    name: str
    group: Group
    description: Description
    program: Program
    geometry: Geometry


@cache
def target_of(device: Device) -> Target:
    return Target(device.language, has_float64=device.has_float64, **device.code_options())


def _operands_first(graph: Walk) -> list[Node]:
    waiting = Counter(arg for node in graph.nodes for arg in node.operands())
    ordered = [node for node in graph.nodes if not waiting[node]]
    for node in ordered:
        for arg in node.operands():
            waiting[arg] -= 1
            if not waiting[arg]:
                ordered.append(arg)
    return ordered[::-1]


def program_for(fused: Fused, target: Target) -> Program:
    schedule = schedule_gpu if target.is_gpu else schedule_cpu
    key = (target, fused)
    return _programs.get(key) or _programs.put(key, render(schedule.build(fused, target)))


def _name(description: Description) -> str:
    kinds = [node.tag.kind for node in reversed(description.computed)]
    distinct = [kind for kind in dict.fromkeys(kinds) if kind != "view"]
    return ", ".join(distinct[:6] + ["..."] * (len(distinct) > 6))


def kernels(
    graph: Walk, target: Target, argument_bytes: int
) -> tuple[list[Kernel], dict[Node, str]]:
    """Return the kernels that compute a graph, and why each node that they store is stored."""
    schedule = schedule_gpu if target.is_gpu else schedule_cpu
    ordered = _operands_first(graph)
    budget = argument_bytes // 8 * 3 // 4
    while True:
        groups, reasons = group(ordered, graph.nodes[: graph.target_count], budget)
        planned = []
        for each in groups:
            found = describe(each, reasons, target.is_gpu)
            geometry = schedule.geometry(found.fused, found.lengths, found.packed, target)
            planned.append(
                Kernel(_name(found), each, found, program_for(found.fused, target), geometry)
            )
        if all(kernel.program.argument_bytes <= argument_bytes for kernel in planned):
            return planned, reasons
        if not budget:
            raise ValueError("an operation has more axes than this device's kernels can take")
        # The scheduler only estimates arguments: many axes take more than it reckons.
        budget //= 2


def prepare(graph: Walk) -> list[Stage]:
    device = graph.nodes[0].device
    if (largest := max(node.size for node in graph.nodes)) > MOST_ELEMENTS:
        raise MemoryError(f"work on {largest:,} elements is over the limit of {MOST_ELEMENTS:,}")
    positions = {node: position for position, node in enumerate(graph.nodes)}
    operands = [
        (node, at)
        for node in graph.nodes
        for at, arg in enumerate(node.args)
        if isinstance(arg, bytes)
    ]
    scalar_positions = {operand: position for position, operand in enumerate(operands)}
    prepared, needed_later = [], set[Node]()
    for kernel in reversed(kernels(graph, target_of(device), device.argument_bytes)[0]):
        found, names = kernel.description, kernel.program.named_slots
        used = {*found.pointers, *found.computed}
        launches = []
        for width, sizes in kernel.geometry.launches:
            integers = found.integers | sizes
            values = [launch_integer(integers, name) for name in names]
            launches.append((width, struct.pack(f"{len(names)}q", *values)))
        prepared.append(
            Stage(
                kernel.name,
                device.kernel(kernel.name, kernel.program.source),
                [positions[node] for node in found.pointers],
                [scalar_positions[operand] for operand in found.scalars],
                kernel.geometry.scratch_bytes,
                launches,
                [positions[node] for node in used - needed_later],
            )
        )
        needed_later |= used
    return prepared[::-1]
