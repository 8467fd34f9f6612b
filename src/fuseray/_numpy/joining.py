"""Join arrays, and continue one past its ends. Both fuse into what reads them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from .._array import cells
from .._array.concatenation import joined
from .._array.core import Array, Casting
from .._array.creation import as_arrays, check_casting, full
from .._array.elementwise import deliver
from .._array.views import expand_dims
from .._codegen.ir import DType
from .._graph import typed_ops
from .._graph.constants import SLOT, slot_count
from .._graph.kinds.moves import Concat, Extend
from .._graph.kinds.sources import Fill
from .._graph.layout import Shape
from .._graph.node import make


def concatenate(
    arrays: Iterable[Any],
    /,
    axis: int | None = 0,
    out: Array | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Array:
    """Join arrays along an axis that they have."""
    check_casting(casting)
    if out is not None and dtype is not None:
        raise TypeError("concatenate takes either out or dtype, not both")
    parts = as_arrays(*arrays)
    if not parts:
        raise ValueError("concatenate: at least one array is needed")
    if axis is None:
        parts, axis = [part.reshape(-1) for part in parts], 0
    first = parts[0]._shape
    if not first:
        raise ValueError("concatenate: 0-d arrays cannot be joined; use stack")
    axis = normalize_axis_index(axis, len(first))
    before, after = first[:axis], first[axis + 1 :]
    dtypes = {part._dtype for part in parts}
    joint = parts[0]._dtype
    if dtype is not None or len(dtypes) > 1:
        joint = typed_ops.supported(np.result_type(*dtypes) if dtype is None else dtype)
    for part in parts:
        own = part._shape
        if len(own) <= axis or own[:axis] != before or own[axis + 1 :] != after:
            raise ValueError(f"concatenate: shapes {first} and {own} differ outside axis {axis}")
    for given in dtypes - {joint}:
        if not np.can_cast(given, joint, casting):
            raise TypeError(f"concatenate: cannot cast {given} to {joint} by the rule {casting!r}")
    return deliver("concatenate", joined(parts, axis, joint), out, casting)


def zero_padded(a: Array, axis: int, before: int, after: int) -> Array:
    """Put zeros around an axis of an array with elements. Stencils do so on every step."""
    shape, kind, (low, high) = _zero_padded(a._shape, a._dtype, axis, before, after)
    source, zero = a._node or cells.read(a), bytes(SLOT * slot_count(a._dtype))
    parts = [make(low, constants=zero, device=a._device), source] if before else [source]
    parts += [make(high, constants=zero, device=a._device)] if after else []
    return cells.wrap(make(kind, *parts), shape)


@lru_cache(256)
def _zero_padded(
    shape: Shape, dtype: DType, axis: int, before: int, after: int
) -> tuple[Shape, Concat, list[Fill]]:
    outer, inner = prod(shape[:axis]), prod(shape[axis + 1 :])
    lengths = before, shape[axis], after
    zeros = [Fill(dtype, outer * length * inner) for length in (before, after)]
    kind = Concat(outer, tuple(filter(None, lengths)), inner)
    return (*shape[:axis], sum(lengths), *shape[axis + 1 :]), kind, zeros


def stack(
    arrays: Iterable[Any],
    axis: int = 0,
    out: Array | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Array:
    """Join arrays of one shape along a new axis."""
    parts = as_arrays(*arrays)
    if len(shapes := list(dict.fromkeys(part.shape for part in parts))) > 1:
        raise ValueError(f"stack: arrays of shapes {shapes[0]} and {shapes[1]} cannot be stacked")
    return concatenate(
        [expand_dims(part, axis) for part in parts], axis, out, dtype=dtype, casting=casting
    )


def extend(a: Array, axis: int, shift: int, new_length: int, mode: str) -> Array:
    """Move the elements `shift` places along an axis, continuing it as `numpy.pad` would."""
    shape, kind = _extended(a._shape, axis, shift, new_length, mode)
    if 0 in shape:
        return full(shape, 0, a._dtype, device=a._device)
    return cells.record_one(kind, a._node or cells.read(a), shape)


@lru_cache(256)
def _extended(shape: Shape, axis: int, shift: int, length: int, mode: str) -> tuple[Shape, Extend]:
    before, after = shape[:axis], shape[axis + 1 :]
    kind = Extend(prod(before), shape[axis], prod(after), length, shift, mode)
    return (*before, length, *after), kind
