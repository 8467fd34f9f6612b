"""Let two clusters of stars collide, and check that energy and angular momentum are kept."""

from _gallery import check, picture, progress, start

import fuseray as fr

SOFTENING, TIME_STEP = 0.1, 0.02  # The total mass and the constant of gravity are 1.


def pairs(places):
    """Return the offsets and inverse distances of all pairs. They fuse, and are never stored."""
    offsets = [each - each[:, None] for each in places]
    return offsets, fr.rsqrt(sum(each * each for each in offsets) + SOFTENING**2)


def pull(places):
    offsets, nearness = pairs(places)
    return fr.stack([(each * nearness * nearness * nearness).mean(axis=1) for each in offsets])


def energy(places, speeds):
    own = 1 / (SOFTENING * places.shape[1])
    return ((speeds * speeds).sum(axis=0).mean() - pairs(places)[1].mean() + own) / 2


def spin(places, speeds):
    return (places[0] * speeds[1] - places[1] * speeds[0]).mean()


chosen = start(__doc__, size=(4096, 64, "stars"), steps=(500, 1, "time steps"))
rng = fr.random.default_rng(0)
side = fr.sign(fr.arange(chosen.size, dtype=fr.float32) % 2 - 0.5)
places, speeds = 0.3 * rng.standard_normal((2, 3, chosen.size), fr.float32)
places[0] += 1.5 * side
speeds[1] += 0.2 * side
first, before = places, (energy(places, speeds), spin(places, speeds))

for _ in progress(chosen.steps):  # The leapfrog: drift, kick, drift.
    places = places + TIME_STEP / 2 * speeds
    speeds = speeds + TIME_STEP * pull(places)
    places = places + TIME_STEP / 2 * speeds

check("energy", energy(places, speeds), before[0], within=5e-4)
check("angular momentum", spin(places, speeds), before[1], within=1e-5)

with picture(chosen.output) as window:
    for column, (title, stars) in enumerate({"Before": first, "After": places}.items()):
        window.scatter(*stars[:2], c=side, s=1, cmap="coolwarm", cell=(0, column), title=title)
        window.set_limits((-3, 3), (-3, 3), cell=(0, column))
