"""For each public function, when NumPy's function of the same name takes the call.

This is the table that `wrappers` reads. A function that has no row here goes to NumPy only with
an operand that no device can hold.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, Literal, NamedTuple

import numpy as np

from ..._array import Array
from ..._array.cells import pending_nodes
from . import sizes, stand_ins

_ARRAYS = Array, np.ndarray
_POOLED = 1 << 16
"""A product of this size is better written into memory from the pool than into new pages."""
_SHORT_COPY = 1 << 17
_LONGEST_MASK = 1 << 20
"""From this length on, a mask is better shared among threads."""


class Rule(NamedTuple):
    small: bool = False
    """Whether NumPy does the work on small arrays. Both must then give the same values."""
    quick: Callable[..., Any] | None = None
    """What does that work in place of NumPy's function, to be quicker or to match fuseray's."""
    size: Callable[..., int] | None = None
    """Given NumPy's arguments, bounds the size of a result that can outgrow the operands."""
    also: Callable[..., bool] | None = None
    """Given a size that counts as large and the arguments, tells whether NumPy should do the work
    even though an array is pending or large."""
    joins: bool = False
    """Whether its first argument is a sequence of arrays, and so must not be an iterator."""
    multiplies: bool = False
    """Whether it is the matrix product, given vectors and matrices."""
    reduces: bool = False
    """Whether it gives a scalar, given one array and nothing else."""
    takes_empty: bool = False
    """Whether NumPy's arithmetic is silent on empty arrays, as its `mean` is not."""
    keeps_order: bool = False
    """Whether the result's layout is asked for."""
    follows: bool = False
    """Whether the result has its operands' order in memory, as a ufunc's has."""
    shares: Callable[..., bool] | None = None
    """Given the arguments, tells whether the call views its first operand or writes to it."""
    each: bool = False
    """Whether every positional argument is such an operand, and has a result of its own."""
    writes: bool = False
    converts: bool = False
    """Whether the function exists to bring foreign data to a device."""
    errors: Literal["none", "arithmetic", "inner"] = "none"
    """Where floating-point errors arise: nowhere, in its arithmetic, or in calls that heed them."""


# Work that NumPy does although it does not hold an operand yet


def are_small(large: int, *args: Any, **options: Any) -> bool:
    """For a function that has to evaluate its operands anyway."""
    for each in (*args, *options.values()) if options else args:
        if type(each) is list or type(each) is tuple:
            if not are_small(large, *each):
                return False
        elif isinstance(each, _ARRAYS) and each.size >= large:
            return False
    return True


def are_others_small(large: int, target: Array, *operands: Any) -> bool:
    """For a function that touches only as much of its first operand as the others say."""
    return are_small(large, *operands)


def _is_for_blas(large: int, a: Array, b: Array) -> bool:
    """Tell whether BLAS would get these very matrices. A dot product fuses, and so does not."""
    left, right, terms = a.size, b.size, a.shape[-1]
    if left < large > right:
        return True
    is_product = terms > sizes.FUSED_TERMS and 2 < a.ndim + b.ndim <= 4
    is_plain = a.dtype == b.dtype and a.dtype.char in "fdFD"
    return is_product and is_plain and left * right < _POOLED * terms * terms


def _is_short_copy(large: int, parts: Any, *_: Any, **__: Any) -> bool:
    """Tell whether a join has nothing to fuse with, and is copied sooner than it is planned."""
    if type(parts) not in (list, tuple):
        return False
    arrays = [each for each in parts if type(each) is Array]
    return sum(each.size for each in parts) < _SHORT_COPY and not pending_nodes(arrays)


def _is_short_append(large: int, arr: Any, values: Any, axis: Any = None) -> bool:
    return _is_short_copy(large, [each for each in (arr, values) if isinstance(each, _ARRAYS)])


def is_short_mask(large: int, mask: Array, *_: Any) -> bool:
    return mask.size < (_LONGEST_MASK if mask.dtype.kind == "b" else large)


def _is_weighted(large: int, x: Array, weights: Any = None, minlength: int = 0) -> bool:
    """Weights are added in order, on one thread, so a kernel gains nothing."""
    return weights is not None or x.size < large


def _always(*_: Any, **__: Any) -> bool:
    return True


# Calls that share memory only with some arguments


def _without_copy(*_: Any, copy: Any = True, **__: Any) -> bool:
    return not copy


def _replaces_in_place(x: Any, copy: Any = True, *_: Any, **__: Any) -> bool:
    return not copy


def _is_matrix(v: Any, k: int = 0) -> bool:
    return np.ndim(v) == 2


def _is_of_order_zero(a: Any, n: int = 1, *_: Any, **__: Any) -> bool:
    return n == 0


def _is_first_power(a: Any, n: int) -> bool:
    return n == 1


def _only_rearranges(subscripts: Any, *operands: Any, **_: Any) -> bool:
    """Tell whether `einsum` has one operand, and sums over none of its axes."""
    if not isinstance(subscripts, str):
        return len(operands) == 1 or (len(operands) == 2 and {*operands[0]} == {*operands[1]})
    labels, arrow, kept = subscripts.replace(".", "").replace(" ", "").partition("->")
    return len(operands) == 1 and ({*labels} == {*kept} if arrow else len({*labels}) == len(labels))


def _rows(names: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), rule)


def _guarded(names: str, rule: Rule, guard: Callable[..., Any]) -> dict[str, Rule]:
    found = {name: reduce(getattr, name.split("."), np) for name in names.split()}
    return {name: rule._replace(quick=guard(function)) for name, function in found.items()}


def _methods(names: str, rule: Rule) -> dict[str, Rule]:
    return {name: rule._replace(quick=stand_ins.method(name)) for name in names.split()}


_MOVES = Rule(small=True)
_COMPUTES = Rule(small=True, errors="arithmetic")
_REDUCES = _COMPUTES._replace(reduces=True)
_SEARCHES = _MOVES._replace(also=are_small)
_SOLVES = _COMPUTES._replace(also=are_small)
_MULTIPLIES = _COMPUTES._replace(
    size=sizes.of_product, also=_is_for_blas, multiplies=True, takes_empty=True
)
_MAKES = _MOVES._replace(keeps_order=True)
_VIEWS = Rule(shares=_always)

UNWRAPPED = frozenset({
    "can_cast", "finfo", "iinfo", "info", "iscomplexobj", "isrealobj", "isscalar", "ndim", "shape",
    "may_share_memory", "result_type", "shares_memory", "size", "array2string", "array_str",
    "asarray", "frombuffer", "fromfile", "fromiter", "genfromtxt", "load", "loadtxt", "save",
    "savetxt", "savez", "savez_compressed", "array_repr", "common_type", "fromstring",
})  # fmt: skip
"""Functions that read no values, or that decide for themselves what is NumPy's."""

RULES: dict[str, Rule] = {
    # Making arrays
    **_rows("array asarray", _MAKES._replace(converts=True, errors="arithmetic")),
    "copy": _MAKES,
    **_rows("zeros ones empty full", _MAKES._replace(size=sizes.of_shape)),
    **_rows("zeros_like ones_like empty_like full_like", _MAKES._replace(size=sizes.of_like)),
    **_rows("eye tri", _MAKES._replace(size=sizes.of_matrix)),
    "identity": _MAKES._replace(size=sizes.of_square),
    "indices": _MOVES._replace(size=sizes.of_shape),
    **_rows("tril_indices triu_indices", _MOVES._replace(size=sizes.of_triangle)),
    "arange": _MOVES._replace(size=sizes.of_range),
    "linspace": _COMPUTES._replace(size=sizes.of_samples),
    "meshgrid": _MOVES._replace(size=sizes.of_grid, shares=_without_copy, each=True),
    "diag": _MOVES._replace(size=sizes.of_diagonal, shares=_is_matrix),
    "astype": Rule(shares=_without_copy, converts=True, errors="arithmetic"),
    # Views, and functions that write
    **_rows(
        "reshape ravel transpose matrix_transpose moveaxis swapaxes squeeze expand_dims real imag "
        "broadcast_to diagonal flip flipud fliplr rot90 unstack split array_split hsplit vsplit "
        "dsplit rollaxis trim_zeros real_if_close require asarray_chkfinite "
        "asanyarray ascontiguousarray asfortranarray linalg.diagonal linalg.matrix_transpose "
        "lib.stride_tricks.as_strided lib.stride_tricks.sliding_window_view",
        _VIEWS,
    ),
    **_rows("atleast_1d atleast_2d atleast_3d broadcast_arrays ix_", _VIEWS._replace(each=True)),
    **_rows(
        "copyto put putmask place fill_diagonal put_along_axis",
        _VIEWS._replace(small=True, writes=True),
    ),
    "nan_to_num": _MOVES._replace(shares=_replaces_in_place),
    # Rearranging and choosing
    **_rows(
        "concatenate stack hstack vstack dstack column_stack",
        _MOVES._replace(also=_is_short_copy, joins=True),
    ),
    "append": _MOVES._replace(also=_is_short_append),
    **_rows(
        "block delete insert roll "
        "tril triu take_along_axis unravel_index ravel_multi_index count_nonzero array_equal "
        "fft.fftshift fft.ifftshift packbits unpackbits",
        _MOVES,
    ),
    **_rows("where isclose allclose array_equiv", _MOVES._replace(size=sizes.of_broadcast)),
    "clip": _MOVES._replace(size=sizes.of_broadcast, quick=stand_ins.clip),
    **_rows("choose select", _MOVES._replace(size=sizes.of_choices)),
    "pad": _MOVES._replace(size=sizes.of_padded, quick=stand_ins.pad),
    "resize": _MOVES._replace(size=sizes.of_new_shape),
    **_rows("fft.fftfreq fft.rfftfreq", _MOVES._replace(size=sizes.of_shape)),
    "tile": _MOVES._replace(size=sizes.of_tiles),
    "repeat": _MOVES._replace(size=sizes.of_repeats),
    "take": _MOVES._replace(size=sizes.of_taken),
    # Sorting and searching
    **_rows(
        "sort lexsort searchsorted digitize compress unique isin union1d intersect1d setdiff1d "
        "setxor1d",
        _SEARCHES,
    ),
    "argsort": _SEARCHES._replace(quick=stand_ins.argsort),
    **_rows("flatnonzero nonzero argwhere", _MOVES._replace(also=is_short_mask)),
    "extract": _MOVES._replace(quick=stand_ins.masked),
    "bincount": _MOVES._replace(also=_is_weighted),
    # Arithmetic
    **_methods("min max argmin argmax any all", _MOVES._replace(reduces=True)),
    **_methods("sum prod", _REDUCES._replace(takes_empty=True)),
    **_methods("mean", _REDUCES),
    **_guarded("var std", _COMPUTES, partial(stand_ins.if_enough_numbers, skips_nan=False)),
    **_guarded("nanmean nanvar nanstd", _COMPUTES, stand_ins.if_enough_numbers),
    **_guarded("nanmin nanmax nanargmin nanargmax", _MOVES, stand_ins.if_enough_numbers),
    **_guarded("median quantile percentile", _SOLVES, stand_ins.if_finite),
    **_guarded("nanmedian nanquantile nanpercentile", _SOLVES, stand_ins.if_finite),
    **_guarded("linalg.pinv linalg.lstsq linalg.cond", _MOVES, stand_ins.if_finite),
    **_guarded(
        "cov corrcoef", _COMPUTES._replace(size=sizes.of_covariances), stand_ins.if_observed_twice
    ),
    **_rows("gradient trapezoid unwrap ediff1d", _COMPUTES),
    **_rows("cumulative_sum cumulative_prod nancumsum nancumprod", _SOLVES),
    **_rows("inner tensordot vecdot", _COMPUTES._replace(size=sizes.of_all_pairs)),
    "cross": _COMPUTES._replace(size=sizes.of_broadcast, quick=stand_ins.cross),
    "vander": _COMPUTES._replace(size=sizes.of_powers),
    "histogram": _MOVES._replace(quick=stand_ins.histogram),
    **_rows("histogram2d histogramdd", _MOVES),
    **_methods("cumsum cumprod", _SOLVES),
    **_rows("ptp round trace average nansum nanprod vdot linalg.trace", _COMPUTES),
    **_rows("convolve correlate interp", _SOLVES),
    "diff": _COMPUTES._replace(shares=_is_of_order_zero),
    **_rows("outer kron linalg.outer", _COMPUTES._replace(size=sizes.of_pairs)),
    **_rows("matmul linalg.matmul", _MULTIPLIES),
    "dot": _MULTIPLIES._replace(quick=np.ndarray.dot),
    "einsum": _COMPUTES._replace(size=sizes.of_all_pairs, shares=_only_rearranges),
    "linalg.norm": _REDUCES._replace(quick=stand_ins.norm),
    **_rows("linalg.inv linalg.solve linalg.det linalg.cholesky", _SOLVES),
    "linalg.matrix_power": _SOLVES._replace(shares=_is_first_power),
    **_rows(
        "angle divmod geomspace logspace matvec polyfit polyval sinc vecmat linalg.cross "
        "linalg.slogdet "
        "linalg.matrix_norm linalg.multi_dot linalg.tensordot linalg.vecdot linalg.vector_norm "
        "fft.fft fft.ifft fft.rfft fft.irfft fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn "
        "fft.ifftn fft.rfftn fft.irfftn fft.hfft fft.ihfft polynomial.polynomial.polyval "
        "polynomial.polynomial.polyvalfromroots polynomial.polynomial.polyvander",
        Rule(errors="arithmetic"),
    ),
    **_rows("apply_along_axis apply_over_axes piecewise fromfunction", Rule(errors="inner")),
}
RULES |= {
    name: RULES.get(name, Rule())._replace(follows=True)
    for name in (
        "angle", "append", "block", "clip", "concatenate", "cumprod", "cumsum", "hstack", "isclose",
        "delete", "insert", "nan_to_num", "pad", "roll", "round", "sinc", "sort", "vstack", "where",
        "diff", "partition",
    )
}  # fmt: skip
