"""What is particular to OpenCL devices."""

from types import SimpleNamespace

import numpy as np
import pytest
from support import same, sample

import fuseray as fr
from fuseray._runtime.base import UnavailableError
from fuseray.lang import InOut, atomic_add, parallel


@pytest.fixture
def single(opencl, request):
    """A device as it is where the hardware has no float64."""
    device = type(opencl)(
        f"opencl without float64 for {request.node.name}", opencl.native_handles["device"]
    )
    device.has_float64 = False
    with fr.default_device(device):
        yield device


@pytest.mark.parametrize(
    "work",
    [
        lambda: fr.ones(3),
        lambda: fr.array([1j]),
        lambda: fr.arange(3) / 2,
        lambda: fr.ones(3, "f4").sum(dtype="f8"),
        lambda: fr.random.default_rng(0).random(3),
    ],
)
def test_float64_is_refused_by_name(single, work):
    with pytest.raises(TypeError, match="has no float64"):
        work()


def test_single_precision_needs_no_float64(single):
    host = sample((30, 40), "f4")
    x = fr.array(host)
    same(fr.sin(x * 1e6) + 0.5, np.sin(host * 1e6) + 0.5, atol=3e-7)
    same(x.std(0), host.std(0), rtol=1e-6)
    same(x.astype("f2") * 3, host.astype("f2") * 3)
    same(fr.histogram(x, 7, (-2, 2))[0], np.histogram(host, 7, (-2, 2))[0])


def test_a_gpu_without_float64_is_never_the_default(opencl, monkeypatch):
    import pyopencl as cl

    from fuseray._runtime import registry
    from fuseray._runtime.opencl import device as back_end

    def best(*extensions):
        gpus = [SimpleNamespace(type=cl.device_type.GPU, extensions=each) for each in extensions]
        monkeypatch.setattr(back_end, "_found", lambda: gpus)
        return registry._best()

    def named(name):
        if name == "cuda":
            raise UnavailableError
        return name

    monkeypatch.setattr(registry, "get_device", named)
    assert best("cl_khr_fp16") == "cpu"
    assert best("cl_khr_fp16", "cl_khr_fp16 cl_khr_fp64") == "opencl:1"


@fr.kernel
def count(total: InOut):
    for _ in parallel(range(100)):
        atomic_add(total, 0, 1)


def test_a_missing_64_bit_atomic_is_named(single):
    single.has_long_atomics = False
    with pytest.raises(TypeError, match=r"no 64-bit atomic operations.*int64"):
        count(fr.zeros(1, "i8"))
    same(fr.bincount(fr.array([2, 0, 2])), np.array([1, 0, 2]))
