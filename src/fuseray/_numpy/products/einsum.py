"""Einstein summation, as a chain of matrix products and fused reductions."""

from __future__ import annotations

import functools
import math
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..._array import Array
from ..._array.core import Casting
from ..._array.creation import as_arrays, check_casting, is_fortran
from ..._array.elementwise import deliver
from ..._array.views import broadcast_to, restrided
from ..._graph.layout import Shape
from ..._graph.typed_ops import supported
from .matmul import matmul, sum_of_products

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_UNNAMED = "".join(map(chr, range(0x100, 0x140)))
"""Labels for the axes that an ellipsis stands for, counted from the last."""


class _Term(NamedTuple):
    array: Array
    labels: str

    def arranged(self, labels: str) -> Array:
        """Return the array with these axes, of length one where it lacks them."""
        moved = self.array.transpose([self.labels.index(c) for c in labels if c in self.labels])
        return moved[(*(slice(None) if c in self.labels else None for c in labels), ...)]

    def summed(self, kept: str) -> _Term:
        gone = [at for at, label in enumerate(self.labels) if label not in kept]
        left = "".join(label for label in self.labels if label in kept)
        return _Term(self.array.sum(gone, self.array.dtype), left) if gone else self


def _from_sublists(args: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    def spelt(sublist: Any) -> str:
        if not all(each is ... or 0 <= each < len(_LETTERS) for each in sublist):
            raise ValueError(f"einsum: subscripts lie in [0, {len(_LETTERS)}), unlike {sublist}")
        return "".join("..." if each is ... else _LETTERS[each] for each in sublist)

    output = "->" + spelt(args[-1]) if len(args) % 2 else ""
    return ",".join(map(spelt, args[1::2])) + output, args[: len(args) - 1 : 2]


@functools.lru_cache(256)
def _parsed(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[str], str, list[Any]]:
    """Return the labels of each operand and of the result, and the order in which to pair them."""
    stand_ins = [np.broadcast_to(0, shape) for shape in shapes]
    # NumPy raises its own errors for all that can be wrong, given operands with no elements.
    np.einsum(subscripts, *(np.empty([0] * len(shape)) for shape in shapes))
    path = np.einsum_path(subscripts, *stand_ins, optimize=("greedy", 2**62))[0][1:]
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = [
        term.replace("...", _UNNAMED[: len(shape) - len(term) + 3][::-1])
        for term, shape in zip(inputs.split(","), shapes, strict=True)
    ]
    unnamed = "".join(sorted(set("".join(terms)) & set(_UNNAMED), reverse=True))
    if not arrow:
        output = "..." + "".join(label for label in _LETTERS if inputs.count(label) == 1)
    return terms, output.replace("...", unnamed), path


def _without_repeats(array: Array, labels: str) -> _Term:
    """View the diagonal of axes that share a label."""
    distinct = "".join(dict.fromkeys(labels))
    axes = [[at for at, each in enumerate(labels) if each == label] for label in distinct]
    if any(len({array.shape[at] for at in same}) > 1 for same in axes):
        raise ValueError(f"einsum: axes of shape {array.shape} that share a label differ in length")
    strides = tuple(sum(array._strides()[at] for at in same) for same in axes)
    return _Term(restrided(array, tuple(array.shape[same[0]] for same in axes), strides), distinct)


def _contracted(a: _Term, b: _Term, kept: str) -> _Term:
    a, b = a.summed(kept + b.labels), b.summed(kept + a.labels)
    both = [label for label in a.labels if label in b.labels]
    batch, inner = ("".join(c for c in both if (c in kept) == stays) for stays in (True, False))
    left, right = ("".join(c for c in term.labels if c not in both) for term in (a, b))
    labels = batch + left + right
    if not inner:
        return _Term(a.arranged(labels) * b.arranged(labels), labels)
    if not (left or right):
        axes = range(len(batch), len(both))
        return _Term(
            sum_of_products(a.arranged(batch + inner), b.arranged(batch + inner), axes), labels
        )
    x, y = a.arranged(batch + left + inner), b.arranged(batch + inner + right)
    rows, columns = x.shape[len(batch) :][: len(left)], y.shape[len(both) :]
    summed = np.broadcast_shapes(x.shape[-len(inner) :], y.shape[len(batch) : len(both)])
    sides = ((x, rows, summed), (y, summed, columns))
    product = matmul(*(
        broadcast_to(z, (*z.shape[: len(batch)], *down, *across))
        .reshape(*z.shape[: len(batch)], math.prod(down), math.prod(across))
        for z, down, across in sides
    ))  # fmt: skip
    return _Term(product.reshape((*product.shape[:-2], *rows, *columns)), labels)


def einsum(
    *args: str | ArrayLike | Sequence[Any],
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    order: str = "K",
    casting: Casting = "safe",
    optimize: bool | str | Sequence[Any] = True,
) -> Array:
    """Sum products over the labelled axes. The order of the steps is always optimised.

    The sums are computed in `dtype`, to which the operands are cast by the rule `casting`. The
    result is row-major, unless `order` asks for columns.

    Examples
    --------
    >>> einsum("ij,j", [[1, 2], [3, 4]], [10, 1]).tolist()
    [12, 34]
    """
    if len(args) < 2:
        raise ValueError("einsum: subscripts and at least one operand are needed")
    subscripts, given = (args[0], args[1:]) if isinstance(args[0], str) else _from_sublists(args)
    operands = as_arrays(*given)
    check_casting(casting)
    if not isinstance(optimize, bool):
        # The order is fuseray's own choice, but one that cannot be followed is refused.
        hollow = [np.broadcast_to(0, each.shape) for each in operands]
        np.einsum_path(
            subscripts, *hollow, optimize="greedy" if optimize == "optimal" else optimize
        )
    in_columns = is_fortran(order) or (
        order in ("A", "a") and all(x.flags.fortran for x in operands)
    )
    labels, output, path = _parsed(subscripts, tuple(each.shape for each in operands))
    # Unlike a ufunc, NumPy's einsum widens its sums to suit `out`.
    dtypes = [x.dtype for x in (*operands, out) if isinstance(x, Array)]
    joint = np.result_type(*dtypes) if dtype is None else supported(dtype)
    is_view = len(operands) == 1 and set(labels[0]) == set(output)
    wide = np.dtype(np.float32) if joint == np.float16 and not is_view else joint
    terms = [
        _without_repeats(x.astype(joint, casting=casting, copy=False).astype(wide, copy=False), own)
        for x, own in zip(operands, labels, strict=True)
    ]
    for step in path:
        result, *others = (terms.pop(at) for at in sorted(step, reverse=True))
        while others:
            other = others.pop()
            result = _contracted(other, result, output + "".join(t.labels for t in terms + others))
        terms.append(result)
    total = terms[0].summed(output).arranged(output)
    total = total if is_view else total.astype(joint, "F" if in_columns else "C", copy=False)
    return deliver("einsum", total if output else total[()], out, casting)
