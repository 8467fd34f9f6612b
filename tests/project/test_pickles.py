"""What was pickled with a released version still loads, and new pickles name public modules."""

import pickle
import pickletools

import numpy as np
import pytest
from support import SHARED, same

import fuseray as fr

RELEASED = SHARED / "released" / "8a98ec4.pickle"
OLD_NAMES = [
    ("_algorithms.sorting", "TopK", fr.TopK),
    ("_algorithms.sets", "UniqueAllResult", fr.UniqueAllResult),
    ("_algorithms.sets", "UniqueCountsResult", fr.UniqueCountsResult),
    ("_algorithms.sets", "UniqueInverseResult", fr.UniqueInverseResult),
    ("_algorithms.scans", "cumsum", fr.cumsum),
    ("_composed.statistics", "cov", fr.cov),
    ("_devices.allocators", "Pool", fr.memory.Pool),
    ("_devices.base", "UnavailableError", fr.UnavailableError),
    ("_devices.pool", "MemoryStats", type(fr.memory.stats())),
    ("_devices.kernel_cache", "CacheInfo", type(fr.cache.info())),
    ("linalg._decompositions", "EigResult", fr.linalg.EigResult),
    ("linalg._decompositions", "QRResult", fr.linalg.QRResult),
    ("linalg._decompositions", "SVDResult", fr.linalg.SVDResult),
    ("linalg._systems", "SlogdetResult", fr.linalg.SlogdetResult),
    ("_array.core", "Array", fr.Array),
]


def old_global(module, name):
    return f"cfuseray.{module}\n{name}\n".encode()


@pytest.mark.parametrize(("module", "name", "now"), OLD_NAMES)
def test_a_name_of_the_first_release_is_found(module, name, now):
    assert pickle.loads(old_global(module, name) + b".") is now


def test_devices_and_ufuncs_of_the_first_release_load():
    assert pickle.loads(old_global("_devices.registry", "get_device") + b"(Vcpu\ntR.") == "cpu"
    assert pickle.loads(old_global("_functions.ufunc", "_named") + b"(Verf\ntR.") is fr.special.erf


def test_a_name_that_is_gone_is_an_error():
    with pytest.raises(AttributeError, match="sort_rows"):
        pickle.loads(old_global("_algorithms.radix", "sort_rows") + b".")


@pytest.mark.skipif(not RELEASED.exists(), reason="../shared/released is absent")
@pytest.mark.many_kernels
def test_a_file_of_the_first_release_loads(backend):
    stored = pickle.loads(RELEASED.read_bytes())
    kinds = [fr.Array, fr.sparse.csr_array, fr.linalg.EigResult, fr.vision.Features]
    assert [type(stored[key]) for key in ("array", "csr", "eigh", "features")] == kinds
    same(stored["array"], np.arange(6.0).reshape(2, 3))
    same(stored["scalar"], 3.0)
    same(stored["eigh"].eigenvalues, [2.0, 2.0])
    for key in ("csr", "coo"):
        same(stored[key].toarray(), np.eye(3))
    assert stored["features"].xy.tolist() == [[33, 33], [14, 33], [33, 14], [14, 14]]
    # These are the release's next draws.
    assert stored["generator"].random() == 0.5565002330689228
    assert stored["state"].rand() == 0.417022004702574


@pytest.mark.skipif(not RELEASED.exists(), reason="../shared/released is absent")
def test_an_array_file_of_the_first_release_loads(backend):
    same(fr.io.read_arrayfire(RELEASED.with_suffix(".arr"), "u"), np.arange(6.0).reshape(2, 3))


@pytest.mark.many_kernels
def test_new_pickles_name_public_modules(backend):
    x, square = fr.array([3, 1, 3]), fr.eye(2)
    results = [fr.topk(x, 2), fr.unique_all(x), fr.unique_counts(x), fr.unique_inverse(x)]
    results += [getattr(fr.linalg, name)(square) for name in ("qr", "svd", "eigh", "slogdet")]
    others = [x.device, fr.sum, fr.add, fr.special.erf, fr.zeros_like, fr.linalg.inv, fr.polyfit]
    others += [fr.random.default_rng(1), fr.random.Threefry(1), fr.random.RandomState(1)]
    others += [fr.random.default_rng(np.random.PCG64(1)), fr.sparse.csr_array(square)]
    data = pickle.dumps((results, others))
    words = [word for _, word, _ in pickletools.genops(data) if isinstance(word, str)]
    assert not [word for word in words if word.startswith("fuseray") and "._" in word]
    for loaded, result in zip(pickle.loads(data)[0], results, strict=True):
        assert type(loaded) is type(result)
        same(loaded[0], result[0])
