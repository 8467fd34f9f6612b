import copy
import pickle

import mpmath
import numpy as np
import pytest
import scipy.stats
from support import same, ulp_error

import fuseray as fr
from fuseray._array.elementwise import call, compute
from fuseray._codegen.ir import U32
from fuseray._codegen.maths.ciphers import philox4x32, threefry2x32
from fuseray._graph.ops import OPS, Op

ONES = 0xFFFFFFFF
# Counter, key and output, from the file kat_vectors of Random123 (D. E. Shaw Research).
PHILOX_VECTORS = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([ONES] * 4, [ONES] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]
THREEFRY_VECTORS = [
    ([0, 0], [0, 0], [0x6B200159, 0x99BA4EFE]),
    ([ONES] * 2, [ONES] * 2, [0x1CB996FC, 0xBB002BE7]),
    ([0x243F6A88, 0x85A308D3], [0x13198A2E, 0x03707344], [0xC4923A9C, 0x483DF7A0]),
]


@pytest.mark.parametrize(
    ("rounds", "vectors"), [(philox4x32, PHILOX_VECTORS), (threefry2x32, THREEFRY_VECTORS)]
)
def test_published_vectors(device, rounds, vectors):
    counters, keys, outputs = (np.array(part, np.uint32).T for part in zip(*vectors, strict=True))
    words = []
    for at in range(len(outputs)):
        op = Op(
            "rounds",
            integer=lambda *x, at=at: rounds(x[:2], x[2:])[at],
            typing=lambda *x: (*x, U32),
        )
        words.append(compute(op, [fr.array(each) for each in (*keys, *counters)]))
    same(fr.stack(words), outputs)


def philox_stream(key, first, blocks):
    """Philox4x32-10 in Python's integers, as a second opinion on how blocks make a stream."""
    words = []
    for counter in range(first, first + blocks):
        a, b, c, d, k0, k1 = counter & ONES, counter >> 32, 0, 0, key & ONES, key >> 32
        for _ in range(10):
            (h0, l0), (h1, l1) = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
            a, b, c, d = h1 ^ b ^ k0, l1, h0 ^ d ^ k1, l0
            k0, k1 = (k0 + 0x9E3779B9) & ONES, (k1 + 0xBB67AE85) & ONES
        words += [a, b, c, d]
    return np.array(words, np.uint32)


def test_a_seed_gives_the_same_numbers_on_every_device(backend):
    seed, skipped = 2**40 + 7, 2**32 - 600
    rng = fr.random.Generator(fr.random.Philox(seed).advance(skipped))
    words = philox_stream(seed, skipped, 2000)
    singles, doubles, dice = (
        rng.random(1999, np.float32),
        rng.random((10, 100)),
        rng.integers(1, 7, 2000),
    )
    longs = words.view("<u8")
    same(
        singles[1:] + singles[:-1],
        ((words[1:1999] >> 8).astype("f4") + (words[:1998] >> 8).astype("f4")) / 2**24,
    )
    same(singles, (words[:1999] >> 8).astype("f4") / 2**24)
    same(doubles.T * 1, ((longs[1000:2000] >> 11) / 2**53).reshape(10, 100).T)
    same(dice, [1 + (6 * word >> 64) for word in longs[2000:].tolist()])
    assert rng.bit_generator.state["state"] == {"key": seed, "counter": skipped + 2000}


def test_threefry_streams_start_with_the_published_block(backend):
    generator = fr.random.Threefry(0x03707344_13198A2E).advance(0x85A308D3_243F6A88 - 50)
    assert generator.words((301,), np.uint32, backend)[100:102].tolist() == THREEFRY_VECTORS[2][2]


DISTRIBUTIONS = {
    "normal": (lambda rng, n: rng.normal(2, 3, n), scipy.stats.norm(2, 3)),
    "normal32": (lambda rng, n: rng.standard_normal(n, np.float32), scipy.stats.norm()),
    "complex": (lambda rng, n: rng.standard_normal(n, complex).imag, scipy.stats.norm(0, 0.5**0.5)),
    "half": (lambda rng, n: rng.random(n, np.float16), scipy.stats.uniform()),
    "uniform": (lambda rng, n: rng.uniform(fr.full(n, -1), 3), scipy.stats.uniform(-1, 4)),
    "exponential": (lambda rng, n: rng.exponential(2, n), scipy.stats.expon(0, 2)),
    "lognormal": (lambda rng, n: rng.lognormal(size=n), scipy.stats.lognorm(1)),
    "wide": (
        lambda rng, n: rng.integers(0, 3 * 2**62, n, np.uint64),
        scipy.stats.uniform(0, 3 * 2.0**62),
    ),
    "whole": (
        lambda rng, n: rng.integers(-(2**63), 2**63, n),
        scipy.stats.uniform(-(2.0**63), 2.0**64),
    ),
    "on the host": (lambda rng, n: rng.gamma(2.5, size=n), scipy.stats.gamma(2.5)),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_distributions(backend, name):
    draw, distribution = DISTRIBUTIONS[name]
    for source in (fr.random.Philox, fr.random.Threefry):
        # Twenty seeds together show a smaller bias than one can, and a tie between streams too.
        drawn = [draw(fr.random.default_rng(source(seed)), 20_001) for seed in range(20)]
        streams = np.array([np.asarray(each) for each in drawn], float)
        values = streams.ravel()
        assert scipy.stats.kstest(values, distribution.cdf).pvalue > 1e-3
        assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 0.008
        assert abs(np.corrcoef(streams[1:].ravel(), streams[:-1].ravel())[0, 1]) < 0.008


@pytest.mark.parametrize("width", [4, 8])
def test_normal_deviates_are_accurate_into_the_tails(device, width):
    bits = 8 * width - 1
    counts = [0, 1, *(int(2**power) for power in np.linspace(1, bits - 1, 200))]
    with mpmath.workdps(50):
        exact = [
            mpmath.sqrt(2) * mpmath.erfinv(1 - (mpmath.mpf(m) + 0.5) / 2**bits) for m in counts
        ]
    got = np.asarray(call("normal_from_bits", np.array(counts, f"u{width}")))
    error = ulp_error(got, np.array([mpmath.nstr(z, 25) for z in exact], np.longdouble))
    assert error.max() <= OPS["normal_from_bits"].max_ulp


@pytest.mark.many_kernels
def test_integers_cover_their_range(backend):
    rng = fr.random.default_rng(0)
    for dtype, low, high in ((bool, 0, 1), (np.int8, -128, 127), (np.uint64, 2**64 - 5, 2**64 - 1)):
        drawn = rng.integers(low, high, 9000, dtype, endpoint=True)
        assert drawn.dtype == dtype and np.unique(np.asarray(drawn)).tolist() == list(
            range(low, high + 1)
        )
    assert rng.integers([0, -9], [2, -6], (500, 2)).max(0).tolist() == [1, -7]
    for arguments in ((3, 3), (0, 300, 1, np.uint8), (0, [1, 0])):
        with pytest.raises(ValueError, match="range"):
            rng.integers(*arguments)


@pytest.mark.many_kernels
def test_choices_and_permutations(backend):
    rng, table = fr.random.default_rng(3), fr.arange(600).reshape(3, 200)
    order = rng.permutation(6000).tolist()
    assert sorted(order) == list(range(6000)) != order
    shuffled, items = table.copy(), list("abcdefgh")
    rng.shuffle(shuffled, axis=1)
    rng.shuffle(items)
    same(shuffled, np.asarray(table)[:, shuffled[0].tolist()])
    same(fr.sort(rng.permuted(table, axis=1)), table)
    assert sorted(items) == list("abcdefgh") != items
    chances = [0.1, 0, 0.6, 0.3, 0]
    counts = np.bincount(np.asarray(rng.choice(5, 50_000, p=chances)), minlength=5)
    np.testing.assert_allclose(counts / 50_000, chances, rtol=0.04)
    assert sorted(rng.choice(5, 3, False, chances).tolist()) == [0, 2, 3]
    assert len(set(rng.choice(table[1], 150, replace=False).tolist())) == 150
    assert rng.choice(table, (2, 4), axis=1).shape == (3, 2, 4)
    for arguments in ((0,), (5, 4, False, chances), (2, 1, True, [0.5, 0.6])):
        with pytest.raises(ValueError, match="choice"):
            rng.choice(*arguments)


@pytest.mark.many_kernels
def test_monte_carlo_allocates_no_array_of_its_points(device):
    rng, count = fr.random.default_rng(0), 2**24
    pairs = rng.random((count, 2), np.float32)
    x, y = rng.random(count), rng.random(count)
    for inside in ((x * x + y * y < 1).sum(), ((pairs**2).sum(1) < 1).sum()):
        (kernel,) = fr.explain(inside).kernels
        assert len(kernel.stores) == 1
        assert abs(4 * int(inside) / count - np.pi) < 0.002


def test_numpys_generators_give_numpys_streams(backend):
    mine, theirs = (xp.random.default_rng(xp.random.MT19937(4)) for xp in (fr, np))
    with fr.trace() as counts:
        same(mine.normal(fr.arange(3), 2), theirs.normal(np.arange(3), 2))
    assert counts.host_fallbacks == backend.is_gpu
    x, host = fr.arange(9), np.arange(9)
    mine.shuffle(x)
    theirs.shuffle(host)
    same(x, host)
    same(fr.random.RandomState(1).randn(2, 3), np.random.RandomState(1).randn(2, 3))


def test_state_can_be_kept_and_restored(backend):
    fr.random.seed(11)
    state, first = fr.random.get_state(), fr.random.rand(4).tolist()
    assert state["state"]["key"] == 11 and first == fr.random.default_rng(11).random(4).tolist()
    assert fr.random.poisson(3, 5).shape == fr.random.randint(9, size=5).shape == (5,)
    fr.random.set_state(state)
    assert fr.random.random(4).tolist() == first != fr.random.random(4).tolist()
    rng = fr.random.default_rng([1, 2])
    twins = [pickle.loads(pickle.dumps(rng)), copy.deepcopy(rng), rng]
    assert len({float(each.random()) for each in twins + rng.spawn(2)}) == 3
    before = fr.random.get_bit_generator()
    fr.random.set_bit_generator(fr.random.PCG64(2))
    same(fr.random.randn(3), np.random.default_rng(2).standard_normal(3))
    fr.random.set_bit_generator(before)


@pytest.mark.many_kernels
def test_a_few_choices_from_a_huge_pool(backend):
    rng = fr.random.default_rng(5)
    assert rng.choice(10**15, 0, replace=False).shape == (0,)
    for length in (100_000, 10**15):
        chosen = np.asarray(rng.choice(length, (3, 1000), replace=False))
        assert chosen.shape == (3, 1000)
        assert len(np.unique(chosen)) == 3000
        assert scipy.stats.kstest(chosen[0] / length, "uniform").pvalue > 1e-3


def test_parameters_that_would_be_lost_are_refused(cpu):
    rng = fr.random.default_rng(0)
    for error, message, draw in [
        (TypeError, "real numbers", lambda: rng.normal([1j])),
        (TypeError, "real numbers", lambda: rng.uniform("0")),
        (TypeError, "are real", lambda: rng.standard_exponential(2, complex)),
        (ValueError, "method", lambda: rng.standard_exponential(2, method="other")),
        (NotImplementedError, "axis", lambda: rng.shuffle([[1, 2]], 1)),
        (ValueError, "empty", lambda: rng.integers([0.2], [0.7])),
    ]:
        with pytest.raises(error, match=message):
            draw()


@pytest.mark.parametrize("kind", [fr.random.Philox, fr.random.Threefry])
def test_small_draws_follow_the_stream_without_a_launch_each(cpu, monkeypatch, kind):
    def draws():
        rng = fr.random.default_rng(kind(3))
        found = [rng.random(), rng.normal(1, 2, 3), rng.integers(-5, 99), rng.exponential()]
        rng.bit_generator.advance(4090 // (1 + (kind is fr.random.Philox)))
        state = rng.bit_generator.state
        found += [rng.random(5) for _ in range(9)]
        rng.bit_generator.state = state
        return [each.tolist() for each in (*found, rng.random(5), rng.integers(9, size=4))]

    by_kernels = draws()
    monkeypatch.setattr(cpu, "eager_below", 16384)
    assert draws() == by_kernels
    with fr.trace() as counts:
        assert 400 < sum(float(fr.random.random()) for _ in range(1000)) < 600
    assert counts.launches < 5
