"""Unscaled transforms as kernels: Stockham's passes, and Bluestein's method for large primes.

Axes count from the end.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._array import Array
from .._array.creation import asarray
from .._graph.layout import Shape
from .._kernel.vocabulary import Const, In, Out, groups, local, parallel
from .._numpy.common import blank, unchecked_kernel
from .._numpy.joining import concatenate
from .._numpy.manipulation import along, flip
from .._numpy.padding import pad
from .._runtime.kernel_cache import Memo

_RADICES = (8, 4, 2, 3, 5, 7, 11, 13)
_LONGEST_KEPT = 1 << 20

_kept_roots: Memo[Array] = Memo(16)


@unchecked_kernel
def _combine(x: In, roots: In, out: Out, done: int, radix: Const) -> None:
    """Join transforms of length `done` along the middle axis, `radix` at a time."""
    count, length, width = x.shape
    apart = length // radix
    for chunk in groups(count * apart * width, 256):
        for item in parallel(chunk):
            rest, column = divmod(item, width)
            signal, first = divmod(rest, apart)
            phase = first % done
            turned = local(radix, x.dtype)
            turned[0] = x[signal, first, column]
            for k in range(1, radix):
                turned[k] = (
                    x[signal, first + k * apart, column] * roots[k * phase * (apart // done)]
                )
            for part in range(radix):
                total = turned[0]
                for k in range(1, radix):
                    total += turned[k] * roots[k * part % radix * apart]
                out[signal, (first - phase) * radix + phase + part * done, column] = total


def _turns(like: Array, numerators: Any, denominator: int) -> Array:
    """Return `exp(2 pi i n / d)`, with whole quarter turns exact. Tables are made on the host."""
    quarters = np.rint(4 * numerators / denominator).astype(np.int64)
    rest = (4 * numerators - quarters * denominator) / denominator
    exact = np.array([1, 1j, -1, -1j])[quarters % 4] * np.exp(0.5j * math.pi * rest)
    return asarray(exact.astype(like.dtype), device=like.device)


def _by_passes(x: Array, radices: list[int], sign: int) -> Array:
    length, done = x.shape[1], 1
    key = (x.device.name, x.dtype, sign * length)
    # A recording needs to see the upload.
    if x.device.recorder or (roots := _kept_roots.get(key)) is None:
        roots = _turns(x, sign * np.arange(length), length)
        if length <= _LONGEST_KEPT:
            _kept_roots.put(key, roots)
    for radix in radices:
        out = blank(x, x.shape, x.dtype)
        _combine(x, roots, out, done, radix)
        x, done = out, done * radix
    return x if radices else x.copy()


def _along_middle(x: Array, sign: int) -> Array:
    length = rest = x.shape[1]
    radices = []
    for radix in _RADICES:
        while rest % radix == 0:
            radices.append(radix)
            rest //= radix
    if rest == 1:
        return _by_passes(x, radices, sign)
    # The transform is a convolution with a chirp, and any greater length serves for that.
    room = 1 << (2 * length - 2).bit_length()
    chirp = _turns(x, sign * (np.arange(length) ** 2 % (2 * length)), 2 * length)[None, :, None]
    signal, half = (pad(z, ((0, 0), (0, room - length), (0, 0))) for z in (x * chirp, chirp.conj()))
    whole = concatenate([half[:, : room - length + 1], half[:, length - 1 : 0 : -1]], 1)
    product = _along_middle(signal, -1) * _along_middle(whole, -1)
    return _along_middle(product, 1)[:, :length] * chirp * (1 / room)


def between_complex(a: Array, axes: Shape, inverse: bool) -> Array:
    for axis in axes:
        lines = a.reshape(math.prod(a.shape[:axis]), a.shape[axis], -1)
        a = _along_middle(lines, 1 if inverse else -1).reshape(a.shape)
    return a


def from_real(a: Array, axes: Shape) -> Array:
    whole = between_complex(a.astype(np.result_type(a.dtype, 1j)), axes[-1:], inverse=False)
    half = along(whole, axes[-1], slice(a.shape[axes[-1]] // 2 + 1))
    return asarray(between_complex(half, axes[:-1], inverse=False), order="C")


def to_real(a: Array, axes: Shape, length: int) -> Array:
    a, last = between_complex(a, axes[:-1], inverse=True), axes[-1]
    mirrored = flip(along(a, last, slice(1, (length + 1) // 2)), last).conj()
    return between_complex(concatenate([a, mirrored], last), axes[-1:], inverse=True).real.copy()
