"""Cluster points by k-means, and check that it finds the centres that they were drawn around."""

import math

from _gallery import check, picture, progress, start

import fuseray as fr

CLUSTERS, SPREAD = 7, 0.12


def squared_distances(points, centres):
    return ((points[:, None] - centres) ** 2).sum(axis=2)


def kmeans(points, count, steps):
    centres = points[:1]
    for _ in range(count - 1):  # Start from points that lie far apart.
        farthest = squared_distances(points, centres).min(axis=1).argmax()
        centres = fr.vstack([centres, points[farthest]])
    for _ in progress(steps):
        labels = squared_distances(points, centres).argmin(axis=1)
        members = (labels == fr.arange(count)[:, None]).astype(fr.float32)
        centres = members @ points / members.sum(axis=1, keepdims=True)
    return centres, labels


chosen = start(__doc__, size=(1_000_000, 1000, "points"), steps=(20, 3, "rounds"))
turns = fr.arange(CLUSTERS, dtype=fr.float32)
truth = fr.sqrt(turns)[:, None] * fr.stack([fr.cos(2.4 * turns), fr.sin(2.4 * turns)], axis=1)
rng = fr.random.default_rng(0)
noise = SPREAD * rng.standard_normal((chosen.size, 2), fr.float32)
points = truth[rng.integers(CLUSTERS, size=chosen.size)] + noise

centres, labels = kmeans(points, CLUSTERS, chosen.steps)
miss = fr.sqrt(squared_distances(truth, centres).min(axis=1).max())
check("largest miss of a centre", miss, 0, within=5 * SPREAD * math.sqrt(CLUSTERS / chosen.size))

with picture(chosen.output) as window:
    window.scatter(points, c="grey", s=1, max_points=5000, title="Points")
    window.scatter(points, c=labels, s=1, max_points=5000, cmap="Set2", cell=(0, 1))
    window.scatter(centres, c="black", s=40, marker="+", cell=(0, 1), title="Clusters")
