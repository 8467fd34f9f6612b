"""Direct convolution in any number of dimensions, as weighted taps on a flattened signal."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._array import Array
from ..._array.creation import array, as_arrays, full
from ..._array.elementwise import common_shape
from ..._array.primitives import Backward, Gradients, Shaped, with_rule
from ..._array.views import broadcast_to, restrided
from ..._graph.layout import dense_strides
from ..._kernel.vocabulary import In, Out, groups, parallel, private
from ..common import blank, positions, unchecked_kernel
from ..manipulation import flip
from ..padding import pad
from ..products.matmul import RUN, add_product, sum_of_products, summed_to

_CHUNK = 1024
_TAPS_AT_ONCE = (0, 1, 2, 3)


@unchecked_kernel
def _add_taps(x: In, weights: In, offsets: In, out: Out) -> None:
    """Offsets rise. A tap that falls outside the signal is left out."""
    count, length = len(offsets), x.shape[1]
    for chunk in groups(out.shape[1], _CHUNK, len(out)):
        row = chunk.batch
        total, run = private(chunk, out.dtype), private(chunk, out.dtype)
        for i in parallel(chunk):
            total[i] = run[i] = out.dtype(0)
        for first in range(0, count, len(_TAPS_AT_ONCE)):
            stop = min(first + len(_TAPS_AT_ONCE), count)
            low, high = chunk.start + offsets[first], chunk.stop + offsets[stop - 1]
            if (low >= 0) & (high <= length) & (stop - first == len(_TAPS_AT_ONCE)):
                for i in parallel(chunk):
                    so_far = run[i]
                    for k in _TAPS_AT_ONCE:
                        tap = first + k
                        so_far = add_product(so_far, weights[row, tap], x[row, i + offsets[tap]])
                    run[i] = so_far
            elif (high > 0) & (low < length):
                for edge in range(first, stop):
                    weight, offset = weights[row, edge], offsets[edge]
                    for i in parallel(chunk):
                        if (i + offset >= 0) & (i + offset < length):
                            run[i] = add_product(run[i], weight, x[row, i + offset])
            if stop % RUN == 0:
                for i in parallel(chunk):
                    total[i], run[i] = total[i] + run[i], out.dtype(0)
        for i in parallel(chunk):
            out[row, i] = total[i] + run[i]


def _convolution_gradients(
    call: Backward, x: Array, weights: Array, starts: Sequence[int], lengths: Sequence[int]
) -> Gradients:
    g, rank, for_x, for_weights = call.gradient, len(starts), None, None
    window, signal = weights.shape[-rank:], x.shape[-rank:]
    leads = [taps - 1 - start for taps, start in zip(window, starts, strict=True)]
    if call.wanted[0]:
        turned = flip(weights, range(-rank, 0))
        for_x = summed_to(convolve_part(g, turned, leads, signal), x.shape)
    if call.wanted[1] and g.size and 0 not in window:
        # Each weight met the elements of one shifted copy of the signal.
        ends = zip(leads, starts, lengths, signal, strict=True)
        margins = [(max(lead, 0), max(start + n - size, 0)) for lead, start, n, size in ends]
        padded = pad(x, [(0, 0)] * (x.ndim - rank) + margins)
        steps = padded._strides()[-rank:]
        skip = sum(max(-lead, 0) * step for lead, step in zip(leads, steps, strict=True))
        shape = (*x.shape[:-rank], *window, *lengths)
        shifted = restrided(padded, shape, padded._strides() + steps, skip, writeable=False)
        spread = g.reshape(*g.shape[:-rank], *(1,) * rank, *lengths)
        sums = sum_of_products(shifted, spread, tuple(range(-rank, 0)))
        for_weights = summed_to(flip(sums, range(-rank, 0)), weights.shape)
    return for_x, for_weights


def _part_like(
    x: Array, weights: Array, starts: Sequence[int], lengths: Sequence[int]
) -> list[Shaped]:
    batch = common_shape(x.shape[: -len(starts)], weights.shape[: -len(starts)])
    return [Shaped((*batch, *lengths), np.result_type(x.dtype, weights.dtype))]


@with_rule(_convolution_gradients, is_linear=True, like=_part_like)
def convolve_part(x: Array, weights: Array, starts: Sequence[int], lengths: Sequence[int]) -> Array:
    """Return a window of the full convolution along the last axes, one for each start.

    The two have the same number of axes, and those before are broadcast.
    """
    rank, dtype = len(starts), np.result_type(x.dtype, weights.dtype)
    batch, window = common_shape(x.shape[:-rank], weights.shape[:-rank]), weights.shape[-rank:]
    if 0 in (*batch, *lengths, x.size, weights.size):
        return full((*batch, *lengths), 0, dtype, device=x.device)
    wide = np.dtype(np.float32) if dtype == np.float16 else dtype
    leads = [taps - 1 - start for taps, start in zip(window, starts, strict=True)]
    # Zeros keep the rows apart. Along the first axis the ends of the signal do that.
    margins = [
        (max(lead, 0), max(start + length - size, 0))
        for lead, start, length, size in zip(leads, starts, lengths, x.shape[-rank:], strict=True)
    ]
    x = x.astype(wide, copy=False)
    if any(map(any, margins[1:])):
        x = pad(x, [(0, 0)] * (len(batch) + 1) + margins[1:])
    steps = dense_strides(x.shape[-rank:])
    skips = [-leads[0], *(max(-lead, 0) for lead in leads[1:])]
    offsets: Any = sum(map(operator.mul, skips, steps))
    for axis, (taps, step) in enumerate(zip(window, steps, strict=True)):
        offsets = offsets + (positions(x, taps) * step).reshape(taps, *(1,) * (rank - axis - 1))
    flipped = flip(weights.astype(wide, copy=False), range(-rank, 0))
    flat = [each.reshape(*each.shape[:-rank], -1) for each in (x, flipped)]
    rows = [broadcast_to(z, (*batch, z.shape[-1])).reshape(math.prod(batch), -1) for z in flat]
    out = blank(x, (len(rows[0]), lengths[0] * steps[0]), wide)
    _add_taps(*rows, offsets.reshape(-1), out)
    strides = (*(step * out.shape[1] for step in dense_strides(batch)), *steps)
    return restrided(out, (*batch, *lengths), strides).astype(dtype, "C", copy=False)


def _checked(name: str, a: Any, v: Any, mode: Any) -> tuple[Array, Array, str]:
    a, v = (array(each, copy=None, ndmin=1) for each in as_arrays(a, v))
    if a.ndim > 1 or v.ndim > 1 or not (a.size and v.size):
        raise ValueError(
            f"{name}: two vectors with elements are needed, not {a.shape} and {v.shape}"
        )
    modes = "valid", "same", "full"
    if isinstance(mode, int | np.integer) and 0 <= mode < len(modes):
        mode = modes[mode]
    if mode not in modes:
        error = ValueError if isinstance(mode, str | int) else TypeError
        raise error(f"{name}: mode must be 'full', 'same' or 'valid', not {mode!r}")
    return a, v, mode


def _convolved(a: Array, v: Array, mode: str, lean: int) -> Array:
    a, v = (a, v) if len(a) >= len(v) else (v, a)
    long, short = len(a), len(v)
    start, length = {
        "full": (0, long + short - 1),
        "same": ((short - 1 + lean) // 2, long),
        "valid": (short - 1, long - short + 1),
    }[mode]
    if length <= 16 and mode == "valid":
        # So few sums, which may be long, are better shared among all threads.
        windows = restrided(a, (length, short), a._strides() * 2)
        return windows @ v[::-1]
    return convolve_part(a, v, [start], [length])


def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Array:
    """Convolve two vectors directly. `signal.convolve` has more dimensions, and the FFT."""
    a, v, mode = _checked("convolve", a, v, mode)
    return _convolved(a, v, mode, 0)


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Array:
    """Slide the conjugate of `v` along `a`, and add the products at each place."""
    a, v, mode = _checked("correlate", a, v, mode)
    return _convolved(a, v[::-1].conj(), mode, lean=len(v) > len(a))
