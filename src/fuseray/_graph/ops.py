"""The element-wise operations. Typing, every back end and the conformance test read these rows."""

from __future__ import annotations

import math
import operator
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._codegen.ir import BOOL, F32, F64, I32, DType, Value, greatest, least
from .._codegen.maths import (
    arithmetic,
    bessel,
    complexes,
    conversion,
    entropy,
    floats,
    incomplete,
    normal,
    special,
)
from .._codegen.maths import exponential as exps
from .._codegen.maths import trigonometric as trig
from .._codegen.maths.complexes import Complex

Lowering = Callable[..., Any]

# Where NumPy leaves a result to the processor, kernels give what x86-64 gives.
_IS_X86 = sysconfig.get_platform().endswith(("x86_64", "amd64"))


@dataclass(eq=False)
class Op:
    """One operation, with its code for each kind of operand.

    NumPy's function of the same name gives the dtypes, runs small work and is the oracle, unless
    `typing` is given. Booleans use the integer code unless they have their own.
    """

    name: str
    real: Lowering | None = None
    integer: Lowering | None = None
    complex: Lowering | None = None
    boolean: Lowering | None = None
    half: Lowering | None = None
    cost: int = 1
    """Roughly, in additions."""
    max_ulp: float = 0
    complex_ulp: float = 0
    """In units of the last place of the result's modulus."""
    typing: Callable[..., tuple[DType, ...]] | None = None
    """From the operands' dtypes or Python types to the dtypes of operands and result."""
    numpy: Callable[..., Any] | None = None
    numpy_varies: str = ""
    """The dtype codes for which NumPy's result for zeros depends on its loop or the processor."""
    loops: dict[Any, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.typing is None:
            self.numpy = getattr(np, self.name)

    def matches_numpy(self, dtype: DType) -> bool:
        """Tell whether NumPy always gives the bits of this code, for operands of a dtype."""
        bound = {"f": self.max_ulp, "c": self.complex_ulp}.get(dtype.kind, 0)
        return self.numpy is not None and not bound and dtype.char not in self.numpy_varies


def cast_matches_numpy(source: DType, target: DType) -> bool:
    """Tell whether NumPy always casts as kernels do, even floats that an integer cannot hold."""
    if source.kind not in "fc" or target.kind not in "iu":
        return True
    return _IS_X86 and (target.kind == "i" or target.itemsize < 4)


def _same(x: Any) -> Any:
    return x


def _never(x: Value) -> Value:
    return x.ne(x)


def _each_part(function: Lowering) -> Lowering:
    return lambda z: Complex(function(z.real), function(z.imag))


def _swapped(function: Lowering) -> Lowering:
    return lambda a, b: function(b, a)


def _negated(function: Lowering) -> Lowering:
    return lambda a, b: ~function(a, b)


def _logical(name: str, function: Lowering) -> Op:
    def lower(*operands: Any) -> Any:
        return function(*(conversion.convert(operand, BOOL) for operand in operands))

    return Op(name, lower, lower, lower, lower)


def _comparison(name: str, real: Lowering, complex_: Lowering) -> Op:
    return Op(name, real, real, complex_)


def _function(name: str, real: Lowering, cost: int, ulp: float, complex_ulp: float = 0) -> Op:
    complex_ = getattr(complexes, name) if complex_ulp else None
    return Op(name, real, complex=complex_, cost=cost, max_ulp=ulp, complex_ulp=complex_ulp)


def _as_real(*operands: Any) -> tuple[DType, ...]:
    """Type as SciPy does: float32 stays, and all else that is real becomes float64."""
    common = np.result_type(*(each() if isinstance(each, type) else each for each in operands))
    if common.kind == "c":
        raise TypeError(f"this function takes real numbers, not {common}")
    return (F32 if common == F32 else F64,) * (len(operands) + 1)


def _as_complex(*operands: Any) -> tuple[DType, ...]:
    part = _as_real(*operands)[0]
    return part, part, np.result_type(part, 1j)


def _as_part(operand: DType) -> tuple[DType, ...]:
    return operand, conversion.part_dtype(operand)


def _as_choice(condition: Any, *choices: Any) -> tuple[DType, ...]:
    common = np.result_type(*(each() if isinstance(each, type) else each for each in choices))
    return BOOL, common, common, common


def _special(name: str, real: Lowering, cost: int, ulp: float) -> Op:
    return Op(name, real, cost=cost, max_ulp=ulp, typing=_as_real)


def _scaled(factor: float) -> Lowering:
    return lambda x: x * factor


_select = conversion.select
_EXTREMES_VARY = "e" if _IS_X86 else "efd"
_ROWS = (
    Op("add", operator.add, operator.add, complexes.add),
    Op("subtract", operator.sub, operator.sub, complexes.subtract),
    Op("multiply", operator.mul, operator.mul, complexes.multiply, complex_ulp=3),
    Op("divide", operator.truediv, complex=complexes.divide, cost=3, complex_ulp=4),
    Op("floor_divide", arithmetic.floor_divide, arithmetic.integer_floor_divide, cost=16),
    Op("remainder", arithmetic.remainder, arithmetic.integer_remainder, cost=16),
    Op("fmod", arithmetic.fmod, arithmetic.integer_fmod, cost=16),
    Op(
        "power",
        exps.power,
        arithmetic.integer_power,
        complexes.power,
        cost=40,
        max_ulp=2,
        complex_ulp=8,
    ),
    Op("float_power", exps.power, complex=complexes.power, cost=40, max_ulp=2, complex_ulp=8),
    Op("negative", operator.neg, operator.neg, complexes.negative),
    Op("positive", _same, _same, _same),
    Op("absolute", abs, abs, complexes.absolute, complex_ulp=2),
    Op("fabs", abs),
    Op("sign", arithmetic.sign, arithmetic.integer_sign, complexes.sign, complex_ulp=3),
    Op("conjugate", _same, _same, complexes.conjugate),
    Op(
        "square",
        lambda x: x * x,
        lambda x: x * x,
        lambda z: complexes.multiply(z, z),
        complex_ulp=3,
    ),
    Op(
        "reciprocal",
        lambda x: 1 / x,
        arithmetic.integer_reciprocal,
        complexes.reciprocal,
        numpy_varies=np.typecodes["AllInteger"],
        cost=3,
        complex_ulp=4,
    ),
    Op("maximum", arithmetic.maximum, greatest, complexes.maximum, numpy_varies=_EXTREMES_VARY),
    Op("minimum", arithmetic.minimum, least, complexes.minimum, numpy_varies=_EXTREMES_VARY),
    Op("fmax", arithmetic.fmax, greatest, complexes.fmax, numpy_varies="efd"),
    Op("fmin", arithmetic.fmin, least, complexes.fmin, numpy_varies="efd"),
    Op("floor", floats.floor, _same),
    Op("ceil", floats.ceil, _same),
    Op("trunc", floats.trunc, _same),
    Op("rint", floats.rint, complex=_each_part(floats.rint)),
    Op("copysign", floats.copysign),
    Op("nextafter", arithmetic.nextafter, half=conversion.half_nextafter, cost=4, numpy_varies="e"),
    Op("ldexp", floats.ldexp, cost=10),
    Op("heaviside", arithmetic.heaviside),
    Op("deg2rad", _scaled(math.pi / 180), max_ulp=1.5),
    Op("rad2deg", _scaled(180 / math.pi), max_ulp=1.5),
    Op("signbit", floats.signbit),
    Op("isnan", floats.isnan, _never, complexes.isnan),
    Op("isinf", floats.isinf, _never, complexes.is_infinite),
    Op("isfinite", floats.isfinite, lambda x: x.eq(x), complexes.is_finite),
    _comparison("equal", arithmetic.equal, complexes.equal),
    _comparison("not_equal", _negated(arithmetic.equal), _negated(complexes.equal)),
    _comparison("less", arithmetic.less, complexes.less),
    _comparison("less_equal", arithmetic.less_equal, complexes.less_equal),
    _comparison("greater", _swapped(arithmetic.less), _swapped(complexes.less)),
    _comparison("greater_equal", _swapped(arithmetic.less_equal), _swapped(complexes.less_equal)),
    _logical("logical_and", operator.and_),
    _logical("logical_or", operator.or_),
    _logical("logical_xor", operator.xor),
    _logical("logical_not", operator.invert),
    Op("bitwise_and", integer=operator.and_, boolean=operator.and_),
    Op("bitwise_or", integer=operator.or_, boolean=operator.or_),
    Op("bitwise_xor", integer=operator.xor, boolean=operator.xor),
    Op("invert", integer=operator.invert, boolean=operator.invert),
    Op("left_shift", integer=arithmetic.left_shift),
    Op("right_shift", integer=arithmetic.right_shift),
    Op("gcd", integer=arithmetic.gcd, cost=100),
    Op("lcm", integer=arithmetic.lcm, cost=120),
    Op("bitwise_count", integer=arithmetic.bit_count, cost=4),
    Op("sqrt", floats.sqrt, complex=complexes.sqrt, cost=3, complex_ulp=3),
    _function("cbrt", exps.cbrt, 30, 1),
    _function("hypot", floats.hypot, 10, 1.5),
    _function("exp", exps.exp, 12, 2, 5),
    _function("exp2", exps.exp2, 12, 1.5, 5),
    _function("expm1", exps.expm1, 16, 2, 6),
    _function("log", exps.log, 14, 1.5, 4),
    _function("log2", exps.log2, 20, 1.5, 5),
    _function("log10", exps.log10, 20, 1.5, 5),
    _function("log1p", exps.log1p, 18, 2, 4),
    _function("logaddexp", exps.logaddexp, 32, 4),
    _function("logaddexp2", exps.logaddexp2, 32, 4),
    _function("sin", trig.sin, 20, 2.5, 6),
    _function("cos", trig.cos, 20, 2.5, 6),
    _function("tan", trig.tan, 20, 4, 12),
    _function("arcsin", trig.arcsin, 24, 3, 6),
    _function("arccos", trig.arccos, 24, 3, 6),
    _function("arctan", trig.arctan, 20, 2.5, 6),
    _function("arctan2", trig.arctan2, 20, 2.5),
    _function("sinh", exps.sinh, 30, 3, 6),
    _function("cosh", exps.cosh, 16, 2, 6),
    _function("tanh", exps.tanh, 20, 3, 12),
    _function("arcsinh", exps.arcsinh, 26, 3, 6),
    _function("arccosh", exps.arccosh, 26, 3, 6),
    _function("arctanh", exps.arctanh, 22, 3, 6),
    _special("expit", special.expit, 16, 4),
    _special("erf", special.erf, 40, 2),
    _special("erfc", special.erfc, 40, 6),
    _special("gamma", special.gamma, 120, 10),
    _special("gammaln", special.gammaln, 120, 8),
    _special("digamma", special.digamma, 80, 8),
    _special("erfcx", special.erfcx, 40, 6),
    _special("exprel", special.exprel, 20, 4),
    _special("log_expit", special.log_expit, 32, 4),
    _special("logit", special.logit, 36, 4),
    _special("ndtr", normal.ndtr, 44, 8),
    _special("log_ndtr", normal.log_ndtr, 70, 8),
    _special("ndtri", normal.ndtri, 40, 8),
    _special("erfinv", normal.erfinv, 40, 8),
    _special("erfcinv", normal.erfcinv, 40, 8),
    _special("entr", entropy.entr, 16, 3),
    _special("xlogy", entropy.xlogy, 16, 3),
    _special("xlog1py", entropy.xlog1py, 20, 4),
    _special("rel_entr", entropy.rel_entr, 36, 6),
    _special("kl_div", entropy.kl_div, 50, 24),
    *(_special(name, function, 90, 12) for name, function in bessel.FUNCTIONS.items()),
    _special("beta", incomplete.beta, 250, 12),
    _special("betaln", incomplete.betaln, 250, 12),
    _special("betainc", incomplete.betainc, 800, 64),
    _special("gammainc", incomplete.gammainc, 600, 64),
    _special("gammaincc", incomplete.gammaincc, 600, 64),
    _special("ieee_remainder", lambda a, b: floats.libm("remainder", a, b), 30, 0),
    Op(
        "exponent",
        lambda x: floats.frexp(x)[1],
        cost=6,
        typing=lambda x: (x, I32),
        numpy=lambda x: np.frexp(x)[1],
    ),
    Op(
        "sort_key",
        arithmetic.float_sort_key,
        arithmetic.integer_sort_key,
        half=lambda x: arithmetic.sort_key_from_bits(x, conversion.to_half(x)),
        cost=3,
        typing=lambda x: (x, np.dtype(f"u{x.itemsize}")),
    ),
    Op(
        "normal_from_bits",
        integer=special.normal_from_bits,
        cost=24,
        max_ulp=12,
        typing=lambda x: (x, np.dtype(f"f{x.itemsize}")),
    ),
    Op("make_complex", Complex, typing=_as_complex),
    Op("real", complex=lambda z: z.real, typing=_as_part, numpy=lambda z: z.real.copy()),
    Op("imag", complex=lambda z: z.imag, typing=_as_part, numpy=lambda z: z.imag.copy()),
    Op("where", _select, _select, _select, _select, typing=_as_choice, numpy=np.where),
    Op("copy", _same, _same, _same, _same, typing=lambda x: (x, x), numpy=np.copy),
)
OPS = {op.name: op for op in _ROWS}
STOP_GRADIENT = replace(OPS["copy"], name="stop_gradient", loops={})
"""A copy that `grad` takes for a constant."""

OPERATORS: dict[Any, str] = {
    operator.add: "add", operator.sub: "subtract", operator.mul: "multiply",
    operator.truediv: "divide", operator.floordiv: "floor_divide", operator.mod: "remainder",
    operator.pow: "power", operator.lshift: "left_shift", operator.rshift: "right_shift",
    operator.and_: "bitwise_and", operator.or_: "bitwise_or", operator.xor: "bitwise_xor",
    operator.neg: "negative", operator.pos: "positive", operator.invert: "invert",
    operator.not_: "logical_not", operator.eq: "equal", operator.ne: "not_equal",
    operator.lt: "less", operator.le: "less_equal", operator.gt: "greater",
    operator.ge: "greater_equal",
}  # fmt: skip

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    OPERATORS[each]: each
    for each in (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
}
