"""Discrete cosine and sine transforms, with the arguments of `scipy.fft`.

The CPU has SciPy's own. Other devices reorder the signal, take an FFT, and turn its phases.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import chosen_axes, one_of, whole_number
from .._array import Array
from .._array.core import Axis
from .._array.creation import asarray
from .._array.gathers import take
from .._array.operators import select
from .._array.views import moveaxis
from .._graph import batches
from .._numpy import ufuncs
from .._numpy.common import positions
from .._numpy.joining import concatenate
from .._numpy.padding import pad_axis
from .._repeats import kept_on_device, replayed
from .._runtime.base import Device
from ._planning import by_scipy
from ._transforms import fft, irfft, rfft


@kept_on_device
def _phases(count: int, length: int, shift: float, dtype: np.dtype[Any], device: Device) -> Array:
    turns = np.exp(-0.5j * np.pi / length * (np.arange(count) + shift))
    return asarray(turns, np.result_type(dtype, 1j), device=device)


def _cosine_transform(x: Array, kind: int) -> Array:
    """Transform the last axis, unscaled. See Makhoul, "A fast cosine transform"."""
    n = x.shape[-1]
    half, place = n // 2 + 1, (x.dtype, x.device)
    if kind == 1:
        return rfft(concatenate([x, x[..., -2:0:-1]], -1)).real
    if kind == 2:
        shuffled = concatenate([x[..., ::2], x[..., 1::2][..., ::-1]], -1)
        turned = rfft(shuffled) * _phases(half, n, 0, *place)
        return 2 * concatenate([turned.real, -turned.imag[..., n - half : 0 : -1]], -1)
    if kind == 3:
        mirrored = pad_axis(x[..., ::-1][..., : half - 1], 1, 0)
        turned = (ufuncs.make_complex(x[..., :half], mirrored) * _phases(half, n, 0, *place)).conj()
        at = positions(x, n)
        order = select(at % 2 == 0, at // 2, n - 1 - at // 2)
        return take(irfft(turned, n, norm="forward"), order, -1, mode="clip")
    spectrum = fft(x * _phases(n, n, 0, *place), 2 * n)[..., :n]
    return 2 * (spectrum * _phases(n, n, 0.5, *place)).real


def _alternated(x: Array) -> Array:
    return select(positions(x, x.shape[-1]) % 2 == 0, x, -x)


def _by_fft(x: Array, is_sine: bool, kind: int, norm: str, orthogonalize: bool) -> Array:
    n = x.shape[-1]
    period = 2 * (n + (kind == 1) * (1 if is_sine else -1))
    factor = period ** -{"backward": 0, "ortho": 0.5, "forward": 1}[norm]
    if is_sine and kind == 1:
        odd = concatenate([pad_axis(x, 1, 1), -x[..., ::-1]], -1)
        return -factor * rfft(odd).imag[..., 1:-1]
    if is_sine:
        x = _alternated(x) if kind == 2 else x[..., ::-1]
    at = positions(x, n)
    is_end = (at == 0) | (at == (n - 1 if kind == 1 else 0))
    if orthogonalize and kind in (1, 3):
        x = select(is_end, x * math.sqrt(2), x)
    y = _cosine_transform(x, kind) * factor
    if orthogonalize and kind in (1, 2):
        y = select(is_end, y / math.sqrt(2), y)
    return (y[..., ::-1] if kind == 2 else _alternated(y)) if is_sine else y


@replayed
def _transform(
    name: str, given: ArrayLike, kind: int, s: Any, axes: Any, norm: str | None, orthogonalize: Any
) -> Array:
    x, is_sine = asarray(given), "dst" in name
    kind = one_of(name, "type", kind, (1, 2, 3, 4))
    norm = one_of(name, "norm", norm or "backward", ("backward", "ortho", "forward"))
    orthogonalize = norm == "ortho" if orthogonalize is None else bool(orthogonalize)
    if name.startswith("i"):
        kind = {2: 3, 3: 2}.get(kind, kind)
        norm = {"backward": "forward", "forward": "backward"}.get(norm, norm)
    lengths = None if s is None else [whole_number(name, "s", n) for n in np.atleast_1d(s)]
    axes = chosen_axes(name, range(-len(lengths), 0) if lengths and axes is None else axes, x.ndim)
    if lengths is not None and len(lengths) != len(axes):
        raise ValueError(f"{name}: s has {len(lengths)} lengths for {len(axes)} axes")
    x = x.astype(np.result_type(x.dtype if x.dtype.kind in "fc" else float, np.float32), copy=False)
    least = 2 if kind == 1 and not is_sine else 1
    for axis, wanted in zip(axes, lengths or [-1] * len(axes), strict=True):
        length = x.shape[axis] if wanted == -1 else wanted
        if length < least:
            raise ValueError(f"{name}: the transform needs at least {least} points, not {length}")
        x = pad_axis(x, 0, length - x.shape[axis], axis)
    if not (x.size and axes):
        return x.copy()
    if not (x.device.is_gpu or batches.this_thread.levels):
        options = {"type": kind, "axes": axes, "norm": norm, "orthogonalize": orthogonalize}
        return by_scipy(x, name="dstn" if is_sine else "dctn", **options)
    parts = [x.real, x.imag] if x.dtype.kind == "c" else [x]
    for axis in axes:
        lines = (moveaxis(part, axis, -1) for part in parts)
        parts = [moveaxis(_by_fft(y, is_sine, kind, norm, orthogonalize), -1, axis) for y in lines]
    return ufuncs.make_complex(*parts) if len(parts) == 2 else parts[0].copy()


def dct(
    x: ArrayLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Array:
    """Return the discrete cosine transform of a `type` from 1 to 4, along an axis.

    The input is cut or padded with zeros to `n`. With `norm="ortho"` the transform is orthonormal,
    unless `orthogonalize` is false. `overwrite_x` and `workers` have no effect.

    Examples
    --------
    >>> dct([1, 1, 1, 1], norm="ortho").round(9).tolist()[0]
    2.0
    """
    return _transform("dct", x, type, n, axis, norm, orthogonalize)


def dctn(
    x: ArrayLike,
    type: int = 2,
    s: int | Sequence[int] | None = None,
    axes: Axis = None,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Array:
    """Like `dct`, along several axes, with the lengths in `s`."""
    return _transform("dctn", x, type, s, axes, norm, orthogonalize)


def dst(
    x: ArrayLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Array:
    """Like `dct`, with sines."""
    return _transform("dst", x, type, n, axis, norm, orthogonalize)


def dstn(
    x: ArrayLike,
    type: int = 2,
    s: int | Sequence[int] | None = None,
    axes: Axis = None,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Array:
    """Like `dst`, along several axes, with the lengths in `s`."""
    return _transform("dstn", x, type, s, axes, norm, orthogonalize)


def idct(
    x: ArrayLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Array:
    """Undo `dct`."""
    return _transform("idct", x, type, n, axis, norm, orthogonalize)


def idctn(
    x: ArrayLike,
    type: int = 2,
    s: int | Sequence[int] | None = None,
    axes: Axis = None,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Array:
    """Like `idct`, along several axes, with the lengths in `s`."""
    return _transform("idctn", x, type, s, axes, norm, orthogonalize)


def idst(
    x: ArrayLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Array:
    """Undo `dst`."""
    return _transform("idst", x, type, n, axis, norm, orthogonalize)


def idstn(
    x: ArrayLike,
    type: int = 2,
    s: int | Sequence[int] | None = None,
    axes: Axis = None,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Array:
    """Like `idst`, along several axes, with the lengths in `s`."""
    return _transform("idstn", x, type, s, axes, norm, orthogonalize)
