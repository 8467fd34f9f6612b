"""Show each stage from a graph to its kernels, without compiling or running any."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from .._codegen.ir import Target
from .._codegen.printing import format_fused, format_ir
from .._graph.node import PER_BATCH, Node, lock
from .._graph.printing import format_graph
from .._graph.walk import Walk
from .._schedule.passes import Kernel, Options, generator_of, kernels, target_of
from .._schedule.shifted_loads import arrangement
from .extra_targets import recomputed_arrays
from .plans import Plan


class KernelReport(NamedTuple):
    device: str
    operations: str
    loops: str
    launches: int
    stores: list[str]
    """What it writes to memory, and why."""
    source: str
    steps: str
    """What it computes for each element."""
    ir: str
    """The same with its loops, lanes and threads."""


class Explanation(NamedTuple):
    """The kernels that some arrays need. It prints as a report, with the source of each."""

    kernels: list[KernelReport]
    graph: str
    """The pending nodes, one a line."""

    def __repr__(self) -> str:
        count = len(self.kernels)
        lines = [f"{count} kernel{'s' * (count != 1)}"]
        for number, each in enumerate(self.kernels, 1):
            twice = ", launched twice to merge partial results" * (each.launches > 1)
            lines += ["", f"kernel {number} on {each.device}: {each.operations}"]
            lines += [f"  loops {each.loops}{twice}", *(f"  stores {text}" for text in each.stores)]
        lines += ["", "graph:", self.graph] * bool(self.graph)
        for number, each in enumerate(self.kernels, 1):
            lines += ["", f"source of kernel {number}:", each.source]
        return "\n".join(lines)


def _report(device: str, kernel: Kernel, target: Target, reasons: dict[Node, str]) -> KernelReport:
    found = kernel.description
    fused, generator = found.fused, generator_of(found.fused, target)
    axes = zip(found.lengths, fused.reduced, strict=True)
    return KernelReport(
        device,
        kernel.name,
        " x ".join(f"{length}{' (reduced)' * reduced}" for length, reduced in axes),
        len(generator.geometry_of(fused, target)(found.lengths, found.packed).launches),
        [f"{x.kind.name} ({x.size} {x.dtype}), because {reasons[x]}" for x in found.stored],
        kernel.program.source,
        format_fused(fused),
        format_ir(generator.build(fused, target)),
    )


def explain(nodes: Iterable[Node]) -> Explanation:
    with lock:
        pending = [node for node in dict.fromkeys(nodes) if node.pointer is None and node.size]
        text = format_graph(pending)
    reports = []
    for device in dict.fromkeys(node.device for node in pending):
        with lock:
            targets = [x for x in pending if x.device is device and x.pointer is None]
            # What differs from item to item under vmap has no kernels until it is batched.
            if not (targets := [node for node in targets if node.depth < PER_BATCH]):
                continue
            (graph := Walk(targets)).forget()
            (graph := Walk(targets + recomputed_arrays(graph))).forget()
        copies, target = graph.copied(), target_of(device)
        options = Options(arrangement(graph.pointers, Plan(graph).alike_loads))
        planned, reasons = kernels(
            copies, graph.target_count, target, device.argument_bytes, options
        )
        for kept in copies[len(targets) : graph.target_count]:
            reasons[kept] = "an array holds it, and it would be computed again"
        reports += [_report(device.name, kernel, target, reasons) for kernel in planned]
    return Explanation(reports, text)
