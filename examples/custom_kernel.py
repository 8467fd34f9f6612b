"""Chart the logistic map with a custom kernel, and check its known Lyapunov exponents."""

import math

from _gallery import check, picture, start

import fuseray as fr
from fuseray.lang import In, InOut, Out, parallel


@fr.kernel
def follow(rates: In, steps: int, visits: InOut, exponents: Out):
    """Count where each rate's orbit goes, and how quickly neighbouring orbits part from it."""
    for i in parallel(range(len(rates))):
        rate, x, stretch = rates[i], 0.3, 0.0
        for step in range(-1000, steps):  # The orbit settles first.
            x = rate * x * (1 - x)
            if step >= 0:
                # Each turn of the parallel loop has its own row, so this needs no atomic.
                visits[i, int(x * (visits.shape[1] - 1))] += 1
                stretch += math.log(abs(rate * (1 - 2 * x)))
        exponents[i] = stretch / steps


chosen = start(__doc__, size=(2000, 16, "rates"), steps=(10_000, 1000, "points of each orbit"))
rates = fr.linspace(2.8, 4, chosen.size)
visits, exponents = fr.zeros((chosen.size, 600), fr.int32), fr.empty_like(rates)
follow(rates, chosen.steps, visits, exponents)
check("exponent of the fixed point at 2.8", exponents[0], math.log(0.8), within=1e-9)
check("exponent of the chaos at 4", exponents[-1], math.log(2), within=10 / chosen.steps)

with picture(chosen.output) as window:
    shade = fr.minimum(visits.T * (100 / chosen.steps), 1)
    frame = {"origin": "lower", "extent": (2.8, 4, 0, 1), "aspect": "auto"}
    window.imshow(shade, cmap="binary", title="Orbits of x → r x (1 - x)", **frame)
    window.plot(rates, exponents, cell=(0, 1), linewidth=0.7, title="Lyapunov exponent")
    window.set_limits(y=(-1.5, 1), cell=(0, 1))
    for column in range(2):
        window.set_labels("r", cell=(0, column))
