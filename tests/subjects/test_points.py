"""Distances between points, and interpolation at them, with SciPy as the oracle."""

import numpy as np
import pytest
import scipy.interpolate
import scipy.spatial.distance as theirs
from support import pending, same, sample, strided

import fuseray as fr

WEIGHTS = {"w": np.array([1, 0, 2.5])}
METRICS = {
    "euclidean": {}, "sqeuclidean": WEIGHTS, "cityblock": {}, "chebyshev": WEIGHTS,
    "minkowski": {"p": 3}, "seuclidean": {}, "mahalanobis": {}, "cosine": {},
    "correlation": WEIGHTS, "canberra": {}, "braycurtis": {}, "hamming": WEIGHTS, "jaccard": {},
    "russellrao": {},
}  # fmt: skip
GRID = np.array([0, 1, 1.5, 3, 4, 6, 7]), np.linspace(2, -1, 6)


@pytest.mark.parametrize("metric", METRICS)
def test_distances(device, metric):
    a, b, options = sample((6, 3), "f4"), sample((261, 3), seed=1), METRICS[metric]
    if metric in ("hamming", "jaccard", "canberra", "russellrao"):
        a, b = a > 0, b > 0
    got = fr.spatial.distance.cdist(pending(a), strided(b), metric, **options)
    same(got, theirs.cdist(a, b, metric, **options), 1e-12, 1e-14)
    if metric in ("euclidean", "mahalanobis", "hamming"):
        same(
            fr.spatial.distance.pdist(b, metric, **options),
            theirs.pdist(b, metric, **options),
            1e-12,
        )


def test_few_points_and_bad_ones(backend):
    points = sample((3, 2))
    same(fr.spatial.distance.cdist(points[:0], points), np.zeros((0, 3)))
    same(fr.spatial.distance.pdist(points[:1]), np.zeros(0))
    same(fr.spatial.distance.pdist(points), theirs.pdist(points), 1e-15)
    with pytest.raises(ValueError, match=r"\(3, 2\) and \(2, 3\)"):
        fr.spatial.distance.cdist(points, points.T)


@pytest.mark.many_kernels
@pytest.mark.parametrize("method", ["linear", "nearest", "cubic"])
def test_interpolation(backend, method):
    values, points = sample((7, 6, 2)), sample((4, 9, 2)) * [3, 1] + [3, 0]
    points[0, :3] = [7, 2], [0.5, -1], [np.nan, 0]
    # By default SciPy finds a spline's coefficients only roughly.
    exactly = {"solver": scipy.sparse.linalg.spsolve} if method == "cubic" else {}
    for form, fill in ((pending, None), (strided, -5)):
        want = scipy.interpolate.RegularGridInterpolator(
            GRID, values, method, False, fill, **exactly
        )
        got = fr.interpolate.RegularGridInterpolator(GRID, form(values), method, False, fill)
        same(got(form(points)), want(points), 1e-11, 1e-12)
    if method == "cubic":
        same(got(points[1], nu=(1, 2)), want(points[1], nu=(1, 2)), 1e-10)
    assert got(points[:0]).shape == (0, 9, 2)


@pytest.mark.many_kernels
def test_the_forms_of_points(backend):
    values = sample((7, 6), "i4")
    for grid, table, xi in [
        (GRID, values, (np.array([[1.2], [5]]), np.array([0, 0.3, 1]))),
        (GRID, values, [2.0, 0.5]),
        (GRID[:1], values[:, 0], [2.0, 0.5]),
        ((GRID[0], [1.0]), values[:, :1], [[2.0, 1]]),
    ]:
        same(
            fr.interpolate.interpn(grid, table, xi),
            scipy.interpolate.interpn(grid, table, xi),
            1e-13,
        )
    with pytest.raises(ValueError, match="outside the grid along axis 1"):
        fr.interpolate.interpn(GRID, values, [1, 9])
    with pytest.raises(ValueError, match="rise or fall"):
        fr.interpolate.interpn([[0, 2, 1]], [1, 2, 3], [1])
