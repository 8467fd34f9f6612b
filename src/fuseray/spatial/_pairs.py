"""Distances between all pairs of points, in double precision where the device has it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arguments import real_number
from .._array import Array
from .._array.creation import as_arrays, asarray, full
from .._array.elementwise import deliver
from .._array.interop.dispatch import on_host
from .._array.operators import select
from .._kernel.vocabulary import Const, In, Out, groups, parallel, private
from .._numpy import ufuncs
from .._numpy.common import blank, unchecked_kernel
from .._numpy.joining import concatenate
from .._numpy.statistics.moments import cov
from ..linalg import eigh, inv

_ROWS = 4
"""A group measures from this many points at once, so that it loads the others less often."""
_ROW_NUMBERS = tuple(range(_ROWS))


@unchecked_kernel
def _all_pairs(
    points: In,
    others: In,
    weights: In,
    out: Out,
    power: float,
    term: Const,
    combine: Const,
    finish: Const,
    is_condensed: Const,
) -> None:
    """`others` has a row for each coordinate. If condensed, only pairs with `i < j` are kept."""
    last, count = len(points) - 1, others.shape[1]
    for chunk in groups(count, 256, last // _ROWS + 1):
        top = chunk.batch * _ROWS
        if not is_condensed or chunk.stop > top:
            totals = (
                private(chunk, out.dtype),
                private(chunk, out.dtype),
                private(chunk, out.dtype),
                private(chunk, out.dtype),
            )
            for j in parallel(chunk):
                for r in _ROW_NUMBERS:
                    totals[r][j] = 0
            for k in range(len(others)):
                own = (
                    points[top, k],
                    points[min(top + 1, last), k],
                    points[min(top + 2, last), k],
                    points[min(top + 3, last), k],
                )
                weight = 1 if weights is None else weights[k]
                for j in parallel(chunk):
                    for r in _ROW_NUMBERS:
                        value = out.dtype.type(term(own[r], others[k, j], out.dtype.type(power)))
                        totals[r][j] = combine(
                            totals[r][j], value if weights is None else weight * value
                        )
            for r in _ROW_NUMBERS:
                i = top + r
                start = i * count - ((i + 1) * (i + 2) // 2 if is_condensed else 0)
                if i <= last:
                    for j in parallel(chunk):
                        if not is_condensed or j > i:
                            out[start + j] = finish(totals[r][j])


def _square(a: Any, b: Any, power: Any) -> Any:
    return (a - b) * (a - b)


def _gap(a: Any, b: Any, power: Any) -> Any:
    return abs(a - b)


def _power(a: Any, b: Any, power: Any) -> Any:
    return abs(a - b) ** power


def _product(a: Any, b: Any, power: Any) -> Any:
    return a * b


def _differs(a: Any, b: Any, power: Any) -> Any:
    return a != b


def _either(a: Any, b: Any, power: Any) -> Any:
    return (a != 0) | (b != 0)


def _size_of_sum(a: Any, b: Any, power: Any) -> Any:
    return abs(a + b)


def _relative_gap(a: Any, b: Any, power: Any) -> Any:
    return np.where((a == 0) & (b == 0), 0, abs(a - b) / (abs(a) + abs(b)))


def _greater(so_far: Any, value: Any) -> Any:
    return np.where(value > so_far, value, so_far)


def _from_cosine(cosine: Any) -> Any:
    return 1 - min(max(cosine, -1), 1)


class _Pairs:
    """Two sets of points, or one. Each public method is a metric, and takes its options."""

    def __init__(self, name: str, sets: list[Array], weights: Any) -> None:
        self._name, self._device = name, sets[0].device
        self._real = np.dtype(np.float64 if self._device.has_float64 else np.float32)
        self._sets, self._width = [each.astype(self._real) for each in sets], sets[0].shape[1]
        self._weights = None if weights is None else self._numbers("w", weights, 1)
        if self._weights is not None and (self._weights < 0).any():
            raise ValueError(f"{name}: the weights cannot be negative")

    def _numbers(self, argument: str, given: Any, ndim: int) -> Array:
        numbers = asarray(given, self._real, device=self._device)
        if numbers.shape != (self._width,) * ndim:
            raise ValueError(
                f"{self._name}: {argument} has shape {numbers.shape}, but the points have "
                f"{self._width} coordinates"
            )
        return numbers

    def _folded(
        self, term: Any, finish: Any = np.positive, combine: Any = np.add, power: float = 0
    ) -> Array:
        points, others, is_condensed = self._sets[0], self._sets[-1], len(self._sets) == 1
        shape = (math.comb(len(points), 2),) if is_condensed else (len(points), len(others))
        if (out := blank(points, shape, self._real)).size:
            columns = others.T.copy()
            _all_pairs(
                points,
                columns,
                self._weights,
                out.reshape(-1),
                power,
                term,
                combine,
                finish,
                is_condensed,
            )
        return out

    def _total(self, values: Any) -> Array:
        weights = (
            full(self._width, 1, self._real, device=self._device)
            if self._weights is None
            else self._weights
        )
        return (values * weights).sum(-1, keepdims=bool(np.ndim(values)))

    def _change(self, function: Callable[[Array], Array]) -> None:
        self._sets = list(map(function, self._sets))

    def euclidean(self) -> Array:
        return self._folded(_square, np.sqrt)

    def sqeuclidean(self) -> Array:
        return self._folded(_square)

    def cityblock(self) -> Array:
        return self._folded(_gap)

    def chebyshev(self) -> Array:
        self._weights = None if self._weights is None else (self._weights > 0).astype(self._real)
        return self._folded(_gap, combine=_greater)

    def minkowski(self, p: float = 2) -> Array:
        if not (power := real_number(self._name, "p", p)) > 0:
            raise ValueError(f"{self._name}: p must be positive, not {p}")
        plain = {1: self.cityblock, 2: self.euclidean, math.inf: self.chebyshev}.get(power)
        return plain() if plain else self._folded(_power, power=power) ** (1 / power)

    def seuclidean(self, V: Any = None) -> Array:
        variances = (
            concatenate(self._sets).var(0, ddof=1) if V is None else self._numbers("V", V, 1)
        )
        self._weights = 1 / variances
        return self.euclidean()

    def mahalanobis(self, VI: Any = None) -> Array:
        points = concatenate(self._sets)
        if VI is None and len(points) <= self._width:
            raise ValueError(
                f"{self._name}: {len(points)} points are too few for a covariance matrix"
            )
        form = (
            inv(cov(points.T).reshape(self._width, -1))
            if VI is None
            else self._numbers("VI", VI, 2)
        )
        self._weights, turn = eigh((form + form.T) / 2)
        self._change(lambda x: (x - points[:1]) @ turn)
        return self.euclidean()

    def cosine(self) -> Array:
        self._change(lambda x: x / ufuncs.sqrt(self._total(x * x)))
        return self._folded(_product, _from_cosine)

    def correlation(self) -> Array:
        self._change(lambda x: x - self._total(x) / self._total(1))
        return self.cosine()

    def canberra(self) -> Array:
        return self._folded(_relative_gap)

    def braycurtis(self) -> Array:
        return self._folded(_gap) / self._folded(_size_of_sum)

    def hamming(self) -> Array:
        return self._folded(_differs) / self._total(1)

    def jaccard(self) -> Array:
        self._change(lambda x: (x != 0).astype(self._real))
        either = self._folded(_either)
        return select(either == 0, 0, self._folded(_differs) / either)


_METRICS = [name for name in vars(_Pairs) if not name.startswith("_")]


def _distances(
    name: str, given: list[Any], metric: Any, out: Any, options: dict[str, Any]
) -> Array:
    sets = as_arrays(*given)
    if any(each.ndim != 2 for each in sets) or sets[0].shape[1] != sets[-1].shape[1]:
        shapes = " and ".join(str(each.shape) for each in sets)
        raise ValueError(f"{name}: the points must be rows of one length, not of shape {shapes}")
    if any(each.dtype.kind == "c" for each in sets):
        raise ValueError(f"{name}: the points must be real")
    if isinstance(metric, str) and metric.lower() in _METRICS:
        pairs = _Pairs(name, sets, options.pop("w", None))
        return deliver(name, getattr(pairs, metric.lower())(**options), out, "safe")
    import scipy.spatial.distance

    found = on_host(sets[0], getattr(scipy.spatial.distance, name), *sets, metric, **options)
    return deliver(name, found, out, "safe")


def cdist(
    XA: ArrayLike,
    XB: ArrayLike,
    metric: str | Callable[..., float] = "euclidean",
    *,
    out: Array | NDArray[Any] | None = None,
    **options: Any,
) -> Array:
    """Return the matrix of distances from each row of `XA` to each row of `XB`.

    Parameters
    ----------
    metric : str or function
        "euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "seuclidean",
        "mahalanobis", "cosine", "correlation", "canberra", "braycurtis", "hamming" and "jaccard"
        run on the device. Any other is left to SciPy on the host, which `trace` counts for a GPU.
    **options
        The weights `w` of the coordinates, `p` for "minkowski", `V` for "seuclidean" and `VI` for
        "mahalanobis".

    Examples
    --------
    >>> cdist([[0, 0]], [[3, 4], [0, 1]]).tolist()
    [[5.0, 1.0]]
    """
    return _distances("cdist", [XA, XB], metric, out, options)


def pdist(
    X: ArrayLike,
    metric: str | Callable[..., float] = "euclidean",
    *,
    out: Array | NDArray[Any] | None = None,
    **options: Any,
) -> Array:
    """Return what lies above the diagonal of `cdist(X, X)`, row after row.

    Examples
    --------
    >>> pdist([[0], [1], [5]]).tolist()
    [1.0, 5.0, 4.0]
    """
    return _distances("pdist", [X], metric, out, options)
