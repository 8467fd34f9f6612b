"""Join arrays that are known to fit together."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from .._codegen.ir import DType
from .._execute.evaluate import evaluate
from .._graph.kinds.elementwise import cast
from .._graph.kinds.moves import Concat
from .._graph.kinds.sources import fill
from .._graph.node import make
from . import cells
from .core import Array

_COSTLY = 32
_FUSED_PARTS = 8
"""A fused join tests every part for each element, so more parts than this are copied one by one."""


def joined(parts: Sequence[Array], axis: int, dtype: DType) -> Array:
    device, before, after = parts[0]._device, parts[0]._shape[:axis], parts[0]._shape[axis + 1 :]
    shape = (*before, sum(lengths := [part._shape[axis] for part in parts]), *after)
    if 0 in lengths or 0 in shape:
        parts = [part for part in parts if 0 not in part._shape]
    if 0 < len(parts) <= _FUSED_PARTS:
        kind = Concat(prod(before), tuple(filter(None, lengths)), prod(after))
        return cells.wrap(make(kind, *[cast(cells.read(part), dtype) for part in parts]), shape)
    # Parts that share costly work are computed together, or each copy would plan its share of it.
    evaluate([node for node in cells.pending_nodes(parts) if node.depth > _COSTLY])
    whole, start = cells.wrap(fill(0, dtype, prod(shape), device), shape), 0
    for part in parts:
        whole[(slice(None),) * axis + (slice(start, start + part._shape[axis]),)] = part
        start += part._shape[axis]
    return whole
