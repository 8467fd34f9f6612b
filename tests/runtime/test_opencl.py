"""What is particular to OpenCL devices."""

import numpy as np
import pytest
from support import same, sample

import fuseray as fr


@pytest.fixture
def single(opencl):
    """A device as it is where the hardware has no float64."""
    device = type(opencl)("opencl without float64", opencl.native_handles["device"])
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
