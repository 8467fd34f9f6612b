"""Fit a logistic regression by Newton's method, and check that it finds the true weights."""

from _gallery import check, picture, progress, start

import fuseray as fr

FEATURES = 24


def fit(x, outcomes, steps):
    """Return the most likely weights and their standard errors."""
    weights = fr.zeros(x.shape[1], x.dtype)
    for _ in progress(steps):
        chance = fr.special.expit(x @ weights)
        curvature = (x.T * (chance * (1 - chance))) @ x
        weights += fr.linalg.solve(curvature, (outcomes - chance) @ x)
    return weights, fr.sqrt(fr.diag(fr.linalg.inv(curvature)))


chosen = start(__doc__, size=(1_000_000, 2000, "samples"), steps=(8, 6, "Newton steps"))
rng = fr.random.default_rng(0)
truth = fr.cos(fr.arange(FEATURES, dtype=fr.float32)) / 2
x = rng.standard_normal((chosen.size, FEATURES), fr.float32)
outcomes = (rng.random(chosen.size, fr.float32) < fr.special.expit(x @ truth)).astype(fr.float32)

weights, errors = fit(x, outcomes, chosen.steps)
check("largest miss, in standard errors", (abs(weights - truth) / errors).max(), 0, within=4.5)

with picture(chosen.output) as window:
    window.plot(truth, title="Weights", label="true")
    window.scatter(weights, c="black", label="fitted").axes.legend(ncols=2)
    window.set_limits(y=(-0.6, 0.75))
    scores = x @ weights
    successes, edges = fr.histogram(scores, 20, (-4, 4), weights=outcomes)
    middles, counts = (edges[1:] + edges[:-1]) / 2, fr.histogram(scores, edges)[0]
    window.plot(edges, fr.special.expit(edges), cell=(0, 1), title="Chance", label="model")
    window.scatter(middles, successes / counts, c="black", cell=(0, 1), label="seen").axes.legend()
    window.set_labels("score", cell=(0, 1))
