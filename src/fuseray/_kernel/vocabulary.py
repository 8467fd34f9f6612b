"""The names that have a meaning inside a kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


class Role(NamedTuple):
    """An annotation of a kernel's parameter. Square brackets add a dtype or a `TypeVar`."""

    name: str
    dtype: Any = None

    def __getitem__(self, dtype: Any) -> Role:
        return Role(self.name, dtype)


In: Any = Role("In")
"""An array that the kernel only reads. It has the value that it had when the kernel was called."""
Out: Any = Role("Out")
"""An array that the kernel only writes. Elements that it leaves alone keep their values."""
InOut: Any = Role("InOut")
"""An array that the kernel reads and writes."""
Const: Any = Role("Const")
"""A hashable value that is compiled in: a number, a dtype or a function."""


def _intrinsic(described: Function) -> Function:
    @functools.wraps(described)
    def outside(*args: Any, **options: Any) -> Any:
        raise RuntimeError(f"{described.__name__}() can only be used inside an @fr.kernel function")

    outside.intrinsic = described  # type: ignore[attr-defined]
    return cast(Function, outside)


@_intrinsic
def groups(length: Any, size: Any = 1, batch: Any = 1) -> Any:
    """Return the chunks of `size` in `range(length)`, for a loop that gives each to a group.

    All come `batch` times over. A chunk has `start`, `stop`, `len()`, its `index` among the chunks,
    and its `batch` number.
    """


@_intrinsic
def parallel(items: Any) -> Any:
    """Return the `items` of a chunk or a range, for a loop whose turns run in any order.

    All turns end before the next statement.
    """


@_intrinsic
def shared(length: int | tuple[int, ...], dtype: Any) -> Any:
    """Return an array of `length` and `dtype` for the whole group, with no values yet."""


@_intrinsic
def shared_zeros(length: int | tuple[int, ...], dtype: Any) -> Any:
    """Return zeros of `length` and `dtype` for the whole group."""


@_intrinsic
def private(items: Any, dtype: Any) -> Any:
    """Return one element of `dtype` for each of the `items` of a chunk or range.

    It lasts from loop to loop, and is indexed by the variable of a parallel loop over those items.
    """


@_intrinsic
def local(length: int | tuple[int, ...], dtype: Any) -> Any:
    """Return a small array of `length` and `dtype` for one turn of a parallel loop, unset."""


@_intrinsic
def group_reduce(values: Any, combine: Any) -> Any:
    """Return the private `values`, combined in order by the associative function `combine`."""


@_intrinsic
def group_scan(values: Any, combine: Any) -> Any:
    """Replace each of the private `values` by `combine` of those up to it, and return the last."""


@_intrinsic
def group_rank(digits: Any, ranks: Any, starts: Any) -> None:
    """Fill private `ranks` with each item's place in a stable sort by private `digits`.

    `starts` is a shared array with an element for each digit, a power of two up to 256 of them.
    It is filled with the place at which each digit begins.
    """


@_intrinsic
def atomic_add(array: Any, index: Any, value: Any) -> Any:
    """Add `value` to `array[index]` indivisibly, and return what it was."""


@_intrinsic
def atomic_min(array: Any, index: Any, value: Any) -> Any:
    """Lower `array[index]` to `value` indivisibly, and return what it was."""


@_intrinsic
def atomic_max(array: Any, index: Any, value: Any) -> Any:
    """Raise `array[index]` to `value` indivisibly, and return what it was."""


@_intrinsic
def atomic_and(array: Any, index: Any, value: Any) -> Any:
    """Do `array[index] &= value` indivisibly, and return what it was."""


@_intrinsic
def atomic_or(array: Any, index: Any, value: Any) -> Any:
    """Do `array[index] |= value` indivisibly, and return what it was."""


@_intrinsic
def atomic_xor(array: Any, index: Any, value: Any) -> Any:
    """Do `array[index] ^= value` indivisibly, and return what it was."""


@_intrinsic
def atomic_exchange(array: Any, index: Any, value: Any) -> Any:
    """Do `array[index] = value` indivisibly, and return what it was."""


@_intrinsic
def atomic_compare_exchange(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Set the integer `array[index]` to `value` if it is `expected`, and return what it was.

    That happens indivisibly.
    """


@_intrinsic
def fma(a: Any, b: Any, c: Any) -> Any:
    """Return `a * b + c`, rounded once."""


@_intrinsic
def popcount(bits: Any) -> Any:
    """Return how many of the `bits` of an integer are set, its sign bits included, as an int32."""


@_intrinsic
def bitcast(value: Any, dtype: Any) -> Any:
    """Return the bits of `value` as another real or integer `dtype` of the same size."""
