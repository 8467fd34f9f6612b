"""Run the pending work behind some nodes: walk the graph, find its plan, and launch."""

from __future__ import annotations

import time
from collections.abc import Iterable
from threading import get_ident
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._graph.batches import require_values, running_level
from .._graph.kinds.elementwise import copy
from .._graph.kinds.loads import become_load
from .._graph.kinds.updates import Store
from .._graph.node import PER_BATCH, Node, ancestry, lock
from .._graph.walk import Walk
from .._runtime import forks, tracing
from .._runtime.base import Device, Pointer
from .._runtime.pool import Storage
from .._runtime.recorder import KernelStart
from . import numpy_executor
from .extra_targets import pending_stencil_steps, recomputed_arrays
from .plan_cache import MOST_VARIANTS, launches_of, plan_of
from .plans import Launch, Launches, Plan

running_graphs: dict[int, Walk] = {}
"""The graph that each thread is working on."""
forks.in_child(running_graphs.clear)


def evaluate(nodes: Iterable[Node], is_cut: bool = False) -> None:
    """Start computing the nodes. Each is then a load, unless it stands for a batch's items."""
    targets: list[Node] = []
    elsewhere = []
    for node in nodes:
        if node.pointer or (node.depth >= PER_BATCH and node.size and running_level(node)):
            continue
        if not node.size:
            _set_result(node, node.device.upload(np.empty(0)))
        elif targets and node.device is not targets[0].device:
            elsewhere.append(node)
        else:
            targets.append(node)
    if targets:
        run(list(dict.fromkeys(targets)) if len(targets) > 1 else targets, None, is_cut)
    if elsewhere:
        evaluate(elsewhere, is_cut)


def run(
    targets: list[Node],
    destination: Pointer | None = None,
    is_cut: bool = False,
    may_compile: bool = True,
) -> None:
    """Compute distinct nodes of one device. If the first is a `Store`, it has a destination.

    This is the one place that chooses between NumPy and kernels for a graph.
    """
    thread, device = get_ident(), targets[0].device
    try:
        if not (graph := _start_walk(thread, targets)):
            return
        if graph.seen:
            graph = _with_more(graph, recomputed_arrays(graph))
        plan = plan_of(graph)
        if plan.summaries:
            held = [graph.nodes[at] for at in plan.summaries if graph.nodes[at].is_held()]
            plan = plan_of(graph := _with_more(graph, held))
            del held
        if plan.has_updates and not is_cut:
            plan = plan_of(graph := _with_more(graph, pending_stencil_steps(graph)))
        while plan.first_steps:
            targets = graph.nodes[: graph.target_count]
            early = [graph.nodes[at] for at in plan.first_steps]
            graph.forget()
            del graph
            run(early, is_cut=True)
            del early
            if not (graph := _start_walk(thread, targets)):
                return
            plan = plan_of(graph)
        by_numpy = plan.has_numpy and plan.largest < device.eager_below
        found = None
        if not by_numpy and (may_compile or not _may_use_numpy(plan, device)):
            found = plan.usual or launches_of(graph, plan, joins_steps=True, is_cut=is_cut)
        if found and found.unstored_steps:
            graph, found = _with_held_steps(graph, plan, found, is_cut)
        if found:
            return _launch(graph, found.launches, device, destination)
        if by_numpy or _may_use_numpy(plan, device):
            return _run_with_numpy(graph, destination)
        targets = graph.nodes[: graph.target_count]
    finally:
        # Unlike a call, this statement cannot be interrupted.
        if thread in running_graphs:
            del running_graphs[thread]  # noqa: RUF051
    del graph
    _run_one_by_one(targets, destination)


def _may_use_numpy(plan: Plan, device: Device) -> bool:
    """A kernel adds in another order than NumPy, and a sum is not to change from call to call."""
    return bool(device.eager_below) and plan.has_numpy and not plan.has_reductions


def _with_more(graph: Walk, targets: list[Node]) -> Walk:
    return (
        targets and _start_walk(get_ident(), graph.nodes[: graph.target_count] + targets)
    ) or graph


def _with_held_steps(
    graph: Walk, plan: Plan, found: Launches, is_cut: bool
) -> tuple[Walk, Launches | None]:
    """A step of a stencil that an array holds has to be stored after all."""
    held = tuple([at for at in found.unstored_steps if graph.nodes[at].is_held()])
    if not held:
        return graph, found
    if joins_steps := held in plan.held_steps or len(plan.held_steps) < MOST_VARIANTS:
        plan.held_steps.add(held)
        plan = plan_of(graph := _with_more(graph, [graph.nodes[at] for at in held]))
    return graph, launches_of(graph, plan, joins_steps, is_cut)


def _start_walk(thread: int, targets: list[Node]) -> Walk | None:
    """Walk the targets that no other thread has finished meanwhile."""
    with lock:
        if len(targets) > 1 or targets[0].pointer:
            targets = [node for node in targets if node.pointer is None]
        if not targets:
            return None
        graph = running_graphs[thread] = Walk(targets)
    return graph


def wait_for_readers(storage: Storage) -> None:
    """Wait for the graphs that other threads have walked by now, as long as they read a storage."""
    for thread, graph in list(running_graphs.items()):
        while (
            thread != get_ident()
            and running_graphs.get(thread) is graph
            and any(pointer and pointer[0] is storage for pointer in graph.pointers)
        ):
            time.sleep(2e-5)


def _set_result(node: Node, storage: Storage) -> None:
    with lock:
        if node.pointer is None:
            become_load(node, (storage, 0))


def _launch(graph: Walk, launches: list[Launch], device: Device, destination: Any) -> None:
    nodes, pointers, graph.seen = graph.nodes, graph.pointers, []
    for launch in launches:
        if device.is_gpu:
            with device.lock:
                _start(launch, nodes, pointers, device, destination)
        else:
            _start(launch, nodes, pointers, device, destination)
        with lock:
            for at, _, kind in launch.results:
                if nodes[at].pointer is None:
                    become_load(nodes[at], pointers[at], kind)
        # Letting go here frees each intermediate as soon as its last reader has run.
        for at in launch.finished:
            nodes[at] = pointers[at] = None


def _start(
    launch: Launch, nodes: list[Node], pointers: list[Any], device: Device, destination: Any
) -> None:
    for at, nbytes, _ in launch.results:
        pointers[at] = device.pool.take(nbytes), 0
    given, constants = [], b""
    for at in launch.pointers:
        given.append(pointers[at] or destination)
    for at in launch.constants:
        constants += nodes[at].constants
    if device.order:
        for pointer in given:
            device.order.use(pointer[0], writes=pointer is destination)
    given.append((device.pool.take(launch.scratch_bytes), 0) if launch.scratch_bytes else None)
    for width, integers in launch.grids:
        if tracing.active:
            tracing.note("launches", launch.name)
        device.launch(launch.function, width, given, constants + integers)
        if recorder := device.recorder:
            outputs = [pointers[at] for at, _, _ in launch.results]
            written = [x[0] for x in given if x and (x is destination or x in outputs)]
            written += [given[-1][0]] if launch.scratch_bytes else []
            start = KernelStart(launch.function, width, constants + integers)
            recorder.note_launch(launch.name, start, given, written)


def _run_with_numpy(graph: Walk, destination: Pointer | None) -> None:
    for node, values in zip(graph.nodes, numpy_executor.compute(graph, destination), strict=False):
        if not isinstance(node.kind, Store):
            _set_result(node, node.device.upload(values))


def _run_one_by_one(targets: list[Node], destination: Pointer | None) -> None:
    """Use NumPy or a kernel for each node. There are few such kernels, whatever the program."""
    if recorder := targets[0].device.recorder:
        recorder.spoil()  # A later call will have fused kernels.
    with lock:
        pending = [node for node in reversed(ancestry(targets)) if node.pointer is None]
    while pending:
        node = pending.pop()
        if not isinstance(node.kind, Store):
            run([node], may_compile=False)
    if destination:
        run(targets[:1], destination, may_compile=False)


def dense_pointer(node: Node) -> Pointer:
    """Return where the node's values lie side by side."""
    require_values(node)
    while True:
        with lock:
            if node.pointer and node.kind.is_dense:  # type: ignore[attr-defined]
                return node.pointer
        node = copy(node) if node.pointer else node
        evaluate([node])


def to_host(node: Node) -> NDArray[Any]:
    """Return the node's values as a new flat NumPy array."""
    return node.device.download(dense_pointer(node), node.size, node.dtype)


def small_values(node: Node) -> NDArray[Any]:
    """Like `to_host`, for a node that `is_small` and that no array holds."""
    thread = get_ident()
    try:
        with lock:
            graph = running_graphs[thread] = Walk([node])
        if node.size and plan_of(graph).has_numpy:
            return numpy_executor.compute(graph)[0].copy()
    finally:
        # Unlike a call, this statement cannot be interrupted.
        if thread in running_graphs:
            del running_graphs[thread]  # noqa: RUF051
    return to_host(node)
