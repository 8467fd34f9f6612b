"""Coordinate grids, and arrays of indices."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..._array import Array, cells
from ..._array.core import DeviceLike, SequenceLike, ShapeLike
from ..._array.creation import array, as_arrays, as_shape, asarray, is_fortran, joint_dtype, placed
from ..._array.elementwise import clip
from ..._array.interop.dispatch import call_on_host
from ..._array.operators import select
from ..._array.views import moveaxis
from ..._graph.typed_ops import NotOnDeviceError
from ..._runtime.registry import default_device
from .. import ufuncs
from ..creation import arange, indices, linspace, meshgrid, ones, tri
from ..delegation import small_by_numpy
from ..joining import concatenate, stack
from ..manipulation import broadcast_arrays
from ..sorting.selection import nonzero

_Result = TypeVar("_Result")
_NUMPYS_JOINERS: dict[int, Any] = {0: np.r_, -1: np.c_}
_SHORT = 4096


def _from_slice(part: slice) -> Array:
    """An imaginary step is a number of points, which include the stop."""
    start, stop, step = (
        each.item() if isinstance(each, Array | np.integer) else each
        for each in (part.start or 0, part.stop, 1 if part.step is None else part.step)
    )
    given = (getattr(each, "dtype", each) for each in (part.start or 0, part.stop))
    dtype = np.result_type(0, *given, abs(step))
    if isinstance(step, complex | np.complexfloating):
        count = int(np.abs(step))
        step = (stop - start) / (count - 1) if count > 1 else 1.0
    else:
        count = max(math.ceil((stop - start) / step), 0)
    return arange(count, dtype=dtype) * step + start


class _Grid:
    """Square brackets with slices give coordinate arrays: `mgrid` full ones, `ogrid` thin ones."""

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return _from_slice(key) if np.iscomplexobj(key.step) else _arange(key)
        lines = [_from_slice(part) for part in key]
        joint = np.result_type(*(line.dtype for line in lines))
        grids = meshgrid(*(x.astype(joint) for x in lines), sparse=self._sparse, indexing="ij")
        return grids if self._sparse else stack(grids)


def _arange(part: slice) -> Array:
    return arange(part.start or 0, part.stop, part.step)


class _Joiner:
    """Square brackets join numbers, arrays and slices: `r_` end to end, `c_` as columns."""

    def __init__(self, *settings: int) -> None:
        self._settings = settings

    def __getitem__(self, key: Any) -> Array:
        try:
            return _joined(key, self._settings)
        except NotOnDeviceError:
            numpys = _NUMPYS_JOINERS[self._settings[0]]
            device = cells.common_device(key if isinstance(key, tuple) else [key])
            return cast(Array, call_on_host(numpys.__getitem__, [key], {}, device, False))


def _joined_by_numpy(key: Any, settings: tuple[int, ...]) -> Any:
    for each in key if type(key) is tuple else (key,):
        if type(each) is slice and len(range(each.start or 0, each.stop, each.step or 1)) > _SHORT:
            raise LookupError("a long range is better left to fuse")
    return _NUMPYS_JOINERS[settings[0]][key]


@small_by_numpy(_joined_by_numpy, also=None)
def _joined(key: Any, settings: tuple[int, ...]) -> Array:
    items = list(key) if isinstance(key, tuple) else [key]
    if items and isinstance(items[0], str):
        if items[0] in ("r", "c"):
            raise NotOnDeviceError("only NumPy has a matrix class")
        given = tuple(map(int, items.pop(0).split(",")))
        settings = (*given, *settings[len(given) :])
    axis, ndim, first = settings
    for at, item in enumerate(items):
        if isinstance(item, slice):
            counted = np.iscomplexobj(item.step)
            items[at] = (
                linspace(item.start or 0, item.stop, int(abs(item.step)))
                if counted
                else _arange(item)
            )
    parts = as_arrays(*items)
    joint = joint_dtype(items, parts)
    for at, part in enumerate(parts):
        if type(items[at]) is int:
            joint.type(items[at])  # This raises if it does not fit.
        own, padded = max(part.ndim, 1), array(part, copy=None, ndmin=ndim)
        start = first % (ndim - own + 1) if own < ndim else None
        parts[at] = (
            padded if start is None else moveaxis(padded, range(-own, 0), range(start, start + own))
        )
    return concatenate(parts, axis, dtype=joint, casting="unsafe")


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)
r_, c_ = _Joiner(0, 1, -1), _Joiner(-1, 2, 0)


def fromfunction(
    function: Callable[..., _Result],
    shape: ShapeLike,
    *,
    dtype: DTypeLike = float,
    device: DeviceLike = None,
    like: object = None,
    **options: Any,
) -> _Result:
    """Call a function once, with an array of indices for each axis."""
    return function(*indices(shape, dtype, device=placed(device, like)), **options)


def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Array:
    """Return `base` to the power of evenly spaced numbers."""
    if np.ndim(base):
        start, stop, base = broadcast_arrays(start, stop, base)
    powers = ufuncs.power(base, linspace(start, stop, num, endpoint))
    return asarray(moveaxis(powers, 0, axis), dtype, "C")


def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Array:
    """Return numbers from `start` to `stop` with a constant ratio between neighbours."""
    start, stop = as_arrays(start, stop)
    if ((start == 0) | (stop == 0)).any():
        raise ValueError("geomspace: a geometric sequence cannot include zero")
    wide = np.result_type(start.dtype, stop.dtype, 1.0, float if dtype is None else dtype)
    start, stop = start.astype(wide), stop.astype(wide)
    sign = ufuncs.sign(start)
    points = sign * logspace(ufuncs.log10(start / sign), ufuncs.log10(stop / sign), num, endpoint)
    count = arange(num, device=start.device).reshape(num, *(1,) * (points.ndim - 1))
    points = select(count == 0, start, select((count == num - 1) & endpoint, stop, points))
    return asarray(moveaxis(points, 0, axis), dtype, "C")


def ix_(*args: ArrayLike) -> tuple[Array, ...]:
    """Turn vectors of indices, or masks, into an index that selects every combination of them."""
    lines = as_arrays(*args)
    if any(line.ndim != 1 for line in lines):
        raise ValueError("ix_: each index must be a vector")
    # An empty list has no dtype to tell that it is meant for integers.
    given = zip(lines, args, strict=True)
    lines = [x if x.size or hasattr(arg, "dtype") else x.astype(int) for x, arg in given]
    lines = [nonzero(x)[0] if x.dtype == bool else x for x in lines]
    return meshgrid(*lines, sparse=True, indexing="ij", copy=False)


def diag_indices(n: int, ndim: int = 2) -> tuple[Array, ...]:
    """Return the index of the main diagonal."""
    return (arange(operator.index(n)),) * ndim


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """Return the index of what is on and below diagonal `k`."""
    return nonzero(tri(n, m, k, bool))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """Return the index of what is on and above diagonal `k`."""
    return nonzero(~tri(n, m, k - 1, bool))


def diag_indices_from(arr: ArrayLike) -> tuple[Array, ...]:
    """Like `diag_indices`, for the shape and device of an array."""
    arr = asarray(arr)
    if arr.ndim < 2 or len(set(arr.shape)) > 1:
        raise ValueError(f"diag_indices_from: shape {arr.shape} is neither a square nor a cube")
    return (arange(len(arr), device=arr.device),) * arr.ndim


def _for_matrix(indices_of: Callable[..., _Result], arr: ArrayLike, k: int) -> _Result:
    arr = asarray(arr)
    if arr.ndim != 2:
        raise ValueError(f"{indices_of.__name__}_from: a matrix is needed, not shape {arr.shape}")
    with default_device(arr.device):
        return indices_of(len(arr), k, arr.shape[1])


def tril_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Array, ...]:
    """Like `tril_indices`, for the shape and device of a matrix."""
    return _for_matrix(tril_indices, arr, k)


def triu_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Array, ...]:
    """Like `triu_indices`, for the shape and device of a matrix."""
    return _for_matrix(triu_indices, arr, k)


def mask_indices(n: int, mask_func: Callable[..., Any], k: int = 0) -> tuple[Array, ...]:
    """Return the index of what `mask_func(ones((n, n)), k)` leaves other than zero."""
    return nonzero(mask_func(ones((n, n), int), k))


def _within(name: str, index: Array, length: int, mode: str = "raise") -> Array:
    if index.dtype.kind not in "biu":
        raise TypeError(f"{name}: indices must be integers, not {index.dtype}")
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"{name}: mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    if (mode == "raise" or not length) and ((index < 0) | (index >= length)).any():
        raise ValueError(f"{name}: an index is out of bounds for a length of {length}")
    index = index.astype(np.int64)
    return index % length if mode == "wrap" else clip(index, 0, length - 1)


def unravel_index(indices: ArrayLike, shape: ShapeLike, order: str = "C") -> tuple[Array, ...]:
    """Turn positions in the flattened array into an index along each axis."""
    direction, lengths = 1 if is_fortran(order) else -1, as_shape(shape)
    if math.prod(lengths) >= 2**63 or (not lengths and np.ndim(indices)):
        raise ValueError(f"unravel_index: no such indices can be given for shape {lengths}")
    rest, found = _within("unravel_index", asarray(indices), math.prod(lengths)), []
    for length in lengths[::direction]:
        rest, index = divmod(rest, length)
        found.append(index)
    return tuple(found[::direction])


def ravel_multi_index(
    multi_index: SequenceLike,
    dims: ShapeLike,
    mode: str | Sequence[str] = "raise",
    order: str = "C",
) -> Array:
    """Undo `unravel_index`."""
    lengths, parts = as_shape(dims), as_arrays(*multi_index)
    modes = [mode] * len(lengths) if isinstance(mode, str) else mode
    if not len(parts) == len(modes) == len(lengths) or math.prod(lengths) >= 2**63:
        raise ValueError(f"ravel_multi_index: {len(parts)} indices do not suit shape {lengths}")
    flat: Any = 0
    if not all(each.size for each in parts):
        # No index is used, so none is out of bounds.
        parts = list(broadcast_arrays(*parts))
    for index, length, own in list(zip(parts, lengths, modes, strict=True))[
        :: -1 if is_fortran(order) else 1
    ]:
        flat = flat * length + _within("ravel_multi_index", index, length, own)
    return flat
