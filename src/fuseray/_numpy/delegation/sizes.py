"""Bounds on the size of a result that can outgrow its operands, given NumPy's arguments.

A large result is better left to fuse. Whatever one of these raises also keeps the call in fuseray.
"""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

FUSED_TERMS = 4
"""A matrix product whose sums are this short is written out, and fuses with its neighbours."""
_UPLOADS = 4
"""Fusing a product of small operands starts with copying them, so it pays only at a larger size."""


def of_shape(shape: Any, *_: Any, **__: Any) -> int:
    return prod(shape) if type(shape) in (tuple, list) else int(shape)


def of_matrix(N: int, M: int | None = None, *_: Any, **__: Any) -> int:
    return int(N) * int(N if M is None else M)


def of_square(n: int, *_: Any, **__: Any) -> int:
    return int(n) ** 2


def of_triangle(n: int, k: int = 0, m: int | None = None) -> int:
    return of_matrix(n, m)


def of_like(a: Any, *args: Any, shape: Any = None, **_: Any) -> int:
    if len(args) > 2:
        raise TypeError("a shape is only looked for among the keywords")
    return 0 if shape is None else of_shape(shape)


def of_range(start: Any, stop: Any = 0, step: Any = 1, *_: Any, **__: Any) -> int:
    if not {int, float, np.int64, np.float64}.issuperset(map(type, (start, stop, step))):
        raise TypeError("NumPy's length can wrap around in a narrow dtype")
    return int(abs((float(stop) - float(start)) / float(step)))


def of_samples(start: Any, stop: Any, num: int = 50, *_: Any, **__: Any) -> int:
    return int(num) * np.broadcast(start, stop).size


def of_broadcast(*args: Any, **options: Any) -> int:
    return np.broadcast(*args, *options.values()).size


def of_pairs(a: Any, b: Any, *_: Any, **__: Any) -> int:
    return int(np.size(a) * np.size(b)) // _UPLOADS


def of_grid(*vectors: Any, **_: Any) -> int:
    return prod(map(np.size, vectors))


def of_tiles(A: Any, reps: Any) -> int:
    return int(np.size(A)) * of_shape(reps)


def of_repeats(a: Any, repeats: Any, axis: Any = None) -> int:
    return int(np.size(a)) * int(repeats if type(repeats) is int else np.max(repeats))


def of_taken(a: Any, indices: Any, axis: int | None = None, **_: Any) -> int:
    return int(np.size(indices)) * (1 if axis is None else a.size // a.shape[axis])


def of_diagonal(v: Any, k: int = 0) -> int:
    return (len(v) + abs(int(k))) ** 2


def of_product(a: Any, b: Any) -> int:
    terms = a.shape[-1]
    if (terms > FUSED_TERMS and a.dtype.kind in "fc") or b.ndim == 1:
        # BLAS gets the work at any size, and a product with a vector is no larger than `a`.
        return 0 if a.size else prod(a.shape[:-1])
    stacked = prod(a.shape[:-2]) if a.ndim > 2 and a.shape[:-2] == b.shape[:-2] else 1
    return a.size * b.size // (terms * terms * stacked * _UPLOADS)


def of_all_pairs(*args: Any, **_: Any) -> int:
    """For sums of products, this bounds the work too."""
    return prod(each.size for each in args if isinstance(each, np.ndarray))


def of_choices(first: Any, choices: Any, *_: Any, **__: Any) -> int:
    return of_broadcast(*first if type(first) is list else [first], *choices)


def of_padded(array: Any, pad_width: Any, *_: Any, **__: Any) -> int:
    widest = pad_width if type(pad_width) is int else int(np.max(pad_width))
    return prod(length + 2 * widest for length in array.shape)


def of_new_shape(a: Any, new_shape: Any) -> int:
    return of_shape(new_shape)


def of_powers(x: Any, N: int | None = None, increasing: bool = False) -> int:
    return of_matrix(len(x), N)


def of_covariances(m: Any, y: Any = None, rowvar: bool = True, *_: Any, **__: Any) -> int:
    return of_square(sum(np.atleast_2d(x).shape[not rowvar] for x in (m, y) if x is not None))
