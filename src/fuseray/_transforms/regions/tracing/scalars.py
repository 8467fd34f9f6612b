"""Operations on single numbers: Python's own rules for Python's, and the op table for NumPy's.

Wherever Python would raise, or an integer would outgrow 64 bits, a guard leaves it to Python.
"""

from __future__ import annotations

import cmath
import functools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...._codegen.ir import BOOL, F32, F64, I64, DType, Value, where
from ...._codegen.maths import complexes, floats
from ...._codegen.maths.complexes import Complex, Number
from ...._codegen.maths.conversion import convert, part_dtype
from ...._graph.elementwise_rules import integer_range, rewrite
from ...._graph.ops import COMPARISONS, OPERATORS, OPS
from ...._graph.typed_ops import Loop, resolve
from ..native.inputs import NUMBER_TYPES
from .machine import Machine, refuse
from .sizes import LEAST, MOST, Index, Size, highest, lowest
from .values import PYTHON_NUMBERS, Array, Scalar, describe, is_constant, is_number, type_of

_EXACT_IN_FLOATS = 2**53
_TOO_LARGE = "an integer does not fit in 64 bits"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: function for function, name in OPERATORS.items()
} | {"absolute": abs}


def dtype_of(value: Any) -> DType:
    return value.dtype if type(value) is Array else np.dtype(type_of(value))


def typing_of(value: Any) -> Any:
    """Return what NumPy types an operand by: a dtype, or the type of a Python number."""
    return type_of(value) if type_of(value) in (int, float, complex) else dtype_of(value)


def is_integer(value: Any) -> bool:
    return issubclass(type_of(value), int | np.integer) and type_of(value) is not bool


def natural(m: Machine, value: Any) -> Number:
    """Return a number in the IR, with the dtype of its own type."""
    if type(value) is Scalar:
        return value.number
    if type(value) is Size:
        return m.integer(value)
    if not is_number(value) or type(value) not in (*NUMBER_TYPES, int, bool):
        refuse(f"it needs a number, and has {describe(value)}")
    if type(value) is int and not LEAST <= value <= MOST:
        refuse(_TOO_LARGE)
    dtype = dtype_of(value)
    if dtype.kind == "c":
        return Complex(
            *(m.builder.constant(n, part_dtype(dtype)) for n in (value.real, value.imag))
        )
    return m.builder.constant(value, dtype)


def real(m: Machine, value: Any, dtype: DType = F64) -> Value:
    number = natural(m, value)
    if isinstance(number, Complex):
        refuse("it needs a real number, and has a complex one")
    return number.to(dtype)


def require_within(m: Machine, size: Index, least: int, most: int, what: str) -> None:
    if isinstance(size, int):
        m.require(min(size - least, most - size), what)
    elif lowest(size) < least or highest(size) > most:
        m.guard((m.integer(size) >= max(least, LEAST)) & (m.integer(size) <= min(most, MOST)))


def number_as(m: Machine, value: Any, dtype: DType) -> Number:
    """Convert an operand. A Python integer has to fit."""
    if type_of(value) is int and dtype.kind in "iu":
        require_within(m, value, *integer_range(dtype), f"an integer does not fit in {dtype}")
    if type(value) is int and dtype.kind in "iuf" and abs(value) < 2**64:
        return m.builder.constant(value, dtype)
    number = natural(m, value)
    if type_of(value) is int and dtype.kind in "fc":
        number = convert(number, F64)  # NumPy goes by way of a Python float.
    return convert(number, dtype)


def to_index(m: Machine, value: Any) -> Index:
    """Return any integer or boolean as a Python integer."""
    if type(value) in (int, Size):
        return value
    if not issubclass(type_of(value), int | np.integer | np.bool_):
        refuse(f"it needs an integer, and has {describe(value)}")
    if type(value) is not Scalar:
        return int(value) if is_constant(value) else refuse(_TOO_LARGE)
    number, dtype = real(m, value, I64), dtype_of(value)
    least, most = (0, 1) if dtype == BOOL else integer_range(dtype)
    if most > MOST:
        m.guard(number >= 0)
    return m.atom(number, least, min(most, MOST), m.examples.get(value.number))  # type: ignore[arg-type]


def to_length(m: Machine, value: Any) -> Index:
    """Return an integer that is small enough for sums of such to need no checks."""
    if not is_integer(value):
        refuse(f"it needs an integer, and has {describe(value)}")
    size, limit = to_index(m, value), 2**48
    if isinstance(size, int) and abs(size) > 2**61:
        refuse(_TOO_LARGE)
    if isinstance(size, Size) and (lowest(size) < -limit or highest(size) > limit):
        require_within(m, size, -limit, limit, _TOO_LARGE)
        # Under a new name, since the old one's bounds hold before the guard too.
        renamed = m.integer(size) | 0
        return m.derived(renamed, int, size, bounds=(max(lowest(size), -limit), limit))
    return size


def truth(m: Machine, value: Any) -> Value:
    result = convert(natural(m, value), BOOL)
    assert isinstance(result, Value)
    return result


def typed_loop(name: str, operands: Sequence[Any]) -> tuple[Loop, Sequence[Any]]:
    try:
        loop = resolve(OPS[name], tuple(map(typing_of, operands)))
        loop, operands = rewrite(loop, operands)
    except (TypeError, ValueError) as error:
        refuse(f"NumPy would raise: {error}")
    if any(each.type not in NUMBER_TYPES for each in (*loop.inputs, loop.dtype)):
        refuse("it computes in float16")
    if name in COMPARISONS and Size in map(type, operands) and loop.inputs[0].kind in "iu":
        # A Python integer is compared by its value, whether or not the other's dtype holds it.
        loop = resolve(OPS[name], tuple(map(dtype_of, operands)))
    return loop, operands


def loop_operand(m: Machine, loop: Loop, at: int, value: Any) -> Number:
    """Return a scalar as the loop takes it."""
    if loop.op.name == "power" and at == 1 and loop.dtype.kind == "i":
        m.require(to_index(m, value), "an integer is raised to a negative power")
    is_weak = isinstance(loop.given[at], type)
    return number_as(m, value, loop.inputs[at]) if is_weak else natural(m, value)


def numpy_operation(m: Machine, name: str, *operands: Any) -> Scalar:
    loop, given = typed_loop(name, operands)
    numbers = [loop_operand(m, loop, at, each) for at, each in enumerate(given)]
    return Scalar(loop.dtype.type, loop(*numbers))


def operate(m: Machine, name: str, *operands: Any) -> Any:
    """Apply one of Python's operators, by the name of its ufunc."""
    if all(map(is_constant, operands)):
        return _folded(name, operands)
    types = list(map(type_of, operands))
    if not all(map(is_number, operands)):
        refuse(f"it has an operator on {' and '.join(map(describe, operands))}")
    if m.is_own and not all(each in PYTHON_NUMBERS for each in types):
        return numpy_operation(m, name, *operands)
    if types[0] is complex and types[-1] is np.float64:
        # NumPy's float64 is a Python float, so a complex number takes it for one.
        types[-1] = float
    if not all(each in PYTHON_NUMBERS for each in types):
        return _numpy_operator(m, name, operands)
    if complex in types:
        return _complex_operation(m, name, operands)
    if float in types:
        return _float_operation(m, name, operands)
    if name.startswith("bitwise") and set(types) == {bool}:
        return Scalar(bool, _FUNCTIONS[name](*(truth(m, each) for each in operands)))
    return _integer_operation(m, name, *(to_index(m, each) for each in operands))


def _folded(name: str, operands: Sequence[Any]) -> Any:
    is_integral = all(type(each) in (int, bool) for each in operands)
    if name in ("power", "left_shift") and is_integral and abs(operands[1]) > 64:
        refuse(_TOO_LARGE)
    is_repeat = name == "multiply" and not all(map(is_number, operands))
    if is_repeat and any(type(each) is int and each > 64 for each in operands):
        refuse("it repeats a sequence many times")
    try:
        with np.errstate(all="ignore"):
            return _FUNCTIONS[name](*operands)
    except (ArithmeticError, TypeError, ValueError) as error:
        refuse(f"Python would raise: {error}")


def _numpy_operator(m: Machine, name: str, operands: Sequence[Any]) -> Scalar:
    """NumPy's operators on scalars round as C does, where its ufuncs have code of their own."""
    if name in ("power", "multiply"):
        dtype = np.result_type(*(each() if isinstance(each, type) else each
                                 for each in map(typing_of, operands)))  # fmt: skip
        if name == "power" and dtype in (F32, F64):
            base, exponent = (number_as(m, each, dtype) for each in operands)
            assert isinstance(base, Value) and isinstance(exponent, Value)
            return Scalar(dtype.type, _power(base, exponent))
        if name == "multiply" and dtype.kind == "c":
            return Scalar(dtype.type, _product(*(number_as(m, e, dtype) for e in operands)))
    return numpy_operation(m, name, *operands)


def _power(base: Value, exponent: Value) -> Value:
    return base * base if exponent.equals_constant(2) else floats.libm("pow", base, exponent)


def _product(a: Any, b: Any) -> Complex:
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _quotient(a: Any, b: Any) -> Complex:
    """Divide by Smith's method, in the steps of CPython's."""
    is_wide = abs(b.real) >= abs(b.imag)
    large, small = where(is_wide, b.real, b.imag), where(is_wide, b.imag, b.real)
    ratio = small / large
    real = where(is_wide, a.real + a.imag * ratio, a.real * ratio + a.imag)
    imag = where(is_wide, a.imag - a.real * ratio, a.imag * ratio - a.real)
    return Complex(real / (large + small * ratio), imag / (large + small * ratio))


def _complex_operation(m: Machine, name: str, operands: Sequence[Any]) -> Scalar:
    numbers: list[Any] = [number_as(m, each, np.dtype(complex)) for each in operands]
    if name == "absolute":
        return Scalar(float, _checked(m, floats.libm("hypot", *numbers[0])))
    if name in ("equal", "not_equal"):
        return Scalar(bool, numpy_operation(m, name, *operands).number)
    if name == "power" and type(operands[1]) is int and 0 < operands[1] <= 100:
        result, square = Complex(real(m, 1), real(m, 0)), numbers[0]
        for bit in reversed(f"{operands[1]:b}"):
            result = _product(result, square) if bit == "1" else result
            square = _product(square, square)
    elif name == "divide" and (
        sys.version_info < (3, 14) or set(map(type_of, operands)) == {complex}
    ):
        result = _quotient(*numbers)
    elif name == "multiply":
        result = _product(*numbers)
    elif name in ("add", "subtract", "negative"):
        result = getattr(complexes, name)(*numbers)
    else:
        refuse(f"it has {name} of Python's complex numbers")
    # Versions of Python differ in what they make of infinities.
    m.guard(complexes.is_finite(result))
    return Scalar(complex, result)


def _checked(m: Machine, result: Value) -> Value:
    """Python may raise in place of giving an infinity or NaN."""
    m.guard(floats.isfinite(result))
    return result


def _float_operation(m: Machine, name: str, operands: Sequence[Any]) -> Scalar:
    numbers = [real(m, each) for each in operands]
    if name in COMPARISONS:
        for each in operands:
            if type_of(each) is int:
                require_within(m, each, -_EXACT_IN_FLOATS, _EXACT_IN_FLOATS, _TOO_LARGE)
        return Scalar(bool, resolve(OPS[name], (F64, F64))(*numbers))
    if name == "power":
        return Scalar(float, _checked(m, _power(*numbers)))
    if OPS[name].real is None:
        refuse(f"Python would raise: {name} of floats")
    divides = name in ("divide", "floor_divide", "remainder")
    if divides and not (is_constant(operands[1]) and operands[1]):
        m.guard(numbers[1].ne(0))
    return Scalar(float, resolve(OPS[name], (F64,) * len(numbers))(*numbers))


def _fits(size: Index) -> bool:
    return lowest(size) >= LEAST and highest(size) <= MOST


def _integer_operation(m: Machine, name: str, a: Index, b: Index = 0) -> Any:
    x, y = real(m, a, I64), real(m, b, I64)
    if name in COMPARISONS:
        return _integer_comparison(m, name, a, b)
    if name in ("positive", "invert"):
        return a if name == "positive" else -1 - a
    if name in ("negative", "absolute"):
        negated = _integer_operation(m, "subtract", 0, a)
        return negated if name == "negative" else m.larger(m.larger(a, negated), 0)
    if name in ("add", "subtract"):
        if _fits(exact := _FUNCTIONS[name](a, b)):
            return exact
        total = _FUNCTIONS[name](x, y)
        m.guard(((x ^ total) & ((y ^ total) if name == "add" else (x ^ y))) >= 0)
        return m.derived(total, _FUNCTIONS[name], a, b)
    if name == "multiply":
        if max(-lowest(a), highest(a)) * max(-lowest(b), highest(b)) <= MOST:
            return m.times(a, b)
        if isinstance(a, int) or isinstance(b, int):
            limit = MOST // abs(a if isinstance(a, int) else b)  # type: ignore[arg-type]
            require_within(m, b if isinstance(a, int) else a, -limit, limit, _TOO_LARGE)
        else:
            m.guard(abs(x.to(F64) * y.to(F64)) < 0.999 * 2.0**63)
        return m.derived(x * y, operator.mul, a, b)
    if name == "divide":
        for each in (a, b):
            require_within(m, each, -_EXACT_IN_FLOATS, _EXACT_IN_FLOATS, _TOO_LARGE)
        return _float_operation(m, name, (a, b))
    if name in ("floor_divide", "remainder"):
        return _integer_division(m, name, a, b)
    if name == "power":
        return _integer_power(m, a, b)
    if name in ("left_shift", "right_shift"):
        require_within(m, b, 0, 63, "it shifts by too much")
        shifted = _FUNCTIONS[name](x, y)
        if name == "left_shift" and (highest(b) > 63 or not _fits(a * 2 ** max(highest(b), 0))):
            m.guard((shifted >> y).eq(x))
        return m.derived(shifted, lambda n, by: _FUNCTIONS[name](n, min(max(by, 0), 63)), a, b)
    masks = [highest(each) for each in (a, b) if lowest(each) >= 0]
    bounds = LEAST, MOST
    if masks and (name == "bitwise_and" or len(masks) == 2):
        bounds = 0, min(masks) if name == "bitwise_and" else 2 ** max(masks).bit_length() - 1
    return m.derived(_FUNCTIONS[name](x, y), _FUNCTIONS[name], a, b, bounds=bounds)


def _integer_comparison(m: Machine, name: str, a: Index, b: Index) -> Any:
    difference = a - b
    signs = [
        sign for sign, opposite in ((-1, difference), (1, -difference)) if not m.knows(opposite)
    ] + [0] * (not m.knows(difference - 1) and not m.knows(-difference - 1))
    if len(outcomes := {COMPARISONS[name](sign, 0) for sign in signs}) == 1:
        return outcomes.pop()
    return Scalar(bool, resolve(OPS[name], (I64, I64))(m.integer(a), m.integer(b)))


def _integer_division(m: Machine, name: str, a: Index, b: Index) -> Index:
    x, y = m.integer(a), m.integer(b)
    is_positive = m.assume(b - 1, "positive divisor") if lowest(b) > LEAST else False
    if not is_positive:
        m.guard(y.ne(0) & (x.ne(LEAST) | y.ne(-1)))
    result: Any
    if isinstance(b, int) and b > 0 and b.bit_count() == 1:
        result = x & (b - 1) if name == "remainder" else x >> (b.bit_length() - 1)
    else:
        result = resolve(OPS[name], (I64, I64))(x, y)
    most = max(-lowest(a), highest(a))
    bounds = (0 if is_positive and lowest(a) >= 0 else -most, most)
    if name == "remainder":
        bounds = min(lowest(b), 0), max(highest(b) - 1, 0)
    size = m.derived(result, _FUNCTIONS[name], a, b, bounds=bounds)
    if is_positive and name == "remainder":
        m.learn(size)
        m.learn(b - 1 - size)
    return size


def _integer_power(m: Machine, base: Index, exponent: Index) -> Any:
    if isinstance(exponent, int) and 0 <= exponent <= 4:
        multiply = functools.partial(_integer_operation, m, "multiply")
        return functools.reduce(multiply, [base] * exponent, 1)
    m.require(exponent, "an integer is raised to a negative power")
    m.guard(abs(floats.libm("pow", real(m, base), real(m, exponent))) < 2.0**62)
    result = resolve(OPS["power"], (I64, I64))(m.integer(base), m.integer(exponent))
    assert isinstance(result, Value)
    return m.atom(result)


def to_int(m: Machine, value: Any, rounding: Callable[[Value], Value] = floats.trunc) -> Index:
    if dtype_of(value).kind in "biu":
        return to_index(m, value)
    rounded = rounding(real(m, value))
    m.guard(abs(rounded) < 2.0**63)
    return m.atom(rounded.to(I64))


def stored_as(m: Machine, value: Any, dtype: DType) -> Number:
    """Convert a number as assigning it to an element does, where NumPy may refuse."""
    own = dtype_of(value) if is_number(value) else refuse(f"it stores {describe(value)}")
    if own.kind == "c" and dtype.kind not in "cb":
        refuse("it stores a complex number in a real array")
    if dtype.kind in "iu" and (type_of(value) is int or not np.can_cast(own, dtype)):
        return number_as(m, to_int(m, value), dtype)
    return number_as(m, value, dtype)


def extreme(m: Machine, a: Any, b: Any, is_b: Value) -> Any:
    """Return the one of two numbers of one type that Python's `min` or `max` has chosen."""
    first, second = natural(m, a), natural(m, b)
    if not (isinstance(first, Value) and isinstance(second, Value)):
        refuse("it takes the `min` or `max` of complex numbers")
    return Scalar(type_of(a), where(is_b, second, first))


_LIBM = "sin cos tan asin acos atan sinh cosh tanh exp log log2 log10 expm1 erf erfc atan2 pow fmod"
_EXACT = {"sqrt": floats.sqrt, "fabs": abs, "copysign": floats.copysign}
_ANGLES = {"radians": math.pi / 180, "degrees": 180 / math.pi}
_ROUNDINGS = {math.floor: floats.floor, math.ceil: floats.ceil, math.trunc: floats.trunc}
_TESTS = {math.isnan: floats.isnan, math.isinf: floats.isinf, math.isfinite: floats.isfinite}
_TWO_OPERANDS = ("atan2", "pow", "fmod", "copysign")


def math_function(m: Machine, function: Any, args: Sequence[Any]) -> Any:
    """Call a function of `math`, or return None. As in Python, they are the C library's."""
    name = function.__name__
    if len(args) != 1 + (name in _TWO_OPERANDS) or not all(map(is_number, args)):
        return None
    if function is cmath.exp:
        power: Any = number_as(m, args[0], np.dtype(complex))
        m.guard((abs(power.real) < 700) & floats.isfinite(power.imag))
        size = floats.libm("exp", power.real)
        return Scalar(
            complex, Complex(*(size * floats.libm(e, power.imag) for e in ("cos", "sin")))
        )
    if function is not getattr(math, name, None):
        return None
    if function in _ROUNDINGS:
        return to_int(m, args[0], _ROUNDINGS[function])
    numbers = [real(m, each) for each in args]
    if function in _TESTS:
        return Scalar(bool, _TESTS[function](*numbers))
    if name in _ANGLES:
        return Scalar(float, numbers[0] * _ANGLES[name])
    if name in _EXACT:
        return Scalar(float, _checked(m, _EXACT[name](*numbers)))  # type: ignore[operator]
    if name in _LIBM.split():
        return Scalar(float, _checked(m, floats.libm(name, *numbers)))
    return None
