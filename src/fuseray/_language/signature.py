"""The types of a kernel's arguments. A kernel is compiled once for each combination of them."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._compiler.ir import DType


class ArrayType(NamedTuple):
    role: str
    dtype: DType
    ndim: int
    dense_rows: bool
    """Whether the stride of the last axis is one."""


class NumberType(NamedTuple):
    dtype: DType
    weak: bool


class Constant(NamedTuple):
    value: Any
    spelling: str
    """Tells apart values that compare equal, such as 1 and 1.0."""
    kind: str = "constant"
