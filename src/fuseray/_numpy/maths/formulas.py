"""Windows, polynomials, integration and other small formulas."""

from __future__ import annotations

import math
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from ..._array import Array
from ..._array.core import SequenceLike
from ..._array.creation import as_arrays, asarray, full
from ..._array.elementwise import call, deliver
from ..._array.operators import select
from ..._array.views import broadcast_to
from ..._graph.typed_ops import NotOnDeviceError
from .. import ufuncs
from ..common import flat_or_axis, positions
from ..creation import arange
from ..manipulation import along
from ..scans import cumprod, cumsum, prepend
from .differences import diff


def _window(length: int, *weights: float) -> Array:
    length = np.asarray(length).item()
    if length <= 1:
        return full(int(length == 1), 1.0)
    phases = math.pi * arange(1 - length, length, 2, float) / (length - 1)
    return sum(
        (weight * ufuncs.cos(n * phases) for n, weight in enumerate(weights[1:], 1)), weights[0]
    )  # type: ignore[return-value]


def hamming(M: int) -> Array:
    """Return Hamming's window."""
    return _window(M, 0.54, 0.46)


def hanning(M: int) -> Array:
    """Return Hann's window."""
    return _window(M, 0.5, 0.5)


def blackman(M: int) -> Array:
    """Return Blackman's window."""
    return _window(M, 0.42, 0.5, 0.08)


def bartlett(M: int) -> Array:
    """Return Bartlett's window, a triangle."""
    length = np.asarray(M).item()
    if length <= 1:
        return _window(length)
    return 1 - abs(arange(1 - length, length, 2, float)) / (length - 1)


def i0(x: ArrayLike) -> Array:
    """Return the modified Bessel function of the first kind, of order 0."""
    x = asarray(x)
    values = call("i0", x)
    return values.astype(x.dtype, copy=False) if x.dtype.kind == "f" else values


def kaiser(M: int, beta: float) -> Array:
    """Return Kaiser's window, which narrows as `beta` grows."""
    length, beta = np.asarray(M).item(), float(beta)
    if length <= 1:
        return _window(length)
    places = arange(1 - length, length, 2, float) / (length - 1)
    return i0(beta * ufuncs.sqrt(1 - places**2)) / i0(beta)


def sinc(x: ArrayLike) -> Array:
    """Return `sin(pi x) / (pi x)`, and one at zero."""
    angle = math.pi * asarray(x)
    return select(angle == 0, 1, ufuncs.sin(angle) / angle)[()]


def nth_root(x: ArrayLike, n: float | SequenceLike) -> Array:
    """Return the `n`th root of `x`. That of a negative number is real if `n` is odd.

    Examples
    --------
    >>> nth_root([-32, 243], 5).tolist()
    [-2.0, 3.0]
    """
    x = asarray(x)
    x = x if x.dtype.kind in "fc" else x.astype(float)
    n = cast(float, n) if np.isscalar(n) else as_arrays(x, n)[1]
    if x.dtype.kind == "c":
        return x ** (1 / n)
    size = abs(x)
    root = size ** ufuncs.divide(x.dtype.type(1), asarray(n, x.dtype, device=x.device))
    # 1 / n is rounded, which one of Newton's steps makes up for.
    step = root * (size / root**n - 1) / n
    root = select(ufuncs.isfinite(step), root + step, root)
    return select(x < 0, select(asarray(n % 2 == 1, device=x.device), -root, math.nan), root)[()]


def isposinf(x: ArrayLike, out: Array | None = None) -> Array:
    """Tell which elements are positive infinity."""
    return deliver("isposinf", ufuncs.isinf(x) & ~ufuncs.signbit(x), out)


def isneginf(x: ArrayLike, out: Array | None = None) -> Array:
    """Tell which elements are negative infinity."""
    return deliver("isneginf", ufuncs.isinf(x) & ufuncs.signbit(x), out)


def iscomplex(x: ArrayLike) -> Array:
    """Tell which elements have an imaginary part."""
    return asarray(x).imag != 0


def isreal(x: ArrayLike) -> Array:
    """Tell which elements have no imaginary part."""
    return asarray(x).imag == 0


def trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: float | Array = 1.0, axis: int = -1
) -> Array:
    """Integrate along an axis by the trapezoidal rule, with samples at `x` or `dx` apart."""
    y, axis = flat_or_axis(y if x is None else as_arrays(y, x)[0], axis)
    if x is not None:
        x = as_arrays(y, x)[1]
        dx = (
            diff(x).reshape(-1, *(1,) * (y.ndim - axis - 1))
            if x.ndim == 1
            else diff(x, axis=axis - y.ndim)
        )
    return (dx * (along(y, axis, slice(1, None)) + along(y, axis, slice(-1))) / 2.0).sum(
        axis - y.ndim
    )


def unwrap(
    p: ArrayLike,
    discont: float | None = None,
    axis: int = -1,
    *,
    period: float = 2 * math.pi,
) -> Array:
    """Add multiples of the period, so that no step along an axis is more than half of it."""
    p, axis = flat_or_axis(p, axis)
    steps = diff(p, axis=axis)
    is_whole = np.result_type(steps.dtype, period).kind in "iu"
    half = period // 2 if is_whole else period / 2
    wrapped = (steps + half) % period - half
    if not (is_whole and period % 2):
        wrapped = select((wrapped == -half) & (steps > 0), half, wrapped)
    changes = select(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    totals = cumsum(changes, axis, changes.dtype)
    return p + (prepend(totals, 0, axis) if p.shape[axis] else totals)


def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array:
    """Return the matrix whose columns are the first `N` powers of a vector, highest first."""
    x = asarray(x)
    if x.ndim != 1:
        raise ValueError(f"vander: a vector is needed, not shape {x.shape}")
    factors = select(positions(x, len(x) if N is None else N) > 0, x[:, None], x.dtype.type(1))
    powers = cumprod(factors, 1, np.promote_types(x.dtype, int))
    return powers if increasing else powers[:, ::-1].copy()


def polyval(p: ArrayLike, x: ArrayLike) -> Array:
    """Evaluate the polynomial with coefficients `p`, highest power first."""
    if isinstance(x, np.poly1d):
        raise NotOnDeviceError("only NumPy has a class of polynomials")
    p, x = as_arrays(p, x)
    value = broadcast_to(asarray(0, x.dtype, device=x.device), x.shape).copy()
    for coefficient in p:
        value = value * x + coefficient
    return value
