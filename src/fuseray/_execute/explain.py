"""Tell which kernels would run, without compiling or running any."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from .._graph.node import Node
from .._runtime.registry import lock
from .._schedule.passes import Kernel, kernels, target_of
from .._schedule.shifted_loads import arrangement, families
from .evaluate import prepared_walk


class KernelReport(NamedTuple):
    device: str
    operations: str
    loops: str
    launches: int
    stores: list[str]
    """What it writes to memory, and why."""
    source: str


class Explanation(NamedTuple):
    """The kernels that some arrays need. It prints as a report, with the source of each."""

    kernels: list[KernelReport]

    def __repr__(self) -> str:
        count = len(self.kernels)
        lines = [f"{count} kernel{'s' * (count != 1)}"]
        for number, each in enumerate(self.kernels, 1):
            twice = ", launched twice to merge partial results" * (each.launches > 1)
            lines += ["", f"kernel {number} on {each.device}: {each.operations}"]
            lines += [f"  loops {each.loops}{twice}", *(f"  stores {text}" for text in each.stores)]
        for number, each in enumerate(self.kernels, 1):
            lines += ["", f"source of kernel {number}:", each.source]
        return "\n".join(lines)


def _report(device: str, kernel: Kernel, reasons: dict[Node, str]) -> KernelReport:
    axes = zip(kernel.description.lengths, kernel.description.fused.reduced, strict=True)
    return KernelReport(
        device,
        kernel.name,
        " x ".join(f"{length}{' (reduced)' * reduced}" for length, reduced in axes),
        len(kernel.geometry.launches),
        [
            f"{node.tag.kind} ({node.size} {node.dtype}), because {reasons[node]}"
            for node in kernel.description.stored
        ],
        kernel.program.source,
    )


def explain(nodes: Iterable[Node]) -> Explanation:
    reports = []
    with lock:
        pending = [node for node in dict.fromkeys(nodes) if node.storage is None and node.size]
        for device in dict.fromkeys(node.device for node in pending):
            targets = [node for node in pending if node.device is device]
            graph = prepared_walk(targets)
            shifts = arrangement(graph.nodes, families(graph.nodes)) if device.is_gpu else ()
            planned, reasons = kernels(graph, target_of(device), device.argument_bytes, shifts)
            for kept in graph.nodes[len(targets) : graph.target_count]:
                reasons[kept] = "an array holds it, and it would be computed again"
            reports += [_report(device.name, kernel, reasons) for kernel in planned]
    return Explanation(reports)
