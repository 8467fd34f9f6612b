"""Take the steps of an iterative method, on a GPU with no wait in each.

A step is written once, on vectors and on *numbers*. On the CPU those are Python's, and a step that
has reached a verdict ends at once. On a GPU they are 0-d arrays, and the host asks for the verdict
only now and then. So there a step has to leave `x` and the verdict alone once there is one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ..._array import Array
from ..._array.creation import full
from ..._array.operators import select
from ..._array.replays import Replayer
from ..._control.evaluation import eval
from ..._control.transfers import download, pinned_empty
from ..._numpy import ufuncs
from ..._numpy.products.tensors import vdot
from ._vectors import dots

State = TypeVar("State", bound=tuple[Any, ...])

RUNNING, SOLVED, DIVERGED = 0, 1, 2
"""Verdicts. A method may have others, which are negative."""
_STEPS_AT_ONCE = 8

_replayer = Replayer()


class HostNumbers:
    dots = staticmethod(dots)
    sqrt: Any = staticmethod(math.sqrt)
    hypot: Any = staticmethod(math.hypot)
    maximum: Any = staticmethod(max)
    minimum: Any = staticmethod(min)

    def start(self, number: Any, is_real: bool = True) -> Any:
        return number

    def where(self, condition: Any, chosen: Any, other: Any) -> Any:
        return chosen if condition else other

    def ratio(self, is_wanted: Any, above: Any, below: Any) -> Any:
        """Divide, or else give zero."""
        return (above / below if below else math.nan) if is_wanted else 0.0

    def times(self, number: Any, vector: Array) -> Array:
        return number * vector

    def has_ended(self, verdict: Any) -> bool:
        """Tell whether it is known by now that there is a verdict."""
        return bool(verdict)


class DeviceNumbers(HostNumbers):
    """Like Python's, they have double precision, if the device has that."""

    sqrt, hypot, maximum, minimum = ufuncs.sqrt, ufuncs.hypot, ufuncs.maximum, ufuncs.minimum

    def __init__(self, like: Array) -> None:
        self._device = like.device
        self._real = np.dtype(np.float64 if like.device.has_float64 else np.float32)
        self._dtype = np.result_type(self._real, like.dtype)
        self._waiting: list[Any] = []
        """Inner products are started with the factor that is made of them, and share its kernel."""

    def dots(self, *pairs: tuple[Array, Array], store: Any = ()) -> list[Any]:
        products = [vdot(a, b) for a, b in pairs]
        self._waiting += products, pairs, store
        return [each.astype(self._dtype, copy=False) for each in products]

    def start(self, number: Any, is_real: bool = True) -> Any:
        dtype = np.int64 if type(number) is int else self._real if is_real else self._dtype
        return full((), number, dtype, device=self._device)[()]

    def where(self, condition: Any, chosen: Any, other: Any) -> Any:
        result = select(condition, chosen, other)
        return result if result.ndim else result[()]

    def ratio(self, is_wanted: Any, above: Any, below: Any) -> Any:
        return self.where(is_wanted, above / below, 0)

    def times(self, number: Any, vector: Array) -> Array:
        narrow = vector.dtype if number.dtype.kind == "c" else np.finfo(vector.dtype).dtype
        factor = number.astype(narrow, copy=False)
        if self._waiting:
            self.evaluate(factor)
        return factor * vector

    def evaluate(self, *arrays: Array) -> None:
        waiting, self._waiting = self._waiting, []
        eval(arrays, waiting)

    def has_ended(self, verdict: Any) -> bool:
        return False


def take_steps(
    numbers: DeviceNumbers,
    step: Callable[[State], State],
    state: State,
    most: int,
    key: Hashable,
    inputs: Sequence[Array] | None,
) -> tuple[State, int, int]:
    """Go on until the last of the state is a verdict.

    Return the state, the verdict and the number of steps. If the steps are pure, `key` and `inputs`
    are all else that they depend on, and their launches are replayed.
    """
    taken, verdict, asked = 0, RUNNING, None
    numbers.evaluate(*state)
    answer = pinned_empty((), np.int64, device=state[0].device)
    while taken < most and not verdict:
        count = min(_STEPS_AT_ONCE, most - taken)
        work = partial(_repeated, numbers, step, state, count)
        state = work() if inputs is None else _replayer.run((key, count), [*state, *inputs], work)
        taken += count
        # The answer is awaited one round later, so that the device has work meanwhile.
        if asked:
            asked.synchronize()
            verdict, asked = int(answer), None
        elif taken < most:
            asked = download(state[-1], answer)
    return state, verdict or int(state[-1]), taken


def _repeated(
    numbers: DeviceNumbers, step: Callable[[State], State], state: State, count: int
) -> State:
    for _ in range(count):
        state = step(state)
    numbers.evaluate(*state)
    return state
