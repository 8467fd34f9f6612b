"""Brute-force search for the nearest descriptors, which never stores all the distances."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._arguments import one_of, positive_number, whole_number
from .._array import Array, cells
from .._array.creation import as_arrays, full
from .._array.gathers import take
from .._kernel.vocabulary import Const, In, InOut, groups, parallel, popcount, private, shared
from .._numpy.common import blank, positions, unchecked_kernel
from .._numpy.joining import stack
from .._numpy.manipulation import ascontiguousarray
from .._numpy.padding import pad
from .._numpy.sorting.selection import flatnonzero
from ..image._common import widest_float
from ._inputs import finite_number

_QUERIES = 256
_BLOCK = 8
"""This many elements of this many candidates are compared at a time. Descriptors are padded."""
_STEPS = tuple(range(_BLOCK))
_ENOUGH_GROUPS = 512
_SHORTEST_SLICE = 256


def _differing_bits(a: Any, b: Any, dtype: Any) -> Any:
    return popcount(a ^ b)


def _squared_difference(a: Any, b: Any, dtype: Any) -> Any:
    return (dtype(a) - dtype(b)) ** 2


def _absolute_difference(a: Any, b: Any, dtype: Any) -> Any:
    return abs(dtype(a) - dtype(b))


_TERMS = {"hamming": _differing_bits, "ssd": _squared_difference, "sad": _absolute_difference}


def _is_nearer(a: Any, b: Any) -> Any:
    """Compare distances, of which NaN is the farthest."""
    return (a < b) | ((b != b) & (a == a))


def _insert(
    indices: Any, distances: Any, part: Any, query: Any, seen: Any, index: Any, distance: Any
) -> None:
    """Put a candidate into a query's sorted list, after those that are as near."""
    k = distances.shape[2]
    at = min(seen, k - 1)
    while at > 0 and _is_nearer(distance, distances[part, query, at - 1]):
        indices[part, query, at] = indices[part, query, at - 1]
        distances[part, query, at] = distances[part, query, at - 1]
        at -= 1
    indices[part, query, at], distances[part, query, at] = index, distance


def _block_sum(
    term: Any, dtype: Any, queries: Any, train: Any, row: Any, query: Any, index: Any
) -> Any:
    total = dtype(0)
    for step in _STEPS:
        total += term(queries[row + step, query], train[row + step, index], dtype)
    return total


@unchecked_kernel
def _search_slices(
    queries: In,
    train: In,
    indices: InOut,
    distances: InOut,
    length: int,
    term: Const,
) -> None:
    """List each query's nearest in each slice of `train`. Descriptors are columns."""
    parts, k, dtype = len(distances), distances.shape[2], distances.dtype
    count = train.shape[1]
    for chunk in groups(queries.shape[1], _QUERIES, parts):
        part = chunk.batch
        start, stop = part * length, min((part + 1) * length, count)
        sums, worst = shared((_BLOCK, _QUERIES), dtype), private(chunk, dtype)
        has_news = private(chunk, np.int32)
        for query in parallel(chunk):
            worst[query] = 0
        for first in range(start, stop, _BLOCK):
            for query in parallel(chunk):
                for step in _STEPS:
                    sums[step, query - chunk.start] = 0
            for row in range(0, len(queries), _BLOCK):
                for query in parallel(chunk):
                    for step in _STEPS:
                        sums[step, query - chunk.start] += _block_sum(
                            term, dtype, queries, train, row, query, min(first + step, stop - 1)
                        )
            # These tests run as vectors, and spare most queries the loop that cannot.
            for query in parallel(chunk):
                is_wanted = first - start < k
                for step in _STEPS:
                    is_wanted |= _is_nearer(sums[step, query - chunk.start], worst[query])
                has_news[query] = is_wanted
            for query in parallel(chunk):
                if has_news[query]:
                    for index in range(first, min(first + _BLOCK, stop)):
                        seen, distance = index - start, sums[index - first, query - chunk.start]
                        if seen < k or _is_nearer(distance, worst[query]):
                            _insert(indices, distances, part, query, seen, index, distance)
                            worst[query] = distances[part, query, min(seen, k - 1)]


@unchecked_kernel
def _merge_slices(indices: InOut, distances: InOut, count: int, length: int) -> None:
    """Merge the lists of all slices into that of the first, which is full if there are others."""
    parts, queries, k = distances.shape
    for chunk in groups(queries, _QUERIES):
        for query in parallel(chunk):
            for part in range(1, parts):
                for rank in range(min(k, count - part * length)):
                    distance = distances[part, query, rank]
                    if not _is_nearer(distance, distances[0, query, k - 1]):
                        break
                    _insert(indices, distances, 0, query, k, indices[part, query, rank], distance)


def _search(queries: Array, train: Array, k: int, term: Any, dtype: Any) -> tuple[Array, Array]:
    """Return each query's k nearest, as int32 indices and distances. Descriptors are columns."""
    count, total = queries.shape[1], train.shape[1]
    # Slices give a GPU enough groups when the queries are few.
    wanted = max(_ENOUGH_GROUPS * _QUERIES // max(count, _QUERIES), 1)
    length = max(-(-total // wanted), _SHORTEST_SLICE, 16 * k)
    shape = (-(-total // length), count, k)
    indices, distances = blank(queries, shape, np.int32), blank(queries, shape, dtype)
    if count:
        _search_slices(queries, train, indices, distances, length, term)
    if count and shape[0] > 1:
        _merge_slices(indices, distances, total, length)
    return indices[0], distances[0]


def _columns(rows: Array) -> Array:
    return ascontiguousarray(pad(rows.T, ((0, -rows.shape[1] % _BLOCK), (0, 0))))


def _as_words(rows: Array) -> Array:
    if rows.itemsize < 4:
        rows = pad(rows, ((0, 0), (0, -rows.shape[1] % (4 // rows.itemsize))))
    return ascontiguousarray(rows).view(np.uint32)


def _prepare(name: str, a: Any, b: Any, metric: str | None) -> tuple[Array, Array, str, DTypeLike]:
    """Return both sets as columns, the metric's name, and the dtype of distances."""
    a, b = as_arrays(a, b)
    cells.common_device((a, b))
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1] or not a.shape[1]:
        raise ValueError(
            f"{name}: descriptors must be rows of one length, in arrays of shapes (N, D) and "
            f"(M, D), but these have shapes {a.shape} and {b.shape}"
        )
    if max(len(a), len(b)) >= 2**31:
        raise ValueError(f"{name}: a set has fewer than 2**31 descriptors")
    dtype = np.result_type(a.dtype, b.dtype)
    if dtype.kind == "c":
        raise TypeError(f"{name}: descriptors must be real, not {dtype}")
    if metric is None:
        metric = "hamming" if dtype.kind in "bu" else "ssd"
    if one_of(name, "metric", metric, tuple(_TERMS)) == "hamming":
        if a.dtype != b.dtype or dtype.kind == "f":
            raise TypeError(
                f'{name}: metric="hamming" needs bits in integers or booleans of one dtype, but '
                f'these are {a.dtype} and {b.dtype}. Use metric="ssd" for numbers.'
            )
        return _columns(_as_words(a)), _columns(_as_words(b)), metric, np.int32
    if dtype.kind == "f":
        wide = dtype = np.result_type(dtype, np.float32)
    elif dtype.itemsize <= 2:
        wide = np.dtype(np.int32 if dtype.itemsize == 1 and a.shape[1] <= 2**15 else np.int64)
    else:
        # No integer holds the squares of these.
        wide = dtype = widest_float(a.device)
    return _columns(a.astype(dtype)), _columns(b.astype(dtype)), metric, wide


def nearest_neighbors(
    query: ArrayLike, train: ArrayLike, k: int = 1, *, metric: str | None = None
) -> tuple[Array, Array]:
    """Find the `k` nearest rows of `train` for each row of `query`, with no wait for the host.

    Parameters
    ----------
    query, train : array_like of shapes (N, D) and (M, D)
    k : int
        From 1 to M.
    metric : {"hamming", "ssd", "sad"}, optional
        The number of differing bits, the sum of squared differences (with no root), or the sum of
        absolute differences. By default unsigned integers and booleans are bits, and other
        dtypes are compared by "ssd".

    Returns
    -------
    indices : int64 Array of shape (N, k)
        Nearest first. Of rows that are equally near, the earlier comes first.
    distances : Array of shape (N, k)

    Examples
    --------
    >>> indices, distances = nearest_neighbors([[0.0, 0.0]], [[3.0, 4.0], [1.0, 1.0]], k=2)
    >>> indices.tolist(), distances.tolist()
    ([[1, 0]], [[2.0, 25.0]])
    """
    queries, candidates, metric, dtype = _prepare("nearest_neighbors", query, train, metric)
    k, total = whole_number("nearest_neighbors", "k", k, 1), candidates.shape[1]
    if k > total:
        raise ValueError(f"nearest_neighbors: k is {k}, but train has only {total} rows")
    indices, distances = _search(queries, candidates, k, _TERMS[metric], dtype)
    return indices.astype(np.int64), distances.copy()


def _choose_matches(
    a: Array,
    b: Array,
    term: Any,
    dtype: Any,
    cross_check: bool,
    ratio: float | None,
) -> tuple[Array, Array, Array]:
    """Return for each column of `a` its nearest in `b`, the distance, and whether it is a match."""
    has_rival = ratio is not None and b.shape[1] > 1
    indices, distances = _search(a, b, 1 + has_rival, term, dtype)
    nearest, distance = indices[:, 0], distances[:, 0]
    is_match = distance < np.inf if distance.dtype.kind == "f" else distance >= 0
    if has_rival:
        real = np.float32 if term is _differing_bits else widest_float(a.device)
        is_match = is_match & ~(distance.astype(real) >= ratio * distances[:, 1].astype(real))
    if cross_check:
        back = _search(b, a, 1, term, dtype)[0][:, 0]
        is_match = is_match & (take(back, nearest, mode="clip") == positions(a, a.shape[1]))
    return nearest, distance, is_match


def match_descriptors(
    a: ArrayLike,
    b: ArrayLike,
    cross_check: bool = True,
    max_ratio: float = 1.0,
    *,
    metric: str | None = None,
    max_distance: float | None = None,
) -> Array:
    """Pair each row of `a` with its nearest row of `b`, and keep the pairs that pass the tests.

    The host waits once, for the number of pairs.

    Parameters
    ----------
    a, b : array_like of shapes (N, D) and (M, D)
    cross_check : bool
        Keep a pair only if its row of `a` is also the nearest to its row of `b`.
    max_ratio : float
        Below 1, keep a pair only if its distance is less than this times the second nearest's.
        For "ssd" it is the ratio of Euclidean distances, for which Lowe advises 0.8.
    metric : {"hamming", "ssd", "sad"}, optional
        As for `nearest_neighbors`.
    max_distance : float, optional
        Keep a pair only if its distance, as `nearest_neighbors` gives it, is less than this.

    Returns
    -------
    int64 Array of shape (P, 2)
        Indices into `a`, rising, beside indices into `b`.

    Examples
    --------
    >>> a = fr.array([[0b1111], [0b0000], [0b0111]], fr.uint8)
    >>> b = fr.array([[0b0001], [0b1111]], fr.uint8)
    >>> match_descriptors(a, b).tolist()
    [[0, 1], [1, 0]]
    """
    name = "match_descriptors"
    first, second, metric, dtype = _prepare(name, a, b, metric)
    if (ratio := positive_number(name, "max_ratio", max_ratio)) > 1:
        raise ValueError(f"{name}: max_ratio must be at most 1, not {ratio:g}")
    if max_distance in (None, np.inf):
        limit = None
    else:
        limit = finite_number(name, "max_distance", max_distance, 0)
    if not first.size or not second.size:
        return full((0, 2), 0, np.int64, device=first.device)
    in_metric = None if ratio == 1 else ratio**2 if metric == "ssd" else ratio
    nearest, distance, is_match = _choose_matches(
        first, second, _TERMS[metric], dtype, bool(cross_check), in_metric
    )
    if limit is not None:
        is_match &= distance.astype(widest_float(first.device)) < limit
    rows = flatnonzero(is_match)
    return stack([rows, nearest[rows]], 1)
