"""Functions that show an array's elements in another arrangement, and write through to it."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from .._codegen.maths.conversion import part_dtype
from .._graph import batches
from .._graph.layout import Shape, reshaped_strides
from .._graph.typed_ops import supported
from . import cells
from .core import Array, Axis, ShapeLike
from .creation import as_shape, asarray, full, integers, is_fortran
from .small import numpy_view

_normalized = lru_cache(1024)(normalize_axis_tuple)


def restrided(
    a: Array, shape: Shape, strides: Shape, skip: int = 0, writeable: bool = True
) -> Array:
    """Return a view that starts `skip` elements after `a` does."""
    if a._scalar and writeable:
        if not shape:
            return a
        # NumPy's scalars cannot be changed through a view.
        a = cells.snapshot(a)
    base, _, offset, allowed = a._window()
    window = (base, strides, offset + skip * a._dtype.itemsize, allowed and writeable)
    return cells.view_of(window, shape, a._dtype)


def axes_of(axis: Axis, ndim: int) -> tuple[int, ...]:
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim),)
    return tuple(range(ndim)) if axis is None else _normalized(integers(axis), ndim)


@lru_cache(4096)
def _reshaped(shape: Shape, strides: Shape, asked: Shape) -> tuple[Shape, Shape | None]:
    size, known = prod(shape), prod(length for length in asked if length >= 0)
    if sum(length < 0 for length in asked) > 1:
        raise ValueError(f"reshape: only one length can be unknown, but the shape is {asked}")
    new = as_shape([size // known if length < 0 and known else length for length in asked])
    if prod(new) != size:
        raise ValueError(f"reshape: an array of shape {shape} cannot have shape {asked}")
    return new, reshaped_strides(shape, strides, new)


def reshape(
    a: ArrayLike, /, shape: ShapeLike, order: str = "C", *, copy: bool | None = None
) -> Array:
    """Give the elements a new shape, as a view where NumPy would make one."""
    a, asked = a if type(a) is Array else asarray(a), integers(shape)
    if order != "C":
        if order in ("K", "k"):
            raise ValueError("reshape: order must be 'C', 'F' or 'A', not 'K'")
        if is_fortran(order, a):
            return reshape(a.T, asked[::-1], copy=copy).T
    new, strides = _reshaped(a._shape, a._strides(), asked)
    if strides is not None and not copy:
        if a._host is not None and a._shape and 0 not in new:
            return numpy_view(a, a._host.reshape(new))
        return restrided(a, new, strides)
    if copy is False:
        raise ValueError(f"reshape: these strides cannot have shape {new} without a copy")
    return cells.snapshot(a, shape=new)


def set_shape(a: Array, shape: ShapeLike) -> None:
    new, strides = _reshaped(a._shape, a._strides(), integers(shape))
    if strides is None:
        raise AttributeError(f"a view with these strides cannot have shape {new}; use reshape")
    if a._base is not None:
        a._window()
        a._steps = strides
    if a._host is not None:
        a._host = np.asarray(a._host).reshape(new)
    a._shape, a._scalar, a._mirror = new, False, None


def ravel(a: ArrayLike, order: str = "C") -> Array:
    """Return the elements in one contiguous row, as a view if they are that already."""
    flat = flattened(asarray(a), order)
    return flat if flat.flags.c_contiguous else flat.copy()


def flattened(a: Array, order: str, copy: bool | None = None) -> Array:
    if order in ("K", "k"):
        # An axis that is broadcast has no place in memory, so it keeps its own.
        sizes = [abs(stride) * (n > 1) for stride, n in zip(a._strides(), a._shape, strict=True)]
        by_size = iter(sorted(range(a.ndim), key=lambda axis: -sizes[axis]))
        axes = [next(by_size) if size else axis for axis, size in enumerate(sizes)]
        a, order = transpose(a, axes), "C"
    return reshape(a, -1, order, copy=copy)


def transpose(a: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    """Put the axes in the given order, or reverse them."""
    a = a if type(a) is Array else asarray(a)
    if axes is None and a._host is not None and a._shape:
        return numpy_view(a, a._host.T)
    order = range(a.ndim)[::-1] if axes is None else axes_of(axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError(f"transpose: axes {axes} do not match an array of {a.ndim} dimensions")
    shape, strides = a._shape, a._strides()
    return restrided(a, tuple([shape[i] for i in order]), tuple([strides[i] for i in order]))


def moveaxis(a: ArrayLike, source: Axis, destination: Axis) -> Array:
    """Move axes to new places, keeping the order of the others."""
    a = asarray(a)
    sources, places = axes_of(source, a.ndim), axes_of(destination, a.ndim)
    if len(sources) != len(places):
        raise ValueError(
            f"moveaxis: source {source} and destination {destination} differ in length"
        )
    order = [axis for axis in range(a.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return transpose(a, order)


def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Array:
    """Exchange two axes."""
    a = asarray(a)
    order = list(range(a.ndim))
    first, second = (normalize_axis_index(axis, a.ndim) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return transpose(a, order)


def squeeze(a: ArrayLike, axis: Axis = None) -> Array:
    """Drop the given axes, or all of length one."""
    a = asarray(a)
    dropped = [i for i in axes_of(axis, a.ndim) if axis is not None or a._shape[i] == 1]
    if any(a._shape[i] != 1 for i in dropped):
        raise ValueError(f"squeeze: axis {axis} of shape {a.shape} does not have length one")
    return reshape(a, [length for i, length in enumerate(a._shape) if i not in dropped])


def expand_dims(a: ArrayLike, axis: Axis = 0) -> Array:
    """Insert axes of length one."""
    a = asarray(a)
    ndim = a.ndim + len(integers(axis))
    added, lengths = axes_of(axis, ndim), iter(a._shape)
    return reshape(a, [1 if i in added else next(lengths) for i in range(ndim)])


def broadcast_to(array: ArrayLike, shape: ShapeLike, subok: bool = False) -> Array:
    """Return a read-only view that repeats the array to fill `shape`."""
    array, shape = asarray(array), as_shape(shape)
    return restrided(
        array,
        shape,
        cells.broadcast_strides(array._shape, array._strides(), shape),
        writeable=False,
    )


def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """Return a read-only view of a diagonal, as the last axis."""
    a, offset = moveaxis(a, (axis1, axis2), (-2, -1)), operator.index(offset)
    (*batch, rows, columns), (*outer, down, across) = a._shape, a._strides()
    length = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    skip = offset * across if offset > 0 else -offset * down
    return restrided(a, (*batch, length), (*outer, down + across), skip, writeable=False)


def _part(a: Array, which: int) -> Array:
    base, strides, offset, writeable = a._window()
    part = part_dtype(a._dtype)
    window = (base, tuple(2 * s for s in strides), offset + which * part.itemsize, writeable)
    viewed = cells.view_of(window, a._shape, part)
    return viewed[()] if a._scalar else viewed


def real(val: ArrayLike) -> Array:
    """Return the real parts, as a view."""
    if type(val) in (int, float, complex):
        return cast(Array, val).real
    a = asarray(val)
    return _part(a, 0) if a._dtype.kind == "c" else a


def imag(val: ArrayLike) -> Array:
    """Return the imaginary parts: a view, or read-only zeros for a real array."""
    if type(val) in (int, float, complex):
        return cast(Array, val).imag
    a = asarray(val)
    if a._dtype.kind == "c":
        return _part(a, 1)
    zero = full((), 0, a._dtype, device=a._device)
    return zero[()] if a._scalar else broadcast_to(zero, a._shape)


def reinterpret(a: Array, dtype: DTypeLike) -> Array:
    """View the same bytes as another dtype."""
    if a._scalar:
        return reinterpret(a[...], dtype)[()]
    new: np.dtype[Any] = supported(dtype)
    if batches.in_any_thread and new.char.lower() != a._dtype.char.lower():
        # Bytes have no derivative.
        cells.settle([a])
        for node in cells.pending_nodes([a]):
            if not isinstance(batches.running_level(node), batches.Batch):
                batches.require_values(node)
    base, strides, offset, writeable = a._window()
    shape, old_size = a._shape, a._dtype.itemsize
    if new.itemsize != old_size:
        if not shape or (shape[-1] > 1 and strides[-1] != 1 and a.size):
            raise ValueError(f"view: {a._dtype} as {new} needs a contiguous last axis")
        outer = [stride * old_size for stride in strides[:-1]]
        if any(size % new.itemsize for size in (*outer, shape[-1] * old_size, offset)):
            raise ValueError(f"view: the rows of this {a._dtype} array are not whole {new}s")
        shape = (*shape[:-1], shape[-1] * old_size // new.itemsize)
        strides = (*(step // new.itemsize for step in outer), 1)
    return cells.view_of((base, strides, offset, writeable), shape, new)
