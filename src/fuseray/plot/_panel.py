"""One cell of a window: its axes, its settings, and the things drawn in it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class _Layer(NamedTuple):
    look: str
    artist: Any


def _with_margins(axis: Any, low: float, high: float) -> tuple[float, float]:
    """Widen a range a little, on the axis's own scale, which the user may have made logarithmic."""
    scale = axis.get_transform()
    ends = axis.limit_range_for_scale(*axis.get_major_locator().nonsingular(low, high))
    low, high = scale.transform(ends)
    low, high = scale.inverted().transform([low - (high - low) / 25, high + (high - low) / 25])
    return low, high


class Panel:
    def __init__(self, figure: Any, place: Any) -> None:
        self.figure, self.place = figure, place
        self.axes: Any = None
        self.layers: list[_Layer] = []
        self.drawn = 0
        """How many layers this frame has had."""
        self.limits: dict[str, tuple[float, float]] = {}
        self.labels: dict[str, str] = {}
        self.tick_formats: dict[str, str] = {}
        self.extents: list[NDArray[Any]] = []
        self.image_limits: dict[str, tuple[float, float]] = {}
        self.had_image = False

    def pixels(self) -> tuple[int, int]:
        """Return the cell's height and width, which its axes never exceed."""
        rows, columns = self.place.get_gridspec().get_geometry()
        width, height = self.figure.bbox.size
        return max(int(height / rows), 1), max(int(width / columns), 1)

    def colored(self, style: dict[str, Any]) -> dict[str, Any]:
        """Colour a layer by its turn. Matplotlib would move on to another colour in each frame."""
        return style if {"color", "c"} & set(style) else {"color": f"C{self.drawn}", **style}

    def draw(
        self,
        look: Sequence[Any],
        coordinates: Any,
        title: str | None,
        create: Callable[[Any], Any],
        update: Callable[[Any], Any] | None = None,
    ) -> Any:
        """Update the artist that had this turn in the last frame, or replace one that differs."""
        self._prepare("3d" if len(coordinates) == 3 else "rectilinear")
        old, described = self.layers[self.drawn : self.drawn + 1], repr(look)
        if old and update and old[0].look == described:
            update(artist := old[0].artist)
        else:
            artist = create(self.axes)
            for layer in old:
                layer.artist.remove()
            self.layers[self.drawn : self.drawn + 1] = [_Layer(described, artist)]
        if not self.drawn:
            self.extents, self.image_limits = [], {}
        finite = [each[np.isfinite(each)] for each in coordinates]
        if all(each.size for each in finite):
            self.extents.append(np.array([(each.min(), each.max()) for each in finite], float))
        if title is not None:
            self.axes.set_title(title)
        self.drawn += 1
        return artist

    def _prepare(self, projection: str) -> None:
        if self.axes is not None and self.axes.name == projection:
            return
        if self.drawn:
            raise ValueError("Window: a cell cannot hold 2-D and 3-D plots in the same frame")
        if self.axes is not None:
            self.axes.remove()
        self.axes, self.layers = self.figure.add_subplot(self.place, projection=projection), []

    def end_frame(self) -> None:
        """Drop what a redrawn cell no longer has; a cell that was not drawn in keeps everything."""
        if self.drawn:
            for layer in self.layers[self.drawn :]:
                layer.artist.remove()
            del self.layers[self.drawn :]
        self.drawn = 0

    def arrange(self) -> None:
        """Apply the settings, and fit the other limits to the data."""
        axes = self.axes
        if axes is None:
            return
        is_flat = axes.name != "3d"
        if is_flat and self.had_image and not self.image_limits:
            axes.set_aspect("auto")
        self.had_image = bool(self.image_limits)
        for k, name in enumerate("xy" if is_flat else "xyz"):
            axis = getattr(axes, name + "axis")
            limits = self.limits.get(name) or self.image_limits.get(name)
            if limits is None and self.extents:
                ends = np.array(self.extents)[:, k]
                limits = _with_margins(axis, ends.min(), ends.max())
            if limits is not None:
                axes.set(**{name + "lim": limits})
            if name in self.labels:
                axis.set_label_text(self.labels[name])
            if name in self.tick_formats:
                axis.set_major_formatter(
                    lambda value, _, form=self.tick_formats[name]: form % value
                )
