"""Work out on the host how many groups a kernel has, where its arguments say so.

For `groups(len(x), 256)`, the IR of `(len(x) + 255) / 256` becomes a Python function of the launch
arguments. For `groups(counts[0], 256)` there is none, since the count lies in the device's memory.
A fixed number of groups then starts, and each takes several chunks.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from .._codegen.ir import BOOL, I64, Value

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "lt": operator.lt,
    "shr": operator.rshift, "select": lambda c, a, b: a if c else b, "cast": int,
    "div": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
}  # fmt: skip


def on_host(value: Value) -> Callable[[Sequence[Any]], Any] | None:
    """Return a function that computes an integer from the slots after the pointers, if one can."""
    if value.dtype.kind == "f":
        return None
    if value.op == "constant":
        return lambda slots: value.attr
    if value.op == "argument":
        return operator.itemgetter(value.attr - value.builder.pointers)
    # Python's integers do not wrap around as narrow ones do.
    operation = _OPERATIONS.get(value.op) if value.dtype in (I64, BOOL) else None
    operands = [operand for operand in map(on_host, value.args if operation else ()) if operand]
    if operation is None or len(operands) < len(value.args):
        return None
    return lambda slots: operation(*[operand(slots) for operand in operands])
