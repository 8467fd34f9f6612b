"""Filters that multiply an image's Fourier transform, as in `scipy.ndimage`."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import special
from .._arguments import one_axis, per_axis, real_number, whole_number
from .._array import Array
from .._array.creation import asarray
from .._array.operators import select
from .._numpy import ufuncs
from ._common import widest_float
from ._outputs import OutputLike, delivered, requested_dtype


class _Spectrum:
    """A transform, and its frequencies along each axis times a length in pixels."""

    def __init__(
        self, name: str, input: ArrayLike, lengths: Any, n: int, axis: int, output: Any
    ) -> None:
        self.name, self.output, given = name, output, asarray(input)
        wanted, axis = requested_dtype(name, output, given), one_axis(name, axis, given)
        is_complex = given.dtype.kind == "c" or name == "fourier_shift"
        if wanted is not None and wanted.kind not in ("c" if is_complex else "fc"):
            raise TypeError(f"{name}: output cannot be {wanted}")
        is_single = given.dtype.char in ("F" if name == "fourier_shift" else "fF")
        self.real = np.dtype(np.float32) if is_single else widest_float(given.device)
        self.values = given.astype(np.result_type(self.real, 1j if is_complex else 1), copy=False)
        self.cycles = []
        for at, length in enumerate(per_axis(name, "the size", lengths, given.ndim)):
            count, is_halved = given.shape[at], at == axis and whole_number(name, "n", n) >= 0
            frequencies = (
                np.arange(count) / max(n, 1) if is_halved else np.fft.fftfreq(max(count, 1))[:count]
            )
            cycles = frequencies * real_number(name, "the size", length)
            self.cycles.append(cycles.reshape(-1, *(1,) * (given.ndim - at - 1)))

    def per_axis(self, function: Callable[[NDArray[Any]], NDArray[Any]]) -> list[Array]:
        factors = [function(each) for each in self.cycles]
        dtype = self.values.dtype if np.iscomplexobj(factors[0]) else self.real
        return [asarray(each, dtype, device=self.values.device) for each in factors]

    def times(self, *factors: Array) -> Array:
        return delivered(
            self.name, self.values * functools.reduce(operator.mul, factors), self.output
        )


def fourier_gaussian(
    input: ArrayLike, sigma: ArrayLike, n: int = -1, axis: int = -1, output: OutputLike = None
) -> Array:
    """Multiply an image's transform by that of a Gaussian, whose `sigma` may differ between axes.

    For a real transform, `n` is the image's length along its halved `axis`.

    Examples
    --------
    >>> fourier_gaussian([1.0, 1.0], 0.5).round(3).tolist()
    [1.0, 0.291]
    """
    spectrum = _Spectrum("fourier_gaussian", input, sigma, n, axis, output)
    return spectrum.times(*spectrum.per_axis(lambda cycles: np.exp(-2 * (math.pi * cycles) ** 2)))


def fourier_uniform(
    input: ArrayLike, size: ArrayLike, n: int = -1, axis: int = -1, output: OutputLike = None
) -> Array:
    """Like `fourier_gaussian`, for the mean over a box of `size`."""
    spectrum = _Spectrum("fourier_uniform", input, size, n, axis, output)
    return spectrum.times(*spectrum.per_axis(np.sinc))


def fourier_shift(
    input: ArrayLike, shift: ArrayLike, n: int = -1, axis: int = -1, output: OutputLike = None
) -> Array:
    """Like `fourier_gaussian`, for a move by `shift` pixels that wraps around."""
    spectrum = _Spectrum("fourier_shift", input, shift, n, axis, output)
    return spectrum.times(*spectrum.per_axis(lambda cycles: np.exp(-2j * math.pi * cycles)))


def fourier_ellipsoid(
    input: ArrayLike, size: ArrayLike, n: int = -1, axis: int = -1, output: OutputLike = None
) -> Array:
    """Like `fourier_gaussian`, for a mean over an ellipsoid of diameter `size`, in 1 to 3 axes."""
    spectrum = _Spectrum("fourier_ellipsoid", input, size, n, axis, output)
    if (ndim := spectrum.values.ndim) > 3:
        raise NotImplementedError(f"fourier_ellipsoid: the image can have 3 axes, not {ndim}")
    square = functools.reduce(operator.add, spectrum.per_axis(lambda x: (math.pi * x) ** 2))
    r = ufuncs.sqrt(square)
    if ndim == 3:
        # The difference cancels near zero, where a series does not.
        terms = [3 * (-1) ** k * (2 * k + 2) / math.factorial(2 * k + 3) for k in range(9)]
        series = functools.reduce(lambda total, term: total * square + term, reversed(terms))
        factor = select(r < 1, series, 3 * (ufuncs.sin(r) - r * ufuncs.cos(r)) / (r * square))
    else:
        factor = select(r == 0, 1, (ufuncs.sin(r) if ndim == 1 else 2 * special.j1(r)) / r)
    return spectrum.times(factor)
