"""Trace a region until a pass leaves no new hints, and render it."""

from __future__ import annotations

import functools
import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from ...._codegen.ir import I32, I64, Block, Target
from ...._codegen.render import llvm as llvm_text
from ...._codegen.verify import is_verifying, verify_ir
from ...._runtime.cpu import llvm
from ...._runtime.cpu.workers import shared_workers
from ...._runtime.registry import get_device
from ..native import conditions, layout, own_arrays
from ..native.inputs import Inputs, Route
from ..native.records import MOST_LOST_BY_ENTRIES, NOT_ON_GPU, Exit, Placement, Reason, Record
from ..offloading import TURNS
from ..python.region import Region
from . import boxes, estimates, kernel_lowering, launches, masks, nests
from .inlining import Inlining
from .machine import ELEMENTS_AN_OPERATION, Checkpoint, Machine, TraceAgainError
from .sizes import Index, is_visible
from .values import NotOnGpuError, UnsupportedError

_MOST_PASSES = 60
_ENTRY_COST, _LOOP_ENTRY_COST, _STORES_COST = 12, 30, 40
"""In Python's operations. Each input costs one more."""
_MOST_OPTIMISED = 6000
"""LLVM's optimiser would take seconds for more instructions."""
_FUSES = "fuseray's arrays fuse its operations by themselves"
_STAYS = "it is quicker on the CPU"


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
    for slot in layout.IN_CONSTANTS, layout.IN_INPUTS:
        address = builder.address_of(builder.pointer(slot))
        builder.store(m.words, m.integer(layout.TUPLES + slot), address)
    m.result.set(m.object(None))
    with builder.scope() as tracer.end:
        with builder.handler() as tracer.mismatch:
            builder.jump_past(tracer.end)
        m.out_of_memory = Checkpoint(0, tracer.end, Exit("out of memory", (), ()), [])
        with builder.scope() as tracer.body:
            if (m.is_own or m.looks_for_kernels) and not tracer.read(0, "device"):
                raise UnsupportedError("it works under `vmap` or `grad`")
            entry_cost = m.credit()
            if not m.always:
                # The site then finds that its entries do not repay, and gives up.
                builder.guard(m.word(m.ledger(), 0) > -MOST_LOST_BY_ENTRIES, tracer.mismatch)
            border = _across_the_border(m, tracer.mismatch) if m.has_border else nullcontext()
            with border, builder.scope() as tracer.statements:
                credit = m.credit()
                tracer.block(region.statements)
                credit.attr = m.gain_outside_loops + m.work // ELEMENTS_AN_OPERATION
                if not tracer.is_dead:
                    tracer.finish()
    entry_cost.attr = -(_LOOP_ENTRY_COST if m.has_loops else _ENTRY_COST) - len(found.inputs)
    # An operation on Python's own objects is several times quicker than one on NumPy's.
    entry_cost.attr *= 1 if estimates.steps(m) else 4
    m.report_saved()
    m.run("Py_IncRef", result := m.result.get())
    builder.store(builder.memory_at(builder.argument(2, I64)), m.integer(0), result)
    m.run("release", layout.KEPT, layout.ERROR + 1)
    m.run("release", layout.RECENT, m.slot_count)
    if m.gpu and not (m.is_void or m.has_new_hints):
        kernel_lowering.lower(m)
    m.words.attr, size.attr = m.slot_count, 8 * m.slot_count


@contextmanager
def _across_the_border(m: Machine, mismatch: Block) -> Iterator[None]:
    """This comes after the checks of the inputs, so nothing is copied in vain."""
    builder = m.builder
    with builder.handler() as m.out_of_memory.handler:
        m.leave(m.out_of_memory)
    with builder.scope() as inside:
        if m.gpu:
            launches.open_arena(m, mismatch)
        yield
        with builder.before(inside):
            inputs = builder.address_of(builder.pointer(1))
            room = m.run("keep", m.run("PyLong_FromLongLong", _room(m)))
            answer = boxes.call(m, own_arrays.borders().begin, [inputs, room])
            m.guard_to(m.out_of_memory, answer.ne(0))
            builder.guard(answer.eq(m.object(True)), mismatch)


def _room(m: Machine) -> Index:
    """Guess the bytes of new arrays. A loop's variables have those of the last turn too."""
    most: Index = 0
    for sizes in m.needs:
        most = m.larger(most, sum(e if is_visible(e) else nests.typical(e) for e in sizes))
    return 2 * most


class _Traced(NamedTuple):
    m: Machine
    found: Inputs
    refusal: Reason | str | None = None
    stop: int | None = None


def trace(
    region: Region,
    roots: Sequence[Any],
    general: frozenset[Route] | None,
    lessons: frozenset[Hashable],
    offloads: int,
) -> tuple[Record, Inputs, str | None]:
    """Return the record without its code, its inputs, and its assembly unless it is refused."""
    settle = functools.partial(_settle, region, roots, general, lessons - {NOT_ON_GPU})
    traced = settle(offloads)
    if traced.refusal is None and traced.m.looks_for_kernels:
        may_launch = conditions.can_launch() and NOT_ON_GPU not in lessons
        traced = _quickest(traced, settle(offloads, traced.m.independent) if may_launch else None)
    m, found, reason, stop = traced
    if isinstance(reason, str):
        reason = Reason(region.statements[0].lineno, region.scope.filename, reason)
    if reason:
        return Record(found.inputs, reason=reason, stop=stop), found, None
    m.builder.is_scalar_code &= m.builder.count_of_values < _MOST_OPTIMISED and not m.gpu
    if is_verifying():
        verify_ir(m.builder)
    record = Record(
        found.inputs, None, "", m.table, m.exits, m.is_parallel, m.stop, m.reason, m.left
    )
    record.time = _time_of(m)
    if m.has_border:
        record.placement, record.kernels = Placement(m.gpu is not None, m.is_own), m.kernels
        if not any(each.source == "unknown" for each in m.written):
            record.written = frozenset(at for at, e in m.crossing.items() if e[0] in m.written)
    return record, found, llvm_text.render(m.builder)


def _time_of(m: Machine) -> float:
    return estimates.on_gpu(m) if m.gpu else estimates.on_cpu(m, shared_workers().count)


def _quickest(on_cpu: _Traced, on_gpu: _Traced | None) -> _Traced:
    """Choose where a region's arrays are to be. With neither, things stay as they are."""
    m = on_cpu.m
    if on_gpu and (on_gpu.refusal or (on_gpu.m.left, on_gpu.m.stop) != (m.left, m.stop)):
        on_gpu = None
    is_shared = any(is_shared for *_, is_shared in m.crossing.values())
    may_copy = conditions.is_alone() and not is_shared
    options = [e for e in (on_gpu, on_cpu) if e and e.m.has_border and (may_copy or not e.m.copies)]
    # The guesses are rough, so a change has to promise much.
    limit = (estimates.with_lazy_arrays(m) if m.is_own else _time_of(m)) / 2
    if not m.always:
        options = sorted((e for e in options if _time_of(e.m) < limit), key=lambda e: _time_of(e.m))
    return options[0] if options else on_cpu._replace(refusal=_FUSES if m.is_own else _STAYS)


def _settle(
    region: Region,
    roots: Sequence[Any],
    general: frozenset[Route] | None,
    lessons: frozenset[Hashable],
    offloads: int,
    independent: dict[Hashable, Any] | None = None,
) -> _Traced:
    """Trace for the CPU, or with the loops that this has found to be `independent` for the GPU."""
    target, found = Target("llvm", **llvm.host().code_options()), _roots(roots)
    hints: dict[Any, Any] = {}
    always = os.environ.get("FUSERAY_JIT") == "always"
    # A pass that is likely to find hints is void from the start, and so skips the arrays' loops.
    is_scouting = region.is_loop
    for _ in range(_MOST_PASSES):
        m, fixed = Machine(target, hints, lessons, always), _fixed(hints)
        m.is_void = is_scouting
        if independent is not None:
            m.gpu, m.independent = _target_of_gpu(), independent
        m.has_border = m.gpu is not None or (m.is_own and get_device().is_gpu)
        m.looks_for_kernels, m.while_turns = bool(offloads) or m.has_border, offloads or TURNS
        try:
            _one_pass(m, region, found, general)
        except TraceAgainError:
            m.has_new_hints = True
        except (UnsupportedError, NotOnGpuError) as error:
            if not m.has_new_hints:
                return _Traced(m, found, getattr(error, "reason", None) or str(error))
        except RecursionError:
            return _Traced(m, found, "its expressions are nested too deeply")
        is_scouting = m.has_new_hints and bool(m.doubtful)
        for key in m.doubtful if m.has_new_hints else ():
            hints.pop(key, None)
        if _fixed(hints) != fixed:
            # Such a hint changes the inputs, as when an open integer has to be a constant.
            hints, found = _fixed(hints), _roots(roots)
        elif not m.has_new_hints and not m.is_void:
            break
    else:
        return _Traced(m, found, "its types do not settle")
    if m.is_own and not (m.is_bound_by_python or (m.has_border and m.has_loops)):
        return _Traced(m, found, _FUSES)
    cost = _ENTRY_COST + len(found.inputs) + _STORES_COST * any(each.stores for each in m.exits)
    if m.stop == 0 or (
        m.gain + m.work // ELEMENTS_AN_OPERATION < cost and not region.is_loop and not always
    ):
        return _Traced(m, found, m.reason or "NumPy does it as quickly", m.stop)
    return _Traced(m, found)


def _target_of_gpu() -> Target:
    from ...._schedule.passes import target_of

    return target_of(get_device())


def _fixed(hints: dict[Any, Any]) -> dict[Any, Any]:
    return {key: value for key, value in hints.items() if key[0] == "fixed"}
