"""Counter-based bit generators. A draw is a node that computes its bits wherever they are read."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._array import Array, cells
from .._array.batching import for_each_item
from .._codegen.maths.ciphers import PHILOX, THREEFRY, Cipher
from .._graph import batches
from .._graph.kinds.sources import Random, random_words
from .._graph.node import serials
from .._runtime import locks
from .._runtime.base import Device

SeedLike: TypeAlias = (
    "int | np.integer[Any] | Sequence[int] | NDArray[Any] | Array | np.random.SeedSequence | None"
)
BitGeneratorLike: TypeAlias = "CounterBased | np.random.BitGenerator"

_counters = locks.RLock()


class CounterBased:
    """A 64-bit key and the number of the next block of its stream.

    A seed in [0, 2**64) is the key itself. Any other is hashed by NumPy's `SeedSequence`.
    """

    _cipher: ClassVar[Cipher]
    seeded_at = 0
    """As a serial number. Under vmap, all items share the draws if it is seeded inside."""

    def __init__(self, seed: SeedLike = None) -> None:
        if isinstance(seed, Array):
            seed = seed.tolist()
        self.seed_seq = (
            seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
        )
        if isinstance(seed, int | np.integer) and seed < 2**64:
            self._key = int(seed)
        else:
            self._key = int(self.seed_seq.generate_state(1, np.uint64)[0])
        self._counter = 0
        self.seeded_at = 0 if seed is None else next(serials)

    @functools.cached_property
    def computed(self) -> dict[Any, tuple[Any, int, Any]]:
        """Parts of the stream that are computed ahead, each with its key and first block."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("computed", "seeded_at")
        }

    def __repr__(self) -> str:
        return type(self).__name__

    @property
    def state(self) -> dict[str, Any]:
        """The name, key and counter. Assigning an earlier state repeats the draws after it."""
        return {"bit_generator": repr(self), "state": {"key": self._key, "counter": self._counter}}

    @state.setter
    def state(self, value: dict[str, Any]) -> None:
        if value["bit_generator"] != repr(self):
            raise ValueError(f"this is the state of a {value['bit_generator']}, not of a {self}")
        self._key, self._counter = (
            int(np.uint64(value["state"][part])) for part in ("key", "counter")
        )

    def advance(self, delta: int) -> Self:
        """Skip `delta` blocks of the stream, and return the bit generator."""
        self.reserve(delta)
        return self

    def spawn(self, n_children: int) -> list[Self]:
        """Return `n_children` independent bit generators."""
        return [type(self)(child) for child in self.seed_seq.spawn(n_children)]

    def for_host(self) -> np.random.Generator:
        """Return a NumPy generator that is seeded by the key and the next block's number."""
        return np.random.default_rng([self._key, self.reserve(1)])

    def reserve(self, blocks: int) -> int:
        """Take some blocks of the stream, and return the number of the first."""
        with _counters:
            first, self._counter = self._counter, (self._counter + blocks) % 2**64
        return first

    def words(self, shape: tuple[int, ...], dtype: DTypeLike, device: Device) -> Array:
        """Return the next uint32 or uint64 words. A draw always starts on a new block."""

        def draw(items: tuple[int, ...]) -> Array:
            length = math.prod(items + shape) * np.dtype(dtype).itemsize
            first = self.reserve(-(-length // self._cipher.block_bytes))
            return self.words_at(first, items + shape, dtype, device)

        return for_each_item(draw, self.seeded_at) if batches.in_any_thread else draw(())

    def words_at(
        self, first: int, shape: tuple[int, ...], dtype: DTypeLike, device: Device
    ) -> Array:
        """Return words of a `shape` and `dtype` from block `first` on, and leave the counter."""
        size, dtype = math.prod(shape), np.dtype(dtype)
        kind = Random(self._cipher, dtype, size)
        return cells.result(random_words(kind, self._key, first, device), shape)


class Philox(CounterBased):
    """Philox4x32-10, the default. NumPy's Philox is the 4x64 one, so its stream is another."""

    _cipher = PHILOX


class Threefry(CounterBased):
    """Threefry2x32-20. Its `seed` is as for `Philox`."""

    _cipher = THREEFRY
