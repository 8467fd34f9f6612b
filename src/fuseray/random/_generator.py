"""NumPy's distributions, samples and permutations, as array code on standard draws."""

from __future__ import annotations

import math
import operator
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._array import Array, cells
from .._array.core import DeviceLike, ShapeLike
from .._array.creation import as_shape, asarray, counting
from .._array.elementwise import deliver
from .._array.gathers import take, take_between
from .._array.operators import select
from .._array.small import wrap_host
from .._graph.typed_ops import supported
from .._numpy import ufuncs
from .._numpy.common import as_rows, from_rows, pick_in_rows
from .._numpy.delegation import is_small_work, needs_numpy
from .._numpy.manipulation import shape as shape_of
from .._numpy.scans import cumsum
from .._numpy.sets import unique
from .._numpy.sorting.searching import searchsorted
from .._numpy.sorting.sorts import argsort, sort, topk
from .._runtime.base import Device
from .._runtime.registry import get_device
from . import _ahead
from ._draw import Draw, exponentials, normals, of_wide_words, unchanged, uniforms
from ._host import HostGenerator, draw_on_host
from ._like_numpy import LikeNumPys
from ._streams import BitGeneratorLike, CounterBased, Philox, SeedLike

RngLike: TypeAlias = "SeedLike | BitGeneratorLike | Generator | np.random.Generator"

_SMALL_POOL = 1 << 16


def _holds(condition: Any) -> bool:
    if type(condition) is bool:
        return condition
    return bool(condition.all() if isinstance(condition, Array) else np.all(condition))


def _truncated(bound: Any) -> Any:
    if not isinstance(bound, Array):
        return int(bound)
    return bound.astype(np.int64) if bound.dtype.kind == "f" else bound


class Generator(LikeNumPys):
    """Random numbers with the methods of `numpy.random.Generator`.

    With a `Philox` or `Threefry`, the methods below are lazy and fuse into what reads them, and a
    seed gives the same integers and uniforms on every device. NumPy's other methods draw on the
    host from a seed that is taken from the stream. With one of NumPy's bit generators, all methods
    draw on the host and give NumPy's numbers.
    """

    _numpys = np.random.Generator

    def __new__(cls, bit_generator: BitGeneratorLike | None = None) -> Any:
        if isinstance(bit_generator, np.random.BitGenerator):
            return HostGenerator(bit_generator)
        return super().__new__(cls)

    def __init__(self, bit_generator: BitGeneratorLike) -> None:
        if not isinstance(bit_generator, CounterBased):
            raise TypeError(f"a bit generator is needed, not {type(bit_generator).__name__}")
        self._source = bit_generator

    @property
    def bit_generator(self) -> CounterBased:
        """The source of the random bits."""
        return self._source

    @property
    def _bit_generator(self) -> np.random.BitGenerator:
        """SciPy looks for one of NumPy's by this name, to spawn others from it."""
        return self._source.for_host().bit_generator

    def __repr__(self) -> str:
        return f"Generator({self.bit_generator})"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not callable(getattr(np.random.Generator, name, None)):
            raise AttributeError(f"a Generator has no attribute {name!r}")

        def draw(*args: Any, **options: Any) -> Any:
            source = self.bit_generator
            return draw_on_host(
                getattr(source.for_host(), name), source.seeded_at, *args, **options
            )

        return draw

    def spawn(self, n_children: int) -> list[Generator]:
        """Return independent generators."""
        return [Generator(child) for child in self.bit_generator.spawn(n_children)]

    def _standard(
        self, transform: Any, size: Any, dtype: Any, out: Array | None, device: DeviceLike
    ) -> Array:
        is_one = size is None and dtype is np.float64 and out is None
        if is_one and is_small_work(1, place := get_device(device)):
            return wrap_host(_ahead.next_value(self._source, transform, place), place)
        size = out.shape if out is not None and size is None else size
        draw = Draw(self.bit_generator, size, out.device if isinstance(out, Array) else device)
        return deliver("a draw", draw.reals(dtype, transform), out, "no")

    def random(
        self,
        size: ShapeLike | None = None,
        dtype: DTypeLike = np.float64,
        out: Array | None = None,
        *,
        device: DeviceLike = None,
    ) -> Array:
        """Draw uniformly from [0, 1); for a complex dtype, both parts."""
        return self._standard(uniforms, size, dtype, out, device)

    def standard_normal(
        self,
        size: ShapeLike | None = None,
        dtype: DTypeLike = np.float64,
        out: Array | None = None,
        *,
        device: DeviceLike = None,
    ) -> Array:
        """Draw from the normal distribution with mean zero and variance one, real or complex."""
        return self._standard(normals, size, dtype, out, device)

    def standard_exponential(
        self,
        size: ShapeLike | None = None,
        dtype: DTypeLike = np.float64,
        method: str = "zig",
        out: Array | None = None,
        *,
        device: DeviceLike = None,
    ) -> Array:
        """Draw from the exponential distribution with mean one. Both methods invert it."""
        if method not in ("zig", "inv"):
            raise ValueError(f"standard_exponential: method must be 'zig' or 'inv', not {method!r}")
        return self._standard(exponentials, size, dtype, out, device)

    def _scaled(
        self, size: Any, dtype: Any, device: DeviceLike, offset: Any, scale: Any
    ) -> tuple[Draw, Any, Any]:
        draw = Draw(self.bit_generator, size, device, offset, scale)
        offset, scale = (
            each.astype(dtype, copy=False) if isinstance(each, Array) else each
            for each in draw.parameters
        )
        if not _holds((scale >= 0) | (scale != scale)):
            raise ValueError("the scale of a distribution cannot be negative")
        return draw, offset, scale

    def uniform(
        self,
        low: ArrayLike = 0.0,
        high: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = np.float64,
        device: DeviceLike = None,
    ) -> Array:
        """Draw uniformly from [low, high).

        `dtype` is that of the result, as for `random`.
        """
        draw = Draw(self.bit_generator, size, device, low, high)
        low, high = (
            each.astype(dtype, copy=False) if isinstance(each, Array) else float(each)
            for each in draw.parameters
        )
        if not isinstance(high - low, Array) and not math.isfinite(high - low):
            raise OverflowError(f"uniform: the range from {low} to {high} is not finite")
        return low + (high - low) * draw.reals(dtype, uniforms)

    def normal(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = np.float64,
        device: DeviceLike = None,
    ) -> Array:
        """Draw from a normal distribution.

        `dtype` is that of the result, as for `random`.
        """
        draw, loc, scale = self._scaled(size, dtype, device, loc, scale)
        return loc + scale * draw.reals(dtype, normals)

    def lognormal(
        self,
        mean: ArrayLike = 0.0,
        sigma: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = np.float64,
        device: DeviceLike = None,
    ) -> Array:
        """Draw numbers whose logarithm is normal.

        `dtype` is that of the result, as for `random`.
        """
        return ufuncs.exp(self.normal(mean, sigma, size, dtype=dtype, device=device))

    def exponential(
        self,
        scale: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = np.float64,
        device: DeviceLike = None,
    ) -> Array:
        """Draw from the exponential distribution with mean `scale`.

        `dtype` is that of the result, as for `random`.
        """
        draw, _, scale = self._scaled(size, dtype, device, 0, scale)
        return scale * draw.reals(dtype, exponentials)

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: ShapeLike | None = None,
        dtype: DTypeLike = np.int64,
        endpoint: bool = False,
        *,
        device: DeviceLike = None,
    ) -> Array:
        """Draw integers or booleans from [low, high), or from [0, low)."""
        if size is None and type(low) is int and (dtype is np.int64 or dtype is int):
            start, end = (0, low) if high is None else (low, high)
            choices = end - start + endpoint if type(end) is int else 0
            if 0 < choices <= 2**32 > abs(start) and is_small_work(1, place := get_device(device)):
                # This is `Draw.below` in Python's integers, which are quicker for one number.
                word = int(_ahead.next_value(self._source, unchanged, place))
                return wrap_host(np.int64(start + (word * choices >> 64)), place)
        wanted = supported(dtype)
        if wanted.kind not in "biu":
            raise TypeError(f"integers: an integer or boolean dtype is needed, not {wanted}")
        draw = Draw(self.bit_generator, size, device, *((0, low) if high is None else (low, high)))
        low, high = map(_truncated, draw.parameters)
        least, most = (0, 1) if wanted.kind == "b" else (np.iinfo(wanted).min, np.iinfo(wanted).max)
        fits = (
            (low >= least)
            & (high <= most + (not endpoint))
            & (low <= high if endpoint else low < high)
        )
        if math.prod(draw.shape) and not _holds(fits):
            raise ValueError(f"integers: the range is empty, or does not fit in {wanted}")
        first, stop = (
            each.astype(np.uint64) if isinstance(each, Array) else each % 2**64
            for each in (low, high)
        )
        span = stop - first + int(endpoint)
        is_narrow = isinstance(span, int) and 0 < span % 2**64 <= 2**32
        return (
            draw.below(span % 2**64 if isinstance(span, int) else span, is_narrow) + first
        ).astype(wanted)

    def _shuffled(self, shape: tuple[int, ...], device: Device) -> Array:
        return argsort(of_wide_words(self._source, unchanged, shape, device))

    def _few_distinct(self, length: int, count: int, device: Device) -> Array:
        """Draw with replacement and drop the repeats, at a cost that `length` does not affect."""
        while True:
            drawn = self.integers(length, size=2 * count, device=device)
            firsts = sort(unique(drawn, return_index=True)[1])
            if len(firsts) >= count:
                return take_between(drawn, firsts[:count], 0, 1)

    def permutation(self, x: ArrayLike, axis: int = 0, *, device: DeviceLike = None) -> Array:
        """Return `arange(x)`, or the slices of an array, in random order."""
        if not shape_of(x):
            return self._shuffled((max(operator.index(cast(int, x)), 0),), get_device(device))
        if (host := _only_on_host(x)) is not None:
            return _taken_on_host(host, self.permutation(host.shape[axis]), axis)
        x = asarray(x, device=device)
        return take(
            x, self._shuffled((x.shape[normalize_axis_index(axis, x.ndim)],), x.device), axis
        )

    def shuffle(self, x: Array | NDArray[Any] | list[Any], axis: int = 0) -> None:
        """Put the slices of an array, or the items of a list, in random order."""
        if isinstance(x, Array):
            x[...] = self.permutation(x, normalize_axis_index(axis, x.ndim))
        elif isinstance(x, np.ndarray):
            x[...] = x.take(np.asarray(self.permutation(x.shape[axis])), axis)
        elif axis:
            raise NotImplementedError(f"shuffle: a {type(x).__name__} only has axis 0")
        else:
            x[:] = [x[i] for i in self.permutation(len(x)).tolist()]

    def permuted(self, x: ArrayLike, *, axis: int | None = None, out: Array | None = None) -> Array:
        """Return a copy in which each line along an axis is shuffled by itself."""
        if (host := _only_on_host(x)) is not None and out is None:
            places = counting(host.size, get_device()).reshape(host.shape)
            return _taken_on_host(host.ravel(), self.permuted(places, axis=axis), 0)
        x = asarray(x)
        lines, axis = (
            (x.reshape(-1), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
        )
        rows = as_rows(lines, axis)
        shuffled = from_rows(
            pick_in_rows(rows, self._shuffled(rows.shape, x.device)), lines.shape, axis
        )
        return deliver("permuted", shuffled.reshape(x.shape), out)

    def choice(
        self,
        a: ArrayLike,
        size: ShapeLike | None = None,
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: int = 0,
        shuffle: bool = True,
        *,
        device: DeviceLike = None,
    ) -> Array:
        """Draw from `arange(a)` or from the slices of an array, with chances `p` if given."""
        if type(a) is int and a > 0 and size is None and p is None and replace and not axis:
            return self.integers(a, device=device)
        place = get_device(device or cells.common_device((a, p)))
        if (host := _only_on_host(a)) is not None:
            index = self.choice(host.shape[axis], size, replace, p, device=place)
            return _taken_on_host(host, index, axis)
        pool = asarray(a, device=place) if shape_of(a) else None
        lengths = (max(operator.index(cast(int, a)), 0),) if pool is None else pool.shape
        axis = normalize_axis_index(axis, len(lengths))
        shape = () if size is None else as_shape(size)
        length, count = lengths[axis], math.prod(shape)
        chances = None if p is None else _checked_chances(asarray(p, device=place), length)
        available = length if chances is None or replace else int((chances > 0).sum())
        if count > (available if not replace or not available else math.inf):
            raise ValueError(f"choice: cannot take {count} from {available} that can be chosen")
        if not replace and chances is None and length > max(32 * count, _SMALL_POOL):
            index = self._few_distinct(length, count, place).reshape(shape)
        elif not replace:
            # The items whose exponential clocks ring first are a weighted sample.
            keys = self.bit_generator.words((length,), np.uint64, place)
            if chances is not None:
                keys = select(
                    chances > 0,
                    self.standard_exponential(length, chances.dtype, device=place) / chances,
                    math.inf,
                )
            index = topk(keys, count, largest=False).indices.reshape(shape)
        elif chances is None:
            index = self.integers(max(length, 1), size=shape, device=place)
        else:
            # A running maximum mends what rounding does to the order, and to steps of no chance.
            edges = ufuncs.maximum.accumulate(select(chances > 0, cumsum(chances), 0))
            index = searchsorted(
                edges / edges[-1], self.random(shape, chances.dtype, device=place), "right"
            )
        if pool is not None:
            return take_between(pool, index, axis, axis + 1)
        return index if shape else index[()]


def _only_on_host(items: Any) -> Any:
    """Return NumPy's array of items that no device can hold, such as words, or else None."""
    if isinstance(items, Array) or not isinstance(items, np.ndarray | list | tuple):
        return None
    if not isinstance(items, np.ndarray) and any(isinstance(each, Array) for each in items):
        return None
    host = np.asanyarray(items)
    return host if host.ndim and needs_numpy(host) else None


def _taken_on_host(host: Any, index: Array, axis: int) -> Any:
    return host.take(np.asarray(index), axis)


def _checked_chances(p: Array, length: int) -> Array:
    if p.shape != (length,):
        raise ValueError(f"choice: p has shape {p.shape}, but there are {length} items")
    tolerance = math.sqrt(np.finfo(np.result_type(p.dtype, 1.0)).eps)
    p = p.astype(np.float64 if p.device.has_float64 else np.float32)
    if not ((p >= 0).all() & (abs(p.sum() - 1) <= tolerance)):
        raise ValueError("choice: the chances must not be negative or NaN, and must add up to one")
    return p


def default_rng(seed: RngLike = None) -> Generator:
    """Return a generator: on Philox for a seed, or on the bit generator or generator given."""
    if isinstance(seed, Generator | HostGenerator):
        return seed
    if isinstance(seed, np.random.Generator):
        seed = seed.bit_generator
    return Generator(
        seed if isinstance(seed, CounterBased | np.random.BitGenerator) else Philox(seed)
    )
