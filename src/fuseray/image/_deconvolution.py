"""Undo a blur whose point-spread function is known."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import fft
from .._arguments import one_axis, one_of, positive_number, whole_number
from .._array import Array, cells
from .._array.creation import asarray, full
from .._array.operators import select
from .._array.views import moveaxis
from .._filtering.borders import border_mode
from .._filtering.sliding import extended
from .._filtering.window import Reach
from .._numpy.manipulation import flip, roll
from .._numpy.padding import pad
from ._common import real_image, with_operands
from ._intensity import result_float
from ._linear import convolve

_MOST_DIRECT_TAPS = 128
_LEAST_BLUR = 1e-12
"""Added to each divisor, as in scikit-image."""


class _Problem:
    """A blurred image, with its channels first and any padding, and the axes of the blur."""

    def __init__(
        self, name: str, image: Any, psf: Any, mode: str | None, channel_axis: int | None
    ) -> None:
        image, self.psf = with_operands(image, psf)
        image = real_image(name, image).astype(result_float(image), copy=False)
        self.name, self.channel_axis = name, channel_axis
        if channel_axis is not None:
            image = moveaxis(image, one_axis(name, channel_axis, image), 0)
        most = image.ndim - (channel_axis is not None)
        if not 0 < self.psf.ndim <= most or not self.psf.size:
            raise ValueError(
                f"{name}: psf needs 1 to {most} axes, none of them empty, "
                f"but has shape {self.psf.shape}"
            )
        self.axes = tuple(range(image.ndim - self.psf.ndim, image.ndim))
        self.inside: Any = ...
        if mode is not None and (border := border_mode(name, mode)) and image.size:
            if self.psf.dtype.kind == "c":
                raise ValueError(
                    f"{name}: a transfer function fixes the shape, so mode must be None"
                )
            margins = list(zip(self.axes, self.psf.shape, strict=True))
            self.inside = (..., *(slice(n, n + image.shape[axis]) for axis, n in margins))
            image = extended(image, [Reach(axis, 2 * n + 1, n, border) for axis, n in margins])
        self.image, self.shape = image, image.shape[self.axes[0] :]

    def transfer(self, argument: str, given: Array, half: bool = True) -> Array:
        """Return the spectrum of a centred impulse response. A complex array is one already."""
        if given.dtype.kind == "c":
            wanted = (*self.shape[:-1], self.shape[-1] // 2 + 1) if half else self.shape
            if given.shape != wanted:
                raise ValueError(
                    f"{self.name}: a complex {argument} is a transfer function and needs shape "
                    f"{wanted}, not {given.shape}"
                )
            return given.astype(np.result_type(self.image.dtype, np.complex64))
        if given.ndim != len(self.shape) or np.greater(given.shape, self.shape).any():
            raise ValueError(
                f"{self.name}: {argument} must fit in shape {self.shape}, but has {given.shape}"
            )
        widths = [(0, whole - own) for whole, own in zip(self.shape, given.shape, strict=True)]
        centre = [-(length // 2) for length in given.shape]
        response = roll(
            pad(given.astype(self.image.dtype), widths), centre, tuple(range(given.ndim))
        )
        return fft.rfftn(response) if half else fft.fftn(response)

    def filtered(self, gain: Array, half: bool = True) -> Array:
        if half:
            return fft.irfftn(gain * fft.rfftn(self.image, axes=self.axes), self.shape, self.axes)
        return fft.ifftn(gain * fft.fftn(self.image, axes=self.axes), axes=self.axes)

    def finished(self, restored: Array, clip: bool) -> Array:
        restored = restored[self.inside]
        if clip:
            restored = select(restored.real > 1, 1, select(restored.real < -1, -1, restored))
        if self.channel_axis is not None:
            restored = moveaxis(restored, 0, self.channel_axis)
        return restored.copy()


def _laplacian_gain(shape: tuple[int, ...], half: bool, like: Array) -> Array:
    """Return the transfer function of the negated discrete Laplacian, which is real."""
    gain: Any = 0
    for axis, length in enumerate(shape):
        kept = length // 2 + 1 if half and axis == len(shape) - 1 else length
        line = 4 * np.sin(np.pi * np.arange(kept) / length) ** 2
        column = line.reshape(-1, *(1,) * (len(shape) - 1 - axis))
        gain = gain + asarray(column, like.dtype, device=like.device)
    return gain


def wiener(
    image: ArrayLike,
    psf: ArrayLike,
    balance: float,
    reg: ArrayLike | None = None,
    is_real: bool = True,
    clip: bool = True,
    *,
    mode: str | None = None,
    channel_axis: int | None = None,
) -> Array:
    """Deconvolve by the filter `conj(P) / (abs(P)**2 + balance * abs(R)**2)`.

    Parameters
    ----------
    image : array_like
        The blur acts on its last `psf.ndim` axes, `channel_axis` aside. Integers are not rescaled.
    psf, reg : array_like
        Centred impulse responses, or if complex their transfer functions `P` and `R`. `reg` is by
        default the Laplacian. A number gives Tikhonov's filter, with `R` constant.
    is_real : bool
        Whether transfer functions hold half of the spectrum. If not, the result is complex.
    clip : bool
        Limit the result to [-1, 1]. Pass False for an image on any other scale.
    mode : str, optional
        First continue the image by the size of `psf`, with a border mode of `correlate`. Otherwise
        it is taken to be periodic.

    Examples
    --------
    >>> wiener([0.1, 0.2, 0.4, 0.2, 0.1], [0.2, 0.6, 0.2], 0.0).round(2).tolist()
    [0.1, 0.1, 0.6, 0.1, 0.1]
    """
    problem = _Problem("wiener", image, psf, mode, channel_axis)
    balance, half = positive_number("wiener", "balance", balance, or_zero=True), bool(is_real)
    if not problem.image.size:
        return problem.finished(problem.image, clip)
    blur = problem.transfer("psf", problem.psf, half)
    if reg is None:
        penalty = _laplacian_gain(problem.shape, half, problem.image)
    else:
        reg = with_operands(problem.image, reg)[1]
        penalty = abs(problem.transfer("reg", reg, half) if reg.ndim else reg)
    power = abs(blur) ** 2 + balance * penalty.astype(problem.image.dtype) ** 2
    return problem.finished(problem.filtered(blur.conj() / power, half), clip)


def _blurring(problem: _Problem, psf: Array) -> Callable[[Array], Array]:
    """Return a convolution with zeros outside, centred as by `scipy.signal.convolve`."""
    axes, shape = problem.axes, problem.shape
    if psf.size <= _MOST_DIRECT_TAPS:
        weights, origin = np.asarray(psf), [length % 2 - 1 for length in psf.shape]
        return lambda x: convolve(x, weights, mode="constant", origin=origin, axes=axes)
    pairs = list(zip(shape, psf.shape, strict=True))
    sizes = [fft.next_fast_len(n + k - 1) for n, k in pairs]
    gain = fft.rfftn(psf, sizes, tuple(range(psf.ndim)))
    kept = (..., *(slice((k - 1) // 2, (k - 1) // 2 + n) for n, k in pairs))
    return lambda x: fft.irfftn(gain * fft.rfftn(x, sizes, axes), sizes, axes)[kept]


def _landweber(problem: _Problem, steps: int, relaxation: float) -> Array:
    """Each step is linear in the image, so the steps are taken on a filter that is applied once."""
    blur = problem.transfer("psf", problem.psf)
    pull, kept = relaxation * blur.conj(), 1 - relaxation * abs(blur) ** 2
    gain = full(blur.shape, 1, blur.dtype, device=blur.device)
    for _ in range(steps):
        gain = kept * gain + pull
    return problem.filtered(gain)


def richardson_lucy(
    image: ArrayLike,
    psf: ArrayLike,
    num_iter: int = 50,
    clip: bool = True,
    filter_epsilon: float | None = None,
    *,
    method: str = "richardson-lucy",
    relaxation: float | None = None,
    mode: str | None = None,
    channel_axis: int | None = None,
) -> Array:
    """Deconvolve by repeatedly correcting an estimate.

    Parameters
    ----------
    image, psf, clip, mode, channel_axis
        As for `wiener`, but `psf` is real, and without a `mode` Richardson and Lucy's method takes
        the image to be zero outside.
    filter_epsilon : float, optional
        Where the blurred estimate is below it, the ratio of the image to it counts as zero.
    method : {"richardson-lucy", "landweber"}
        Landweber's starts from the image, and adds `relaxation` (by default 1) times the residual
        correlated with `psf`.

    Examples
    --------
    >>> richardson_lucy([0.0, 0.2, 0.6, 0.2, 0.0], [0.2, 0.6, 0.2]).round(1).tolist()
    [0.0, 0.0, 1.0, 0.0, 0.0]
    """
    name = "richardson_lucy"
    problem = _Problem(name, image, psf, mode, channel_axis)
    if problem.psf.dtype.kind == "c":
        raise TypeError(f"{name}: psf must be real, not {problem.psf.dtype}")
    steps = whole_number(name, "num_iter", num_iter, 0)
    by_landweber = one_of(name, "method", method, ("richardson-lucy", "landweber")) == "landweber"
    if (filter_epsilon if by_landweber else relaxation) is not None:
        unused = "filter_epsilon" if by_landweber else "relaxation"
        raise ValueError(f"{name}: {unused} has no meaning for method={method!r}")
    observed = problem.image
    if not observed.size:
        return problem.finished(observed, clip)
    if by_landweber:
        rate = 1.0 if relaxation is None else positive_number(name, "relaxation", relaxation)
        return problem.finished(_landweber(problem, steps, rate), clip)
    least = positive_number(name, "filter_epsilon", filter_epsilon or 0, or_zero=True)
    weights = problem.psf.astype(observed.dtype)
    blur, blur_back = _blurring(problem, weights), _blurring(problem, flip(weights))
    estimate = full(observed.shape, 0.5, observed.dtype, device=observed.device)
    cells.compute_now([observed])
    for _ in range(steps):
        expected = blur(estimate) + _LEAST_BLUR
        ratio = observed / expected
        estimate = estimate * blur_back(select(expected < least, 0, ratio) if least else ratio)
    return problem.finished(estimate, clip)
