"""The derivative of each element-wise operation.

An operation has one rule for each operand, or None where its derivative is zero. A rule takes the
result's gradient `g`, and returns the operand's. The names of its other parameters say what it
reads: the operands `x`, `y` and `z`, or the result `out`. Only that is kept for the backward pass.

As in JAX, the gradient of a complex number a + bi is (d/da) - (d/db)i. So the rule of a function
that has a complex derivative multiplies by that, with no conjugate.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..._array.elementwise import call
from ..._array.operators import select as where
from ..._array.primitives import NoRuleError
from ..._graph.constants import unpack
from ..._graph.kinds.elementwise import Elementwise
from ..._numpy.ufuncs import conjugate, cos, cosh, exp, hypot, log, log1p, sign, sin, sinh

_LN2, _LN10, _ROOT_PI, _ROOT_TAU = math.log(2), math.log(10), math.pi**0.5, math.tau**0.5
_BERNOULLI = (7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6)
_SHIFT = 10

sqrt, digamma, expit = (partial(call, name) for name in ("sqrt", "digamma", "expit"))


def _missing(g: Any) -> Any:
    raise NoRuleError("for this operand")


def _is_complex(x: Any) -> bool:
    return x.dtype.kind == "c"


def _or_one(x: Any) -> Any:
    """Return a divisor for a place where a numerator of zero decides."""
    return where(x == 0, 1, x)


def _share(g: Any, wins: Any, ties: Any) -> Any:
    return where(wins, g, where(ties, g * 0.5, 0))


def _absolute(g: Any, x: Any) -> Any:
    return g * (conjugate(sign(x)) if _is_complex(x) else sign(x))


def _direction(g: Any, x: Any, out: Any) -> Any:
    """The sign of a complex number turns with it."""
    return (g * out).imag * 1j / where(x == 0, 1, x) * (x != 0)


def _power_base(g: Any, x: Any, y: Any) -> Any:
    if isinstance(y, np.generic):
        number = y.item()
        return g * (number * x ** (number - 1)) if number else g * 0
    return g * (y * x ** where((y == 0) & (x == 0), 1, y - 1))


def _lead(x: Any, y: Any) -> Any:
    """Return x - y, which is zero for equal infinities too."""
    return where((x == y) & (abs(x) == math.inf), 0, x - y)


def _arccosh(g: Any, x: Any) -> Any:
    return g / (sqrt(x - 1) * sqrt(x + 1))


def _trigamma(x: Any) -> Any:
    """Reflect to x >= 1/2, step up to where the asymptotic series is exact, and sum that."""
    is_low = x < 0.5
    z = where(is_low, 1 - x, x)
    steps: Any = sum(1 / ((z + k) * (z + k)) for k in range(_SHIFT))
    r = 1 / (z + _SHIFT)
    series: Any = 0.0
    for coefficient in _BERNOULLI:
        series = (series + coefficient) * (r * r)
    high = steps + r * (1 + 0.5 * r + series)
    turned = sin(math.pi * where(is_low, x - call("rint", x), 0.5))
    return where(is_low, (math.pi / turned) ** 2 - high, high)


def _exprel(g: Any, x: Any, out: Any) -> Any:
    is_near = abs(x) < 0.5
    near = where(is_near, x, 0)
    series: Any = 0.0
    for k in range(16, 0, -1):
        series = series * near + k / math.factorial(k + 1)
    return g * where(is_near, series, (exp(x) - out) / where(is_near, 1, x))


def _over_x(out: Any, x: Any) -> Any:
    """The Bessel functions of order one are x / 2 near zero."""
    return where(x == 0, 0.5, out / _or_one(x))


def _gamma_density(a: Any, x: Any) -> Any:
    return exp(call("xlogy", a - 1, x) - x - call("gammaln", a))


def _beta_density(a: Any, b: Any, x: Any) -> Any:
    return exp(call("xlogy", a - 1, x) + call("xlog1py", b - 1, -x) - call("betaln", a, b))


def _same(g: Any) -> Any:
    return g


_POWER = _power_base, lambda g, x, out: g * (out * log(_or_one(x)))
_REMAINDER = _same, lambda g, x, y, out: -g * call("rint", (x - out) / y)
_RULES: dict[str, tuple[Callable[..., Any] | None, ...]] = {
    "copy": (_same,),
    "positive": (_same,),
    "negative": (lambda g: -g,),
    "add": (_same, _same),
    "subtract": (_same, lambda g: -g),
    "multiply": (lambda g, y: g * y, lambda g, x: g * x),
    "divide": (lambda g, y: g / y, lambda g, y, out: -g * (out / y)),
    "remainder": _REMAINDER,
    "fmod": _REMAINDER,
    "ieee_remainder": _REMAINDER,
    "power": _POWER,
    "float_power": _POWER,
    "square": (lambda g, x: g * (2 * x),),
    "reciprocal": (lambda g, out: -g * (out * out),),
    "sqrt": (lambda g, out: g * (0.5 / out),),
    "cbrt": (lambda g, out: g / (3 * (out * out)),),
    "absolute": (_absolute,),
    "fabs": (_absolute,),
    "conjugate": (lambda g: conjugate(g),),
    "real": (_same,),
    "imag": (lambda g: g * -1j,),
    "make_complex": (lambda g: g.real, lambda g: -g.imag),
    "where": (None, lambda g, x: where(x, g, 0), lambda g, x: where(x, 0, g)),
    "maximum": (
        lambda g, x, y: _share(g, (x > y) | (x != x), x == y),
        lambda g, x, y: _share(g, (y > x) | (y != y), x == y),
    ),
    "minimum": (
        lambda g, x, y: _share(g, (x < y) | (x != x), x == y),
        lambda g, x, y: _share(g, (y < x) | (y != y), x == y),
    ),
    "fmax": (
        lambda g, x, y: _share(g, (x > y) | (y != y), x == y),
        lambda g, x, y: _share(g, (y > x) | (x != x), x == y),
    ),
    "fmin": (
        lambda g, x, y: _share(g, (x < y) | (y != y), x == y),
        lambda g, x, y: _share(g, (y < x) | (x != x), x == y),
    ),
    "copysign": (lambda g, x, out: g * (sign(x) * sign(out)), None),
    "nextafter": (_same, None),
    "ldexp": (lambda g, y: call("ldexp", g, y), None),
    "heaviside": (None, lambda g, x: where(x == 0, g, 0)),
    "deg2rad": (lambda g: g * (math.pi / 180),),
    "rad2deg": (lambda g: g * (180 / math.pi),),
    "hypot": (
        lambda g, x, out: g * (x / _or_one(out)),
        lambda g, y, out: g * (y / _or_one(out)),
    ),
    "exp": (lambda g, out: g * out,),
    "exp2": (lambda g, out: g * (out * _LN2),),
    "expm1": (lambda g, x: g * exp(x),),
    "log": (lambda g, x: g / x,),
    "log2": (lambda g, x: g / (x * _LN2),),
    "log10": (lambda g, x: g / (x * _LN10),),
    "log1p": (lambda g, x: g / (1 + x),),
    "logaddexp": (
        lambda g, x, y: g * expit(_lead(x, y)),
        lambda g, x, y: g * expit(_lead(y, x)),
    ),
    "logaddexp2": (
        lambda g, x, y: g * expit(_lead(x, y) * _LN2),
        lambda g, x, y: g * expit(_lead(y, x) * _LN2),
    ),
    "sin": (lambda g, x: g * cos(x),),
    "cos": (lambda g, x: -g * sin(x),),
    "tan": (lambda g, out: g * (1 + out * out),),
    "arcsin": (lambda g, x: g / (sqrt(1 - x) * sqrt(1 + x)),),
    "arccos": (lambda g, x: -g / (sqrt(1 - x) * sqrt(1 + x)),),
    "arctan": (lambda g, x: g / (1 + x * x),),
    "arctan2": (
        lambda g, x, y: g * (y / hypot(x, y) / hypot(x, y)),
        lambda g, x, y: -g * (x / hypot(x, y) / hypot(x, y)),
    ),
    "sinh": (lambda g, x: g * cosh(x),),
    "cosh": (lambda g, x: g * sinh(x),),
    "tanh": (lambda g, out: g * ((1 - out) * (1 + out)),),
    "arcsinh": (lambda g, x: g / (sqrt(1 + x * x) if _is_complex(x) else hypot(x, 1)),),
    "arccosh": (_arccosh,),
    "arctanh": (lambda g, x: g / ((1 - x) * (1 + x)),),
    "expit": (lambda g, out: g * (out * (1 - out)),),
    "log_expit": (lambda g, x: g * expit(-x),),
    "logit": (lambda g, x: g / (x * (1 - x)),),
    "exprel": (_exprel,),
    "erf": (lambda g, x: g * (exp(-x * x) * (2 / _ROOT_PI)),),
    "erfc": (lambda g, x: g * (exp(-x * x) * (-2 / _ROOT_PI)),),
    "erfcx": (lambda g, x, out: g * (2 * x * out - 2 / _ROOT_PI),),
    "erfinv": (lambda g, out: g * (exp(out * out) * (_ROOT_PI / 2)),),
    "erfcinv": (lambda g, out: g * (exp(out * out) * (-_ROOT_PI / 2)),),
    "ndtr": (lambda g, x: g * (exp(-0.5 * x * x) / _ROOT_TAU),),
    "log_ndtr": (lambda g, x: g * (2 / _ROOT_TAU) / call("erfcx", x * -(0.5**0.5)),),
    "ndtri": (lambda g, out: g * (exp(0.5 * out * out) * _ROOT_TAU),),
    "gamma": (lambda g, x, out: g * (out * digamma(x)),),
    "gammaln": (lambda g, x: g * digamma(x),),
    "digamma": (lambda g, x: g * _trigamma(x),),
    "beta": (
        lambda g, x, y, out: g * (out * (digamma(x) - digamma(x + y))),
        lambda g, x, y, out: g * (out * (digamma(y) - digamma(x + y))),
    ),
    "betaln": (
        lambda g, x, y: g * (digamma(x) - digamma(x + y)),
        lambda g, x, y: g * (digamma(y) - digamma(x + y)),
    ),
    "betainc": (_missing, _missing, lambda g, x, y, z: g * _beta_density(x, y, z)),
    "gammainc": (_missing, lambda g, x, y: g * _gamma_density(x, y)),
    "gammaincc": (_missing, lambda g, x, y: -g * _gamma_density(x, y)),
    "entr": (lambda g, x: -g * (log(x) + 1),),
    "xlogy": (lambda g, y: g * log(y), lambda g, x, y: g * (x / where((x == 0) & (y == 0), 1, y))),
    "xlog1py": (
        lambda g, y: g * log1p(y),
        lambda g, x, y: g * (x / where((x == 0) & (y == -1), 1, 1 + y)),
    ),
    "rel_entr": (lambda g, x, y: g * (log(x / y) + 1), lambda g, x, y: -g * (x / y)),
    "kl_div": (lambda g, x, y: g * log(x / y), lambda g, x, y: g * (1 - x / y)),
    "j0": (lambda g, x: -g * call("j1", x),),
    "j1": (lambda g, x, out: g * (call("j0", x) - _over_x(out, x)),),
    "y0": (lambda g, x: -g * call("y1", x),),
    "y1": (lambda g, x, out: g * (call("y0", x) - out / x),),
    "i0": (lambda g, x: g * call("i1", x),),
    "i1": (lambda g, x, out: g * (call("i0", x) - _over_x(out, x)),),
    "i0e": (lambda g, x, out: g * (call("i1e", x) - sign(x) * out),),
    "i1e": (lambda g, x, out: g * (call("i0e", x) - _over_x(out, x) - sign(x) * out),),
    "k0": (lambda g, x: -g * call("k1", x),),
    "k1": (lambda g, x, out: -g * (call("k0", x) + out / x),),
    **dict.fromkeys(("floor", "ceil", "trunc", "rint", "sign", "stop_gradient"), (None,)),
    "floor_divide": (None, None),
}
_LINEAR = frozenset({"copy", "positive", "negative", "add", "subtract", "multiply", "divide"})
INCOMPLETE = frozenset(name for name, rules in _RULES.items() if _missing in rules)


class Rule(NamedTuple):
    function: Callable[..., Any]
    reads: tuple[int, ...]
    """The operands that it takes after `g`, with -1 for the result."""


@cache
def rules_for(kind: Elementwise) -> list[Rule | None]:
    """Return the rule for each operand that is a node."""
    functions = _RULES[kind.name]
    if kind.name == "sign" and kind.dtype.kind == "c":
        functions = (_direction,)
    return [
        function and Rule(function, tuple("xyz".find(name) for name in _parameters(function)[1:]))
        for function, is_constant in zip(functions, kind.is_constant, strict=True)
        if not is_constant
    ]


@lru_cache(4096)
def constant_slopes(kind: Elementwise, constants: bytes) -> list[float] | None:
    """Return the slope by each operand that is a node, if they are the same numbers everywhere."""
    if kind.dtype.char not in "fd" or kind.name not in _LINEAR:
        return None
    operands = [
        None if is_node else unpack(constants, slot, dtype)
        for is_node, slot, dtype in kind.operands([True] * len(kind.is_constant))
    ] + [None]
    rules: Any = rules_for(kind)
    if any(operands[at] is None for rule in rules for at in rule.reads):
        return None
    with np.errstate(all="ignore"):
        return [float(x.function(1.0, *(operands[at] for at in x.reads))) for x in rules]


def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    return function.__code__.co_varnames[: function.__code__.co_argcount]
