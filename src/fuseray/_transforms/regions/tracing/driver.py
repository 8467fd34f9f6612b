"""Trace a region until a pass leaves no new hints, and render it."""

from __future__ import annotations

import functools
import os
from collections.abc import Hashable, Sequence
from typing import Any

from ...._codegen.ir import I32, I64, Target
from ...._codegen.render import llvm as llvm_text
from ...._codegen.verify import is_verifying, verify_ir
from ...._runtime.cpu import llvm
from ..native import layout
from ..native.inputs import Inputs, Route
from ..native.records import Exit, Reason, Record
from ..python.region import Region
from . import masks
from .inlining import Inlining
from .machine import ELEMENTS_AN_OPERATION, Checkpoint, Machine, TraceAgainError
from .values import UnsupportedError

_MOST_PASSES = 60
_ENTRY_COST, _STORES_COST = 12, 40
"""In Python's operations. Each input costs one more."""
_MOST_OPTIMISED = 6000
"""LLVM's optimiser would take seconds for more instructions."""


def _roots(objects: Sequence[Any]) -> Inputs:
    found = Inputs()
    for at, value in enumerate(objects):
        found.add(None, "root", at, value, None if at else False)
    return found


def _one_pass(m: Machine, region: Region, found: Inputs, general: frozenset[Route] | None) -> None:
    builder, tracer = m.builder, Inlining(m, region, found, general)
    m.gather_selection = functools.partial(masks.gather_selection, m)
    m.follow_recipe, m.here = tracer.follow_recipe, (region.scope.name, None)
    size = builder.effect("constant", I64, attr=0)
    builder.call("memset", I64, m.state, builder.constant(0, I32), size)
    m.result.set(m.object(None))
    with builder.scope() as tracer.end:
        with builder.handler() as tracer.mismatch:
            builder.jump_past(tracer.end)
        m.out_of_memory = Checkpoint(0, tracer.end, Exit("out of memory", (), ()), [])
        with builder.scope() as tracer.body:
            if m.is_own and not tracer.read(0, "on the CPU"):
                raise UnsupportedError("it works on a GPU, or under `vmap` or `grad`")
            credit = m.credit()
            tracer.block(region.statements)
            credit.attr = 0 if region.is_loop else m.gain + m.work // ELEMENTS_AN_OPERATION
            if not tracer.is_dead:
                tracer.finish()
    m.report_saved()
    m.run("Py_IncRef", result := m.result.get())
    builder.store(builder.memory_at(builder.argument(2, I64)), m.integer(0), result)
    m.run("release", layout.KEPT, layout.ERROR + 1)
    m.run("release", layout.RECENT, m.slot_count)
    m.words.attr, size.attr = m.slot_count, 8 * m.slot_count


def trace(
    region: Region,
    roots: Sequence[Any],
    general: frozenset[Route] | None,
    lessons: frozenset[Hashable],
) -> tuple[Record, Inputs, str | None]:
    """Return the record without its code, its inputs, and its assembly unless it is refused."""
    target, found = Target("llvm", **llvm.host().code_options()), _roots(roots)
    hints: dict[Any, Any] = {}
    always = os.environ.get("FUSERAY_JIT") == "always"

    def refusal(reason: Reason | str, stop: int | None = None) -> tuple[Record, Inputs, None]:
        if isinstance(reason, str):
            reason = Reason(region.statements[0].lineno, region.scope.filename, reason)
        return Record(found.inputs, reason=reason, stop=stop), found, None

    # A pass that is likely to find hints is void from the start, and so skips the arrays' loops.
    is_scouting = region.is_loop
    for _ in range(_MOST_PASSES):
        m, fixed = Machine(target, hints, lessons, always), _fixed(hints)
        m.is_void = is_scouting
        try:
            _one_pass(m, region, found, general)
        except TraceAgainError:
            m.has_new_hints = True
        except UnsupportedError as error:
            if not m.has_new_hints:
                return refusal(error.reason or str(error))
        except RecursionError:
            return refusal("its expressions are nested too deeply")
        is_scouting = m.has_new_hints and bool(m.doubtful)
        for key in m.doubtful if m.has_new_hints else ():
            hints.pop(key, None)
        if _fixed(hints) != fixed:
            # Such a hint changes the inputs, as when an open integer has to be a constant.
            hints, found = _fixed(hints), _roots(roots)
        elif not m.has_new_hints and not m.is_void:
            break
    else:
        return refusal("its types do not settle")
    if m.is_own and not m.is_bound_by_python:
        return refusal("fuseray's arrays fuse its operations by themselves")
    cost = _ENTRY_COST + len(found.inputs) + _STORES_COST * any(each.stores for each in m.exits)
    if m.stop == 0 or (
        m.gain + m.work // ELEMENTS_AN_OPERATION < cost and not region.is_loop and not always
    ):
        return refusal(m.reason or "NumPy does it as quickly", m.stop)
    m.builder.is_scalar_code &= m.builder.count_of_values < _MOST_OPTIMISED
    if is_verifying():
        verify_ir(m.builder)
    record = Record(
        found.inputs, None, "", m.table, m.exits, m.is_parallel, m.stop, m.reason, m.left
    )
    return record, found, llvm_text.render(m.builder)


def _fixed(hints: dict[Any, Any]) -> dict[Any, Any]:
    return {key: value for key, value in hints.items() if key[0] == "fixed"}
