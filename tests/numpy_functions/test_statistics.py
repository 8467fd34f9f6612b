import numpy as np
import pytest
from support import agree, agree_in_every_form, same, sample

import fuseray as fr

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

METHODS = [
    "linear",
    "lower",
    "higher",
    "nearest",
    "midpoint",
    "inverted_cdf",
    "averaged_inverted_cdf",
    "closest_observation",
    "interpolated_inverted_cdf",
    "hazen",
    "weibull",
    "median_unbiased",
    "normal_unbiased",
]


def with_gaps(shape, dtype="f8"):
    x = sample(shape, dtype)
    x[sample(shape, "u1", 1) < 20] = np.nan
    x[1] = np.nan
    return x


@pytest.mark.parametrize("axis", [1, None, 0, (0, 2)], ids=str)
@pytest.mark.many_kernels
def test_reductions_that_skip_nan(backend, axis):
    def program(xp, x):
        names = [
            "nansum",
            "nanprod",
            "nanmin",
            "nanmax",
            "nanmean",
            "nanvar",
            "nanstd",
            "nanmedian",
            "median",
            "ptp",
        ]
        skipping = [getattr(xp, name)(x, axis) for name in names]
        return [*skipping, xp.nanvar(x, axis, ddof=4), xp.nanmax(x, axis, keepdims=True)]

    agree_in_every_form(program, with_gaps((4, 6, 21)), rtol=1e-12)


@pytest.mark.many_kernels
def test_positions_that_skip_nan_and_integer_input(backend):
    def program(xp, x, i):
        of_integers = [
            xp.nanmean(i),
            xp.nanmin(i, 0),
            xp.median(i, 1),
            xp.nanmedian(i),
            xp.median(i[:0]),
        ]
        return [
            xp.nanargmin(x, 0),
            xp.nanargmax(x),
            *of_integers,
            xp.quantile(i, [0.3, 1], method="lower"),
        ]

    agree(program, with_gaps((40, 9)), sample((5, 8), "i1"))
    assert float(fr.nansum([1, np.nan], nan=5)) == 6
    with pytest.raises(ValueError, match="nothing but NaN"):
        fr.nanargmax(with_gaps((4, 9)), 1)


@pytest.mark.parametrize("method", METHODS)
def test_quantiles(backend, method):
    def program(xp, x, gaps):
        shares = [0, 0.05, 0.25, 0.3125, 0.5, 0.875, 1]
        return [
            xp.quantile(x, shares, 1, method=method),
            xp.percentile(x[:, :1], 40, 1, method=method),
            xp.percentile(x, [[25], [75]], keepdims=True, method=method),
            xp.quantile(gaps, 0.5, 0, method=method),
            xp.nanquantile(gaps, shares, 1, method=method),
            xp.nanpercentile(gaps, 12.5, method=method),
        ]

    agree(program, sample((3, 24)), with_gaps((5, 30)), rtol=1e-13)


@pytest.mark.many_kernels
def test_weighted_quantiles(backend):
    def program(xp, x, gaps, w):
        def of(function, a, q, axis, weights, **options):
            return function(a, q, axis, method="inverted_cdf", weights=weights, **options)

        shares = np.linspace(0, 1, 11)
        return [
            of(xp.quantile, x, shares, 1, w),
            of(xp.quantile, x, shares, 1, xp.full(30, 0.1)),
            of(xp.quantile, x, np.float32(0.4), 1, xp.ones(30, int)),
            of(xp.percentile, x, [[25], [75]], None, w, keepdims=True),
            of(xp.quantile, gaps, 0.5, 0, w + 1),
            of(xp.nanquantile, gaps, shares, 1, w),
            of(xp.nanpercentile, gaps, 50, None, w),
        ]

    weights = np.maximum(sample((5, 30), seed=2), 0)
    agree_in_every_form(program, sample((5, 30), "i2"), with_gaps((5, 30)), weights)


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    "weights", [[1, -1, 1], [0, 0, 0], [1, np.nan, 1], [1, np.inf, 1]], ids=str
)
def test_bad_weights_of_quantiles(backend, weights):
    with pytest.raises(ValueError, match="weights must be"):
        fr.quantile([1, 2, 3], 0.5, method="inverted_cdf", weights=weights)


def test_quantiles_of_long_lines_and_bad_shares(backend):
    agree(lambda xp, x: [xp.median(x), xp.quantile(x, 0.99, 1)], sample((2, 9001), "f4"), rtol=1e-6)
    with pytest.raises(ValueError, match="range"):
        fr.quantile(fr.ones(3), 1.5)


@pytest.mark.parametrize("dtype", ["f8", "i4", "c16"])
@pytest.mark.many_kernels
def test_weighted_means_and_covariance(backend, dtype):
    def program(xp, x, w):
        counts = xp.floor(w * 3)
        return [
            xp.average(x),
            *xp.average(x, 1, w, returned=True),
            xp.average(x.T, (1, 0), x.real**2 + 1),
            xp.cov(x),
            xp.cov(x[0]),
            xp.cov(x[0], x[1], bias=True),
            xp.cov(x.T, x[0], rowvar=False),
            xp.cov(x, fweights=counts, aweights=w),
            xp.cov(x, aweights=w, ddof=0),
            xp.corrcoef(x),
            xp.corrcoef(x[0], x[1]),
        ]

    x, w = sample((4, 300), dtype), abs(sample(300, seed=1))
    agree_in_every_form(program, x, w, rtol=1e-11, atol=1e-14)
    same(fr.weighted_var(x, w, 1), np.cov(x, aweights=w, ddof=0).diagonal().real, rtol=1e-12)
    for got, want in zip(fr.mean_var(x, 0, ddof=1), (x.mean(0), x.var(0, ddof=1)), strict=True):
        same(got, want, rtol=1e-12)
    with pytest.raises(ZeroDivisionError):
        fr.average(x[0], weights=0 * w)


@pytest.mark.many_kernels
def test_differences(backend):
    def exact(xp, x):
        return [
            xp.diff(x),
            xp.diff(x, 2, 0),
            xp.diff(x > 0),
            xp.diff(x, 50),
            xp.diff(x, prepend=0, append=x[:, :2]),
            *xp.gradient(x),
        ]

    def rounded(xp, x, at):
        return [
            *xp.gradient(x, 0.5, at, edge_order=2),
            xp.gradient(x, at, axis=1),
            xp.gradient(x[:2], 2, axis=0),
        ]

    agree_in_every_form(exact, sample((5, 40), "i2"))
    agree(rounded, sample((3, 40)), np.cumsum(0.5 + abs(sample(40))), rtol=1e-12, atol=1e-14)
    with pytest.raises(ValueError, match="too few"):
        fr.gradient(fr.ones(1))


@pytest.mark.many_kernels
def test_a_weight_stays_in_its_own_bin(backend):
    weights = np.array([1e20, 1, 1, np.nan, 1, 1])
    agree(lambda xp, x, w: xp.histogram(x, 6, weights=w), np.arange(6), weights)


@pytest.mark.many_kernels
def test_limits_and_shares_have_numpys_precision(backend):
    x = np.linspace(0, 1, 101, dtype="f4")
    agree(lambda xp, x: xp.histogram(x, 10, (x[1].astype("f8"), x[91].astype("f8"))), x)
    agree(lambda xp, x: xp.histogram2d(x, x, 8, [(0.1, 0.9), (0, 1)]), x)
    for name in ("quantile", "nanquantile"):
        agree(lambda xp, x, name=name: getattr(xp, name)(x, np.float32(0.7), method="lower"), x)


@pytest.mark.many_kernels
def test_skipping_nan_with_every_argument(backend):
    x = np.array([[1, np.nan, 3], [np.nan, np.nan, 5]])
    agree(lambda xp, x: xp.nanmax(x, 1, None, False, np.nan, x != 5), x)
    agree(lambda xp, x: xp.nanmin(x, 1, None, True, 2), x)
    out = fr.zeros(3)
    fr.nanquantile(fr.zeros((0, 3)), 0.5, 0, out)
    same(out, np.full(3, np.nan))
