"""Histograms of the gradients round a keypoint: its orientations, and its SIFT or GLOH descriptor.

Each lane of a group sums some rows of the window into bins of its own, so results repeat exactly.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._algorithms.common import unchecked_kernel
from .._functions import ufuncs
from .._language.vocabulary import (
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
from ._scale_space import fit_extremum

DIRECTIONS = 36
_LANES = 16
_TURN = 2 * np.pi
_PEAK_RATIO = 0.8
_CELL_WIDTH = 3
"""In units of the keypoint's scale."""
_WINDOW_RADIUS = _CELL_WIDTH * 2.5 * 2**0.5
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


def _smoothed(histogram: Any, direction: Any) -> Any:
    total = np.float32(0)
    for step, weight in ((-2, 1), (-1, 4), (0, 6), (1, 4), (2, 1)):
        total += weight * histogram[(direction + step + DIRECTIONS) % DIRECTIONS]
    return total


@unchecked_kernel
def orient(stack: In, indices: In, keypoints: Out, angles: Out, sigma: np.float32) -> None:
    """Give each keypoint its x, y, contrast and scale, and degrees or NaN for each direction."""
    for group in groups(len(indices)):
        point = group.index
        layer, y, x = _place(stack, indices[point])
        offset, value, _, _ = fit_extremum(stack, layer, y, x)
        scale = sigma * np.exp2((np.float32(layer) + offset[0]) / np.float32(len(stack) - 3))
        radius, falloff = round(4.5 * scale), -0.5 / (1.5 * scale) ** 2
        rows, columns = _span(y, radius, stack.shape[1]), _span(x, radius, stack.shape[2])
        bins = shared_zeros((DIRECTIONS, _LANES), np.float32)
        for lane in parallel(range(_LANES)):
            for dy in range(rows[0] + lane, rows[1], _LANES):
                for dx in range(columns[0], columns[1]):
                    length, turns = _gradient(stack, layer, y + dy, x + dx)
                    if length > 0:
                        nearest = np.uint32((turns + 0.5) * DIRECTIONS + 0.5)
                        weight = np.exp(falloff * np.float32(dx * dx + dy * dy))
                        bins[nearest if nearest < DIRECTIONS else 0, lane] += weight * length
        histogram, heights = shared(DIRECTIONS, np.float32), private(range(DIRECTIONS), np.float32)
        for direction in parallel(range(DIRECTIONS)):
            histogram[direction] = _sum_lanes(bins, direction)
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


def _sum_lanes(bins: Any, index: Any) -> Any:
    total = np.float32(0)
    for lane in range(_LANES):
        total += bins[index, lane]
    return total


def _split(position: Any) -> Any:
    """Return the bins below and above a position, each with its share."""
    below = np.floor(position)
    return (np.int32(below), 1 - (position - below)), (np.int32(below) + 1, position - below)


def _add_to_cell(bins: Any, lane: Any, cell: Any, directions: Any, turns: Any, amount: Any) -> None:
    for direction, share in _split(turns * directions):
        bins[cell * directions + (direction & (directions - 1)), lane] += amount * share


def _in_grid(u: Any, v: Any) -> Any:
    return (abs(u) < 2.5) & (abs(v) < 2.5)


def _add_to_grid(bins: Any, lane: Any, u: Any, v: Any, turns: Any, length: Any) -> None:
    """SIFT: 4 x 4 cells of 8 directions. `u` and `v` are measured in cells from the middle."""
    amount = length * np.exp((u * u + v * v) * -0.125)
    for row, row_share in _split(v + 1.5):
        for column, column_share in _split(u + 1.5):
            if (row >= 0) & (row < 4) & (column >= 0) & (column < 4):
                share = amount * row_share * column_share
                _add_to_cell(bins, lane, 4 * row + column, 8, turns, share)


def _in_disc(u: Any, v: Any) -> Any:
    return u * u + v * v < (_WINDOW_RADIUS / _CELL_WIDTH) ** 2


def _add_to_rings(bins: Any, lane: Any, u: Any, v: Any, turns: Any, length: Any) -> None:
    """GLOH: a disc and two rings of 8 sectors, ending at 6, 11 and 15 units, of 16 directions."""
    units = np.sqrt(u * u + v * v) * (15 * _CELL_WIDTH / _WINDOW_RADIUS)
    amount = length * np.exp(units * (-1 / 7.5))
    # A sample is shared between the rings whose middles, at 3, 8.5 and 13, are on either side.
    position = max(units - 3, 0) * (1 / 5.5) if units < 8.5 else 1 + (units - 8.5) * (1 / 4.5)
    sectors = _split(np.arctan2(v, u) * (8 / _TURN) - 0.5)
    for ring, ring_share in _split(position):
        if ring == 0:
            _add_to_cell(bins, lane, 0, 16, turns, amount * ring_share)
        elif (ring == 1) | (ring == 2):
            for sector, sector_share in sectors:
                share = amount * ring_share * sector_share
                _add_to_cell(bins, lane, 8 * ring - 7 + (sector & 7), 16, turns, share)


class Layout(NamedTuple):
    """How a descriptor divides its window."""

    length: int
    covers: Any
    add: Any


GRID = Layout(128, _in_grid, _add_to_grid)
RINGS = Layout(272, _in_disc, _add_to_rings)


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
) -> None:
    """Fill in the feature and the descriptor for each chosen flat index into `angles`."""
    for group in groups(len(chosen)):
        feature = group.index
        point, direction = divmod(int(chosen[feature]), DIRECTIONS)
        layer, y, x = _place(stack, indices[point])
        scale, degrees = keypoints[3, point], angles[point, direction]
        facing, radius = 1 - degrees / 360, round(_WINDOW_RADIUS * scale)
        cos = np.cos(facing * _TURN) / (_CELL_WIDTH * scale)
        sin = np.sin(facing * _TURN) / (_CELL_WIDTH * scale)
        rows, columns = _span(y, radius, stack.shape[1]), _span(x, radius, stack.shape[2])
        shift = np.float32(x) - keypoints[0, point], np.float32(y) - keypoints[1, point]
        bins = shared_zeros((layout.length, _LANES), np.float32)
        for lane in parallel(range(_LANES)):
            for dy in range(rows[0] + lane, rows[1], _LANES):
                for dx in range(columns[0], columns[1]):
                    right, down = np.float32(dx) + shift[0], np.float32(dy) + shift[1]
                    u, v = right * cos - down * sin, right * sin + down * cos
                    if layout.covers(u, v):
                        length, turns = _gradient(stack, layer, y + dy, x + dx)
                        if length > 0:
                            layout.add(bins, lane, u, v, turns - facing, length)

        values = private(range(layout.length), np.float32)
        squares = private(range(layout.length), np.float32)
        for i in parallel(range(layout.length)):
            values[i] = _sum_lanes(bins, i)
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
