"""Start recorded kernels one after another, with all their arguments laid out beforehand."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..pool import Storage
from ..recorder import Step
from .workers import Workers


class Launches:
    def __init__(self, workers: Workers, steps: Sequence[Step]) -> None:
        self._workers, starts = workers, list[Any](step.work for step in steps)
        self._kernels = [(each.function, each.width) for each in starts]
        blocks = [
            np.array([x[1] if x else 0 for x in step.places], np.int64).tobytes() + start.values
            for step, start in zip(steps, starts, strict=True)
        ]
        self._words = np.frombuffer(b"".join(blocks), np.int64)
        """All arguments, with offsets in the place of addresses."""
        self._firsts = np.array([0, *itertools.accumulate(map(len, blocks[:-1]))])
        pointers = [
            (first // 8 + at, place[0])
            for first, step in zip(self._firsts.tolist(), steps, strict=True)
            for at, place in enumerate(step.places)
            if place
        ]
        self._pointers, numbers = np.array(pointers, np.intp).reshape(-1, 2).T
        slots, self._slot_of_each = np.unique(numbers, return_inverse=True)
        self._slots: list[int] = slots.tolist()

    def __call__(self, slots: Sequence[Storage], shifts: Mapping[int, int]) -> None:
        # A kernel counts its claimed tasks in its arguments, so each run needs a copy.
        words, run = self._words.copy(), self._workers.run
        addresses = np.array([slots[n].address + shifts.get(n, 0) for n in self._slots], np.int64)
        words[self._pointers] += addresses[self._slot_of_each]
        places = (self._firsts + words.ctypes.data).tolist()
        for (kernel, width), arguments in zip(self._kernels, places, strict=True):
            if width > 1:
                run(kernel, arguments, width)
            else:
                kernel.call(arguments)
