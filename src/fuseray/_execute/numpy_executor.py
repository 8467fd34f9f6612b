"""Run a small graph with NumPy, which is done sooner than a kernel could be planned."""

from __future__ import annotations

import contextvars
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._codegen.ir import BOOL, I64, DType
from .._codegen.reducers import Extreme, ExtremePosition, Product
from .._graph.layout import Shape
from .._graph.node import Node, ancestry, unpack
from .._graph.typed_ops import Loop

Host = NDArray[Any]

QUIET = contextvars.Context()
"""NumPy keeps its error state in a context. Running in a copy of this is the quickest silence."""
QUIET.run(np.seterr, all="ignore")


def is_small(root: Node) -> bool:
    """Tell whether this node, and all that it depends on, is below the device's size for NumPy."""
    limit = root.device.eager_below
    found, known = [root], {root}
    for node in found:
        if node.size >= limit or node.tag.kind == "item":
            return False
        for arg in node.operands():
            if arg not in known:
                known.add(arg)
                found.append(arg)
    return True


def strided(memory: Host, dtype: DType, shape: Shape, strides: Shape, offset: int) -> Host:
    steps = [stride * dtype.itemsize for stride in strides]
    return np.ndarray(shape, dtype, memory, 0 if 0 in shape else offset, steps)


def interpret(root: Node) -> Host | None:
    """Return the node's values as a new flat array, or None if NumPy lacks an operation."""
    values: dict[Node, Host] = {}
    context = QUIET.copy()
    for node in ancestry([root]):
        if node.tag.kind == "random" or (node.tag.__class__ is Loop and node.tag.op.numpy is None):
            return None
        args = [values[arg] if isinstance(arg, Node) else arg for arg in node.args]
        values[node] = np.ravel(context.run(_compute, node, *args))
    return values[root].copy()


def _converted(operand: Host | bytes, dtype: DType) -> Any:
    if isinstance(operand, bytes):
        return unpack(operand, dtype)
    if operand.dtype.kind == "c" and dtype.kind != "c" and dtype != BOOL:
        operand = operand.real
    return operand.astype(dtype, copy=False)


def _compute(node: Node, *args: Any) -> Any:
    tag = node.tag
    if tag.__class__ is Loop and tag.op.numpy:
        return tag.op.numpy(*map(_converted, args, tag.inputs))
    match tag.kind:
        case "load":
            assert node.storage is not None
            return strided(node.storage.block[1], node.dtype, tag.shape, tag.strides, node.offset)
        case "fill":
            return np.full(tag.size, unpack(args[0], node.dtype))
        case "range":
            return unpack(args[0], I64) + unpack(args[1], I64) * np.arange(tag.size)
        case "view":
            offset = tag.offset * node.dtype.itemsize
            return strided(args[0], node.dtype, tag.shape, tag.strides, offset)
        case "extend":
            before, after = max(tag.shift, 0), max(tag.new_length - tag.length - tag.shift, 0)
            padded = np.pad(np.arange(tag.length), (before, after), tag.mode)
            picks = padded[before - tag.shift :][: tag.new_length]
            return args[0].reshape(tag[:3]).take(picks, axis=1)
        case "concat":
            return np.concatenate([arg.reshape(tag.outer, -1) for arg in args], axis=1)
        case "take":
            return args[0].reshape(tag[:3]).take(args[1], axis=1, mode="clip")
    return _reduce(tag.reducer, tag.axes, args[0])


def _reduce(reducer: Any, axes: tuple[tuple[int, bool], ...], values: Host) -> Any:
    order = sorted(range(len(axes)), key=lambda axis: axes[axis][1])
    arranged = values.reshape([length for length, _ in axes]).transpose(order)
    # In contiguous rows, NumPy adds pairwise.
    rows = np.ascontiguousarray(
        arranged.reshape(*arranged.shape[: sum(not r for _, r in axes)], -1)
    )
    if isinstance(reducer, ExtremePosition):
        return rows.argmax(-1) if reducer.largest else rows.argmin(-1)
    if isinstance(reducer, Extreme):
        return rows.max(-1) if reducer.largest else rows.min(-1)
    return (np.prod if isinstance(reducer, Product) else np.sum)(rows, -1, reducer.dtype)
