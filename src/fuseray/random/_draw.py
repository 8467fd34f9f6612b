"""Turn random words into uniform, normal and exponential numbers, and bounded integers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._array import Array, cells
from .._array.core import DeviceLike
from .._array.creation import as_shape, asarray
from .._array.elementwise import call, common_shape
from .._array.operators import select
from .._graph.typed_ops import supported
from .._numpy import ufuncs
from .._numpy.manipulation import shape as shape_of
from .._runtime.registry import get_device
from ._streams import CounterBased

_LOW_HALF = 2**32 - 1


def _product(a: Any, b: Any) -> tuple[Any, Any]:
    """Return the high and low words of the 128-bit product of uint64s."""
    a_low, a_high, b_low, b_high = a & _LOW_HALF, a >> 32, b & _LOW_HALF, b >> 32
    middle = a_high * b_low + (a_low * b_low >> 32)
    crossed = a_low * b_high + (middle & _LOW_HALF)
    return a_high * b_high + (middle >> 32) + (crossed >> 32), a * b


class Draw:
    """The shape, device and parameters of one call."""

    def __init__(
        self, source: CounterBased, size: Any, device: DeviceLike, *parameters: Any
    ) -> None:
        self.source = source
        self.device = get_device(device or cells.common_device(parameters))
        self.parameters: list[Any] = [
            each.item()
            if isinstance(each, np.generic)
            else each
            if np.isscalar(each)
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

    def words(self, dtype: DTypeLike) -> Array:
        return self.source.words(self.shape, dtype, self.device)

    def reals(self, dtype: DTypeLike, normal: bool) -> Array:
        wanted = supported(dtype)
        if wanted.kind == "c":
            real, imag = (self.reals(np.finfo(wanted).dtype, normal) for _ in range(2))
            return ufuncs.make_complex(real, imag) * (math.sqrt(0.5) if normal else 1)
        if wanted.kind != "f":
            raise TypeError(
                f"a floating-point or complex dtype is needed, not {wanted}; see `integers`"
            )
        words = self.words(np.uint64 if wanted.itemsize == 8 else np.uint32)
        if normal:
            return call("normal_from_bits", words).astype(wanted, copy=False)
        digits = np.finfo(wanted).nmant + 1
        return (words >> (8 * words.itemsize - digits)).astype(wanted) * 2.0**-digits

    def exponentials(self, dtype: DTypeLike) -> Array:
        if supported(dtype).kind == "c":
            raise TypeError(
                f"exponential draws are real, so their dtype cannot be {np.dtype(dtype)}"
            )
        return 0 - ufuncs.log(1 - self.reals(dtype, normal=False))

    def below(self, count: Any, is_narrow: bool) -> Array:
        """Scale random bits to [0, count), where zero stands for 2**64.

        There are at least 32 more bits than the count has, which bounds the bias by 2**-32.
        """
        words = self.words(np.uint64)
        if is_narrow:
            return ((words >> 32) * count + ((words & _LOW_HALF) * count >> 32)) >> 32
        high, low = _product(words, count)
        carry = low + _product(self.words(np.uint64), count)[0] < low
        return select(count == 0, words, high + carry)[()]
