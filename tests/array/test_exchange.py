"""NumPy's protocols, DLPack and the CUDA array interface."""

import copy
import gc
import pickle
import weakref
from contextlib import nullcontext

import numpy as np
import pytest
import scipy.special
from support import same, sample

import fuseray as fr


@pytest.fixture(params=[10, 40_000])
def on_cpu(request, monkeypatch):
    with fr.default_device("cpu") as cpu:
        monkeypatch.setattr(cpu, "eager_below", 16384)
        yield request.param


@pytest.mark.parametrize(
    "export",
    [np.from_dlpack, np.asarray, lambda x: np.asarray(x, copy=False), lambda x: x.__array__()],
)
def test_exported_memory_is_read_and_written_at_once(on_cpu, export):
    x = fr.arange(on_cpu) * 2
    before = x + 1
    theirs = export(x[::2])
    theirs[0] = 7
    between, total = x + 1, x.sum()
    theirs[0] = 9
    x += 100
    assert (int(before[0]), int(between[0]), theirs[0], theirs[1]) == (1, 8, 109, 104)
    assert int(total) == on_cpu * (on_cpu - 1) + 7
    del x
    assert theirs[-1] == 2 * on_cpu + 96


def test_work_is_fused_again_when_sharing_ends(cpu):
    x = fr.ones(10)
    theirs = [np.from_dlpack(x)]
    for launches in (2, 1):
        with fr.trace() as counts:
            fr.eval(x * 2 + 1)
        assert counts.launches == launches
        theirs.clear()


@pytest.mark.parametrize("borrow", [fr.from_dlpack, lambda x: fr.asarray(x, copy=False)])
def test_imported_memory_is_shared_and_kept(on_cpu, borrow):
    host = np.arange(2.0 * on_cpu).reshape(-1, 2)
    want, alive = host.copy(), weakref.ref(host.base)
    x, again = borrow(host[::-1, 1]), borrow(host)
    before = x * 1
    for each in (host, want):
        each[-1] = -5
    x *= 2
    again[1:] = borrow(host)[:-1]
    want[:, 1] *= 2
    want[1:] = want[:-1]
    assert np.array_equal(host, want) and float(before[0]) == 2 * on_cpu - 1
    del host, again
    same(x, want[::-1, 1])
    del x
    gc.collect()
    assert alive() is None


def test_what_cannot_be_shared(device):
    frozen = np.arange(3)
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        fr.from_dlpack(frozen)[0] = 1
    for work in (
        lambda: fr.asarray([1], copy=False),
        lambda: fr.asarray(frozen, float, copy=False),
        lambda: fr.asarray(np.zeros(9, "u1")[1:].view("i4"), copy=False),
    ):
        with pytest.raises(ValueError, match=r"copy|shared"):
            work()
    x = fr.arange(4)
    assert np.from_dlpack(x[::-1], device="cpu").tolist() == [3, 2, 1, 0]
    assert fr.from_dlpack(frozen, device=device).device == device
    if device != "cpu":
        with pytest.raises(ValueError, match="without a copy"):
            np.asarray(x, copy=False)


@pytest.mark.many_kernels
def test_numpys_functions_stay_on_the_device(backend):
    host = sample((6, 6))
    x = fr.array(host)

    def program(x):
        return [
            *(
                np.sin(x),
                host + x,
                np.float32(2) * x,
                np.add.reduce(x),
                np.maximum.outer(x[0], x[1]),
            ),
            *(
                np.concatenate([x, host]),
                np.mean(x, axis=0),
                np.zeros_like(x),
                np.where(x > 0, x, 0),
            ),
            *(host @ x, np.fft.rfft(x), np.ones(3, like=x), scipy.special.erf(x), np.trace(x)),
            *(
                *np.divmod(x, 2),
                np.linalg.norm(x),
                np.lib.stride_tricks.sliding_window_view(x[0], 2),
            ),
        ]

    with fr.default_device("cpu"), fr.trace() as counts:
        results = program(x)
    assert not counts.host_fallbacks and {each.device for each in results} == {backend}
    for got, want in zip(results, program(host), strict=True):
        same(got, want, rtol=1e-14, atol=1e-15)


def test_functions_that_fuseray_lacks_visit_the_host_and_lose_no_write(backend):
    host = sample(5)
    x, out = fr.array(host), fr.zeros(5)
    with fr.trace() as counts:
        same(np.polyder(x), np.polyder(host))
        assert scipy.special.dawsn(x, out=out) is out
    assert counts.host_fallbacks == 2 * backend.is_gpu
    same(out, scipy.special.dawsn(host))
    total = np.ones(5)
    total += x
    np.add.at(total, fr.array([0, 0]), x[:2])
    np.copyto(total[1:2], x[3])
    assert type(total) is np.ndarray and total[0] == 1 + host[0] + host[0] + host[1]
    assert total[1] == host[3]
    with pytest.raises(ValueError, match="read-only") if backend.is_gpu else nullcontext():
        for element in np.nditer(x, op_flags=[["readwrite"]]):
            element[...] = -element
        same(x, -host)
    np.rollaxis(out, 0)[1:] = 7
    assert out.tolist()[1:] == [7] * 4


def test_pickles_and_copies_hold_plain_values(device):
    host = sample((3, 4), "c8")
    x = (fr.array(host) * 2).T
    clones = [pickle.loads(pickle.dumps(x)), copy.deepcopy(x), copy.copy(x)]
    x[...] = 0
    for clone in clones:
        same(clone, 2 * host.T)


def peer(name):
    """Return how a library takes an array in, makes its own, and gives one to NumPy."""
    library = pytest.importorskip(name, reason=f"{name} is not installed")
    if name == "torch":
        return library.from_dlpack, lambda x: library.tensor(x, device="cuda"), lambda x: x.cpu()
    if name == "cupy":
        return library.from_dlpack, library.asarray, library.asnumpy
    return library.numpy.from_dlpack, library.numpy.asarray, np.asarray


@pytest.mark.parametrize("name", ["cupy", "torch", "jax"])
def test_exchange_on_a_gpu(cuda, name, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    take, make, to_host = peer(name)
    host = sample((2048, 2048), "f4")
    x = fr.array(host)
    slow = (x @ x) @ x
    np.testing.assert_array_equal(to_host(take(slow)), np.asarray(slow))
    theirs = make(host) @ make(host)
    ours, copied = fr.from_dlpack(theirs), fr.asarray(theirs)
    assert ours.device == copied.device == cuda
    same(ours + 0, np.asarray(to_host(theirs)))
    if name != "jax":
        part = fr.from_dlpack(theirs[1:, 3::2].T)
        theirs[...] = 1
        part += 1
        assert float(theirs.sum()) == host.size + part.size and float(copied[0, 0]) != 1
        shared = take(x)
        shared *= 0
        assert not x.any()


def test_a_consumer_on_another_stream_waits(cuda):
    cupy = pytest.importorskip("cupy", reason="cupy is not installed")
    x = fr.full((4096, 4096), 1 / 4096, "f4")
    with cupy.cuda.Stream(non_blocking=True):
        for take in (cupy.from_dlpack, cupy.asarray):
            assert float(take(x @ x @ x * 4096).min()) == 1
        theirs = cupy.ones(x.shape, "f4")
        assert float(fr.from_dlpack(theirs @ theirs).min()) == 4096
        product = theirs @ theirs
        interface = type(
            "Foreign", (), {"__cuda_array_interface__": product.__cuda_array_interface__}
        )
        assert float(fr.asarray(interface()).min()) == 4096


def test_no_write_is_lost_in_the_export_of_a_view_that_runs_backwards(on_cpu):
    x = fr.arange(on_cpu)
    theirs = np.from_dlpack(x[::-1])
    assert theirs.strides[0] > 0 and np.array_equal(theirs, np.arange(on_cpu)[::-1])
    with pytest.raises(ValueError, match="read-only"):
        theirs[0] = -1
    np.from_dlpack(x[::-1], copy=True)[0] = -1
    np.asarray(x[::-1])[1] = -2
    assert x[-2:].tolist() == [-2, on_cpu - 1]
    assert "dltensor" in repr(x[::-1].__dlpack__())
