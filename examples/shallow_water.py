"""Follow the ripples of three drops in shallow water, and check them by linear wave theory."""

from _gallery import check, picture, progress, start

import fuseray as fr

# The pool is periodic. Its side, its depth and gravity are 1, and so is the speed of small waves.
DURATION, HEIGHT, COURANT = 0.35, 0.005, 0.5


def step(level, velocity):
    """Advance the surface, and the velocities on the faces between its cells."""
    for axis, speed in enumerate(velocity):
        flow = speed * (1 + (level + fr.roll(level, -1, axis)) / 2)
        level = level - COURANT * (flow - fr.roll(flow, 1, axis))
    # Flow without vorticity is driven by the slope of Bernoulli's head.
    head = level + sum((v + fr.roll(v, 1, axis)) ** 2 / 8 for axis, v in enumerate(velocity))
    return level, [v - COURANT * (fr.roll(head, -1, i) - head) for i, v in enumerate(velocity)]


def linear_theory(level, time):
    waves = 2 * fr.pi * fr.fft.fftfreq(len(level), 1 / len(level)).astype(fr.float32)
    return fr.fft.ifft2(fr.fft.fft2(level) * fr.cos(fr.hypot(waves, waves[:, None]) * time)).real


chosen = start(__doc__, size=(768, 128, "cells along a side"))
x = fr.arange(chosen.size, dtype=fr.float32) / chosen.size
drops = (0.3, 0.35), (0.7, 0.45), (0.45, 0.7)
first = sum(HEIGHT * fr.exp(-((x - a) ** 2 + (x[:, None] - b) ** 2) / 0.04**2) for a, b in drops)

# Velocities are half a step ahead of the level.
level, velocity = first, [-COURANT / 2 * (fr.roll(first, -1, axis) - first) for axis in (0, 1)]
steps = round(DURATION * chosen.size / COURANT)
for _ in progress(steps):
    level, velocity = step(level, velocity)

theory = linear_theory(first, steps * COURANT / chosen.size)
check("volume, relative to the start", level.sum() / first.sum(), 1, within=1e-4)
check("relative error", fr.linalg.norm(level - theory) / fr.linalg.norm(theory), 0, within=0.06)

with picture(chosen.output) as window:
    window.imshow(level, cmap="Blues_r", extent=(0, 1, 1, 0), title="Surface")
    middle = chosen.size // 2
    window.plot(x, level[middle] / HEIGHT, cell=(0, 1), title="Across the middle", label="computed")
    window.plot(x, theory[middle] / HEIGHT, cell=(0, 1), ls=":", label="theory").axes.legend()
