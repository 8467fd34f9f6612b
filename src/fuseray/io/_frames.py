"""What the decoders share: the request, its size limit, and turning pictures upright."""

from __future__ import annotations

from typing import Any, NamedTuple

from numpy.typing import NDArray

ORIENTATION_TAG = 274


class Request(NamedTuple):
    """A decoder answers it with an array of shape (..., M, N, channels)."""

    index: Any
    """A page's number, `...` for all of them along a new axis, or None for the format's default."""
    keeps_indices: bool
    max_pixels: int

    def check_size(self, width: int, height: int, channels: int, pages: int) -> None:
        limit = f"max_pixels={self.max_pixels}"
        if width * height > self.max_pixels:
            raise ValueError(f"{width} x {height} is over {limit}")
        if width * height * channels * pages > 4 * self.max_pixels:
            in_pages = f" in {pages} pages" if pages > 1 else ""
            raise ValueError(f"{width} x {height} x {channels}{in_pages} is over 4 times {limit}")

    def check_index(self, pages: int) -> None:
        if isinstance(self.index, int) and self.index >= pages:
            raise ValueError(f"it has no page at index {self.index}, as their number is {pages}")


def check_alike(kinds: list[Any]) -> None:
    if len(set(kinds)) > 1:
        raise ValueError("its pages differ in size or kind, so choose one with index")


def upright(pixels: NDArray[Any], orientation: int | None) -> NDArray[Any]:
    """Apply an EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(-3, -2)
    down, across = (-1 if orientation in flips else 1 for flips in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return pixels[..., ::down, ::across, :]
