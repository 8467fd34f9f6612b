"""The points that a detector finds."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._array import Array
from .._array.views import broadcast_to
from .._numpy.joining import stack
from .._runtime.base import Device
from ..image._common import with_operands

FIELDS = ("x", "y", "score", "orientation", "size")


class Features:
    """Points in an image, as five float32 vectors of one length.

    A detector leaves the number of points on the device. The host waits for it once, when `len`
    or one of the vectors is first asked for.

    Parameters
    ----------
    x, y : array_like of shape (N,)
        Columns and rows.
    score, orientation, size : array_like of shape (N,), or a number for all points

    Examples
    --------
    >>> features = Features([1, 2], [30, 40], score=[0.5, 0.25])
    >>> len(features), features.xy.tolist()
    (2, [[1.0, 30.0], [2.0, 40.0]])
    """

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        score: ArrayLike = 0,
        orientation: ArrayLike = 0,
        size: ArrayLike = 1,
    ) -> None:
        vectors = with_operands(x, y, score, orientation, size)
        shape = vectors[0].shape
        if len(shape) != 1 or vectors[1].shape != shape:
            raise ValueError(
                f"Features: x and y must be vectors of one length, but they have shapes "
                f"{shape} and {vectors[1].shape}"
            )
        for name, vector in zip(FIELDS, vectors, strict=True):
            if vector.dtype.kind not in "iuf":
                raise TypeError(f"Features: {name} must hold real numbers, not {vector.dtype}")
            if vector.shape not in ((), shape):
                raise ValueError(
                    f"Features: {name} must be a number or have shape {shape}, not {vector.shape}"
                )
        self._table = stack([broadcast_to(each.astype(np.float32), shape) for each in vectors])
        self._length, self._device = shape[0], self._table.device

    @classmethod
    def _of_table(cls, table: Array) -> Features:
        """Wrap a float32 array with a row for each of the five vectors."""
        features = object.__new__(cls)
        features._table, features._length, features._device = table, table.shape[1], table.device
        return features

    @classmethod
    def _padded(
        cls, device: Device, count: Callable[[], int], trim: Callable[[int], Array]
    ) -> Features:
        """Wrap a result of unknown size: `count` waits for the size, and `trim` gives the table."""
        features = object.__new__(cls)
        features._device, features._count, features._trim = device, count, trim
        return features

    _count: Callable[[], int]
    _trim: Callable[[int], Array]

    @cached_property
    def _length(self) -> int:
        return self._count()

    @cached_property
    def _table(self) -> Array:
        table = self._trim(len(self))
        del self._count, self._trim  # They hold the padded arrays.
        return table

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f"<{len(self)} features on {self._device}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Features, tuple(self._table)

    @property
    def device(self) -> Device:
        """The device that holds the vectors."""
        return self._device

    @property
    def x(self) -> Array:
        """The column of each point."""
        return self._table[0]

    @property
    def y(self) -> Array:
        """The row of each point."""
        return self._table[1]

    @property
    def score(self) -> Array:
        """How strong each point is, on its detector's own scale."""
        return self._table[2]

    @property
    def orientation(self) -> Array:
        """Radians from `orb`, degrees from `sift` and `gloh`, and otherwise zero."""
        return self._table[3]

    @property
    def size(self) -> Array:
        """The diameter of each point's neighbourhood in pixels; one for a plain corner."""
        return self._table[4]

    @property
    def xy(self) -> Array:
        """A new array of shape (N, 2) with x and y side by side."""
        return self._table[:2].T.copy()
