"""Write the coefficients of the vector maths: python tools/fit_polynomials.py

Each is the lowest-degree Chebyshev interpolant whose error is under the stated share of an ulp.
"""

import functools
from pathlib import Path

import mpmath as mp

mp.mp.dps = 80
OUTPUT = Path(__file__).parent.parent / "src/fuseray/_codegen/maths/coefficients.py"
# The fitted quotients are 0 / 0 at zero itself.
ZERO = 1e-12
LOG_RANGE = (ZERO, 0.02944)
CIRCLE_RANGE = (ZERO, 0.64)


def of_square(function):
    return lambda z: function(mp.sqrt(z))


def scaled_erfc(t):
    x = 3 * (1 + t) / (1 - t)
    return mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x)


def normal_quantile_ratio(w):
    x = mp.sqrt(-mp.expm1(-w))
    return mp.sqrt(2) * mp.erfinv(x) / x


def far_normal_ratio(t):
    """Solve erfc(z) = c for a `c` so small that `1 - c` would round to 1."""
    w = mp.exp(t + mp.mpf(5.2))
    z = mp.findroot(lambda z: mp.log(mp.erfc(z) * (2 - mp.erfc(z))) + w, mp.sqrt(w))
    return mp.sqrt(2 / w) * z / mp.erf(z)


def stirling_error(t):
    x = 3 * (1 + t) / (1 - t)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def bessel_fits(n):
    """Return the fits for the Bessel functions of order 0 or 1."""

    def near_j(x):
        return (mp.besselj(n, x) / x**n - mp.mpf(0.5) ** n) / x**2

    def near_y(x):
        singular = 2 / mp.pi * (mp.log(x) * mp.besselj(n, x) - n / x)
        return (mp.bessely(n, x) - singular) / x**n

    def near_k(x):
        return (mp.besselk(n, x) + (-1) ** n * mp.log(x) * mp.besseli(n, x) - n / x) / x**n

    def far_i(t):
        x = 16 / (t + 1)
        return mp.besseli(n, x) * mp.exp(-x) * mp.sqrt(x)

    def far_k(t):
        x = 3 * (1 + t) / (1 - t)
        return mp.besselk(n, x) * mp.exp(x) * mp.sqrt(x)

    def amplitude(t):
        x = 6 * (1 + t) / (1 - t)
        wave = mp.besselj(n, x) + 1j * mp.bessely(n, x)
        return wave * mp.sqrt(x / 2) / mp.expj(x - (2 * n + 1) * mp.pi / 4)

    def centred(function):
        return lambda t: function(mp.sqrt(t + 8))

    near, far = (ZERO - 8, 8), (-0.2, 1 - ZERO)
    return {
        f"J{n}_NEAR": (
            f"(J{n}(x) / x**{n} - 2**-{n}) / x**2 in x**2 - 8",
            centred(near_j),
            near,
            0.02,
        ),
        f"Y{n}_NEAR": (
            f"Y{n}(x), less its singular terms, over x**{n}, in x**2 - 8",
            centred(near_y),
            near,
            0.05,
        ),
        f"HANKEL{n}_REAL": (
            f"sqrt(x / 2) (J{n} + i Y{n}) / exp(i (x - {2 * n + 1} pi / 4)) in (x - 6) / (x + 6)",
            lambda t: amplitude(t).real,
            far,
            0.2,
        ),
        f"HANKEL{n}_IMAG": ("its imaginary part", lambda t: amplitude(t).imag, far, 0.2),
        f"I{n}_FAR": (f"I{n}(x) exp(-x) sqrt(x) in 16 / x - 1", far_i, (ZERO - 1, 1), 0.1),
        f"K{n}_NEAR": (
            f"K{n}(x), less its singular terms, over x**{n}, in x**2",
            of_square(near_k),
            (ZERO, 1),
            0.05,
        ),
        f"K{n}_FAR": (f"K{n}(x) exp(x) sqrt(x) in (x - 3) / (x + 3)", far_k, (-0.5, 1 - ZERO), 0.3),
    }


DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)

# Name: what is approximated, the function, its range, the error allowed in ulps of 1.
FITS = {
    "EXP": ("(exp(r) - 1 - r) / r**2", lambda r: (mp.expm1(r) - r) / r**2, (-0.35, 0.351), 0.2),
    "LOG": (
        "(2 atanh(s) - 2 s) / s**3 in s**2",
        of_square(lambda s: (2 * mp.atanh(s) - 2 * s) / s**3),
        LOG_RANGE,
        2,
    ),
    "LOG_TAIL": (
        "(2 atanh(s) - 2 s - 2 s**3 / 3) / s**5 in s**2",
        of_square(lambda s: (2 * mp.atanh(s) - 2 * s - 2 * s**3 / 3) / s**5),
        LOG_RANGE,
        0.2,
    ),
    "SIN": (
        "(sin(r) - r) / r**3 in r**2",
        of_square(lambda r: (mp.sin(r) - r) / r**3),
        CIRCLE_RANGE,
        0.25,
    ),
    "COS": (
        "(cos(r) - 1) / r**2 in r**2",
        of_square(lambda r: (mp.cos(r) - 1) / r**2),
        CIRCLE_RANGE,
        0.1,
    ),
    "ATAN": (
        "(atan(t) - t) / t**3 in t**2",
        of_square(lambda t: (mp.atan(t) - t) / t**3),
        (ZERO, 1),
        0.2,
    ),
    "ERF": ("erf(x) / x - 1 in x**2", of_square(lambda x: mp.erf(x) / x - 1), (ZERO, 1), 0.1),
    "ERFC": ("erfc(x) exp(x**2) (1 + 2 x) in (x - 3) / (x + 3)", scaled_erfc, (-1, 0.81), 0.3),
    "RECIPROCAL_GAMMA": (
        "(1 / gamma(1 + t) - 1) / t",
        lambda t: (mp.rgamma(1 + t) - 1) / t,
        (ZERO, 1),
        0.1,
    ),
    "LOG_GAMMA": (
        "log(gamma(2 + t)) / (t (t + 1))",
        lambda t: mp.loggamma(2 + t) / (t * (t + 1)),
        (-1 + ZERO, 1.001),
        0.1,
    ),
    "NORMAL": (
        "sqrt(2) erfinv(x) / x in w - 3.125, where w = -log(1 - x**2)",
        lambda t: normal_quantile_ratio(t + 3.125),
        (-3.125 + ZERO, 3.125),
        2,
    ),
    "NORMAL_TAIL": (
        "the same in sqrt(w) - 4.6",
        lambda t: normal_quantile_ratio((t + mp.mpf(4.6)) ** 2),
        (-2.11, 2.1),
        8,
    ),
    "NORMAL_FAR": ("the same over sqrt(w), in log(w) - 5.2", far_normal_ratio, (-1.41, 1.42), 0.5),
    "DIGAMMA": (
        "digamma(x) / (x - its root) in x - 1.5",
        lambda t: mp.digamma(t + 1.5) / (t + 1.5 - DIGAMMA_ROOT),
        (-0.5, 0.5),
        0.2,
    ),
    "STIRLING_ERROR": (
        "x times the error of Stirling's formula for log(gamma(x)), in (x - 3) / (x + 3)",
        stirling_error,
        (-0.5, 1 - ZERO),
        0.1,
    ),
    **bessel_fits(0),
    **bessel_fits(1),
}


def fit(function, interval, tolerance):
    function = functools.cache(function)
    for length in range(2, 48):
        terms, error = mp.chebyfit(function, interval, length, error=True, asc=False)
        if error < tolerance:
            return [float(term) for term in terms]
    raise ArithmeticError("no polynomial is close enough")


def main():
    lines = [
        '"""Polynomials by item size, highest power first. Written by tools/fit_polynomials.py."""',
        "",
        "# fmt: off",
    ]
    for name, (meaning, function, interval, ulps) in FITS.items():
        lines += [f"# {meaning}", f"{name} = {{"]
        for size, epsilon in ((4, 2.0**-23), (8, 2.0**-52)):
            terms = [f"{term!r}," for term in fit(function, interval, ulps * epsilon)]
            rows = [" ".join(terms[at : at + 3]) for at in range(0, len(terms), 3)]
            lines += [f"    {size}: (", *(f"        {row}" for row in rows), "    ),"]
        lines.append("}")
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
