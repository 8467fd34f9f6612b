"""Keep the elements that a program leaves out from spoiling its gradient.

    r = sqrt(squares)        the slope is infinite on the diagonal, where `squares` is zero
    triu(r, 1).sum()         the gradient is zero there: a *gap*

Zero times infinity is NaN, but the result does not depend on those elements, so zero is right.
That does not hold for a zero that arithmetic has made, as in `sqrt(x) ** 2` at zero. So a run of
element-wise rules is judged by its *gate*: the gradient as the last selection or move left it.
"""

from __future__ import annotations

import numpy as np

from ..._array import Array
from ..._array.operators import select
from ..._codegen.reducers import Sum
from ..._graph.kinds.calls import Apply
from ..._graph.kinds.moves import Extend, Take, View, different_elements
from ..._graph.kinds.reductions import Reduce
from ..._graph.kinds.updates import BoxUpdate, Update
from ..._graph.node import Node

_SELECTIONS = frozenset({"where", "maximum", "minimum", "fmax", "fmin"})


class Gaps:
    def __init__(self) -> None:
        self.without: set[Node] = set()
        """The nodes whose gradients are known to have none."""

    def pass_on(self, node: Node) -> None:
        """Note that a node's gradient has gone to its operands."""
        if node in self.without:
            self.without.remove(node)
            self.without.update(_read_in_full(node))

    def gate(self, node: Node, gradient: Array) -> Array | None:
        """Return the gate for an element-wise node's operands, unless none or a new one is due."""
        return None if node in self.without or node.kind.name in _SELECTIONS else gradient


def _read_in_full(node: Node) -> tuple[Node, ...]:
    kind, args = node.kind, node.args
    if type(kind) is Apply:
        return () if kind.primitive.overwrites else args
    if type(kind) in (Update, BoxUpdate):
        return args[1:] if len(args) == 2 else ()
    if type(kind) in (View, Extend):
        return args if different_elements(node) >= args[0].size else ()
    if isinstance(kind, Reduce):
        return args if isinstance(kind.reducer, Sum) else ()
    return () if type(kind) is Take or kind.name in _SELECTIONS else args


def zero_in_gaps(gradient: Array, gate: Array) -> Array:
    if gradient._host is not None and not np.count_nonzero(np.isnan(gradient._host)):
        return gradient
    # Other zeros stay products, as their own derivatives need not be zero.
    return select((gate == 0) & (gradient != gradient), 0, gradient)
