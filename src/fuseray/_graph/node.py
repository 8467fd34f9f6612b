"""Nodes, and what every kind of node provides.

A node is a flat sequence of values that never changes. Shapes belong to arrays, so a reshape is no
node at all. Evaluating a node turns it into a load of its result, which lets go of its operands.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

from numpy.typing import NDArray

from .._codegen.ir import DType
from .._runtime import forks, locks
from .._runtime.base import Device, Pointer
from .index_arithmetic import Indices, Sum

lock = locks.RLock()
"""Held to look at several nodes or to change one; never to compile, run or wait."""
forks.hold_across_fork(lock)

SHORT_AXIS = 16
"""An axis that is no longer may be written out in a kernel, which is then compiled for it."""

LARGE = 1 << 15
"""Work on fewer elements does not repay such a kernel of its own."""

MOST_ELEMENTS = 1 << 46
"""No device holds more, and the quickest would need hours to pass over them."""

# A node is deeper than its operands, so these two marks reach all that follows from a node.
AT_ONCE = 1 << 30
"""The depth of a load from memory that another library can change. What reads it cannot wait."""
PER_BATCH = 1 << 40
"""The depth of a stand-in for the items of a batch, times the number of batches around it."""

serials = itertools.count(1)


class Node:
    """One value of the graph: what is done (`kind`) to which operands (`args`). See `make`."""

    __slots__ = (
        "__weakref__", "args", "constants", "depth", "device", "dtype", "kind", "owner", "place",
        "pointer", "serial", "size", "walk",
    )  # fmt: skip
    kind: Kind
    args: tuple[Node, ...]
    constants: bytes
    """The numbers among its operands, packed as a kernel takes them."""
    dtype: DType
    size: int
    device: Device
    pointer: Pointer | None
    """Where a load's first element is. Every other node is pending, and has None."""
    depth: int
    """The cost of the longest chain of pending work that ends here; possibly out of date."""
    serial: int
    """Its place in the program, which is after those of its operands."""
    owner: Callable[[], Cell | None]
    """A weak reference to the array that was given this value."""
    walk: object
    """Marks the last walk that met it. If it is still pending, that kernel did not store it."""
    place: int
    """In that walk."""

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def is_held(self) -> bool:
        """Tell whether an array has this value."""
        cell = self.owner()
        return cell is not None and cell._node is self


class Cell:
    """The part of an array that holds its current value."""

    __slots__ = ("__weakref__", "_host", "_node", "_scalar")
    _node: Node | None
    _host: Any
    """The NumPy array or scalar that has the value, if it is small and on the CPU."""
    _scalar: bool
    """Whether NumPy would have returned a scalar, which `+=` rebinds and does not change."""


class Element(NamedTuple):
    """One element of a node, as a kernel needs it."""

    node: Node
    at: Sum
    """The flat index, as a sum of the kernel's index steps."""
    guards: tuple[int, ...] = ()
    """The steps that all have to be true for `at` to be in range."""


Lowered: TypeAlias = int | Generator[Element, int, int]
"""The step that has a value, or a generator that yields each element it needs, for its step."""


class KernelBody(Protocol):
    """What a node is lowered into. Steps are known by their numbers."""

    indices: Indices

    def apply(self, function: Callable[..., Any], *operands: int) -> int:
        """Add a step that calls a function on the IR's values, such as a row of the op table.

        The function is part of the kernel's key, so it is defined once, and is no closure.
        """

    def constant(self, node: Node, slot: int, dtype: DType) -> int:
        """Add a step that reads one of the node's `constants`, which are passed at launch."""

    def random(self, node: Node, index: Sum, cipher: Any) -> int:
        """Add a step for the random word at an index."""

    def reduce(self, node: Node, index: Sum) -> Lowered | None:
        """Reduce a node in the kernel's loops, or return None if it has none for that."""

    def write_out(self, length: int) -> None:
        """Note that an axis of this length stands in the code once for each element."""


class _Interned(type):
    """Equal arguments give one object, which the plan cache hashes and compares by identity."""

    @lru_cache(1 << 14)  # noqa: B019
    def __call__(cls, *args: Any) -> Any:
        return super().__call__(*args)


@dataclass(eq=False)
class Kind(metaclass=_Interned):
    """What a node does. A subclass has the parameters as fields, and its rules as methods.

    Only its derivative is elsewhere, in `_transforms/gradients/node_rules.py`.

    Fields that are integers or tuples of them are sizes: plans take them as operands, so they may
    be symbolic while a plan is made. All other fields are part of a plan's key.
    """

    fuses: ClassVar[bool] = True
    """If not, the executor runs the node by itself, and it needs no `lower` or `with_numpy`."""
    is_move: ClassVar[bool] = False
    """Whether it only moves its operands' elements, by rules that depend on no data."""
    is_elementwise: ClassVar[bool] = False
    """Whether it reads its operands only at the index at which it is read itself."""
    has_numpy: ClassVar[bool] = True
    """If not, it needs no `with_numpy`, and a graph that has it is compiled however small."""

    def __post_init__(self) -> None:
        self.depth = 1
        """What it adds to the depth at which a graph is cut."""

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def cost(self) -> int:
        """Of one element, roughly in additions."""
        return 1

    @property
    def slots(self) -> int:
        """About how many sizes a kernel has to be given for it."""
        return 0

    def result(self, *operands: Node) -> tuple[DType, int]:
        """The shape rule: return the dtype and the number of elements."""
        raise NotImplementedError(f"{self.name} has no shape rule")

    def lower(self, kernel: KernelBody, node: Node, index: Sum, guards: tuple[int, ...]) -> Lowered:
        """Add the steps that compute the element at an index, and return the last.

        `step = yield Element(operand, at, guards)` asks for one element of an operand.
        """
        raise NotImplementedError(f"{self.name} cannot be part of a kernel")

    def with_numpy(self, node: Node, *operands: NDArray[Any]) -> NDArray[Any]:
        """Compute all elements from flat operands. The result may have any shape."""
        raise NotImplementedError(f"{self.name} cannot be computed by NumPy")

    def batched(self, count: int, node: Node, *operands: Node) -> Node:
        """Return the values of `count` items, one after another, from operands laid out alike."""
        raise NotImplementedError(f"{self.name} cannot be batched")

    def operand_types(self, node: Node) -> list[tuple[DType, int]] | None:
        """For the verifier: the dtype and size that each operand must have, or None if any do."""
        return None

    def is_in_bounds(self, node: Node) -> bool:
        """For the verifier: tell whether all that the node reads lies in its operands or memory."""
        return True

    def format_operands(self, node: Node, names: list[str]) -> list[str]:
        """For the printer: what stands in the node's brackets, given its operands' names."""
        shown = (pair for pair in self.parameters().items() if pair[0] not in ("dtype", "size"))
        return [*names, *(f"{key}={value}" for key, value in shown)]

    @classmethod
    def uninterned(cls, *args: Any) -> Self:
        """Return a kind that is not remembered: one with symbolic sizes, or that is used once."""
        return type.__call__(cls, *args)

    def parameters(self) -> dict[str, Any]:
        names: tuple[str, ...] = self.__match_args__
        return {name: getattr(self, name) for name in names}

    @cached_property
    def form_and_sizes(self) -> tuple[tuple[Any, ...], list[int]]:
        """What plans are keyed on, and their operands. A size of 0 or 1 belongs to the form."""
        form: list[Any] = [type(self)]
        sizes = []
        for value in self.parameters().values():
            for each in value if type(value) is tuple else (value,):
                if _is_size(each):
                    sizes.append(each)
                    each = int
                form.append(each)
            form.append(None)
        return tuple(form), sizes

    def with_sizes(self, sizes: Iterator[Any]) -> Self:
        """Return a kind of the same form that has the next of these sizes."""

        def replaced(value: Any) -> Any:
            if type(value) is tuple:
                return tuple(map(replaced, value))
            return next(sizes) if _is_size(value) else value

        return self.uninterned(*map(replaced, self.parameters().values()))


def _is_size(value: Any) -> bool:
    return type(value) is int and value != 0 and value != 1


def nobody() -> None:
    """The `owner` of a node that no array has held."""


def make(kind: Kind, *args: Node, constants: bytes = b"", device: Device | None = None) -> Node:
    """Return a new pending node, without checking its operands. One with none needs a device."""
    depth = 0
    for arg in args:
        if arg.depth > depth:
            depth = arg.depth
    node = Node()
    node.dtype, node.size = kind.result(*args)
    node.kind = kind
    node.args = args
    node.constants = constants
    node.device = device or args[0].device
    node.pointer = None
    node.depth = depth + kind.depth
    node.serial = next(serials)
    node.owner = nobody
    node.walk = None
    return node


by_serial = attrgetter("serial")


def ancestry(roots: Iterable[Node]) -> list[Node]:
    """Return the roots and all that they depend on, in the program's order."""
    found = list(dict.fromkeys(roots))
    known = set(found)
    for node in found:
        for arg in node.args:
            if arg not in known:
                known.add(arg)
                found.append(arg)
    return sorted(found, key=by_serial)
