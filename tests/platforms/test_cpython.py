"""One case of each mechanism that relies on the C interfaces of CPython or NumPy."""

import ctypes
import gc
import io

import numpy as np
import pytest
from scipy import ndimage
from support import same, sample

import fuseray as fr
from fuseray._array.interop import exchange
from fuseray._runtime.cpu.device import EAGER_BELOW

pytestmark = pytest.mark.usefixtures("cpu")
HOST = sample(40_000)


def test_the_buffer_protocol_shares_memory():
    """Python 3.11 needs a slot in the class, and later versions call `__buffer__`."""
    x = fr.array(HOST) * 2
    before, view = x + 0, memoryview(x)
    view[1] = 7.0
    io.BytesIO(np.float64(9).tobytes()).readinto(x[2:3])
    ctypes.c_double.from_buffer(x).value = 5
    assert x[:3].tolist() == [5, 7, 9] and bytes(x[3:]) == (HOST[3:] * 2).tobytes()
    same(before, HOST * 2)
    del x
    gc.collect()
    assert view[-1] == HOST[-1] * 2


def test_a_buffer_that_cannot_be_given_raises(monkeypatch):
    def fail(array):
        raise MemoryError

    monkeypatch.setattr(exchange, "shared_with_numpy", fail)
    with pytest.raises((TypeError, MemoryError)):
        memoryview(fr.array(HOST))
    with pytest.raises(MemoryError):
        np.asarray(fr.array(HOST))


def test_scipy_fills_an_output_that_has_to_be_numpys():
    """That changes a variable of SciPy's frame, which Python 3.13 does in a new way."""
    labels = fr.zeros(len(HOST), "i4")
    ndimage.label(HOST > 0, output=labels)
    same(labels, ndimage.label(HOST > 0)[0])


def test_numpy_and_dlpack_share_memory():
    x = fr.array(HOST)
    np.asarray(x)[0], np.from_dlpack(x)[1] = 5, 6
    host = HOST.copy()
    fr.from_dlpack(host)[1:] = 7
    assert x[:2].tolist() == [5, 6] and host[-1] == 7


@pytest.mark.parametrize(
    ("name", "dtype"), [("exp", "f4"), ("sin", "f8"), ("tanh", "f2"), ("square", "c16")]
)
def test_ufuncs_made_from_llvm_code_give_a_kernels_bits(cpu, monkeypatch, name, dtype):
    # The largest arguments of the sine go to the C library.
    host = sample(101, dtype) * (np.logspace(0, 20, 101) if name == "sin" else 3)
    function, eps = getattr(fr, name), np.finfo(dtype).eps
    in_a_kernel = np.array(function(fr.array(host)))
    monkeypatch.setattr(cpu, "eager_below", EAGER_BELOW)
    same(function(fr.array(host)), in_a_kernel)
    same(function(fr.array(host)[::-3]), in_a_kernel[::-3])
    same(function(fr.array(host)), getattr(np, name)(host), rtol=8 * eps)


def test_floating_point_flags_are_cleared_unless_asked_for(cpu, monkeypatch):
    monkeypatch.setattr(cpu, "eager_below", EAGER_BELOW)
    assert fr.log(fr.zeros(3)).tolist() == [-np.inf] * 3
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        fr.log(fr.zeros(3))
