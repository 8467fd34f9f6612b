"""Views with strides of one's own choice."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.typing import ArrayLike

from .._array import Array
from .._array.core import Axis, ShapeLike
from .._array.creation import as_shape, asarray, integers
from .._array.views import axes_of, restrided
from .._graph.layout import dense_strides, reach


def as_strided(
    x: ArrayLike,
    shape: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    subok: bool = False,
    writeable: bool = True,
) -> Array:
    """Return a view with this shape and these strides in bytes, which must stay inside its base."""
    x = asarray(x)
    lengths = x.shape if shape is None else as_shape(shape)
    if strides is None:
        steps = dense_strides(lengths) if x.flags.c_contiguous else x._strides()
    elif any(
        step % x.itemsize and n > 1 for n, step in zip(lengths, integers(strides), strict=False)
    ):
        raise ValueError(f"as_strided: strides {strides} are not whole {x.dtype} elements")
    else:
        steps = tuple(stride // x.itemsize for stride in integers(strides))
    if len(steps) != len(lengths):
        raise ValueError(
            f"as_strided: shape {lengths} needs {len(lengths)} strides, not {len(steps)}"
        )
    (base, _, offset, _), (low, high) = x._window(), reach(lengths, steps)
    if (
        0 not in lengths
        and not 0 <= offset + low * x.itemsize < offset + high * x.itemsize <= base.nbytes
    ):
        raise ValueError(
            f"as_strided: a view of shape {lengths} with these strides leaves the array"
        )
    return restrided(x, lengths, steps, writeable=writeable)


def sliding_window_view(
    x: ArrayLike,
    window_shape: ShapeLike,
    axis: Axis = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> Array:
    """Return a view of every window, whose own axes come last. Work on it fuses, with no copy.

    Examples
    --------
    >>> sliding_window_view([1, 2, 3, 4], 3).sum(1).tolist()
    [6, 9]
    """
    x, window = asarray(x), as_shape(window_shape)
    axes = range(x.ndim) if axis is None else [axes_of(each, x.ndim)[0] for each in integers(axis)]
    if len(axes) != len(window):
        raise ValueError(f"sliding_window_view: window {window} does not suit {len(axes)} axes")
    lengths, strides = list(x.shape), x._strides()
    for at, length in zip(axes, window, strict=True):
        if length > lengths[at]:
            raise ValueError(f"sliding_window_view: window {window} is larger than shape {x.shape}")
        lengths[at] -= length - 1
    return restrided(
        x, (*lengths, *window), (*strides, *(strides[at] for at in axes)), writeable=writeable
    )
