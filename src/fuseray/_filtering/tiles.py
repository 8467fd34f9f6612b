"""Slide small windows over a plane, a tile at a time.

A group copies its tile and the pixels around it to shared memory, which settles the border, and
then applies one window, or two in a row. The taps are compiled in and the weights are not.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._array import Array
from .._kernel.vocabulary import Const, In, Out, groups, parallel, shared
from .._numpy.common import blank, unchecked_kernel
from .._runtime.base import Device
from .._schedule.passes import target_of
from .borders import border_index
from .rules import (
    EXTREMES,
    Rank,
    each_below,
    fold_step,
    from_work,
    select_by_network,
    to_work,
    truncated,
)
from .window import Reach, Window, table

MOST_RANKED = 64
"""The most values for a sorting network, beyond which they no longer fit in registers."""
_MOST_TAPS = 128
_WARP = 32
_CACHE_LINE = 64
_MOST_READS = 12
"""How many pixels a tile may read for each that it writes."""
_ROW_COST, _TILE_COST = 256, 1024
"""What starting a row and a tile costs, in pixels read."""
_CPU_BYTES, _GPU_BYTES = 96 << 10, 36 << 10
_NO_REACH = Reach(-1, 1, 0, "nearest")


class _Stage(NamedTuple):
    rule: Any
    taps: tuple[int, ...]
    """Offsets in the tile."""
    first_weight: int
    span: int
    """The offset of the window's last corner."""


@dataclass(frozen=True)
class _Tile:
    height: int
    width: int
    lanes: int
    """How many items of a parallel loop share a row."""
    down: Reach
    across: Reach
    step: int
    """The distance between neighbours in a row, in which channels are interleaved."""
    work: np.dtype[Any]
    weights: int
    stages: tuple[_Stage, ...] = ()

    @property
    def rows(self) -> int:
        return self.height + self.down.length - 1

    @property
    def pitch(self) -> int:
        """A CPU reads down a column quickest if rows are whole cache lines."""
        unit = _CACHE_LINE // self.work.itemsize if self.lanes == 1 and self.down.length > 1 else 1
        return -(-(self.width + (self.across.length - 1) * self.step) // unit) * unit


def _beyond(image: Any, batch: Any, y: Any, x: Any, cval: Any, tile: Any, rule: Any) -> Any:
    value = to_work(cval, rule, tile.work)
    if tile.across.mode != "constant":
        pixel, channel = divmod(x, tile.step)
        column = border_index(pixel, image.shape[2] // tile.step, tile.across.mode)
        value = to_work(image[batch, y, column * tile.step + channel], rule, tile.work)
    return value


def _load_row(
    held: Any,
    start: Any,
    lane: Any,
    image: Any,
    batch: Any,
    y: Any,
    left: Any,
    cval: Any,
    tile: Any,
) -> None:
    """Copy one lane's share of the row that begins at column `left`, which may be negative."""
    rule, lanes, pitch = tile.stages[0].rule, tile.lanes, tile.pitch
    after = (tile.across.length - 1 - tile.across.before) * tile.step
    first, last = max(-left, 0), min(image.shape[2] - left, pitch)
    if tile.down.mode == "constant" and y < 0:
        for x in range(lane, pitch, lanes):
            held[start + x] = to_work(cval, rule, tile.work)
    elif lanes > 1 and last - first == pitch:
        # A loop of constant length is unrolled, so a thread's loads are in flight together.
        for turn in range(0, pitch, lanes):
            if turn + lane < pitch:
                held[start + turn + lane] = to_work(
                    image[batch, y, left + turn + lane], rule, tile.work
                )
    else:
        for x in range(first + lane, last, lanes):
            held[start + x] = to_work(image[batch, y, left + x], rule, tile.work)
        for x in range(lane, first, lanes):
            held[start + x] = _beyond(image, batch, y, left + x, cval, tile, rule)
        for x in range(last + lane, min(last + after, pitch), lanes):
            held[start + x] = _beyond(image, batch, y, left + x, cval, tile, rule)


def _weight(weights: Any, k: Any) -> Any:
    return None if weights is None else weights[k]


def _apply(stage: Any, values: Any, at: Any, weights: Any) -> Any:
    rule, taps, base = stage.rule, stage.taps, stage.first_weight
    if isinstance(rule, Rank):
        result = select_by_network(values, at, taps, len(taps), rule.place)
    else:
        total = rule.term(values[at + taps[0]], _weight(weights, base))
        for k in each_below(len(taps), 1):
            total = fold_step(total, values, at, taps[0], taps[k], _weight(weights, base + k), rule)
        result = rule.finish(total, _weight(weights, base))
    return result


@unchecked_kernel
def _filter_tiles(image: In, weights: In, out: Out, cval, tile: Const) -> None:  # type: ignore[no-untyped-def]
    height, width = image.shape[1], image.shape[2]
    columns = (width + tile.width - 1) // tile.width
    for chunk in groups((height + tile.height - 1) // tile.height * columns, 1, len(image)):
        down, across = divmod(chunk.index, columns)
        top, left = down * tile.height, across * tile.width
        rows = min(height - top, tile.height)
        held = shared(tile.rows * tile.pitch, tile.work)
        for item in parallel(range(tile.rows * tile.lanes)):
            row, lane = divmod(item, tile.lanes)
            if row < rows + tile.down.length - 1:
                y = border_index(top + row - tile.down.before, height, tile.down.mode)
                x = left - tile.across.before * tile.step
                _load_row(held, row * tile.pitch, lane, image, chunk.batch, y, x, cval, tile)
        factors = None if weights is None else shared(tile.weights, tile.work)
        if factors is not None:
            for k in parallel(range(tile.weights)):
                factors[k] = weights[k]
        last = tile.stages[-1]
        if len(tile.stages) == 1:
            source = held
        else:
            # One flat loop is quickest. What it computes across the ends of rows is never read.
            length = tile.rows * tile.pitch - tile.stages[0].span
            source = shared(length, tile.work)
            for at in parallel(range(min(length, (rows + tile.down.length - 1) * tile.pitch))):
                first = _apply(tile.stages[0], held, at, factors)
                source[at] = first if last.rule in EXTREMES else truncated(first, out.dtype)
        for item in parallel(range(rows * tile.lanes)):
            row, lane = divmod(item, tile.lanes)
            for column in range(lane, min(width - left, tile.width), tile.lanes):
                value = _apply(last, source, row * tile.pitch + column, factors)
                out[chunk.batch, top + row, left + column] = from_work(value, last.rule, out.dtype)


def _staged(tile: _Tile, windows: tuple[Window, ...], down_axis: int) -> _Tile:
    stages, first_weight = [], 0
    for window in windows:
        strides = [tile.pitch if reach.axis == down_axis else tile.step for reach in window.reaches]
        span = sum((r.length - 1) * s for r, s in zip(window.reaches, strides, strict=True))
        taps = tuple(window.offsets(strides).tolist())
        stages.append(_Stage(window.rule, taps, first_weight, span))
        first_weight += len(window.weights)
    return replace(tile, stages=tuple(stages))


def _best_tile(tiles: Iterable[_Tile], plane: tuple[int, int, int], device: Device) -> _Tile | None:
    """Return the tile that fits in fast memory and costs least for each pixel, if any will do."""
    room = min(target_of(device).shared_bytes, _GPU_BYTES) if device.is_gpu else _CPU_BYTES
    # Rounding the plane's lengths up leaves few different kernels.
    tallest, widest = (1 << (length - 1).bit_length() for length in plane[1:])
    costs = {}
    for tile in tiles:
        area = tile.rows * tile.pitch
        held = area + sum(area - stage.span for stage in tile.stages[:-1]) + tile.weights
        fits = held * max(tile.work.itemsize, 2) <= room and tile.width <= max(widest, _WARP)
        if fits and area <= _MOST_READS * tile.height * tile.width:
            cost = tile.rows * (tile.pitch + _ROW_COST) + _TILE_COST
            costs[tile] = cost / (min(tile.height, tallest) * tile.width)
    return min(costs, key=costs.__getitem__, default=None)


def _tile_shapes(device: Device) -> Iterator[tuple[int, int, int]]:
    """Yield heights and widths, each with its number of lanes."""
    threads = target_of(device).group_size
    for height, width in itertools.product((1, 8, 16, 32, 64), (32, 64, 128, 256, 512, 1024, 2048)):
        lanes = min(max(threads // height, _WARP), width)
        if not device.is_gpu:
            yield height, width, 1
        elif width <= 8 * lanes:
            yield height, width, lanes


class Plan(NamedTuple):
    plane: tuple[int, int, int]
    """The image's shape as a batch of planes."""
    tile: _Tile
    weights: tuple[float, ...]


@functools.lru_cache(256)
def plan_tiles(
    shape: tuple[int, ...], windows: tuple[Window, ...], work: np.dtype[Any], device: Device
) -> Plan | None:
    """Plan one or two windows, unless they are too large or reach along axes that form no plane."""
    reaches = sorted(reach for window in windows for reach in window.reaches)
    first, last = reaches[0].axis, reaches[-1].axis
    most = MOST_RANKED if isinstance(windows[0].rule, Rank) else _MOST_TAPS
    if len(reaches) > 2 or last - first >= len(reaches) or any(len(w.taps) > most for w in windows):
        return None
    before, step = math.prod(shape[:first]), math.prod(shape[last + 1 :])
    if len(reaches) == 2:
        plane, (down, across) = (before, shape[first], shape[last] * step), reaches
    elif step < _WARP:
        plane, down, across = (1, before, shape[last] * step), _NO_REACH, reaches[0]
    else:
        plane, down, across, step = (before, shape[first], step), reaches[0], _NO_REACH, 1
    weights = sum((window.weights for window in windows), ())
    anywhere = down._replace(axis=0), across._replace(axis=1)
    tiles = (
        _staged(_Tile(*sizes, *anywhere, step, work, len(weights)), windows, down.axis)
        for sizes in _tile_shapes(device)
    )
    tile = _best_tile(tiles, plane, device)
    if tile is None:
        return None
    return Plan(plane, tile, weights)


def filter_tiles(image: Array, plan: Plan, cval: np.generic, dtype: np.dtype[Any]) -> Array:
    out = blank(image, image.shape, dtype)
    weights = table(plan.weights, plan.tile.work, image.device) if plan.weights else None
    _filter_tiles(image.reshape(plan.plane), weights, out.reshape(plan.plane), cval, plan.tile)
    return out
