"""The types of a kernel's arguments. A kernel is compiled once for each combination of them."""

from __future__ import annotations

from inspect import Signature
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._codegen.ir import F32, DType
from .._graph.typed_ops import supported
from .._runtime.base import Device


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


def check_number(kernel: str, name: str, given: Any) -> None:
    if not isinstance(given, int | float | complex | np.number | np.bool_):
        raise TypeError(f"{kernel}: {name} must be a number, not {type(given).__name__}")


def argument_types(
    kernel: str, signature: Signature, kinds: list[Any], arrays: list[ArrayType], device: Device
) -> dict[str, Any]:
    """Check the arguments against the annotations, and return their types.

    A kind is a `Constant`, the class of a number, None for an array, or the length of a tuple of
    arrays. `arrays` has the types of all those arrays in order.
    """
    rest, generic = iter(arrays), dict[Any, DType]()
    pairs = list(zip(signature.parameters.values(), kinds, strict=True))
    types: dict[str, Any] = {parameter.name: kind for parameter, kind in pairs}
    for parameter, kind in pairs:
        if kind is None or type(kind) is int:
            members = tuple(next(rest) for _ in range(1 if kind is None else kind))
            types[parameter.name] = members[0] if kind is None else members
            for member in members:
                wanted = getattr(parameter.annotation, "dtype", None)
                if isinstance(wanted, TypeVar):
                    wanted = generic.setdefault(wanted, member.dtype)
                if wanted is not None and member.dtype != wanted:
                    raise TypeError(
                        f"{kernel}: {parameter.name} must have dtype {np.dtype(wanted)}, "
                        f"not {member.dtype}"
                    )
    for parameter, kind in pairs:
        if isinstance(kind, type):
            wanted = kind if parameter.annotation is parameter.empty else parameter.annotation
            wanted = generic.get(wanted, kind) if isinstance(wanted, TypeVar) else wanted
            types[parameter.name] = found = _number_type(wanted, device)
            if np.result_type(found.dtype, np.zeros((), kind).item()) != found.dtype:
                raise TypeError(
                    f"{kernel}: {parameter.name} must be {found.dtype}, not {kind.__name__}"
                )
    return types


def _number_type(wanted: Any, device: Device) -> NumberType:
    weak, dtype = any(wanted is each for each in (int, float, complex)), supported(wanted)
    if weak and not device.supports(dtype):
        dtype = np.result_type(F32, wanted())
    device.require(dtype)
    return NumberType(dtype, weak)
