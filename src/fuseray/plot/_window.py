"""A window that a simulation draws into, frame after frame."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._array import Array
from .._array.creation import asarray
from .._array.operators import select
from .._numpy import ufuncs
from .._numpy.creation import arange, indices
from .._numpy.manipulation import broadcast_arrays
from .._numpy.statistics.histograms import histogram
from .._numpy.statistics.missing import nanmax, nanmin
from ..image._common import with_operands
from . import _reduce
from ._frame import Frame
from ._panel import Panel

Cell = tuple[int, int]

_MOST_OVERSHOOT = 2
"""Filters overshoot white a little. So many times white means that the units are wrong."""
_SURFACE_LINES = 64
_ARROWS = {1: 1000, 2: 32, 3: 8}
"""The most along each axis, by the number of axes."""


def _real(name: str, *values: Any) -> list[Array]:
    """Return the values as arrays of one shape."""
    arrays = with_operands(*values) if values else []
    if any(each.dtype.kind == "c" for each in arrays):
        raise TypeError(f"{name}: complex numbers cannot be drawn; use abs, real or imag")
    try:
        return list(broadcast_arrays(*arrays))
    except ValueError:
        raise ValueError(
            f"{name}: the shapes {[each.shape for each in arrays]} do not match"
        ) from None


def _points(name: str, given: Sequence[Any]) -> list[Array]:
    """Return two or three vectors, from y alone, from rows of points, or from such vectors."""
    arrays = _real(name, *given)
    if len(arrays) == 1 and arrays[0].ndim == 1:
        return [arange(len(arrays[0]), device=arrays[0].device), *arrays]
    vectors = (
        list(arrays[0].T) if len(arrays) == 1 and arrays[0].shape[1:] in ((2,), (3,)) else arrays
    )
    if len(vectors) not in (2, 3) or vectors[0].ndim != 1:
        raise ValueError(
            f"{name} takes vectors y, or x, y, or x, y, z, or one array of shape (points, 2 or 3), "
            f"not shapes {[each.shape for each in arrays]}"
        )
    return vectors


def _finite_range(values: Array) -> list[float]:
    """Return the least and the greatest finite value, or 0 and 1 if there is none."""
    finite = select(ufuncs.isfinite(values), values, np.nan) if values.dtype.kind == "f" else values
    ends = asarray([nanmin(finite), nanmax(finite)]).tolist() if values.size else [np.nan]
    return [0, 1] if np.isnan(ends[0]) else [float(each) for each in ends]


def _named(x: Any, y: Any, z: Any) -> dict[str, Any]:
    return {name: each for name, each in zip("xyz", (x, y, z), strict=True) if each is not None}


class Window(Frame):
    """A figure to draw a frame into, `show`, and draw into again.

    Each drawing call takes a `cell` of the `grid`, a `title`, and Matplotlib's keywords for the
    method of that name, and returns the artist. Calls in one frame lie over each other.

    Parameters
    ----------
    title : str
    size : (width, height)
        In pixels.
    output : path, optional
        A .png, which each frame replaces, or an animation at `fps`: .gif, .apng, .webp or .mp4.
    frames : int, optional
        The window closes after so many, which ends `while not window.closed` without a screen.
    """

    @functools.cached_property
    def _panels(self) -> dict[Cell, Panel]:
        return self._divided(1, 1)

    def _divided(self, rows: int, columns: int) -> dict[Cell, Panel]:
        places = self.figure.add_gridspec(rows, columns)
        return {
            (i, j): Panel(self.figure, places[i, j]) for i in range(rows) for j in range(columns)
        }

    def _panel(self, cell: Cell) -> Panel:
        if tuple(cell) not in self._panels:
            raise IndexError(
                f"Window: the last cell is {max(self._panels)}, so there is no {cell}; call grid"
            )
        return self._panels[cell[0], cell[1]]

    def grid(self, rows: int, columns: int) -> None:
        """Divide the window into `rows` and `columns`. Another division clears it.

        A cell is named (row, column).
        """
        if max(self._panels) != (rows - 1, columns - 1):
            self._panels = self._divided(rows, columns)
            self.figure.clear()

    def show(self) -> None:
        """End the frame: put it on the screen and save it. A closed window ignores this."""
        for panel in self._panels.values():
            panel.end_frame()
            panel.arrange()
        if not self.closed:
            self._present()

    def imshow(
        self,
        image: ArrayLike,
        *,
        vmin: float | None = None,
        vmax: float | None = None,
        cell: Cell = (0, 0),
        title: str | None = None,
        **style: Any,
    ) -> Any:
        """Draw an `image` through a colour map, or RGB or RGBA from 0 to 1 or as uint8 or uint16.

        The map spans `vmin` to `vmax`, by default the values of each frame. A large image is
        averaged in blocks. `cell`, `title` and `style` are as for the `Window`.

        Returns
        -------
        Matplotlib's artist
        """
        panel, (image,) = self._panel(cell), _real("imshow", image)
        if image.ndim < 2 or image.shape[2:] not in ((), (3,), (4,)) or not image.size:
            raise ValueError(
                f"imshow: shape {image.shape} is not (M, N) or (M, N, 3 or 4) with pixels"
            )
        pixels, (down, across) = _reduce.block_means(image, panel.pixels())
        if image.ndim == 3:
            white = 65535 if image.dtype == np.uint16 else 255 if image.dtype.kind in "iu" else 1
            pixels = pixels / np.float32(white)
            if (pixels > _MOST_OVERSHOOT).any():
                warnings.warn(
                    f"imshow: white is {white} for {image.dtype} colours, and brighter ones are "
                    "clipped. Rescale the image, or convert it to uint8.",
                    stacklevel=2,
                )
            pixels = np.clip(pixels, 0, 1)
        bottom, right = len(pixels) * down - 0.5, pixels.shape[1] * across - 0.5
        is_upward = style.get("origin") == "lower"
        own = -0.5, right, *((-0.5, bottom) if is_upward else (bottom, -0.5))
        extent = style.pop("extent", own)

        def update(artist: Any) -> None:
            artist.set(data=pixels, extent=extent)
            if "norm" not in style:
                artist.norm.vmin, artist.norm.vmax = vmin, vmax
            artist.autoscale_None()

        def create(axes: Any) -> Any:
            return axes.imshow(pixels, vmin=vmin, vmax=vmax, extent=extent, **style)

        artist = panel.draw(("imshow", style), np.reshape(extent, (2, 2)), title, create, update)
        panel.image_limits = {"x": extent[:2], "y": extent[2:]}
        return artist

    def plot(
        self, *coordinates: ArrayLike, cell: Cell = (0, 0), title: str | None = None, **style: Any
    ) -> Any:
        """Draw a line, keeping its peaks.

        `coordinates` are y, or x, y, or x, y, z, or rows of points. `cell`, `title` and `style` are
        as for the `Window`.

        Returns
        -------
        Matplotlib's artist
        """
        panel = self._panel(cell)
        points = _reduce.outline(_points("plot", coordinates), 2 * panel.pixels()[1])
        return panel.draw(
            ("plot", style),
            points,
            title,
            lambda axes: axes.plot(*points, **panel.colored(style))[0],
            lambda line: (line.set_data if len(points) == 2 else line.set_data_3d)(*points),
        )

    def scatter(
        self,
        *coordinates: ArrayLike,
        c: ArrayLike | None = None,
        s: ArrayLike = 9,
        max_points: int = 20_000,
        cell: Cell = (0, 0),
        title: str | None = None,
        **style: Any,
    ) -> Any:
        """Mark points, or a random `max_points` of them.

        `coordinates` are as for `plot`. `c` is a value for each point's colour, and `s` its area or
        one for all. `cell`, `title` and `style` are as for the `Window`.

        Returns
        -------
        Matplotlib's artist
        """
        panel, vectors = self._panel(cell), _points("scatter", coordinates)
        if isinstance(c, str):
            c, style["color"] = None, c
        extras = _real("scatter", *vectors, s, 0 if c is None else c)
        *points, sizes, values = _reduce.sampled(extras, max_points)

        def create(axes: Any) -> Any:
            colors = panel.colored(style) if c is None else {"c": values, **style}
            return axes.scatter(*points, s=sizes, **colors)

        def update(marks: Any) -> None:
            marks.set(offsets=np.column_stack(points), sizes=sizes)

        is_plain = len(points) == 2 and c is None
        return panel.draw(
            ("scatter", is_plain, style), points, title, create, update if is_plain else None
        )

    def hist(
        self,
        values: ArrayLike,
        bins: ArrayLike = 50,
        range: tuple[float, float] | None = None,
        *,
        counted: bool = False,
        cell: Cell = (0, 0),
        title: str | None = None,
        **style: Any,
    ) -> Any:
        """Count finite `values` on their device, and draw the bins.

        `bins` and `range` are as for `histogram`. With `counted`, the values are the counts of bins
        that divide `range` evenly. `cell`, `title` and `style` are as for the `Window`.

        Returns
        -------
        Matplotlib's artist
        """
        panel, (values,) = self._panel(cell), _real("hist", values)
        if not counted:
            limits = _finite_range(values) if range is None and not np.ndim(bins) else range
            counts, edges = _reduce.on_host(*histogram(values, bins, limits))
        elif values.ndim == 1 and values.size:
            low, high = (0, len(values)) if range is None else range
            counts, edges = np.array(values), np.linspace(low, high, len(values) + 1)
        else:
            raise ValueError(
                f"hist: counts must be a vector with elements, not of shape {values.shape}"
            )
        return panel.draw(
            ("hist", style),
            (edges, np.append(counts, 0)),
            title,
            lambda axes: axes.stairs(counts, edges, **{"fill": True, **panel.colored(style)}),
            lambda steps: steps.set_data(counts, edges),
        )

    def surface(
        self, *grids: ArrayLike, cell: Cell = (0, 0), title: str | None = None, **style: Any
    ) -> Any:
        """Draw heights.

        `grids` are z, or x, y, z. Vectors x and y run along the columns and the rows of z. `cell`,
        `title` and `style` are as for the `Window`.

        Returns
        -------
        Matplotlib's artist
        """
        panel, arrays = self._panel(cell), with_operands(*grids) if grids else []
        if len(arrays) not in (1, 3) or arrays[-1].ndim != 2 or min(arrays[-1].shape) < 2:
            shapes = [each.shape for each in arrays]
            raise ValueError(
                f"surface takes z or x, y, z, with z at least 2 x 2, not shapes {shapes}"
            )
        z = arrays[-1]
        x, y = (
            arrays[:2] if len(arrays) == 3 else (arange(n, device=z.device) for n in z.shape[::-1])
        )
        points = _reduce.thinned(
            _real("surface", x, y[:, None] if y.ndim == 1 else y, z), _SURFACE_LINES
        )
        options = {"rcount": _SURFACE_LINES, "ccount": _SURFACE_LINES, **style}
        if "color" not in style:
            options.setdefault("cmap", "viridis")
        return panel.draw(
            ("surface",), points, title, lambda axes: axes.plot_surface(*points, **options)
        )

    def quiver(
        self, *fields: ArrayLike, cell: Cell = (0, 0), title: str | None = None, **style: Any
    ) -> Any:
        """Draw arrows. Many are thinned out.

        `fields` are u, v on a grid, or x, y, u, v, or x, y, z, u, v, w. `cell`, `title` and `style`
        are as for the `Window`.

        Returns
        -------
        Matplotlib's artist
        """
        panel, arrays = self._panel(cell), _real("quiver", *fields)
        if len(arrays) == 2 and arrays[0].ndim == 2:
            arrays = [*indices(arrays[0].shape, device=arrays[0].device)[::-1], *arrays]
        if len(arrays) not in (4, 6) or arrays[0].ndim not in _ARROWS or not arrays[0].size:
            raise ValueError(
                "quiver takes grids u, v, or x, y, u, v, or x, y, z, u, v, w with 1 to 3 axes, "
                f"not shapes {[each.shape for each in arrays]}"
            )
        reduce = _reduce.sampled if arrays[0].ndim == 1 else _reduce.thinned
        parts = [each.ravel() for each in reduce(arrays, _ARROWS[arrays[0].ndim])]
        points, directions = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        # Matplotlib divides by the arrows' mean length, and by default ignores a downward y axis.
        at_rest = {} if np.nan_to_num(directions).any() else {"scale": 1}
        options = {"angles": "xy", **at_rest, **style} if len(points) == 2 else panel.colored(style)
        return panel.draw(("quiver",), points, title, lambda axes: axes.quiver(*parts, **options))

    def set_limits(
        self,
        x: ArrayLike | None = None,
        y: ArrayLike | None = None,
        z: ArrayLike | None = None,
        *,
        exact: bool = True,
        cell: Cell = (0, 0),
    ) -> None:
        """Fix the axes `x`, `y` or `z` of a `cell`; the others follow each frame.

        Each is a tuple (first, last), or an array whose range is taken. Unless `exact`, the limits
        move outward to round numbers.
        """
        from matplotlib.ticker import AutoLocator

        limits = {}
        for name, given in _named(x, y, z).items():
            is_pair = isinstance(given, tuple | list) and len(given) == 2
            ends = (
                [float(each) for each in given]
                if is_pair
                else _finite_range(*_real("set_limits", given))
            )
            if not np.isfinite(ends).all():
                raise ValueError(f"set_limits: the limits of {name} must be finite, not {ends}")
            locator: Any = AutoLocator()
            low, high = locator.nonsingular(*ends)
            if not exact:
                low, high = locator.tick_values(low, high)[[0, -1]]
            limits[name] = (low, high) if ends[0] <= ends[1] else (high, low)
        self._panel(cell).limits = limits

    def set_labels(
        self,
        x: str | None = None,
        y: str | None = None,
        z: str | None = None,
        *,
        cell: Cell = (0, 0),
    ) -> None:
        """Name the axes `x`, `y` or `z` of a `cell`."""
        self._panel(cell).labels |= _named(x, y, z)

    def set_tick_format(
        self,
        x: str | None = None,
        y: str | None = None,
        z: str | None = None,
        *,
        cell: Cell = (0, 0),
    ) -> None:
        """Give the ticks along `x`, `y` or `z` of a `cell` a printf format, such as "%.2f"."""
        formats = _named(x, y, z)
        for form in formats.values():
            try:
                str.__mod__(form, 1.0)
            except (TypeError, ValueError):
                raise ValueError(
                    f"set_tick_format: {form!r} is not a format for one number"
                ) from None
        self._panel(cell).tick_formats |= formats
