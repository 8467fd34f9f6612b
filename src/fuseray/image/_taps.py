"""Which pixels a position between pixels reads, and with what weights, along one axis."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.polynomial import Polynomial

from .._arguments import one_of
from .._filtering.borders import folded_once
from .._filtering.rules import saturated

Work = TypeVar("Work", bound=np.generic)

MODES = (
    "constant", "grid-constant", "nearest", "mirror", "reflect", "grid-mirror", "wrap", "grid-wrap",
    "arrayfire",
)  # fmt: skip
FILLING_MODES = ("constant", "grid-constant", "arrayfire")
"""The modes that give `cval` far from the image."""
_TAP_BORDERS = {
    "constant": "mirror", "mirror": "mirror", "wrap": "mirror", "reflect": "reflect",
    "grid-wrap": "wrap",
}  # fmt: skip
"""How SciPy finds the taps beyond the image. In the other modes they stop at its edge."""
_SYNONYMS = {"nearest": 0, "linear": 1}
_METHODS = (*range(6), *_SYNONYMS, "lower", "cosine", "cubic", "catmull-rom", "lanczos")
_LOBES = 4
_ARRAYFIRE_MARGIN = 1e-4
_SINE_SERIES = 0.0, tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, -1, -1))


@dataclass(frozen=True, eq=False)
class Sampling:
    """An interpolation method and a border mode, as a kernel's constant."""

    taps: tuple[int, ...]
    weight: Callable[..., Any]
    """Takes the position's fraction, from 0 to 1, and one of the `pieces`."""
    pieces: tuple[Any, ...]
    rounds: bool = False
    """Whether the taps lie around the nearest pixel, and not the one before the position."""
    degree: int = 0
    """The degree of a B-spline."""
    mode: str = "constant"
    """One of `MODES`, or "inside" for positions whose taps are all known to lie in the image."""
    folds: int = 1
    """How many reflections a tap may need to come back into the image."""

    def within(self, shortest: int) -> Sampling:
        return self if shortest >= 6 or len(self.taps) <= 2 else _for_short_axes(self)


@functools.cache
def _for_short_axes(sampling: Sampling) -> Sampling:
    return replace(sampling, folds=4)


def _polynomial(fraction: Any, coefficients: Any) -> Any:
    weight = fraction.dtype.type(coefficients[0])
    for coefficient in coefficients[1]:
        weight = weight * fraction + coefficient
    return weight


def _sine(angle: Any) -> Any:
    """Return the sine of at most a right angle, with far less code than `sin` compiles to."""
    return angle * _polynomial(angle * angle, _SINE_SERIES)


def _cosine(fraction: Any, sign: Any) -> Any:
    return 0.5 + 0.5 * sign * _sine(math.pi * (0.5 - fraction))


def _lanczos(fraction: Any, pixel: Any) -> Any:
    """Leave out sin(pi * fraction), which all taps share, as the weights are then normalised."""
    half_turns, nearest = divmod(pixel + 1, _LOBES)
    rest = np.where(abs(fraction - (nearest - 1)) < 1e-18, 1e-18, fraction - (nearest - 1))
    distance, sign = rest - half_turns * _LOBES, 1 - (pixel + half_turns) % 2 * 2
    return sign * _sine(math.pi / _LOBES * rest) / distance / distance


def spline_pieces(degree: int) -> list[Polynomial]:
    """Return the weight of each tap of a B-spline as a polynomial in the position's fraction."""
    pieces = []
    for tap in range(degree + 1):
        terms = (
            (-1) ** k * math.comb(degree + 1, k) * Polynomial([degree - tap - k, 1]) ** degree
            for k in range(degree - tap + 1)
        )
        pieces.append(sum(terms, Polynomial([0])) / math.factorial(degree))
    return pieces


def _keys_pieces(slope: float) -> list[Polynomial]:
    """Return the same for cubic convolution (Keys, 1981), with a `slope` at distance 1."""
    near, far = Polynomial([1, 0, -slope - 3, slope + 2]), slope * Polynomial([-4, 8, -5, 1])
    fraction = Polynomial([0, 1])
    return [far(1 + fraction), near, near(1 - fraction), far(2 - fraction)]


@functools.cache
def _sampling(method: int | str, mode: str) -> Sampling:
    if method == "cosine":
        return Sampling((0, 1), _cosine, (1, -1), mode=mode)
    if method == "lanczos":
        pixels = tuple(range(1 - _LOBES, 1 + _LOBES))
        return Sampling(tuple(range(2 * _LOBES)), _lanczos, pixels, mode=mode)
    degree = 0 if isinstance(method, str) else int(method)
    slope = {"cubic": -0.75, "catmull-rom": -0.5}.get(str(method))
    polynomials = _keys_pieces(slope) if slope else spline_pieces(degree)
    pieces = tuple((float(p.coef[-1]), tuple(p.coef[-2::-1].tolist())) for p in polynomials)
    rounds = method in (0, 2, 4)
    return Sampling(tuple(range(len(pieces))), _polynomial, pieces, rounds, degree, mode)


def sampling_of(name: str, order: Any, mode: Any) -> Sampling:
    order, mode = one_of(name, "order", order, _METHODS), one_of(name, "mode", mode, MODES)
    return _sampling(_SYNONYMS.get(order, order), "reflect" if mode == "grid-mirror" else mode)


def _folded(position: Any, length: Any, mode: Any) -> Any:
    """Bring a position to within a pixel of the axis. Halves land where SciPy puts them."""
    at, last = position, length - 1
    if mode == "mirror":
        period = max(2 * last, 1)
        at = abs(at) - period * np.floor(abs(at) / period)
        at = np.where((at >= length) | ((position < 0) & (at > last)), period - at, at)
    elif mode == "reflect":
        at = np.where(at < 0, -1 - at, at)
        at -= 2 * length * np.trunc(at / (2 * length))
        at = np.where(at >= length, length + last - at, at)
    elif mode == "grid-wrap":
        at -= length * np.floor(at / length)
    elif mode == "wrap":
        period = max(last, 1)
        turns = np.where(at < 0, np.ceil(at / period) - 1, np.floor(at / period))
        at = np.where((at < 0) | (at > last), at - period * turns, at)
    return at


def _locate(position: Any, length: Any, sampling: Any, work: Any) -> Any:
    """In a kernel, return a position's first tap, its fraction, and whether it has a value.

    The tap has the dtype of `length`. A position without a value, NaN among them, takes `cval`.
    """
    size, reach = position.dtype.type(length), (len(sampling.taps) + 1) // 2
    at = _folded(position, size, sampling.mode)
    if sampling.mode == "inside":
        has_value = True
    elif sampling.mode == "constant":
        has_value = (at >= 0) & (at <= size - 1)
    elif sampling.mode == "arrayfire":
        has_value = (at >= -_ARRAYFIRE_MARGIN) & (at < size)
    elif sampling.mode == "grid-constant":
        has_value = (at >= -reach) & (at < size - 1 + reach)
    else:
        has_value = at == at
    near = np.where(has_value, at, 0)
    if sampling.mode not in FILLING_MODES and sampling.mode != "inside":
        near = min(max(near, -reach), size + reach)
    moved = near + 0.5 if sampling.rounds else near
    whole = np.floor(moved)
    first = length.dtype.type(whole) - (len(sampling.taps) - 1) // 2
    if sampling.mode == "inside":
        # With a singular matrix, rounding could break the promise.
        first = min(max(first, 0), length - len(sampling.taps))
    return first, work.type(moved - whole), has_value


def _tap_pixel(first: Any, k: Any, length: Any, sampling: Any) -> Any:
    """In a kernel, return the pixel that tap `k` reads, and whether it takes `cval` instead."""
    tap = first + k
    is_inside = sampling.mode == "constant" and k == (len(sampling.taps) - 1) // 2
    pixel = tap if is_inside or sampling.mode == "inside" else _reflected(tap, length, sampling)
    return pixel, pixel != tap if sampling.mode == "grid-constant" else False


def _reflected(tap: Any, length: Any, sampling: Any) -> Any:
    at = tap
    for _ in range(sampling.folds):
        if sampling.mode in _TAP_BORDERS:
            at = folded_once(at, length, _TAP_BORDERS[sampling.mode])
    return min(max(at, 0), length - 1)


def _fill_weights(weights: Any, axis: Any, fraction: Any, sampling: Any) -> None:
    """In a kernel, fill a row of a local array with the weights of the taps."""
    total = fraction.dtype.type(0)
    for k in sampling.taps:
        weights[axis, k] = sampling.weight(fraction, sampling.pieces[k])
        total += weights[axis, k]
    if sampling.weight is _lanczos:
        for k in sampling.taps:
            weights[axis, k] /= total


def index_dtype(size: int) -> np.dtype[Any]:
    """Return an integer dtype for positions in `size` elements, with room to reflect them."""
    return np.dtype(np.int32 if size < 2**30 - 16 else np.int64)


def find_taps(taps: Any, axis: Any, position: Any, length: Any, stride: Any, sampling: Any) -> Any:
    """Fill a row of the offsets, weights and misses; tell whether the position has a value."""
    offsets, weights, misses = taps
    first, fraction, has_value = _locate(position, length, sampling, weights.dtype)
    _fill_weights(weights, axis, fraction, sampling)
    for k in sampling.taps:
        offsets[axis, k], misses[axis, k] = _tap_pixel(first, k, length, sampling)
        offsets[axis, k] *= stride
    return has_value


def list_taps(lists: Any, at: Any, position: Any, length: Any, sampling: Any) -> None:
    """In a kernel, note all that array code needs to weigh a position's taps.

    That is the pixel of each tap, or -1 for `cval`; the fraction, or NaN if there is no value; and
    whether the fraction rises or falls with the position, as it does beyond a mirror.
    """
    pixels, fractions, slopes = lists
    first, fraction, has_value = _locate(position, length, sampling, fractions.dtype)
    for k in sampling.taps:
        pixel, is_missed = _tap_pixel(first, k, length, sampling)
        pixels[k, at] = -1 if is_missed else pixel
    size, step = position.dtype.type(length), 2.0**-6
    here = _folded(position, size, sampling.mode)
    ahead = _folded(position + step, size, sampling.mode) - here
    behind = here - _folded(position - step, size, sampling.mode)
    # A fold lies on at most one side.
    change = ahead if abs(abs(ahead) - step) <= abs(abs(behind) - step) else behind
    fractions[at], slopes[at] = fraction if has_value else math.nan, np.sign(change)


def tap_weights(fractions: Any, sampling: Sampling) -> list[Any]:
    """Return the weight of each tap, in array code."""
    weights = [sampling.weight(fractions, piece) for piece in sampling.pieces]
    return [each / sum(weights) for each in weights] if sampling.weight is _lanczos else weights


def stored(value: Any, dtype: Any) -> Any:
    """In a kernel, convert a sample as SciPy does: halves round away from zero, and none wraps."""
    if value.dtype.kind != "f" or dtype.kind == "f":
        result = saturated(value, dtype)
    elif dtype.kind == "b":
        # SciPy truncates. The margin keeps rounding errors from making holes in a mask.
        result = abs(value) > 1 - 1e-5
    else:
        is_whole = value == np.floor(value)
        result = saturated(np.where(is_whole, value, value + np.copysign(0.5, value)), dtype)
    return result
