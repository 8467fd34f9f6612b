"""Interpolate on a rectangular grid, as a sum of products of B-splines."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arguments import one_of, whole_numbers
from .._array import Array, cells
from .._array.creation import asarray
from .._array.gathers import take_between
from .._array.interop.dispatch import on_host
from .._array.operators import select
from .._numpy.manipulation import broadcast_arrays, flip, unstack
from .._numpy.sorting.searching import searchsorted

_DEGREES = {"nearest": 0, "linear": 1, "slinear": 1, "cubic": 3, "quintic": 5}


def _basis(knots: Array, x: Array, degree: int, derivative: int) -> tuple[Array, list[Any]]:
    """Return the first B-spline that is not zero at `x`, and the values of those (de Boor)."""
    first = searchsorted(knots[degree + 1 : -degree - 1], x, "right")
    near = {
        k: take_between(knots, first + (degree + k), 0, 1) for k in range(1 - degree, degree + 1)
    }
    values: list[Any] = [float(derivative <= degree)]
    for order in range(1, degree + 1):
        raised: list[Any] = [0.0]
        for k, value in enumerate(values):
            low, high = near[k + 1 - order], near[k + 1]
            is_slope = order > degree - derivative
            share = value * (order if is_slope else x - low) / (high - low)
            raised[-1:] = raised[-1] + (-share if is_slope else value - share), share
        values = raised
    return first, values


def _fitted(values: NDArray[Any], grid: Sequence[NDArray[Any]], degree: int) -> tuple[Any, ...]:
    """Return the coefficients of the spline through the values, and its knots along each axis."""
    from scipy.interpolate import make_interp_spline

    knots, dtype = [], values.dtype
    for axis, points in enumerate(grid):
        spline = make_interp_spline(points, values, degree, axis=axis, check_finite=False)
        values = np.moveaxis(spline.c, 0, axis)
        knots.append(spline.t.astype(points.dtype))
    return np.array(values, dtype, order="C"), *knots


class RegularGridInterpolator:
    """A function that interpolates values on a grid, whose spacing may be uneven.

    Parameters
    ----------
    points : sequence of array_like
        The rising or falling coordinates along each axis. They are read on the host.
    values : array_like
        Axes beyond those of the grid are carried along.
    method : {"linear", "nearest", "slinear", "cubic", "quintic"}
        For the last two, SciPy solves for the spline's coefficients on the host, once.
    bounds_error : bool
        Whether a point outside the grid raises `ValueError`. A GPU waits for that check.
    fill_value : number or None
        The result outside the grid otherwise. None extrapolates.

    Examples
    --------
    >>> RegularGridInterpolator(([0, 1], [0, 10]), [[0, 2], [4, 6]])([[0.5, 5], [1, 0]]).tolist()
    [3.0, 4.0]
    """

    def __init__(
        self,
        points: Sequence[ArrayLike],
        values: ArrayLike,
        method: str = "linear",
        bounds_error: bool = True,
        fill_value: complex | None = math.nan,
    ) -> None:
        name, given = (
            type(self).__name__,
            asarray(values, device=cells.common_device((values, *points))),
        )
        self._real = np.dtype(np.float64 if given.device.has_float64 else np.float32)
        self.method = one_of(name, "method", method, list(_DEGREES))
        self.bounds_error, self.fill_value = bounds_error, fill_value
        grid = [np.asarray(each, self._real) for each in points]
        if [each.shape for each in grid] != [(n,) for n in given.shape[: len(grid)]] or not (
            grid and all(map(len, grid))
        ):
            raise ValueError(
                f"{name}: points of shapes {[each.shape for each in grid]} do not fit values of "
                f"shape {given.shape}"
            )
        falling = [axis for axis, each in enumerate(grid) if each[0] > each[-1]]
        self.grid = tuple(each[::-1] if axis in falling else each for axis, each in enumerate(grid))
        if not all((np.diff(each) > 0).all() for each in self.grid):
            raise ValueError(f"{name}: the points along each axis must strictly rise or fall")
        given = given if given.dtype.kind in "fc" else given.astype(self._real)
        self.values = flip(given, falling) if falling else given
        self._splines: dict[int, tuple[Any, ...]] = {}
        self._spline(_DEGREES[method])

    def _spline(self, degree: int) -> tuple[Any, ...]:
        """Return the coefficients, and the knots along each axis."""
        if degree > 1 and min(map(len, self.grid)) <= degree:
            raise ValueError(
                f"a spline of degree {degree} needs more than {degree} points along each axis"
            )
        if degree not in self._splines:
            if degree > 1:
                wide = self.values.astype(np.result_type(self.values.dtype, self._real))
                self._splines[degree] = on_host(wide, _fitted, wide, self.grid, degree)
            else:
                knots = (
                    asarray(np.pad(each, 1, "edge"), device=self.values.device)
                    for each in self.grid
                )
                self._splines[degree] = None, *knots
        coefficients, *others = self._splines[degree]
        return self.values if coefficients is None else coefficients, *others

    def _coordinates(self, xi: Any) -> Sequence[Array]:
        count, device = len(self.grid), self.values.device
        if isinstance(xi, tuple) and len(xi) > 1:
            columns = broadcast_arrays(*(asarray(each, self._real, device=device) for each in xi))
        else:
            rows = asarray(xi[0] if isinstance(xi, tuple) else xi, self._real, device=device)
            if rows.ndim == 1 and len(rows) % count == 0:
                rows = rows.reshape(-1, count)
            columns = unstack(rows if rows.ndim else rows[None], axis=-1)
        if len(columns) != count:
            raise ValueError(
                f"the points have {len(columns)} coordinates, but the grid has {count} axes"
            )
        return columns

    def __call__(
        self, xi: ArrayLike | tuple[ArrayLike, ...], method: str | None = None, *, nu: ArrayLike = 0
    ) -> Array:
        """Interpolate at points of shape (..., axes), or at a tuple of an array for each axis.

        `nu` is the order of the derivative along each axis.
        """
        name, columns = type(self).__name__, self._coordinates(xi)
        degree = _DEGREES[one_of(name, "method", method or self.method, list(_DEGREES))]
        orders = whole_numbers(name, "nu", nu, len(columns), 0)
        (coefficients, *all_knots), count = self._spline(degree), len(columns)
        carried = (..., *(None,) * (coefficients.ndim - count))
        inside = [
            (x >= float(own[0])) & (x <= float(own[-1]))
            for x, own in zip(columns, self.grid, strict=True)
        ]
        is_inside = functools.reduce(operator.and_, inside)
        if self.bounds_error and not is_inside.all():
            axis = next(axis for axis, each in enumerate(inside) if not each.all())
            raise ValueError(f"{name}: a point lies outside the grid along axis {axis}")
        start: Any = 0
        weights = []
        for x, knots, order, length in zip(
            columns, all_knots, orders, coefficients.shape, strict=False
        ):
            first, shares = _basis(knots, x, max(degree, 1), order)
            if length == 1 or not degree:
                first, shares = first + (shares[1] > 0.5) * (length > 1), [float(not order)]
            start = start * length + first
            weights.append(
                [share[carried] if isinstance(share, Array) else share for share in shares]
            )

        def along(axis: int, offset: int) -> Any:
            if axis == count:
                return take_between(coefficients, start + offset, 0, count)
            base = offset * coefficients.shape[axis]
            return functools.reduce(
                operator.add, (w * along(axis + 1, base + k) for k, w in enumerate(weights[axis]))
            )

        result = along(0, 0)
        if self.fill_value is not None and not self.bounds_error:
            result = select(
                is_inside[carried],
                result,
                asarray(self.fill_value, result.dtype, device=result.device),
            )
        is_number = functools.reduce(operator.and_, (x == x for x in columns))
        return select(is_number[carried], result, math.nan)


def interpn(
    points: Sequence[ArrayLike],
    values: ArrayLike,
    xi: ArrayLike | tuple[ArrayLike, ...],
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: complex | None = math.nan,
) -> Array:
    """Make a `RegularGridInterpolator`, and call it with `xi`."""
    return RegularGridInterpolator(points, values, method, bounds_error, fill_value)(xi)
