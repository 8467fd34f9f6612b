"""Write a kernel's description and its IR as text for people.

`format_fused` of `(x * 2).sum(1)`, where `p` is a pointer, `s` a step and `#` a launch integer:

    for i0, reduce i1 (lanes along i1):
        s2 = #n0 * i0 + i1
        s3 = load p0[s2] as float32
        s4 = scalar 0 as float32
        s5 = multiply(s3, s4)
        r0 = Sum(s5)
        store p1[i0] = r0

`format_ir` gives a line for each instruction, such as `v7: float32x8 = v5 * v6`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .fused import Fused, Step, Store
from .ir import Block, Builder, Value

_INDENT = "    "
_SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^",
    "shl": "<<", "shr": ">>", "lt": "<", "le": "<=", "eq": "==", "ne": "!=",
}  # fmt: skip
_WRITTEN_IN_PLACE = frozenset({"constant", "pointer", "argument"})


def format_ir(builder: Builder) -> str:
    """Return the instructions that a kernel runs, with blocks indented."""
    return "\n".join(_block_lines(builder.finish()))


def _block_lines(block: Block) -> Iterator[str]:
    for value in block.code:
        if value.op in _WRITTEN_IN_PLACE:
            continue
        yield format_instruction(value)
        if isinstance(value.attr, Block):
            yield from (_INDENT + line for line in _block_lines(value.attr))
            if value.attr.other:
                yield "else:"
                yield from (_INDENT + line for line in _block_lines(value.attr.other))


def _operand(value: Value) -> str:
    match value.op:
        case "constant":
            return str(value.dtype.type(value.attr))
        case "pointer":
            return f"p{value.attr}"
        case "argument":
            names = {slot: name for name, slot in value.builder.named_slots.items()}
            return f"#{names.get(value.attr, f'slot{value.attr}')}"
    return f"v{value.number}"


def format_instruction(value: Value) -> str:
    op, args = value.op, [_operand(arg) for arg in value.args]
    match op, args:
        case "if", [condition]:
            return f"if {condition}:"
        case "loop", _:
            return "loop:"
        case "handler", _:
            return f"handler {value.attr.first}:"
        case "guard", [condition]:
            return f"go to handler {value.attr[0].first} unless {condition}"
        case "parallel", [_, tasks]:
            return f"each of {tasks} tasks:"
        case "scope", _:
            return f"scope {value.attr.depth}:"
        case "jump", _:
            return f"leave scope {value.attr[0].depth}"
        case "leave_unless", [condition]:
            return f"leave loop unless {condition}"
        case "set", [variable, new]:
            return f"{variable} := {new}"
        case "store", [memory, index, stored]:
            return f"{memory}[{index}] := {stored}"
        case "store_run" | "barrier" | "warp_barrier", _:
            return f"{op}({', '.join(args)})"
        case "load", [memory, index]:
            text = f"{memory}[{index}]"
        case _, [left, right] if op in _SYMBOLS:
            text = f"{left} {_SYMBOLS[op]} {right}"
        case _:
            detail = f"{len(value.attr)} bytes" if op == "table" else value.attr
            text = f"{op}({', '.join(args if detail is None else [*args, str(detail)])})"
    lanes = f"x{value.lanes}" if value.lanes != 1 else ""
    return f"v{value.number}: {value.dtype}{lanes} = {text}"


def format_fused(fused: Fused) -> str:
    """Return a kernel's loops, steps, reductions and stores, each after what it uses."""
    axes = ", ".join("reduce " * flag + f"i{at}" for at, flag in enumerate(fused.reduced))
    lines = []
    for number, step in enumerate(fused.steps):
        if step.kind == "reduced":
            lines.append(_reduction_line(fused, step.attr))
        elif _step_name(fused, number) == f"s{number}":
            lines.append(f"s{number} = {_step_text(fused, step)}")
    lines += (_store_line(fused, store) for store in fused.stores)
    for number, stage in enumerate(fused.stages):
        lines.append(f"stage {number}, from i{stage.axis} on, with halo {stage.halo}:")
        for field in stage.fields:
            lines.append(f"{_INDENT}f{field.number} = {_step_name(fused, field.value)}")
            if field.store and field.store not in fused.stores:
                lines.append(_INDENT + _store_line(fused, field.store))
    head = f"for {axes} (lanes along i{fused.lane_axis}):"
    return "\n".join([head, *(_INDENT + line for line in lines)])


def _step_name(fused: Fused, number: int) -> str:
    step = fused.steps[number] if 0 <= number < len(fused.steps) else None
    prefix = step and {"axis": "i", "reduced": "r"}.get(step.kind)
    return f"{prefix}{step.attr}" if step and prefix else f"s{number}"


def _detail(attr: Any) -> str:
    """Name a launch integer, a literal, an operation or a reducer."""
    if isinstance(attr, tuple):
        return ", ".join(map(_detail, attr))
    if isinstance(attr, str):
        return "#" + attr
    if not callable(attr):
        return str(attr)
    if hasattr(attr, "op"):
        return str(attr.op.name)
    return getattr(attr, "__name__", type(attr).__name__)


def _step_text(fused: Fused, step: Step) -> str:
    operands = [_step_name(fused, each) for each in step.operands]
    match step.kind, operands:
        case "affine", _:
            constant, *weights = step.attr
            pairs = zip(weights, operands, strict=False)
            terms = [
                each if weight == 1 else f"{_detail(weight)} * {each}" for weight, each in pairs
            ]
            return " + ".join(terms + [_detail(constant)] * (constant != 0 or not terms))
        case "load", [index, *guards]:
            pointer, dtype, fields = step.attr
            record = f"{fields} x " if fields > 1 else ""
            guarded = f" if {' and '.join(guards)}" if guards else ""
            return f"load p{pointer}[{index}] as {record}{dtype}{guarded}"
        case "scalar", _:
            return f"scalar {step.attr[0]} as {step.attr[1]}"
        case "near", _:
            return f"f{step.attr[0]}[{_detail(step.attr[1:])}]"
        case "apply", _:
            return f"{_detail(step.attr)}({', '.join(operands)})"
    details = [] if step.attr is None else [_detail(step.attr)]
    return f"{step.kind}({', '.join(operands + details)})"


def _in_sweep(fused: Fused, sweep: int | None) -> str:
    return f"  (sweep {sweep})" if sweep is not None and fused.sweeps > 1 else ""


def _reduction_line(fused: Fused, number: int) -> str:
    if not 0 <= number < len(fused.reductions):
        return f"r{number} is missing"
    reducer, terms, sweep = fused.reductions[number]
    elements = ", ".join(_step_name(fused, element) for element, _ in terms)
    return f"r{number} = {_detail(reducer)}({elements}){_in_sweep(fused, sweep)}"


def _store_line(fused: Fused, store: Store) -> str:
    values = ", ".join(_step_name(fused, each) for each in store.values)
    place = _step_name(fused, store.place)
    return f"store p{store.pointer}[{place}] = {values}{_in_sweep(fused, store.sweep)}"
