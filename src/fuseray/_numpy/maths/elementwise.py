"""Element-wise functions that are composed from the operations."""

from __future__ import annotations

import math
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from ..._array import Array
from ..._array.creation import as_arrays, asarray
from ..._array.elementwise import call, deliver
from ..._array.operators import select
from .. import ufuncs

_Outputs: TypeAlias = tuple[Array | None, Array | None]


def _deliver_both(
    name: str, results: tuple[Array, Array], positional: _Outputs, out: _Outputs | None
) -> tuple[Array, Array]:
    if out is not None and (type(out) is not tuple or any(x is not None for x in positional)):
        raise TypeError(f"{name}: give two outputs by position, or as a tuple `out`")
    first, second = positional if out is None else out
    return deliver(name, results[0], first), deliver(name, results[1], second)


def divmod(
    x1: ArrayLike,
    x2: ArrayLike,
    out1: Array | None = None,
    out2: Array | None = None,
    /,
    *,
    out: _Outputs | None = None,
    subok: bool = True,
) -> tuple[Array, Array]:
    """Return `floor_divide` and `remainder`."""
    quotient, rest = ufuncs.floor_divide(x1, x2), ufuncs.remainder(x1, x2)
    return _deliver_both("divmod", (quotient, rest), (out1, out2), out)


def modf(
    x: ArrayLike,
    out1: Array | None = None,
    out2: Array | None = None,
    /,
    *,
    out: _Outputs | None = None,
    subok: bool = True,
) -> tuple[Array, Array]:
    """Return the fractional and the whole part, both with the sign of `x`."""
    x = asarray(x)
    x = ufuncs.copysign(x, x)
    whole = ufuncs.trunc(x)
    fraction = ufuncs.copysign(select(ufuncs.isinf(x), 0, x - whole), x)
    return _deliver_both("modf", (fraction, whole), (out1, out2), out)


def frexp(
    x: ArrayLike,
    out1: Array | None = None,
    out2: Array | None = None,
    /,
    *,
    out: _Outputs | None = None,
    subok: bool = True,
) -> tuple[Array, Array]:
    """Return the mantissa, whose size is in [0.5, 1), and the exponent of two."""
    x = asarray(x)
    x = ufuncs.copysign(x, x)
    exponent = select(ufuncs.isfinite(x), call("exponent", x), np.int32(0))[()]
    return _deliver_both("frexp", (ufuncs.ldexp(x, -exponent), exponent), (out1, out2), out)


def real_if_close(a: ArrayLike, tol: float = 100) -> Array:
    """Return the real parts if all imaginary ones are below `tol`, in epsilons if over 1."""
    a = asarray(a)
    if a.dtype.kind != "c":
        return a
    limit = np.finfo(a.dtype).eps * tol if tol > 1 else tol
    return a.real if (abs(a.imag) < limit).all() else a


def angle(z: ArrayLike, deg: bool = False) -> Array:
    """Return the argument of complex numbers."""
    z = asarray(z)
    radians = ufuncs.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return radians * (180 / math.pi) if deg else radians


def rsqrt(x: ArrayLike, /) -> Array:
    """Return `1 / sqrt(x)`."""
    return 1 / ufuncs.sqrt(x)


def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Array:
    """Tell where `|a - b| <= atol + rtol * |b|`, or both are the same infinity."""
    x, y = as_arrays(a, b)
    # Python numbers stay weak, so that they are compared in the precision of the other operand.
    if isinstance(a, int | float | complex) and not isinstance(b, int | float | complex):
        x = x.astype(np.result_type(a, y.dtype, 1.0))
    y = y.astype(
        np.result_type(*((x.dtype, b) if type(b) in (int, float, complex) else (y.dtype,)), 1.0)
    )
    close = (abs(x - y) <= atol + ufuncs.multiply(rtol, abs(y))) & ufuncs.isfinite(y) | (x == y)
    return close | (ufuncs.isnan(x) & ufuncs.isnan(y)) if equal_nan else close


def allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> bool:
    """Tell whether `isclose` holds everywhere."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    """Tell whether two arrays have the same shape and elements."""
    if a1 is None or a2 is None:
        return a1 is a2
    a, b = as_arrays(a1, a2)
    if a.shape != b.shape:
        return False
    return bool(((a == b) | (ufuncs.isnan(a) & ufuncs.isnan(b)) if equal_nan else a == b).all())


def array_equiv(a1: ArrayLike, a2: ArrayLike) -> bool:
    """Tell whether two arrays have the same elements once they are broadcast together."""
    a, b = as_arrays(a1, a2)
    lengths = zip(a.shape[::-1], b.shape[::-1], strict=False)
    return all(m == n or 1 in (m, n) for m, n in lengths) and bool((a == b).all())


def nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Array:
    """Replace NaN, and infinities, which by default become the largest finite numbers."""
    if isinstance(x, np.ndarray) and not copy:
        x[...] = nan_to_num(x, True, nan, posinf, neginf)
        return cast(Array, x)
    result = asarray(x, copy=copy or (isinstance(x, Array) and x._scalar) or None)
    if result.dtype.kind in "fc":
        limit = float(np.finfo(result.dtype).max)
        for part in (result.real, result.imag) if result.dtype.kind == "c" else (result,):
            finite = select(part == math.inf, limit if posinf is None else posinf, part)
            finite = select(part == -math.inf, -limit if neginf is None else neginf, finite)
            part[...] = select(ufuncs.isnan(part), nan, finite)
    return result if result.ndim else result[()]
