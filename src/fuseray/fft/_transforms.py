"""The transforms, under NumPy's names."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from .._array import Array
from .._array.creation import asarray, integers
from .._array.elementwise import deliver
from ._planning import transform

_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _along_axes(name: str, a: Any, s: Any, axes: Any, norm: str | None, out: Array | None) -> Array:
    s = s if s is None else tuple([n if n is None else operator.index(n) for n in s])
    axes = axes if axes is None else integers(axes)
    return deliver(name, transform(name, asarray(a), s, axes, norm), out)


def _along_one_axis(
    name: str, a: Any, n: int | None, axis: int, norm: str | None, out: Array | None
) -> Array:
    if n == -1:
        raise ValueError(f"{name}: a transform needs at least one point, not {n}")
    return _along_axes(name, a, None if n is None else (n,), (axis,), norm, out)


def fft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    out: Array | None = None,
) -> Array:
    """Return the discrete Fourier transform of the input, cut or padded with zeros to `n`."""
    return _along_one_axis("fft", a, n, axis, norm, out)


def ifft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    out: Array | None = None,
) -> Array:
    """Undo `fft`, giving `n` points."""
    return _along_one_axis("ifft", a, n, axis, norm, out)


def rfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    out: Array | None = None,
) -> Array:
    """Return the frequencies from zero up of a real signal, cut or padded with zeros to `n`."""
    return _along_one_axis("rfft", a, n, axis, norm, out)


def irfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    out: Array | None = None,
) -> Array:
    """Undo `rfft`, giving `n` points, or by default an even number."""
    return _along_one_axis("irfft", a, n, axis, norm, out)


def fft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] = (-2, -1),
    norm: str | None = None,
    out: Array | None = None,
) -> Array:
    """Like `fft`, along two axes, with the lengths in `s`."""
    return _along_axes("fft2", a, s, axes, norm, out)


def ifft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] = (-2, -1),
    norm: str | None = None,
    out: Array | None = None,
) -> Array:
    """Like `ifft`, along two axes, with the lengths in `s`."""
    return _along_axes("ifft2", a, s, axes, norm, out)


def rfft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] = (-2, -1),
    norm: str | None = None,
    out: Array | None = None,
) -> Array:
    """Like `rfft`, along two axes, with the lengths in `s`."""
    return _along_axes("rfft2", a, s, axes, norm, out)


def irfft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] = (-2, -1),
    norm: str | None = None,
    out: Array | None = None,
) -> Array:
    """Like `irfft`, along two axes, with the lengths in `s`."""
    return _along_axes("irfft2", a, s, axes, norm, out)


def fftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    out: Array | None = None,
) -> Array:
    """Like `fft`, along several axes, with the lengths in `s`."""
    return _along_axes("fftn", a, s, axes, norm, out)


def ifftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    out: Array | None = None,
) -> Array:
    """Like `ifft`, along several axes, with the lengths in `s`."""
    return _along_axes("ifftn", a, s, axes, norm, out)


def rfftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    out: Array | None = None,
) -> Array:
    """Like `rfft`, along several axes, with the lengths in `s`."""
    return _along_axes("rfftn", a, s, axes, norm, out)


def irfftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    out: Array | None = None,
) -> Array:
    """Like `irfft`, along several axes, with the lengths in `s`."""
    return _along_axes("irfftn", a, s, axes, norm, out)


def hfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    out: Array | None = None,
) -> Array:
    """Return the real spectrum of a signal with Hermitian symmetry, given its first half."""
    return irfft(asarray(a).conj(), n, axis, _OPPOSITE.get(norm, norm), out)


def ihfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    out: Array | None = None,
) -> Array:
    """Undo `hfft`."""
    return deliver("ihfft", rfft(a, n, axis, _OPPOSITE.get(norm, norm)).conj(), out)
