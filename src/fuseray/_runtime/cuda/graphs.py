"""Start a fixed run of kernels again and again, with their arguments packed once.

The run is a CUDA graph, which starts sooner than a plain launch even if it has one kernel.
When a slot has another address than last time, only the kernels that use it are changed, which
does not affect the launches that are still queued.
"""

from __future__ import annotations

import ctypes
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ..base import GROUP_SIZE
from ..pool import Storage
from ..recorder import Step
from .context import Context
from .driver import checked, driver

_PADDING = bytes(16)


class _Kernel:
    """One launch, with memory of its own for its arguments."""

    def __init__(self, step: Any) -> None:
        self.function, self.width, values = step.work
        block = bytes(8 * len(step.places)) + values + _PADDING
        self._block = ctypes.create_string_buffer(block)
        self.addresses = (ctypes.c_uint64 * len(step.places)).from_buffer(self._block)
        self._list = ctypes.c_void_p(ctypes.addressof(self._block))
        self.arguments = ctypes.addressof(self._list)

    def parameters(self) -> Any:
        made = driver.CUDA_KERNEL_NODE_PARAMS()
        made.func, made.kernelParams = self.function.handle, self.arguments
        made.gridDimX, made.blockDimX = self.width, GROUP_SIZE
        made.gridDimY = made.gridDimZ = made.blockDimY = made.blockDimZ = 1
        return made


class _Graph:
    _graph = _ready = None

    def __init__(self, context: Context, kernels: list[_Kernel]) -> None:
        self._context = context
        self._destroyers = driver.cuGraphExecDestroy, driver.cuGraphDestroy
        self._parameters = [each.parameters() for each in kernels]
        self._graph = graph = checked(driver.cuGraphCreate(0))
        self._nodes: list[Any] = []
        for each in self._parameters:
            before = self._nodes[-1:]
            added = driver.cuGraphAddKernelNode(graph, before or None, len(before), each)
            self._nodes.append(checked(added))
        self._ready = checked(driver.cuGraphInstantiate(graph, 0))

    def __del__(self) -> None:
        if not self._context.is_forked():
            for destroy, handle in zip(self._destroyers, (self._ready, self._graph), strict=True):
                if handle is not None:
                    destroy(handle)

    def update(self, at: int) -> None:
        node, parameters = self._nodes[at], self._parameters[at]
        checked(driver.cuGraphExecKernelNodeSetParams(self._ready, node, parameters))

    def launch(self, stream: Any) -> None:
        checked(driver.cuGraphLaunch(self._ready, stream))


class Launches:
    """What `CudaDevice.prepare_launches` returns. Hold the device's lock to call it."""

    def __init__(self, device: Any, steps: Sequence[Step]) -> None:
        self._device, self._kernels = device, list(map(_Kernel, steps))
        uses = defaultdict(list)
        for at, step in enumerate(steps):
            for position, place in enumerate(step.places):
                if place:
                    uses[place[0]].append((at, self._kernels[at].addresses, position, place[1]))
        self._uses = dict(uses)
        self._addresses = dict.fromkeys(uses, -1)
        self._outdated: set[int] = set()
        """The kernels whose arguments have changed since the graph last saw them."""
        self._graph: _Graph | None = None

    def __call__(self, slots: Sequence[Storage], shifts: Mapping[int, int]) -> None:
        device, known, outdated = self._device, self._addresses, self._outdated
        for slot, before in known.items():
            address = slots[slot].address + shifts.get(slot, 0) if shifts else slots[slot].address
            if address != before:
                known[slot] = -1  # Ctrl-C may land in the loop.
                for at, addresses, position, offset in self._uses[slot]:
                    addresses[position] = address + offset
                    outdated.add(at)
                known[slot] = address
        with device.context:
            if graph := self._graph:
                for at in outdated:
                    graph.update(at)
            else:
                graph = self._graph = device.with_room(
                    lambda: _Graph(device.context, self._kernels)
                )
            outdated.clear()
            graph.launch(device.queue.stream)
