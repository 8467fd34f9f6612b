"""Find the rivers of a random landscape. This is an ordinary script: it does not import fuseray.

python examples/rivers.py
fuseray run examples/rivers.py
"""

import argparse
import collections
import math
import time

import numpy as np


def make_landscape(size, generator):
    height = generator.random((size, size))
    for _ in range(300):
        around = height[:-2, 1:-1] + height[2:, 1:-1] + height[1:-1, :-2] + height[1:-1, 2:]
        height[1:-1, 1:-1] = 0.2 * (height[1:-1, 1:-1] + around)
    return height


def steepest_way(height, row, column):
    """Return the number of the neighbour that water runs to, or in a hollow the cell's own."""
    size = len(height)
    steepest, way = 0.0, row * size + column
    for r in range(max(row - 1, 0), min(row + 2, size)):
        for c in range(max(column - 1, 0), min(column + 2, size)):
            drop = height[row, column] - height[r, c]
            if drop > 0:
                slope = drop / math.sqrt((r - row) ** 2 + (c - column) ** 2)
                if slope > steepest:
                    steepest, way = slope, r * size + c
    return way


def find_ways(height):
    ways = np.empty(height.shape, int)
    for row in range(len(height)):
        for column in range(len(height)):
            ways[row, column] = steepest_way(height, row, column)
    return ways.ravel()


def rain(ways, drops, generator):
    """Let drops fall at random. Return how many pass each cell, and where each ends."""
    flow, ends = np.zeros(len(ways), int), np.empty(drops, int)
    for drop in range(drops):
        cell = int(generator.random() * len(ways))
        while ways[cell] != cell:
            flow[cell] += 1
            cell = ways[cell]
        ends[drop] = cell
    return flow, ends


def count_lakes(ends):
    drops = collections.Counter()
    for cell in ends:
        drops[cell] += 1
    return len(drops)


parser = argparse.ArgumentParser(description="Find the rivers of a random landscape.")
parser.add_argument("--size", type=int, default=500, help="cells along each side (500)")
size = parser.parse_args().size
if size < 1:
    parser.error("--size must be at least 1")

start, generator = time.perf_counter(), np.random.default_rng(0)
height = make_landscape(size, generator)
flow, ends = rain(find_ways(height), 2 * size**2, generator)
print(f"{count_lakes(ends)} lakes; {flow.max()} of {len(ends)} drops take the largest river")
print(f"{time.perf_counter() - start:.2f} s")
