"""The transforms: check the arguments, fit the input to its lengths, and choose a method."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._array import Array
from .._array.batching import over_leading_axes
from .._array.creation import asarray, full, integers
from .._array.elementwise import deliver
from .._array.lending import call_library
from .._devices.libraries import has_library
from .._devices.workers import usable_cores
from .._functions.manipulation import along
from .._functions.padding import pad
from .._graph.layout import Shape
from . import _kernels, _libraries

_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}
_COMPLEX64, _COMPLEX128 = np.dtype(np.complex64), np.dtype(np.complex128)
_WORTH_THREADS = 1 << 15


@functools.lru_cache(256)
def _lengths(name: str, shape: Shape, s: Any, axes: Any) -> tuple[list[int], list[int]]:
    """Return the axes, and the length of the whole signal along each."""
    if axes is None:
        axes = range(len(shape)) if s is None else range(-len(s), 0)
    axes = [normalize_axis_index(axis, len(shape)) for axis in axes]
    if s is not None and len(s) != len(axes):
        raise ValueError(f"{name}: {len(s)} lengths are given for {len(axes)} axes")
    lengths = [
        shape[axis] if n in (None, -1) else n
        for axis, n in zip(axes, s or [None] * len(axes), strict=True)
    ]
    if name.startswith("irfft") and axes and (s is None or s[-1] is None):
        lengths[-1] = 2 * lengths[-1] - 2
    if any(n < 1 for n in lengths):
        raise ValueError(f"{name}: a transform needs at least one point, not {min(lengths)}")
    return axes, lengths


def _fitted(a: Array, axes: list[int], lengths: list[int]) -> Array:
    for axis, length in zip(axes, lengths, strict=True):
        if (missing := length - a.shape[axis]) > 0:
            a = pad(a, [(0, missing * (each == axis)) for each in range(a.ndim)])
        elif missing:
            a = along(a, axis, slice(length))
    return a


def _transform(name: str, a: Array, s: Any, axes: Any, norm: str | None) -> Array:
    kind = name.rstrip("2n")
    if norm not in _OPPOSITE:
        raise ValueError(f"{name}: norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    if kind == "rfft" and a.dtype.kind == "c":
        raise TypeError(f"{name}: the input must be real, not {a.dtype}; use fft")
    s = s if s is None else tuple(n if n is None else operator.index(n) for n in s)
    axes, lengths = _lengths(name, a.shape, s, axes if axes is None else integers(axes))
    if not axes and "r" in kind:
        raise IndexError(f"{name}: at least one axis is needed")
    if len(set(axes)) < len(axes):
        steps = [(kind.replace("r", ""), n, axis) for n, axis in zip(lengths, axes, strict=True)]
        steps[-1] = (kind, lengths[-1], axes[-1])
        for step, n, axis in steps if kind == "irfft" else steps[::-1]:
            a = _transform(step, a, [n], [axis], norm)
        return a
    if not axes:
        return a.copy()
    if kind == "irfft" and a.dtype.char == "e" and len(axes) == 1:
        return _transform(name, a.astype(np.float32), lengths, axes, norm).astype(a.dtype)
    dtype: Any = _COMPLEX64 if a.dtype.char in "efF" else _COMPLEX128
    halved = [*lengths[:-1], lengths[-1] // 2 + 1]
    a = _fitted(a, axes, halved if kind == "irfft" else lengths)
    if not a.size:
        empty = _fitted(a, axes, halved if kind == "rfft" else lengths)
        return full(
            empty.shape, 0, np.finfo(dtype).dtype if kind == "irfft" else dtype, device=a.device
        )
    # SciPy has a quicker way with real input.
    stays_real = kind == "rfft" or (a.dtype.kind != "c" and not a.device.is_gpu)
    a = asarray(a, np.finfo(dtype).dtype if stays_real else dtype)
    return _compute(a, kind, [axis - a.ndim for axis in axes], lengths, norm)


@over_leading_axes
def _compute(
    a: Array, kind: str, from_end: list[int], lengths: list[int], norm: str | None
) -> Array:
    axes = [axis + a.ndim for axis in from_end]
    if not a.device.is_gpu:
        workers = usable_cores() if a.size >= _WORTH_THREADS else 1
        options = {"s": lengths, "axes": axes, "norm": norm, "workers": workers}
        return call_library("fft.transform", (), [a], name=kind + "n", **options)
    method = _libraries if has_library(a.device, "fft") else _kernels
    if kind == "rfft":
        result = method.from_real(a, axes)
    elif kind == "irfft":
        result = method.to_real(a, axes, lengths[-1])
    else:
        result = method.between_complex(a, axes, inverse=kind == "ifft")
    if norm == "ortho":
        return result * (1 / math.sqrt(math.prod(lengths)))
    return result * (1 / math.prod(lengths)) if (norm == "forward") != (kind[0] == "i") else result


def _along_axes(name: str, a: Any, s: Any, axes: Any, norm: str | None, out: Array | None) -> Array:
    return deliver(name, _transform(name, asarray(a), s, axes, norm), out)


def _along_one_axis(
    name: str, a: Any, n: int | None, axis: int, norm: str | None, out: Array | None
) -> Array:
    if n == -1:
        raise ValueError(f"{name}: a transform needs at least one point, not {n}")
    return _along_axes(name, a, [n], [axis], norm, out)


def fft(
    a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Array | None = None
) -> Array:
    """Return the discrete Fourier transform of the input, cut or padded with zeros to `n`."""
    return _along_one_axis("fft", a, n, axis, norm, out)


def ifft(
    a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Array | None = None
) -> Array:
    """Undo `fft`, giving `n` points."""
    return _along_one_axis("ifft", a, n, axis, norm, out)


def rfft(
    a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Array | None = None
) -> Array:
    """Return the frequencies from zero up of a real signal, cut or padded with zeros to `n`."""
    return _along_one_axis("rfft", a, n, axis, norm, out)


def irfft(
    a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Array | None = None
) -> Array:
    """Undo `rfft`, giving `n` points, or by default an even number."""
    return _along_one_axis("irfft", a, n, axis, norm, out)


def fft2(
    a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Array | None = None
) -> Array:
    """Like `fft`, along two axes, with the lengths in `s`."""
    return _along_axes("fft2", a, s, axes, norm, out)


def ifft2(
    a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Array | None = None
) -> Array:
    """Like `ifft`, along two axes, with the lengths in `s`."""
    return _along_axes("ifft2", a, s, axes, norm, out)


def rfft2(
    a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Array | None = None
) -> Array:
    """Like `rfft`, along two axes, with the lengths in `s`."""
    return _along_axes("rfft2", a, s, axes, norm, out)


def irfft2(
    a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Array | None = None
) -> Array:
    """Like `irfft`, along two axes, with the lengths in `s`."""
    return _along_axes("irfft2", a, s, axes, norm, out)


def fftn(
    a: Any, s: Any = None, axes: Any = None, norm: str | None = None, out: Array | None = None
) -> Array:
    """Like `fft`, along several axes, with the lengths in `s`."""
    return _along_axes("fftn", a, s, axes, norm, out)


def ifftn(
    a: Any, s: Any = None, axes: Any = None, norm: str | None = None, out: Array | None = None
) -> Array:
    """Like `ifft`, along several axes, with the lengths in `s`."""
    return _along_axes("ifftn", a, s, axes, norm, out)


def rfftn(
    a: Any, s: Any = None, axes: Any = None, norm: str | None = None, out: Array | None = None
) -> Array:
    """Like `rfft`, along several axes, with the lengths in `s`."""
    return _along_axes("rfftn", a, s, axes, norm, out)


def irfftn(
    a: Any, s: Any = None, axes: Any = None, norm: str | None = None, out: Array | None = None
) -> Array:
    """Like `irfft`, along several axes, with the lengths in `s`."""
    return _along_axes("irfftn", a, s, axes, norm, out)


def hfft(
    a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Array | None = None
) -> Array:
    """Return the real spectrum of a signal with Hermitian symmetry, given its first half."""
    return irfft(asarray(a).conj(), n, axis, _OPPOSITE.get(norm, norm), out)


def ihfft(
    a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Array | None = None
) -> Array:
    """Undo `hfft`."""
    return deliver("ihfft", rfft(a, n, axis, _OPPOSITE.get(norm, norm)).conj(), out)
