"""cuFFT, with a bounded cache of plans. Their work areas come from the pool, call by call.

Data is row-major and dense, and sizes have 64 bits. Real data must be aligned as complex is. A
transform to real data overwrites its input, which must be Hermitian; the others leave theirs alone.
"""

from __future__ import annotations

import math
from collections import OrderedDict
from typing import Any

from ..base import Buffer
from .calls import repeatable
from .nvidia import DATA_TYPES, bindings


class Routines:
    def __init__(self, device: Any) -> None:
        self.device, self._api = device, bindings("cuFFT", "cufft")
        self.plans: OrderedDict[tuple[Any, ...], tuple[int, int]] = OrderedDict()

    def close(self) -> None:
        self._trim(0)

    def _trim(self, keep: int) -> None:
        if len(self.plans) > keep:
            self.device.synchronize()
        while len(self.plans) > keep:
            self._api.destroy(self.plans.popitem(last=False)[1][0])

    @repeatable
    def _plan(
        self, lengths: tuple[int, ...], count: int, source: Any, target: Any
    ) -> tuple[int, int]:
        plan = self._api.create()
        try:
            self._api.set_auto_allocation(plan, 0)
            layouts = [(0, 1, 0, DATA_TYPES[dtype]) for dtype in (source, target)]
            execution = DATA_TYPES[source if source.kind == "c" else target]
            work_bytes = self._api.xt_make_plan_many(
                plan, len(lengths), list(lengths), *layouts[0], *layouts[1], count, execution
            )
            self._api.set_stream(plan, self.device.stream)
        except BaseException:
            self._api.destroy(plan)
            raise
        return plan, work_bytes

    def transform(self, out: Buffer, x: Buffer, rank: int, inverse: bool, most_plans: int) -> None:
        """Transform up to three last axes, with no scaling. A real result overwrites `x`."""
        lengths = (out if x.dtype.kind == "c" else x).shape[-rank:]
        key = (lengths, math.prod(x.shape[:-rank]), x.dtype, out.dtype)
        plan, work_bytes = self.plans[key] = self.plans.get(key) or self._plan(*key)
        self.plans.move_to_end(key)
        work = self.device.pool.take(work_bytes)
        # A plan has all the memory that it needs.
        with self.device.context:
            self._api.set_work_area(plan, work.address)
            self._api.xt_exec(plan, x.address, out.address, 1 if inverse else -1)
            self._trim(most_plans)
