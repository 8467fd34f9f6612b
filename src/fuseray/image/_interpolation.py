"""What the geometric functions share: their options, the spline prefilter, and complex images."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._arguments import OutputTypeError
from .._array import Array
from .._array.creation import asarray, full
from .._array.elementwise import deliver
from .._array.views import moveaxis
from .._filtering.sliding import slide
from .._filtering.window import Reach, Window
from .._numpy import ufuncs
from .._numpy.padding import pad_with_border
from ._common import float_dtype, widest_float
from ._linear import line_window
from ._lines import Line, has_wide_rows, sample_line
from ._outputs import check_output_shape, is_array, number_as, output_dtype
from ._points import sample_points
from ._taps import Sampling, sampling_of, spline_pieces

_SPLINE_MARGIN = 12
"""SciPy pads by this much for the modes that its prefilter lacks, which shows in its results."""
_PREFILTER_MODES = {
    "nearest": "reflect",
    "arrayfire": "reflect",
    "reflect": "reflect",
    "grid-wrap": "wrap",
}


@functools.cache
def _prefilter_weights(degree: int, work: np.dtype[Any]) -> tuple[float, ...]:
    """Return the response of the recursive filter that turns samples into spline coefficients.

    It falls off so fast that a few dozen taps are exact to rounding, and taps run in parallel.
    """
    samples = np.trim_zeros([each(0.0 if degree % 2 else 0.5) for each in spline_pieces(degree)])
    slowest = max(abs(root) for root in np.roots(samples) if abs(root) < 1)
    radius = math.ceil(math.log(np.finfo(work).eps / 2, slowest))
    response = np.fft.irfft(1 / np.abs(np.fft.rfft(samples, 512)))
    return tuple(response[np.abs(np.arange(-radius, radius + 1))].tolist())


def prefilter_windows(sampling: Sampling, axes: Sequence[int], work: np.dtype[Any]) -> list[Window]:
    weights = _prefilter_weights(sampling.degree, work)
    radius, border = len(weights) // 2, _PREFILTER_MODES.get(sampling.mode, "mirror")
    return [line_window(weights, Reach(axis, len(weights), radius, border)) for axis in axes]


class Interpolation:
    """An image with the checked options that SciPy's geometric functions have in common."""

    def __init__(
        self, name: str, image: Any, output: Any, order: Any, mode: Any, cval: Any, prefilter: bool
    ) -> None:
        self.name, self.image, self.output = name, asarray(image), output
        self.sampling = sampling_of(name, order, mode)
        self.prefilters = bool(prefilter) and self.sampling.degree > 1
        self.cval = cval.item() if isinstance(cval, Array | np.generic | np.ndarray) else cval
        if not self.image.ndim:
            raise ValueError(f"{name}: the image needs at least 1 axis, but has none")
        wanted = output_dtype(name, output, self.image)
        self.dtype = self.image.dtype if wanted is None else wanted
        is_complex = self.image.dtype.kind == "c"
        if is_complex and self.dtype.kind != "c":
            raise OutputTypeError(
                f"{name}: a complex image needs a complex output, not {self.dtype}"
            )
        if not isinstance(self.cval, (int, float, complex) if is_complex else (int, float)):
            raise TypeError(f"{name}: cval must be a number of the image's kind, not {cval!r}")
        self.is_padded = self.prefilters and mode in ("nearest", "grid-constant")
        self.margin = _SPLINE_MARGIN * self.is_padded
        """What has to be added to positions, as the prefiltered image is padded."""

    def along_lines(self, lines: Mapping[int, Line]) -> Array:
        """Sample each of some axes at the positions of its line."""
        image, passes_through = self.image, self.prefilters or self.sampling.degree < 2
        shape = tuple(lines[a].size if a in lines else n for a, n in enumerate(image.shape))

        def is_needed(axis: int) -> bool:
            size, before, scale, divisor, after = lines[axis]
            is_same = (size, before + after, scale) == (image.shape[axis], 0, divisor)
            return not (is_same and passes_through)

        def growth(axis: int) -> float:
            """Gathers cost most, so they come when the image is smallest."""
            return shape[axis] / image.shape[axis] if has_wide_rows(shape, axis) else 1

        axes = list(filter(is_needed, lines))

        def sample(part: Array, cval: np.generic, dtype: np.dtype[Any]) -> Array:
            if not axes:
                unchanged = sampling_of(self.name, 0, "nearest")
                return sample_line(part.reshape(1, -1), 0, Line(1), unchanged, dtype.type(0), dtype)
            ordered = sorted(axes, key=growth)
            for axis in ordered:
                line = lines[axis]._replace(after=lines[axis].after + self.margin)
                carried = dtype if axis == ordered[-1] else cval.dtype
                part = sample_line(part, axis, line, self.sampling, cval, carried)
            return part

        return self.delivered(self._by_parts(image, axes, shape, sample))

    def at_points(
        self,
        axes: Sequence[int],
        lengths: tuple[int, ...],
        position: Callable[..., Any],
        table: Array,
    ) -> Array:
        """Replace `axes` by axes of `lengths`. If they are not as many, they start at the first.

        The `table` has to allow for the margin.
        """
        start, count = min(axes), len(axes)
        gathered = range(start, start + count)
        image = self.image if list(gathered) == list(axes) else moveaxis(self.image, axes, gathered)
        before, after = image.shape[:start], image.shape[start + count :]
        is_listed = table.ndim == 2
        *planes, height, width = (1, math.prod(lengths)) if is_listed else (1, *lengths)
        size = math.prod(before), math.prod(planes), height, width
        result = self.sampled(image, gathered, position, table, size, (*before, *lengths, *after))
        if image is not self.image and len(lengths) == count:
            result = asarray(moveaxis(result, gathered, axes), order="C")
        return self.delivered(result)

    def sampled(
        self,
        image: Array,
        axes: range,
        position: Callable[..., Any],
        table: Array,
        size: tuple[int, int, int, int],
        shape: tuple[int, ...],
    ) -> Array:
        """Run `sample_points` for a result of `size`, and give that `shape`."""

        def sample(part: Array, cval: np.generic, dtype: np.dtype[Any]) -> Array:
            images, lengths = (
                math.prod(part.shape[: axes.start]),
                part.shape[axes.start : axes.stop],
            )
            grid = part.reshape(images, *lengths, -1)
            return sample_points(grid, position, table, size, self.sampling, cval, dtype)

        return self._by_parts(image, axes, shape, sample)

    def delivered(self, result: Array) -> Array:
        check_output_shape(self.name, self.output, result.shape)
        return deliver(self.name, result, self.output) if is_array(self.output) else result

    def _by_parts(
        self,
        image: Array,
        axes: Sequence[int],
        shape: tuple[int, ...],
        sample: Callable[..., Array],
    ) -> Array:
        """Call `sample` with the real or the imaginary part, ready to be read, and its `cval`."""
        dtype = np.empty(0, self.dtype).real.dtype
        if not image.size or not math.prod(shape):
            fill = self.cval if self.dtype.kind == "c" else _rounded(self.cval, dtype)
            return full(shape, fill, self.dtype, device=image.device)

        def of_part(part: Array, value: float) -> Array:
            if len(self.sampling.taps) == 1:
                return sample(part, _rounded(value, dtype), dtype).reshape(shape)
            # Rounding to integers would show the errors of float32.
            joint = np.result_type(part.dtype, dtype)
            work = (
                float_dtype(joint, part.device) if dtype.kind == "f" else widest_float(part.device)
            )
            cval = number_as(value, work)
            ready = self._prefiltered(part, axes, cval) if self.prefilters and axes else part
            return sample(ready, cval, dtype).reshape(shape)

        if image.dtype.kind != "c":
            return of_part(image, self.cval).astype(self.dtype, copy=False)
        real, imag = of_part(image.real, self.cval.real), of_part(image.imag, self.cval.imag)
        joined: Array = ufuncs.make_complex(real, imag)
        return joined

    def _prefiltered(self, image: Array, axes: Sequence[int], cval: np.generic) -> Array:
        mode, work = self.sampling.mode, cval.dtype
        if self.is_padded:
            widths = [(self.margin * (axis in axes),) * 2 for axis in range(image.ndim)]
            extension = "edge" if mode == "nearest" else "constant"
            image = pad_with_border(image.astype(work, copy=False), widths, extension, cval)
        return slide(image, prefilter_windows(self.sampling, axes, work), 0.0, work, work)


def _rounded(value: float, dtype: np.dtype[Any]) -> np.generic:
    """Convert a number as `stored` does."""
    is_rounded = dtype.kind in "iu" and isinstance(value, float) and not value.is_integer()
    return number_as(value + math.copysign(0.5, value) if is_rounded else value, dtype)
