"""Python's integers in a region, kept as linear forms so that much can be told before it runs.

    for i in range(1, n - 1):      i is 1 + k, where k counts from 0 to n - 3
        a[i + 1]                   n - 1 - (i + 1) is least for the last k, and is then 0

So this index needs no check. A form with no atoms left is a plain `int`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from ...._codegen.ir import I64, Builder, Value

LEAST, MOST = -(2**63), 2**63 - 1
LONGEST = 2**44
"""No array is longer, and no loop has more turns."""


@dataclass(eq=False)
class Atom:
    """An integer that is known only at run time."""

    value: Value
    least: Index
    most: Index
    """The bounds of a loop's counter may depend on the atoms before it."""
    example: int | None


class Size:
    __slots__ = ("constant", "terms")

    def __init__(self, terms: dict[Atom, int], constant: int) -> None:
        self.terms, self.constant = terms, constant

    def __eq__(self, other: object) -> bool:
        return type(other) is Size and (self.terms, self.constant) == (other.terms, other.constant)

    def __hash__(self) -> int:
        return hash((frozenset(self.terms.items()), self.constant))

    def __add__(self, other: Index) -> Index:
        if isinstance(other, int):
            return Size(self.terms, self.constant + other)
        sums = {atom: self.terms.get(atom, 0) + factor for atom, factor in other.terms.items()}
        terms = {atom: factor for atom, factor in (self.terms | sums).items() if factor}
        constant = self.constant + other.constant
        return Size(terms, constant) if terms else constant

    def __mul__(self, factor: int) -> Index:
        terms = {atom: own * factor for atom, own in self.terms.items()}
        return Size(terms, self.constant * factor) if factor else 0

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index) -> Index:
        return self + -other

    def __rsub__(self, other: int) -> Index:
        return -self + other

    __radd__, __rmul__ = __add__, __mul__


Index: TypeAlias = int | Size


def without(size: Index, atom: Atom) -> Index:
    """Put for an atom the bound that makes the size least."""
    if isinstance(size, int) or atom not in size.terms:
        return size
    factor = size.terms[atom]
    return size - Size({atom: factor}, 0) + (atom.least if factor > 0 else atom.most) * factor


def lowest(size: Index) -> int:
    while isinstance(size, Size):
        size = without(size, max(size.terms, key=lambda atom: atom.value.number))
    return size


def highest(size: Index) -> int:
    return -lowest(-size)


def example_of(size: Index) -> int | None:
    """Return what the size is for the inputs that the region is traced with, if that is known."""
    if isinstance(size, int):
        return size
    if any(atom.example is None for atom in size.terms):
        return None
    return size.constant + sum((atom.example or 0) * n for atom, n in size.terms.items())


def depth_of(size: Index) -> int:
    """Return how deep the innermost block lies that the size depends on."""
    return 0 if isinstance(size, int) else max(atom.value.block.depth for atom in size.terms)


def is_visible(size: Index) -> bool:
    return isinstance(size, int) or all(atom.value.block.is_open for atom in size.terms)


def emit(builder: Builder, size: Index) -> Value:
    """Outer atoms come first, so that their sum is made outside the inner loops."""
    if isinstance(size, int):
        return builder.constant(size, I64)
    atoms = sorted(size.terms, key=lambda atom: (atom.value.block.depth, atom.value.number))
    total = builder.constant(0, I64)
    for atom in atoms:
        factor = size.terms[atom]
        total = total - atom.value if factor == -1 else total + atom.value * factor
    return total + size.constant
