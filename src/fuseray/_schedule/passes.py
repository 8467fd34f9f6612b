"""The passes from a graph to kernels, in their order.

| Pass | File | Gives |
|---|---|---|
| fusion | `fusion.py` | groups of nodes, each for one kernel |
| lowering | `loop_nests.py`, `lowering.py` | each group's loops, and the steps inside them |
| stencil pipelining | `stencil_pipelining.py` | one kernel for several steps of a stencil |
| code generation | `_codegen/cpu`, `_codegen/gpu` | the IR, with lanes and threads |
| rendering | `_codegen/render` | source text |

Sizes may be symbolic. None reaches the IR, but for the length of an axis that is written out.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache
from types import ModuleType
from typing import NamedTuple

from .._codegen.cpu import loop_nest as cpu_loops
from .._codegen.cpu import stencil as cpu_stencil
from .._codegen.fused import Fused
from .._codegen.gpu import loop_nest as gpu_loops
from .._codegen.gpu import stencil as gpu_stencil
from .._codegen.ir import Target
from .._codegen.render.program import Program, render
from .._codegen.verify import is_verifying
from .._graph.node import Node
from .._graph.sizes import fixed
from .._graph.verify import verify_graph
from .._runtime.base import Device
from .._runtime.kernel_cache import Memo
from .fusion import ROOMY_BUDGET, group, verify_groups
from .loop_nests import describe_all
from .lowering import Description, Stored
from .shifted_loads import Arrangement
from .stencil_pipelining import joined

_OPENCL_SOURCE = 200_000
"""PoCL keeps each value of each item on a thread's stack, which half as much again overflows."""
_LEAST_BUDGET = 16
_NAMED_OPERATIONS = 6
_programs: Memo[Program] = Memo(1024)


class Kernel(NamedTuple):
    """A kernel as planned, before anything is compiled."""

    name: str
    description: Description
    program: Program


class Options(NamedTuple):
    shifts: Arrangement = ()
    joins_steps: bool = True


@cache
def target_of(device: Device) -> Target:
    return Target(device.language, has_float64=device.has_float64, **device.code_options())


def generator_of(fused: Fused, target: Target) -> ModuleType:
    """Return the module whose `build` gives a kernel's IR, and whose `geometry_of` its launches."""
    if fused.stages:
        return gpu_stencil if target.is_gpu else cpu_stencil
    return gpu_loops if target.is_gpu else cpu_loops


def kernels(
    nodes: Sequence[Node], target_count: int, target: Target, argument_bytes: int, options: Options
) -> tuple[list[Kernel], dict[Node, str]]:
    """Return the kernels for the first nodes of a walk, and why each stored node is stored."""
    ordered, targets = _operands_first(nodes), nodes[:target_count]
    slices = {
        nodes[at]: (nodes[first], distance // nodes[at].dtype.itemsize)
        for at, first, distance in options.shifts
    }
    budget = argument_bytes // 8 * 3 // 4

    def fits(kernel: Kernel) -> bool:
        is_bulky = target.language == "opencl" and len(kernel.program.source) > _OPENCL_SOURCE
        can_shrink = budget >= _LEAST_BUDGET
        return kernel.program.argument_bytes <= argument_bytes and not (is_bulky and can_shrink)

    if is_verifying():
        verify_graph(targets)
    while True:
        groups, reasons = group(ordered, targets, budget)
        if is_verifying():
            verify_groups(groups, targets)
        stored = Stored(reasons, slices)
        groups, lowered = describe_all(groups, stored, target.is_gpu, budget >= ROOMY_BUDGET)
        pipelined = (
            joined(groups, lowered, stored, set(targets), target)
            if options.joins_steps
            else [(each, [each]) for each in lowered]
        )
        planned = []
        for whole, parts in pipelined:
            kernel = _generated(whole, target)
            planned += [kernel] if fits(kernel) else [_generated(part, target) for part in parts]
        if all(map(fits, planned)):
            return planned, reasons
        if not budget:
            raise ValueError("an operation has more axes than this device's kernels can take")
        # Fusion only estimates arguments: many axes take more than it reckons.
        budget //= 2


def _operands_first(nodes: Sequence[Node]) -> list[Node]:
    """Order nodes by their structure alone, so that equal graphs get equal kernels."""
    readers = Counter(arg for node in nodes for arg in node.args)
    ordered = [node for node in nodes if not readers[node]]
    for node in ordered:
        for arg in node.args:
            readers[arg] -= 1
            if not readers[arg]:
                ordered.append(arg)
    return ordered[::-1]


def _generated(description: Description, target: Target) -> Kernel:
    fused = fixed(description.fused)
    program = _programs.get((target, fused))
    if program is None:
        builder = generator_of(fused, target).build(fused, target)
        program = _programs.put((target, fused), render(builder))
    names = dict.fromkeys(node.kind.name for node in reversed(description.computed))
    names.pop("view", None)
    shown = [*names][:_NAMED_OPERATIONS] + ["..."] * (len(names) > _NAMED_OPERATIONS)
    return Kernel(", ".join(shown), description._replace(fused=fused), program)
