"""Work out a gradient once for all calls that record the same graph, as an optimiser's do.

Both sweeps then run on stand-ins for all that the graph reads, and what they record becomes a
`Script`. The first call runs that too, so that every call gives the same bits. A function with a
rule of its own may hold data that changes from call to call, so it is taken from each call anew.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

from ..._array import Array, cells
from ..._array.creation import full
from ..._array.primitives import Backward, Gradients, NoRuleError, Primitive, Recorder, Shaped
from ..._execute import cuts
from ..._graph import batches
from ..._graph.batches import Item
from ..._graph.kinds.calls import Apply, Call
from ..._graph.kinds.moves import different_elements
from ..._graph.node import PER_BATCH, Node, make
from ..._runtime.kernel_cache import Memo
from .launches import Launcher
from .node_rules import missing_rule
from .replay import Value, Values, as_node
from .scripts import Borrowed, Script
from .sweeps import Sweep, program_of
from .tape import Tape, as_operands, results_of

MOST_NODES, MOST_COMPILED_NODES = 40_000, 100_000
"""A script of a longer graph would take too much memory to keep."""
_LEAST_LARGE_SHARE = 1 / 8
"""Of the nodes. NumPy runs the small ones at once, and a script would save nothing."""
_scripts: Memo[tuple[Script, Launcher | None]] = Memo(16)


class _Stage(Recorder):
    """The level on which the sweeps run while they are recorded."""

    def __init__(self) -> None:
        super().__init__()
        self.inputs: dict[Node, int] = {}

    def stand_in(self, value: Node | Array) -> Array:
        item = make(Item(value.dtype, value.size, self.level), device=value.device)
        self.inputs[item] = _different_elements(value)
        return cells.wrap(item, value._shape if type(value) is Array else (value.size,))

    def apply(self, primitive: Primitive, operands: Sequence[Array]) -> Sequence[Array]:
        forms = primitive.like and primitive.like(*operands)
        return _recorded(primitive, forms, *operands) if forms else primitive.function(*operands)

    def refusal(self) -> Exception:
        return AssertionError("a derivative rule has asked for values")


def _different_elements(value: Node | Array) -> int:
    return different_elements(value) if type(value) is Node else value.size


def _recorded(primitive: Any, results: Sequence[Shaped], *operands: Array) -> Sequence[Array]:
    nodes, windows = as_operands(operands, primitive.overwrites)
    call = make(Apply.uninterned(primitive, windows, tuple(results), ""), *nodes)
    # Even on constants, it must wait for the primitive that it borrows.
    call.depth = max(call.depth, PER_BATCH)
    return results_of(call)


def _with_borrowed_primitive(kind: Apply, number: int) -> Apply:
    """Return a call that records where it, and its rule, would run."""
    overwrites = kind.primitive.overwrites
    forwards = Borrowed(overwrites, lambda calls: calls[number].primitive)
    rule = partial(_recorded_rule, number, overwrites)
    function = partial(_recorded, forwards, kind.results)
    primitive = Primitive(function, rule, kind.primitive.is_linear, overwrites)
    return Apply.uninterned(primitive, kind.windows, kind.results, kind.place)


def _recorded_rule(
    number: int, overwrites: bool, call: Backward, operands: Sequence[Any]
) -> Gradients:
    given = [*call.gradients, *call.results, *operands]
    rest = [... if type(each) is Array else each for each in given]
    first, second, wanted = len(call.gradients), len(given) - len(operands), call.wanted
    forms = {at: Shaped(x.shape, x.dtype) for at, x in enumerate(operands) if wanted[at]}

    def pulled(kind: Apply, *arrays: Array) -> list[Array]:
        remaining = iter(arrays)
        own = [next(remaining) if each is ... else each for each in rest]
        backward = Backward(own[:first], own[first:second], wanted)
        try:
            found = kind.primitive.rule(backward, own[second:])
        except NoRuleError as error:
            raise missing_rule(kind.place, kind, error) from None
        return [_in_form(found[at], form, arrays[0]) for at, form in forms.items()]

    def made_from(calls: Sequence[Apply]) -> Primitive:
        return Primitive(partial(pulled, calls[number]), _no_rule, overwrites=overwrites)

    arrays = (each for each in given if type(each) is Array)
    results = _recorded(Borrowed(overwrites, made_from), list(forms.values()), *arrays)
    return list(map(dict(zip(forms, results, strict=True)).get, range(len(operands))))


def _no_rule(call: Backward, operands: Sequence[Any]) -> Gradients:
    raise AssertionError("a script runs under no transform")


def _in_form(gradient: Array | None, form: Shaped, like: Array) -> Array:
    if gradient is None:
        return full(form.shape, 0, form.dtype, device=like.device)
    assert gradient.shape == form.shape, (gradient.shape, form.shape)
    return (gradient if form.dtype.kind == "c" else gradient.real).astype(form.dtype, copy=False)


class _Graph:
    """What lies behind some nodes of a tape: a key for its structure, and all that may differ."""

    def __init__(self, tape: Tape, program: list[Node], roots: Sequence[Node]) -> None:
        self.calls: list[Node] = []
        self.given: dict[Node, Value] = {}
        """The arguments, what was not made under the tape, and the calls that have run."""
        self.inputs: list[Value] = []
        self.arguments: dict[Node, int] = {}
        fixed, floor = tape.values.fixed, tape.values.floor
        place: dict[Node, int] = {}
        key: list[Any] = []

        def take(node: Node, value: Value) -> None:
            self.given[node] = value
            if type(node.kind) is Item:
                self.arguments[node] = len(self.inputs)
            for each in value if type(value) is list else [value]:
                self.inputs.append(each)
                key.append((each.dtype, each.size, each.device, _different_elements(each)))

        for node in program:
            for arg in node.args:
                if arg.depth < floor and arg not in place:
                    place[arg] = len(place)
                    take(arg, arg)
                key.append(place[arg])
            place[node], kind = len(place), node.kind
            if type(kind) is Apply:
                self.calls.append(node)
                key += kind.windows, kind.results, kind.primitive.is_linear
                key += kind.primitive.overwrites, kind.primitive.key
            else:
                key += kind, node.constants
            if node in fixed:
                take(node, fixed[node])
                key.append(node in tape.active)
        self.key: Hashable = (*key, None, *[place.get(node) for node in roots])


def _script(
    tape: Tape,
    graph: _Graph,
    result: Node,
    others: Sequence[Node],
    variables: Sequence[Node],
    is_launched: bool,
) -> Script:
    for number, node in enumerate(graph.calls):
        node.kind = _with_borrowed_primitive(node.kind, number)  # type: ignore[arg-type]
    with batches.running(stage := _Stage()):
        values = Values(tape.level, evaluates=False)
        for node, value in graph.given.items():
            is_call = type(value) is list
            found = list(map(stage.stand_in, value)) if is_call else stage.stand_in(value)
            values.fixed[node] = found
        sweep = Sweep(tape, values, [result], others)
        sweep.forwards()
        outputs = [as_node(values[node]) for node in others]
        # A constant seed would have a linear function's whole sweep computed here, and kept.
        totals = sweep.backwards([(result, stage.stand_in(result))], is_last=True).totals
        outputs += [cells.read(totals.final(node)) for node in variables]
    return Script(stage.inputs, outputs, is_launched)


def _may_be_launched(program: list[Node], calls: Sequence[Apply]) -> bool:
    """Tell whether the launches follow from the graph alone, and are on one device."""
    device, has_keys = program[0].device, all(each.primitive.key for each in calls)
    return cuts.automatic.enabled and has_keys and all(node.device is device for node in program)


class Staged(NamedTuple):
    """A script, with what one call has for it."""

    script: Script
    launcher: Launcher | None
    inputs: list[Value]
    arguments: dict[Node, int]
    """Which of the inputs each stand-in of the tape is."""
    calls: list[Any]

    def run(self, inputs: Sequence[Value]) -> list[Value]:
        """Return the values of the `others`, and then the gradients."""
        if self.launcher:
            return self.launcher.run(inputs, self.calls)
        return self.script.run([*inputs, *self.script.constants], self.calls)


def staged(
    tape: Tape,
    result: Node,
    seed: Array,
    others: Sequence[Node],
    variables: Sequence[Node],
    is_kept: bool,
    is_compiled: bool,
) -> Staged | None:
    """Return the way to a number's gradient by each variable, or None if no script suits.

    If it `is_kept` for calls that record nothing, it repeats the primitives that have run already.
    If it `is_compiled` too, even a long graph of small nodes repays a script.
    """
    floor, device, fixed = tape.values.floor, result.device, tape.values.fixed
    if tape.level > 1 or result.depth < floor:
        return None
    roots = [result, *others, *variables]
    program = program_of(roots, floor)
    calls: list[Any] = [node.kind for node in program if type(node.kind) is Apply]
    is_launched = _may_be_launched(program, calls)
    large = sum([node.size >= device.eager_below for node in program])
    if is_kept and is_compiled and is_launched and not tape.calls:
        if len(program) > MOST_COMPILED_NODES:
            return None
    elif len(program) > MOST_NODES or large < _LEAST_LARGE_SHARE * len(program):
        return None
    if any(type(x.kind) is Call or (not x.args and x not in fixed) for x in program):
        return None
    if is_kept and is_launched:
        for call in [node for node in fixed if type(node.kind) is Apply]:
            del fixed[call]
    graph, tape.values.known = _Graph(tape, program, roots), {}
    if (
        found := _scripts.get(key := (graph.key, len(others), device.eager_below, is_launched))
    ) is None:
        script = _script(tape, graph, result, others, variables, is_launched)
        found = _scripts.put(key, (script, Launcher(script, device) if is_launched else None))
    return Staged(*found, [*graph.inputs, seed], graph.arguments, calls)
