"""Draws that NumPy makes on the host, and that are then copied to the device."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._array import Array, cells
from .._array.creation import asarray
from .._runtime.registry import get_device
from .._runtime.tracing import note


def drawn_on_host(draw: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a method of a NumPy generator so that it takes and returns fuseray's arrays."""

    @functools.wraps(draw)
    def wrapped(*args: Any, device: Any = None, **options: Any) -> Any:
        given = [each for each in (*args, *options.values()) if isinstance(each, Array)]
        place = get_device(device or cells.common_device(given))
        copies = {id(each): np.array(each) for each in given}
        if place.is_gpu:
            note("host_fallbacks", f"random {draw.__name__}")
        drawn = draw(
            *(copies.get(id(each), each) for each in args),
            **{name: copies.get(id(each), each) for name, each in options.items()},
        )
        changed = (
            [*args, *options.values()][0] if draw.__name__ == "shuffle" else options.get("out")
        )
        if isinstance(changed, Array):
            changed[...] = copies[id(changed)]
            return drawn if drawn is None else changed
        is_numeric = isinstance(drawn, np.ndarray) and drawn.dtype.kind in "biufc"
        return asarray(drawn, device=place) if is_numeric else drawn

    return wrapped


class HostDraws:
    """Offers the methods of a NumPy generator."""

    _NOT_DRAWS = ("seed", "get_state", "set_state", "bytes")

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._generator, name)
        return drawn_on_host(found) if callable(found) and name not in self._NOT_DRAWS else found


class HostGenerator(HostDraws):
    """A `Generator` on one of NumPy's bit generators."""

    def __init__(self, bit_generator: np.random.BitGenerator) -> None:
        super().__init__(np.random.Generator(bit_generator))

    def spawn(self, n_children: int) -> list[HostGenerator]:
        return [HostGenerator(child) for child in self.bit_generator.spawn(n_children)]


class RandomState(HostDraws):
    """NumPy's legacy generator, with its methods and its streams."""

    def __init__(self, seed: Any = None) -> None:
        super().__init__(np.random.RandomState(seed))
