"""Projective transforms of images and points. As in OpenCV, a matrix acts on (x, y, 1)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from .._array import Array, cells
from .._array.creation import as_shape, asarray
from .._array.views import broadcast_to, moveaxis
from .._kernel.vocabulary import Const, In, Out, local, parallel
from .._numpy.common import blank, unchecked_kernel
from ._common import float_dtype, widest_float
from ._interpolation import Interpolation
from ._outputs import OutputLike
from ._points import projected_position

_THREE = (0, 1, 2)


def _check_matrix(name: str, matrix: Any) -> None:
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"{name}: the matrix must be real, not {matrix.dtype}")
    if matrix.shape[-2:] not in ((2, 3), (3, 3)):
        raise ValueError(f"{name}: the matrix must be 3 x 3 or 2 x 3, but has shape {matrix.shape}")


def _cofactor(entries: Any, row: Any, column: Any) -> Any:
    a, b, c, d = (row + 1) % 3, (row + 2) % 3, (column + 1) % 3, (column + 2) % 3
    return entries[a, c] * entries[b, d] - entries[a, d] * entries[b, c]


@unchecked_kernel
def _fill_table(matrices: In, table: Out, margin: int, rows: Const, inverts: Const) -> None:
    """Rewrite matrices for `projected_position`. A singular one then gives no finite position."""
    for i in parallel(range(len(table))):
        given, used = local((3, 3), (table.dtype, table.dtype))
        for row in _THREE:
            for column in _THREE:
                given[row, column] = matrices[i, row, column] if row < rows else column == 2
        determinant = table.dtype.type(0)
        for column in _THREE:
            determinant += given[0, column] * _cofactor(given, 0, column)
        for row in _THREE:
            for column in _THREE:
                if inverts:
                    used[row, 2 - column] = _cofactor(given, column, row) / determinant
                else:
                    used[row, 2 - column] = given[row, column]
        for column in _THREE:
            table[i, 0, column] = used[1, column] + margin * used[2, column]
            table[i, 1, column] = used[0, column] + margin * used[2, column]
            table[i, 2, column] = used[2, column]


def warp_perspective(
    image: ArrayLike,
    matrix: ArrayLike,
    output_shape: Sequence[int] | None = None,
    *,
    inverse: bool = False,
    order: int | str = 1,
    mode: str = "grid-constant",
    cval: complex = 0.0,
    channel_axis: int | None = -1,
    output: OutputLike = None,
) -> Array:
    """Move each point (x, y) of an image to where `matrix` takes it; x is the column.

    Parameters
    ----------
    image : array_like of shape (M, N) or (..., M, N, channels)
    matrix : array_like of shape (..., 3, 3) or (..., 2, 3)
        Leading axes broadcast with the image's. A fuseray array is used without a wait for the
        host, so if it is singular or NaN there is no error, and the result is all `cval`.
    output_shape : (rows, columns), optional
        By default the image's.
    inverse : bool
        Whether the matrix takes the result's points to the image's instead.
    order, mode, cval, output
        As in `map_coordinates`. The defaults are OpenCV's linear sampling and constant border.
    channel_axis : int or None
        None for a batch of grey images. An image of two axes has no channels.

    Returns
    -------
    Array
        The image, with `output_shape` for its rows and columns.

    Examples
    --------
    >>> fr.image.warp_perspective([[2.0, 4, 8]], [[1, 0, 0.5], [0, 1, 0]]).tolist()
    [[1.0, 3.0, 6.0]]
    """
    name = "warp_perspective"
    image = asarray(image, device=cells.common_device((image, matrix)))
    job = Interpolation(name, image, output, order, mode, cval, True)
    if image.ndim < 2:
        raise ValueError(f"{name}: the image needs at least 2 axes, but has shape {image.shape}")
    axis = None
    if channel_axis is not None and image.ndim > 2:
        axis = normalize_axis_index(channel_axis, image.ndim, name) - image.ndim
    image = image[..., None] if axis is None else moveaxis(image, axis, -1)
    lengths = image.shape[-3:-1] if output_shape is None else as_shape(output_shape)
    if len(lengths) != 2:
        raise ValueError(f"{name}: output_shape must be (rows, columns), not {lengths}")
    matrices = _matrices(matrix, image, not inverse)
    batch = _joint_batch(name, image.shape[:-3], matrices.shape[:-2])
    if math.prod(image.shape[:-3]) != 1:
        image = broadcast_to(image, batch + image.shape[-3:])
    matrices = broadcast_to(matrices, batch + matrices.shape[-2:]).reshape(
        -1, matrices.shape[-2], 3
    )
    table = blank(image, (len(matrices), 3, 3), widest_float(image.device))
    _fill_table(matrices, table, job.margin, matrices.shape[1], not inverse)
    size, shape = (len(table), 1, lengths[0], lengths[1]), (*batch, *lengths, image.shape[-1])
    result = job.sampled(
        image, range(image.ndim - 3, image.ndim - 1), projected_position, table, size, shape
    )
    return job.delivered(
        result.reshape(shape[:-1])
        if axis is None
        else asarray(moveaxis(result, -1, axis), order="C")
    )


def _matrices(matrix: Any, image: Array, inverts: bool) -> Array:
    """Check matrices as far as that needs no wait, and put them on the image's device."""
    given = matrix if isinstance(matrix, Array) else np.asarray(matrix)
    _check_matrix("warp_perspective", given)
    if isinstance(given, Array):
        return given
    square = given[..., : given.shape[-2]].astype(np.float64)
    if not np.isfinite(given).all() or (inverts and not np.linalg.det(square).all()):
        wanted = "finite and invertible" if inverts else "finite"
        raise ValueError(f"warp_perspective: the matrix must be {wanted}, but is\n{given}")
    return asarray(given, widest_float(image.device), device=image.device)


def _joint_batch(name: str, own: tuple[int, ...], of_matrices: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(own, of_matrices)
    except ValueError:
        raise ValueError(
            f"{name}: batch shape {own} does not broadcast with the matrices' {of_matrices}"
        ) from None


def transform_points(points: ArrayLike, matrix: ArrayLike) -> Array:
    """Return where a projective or affine transform takes points.

    Parameters
    ----------
    points : array_like of shape (..., 2)
        Each is (x, y).
    matrix : array_like of shape (..., 3, 3) or (..., 2, 3)
        Leading axes broadcast with those of points of shape (..., count, 2).

    Returns
    -------
    Array of shape (..., 2)
        A point that goes to infinity gets infinities or NaN.

    Examples
    --------
    >>> fr.image.transform_points([[1, 2]], [[1, 0, 5], [0, 1, 0], [0, 0, 2]]).tolist()
    [[3.0, 1.0]]
    """
    name, points = "transform_points", asarray(points, device=cells.common_device((points, matrix)))
    matrix = matrix if isinstance(matrix, Array) else np.asarray(matrix)
    _check_matrix(name, matrix)
    if points.shape[-1:] != (2,) or points.dtype.kind == "c":
        raise ValueError(
            f"{name}: points must be real, of shape (..., 2), not {points.dtype} {points.shape}"
        )
    _joint_batch(name, points.shape[:-2], matrix.shape[:-2])
    wide = points.astype(widest_float(points.device))
    matrix = asarray(matrix, wide.dtype, device=wide.device)
    columns = matrix[..., None, :, :] if points.ndim > 1 else matrix
    mapped = wide[..., :1] * columns[..., 0] + wide[..., 1:] * columns[..., 1] + columns[..., 2]
    moved = mapped[..., :2] / mapped[..., 2:] if matrix.shape[-2] == 3 else mapped
    return moved.astype(float_dtype(points.dtype, points.device))
