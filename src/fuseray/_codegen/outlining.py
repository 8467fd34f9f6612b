"""Make a GPU's kernel of a block that has been built among a CPU's instructions.

What the block reads from outside becomes the kernel's arguments:

    v1 = a * 2                              kernel(p0, #slot1):
    block:                          ->          p0[item_id] := #slot1
        memory[item_id] := v1
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from .ir import Block, Builder, Target, Value, drop_unused, instructions, used_from_outside

_STORAGE = ("variable", "private", "shared")
_NOT_NUMBERS = frozenset({*_STORAGE, "pointer", "memory"})
_NEED_A_CPU = frozenset({"call", "memory", "address", "parallel", "lane_bits"})


class Outlined(NamedTuple):
    builder: Builder
    pointers: list[Value]
    numbers: list[Value]
    """They are passed after the pointers, each in a slot."""
    written: tuple[int, ...]
    """The numbers of the pointers that it writes through."""


def outline(
    block: Block, target: Target, arrays: Collection[Value], may_overlap: bool
) -> Outlined | None:
    """`arrays` is the memory that the GPU can reach. Return None if the block needs more.

    `may_overlap` says that an element may be written through one of them and read through another.
    """
    drop_unused(block, set())
    inside = list(instructions(block))
    outer = sorted(used_from_outside(block), key=lambda each: each.number)
    own = [each for each in outer if each.op in _STORAGE and each.number >= block.first]
    fixed = [each for each in outer if each.op in ("constant", "table")]
    pointers = [each for each in outer if each in arrays]
    known = {*own, *fixed, *pointers}
    numbers = [each for each in outer if each not in known]
    if any(each.op in _NOT_NUMBERS or each.lanes > 1 for each in numbers):
        return None
    if any(each.op in _NEED_A_CPU for each in inside):
        return None

    kernel = Builder(target, len(pointers), max(len(pointers) + len(numbers), 1))
    targets = {each.args[0] for each in inside if each.op in ("store", "atomic")}
    written = tuple(slot for slot, each in enumerate(pointers) if each in targets)
    kernel.read_only = set() if may_overlap else set(range(len(pointers))).difference(written)
    values = {each: kernel.declare(each.op, each.dtype, each.attr) for each in (*own, *fixed)}
    for slot, each in enumerate((*pointers, *numbers)):
        values[each] = kernel.pointer(slot) if each in arrays else kernel.argument(slot, each.dtype)
    _copy(kernel, block, values, {})
    return Outlined(kernel, pointers, numbers, written)


def _copy(
    kernel: Builder, block: Block, values: dict[Value, Value], blocks: dict[Block, Block]
) -> None:
    for value in block.code:
        op, attr, args = value.op, value.attr, tuple(map(values.__getitem__, value.args))
        if op == "guard":
            with kernel.when(~args[0]):
                _copy(kernel, attr[0], values, blocks)
        elif op == "jump":
            kernel.jump_past(blocks[attr[0]])
        elif op in ("if", "loop", "scope"):
            with kernel.nested(op, args) as blocks[attr]:
                _copy(kernel, attr, values, blocks)
            if attr.other:
                with kernel.otherwise():
                    _copy(kernel, attr.other, values, blocks)
        elif op not in ("handler", "unreachable"):
            values[value] = kernel.effect(op, value.dtype, args, attr, value.lanes)
