"""From a graph to a list of launches."""

from __future__ import annotations

import struct
from collections import Counter
from functools import cache
from typing import NamedTuple

from .._codegen.body import launch_integer
from .._codegen.cpu import loop_nest as schedule_cpu
from .._codegen.cpu import stencil as stencil_cpu
from .._codegen.fused import Geometry
from .._codegen.gpu import loop_nest as schedule_gpu
from .._codegen.gpu import stencil as stencil_gpu
from .._codegen.ir import Target
from .._codegen.render.program import Program, render
from .._execute.plan_cache import Call, Launches
from .._graph.node import MOST_ELEMENTS, Node
from .._graph.walk import Walk
from .._runtime.base import Device
from .._runtime.kernel_cache import Memo
from .fusion import ROOMY_BUDGET, group
from .loop_nests import describe
from .lowering import Description, Stored
from .shifted_loads import Arrangement
from .stencil_pipelining import joined

_OPENCL_SOURCE = 200_000
"""PoCL keeps each value of each item on a thread's stack, which half as much again overflows."""
_LEAST_BUDGET = 16
_programs: Memo[Program] = Memo(1024)


class Kernel(NamedTuple):
    """A kernel as planned, before anything is compiled."""

    name: str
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


def _kernel(found: Description, target: Target) -> Kernel:
    fused = found.fused
    if fused.stages:
        schedule = stencil_gpu if target.is_gpu else stencil_cpu
    else:
        schedule = schedule_gpu if target.is_gpu else schedule_cpu
    key = (target, fused)
    program = _programs.get(key) or _programs.put(key, render(schedule.build(fused, target)))
    geometry = schedule.geometry(fused, found.lengths, found.packed, target)
    return Kernel(_name(found), found, program, geometry)


def _name(description: Description) -> str:
    kinds = [node.tag.kind for node in reversed(description.computed)]
    distinct = [kind for kind in dict.fromkeys(kinds) if kind != "view"]
    return ", ".join(distinct[:6] + ["..."] * (len(distinct) > 6))


def kernels(
    graph: Walk,
    target: Target,
    argument_bytes: int,
    shifts: Arrangement = (),
    joins_steps: bool = True,
) -> tuple[list[Kernel], dict[Node, str]]:
    """Return the kernels that compute a graph, and why each node that they store is stored."""
    ordered, targets = _operands_first(graph), graph.nodes[: graph.target_count]
    nodes = graph.nodes
    slices = {
        nodes[at]: (nodes[first], far // nodes[at].dtype.itemsize) for at, first, far in shifts
    }
    budget = argument_bytes // 8 * 3 // 4

    def fits(kernel: Kernel) -> bool:
        is_bulky = target.language == "opencl" and len(kernel.program.source) > _OPENCL_SOURCE
        can_shrink = budget >= _LEAST_BUDGET
        return kernel.program.argument_bytes <= argument_bytes and not (is_bulky and can_shrink)

    while True:
        groups, reasons = group(ordered, targets, budget)
        stored = Stored(reasons, slices)
        described = [
            describe(each, stored, target.is_gpu, budget >= ROOMY_BUDGET) for each in groups
        ]
        planned = []
        for found, parts in (
            joined(groups, described, stored, set(targets), target)
            if joins_steps
            else [(each, [each]) for each in described]
        ):
            kernel = _kernel(found, target)
            planned += [kernel] if fits(kernel) else [_kernel(part, target) for part in parts]
        if all(map(fits, planned)):
            return planned, reasons
        if not budget:
            raise ValueError("an operation has more axes than this device's kernels can take")
        # The scheduler only estimates arguments: many axes take more than it reckons.
        budget //= 2


def _is_streaming(found: Description, target: Target) -> bool:
    """Tell whether results should go past the cache. What is changed in place is there already."""
    broadcast = (node for node in found.pointers if 0 in getattr(node.tag, "strides", ()))
    moved = sum(node.nbytes for node in {*found.pointers}.difference(broadcast))
    is_in_place = any(node.tag.kind == "write" for node in found.stored)
    return moved >= target.streams_from and not is_in_place


def prepare(graph: Walk, shifts: Arrangement, joins_steps: bool) -> Launches:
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
    target = target_of(device)
    planned, reasons = kernels(graph, target, device.argument_bytes, shifts, joins_steps)
    functions = device.kernels([(kernel.name, kernel.program.source) for kernel in planned])
    for kernel, function in zip(reversed(planned), reversed(functions), strict=True):
        found, names = kernel.description, kernel.program.named_slots
        used = {*found.pointers, *found.computed}
        launches, streaming = [], {"streaming": _is_streaming(found, target)}
        for width, sizes in kernel.geometry.launches:
            integers = found.integers | sizes | streaming
            values = [launch_integer(integers, name) for name in names]
            launches.append((width, struct.pack(f"{len(names)}q", *values)))
        prepared.append(
            Call(
                kernel.name,
                function,
                [positions[node] for node in found.pointers],
                [scalar_positions[operand] for operand in found.scalars],
                kernel.geometry.scratch_bytes,
                launches,
                [positions[node] for node in used - needed_later],
            )
        )
        needed_later |= used
    stored = {node for kernel in planned for node in kernel.description.stored}
    return Launches(prepared[::-1], [positions[node] for node in reasons if node not in stored])
