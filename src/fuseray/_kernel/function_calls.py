"""Decide what a call in a kernel means. The first row that fits applies.

shared(8, int)        a function of `fuseray.lang`   intrinsics.py
print(x), time()      it could not run at each call  refused
helper(x)             the user's Python function     inlined
len(TABLE)            all arguments are constants    called now, and the result compiled in
np.clip(x, 0, 1)      NumPy's or fuseray's function  numpy_functions.py
int(x), math.sin(x)   Python's own function          here
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._codegen.ir import greatest
from .._graph.ops import OPERATORS, OPS
from .assumptions import package_of
from .context import Context, Span
from .intrinsics import Intrinsics
from .memory import ArrayTuple, Memory, Private, is_constant
from .numpy_functions import NumpyFunctions
from .values import Typed, check_count, describe, python_int

_MATH_NAMES = {
    "asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "asinh": "arcsinh",
    "acosh": "arccosh", "atanh": "arctanh", "pow": "power", "lgamma": "gammaln",
    "radians": "deg2rad", "degrees": "rad2deg", "remainder": "ieee_remainder",
}  # fmt: skip
_CALLABLES = OPERATORS | {abs: "absolute", pow: "power"}


def _is_dtype(function: Any) -> bool:
    return isinstance(function, np.dtype) or (
        isinstance(function, type) and issubclass(function, np.generic)
    )


def _must_run_each_time(function: Any) -> bool:
    """Tell whether this prints, reads a clock or draws random numbers."""
    owners = function, type(getattr(function, "__self__", None))
    homes = {part for each in owners for part in str(getattr(each, "__module__", "")).split(".")}
    return function is print or bool(homes & {"random", "_random", "time"})


class Calls:
    def __init__(self, context: Context, inline: Callable[..., Any]) -> None:
        self.context, self.numbers = context, context.numbers
        self.intrinsics = Intrinsics(context, self.call)
        self.inline, self.numpy = inline, NumpyFunctions(context.numbers)

    def call(self, function: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
        name = getattr(function, "__name__", "")
        if hasattr(function, "intrinsic"):
            return self.intrinsics.emit(function, args, options)
        if _must_run_each_time(function):
            raise TypeError(
                f"{name} cannot be called in a kernel, as it would run only once, when the kernel "
                "is compiled; pass values in and out as arrays"
            )
        if function is range:
            check_count(name, args, 1, 2, 3)
            return self.context.span(*{1: (0, *args, 1), 2: (*args, 1)}.get(len(args), args))
        is_library = self.is_library(function)
        if inspect.isfunction(function) and not is_library:
            return self.inline(function, args, options)
        # fuseray's own functions would give an array, and NumPy's ufuncs other bits.
        is_compiled = self.numpy.is_ufunc(function) or (
            package_of(function) == "fuseray" and self.numpy.is_composed(name)
        )
        if is_constant((*args, *options.values())) and not is_compiled:
            function = function.type if isinstance(function, np.dtype) else function
            found = self.context.assumptions.call(function, tuple(args), options)
            return found[()] if isinstance(found, np.ndarray) and not found.ndim else found
        if inspect.ismethod(function) and not self.is_library(function.__func__):
            return self.call(function.__func__, (function.__self__, *args), options)
        if is_library and not _is_dtype(function):
            return self.numpy.call(function, args, options)
        if options:
            raise TypeError(f"{name} takes no keywords in a kernel")
        if function in _CALLABLES:
            return self.apply(_CALLABLES[function], *args)
        if _is_dtype(function) or function in (bool, int, float):
            check_count("a cast", args, 1)
            return self.conversion(function, *args)
        if getattr(math, name, None) is function:
            return self.from_math(name, args)
        return self.built_in(function, args)

    def is_library(self, function: Any) -> bool:
        """Tell whether this is array code. Only fuseray's own kernels have helpers in fuseray."""
        package = package_of(function)
        if package == "fuseray" and inspect.isfunction(function):
            return (
                self.numpy.is_composed(function.__name__) or self.context.assumptions.in_user_code
            )
        return package in ("numpy", "scipy", "fuseray") or isinstance(function, np.ufunc)

    def apply(self, name: str, *operands: Any) -> Typed:
        op = OPS[name]
        takes = len(inspect.signature(op.real).parameters) if op.real else len(operands)
        check_count(name, operands, getattr(op.numpy, "nin", takes))
        return self.numbers.apply(name, *operands)

    def rounded(self, name: str, value: Any) -> Typed:
        """Round to a Python integer. One that is whole already would lose digits as a float."""
        is_whole = self.numbers.typed(value).dtype.kind in "biu"
        return self.conversion(int, value if is_whole else self.apply(name, value))

    def conversion(self, kind: Any, value: Any) -> Typed:
        if _is_dtype(kind):
            return self.numbers.cast(value, self.numbers.usable(kind))
        converted = self.numbers.cast(value, self.numbers.natural(kind))
        return Typed(converted.number, converted.dtype, weak=kind is not bool)

    def from_math(self, name: str, args: Sequence[Any]) -> Typed:
        if (op := _MATH_NAMES.get(name, name)) not in OPS:
            raise TypeError(f"math.{name} cannot be used in a kernel")
        if op in ("floor", "ceil", "trunc"):
            check_count(name, args, 1)
            return self.rounded(op, args[0])
        if op == "log" and len(args) == 2:
            return self.apply("divide", *(self.from_math(op, [each]) for each in args))
        reals = [
            each if self.numbers.typed(each).dtype.kind == "f" else self.conversion(float, each)
            for each in args
        ]
        return self.apply(op, *(args if op == "ldexp" else reals))

    def built_in(self, function: Any, args: Sequence[Any]) -> Any:
        apply = self.apply
        if function is len and len(args) == 1:
            return self.length(args[0])
        if function in (min, max) and len(args) > 1:
            better = "less" if function is min else "greater"
            best = args[0]
            for each in args[1:]:
                model = self.numbers.common([best, each])
                best = replace(
                    apply("where", apply(better, each, best), each, best), weak=model.weak
                )
            return best
        if function is divmod:
            return apply("floor_divide", *args), apply("remainder", *args)
        if function is round and len(args) == 1:
            return self.rounded("rint", args[0])
        if function is round and len(args) == 2 and not self.numbers.typed(args[0]).weak:
            return self.numpy.round(*args)
        if function is complex:
            return apply("make_complex", *args)
        name = getattr(function, "__name__", describe(function))
        raise TypeError(f"{name} cannot be called like this in a kernel")

    def length(self, value: Any) -> Any:
        if isinstance(value, Span):
            return python_int(greatest(value.items.count, 0))
        if isinstance(value, Typed | Private):
            raise TypeError(f"{describe(value)} has no length")
        return value.shape[0] if isinstance(value, Memory | ArrayTuple) else len(value)
