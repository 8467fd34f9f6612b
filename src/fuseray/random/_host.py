"""Draws that NumPy makes on the host, and that are then copied to the device."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from .._array import Array, cells
from .._array.batching import for_each_item
from .._array.core import SequenceLike
from .._array.interop.dispatch import on_copies
from .._docstrings import link
from .._graph import batches
from .._graph.node import serials
from .._graph.typed_ops import DTYPES
from .._numpy.delegation import taken_over
from .._runtime.base import Device
from .._runtime.registry import get_device
from .._runtime.tracing import note
from ._like_numpy import LikeNumPys

_NUMBERS = frozenset({int, float})


def draw_on_host(
    draw: Callable[..., Any], since: int, /, *args: Any, device: Any = None, **options: Any
) -> Any:
    """Call a method of a NumPy generator with fuseray's arrays, and return one for an array.

    `since` is the serial number at which the generator was seeded.
    """
    given = [each for each in (*args, *options.values()) if isinstance(each, Array)]
    place = get_device(device or cells.common_device(given))
    if any(batch.first_serial > since for batch in batches.this_thread.batches):
        return for_each_item(partial(_draw_for_items, draw, args, options, place), since)
    copies = {id(each): np.array(each) for each in given}
    drawn = draw(
        *(copies.get(id(each), each) for each in args),
        **{name: copies.get(id(each), each) for name, each in options.items()},
    )
    changed = [*args, *options.values()][0] if draw.__name__ == "shuffle" else options.get("out")
    if isinstance(changed, Array):
        changed[...] = copies[id(changed)]
    brought = _brought(draw, drawn if changed is None else None, place)
    return brought if changed is None or drawn is None else changed


def _draw_for_items(
    draw: Callable[..., Any], args: Any, options: Any, device: Device, items: tuple[int, ...]
) -> Array:
    if draw.__name__ == "shuffle" or options.get("out") is not None:
        raise ValueError(f"under vmap, {draw.__name__} on the host cannot write to an array")
    drawn = np.array([on_copies(draw)(*args, **options) for _ in range(max(prod(items), 1))])
    return _brought(draw, drawn[: prod(items)].reshape(items + drawn.shape[1:]), device)


def _brought(draw: Callable[..., Any], drawn: Any, device: Device) -> Any:
    if device.is_gpu:
        note("host_fallbacks", f"random {draw.__name__}")
    is_numeric = type(drawn) is np.ndarray and drawn.dtype in DTYPES
    return taken_over(drawn, device) if is_numeric else drawn


def _number_if_scalar(value: Any, device: Device) -> Any:
    is_scalar = type(value) is Array and value._scalar and value._device is device
    return value.item() if is_scalar else value


def _method(name: str, theirs: Any, like: type) -> Callable[..., Any]:
    def draw(self: HostDraws, *args: Any, **options: Any) -> Any:
        device, are_numbers = get_device(), not args or _NUMBERS.issuperset(map(type, args))
        if not (are_numbers or batches.in_any_thread):
            args = tuple([_number_if_scalar(each, device) for each in args])
            are_numbers = _NUMBERS.issuperset(map(type, args))
        if options or batches.in_any_thread or not are_numbers:
            return draw_on_host(getattr(self._generator, name), self._seeded_at, *args, **options)
        drawn = theirs(self._generator, *args)
        is_done = type(drawn) in _NUMBERS and not device.is_gpu
        return drawn if is_done else _brought(theirs, drawn, device)

    draw.__name__, draw.__doc__ = name, "Draw NumPy's own numbers on the host, for the device."
    vars(draw)["__wrapped__"] = theirs  # For `inspect.signature`.
    link(draw, f"numpy.random.{like.__name__}.{name}")
    return draw


class HostDraws(LikeNumPys):
    """Offers the methods of a NumPy generator, whose class a subclass names."""

    _NOT_DRAWS = ("seed", "get_state", "set_state", "bytes", "spawn")

    _seeded_at = 0

    def __init_subclass__(cls, like: type) -> None:
        cls._numpys = like
        for name, theirs in vars(like).items():
            if callable(theirs) and not name.startswith("_") and name not in cls._NOT_DRAWS:
                setattr(cls, name, _method(name, theirs, like))

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    @property
    def _bit_generator(self) -> Any:
        """NumPy and SciPy look for it by this name."""
        return self._generator._bit_generator

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._generator, name)


class HostGenerator(HostDraws, like=np.random.Generator):
    """A `Generator` on one of NumPy's bit generators."""

    def __init__(self, bit_generator: np.random.BitGenerator) -> None:
        super().__init__(np.random.Generator(bit_generator))

    def spawn(self, n_children: int) -> list[HostGenerator]:
        """Return `n_children` independent generators."""
        return [HostGenerator(child) for child in self.bit_generator.spawn(n_children)]


class RandomState(HostDraws, like=np.random.RandomState):
    """NumPy's legacy generator, with its methods and its streams."""

    def __init__(self, seed: int | SequenceLike | np.random.BitGenerator | None = None) -> None:
        super().__init__(np.random.RandomState(seed))
        if seed is not None and batches.this_thread.batches:
            self._seeded_at = next(serials)
