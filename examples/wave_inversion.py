"""Find the speed of sound in a body from the waves that cross it, with SciPy's optimiser."""

import math

import numpy as np
import scipy.optimize
from _gallery import check, picture, start

import fuseray as fr

COURANT, SMOOTHING = 0.5, 1.5


def listen(speed):
    """Send a pulse from the middle of each wall, and return what arrives along all walls."""
    n = len(speed)
    y, x = fr.mgrid[:n, :n].astype(fr.float32) / (n - 1)
    centres = [(0.1, 0.5), (0.9, 0.5), (0.5, 0.1), (0.5, 0.9)]
    now = fr.stack([fr.exp(-((x - a) ** 2 + (y - b) ** 2) / 0.003) for a, b in centres])
    before, factor, heard = now, (COURANT * speed[1:-1, 1:-1]) ** 2, []
    for step in range(math.ceil(1.1 * n / COURANT)):
        around = now[:, 2:, 1:-1] + now[:, :-2, 1:-1] + now[:, 1:-1, 2:] + now[:, 1:-1, :-2]
        after = 2 * now - before
        after[:, 1:-1, 1:-1] += factor * (around - 4 * now[:, 1:-1, 1:-1])
        before, now = now, after
        if step % 2:
            heard.append(fr.stack([now[:, 2], now[:, -3], now[:, :, 2], now[:, :, -3]]))
    return fr.stack(heard)


def as_speed(unknowns):
    """Smoothing leaves out the detail that such long waves cannot show."""
    n = math.isqrt(unknowns.size)
    return 1 + fr.image.gaussian_filter(unknowns.reshape(n, n), SMOOTHING * n / 48)


def misfit(unknowns, measured):
    return ((listen(as_speed(unknowns)) - measured) ** 2).sum()


def for_scipy(unknowns, measured):
    value, gradient = fr.value_and_grad(misfit)(unknowns.astype(np.float32), measured)
    return float(value), np.array(gradient, float)


chosen = start(__doc__, size=(96, 24, "points along a side"), steps=(40, 15, "iterations"))
y, x = fr.mgrid[: chosen.size, : chosen.size].astype(fr.float32) / (chosen.size - 1)
true = 1 + 0.1 * fr.exp(-((x - 0.4) ** 2 + (y - 0.6) ** 2) / 0.01)
true -= 0.08 * fr.exp(-((x - 0.62) ** 2 + (y - 0.38) ** 2) / 0.015)
solution = scipy.optimize.minimize(
    for_scipy,
    np.zeros(true.size),
    (listen(true),),
    "L-BFGS-B",
    jac=True,
    bounds=scipy.optimize.Bounds(-0.3, 0.3),  # Faster waves would need shorter steps.
    options={"maxiter": chosen.steps},
)
found = as_speed(fr.asarray(solution.x, fr.float32))
check("relative error", fr.linalg.norm(found - true) / fr.linalg.norm(true - 1), 0, within=0.15)

with picture(chosen.output) as window:
    for column, (title, speed) in enumerate({"True speed": true, "Found": found}.items()):
        window.imshow(speed, cell=(0, column), title=title, cmap="RdBu_r", vmin=0.9, vmax=1.1)
