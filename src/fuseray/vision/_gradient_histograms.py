"""Histograms of the gradients round a keypoint: its orientations, and its SIFT or GLOH descriptor.

A pixel's gradient casts a few votes, each a bin and an amount. The votes of a tile are worked out
side by side. Each row of the tile is then summed into bins of its own, so results repeat exactly.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._filtering.rules import each_below
from .._kernel.vocabulary import (
    Const,
    In,
    Out,
    group_reduce,
    groups,
    parallel,
    private,
    shared,
    shared_zeros,
)
from .._numpy import ufuncs
from .._numpy.common import unchecked_kernel
from .._runtime.base import Device
from .._schedule.passes import target_of
from ._scale_space import fit_extremum

DIRECTIONS = 36
_SIDE = 16
_TURN = 2 * np.pi
_PEAK_RATIO = 0.8
_CELL_WIDTH = 3
"""In units of the keypoint's scale."""
_CORNER = 2.5 * 2**0.5
"""How many cells from the keypoint a descriptor's window ends."""
_LARGEST_SHARE = 0.2


def _gradient(stack: Any, layer: Any, y: Any, x: Any) -> Any:
    """Return the length of the gradient and its angle in turns, anticlockwise on the screen."""
    across = stack[layer, y, x + 1] - stack[layer, y, x - 1]
    up = stack[layer, y - 1, x] - stack[layer, y + 1, x]
    return np.sqrt(across * across + up * up), np.arctan2(up, across) * (1 / _TURN)


def _place(stack: Any, index: Any) -> Any:
    row, x = divmod(int(index), stack.shape[2])
    return row // stack.shape[1] + 1, row % stack.shape[1], x


def _span(centre: Any, radius: Any, length: Any) -> Any:
    """Return the range of a window's offsets at which a gradient exists."""
    return max(-radius, 1 - centre), min(radius + 1, length - 1 - centre)


def row_lanes(device: Device) -> int:
    """Return how many items of a parallel loop share a tile's row. A CPU takes it as a vector."""
    return _SIDE if device.is_gpu else 1


class Layout(NamedTuple):
    """How a histogram divides its window."""

    length: int
    votes: int
    vote: Any
    """Takes the window, a pixel's offset and its gradient. Tells if it counts, and its votes."""
    reach: Any = None
    """Takes a descriptor's cosine and sine, and gives half of its bounding square, in cells."""
    tallies: int = _SIDE
    """How many copies of the histogram share the rows of a tile."""

    def fitted_to(self, device: Device) -> Layout:
        """With a tally for each row, GLOH would overfill 32 KiB of shared memory."""
        is_tight = device.is_gpu and target_of(device).shared_bytes < 32 << 10
        return self._replace(tallies=_SIDE // 2) if is_tight else self


def _tally(stack: Any, place: Any, radius: Any, window: Any, layout: Any, lanes: Any) -> Any:
    """Return the sums of the votes within `radius`, for each bin and each tally."""
    layer, y, x = place
    rows, columns = _span(y, radius, stack.shape[1]), _span(x, radius, stack.shape[2])
    bins = shared_zeros((layout.length, layout.tallies), np.float32)
    # With rows of an odd length, a GPU reads a column from different banks.
    staged = shared((layout.votes, _SIDE, _SIDE + (lanes > 1)), (np.int16, np.float32))
    for top in range(rows[0], rows[1], _SIDE):
        height = min(rows[1] - top, _SIDE)
        for left in range(columns[0], columns[1], _SIDE):
            for item in parallel(range(_SIDE * lanes)):
                row, lane = divmod(item, lanes)
                if row < height:
                    # A whole row may run on into the next, and there are layers after this one.
                    for turn in range(_SIDE // lanes):
                        column = lane + turn * lanes
                        dy, dx = np.int32(top + row), np.int32(left) + np.int32(column)
                        length, turns = _gradient(stack, layer, y + top + row, x + left + column)
                        counts, votes = layout.vote(window, dy, dx, length, turns)
                        counts &= (length > 0) & (dx < np.int32(columns[1]))
                        for k in each_below(layout.votes):
                            index = votes[k][0] if k else np.where(counts, votes[k][0], -1)
                            staged[k, row, column] = np.int16(index), votes[k][1]
            for tally in parallel(range(layout.tallies)):
                for part in each_below(_SIDE // layout.tallies):
                    row = tally + part * layout.tallies
                    for column in range(_SIDE if row < height else 0):
                        if staged[0, row, column][0] >= 0:
                            for k in each_below(layout.votes):
                                bin_index, amount = staged[k, row, column]
                                bins[bin_index, tally] += amount
    return bins


def _total(bins: Any, index: Any) -> Any:
    total = np.float32(0)
    for tally in range(bins.shape[1]):
        total += bins[index, tally]
    return total


def _vote_for_direction(falloff: Any, dy: Any, dx: Any, length: Any, turns: Any) -> Any:
    nearest = np.int32((turns + 0.5) * DIRECTIONS + 0.5)
    weight = np.exp(falloff * np.float32(dx * dx + dy * dy))
    return True, ((np.where(nearest < DIRECTIONS, nearest, 0), weight * length),)


_COMPASS = Layout(DIRECTIONS, 1, _vote_for_direction)


def _smoothed(histogram: Any, direction: Any) -> Any:
    total = np.float32(0)
    for step, weight in ((-2, 1), (-1, 4), (0, 6), (1, 4), (2, 1)):
        total += weight * histogram[(direction + step + DIRECTIONS) % DIRECTIONS]
    return total


@unchecked_kernel
def orient(
    stack: In, indices: In, keypoints: Out, angles: Out, sigma: np.float32, lanes: Const
) -> None:
    """Give each keypoint its x, y, contrast and scale, and degrees or NaN for each direction."""
    for group in groups(len(indices)):
        point = group.index
        layer, y, x = _place(stack, indices[point])
        offset, value, _, _ = fit_extremum(stack, layer, y, x)
        scale = sigma * np.exp2((np.float32(layer) + offset[0]) / np.float32(len(stack) - 3))
        radius, falloff = round(4.5 * scale), -0.5 / (1.5 * scale) ** 2
        bins = _tally(stack, (layer, y, x), radius, falloff, _COMPASS, lanes)
        histogram, heights = shared(DIRECTIONS, np.float32), private(range(DIRECTIONS), np.float32)
        for direction in parallel(range(DIRECTIONS)):
            histogram[direction] = _total(bins, direction)
        for direction in parallel(range(DIRECTIONS)):
            heights[direction] = _smoothed(histogram, direction)
        highest = group_reduce(heights, ufuncs.maximum)
        for direction in parallel(range(DIRECTIONS)):
            left, right = _smoothed(histogram, direction - 1), _smoothed(histogram, direction + 1)
            own = heights[direction]
            peak = np.float32(direction) + 0.5 * (left - right) / (left - 2 * own + right)
            degrees = 360 - peak * (360 / DIRECTIONS)
            is_peak = (own > left) & (own > right) & (own >= _PEAK_RATIO * highest)
            angles[point, direction] = (
                degrees - 360 * np.float32(degrees >= 360) if is_peak else np.nan
            )
            if direction == 0:
                keypoints[0, point] = np.float32(x) + offset[2]
                keypoints[1, point] = np.float32(y) + offset[1]
                keypoints[2, point], keypoints[3, point] = abs(value), scale


def _split(position: Any) -> Any:
    """Return the bins below and above a position, each with its share."""
    below = np.floor(position)
    return (np.int32(below), 1 - (position - below)), (np.int32(below) + 1, position - below)


def _in_cell(cell: Any, directions: Any, turns: Any, amount: Any) -> Any:
    """Return the votes for a cell's two nearest directions."""
    (below, below_share), (above, above_share) = _split(turns * directions)
    first, last = cell * directions, directions - 1
    return (
        (first + (below & last), amount * below_share),
        (first + (above & last), amount * above_share),
    )


def _in_four_cells(in_cell: Any, one_axis: Any, other_axis: Any, turns: Any, amount: Any) -> Any:
    a = in_cell(one_axis[0], other_axis[0], turns, amount)
    b = in_cell(one_axis[0], other_axis[1], turns, amount)
    c = in_cell(one_axis[1], other_axis[0], turns, amount)
    d = in_cell(one_axis[1], other_axis[1], turns, amount)
    return a[0], a[1], b[0], b[1], c[0], c[1], d[0], d[1]


def _turned(window: Any, dy: Any, dx: Any, turns: Any) -> Any:
    """Return an offset in cells, and an angle, as the keypoint sees them."""
    shift, cos, sin, facing = window
    right, down = np.float32(dx) + shift[0], np.float32(dy) + shift[1]
    return right * cos - down * sin, right * sin + down * cos, turns - facing


def _in_square(down: Any, across: Any, turns: Any, amount: Any) -> Any:
    """A cell beyond the grid gives nothing to the one opposite, which spares a branch."""
    (row, row_share), (column, column_share) = down, across
    share = np.where((row | column) & ~3 == 0, amount * row_share * column_share, 0)
    return _in_cell(4 * (row & 3) + (column & 3), 8, turns, share)


def _vote_in_grid(window: Any, dy: Any, dx: Any, length: Any, turns: Any) -> Any:
    """SIFT: 4 x 4 cells of 8 directions."""
    u, v, angle = _turned(window, dy, dx, turns)
    amount = length * np.exp((u * u + v * v) * -0.125)
    votes = _in_four_cells(_in_square, _split(v + 1.5), _split(u + 1.5), angle, amount)
    return (abs(u) < 2.5) & (abs(v) < 2.5), votes


def _in_sector(outwards: Any, around: Any, turns: Any, amount: Any) -> Any:
    (ring, ring_share), (sector, sector_share) = outwards, around
    cell = np.where(ring == 0, 0, 8 * ((ring - 1) & 1) + 1 + (sector & 7))
    return _in_cell(cell, 16, turns, np.where(ring < 3, amount * ring_share * sector_share, 0))


def _vote_in_rings(window: Any, dy: Any, dx: Any, length: Any, turns: Any) -> Any:
    """GLOH: a disc and two rings of 8 sectors, ending at 6, 11 and 15 units, of 16 directions."""
    u, v, angle = _turned(window, dy, dx, turns)
    units = np.sqrt(u * u + v * v) * (15 / _CORNER)
    amount = length * np.exp(units * (-1 / 7.5))
    # A sample is shared between the rings whose middles, at 3, 8.5 and 13, are on either side.
    position = np.where(units < 8.5, max(units - 3, 0) * (1 / 5.5), 1 + (units - 8.5) * (1 / 4.5))
    sectors = _split(np.arctan2(v, u) * (8 / _TURN) - 0.5)
    votes = _in_four_cells(_in_sector, _split(position), sectors, angle, amount)
    return u * u + v * v < _CORNER**2, votes


def _reach_of_grid(cos: Any, sin: Any) -> Any:
    return 2.5 * (abs(cos) + abs(sin))


def _reach_of_rings(cos: Any, sin: Any) -> Any:
    return _CORNER


GRID = Layout(128, 8, _vote_in_grid, _reach_of_grid)
RINGS = Layout(272, 8, _vote_in_rings, _reach_of_rings)


@unchecked_kernel
def describe(
    stack: In,
    indices: In,
    keypoints: In,
    angles: In,
    chosen: In,
    table: Out,
    descriptors: Out,
    pixel_size: np.float32,
    intensity_scale: np.float32,
    layout: Const,
    lanes: Const,
) -> None:
    """Fill in the feature and the descriptor for each chosen flat index into `angles`."""
    for group in groups(len(chosen)):
        feature = group.index
        point, direction = divmod(int(chosen[feature]), DIRECTIONS)
        layer, y, x = _place(stack, indices[point])
        scale, degrees = keypoints[3, point], angles[point, direction]
        facing, cell = 1 - degrees / 360, _CELL_WIDTH * scale
        cos, sin = np.cos(facing * _TURN), np.sin(facing * _TURN)
        radius = min(round(layout.reach(cos, sin) * cell) + 1, round(_CELL_WIDTH * _CORNER * scale))
        shift = np.float32(x) - keypoints[0, point], np.float32(y) - keypoints[1, point]
        window = shift, cos / cell, sin / cell, facing
        bins = _tally(stack, (layer, y, x), radius, window, layout, lanes)

        values = private(range(layout.length), np.float32)
        squares = private(range(layout.length), np.float32)
        for i in parallel(range(layout.length)):
            values[i] = _total(bins, i)
            squares[i] = values[i] ** 2
        largest = _LARGEST_SHARE * np.sqrt(group_reduce(squares, ufuncs.add))
        for i in parallel(range(layout.length)):
            values[i] = min(values[i], largest)
            squares[i] = values[i] ** 2
        gain = 512 / np.sqrt(group_reduce(squares, ufuncs.add))
        for i in parallel(range(layout.length)):
            descriptors[feature, i] = np.floor(min(values[i] * gain, 255) + 0.5)
            if i == 0:
                table[0, feature] = keypoints[0, point] * pixel_size
                table[1, feature] = keypoints[1, point] * pixel_size
                table[2, feature] = keypoints[2, point] * intensity_scale
                table[3, feature], table[4, feature] = degrees, 2 * scale * pixel_size
