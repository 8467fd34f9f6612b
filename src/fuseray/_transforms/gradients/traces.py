"""One call of a function under `grad` or `vjp`: its arguments, its graph and its results."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ..._array import Array, cells
from ..._array.creation import asarray, full
from ..._array.interop.dispatch import each_leaf
from ..._graph import batches
from ..._graph.kinds.elementwise import copy
from ..._graph.layout import Shape
from ..._graph.node import Node
from ..._graph.typed_ops import DTYPES
from ..._runtime.base import Device
from ..._runtime.registry import default_device, get_device
from ..overlaps import Overlaps, overlap
from .replay import Value
from .shortcuts import Situation
from .staging import Staged, staged
from .sweeps import Sweep
from .tape import Tape, results_of, snapshot_of
from .trees import form_of, leaves_of, with_leaves
from .twins import callee, twin

_NUMBERS = (int, float, complex, np.number, np.bool_)


Outcome: TypeAlias = tuple[Any, ...]
"""The value, `aux`, and the gradient for the place of each chosen argument."""


@dataclass(slots=True)
class _Slot:
    """In a tree, the place of an array that is in a list."""

    number: int
    shape: Shape = ()
    is_scalar: bool = False


def _as_array(node: Node, shape: Shape, is_scalar: bool) -> Array:
    array = cells.wrap(node, shape)
    return array[()] if is_scalar else array


@dataclass(slots=True)
class Leaf:
    node: Node
    shape: Shape
    is_scalar: bool

    @classmethod
    def of(cls, array: Array) -> Leaf:
        return cls(cells.read(array), array._shape, array._scalar)

    def holding(self, value: Value, is_own: bool = False) -> Array:
        """Return a new array of this shape. A node that `is_own` is handed over."""
        if type(value) is Node:
            return _as_array(value if is_own else copy(value), self.shape, self.is_scalar)
        array = cells.snapshot(value, shape=self.shape)
        return array[()] if self.is_scalar else array


def _is_numeric(value: Any) -> bool:
    return type(value) is Array or (type(value) is np.ndarray and value.dtype in DTYPES)


def _as_input(name: str, value: Any, device: Device) -> Array:
    if type(value) is not Array:
        if not (isinstance(value, _NUMBERS) or _is_numeric(value)):
            raise TypeError(
                f"{name} differentiates by arrays and numbers, and by tuples, lists and "
                f"dictionaries of them, not by a {type(value).__name__}"
            )
        is_number, value = isinstance(value, _NUMBERS), asarray(value, device=device)
        value = value[()] if is_number else value
    if value._dtype.kind not in "fc":
        raise TypeError(f"{name} needs floating-point or complex arguments, not {value._dtype}")
    return value


def _as_result(name: str, value: Any, device: Device) -> Array:
    if not (isinstance(value, _NUMBERS) or _is_numeric(value)):
        raise TypeError(f"{name}: the function must return arrays, not a {type(value).__name__}")
    if type(value) is Array:
        return value
    return asarray(value, device=device)[() if isinstance(value, _NUMBERS) else ...]


class Arguments:
    """Those of one call, with fuseray's arrays in the place of all that gets a stand-in."""

    def __init__(
        self, name: str, args: Sequence[Any], options: dict[str, Any], chosen: Collection[int]
    ) -> None:
        given = (x for x in leaves_of((args, options)) if type(x) is Array)
        self.device = device = next((x._device for x in given), None) or get_device()
        self.chosen, self._names = chosen, list(options)
        self.arrays: list[Array] = []
        self.sources: list[Any] = []
        """What the caller gave for each."""

        def variable(leaf: Any) -> Any:
            return leaf if leaf is None else self._listed(_as_input(name, leaf, device), leaf)

        self.trees = [
            each_leaf(each, variable) if at in chosen else self._constant(each)
            for at, each in enumerate([*args, *options.values()])
        ]
        self.forms = device, *[(x._shape, x._dtype, x._device, x._scalar) for x in self.arrays]

    def _listed(self, array: Array, source: Any) -> _Slot:
        self.arrays.append(array)
        self.sources.append(source)
        return _Slot(len(self.arrays) - 1)

    def _constant(self, value: Any) -> Any:
        """An array gets a stand-in too, so that the function can use it as room to work in."""

        def replaced(leaf: Any) -> Any:
            if not _is_numeric(leaf):
                return leaf
            array = leaf if type(leaf) is Array else asarray(leaf, device=self.device)
            return array if array._scalar else self._listed(array, leaf)

        return each_leaf(value, replaced) if any(map(_is_numeric, leaves_of(value))) else value

    def filled(self, fill: Callable[[Any], Any]) -> list[Any]:
        """Convert the leaves. A container with no arrays stays the caller's own."""
        return [
            each_leaf(tree, fill)
            if not isinstance(tree, list | tuple | dict)
            or any(type(leaf) in (_Slot, Array) for leaf in leaves_of(tree))
            else tree
            for tree in self.trees
        ]

    def without_arrays(self) -> list[Any]:
        return [self._names, self.filled(lambda x: "<array>" if type(x) is _Slot else x)]

    def call(self, function: Callable[..., Any], values: list[Any]) -> Any:
        count = len(values) - len(self._names)
        return function(*values[:count], **dict(zip(self._names, values[count:], strict=True)))


class Trace:
    """One call of a function, recorded."""

    def __init__(
        self, name: str, function: Callable[..., Any], given: Arguments, has_aux: bool
    ) -> None:
        self.name, self.tape, self.aux, self.device = name, Tape(), None, given.device
        self.inputs: dict[int, tuple[Any, list[Leaf]]] = {}
        """The form and the stand-ins of each chosen argument."""
        with default_device(self.device):
            values = self._with_stand_ins(given)
            try:
                with batches.running(self.tape):
                    self._keep(given.call(callee(function), values), has_aux)
            except Exception:
                # Arrays from outside may have been written to, and must stay usable.
                with suppress(Exception):
                    self.tape.values.compute(held := self.tape.held())
                    self.tape.release(held)
                raise
            finally:
                # The cycle would keep the arguments' memory until Python collects garbage.
                self.tape.values.on_call = None
                self._written, self.tape.overlaps = list(self.tape.overlaps.asked), None

    def _with_stand_ins(self, given: Arguments) -> list[Any]:
        active = {slot.number for at in given.chosen for slot in leaves_of(given.trees[at])}
        stand_ins = [self.tape.stand_in(x, at in active) for at, x in enumerate(given.arrays)]
        self._items = list(map(cells.read, stand_ins))
        self.tape.overlaps = Overlaps(given.sources, stand_ins)
        values = given.filled(lambda x: stand_ins[x.number] if type(x) is _Slot else twin(x))
        for at in sorted(given.chosen):
            self.inputs[at] = form_of(values[at]), list(map(Leaf.of, leaves_of(values[at])))
        return values

    def _keep(self, returned: Any, has_aux: bool) -> None:
        if has_aux:
            if not isinstance(returned, tuple | list) or len(returned) != 2:
                raise TypeError(f"{self.name}: with has_aux, the function must return a pair")
            returned, self.aux = returned
        self.form = form_of(returned)
        arrays = (_as_result(self.name, each, self.device) for each in leaves_of(returned))
        self.results = list(map(Leaf.of, arrays))

    def forwards(self, wants_results: bool) -> Any:
        """Give values to the arrays that outlive the function, and return its results."""
        nodes, held = [each.node for each in self.results], self.tape.held()
        with default_device(self.device):
            others = [*held, *nodes] if wants_results else held
            self.sweep = Sweep(self.tape, self.tape.values, nodes, others)
            self.sweep.forwards()
            return self._finish(held, wants_results)

    def _finish(self, held: list[Node], wants_results: bool) -> Any:
        self.tape.release(held)
        if not wants_results:
            return None
        return with_leaves(self.form, [x.holding(self.tape.values[x.node]) for x in self.results])

    def backwards(self, seeds: Sequence[Array | None], is_last: bool) -> dict[int, Any]:
        """Return the gradient for each chosen argument, given those of the results."""
        pairs = [(x.node, g) for x, g in zip(self.results, seeds, strict=True) if g is not None]
        with default_device(self.device):
            return self._in_forms(self.sweep.backwards(pairs, is_last).totals.final)

    def _in_forms(
        self, gradient_of: Callable[[Node], Value], are_own: bool = False
    ) -> dict[int, Any]:
        return {
            at: with_leaves(form, [x.holding(gradient_of(x.node), are_own) for x in leaves])
            for at, (form, leaves) in self.inputs.items()
        }

    def both_ways(
        self, wants_result: bool, holomorphic: bool, situation: Situation | None, is_compiled: bool
    ) -> Outcome:
        """Given a situation, leave a shortcut for it if that is sound."""
        try:
            seed = _seed(self, holomorphic)
        except TypeError:
            self.forwards(wants_results=False)
            raise
        tape, result, held = self.tape, self.results[0].node, self.tape.held()
        variables = [leaf.node for _, leaves in self.inputs.values() for leaf in leaves]
        others = [*held, result] if wants_result else held.copy()
        if situation and self._would_repeat(situation):
            aux = each_leaf(self.aux, lambda x: Leaf.of(x) if type(x) is Array else x)
            others += [each.node for each in leaves_of(aux) if type(each) is Leaf]
            # A call may be there only to raise an error.
            others += [cells.read(results_of(each)[0]) for each in tape.calls.values()]
        else:
            situation = None
        others = [node for node in dict.fromkeys(others) if node.depth >= tape.values.floor]
        with default_device(self.device):
            way = staged(tape, result, seed, others, variables, bool(situation), is_compiled)
            if way is None:
                return self.forwards(wants_result), self.aux, self.backwards([seed], is_last=True)
            outputs = way.run(way.inputs)
        tape.values.known = dict(zip(others, outputs, strict=False))
        value = self._finish(held, wants_result)
        gradients = dict(zip(variables, outputs[len(others) :], strict=True))
        if situation and way.launcher:
            first = {node: at for at, node in enumerate(others)}
            last = {node: at for at, node in enumerate(variables, len(others))}
            forms = {at: with_leaves(form, leaves) for at, (form, leaves) in self.inputs.items()}
            pattern = _slots([self.results[0] if wants_result else None, aux], first)
            pattern.append(_slots(forms, last))
            situation.keep(_Shortcut(way, self._items, self._written, pattern))
        return value, self.aux, self._in_forms(gradients.__getitem__, bool(way.launcher))

    def _would_repeat(self, situation: Situation) -> bool:
        """Tell whether the graph, and a copy of the form of `aux`, would serve for a later call."""
        # Its script would repeat the calls that have run, which a single gradient does not repay.
        if self.tape.depends_on_values or (self.tape.calls and not situation.has_come_before):
            return False
        taken = {*map(id, situation.objects)}
        return _is_new(self.aux, taken, self.tape.values.floor) and situation.has_lasted()


def _is_new(tree: Any, taken: set[int], floor: int) -> bool:
    """Tell whether all in a tree is plain or was made on the tape, and shares with nothing else."""
    parts: Any = ()
    if type(tree) is Array:
        tree = tree._base_or_self()
        if tree._node is None or tree._node.depth < floor:
            return False
    elif type(tree) in (list, dict, tuple) or hasattr(tree, "_make"):
        parts = tree.values() if type(tree) is dict else tree
    else:
        return tree is None or isinstance(tree, (*_NUMBERS, str))
    is_first = id(tree) not in taken
    taken.add(id(tree))
    return is_first and all(_is_new(each, taken, floor) for each in parts)


def _slots(tree: Any, numbers: dict[Node, int]) -> Any:
    def slot(x: Any) -> Any:
        return _Slot(numbers[x.node], x.shape, x.is_scalar) if type(x) is Leaf else x

    return each_leaf(tree, slot)


class _Shortcut:
    """A script with its constants, and where its outputs go in the outcome."""

    def __init__(self, way: Staged, items: list[Node], written: list[int], pattern: Any) -> None:
        self._written = written
        self._places = [(way.arguments[x], at) for at, x in enumerate(items) if x in way.arguments]
        inputs = way.inputs.copy()
        for place, _ in self._places:
            inputs[place] = None
        self._way, self._pattern = way._replace(inputs=inputs, arguments={}), pattern

    def __call__(self, given: Arguments) -> Outcome | None:
        inputs, arrays, sources = self._way.inputs.copy(), given.arrays, given.sources
        for at in self._written:
            if any(overlap(sources[at], x) for n, x in enumerate(sources) if n != at):
                return None
        for place, at in self._places:
            inputs[place] = snapshot_of(arrays[at])
        try:
            outputs = self._way.run(inputs)
        except (ValueError, TypeError):
            # The function has to meet it in its own line, and may catch it.
            return None

        def filled(x: Any) -> Any:
            return _as_array(outputs[x.number], x.shape, x.is_scalar) if type(x) is _Slot else x

        return tuple(each_leaf(self._pattern, filled))


def _seed(trace: Trace, holomorphic: bool) -> Array:
    name = trace.name
    if trace.form is not ... or trace.results[0].shape:
        found = f"shape {trace.results[0].shape}" if trace.form is ... else "anything else"
        raise TypeError(
            f"{name}: the function must return one number, not {found}; sum it, use has_aux for "
            "other results, or use vjp"
        )
    node = trace.results[0].node
    if holomorphic:
        dtypes = [x.node.dtype for _, leaves in trace.inputs.values() for x in leaves]
        if any(each.kind != "c" for each in (node.dtype, *dtypes)):
            raise TypeError(
                f"{name}: holomorphic=True needs complex arguments and a complex result"
            )
    elif node.dtype.kind != "f":
        hint = "; pass holomorphic=True, or use vjp" * (node.dtype.kind == "c")
        raise TypeError(f"{name}: the result must be real floating-point, not {node.dtype}{hint}")
    return full(1, 1, node.dtype, device=node.device)
