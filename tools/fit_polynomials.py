"""Write the coefficients of the vector maths: python tools/fit_polynomials.py

Each is the lowest-degree Chebyshev interpolant whose error is under the stated share of an ulp.
"""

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
}


def fit(function, interval, tolerance):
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
