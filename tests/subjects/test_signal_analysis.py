"""Spectra, resampling, zero-phase filters and peaks, with SciPy as the oracle."""

import numpy as np
import pytest
import scipy.fft
import scipy.signal
from support import listed, pending, same, sample, strided

import fuseray as fr
from fuseray.fft._cosines import _by_fft

SOS, (B, A) = scipy.signal.butter(5, 0.2, output="sos"), scipy.signal.butter(3, 0.3)
TAPS = sample(11, seed=5)
CALLS = {
    "detrend": [lambda f, x: f(x, bp=[40, 41]), lambda f, x: f(x, 0, "constant")],
    "savgol_filter": [lambda f, x: f(x, 9, 3, 1, 0.5), lambda f, x: f(x, 4, 2, mode="wrap")],
    "medfilt2d": [lambda f, x: f(x, (1, 3))],
    "hilbert": [lambda f, x: f(x), lambda f, x: f(x, 7, 0)],
    "oaconvolve": [lambda f, x: f(x, x[:2, :9], "same"), lambda f, x: f(x[:, :20], x, "valid", 1)],
    "filtfilt": [
        lambda f, x: f(B, 2 * A, x),
        lambda f, x: f(TAPS, 1, x, padtype="even"),
        lambda f, x: f(B, A, x, method="gust"),
    ],
    "sosfiltfilt": [lambda f, x: f(SOS, x, padtype="constant"), lambda f, x: f(SOS, x, 0, None)],
    "resample": [
        lambda f, x: f(x, 100, axis=1, window="hann"),
        lambda f, x: f(x[:, :6], 9, x[0, :6], 1),
        lambda f, x: [f(x[:, :n] * 1j, num, axis=1) for n, num in ((6, 9), (9, 6), (6, 6), (5, 1))],
    ],
    "resample_poly": [lambda f, x: f(x, 6, 4, 1), lambda f, x: f(x, 2, 5, 1, TAPS, "mean")],
    "upfirdn": [lambda f, x: f(TAPS, x, 3, 2, cval=2), lambda f, x: f(TAPS[:2], x, 5, 7, 0)],
    "decimate": [
        lambda f, x: [f(x, 3, ftype="fir", zero_phase=each) for each in (True, False)],
        lambda f, x: f(x, 2, 2),
    ],
    "periodogram": [lambda f, x: f(x, 3, "hann", 701), lambda f, x: f(x.T, nfft=64, axis=0)],
    "welch": [
        lambda f, x: f(x, 2, nperseg=64, detrend="linear", average="median"),
        lambda f, x: f(x, window=TAPS, nfft=15, scaling="spectrum", return_onesided=False),
    ],
    "csd": [
        lambda f, x: f(x[1], x[0, :500], nperseg=64, noverlap=5),
        lambda f, x: f(x, x[:1] * 1j, return_onesided=False),
    ],
    "coherence": [lambda f, x: f(x[1], x[0], nperseg=64)],
    "spectrogram": [
        lambda f, x: f(x.T, 5, nperseg=64, axis=0),
        lambda f, x: f(x, mode="magnitude"),
    ],
    "stft": [
        lambda f, x: f(x, nperseg=33, boundary="odd", scaling="psd"),
        lambda f, x: f(x, boundary=None),
    ],
    "istft": [lambda f, x: f(x[:, :17] * (1 + 2j), noverlap=22, time_axis=0, freq_axis=1)],
}


@pytest.mark.many_kernels
@pytest.mark.parametrize("name", CALLS)
def test_values(backend, name):
    for call, form, dtype in zip(CALLS[name], (pending, strided, fr.array), "dfd", strict=False):
        x = sample((3, 700), dtype)
        results = listed(call(getattr(fr.signal, name), form(x)))
        for got, want in zip(results, listed(call(getattr(scipy.signal, name), x)), strict=True):
            same(got, want, atol=200 * np.finfo(dtype).eps * abs(want).max())


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    "mode", ["edge", "wrap", "reflect", "antireflect", "antisymmetric", "line", "smooth"]
)
def test_how_a_signal_continues(device, mode):
    x = sample(7)
    same(
        fr.signal.upfirdn(TAPS, x, mode=mode), scipy.signal.upfirdn(TAPS, x, mode=mode), atol=1e-13
    )


def test_a_long_signal_is_filtered_in_blocks(device):
    x = sample((2, 70_000))
    x[0, 16_000], x[1, 5] = 1e9, np.nan
    same(fr.signal.sosfiltfilt(SOS, x), scipy.signal.sosfiltfilt(SOS, x), 1e-11, 1e-13)
    leaky = [1], [1, -0.99999]
    same(fr.signal.filtfilt(*leaky, x[0]), scipy.signal.filtfilt(*leaky, x[0]), 1e-10)


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (sample(3000).round(0), {"plateau_size": (2, None), "height": 0, "threshold": (None, 2)}),
        (sample(3000), {"distance": 7.5, "prominence": 0.5, "width": (1, 9), "wlen": 21}),
        (sample(3000).cumsum(), {"height": sample(3000) - 20, "width": 2, "rel_height": 1}),
        (np.arange(999) % 2 * np.arange(999), {"distance": 5}),
        (np.array([0, 1, np.nan, 2, 0, 3, 3]), {"prominence": 0}),
        (np.zeros(0), {"distance": 2, "width": 1}),
    ],
)
@pytest.mark.many_kernels
def test_peaks(backend, x, options):
    (got, found), (want, known) = (
        fr.signal.find_peaks(strided(x), **options),
        scipy.signal.find_peaks(x, **options),
    )
    same(got, want)
    assert list(found) == list(known)
    for key in known:
        same(found[key], known[key], 1e-13)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: fr.signal.welch(x, nperseg=4, noverlap=4), "noverlap"),
        (lambda x: fr.signal.stft(x, nperseg=4, nfft=3), "nfft"),
        (lambda x: fr.signal.filtfilt(B, A, x), "padlen, 12"),
        (lambda x: fr.signal.savgol_filter(x, 11, 2), "does not fit"),
        (lambda x: fr.signal.resample_poly(x, 0, 1), "up"),
        (lambda x: fr.signal.find_peaks(x, distance=0.5), "distance"),
        (lambda x: fr.signal.hilbert(x * 1j), "real"),
        (lambda x: fr.fft.dct(x, 5), "type"),
        (lambda x: fr.fft.dct(x[:1], 1), "at least 2"),
    ],
)
def test_bad_arguments(cpu, call, words):
    with pytest.raises(ValueError, match=words):
        call(np.ones(9))


@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
@pytest.mark.many_kernels
def test_cosine_and_sine_transforms(backend, name):
    x = sample((4, 6), "c8")
    same(
        getattr(fr.fft, name)(pending(x), 3, 5, 0), getattr(scipy.fft, name)(x, 3, 5, 0), atol=1e-5
    )
    x, options = sample((3, 4, 6), "i4"), {"s": (8, -1), "norm": "ortho"}
    same(
        getattr(fr.fft, name + "n")(strided(x), **options),
        getattr(scipy.fft, name + "n")(x, **options),
        atol=1e-12,
    )
    same(getattr(fr.fft, name)(x[:0]), x[:0] / 1)


@pytest.mark.parametrize("kind", [1, 2, 3, 4])
def test_the_way_that_a_gpu_takes_to_them(cpu, monkeypatch, kind):
    monkeypatch.setattr(cpu, "eager_below", 100)
    for length in (1, 2, 5, 8)[kind == 1 :]:
        for norm in ("backward", "ortho", "forward"):
            for theirs in (scipy.fft.dct, scipy.fft.dst):
                x = sample((2, length))
                got = _by_fft(fr.array(x), theirs is scipy.fft.dst, kind, norm, norm == "ortho")
                same(got, theirs(x, kind, norm=norm), atol=1e-14)
