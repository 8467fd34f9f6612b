"""The description of a fused kernel: what to compute for each element, with no size in it.

`printing.py` has an example. The scheduler makes descriptions, and equal ones share a kernel.
"""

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
    outside                             whether one of some guards does not hold
    as_index #length                    data as an index, forced into [0, length)
    as_data                             an index as an int64
    load     pointer, dtype, fields     the element or record at an index, if all guards hold
    field    number                     one element of a record
    near     number, distance on axes   a neighbour in a field that an earlier stage computes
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
    terms: tuple[tuple[int, int], ...]
    """The elements that one turn takes in, each with its position."""
    sweep: int
    """The pass over the reduced axes in which it is computed."""


class Store(NamedTuple):
    pointer: int
    dtype: DType
    place: int
    values: tuple[int, ...]
    """One element, or those of a record."""
    sweep: int | None
    """The pass over the reduced axes in which it is written, or None if it has none of them."""
    mask: int | None = None
    """The step that tells whether it is written, if it is not always."""

    @property
    def operands(self) -> tuple[int, ...]:
        return self.place, *self.values, *(() if self.mask is None else (self.mask,))


class Field(NamedTuple):
    """What a stage of a stencil kernel leaves for later stages, for memory or for both."""

    number: int
    value: int
    dtype: DType
    depth: int | None
    """How many slices before the newest are still read, or None if no stage reads it."""
    store: Store | None


class Stage(NamedTuple):
    """One step of a stencil kernel. All stages move along the first axis of a grid together."""

    axis: int
    """The first of its axes. The others follow."""
    fields: tuple[Field, ...]
    halo: tuple[tuple[int, int], ...]
    """For each axis, how far its first and last element lie from those of the kernel's results."""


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
    crossing_axis: int | None = None
    crossed_loads: tuple[tuple[int, int], ...] = ()
    """For a CPU, the loads across the lanes that are dense along that axis, with their slopes."""
    may_repeat: bool = False
    """For a CPU, whether an element may be computed twice."""
    is_all_pairs: bool = False
    """Whether each result meets every reduced element, and no access moves with both."""
    is_paired: bool = False
    """Whether that holds of each lane, which then keeps what it loads for the whole reduction."""
    copies: int = 1
    """The length of the longest axis that is written out in the steps."""
    is_blocked: bool = False
    """Whether the steps compute several rows, which share loads."""
    is_slight: bool = False
    """Whether a CPU has so little work that the code should above all be quick to compile."""
    has_short_rows: bool = False
    """Whether the turns at the two ends of a row are much of a CPU's work on it."""
    has_tiny_rows: bool = False
    """Whether they are all of it, since the row has joins and hardly more than one wide turn."""
    usual_guards: tuple[tuple[int, bool], ...] = ()
    """For a CPU, the guards that have one value nearly everywhere, and that value."""
    stages: tuple[Stage, ...] = ()
    packets: frozenset[tuple[int, int]] = frozenset()
    """The pointers and places at which the stages can move neighbouring lanes at once."""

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

    def is_affine(self, index: int) -> bool:
        """Tell whether an index is a weighted sum of the loops' counters."""
        return all(self.steps[each].kind in ("axis", "affine") for each in self.needed([index]))

    def varying(self) -> set[int]:
        """Return the steps that change along the reduced axes."""
        found: set[int] = set()
        for number, step in enumerate(self.steps):
            is_reduced_axis = step.kind == "axis" and self.reduced[step.attr]
            if is_reduced_axis or not found.isdisjoint(step.operands):
                found.add(number)
        return found

    @property
    def has_seams(self) -> bool:
        return any(step.kind in ("fold", "inside") for step in self.steps)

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
