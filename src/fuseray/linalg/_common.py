"""Check matrices, and hand them to the device's solver or to the host's LAPACK."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from .._array import Array, cells
from .._array.batching import over_leading_axes
from .._array.calls import call_library, on_device
from .._array.creation import as_arrays
from .._array.primitives import is_recorded, with_rule
from .._runtime.libraries import has_library, lapack
from . import _in_place
from ._derivatives import pull_back


def inexact(name: str, *operands: Any) -> list[Array]:
    """Return the operands in the one dtype that NumPy's result would have."""
    arrays = as_arrays(*operands)
    if any(each.dtype == np.float16 for each in arrays):
        raise TypeError(f"{name}: float16 is not supported; convert to float32")
    joint = np.result_type(*(x.dtype if x.dtype.kind in "fc" else np.float64 for x in arrays))
    return [each if each.dtype == joint else each.astype(joint) for each in arrays]


def check_matrices(name: str, a: Array, square: bool = False) -> Array:
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        wanted = "square matrices" if square else "matrices"
        raise LinAlgError(
            f"{name}: the last two axes must hold {wanted}, but the shape is {a.shape}"
        )
    return a


def matrices(name: str, a: Any, square: bool = False) -> Array:
    return check_matrices(name, inexact(name, a)[0], square)


def adjoint(a: Array) -> Array:
    return a.conj().mT


def _rule(*args: Any, **options: Any) -> Any:
    return pull_back(compute, *args, **options)


def compute(name: str, *arrays: Array, **options: Any) -> Any:
    """Call the function of this name in `_in_place` or `lapack`. The two mean the same.

    Under `grad`, some get the factors of their matrix too, which then serve their derivatives.
    """
    if name in ("solve", "slogdet") and is_recorded(*arrays):
        factors, pivots = _computed("lu_factor", arrays[0])
        return _computed(name + "_with_factors", *arrays, cells.detached(factors), pivots)
    return _computed(name, *arrays, **options)


def _solve_with_factors(a: Array, b: Array, factors: Array, pivots: Array, trans: int = 0) -> Array:
    if not trans and (factors.diagonal(0, -2, -1) == 0).any():
        raise LinAlgError("Singular matrix")
    return _computed("lu_solve", factors, pivots, b, trans=trans)


def _slogdet_with_factors(a: Array, factors: Array, pivots: Array) -> tuple[Array, Array]:
    sign, size = _in_place.logarithm_from_factors(factors, pivots + 1)
    return sign.astype(a.dtype), size.astype(np.finfo(a.dtype).dtype)


_WITH_FACTORS: dict[str, Callable[..., Any]] = {
    "solve_with_factors": _solve_with_factors,
    "slogdet_with_factors": _slogdet_with_factors,
}


@with_rule(_rule)
@over_leading_axes
def _computed(name: str, *arrays: Array, **options: Any) -> Any:
    device = arrays[0].device
    if name in _WITH_FACTORS:
        return _WITH_FACTORS[name](*arrays, **options)
    if not all(each.size for each in arrays):
        # Only shapes are left to work out.
        hosts = map(np.asarray, arrays)
        return on_device(getattr(lapack, name)(*hosts, **options), device)
    if has_library(device, "solver"):
        return getattr(_in_place, name)(*arrays, **options)
    return call_library("lapack." + name, (), arrays, **options)
