"""On a GPU, a subject's function repeats the launches of an earlier call, with the same results."""

import numpy as np
import pytest
import scipy.fft
import scipy.ndimage
import scipy.signal
import scipy.sparse
import scipy.special
from support import listed, same, sample

import fuseray as fr

SOS = scipy.signal.butter(2, 0.3, output="sos")
CALLS = {
    "image.maximum_filter1d": lambda f, x: f(x, 3),
    "image.distance_transform_edt": lambda f, x: f((x < 2).copy()),
    "fft.idct": lambda f, x: f(x, norm="ortho"),
    "signal.savgol_filter": lambda f, x: f(x, 7, 2),
    "signal.upfirdn": lambda f, x: f(x[0, :5], x, 2, 3),
    "signal.sosfiltfilt": lambda f, x: f(SOS, x),
    "signal.periodogram": lambda f, x: f(x, 3),
    "special.logsumexp": lambda f, x: f(x, axis=1),
}


def both(name):
    module, own = name.split(".")
    theirs = getattr(scipy, module.replace("image", "ndimage"))
    return getattr(getattr(fr, module), own), getattr(theirs, own)


@pytest.mark.parametrize("name", CALLS)
def test_later_calls_are_replays_on_new_values(gpu, name):
    (ours, theirs), hosts = both(name), [sample((70, 96), seed=seed) for seed in range(6)]
    results = []
    with fr.trace() as counts:
        for host in hosts:
            results.append(CALLS[name](ours, fr.asarray(host)))
            fr.eval(results)
    assert counts.replays
    for result, host in zip(results, hosts, strict=True):
        for got, want in zip(listed(result), listed(CALLS[name](theirs, host)), strict=True):
            same(got, want, atol=1e-11)


def test_other_settings_and_changed_coefficients_are_noticed(gpu):
    host, sos = sample(50), SOS.copy()
    for step in range(8):
        sos[0, 0] *= 2 if step == 6 else 1
        padlen = 3 + (step == 7)
        want = scipy.signal.sosfiltfilt(sos, host, padlen=padlen)
        same(fr.signal.sosfiltfilt(sos, fr.asarray(host), padlen=padlen), want, atol=1e-12)


def test_every_call_warns_at_the_callers_line(device):
    x = fr.asarray(sample(16))
    for _ in range(6):
        with pytest.warns(UserWarning, match="nperseg is cut") as seen:
            fr.signal.welch(x, detrend=False)
        assert seen[0].filename == __file__


def test_blocks_are_joined_again(gpu):
    with fr.trace() as counts:
        for seed in range(6):
            dense = np.roll(np.triu(sample((6, 6), seed=seed)), seed, 0)
            block = fr.sparse.csr_array(scipy.sparse.csr_array(dense))
            same(fr.sparse.hstack([block, block]).toarray(), np.hstack([dense, dense]))
    assert counts.replays
