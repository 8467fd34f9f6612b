"""Fourier transforms, against NumPy's."""

import numpy as np
import pytest
from support import agree, agree_in_every_form, sample

import fuseray as fr


def close(dtype):
    return {"atol": 2e-5 if np.dtype(dtype).char in "fFe" else 5e-14}


@pytest.mark.parametrize("length", [34, 1, 2, 3, 8, 60, 77, 127, 1024, 13 * 9])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.many_kernels
def test_every_length(backend, length, dtype):
    def program(xp, x, y):
        z = x + 1j * y
        return [
            *(xp.fft.fft(z, norm="ortho"), xp.fft.ifft(z), xp.fft.fft(x, norm="forward")),
            *(
                xp.fft.rfft(x, norm="ortho"),
                xp.fft.irfft(z, length),
                xp.fft.irfft(z, 2 * length + 1),
            ),
            *(xp.fft.hfft(z, 2 * length, norm="ortho"), xp.fft.ihfft(x), x, y),
        ]

    agree_in_every_form(program, *sample((2, 3, length), dtype), **close(dtype))


@pytest.mark.many_kernels
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("s", "axes"),
    [
        (None, None),
        (None, (-2, -1)),
        (None, (2, 0)),
        (None, (1,)),
        ((7, 4, 9), (3, 0, 1)),
        ((1, 6), (0, 2)),
        ((4, 1), (0, 2)),
        ((-1, 3), (1, 0)),
        ((4, 4), (1, 1)),
    ],
)
def test_several_axes(backend, s, axes, dtype):
    def program(xp, x, y):
        z, options = x + 1j * y, {"s": s, "axes": axes, "norm": "ortho"}
        fft = xp.fft
        results = [fft.fftn(z, **options), fft.ifftn(z, **options), fft.rfftn(x, **options)]
        return [*results, fft.irfftn(z, **options), z, fft.rfft(x.reshape(-1)[1:33], norm="ortho")]

    agree(program, *sample((2, 3, 4, 5, 6), dtype), **close(dtype))


@pytest.mark.many_kernels
def test_helpers_other_dtypes_and_empty_batches(backend):
    def program(xp, x):
        fft, out = xp.fft, xp.zeros(x.shape, complex)
        fft.fft(x, axis=0, out=out)
        return [
            *(out, fft.fft2(x), fft.ifft2(x > 0), fft.rfft2(x), fft.irfft2(x), fft.fft(x, 12)),
            *(fft.fft(x[:0]), fft.rfft(x[:0]), fft.irfft(x[:0]), fft.fft(x[:, :0], 3)),
            *(fft.fftshift(x), fft.ifftshift(x, 1), fft.fftfreq(7, 0.1), fft.fftfreq(8)),
            fft.rfftfreq(7, 3),
        ]

    agree(program, sample((4, 7), "i2"), atol=1e-12)
    halves = sample((4, 5), "f2")
    agree(lambda xp, x: [xp.fft.irfft(x), xp.fft.irfft2(x), xp.fft.fft(x)], halves, atol=4e-3)
    assert fr.fft.fftfreq(4, np.float64(2), dtype="f4").dtype == "f4"
    assert fr.fft.next_fast_len(121) == 125


def test_bad_arguments(cpu):
    x = fr.ones((2, 3))
    for error, work in [
        (ValueError, lambda: fr.fft.fft(x, 0)),
        (ValueError, lambda: fr.fft.fft(x, norm="unit")),
        (ValueError, lambda: fr.fft.fftn(x, (2,), (0, 1))),
        (ValueError, lambda: fr.fft.irfft(x[:, :1])),
        (ValueError, lambda: fr.fft.fftfreq(-2)),
        (ValueError, lambda: fr.fft.rfftfreq(2.5)),
        (IndexError, lambda: fr.fft.fft(x, axis=2)),
        (TypeError, lambda: fr.fft.rfft(x * 1j)),
        (ValueError, lambda: fr.fft.set_plan_cache_size(-1)),
    ]:
        with pytest.raises(error):
            work()
