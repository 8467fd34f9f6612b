"""The special functions keep their ULP bounds, with mpmath as the oracle."""

import functools
import itertools

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from support import FLOATS, pending, same, sample, strided, ulp_error
from test_accuracy import COUNT, assert_within, spread, wider

import fuseray as fr
from fuseray._graph.ops import OPS


def anywhere(dtype, count, seed=0):
    far = np.random.default_rng(seed).uniform(-185, 175, count).astype(dtype)
    x = np.concatenate([spread(dtype, count, seed), far])
    return x[(x > 0) | (x != np.floor(x))]


def below(limit):
    return lambda *given: (lambda x: x[abs(x) < limit])(anywhere(*given))


def positive(*given):
    return abs(anywhere(*given))


def chances(*given):
    return abs(below(1)(*given))


def two_positive(dtype, count):
    """Return pairs, of which some are close together."""
    a, b = (np.resize(positive(dtype, count, seed), 6 * count) for seed in (0, 1))
    nearby = a / (1 + np.resize(chances(dtype, count, 2), len(a)))
    return a, np.where(np.arange(len(a)) % 3, b, nearby)


def shapes(dtype, count, seed):
    return (
        (10 ** np.random.default_rng(seed).uniform([-12, -1, 0], [0, 1.5, 4], (count, 3)))
        .astype(dtype)
        .ravel()
    )


def gamma_operands(dtype, count):
    a, rng = shapes(dtype, count, 0), np.random.default_rng(1)
    near = abs(a + rng.normal(0, 3, len(a)) * np.sqrt(a + 0.2))
    return a, np.where(rng.random(len(a)) < 0.7, near, shapes(dtype, count, 2)[::-1]).astype(dtype)


def beta_operands(dtype, count):
    rng = np.random.default_rng(0)
    return [
        rng.permutation(np.append(shapes(dtype, count, k), rng.uniform(-9, 9, count)).astype(dtype))
        for k in (0, 1)
    ]


def betainc_operands(dtype, count):
    rng = np.random.default_rng(0)
    a, b = (rng.permutation(shapes(dtype, count, k)) for k in (0, 1))
    typical = np.clip(rng.beta(a, b), 1e-30, 1 - 1e-6)
    return a, b, np.where(rng.random(len(a)) < 0.5, typical, rng.random(len(a))).astype(dtype)


def erfcx(x):
    return (
        mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi)
        if x > 1e3
        else mp.erfc(max(x, -40)) * mp.exp(max(x, -40) ** 2)
    )


def erfcinv(y):
    start = -scipy.special.ndtri_exp(float(mp.log(y / 2))) / 2**0.5
    return mp.erfinv(1 - y) if y > 1e-6 else mp.findroot(lambda x: mp.log(mp.erfc(x) / y), start)


def log_ndtr(x):
    if x < 0:
        return mp.log(erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2
    return mp.log1p(-mp.ncdf(-min(x, 50)))


def betainc(a, b, x):
    """Sum the series of positive terms, on the side where it converges quickly."""
    if x > (a + 1) / (a + b + 2):
        with mp.workdps(70):
            return 1 - betainc(b, a, 1 - x)
    return x**a * (1 - x) ** b / (a * mp.beta(a, b)) * mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)


def gamma_tail(a, x, is_upper):
    if x < a + 1:
        with mp.workdps(70):
            lower = x**a * mp.exp(-x) * mp.rgamma(a + 1) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)
            return 1 - lower if is_upper else lower
    upper = mp.gammainc(a, x, regularized=True)
    return upper if is_upper else 1 - upper


# A bound is in ULP of the result, unless one of these gives another size.


def wave(exact, x):
    return np.where(abs(x) > 0.5, np.maximum(abs(exact), np.sqrt(2 / np.pi / abs(x))), abs(exact))


def gamma_terms(exact, x):
    return np.where(x < 0, np.maximum(abs(exact), 1 + scipy.special.gammaln(abs(x))), abs(exact))


def digamma_terms(exact, x):
    return np.where(x < 0, np.maximum(abs(exact), 1 + np.log1p(abs(x))), abs(exact))


def logarithms(exact, a, b):
    """Negative operands are added before a sine is taken, which magnifies that rounding."""
    return (
        1
        + abs(exact)
        + np.where((a < 0) | (b < 0), abs(a) + abs(b), 0) / abs(np.sin(np.pi * (a + b)) + 1e-30)
    )


def in_a_tail(exact, *_):
    return abs(exact) * (1 + abs(np.log(exact + (exact == 0))))


def beta_tail(exact, a, b, x):
    magnified = in_a_tail(exact) * np.maximum(np.sqrt(np.minimum(a, b)) / 8, 1)
    return np.minimum(magnified / np.minimum(b, 1), np.maximum(magnified, 1))


CASES = {
    "erf": (mp.erf, anywhere),
    "erfc": (lambda x: mp.erfc(min(max(x, -40), 40)), anywhere),
    "erfcx": (erfcx, anywhere),
    "erfinv": (mp.erfinv, below(1)),
    "erfcinv": (erfcinv, lambda *given: abs(below(2)(*given))),
    "ndtr": (lambda x: mp.ncdf(min(max(x, -50), 50)), anywhere),
    "log_ndtr": (log_ndtr, anywhere),
    "ndtri": (lambda p: -mp.sqrt(2) * erfcinv(2 * p), chances),
    "expit": (lambda x: 1 / (1 + mp.exp(-min(max(x, -2000), 2000))), anywhere),
    "log_expit": (lambda x: min(x, 0) - mp.log1p(mp.exp(-min(abs(x), 2000))), anywhere),
    "logit": (lambda x: mp.log(x / (1 - x)), chances),
    "exprel": (lambda x: mp.expm1(min(max(x, -2000), 2000)) / x, anywhere),
    "gamma": (mp.gamma, below(1000)),
    "gammaln": (lambda x: mp.loggamma(x).real, anywhere, gamma_terms),
    "digamma": (mp.digamma, anywhere, digamma_terms),
    "entr": (lambda x: -x * mp.log(x), positive),
    "xlogy": (lambda x, y: x * mp.log(y), two_positive),
    "xlog1py": (lambda x, y: x * mp.log1p(y), two_positive),
    "rel_entr": (lambda x, y: x * mp.log(x / y), two_positive),
    "kl_div": (lambda x, y: mp.workdps(80)(lambda: x * mp.log(x / y) - x + y)(), two_positive),
    "beta": (
        mp.beta,
        beta_operands,
        lambda exact, *x: abs(exact) * logarithms(np.log(abs(exact) + (exact == 0)), *x),
    ),
    "betaln": (lambda a, b: mp.log(abs(mp.beta(a, b))), beta_operands, logarithms),
    "gammainc": (lambda a, x: gamma_tail(a, x, False), gamma_operands, in_a_tail),
    "gammaincc": (lambda a, x: gamma_tail(a, x, True), gamma_operands, in_a_tail),
    "betainc": (betainc, betainc_operands, beta_tail),
}
for n in (0, 1):
    CASES |= {
        f"j{n}": (functools.partial(mp.besselj, n), anywhere, wave),
        f"y{n}": (functools.partial(mp.bessely, n), positive, wave),
        f"i{n}": (functools.partial(mp.besseli, n), below(1e6)),
        f"i{n}e": (lambda x, n=n: mp.besseli(n, x) * mp.exp(-abs(x)), anywhere),
        f"k{n}": (functools.partial(mp.besselk, n), lambda *given: abs(below(1e6)(*given))),
    }


@functools.cache
def known_values(name, dtype):
    """The oracle is slow, so its values serve every device."""
    oracle, inputs, *_ = CASES[name]
    operands = inputs(dtype, COUNT // (2000 if name[0] in "yk" or "inc" in name else 600))
    operands = [operands] if isinstance(operands, np.ndarray) else operands
    with mp.workdps(40), np.errstate(all="ignore"):
        values = [oracle(*map(mp.mpf, map(float, each))) for each in zip(*operands, strict=True)]
        limited = [
            0 * v if abs(v) < mp.mpf("1e-400") else v * mp.inf if abs(v) > mp.mpf("1e400") else v
            for v in values
        ]
        return operands, np.array([mp.nstr(v, 25) for v in limited], wider(np.dtype(float)))


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_ulp_bounds(device, name, dtype):
    operands, exact = known_values(name, dtype)
    with np.errstate(all="ignore"):
        sizes = [size(exact, *(x.astype(float) for x in operands)) for size in CASES[name][2:]]
    got = np.asarray(getattr(fr.special, name)(*map(fr.array, operands)))
    assert_within(OPS[name].max_ulp, ulp_error(got, exact, *sizes), operands)


@pytest.mark.parametrize("name", [*CASES, "factorial"])
def test_poles_and_ends_follow_scipy(device, name):
    ours = getattr(fr.special, name)
    values = [0, -0.0, 0.5, 1, 2, 3, -1, -2, -5, 20, np.inf, -np.inf, np.nan]
    operands = np.array(list(itertools.product(values, repeat=getattr(ours, "nin", 1)))).T
    if name in ("beta", "betaln"):
        # SciPy's values follow no rule at infinity, for NaN at a pole, or where two poles meet.
        operands = operands[:, np.isfinite(operands).all(0) & (operands > 0).any(0)]
    with np.errstate(all="ignore"):
        same(ours(*map(fr.array, operands)), getattr(scipy.special, name)(*operands), 1e-13, 1e-15)


@pytest.mark.many_kernels
def test_dtypes_broadcasting_and_small_arrays(backend):
    a, x = np.float32([[0.5], [30]]), np.float32([0.1, 0.5, 0.9])
    same(fr.special.betainc(strided(a), 2, pending(x)), scipy.special.betainc(a, 2, x), 1e-4)
    same(fr.special.gammainc(2, [1, 5]), scipy.special.gammainc(2, [1, 5]), 1e-14)
    same(fr.special.j0(x[:0]), x[:0])
    with pytest.raises(TypeError, match="real numbers"):
        fr.special.digamma([1j])


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
def test_sums_of_exponentials(backend, name):
    x = sample((5, 40), "f4") * 100
    x[0, 3] = x[1] = -np.inf
    for form, axis in ((pending, None), (strided, 1)):
        with np.errstate(all="ignore"):
            want = getattr(scipy.special, name)(x, axis)
        same(getattr(fr.special, name)(form(x), axis), want, 1e-6, 1e-6)


def test_logsumexp_with_weights(backend):
    a, b = sample((6, 30)), sample(30, seed=1)
    a[0, 0], b[0], a[1, 1], a[2, 2] = np.inf, 0, np.inf, np.nan
    options = {"axis": 1, "b": b, "keepdims": True}
    same(fr.special.logsumexp(a, **options), scipy.special.logsumexp(a, **options), 1e-13)
    results = (m.special.logsumexp(a, **options, return_sign=True) for m in (fr, scipy))
    for got, want in zip(*results, strict=True):
        same(got, want, 1e-13)
    same(fr.special.logsumexp(np.zeros((2, 0)), 1), [-np.inf] * 2)


@pytest.mark.parametrize(("a", "b"), [(1e11, 3e11), (2e14, 1e14), (1e18, 1e18), (1e12, 1e20)])
def test_betainc_of_huge_parameters(backend, a, b):
    mean, width = a / (a + b), (a * b / (a + b) ** 3) ** 0.5
    x = mean + width * np.array([-6, -1, -1e-3, 0, 1e-6, 2])
    with mp.workdps(50):
        p, q = mp.mpf(a), mp.mpf(b)
        scale = mp.loggamma(p + q) - mp.loggamma(p) - mp.loggamma(q)

        def density(t):
            return mp.exp(scale + (p - 1) * mp.log(t) + (q - 1) * mp.log1p(-t))

        want = np.array([float(mp.quad(density, [mean - 14 * width, each])) for each in x])
    bound = 8 * min(a, b) ** 0.5 * np.finfo(float).eps * want * (1 + abs(np.log(want)))
    assert (abs(np.asarray(fr.special.betainc(a, b, pending(x))) - want) <= bound).all()
