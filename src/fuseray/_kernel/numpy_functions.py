"""NumPy's and fuseray's element-wise functions, applied to single numbers in a kernel."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .._codegen.ir import BOOL, I64
from .._graph import elementwise_rules as rules
from .._graph.ops import OPS
from .values import Numbers, Typed, check_count

_ALIASES = {"radians": "deg2rad", "degrees": "rad2deg", "around": "round"}


class NumpyFunctions:
    def __init__(self, numbers: Numbers) -> None:
        self.numbers = numbers
        composed = self.where, self.clip, self.round, self.divmod, self.real, self.imag
        self.composed: dict[str, Any] = {method.__name__: method for method in composed}
        """The functions that are not one row of the op table."""

    def is_composed(self, name: str) -> bool:
        return _ALIASES.get(name, name) in self.composed

    def is_ufunc(self, function: Any) -> bool:
        name = getattr(function, "__name__", "")
        return hasattr(function, "nin") and _ALIASES.get(name, name) in OPS

    def call(self, function: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
        name = getattr(function, "__name__", type(function).__name__)
        if self.is_composed(name):
            method = self.composed[_ALIASES.get(name, name)]
            try:
                inspect.signature(method).bind(*args, **options)
            except TypeError as error:
                raise TypeError(f"{name} cannot be called like this in a kernel: {error}") from None
            return method(*args, **options)
        if not self.is_ufunc(function):
            raise TypeError(
                f"{name} cannot be called in a kernel, which has the ufuncs with one result and "
                f"{', '.join(self.composed)}; write it out, or apply it to the whole array first"
            )
        if options:
            raise TypeError(f"{name} takes no keywords in a kernel")
        check_count(name, args, function.nin)
        return self.ufunc(_ALIASES.get(name, name), *args)

    def ufunc(self, name: str, *operands: Any) -> Typed:
        """Unlike an operator, a function gives NumPy's number even for Python's."""
        return replace(self.numbers.apply(name, *operands), weak=False)

    def as_numpys(self, value: Any) -> Typed:
        return replace(self.numbers.typed(value), weak=False)

    def where(self, condition: Any, x: Any, y: Any, /) -> Typed:
        return self.ufunc("where", self.numbers.cast(condition, BOOL), x, y)

    def clip(
        self, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
    ) -> Any:
        x = self.as_numpys(a)
        low, high = (a_min if min is None else min), (a_max if max is None else max)
        if x.dtype.kind in "iu" and x.dtype != I64:
            # What the rule does for constants has to wait until these Python integers are known.
            least, greatest = rules.integer_range(x.dtype)
            if isinstance(low, Typed) and self.numbers.kind(low) is int:
                low = self.numbers.apply("maximum", low, least)
            if isinstance(high, Typed) and self.numbers.kind(high) is int and greatest < 2**63:
                high = self.numbers.apply("minimum", high, greatest)
        return rules.clip(self.ufunc, x, low, high)

    def round(self, a: Any, decimals: Any = 0) -> Any:
        if isinstance(decimals, Typed):
            raise TypeError("in a kernel, the decimals of round are a constant")
        return rules.round(self.ufunc, self.numbers.cast, self.as_numpys(a), decimals)

    def divmod(self, a: Any, b: Any, /) -> tuple[Typed, Typed]:
        return self.ufunc("floor_divide", a, b), self.ufunc("remainder", a, b)

    def real(self, val: Any) -> Any:
        return self.numbers.typed(val).real

    def imag(self, val: Any) -> Any:
        return self.numbers.typed(val).imag
