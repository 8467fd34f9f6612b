"""Roll up two shear layers on a D2Q9 lattice, after checking its viscosity on a known vortex."""

import math

from _gallery import check, picture, progress, start

import fuseray as fr

MOVES = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1)]
SPEED = 0.08


def equilibrium(density, u, v):
    """Return the share of the fluid that makes each move, for a velocity u across and v down."""
    rest = 1 - 1.5 * (u * u + v * v)
    for down, across in MOVES:
        along = 3 * (across * u + down * v)
        yield 4 / 9 / 4 ** (abs(down) + abs(across)) * density * (rest + along + along * along / 2)


def moments(shares):
    density = sum(shares)
    v, u = (sum(m[i] * f for m, f in zip(MOVES, shares, strict=True) if m[i]) for i in (0, 1))
    return density, u / density, v / density


def flow(u, v, viscosity, steps):
    shares, rate = list(equilibrium(1, u, v)), 1 / (3 * viscosity + 0.5)
    for _ in progress(steps):
        settled = equilibrium(*moments(shares))
        shares = [
            fr.roll(f + rate * (goal - f), move, (0, 1))
            for f, goal, move in zip(shares, settled, MOVES, strict=True)
        ]
    return moments(shares)[1:]


def angles(size):
    return fr.meshgrid(*2 * [fr.arange(size, dtype=fr.float32) * (2 * math.pi / size)])


chosen = start(__doc__, size=(256, 32, "cells along a side"), steps=(3200, 1, "time steps"))

# The speed of a Taylor-Green vortex decays as exp(-2 * viscosity * wavenumber**2 * time).
x, y = angles(64)
pattern = 0.02 * fr.cos(x) * fr.sin(y)
u, _ = flow(pattern, -pattern.T, viscosity=0.1, steps=300)
decay = (u * pattern).sum() / (pattern * pattern).sum()
check("viscosity", -fr.log(decay) / (2 * (2 * math.pi / 64) ** 2 * 300), 0.1, within=0.002)

x, y = angles(chosen.size)
layers = SPEED * fr.tanh(8 * (math.pi / 2 - abs(y - math.pi))), 0.05 * SPEED * fr.sin(x)
u, v = flow(*layers, viscosity=0.003, steps=chosen.steps)
check("mean velocity", u.mean(), layers[0].mean(), within=1e-5)

with picture(chosen.output) as window:
    vorticity = fr.gradient(v, axis=1) - fr.gradient(u, axis=0)
    window.imshow(vorticity, cmap="RdBu_r", title="Vorticity")
    window.imshow(fr.hypot(u, v), cmap="magma", cell=(0, 1), title="Speed")
