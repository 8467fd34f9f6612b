"""Products of SciPy's sparse matrices and NumPy's arrays."""

from __future__ import annotations

import operator
import sys
from typing import Any

import numpy as np

from ...._codegen.ir import I64, Variable
from . import arrays, boxes, calls, launches, nests
from .elements import Elements
from .frames import Frames
from .machine import refuse
from .sizes import LONGEST
from .values import Array, Known, Lane, describe

_FORMATS = ("csr", "csc", "coo", "dia", "bsr")
_WORK_AN_ENTRY = 8


def is_matrix(value: Any) -> bool:
    module = sys.modules.get("scipy.sparse")
    names = (f"{each}_{kind}" for each in _FORMATS for kind in ("array", "matrix"))
    return type(value) is Known and any(type(value.object) is getattr(module, e, 0) for e in names)


def product(state: Frames, matrix: Known, x: Any) -> Array:
    m = state.m
    shape, values = (state.read(matrix.at, "attribute", name) for name in ("_shape", "data"))
    if type(x) is not Array or type(values) is not Array or len(shape) != 2 or x.ndim not in (1, 2):
        refuse(f"it multiplies a sparse matrix and {describe(x)}")
    m.require_equal(shape[1], x.shape[0], "the shapes of a matrix product do not match")
    nests.compute(m, [x.data])
    dtype, lengths = np.result_type(values.dtype, x.dtype), (shape[0], *x.shape[1:])
    m.add_gain(100)
    is_real = values.dtype == x.dtype and dtype.kind == "f"
    if matrix.object.format == "csr" and x.ndim == 1 and is_real:
        starts, columns = (state.read(matrix.at, "attribute", e) for e in ("indptr", "indices"))
        m.require_equal(starts.shape[0], shape[0] + 1, "a sparse matrix is damaged")
        return _by_rows(state, arrays.empty(m, dtype, lengths), starts, columns, values, x)
    address = calls.call_with_objects(m, operator.matmul, [matrix, x])
    result: Array = boxes.unbox_like(m, address, np.empty((5,) * x.ndim, dtype), lengths)
    m.run("forget")
    return result


def _by_rows(
    state: Frames, result: Array, starts: Array, columns: Array, values: Array, x: Array
) -> Array:
    """Add each row's terms in SciPy's order. Like SciPy, this trusts the matrix's indices."""
    m = state.m

    def read(array: Array, at: Any) -> Any:
        return Elements(m).read(array, [Lane(m.atom(at.to(I64), 0, LONGEST))])

    def row(index: list[Lane]) -> None:
        total, at = Variable(m.builder.constant(0, result.dtype)), m.integer(index[0].first)
        with m.builder.count(read(starts, at).to(I64), read(starts, at + 1).to(I64)) as entry:
            total.set(total.get() + read(values, entry) * read(x, read(columns, entry)))
        Elements(m).write(result, index, total.get())

    nest = nests.Nest(m, result.shape, [0], [result])
    nest.cost = _WORK_AN_ENTRY * (
        nests.typical(values.shape[0]) // max(nests.typical(result.shape[0]), 1) + 1
    )
    m.spend(nest.work())
    if launches.is_needed(m):
        with launches.each_element(m, result.shape, [0]) as index:
            row(index)
    else:
        with nest.shared([0], 1) as bounds:
            nest.loops([0], [Lane(0)], row, bounds)
    return result
