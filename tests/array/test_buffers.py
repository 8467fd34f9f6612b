"""Host code shares a CPU array's memory, and gets a read-only copy of a GPU's."""

import ctypes
import hashlib
import io
from contextlib import nullcontext

import numpy as np
import pytest
from scipy import ndimage
from skimage import morphology
from support import DTYPES, same, sample

import fuseray as fr
from fuseray._array.interop import exchange

LENGTHS = [6, 40_000]


def refused_on_a_gpu(device, error=ValueError):
    return pytest.raises(error) if device.is_gpu else nullcontext()


@pytest.mark.parametrize("length", LENGTHS)
def test_a_borrower_and_the_array_see_each_others_writes(backend, length):
    x = fr.zeros(length)
    before, theirs, own = x + 1, np.asarray(x), np.array(x)
    own += 5
    with refused_on_a_gpu(backend):
        theirs[0] = 2
        x += 1
        x[...] = x * 2
        x[-1:] = 7
        assert theirs[[0, 1, -1]].tolist() == x[[0, 1, -1]].tolist() == [6, 2, 7]
    assert (before == 1).all() and (own == 5).all()


@pytest.mark.parametrize("length", LENGTHS)
def test_scipy_fills_an_output(backend, length):
    out = fr.zeros((2, length))
    with refused_on_a_gpu(backend, (ValueError, RuntimeError)):
        ndimage.uniform_filter(fr.ones(length), 3, output=out[1])
        assert out.sum(1).tolist() == [0, length]


@pytest.mark.parametrize("side", [6, 150])
@pytest.mark.parametrize(
    ("function", "keyword", "dtype"),
    [
        (ndimage.label, "output", "i4"),
        (ndimage.binary_fill_holes, "output", bool),
        (ndimage.binary_hit_or_miss, "output", bool),
        (lambda x, output: ndimage.morphological_gradient(x * 1, 3, output=output), "output", "i4"),
        (ndimage.distance_transform_cdt, "distances", "i4"),
    ],
)
def test_scipy_fills_an_output_that_it_tests_for_its_class(backend, side, function, keyword, dtype):
    mask = sample((side, side), bool)
    function(mask, **{keyword: (wanted := np.zeros(mask.shape, dtype))})
    out = fr.zeros(mask.shape, dtype)
    with refused_on_a_gpu(backend, (ValueError, RuntimeError)):
        function(mask, **{keyword: out})
        same(out, wanted)
    assert not isinstance(out, np.ndarray)


@pytest.mark.parametrize("name", ["closing", "remove_small_objects", "remove_small_holes"])
def test_scikit_image_cleans_a_mask(backend, name):
    function, mask = getattr(morphology, name), sample((150, 150), bool)
    with refused_on_a_gpu(backend, (ValueError, RuntimeError)):
        assert np.array_equal(function(fr.array(mask)), function(mask))


@pytest.mark.many_kernels
def test_dtypes_and_strides_survive(backend):
    for dtype in DTYPES:
        host = sample((3, 4), dtype)
        for part in (np.s_[...], np.s_[::-1, ::2], np.s_[:0], np.s_[1, 1, ...]):
            view = fr.array(host)[part]
            same(view, host[part])
            assert not view.ndim or bytes(view) == bytes(host[part])
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(fr.broadcast_to(fr.ones(2), (2, 2)))[0] = 0


def test_the_array_of_a_scalar_is_a_new_one(backend):
    total = fr.arange(4).sum()
    np.asarray(total)[...] = 0
    assert total == 6 and bytes(total) == bytes(np.int64(6))


@pytest.mark.parametrize("length", LENGTHS)
def test_the_buffer_protocol(backend, length):
    x, file = fr.arange(length, dtype="i4"), io.BytesIO()
    with refused_on_a_gpu(backend, TypeError):
        file.write(x)
        assert file.getvalue() == np.arange(length, dtype="i4").tobytes()
        assert hashlib.md5(x).digest() == hashlib.md5(file.getvalue()).digest()
        io.BytesIO(b"\1\0\0\1").readinto(x)
        view = memoryview(x[::2])
        x += 1
        assert (view.format, view.shape, view[0]) == ("i", (length // 2,), 2**24 + 2)
    with pytest.raises((TypeError, ValueError, BufferError)):
        file.write(x[::2])


@pytest.mark.parametrize("length", LENGTHS)
def test_the_address_in_the_array_interface_stays_true(cpu, length):
    x = fr.zeros(length)
    first = ctypes.c_double.from_address(x.__array_interface__["data"][0])
    x += 1
    later = x * 2
    first.value += 1
    assert (x[0], later[0]) == (2, 2)


def test_pillow_takes_an_array(backend):
    from PIL import Image

    host = sample((4, 5, 3), "u1")
    for part in (np.s_[...], np.s_[..., 0], np.s_[::-1]):
        assert np.array_equal(Image.fromarray(fr.array(host)[part]), host[part])


def test_skimage_works_in_place_on_its_own_copies(cpu):
    morphology = pytest.importorskip("skimage.morphology")
    host = sample((9, 9), "u1")
    assert np.array_equal(morphology.closing(fr.array(host)), morphology.closing(host))


def test_ctrl_c_during_a_conversion_is_not_lost(cpu, monkeypatch):
    interrupts, share = [KeyboardInterrupt], exchange.shared_with_numpy

    def interrupted_once(array):
        if interrupts:
            raise interrupts.pop()
        return share(array)

    monkeypatch.setattr(exchange, "shared_with_numpy", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        np.asarray(fr.ones(3))
    assert np.asarray(fr.ones(3)).tolist() == [1, 1, 1]
