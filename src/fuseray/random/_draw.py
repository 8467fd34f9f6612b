"""Turn random words into uniform, normal and exponential numbers, and bounded integers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._array import Array, cells
from .._array.core import DeviceLike
from .._array.creation import as_shape, asarray
from .._array.elementwise import common_shape
from .._array.operators import select
from .._graph.typed_ops import supported
from .._numpy import ufuncs
from .._numpy.delegation import is_small_work, taken_over
from .._numpy.manipulation import shape as shape_of
from .._numpy.ufunc import ufunc
from .._runtime.base import Device
from .._runtime.registry import get_device
from . import _ahead
from ._streams import CounterBased

_LOW_HALF = 2**32 - 1
_NUMBERS = frozenset({int, float})
_normal_from_bits = ufunc("normal_from_bits")


def _product(a: Any, b: Any) -> tuple[Any, Any]:
    """Return the high and low words of the 128-bit product of uint64s."""
    a_low, a_high, b_low, b_high = a & _LOW_HALF, a >> 32, b & _LOW_HALF, b >> 32
    middle = a_high * b_low + (a_low * b_low >> 32)
    crossed = a_low * b_high + (middle & _LOW_HALF)
    return a_high * b_high + (middle >> 32) + (crossed >> 32), a * b


def unchanged(words: Array) -> Array:
    return words


def uniforms(words: Array, dtype: Any = np.float64) -> Array:
    digits = np.finfo(dtype).nmant + 1
    return (words >> (8 * words.itemsize - digits)).astype(dtype) * 2.0**-digits


def normals(words: Array, dtype: Any = np.float64) -> Array:
    return _normal_from_bits(words).astype(dtype, copy=False)


def exponentials(words: Array, dtype: Any = np.float64) -> Array:
    return 0 - ufuncs.log(1 - uniforms(words, dtype))


def of_wide_words(
    source: CounterBased, transform: _ahead.Transform, shape: tuple[int, ...], device: Device
) -> Array:
    """Draw a 64-bit word for each element, and transform it."""
    count = math.prod(shape)
    if not (0 < count <= _ahead.MOST_WORDS and is_small_work(count, device)):
        return transform(source.words(shape, np.uint64, device))
    values, start = _ahead.reserve(source, transform, count, device)
    drawn = values[start : start + count].reshape(shape).copy() if shape else values[start]
    return taken_over(drawn, device)


class Draw:
    """The shape, device and parameters of one call."""

    parameters: list[Any]

    def __init__(
        self, source: CounterBased, size: Any, device: DeviceLike, *parameters: Any
    ) -> None:
        self.source = source
        if _NUMBERS.issuperset(map(type, parameters)):
            self.device, self.parameters = get_device(device), list(parameters)
            self.shape = () if size is None else as_shape(size)
            return
        self.device = get_device(device or cells.common_device(parameters))
        self.parameters = [
            each.item()
            if isinstance(each, np.generic)
            else each
            if type(each) is not Array and np.isscalar(each)
            else asarray(each, device=self.device)
            for each in parameters
        ]
        if any(
            np.result_type(getattr(each, "dtype", type(each))).kind not in "biuf"
            for each in self.parameters
        ):
            raise TypeError("the parameters of a distribution must be real numbers")
        shapes = [shape_of(each) for each in self.parameters]
        self.shape = common_shape((), *shapes) if size is None else as_shape(size)
        if common_shape(self.shape, *shapes) != self.shape:
            raise ValueError(f"parameters of shapes {shapes} do not fit size {self.shape}")

    def words(self) -> Array:
        return of_wide_words(self.source, unchanged, self.shape, self.device)

    def reals(self, dtype: DTypeLike, transform: Any) -> Array:
        """Draw `uniforms`, `normals` or `exponentials`."""
        wanted = supported(dtype)
        if wanted.char == "d":
            return of_wide_words(self.source, transform, self.shape, self.device)
        if wanted.kind == "f":
            narrow: Array = transform(self.source.words(self.shape, np.uint32, self.device), wanted)
            return narrow
        if wanted.kind != "c":
            raise TypeError(
                f"a floating-point or complex dtype is needed, not {wanted}; see `integers`"
            )
        if transform is exponentials:
            raise TypeError(f"exponential draws are real, so their dtype cannot be {wanted}")
        real, imag = (self.reals(np.finfo(wanted).dtype, transform) for _ in range(2))
        return ufuncs.make_complex(real, imag) * (math.sqrt(0.5) if transform is normals else 1)

    def below(self, count: Any, is_narrow: bool) -> Array:
        """Scale random bits to [0, count), where zero stands for 2**64.

        There are at least 32 more bits than the count has, which bounds the bias by 2**-32.
        """
        words = self.words()
        if is_narrow:
            return ((words >> 32) * count + ((words & _LOW_HALF) * count >> 32)) >> 32
        high, low = _product(words, count)
        carry = low + _product(self.words(), count)[0] < low
        return select(count == 0, words, high + carry)[()]
