"""SciPy, scikit-learn, xarray and Dask take and return fuseray's arrays."""

import collections.abc

import numpy as np
import pytest
from support import ROOT, run_python, same, sample

import fuseray as fr

pytestmark = pytest.mark.many_kernels

COMPARE = """
    import numpy as np
    import fuseray as fr
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((60, 5)), rng.integers(0, 3, 60)

    def compare(program):
        for at, (got, want) in enumerate(zip(program(fr.array(x), fr.array(y)), program(x, y))):
            assert isinstance(got, float if type(want) is float else fr.Array), (at, type(got))
            np.testing.assert_allclose(np.asarray(got), want, 1e-9, 1e-12, err_msg=str(at))
        print(at + 1)
"""


def test_scipy(device):
    program = """
    from scipy import cluster, fft, special, stats

    compare(lambda x, y: [
        stats.skew(x), stats.zscore(x), *stats.ttest_1samp(x, 0.1), stats.gmean(abs(x), axis=1),
        stats.pearsonr(x[:, 0], x[:, 1]).statistic, stats.entropy(abs(x)), special.logsumexp(x, 1),
        special.softmax(x), special.erf(x), special.ndtr(x), fft.fft(x), fft.irfftn(x),
        fft.fftshift(x), fft.dct(x), cluster.vq.whiten(x), *cluster.vq.vq(x, x[:3]),
        cluster.hierarchy.linkage(x),
    ])
    """
    assert run_python(COMPARE + program, SCIPY_ARRAY_API=1, FUSERAY_DEVICE=device).stdout == "19\n"


def test_scikit_learn(device):
    pytest.importorskip("sklearn")
    program = """
    import sklearn
    from sklearn import decomposition, discriminant_analysis, linear_model, metrics, preprocessing
    sklearn.set_config(array_api_dispatch=True)

    def program(x, y):
        ridge = linear_model.Ridge(solver="svd").fit(x, x[:, 0] + y)
        labels = discriminant_analysis.LinearDiscriminantAnalysis().fit(x, y).predict(x)
        return [
            decomposition.PCA(3, svd_solver="full").fit_transform(x), ridge.coef_, ridge.predict(x),
            labels, preprocessing.StandardScaler().fit_transform(x),
            preprocessing.MinMaxScaler().fit_transform(x), metrics.accuracy_score(y, labels),
            metrics.r2_score(x[:, 0], ridge.predict(x)), metrics.pairwise.rbf_kernel(x),
            preprocessing.LabelEncoder().fit_transform(5 - y),
        ]

    compare(program)
    """
    assert run_python(COMPARE + program, SCIPY_ARRAY_API=1, FUSERAY_DEVICE=device).stdout == "10\n"


def test_xarray(backend):
    xarray = pytest.importorskip("xarray")

    def program(data):
        a = xarray.DataArray(data, dims=("t", "x"), coords={"t": np.arange(12), "x": [5, 6, 7]})
        return [
            *(a.mean("t"), a.std("x"), (a - a.max("x")).T, a.sel(x=[7, 5]), np.sin(a), a.fillna(0)),
            *(a.where(a > 0), a.cumsum("t"), xarray.concat([a, a], "t"), a.diff("t"), a.shift(t=2)),
            *(
                a.rolling(t=3).mean(),
                a.groupby(a.t % 2).sum(),
                a.fillna(1).dot(a.fillna(0), dim="x"),
            ),
            *(a.argmax("t"), a.median("t"), a.coarsen(t=4).max(), a.roll(x=1)),
        ]

    host = sample((12, 3))
    host[4, 1] = np.nan
    for got, want in zip(program(fr.array(host)), program(host), strict=True):
        same(got.data, want.data, rtol=1e-13, atol=1e-15)


def test_dask_arrays_of_chunks(backend):
    da = pytest.importorskip("dask.array")

    def program(data):
        a = da.from_array(data, chunks=(20, 15))
        return da.compute(
            *(a + data, (a - a.mean(0)).std(1), da.concatenate([a, a]), da.tensordot(a, a.T, 1)),
            *(
                a.T @ a,
                da.percentile(a[:, 0], [10, 50]),
                a.rechunk(25)[::3],
                a.cumsum(0),
                # Dask keeps these in records, which are NumPy's.
                a.argmax(0) + 0 * data[0],
            ),
            *(da.where(a > 0, a, 0).sum(), a.map_overlap(lambda x: x * 2, depth=1, boundary=0)),
        )

    host = sample((50, 30))
    with fr.default_device("cpu"):
        wanted = program(host)
    for got, want in zip(program(fr.array(host)), wanted, strict=True):
        same(got, want, rtol=1e-12, atol=1e-13)


def test_dask_knows_true_sizes(cpu):
    sizeof = pytest.importorskip("dask.sizeof").sizeof
    from fuseray._dask import register_sizes

    register_sizes(sizeof)
    assert sizeof(fr.arange(1000) * 2) == 8000 > sizeof(fr.broadcast_to(1.0, 1000))


def test_the_cluster_example_works_on_more_than_its_workers_can_hold():
    pytest.importorskip("distributed")
    script = ROOT / "examples" / "cluster.py"
    printed = run_python(script, "--gigabytes", 1.5, FUSERAY_DEVICE="cpu").stdout
    assert "1.50 GB on 2 worker processes with 1.20 GB between them" in printed
    assert "agrees" in printed


def test_labelled_arrays_answer_for_themselves(cpu):
    xr = pytest.importorskip("xarray")
    labelled = xr.DataArray([1.0, np.nan, 4.0], dims="time")
    assert [float(f(labelled)) for f in (fr.mean, fr.sum, fr.max, fr.std)] == [2.5, 5, 4, 1.5]
    assert fr.sqrt(labelled).identical(labelled**0.5)
    assert fr.maximum(labelled, fr.ones(3)).dims == ("time",)
    assert fr.fmax(labelled.to_pandas(), fr.full(3, 2)).values.tolist() == [2, 2, 4]


@pytest.mark.filterwarnings("ignore:you are shuffling")
def test_numpys_shuffle_loses_no_rows(device):
    host = np.arange(40.0).reshape(10, 4)
    x = fr.array(host)
    for source in (np.random.RandomState(0), np.random.default_rng(0)):
        with pytest.raises(TypeError, match="lose rows"):
            isinstance(x, list) or source.shuffle(x)
        mix = source.shuffle
        with pytest.raises(TypeError, match="lose rows"):
            mix(x)
        assert not isinstance(x, collections.abc.Sequence)
        same(x, host)
    np.random.RandomState(0).shuffle(x[0])
    np.random.RandomState(0).shuffle(host[0])
    x[...] = np.random.RandomState(1).permutation(x)
    same(x, np.random.RandomState(1).permutation(host))
