"""Check that a kernel's description and its IR are well formed.

A fault here is a bug in fuseray, never in the user's program. It would otherwise show as a
compiler's message about generated text, or as a wrong number:

    VerificationError: add: its operands are float32 and float64, in
        v3: float32 = v1 + v2

The checks run on every kernel if the environment variable FUSERAY_VERIFY is set, as in the tests.
"""

from __future__ import annotations

import os
from collections.abc import Iterator

from .fused import Fused, Step, Store
from .ir import BOOL, COMPARISONS, F32, U16, Block, Builder, Value
from .printing import format_fused, format_instruction


class VerificationError(AssertionError):
    """The compiler has made something that breaks its own rules."""


def is_verifying() -> bool:
    return os.environ.get("FUSERAY_VERIFY", "") not in ("", "0")


# Operations that work lane by lane on operands of one dtype: how many, and of which kinds.
_LANEWISE = {
    **dict.fromkeys(("add", "sub", "mul", "div"), (2, "iuf")),
    **dict.fromkeys(("and", "or", "xor"), (2, "biu")),
    **dict.fromkeys(("shl", "shr"), (2, "iu")),
    **dict.fromkeys(COMPARISONS, (2, "biuf")),
    **dict.fromkeys(("neg", "fabs", "sqrt", "floor", "ceil", "trunc", "rint"), (1, "f")),
    "copysign": (2, "f"),
    "fma": (3, "f"),
    "ctpop": (1, "u"),
}
# The operands of the others, a letter each. Capitals may have several lanes.
_OPERANDS = {
    **dict.fromkeys(("constant", "argument", "pointer", "table", "lane_numbers"), ("",)),
    **dict.fromkeys(("variable", "private", "shared", "item_id", "group_id", "next_task"), ("",)),
    **dict.fromkeys(("barrier", "warp_barrier", "scope", "loop", "jump"), ("",)),
    **dict.fromkeys(("if", "leave_unless", "ballot"), ("b",)),
    **dict.fromkeys(("cast", "bitcast", "from_half", "to_half"), ("N",)),
    **dict.fromkeys(("shuffle", "exchange"), ("Ni",)),
    "libm": ("N", "NN"), "pick": ("N", "NN"), "select": ("BNN",), "widen": ("n",), "any": ("B",),
    "match": ("i",), "get": ("V",), "set": ("VN",),
    "load": ("mI",), "load_lanes": ("mi",), "store": ("miN",), "atomic": ("min", "minn"),
    "unreachable": ("",), "handler": ("",), "guard": ("b",), "parallel": ("ii",), "task": ("",),
    "memory": ("i",), "address": ("m",), "call": tuple("n" * count for count in range(12)),
    "load_run": ("miiiii",), "store_run": ("miiiNi",), "prefetch": ("mi",),
    "lane_bits": ("B",),
}  # fmt: skip
_ROLES = {"m": "memory", "v": "a variable", "n": "a number", "i": "an integer", "b": "a boolean"}
_MEMORY = frozenset({"pointer", "table", "private", "shared", "memory"})
_WITHOUT_RESULT = frozenset({
    "set", "store", "store_run", "barrier", "warp_barrier", "if", "scope", "loop", "jump",
    "leave_unless", "handler", "guard", "parallel", "unreachable", "prefetch",
})  # fmt: skip
_GPU_ONLY = frozenset({
    "shared", "item_id", "group_id", "barrier", "warp_barrier", "ballot", "match", "shuffle",
    "exchange",
})  # fmt: skip
_CPU_ONLY = frozenset({
    "next_task", "load_run", "store_run", "handler", "guard", "parallel", "task", "memory",
    "address", "call", "unreachable", "prefetch", "lane_bits",
})  # fmt: skip


def verify_ir(builder: Builder) -> None:
    """Check operands' types and lanes, that values are in scope, and that jumps have a target."""
    if len(builder.blocks) != 1:
        raise VerificationError("a block is still open")
    _verify_block(builder, builder.finish(), set(), ())


def _verify_block(
    builder: Builder, block: Block, visible: set[Value], around: tuple[Value, ...]
) -> None:
    """`around` has the "if", "loop" and "scope" instructions that this block lies in."""
    for value in block.code:
        for fault in _faults(builder, value, visible, around):
            raise VerificationError(f"{value.op}: {fault}, in\n    {format_instruction(value)}")
        if isinstance(value.attr, Block):
            for inner in filter(None, (value.attr, value.attr.other)):
                _verify_block(builder, inner, visible, (*around, value))
        visible.add(value)
    visible.difference_update(block.code)


def _faults(
    builder: Builder, value: Value, visible: set[Value], around: tuple[Value, ...]
) -> Iterator[str]:
    """Yield what is wrong with an instruction. Each check counts on those before it."""
    op = value.op
    if value in visible:
        yield "it is defined twice"
    for arg in value.args:
        if arg not in visible:
            yield f"v{arg.number} is not defined before it, in its block or one around it"
    if op in (_CPU_ONLY if builder.target.is_gpu else _GPU_ONLY):
        yield f"{builder.target.language} has no such operation"
    if op not in _LANEWISE and op not in _OPERANDS:
        yield "there is no such operation"
    if value.dtype.kind not in "biuf" or value.dtype.char == "e" or value.lanes < 1:
        yield f"no value has {value.lanes} lanes of {value.dtype}"
    yield from _operand_faults(value)
    yield from _type_faults(value)
    yield from _lane_faults(value)
    yield from _memory_faults(builder, value)
    if op == "leave_unless" and not any(each.op == "loop" for each in around):
        yield "it is in no loop"
    if op == "jump" and not any(e.op == "scope" and e.attr is value.attr[0] for e in around):
        yield "it is not inside the scope that it leaves"
    if op in ("loop", "scope") and value.attr.other is not None:
        yield 'only an "if" has another branch'


def _plays(value: Value, role: str) -> bool:
    if value.op in _MEMORY or value.op == "variable":
        return role == ("v" if value.op == "variable" else "m")
    kinds = {"n": "biuf", "i": "iu", "b": "b"}.get(role, "")
    return value.op not in _WITHOUT_RESULT and value.dtype.kind in kinds


def _operand_faults(value: Value) -> Iterator[str]:
    forms = _OPERANDS.get(value.op) or ("N" * _LANEWISE[value.op][0],)
    form = next((each for each in forms if len(each) == len(value.args)), None)
    if form is None:
        yield f"it cannot have {len(value.args)} operands"
    for at, (arg, letter) in enumerate(zip(value.args, form or "", strict=True)):
        if not _plays(arg, letter.lower()):
            yield f"operand {at} must be {_ROLES[letter.lower()]}"
        if letter.islower() and arg.lanes != 1:
            yield f"operand {at} must have one lane"


def _type_faults(value: Value) -> Iterator[str]:
    op, args = value.op, value.args
    alike = {
        "select": args[1:], "atomic": args[2:], "shuffle": args[:1], "exchange": args[:1],
        **dict.fromkeys(("libm", "pick", "widen", "get", "set"), args),
    }.get(op, args if op in _LANEWISE else ())  # fmt: skip
    if any(each.dtype != alike[0].dtype for each in alike):
        yield f"its operands are {' and '.join(str(each.dtype) for each in alike)}"
    if alike and op != "set" and value.dtype != (BOOL if op in COMPARISONS else alike[0].dtype):
        yield f"it cannot give {value.dtype}"
    if op in _LANEWISE and args[0].dtype.kind not in _LANEWISE[op][1]:
        yield f"it does not take {args[0].dtype}"
    if op in ("cast", "bitcast", "from_half", "to_half"):
        source, target = args[0].dtype, value.dtype
        is_possible = {
            "cast": target != BOOL,
            "bitcast": source.itemsize == target.itemsize and BOOL not in (source, target),
            "from_half": (source, target) == (U16, F32),
            "to_half": (source, target) == (F32, U16),
        }
        if not is_possible[op]:
            yield f"it cannot turn {source} into {target}"


def _lane_faults(value: Value) -> Iterator[str]:
    op, lanes = value.op, [arg.lanes for arg in value.args]
    if op in _LANEWISE or op in ("select", "libm", "cast", "bitcast", "load", "get"):
        if max(lanes) != value.lanes or not set(lanes) <= {1, value.lanes}:
            yield f"operands of {lanes} lanes cannot give {value.lanes}"
    elif op == "set" and lanes[0] != lanes[1]:
        yield f"a variable of {lanes[0]} lanes cannot take {lanes[1]}"
    elif op == "pick" and not all(0 <= lane < sum(lanes) for lane in value.attr):
        yield f"its operands have only {sum(lanes)} lanes"


def _memory_faults(builder: Builder, value: Value) -> Iterator[str]:
    if value.op == "pointer" and not 0 <= value.attr < builder.pointers:
        yield f"the kernel has {builder.pointers} pointers"
    slots = builder.fixed_slots + len(builder.named_slots)
    if value.op == "argument" and not 0 <= value.attr < slots:
        yield f"the kernel has {slots} slots"
    if value.op in ("store", "store_run", "atomic"):
        memory = value.args[0]
        if memory.op == "table" or (memory.op == "pointer" and memory.attr in builder.read_only):
            yield "it writes to memory that is read-only"


# What each kind of step takes and gives: an "index", a "guard", "data" or a "record" of several
# elements. The last operand listed may repeat if a "..." follows it.
_STEPS: dict[str, tuple[tuple[str, ...], str]] = {
    "axis": ((), "index"),
    "affine": (("index", "..."), "index"),
    "divide": (("index",), "index"),
    "fold": (("index",), "index"),
    "inside": (("index",), "guard"),
    "outside": (("guard", "..."), "guard"),
    "as_index": (("data",), "index"),
    "as_data": (("index",), "data"),
    "load": (("index", "guard", "..."), "data"),
    "field": (("record",), "data"),
    "near": ((), "data"),
    "scalar": ((), "data"),
    "random": (("index", "data", "data"), "data"),
    "apply": (("data or guard", "..."), "data"),
    "reduced": ((), "data"),
}


def verify_fused(fused: Fused) -> None:
    """Check that steps use earlier steps of the right sort, and that all numbers are in range."""
    for fault in _fused_faults(fused):
        raise VerificationError(f"{fault}, in\n{format_fused(fused)}")


def _result_of(step: Step) -> str:
    return "record" if step.kind == "load" and step.attr[2] > 1 else _STEPS[step.kind][1]


def _fused_faults(fused: Fused) -> Iterator[str]:
    def misuse(user: str, step: int, wanted: str, limit: int = len(fused.steps)) -> Iterator[str]:
        if not 0 <= step < limit:
            yield f"{user} uses s{step}, which does not come before it"
        if (found := _result_of(fused.steps[step])) not in wanted.split(" or "):
            yield f"{user} needs {wanted}, but s{step} is {found}"

    for number, step in enumerate(fused.steps):
        if step.kind not in _STEPS:
            yield f"s{number} is of no known kind"
        wanted = _STEPS[step.kind][0]
        if "..." in wanted:
            wanted = wanted[:-2] + wanted[-2:-1] * (len(step.operands) - len(wanted) + 2)
        if len(wanted) != len(step.operands):
            yield f"s{number} cannot have {len(step.operands)} operands"
        for operand, sort in zip(step.operands, wanted, strict=True):
            yield from misuse(f"s{number}", operand, sort, number)
        if not _is_in_range(fused, step):
            yield f"s{number} names what the kernel does not have"

    if not 0 <= fused.lane_axis < len(fused.reduced):
        yield f"there is no axis {fused.lane_axis} for the lanes"
    fields = [field for stage in fused.stages for field in stage.fields]
    stores: list[Store] = [*fused.stores, *(field.store for field in fields if field.store)]
    for field in fields:
        yield from misuse(f"field {field.number}", field.value, "data")
    for number, reduction in enumerate(fused.reductions):
        for element, position in reduction.terms:
            yield from misuse(f"reduction {number}", element, "data")
            yield from misuse(f"reduction {number}", position, "index")
        elements = [element for element, _ in reduction.terms]
        yield from _sweep_faults(fused, f"reduction {number}", elements, reduction.sweep)
    for store in stores:
        user = f"the store to p{store.pointer}"
        if not 0 <= store.pointer < fused.pointer_count:
            yield f"{user} has no such pointer"
        yield from misuse(user, store.place, "index")
        for value in store.operands[1:]:
            yield from misuse(user, value, "data")
        yield from _sweep_faults(fused, user, list(store.operands), store.sweep)


def _is_in_range(fused: Fused, step: Step) -> bool:
    match step.kind:
        case "axis":
            return bool(0 <= step.attr < len(fused.reduced))
        case "affine":
            return len(step.attr) == len(step.operands) + 1
        case "load":
            return bool(0 <= step.attr[0] < fused.pointer_count)
        case "scalar":
            return bool(0 <= step.attr[0] < fused.scalar_count)
        case "field":
            return bool(0 <= step.attr < fused.steps[step.operands[0]].attr[2])
        case "reduced":
            return bool(0 <= step.attr < len(fused.reductions))
        case "near":
            fields = (field for stage in fused.stages for field in stage.fields)
            return any(each.number == step.attr[0] and each.depth is not None for each in fields)
    return True


def _sweep_faults(fused: Fused, user: str, steps: list[int], sweep: int | None) -> Iterator[str]:
    """A reduction's result exists after its sweep, and a reduced axis only during one."""
    needed = fused.needed(steps)
    if sweep is None:
        if fused.reductions and not needed.isdisjoint(fused.varying()):
            yield f"{user} is in no sweep, but moves along a reduced axis"
        return
    for step in (fused.steps[each] for each in needed):
        if step.kind == "reduced" and fused.reductions[step.attr].sweep >= sweep:
            yield f"{user} uses reduction {step.attr} before that has ended"
