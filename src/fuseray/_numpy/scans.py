"""Running combinations along an axis."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, cast, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._array import Array
from .._array.creation import as_arrays, asarray, full
from .._array.elementwise import deliver
from .._array.operators import select
from .._array.primitives import Backward, Gradients, Shaped, is_recorded, with_rule
from .._array.replays import Replayer
from .._kernel.vocabulary import (
    Const,
    In,
    InOut,
    Out,
    atomic_exchange,
    atomic_or,
    bitcast,
    group_reduce,
    group_scan,
    groups,
    parallel,
    private,
    shared,
)
from . import ufuncs
from .common import as_rows, blank, can_wait, flat_or_axis, from_rows, one_axis, unchecked_kernel
from .delegation import small_by_numpy
from .joining import concatenate
from .manipulation import along, atleast_1d, broadcast_arrays
from .reductions import accumulator_dtype
from .ufunc import named, ufunc

ASSOCIATIVE = frozenset({
    "add", "multiply", "minimum", "maximum", "fmin", "fmax", "logical_and", "logical_or",
    "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor", "logaddexp", "logaddexp2", "hypot",
    "gcd",
})  # fmt: skip
_NAMED = {
    "sum": "add",
    "prod": "multiply",
    "min": "minimum",
    "max": "maximum",
    "all": "logical_and",
    "any": "logical_or",
}
_CHUNK_BYTES = 16384
_FEW_CHUNKS = 8
_SHORT_LINE = 64
_STEPS = 16
_TEAM, _POSTED = 256, 1 << 32

_replayer = Replayer()
_exponent = ufunc("exponent")

Fields = tuple[Array, ...]


@unchecked_kernel
def chunk_totals(values: In, totals: Out, combine: Const, size: Const) -> None:
    for chunk in groups(values.shape[1], size, values.shape[0]):
        held = private(chunk, totals.dtype)
        for i in parallel(chunk):
            held[i] = values[chunk.batch, i]
        totals[chunk.batch, chunk.index] = group_reduce(held, combine)


@unchecked_kernel
def _scan_chunks(values: In, carries: In, out: Out, combine: Const, size: Const) -> None:
    for chunk in groups(values.shape[1], size, values.shape[0]):
        held = private(chunk, out.dtype)
        for i in parallel(chunk):
            held[i] = values[chunk.batch, i]
        group_scan(held, combine)
        if chunk.index > 0:
            carry = carries[chunk.batch, chunk.index - 1]
            for i in parallel(chunk):
                held[i] = combine(carry, held[i])
        for i in parallel(chunk):
            out[chunk.batch, i] = held[i]


def _post(board: Any, row: Any, at: Any, value: Any) -> None:
    """Each half of a value shares a word with a mark, so that neither can arrive without it."""
    bits = np.uint64(bitcast(value, np.uint32 if value.dtype.itemsize == 4 else np.uint64))
    atomic_exchange(board, (row, at, 0), bits | _POSTED)
    if value.dtype.itemsize == 8:
        atomic_exchange(board, (row, at, 1), bits >> 32 | _POSTED)


def _awaited_half(board: Any, row: Any, at: Any, half: Any) -> Any:
    word = atomic_or(board, (row, at, half), 0)
    while word == 0:
        word = atomic_or(board, (row, at, half), 0)
    return np.uint32(word)


def _awaited(board: Any, row: Any, at: Any, dtype: Any) -> Any:
    low = _awaited_half(board, row, at, 0)
    if dtype.itemsize == 4:
        return bitcast(low, dtype)
    return bitcast(np.uint64(_awaited_half(board, row, at, 1)) << 32 | np.uint64(low), dtype)


@unchecked_kernel
def _scan_at_once(values: In, board: InOut, out: Out, combine: Const, size: Const) -> None:
    """Each chunk posts its total, and waits for those of the chunks before it in its team.

    The first of a team waits for the whole team before, and posts the total of all up to itself.
    So the grouping does not depend on timing, as it would with Merrill and Garland's look-back.
    """
    for chunk in groups(values.shape[1], size, values.shape[0]):
        row, own, team = chunk.batch, chunk.index, range(_TEAM)
        held, totals, carry = (
            private(chunk, out.dtype),
            private(team, out.dtype),
            shared(1, out.dtype),
        )
        for i in parallel(chunk):
            held[i] = values[row, i]
        total = group_scan(held, combine)
        if own == 0 or own % _TEAM != 0:
            _post(board, row, own, total)
        if own > 0:
            first = (own - 1) // _TEAM * _TEAM
            for k in parallel(team):
                totals[k] = total
                if first + k < own:
                    totals[k] = _awaited(board, row, first + k, out.dtype)
            group_scan(totals, combine)
            for k in parallel(team):
                if first + k == own - 1:
                    carry[0] = totals[k]
                    if k == _TEAM - 1:
                        _post(board, row, own, combine(totals[k], total))
            for i in parallel(chunk):
                held[i] = combine(carry[0], held[i])
        for i in parallel(chunk):
            out[row, i] = held[i]


def _scan_in_one_pass(rows: Array, combine: Any, dtype: Any) -> Array:
    (count, length), size = rows.shape, _CHUNK_BYTES // dtype.itemsize
    board = full((count, -(-length // size), dtype.itemsize // 4), 0, np.uint64, device=rows.device)
    _scan_at_once(rows, board, out := blank(rows, rows.shape, dtype), combine, size)
    return out


@unchecked_kernel
def _scan_lines(values: In, out: InOut, combine: Const, size: Const) -> None:
    """One group takes a whole row, a chunk at a time."""
    length = values.shape[1]
    for line in groups(values.shape[0]):
        row, chunk = line.index, range(size)
        held = private(chunk, out.dtype)
        for first in range(0, length, size):
            for i in parallel(chunk):
                held[i] = values[row, min(first + i, length - 1)]
            group_scan(held, combine)
            if first > 0:
                carry = out[row, first - 1]
                for i in parallel(chunk):
                    held[i] = combine(carry, held[i])
            for i in parallel(chunk):
                if first + i < length:
                    out[row, first + i] = held[i]


@unchecked_kernel
def _scan_in_order(values: In, out: Out, combine: Const) -> None:
    """Walk down each column of a batch of matrices, a few rows at a time so that caches keep up."""
    batch, length, width = values.shape
    for chunk in groups(batch * width, 256):
        running = private(chunk, out.dtype)
        for first in range(0, length, _STEPS):
            for i in parallel(chunk):
                matrix, column = divmod(i, width)
                for row in range(first, min(first + _STEPS, length)):
                    if row == 0:
                        running[i] = values[matrix, row, column]
                    else:
                        running[i] = combine(running[i], values[matrix, row, column])
                    out[matrix, row, column] = running[i]


def _one_or_all(fields: Fields) -> Any:
    return fields[0] if len(fields) == 1 else fields


def _scan_rows(rows: Fields, combine: Any, dtypes: tuple[Any, ...]) -> Fields:
    """Total each chunk, scan the totals, then scan each chunk from its carry."""
    count, length = rows[0].shape
    widest = _CHUNK_BYTES // max(sum(np.dtype(each).itemsize for each in dtypes), 4)
    size = 256 if length <= 512 else 1 << max(widest.bit_length() - 1, 8)
    chunks = -(-length // size)

    def new(width: int) -> Fields:
        return tuple([blank(rows[0], (count, width), each) for each in dtypes])

    if 1 < chunks <= _FEW_CHUNKS:
        out = new(length)
        _scan_lines(_one_or_all(rows), _one_or_all(out), combine, size)
        return out
    dtype = np.dtype(dtypes[0])
    is_plain = len(rows) == 1 and dtype.kind in "iuf" and dtype.itemsize >= 4
    if chunks > 1 and is_plain and type(combine) is ufunc and can_wait(rows[0]):
        work = functools.partial(_scan_in_one_pass, rows[0], combine, dtype)
        return (_replayer.run((combine, dtype), rows, work),)
    carries = new(chunks)
    if chunks > 1:
        chunk_totals(_one_or_all(rows), _one_or_all(carries), combine, size)
        carries = _scan_rows(carries, combine, dtypes)
    out = new(length)
    _scan_chunks(*map(_one_or_all, (rows, carries, out)), combine, size)
    return out


def scan_fields(
    fields: Fields, combine: Any, axis: int, dtypes: tuple[Any, ...], in_order: bool = False
) -> Fields:
    """Scan arrays of one shape together, widening them to `dtypes` as they are read."""
    first = fields[0]
    shape = first.shape
    batch, length, width = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    if not first.size:
        return tuple(each.astype(dtype) for each, dtype in zip(fields, dtypes, strict=True))
    many_lines = batch * width >= (1 << 14 if first.device.is_gpu else 1 << 8)
    if in_order or (many_lines and (width >= 16 or length <= _SHORT_LINE)):
        out = tuple(blank(first, shape, each) for each in dtypes)
        columns = ([each.reshape(batch, length, width) for each in side] for side in (fields, out))
        _scan_in_order(*(_one_or_all(tuple(side)) for side in columns), combine)
        return out
    scanned = _scan_rows(tuple(as_rows(each, axis) for each in fields), combine, dtypes)
    return tuple(from_rows(each, shape, axis) for each in scanned)


def _scaled(z: Any, power: Any) -> Any:
    if z.dtype.kind == "c":
        return ufuncs.make_complex(ufuncs.ldexp(z.real, power), ufuncs.ldexp(z.imag, power))
    return ufuncs.ldexp(z, power)


def _normalised(z: Any) -> tuple[Any, Any]:
    power = _exponent(ufuncs.maximum(abs(z.real), abs(z.imag)) if z.dtype.kind == "c" else z)
    return _scaled(z, -power), power


def _multiply_scaled(a: Any, b: Any) -> tuple[Any, Any]:
    factor, power = _normalised(a[0] * b[0])
    return factor, a[1] + b[1] + power


def as_function(op: Any) -> Any:
    """Return fuseray's ufunc for a name or a NumPy ufunc, and any other function as it is."""
    if not isinstance(op, str | np.ufunc):
        return op
    name = _NAMED.get(op, op) if isinstance(op, str) else op.__name__
    found = getattr(ufuncs, name, None)
    if not isinstance(found, ufunc) or found.nin != 2:
        raise ValueError(f"{op!r} is not a function of two operands that fuseray has")
    return found


def scanned_dtype(x: Array, op: Any, dtype: DTypeLike | None) -> Any:
    if not isinstance(op, ufunc):
        return x.dtype if dtype is None else np.dtype(dtype)
    if op in (ufuncs.add, ufuncs.multiply):
        return accumulator_dtype(x, dtype)
    probe = np.ones(1, x.dtype)
    return getattr(np, op.__name__).accumulate(probe, dtype=dtype).dtype


def accumulate(x: Array, op: Any, axis: int, dtype: DTypeLike | None = None) -> Array:
    final = scanned_dtype(x, op, dtype)
    if isinstance(op, ufunc):
        return _accumulate_named(x, op.__name__, axis, final)
    return _accumulate(x, op, axis, final)


@small_by_numpy(lambda x, name, axis, final: getattr(np, name).accumulate(x, axis, final))
def _accumulate_named(x: Array, name: str, axis: int, final: Any) -> Array:
    return _accumulate(x, named(name), axis, final)


def _sums_from_the_end(call: Backward, x: Array, axis: int) -> Gradients:
    backwards = along(call.gradient, axis, slice(None, None, -1))
    return [along(accumulate(backwards, ufuncs.add, axis), axis, slice(None, None, -1))]


@with_rule(_sums_from_the_end, is_linear=True, like=lambda x, axis: [Shaped(x.shape, x.dtype)])
def _running_sums(x: Array, axis: int) -> Array:
    (sums,) = scan_fields((x,), ufuncs.add, axis, (np.result_type(x.dtype, np.float32),))
    return sums.astype(x.dtype, copy=False)


def needs_doubling(x: Array, op: Any, final: Any) -> bool:
    """Tell whether `grad` has to be able to follow a scan, and can."""
    is_associative = isinstance(op, ufunc) and op.__name__ in ASSOCIATIVE
    return is_associative and final.kind in "fc" and is_recorded(x)


def scan_by_doubling(x: Array, op: Any, axis: int, starts: Array | None = None) -> Array:
    """Scan in array code, in steps that each reach twice as far. `starts` mark new beginnings."""
    x, reach = x.copy(), 1
    while reach < x.shape[axis]:
        parts = slice(reach), slice(reach, None), slice(-reach)
        done, later, earlier = (along(x, axis, part) for part in parts)
        combined = op(earlier, later)
        if starts is not None:
            first, has_started, before = (along(starts, axis, part) for part in parts)
            combined = select(has_started, later, combined)
            starts = concatenate([first, has_started | before], axis)
        x, reach = concatenate([done, combined], axis), 2 * reach
    return x


def _accumulate(x: Array, op: Any, axis: int, final: Any) -> Array:
    if needs_doubling(x, op, final):
        x = x.astype(final, copy=False)
        return _running_sums(x, axis) if op is ufuncs.add else scan_by_doubling(x, op, axis)
    if not np.can_cast(x.dtype, final):
        x = x.astype(final)
    wide = np.result_type(final, np.float32) if final.kind == "f" else final
    if op is ufuncs.multiply and final.kind in "fc":
        # With the exponent apart, no grouping of the factors overflows where the answer does not.
        fields = scan_fields(_normalised(x.astype(wide)), _multiply_scaled, axis, (wide, np.int64))
        return _scaled(*fields).astype(final, copy=False)
    in_order = isinstance(op, ufunc) and op.__name__ not in ASSOCIATIVE
    (scanned,) = scan_fields((x,), op, axis, (final if in_order else wide,), in_order)
    return scanned.astype(final, copy=False)


def check_exponents(op: Any, exponents: Array, dtype: Any) -> None:
    """Scans check nothing, so let `power` itself refuse an integer's negative power."""
    if op is ufuncs.power and (wanted := scanned_dtype(exponents, op, dtype)).kind == "i":
        op(1, exponents.astype(wanted))


def check_identity(exclusive: bool, identity: Any) -> None:
    if identity is not None and not exclusive:
        raise ValueError("only an exclusive scan starts with `identity`; pass exclusive=True")


def identity_of(op: Any, dtype: np.dtype[Any], given: Any) -> Any:
    """Return what an exclusive scan starts with."""
    if given is not None:
        return given
    name = getattr(op, "__name__", "")
    if name in ("minimum", "fmin", "maximum", "fmax") and isinstance(op, ufunc):
        ends: Any = {
            "b": (False, True),
            "f": (-math.inf, math.inf),
            "c": (-math.inf, math.inf),
        }.get(dtype.kind)
        return (ends or (np.iinfo(dtype).min, np.iinfo(dtype).max))["min" in name]
    if not isinstance(op, ufunc) or (identity := getattr(np, name).identity) is None:
        raise ValueError(f"an exclusive scan with {name} needs its `identity`")
    return np.array(identity).astype(dtype)[()]


def prepend(x: Array, value: Any, axis: int) -> Array:
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return concatenate([full(shape, value, x.dtype, device=x.device), x], axis)


@overload
def scan(
    x: tuple[Array, Array, *tuple[Array, ...]],
    op: Callable[[Any, Any], Any],
    axis: int = -1,
    *,
    exclusive: bool = False,
    identity: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> tuple[Array, ...]: ...
@overload
def scan(
    x: ArrayLike | tuple[ArrayLike, ...],
    op: Callable[[Any, Any], Any] | str = "add",
    axis: int = -1,
    *,
    exclusive: bool = False,
    identity: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> Array: ...
def scan(
    x: ArrayLike | tuple[ArrayLike, ...],
    op: Callable[[Any, Any], Any] | str = "add",
    axis: int = -1,
    *,
    exclusive: bool = False,
    identity: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> Any:
    """Return the running combination of the elements along an axis.

    Parameters
    ----------
    x : array_like, or tuple of arrays
        With a tuple, `op` combines tuples and a tuple is returned.
    op : ufunc, its name, or a function in the kernel language
        A function must be associative. It need not be commutative.
    exclusive : bool
        Leave each element out of its own result, and start with `identity`, which a ufunc knows.
    axis : int
    dtype : dtype, optional
        Of the result.

    Returns
    -------
    Array of the shape of `x`, or a tuple of them

    Examples
    --------
    >>> scan([3, 1, 4, 1, 5], "max").tolist()
    [3, 3, 4, 4, 5]
    >>> scan([3, 1, 4, 1, 5], exclusive=True).tolist()
    [0, 3, 4, 8, 9]
    """
    op = as_function(op)
    is_tuple = isinstance(x, tuple) and not isinstance(op, ufunc) and len(x) > 1
    fields = (
        broadcast_arrays(*as_arrays(*cast("tuple[Any, ...]", x))) if is_tuple else (asarray(x),)
    )
    axis = one_axis("scan", fields[0], axis)
    check_identity(exclusive, identity)
    if is_tuple:
        results = scan_fields(
            fields, op, axis, tuple(each.dtype if dtype is None else dtype for each in fields)
        )
    else:
        if op is ufuncs.power:
            check_exponents(op, along(fields[0], axis, slice(1, None)), dtype)
        results = (accumulate(fields[0], op, axis, dtype),)
    if exclusive:
        starts: Any = identity if is_tuple and identity is not None else (identity,) * len(results)
        results = tuple(
            along(prepend(each, identity_of(op, each.dtype, start), axis), axis, slice(-1)).copy()
            for each, start in zip(results, starts, strict=True)
        )
    return _one_or_all(results)


def accumulate_into(
    out: Array | None, op: ufunc, x: Array, axis: int | None, dtype: Any, initial: bool = False
) -> Array:
    """Accumulate as NumPy does, which keeps the running value in the precision of `out`."""
    name = f"{op.__name__}.accumulate"
    axis = one_axis(name, x, axis)
    if dtype is None and out is not None and out.dtype.kind in "fc":
        dtype = np.result_type(x.dtype, out.dtype) if op in (ufuncs.add, ufuncs.multiply) else None
    running = accumulate(x, op, axis, dtype)
    if initial:
        running = prepend(running, identity_of(op, running.dtype, None), axis)
    return deliver(name, running, out, "unsafe")


def _at_least_a_vector(a: Any, axis: int | None) -> tuple[Array, int]:
    a = asarray(a)
    return flat_or_axis(a if a._shape else a[None], axis)


def cumsum(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """Return running sums along an axis, or of the flattened array."""
    return accumulate_into(out, ufuncs.add, *_at_least_a_vector(a, axis), dtype)


def cumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """Return running products along an axis, or of the flattened array."""
    return accumulate_into(out, ufuncs.multiply, *_at_least_a_vector(a, axis), dtype)


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    include_initial: bool = False,
) -> Array:
    """Return running sums, with a leading zero if asked."""
    return accumulate_into(out, ufuncs.add, atleast_1d(x), axis, dtype, include_initial)


def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    include_initial: bool = False,
) -> Array:
    """Return running products, with a leading one if asked."""
    return accumulate_into(out, ufuncs.multiply, atleast_1d(x), axis, dtype, include_initial)
