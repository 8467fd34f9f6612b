"""Stop `numpy.random`'s `shuffle` before it loses rows of a matrix.

Given anything but a true ndarray, it runs `x[i], x[j] = x[j], x[i]`. Rows are views, so that
repeats one and loses the other. No protocol lets an array take over. But first it asks
`isinstance(x, Sequence)`, in compiled code, so the frame behind that question is its caller's.
"""

from __future__ import annotations

import abc
import dis
from collections.abc import Sequence
from types import FrameType

ASKS_FOR_AN_ABSTRACT_CLASS = abc.ABCMeta.__instancecheck__.__code__


def refuse_shuffle(asker: FrameType) -> None:
    """Raise if the frame of an `isinstance` asks for `Sequence` from inside a `shuffle`."""
    caller = asker.f_back
    if caller is None or "shuffle" not in caller.f_code.co_names:
        return
    on_the_line = [
        each.argval
        for each in dis.get_instructions(caller.f_code)
        if each.positions
        and each.positions.lineno == caller.f_lineno
        and each.opcode in dis.hasname
    ]
    is_shuffle = "shuffle" in on_the_line and "isinstance" not in on_the_line
    if is_shuffle and asker.f_locals["cls"] is Sequence:
        raise TypeError(
            "NumPy's shuffle would lose rows of a fuseray array that has several axes. "
            "Use fuseray.random's shuffle, or x[...] = numpy.random.permutation(x)"
        )
