"""The description of a fused kernel: what to compute for each element, with no size in it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from .ir import DType
from .reducers import Reducer


class Step(NamedTuple):
    """One value, computed from earlier steps. In `attr`, # marks the name of a launch integer.

    ======== ========================== ==================================================
    kind     attr                       value
    ======== ========================== ==================================================
    axis     axis                       the loop counter
    affine   #constant, #coefficients   a weighted sum of indices; or small literals
    divide   #divisor                   an index divided, rounding down
    fold     slope, #length, #low #high an index in [0, length), else slope * it + low|high
    inside   #length                    whether an index is in [0, length)
    as_index #length                    data as an index, forced into [0, length)
    as_data                             an index as an int64
    load     pointer, dtype             the element at an index, if all guards hold
    scalar   slot, dtype                a constant passed at launch
    random   cipher, dtype              the word at an index, given a key and a counter
    apply    function                   the function of the operands
    reduced  number                     the result of a reduction of this kernel
    ======== ========================== ==================================================
    """

    kind: str
    operands: tuple[int, ...]
    attr: Any = None


class Reduction(NamedTuple):
    reducer: Reducer
    element: int
    position: int
    sweep: int
    """The pass over the reduced axes in which it is computed."""


class Store(NamedTuple):
    pointer: int
    dtype: DType
    place: int
    value: int
    sweep: int | None
    """The pass over the reduced axes in which it is written, or None if it has none of them."""


class Fused(NamedTuple):
    """Nested loops over axes, some of which are reduced, and the steps inside them."""

    reduced: tuple[bool, ...]
    lane_axis: int
    """The axis along which neighbouring lanes lie."""
    steps: tuple[Step, ...]
    reductions: tuple[Reduction, ...]
    stores: tuple[Store, ...]
    row: int
    """The step that numbers the positions along the kept axes."""
    pointer_count: int
    scalar_count: int
    index_dtype: DType
    widest_stored: int
    widest_computed: int
    longest_step: int = 1
    """Of the steps between lanes that are compiled in."""
    is_crossed: bool = False
    """Whether an access lies across the lanes, as a transposed operand does."""

    @property
    def sweeps(self) -> int:
        sweeps = [each.sweep for each in self.reductions] + [each.sweep for each in self.stores]
        return 1 + max(filter(None, sweeps), default=0)

    def needed(self, wanted: Iterable[int], known: Collection[int] = ()) -> set[int]:
        """Return the wanted steps and those they depend on, going no further than known ones."""
        needed = set(wanted)
        for number in range(max(needed), -1, -1):
            if number in needed and number not in known:
                needed.update(self.steps[number].operands)
        return needed

    @property
    def can_split(self) -> bool:
        """Tell whether tasks may share a reduction, leaving partial results for a second launch."""
        return bool(self.reductions) and self.sweeps == 1

    @property
    def lanes_are_reduced(self) -> bool:
        return self.reduced[self.lane_axis]

    @property
    def fixed_slots(self) -> int:
        """The pointers, one more for partial results, and the scalars."""
        return self.pointer_count + 1 + self.scalar_count


class Launch(NamedTuple):
    """One run of a kernel: how many groups or threads to start, and its named integers."""

    width: int
    integers: dict[str, int]


class Geometry(NamedTuple):
    launches: list[Launch]
    scratch_bytes: int
