"""`vmap`: apply a function that is written for one item to many."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._array import Array
from .._array.batching import all_items, stand_in
from .._array.creation import as_arrays, asarray
from .._array.interop.dispatch import each_leaf
from .._array.views import moveaxis
from .._graph import batches
from .._graph.batches import Batch
from .._runtime.registry import default_device
from .overlaps import Overlaps


def vmap(
    function: Callable[..., Any], in_axes: int | Sequence[int | None] = 0, out_axes: int = 0
) -> Callable[..., Any]:
    """Turn a function of one item into one of a batch, which takes as many launches as one item.

    Parameters
    ----------
    function : callable
        It is called once, on copies. It cannot read a value that differs from item to item, so
        `if`, masks and `unique` cannot be used on those; `where` can, and so can an index,
        though a row that it selects is read-only. Each item gets its own random draws.
        If the items of two arguments overlap, it cannot write to one and then read the other.
    in_axes : int, or a sequence with an int or None for each positional argument
        The axis along which the items lie. None, and keywords, pass an argument as it is.
    out_axes : int
        Where the batch goes in each result.

    Returns
    -------
    callable
        It takes the arguments of `function`, and returns its results for all items.

    Examples
    --------
    >>> fr.vmap(lambda v: v - v.min())([[3, 5], [9, 1]]).tolist()
    [[0, 2], [8, 0]]
    """

    @functools.wraps(function)
    def mapped(*args: Any, **options: Any) -> Any:
        axes = in_axes if isinstance(in_axes, Sequence) else [in_axes] * len(args)
        if len(axes) != len(args):
            raise ValueError(f"vmap: in_axes has {len(axes)} entries for {len(args)} arguments")
        places = [at for at, axis in enumerate(axes) if axis is not None]
        arrays = as_arrays(*(sources := [args[at] for at in places]))
        wholes = [moveaxis(array, axes[at], 0) for at, array in zip(places, arrays, strict=True)]
        if len(lengths := set(map(len, wholes))) != 1:
            raise ValueError(f"vmap: the mapped axes need one length, not {sorted(lengths)}")

        def gathered(result: Any) -> Array | None:
            if result is None:
                return None
            whole = all_items(batch, asarray(result))
            return moveaxis(whole, 0, out_axes).copy() if out_axes else whole

        with default_device(wholes[0].device), batches.running(Batch(len(wholes[0]))) as batch:
            items = {at: stand_in(batch, whole) for at, whole in zip(places, wholes, strict=True)}
            if len(items) > 1:
                batch.overlaps = Overlaps(sources, [*items.values()], [axes[at] for at in places])
            given = [items.get(at, arg) for at, arg in enumerate(args)]
            return each_leaf(function(*given, **options), gathered)

    return mapped
