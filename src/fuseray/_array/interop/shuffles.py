"""Stop `numpy.random`'s `shuffle` before it loses rows of a matrix.

Given anything but a true ndarray, it runs `x[i], x[j] = x[j], x[i]`. Rows are views, so that
repeats one and loses the other. No protocol lets an array take over. But first it asks
`isinstance(x, Sequence)`, in compiled code, so the frame behind that question is its caller's.
"""

from __future__ import annotations

import abc
import dis
import functools
from collections.abc import Sequence
from types import CodeType, FrameType, MethodType
from typing import Any

ASKS_FOR_AN_ABSTRACT_CLASS = abc.ABCMeta.__instancecheck__.__code__


@functools.lru_cache(64)
def _names_in_call(code: CodeType, offset: int) -> list[str]:
    """Return the variables and attributes in the text of the call at an instruction."""
    call = dis.Positions(*list(code.co_positions())[offset // 2])
    start, end = (call.lineno, call.col_offset), (call.end_lineno, call.end_col_offset)
    names: list[str] = []
    for each in dis.get_instructions(code):
        at: Any = each.positions
        is_load = each.opname.startswith("LOAD_") and each.opcode not in dis.hasconst
        if is_load and None not in (*at, *call) and start <= (at.lineno, at.col_offset) < end:
            names += each.argval if type(each.argval) is tuple else [str(each.argval)]
    return names


def refuse_shuffle(asker: FrameType) -> None:
    """Raise if the frame of an `isinstance` asks for `Sequence` from inside a `shuffle`."""
    caller = asker.f_back
    if caller is None or asker.f_locals["cls"] is not Sequence:
        return
    names = _names_in_call(caller.f_code, caller.f_lasti)
    if names[:1] in ([], ["isinstance"]):
        return
    callee = caller.f_locals.get(names[0], caller.f_globals.get(names[0]))
    if "shuffle" in names or (type(callee) is MethodType and callee.__name__ == "shuffle"):
        raise TypeError(
            "NumPy's shuffle would lose rows of a fuseray array that has several axes. "
            "Use fuseray.random's shuffle, or x[...] = numpy.random.permutation(x)"
        )
