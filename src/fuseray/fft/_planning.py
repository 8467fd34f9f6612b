"""Check a transform's arguments, and work out its steps once for each shape and dtype."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._array import Array
from .._array.batching import over_leading_axes
from .._array.calls import call_library
from .._array.creation import asarray, full
from .._array.operators import select
from .._array.primitives import Backward, Gradients, Shaped, with_rule
from .._graph.layout import Shape
from .._numpy.common import positions
from .._numpy.manipulation import along
from .._numpy.padding import pad
from .._runtime.base import Device
from .._runtime.cpu.workers import usable_cores
from .._runtime.libraries import has_library
from . import _kernels, _libraries

Step = Callable[[Array], Array]
Lengths = tuple[int | None, ...] | None

_WORTH_THREADS = 1 << 15


def _extents(name: str, shape: Shape, s: Lengths, axes: Shape | None) -> tuple[Shape, Shape]:
    """Return the axes, and the length of the whole signal along each.

    The axes count from the end, so they stay right when `vmap` puts a batch before them.
    """
    given = range(-len(shape if s is None else s), 0) if axes is None else axes
    axes = tuple(normalize_axis_index(axis, len(shape)) - len(shape) for axis in given)
    if s is not None and len(s) != len(axes):
        raise ValueError(f"{name}: {len(s)} lengths are given for {len(axes)} axes")
    lengths = [
        shape[axis] if n is None or n == -1 else n
        for axis, n in zip(axes, s or [None] * len(axes), strict=True)
    ]
    if name.startswith("irfft") and axes and (s is None or s[-1] is None):
        lengths[-1] = 2 * lengths[-1] - 2
    if any(n < 1 for n in lengths):
        raise ValueError(f"{name}: a transform needs at least one point, not {min(lengths)}")
    return axes, tuple(lengths)


def _resized(shape: Shape, axes: Shape, lengths: Shape) -> Shape:
    changed = dict(zip(axes, lengths, strict=True))
    return tuple(changed.get(axis, n) for axis, n in enumerate(shape, -len(shape)))


def _fitted(a: Array, shape: Shape) -> Array:
    """Cut each axis, or pad it with zeros."""
    for axis, length in enumerate(shape):
        if (missing := length - a.shape[axis]) > 0:
            a = pad(a, [(0, missing * (each == axis)) for each in range(a.ndim)])
        elif missing:
            a = along(a, axis, slice(length))
    return a


def by_scipy(a: Array, **options: Any) -> Array:
    workers = usable_cores() if a.size >= _WORTH_THREADS else 1
    return call_library("fft.transform", (), [a], workers=workers, **options)


@lru_cache(256)
def _core(kind: str, axes: Shape, lengths: Shape, norm: str | None, device: Device) -> list[Step]:
    """Return the steps for an input that has the right shape and dtype."""
    if not device.is_gpu:
        return [
            partial(over_leading_axes(by_scipy), name=kind + "n", s=lengths, axes=axes, norm=norm)
        ]
    method, points = _libraries if has_library(device, "fft") else _kernels, math.prod(lengths)
    unscaled: dict[str, Step] = {
        "fft": lambda a: method.between_complex(a, axes, False),
        "ifft": lambda a: method.between_complex(a, axes, True),
        "rfft": lambda a: method.from_real(a, axes),
        "irfft": lambda a: method.to_real(a, axes, lengths[-1]),
    }
    steps = [over_leading_axes(unscaled[kind])]
    if norm == "ortho" or (norm == "forward") != (kind[0] == "i"):
        scale = 1 / (math.sqrt(points) if norm == "ortho" else points)
        steps.append(lambda a: a * scale)
    return steps


def _transposed(
    call: Backward, a: Array, kind: str, axes: Shape, lengths: Shape, norm: str | None
) -> Gradients:
    """A complex transform is symmetric. The real ones transpose each other, but for scale."""
    g = call.gradient
    if "r" not in kind:
        return [transform(kind + "n", g, lengths, axes, norm)]
    other_norm = {"forward": "backward", "ortho": "ortho"}.get(norm or "", "forward")
    # All terms but those at the ends stand for their mirror images too.
    at = positions(g, lengths[-1] // 2 + 1).reshape(-1, *(1,) * (-1 - axes[-1]))
    is_single = (at == 0) | (2 * at == lengths[-1])
    if kind == "rfft":
        return [
            transform("irfftn", select(is_single, g, g * 0.5).conj(), lengths, axes, other_norm)
        ]
    spectrum = transform("rfftn", g, lengths, axes, other_norm).conj()
    return [select(is_single, spectrum, spectrum * 2)]


def _result_like(a: Array, kind: str, axes: Shape, lengths: Shape, norm: Any) -> list[Shaped]:
    lengths = (*lengths[:-1], lengths[-1] // 2 + 1) if kind == "rfft" else lengths
    dtype = np.finfo(a.dtype).dtype if kind == "irfft" else np.result_type(a.dtype, np.complex64)
    return [Shaped(_resized(a.shape, axes, lengths), dtype)]


@with_rule(_transposed, is_linear=True, like=_result_like)
def _fourier(a: Array, kind: str, axes: Shape, lengths: Shape, norm: str | None) -> Array:
    for step in _core(kind, axes, lengths, norm, a._device):
        a = step(a)
    return a


@lru_cache(256)
def _steps(
    name: str,
    shape: Shape,
    dtype: np.dtype[Any],
    device: Device,
    s: Lengths,
    axes: Shape | None,
    norm: str | None,
) -> list[Step]:
    kind = name.rstrip("2n")
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"{name}: norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    if kind == "rfft" and dtype.kind == "c":
        raise TypeError(f"{name}: the input must be real, not {dtype}; use fft")
    axes, lengths = _extents(name, shape, s, axes)
    if not axes and "r" in kind:
        raise IndexError(f"{name}: at least one axis is needed")
    if not axes:
        return [Array.copy]
    if len(set(axes)) < len(axes):
        kinds = [kind.replace("r", "")] * (len(axes) - 1) + [kind]
        one_by_one: list[Step] = [
            partial(transform, each, s=(n,), axes=(axis,), norm=norm)
            for each, n, axis in zip(kinds, lengths, axes, strict=True)
        ]
        return one_by_one if kind == "irfft" else one_by_one[::-1]
    pairs: np.dtype[Any] = np.dtype(np.complex64 if dtype.char in "efF" else np.complex128)
    reals = np.finfo(pairs).dtype
    signal = _resized(shape, axes, lengths)
    half = _resized(signal, axes[-1:], (lengths[-1] // 2 + 1,))
    # SciPy has a quicker way with real input.
    stays_real = kind == "rfft" or (dtype.kind != "c" and not device.is_gpu)
    taken_shape, taken_dtype = half if kind == "irfft" else signal, reals if stays_real else pairs
    steps: list[Step] = []
    if 0 in signal:
        empty = (half if kind == "rfft" else signal), 0, (reals if kind == "irfft" else pairs)
        steps.append(lambda _: full(*empty, device=device))
    else:
        if shape != taken_shape:
            steps.append(partial(_fitted, shape=taken_shape))
        if dtype != taken_dtype:
            steps.append(partial(asarray, dtype=taken_dtype))
        steps.append(partial(_fourier, kind=kind, axes=axes, lengths=lengths, norm=norm))
    if kind == "irfft" and dtype.char == "e" and len(axes) == 1:
        steps.append(partial(asarray, dtype=dtype))
    return steps


def transform(name: str, a: Array, s: Lengths, axes: Shape | None, norm: str | None) -> Array:
    for step in _steps(name, a._shape, a._dtype, a._device, s, axes, norm):
        a = step(a)
    return a
