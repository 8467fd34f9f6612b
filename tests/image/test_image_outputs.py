"""Every function with an `output` fills the array that it is given, in any dtype."""

import inspect

import numpy as np
import pytest
from scipy import ndimage
from support import same

import fuseray as fr

PICTURE = np.arange(35.0).reshape(5, 7) * 37 % 11
CALLS = {
    "correlate": ([[1, 2], [0, 1]],),
    "convolve": ([[1, 2], [0, 1]],),
    "correlate1d": ([1, 2],),
    "convolve1d": ([1, 2],),
    "gaussian_filter": (0.6,),
    "gaussian_filter1d": (0.6,),
    "uniform_filter": (2,),
    "uniform_filter1d": (2,),
    "sobel": (),
    "minimum_filter": (2,),
    "maximum_filter": (2,),
    "median_filter": (3,),
    "grey_erosion": (2,),
    "grey_dilation": (None, None, [[1, 2, 0]]),
    "label": (),
    "shift": (1,),
    "zoom": (1,),
    "rotate": (180,),
    "affine_transform": (np.eye(2),),
    "map_coordinates": (np.indices((5, 7))[:, ::-1],),
    "warp_perspective": (np.eye(3),),
}
BUILT_ON_THOSE = {
    **{f"binary_{name}": () for name in ("erosion", "dilation", "opening", "closing")},
    **dict.fromkeys(["binary_fill_holes", "binary_hit_or_miss", "binary_propagation"], ()),
    **dict.fromkeys(["laplace", "prewitt", "spline_filter", "spline_filter1d"], ()),
    **dict.fromkeys(["grey_opening", "grey_closing", "black_tophat", "white_tophat"], (2,)),
    **dict.fromkeys(["morphological_gradient", "morphological_laplace"], (2,)),
    **dict.fromkeys(["minimum_filter1d", "maximum_filter1d"], (2,)),
    **{f"fourier_{name}": (2,) for name in ("ellipsoid", "gaussian", "shift", "uniform")},
    **dict.fromkeys(["gaussian_gradient_magnitude", "gaussian_laplace"], (0.6,)),
    **dict.fromkeys(["generic_gradient_magnitude", "generic_laplace"], (ndimage.sobel,)),
    **dict.fromkeys(["rank_filter", "percentile_filter"], (2, 3)),
    "geometric_transform": (lambda place: (place[0] / 2, place[1] / 2),),
}
INTERPOLATING = ("shift", "zoom", "rotate", "affine_transform", "map_coordinates")


def test_the_table_has_every_function_with_an_output():
    functions = {name: getattr(fr.image, name) for name in fr.image.__all__}
    assert CALLS.keys() | BUILT_ON_THOSE.keys() == {
        n for n, f in functions.items() if "output" in inspect.signature(f).parameters
    }


@pytest.mark.parametrize("name", CALLS)
def test_uint64_outputs_and_arrays_to_fill(backend, name):
    def call(module, output):
        options = {"order": 1} if name in INTERPOLATING else {}
        found = getattr(module, name)(PICTURE, *CALLS[name], output=output, **options)
        return found[0] if isinstance(found, tuple) else found

    signed = PICTURE if name == "warp_perspective" else call(ndimage, np.int64)
    want = np.maximum(signed, 0).astype(np.uint64)
    same(call(fr.image, np.uint64), want)
    for whole in (fr.zeros((7, 10), "u8"), np.zeros((7, 10), "u8")):
        view = whole.T[::2]
        returned = call(fr.image, view)
        assert returned is view or name == "label"
        assert (view.tolist(), whole[:, 1::2].any()) == (want.tolist(), False)
    with pytest.raises(ValueError, match="shape"):
        call(fr.image, np.zeros(3))
    with pytest.raises(ValueError, match="read-only"):
        call(fr.image, np.broadcast_to(0.0, (5, 7)))


@pytest.mark.parametrize("name", BUILT_ON_THOSE)
def test_the_other_functions_fill_an_array(backend, name):
    args = BUILT_ON_THOSE[name]
    want = getattr(ndimage, name)(PICTURE, *args)
    args = [fr.image.sobel if each is ndimage.sobel else each for each in args]
    for xp in (fr, np):
        whole = xp.zeros((7, 10), want.dtype)
        getattr(fr.image, name)(PICTURE, *args, output=whole.T[::2])
        same(fr.asarray(whole).T[::2], want, atol=1e-12)
        assert not whole[:, 1::2].any()


@pytest.mark.parametrize("dtype", ["f8", "u8"])
@pytest.mark.many_kernels
def test_uint64_outputs_reach_beyond_int64(backend, dtype):
    unit = 2**60
    small = np.array([[15, 1, 9, 12, 0], [2, 14, 0, 3, 13]])
    large = fr.array(small.astype(dtype) * unit)
    for name, args in [
        ("correlate1d", ([-1, 2],)), ("sobel", ()), ("uniform_filter1d", (2,)),
        ("maximum_filter", (2,)), ("median_filter", (3,)),
    ]:  # fmt: skip
        exact = getattr(ndimage, name)(small.astype(float), *args) * unit
        want = [[min(max(int(each), 0), 2**64 - 1) for each in row] for row in exact]
        assert getattr(fr.image, name)(large, *args, output=np.uint64).tolist() == want, name
    lowered = fr.image.grey_erosion(large, structure=[[2.0 * unit]], output=np.uint64)
    same(lowered, np.maximum(small - 2, 0).astype("u8") * unit)
    same(fr.image.shift(large, 0, np.uint64, order=1), small.astype("u8") * unit)


def test_uint64_keeps_every_digit_in_signal_and_nn(backend):
    line = np.array([2**63 + 1, 3, 2**62 + 7, 5], np.uint64)
    x, ones = fr.array(line), np.ones(2, np.uint64)
    want = np.convolve(line, ones)
    same(fr.signal.convolve(x, ones), want)
    same(fr.signal.convolve2d(x[None], ones[None])[0], want)
    same(fr.signal.medfilt(x), np.array([3, 2**62 + 7, 5, 5], np.uint64))
    images, weight = x.reshape(1, 1, 4), ones.reshape(1, 1, 1, 2)
    same(fr.nn.conv2d(images, weight)[0, 0], want[1:-1])
    same(fr.nn.conv2d_grad(images[..., :3], images, weight)[0, 0], np.convolve(line[:3], ones))
    same(fr.image.fold(fr.image.unfold(x[None], 1), (1, 4), 1)[0, 0], line)
    same(fr.image.integral_image(x), line.cumsum())


def test_unfolded_windows_do_not_share_memory(backend):
    columns = fr.image.unfold([[1, 2, 3, 4]], (1, 2))
    columns[0] = 0
    assert columns.tolist() == [[0, 0, 0], [2, 3, 4]]
