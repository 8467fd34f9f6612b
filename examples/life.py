"""Play Conway's Life on a random board, and on one whose glider gun has a known population."""

from _gallery import check, picture, progress, start

import fuseray as fr

GOSPERS_GUN = """
........................#...........
......................#.#...........
............##......##............##
...........#...#....##............##
##........#.....#...##..............
##........#...#.##....#.#...........
..........#.....#.......#...........
...........#...#....................
............##......................
"""


def generation(boards):
    """Return the next state of boards whose edges wrap around."""
    columns = boards + fr.roll(boards, 1, -2) + fr.roll(boards, -1, -2)
    block = columns + fr.roll(columns, 1, -1) + fr.roll(columns, -1, -1)
    return ((block == 3) | (block - boards == 3)).astype(fr.uint8)


chosen = start(__doc__, size=(1024, 64, "cells along a side"))
boards = fr.zeros((2, chosen.size, chosen.size), fr.uint8)
boards[0, 4:13, 4:40] = [[cell == "#" for cell in row] for row in GOSPERS_GUN.split()]
boards[1] = fr.random.default_rng(0).random(boards[1].shape, fr.float32) < 0.35

# Every 30 generations the gun fires a glider of 5 cells. Stop before the first comes round.
gliders = chosen.size // 12
for _ in progress(30 * gliders):
    boards = generation(boards)
check(f"cells after {30 * gliders} generations", int(boards[0].sum()), 36 + 5 * gliders, within=0)

with picture(chosen.output) as window:
    window.imshow(boards[0, :80, :80], cmap="binary", title="The gun's corner")
    window.imshow(boards[1, :160, :160], cmap="binary", cell=(0, 1), title="The random board's")
