"""Apply an operation to any operands, with NumPy's promotion, broadcasting and keywords."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._codegen.ir import DType
from .._execute.errstate import QUIET
from .._graph import elementwise_rules, typed_ops
from .._graph.constants import pack
from .._graph.host_ufuncs import host_function
from .._graph.kinds.elementwise import apply
from .._graph.layout import Shape
from .._graph.ops import OPS, Op
from .._runtime.registry import get_device
from . import cells, memory, writes
from .batching import in_all_items
from .core import Array, Casting
from .creation import asarray
from .small import wrap_host

_WEAK = (float, int, complex)


@lru_cache(4096)
def common_shape(*shapes: Shape) -> Shape:
    common = shapes[0]
    for shape in shapes[1:]:
        if shape != common:
            ndim = max(len(shape), len(common))
            pairs = zip(
                *((1,) * (ndim - len(each)) + each for each in (common, shape)), strict=True
            )
            lengths = []
            for a, b in pairs:
                if a != b and 1 not in (a, b):
                    listed = " and ".join(map(str, shapes))
                    raise ValueError(f"operands of shapes {listed} cannot be broadcast together")
                lengths.append(b if a == 1 else a)
            common = tuple(lengths)
    return common


def _with_dtypes(operands: Sequence[Any], out: Array | None) -> tuple[list[Any], tuple[Any, ...]]:
    """Return each operand as an array or a Python number, and its dtype or weak type."""
    device = cells.common_device((*operands, out))
    values, given = [], []
    for operand in operands:
        kind: Any = type(operand)
        if kind is Array:
            kind = operand._dtype
        elif isinstance(operand, bool | np.generic):
            kind, operand = typed_ops.supported(kind), np.asarray(operand).item()
        elif kind not in _WEAK:
            operand = asarray(operand, device=device)
            kind, device = operand._dtype, operand._device
        values.append(operand)
        given.append(kind)
    if not any(type(value) is Array for value in values):
        # One operand has to be an array, but numbers still promote as they would in NumPy.
        at = next((i for i, kind in enumerate(given) if not isinstance(kind, type)), 0)
        values[at] = asarray(operands[at], device=get_device(device))
        given[at] = values[at]._dtype
    return values, tuple(given)


def _check_power(base_dtype: DType, exponent: Any) -> None:
    is_signed = isinstance(exponent, Array) and exponent._dtype.kind not in "bu"
    if base_dtype.kind == "i" and is_signed and in_all_items(exponent < 0).any():
        raise ValueError(elementwise_rules.NEGATIVE_POWER)


def compute(
    op: Op,
    operands: Sequence[Any],
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    casting: Any = "same_kind",
    mask: Array | None = None,
) -> Array:
    """Return the result of `op`, which is `out` if that is given, where a mask is true."""
    if out is not None and not isinstance(out, Array):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    values, given = _with_dtypes(operands, out)
    loop = typed_ops.resolve(op, given, None if dtype is None else typed_ops.supported(dtype))
    if dtype is not None or casting != "same_kind":
        for kind, wanted in zip(given, loop.inputs, strict=True):
            own = np.result_type(kind(), wanted) if isinstance(kind, type) else kind
            _check_cast(op.name, own, wanted, casting)
    if op.name == "power":
        _check_power(loop.dtype, values[1])
    if op.name in elementwise_rules.REWRITTEN:
        loop, rewritten = elementwise_rules.rewrite(loop, values)
        op, values = loop.op, list(rewritten)
    arrays = [value for value in values if type(value) is Array]
    shape = common_shape(*[each._shape for each in (arrays if out is None else [*arrays, out])])
    if out is not None:
        _check_out(op.name, out, shape, loop.dtype, casting)
    device = arrays[0]._device
    if (
        mask is None
        and all(each._host is not None for each in arrays)
        and math.prod(shape) < device.eager_below
        and (out is None or out._host is not None)
    ):
        return _with_numpy(loop, values, out)
    args: list[Any] = []
    for value, wanted in zip(values, loop.inputs, strict=True):
        if type(value) is not Array:
            args.append(pack(value, wanted))
        elif value is out:
            # Each element is read just before it is overwritten, so there is nothing to protect.
            args.append(writes.read_to_overwrite(value))
        else:
            args.append(cells.read(value, shape))
    node = apply(loop, *args)
    if out is None:
        return cells.result(node, shape)
    writes.assign(out, node, None if mask is None else cells.read(mask, shape))
    return out


def _with_numpy(loop: typed_ops.Loop, values: list[Any], out: Array | None) -> Array:
    given = [
        value._host
        if type(value) is Array
        else value
        if isinstance(kind, type)
        else kind.type(value)
        for value, kind in zip(values, loop.given, strict=True)
    ]
    if out is not None:
        QUIET.copy().run(host_function(loop), *given, out=memory.writable(out), casting="unsafe")
        return out
    device = next(value._device for value in values if type(value) is Array)
    result = QUIET.copy().run(host_function(loop), *given, order="C")
    return wrap_host(result if result.ndim else result[()], device)


def as_mask(where: Any, like: Array) -> Array:
    cells.common_device((where, like))
    mask = asarray(
        where, None if isinstance(where, Array | np.ndarray) else bool, device=like._device
    )
    if mask._dtype.kind != "b":
        raise TypeError(f"where must be boolean, not {mask._dtype}")
    return mask


def _check_cast(name: str, source: DType, target: DType, casting: Any) -> None:
    if source != target and not np.can_cast(source, target, casting):
        raise TypeError(f"{name}: cannot cast {source} to {target} by the rule {casting!r}")


def _check_out(name: str, out: Array, shape: Shape, dtype: DType, casting: Any) -> None:
    memory.check_writeable(out)
    if out._shape != shape:
        raise ValueError(f"{name}: the result has shape {shape}, but the output has {out._shape}")
    _check_cast(name, dtype, out._dtype, casting)


def deliver(name: str, result: Array, out: Any, casting: Any = "same_kind") -> Array:
    """Return a finished result, after copying it into `out` if that is given."""
    if out is None:
        return result
    if isinstance(out, np.ndarray):
        staged = cells.allocate(out.shape, typed_ops.supported(out.dtype), result._device)
        out[...] = cells.to_numpy(deliver(name, result, staged, casting))
        return out  # type: ignore[return-value]
    if not isinstance(out, Array):
        raise TypeError(f"{name}: out must be an array, not {type(out).__name__}")
    _check_out(name, out, result._shape, result._dtype, casting)
    out[...] = result
    return out


def copy_where(out: Any, values: Array, where: Any, casting: Any = "unsafe") -> Array:
    """Write values where a mask is true. Other threads may be writing to the rest of `out`."""
    mask = as_mask(where, values)
    if not isinstance(out, np.ndarray):
        return compute(OPS["copy"], (values,), out, None, casting, mask)
    _check_cast("copy", values._dtype, out.dtype, casting)
    np.copyto(out, cells.to_numpy(values.astype(out.dtype)), where=cells.to_numpy(mask))
    return out  # type: ignore[return-value]


def call(name: str, *operands: Any) -> Array:
    return compute(OPS[name], operands)


def clip(
    a: ArrayLike,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
    out: Array | None = None,
    *,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    where: ArrayLike = True,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Array:
    """Limit values to a range. Either end may be None.

    `where`, `dtype` and `casting` are as for a ufunc.
    """
    a = asarray(a, device=cells.common_device((a, a_min, a_max, min, max)))
    low, high = (a_min if min is None else min), (a_max if max is None else max)
    clipped = elementwise_rules.clip(
        lambda name, *operands: compute(OPS[name], operands, None, dtype, casting), a, low, high
    )
    if clipped is a:
        clipped = a.astype(a._dtype if dtype is None else dtype)
    if where is not True and out is not None:
        return copy_where(out, clipped, where, casting)
    return deliver("clip", clipped, out, casting)


def round(a: ArrayLike, decimals: int = 0, out: Array | None = None) -> Array:
    """Round to a number of decimals, with halves going to the even neighbour."""
    rounded = elementwise_rules.round(call, Array.astype, asarray(a), decimals)
    return deliver("round", rounded, out)
