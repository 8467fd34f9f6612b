"""Variables whose type, or whether they have a value at all, is known only at run time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...._codegen.ir import BOOL
from ..python.region import UNSET
from . import arrays, scalars
from .joins import Join
from .machine import TraceAgainError, refuse
from .objects import Objects
from .values import (
    Array,
    Choice,
    Opaque,
    Scalar,
    Selection,
    UnsupportedError,
    data_of,
    describe,
    is_constant,
    is_number,
    options_of,
    parts,
    reached,
    type_of,
)

_NO_RESULT = object()


class Choices(Objects):
    def each_choice(self, operands: Sequence[Any], action: Callable[..., Any]) -> Any:
        """Do something for each type that the operands may have, and join the results."""
        m = self.m
        at = next((at for at, each in enumerate(operands) if type(each) is Choice), None)
        if at is None:
            return action(*operands)
        needs_arrays = "computes in a branch", m.here
        is_plain = needs_arrays not in m.hints and all(map(_is_plain, parts(operands)))
        if m.checkpoint is None or not is_plain:
            self.frame.operands += operands
            self.compute_pending()
        pending = [each for each in reached(data_of(self.live_values())) if each.is_pending]
        choice, here, failure = operands[at], m.here, ""
        join = Join(self, ("choice", at), ())
        with join.scope():
            for tag, option in choice.options.items():
                m.here = *here[:-2], (at, describe(option)), *here[-2:]
                key = "unsupported", m.here
                if key in m.hints or option is UNSET:
                    failure = m.hints.get(key, failure)
                    continue
                with m.branch(choice.tag.eq(tag)):
                    try:
                        chosen = [option if each is choice else each for each in operands]
                        result = self.each_choice(chosen, action)
                        join.arrive(
                            arrays.as_array(m, result) if type(result) is Selection else result
                        )
                    except UnsupportedError as error:
                        if not m.has_new_hints:
                            m.hint(key, str(error))
                        raise TraceAgainError from None
                join.restore()
                if not all(each.is_pending for each in pending):
                    m.trace_again(needs_arrays)
            m.here = here
            if not join.is_reached:
                refuse(failure)
            if failure:
                m.guard(m.builder.constant(False, BOOL))
            m.builder.unreachable()
        return join.finish()

    def bound(self, value: Any, name: str) -> Any:
        """Leave for Python if a variable turns out to have no value."""
        if value is UNSET:
            refuse(f"`{name}` has no value")
        for each in options_of(value):
            if type(each) is Opaque:
                error = UnsupportedError(f"it uses `{name}`, which comes from Python")
                error.producer = each.producer
                raise error
        if type(value) is not Choice or not any(each is UNSET for each in value.options.values()):
            return value
        options = {tag: each for tag, each in value.options.items() if each is not UNSET}
        (unset,) = value.options.keys() - options.keys()
        self.m.guard(value.tag.ne(unset))
        return Choice(value.tag, options) if len(options) > 1 else next(iter(options.values()))

    def _as_one_type(self, value: Any, others: Sequence[Any]) -> Any:
        """A number that meets an array needs no branches if all its types give one dtype."""
        dtypes = [each.dtype for each in others if type(each) is Array]
        if type(value) is Choice and dtypes and all(map(is_number, value.options.values())):
            samples = (type_of(each)(0) for each in value.options.values())
            (dtype, *more) = {np.result_type(*dtypes, each) for each in samples}
            if not more and dtype.kind == "f":
                m = self.m
                return self.each_choice(
                    [value], lambda each: Scalar(dtype.type, scalars.number_as(m, each, dtype))
                )
        return value

    def read_external(self, parent: int, how: str, key: Any, missing: Any = _NO_RESULT) -> Any:
        at = self.found.places.get((self.found.route(parent, how, key), False))
        if at not in self.externals:
            self.m.hints["read", parent, how, key] = True
            value = self.read(parent, how, key)
            return (
                missing()
                if value is UNSET and missing is not _NO_RESULT
                else self.bound(value, key)
            )
        value = self.externals[at]
        for loop in self.m.loops[: self.frame.outer_loops]:
            loop.read_in_calls.add(at)
        if any(each is UNSET for each in parts([value])):
            self.m.trace_again(("read", parent, how, key))
        return self.bound(value, key)


def _is_plain(value: Any) -> bool:
    return is_number(value) or is_constant(value) or type(value) is Choice
