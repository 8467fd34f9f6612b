"""Symbolic sizes, with which one plan serves many lengths and offsets.

A `Size` has an example value, and acts as that number. Its `Recorder` writes down the arithmetic
that is done with it, and the outcome of each comparison as a guard:

    n = recorder.symbol(100)               def bind(sizes):
    if n > 16:                      ->         v0 = sizes[0]
        half = n // 2                          if not v0 > 16: return None
                                               v1 = v0 // 2
    bind = recorder.function([half])           return [v1]

So code that is written for plain integers can be run once, and `bind` tells for other sizes whether
it would have gone the same way, and with which numbers. `Size` is no subclass of `int`, or it could
turn into its example unseen. Where Python does need an integer, the size is guarded to equal it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

Bind: TypeAlias = Callable[[Sequence[int]], list[Any] | None]


class Recorder:
    def __init__(self, examples: Sequence[int], symbolic: Sequence[bool]) -> None:
        """Make `sizes`, in which equal examples share a symbol and the rest are fixed."""
        self._lines: dict[str, Any] = {}
        symbols: dict[int, Size] = {}
        self.sizes: list[Any] = []
        for at, (example, is_symbolic) in enumerate(zip(examples, symbolic, strict=True)):
            size: Any = example
            if is_symbolic:
                size = symbols.get(example)
                if size is None:
                    size = symbols[example] = self.value(f"sizes[{at}]", example)
            self.guard(f"sizes[{at}] == {_text(size)}", True)
            self.sizes.append(size)

    def value(self, expression: str, example: float) -> Size:
        if expression not in self._lines:
            self._lines[expression] = Size(self, f"v{len(self._lines)}", example)
        return self._lines[expression]

    def guard(self, condition: str, holds: bool) -> bool:
        self._lines[f"not {condition}" if holds else condition] = None
        return holds

    def function(self, results: Sequence[Any]) -> Bind:
        """Return the function from sizes to the results, or to None if a guard fails."""
        lines = [
            f"if {text}: return None" if size is None else f"{size.name} = {text}"
            for text, size in self._lines.items()
        ]
        lines.append(f"return [{', '.join(map(_text, results))}]")
        scope: dict[str, Bind] = {}
        exec("\n ".join(["def bind(sizes):", *lines]), scope)
        return scope["bind"]


def _text(number: Any) -> str:
    return number.name if isinstance(number, Size) else f"({number!r})"


def _example(number: Any) -> Any:
    return number.example if isinstance(number, Size) else number


_RIGHT_IDENTITIES = {"+": 0, "-": 0, "*": 1, "//": 1}


def _arithmetic(sign: str, function: Any, reflected: bool = False) -> Any:
    def method(self: Size, other: Any) -> Any:
        if not isinstance(other, Size | int | float):
            return NotImplemented
        if isinstance(other, int):
            if other == _RIGHT_IDENTITIES.get(sign) and (sign in "+*" or not reflected):
                return self
            if sign == "*" and other == 0:
                return 0
        a, b = (other, self) if reflected else (self, other)
        example = function(_example(a), _example(b))
        return self.recorder.value(f"{_text(a)} {sign} {_text(b)}", example)

    return method


def _comparison(sign: str, function: Any) -> Any:
    def method(self: Size, other: Any) -> Any:
        if not isinstance(other, Size | int | float):
            return NotImplemented
        holds = function(self.example, _example(other))
        if other is self:
            return holds
        return self.recorder.guard(f"{self.name} {sign} {_text(other)}", holds)

    return method


class Size:
    __slots__ = ("example", "name", "recorder")

    def __init__(self, recorder: Recorder, name: str, example: Any) -> None:
        self.recorder, self.name, self.example = recorder, name, example

    __add__, __radd__ = _arithmetic("+", operator.add), _arithmetic("+", operator.add, True)
    __sub__, __rsub__ = _arithmetic("-", operator.sub), _arithmetic("-", operator.sub, True)
    __mul__, __rmul__ = _arithmetic("*", operator.mul), _arithmetic("*", operator.mul, True)
    __mod__, __rmod__ = _arithmetic("%", operator.mod), _arithmetic("%", operator.mod, True)
    __floordiv__ = _arithmetic("//", operator.floordiv)
    __rfloordiv__ = _arithmetic("//", operator.floordiv, True)
    __truediv__ = _arithmetic("/", operator.truediv)
    __rtruediv__ = _arithmetic("/", operator.truediv, True)
    __eq__, __ne__ = _comparison("==", operator.eq), _comparison("!=", operator.ne)
    __lt__, __le__ = _comparison("<", operator.lt), _comparison("<=", operator.le)
    __gt__, __ge__ = _comparison(">", operator.gt), _comparison(">=", operator.ge)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> Size:
        return self.recorder.value(f"-{self.name}", -self.example)

    def __abs__(self) -> Size:
        return self.recorder.value(f"abs({self.name})", abs(self.example))

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        self.recorder.guard(f"{self.name} == {self.example!r}", True)
        return int(self.example)

    def __hash__(self) -> int:
        # A dictionary then guards the keys that it finds equal. Those that it keeps apart need no
        # guard, as long as a miss only costs work. No cache may outlive the recorder.
        return hash(self.example)

    def __repr__(self) -> str:
        return f"{self.name}={self.example}"


def fixed(value: Any) -> Any:
    """Return nested tuples and sets with each size in them guarded to equal its example."""
    if isinstance(value, Size):
        return operator.index(value)
    if isinstance(value, tuple | frozenset):
        return getattr(value, "_make", type(value))(map(fixed, value))
    return value
