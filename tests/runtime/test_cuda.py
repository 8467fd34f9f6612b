"""What only a real CUDA device can show."""

import threading

import numpy as np
import pytest
from support import agree, run_python, same, sample
from workloads import softmax

import fuseray as fr
from fuseray._runtime.cuda.target import choose_target


def test_the_ptx_route(cuda, monkeypatch, tmp_path):
    from fuseray._runtime.cuda import nvrtc

    older = [each for each in nvrtc.architectures() if each // 10 < cuda.capability[0]]
    target = choose_target(cuda.capability, older, nvrtc.version(), nvrtc.version())
    assert target.is_ptx
    monkeypatch.setattr(cuda, "target", target)
    monkeypatch.setattr(cuda, "name", "cuda through PTX")
    monkeypatch.setenv("FUSERAY_CACHE_DIR", str(tmp_path))
    with fr.trace() as counts:
        agree(
            lambda xp, x: [softmax(xp, x), x.astype("f2") * 3], sample((70, 3000), "f4"), rtol=2e-6
        )
    assert counts.compiles > 0


def test_the_host_waits_only_for_a_value(cuda):
    with fr.trace() as counts:
        x = fr.array(sample(100_000))
        x[5:50] = fr.exp(x[:45])
        total = (x * x).sum()
        fr.eval(total)
        assert counts.waits == 0
        float(total)
    assert (counts.waits, counts.host_fallbacks) == (1, 0)


@pytest.mark.parametrize("size", [1, (8 << 20) - 1, (8 << 20) + 1, 50_000_017])
def test_transfers_across_staging_buffers(cuda, size):
    hosts = [np.frombuffer(np.random.default_rng(seed).bytes(size), np.uint8) for seed in range(3)]
    for array, host in zip([fr.array(host) for host in hosts], hosts, strict=True):
        assert np.array_equal(np.asarray(array), host)


def test_devices_do_not_mix(cuda):
    here, there = fr.ones(3), fr.ones(3, device="cpu")
    with pytest.raises(ValueError, match="cuda and cpu"):
        here + there
    same(here + there.to_device("cuda"), np.full(3, 2.0))


def test_another_thread_can_use_the_device(cuda):
    x, results = fr.arange(1000), []
    thread = threading.Thread(target=lambda: results.append(int(x.sum())))
    thread.start()
    thread.join()
    assert results == [499_500]


def test_running_out_of_memory_loses_nothing(cuda):
    x = fr.arange(1000) * 2
    with pytest.raises(MemoryError, match="free"):
        fr.eval(fr.arange(2**42), x)
    same(x, np.arange(1000) * 2)


def test_a_missing_nvrtc_is_explained(cuda):
    hidden = """
        from cuda.bindings import nvrtc
        def missing():
            raise RuntimeError("not found")
        nvrtc.nvrtcGetSupportedArchs = missing
        import fuseray
        fuseray.ones(3, device="cuda")
    """
    message = run_python(hidden, check=False).stderr.splitlines()[-1]
    assert "NVRTC library is missing" in message and "pip install" in message


@pytest.mark.parametrize("exponents", [(96, 160), (90, 166), (0, 256)])
def test_division_and_roots_among_all_pairs_round_correctly(cuda, exponents):
    """Their float32 lanes share one test of their range. Float64 rounds to the right results."""
    rng = np.random.default_rng(0)
    bits = rng.integers(exponents[0] << 23, exponents[1] << 23, (2, 1 << 16), np.uint32)
    bits[:, ::5] |= 0x7FFFF0
    bits[:, ::7] ^= 1 << 31
    bits[:, ::1001] = 0
    a, b = fr.array(bits.view(np.float32))
    for function in (
        (lambda x, y: x / y),
        lambda x, y: fr.sqrt((x * y).astype("f4").astype(x.dtype)),
    ):
        got, wide = function(a[:, None], b), function(a[:, None].astype(float), b)
        want = wide.astype(np.float32)
        wrong = ((got != want) | (fr.signbit(got) != fr.signbit(want))) & ~(
            fr.isnan(got) & fr.isnan(want)
        )
        assert "moderate_" in str(fr.explain(wrong.sum(1)))
        assert not np.asarray(wrong.sum(1)).any()
