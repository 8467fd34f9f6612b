"""Filter forwards and then backwards, so that nothing is delayed.

A recursive filter forgets its past at the rate of its slowest pole. So a long signal is cut into
blocks that run side by side, each starting early enough to have forgotten that it began midway.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arguments import one_of, whole_number
from .._array import Array
from .._array.creation import asarray
from .._array.interop.dispatch import on_host
from .._array.operators import select
from .._kernel.vocabulary import Const, In, Out, groups, local, parallel
from .._numpy import ufuncs
from .._numpy.common import as_rows, blank, unchecked_kernel
from .._repeats import remembered, replayed
from ._common import beside, design, extended, from_lines, lines_of
from ._filters import lfilter

_EXTENSIONS = {"odd": "odd", "even": "reflect", "constant": "edge"}


@unchecked_kernel
def _cascade(
    x: In, b: In, a: In, steady: In, out: Out, block: int, lead: int, shape: Const, lanes: Const
) -> None:
    """Each block starts as if its first sample had been there for ever."""
    length, (sections, order) = x.shape[1], shape
    blocks = (length + block - 1) // block
    for chunk in groups(len(x) * blocks, lanes):
        for item in parallel(chunk):
            row, start = item // blocks, item % blocks * block
            delays, first = local(shape, x.dtype), max(start - lead, 0)
            for s in range(sections):
                for k in range(order):
                    delays[s, k] = steady[s, k] * x[row, first]
            for at in range(first, min(start + block, length)):
                value = x[row, at]
                for s in range(sections):
                    result = delays[s, 0] + b[s, 0] * value
                    for k in range(1, order):
                        delays[s, k - 1] = delays[s, k] + value * b[s, k] - result * a[s, k]
                    delays[s, order - 1] = value * b[s, order] - result * a[s, order]
                    value = result
                if at >= start:
                    out[row, at] = value


@remembered
def _slowest_pole(a: NDArray[Any]) -> float:
    return float(max(abs(np.roots(each)).max(initial=0.01) for each in a))


@remembered
def _steady_delays(designer: str, *coefficients: NDArray[Any]) -> NDArray[Any]:
    return getattr(design(), designer)(*coefficients)


def _both_ways(x: Array, b: NDArray[Any], a: NDArray[Any], steady: NDArray[Any]) -> Array:
    """`b` and `a` have a row for each section, and `steady` its delays for an input of ones."""
    slowest, lead = _slowest_pole(a), x.shape[-1]
    if slowest < 1:
        # Twice the digits leave room for repeated poles, and for loud samples before quiet ones.
        lead = min(math.ceil(2 * math.log(np.finfo(x.dtype).eps, slowest)) + steady.size, lead)
    block, lanes = (max(lead // 2, 64), 64) if x.device.is_gpu else (max(16 * lead, 1 << 14), 1)
    block = x.shape[-1] if lead == x.shape[-1] else block
    tables, rows = [beside(x, each, x.dtype) for each in (b, a, steady)], as_rows(x, x.ndim - 1)
    rows = asarray(rows, order="C")
    there, back = (blank(x, rows.shape, x.dtype) for _ in range(2))
    _cascade(rows, *tables, there, block, lead, steady.shape, lanes)
    _cascade(there[:, ::-1], *tables, back[:, ::-1], block, lead, steady.shape, lanes)
    # What is not finite is never forgotten, and the two passes carry it everywhere.
    return select(ufuncs.isfinite(rows).all(1, keepdims=True), back, np.nan).reshape(x.shape)


def _padded_filter(
    name: str,
    x: ArrayLike,
    axis: int,
    padtype: str | None,
    padlen: int,
    dtype: Any,
    work: Callable[[Array], Array],
) -> Array:
    lines = lines_of(name, x, axis)
    lines = lines.astype(beside(lines, [], np.result_type(lines.dtype, dtype)).dtype, copy=False)
    one_of(name, "padtype", padtype, (*_EXTENSIONS, None))
    edge, length = whole_number(name, "padlen", padlen, 0) if padtype else 0, lines.shape[-1]
    if length <= edge:
        raise ValueError(
            f"{name}: the signal has {length} samples, but needs more than padlen, {edge}"
        )
    padded = extended(lines, edge, _EXTENSIONS[padtype]) if padtype else lines
    return from_lines(work(padded)[..., edge : edge + length], axis)


@replayed
def filtfilt(
    b: ArrayLike,
    a: ArrayLike,
    x: ArrayLike,
    axis: int = -1,
    padtype: str | None = "odd",
    padlen: int | None = None,
    method: str = "pad",
    irlen: int | None = None,
) -> Array:
    """Apply `lfilter` forwards and backwards, which squares its gain and cancels its delay.

    Parameters
    ----------
    b, a : array_like
        They are read on the host.
    padtype : {"odd", "even", "constant", None}
        How the signal is continued for `padlen` samples, by default thrice the filter's length.
    method : {"pad", "gust"}
        Gustafsson's method, which takes `irlen`, is left to SciPy on the host.

    Examples
    --------
    >>> filtfilt([0.5, 0.5], [1], [0, 0, 4, 0, 0], padlen=2).tolist()
    [0.0, 1.0, 2.0, 1.0, 0.0]
    """
    top, bottom = (np.atleast_1d(np.asarray(each)) for each in (b, a))
    if one_of("filtfilt", "method", method, ("pad", "gust")) == "gust":
        signal = asarray(x)
        return on_host(
            signal, design().filtfilt, top, bottom, signal, axis, method=method, irlen=irlen
        )
    steady, length = _steady_delays("lfilter_zi", top, bottom), max(len(top), len(bottom))

    def work(padded: Array) -> Array:
        if len(bottom) > 1:
            rows = (
                np.pad(each, (0, length - len(each)))[None] / bottom[0] for each in (top, bottom)
            )
            return _both_ways(padded, next(rows), next(rows), steady[None])
        weights, delays = (beside(padded, each, padded.dtype) for each in (top / bottom[0], steady))
        for _ in range(2):
            padded = lfilter(weights, np.float32(1), padded, -1, delays * padded[..., :1])[0][
                ..., ::-1
            ]
        return padded

    edge, dtype = 3 * length if padlen is None else padlen, np.result_type(top, bottom, steady)
    return _padded_filter("filtfilt", x, axis, padtype, edge, dtype, work)


@replayed
def sosfiltfilt(
    sos: ArrayLike,
    x: ArrayLike,
    axis: int = -1,
    padtype: str | None = "odd",
    padlen: int | None = None,
) -> Array:
    """Like `filtfilt`, with the second-order sections of `sosfilt`, which round far less."""
    sections = np.atleast_2d(np.asarray(sos))
    if sections.shape[1:] != (6,) or (sections[:, 3] != 1).any():
        raise ValueError("sosfiltfilt: sos must have rows of six numbers, of which the fourth is 1")
    steady, unused = _steady_delays("sosfilt_zi", sections), (sections[:, [2, 5]] == 0).sum(0).min()
    edge = 3 * (2 * len(sections) + 1 - int(unused)) if padlen is None else padlen

    def work(padded: Array) -> Array:
        return _both_ways(padded, sections[:, :3], sections[:, 3:], steady)

    return _padded_filter("sosfiltfilt", x, axis, padtype, edge, steady.dtype, work)
